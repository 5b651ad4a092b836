"""Write Parquet that is small, that the Hub viewer can page through, and that every `datasets` reads."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..output import Output
from ..records.arrow import Batcher
from ..records.rows import Row

# Per-step rows repeat each other, and a group's dictionary holds each turn once. The viewer reads whole groups.
GROUP_ROWS, GROUP_BYTES = 100, 32 << 20
SHARD_BYTES = 500 << 20
"""Of rows in memory. The file is far smaller."""


class ShardWriter:
    """Writes the files of one folder as rows come. No rows give no file."""

    def __init__(self, output: Output, folder: str, schema: pa.Schema, group_rows: int = GROUP_ROWS) -> None:
        self._output, self._folder, self._batcher = output, folder, Batcher(schema, GROUP_BYTES, group_rows)
        self._writer: pq.ParquetWriter | None = None
        self.schema, self.files, self.rows, self._size = schema, list[str](), 0, 0

    def add(self, rows: Iterable[Row], size: int) -> None:
        """`size` is about the bytes of each row."""
        self._write(self._batcher.add(rows, size))

    def close(self) -> None:
        self._write(self._batcher.flush())
        self._end_file()

    def _write(self, groups: Iterable[pa.Table]) -> None:
        for group in groups:
            if self._writer is None:
                self.files.append(f"{self._folder}/{len(self.files):05}.parquet")
                self._writer, self._size = _writer(self._output.path(self.files[-1]), self.schema), 0
            self._writer.write_table(group)
            self.rows, self._size = self.rows + len(group), self._size + group.nbytes
            if self._size >= SHARD_BYTES:
                self._end_file()

    def _end_file(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None


def write_table(output: Output, name: str, table: pa.Table) -> None:
    with _writer(output.path(name), table.schema) as writer:
        writer.write_table(table, row_group_size=10 * GROUP_ROWS)


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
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
