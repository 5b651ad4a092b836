"""Read the Parquet files of a build. Their rows were checked when it was made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from ...folders.files import File
from ...trace.problems import Problem, TraceError
from ...trace.trace import COLUMNS
from ..sources.encoding import foreign_format
from .shards import Shard

if TYPE_CHECKING:
    from pyarrow import Table
    from pyarrow.parquet import ParquetFile

_PARQUET_SIGNATURE = b"PAR1"
_SIGNATURE_BYTES = 32
"""Enough of a file's start to tell its format."""


@contextmanager
def open_parquet(file: File, columns: Sequence[str] = ()) -> Iterator["ParquetFile"]:
    """Open a Parquet file for a block. Raises `TraceError` if the file is damaged or lacks one of the columns."""
    import pyarrow as pa  # slow to import, and only a build needs it
    import pyarrow.parquet as pq

    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
            for name in columns:
                if name not in parquet.schema_arrow.names:
                    raise pa.ArrowInvalid(f"it has no column {name}")
            yield parquet
        except GeneratorExit:  # Python may be exiting, with the names below already gone
            raise
        except (pa.ArrowException, OSError) as error:
            raise TraceError.of(Problem("error", _explain(error, stream), file.name)) from None


def parquet_tables(shard: Shard) -> Iterator["Table"]:
    """Yield the shard's rows, a row group at a time."""
    with open_parquet(shard.part.file, COLUMNS) as parquet:
        shard_start, shard_end = shard.bounds(parquet.metadata.num_rows)
        group_start = 0
        for group in range(parquet.num_row_groups):
            group_end = group_start + parquet.metadata.row_group(group).num_rows
            start = max(group_start, shard_start)
            end = min(group_end, shard_end)
            if start < end:
                table = parquet.read_row_group(group, list(COLUMNS), use_threads=False)
                yield table.slice(start - group_start, end - start)
            group_start = group_end


def _explain(error: Exception, stream: IO[bytes]) -> str:
    """Say why a file does not read: it is in another format, or else it is damaged."""
    stream.seek(0)
    head = stream.read(_SIGNATURE_BYTES)
    if not head.startswith(_PARQUET_SIGNATURE):
        advice = foreign_format(head)
        if advice:
            return advice
    return f"The file is damaged ({error}). Fetch it again, or run `mmts build` again."
