"""One agent run, or its history up to a step, however it was spelled in its file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .turns import Step, UserTurn, count_placeholders, turn_texts_with_images

META_KEYS = ("scenario", "model", "rep", "pass", "bucket", "reasoning_source", "sandbox_commit", "n_steps")
UNPLACED = "/mmts/unplaced"
"""In `extra` of a step cut from a run whose images and placeholders differ in number: both numbers."""


@dataclass
class Trace:
    """A dialogue in order. The n-th `<ImageHere>` in its turns stands for `images[n]`."""

    id: str
    turns: list[UserTurn | Step]
    system: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)
    """Always holds the card's eight keys. Absent ones are None."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Every other key of the record, by JSON Pointer: `{"/meta/seed": 1}`."""
    step: int | None = None
    """For a per-step row, the number of its last step, from 0. None for a whole run."""

    def __post_init__(self) -> None:
        self.meta = dict.fromkeys(META_KEYS) | self.meta
        number = shown = start = 0
        for position, turn in enumerate(self.turns):
            if isinstance(turn, Step):
                if turn.number is None:
                    arrived = count_placeholders(self.turns[start:position])
                    turn.number, turn.images = number, self.images[shown : shown + arrived]
                number, shown, start = number + 1, shown + len(turn.images), position

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Trace":
        """A row of any trace config, or of `training_set`, as a `Trace`."""
        from .records.convert import row_to_trace  # it builds on this module

        return row_to_trace(row)

    def to_messages(self) -> list[dict[str, Any]]:
        """The dialogue for `apply_chat_template`, with `tool_calls`, `reasoning_content` and image parts.

        Pass `tools=trace.tools` beside it. A call whose arguments are broken is written as text.
        """
        from .templates.messages import template_messages

        return template_messages(self)

    @property
    def steps(self) -> list[Step]:
        return [turn for turn in self.turns if isinstance(turn, Step)]

    @property
    def user_turns(self) -> list[UserTurn]:
        return [turn for turn in self.turns if isinstance(turn, UserTurn) and not turn.is_result]

    def texts(self) -> Iterator[str]:
        """Every text of the turns in which an image marker can stand, in order."""
        return turn_texts_with_images(self.turns)

    @property
    def placeholders(self) -> int:
        """How many image markers the turns hold. Images can be placed only if this is `len(images)`."""
        return count_placeholders(self.turns)
