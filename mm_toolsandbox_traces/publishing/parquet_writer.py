"""Write Parquet that is small, that the Hub viewer can page through, and that every `datasets` reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..folders.output import Output
from ..loader.records.arrow import Batcher
from ..trace.addresses import may_embed_image, without_embedded_images
from ..trace.trace import Row

# Per-step rows repeat each other, and a group's dictionary holds each turn once. The viewer reads whole groups.
TRACE_GROUP_ROWS = 100
TABLE_GROUP_ROWS = 1000
GROUP_BYTES = 32 << 20
SHARD_BYTES = 500 << 20
"""A file ends once its rows take this much memory. The file itself is far smaller."""


class ParquetFolder:
    """Writes the numbered files of one folder as rows come. No rows give no file."""

    def __init__(self, output: Output, folder: str, schema: pa.Schema, group_rows: int) -> None:
        self.schema = schema
        self.files: list[str] = []
        """The names of the files written so far, inside the build."""
        self.rows = 0
        self.has_lost_images = False
        self._output = output
        self._folder = folder
        self._batcher = Batcher(schema, GROUP_BYTES, group_rows)
        self._writer: pq.ParquetWriter | None = None
        self._bytes_in_file = 0

    def add(self, rows: Iterable[Row], bytes_per_row: int) -> None:
        """Take rows, and write each group that they fill. `bytes_per_row` is an estimate."""
        self._write_groups(self._batcher.add(rows, bytes_per_row))

    def close(self) -> None:
        """Write the rows that wait, and end the file. Rows that are added later start the next one."""
        self._write_groups(self._batcher.flush())
        self._end_file()

    def _write_groups(self, groups: Iterable[pa.Table]) -> None:
        for group in groups:
            if self._writer is None:
                self._writer = self._start_file()
            written = _without_images(group)
            self.has_lost_images |= written is not group
            self._writer.write_table(written)
            self.rows += len(group)
            self._bytes_in_file += group.nbytes
            if self._bytes_in_file >= SHARD_BYTES:
                self._end_file()

    def _start_file(self) -> pq.ParquetWriter:
        name = f"{self._folder}/{len(self.files):05}.parquet"
        self.files.append(name)
        self._bytes_in_file = 0
        return _open_writer(self._output.path(name), self.schema)

    def _end_file(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None


def write_table(output: Output, name: str, table: pa.Table) -> None:
    """Write a whole table as the one file `name`."""
    with _open_writer(output.path(name), table.schema) as writer:
        writer.write_table(_without_images(table), row_group_size=TABLE_GROUP_ROWS)


def _without_images(table: pa.Table) -> pa.Table:
    """Take every base64 image out of a table's texts. A table that has none is returned itself."""
    texts = (text for column in table.columns for chunk in column.chunks for text in _distinct_texts(chunk))
    if not any(map(may_embed_image, texts)):
        return table
    rows = table.to_pylist()
    cleared = _with_images_named(rows)
    return table if cleared == rows else pa.Table.from_pylist(cleared, table.schema)


def _distinct_texts(values: pa.Array) -> list[str]:
    """Return the texts of a column, also from inside its lists and objects. Per-step rows repeat nearly all theirs."""
    if pa.types.is_list(values.type):
        return _distinct_texts(values.flatten())
    if pa.types.is_struct(values.type):
        return [text for field in values.flatten() for text in _distinct_texts(field)]
    return list(values.unique().drop_null().to_pylist()) if pa.types.is_string(values.type) else []


def _with_images_named(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_images_named(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_images_named, value))
    return without_embedded_images(value) if isinstance(value, str) else value


def _open_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # The schema has no metadata of `datasets`: what one version writes there, an older one cannot read.
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=3,
        dictionary_pagesize_limit=2 * GROUP_BYTES,
        write_page_index=True,
        write_page_checksum=True,
    )
