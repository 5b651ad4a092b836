"""The rows of an export without a stage, and the caches that make that export fast.

A per-step row repeats all of the row above it. Each cache here does its work only for what a row adds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import is_
from typing import Any, TypeVar

from ..jsontext import Json, dumps, loads
from ..problems import RecordFault
from ..reading.dialogue import Dialogue
from ..templates.chat import Changes, Chat, Conversation, Exchange, exchanges_of, to_chat
from ..trace import Row, check_image_counts, row_turns, steps_with_loss
from ..turns import Step, Tool, Turn, count_placeholders

Rendered = TypeVar("Rendered")


@dataclass(frozen=True)
class PlainRow:
    """A whole run, or a run up to one step, on its way to a format."""

    id: str
    system: str
    tools: list[Tool]
    turns: list[Turn]
    images: list[str]
    is_per_step: bool
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Conversation, extra: dict[str, Any], *, is_per_step: bool) -> "PlainRow":
        return cls(source.id, source.system, source.tools, source.turns, source.images, is_per_step, extra)

    @property
    def loss_steps(self) -> list[int]:
        return steps_with_loss(self.turns, is_per_step=self.is_per_step)

    def check_images(self, placeholders: int | None = None) -> None:
        """Raise `TraceError` unless each image has its placeholder. A caller that has counted them may say so."""
        if placeholders is None:
            placeholders = count_placeholders(self.turns)
        check_image_counts(self.id, len(self.images), placeholders, self.extra)


class TurnCache:
    """Reads stored rows in order. A row that extends the one before shares its turns and its tools."""

    def __init__(self) -> None:
        self._tools_text = "[]"
        self._tools: list[Tool] = []
        self._dialogue = Dialogue()

    def read(self, row: Row) -> PlainRow:
        flat_turns = row["conversations"]
        known = self._dialogue.flat_turns
        has_other_tools = row["tools"] != self._tools_text
        if has_other_tools:
            self._tools_text = row["tools"]
            self._tools = loads(row["tools"])
        if has_other_tools or flat_turns[: len(known)] != known:
            self._dialogue = Dialogue(tools=self._tools)
        for flat_turn in flat_turns[len(self._dialogue.flat_turns) :]:
            self._dialogue.add(flat_turn)
        extra = loads(row["extra"] or "{}")
        turns = row_turns(self._dialogue, len(row["image"]), extra)
        return PlainRow(row["id"], row["system"], self._tools, turns, row["image"], row["step"] is not None, extra)


class ChatCache:
    """Makes and renders the chats of rows in order. A row that extends the one before shares its exchanges."""

    def __init__(self) -> None:
        self._turns: list[Turn] = []
        """The turns of the last row, up to its last step."""
        self._exchanges: list[Exchange] = []
        self._rendered: dict[tuple[object, Exchange], tuple[Any, Changes]] = {}
        self._head: tuple[str, list[Tool]] = ("", [])
        self._rendered_heads: dict[object, tuple[Any, Changes]] = {}

    def chat(self, row: PlainRow) -> Chat:
        """Raises `TraceError` if the images cannot be placed, and `RecordFault` if the row cannot be trained on."""
        try:
            self._read(row.turns)
        except RecordFault:
            row.check_images()
            raise
        in_prompts = sum(exchange.placeholders for exchange in self._exchanges)
        from_last_step = row.turns[max(len(self._turns) - 1, 0) :]
        row.check_images(in_prompts + count_placeholders(from_last_step))
        system, tools = self._head
        if row.tools is not tools or row.system != system:
            self._head = (row.system, row.tools)
            self._rendered_heads = {}
        return to_chat(row, row.loss_steps, self._exchanges)

    def head(self, render: Callable[[str, list[Tool], Changes], Rendered], chat: Chat) -> Rendered:
        """Return what `render` makes of the chat's system prompt and tools, and note its changes on the chat."""
        if render not in self._rendered_heads:
            changes = Changes()
            self._rendered_heads[render] = (render(chat.system, chat.tools, changes), changes)
        rendered: Rendered
        rendered, changes = self._rendered_heads[render]
        chat.changes.update(changes)
        return rendered

    def exchange(self, render: Callable[[Exchange, Changes], Rendered], exchange: Exchange, chat: Chat) -> Rendered:
        """Return what `render` makes of one of the chat's exchanges, and note its changes on the chat."""
        found = self._rendered.get((render, exchange))
        if found is None:
            changes = Changes()
            found = self._rendered[render, exchange] = (render(exchange, changes), changes)
        rendered: Rendered
        rendered, changes = found
        if changes:
            chat.changes.update(changes)
        return rendered

    def _read(self, turns: list[Turn]) -> None:
        if self._is_extended_by(turns):
            from_last_known_step = turns[len(self._turns) - 1 :]
            self._exchanges = [*self._exchanges, *exchanges_of(from_last_known_step, start=1)]
        else:
            self._exchanges = list(exchanges_of(turns))
            self._rendered = {}
        end = len(turns)
        while end and not isinstance(turns[end - 1], Step):
            end -= 1
        self._turns = turns[:end]

    def _is_extended_by(self, turns: list[Turn]) -> bool:
        """Say whether the turns start with the very objects of the last row."""
        if not 0 < len(self._turns) <= len(turns) or not all(map(is_, self._turns[:-1], turns)):
            return False
        # The last step is a new object in the next row, because there it has its results.
        old = self._turns[-1]
        new = turns[len(self._turns) - 1]
        if not (isinstance(old, Step) and isinstance(new, Step)):
            return False
        has_same_calls = len(old.calls) == len(new.calls) and all(map(is_, old.calls, new.calls))
        return has_same_calls and (old.reasoning, old.text) == (new.reasoning, new.text)


class LineCache:
    """Encodes rows as `json_line` does. The objects that a row shares with the one before are not encoded again."""

    def __init__(self) -> None:
        # Each value is kept with its bytes, so that no other object takes its id.
        self._known: dict[int, tuple[object, bytes]] = {}

    def line(self, row: Json) -> bytes:
        known = self._known
        self._known = {}

        def encoded(value: object) -> bytes:
            found = self._known[id(value)] = known.get(id(value)) or (value, dumps(value).encode())
            return found[1]

        pieces: list[bytes] = []
        for key, value in row.items():
            pieces += [b", " if pieces else b"{", encoded(key), b": "]
            if isinstance(value, list):
                pieces += [b"[", b", ".join(map(encoded, value)), b"]"]
            else:
                pieces.append(encoded(value))
        return b"".join([*pieces, b"}\n"])
