"""The file that an export points to for each image. No image is copied into it."""

import os
from dataclasses import replace

from ..problems import RecordFault, TraceError
from ..reading.addresses import relative_path
from ..sources.source import Source
from .files import ImageFiles, open_image_files
from .folders import ImageFolders


class ImagePaths:
    """With `image_dir`, every image must be there. Without, one that the source lacks keeps its relative path."""

    def __init__(
        self,
        source: Source,
        image_dir: str | os.PathLike[str] | None,
        max_side: int | None,
        *,
        required: bool = False,
        skips: bool = False,
        look_in_source: bool = True,
    ) -> None:
        """`required` asks for every image in any case. With `skips`, a missing one is the fault of its row alone."""
        given = open_image_files(image_dir, max_side, source.folder)
        own = ImageFolders.of(None, source.folder if look_in_source else None)
        self.files = given or ImageFiles(replace(own, known=source.dataset.image_files if source.dataset else {}))
        self._are_required, self._skips = required or given is not None, skips
        self._written: dict[str, str] = {}
        self.missing: set[str] = set()

    def of(self, paths: list[str]) -> list[str]:
        """Raises `TraceError` for a path that is refused or an image that is damaged."""
        try:
            new = [path for path in dict.fromkeys(paths) if path not in self._written]
            found = [path for path in new if self.files.folders.find(path)]
            absent = {path: relative_path(path) for path in new if path not in found}
        except RecordFault as fault:
            raise TraceError(fault.message) from None
        if absent and self._are_required and self._skips:
            raise TraceError(f"The image {next(iter(absent))} is missing. Fetch it.")
        self._written |= absent | dict(zip(found, map(str, self.files.files(found)), strict=True))
        self.missing.update(absent)
        return [self._written[path] for path in paths]

    def check(self) -> None:
        """Report all the missing images at once, if they are required."""
        if self.missing and self._are_required:
            raise TraceError(self.files.folders.missing_message(self.missing))
