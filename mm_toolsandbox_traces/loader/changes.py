"""Notice that a source's files change while they are in use."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ..problems import Problem, TraceError, warn
from ..records.shards import Shard
from ..sources.configs import Part
from ..sources.files import FileState, LocalFile, file_state

_CTIME_STEP_NS = 2 * 10**9
"""Two changes that are this close may get the same ctime."""


def watch(parts: Sequence[Part]) -> Callable[[], bool]:
    """Return a check that says True only if no file has been touched since now, which saves hashing them twice."""
    paths = [file.path for file in _local_files(parts)]
    before = [file_state(path) for path in paths]
    would_show = all(_shows_next_change(state) for state in before)

    def is_untouched() -> bool:
        return would_show and [file_state(path) for path in paths] == before

    return is_untouched


def _shows_next_change(state: FileState | None) -> bool:
    """Tell whether any change to a file is sure to give it another state.

    A program can set a file's mtime, but not its ctime. A ctime of the last two seconds may stand for a later change
    too, and on Windows it is the time of creation.
    """
    if os.name != "posix" or state is None:
        return False
    return state.changed < time.time_ns() - _CTIME_STEP_NS


class _Snapshot(NamedTuple):
    state: FileState | None
    sample: str


class StreamedFiles:
    """A stream's files as they were when it was opened.

    Its shards are cut by bytes, and are read in any order and by any process. A file with other content cannot be
    taken up along the way: rows would be lost or repeated.
    """

    def __init__(self, parts: Iterable[Part]) -> None:
        self._opened = {file: _Snapshot(file_state(file.path), file.sample()) for file in _local_files(parts)}

    @contextmanager
    def unreplaced(self, shards: Sequence[Shard]) -> Iterator[None]:
        """Raise `TraceError` if a file of the shards is replaced before or during the block."""
        self._check(shards)
        try:
            yield
        except GeneratorExit:  # Python may be exiting, with the names below already gone
            raise
        except (TraceError, OSError):
            self._check(shards)
            raise
        self._check(shards)

    def _check(self, shards: Sequence[Shard]) -> None:
        for shard in shards:
            states = [self._checked_state(file, shard) for file in _local_files([shard.part])]
            shard.forget_if_changed(states)

    def _checked_state(self, file: LocalFile, shard: Shard) -> FileState:
        """Return the state of a file that was not replaced. If it has grown, its last shard warns."""
        now = file_state(file.path)
        if now is None or self._is_replaced(file, now):
            message = "The file was replaced or removed after the stream was opened. Load the stream again."
            raise TraceError.of(Problem("error", message, file.name)) from None
        is_last_shard = file == shard.part.file and shard.index == shard.count - 1
        if now.size > file.size and is_last_shard:
            warn(f"{file.name} has grown since the stream was opened. Load the stream again to get the new rows.")
        return now

    def _is_replaced(self, file: LocalFile, now: FileState) -> bool:
        """Tell whether a file no longer has the bytes that it had, as far as a sample shows."""
        opened = self._opened[file]
        if opened.state is None:
            return True
        is_another_file = now.size != file.size and now.inode != opened.state.inode
        return is_another_file or file.sample() != opened.sample


def _local_files(parts: Iterable[Part]) -> list[LocalFile]:
    """Return the files that can change. A file of the Hub is read at one commit, and never does."""
    return [file for part in parts for file in (part.file, part.whole_runs) if isinstance(file, LocalFile)]
