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
from typing import Any

import xxhash
from filelock import FileLock

from .problems import TraceError, UsageError
from .sources.files import LocalFile
from .sources.stamp import FORMAT_VERSION, STAMP_NAME, Stamp, is_inside, parse_stamp, stamp_bytes

_AT_CWD, _EXCHANGE = -100, 2
_LOCK = "lock"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@dataclass
class Output:
    target: Path
    """Where the folder will be. Until the block ends, the earlier one is still there."""
    staging: Path
    previous: Stamp | None
    details: dict[str, Any] = field(default_factory=dict)
    """Goes into the stamp."""
    _released: set[str] = field(default_factory=set)

    def path(self, name: str) -> Path:
        """Where to write the file `name` now. Pass any part that comes from the data through `file_name`."""
        if not is_inside(name):
            raise TraceError(f"{name!r} cannot be the name of a file in {self.target}. Rename it in the source.")
        path = self.staging / name
        if path.exists():
            raise TraceError(f"Two files in {self.target} would be called {name}. Rename one in the source.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, content: str | bytes) -> None:
        self.path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    def release(self, name: str) -> None:
        """Let an earlier file go even if it was edited: its content is carried over, or the user said so."""
        self._released.add(name)


@contextmanager
def atomic_folder(out: str | os.PathLike[str], kind: str, *, update: bool = False) -> Iterator[Output]:
    """Write the folder `out` for the command `kind`. An exception in the block leaves it as it was.

    Files that the user added or edited are kept. Our earlier files go, or with `update` only those that are
    written again or released.
    """
    if not os.fspath(out):
        raise UsageError("The output folder is an empty string. Name a folder.")
    target = Path(out).expanduser().resolve()
    if Path.cwd().is_relative_to(target) or os.path.ismount(target):
        raise UsageError(
            f"{out} is a mount point or holds the working directory, so it cannot be replaced in one move. "
            "Name a new folder inside it."
        )
    key = xxhash.xxh3_64_hexdigest(os.fsencode(target))
    work, aside = (target.with_name(f".mmts-{key}.{suffix}") for suffix in ("new", "old"))
    staging = work / "folder"
    _check_is_folder(target)
    with _alone_in(work):
        if aside.exists() and not target.exists():  # killed between the two renames of `_swap`
            aside.rename(target)
        output = Output(target, staging, previous_stamp(target, kind))
        try:
            _remove(staging, aside)
            staging.mkdir()
            yield output
            _finish(output, kind, update)
            _swap(staging, target, aside)
        finally:
            _remove(staging, *([aside] if target.exists() else []))


def file_name(text: str) -> str:
    """Any text as one part of a path or URL. Ordinary names stay as they are, and others stay distinct."""
    name = re.sub(r"[^A-Za-z0-9_.-]|^[.-]|\.$", "_", text[:120])
    if name and name == text and not re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", name):
        return name
    return f"{name.replace('.', '_')}-{xxhash.xxh3_64_hexdigest(text.encode(errors='surrogatepass'))}"


def previous_stamp(target: Path, kind: str) -> Stamp | None:
    _check_is_folder(target)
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


def _check_is_folder(target: Path) -> None:
    if not (nearest := next(path for path in (target, *target.parents) if path.exists())).is_dir():
        raise UsageError(f"{nearest} is a file. Name a folder.")


@contextmanager
def _alone_in(work: Path) -> Iterator[None]:
    """Make the work folder, wait for any other writer, and remove it afterwards.

    The lock lies in that folder, as the one place that all writers share, whatever their user, machine or TMPDIR.
    """
    with _lock(work):
        work.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            for path in work.iterdir():
                if path.is_dir():
                    _remove(path)
                elif path.name != _LOCK:
                    path.unlink()
            with suppress(OSError):  # from here on the folder may be the next writer's
                (work / _LOCK).unlink(missing_ok=True)
                work.rmdir()


@contextmanager
def _lock(work: Path) -> Iterator[None]:
    while sys.platform != "win32":
        import fcntl

        with suppress(FileExistsError):
            work.mkdir(parents=True)
        try:
            file = (work / _LOCK).open("ab")
        except FileNotFoundError:
            if work.is_symlink():
                raise
            continue
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
            except OSError as error:
                if error.errno in _NO_LOCKS:
                    break
                raise
            try:
                if _is_at(file.fileno(), work / _LOCK):  # or else the writer before us has removed it
                    yield
                    return
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)
    owner = xxhash.xxh32_hexdigest(os.fsencode(os.path.expanduser("~")))  # noqa: PTH111 (never raises)
    with FileLock(Path(tempfile.gettempdir(), f"mmts-{owner}{work.name}.lock")):
        yield


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _finish(output: Output, kind: str, update: bool) -> None:
    """Link in what stays of the earlier folder, and write the stamp."""
    written = {name: LocalFile.at(path).digest() for name, path in _entries(output.staging) if path.is_file()}
    earlier = output.previous.files if output.previous else {}
    for name, path in _entries(output.target):
        new = output.staging / name
        if name == STAMP_NAME or name in output._released:
            continue
        if path.is_dir() and not path.is_symlink():
            new.mkdir(parents=True, exist_ok=True)
        elif name in written:
            if not path.is_file() or LocalFile.at(path).digest() not in (earlier.get(name), written[name]):
                raise UsageError(
                    f"{path} was added or edited since mmts wrote the folder, and would be overwritten. "
                    "Move it away, or name another folder."
                )
        elif update or name not in earlier or path.is_symlink() or LocalFile.at(path).digest() != earlier[name]:
            _link(path, new)
            written |= {name: earlier[name]} if update and name in earlier else {}
    stamp = Stamp(kind, FORMAT_VERSION, dict(sorted(written.items())), output.details)
    output.write(STAMP_NAME, stamp_bytes(stamp))
    if output.target.exists():
        shutil.copymode(output.target, output.staging)


def _entries(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Files, links and empty folders. A folder that cannot be listed raises, so nothing in it is lost."""
    for path in sorted(folder.iterdir()) if folder.exists() else ():
        if path.is_dir() and not path.is_symlink() and any(path.iterdir()):
            yield from _entries(path, f"{prefix}{path.name}/")
        else:
            yield prefix + path.name, path


def _link(old: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(old, new, follow_symlinks=False)
    except FileExistsError:
        raise UsageError(f"{old} is in the way of the new files. Move it away.") from None
    except (OSError, NotImplementedError):
        shutil.copy2(old, new, follow_symlinks=False)


def _swap(staging: Path, target: Path, aside: Path) -> None:
    if target.exists():
        exchange = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
        if exchange and not exchange(_AT_CWD, os.fsencode(staging), _AT_CWD, os.fsencode(target), _EXCHANGE):
            return
        target.rename(aside)
    try:
        staging.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
