"""What a run is made of: user turns, steps and calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

IMAGE_MARKER = "<ImageHere>"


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


def count_placeholders(turns: list[UserTurn | Step]) -> int:
    return sum(text.count(IMAGE_MARKER) for text in turn_texts_with_images(turns))


def turn_texts_with_images(turns: list[UserTurn | Step]) -> Iterator[str]:
    for turn in turns:
        if isinstance(turn, UserTurn):
            yield turn.text
        else:
            yield from (turn.reasoning, turn.text, *(str(call.arguments) for call in turn.calls))
            yield from turn.results
