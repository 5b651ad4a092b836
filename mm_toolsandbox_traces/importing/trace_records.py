"""Write a `Trace` as the record that `import` saves."""

from typing import Any

from ..loader.records.coercions import is_carried
from ..trace.dialogue import flatten
from ..trace.trace import META_KEYS, Trace, with_loss_marks

_RECORD_KEYS = ("id", "image", "system", "tools", "conversations", "meta", "extra")


def trace_to_record(trace: Trace) -> dict[str, Any]:
    """Return the trace as a record of the kind that the card shows.

    Unknown keys of the record and of its `meta` go back to their places. Those of turns, whose positions may
    have moved, go by pointer into the key `extra`, where the reader finds them again.
    """
    record: dict[str, Any] = {
        "id": trace.id,
        "image": list(trace.images),
        "system": trace.system,
        "tools": trace.tools,
        "conversations": list(flatten(trace.turns)),
        "meta": dict(trace.meta),
    }
    by_pointer = {}
    for pointer, value in with_loss_marks(trace.extra, trace.turns).items():
        match _pointer_keys(pointer):
            case [key] if key not in _RECORD_KEYS:
                record[key] = value
            case ["meta", key] if key not in META_KEYS:
                record["meta"][key] = value
            case _:
                by_pointer[pointer] = value

    # A record's own key `extra` goes back too, unless the reader would take its content for pointers.
    if list(by_pointer) == ["/extra"] and not is_carried(by_pointer["/extra"]):
        record["extra"] = by_pointer["/extra"]
    elif by_pointer:
        record["extra"] = by_pointer
    return record


def _pointer_keys(pointer: str) -> list[str]:
    """Split a JSON Pointer into its keys: `/meta/a~1b` gives `meta` and `a/b`."""
    _, *keys = pointer.split("/")
    return [key.replace("~1", "/").replace("~0", "~") for key in keys]
