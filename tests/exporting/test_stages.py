"""Which steps a stage trains on, and in which rows. tests/slow holds their tokens equal to the served prompts."""

import json

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import call, read_jsonl, record, turns, write_dataset, write_jsonl
from tests.shapes import ASK, CALL, DONE, OTHER, RESULT, TOOLS, tool, write_images, write_judged, write_marked

FAILED, BROKEN = ("observation", "Error: no."), ("function_call", '{"name": "f", "arguments": "oops"}')


def think(why):
    return "assistant", f"<think>{why}</think>"


def run(*said, **fields):
    return record(model="teacher", conversations=turns(*said), **fields)


@pytest.fixture
def rows(tmp_path):
    def make(*runs, **options):
        return mmts.training_set(write_dataset(tmp_path / "in", list(runs)), **options).to_list()

    return make


@pytest.mark.parametrize(
    ("reasoning", "wanted"),
    [
        ("served", [([0, 1], ["a", "b"]), ([2], ["", "", "c"])]),
        ("keep", [([0, 1, 2], ["a", "b", "c"])]),
        ("last", [([0], ["a"]), ([1], ["", "b"]), ([2], ["", "", "c"])]),
        ("drop", [([0, 1], ["", ""]), ([2], ["", "", ""])]),
    ],
)
def test_steps_share_a_row_where_no_context_changes(rows, reasoning, wanted):
    found = rows(run(ASK, think("a"), CALL, RESULT, think("b"), ASK, think("c")), reasoning=reasoning, skip=[])
    assert [(row["loss"], [step.reasoning for step in mmts.Trace.from_row(row).steps]) for row in found] == wanted


def test_only_a_search_lists_a_tool_and_the_benchmarks_two_are_always_listed(rows):
    names = ["f", "g", "h", "i", "execute_code", "api_docs_search_api_docs"]
    found = ("observation", json.dumps(f"Successfully registered 4 tools: {['g', 'h', *names[4:]]}"))
    early = ("function_call", call("h"))
    said = run(ASK, CALL, RESULT, early, RESULT, CALL, found, OTHER, RESULT, DONE, tools=list(map(tool, names)))

    def listed(**options):
        return [
            (row["loss"], "".join(t["function"]["name"][0] for t in json.loads(row["tools"])))
            for row in rows(said, **options)
        ]

    assert listed() == [([0, 2], "fiea"), ([3, 4], "fghiea")]
    assert listed(tools="listed") == [([0, 1, 2, 3, 4], "fghiea")]
    assert listed(tools="none") == [([0, 1, 2, 3, 4], "")]


def test_a_published_list_that_changes_is_used_as_it_is(rows, tmp_path):
    said = [ASK, CALL, RESULT, OTHER, RESULT, DONE]
    steps = [
        run(*said[: 2 * n + 2], id=f"r_step{n}", tools=list(map(tool, names)))
        for n, names in enumerate(["f", "gf", "gf"])
    ]
    write_jsonl(tmp_path / "in/data/per_step/teacher.jsonl", steps)
    found = rows(run(*said, tools=list(map(tool, "fg"))))
    assert [(row["loss"], json.loads(row["tools"])) for row in found] == [
        ([0], steps[0]["tools"]),
        ([1, 2], steps[2]["tools"]),
    ]


@pytest.mark.filterwarnings("ignore:.*not a JSON object")
def test_skipped_steps_stay_in_the_history(rows, tmp_path):
    said = run(ASK, OTHER, FAILED, BROKEN, RESULT, *[CALL, RESULT] * 3, DONE, tools=TOOLS)
    for skip, loss in [
        (["errors"], [2, 5]),
        (["none", "errors"], [1, 2, 3, 4, 5]),
        ("none,loops,broken", [0, 2, 5]),
        ([], [*range(6)]),
        ("none", [*range(6)]),
    ]:
        assert [(row["step"], row["loss"]) for row in rows(said, skip=skip)] == [(5, loss)]
    steps = mmts.export(tmp_path / "in", stage="sft", to="swift", out=tmp_path / "out").configs["sft"].steps
    assert (steps.trained, steps.skipped) == (2, {"loops": 2, "errors": 1, "broken": 1})


def test_duplicates(rows):
    runs = [run(ASK, CALL, RESULT, DONE), run(ASK, CALL, RESULT, ("assistant", "Other."), rep=1)]
    assert [row["loss"] for row in rows(*runs, skip=["duplicates"])] == [[0, 1], [1]]


def test_the_default_selection(tmp_path):
    def runs(stage="sft", configs=None, **options):
        mmts.export(mmts.SAMPLE, configs, stage=stage, to="swift", out=tmp_path, **options)
        return {row["id"].rpartition("_step")[0] for row in read_jsonl(tmp_path / f"{stage}.jsonl")}

    every = mmts.load_dataset(mmts.SAMPLE, split="train").to_list()
    assert runs() == runs("grpo") == {row["id"] for row in every if row["pass"] and row["model"] != "qwen"}
    assert runs(configs="per_step_qwen") == {row["id"] for row in every if row["pass"] and row["model"] == "qwen"}
    assert runs("kto") == runs(configs="full", all_runs=True) == {row["id"] for row in every}


def test_kto_has_a_row_for_each_step_with_its_runs_verdict(tmp_path):
    mmts.export(write_judged(tmp_path / "in"), stage="kto", to="trl", out=tmp_path / "out")
    assert [row["label"] for row in read_jsonl(tmp_path / "out/kto.jsonl")] == [True, True, False, False] * 2


def test_training_set_gives_the_rows_of_the_export(tmp_path):
    manifest = mmts.export(mmts.SAMPLE, stage="sft", to="trl", out=tmp_path, holdout=0.25)
    assert sorted(path.name for path in tmp_path.glob("*sft*")) == ["sft.holdout.jsonl", "sft.jsonl", "train_sft.py"]
    for split, name in (("train", "sft.jsonl"), ("holdout", "sft.holdout.jsonl")):
        dataset, written = mmts.training_set(mmts.SAMPLE, holdout=0.25, split=split), read_jsonl(tmp_path / name)
        keys = ("id", "conversations", "tools", "loss")
        assert [[row[key] for key in keys] for row in dataset] == [[row[key] for key in keys] for row in written]
        assert [image.filename for image in dataset[-1]["images"]] == written[-1]["images"]
        assert (set(dataset["scenario"]) == set(manifest.holdout_scenarios)) == (split == "holdout")
    assert dataset.column_names == [*mmts.load_dataset(mmts.SAMPLE, split="train").column_names, "loss", "images"]


def test_a_run_that_cannot_be_exported_is_left_out_and_listed(cli, tmp_path):
    uneven = run(("user", "<ImageHere>"), DONE, rep=1, image=["a.png", "b.png"])
    folder = write_dataset(
        tmp_path / "in", [run(ASK, DONE), uneven, run(("user", "<ImageHere>"), DONE, rep=2, image=["../a"])]
    )
    assert "would refuse 2 runs: s1_teacher_rep1, s1_teacher_rep2." in cli("validate", folder).stdout
    export = ["export", folder, "--out", tmp_path / "out"]
    assert "--on-error skip" in cli(*export, "--to", "mmdu").stderr
    for options in (["--to", "trl"], ["full", "--to", "mmdu", "--on-error", "skip"]):
        (done,) = json.loads(cli(*export, *options, "--json").stdout)["configs"].values()
        assert (done["rows_out"], [row["id"][-4:] for row in done["dropped"]]) == (1, ["rep1", "rep2"])


def test_a_marked_reply_is_honoured_or_its_row_is_listed(tmp_path):
    folder, out = write_marked(tmp_path / "in"), tmp_path / "out"
    assert list(mmts.training_set(folder, "full", skip=[])["loss"]) == [[1]]
    done = mmts.export(folder, to="mmdu", out=out).configs["per_step"]
    assert (done.rows_out, [row["id"] for row in done.dropped]) == (1, ["s1_qwen_rep0_step0"])
    with pytest.raises(mmts.UsageError, match="MMDU cannot mark"):
        mmts.export(folder, "full", to="mmdu", out=out)
    mmts.export(folder, to="atif", out=out)
    again = mmts.import_runs(out, out=tmp_path / "again").out
    assert [step.loss for step in next(mmts.read_traces(again)).steps] == [False, True]


def test_the_context_flags_work_for_a_viewer(tmp_path):
    folder = write_dataset(tmp_path / "in", [run(ASK, think("early"), ASK, think("late"))])
    for reasoning, wanted in [(None, 2), ("served", 1), ("drop", 0)]:
        mmts.export(folder, to="atif", out=tmp_path / "out", reasoning=reasoning)
        assert (tmp_path / "out/full.jsonl").read_text().count("reasoning_content") == wanted


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"stage": "rm"}, "sft, kto, dpo, grpo"),
        ({"stage": "grpo", "to": "llamafactory"}, "one of: trl, swift"),
        ({"stage": "dpo"}, "--predictions"),
        ({"skip": "errors,all"}, "twin, duplicates, none"),
        ({"reasoning": "all"}, "served, keep, last, drop"),
        (
            {"stage": "sft", "configs": "full_opus", "scenario": "sample_hours", "failed": True, "skip": []},
            "--all-runs",
        ),
    ],
)
def test_a_wrong_call_says_what_to_do(tmp_path, options, advice):
    with pytest.raises(mmts.UsageError, match=advice):
        mmts.export(mmts.SAMPLE, **{"to": "trl", "out": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("config", "options", "steps", "count"),
    [
        ("full_gpt4o", {"skip": "none"}, 829, 517),
        ("full_qwen", {"skip": "none", "reasoning": "drop"}, 114, 71),
        ("full_gpt4o", {"skip": "none,errors"}, 829 - 13, 517),
        ("full_gpt4o", {"skip": "none", "reasoning": "keep"}, 829, 84),
    ],
)
def test_the_airline_runs(airline, tmp_path, config, options, steps, count):
    done = mmts.export(airline, config, stage="sft", to="trl", out=tmp_path, **options).configs["sft"]
    assert (done.steps.trained, done.rows_out) == (steps, count)


def stored_steps(folder, more):
    """A run with a path only for each of the user's two images. Its second row looks sound, but has b.png too early."""
    said = [("user", "<ImageHere>"), CALL, ("observation", "<ImageHere>"), DONE, ("user", "<ImageHere>" + more)]
    write_images(folder / "images")
    write_dataset(folder, [run(*said, image=["a.png", "b.png"]), run(ASK, DONE, rep=1)])
    steps = [run(*said[: 2 * n + 2], id=f"r_step{n}", image=["a.png", "b.png"][: n + 1]) for n in (0, 1)]
    write_jsonl(folder / "data/per_step/teacher.jsonl", [*steps, run(ASK, DONE, rep=1, id="other_step0")])
    return folder


def test_a_stored_step_never_shows_a_later_image_in_the_place_of_a_tools(tmp_path):
    with pytest.warns(mmts.TraceWarning, match="An image has no path"):
        steps = mmts.load_dataset(stored_steps(tmp_path / "in", ""), "per_step", split="train")
    with pytest.warns(mmts.TraceWarning, match="a tool made has no file"):
        done = mmts.export(steps, to="trl", out=tmp_path / "out", image_dir=tmp_path / "in").configs["sft"]
    assert (done.steps.trained, done.steps.without_image) == (2, ["r_step1"])


def test_steps_answer_for_their_run(tmp_path):
    folder = stored_steps(tmp_path / "in", "<ImageHere>")
    with pytest.raises(mmts.TraceError, match="Its run has 2 images but 4 placeholders"):
        mmts.export(folder, to="mmdu", out=tmp_path / "out")
    with pytest.warns(mmts.TraceWarning, match="Left out 1 run: s1_teacher_rep0"):
        assert mmts.export(folder, to="trl", out=tmp_path / "out").configs["sft"].rows_out == 1


def test_a_training_set_is_a_source_too(tmp_path):
    rows = mmts.training_set(mmts.SAMPLE)
    again = mmts.training_set(rows)
    assert [list(again[key]) for key in ("id", "loss", "tools")] == [list(rows[key]) for key in ("id", "loss", "tools")]
    assert set(mmts.training_set(rows, "full_kimi")["model"]) == {"kimik3"}


def test_a_reply_with_neither_text_nor_call_is_skipped_by_default(rows, tmp_path):
    said = run(ASK, ("assistant", "<think>The difference would b"), ASK, ("assistant", ""), ASK, DONE)
    assert [row["loss"] for row in rows(said)] == [[2]]
    assert [row["loss"] for row in rows(said, skip="none")] == [[0], [1], [2]]
    manifest = mmts.export(tmp_path / "in", stage="sft", to="trl", out=tmp_path / "out")
    assert manifest.configs["sft"].steps.skipped == {"empty": 2}
