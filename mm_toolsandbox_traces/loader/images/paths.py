"""From the image paths of records to files that are there, readable and of the size asked for."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...folders.files import FileState, file_state
from ...trace.addresses import relative_path
from ...trace.problems import Problem, RecordFault, TraceError, UsageError
from ..sources.source import Source
from .copies import copies_folder, opaque_file, smaller_copy
from .fileless import FilelessImages
from .folders import ImageFolders
from .image_file import check_image

_THREADS = 4  # each may hold an image at the pixel limit


class _Ready(NamedTuple):
    original: Path
    shown: Path
    states: list[FileState | None]
    """Of the two files, when they were checked."""


class ImageFiles:
    """Finds, checks and shrinks each image once."""

    def __init__(self, folders: ImageFolders, max_side: int | None = None, *, for_model: bool = False) -> None:
        """With `for_model`, an image with transparent pixels is laid on white, as a server does."""
        if max_side is not None and (type(max_side) is not int or max_side < 1):
            raise UsageError(f"max_image_side cannot be {max_side!r}. Give a number of pixels, such as 1024.")
        self.folders = folders
        self._for_model = for_model
        self._copies = None if max_side is None else (max_side, copies_folder(folders.cache_dir))
        self._ready: dict[str, _Ready] = {}

    def files(self, paths: Iterable[str]) -> list[Path]:
        """Return the file to show for each path. One `TraceError` reports all that are missing or unreadable."""
        paths = list(paths)
        originals = self._find([path for path in dict.fromkeys(paths) if not self._is_ready(path)])
        if originals:
            self._prepare_all(originals)
        return [self._ready[path].shown for path in paths]

    def _is_ready(self, path: str) -> bool:
        """A stream asks again on each pass, and either file may have changed since the last."""
        ready = self._ready.get(path)
        return ready is not None and ready.states == [file_state(ready.original), file_state(ready.shown)]

    def _find(self, paths: list[str]) -> dict[str, Path]:
        """Return each path's original file, or raise `TraceError` for all that are refused or missing."""
        originals, missing, reasons = self.folders.look_up(paths)
        refused = [Problem("error", reason) for reason in reasons.values()]
        if missing:
            message = self.folders.missing_message(missing)
            if refused:
                message = f"{TraceError.of(*refused)}\n{message}"
            absent = [Problem("error", f"The image {path} is missing. Fetch it.") for path in missing]
            raise TraceError(message, refused + absent)
        if refused:
            raise TraceError.of(*refused)
        return originals

    def _prepare_all(self, originals: dict[str, Path]) -> None:
        problems = []
        with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
            for path, result in zip(originals, pool.map(self._prepare, originals.values()), strict=True):
                if isinstance(result, Problem):
                    problems.append(result)
                else:
                    self._ready[path] = result
        if problems:
            raise TraceError.of(*problems)

    def _prepare(self, original: Path) -> _Ready | Problem:
        """Make the smaller copy of an image or, if none is wanted, check the image itself."""
        state = file_state(original)
        shown = original
        try:
            if self._copies:
                shown = smaller_copy(original, *self._copies)
            else:
                check_image(original)
                if self._for_model:
                    shown = opaque_file(original, self.folders.cache_dir)
        except RecordFault as fault:
            return Problem("error", fault.message)
        return _Ready(original, shown, [state, file_state(shown)])


def open_image_files(
    image_dir: str | os.PathLike[str] | None,
    max_side: int | None,
    source_folder: Path | None = None,
    cache_dir: Path | None = None,
) -> ImageFiles | None:
    """Return what the arguments `image_dir` and `max_image_side` ask for, which without `image_dir` is nothing."""
    if image_dir is None:
        if max_side is not None:
            raise UsageError("max_image_side needs the images. Give image_dir (--image-dir) too.")
        return None
    return ImageFiles(ImageFolders.of(image_dir, source_folder, cache_dir=cache_dir), max_side)


class ImagePaths:
    """The path that an export writes for each image.

    With `image_dir` or `max_side`, every image must be there. Otherwise a missing one keeps its relative path.
    """

    def __init__(
        self,
        source: Source,
        image_dir: str | os.PathLike[str] | None,
        max_side: int | None,
        *,
        required: bool = False,
        skips: bool = False,
        look_in_source: bool = True,
        for_model: bool = True,
    ) -> None:
        """`required` asks for every image in any case. With `skips`, a missing one is the fault of its row alone."""
        folders = ImageFolders.of(image_dir, source.folder if look_in_source else None)
        if image_dir is None:
            folders = replace(folders, attached=source.dataset)
        self._are_required = required or image_dir is not None or max_side is not None
        self.files = ImageFiles(folders, max_side, for_model=for_model)
        self.fileless = FilelessImages(folders, is_complete=self._are_required)
        self.missing: set[str] = set()
        self._skips = skips
        self._written: dict[str, str] = {}

    def of(self, paths: list[str]) -> list[str]:
        """Return what to write for each path. Raises `TraceError` if one is refused, or its image is damaged."""
        new = [path for path in dict.fromkeys(paths) if path not in self._written]
        if new:
            self._look_up(new)
        return [self._written[path] for path in paths]

    def check(self) -> None:
        """Report all the missing images at once, if they are required."""
        missing = self.missing.union([] if self._skips else self.fileless.doubtful())
        if missing and self._are_required:
            raise TraceError(self.files.folders.missing_message(missing))

    def _look_up(self, paths: list[str]) -> None:
        found, missing, refused = self.files.folders.look_up(paths)
        if refused:
            raise TraceError(next(iter(refused.values())))
        absent = {path: relative_path(path) for path in missing}
        if absent and self._are_required and self._skips:
            raise TraceError(f"The image {next(iter(absent))} is missing. Fetch it.")
        self._written |= zip(found, map(str, self.files.files(found)), strict=True)
        self._written |= absent
        self.missing.update(absent)
