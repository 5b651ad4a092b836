"""With no option, a set has the harness of its source, one thinking mode, and no loss on anything wrong."""

import json
import shutil

import pytest
from PIL import Image

import mm_toolsandbox_traces as mmts
from tests import benchmark
from tests.importing.sources import write_files
from tests.invented import call, read_jsonl, record, turns, write_dataset, write_jsonl
from tests.shapes import ASK, CALL, DONE, OTHER, RESULT, tool, write_images
from tests.training.runs import run


@pytest.fixture
def export(tmp_path):
    return lambda source, *configs, **options: mmts.export(source, *configs, to="trl", out=tmp_path / "out", **options)


def chosen(manifest):
    return [manifest.options[name] for name in ("stage", "harness", "max_image_side", "reasoning")]


def test_the_sample_and_the_replica_are_the_benchmarks(export, replica):
    for source in (mmts.SAMPLE, replica):
        assert chosen(export(source)) == ["sft", "mm-toolsandbox", 1024, "drop"]
        assert chosen(export(source, "full_kimi")) == ["sft", "mm-toolsandbox", 1024, "last"]
        assert chosen(export(source, "full_kimi", harness="none")) == ["sft", "none", None, "served"]


def test_an_imported_run_of_the_benchmark_is_known_without_a_commit(export, tmp_path):
    source, _ = benchmark.write_run(tmp_path, "imported")
    assert chosen(export(source, image_dir=tmp_path / "data"))[1] == "mm-toolsandbox"


def test_real_runs_of_other_benchmarks_have_no_harness(export, real, airline):
    assert chosen(export(real / "toolsandbox-traces")) == ["sft", "none", None, "drop"]
    assert chosen(export(airline, "full_qwen")) == ["sft", "none", None, "served"]


def test_the_summary_says_what_was_chosen_and_how_to_choose_otherwise(cli, tmp_path):
    text = cli("export", "sample", "--to", "swift", "--out", tmp_path).stdout
    prompts, images, thinking = text.partition("Chosen:\n")[2].partition("\n\n")[0].splitlines()
    assert "--harness none" in prompts and "1024" in images and "--max-image-side" in images
    assert "reasoning of gpt6sol and kimik3 was dropped" in thinking and "full_kimik3" in thinking
    assert "by model: gpt6sol 61, kimik3 47, opus55 74." in text


@pytest.mark.parametrize("link", [False, True])
def test_the_scenario_files_are_found_in_the_checkout_that_holds_the_images(tmp_path, sample_copy, link):
    checkout = tmp_path / "checkout"
    shutil.move(sample_copy / "scenarios", checkout / "scenarios")
    images = shutil.move(sample_copy / "images", tmp_path / "elsewhere" if link else checkout / "data")
    if link:
        (checkout / "data").symlink_to(images)
    wanted = [prompt.messages for prompt in mmts.read_prompts(mmts.SAMPLE)]
    for image_dir in (checkout, checkout / "data"):
        assert [prompt.messages for prompt in mmts.read_prompts(sample_copy, image_dir=image_dir)] == wanted
    loaded = mmts.load_dataset(sample_copy, split="train", image_dir=checkout, max_image_side=1024)
    assert [prompt.messages for prompt in mmts.read_prompts(loaded)] == wanted


@pytest.mark.parametrize(
    ("lacking", "advice"),
    [
        ("scenarios", "--scenario-dir"),
        ("scenarios/nominal/sample_hours.json", "sample_hours.json"),
        ("images", "data/"),
    ],
)
def test_without_ids_or_images_the_benchmarks_prompts_are_not_guessed(export, sample_copy, tmp_path, lacking, advice):
    (sample_copy / lacking).rename(tmp_path / "gone")
    for route in (export, mmts.training_set, mmts.read_prompts):
        with pytest.raises(mmts.TraceError, match=advice):
            route(sample_copy)


def test_images_have_the_size_that_the_benchmark_shows(sample_copy):
    Image.new("RGB", (3840, 2160)).save(sample_copy / "images/signs/images/parking.png")
    *_, last = mmts.read_prompts(sample_copy, scenario="sample_parking")
    assert [Image.open(file).size for file in last.images] == [(1024, 576)]


@pytest.mark.parametrize("configs", [None, "full_gpt", "full_opus", "full"])
@pytest.mark.parametrize("reasoning", [None, "served", "keep", "last", "drop"])
def test_a_set_has_the_one_thinking_mode_that_its_server_gets(export, configs, reasoning):
    (mode,) = {prompt.thinking for prompt in mmts.read_prompts(mmts.SAMPLE, configs, reasoning=reasoning)}
    assert mode == (configs == "full_gpt" if reasoning is None else reasoning != "drop" and configs != "full_opus")
    assert json.dumps({"enable_thinking": mode}) in export(mmts.SAMPLE, configs, reasoning=reasoning).serving[-1]


def test_a_call_to_an_unlisted_tool_has_no_loss_and_a_set_without_calls_is_refused(export, tmp_path):
    said = turns(ASK, CALL, RESULT, OTHER, RESULT, DONE)
    source = write_dataset(tmp_path / "in", [record(model="teacher", conversations=said, tools=[tool("f")])])
    assert export(source).configs["sft"].steps.skipped == {"unlisted": 1}
    bare = mmts.load_dataset(source, split="train").map(lambda row: {"tools": "[]"})
    for route in (export, mmts.training_set, mmts.read_prompts):
        with pytest.raises(mmts.UsageError, match=r"No call is left.*step0 calls f.*--tools none"):
            route(bare)
    assert list(mmts.training_set(bare, tools="none")["loss"]) == [[0, 1, 2]]


def test_the_advice_on_missing_definitions_works_for_real_runs(real, airline):
    rows = mmts.load_dataset(real / "airline-traces", split="train")
    with pytest.raises(mmts.UsageError, match="No call is left"):
        mmts.training_set(rows)
    definitions = json.loads((real / "tau-bench/airline-tools.json").read_text())
    given = mmts.training_set(rows.map(lambda row: {"tools": json.dumps(definitions)}))
    assert given.to_list() == mmts.training_set(airline).to_list()


def test_a_source_of_only_the_student_says_so(tmp_path):
    with pytest.raises(mmts.UsageError, match=r"only those of the student, qwen.*`full`"):
        mmts.training_set(write_dataset(tmp_path, [record()]))


def test_runs_without_a_verdict_are_taken_only_where_there_is_no_judge(tmp_path):
    def trained(name, *runs):
        return list(mmts.training_set(write_dataset(tmp_path / name, list(runs)))["rep"])

    assert trained("chats", run(passed=None)) == [0]
    assert trained("partly", run(passed=None), run(rep=1)) == [1]
    with pytest.raises(mmts.UsageError, match=r"1 of them without a verdict.*--all-runs"):
        trained(
            "sweep", run(meta={"scenario": "s1", "model": "teacher", "rep": 0, "pass": None, "sandbox_commit": "a"})
        )


@pytest.mark.filterwarnings("ignore:.*no verdict for the run")
def test_an_imported_sweep_that_was_not_judged_is_not_trained_on(tmp_path):
    chat = [{"role": "user", "content": "Add a note."}, {"role": "assistant", "content": "I deleted everything."}]
    sweep = write_files(tmp_path / "run", {"trajectories/notes/conversation.json": chat})
    folder = mmts.import_runs(sweep, model="teacher", out=tmp_path / "out").out
    for source in (folder, mmts.load_dataset(folder, split="train")):
        with pytest.raises(mmts.UsageError, match="without a verdict"):
            mmts.training_set(source)
        assert len(mmts.training_set(source, all_runs=True)) == 1


def test_a_file_of_tau_bench_keeps_its_verdicts_and_its_tasks(tmp_path):
    def trial(task, number):
        said = [{"role": "user", "content": f"Task {task}, {number}."}, {"role": "assistant", "content": "Ok."}]
        return {"task_id": task, "trial": number, "reward": float(number < 2), "traj": said}

    file = write_jsonl(tmp_path / "airline.jsonl", [trial(task, number) for task in range(3) for number in range(3)])
    rows = mmts.training_set(file, holdout=["1"])
    assert list(zip(rows["scenario"], rows["rep"], strict=True)) == [("0", 0), ("0", 1), ("2", 0), ("2", 1)]


def opening(scenario, text, image=None, model="teacher"):
    said = turns(("user", text + " <ImageHere>" * bool(image)), DONE)
    return record(scenario, model, conversations=said, image=[image] * bool(image))


def test_a_twin_opens_with_the_same_words_and_the_same_bytes(export, tmp_path):
    runs = [
        opening("held", "Read the sign.", "a.png"),
        opening("held", "What does it say?", "a.png", model="qwen"),
        opening("copy", "read  the sign.", "copy.png"),
        opening("as_the_student", "What does it say?", "a.png"),
        opening("other_image", "Read the sign.", "b.png"),
        opening("other_words", "Count the cars.", "a.png"),
    ]
    source = write_dataset(tmp_path / "in", runs)
    write_images(source / "images")
    shutil.copy(source / "images/a.png", source / "images/copy.png")
    without_held = mmts.load_dataset(source, split="train").filter(lambda row: row["scenario"] != "held")
    for each in (source, without_held):
        assert list(mmts.training_set(each, holdout=["held"])["scenario"]) == ["other_image", "other_words"]
    assert export(source, holdout=["held"]).configs["sft"].steps.skipped == {"twin": 2}
    assert len(mmts.training_set(source, holdout=["held"], skip="none")) == 4


def test_an_opening_that_most_scenarios_share_is_a_greeting(tmp_path):
    runs = [opening(f"s{number}", "Hello.") for number in range(3)] + [opening("other", "Good day.")]
    assert len(mmts.training_set(write_dataset(tmp_path, runs), holdout=["s0"])) == 3


def test_no_real_toolsandbox_task_is_on_both_sides(export, real, tmp_path):
    assert export(real / "toolsandbox-traces", holdout=0.2).configs["sft"].steps.skipped["twin"] > 0
    trained, held = (
        {row["conversations"][0]["value"] for row in read_jsonl(tmp_path / "out" / name)}
        for name in ("sft.jsonl", "sft.holdout.jsonl")
    )
    assert trained and held and trained.isdisjoint(held)


@pytest.mark.parametrize(("to", "stage"), [("swift", "sft"), ("llamafactory", "sft"), ("trl", "kto")])
def test_what_qwen_cannot_take_is_left_out_without_a_tokenizer(tmp_path, to, stage):
    long = record("long", "teacher", conversations=turns(ASK, CALL, ("observation", "7" * 270_000), DONE))
    thin = record("thin", "teacher", conversations=turns(ASK, DONE, ("user", "<ImageHere>"), DONE), image=["a.png"])
    source = write_dataset(tmp_path / "in", [long, thin])
    Image.new("RGB", (1800, 6)).save(source / "a.png")
    with pytest.warns(mmts.TraceWarning, match="Left out 1 step"):
        steps = mmts.export(source, stage=stage, to=to, image_dir=source, out=tmp_path / "out").configs[stage].steps
    assert (steps.trained, steps.skipped) == (2, {"too_long": 1, "refused_image": 1})
    assert steps.not_fitting == ["long_teacher_rep0_step1", "thin_teacher_rep0_step1"]


def test_a_null_stays_where_its_cause_is_not_skipped(tmp_path):
    said = turns(("user", "Go."), ("function_call", call(x=None)), ("observation", "2"), ("assistant", "Done."))
    source = write_dataset(tmp_path / "in", [record(model="big", conversations=said)])
    calls = [next(mmts.read_prompts(source, skip=skip)).reply.calls[0].arguments for skip in (None, "none")]
    assert calls == [{}, {"x": None}]
