"""Write a folder so that it appears whole or not at all, and replaces only what we wrote.

The new folder is made in a hidden work folder beside the old one, and the two then change places.
"""

import ctypes
import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import xxhash
from filelock import FileLock

from .problems import TraceError, UsageError
from .sources.files import LocalFile
from .sources.stamp import FORMAT_VERSION, STAMP_NAME, Stamp, is_inside, parse_stamp, stamp_bytes

_LOCK_NAME = "lock"
_LOCKS_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
# For Linux's `renameat2`.
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2

_LONGEST_NAME = 120
_UNSAFE_IN_NAME = r"[^A-Za-z0-9_.-]|^[.-]|\.$"  # the space in `a b`, the dash in `-a`, the dot in `.a` or `a.`
_WINDOWS_DEVICE = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)"  # `NUL`, `com1.txt`


@dataclass
class Output:
    """A folder that is being written."""

    target: Path
    """Where the folder will be. Until the block ends, the earlier one is still there."""
    staging: Path
    """Where the files are until then."""
    previous: Stamp | None
    """The stamp of the earlier folder, if there is one."""
    details: dict[str, Any] = field(default_factory=dict)
    """Goes into the stamp."""
    _released: set[str] = field(default_factory=set)

    @property
    def earlier_files(self) -> dict[str, str]:
        """The hash of each file that we wrote into the earlier folder, by name."""
        if self.previous is None:
            return {}
        return self.previous.files

    def path(self, name: str) -> Path:
        """Return where to write the file `name` now. Pass any part that comes from the data through `file_name`."""
        if not is_inside(name):
            raise TraceError(f"{name!r} cannot be the name of a file in {self.target}. Rename it in the source.")
        path = self.staging / name
        if path.exists():
            raise TraceError(f"Two files in {self.target} would be called {name}. Rename one in the source.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, content: str | bytes) -> None:
        """Write the whole file `name`. Text is written as UTF-8."""
        path = self.path(name)
        if isinstance(content, str):
            content = content.encode()
        path.write_bytes(content)

    def release(self, name: str) -> None:
        """Let an earlier file go even if it was edited: its content is carried over, or the user said so."""
        self._released.add(name)

    def is_as_we_wrote_it(self, name: str) -> bool:
        """Tell whether a file of the earlier folder is ours, and was neither edited nor replaced by a link."""
        path = self.target / name
        if name not in self.earlier_files or path.is_symlink():
            return False
        return LocalFile.at(path).digest() == self.earlier_files[name]


@contextmanager
def atomic_folder(out: str | os.PathLike[str], kind: str, *, update: bool = False) -> Iterator[Output]:
    """Write the folder `out` for the command `kind`. An exception in the block leaves it as it was.

    Files that the user added or edited are kept. Our earlier files go, or with `update` only those that are
    written again or released.
    """
    target = _replaceable_folder(out)
    digest = xxhash.xxh3_64_hexdigest(os.fsencode(target))
    work = target.with_name(f".mmts-{digest}.new")
    aside = target.with_name(f".mmts-{digest}.old")
    staging = work / "folder"
    _check_can_be_folder(target)
    with _exclusive_work_folder(work):
        _put_back(aside, target)  # an earlier writer may have been killed between the two renames of `_swap`
        output = Output(target, staging, previous_stamp(target, kind))
        try:
            _remove_folder(staging)
            _remove_folder(aside)
            staging.mkdir()
            yield output
            _complete(output, kind, update)
            _swap(staging, target, aside)
        finally:
            _remove_folder(staging)
            if target.exists():
                _remove_folder(aside)


def file_name(text: str) -> str:
    """Turn any text into one part of a path or URL. Ordinary names stay as they are, and others stay distinct."""
    name = re.sub(_UNSAFE_IN_NAME, "_", text[:_LONGEST_NAME])
    if name and name == text and not re.match(_WINDOWS_DEVICE, name):
        return name
    digest = xxhash.xxh3_64_hexdigest(text.encode(errors="surrogatepass"))
    return f"{name.replace('.', '_')}-{digest}"


def previous_stamp(target: Path, kind: str) -> Stamp | None:
    """Return the stamp of the folder, or None if it is new or empty.

    Raises `UsageError` if it holds anything but the output of the command `kind`.
    """
    _check_can_be_folder(target)
    if not target.exists():
        return None
    if not (target / STAMP_NAME).exists():
        if any(not path.name.startswith(".") for path in target.iterdir()):
            raise UsageError(f"{target} holds files that mmts did not write. Name a new or empty folder.")
        return None
    stamp = parse_stamp((target / STAMP_NAME).read_bytes(), str(target))
    if stamp.kind != kind:
        raise UsageError(f"{target} was written by `mmts {stamp.kind}`, not `mmts {kind}`. Name another folder.")
    return stamp


def _replaceable_folder(out: str | os.PathLike[str]) -> Path:
    """Return the absolute path of the folder, and raise `UsageError` if no other could take its place."""
    if not os.fspath(out):
        raise UsageError("The output folder is an empty string. Name a folder.")
    target = Path(out).expanduser().resolve()
    if Path.cwd().is_relative_to(target) or os.path.ismount(target):
        raise UsageError(
            f"{out} is a mount point or holds the working directory, so it cannot be replaced in one move. "
            "Name a new folder inside it."
        )
    return target


def _check_can_be_folder(target: Path) -> None:
    """Raise `UsageError` if the path is a file, or would lie under one."""
    nearest = next(path for path in (target, *target.parents) if path.exists())
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is a file. Name a folder.")


@contextmanager
def _exclusive_work_folder(work: Path) -> Iterator[None]:
    """Make the work folder, wait for any other writer, and remove it afterwards."""
    with _lock(work):
        work.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            for path in work.iterdir():
                if path.is_dir():
                    _remove_folder(path)
                elif path.name != _LOCK_NAME:
                    path.unlink()
            with suppress(OSError):  # from here on the folder may be the next writer's
                (work / _LOCK_NAME).unlink(missing_ok=True)
                work.rmdir()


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
    owner = xxhash.xxh32_hexdigest(os.fsencode(os.path.expanduser("~")))  # noqa: PTH111 (never raises)
    with FileLock(Path(tempfile.gettempdir(), f"mmts-{owner}{work.name}.lock")):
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


def _complete(output: Output, kind: str, update: bool) -> None:
    """Link in what stays of the earlier folder, and write the stamp."""
    ours = {name: LocalFile.at(path).digest() for name, path in _entries(output.staging) if path.is_file()}
    earlier = output.earlier_files
    for name, old in _entries(output.target):
        if name == STAMP_NAME or name in output._released:
            continue
        new = output.staging / name
        if _is_real_folder(old):
            new.mkdir(parents=True, exist_ok=True)
        elif name in ours:
            _check_may_overwrite(old, earlier.get(name), ours[name])
        elif update:
            _link_or_copy(old, new)
            if name in earlier:
                ours[name] = earlier[name]
        elif not output.is_as_we_wrote_it(name):
            _link_or_copy(old, new)
    stamp = Stamp(kind, FORMAT_VERSION, dict(sorted(ours.items())), output.details)
    output.write(STAMP_NAME, stamp_bytes(stamp))
    if output.target.exists():
        shutil.copymode(output.target, output.staging)


def _check_may_overwrite(old: Path, earlier_digest: str | None, new_digest: str) -> None:
    """Raise `UsageError` unless the file is as we wrote it, or the same as the new one."""
    if not old.is_file() or LocalFile.at(old).digest() not in (earlier_digest, new_digest):
        raise UsageError(
            f"{old} was added or edited since mmts wrote the folder, and would be overwritten. "
            "Move it away, or name another folder."
        )


def _entries(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Yield the name and the path of each file, link and empty folder, at any depth.

    A folder that cannot be listed raises, so nothing in it is lost.
    """
    if not folder.exists():
        return
    for path in sorted(folder.iterdir()):
        if _is_real_folder(path) and any(path.iterdir()):
            yield from _entries(path, f"{prefix}{path.name}/")
        else:
            yield prefix + path.name, path


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _link_or_copy(old: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(old, new, follow_symlinks=False)
    except FileExistsError:
        raise UsageError(f"{old} is in the way of the new files. Move it away.") from None
    except (OSError, NotImplementedError):
        shutil.copy2(old, new, follow_symlinks=False)


def _swap(staging: Path, target: Path, aside: Path) -> None:
    """Put the new folder in the place of the earlier one: in one move if possible, and otherwise by two renames."""
    if target.exists():
        if _try_exchange(staging, target):
            return
        target.rename(aside)
    try:
        staging.rename(target)
    finally:
        _put_back(aside, target)


def _try_exchange(first: Path, second: Path) -> bool:
    """Let two folders change places in one move, as only Linux can. Return whether they did."""
    if sys.platform != "linux":
        return False
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 is None:
        return False
    status: int = renameat2(_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE)
    return status == 0


def _put_back(aside: Path, target: Path) -> None:
    """Restore the earlier folder, if it was moved aside and nothing took its place."""
    if aside.exists() and not target.exists():
        aside.rename(target)


def _remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
