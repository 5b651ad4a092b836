"""Turn the rows of a trace config into Arrow tables of bounded size."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa

from ...trace.problems import TraceError
from ...trace.trace import FLAT_META_KEYS, Row


def trace_schema() -> pa.Schema:
    """Return the columns that every trace config has."""
    text = pa.string()
    integer = pa.int64()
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
    """Collects rows, and gives them back as a table whenever there are enough.

    A table has two rows or more where it can: the writer of `datasets` piles up tables of one row in memory.
    """

    def __init__(self, schema: pa.Schema, most_bytes: int, most_rows: int = 1000) -> None:
        self._schema = schema
        self._most_bytes = most_bytes
        self._most_rows = most_rows
        self._rows: list[Row] = []
        self._bytes = 0

    def add(self, rows: Iterable[Row], size: int) -> Iterator[pa.Table]:
        """Add rows of about `size` bytes each, and yield the tables that they fill."""
        for row in rows:
            self._rows.append(row)
            self._bytes += size
            has_enough_bytes = self._bytes >= self._most_bytes and len(self._rows) > 1
            if has_enough_bytes or len(self._rows) >= self._most_rows:
                yield from self.flush()

    def flush(self) -> Iterator[pa.Table]:
        """Yield the rows that are waiting as a table, if there are any."""
        rows = self._rows
        self._rows = []
        self._bytes = 0
        if rows:
            yield _table(rows, self._schema)


def batches(groups: Iterable[tuple[Iterable[Row], int]], schema: pa.Schema, most_bytes: int) -> Iterator[pa.Table]:
    """Yield tables from groups of rows, each group with the size of its rows as in `Batcher.add`.

    The rows before a faulty record come out before its error does.
    """
    batcher = Batcher(schema, most_bytes)
    try:
        for rows, size in groups:
            yield from batcher.add(rows, size)
    except GeneratorExit:  # Python may be exiting, with the names below already gone
        raise
    except TraceError:
        yield from batcher.flush()
        raise
    yield from batcher.flush()


def _table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    """Convert rows to a table. What a row repeats of the one above is converted once, and then copied as bytes."""
    columns = []
    for field in schema:
        name = field.name
        values = [row[name] for row in rows]
        if name == "conversations":
            columns.append(_growing_lists(values, field.type))
        elif name in ("system", "tools", "meta", "image"):
            columns.append(_repeated_values(values, field.type))
        else:
            columns.append(pa.array(values, field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _repeated_values(values: list[Any], column_type: pa.DataType) -> pa.Array:
    """Convert a column in which a value often equals the one above."""
    distinct: list[Any] = []
    positions: list[int] = []  # of each row's value in `distinct`
    for value, repeats in groupby(values):
        positions += [len(distinct)] * len(list(repeats))
        distinct.append(value)
    return pa.array(distinct, column_type).take(pa.array(positions, pa.int32()))


def _growing_lists(lists: list[list[Any]], column_type: pa.DataType) -> pa.Array:
    """Convert a column in which a list often extends the one above: [a], [a, b], [c] converts only a, b and c."""
    items: list[Any] = []
    starts: list[int] = []  # of each row's list in `items`
    start = 0
    above: list[Any] = []
    for current in lists:
        extends_above = current[: len(above)] == above
        if not extends_above:
            start = len(items)
        shared = len(items) - start
        items += current[shared:]
        starts.append(start)
        above = current
    converted = pa.array(items, column_type.value_type)
    lengths = list(map(len, lists))
    slices = [converted.slice(start, length) for start, length in zip(starts, lengths, strict=True)]
    offsets = pa.array([0, *accumulate(lengths)], pa.int32())
    return pa.ListArray.from_arrays(offsets, pa.concat_arrays(slices))
