"""A loaded `Dataset` or stream is a source, whatever was done to it."""

from dataclasses import replace

import datasets
import pytest
from PIL import Image

import mm_toolsandbox_traces as mmts
from tests.invented import read_jsonl, record, turns, write_dataset
from tests.steps.runs import run, steps_of_rows


@pytest.fixture
def folder(tmp_path):
    runs = [run(f"s{number}", rep=rep, passed=number % 2 == rep) for number in range(8) for rep in range(2)]
    return write_dataset(tmp_path / "in", [*runs, run("s0", "qwen")])


def test_a_fraction_of_a_filtered_dataset_warns_and_its_advice_works(folder):
    whole = mmts.load_dataset(folder, split="train")
    held = mmts.load_dataset(folder, holdout=0.5, split="holdout")["scenario"]
    assert set(mmts.training_set(whole, holdout=0.5, split="holdout")["scenario"]) == set(held)

    some = whole.filter(lambda scenario: scenario not in (held[0], "s7"), input_columns="scenario")
    for source in (some, mmts.load_dataset(folder, "full_teacher", split="train"), some.to_iterable_dataset()):
        with pytest.warns(mmts.TraceWarning, match=r"not the source's holdout.*holdout=0.5, seed=0, split="):
            mmts.training_set(source, holdout=0.5)
    assert set(mmts.training_set(some, holdout=held)["scenario"]) == set(some["scenario"]) - set(held)
    with pytest.raises(mmts.UsageError, match="no scenario 'S3 '"):
        mmts.training_set(whole.select(range(12)), holdout=["s1", "S3 "])
    with pytest.warns(mmts.TraceWarning, match="none of the scenarios to hold out"):
        mmts.training_set(some, holdout=["s7"])


@pytest.mark.parametrize("config", ["full", "per_step"])
@pytest.mark.parametrize("removed", [["meta", "extra", "bucket"], ["extra", "scenario", "pass"]])
def test_the_columns_that_are_left_count(folder, tmp_path, config, removed):
    rows = mmts.load_dataset(folder, config, split="train").remove_columns(removed)
    wanted = steps_of_rows(mmts.training_set(folder, holdout=["s1"]))
    assert steps_of_rows(mmts.training_set(rows, holdout=["s1"])) == wanted
    rows.to_json(tmp_path / "saved.jsonl")
    assert steps_of_rows(mmts.training_set(tmp_path / "saved.jsonl", holdout=["s1"])) == wanted


CHANGES = {
    "as loaded": lambda stream: stream,
    "filtered": lambda stream: stream.filter(lambda row: row["pass"]),
    "mapped": lambda stream: stream.map(lambda row: {"system": row["system"]}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stream_with_images(tmp_path, change):
    options = {"split": "holdout", "holdout": 0.25, "image_dir": mmts.SAMPLE_IMAGES}
    stream = CHANGES[change](mmts.load_dataset(mmts.SAMPLE, "full_gpt", streaming=True, **options))
    mmts.export(stream, stage="sft", to="trl", out=tmp_path / "stream")
    mmts.export(mmts.load_dataset(mmts.SAMPLE, "full_gpt", **options), stage="sft", to="trl", out=tmp_path / "rows")
    rows = read_jsonl(tmp_path / "rows/sft.jsonl")
    assert rows[-1]["images"] and read_jsonl(tmp_path / "stream/sft.jsonl") == rows


def test_images_that_were_saved_with_the_rows_get_lasting_files(tmp_path):
    mmts.load_dataset(mmts.SAMPLE, "full_kimi", split="train", image_dir=mmts.SAMPLE_IMAGES).save_to_disk(
        tmp_path / "d"
    )
    mmts.export(datasets.load_from_disk(tmp_path / "d"), stage="sft", to="trl", out=tmp_path / "saved")
    mmts.export(mmts.SAMPLE, "full_kimi", stage="sft", to="trl", out=tmp_path / "direct")
    saved, direct = (read_jsonl(tmp_path / name / "sft.jsonl")[-1]["images"] for name in ("saved", "direct"))
    assert saved and [Image.open(file).tobytes() for file in saved] == [Image.open(file).tobytes() for file in direct]


@pytest.mark.parametrize("form", [None, "numpy"])
def test_a_training_row_gives_its_loss_to_its_trace(folder, form):
    rows = mmts.training_set(folder)
    for trace in (mmts.Trace.from_row(rows.with_format(form)[0]), next(mmts.read_traces(rows))):
        assert [step.loss for step in trace.steps] == [True, False, True]


def test_a_training_set_keeps_its_steps_in_an_export_without_a_stage(folder, tmp_path):
    rows = mmts.training_set(folder)
    mmts.export(rows, to="swift", out=tmp_path / "swift")
    assert [row["id"] for row in read_jsonl(tmp_path / "swift/per_step.jsonl")] == list(steps_of_rows(rows))
    mmts.export(rows, "per_step", to="trl", out=tmp_path / "trl", reasoning="served")
    assert [row["id"] for row in read_jsonl(tmp_path / "trl/per_step.jsonl")] == list(steps_of_rows(rows))


def test_the_way_in_which_a_training_set_was_made_does_not_stick_to_it(tmp_path):
    said = turns(("user", "One."), ("assistant", "<think>a</think> A."), ("user", "Two."), ("assistant", "B."))
    folder = write_dataset(tmp_path, [record(model="teacher", conversations=said)])
    assert (
        mmts.training_set(mmts.training_set(folder, reasoning="keep")).to_list() == mmts.training_set(folder).to_list()
    )


def test_a_changed_copy_of_a_trace_numbers_its_own_steps():
    trace = next(mmts.read_traces(mmts.SAMPLE, "full_qwen"))
    count, first_image = len(trace.steps), trace.images[0]
    shorter = replace(trace, turns=[turn for turn in trace.turns if turn is not trace.steps[1]])
    moved = replace(trace, images=[f"data/{path}" for path in trace.images])
    assert [step.number for step in shorter.steps] == list(range(count - 1))
    assert moved.steps[0].images[0] == f"data/{first_image}"
    assert ([step.number for step in trace.steps], trace.steps[0].images[0]) == (list(range(count)), first_image)


def test_exported_rows_keep_their_image_paths_in_a_dataset(tmp_path):
    mmts.export(mmts.SAMPLE, "full_kimi", stage="sft", to="trl", out=tmp_path)
    rows = read_jsonl(tmp_path / "sft.jsonl")
    traces = mmts.read_traces(datasets.Dataset.from_list(rows), "per_step")
    assert [trace.images for trace in traces] == [row["images"] for row in rows]
