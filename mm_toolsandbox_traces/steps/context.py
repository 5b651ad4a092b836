"""A step's context: what the model is given when it is asked for that step. Training and replay both use it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ..problems import UsageError
from ..templates.chat import Chat, Head, to_chat, to_exchange
from ..tools import Tool, function_of, wrapped
from ..trace import Trace
from ..turns import Step, UserTurn

Reasoning = Literal["served", "keep", "last", "drop"]
Tools = Literal["discovered", "listed"]
KEEPS_REASONING = "/mmts/keeps_reasoning"
"""In `extra`: every step has a think block, and not only those since the user last spoke."""
_REGISTERED = r"Successfully registered \d+ tools?: \[([^\]]*)\]"


@dataclass(frozen=True)
class Serving:
    """How the model will be served."""

    reasoning: str = "served"
    tools: str = "discovered"

    def __post_init__(self) -> None:
        for name, valid in (("reasoning", get_args(Reasoning)), ("tools", get_args(Tools))):
            if (value := getattr(self, name)) not in valid:
                raise UsageError(f"--{name} cannot be {value!r}. Use one of: {', '.join(valid)}.")


def step_context(trace: Trace, number: int, serving: Serving, published: list[Tool] | None = None) -> Trace:
    """The run up to and including the response of one step. `published` is that step's own list of tools."""
    end = [position for position, turn in enumerate(trace.turns) if isinstance(turn, Step)][number] + 1
    first_kept = {"keep": 0, "last": number, "drop": number + 1}.get(serving.reasoning)
    if first_kept is None:
        first_kept = max((n for n in _requests(trace.turns[:end])), default=0)
    turns = [
        replace(turn, reasoning="") if isinstance(turn, Step) and (turn.number or 0) < first_kept else turn
        for turn in trace.turns[: end - 1]
    ]
    last = trace.steps[number]
    turns.append(replace(last, reasoning=last.reasoning if number >= first_kept else "", results=[]))
    shown = sum(len(step.images) for step in trace.steps[: number + 1])
    if published is None:
        published = _listed(trace.tools, _first_steps(trace, serving), number)
    extra = trace.extra | ({KEEPS_REASONING: True} if serving.reasoning == "keep" else {})
    name, images = f"{trace.id}_step{number}", trace.images[:shown]
    return replace(trace, id=name, turns=turns, tools=published, images=images, extra=extra, step=number)


def shared_rows(
    trace: Trace, numbers: Iterable[int], serving: Serving, published: Mapping[int, list[Tool]]
) -> list[list[int]]:
    """Group the steps, so that the text of each opens the prompt of the next in its group."""
    steps, first_steps = trace.steps, _first_steps(trace, serving)
    requests = [] if serving.reasoning == "keep" else list(_requests(trace.turns))
    rows: list[list[int]] = []
    tools_before = None
    for number in numbers:
        tools = published[number] if number in published else _listed(trace.tools, first_steps, number)
        before = rows[-1][-1] if rows and tools == tools_before else None
        # Once the user speaks, the template drops the think blocks above, even the empty ones.
        is_shared = before is not None and not any(before < request <= number for request in requests)
        if is_shared and not (serving.reasoning == "last" and steps[rows[-1][-1]].reasoning):
            rows[-1].append(number)
        else:
            rows.append([number])
        tools_before = tools
    return rows


def served_chat(context: Trace, trained: Iterable[int]) -> Chat:
    """A context as the template lays it out, with loss on these steps."""
    chat = to_chat(context, frozenset(trained))
    chat.thinks_from = 0 if context.extra.get(KEEPS_REASONING) else chat.last_request
    chat.head = Head(context.system.strip(), list(map(wrapped, context.tools)))
    if chat.head.tools != context.tools:
        chat.changes.note("a bare tool is put in the wrapper that servers require")
    return chat


def registers_tools(result: str) -> bool:
    return bool(re.search(_REGISTERED, result))


def _requests(turns: list[UserTurn | Step]) -> Iterator[int]:
    """The numbers of the steps before which the user speaks."""
    number, waiting = 0, list[UserTurn]()
    for turn in turns:
        if isinstance(turn, UserTurn):
            waiting.append(turn)
            continue
        if to_exchange(waiting, Step(), is_first=not number).is_request:
            yield number
        number, waiting = number + 1, [UserTurn("", is_result=True) for _ in turn.results]


def _first_steps(trace: Trace, serving: Serving) -> dict[str, int]:
    """For each tool that a search result registers: the first step at which it is listed."""
    found: dict[str, int] = {}
    for number, step in enumerate(trace.steps if serving.tools == "discovered" else ()):
        for names in (names for result in step.results for names in re.findall(_REGISTERED, result)):
            for name in re.findall(r"[^\s,'\"\\]+", names):
                found.setdefault(name, number + 1)
    for number, step in enumerate(trace.steps if found else ()):
        found |= {call.name: number for call in step.calls if found.get(call.name, 0) > number}
    return found


def _listed(tools: list[Tool], first_steps: dict[str, int], number: int) -> list[Tool]:
    if not first_steps:
        return tools
    return [tool for tool in tools if first_steps.get(str(function_of(tool).get("name")), 0) <= number]
