"""A key of a record's own may have the name of one that is read. The record still loads, and the key is kept."""

import warnings

import pytest

import mm_toolsandbox_traces as mmts
from tests.invented import record, turns, write_jsonl

FLAT = {"scenario": "s1", "model": "qwen", "rep": 0, "pass": True, "bucket": None}


def read(tmp_path, written):
    (trace,) = mmts.read_traces(write_jsonl(tmp_path / "a.jsonl", [written]))
    return trace


def with_key_on_reply(**keys):
    written = record()
    written["conversations"][-1] |= keys
    return written


@pytest.mark.parametrize(
    "keys",
    [
        {"step": 50, "extra": "note"},
        {"step": 0, "extra": None},
        {"step": "last", "extra": "{}"},
        {"functions": ["add", "remove"]},
        {"functions": [{"name": 1}], "tools": []},
        {"messages": "{not JSON"},
        {"images": '["a.png"]'},
    ],
)
def test_keys_of_the_record(tmp_path, keys):
    trace = read(tmp_path, record(**keys))
    assert trace.steps == read(tmp_path, record()).steps
    assert trace.extra == {f"/{key}": value for key, value in keys.items() if key != "tools"}


def test_a_step_of_its_own_beside_all_our_flat_columns(tmp_path):
    trace = read(tmp_path, record(step=50) | FLAT)
    assert (trace.step, trace.extra) == (None, {"/step": 50})


@pytest.mark.parametrize("count", [2, "2", True])
@pytest.mark.parametrize("key", ["tool_calls", "function_call"])
def test_a_count_of_calls_on_a_turn(tmp_path, key, count):
    trace = read(tmp_path, with_key_on_reply(**{key: count}))
    assert trace.steps[-1] == mmts.Step(text="It is 2.")
    assert trace.extra == {f"/conversations/4/{key}": count}


def test_a_call_without_a_name_is_kept_beside_a_text_and_refused_alone(tmp_path):
    nameless = [{"arguments": {}}]
    with pytest.warns(mmts.TraceWarning, match="holds no call with a name"):
        trace = read(tmp_path, with_key_on_reply(tool_calls=nameless))
    assert trace.extra == {"/conversations/4/tool_calls": nameless}
    with pytest.raises(mmts.TraceError, match="A call needs a name"):
        read(tmp_path, with_key_on_reply(tool_calls=nameless, value=None))


@pytest.mark.parametrize("off", [0, 0.0, False, "0", "0.0", "false", "False"])
def test_every_mark_of_no_loss_takes_the_same_values(tmp_path, off):
    marked = [with_key_on_reply(weight=off), record(loss_mask=[1, "1", True, "true", off])]
    assert [[step.loss for step in read(tmp_path, each).steps] for each in marked] == [[True, False]] * 2
    with pytest.warns(mmts.TraceWarning, match="`label` is false"):
        assert not read(tmp_path, record(label=off)).steps[-1].loss


@pytest.mark.parametrize(
    "part", [{"type": "tool_result", "content": "x"}, {"type": "image", "path": "a.png"}, {"type": "video"}]
)
def test_a_part_of_the_system_prompt_that_is_not_text_is_kept(tmp_path, part):
    with pytest.warns(mmts.TraceWarning, match=r"system\[0\]: A part that is not text"):
        trace = read(tmp_path, record(system=[part, {"type": "text", "text": "Be brief."}]))
    assert (trace.system, trace.extra) == ("Be brief.", {"/unread_parts": [part]})


def test_a_placeholder_in_a_tagged_result_of_the_system(tmp_path):
    said = turns(
        ("user", "Crop it."),
        ("assistant", '<tool_call>{"name": "f"}</tool_call>'),
        ("system", "<tool_response><ImageHere></tool_response>"),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mmts.TraceWarning)
        assert read(tmp_path, record(conversations=said)).steps[0].results == ["<ImageHere>"]


def bare(name, **arguments):
    values = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<function={name}>\n{values}</function>"


def test_calls_in_bare_markup(tmp_path):
    value = (
        f"<think>Why.</think>Adding.\n\n{bare('run', code='a</parameter>b', n=2)}\n{bare('stop')}\n<function=cut>\n<par"
    )
    said = turns(("user", "Go."), ("function_call", value), ("assistant", f"Write {bare('f')}."))
    with pytest.warns(mmts.TraceWarning, match="not a JSON object"):
        (trace,) = mmts.read_traces(write_jsonl(tmp_path / "a.jsonl", [record(conversations=said)]))
    calls = [
        mmts.Call("run", {"code": "a</parameter>b", "n": 2}),
        mmts.Call("stop", {}),
        mmts.Call("cut", "<function=cut>\n<par"),
    ]
    assert trace.steps == [mmts.Step("Why.", "Adding.", calls), mmts.Step(text=f"Write {bare('f')}.")]


def test_keys_that_hold_calls_or_reasoning_are_named(tmp_path):
    reply = {"from": "gpt", "value": "Ok.", "thoughts": "Count.", "actions": [{"API_name": "detect"}], "mood": "calm"}
    said = [{"from": "human", "value": "Go.", "action": "click"}, reply, reply | {"actions": [], "thoughts": None}]
    problems = mmts.validate(write_jsonl(tmp_path / "a.jsonl", [{"conversations": said}])).problems
    assert [(each.path, each.message.split()[0]) for each in problems] == [
        ("$.conversations[1]", "`thoughts`"),
        ("$.conversations[1]", "`actions`"),
    ]
