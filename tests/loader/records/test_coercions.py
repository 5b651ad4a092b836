"""Values that a converter may have written otherwise than the card does."""

import json

import jsonschema
import pytest

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces.loader.records.schema import load_schema
from tests.invented import call, record, turns, write_dataset, write_jsonl

NAN = float("nan")


def changed(path, value):
    run = place = record()
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return run


@pytest.mark.parametrize(
    ("path", "written", "meant"),
    [
        (("conversations", 1, "value"), None, ""),
        (("conversations", 3, "value"), None, ""),
        (("conversations", 2, "value"), json.loads(call(x=1)), call(x=1)),
        (("conversations",), json.dumps(record()["conversations"]), record()["conversations"]),
        (("meta",), json.dumps(record()["meta"]), record()["meta"]),
        (("meta", "bucket"), NAN, None),
        *((("meta", "pass"), written, meant) for written, meant in [(0, False), (1.0, True), ("True", True)]),
        (("meta", "rep"), "0", 0),
        (("meta", "n_steps"), "2", 2),
        (("meta", "scenario"), 17, "17"),
        (("image",), "[]", []),
    ],
)
def test_one_clear_meaning_loads_with_a_warning(tmp_path, path, written, meant):
    odd, clean = (
        write_jsonl(tmp_path / f"{n}/data/full/qwen.jsonl", [changed(path, v)]) for n, v in enumerate((written, meant))
    )
    with pytest.warns(mmts.TraceWarning, match=r"line 1.*read as"):
        rows = mmts.load_dataset(odd.parents[2], split="train").to_list()
    assert rows == mmts.load_dataset(clean.parents[2], split="train").to_list()
    jsonschema.validate(changed(path, written), load_schema("dataset_record"))


@pytest.mark.parametrize(
    ("key", "value"), [("pass", 2), ("pass", "maybe"), ("rep", "-1"), ("rep", "one"), ("rep", None)]
)
def test_an_unclear_value_is_an_error(tmp_path, key, value):
    run = changed(("meta", key), value)
    (problem,) = mmts.validate(write_dataset(tmp_path, [run])).problems
    assert (problem.severity, problem.path) == ("error", f"$.meta.{key}")
    assert not jsonschema.Draft202012Validator(load_schema("dataset_record")).is_valid(run)


@pytest.mark.parametrize(("name", "reps"), [("s1_qwen_rep{}_step1", [0, 1]), ("run{}_step1", [None, None])])
def test_per_step_rows_without_rep(tmp_path, name, reps):
    rows = [record(id=name.format(rep), passed=bool(rep)) for rep in (0, 1)]
    for row in rows:
        del row["meta"]["rep"]
        jsonschema.validate(row, load_schema("dataset_step"))
    write_jsonl(tmp_path / "data/per_step/qwen.jsonl", rows)
    with pytest.warns(mmts.TraceWarning, match=r"meta\.rep"):
        assert list(mmts.load_dataset(tmp_path, "per_step", split="train")["rep"]) == reps
    assert mmts.stats(tmp_path)["models"]["qwen"]["pass_rate"] == 0.5


def test_the_guards_for_the_published_data(tmp_path):
    unanswered = f"<tool_call>{call()}</tool_call>"
    said = turns(
        ("user", "<ImageHere> and <image>"), ("assistant", unanswered), ("user", "Well?"), ("assistant", unanswered)
    )
    two_tags = turns(("user", "<image><image>"), ("assistant", "Ok."))
    runs = [record(conversations=said, image=["a"]), record(rep=1, conversations=two_tags, image=["a"])]
    with pytest.warns(mmts.TraceWarning, match="line 2.*no <ImageHere>"):
        assert list(mmts.load_dataset(write_dataset(tmp_path, runs), split="train")["conversations"]) == [
            said,
            two_tags,
        ]


@pytest.mark.parametrize("command", ["info", "validate", "stats", "report", "build", "export", "show"])
def test_every_command_can_skip_a_bad_record(cli, tmp_path, command):
    folder = write_dataset(tmp_path / "in", [record(), changed(("meta", "rep"), "one")])
    out = ["--out", tmp_path / "out"]
    options = {"report": out, "build": out, "export": ["full", *out, "--to", "trl"], "show": ["s1_qwen_rep0"]}.get(
        command, []
    )
    assert cli(command, folder, *options).returncode == (command != "show")
    done = cli(command, folder, *options, "--on-error", "skip")
    assert done.returncode == 0 and (command == "show" or "line 2" in done.stdout + done.stderr)
