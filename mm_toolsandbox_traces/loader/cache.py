"""Keep the cache of a config: where it is, what keys it, and whether it is still whole."""

import os
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TypeVar

import datasets
import msgspec
import xxhash
from filelock import FileLock

import mm_toolsandbox_traces

from ..problems import Problem, UsageError
from ..records.entries import Entry, duplicate_ids
from ..records.schema import schema_folder
from ..sources.configs import Part
from ..sources.files import File, LocalFile

_Value = TypeVar("_Value")
CACHE_NAME = "mm_toolsandbox_traces"


class ShardProblems(msgspec.Struct):
    """What the worker that read one shard has to tell."""

    file: str
    problems: list[Problem]
    ids: list[tuple[str | None, int | None]]
    """Each record's id and line."""

    def note_id(self, entry: Entry) -> Entry:
        """Note the entry's id and line, and pass the entry on."""
        self.ids.append((entry.id, entry.line))
        return entry


def cache_root(cache_dir: str | os.PathLike[str] | None) -> Path | None:
    """Return the argument `cache_dir` as an absolute path. An empty one means the default, as it does in `datasets`."""
    if not cache_dir:
        return None
    if "://" in os.fspath(cache_dir):
        raise UsageError(f"cache_dir cannot be the URL {os.fspath(cache_dir)!r}. Give a folder on this machine.")
    return absolute(cache_dir)


def rows_root(root: Path | None) -> Path:
    """Return the folder in which `datasets` keeps rows: the given root, or else its default."""
    return root or absolute(datasets.config.HF_DATASETS_CACHE)


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()


def cache_key(parts: Iterable[Part], *options: object) -> str:
    """Hash everything that the rows depend on: the data's bytes, the options, and the code itself."""
    settings = (mm_toolsandbox_traces.__version__, datasets.__version__, options)
    hasher = xxhash.xxh3_128(repr(settings).encode())
    hasher.update(_code_digest())
    for part in parts:
        described = (part.file.name, part.file.fetch().digest(), part.grain, part.in_dataset, part.derive_steps)
        # The images of a per-step row can depend on the model's whole runs.
        whole_runs = part.whole_runs and not part.is_parquet and _identity(part.whole_runs)
        hasher.update(repr((described, part.model, whole_runs)).encode())
    return hasher.hexdigest()


@cache
def _code_digest() -> bytes:
    """Hash the whole package, so that no code that shapes a row can fall out of the key."""
    package = Path(__file__).parent.parent
    files = sorted([*package.rglob("*.py"), *schema_folder().glob("*.json")])
    return xxhash.xxh3_128_digest(b"".join(path.read_bytes() for path in files))


def _identity(file: File) -> object:
    """Return what stands for a file's bytes, without a download: a file of the Hub is named by its commit."""
    return file.digest() if isinstance(file, LocalFile) else file


class Cache:
    """A folder in the cache of `datasets`. It counts as made once it is sealed with a description of its files."""

    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder)
        self._shard_folder = Path(f"{folder}.shards")  # where the workers leave their `ShardProblems`
        self._seal = self._folder / "seal.json"

    def lock(self) -> FileLock:
        """Return the lock that keeps other processes from the folder."""
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self._folder}.lock")

    def read(self, name: str, kind: type[_Value]) -> _Value | None:
        """Return what was committed under that name, or None unless every file is as it was then."""
        try:
            sealed = msgspec.json.decode(self._seal.read_bytes(), type=dict[str, str])
            if name in sealed and self._is_as_described(sealed):
                return msgspec.json.decode((self._folder / name).read_bytes(), type=kind)
        except (OSError, ValueError):
            pass
        return None

    def commit(self, name: str, value: object) -> None:
        """Add a file with the value, and seal the folder."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / name).write_bytes(msgspec.json.encode(value))
        sealed = {path.name: _describe(path) for path in self._folder.iterdir() if path.is_file()}
        self._seal.write_bytes(msgspec.json.encode(sealed))  # cut short, it is not JSON

    def clear(self) -> None:
        """Remove the folder, and what `datasets` left of an unfinished one. The seal goes first."""
        self._seal.unlink(missing_ok=True)
        for folder in (self._folder, f"{self._folder}.incomplete"):
            shutil.rmtree(folder, ignore_errors=True)

    def clear_shard_problems(self) -> None:
        shutil.rmtree(self._shard_folder, ignore_errors=True)

    def write_shard_problems(self, number: int, shard: ShardProblems) -> None:
        self._shard_folder.mkdir(exist_ok=True)
        (self._shard_folder / f"{number:08}").write_bytes(msgspec.json.encode(shard))

    def collect_problems(self) -> list[Problem]:
        """Return the problems of all shards in order, and then the duplicate ids in each file."""
        problems: list[Problem] = []
        ids_by_file: dict[str, list[tuple[str | None, int | None]]] = {}
        for path in sorted(self._shard_folder.glob("*")):
            shard = msgspec.json.decode(path.read_bytes(), type=ShardProblems)
            problems += shard.problems
            ids_by_file.setdefault(shard.file, []).extend(shard.ids)
        for file, ids in ids_by_file.items():
            problems += duplicate_ids(file, ids)
        return problems

    def _is_as_described(self, descriptions: dict[str, str]) -> bool:
        return all(_describe(self._folder / name) == description for name, description in descriptions.items())


def _describe(path: Path) -> str:
    """Describe a file well enough to notice a cut, a later write or a lost end, without reading all of it."""
    file = LocalFile.at(path)
    return f"{file.size} {path.stat().st_mtime_ns} {file.sample()}"
