"""What a run is made of: user turns, steps and calls. A step's id is spelled here and nowhere else."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

IMAGE_MARKER = "<ImageHere>"

# We write `_step3`. Other people's files also have `#step-3` and the like.
_STEP_SUFFIX = r"[_#/:-]step[_-]?\d+"


@dataclass
class Call:
    """A tool call. `arguments` is an object, or the raw text where the model wrote none that parses."""

    name: str
    arguments: dict[str, Any] | str
    extra: dict[str, Any] = field(default_factory=dict, compare=False)
    """The call's other keys, such as an id."""

    @property
    def is_broken(self) -> bool:
        return isinstance(self.arguments, str)


@dataclass
class Step:
    """One model response, and the tool results that followed it.

    Results pair with calls by order. There may be fewer (the run was cut) or more.
    """

    reasoning: str = ""
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    loss: bool = field(default=True, repr=False)
    """False where the source marks the response as not to be trained on."""
    number: int | None = field(default=None, compare=False, repr=False)
    """Its place among the steps of its trace, from 0."""
    images: list[str] = field(default_factory=list, compare=False, repr=False)
    """The paths of the images that arrived since the step before."""

    @property
    def pairs(self) -> list[tuple[Call, str | None]]:
        """Each call with its result, or with None if no result came."""
        return list(zip(self.calls, chain(self.results, repeat(None)), strict=False))


@dataclass
class UserTurn:
    """Something said to the agent."""

    text: str
    is_result: bool = False
    """True for a tool result that follows no step, as when the user spoke between a call and its result."""


Turn = UserTurn | Step


def step_id(run: str, number: int) -> str:
    """Return the id of a run's step. Steps count from 0."""
    return f"{run}_step{number}"


def is_step_id(name: str) -> bool:
    """Say whether an id ends with the number of a step, in any usual spelling."""
    return bool(re.search(f"{_STEP_SUFFIX}$", name))


def run_id(name: str) -> str:
    """Return the id of the run that a step's id names. A step that was cut from a per-step row has two suffixes."""
    return re.sub(f"(?:{_STEP_SUFFIX}){{1,2}}$", "", name)


def steps_of(turns: Iterable[Turn]) -> list[Step]:
    return [turn for turn in turns if isinstance(turn, Step)]


def has_broken_call(step: Step) -> bool:
    return any(call.is_broken for call in step.calls)


def texts_of(turns: Iterable[Turn]) -> Iterator[str]:
    """Yield every text of the turns in which an image placeholder can stand, in order."""
    for turn in turns:
        if isinstance(turn, UserTurn):
            yield turn.text
        else:
            yield from reply_texts(turn)
            yield from turn.results


def reply_texts(step: Step) -> list[str]:
    """Return the texts that the model itself wrote in a step."""
    return [step.reasoning, step.text, *(str(call.arguments) for call in step.calls)]


def count_placeholders(turns: Iterable[Turn]) -> int:
    return sum(text.count(IMAGE_MARKER) for text in texts_of(turns))
