"""Check a record and make it a row: the one shape that every trace config has."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..jsontext import dumps, loads, one_line
from ..problems import RecordFault
from ..reading.dialogue import Dialogue
from ..reading.spellings import PLAIN_ROLES, RECORD_KEYS, is_plain, respell
from ..tools import Tool, wrapped
from ..trace import META_KEYS, UNPLACED
from .coercions import FLAT_META_KEYS, NO_LOSS, coerce, is_saved_row, unwrap
from .decoding import NOTHING, Decoded, decode
from .schema import Kind, passes_quickly, schema_faults

Row = dict[str, Any]
"""Never changed once it is made: rows share their turns."""
COLUMNS = ("id", *FLAT_META_KEYS, "step", "image", "system", "tools", "conversations", "meta", "extra")


@dataclass(frozen=True)
class Checked:
    """A record that passed the schema."""

    row: Row
    """Its `id` is None where the record has none, and its `step` is None."""
    key: str
    """`conversations` or `messages`."""
    offset: int
    """How far a turn's position in the record is from its position in the row."""
    step_ends: tuple[tuple[int, int], ...]
    placeholders: int
    broken_calls: tuple[tuple[int, int], ...]
    """These three are as in `Dialogue`."""
    extra: dict[str, Any]
    """Unknown keys outside the turns."""
    turn_extra: tuple[tuple[int, str, Any], ...]
    """Unknown keys of turns: the position in the record's list, the key and the value."""
    warnings: list[tuple[str, str]]
    """The JSON path and the message for whatever was not read as it was written."""
    stated_step: Any
    """The record's own `step`, as a saved row has it."""
    is_saved: bool
    is_shared: bool
    """True for a saved row of a training set, which stands for every step that has loss in it."""

    def extra_text(self, end: int, more: dict[str, Any] | None = None) -> str | None:
        """The column `extra` for the first `end` turns."""
        of_turns = {pointer(self.key, n, key): value for n, key, value in self.turn_extra if n < end + self.offset}
        return dumps(extra) if (extra := self.extra | of_turns | (more or {})) else None


class Rejected(Exception):
    def __init__(self, faults: list[RecordFault], record: Any = None) -> None:
        name = record.get("id") if isinstance(record, dict) else None
        self.faults, self.id = faults, str(name) if isinstance(name, str | int) else None


@dataclass
class _Turns:
    """A record's turns in the card's spelling. It grows while each record extends the one before."""

    key: str
    is_plain: bool = True
    dialogue: Dialogue = field(default_factory=Dialogue)
    system: str | None = None
    extra: list[tuple[int, str, Any]] = field(default_factory=list)

    @property
    def offset(self) -> int:
        return int(self.system is not None)

    def extend(self, turns: list[dict[str, Any]], role_key: str, text_key: str) -> None:
        for position in range(self.offset + len(self.dialogue.turns), len(turns)):
            turn = turns[position]
            role, text = turn[role_key], turn[text_key]
            if len(turn) > 2:
                self.extra += [(position, *item) for item in turn.items() if item[0] not in (role_key, text_key)]
            if role == "system":
                self.system = text
            else:
                self.dialogue.add({"from": PLAIN_ROLES[role], "value": text})


class Checker:
    """Checks the records of a file in order, remembering the last good one to save work on the next."""

    def __init__(self, kind: Kind, *, is_step: bool = False, was_run: bool = False) -> None:
        """`is_step` is for per-step rows, and `was_run` is as in `respell`."""
        self._kind, self._is_step, self._was_run = kind, is_step, was_run or kind != "record"
        self._last, self._turns, self._tools = NOTHING, _Turns("conversations"), "[]"

    def check(self, data: bytes) -> Checked:
        """Raises `Rejected`."""
        try:
            decoded = decode(data, self._last)
        except RecordFault as fault:
            raise Rejected([fault]) from None
        if not isinstance(given := decoded.record, dict):
            raise Rejected(schema_faults(given, self._kind))
        try:
            record, warnings = coerce(unwrap(given), self._is_step)
        except RecordFault as fault:
            raise Rejected([fault], given) from None
        key = "conversations" if "conversations" in record else "messages"
        is_known = key == self._turns.key and self._turns.is_plain and record.get(key) is given.get(key)
        known = decoded.repeated.get(key, 0) if is_known else 0
        same_tools = "tools" in decoded.repeated and len(decoded.raw["tools"]) == len(self._last.raw["tools"])
        same_tools = same_tools and record["tools"] is given["tools"]
        whole = {**record, "tools": [] if same_tools else _tool_list(record)} if "tools" in record else record
        news = {**whole, key: record[key][known:]} if known else whole
        if not passes_quickly(news, self._kind) and (faults := schema_faults(whole, self._kind)):
            raise Rejected(faults, record)
        tools = self._tools if same_tools else _tools_text(decoded, record.get("tools"), whole.get("tools") or [])

        keys = ("from", "value") if key == "conversations" else ("role", "content")
        untrained: list[int] = []
        if _is_plain(record, record[key][known:], keys, opens=not known):
            turns = self._turns if known else _Turns(key)
        else:
            meta = record.get("meta") or {}
            was_run = self._was_run or "traj" in given or is_saved_row(given) or meta.get("scenario") is not None
            try:
                respelled = respell(record, key, loads(tools), was_run)
            except RecordFault as fault:
                raise Rejected([fault], record) from None
            record, untrained, warnings = respelled.record, respelled.untrained, warnings + respelled.warnings
            turns, keys = _Turns(key, is_plain=False), ("from", "value")
        turns.extend(record[key], *keys)
        self._last, self._turns, self._tools = decoded, turns, tools
        if decoded.had_surrogate:
            warnings.append(("$", "A lone surrogate, as a cut emoji leaves, was read as U+FFFD. Fix it if it matters."))
        return _checked(record, turns, tools, untrained, warnings, given)


def step_rows(checked: Checked) -> Iterator[Row]:
    """A row for each step of a whole run, in the run's own dialect."""
    row, images = checked.row, checked.row["image"]
    first_user = next((n for n, turn in enumerate(row["conversations"]) if turn["from"] == "user"), 0)
    mark = unplaced(len(images), checked.placeholders)  # or the early steps of such a run would look sound
    for step, (end, placeholders) in enumerate(checked.step_ends):
        unmarked = len(images) if end > first_user else 0
        yield row | {
            "id": f"{row['id']}_step{step}",
            "step": step,
            "image": images[: placeholders if checked.placeholders else unmarked],
            "conversations": row["conversations"][:end],
            "extra": checked.extra_text(end, mark),
        }


def unplaced(images: int, placeholders: int) -> dict[str, Any]:
    """What the steps of a run carry in `extra` if its images cannot be placed."""
    return {UNPLACED: {"images": images, "placeholders": placeholders}} if placeholders not in (0, images) else {}


def pointer(*keys: str | int) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def _tool_list(record: dict[str, Any]) -> Any:
    tools = record.get("tools")
    if not isinstance(tools, str):
        return tools
    try:
        tools = loads(tools) if tools.strip() else []
    except RecordFault as fault:
        raise Rejected([RecordFault(fault.message, "$.tools")], record) from None
    if not isinstance(tools, list):
        fault_text = "The text is JSON, but not a list of tools. Write a list."
        raise Rejected([RecordFault(fault_text, "$.tools")], record)
    return tools


def _is_plain(record: dict[str, Any], turns: list[dict[str, Any]], keys: tuple[str, str], opens: bool) -> bool:
    if opens and turns and len(turns[0]) == 2 and turns[0].get(keys[0]) == "system":
        turns = turns[isinstance(turns[0].get(keys[1]), str) :]
    is_card = RECORD_KEYS.isdisjoint(record) and not isinstance(record.get("system"), list)
    return is_card and all(is_plain(turn, *keys) for turn in turns)


def _tools_text(decoded: Decoded, given: Any, tools: list[Tool]) -> str:
    """As written, unless a tool is in Anthropic's form or the Responses API's."""
    foreign = ["input_schema" in tool or ("name" in tool and tool.get("type") == "function") for tool in tools]
    if any(foreign):
        return dumps([wrapped(tool) if is_foreign else tool for tool, is_foreign in zip(tools, foreign, strict=True)])
    if isinstance(given := given or "", str):
        return given if given.strip() else "[]"
    is_raw = decoded.raw and given is decoded.record.get("tools")
    return one_line(bytes(decoded.raw["tools"])) if is_raw else dumps(given)


def _checked(
    record: dict[str, Any],
    turns: _Turns,
    tools: str,
    untrained: list[int],
    warnings: list[tuple[str, str]],
    given: dict[str, Any],
) -> Checked:
    image_key, dialogue = "image" if "image" in record else "images", turns.dialogue
    images = record.get(image_key) or []
    stated = record.get("meta") or {}
    meta: dict[str, Any] = {key: stated.get(key) for key in META_KEYS}
    meta["bucket"] = _label(meta["bucket"])
    for key in ("rep", "n_steps"):
        meta[key] = None if meta[key] is None else int(meta[key])

    known = ("id", "system", "tools", "meta", image_key, turns.key)
    extra = {pointer(key): value for key, value in record.items() if key not in known}
    extra |= {pointer("meta", key): value for key, value in stated.items() if key not in META_KEYS}
    if is_carried(extra.get("/extra")) and all(key == "/extra" or key not in extra for key in extra["/extra"]):
        extra |= extra.pop("/extra")
    if turns.system and record.get("system") and turns.system != record["system"]:
        extra["/system"] = record["system"]
        warnings.append(("$.system", "The system turn differs from it and is used; this one is kept in `extra`."))
    if untrained:
        ends = [end for end, _ in dialogue.step_ends]
        extra[NO_LOSS] = sorted({bisect_right(ends, position - turns.offset) for position in untrained})

    row = {
        "id": _label(record.get("id")),
        **{key: meta[key] for key in FLAT_META_KEYS},
        "step": None,
        "image": [images] if isinstance(images, str) else images,
        "system": turns.system or record.get("system") or "",
        "tools": tools,
        "conversations": dialogue.turns.copy(),
        "meta": meta,
    }
    counts = tuple(dialogue.step_ends), dialogue.placeholders, tuple(dialogue.broken_calls)
    checked = Checked(
        row,
        turns.key,
        turns.offset,
        *counts,
        extra,
        tuple(turns.extra),
        warnings,
        given.get("step", stated.get("step")),
        is_saved_row(given),
        is_saved_row(given) and isinstance(given.get("loss"), list),
    )
    row["extra"] = checked.extra_text(len(dialogue.turns))
    return checked


def is_carried(value: Any) -> bool:
    """Whether a record's `extra` is ours: unknown keys by JSON Pointer."""
    return isinstance(value, dict) and bool(value) and all(key.startswith("/") for key in value)


def _label(value: str | float | None) -> str | None:
    return value if value is None or isinstance(value, str) else str(value if value % 1 else int(value))
