"""Check a record and make it a row: the one shape that every trace config has."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

from ..jsontext import dumps, loads, one_line
from ..problems import Finding, RecordFault
from ..reading.dialogue import Dialogue
from ..reading.results import is_error_flag
from ..reading.spellings import PLAIN_ROLES, RECORD_KEYS, are_plain, respell
from ..trace import FLAGGED, META_KEYS, NO_LOSS, Row
from ..turns import Tool, is_step_id, wrapped
from .coercions import coerce_fields, coerce_meta, is_carried, is_saved_row, keys_that_differ, unwrap
from .decoding import NOTHING, Decoded, decode
from .schema import Kind, passes_quickly, schema_faults

_TURN_KEYS = {"conversations": ("from", "value"), "messages": ("role", "content")}
"""The two keys under which a record may list its turns, each with the keys of a turn's role and text."""
_META_KEYS = frozenset(META_KEYS)
_TWO_VALUES = "The column of the same name has another value, which is used. To use this one, remove that column."


@dataclass(slots=True)
class Checked:
    """A record that passed the schema: its row, and what it takes to cut that row into steps."""

    row: Row
    """Its `id` is None where the record has none, and its `step` is None."""
    turns_key: str
    """`conversations` or `messages`."""
    offset: int
    """1 if the record's first turn is its system prompt, which the row holds apart. Otherwise 0."""
    step_ends: tuple[tuple[int, int], ...]
    placeholders: int
    result_placeholders: tuple[int, ...]
    broken_calls: tuple[tuple[int, int], ...]
    steps_with_joined_result: tuple[int, ...]
    """These five are as in `Dialogue`."""
    extra: dict[str, Any]
    """The unknown keys outside the turns, by JSON Pointer."""
    turn_extra: tuple[tuple[int, str, Any], ...]
    """The unknown keys of turns: the position in the record's list, the key and the value."""
    warnings: list[Finding]
    """Whatever was not read as it was written."""
    stated_step: Any
    """The record's own `step`, as a saved row has it."""
    is_saved: bool
    """True for a row of ours that was saved, or that came in a `Dataset`."""
    is_training_row: bool
    """True for a saved row of `training_set`, which stands for every step that has loss in it."""

    def extra_text(self, end: int, more: dict[str, Any] | None = None) -> str | None:
        """Write the column `extra` for a row of the first `end` turns."""
        extra = self.extra.copy()
        for position, key, value in self.turn_extra:
            if position < end + self.offset:
                extra[pointer(self.turns_key, position, key)] = value
        if more:
            extra.update(more)
        return dumps(extra) if extra else None


class Rejected(Exception):
    """A record cannot be read. It has the faults, and the record's id if that is known."""

    def __init__(self, faults: list[RecordFault], record: Any = None) -> None:
        name = record.get("id") if isinstance(record, dict) else None
        self.faults = faults
        self.id = str(name) if isinstance(name, str | int) else None


class Checker:
    """Checks the records of a file in order.

    A per-step row repeats nearly all of the row above it. For each value that it repeats, `decode` gives the very
    object that it gave before. So the checker keeps the turns, the tools and the `meta` of the last good record, and
    checks only what the next one adds or changes.
    """

    def __init__(self, kind: Kind, *, is_step: bool = False, was_run: bool = False) -> None:
        """`is_step` is for per-step rows, and `was_run` is as in `respell`."""
        self._kind = kind
        self._is_step = is_step
        self._was_run = was_run or kind != "record"
        self._last = NOTHING
        self._tools_text = "[]"
        self._stated_meta: Any = None
        self._meta = _row_meta({})
        self._start_turns("conversations", can_grow=True)

    def check(self, data: bytes) -> Checked:
        """Return the row of a record's bytes, or raise `Rejected`."""
        try:
            decoded = decode(data, self._last)
        except RecordFault as fault:
            raise Rejected([fault]) from None
        if not isinstance(decoded.record, dict):
            raise Rejected(schema_faults(decoded.record, self._kind))
        try:
            return self._check(decoded)
        except RecordFault as fault:
            raise Rejected([fault], decoded.record) from None

    def _check(self, decoded: Decoded) -> Checked:
        given = decoded.record
        is_saved = is_saved_row(given)
        warnings: list[Finding] = []
        if is_saved:
            warnings += [Finding(f"$.meta.{key}", _TWO_VALUES) for key in keys_that_differ(given)]
        record = coerce_fields(unwrap(given), warnings)
        has_known_meta = record.get("meta") is self._stated_meta
        if not has_known_meta:
            record = coerce_meta(record, self._is_step, warnings)
        key = "conversations" if "conversations" in record else "messages"
        known_turns = self._count_known_turns(decoded, record, key)
        has_known_tools = self._has_known_tools(decoded, record)
        tools = [] if has_known_tools else _tool_list(record)
        self._check_schema(record, key, known_turns, tools)
        tools_text = self._tools_text if has_known_tools else _tools_text(decoded, record.get("tools"), tools or [])

        untrained: list[int] = []
        if _is_in_card_spelling(record, key, known_turns):
            if not known_turns:
                self._start_turns(key, can_grow=True)
            self._add_turns(record[key], *_TURN_KEYS[key])
        else:
            names_scenario = (record.get("meta") or {}).get("scenario") is not None
            was_run = self._was_run or is_saved or names_scenario or "traj" in given
            respelled = respell(record, key, loads(tools_text), was_run)
            record = respelled.record
            untrained = respelled.untrained
            warnings += respelled.warnings
            self._start_turns(key, can_grow=False)
            self._add_turns(record[key], "from", "value")
        self._last = decoded
        self._tools_text = tools_text
        if not has_known_meta:
            self._stated_meta = record.get("meta")
            self._meta = _row_meta(self._stated_meta or {})

        if decoded.had_surrogate:
            message = "A lone surrogate, as a cut emoji leaves, was read as U+FFFD. Fix it if it matters."
            warnings.append(Finding("$", message))
        extra = self._extra(record, untrained, warnings)
        stated_step = given.get("step", (record.get("meta") or {}).get("step"))
        if is_saved and self._is_foreign_step(stated_step, record):
            extra["/step"] = stated_step
            stated_step = None
        checked = Checked(
            row=self._row(record),
            turns_key=key,
            offset=self._offset,
            step_ends=tuple(self._dialogue.step_ends),
            placeholders=self._dialogue.placeholders,
            result_placeholders=self._dialogue.result_placeholders,
            broken_calls=tuple(self._dialogue.broken_calls),
            steps_with_joined_result=self._dialogue.steps_with_joined_result(),
            extra=extra,
            turn_extra=tuple(self._turn_extra),
            warnings=warnings,
            stated_step=stated_step,
            is_saved=is_saved,
            is_training_row=is_saved and isinstance(given.get("loss"), list),
        )
        checked.row["extra"] = checked.extra_text(len(self._dialogue.flat_turns))
        return checked

    def _is_foreign_step(self, step: Any, record: dict[str, Any]) -> bool:
        """Say whether the `step` of a whole run with all our columns counts something else, such as training steps."""
        is_ours = step in (None, len(self._dialogue.step_ends) - 1) or is_step_id(str(record.get("id")))
        return not (self._is_step or is_ours)

    def _count_known_turns(self, decoded: Decoded, record: dict[str, Any], key: str) -> int:
        """Count the first turns of the record that are those of the last one, and so are checked and read."""
        if key == self._turns_key and self._turns_can_grow and _is_as_written(record, decoded, key):
            return decoded.repeated.get(key, 0)
        return 0

    def _has_known_tools(self, decoded: Decoded, record: dict[str, Any]) -> bool:
        """Say whether the record has the tools of the last one, and no more."""
        return (
            "tools" in decoded.repeated
            and len(decoded.raw["tools"]) == len(self._last.raw["tools"])
            and _is_as_written(record, decoded, "tools")
        )

    def _check_schema(self, record: dict[str, Any], key: str, known_turns: int, tools: Any) -> None:
        """Check what is new. Only if that fails is the whole record checked, so that each fault has its true path."""
        whole = record | {"tools": tools} if "tools" in record else record
        new = whole | {key: record[key][known_turns:]} if known_turns else whole
        if not passes_quickly(new, self._kind):
            faults = schema_faults(whole, self._kind)
            if faults:
                raise Rejected(faults, record)

    def _start_turns(self, key: str, *, can_grow: bool) -> None:
        """Forget the last record's turns. Respelled ones cannot grow, since a later turn may change an earlier one."""
        self._turns_key = key
        self._turns_can_grow = can_grow
        self._dialogue = Dialogue()
        self._system_turn = ""
        self._offset = 0
        self._turn_extra: list[tuple[int, str, Any]] = []

    def _add_turns(self, turns: list[dict[str, Any]], role_key: str, text_key: str) -> None:
        """Read those of the record's turns that are not read yet."""
        for position in range(self._offset + len(self._dialogue.flat_turns), len(turns)):
            turn = turns[position]
            if len(turn) > 2:
                unknown = [key for key in turn if key not in (role_key, text_key)]
                self._turn_extra += [(position, key, turn[key]) for key in unknown]
            if turn[role_key] == "system":
                self._system_turn = turn[text_key]
                self._offset = 1
            else:
                self._dialogue.add({"from": PLAIN_ROLES[turn[role_key]], "value": turn[text_key]})

    def _row(self, record: dict[str, Any]) -> Row:
        """Make the record's row, but for its `extra`."""
        meta = self._meta
        images = record.get(_image_key(record)) or []
        return {
            "id": _as_text(record.get("id")),
            "scenario": meta["scenario"],
            "model": meta["model"],
            "rep": meta["rep"],
            "pass": meta["pass"],
            "bucket": meta["bucket"],
            "step": None,
            "image": [images] if isinstance(images, str) else images,
            "system": self._system_turn or record.get("system") or "",
            "tools": self._tools_text,
            "conversations": self._dialogue.flat_turns.copy(),
            "meta": meta,
        }

    def _extra(self, record: dict[str, Any], untrained: list[int], warnings: list[Finding]) -> dict[str, Any]:
        """Gather what has no column. `untrained` are the positions of the turns that are marked as without loss."""
        extra = _unknown_keys(record, self._turns_key)
        if self._system_turn and record.get("system") and self._system_turn != record["system"]:
            extra["/system"] = record["system"]
            message = "The system turn differs from it and is used; this one is kept in `extra`."
            warnings.append(Finding("$.system", message))
        if untrained:
            ends = [end for end, _ in self._dialogue.step_ends]
            extra[NO_LOSS] = sorted({bisect_right(ends, position - self._offset) for position in untrained})
        flagged = [position for position, key, value in self._turn_extra if is_error_flag(key, value)]
        if flagged:
            extra[FLAGGED] = self._dialogue.places_of_results([position - self._offset for position in flagged])
        return extra


def pointer(*keys: str | int) -> str:
    """Return the JSON Pointer of a place in a record."""
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def _is_as_written(record: dict[str, Any], decoded: Decoded, key: str) -> bool:
    """Say whether a value is the decoder's own, which `unwrap` and `coerce_fields` have not replaced."""
    return record.get(key) is decoded.record.get(key)


def _is_in_card_spelling(record: dict[str, Any], key: str, known_turns: int) -> bool:
    """Say whether `respell` would leave the record as it is. Only the new turns are looked at."""
    if not RECORD_KEYS.isdisjoint(record) or isinstance(record.get("system"), list):
        return False
    role_key, text_key = _TURN_KEYS[key]
    turns = record[key][known_turns:]
    if turns and not known_turns and _is_bare_system_turn(turns[0], role_key, text_key):
        turns = turns[1:]
    return are_plain(turns, role_key, text_key)


def _is_bare_system_turn(turn: dict[str, Any], role_key: str, text_key: str) -> bool:
    return len(turn) == 2 and turn.get(role_key) == "system" and isinstance(turn.get(text_key), str)


def _tool_list(record: dict[str, Any]) -> Any:
    """Return the record's tools, parsed if they are JSON text. The schema checks any other value."""
    tools = record.get("tools")
    if not isinstance(tools, str):
        return tools
    try:
        tools = loads(tools) if tools.strip() else []
    except RecordFault as fault:
        raise RecordFault(fault.message, "$.tools") from None
    if not isinstance(tools, list):
        raise RecordFault("The text is JSON, but not a list of tools. Write a list.", "$.tools")
    return tools


def _tools_text(decoded: Decoded, given: Any, tools: list[Tool]) -> str:
    """Write the column `tools`. It keeps the record's own spelling, unless a tool has to be wrapped."""
    if any(map(_needs_wrapper, tools)):
        return dumps([wrapped(tool) if _needs_wrapper(tool) else tool for tool in tools])
    if not given:
        return "[]"
    if isinstance(given, str):
        return given if given.strip() else "[]"
    if decoded.raw and given is decoded.record.get("tools"):
        return one_line(bytes(decoded.raw["tools"]))
    return dumps(given)


def _needs_wrapper(tool: Tool) -> bool:
    """Say whether a tool is in Anthropic's form, or in that of the Responses API."""
    return "input_schema" in tool or ("name" in tool and tool.get("type") == "function")


def _image_key(record: dict[str, Any]) -> str:
    return "image" if "image" in record else "images"


def _row_meta(stated: dict[str, Any]) -> dict[str, Any]:
    """Return the card's eight keys, each with the type of its column."""
    meta: dict[str, Any] = {key: stated.get(key) for key in META_KEYS}
    meta["bucket"] = _as_text(meta["bucket"])
    for key in ("rep", "n_steps"):
        if meta[key] is not None:
            meta[key] = int(meta[key])
    return meta


def _unknown_keys(record: dict[str, Any], turns_key: str) -> dict[str, Any]:
    """Return the keys of the record and of its `meta` that the card does not have, by JSON Pointer."""
    known = ("id", "system", "tools", "meta", _image_key(record), turns_key)
    unknown = {pointer(key): value for key, value in record.items() if key not in known}
    meta = record.get("meta") or {}
    if not _META_KEYS.issuperset(meta):
        unknown |= {pointer("meta", key): value for key, value in meta.items() if key not in _META_KEYS}
    carried = unknown.get("/extra")
    if carried and is_carried(carried) and all(key == "/extra" or key not in unknown for key in carried):
        unknown |= unknown.pop("/extra")
    return unknown


def _as_text(value: str | float | None) -> str | None:
    """Return an id or a bucket as text. The number 7.0 gives "7"."""
    if value is None or isinstance(value, str):
        return value
    return str(value) if value % 1 else str(int(value))
