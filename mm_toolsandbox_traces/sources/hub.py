"""The files of a Hub dataset repo, all at one commit.

The Hub client and its HTTP library are slow to import, and a local source needs neither. So each function here imports
what it uses of them.
"""

import io
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import msgspec
import xxhash

from ..problems import UsageError, warn
from .files import File, LocalFile, write_whole
from .hubcalls import HubUnreachable, call_hub, is_offline

TIMEOUT = 30
"""In seconds, for each request."""
_FIRST_BLOCK = 64 << 10
_LARGEST_BLOCK = 8 << 20
_PARTIAL_CONTENT = 206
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
        """Read the cached copy if there is one, and otherwise the Hub's, a range at a time."""
        from huggingface_hub import try_to_load_from_cache  # slow to import

        cached = try_to_load_from_cache(self.repo_id, self.name, self.cache_dir, self.commit, "dataset")
        if isinstance(cached, str):
            return Path(cached).open("rb")
        return io.BufferedReader(_RangeStream(self))

    def fetch(self) -> LocalFile:
        """Return the cached copy, after a download if there is none."""
        from huggingface_hub import hf_hub_download  # slow to import

        def download() -> str:
            options: dict[str, Any] = {"revision": self.commit, "token": self.token, "cache_dir": self.cache_dir}
            return str(hf_hub_download(self.repo_id, self.name, repo_type="dataset", **options))

        return LocalFile.at(Path(call_hub(download, self.repo_id)), self.name)

    def read_range(self, start: int, end: int) -> bytes:
        """Download the bytes from `start` up to, but without, `end`."""
        from huggingface_hub import get_session, hf_hub_url  # slow to import
        from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined,unused-ignore]

        def download() -> bytes:
            url = hf_hub_url(self.repo_id, self.name, repo_type="dataset", revision=self.commit)
            headers = build_hf_headers(token=self.token)
            headers |= {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
            response = get_session().get(url, headers=headers, timeout=TIMEOUT)
            hf_raise_for_status(response)
            data: bytes = response.content
            if response.status_code != _PARTIAL_CONTENT:  # the server sent the whole file
                data = data[start:end]
            if len(data) != end - start:
                raise ConnectionError
            return data

        return call_hub(download, self.repo_id)


class _RangeStream(io.RawIOBase):
    """Reads a `HubFile` in blocks: a small one first, so that the first row comes soon, and then larger ones."""

    def __init__(self, file: HubFile) -> None:
        self._file = file
        self._position = 0
        self._block = b""
        self._block_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._file.size:
            return 0
        if not self._block_start <= self._position < self._block_end:
            self._download_block(at_least=len(buffer))
        offset = self._position - self._block_start
        data = self._block[offset : offset + len(buffer)]
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)

    @property
    def _block_end(self) -> int:
        return self._block_start + len(self._block)

    def _download_block(self, at_least: int) -> None:
        """Download a block from the position on. It is twice as long as the last one if it follows that directly."""
        length = max(at_least, _FIRST_BLOCK)
        if self._position == self._block_end:
            doubled = min(2 * len(self._block), _LARGEST_BLOCK)
            length = max(length, doubled)
        end = min(self._position + length, self._file.size)
        self._block = self._file.read_range(self._position, end)
        self._block_start = self._position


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
    from huggingface_hub import constants  # slow to import

    digest = xxhash.xxh3_128_hexdigest(repr((repo_id, revision or "main")).encode())
    return Path(cache or constants.HF_HUB_CACHE, ".mm_toolsandbox_traces", f"{digest}.json")


def _ask_for_listing(repo_id: str, revision: str | None, token: str | bool | None) -> _Listing:
    from huggingface_hub import DatasetInfo, HfApi  # slow to import

    def ask() -> DatasetInfo:
        return HfApi(token=token).dataset_info(repo_id, revision=revision, files_metadata=True, timeout=TIMEOUT)

    info = call_hub(ask, repo_id, revision)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    return _Listing(str(info.sha), sizes, info.gated or False)


def _saved_listing(path: Path) -> _Listing | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Listing)
    except (OSError, ValueError):
        return None


def _listing_of_download(repo_id: str, revision: str | None, cache: str | None) -> _Listing | None:
    """List what the cache holds of a repo that we never listed, since it may have come by `hf download`."""
    from huggingface_hub import snapshot_download  # slow to import

    with suppress(OSError, ValueError):
        options: dict[str, Any] = {"revision": revision, "cache_dir": cache, "local_files_only": True}
        folder = Path(snapshot_download(repo_id, repo_type="dataset", **options))
        warn(f"Only the cached files of {repo_id} are known, and it may have more. Load it once online.")
        files = [path for path in folder.rglob("*") if path.is_file()]
        sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
        return _Listing(commit=folder.name, sizes=sizes)
    return None
