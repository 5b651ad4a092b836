"""A hidden work folder that only one writer has at a time, and that leaves nothing behind."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import xxhash
from filelock import FileLock

_LOCK_NAME = "lock"
_LOCKS_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def exclusive_folder(work: Path) -> Iterator[None]:
    """Make the folder, and wait for any other writer. Afterwards each folder that was made goes, if it is empty."""
    made = [work, *(parent for parent in work.parents if not parent.exists())]
    with _lock(work):
        work.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            with suppress(OSError):  # from here on the folder may be the next writer's
                (work / _LOCK_NAME).unlink(missing_ok=True)
                for folder in made:
                    folder.rmdir()


@contextmanager
def _lock(work: Path) -> Iterator[None]:
    """Keep other writers out of the work folder during the block.

    The lock lies in that folder, as the one place that all writers share, whatever their user, machine or TMPDIR.
    On Windows, and on a file system without locks, one in the temporary folder serves instead.
    """
    if sys.platform != "win32":
        while True:
            with _open_lock_file(work) as file, _flock(file) as is_locked:
                if not is_locked:
                    break
                if _is_still_at(file, work / _LOCK_NAME):  # or else the writer before us has removed it
                    yield
                    return
    home = os.path.expanduser("~")  # noqa: PTH111 (never raises)
    name = xxhash.xxh3_64_hexdigest(os.fsencode(f"{home} {work}"))
    with FileLock(Path(tempfile.gettempdir(), f"mmts-{name}.lock")):
        yield


def _open_lock_file(work: Path) -> IO[bytes]:
    """Make the work folder and open its lock file. Try again if another writer removes the folder in between."""
    while True:
        with suppress(FileExistsError):
            work.mkdir(parents=True)
        try:
            return (work / _LOCK_NAME).open("ab")
        except FileNotFoundError:
            if work.is_symlink():  # a dead link would fail for ever
                raise


@contextmanager
def _flock(file: IO[bytes]) -> Iterator[bool]:
    """Wait for the file's lock, and hold it during the block. The value is False if the file system has no locks."""
    import fcntl  # Windows lacks it

    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno not in _LOCKS_UNSUPPORTED:
            raise
        yield False
        return
    try:
        yield True
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def _is_still_at(file: IO[bytes], path: Path) -> bool:
    """Tell whether the path still leads to this open file."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
