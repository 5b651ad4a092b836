import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces import Call, Step
from mm_toolsandbox_traces.analysis.likeness import likeness
from tests.scoring.replies import as_message

TOOL_ALONE = 0.2
CODE = "found = search(query='blue mug', limit=3)\nprint(found)"


def of_values(wanted, got):
    return likeness(Step(calls=[Call("f", {"x": wanted})]), Step(calls=[Call("f", {"x": got})]))


@pytest.mark.parametrize(
    ("wanted", "got"),
    [
        ("HAT170", "HAT171"),
        (18.4, 18.5),
        ("2026-04-16", "2026-04-17"),
        ("April 16, 2026", "May 16, 2026"),
        ("09:45", "09:15"),
        ("Ann Lee", "Ann Low"),
        ("Ann Marie Lee", "Ann Marie Low"),
        ("ann@example.org", "ann@example.com"),
        ("pay the bill of 18.40 now", "pay the bill of 18.50 now"),
        ("meet at the library on Monday", "meet at the library on Tuesday"),
        (CODE, "print(found"),
    ],
)
def test_another_value_earns_only_the_tool(wanted, got):
    assert of_values(wanted, got) == TOOL_ALONE


@pytest.mark.parametrize(
    "got",
    [
        CODE.replace("'", '"'),
        CODE.replace("found", "r") + "  # look",
        "found=search(limit=3,query='blue mug');print(found)",
    ],
)
def test_code_goes_by_its_tree(got):
    assert of_values(CODE, got) == 1


def test_nearer_is_higher():
    code = [CODE.replace("print(found)", "found"), CODE.replace("3", "4"), CODE.replace("search", "delete")]
    prose = ["send a mail to the team", "send a message", "delete every file"]
    for wanted, candidates in [(CODE, code), ("send an email to the team", prose)]:
        first, second, third = (of_values(wanted, got) for got in candidates)
        assert 1 > first > second > third >= TOOL_ALONE


def test_calls_and_speech():
    one, other = Call("f", {"x": 1}), Call("g", {})
    wanted = Step(calls=[one, other])
    got = [[other, one], [one], [Call("h", {"x": 1})], [one, other, other]]
    assert [likeness(wanted, Step(calls=calls)) for calls in got] == [1, 2 / 3, 0, 4 / 5]
    assert likeness(wanted, Step(text="Done.")) == likeness(Step(text="Done."), wanted) == 0
    assert [likeness(Step(text="It is booked."), Step(text=text)) for text in (".", "It is done")] == [0, 2 / 3]


def test_code_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    assert of_values(code, code + " ") == 1 and not list(tmp_path.iterdir())


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=12) | st.sampled_from([CODE, "f(" * 300, "f({[1]: 2}, *a, **b)"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(values, values)
def test_the_reward_is_from_0_to_1_and_1_for_the_recorded_call(wanted, got):
    reference = json.dumps({"calls": [{"name": "f", "arguments": {"x": wanted}}], "text": "", "tools": []})
    replies = [as_message(Step(calls=[Call("f", {"x": value})])) for value in (wanted, got)]
    same, other = mmts.graded_reward(replies, reference=[reference] * 2)
    assert same == 1 and TOOL_ALONE <= other <= 1
