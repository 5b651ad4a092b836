import pytest

from mm_toolsandbox_traces import Call, Step, Trace, UserTurn
from mm_toolsandbox_traces.analysis.columns import judge_reason
from mm_toolsandbox_traces.analysis.signals import Signals, find_loops, read_signals
from mm_toolsandbox_traces.trace.results import is_error


def acting(name, result="ok", arguments=None):
    return Step(calls=[Call(name, {} if arguments is None else arguments)], results=[result])


@pytest.mark.parametrize(
    "result",
    [
        "ValueError: no such date",
        "polars.exceptions.ComputeError: no",
        'Exception: Response status code is 422:\n{"message": "no"}',
        '"3\\nError: Traceback (most recent call last):\\n  File"',
        "Execution blocked: os",
        '"Execution blocked: os"',
        "Error: flight not available",
        '{"error": "no"}',
    ],
)
def test_errors(result):
    assert is_error(result)


@pytest.mark.parametrize(
    "result", ["", "null", '{"error": null}', '{"error": ""}', '{"subject": "Error: disk"}', "Errors found: 0"]
)
def test_results_that_only_look_like_errors(result):
    assert not is_error(result)


def test_an_evicted_tool_that_answered_is_not_unknown():
    steps = [
        acting("evicted"),
        acting("listed", "ValueError: no"),
        acting("listed", "NameError: name 'x' is not defined"),
        acting("listed", "NameError: name 'listed' is not defined"),
        acting("invented", "Error: no such tool"),
    ]
    assert [read_signals(Trace("", [s], tools=[{"name": "listed"}])).unknown_tools for s in steps] == [0, 0, 0, 1, 1]
    assert read_signals(Trace("", steps)).unknown_tools == 1


@pytest.mark.parametrize(
    ("script", "loops"),
    [
        ("aa", []),
        ("xaaay", [(1, 4, 1)]),
        ("abababa", [(0, 7, 2)]),
        ("ababa", []),
        ("aaUa", []),
        ("aa.a", []),
        ("...", []),
        ("aaabbb", [(0, 3, 1), (3, 6, 1)]),
        ("abcd" * 3, [(0, 12, 4)]),
        ("abcde" * 3, []),
    ],
)
def test_loops(script, loops):
    turns = [UserTurn("go") if c == "U" else Step(text="hm") if c == "." else acting(c) for c in script]
    assert list(find_loops(turns)) == loops


def test_paging_is_no_loop_but_reordered_keys_are():
    assert not list(find_loops([acting("f", arguments={"page": page}) for page in range(9)]))
    assert list(find_loops([acting("f", arguments=dict.fromkeys(keys)) for keys in ("ab", "ba", "ab")]))


def test_the_signals_of_a_whole_run():
    turns = [UserTurn("12345"), acting("f", "Error: bad", "{oops"), Step(text="Done."), UserTurn("Thanks")]
    assert read_signals(Trace("", turns, system="12345")) == Signals(2, 1, 1, 0, 1, 0, False, 2.6)
    assert read_signals(Trace("", turns[:2])).no_final_answer
    assert read_signals(Trace("", [])) == Signals(0, 0, 0, 0, 0, 0, True, None)


def test_the_judges_reason_is_told_from_other_reasons():
    others = {"reasoning_source": "none", "finish_reason": "stop", "user_judge_reasoning": "fine", "judge": "sonnet"}
    assert judge_reason(others | {"judge_score": 0.5}) is None
    assert judge_reason(others | {"reason": "a", "Judge Rationale": "b"}) == "b"
    assert judge_reason({"judge": "The total is wrong."}) == "The total is wrong."
