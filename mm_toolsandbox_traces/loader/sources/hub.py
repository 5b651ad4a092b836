"""The files of a Hub dataset repo, all at one commit."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import huggingface_hub as hub
import msgspec
import xxhash

from ...folders.files import File, LocalFile, write_whole
from ...trace.problems import UsageError, warn
from .hub_errors import HubUnreachable, calling_hub, is_offline

TIMEOUT = 30
"""In seconds, for each request."""
_BLOCK_BYTES = 512 << 10
_SHORT_HASH_LENGTH = 7


@dataclass(frozen=True)
class HubFile:
    """A `File` in a Hub repo."""

    name: str
    size: int
    repo_id: str
    commit: str
    cache_dir: str | None
    token: str | bool | None = field(repr=False)
    gated: str | bool = field(default=False, repr=False, compare=False)
    """The repo's setting: False, "auto" or "manual"."""

    def open(self) -> IO[bytes]:
        """Read the cached copy if there is one, and otherwise the Hub's, a block at a time."""
        cached = hub.try_to_load_from_cache(self.repo_id, self.name, self.cache_dir, self.commit, "dataset")
        if isinstance(cached, str):
            return Path(cached).open("rb")
        with calling_hub(self.repo_id):
            path = f"datasets/{self.repo_id}@{self.commit}/{self.name}"
            blocks = hub.HfFileSystem(token=self.token).open(path, "rb", block_size=_BLOCK_BYTES)
        return io.BufferedReader(blocks)  # the client's own `readline` takes no limit

    def fetch(self, *, again: bool = False) -> LocalFile:
        """Return the cached copy, after a download if there is none."""
        options: dict[str, Any] = {"revision": self.commit, "token": self.token, "cache_dir": self.cache_dir}
        with calling_hub(self.repo_id):
            path = hub.hf_hub_download(self.repo_id, self.name, repo_type="dataset", force_download=again, **options)
        return LocalFile.at(Path(path), self.name)


class _Listing(msgspec.Struct):
    """What a repo holds at one commit. It is saved in the cache, for use without the Hub."""

    commit: str
    sizes: dict[str, int]
    """By the name of each file."""
    gated: str | bool = False


def list_repo(
    repo_id: str, revision: str | None, token: str | bool | None, cache_dir: str | os.PathLike[str] | None
) -> tuple[str, list[File]]:
    """Return the commit that `revision` stands for, and its files. Without the Hub, the last listing serves."""
    cache = None if cache_dir is None else str(Path(cache_dir).expanduser())
    saved_at = _listing_path(repo_id, revision, cache)
    try:
        listing = _ask_for_listing(repo_id, revision, token)
    except HubUnreachable as error:
        cached = _saved_listing(saved_at) or _listing_of_download(repo_id, revision, cache)
        if cached is None:
            raise UsageError(f"There is no folder {repo_id} here, and no cached Hub repo. {error}") from None
        if not is_offline():
            warn(f"Using the cached commit {cached.commit[:_SHORT_HASH_LENGTH]}, which may be old. {error}")
        listing = cached
    else:
        with suppress(OSError):  # a read-only cache
            write_whole(saved_at, msgspec.json.encode(listing))
    files: list[File] = [
        HubFile(name, size, repo_id, listing.commit, cache, token, listing.gated)
        for name, size in listing.sizes.items()
    ]
    return listing.commit, files


def _listing_path(repo_id: str, revision: str | None, cache: str | None) -> Path:
    """Return where the listing of this revision is saved."""
    digest = xxhash.xxh3_128_hexdigest(repr((repo_id, revision or "main")).encode())
    return Path(cache or hub.constants.HF_HUB_CACHE, ".mm_toolsandbox_traces", f"{digest}.json")


def _ask_for_listing(repo_id: str, revision: str | None, token: str | bool | None) -> _Listing:
    with calling_hub(repo_id, revision):
        info = hub.HfApi(token=token).dataset_info(repo_id, revision=revision, files_metadata=True, timeout=TIMEOUT)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    return _Listing(str(info.sha), sizes, info.gated or False)


def _saved_listing(path: Path) -> _Listing | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Listing)
    except (OSError, ValueError):
        return None


def _listing_of_download(repo_id: str, revision: str | None, cache: str | None) -> _Listing | None:
    """List what the cache holds of a repo that we never listed, since it may have come by `hf download`."""
    with suppress(OSError, ValueError):
        options: dict[str, Any] = {"revision": revision, "cache_dir": cache, "local_files_only": True}
        folder = Path(hub.snapshot_download(repo_id, repo_type="dataset", **options))
        warn(f"Only the cached files of {repo_id} are known, and it may have more. Load it once online.")
        files = [path for path in folder.rglob("*") if path.is_file()]
        sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
        return _Listing(commit=folder.name, sizes=sizes)
    return None
