import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces import Call, Step
from mm_toolsandbox_traces.trace.qwen35 import action_text
from tests.invented import record, turns, write_dataset
from tests.scoring.replies import SLIPS, as_markup, as_message
from tests.shapes import tool

F = "<tool_call>\n<function=f>\n<parameter=x>\n1\n</parameter>\n</function>\n</tool_call>"
ONE = Call("f", {"x": 1})
OTHER_FAMILIES = [
    '[TOOL_CALLS]f[ARGS]{"x": 1}',
    "<|tool_call>call:f{x:1}<tool_call|>",
    "<tool_call>f<arg_key>x</arg_key>",
]


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        (f"<think>\nWhy.\n</think>\n\nOk.\n\n{F}<|im_end|>\n", Step("Why.", "Ok.", [ONE])),
        (f"Why.\n</think>\n\n{F}\n{F}", Step("Why.", "", [ONE, ONE])),
        (f"Maybe {F} or not.\n</think>\n\nNo.", Step(f"Maybe {F} or not.", "No.", [Call("f", f"{F} or not.")])),
        (f"I write <tool_call> now.</think>{F}", Step("I write <tool_call> now.", "", [ONE])),
        (f"<think>Why.\n\n{F}", Step("Why.", "", [ONE])),
        ('<tool_call>\n{"name": "f", "arguments": {"x": 1}}\n</tool_call>', Step(calls=[ONE])),
        (
            '<tool_call>{"name": "f", "arguments": {"x": "</think>"}}</tool_call>',
            Step(calls=[Call("f", {"x": "</think>"})]),
        ),
        ("<tool_call><function=f><parameter=x>1</parameter></function></tool_call> Done.", Step("", "Done.", [ONE])),
        ('{"name": "f", "parameters": {"x": 1}}', Step(calls=[ONE])),
        ('{"name": "Ann"}', Step(text='{"name": "Ann"}')),
        ("<think>\nStill think", Step("Still think")),
        (f"{F}\n{F[:40]}", Step(calls=[ONE, Call("f", F[12:40].strip())])),
        ("", Step()),
        (
            {
                "role": "assistant",
                "content": None,
                "reasoning": "Why.",
                "tool_calls": [{"function": {"name": "f", "arguments": '{"x": 1}'}}],
            },
            Step("Why.", "", [ONE]),
        ),
        ({"content": f"Why.</think>{F}"}, Step("Why.", "", [ONE])),
        ({"tool_calls": [{"function": {"name": "f", "arguments": '{"x": '}}]}, Step(calls=[Call("f", '{"x": ')])),
    ],
)
def test_replies(reply, wanted):
    assert mmts.parse_reply(reply) == wanted


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("string", "1", "1"),
        (["string", "null"], "1", "1"),
        (["string", "null"], "None", None),
        ("boolean", "true", True),
        ("number", "1.50", 1.5),
        (None, "1.50", "1.50"),
        (None, "True", True),
        ("integer", "one", "one"),
    ],
)
def test_the_schema_gives_the_type(kind, text, value):
    (found,) = mmts.parse_reply(F.replace("\n1\n", f"\n{text}\n"), [tool("f", x={"type": kind})]).calls
    assert repr(found.arguments) == repr({"x": value})


def test_a_record_in_qwens_markup_is_read_the_same_way(tmp_path):
    said = turns(("user", "Go."), ("function_call", f"Why.</think>{F}"))
    (trace,) = mmts.read_traces(
        write_dataset(tmp_path, [record(conversations=said, tools=[tool("f", x={"type": "string"})])])
    )
    assert trace.steps == [Step("Why.", "", [Call("f", {"x": "1"})])]


TAGS = [
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "<function=g>",
    "</function>",
    "<parameter=y>",
    "</parameter>",
]
PIECES = ["\n", " ", "a", "é", '"', "\\", "5", "True", '{"name"', "}", "<b>"]
texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
tagged_texts = st.lists(st.sampled_from([*TAGS, *PIECES, F]), max_size=12).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2), max_leaves=4
)
KINDS = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


@given(
    st.sampled_from(["", "Why."]),
    st.sampled_from(["", "Ok."]),
    st.lists(st.dictionaries(st.sampled_from("xyz"), values), min_size=1, max_size=2),
    st.booleans(),
)
def test_it_is_the_inverse_of_the_writer(reasoning, text, arguments, has_tag):
    step = Step(reasoning, text, [Call(f"f{n}", each) for n, each in enumerate(arguments)])
    tools = [
        tool(c.name, **{key: {"type": KINDS[type(value)]} for key, value in c.arguments.items()}) for c in step.calls
    ]
    written = as_markup(step, has_tag)
    assert written.endswith(action_text(text, step.calls))
    for reply in (written, as_message(step)):
        assert repr(mmts.parse_reply(reply, tools).calls[0].arguments) == repr(arguments[0])
        assert mmts.parse_reply(reply, tools) == step
        reference = json.dumps({"calls": [vars(each) for each in step.calls], "text": text, "tools": []})
        assert mmts.reward([reply], reference=[reference]) == [1.0]  # without any schema


@given(
    tagged_texts
    | st.text()
    | st.dictionaries(st.sampled_from(["content", "tool_calls", "reasoning", "function_call"]), values)
)
def test_no_output_raises(reply):
    assert isinstance(mmts.parse_reply(reply), Step)


@given(tagged_texts)
def test_markup_is_never_speech_and_never_inside_a_sound_call(reply):
    step = mmts.parse_reply(reply)
    sound = [str(call.arguments) for call in step.calls if not call.is_broken]
    assert not any(tag in text for tag in TAGS[2:] for text in [step.text, *sound])


@pytest.mark.parametrize("reply", [*SLIPS.values(), *OTHER_FAMILIES], ids=[*SLIPS, *OTHER_FAMILIES])
def test_a_slip_gives_a_broken_call_or_the_calls_that_were_meant(reply):
    calls = mmts.parse_reply(reply).calls
    assert any(call.is_broken for call in calls) or calls in ([Call("f", {"x": 1, "y": 2})], [ONE], [ONE, ONE])


@pytest.mark.parametrize("second", ["room", "seats"])
def test_a_call_that_is_not_closed_never_swallows_the_next(second):
    unclosed = "<tool_call>\n<function=book>\n<parameter={}>\nElm\n</parameter>\n</function>\n".format
    first = "<tool_call>\n<function=book>\n<parameter=room>\nOak\n</parameter>\n</function>\n"
    calls = mmts.parse_reply(first + unclosed(second) + "</tool_call>").calls
    assert any(call.is_broken for call in calls) or len(calls) == 2
