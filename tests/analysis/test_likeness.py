import ast
import json
import random
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces import Call, Step
from mm_toolsandbox_traces.analysis.likeness import likeness
from mm_toolsandbox_traces.scoring.matching import match
from tests.scoring.replies import as_message

TOOL_ALONE = 0.2
CODE = "found = search(query='blue mug', limit=3)\nprint(found)"


def of_values(wanted, got, tool="execute_code", argument="code"):
    return likeness(Step(calls=[Call(tool, {argument: wanted})]), Step(calls=[Call(tool, {argument: got})]))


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
        ("set the offset to 5 hours", "set the offset to -5 hours"),
        ("Invoice (paid)", "Invoice (unpaid)"),
        ("import taxes", "import photos"),
    ],
)
def test_another_value_earns_only_the_tool(wanted, got):
    assert of_values(wanted, got, "f", "x") == TOOL_ALONE == of_values(CODE, "print(found")


@pytest.mark.parametrize(
    "got",
    [
        CODE.replace("'", '"'),
        CODE.replace("found", "r") + "  # look",
        "found=search(limit=3,query='blue mug');print(found)",
    ],
)
def test_code_goes_by_its_tree(got):
    assert 0.9 <= of_values(CODE, got) < 1


def test_nearer_is_higher():
    code = [CODE.replace("print(found)", "found"), CODE.replace("3", "4"), CODE.replace("search", "delete")]
    prose = ["send a mail to the team", "send a message", "delete every file"]
    for wanted, candidates, argument in [(CODE, code, "code"), ("send an email to the team", prose, "text")]:
        first, second, third = (of_values(wanted, got, argument=argument) for got in candidates)
        assert 1 > first > second > third >= TOOL_ALONE


def test_calls_and_speech():
    one, other = Call("f", {"x": 1}), Call("g", {})
    wanted = Step(calls=[one, other])
    got = [[other, one], [one], [Call("h", {"x": 1})], [one, other, other]]
    assert [likeness(wanted, Step(calls=calls)) for calls in got] == [1, 2 / 3, 0, 4 / 5]
    assert likeness(wanted, Step(text="Done.")) == likeness(Step(text="Done."), wanted) == 0
    said = [likeness(Step(text="It is booked."), Step(text=text)) for text in (".", "It is done", "Is it booked?")]
    assert said == pytest.approx([0, 0.95 * 2 / 3, 0.95])


def test_code_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    assert of_values(code, code + " ") > 0.9 and not list(tmp_path.iterdir())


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


@pytest.mark.parametrize(
    ("wanted", "got"),
    [("print(max(a))", "print(min(a))"), ("sorted(a, key=len)", "sorted(a, key=abs)"), ("f(2)", "f(-2)")],
)
def test_another_function_or_sign_earns_less_than_other_quotes(wanted, got):
    assert of_values(wanted, got) < of_values(wanted, wanted + " ")


def test_many_calls_find_their_partners_in_any_order():
    calls = [Call("pay", {"id": number}) for number in range(100)]
    assert match(Step(calls=calls), Step(calls=calls[::-1]), []) == (1, 1, 1, 1, 1)


CHANGES = {
    "digit": (r"\d", lambda found: str((int(found[0]) + 1) % 10)),
    "sign": (r"(?<![\w.:/-])(?=[1-9])", lambda _: "-"),
    "name": (r"\b[A-Z][a-z]{2,}\b", lambda _: "Quentin"),
    "date": (r"(?<=\d{4}-\d\d-)\d\d", lambda found: f"{int(found[0]) % 28 + 1:02}"),
    "function": (r"\b[a-z_]+(?=\()", lambda found: "min" if found[0] != "min" else "max"),
}


def calls_in(source):
    return [
        call for trace in mmts.read_traces(source) for step in trace.steps for call in step.calls if not call.is_broken
    ]


def changed_once(call, change, draw):
    """The call with one thing changed in one value, or None if it has no such thing."""
    pattern, replacement = CHANGES[change]
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in call.arguments.items()}
    places = [(name, found) for name, text in texts.items() for found in re.finditer(pattern, text)]
    if not places:
        return None
    name, found = draw.choice(places)
    with suppress(ValueError):  # a number may now start with 0
        value = json.loads(texts[name][: found.start()] + replacement(found) + texts[name][found.end() :])
        return Call(call.name, call.arguments | {name: value}) if value != call.arguments[name] else None


@pytest.mark.parametrize("change", CHANGES)
def test_one_change_in_a_real_call_always_costs(real, change):
    draw = random.Random(0)
    calls = [*calls_in(real / "airline-traces"), *calls_in(real / "toolsandbox-traces"), *calls_in(mmts.SAMPLE)]
    pairs = [(call, other) for call in calls if (other := changed_once(call, change, draw))]
    assert len(pairs) > 10
    assert [pair for pair in pairs if likeness(Step(calls=[pair[0]]), Step(calls=[pair[1]])) >= 1] == []


def test_the_samples_code_in_another_spelling_keeps_most_of_its_reward():
    codes = [call.arguments["code"] for call in calls_in(mmts.SAMPLE) if "code" in call.arguments]
    assert codes
    for code in codes:
        tree = ast.parse(code)
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        variables = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        for node in names:
            node.id += "_2" * (node.id in variables)
        assert of_values(code, ast.unparse(tree)) >= 0.9
