"""Heuristic signs of trouble in a run. They are read from the trace alone, and are never a verdict."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ..tools import tool_names
from ..trace import Trace
from ..turns import Call, Step, UserTurn

RULES = {
    "tool_errors": (
        "Results that open with `Error:`, `<Name>Error:`, `Exception:`, `Execution blocked:` or a JSON `error` "
        "key that has a value, or that hold a Python traceback, with or without its first line."
    ),
    "unknown_tools": (
        "Calls whose result says that the tool is unknown, or that name no listed tool and get an error back."
    ),
    "broken_arguments": "Calls whose arguments are not a JSON object.",
    "loops": "The same calls with the same arguments, in a cycle of 1 to 4 steps, 3 or more times in a row.",
    "no_final_answer": "The agent's last step makes a call or says nothing.",
    "steps": "Model responses.",
    "calls": "Tool calls. Each of several parallel calls counts.",
    "prompt_growth": (
        "Characters before the last step over those before the first, without tool definitions and images."
    ),
}
LABELS = {
    "tool_errors": "tool error",
    "unknown_tools": "unknown tool",
    "broken_arguments": "unparsable arguments",
    "loops": "loop",
    "no_final_answer": "no final answer",
}
"""The signals that a run has or lacks."""
SIZES = ("steps", "calls", "prompt_growth")

_LONGEST_CYCLE, _ROUNDS = 4, 3
_ERROR = re.compile(
    r'\s{0,9}"?(?:[\w.]{0,80}(?:Error|Exception)|error|ERROR|Execution blocked):'
    r'|\s{0,9}\{\s{0,9}"error"\s{0,9}:\s{0,9}(?:"[^"]|\{\s{0,9}"|true|[1-9])'
    r'|\s{0,9}"?\s{0,9}File \\?"[^\n]{0,300}?", line \d(?s:.{0,4000}?)(?:\n|\\n)[\w.]{0,80}(?:Error|Exception)\b'
)


@dataclass(frozen=True)
class Signals:
    steps: int
    calls: int
    tool_errors: int
    unknown_tools: int
    broken_arguments: int
    loops: int
    no_final_answer: bool
    prompt_growth: float | None


class Loop(NamedTuple):
    """Positions in the trace's turns. The first round is `start` to `start + period`."""

    start: int
    end: int
    period: int


def read_signals(trace: Trace) -> Signals:
    steps, tools = trace.steps, set(tool_names(trace.tools))
    pairs = [pair for step in steps for pair in step.pairs]
    return Signals(
        steps=len(steps),
        calls=len(pairs),
        tool_errors=sum(is_error(result) for step in steps for result in step.results),
        unknown_tools=sum(is_unknown(call, result, tools) for call, result in pairs),
        broken_arguments=sum(call.is_broken for call, _ in pairs),
        loops=len(list(find_loops(trace.turns))),
        no_final_answer=not steps or bool(steps[-1].calls) or not steps[-1].text,
        prompt_growth=_prompt_growth(trace),
    )


def present(signals: Signals | None) -> list[str]:
    """The labels of the signals that a run has."""
    return [label for name, label in LABELS.items() if signals and getattr(signals, name)]


def is_error(result: str | None) -> bool:
    if result is None:
        return False
    return bool(_ERROR.match(result)) or "Error: Traceback" in result or "Traceback (most recent call last)" in result


def is_unknown(call: Call, result: str | None, tools: Collection[str]) -> bool:
    """Absence from the list is not enough: the benchmark lists tools at the run's end, when some are evicted."""
    if not call.name or result is None:
        return False
    said = (f"NameError: name '{call.name}' is not defined", f"Unknown action {call.name}")
    return result.lstrip('"').startswith(said) or (bool(tools) and call.name not in tools and is_error(result))


def signature(call: Call) -> bytes:
    """Equal for calls that differ only in the order of their keys."""
    return msgspec.json.encode((call.name, call.arguments), order="sorted")


def find_loops(turns: Sequence[UserTurn | Step]) -> Iterator[Loop]:
    """A user turn, or a step without a call, ends a loop. A last round may be incomplete."""
    actions = [tuple(map(signature, turn.calls)) if isinstance(turn, Step) else () for turn in turns]
    counts, end = Counter(actions), 0
    for start, action in enumerate(actions):
        if start >= end and action and counts[action] >= _ROUNDS:
            candidates = (_repetition(actions, start, period) for period in range(1, _LONGEST_CYCLE + 1))
            if loop := next((each for each in candidates if each.end - start >= each.period * _ROUNDS), None):
                yield loop
                end = loop.end


def looping_steps(trace: Trace) -> set[int | None]:
    """The numbers of the steps in a loop, from its second round on."""
    turns = (turn for loop in find_loops(trace.turns) for turn in trace.turns[loop.start + loop.period : loop.end])
    return {turn.number for turn in turns if isinstance(turn, Step)}


def has_error(step: Step) -> bool:
    return any(map(is_error, step.results))


def _repetition(actions: Sequence[tuple[bytes, ...]], start: int, period: int) -> Loop:
    end = start
    while end < len(actions) and actions[end] and (end < start + period or actions[end] == actions[end - period]):
        end += 1
    return Loop(start, end, period)


def _prompt_growth(trace: Trace) -> float | None:
    prompts = prompt_sizes(trace)
    return prompts[-1] / prompts[0] if prompts and prompts[0] else None


def prompt_sizes(trace: Trace) -> list[int]:
    """The characters before each step, without tool definitions and images."""
    size, prompts = len(trace.system), []
    for turn in trace.turns:
        if isinstance(turn, UserTurn):
            size += len(turn.text)
        else:
            prompts.append(size)
            calls = (call.name + str(call.arguments) for call in turn.calls)
            size += sum(map(len, (turn.reasoning, turn.text, *calls, *turn.results)))
    return prompts
