"""Between rows or records and `Trace`."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from ..jsontext import dumps, loads
from ..problems import UsageError
from ..reading.dialogue import Dialogue, flatten
from ..trace import Trace
from ..turns import IMAGE_MARKER, Step, UserTurn
from .coercions import FLAT_META_KEYS, NO_LOSS
from .rows import Row

_SCALARS = ("id", "step", "system", "tools", "extra")


class TraceMaker:
    """Makes the traces of rows in order. A row that extends the one before shares its steps and its tools."""

    def __init__(self) -> None:
        self._text, self._tools, self._dialogue = "[]", list[dict[str, Any]](), Dialogue()

    def trace(self, row: Mapping[str, Any]) -> Trace:
        if (text := row.get("tools") or "[]") != self._text:
            self._text, self._tools, self._dialogue = text, loads(text), Dialogue()
        given, known = list(row["conversations"]), self._dialogue.turns
        if not known or given[: len(known)] != known:
            self._dialogue = Dialogue(tools=self._tools)
        for turn in given[len(self._dialogue.turns) :]:
            self._dialogue.add(turn)
        turns, images = self._dialogue.grouped(), [str(path) for path in row["image"]]
        if images and not self._dialogue.placeholders:
            _open_with(IMAGE_MARKER * len(images), turns)
        extra, step = loads(row.get("extra") or "{}"), row.get("step")
        if isinstance(extra.get(NO_LOSS), list):
            untrained, numbers = extra.pop(NO_LOSS), count()
            turns = [replace(t, loss=False) if isinstance(t, Step) and next(numbers) in untrained else t for t in turns]
        meta = {key: _plain(value) for key, value in (row.get("meta") or {}).items()}
        system = row.get("system") or ""
        return Trace(row["id"], turns, system, self._tools, images, meta, extra, None if step is None else int(step))


def row_to_trace(row: Mapping[str, Any]) -> Trace:
    """A row of any trace config, as a `Trace` that shares nothing with another."""
    if missing := [name for name in ("id", "conversations", "image") if name not in row]:
        raise UsageError(f"The row has no {', '.join(missing)}. Give a row of a full or per_step config.")
    return TraceMaker().trace({key: _plain(row[key]) if key in _SCALARS else row[key] for key in row.keys()})  # noqa: SIM118 (a Series)


def trace_to_row(trace: Trace) -> Row:
    extra = row_extra(trace)
    return {
        "id": trace.id,
        **{key: trace.meta[key] for key in FLAT_META_KEYS},
        "step": trace.step,
        "image": trace.images,
        "system": trace.system,
        "tools": dumps(trace.tools),
        "conversations": list(flatten(trace.turns)),
        "meta": trace.meta,
        "extra": dumps(extra) if extra else None,
    }


def row_extra(trace: Trace) -> dict[str, Any]:
    untrained = [number for number, step in enumerate(trace.steps) if not step.loss]
    return trace.extra | {NO_LOSS: untrained} if untrained else trace.extra


def _open_with(markers: str, turns: list[UserTurn | Step]) -> None:
    for position, turn in enumerate(turns):
        if isinstance(turn, UserTurn) and not turn.is_result:
            turns[position] = UserTurn(markers + turn.text)
            return
    turns.insert(0, UserTurn(markers))


def _plain(value: Any) -> Any:
    """`with_format` makes a number a tensor, and pandas makes a null NaN."""
    value = value.item() if hasattr(value, "item") else value
    return None if value != value else value
