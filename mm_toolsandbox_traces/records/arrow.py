"""The columns of a trace config, and rows as Arrow in batches of bounded bytes."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa

from ..problems import TraceError
from ..trace import FLAT_META_KEYS, Row


def trace_schema() -> pa.Schema:
    text, integer = pa.string(), pa.int64()
    meta = {
        "scenario": text,
        "model": text,
        "rep": integer,
        "pass": pa.bool_(),
        "bucket": text,
        "reasoning_source": text,
        "sandbox_commit": text,
        "n_steps": integer,
    }
    return pa.schema(
        {
            "id": text,
            **{key: meta[key] for key in FLAT_META_KEYS},
            "step": integer,
            "image": pa.list_(text),
            "system": text,
            "tools": text,
            "conversations": pa.list_(pa.struct({"from": text, "value": text})),
            "meta": pa.struct(meta),
            "extra": text,
        }
    )


class Batcher:
    """Rows in, tables out.

    A table has two rows or more where it can: the writer of `datasets` piles up tables of one row in memory.
    """

    def __init__(self, schema: pa.Schema, most_bytes: int, most_rows: int = 1000) -> None:
        self._schema, self._most_bytes, self._most_rows = schema, most_bytes, most_rows
        self._rows: list[Row] = []
        self._size = 0

    def add(self, rows: Iterable[Row], size: int) -> Iterator[pa.Table]:
        """`size` is about the bytes of each row."""
        for row in rows:
            self._rows.append(row)
            self._size += size
            if len(self._rows) >= self._most_rows or (self._size >= self._most_bytes and len(self._rows) > 1):
                yield from self.flush()

    def flush(self) -> Iterator[pa.Table]:
        rows, self._rows, self._size = self._rows, [], 0
        if rows:
            yield _table(rows, self._schema)


def batches(groups: Iterable[tuple[Iterable[Row], int]], schema: pa.Schema, most_bytes: int) -> Iterator[pa.Table]:
    """Each group is as in `Batcher.add`. The rows before a faulty record come out before its error does."""
    batcher = Batcher(schema, most_bytes)
    try:
        for group in groups:
            yield from batcher.add(*group)
    except GeneratorExit:  # Python may be exiting, with the names below already gone
        raise
    except TraceError:
        yield from batcher.flush()
        raise
    yield from batcher.flush()


def _table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    """What a row repeats of the one above is converted once, and then copied as bytes."""
    columns = []
    for field in schema:
        values = [row[field.name] for row in rows]
        if field.name == "conversations":
            columns.append(_growing_lists(values, field.type))
        elif field.name in ("system", "tools"):
            runs = [(value, len(list(group))) for value, group in groupby(values)]
            positions = pa.array([n for n, (_, length) in enumerate(runs) for _ in range(length)], pa.int32())
            columns.append(pa.array([value for value, _ in runs], field.type).take(positions))
        else:
            columns.append(pa.array(values, field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _growing_lists(lists: list[list[Any]], kind: pa.DataType) -> pa.Array:
    items, starts, start, last = list[Any](), [], 0, list[Any]()
    for each in lists:
        if each[: len(last)] != last:
            start = len(items)
        items += each[len(items) - start :]
        starts.append(start)
        last = each
    converted = pa.array(items, kind.value_type)
    values = pa.concat_arrays([converted.slice(start, len(each)) for start, each in zip(starts, lists, strict=True)])
    return pa.ListArray.from_arrays(pa.array([0, *accumulate(map(len, lists))], pa.int32()), values)
