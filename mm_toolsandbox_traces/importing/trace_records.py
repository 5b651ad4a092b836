"""Between the records that `import` reads or writes and `Trace`."""

from typing import Any

from ..jsontext import dumps
from ..reading.dialogue import flatten
from ..records.convert import row_extra, row_to_trace
from ..records.rows import Checker, Rejected, is_carried
from ..trace import META_KEYS, Trace

_RESERVED = ("id", "image", "system", "tools", "conversations", "meta", "extra")


def read_record(record: Any, *, was_run: bool = False) -> tuple[Trace, list[tuple[str, str]]]:
    """A record in any spelling as a `Trace`, with the JSON path and message of each warning. Raises `RecordFault`."""
    try:
        checked = Checker("record", was_run=was_run).check(dumps(record).encode(errors="surrogatepass"))
    except Rejected as rejected:
        raise rejected.faults[0] from None
    return row_to_trace(checked.row | {"id": checked.row["id"] or ""}), checked.warnings


def trace_to_record(trace: Trace) -> dict[str, Any]:
    """A record as the card shows it.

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
    carried = {}
    for where, value in row_extra(trace).items():
        keys = [key.replace("~1", "/").replace("~0", "~") for key in where.split("/")[1:]]
        if len(keys) == 1 and keys[0] not in _RESERVED:
            record[keys[0]] = value
        elif len(keys) == 2 and keys[0] == "meta" and keys[1] not in META_KEYS:
            record["meta"][keys[1]] = value
        else:
            carried[where] = value
    if list(carried) == ["/extra"] and not is_carried(carried["/extra"]):
        return record | {"extra": carried["/extra"]}
    return record | {"extra": carried} if carried else record
