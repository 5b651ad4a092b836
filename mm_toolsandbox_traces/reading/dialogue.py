"""Between the flat turns of a record and the user turns and steps of a `Trace`."""

from collections.abc import Iterable, Iterator, Sequence

from ..tools import Tool
from ..turns import IMAGE_MARKER, Step, UserTurn
from .replies import reply_turns, split_action, split_reasoning, split_results

Turn = dict[str, str]
"""`{"from": role, "value": text}`, with the role spelled as on the card."""


class Dialogue:
    """Groups turns into steps as they are added. Only the last step can still change."""

    def __init__(self, turns: Iterable[Turn] = (), tools: Sequence[Tool] = ()) -> None:
        self.turns: list[Turn] = []
        self.placeholders = 0
        self.step_ends: list[tuple[int, int]] = []
        """For each step, how many turns and placeholders there are up to and including its action."""
        self.broken_calls: list[tuple[int, int]] = []
        """The step and turn numbers of calls whose arguments do not parse."""
        self._tools = tools
        self._closed: list[UserTurn | Step] = []
        self._open: Step | None = None
        for turn in turns:
            self.add(turn)

    def add(self, turn: Turn) -> None:
        role, value, last = turn["from"], turn["value"], self._open
        self.turns.append(turn)
        self.placeholders += value.count(IMAGE_MARKER)
        if role == "observation" and last:
            last.results.append(value)
        elif role in ("user", "observation"):
            self._start(None)
            self._closed.append(UserTurn(value, is_result=role == "observation"))
        else:
            is_said = role == "assistant"
            reasoning, text, calls = (*split_reasoning(value), []) if is_said else split_action(value, self._tools)
            if is_said or reasoning or text or not last or last.results:
                self._start(Step(reasoning, text, calls))
            else:
                last.calls += calls
                self.step_ends.pop()
            if any(call.is_broken for call in calls):
                self.broken_calls.append((len(self.step_ends), len(self.turns) - 1))
            self.step_ends.append((len(self.turns), self.placeholders))

    def grouped(self) -> list[UserTurn | Step]:
        """The user turns and steps so far. Adding turns changes none of them."""
        return self._closed + ([_finished(self._open)] if self._open else [])

    def _start(self, step: Step | None) -> None:
        if self._open:
            self._closed.append(_finished(self._open))
        self._open = step


def flatten(turns: Iterable[UserTurn | Step]) -> Iterator[Turn]:
    """The card's dialect: an assistant turn, then a turn for each call and each result."""
    step_is_open = False
    for turn in turns:
        if isinstance(turn, UserTurn):
            yield {"from": "observation" if turn.is_result else "user", "value": turn.text}
        else:
            yield from ({"from": role, "value": text} for role, text in reply_turns(turn, step_is_open))
            yield from ({"from": "observation", "value": result} for result in turn.results)
        step_is_open = isinstance(turn, Step) and not turn.results


def _finished(step: Step) -> Step:
    return Step(step.reasoning, step.text, [*step.calls], split_results(step.calls, [*step.results]))
