"""Read the Parquet files of a build. Their rows were checked when it was made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ..problems import Problem, TraceError
from ..sources.encoding import foreign_format
from ..sources.files import File
from ..trace import COLUMNS
from .shards import Shard


@contextmanager
def open_parquet(file: File, columns: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    """Raises `TraceError` if the file is damaged or lacks one of the columns."""
    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
            if missing := [name for name in columns if name not in parquet.schema_arrow.names]:
                raise pa.ArrowInvalid(f"it has no column {missing[0]}")
            yield parquet
        except GeneratorExit:  # Python may be exiting, with the names below already gone
            raise
        except (pa.ArrowException, OSError) as error:
            stream.seek(0)
            head = stream.read(32)
            advice = None if head.startswith(b"PAR1") else foreign_format(head)
            advice = advice or f"The file is damaged ({error}). Fetch it again, or run `mmts build` again."
            raise TraceError.of(Problem("error", advice, file.name)) from None


def parquet_tables(shard: Shard) -> Iterator[pa.Table]:
    """The shard's rows, a row group at a time."""
    with open_parquet(shard.part.file, COLUMNS) as parquet:
        start, end = shard.bounds(parquet.metadata.num_rows)
        first = 0
        for group in range(parquet.num_row_groups):
            last = first + parquet.metadata.row_group(group).num_rows
            if max(first, start) < min(last, end):
                table = parquet.read_row_group(group, list(COLUMNS), use_threads=False)
                yield table.slice(max(start - first, 0), min(last, end) - max(first, start))
            first = last
