"""`to_messages`: rows in Hugging Face's conversational format."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from itertools import product
from typing import Any

import datasets

from ..loader.sources.dataset import check_no_transform
from ..loader.splits import each_split
from ..trace.jsontext import Json, dumps
from ..trace.problems import Problem, TraceError, UsageError
from ..trace.trace import Trace

_REPLACED = ("conversations", "system", "image")
_MOST_DIGITS = 18
"""Of a whole number that the parser of `datasets` is sure to take."""
_NUDGES = 200


def to_messages(rows: Any) -> Any:
    """Return the rows with `messages`, `tools` and `images` in place of `conversations`, `system` and `image`.

    It takes a `Dataset`, a stream or a dict of either, of a trace config or of `training_set`. The messages are those
    of `Trace.to_messages`. `images` holds the attached images, or else their paths. A `Dataset` without any image has
    no such column, because a trainer would take it for a vision dataset. A `Dataset` needs `datasets` 4.7 or later.
    """
    return each_split(rows, _convert)


def _convert(rows: Any) -> Any:
    if not isinstance(rows, datasets.Dataset | datasets.IterableDataset):
        raise UsageError("Give a Dataset or a stream. For one row, call Trace.from_row(row).to_messages().")
    missing = [name for name in ("id", *_REPLACED, "tools") if name not in (rows.column_names or [name])]
    if missing:
        raise UsageError(f"The rows have no {', '.join(missing)}. Give the rows of a full or per_step config.")
    if isinstance(rows, datasets.IterableDataset):
        return rows.with_format(None).map(_streamed_row).remove_columns(list(_REPLACED))
    check_no_transform(rows)
    rows = rows.with_format(None)
    if not hasattr(datasets, "Json"):
        raise UsageError("to_messages needs datasets 4.7 or later. Upgrade it, or give a stream.")

    paths = rows.select_columns("image").to_dict()["image"]
    if not any(paths):
        rows = rows.remove_columns([name for name in rows.column_names if name == "images"])
    elif "images" not in rows.column_names:
        rows = rows.add_column("images", paths)
    kept = {name: feature for name, feature in rows.features.items() if name not in _REPLACED}
    features = datasets.Features(kept | dict.fromkeys(("messages", "tools"), datasets.List(datasets.Json())))
    return rows.map(_stored_row, remove_columns=list(_REPLACED), features=features)


def _streamed_row(row: Mapping[str, Any]) -> Json:
    trace = Trace.from_row(row)
    return {"messages": trace.to_messages(), "tools": trace.tools, "images": row.get("images", trace.images)}


def _stored_row(row: Mapping[str, Any]) -> Json:
    """Write the cells as JSON text, because `datasets` would round the numbers of an object."""
    trace = Trace.from_row(row)
    try:
        return {"messages": list(map(_exact_json, trace.to_messages())), "tools": list(map(_exact_json, trace.tools))}
    except ArithmeticError as error:
        message = f"A Dataset cannot hold its number {str(error)[:60]} exactly. Give to_messages a stream."
        raise TraceError.of(Problem("error", message, id=trace.id)) from None


def _exact_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{dumps(key)}:{_exact_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_exact_json, value)) + "]"
    return _exact_number(repr(value), value) if type(value) in (int, float) else dumps(value)


@lru_cache(maxsize=4096)
def _exact_number(shown: str, number: float) -> str:
    """Return a spelling that `datasets` reads as this very number. It reads `0.3` as 0.30000000000000004."""
    feature = datasets.Json()
    for spelling in _spellings(number):
        try:
            if repr(feature.decode_example(spelling)) == shown:
                return spelling
        except ValueError:
            continue
    raise ArithmeticError(shown)


def _spellings(number: float) -> Iterator[str]:
    """Yield `0.3`, then the same with the point elsewhere and more zeros, such as `3e-1` and `300.0e-3`."""
    yield dumps(number)
    if isinstance(number, int) or not math.isfinite(number):
        return
    shortest = Decimal(repr(number))
    for nudge in range(_NUDGES):  # a digit past the precision of a float gives the same number by other roundings
        nudged = shortest + Decimal(nudge).scaleb(shortest.adjusted() - _MOST_DIGITS)
        for digits_before_point, decimals in product(range(_MOST_DIGITS), repeat=2):
            exponent = shortest.adjusted() - digits_before_point
            spelling = f"{nudged.scaleb(-exponent):.{decimals}f}e{exponent}"
            if float(spelling) == number:
                yield spelling
