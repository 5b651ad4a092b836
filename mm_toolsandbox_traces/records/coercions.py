"""Put right the values that a converter may write differently from the card, where each has one clear meaning."""

import re
from collections.abc import Iterator
from typing import Any

from ..jsontext import dumps, loads
from ..problems import RecordFault
from ..tools import wrapped
from ..trace import META_KEYS

FLAT_META_KEYS = ("scenario", "model", "rep", "pass", "bucket")
NO_LOSS = "/mmts/no_loss"
"""In `extra`: the numbers of the steps that are marked as not to be trained on."""
_VERDICTS = {0: False, 1: True, "0": False, "1": True, "false": False, "true": True, "False": False, "True": True}
_FIELDS = ("id", "image", "images", "system", "tools", "meta", "conversations", "messages")


def is_saved_row(record: dict[str, Any]) -> bool:
    """Whether the record is a row of ours, as `to_json` saves it."""
    if "step" not in record or "conversations" not in record:
        return False
    return isinstance(record.get("extra", 0), str | None) or all(key in record for key in FLAT_META_KEYS)


def unwrap(record: dict[str, Any]) -> dict[str, Any]:
    """The record with its turns under `conversations` or `messages`, and its tools under `tools`."""
    if is_saved_row(record):
        return _unsaved(record)
    if "conversations" not in record and record.get("messages") is None:
        record = dict(record)
        if isinstance(record.get("responses_create_params"), dict):
            record |= record.pop("responses_create_params")
        if "traj" in record:
            record["messages"] = record.pop("traj")
        elif "input" in record and isinstance(output := _output(record), list):
            asked = record.pop("input")
            record["messages"] = [
                *(asked if isinstance(asked, list) else [{"role": "user", "content": asked}]),
                *output,
            ]
    if isinstance(record.get("functions"), list) and not record.get("tools"):
        record = dict(record)
        record["tools"] = [wrapped(each) if isinstance(each, dict) else each for each in record.pop("functions")]
    return record


def coerce(record: dict[str, Any], is_step: bool) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The record, and the JSON path and the message of a warning for each value that was changed."""
    fields = dict(_field_slips(record))
    warnings = [(f"$.{key}", _read_as(record[key], value)) for key, value in fields.items()]
    record = record | fields if fields else record
    if isinstance(meta := record.get("meta"), dict) and (values := dict(_meta_slips(meta))):
        warnings += [(f"$.meta.{key}", _read_as(meta[key], value)) for key, value in values.items()]
        record = record | {"meta": meta | values}
    if is_step and isinstance(meta, dict) and meta.get("rep") is None and meta.get("scenario") is not None:
        named = re.search(r"_rep(\d{1,9})(?:_|$)", str(record.get("id")))
        record = record | {"meta": record["meta"] | {"rep": int(named[1]) if named else None}}
        warnings.append(("$.meta.rep", f"It is missing, and is {'read from the id' if named else 'null'}. Add it."))
    return record, warnings


def _output(record: dict[str, Any]) -> Any:
    """Take the items of a Responses API response out of the record. None if the record is no such exchange."""
    if isinstance(response := record.get("response"), dict) and isinstance(response.get("output"), list):
        record["response"] = {key: value for key, value in response.items() if key not in ("output", "tools")}
        return response["output"]
    if isinstance(record.get("output"), list):
        return record.pop("output")
    return [] if isinstance(record["input"], list) else None


def _unsaved(row: dict[str, Any]) -> dict[str, Any]:
    """The flat columns count, since they are the ones that a user filters and maps."""
    record = {key: value for key, value in row.items() if key not in (*FLAT_META_KEYS, "step", "extra")}
    if isinstance(meta := row.get("meta") or {}, dict):
        record["meta"] = meta | {key: row[key] for key in FLAT_META_KEYS if key in row}
    extra = _parsed(row["extra"]) if isinstance(row.get("extra"), str) else row.get("extra")
    if isinstance(row.get("loss"), list) and isinstance(row["step"], int) and isinstance(extra, dict | None):
        trained = record.pop("loss")
        extra = (extra or {}) | {NO_LOSS: [number for number in range(row["step"] + 1) if number not in trained]}
    return record if extra is None else record | {"extra": extra}


def _field_slips(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key in _FIELDS:
        value = record.get(key)
        if type(value) is float and value != value:
            yield key, None
        elif key in ("image", "images") and type(value) is list and any(map(_is_image_cell, value)):
            yield key, [cell["path"] if _is_image_cell(cell) else cell for cell in value]
        elif type(value) is str and key not in ("id", "system", "tools") and value.lstrip()[:1] in ("[", "{"):
            if isinstance(parsed := _parsed(value), dict if key == "meta" else list):
                yield key, parsed
            elif key not in ("image", "images"):
                raise RecordFault(f"It is text, but not valid JSON: {value[:60]!r}. Correct it.", f"$.{key}")


def _is_image_cell(value: Any) -> bool:
    """As `datasets` saves an image that is a file."""
    return isinstance(value, dict) and isinstance(value.get("path"), str) and not value.get("bytes")


def _meta_slips(meta: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key in META_KEYS:
        value = meta.get(key)
        if value is None or isinstance(value, bool | list | dict):
            continue
        if value != value:
            yield key, None
        elif key == "pass" and value in _VERDICTS:
            yield key, _VERDICTS[value]
        elif key in ("rep", "n_steps") and type(value) is str and re.fullmatch("[0-9]{1,15}", value):
            yield key, int(value)
        elif key == "scenario" and type(value) is int:
            yield key, str(value)


def _parsed(text: str) -> Any:
    try:
        return loads(text)
    except RecordFault:
        return text


def _read_as(given: Any, value: Any) -> str:
    if isinstance(given, list):
        return "Each image is an object, and is read as its path. Write the paths."
    if isinstance(value, dict | list):
        return "It is JSON text, and is read as the value that it spells. Write the value itself."
    return f"{dumps(given)} is read as {dumps(value)}. Write {dumps(value)}."
