import json
import shutil

import pytest

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces import Call, Step
from tests.invented import call, read_jsonl, record, turns, write_dataset, write_jsonl
from tests.scoring.replies import as_markup, as_message
from tests.shapes import ASK, DONE, RESULT, tool

RATES = ("action_match", "tool_match", "argument_f1", "exact")
F, G = Call("f", {"a": 5, "b": "x"}), Call("g", {"c": True})
TOOLS = [tool("f", a={"type": "integer"}), tool("g")]


@pytest.fixture
def source(tmp_path):
    """Three scenarios, each with a step that calls f and g, and one that only speaks."""
    both = f"<think>Why.</think>[{call(**F.arguments)}, {call('g', **G.arguments)}]"
    said = turns(ASK, ("function_call", both), RESULT, RESULT, DONE)
    return write_dataset(tmp_path / "in", [record(name, "teacher", conversations=said, tools=TOOLS) for name in "abc"])


def line(step, scenario="a", number=0, sample=0):
    return {"id": f"{scenario}_teacher_rep0_step{number}", "sample": sample, "message": as_message(step)}


def scored(source, *lines):
    return mmts.score(source, write_jsonl(source.parent / "p.jsonl", lines))["predictions"][0]


@pytest.mark.parametrize(
    ("calls", "wanted"),
    [
        ([G, Call("f", {"b": "x", "a": 5.0})], (1, 1, 1, 1)),
        ([Call("f", {"a": 6, "b": "x"}), G], (1, 1, 2 / 3, 0)),
        ([Call("f", {"a": "5", "b": "x"}), G], (1, 1, 2 / 3, 0)),  # the schema says integer
        ([F, Call("g", {"c": "True"})], (1, 1, 1, 1)),  # no schema, and it prints the same
        ([F, Call("g", {"c": 1})], (1, 1, 2 / 3, 0)),
        ([F], (1, 0, 4 / 5, 0)),
        ([F, G, G], (1, 0, 6 / 7, 0)),
        ([Call("h", F.arguments), G], (1, 0, 1 / 3, 0)),
        ([], (0, 0, 0, 0)),
    ],
)
def test_the_rates_of_one_reply(source, calls, wanted):
    found = scored(source, line(Step(text="Hm.", calls=calls)))
    assert tuple(found[rate] for rate in RATES) == pytest.approx(wanted)


def test_a_null_for_an_optional_argument_is_no_argument(source):
    assert scored(source, line(Step(calls=[Call("f", F.arguments | {"c": None}), G])))["exact"] == 1


def test_samples_are_averaged_and_failures_are_misses(source):
    found = scored(
        source,
        line(Step(calls=[F, G])),
        {"id": "a_teacher_rep0_step0", "sample": 1, "error": "400: too long"},
        {"id": "b_teacher_rep0_step0", "text": "<tool_call>\n<function=f>\n<parameter=a>"},
        line(Step(text="Other words."), "a", 1),
        {"id": "b_teacher_rep0_step1", "text": "<think>Cut off"},
    )
    assert [found[key] for key in ("steps", "call_steps", "samples", "errors", "unparsable")] == [4, 2, 5, 1, 2]
    assert [found[rate] for rate in RATES] == [1.5 / 4, 0.25, 0.25, 0.25]
    assert found["by_tool"]["g"]["exact"] == found["by_model"]["teacher"]["exact"] == 0.25
    assert (
        found["worst"][0]["expected"] == 'f({"a": 5, "b": "x"}); g({"c": true})'
        and "broken" in found["worst"][0]["got"]
    )


def test_before_against_after(source, cli, tmp_path):
    right, wrong = Step(calls=[F, G]), Step(calls=[G])
    before = write_jsonl(tmp_path / "before.jsonl", [line(wrong, name) for name in "abc"] + [line(wrong, "a", 1)])
    after = write_jsonl(tmp_path / "after.jsonl", [line(right, "a"), line(right, "b"), line(wrong, "c")])
    (pair,) = json.loads(cli("score", source, before, after, "--json").stdout)["differences"]
    assert (pair["name"], pair["minus"], pair["steps"], pair["exact"]) == ("after", "before", 3, pytest.approx(2 / 3))
    # The gaps 1, 1 and 0 have a standard error of 1/3. With two degrees of freedom, t is 4.303 and p(2) is 0.1835.
    assert pair["intervals"]["exact"] == pytest.approx([2 / 3 - 4.303 / 3, 1], abs=1e-3)
    assert pair["p_values"]["exact"] == pytest.approx(0.1835, abs=1e-4)
    text = cli("score", source, before, after).stdout
    assert all(word in text for word in ("after - before", "+0.667", "floor: always_speak", "ceiling: ", "proxy"))
    assert len(text.splitlines()) <= 30 and "expected" not in text
    assert all(word in cli("score", source, before, after, "--all").stdout for word in ("BY TOOL", "0.184", "expected"))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"id": "nobody_step0", "text": ""}, "1 id that .* lacks: nobody_step0"),
        ({"id": "a_teacher_rep0_step0"}, "line 1: A line needs exactly one"),
        ({"text": ""}, 'needs an "id"'),
        ({"id": "a_teacher_rep0_step0", "message": "Hi."}, "is an object"),
    ],
)
def test_a_bad_line_is_named(source, bad, message):
    with pytest.raises(mmts.TraceError, match=message):
        scored(source, bad)


@pytest.mark.parametrize(("key", "spell"), [("text", as_markup), ("message", as_message)])
def test_every_real_step_parses_back_and_scores_one(real, tmp_path, key, spell):
    steps = {f"{t.id}_step{s.number}": s for t in mmts.read_traces(real / "airline-traces") for s in t.steps}
    for step in steps.values():
        read = mmts.parse_reply(spell(step))
        assert as_markup(read) == as_markup(step)
    file = write_jsonl(tmp_path / "p.jsonl", [{"id": name, key: spell(step)} for name, step in steps.items()])
    (found,) = mmts.score(real / "airline-traces", file)["predictions"]
    assert [found[name] for name in ("steps", *RATES)] == [2898, 1, 1, 1, 1]


def test_preference_pairs(source, tmp_path):
    replies = [Step("Mine.", calls=[F]), Step(calls=[G]), Step("Again.", calls=[F]), Step("Same.", calls=[G, F])]
    lines = [line(step, sample=n) for n, step in enumerate(replies)] + [line(Step(text="Other words."), number=1)]
    options = {
        "stage": "dpo",
        "to": "trl",
        "out": tmp_path / "out",
        "predictions": write_jsonl(tmp_path / "p.jsonl", lines),
    }

    def pairs(**more):
        steps = mmts.export(source, **options, **more).configs["dpo"].steps
        rows = read_jsonl(tmp_path / "out/dpo.jsonl")
        sides = [[mmts.parse_reply(row[side][0]) for side in ("chosen", "rejected")] for row in rows]
        return [[(side.reasoning, side.calls) for side in pair] for pair in sides], steps.trained, steps.skipped

    assert pairs() == ([[("", [F, G]), ("", [F])], [("", [F, G]), ("", [G])]], 1, {"no_pair": 5})
    assert pairs(reasoning="last") == ([[("Why.", [F, G]), ("Mine.", [F])]], 1, {"no_pair": 2, "no_reasoning": 3})
    write_jsonl(tmp_path / "p.jsonl", [*lines, {"id": "nobody", "text": ""}])
    with pytest.raises(mmts.TraceError, match="lacks: nobody"):
        mmts.export(source, **options)


def test_the_reward_is_the_scorers_match(source, tmp_path):
    mmts.export(source, stage="grpo", to="swift", out=tmp_path / "out")
    calling, speaking = (row["reference"] for row in read_jsonl(tmp_path / "out/grpo.jsonl")[:2])
    replies = [as_markup(Step(calls=[G, F])), [as_message(Step(calls=[F, G]))], as_markup(Step(calls=[F])), "Hi.", ""]
    assert mmts.reward(prompts=None, completions=replies, reference=[calling] * 5) == [1, 1, 0, 0, 0]
    assert mmts.reward([*replies, json.loads(speaking)["text"]], reference=[speaking] * 6) == [0, 0, 0, 0, 0, 1]


CUT = {"is_truncated": [True, False]}, {"finish_reason": ["length", "stop"]}


@pytest.mark.parametrize("columns", CUT)
@pytest.mark.parametrize("reward", [mmts.reward, mmts.graded_reward])
def test_a_reply_that_was_cut_off_earns_no_reward(reward, columns):
    reference = json.dumps({"calls": [], "text": "All done.", "tools": []})
    assert reward(["All done."] * 2, reference=[reference] * 2, **columns) == [0, 1]


def test_a_reward_for_other_rows_says_so():
    with pytest.raises(mmts.UsageError, match="'42' is not a recorded step"):
        mmts.graded_reward(["x"], reference=["42"])


def test_a_reply_that_was_cut_off_is_a_miss_and_makes_no_pair(source, tmp_path):
    cut = {"finish_reason": "length"}
    lines = [line(Step(calls=[F, G])) | cut, line(Step(text="Let me see"), "b") | cut, line(Step(calls=[F]), "c")]
    found = scored(source, *lines)
    assert (found["cut_off"], found["errors"], found["action_match"]) == (2, 0, pytest.approx(1 / 3))
    assert found["worst"][0]["got"] == "(cut off)"
    with pytest.warns(mmts.TraceWarning, match="ran out of tokens makes no pair"):
        mmts.export(source, stage="dpo", to="trl", out=tmp_path / "out", predictions=tmp_path / "p.jsonl")
    assert [row["id"] for row in read_jsonl(tmp_path / "out/dpo.jsonl")] == ["c_teacher_rep0_step0_sample0"]


def test_a_file_without_any_reply_is_an_error(source):
    with pytest.raises(mmts.TraceError, match=r"No line of .* has a reply.*400: no template"):
        scored(source, {"id": "a_teacher_rep0_step0", "error": "400: no template"})


def test_likelihoods(source, cli, tmp_path):
    def file(name, *figures):
        ids = ["a_teacher_rep0_step0", "b_teacher_rep0_step0", "a_teacher_rep0_step1"]
        lines = [{"id": each, "nll": nll, "tokens": tokens} for each, (nll, tokens) in zip(ids, figures, strict=True)]
        return write_jsonl(tmp_path / name, lines)

    files = file("before.jsonl", (10, 10), (50, 30), (8, 4)), file("after.jsonl", (5, 10), (15, 30), (6, 4))
    document = mmts.score(source, *files)
    assert [each["nll"] for each in document["predictions"]] == [
        {"calls": 1.5, "speech": 2},
        {"calls": 0.5, "speech": 1.5},
    ]
    assert (document["differences"][0]["nll"], document["differences"][0]["exact"]) == (
        {"calls": -1, "speech": -0.5},
        None,
    )
    assert "-1.000" in cli("score", source, *files, "--all").stdout
    assert scored(source, line(Step(calls=[F])))["nll"] is None


def baselines_of(source, folder, configs="full"):
    lines = [{"id": prompt.id, "text": "."} for prompt in mmts.read_prompts(source, configs, tools="none")]
    return mmts.score(source, write_jsonl(folder / "p.jsonl", lines))["predictions"][0]["baselines"]


def test_the_baselines_of_real_airline_runs(real, tmp_path):
    """The figures were computed by another program."""
    (tmp_path / "in/data/full").mkdir(parents=True)
    shutil.copy(real / "airline-traces/data/full/gpt4o.jsonl", tmp_path / "in/data/full")
    found = baselines_of(tmp_path / "in", tmp_path)
    figures = {
        name: [round(each[key], 3) for key in ("steps", "action_match", "tool_match", "exact")]
        for name, each in found.items()
    }
    assert figures == {
        "always_speak": [816, 0.591, 0, 0],
        "most_common_call": [816, 0.409, 0.452, 0.021],
        "repeat_last_call": [816, 0.494, 0.249, 0.003],
        "other_passing_run": [363, 0.840, 0.761, 0.635],
    }


@pytest.mark.parametrize(("name", "config"), [("airline-traces", "full_gpt4o"), ("toolsandbox-traces", "full")])
def test_similarity_keeps_every_floor_far_below_the_ceiling(real, tmp_path, name, config):
    *floors, ceiling = (each["similarity"] for each in baselines_of(real / name, tmp_path, config).values())
    assert max(floors) <= ceiling / 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["airline-traces", "toolsandbox-traces"])
def test_every_floor_is_under_a_third_of_the_ceiling(real, tmp_path, name):
    lines = [{"id": prompt.id, "text": "."} for prompt in mmts.read_prompts(real / name, tools="none")]
    (found,) = mmts.score(real / name, write_jsonl(tmp_path / "p.jsonl", lines))["predictions"]
    *floors, ceiling = (rates["similarity"] for rates in found["baselines"].values())
    assert len(floors) == 3 and max(floors) < ceiling / 3
