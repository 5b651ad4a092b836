"""Where a config is cached, what keys it, and the check that it is still whole."""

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

    def with_id(self, entry: Entry) -> Entry:
        self.ids.append((entry.id, entry.line))
        return entry


def cache_root(cache_dir: str | os.PathLike[str] | None) -> Path | None:
    """The argument `cache_dir` as an absolute path. An empty one means the default, as it does in `datasets`."""
    if not cache_dir:
        return None
    if "://" in os.fspath(cache_dir):
        raise UsageError(f"cache_dir cannot be the URL {os.fspath(cache_dir)!r}. Give a folder on this machine.")
    return absolute(cache_dir)


def rows_root(root: Path | None) -> Path:
    """Where `datasets` keeps rows."""
    return root or absolute(datasets.config.HF_DATASETS_CACHE)


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()


def cache_key(parts: Iterable[Part], *options: object) -> str:
    """A hash of everything that the rows depend on: the data's bytes, the options, and the code itself."""
    hasher = xxhash.xxh3_128(repr((mm_toolsandbox_traces.__version__, datasets.__version__, options)).encode())
    hasher.update(_code_digest())
    for part in parts:
        described = part.file.name, part.file.fetch().digest(), part.grain, part.in_dataset, part.derive_steps
        # The images of a per-step row can depend on the model's whole runs.
        beside = part.whole_runs and not part.is_parquet and _identity(part.whole_runs)
        hasher.update(repr((described, part.model, beside)).encode())
    return hasher.hexdigest()


@cache
def _code_digest() -> bytes:
    """Of the whole package, so that no code that shapes a row can fall out of the key."""
    files = sorted([*Path(__file__).parent.parent.rglob("*.py"), *schema_folder().glob("*.json")])
    return xxhash.xxh3_128_digest(b"".join(path.read_bytes() for path in files))


def _identity(file: File) -> object:
    """Without a download: a file of the Hub is named by its commit."""
    return file.digest() if isinstance(file, LocalFile) else file


class Cache:
    """A folder in the cache of `datasets`. It counts as made once it is sealed with a description of its files."""

    def __init__(self, folder: str | Path) -> None:
        self._folder, self._shards = Path(folder), Path(f"{folder}.shards")
        self._seal = self._folder / "seal.json"

    def lock(self) -> FileLock:
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self._folder}.lock")

    def read(self, name: str, kind: type[_Value]) -> _Value | None:
        """What was committed under that name. None unless every file is as it was then."""
        try:
            sealed = msgspec.json.decode(self._seal.read_bytes(), type=dict[str, str])
            if name in sealed and all(_describe(self._folder / file) == sealed[file] for file in sealed):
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
        self._seal.unlink(missing_ok=True)
        for folder in (self._folder, f"{self._folder}.incomplete"):
            shutil.rmtree(folder, ignore_errors=True)

    def clear_shard_problems(self) -> None:
        shutil.rmtree(self._shards, ignore_errors=True)

    def write_shard_problems(self, number: int, shard: ShardProblems) -> None:
        self._shards.mkdir(exist_ok=True)
        (self._shards / f"{number:08}").write_bytes(msgspec.json.encode(shard))

    def collect_problems(self) -> list[Problem]:
        """The problems of all shards in order, and the duplicate ids among them."""
        shards = [msgspec.json.decode(path.read_bytes(), type=ShardProblems) for path in sorted(self._shards.glob("*"))]
        problems = [problem for shard in shards for problem in shard.problems]
        for file in dict.fromkeys(shard.file for shard in shards):
            problems += duplicate_ids(file, (pair for shard in shards if shard.file == file for pair in shard.ids))
        return problems


def _describe(path: Path) -> str:
    """Enough to notice a cut, a later write or a lost end, without reading the file."""
    return f"{(file := LocalFile.at(path)).size} {path.stat().st_mtime_ns} {file.sample()}"
