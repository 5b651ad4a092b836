"""Find the file behind an image path of a record, and never outside the given folders."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...folders.files import LocalFile, holds, write_whole
from ...trace.addresses import embedded_image, relative_path, shown_address
from ...trace.problems import RecordFault, UsageError, counted
from ..sources.dataset import SavedDataset
from .copies import copies_folder

HOW_TO_GET = (
    "The images are not part of the traces. Run `download_images.py` in a checkout of MM-ToolSandbox, and give "
    "its data/ folder as image_dir (--image-dir)."
)


class Lookup(NamedTuple):
    """What became of some paths."""

    found: dict[str, Path]
    missing: list[str]
    refused: dict[str, str]
    """With the reason, such as that the path leaves its folder."""


@dataclass(frozen=True)
class ImageFolders:
    """The places in which images are looked for."""

    roots: tuple[Path, ...]
    """Tried in order."""
    attached: SavedDataset | None = None
    """A loaded `Dataset`, whose own images come first."""
    cache_dir: Path | None = None
    """Where images that are written out are kept. None for the Hugging Face assets cache."""

    @classmethod
    def of(
        cls, image_dir: str | os.PathLike[str] | None, *source_folders: Path | None, cache_dir: Path | None = None
    ) -> "ImageFolders":
        """Search `image_dir`, its `data/`, then each source's own `images/`."""
        roots = [folder / "images" for folder in source_folders if folder is not None]
        if image_dir is not None:
            root = Path(image_dir).expanduser()
            if not os.fspath(image_dir) or not root.is_dir():
                raise UsageError(f"Cannot find the image folder {os.fspath(image_dir)!r}. {HOW_TO_GET}")
            roots = [root.resolve(), root.resolve() / "data", *roots]
        return cls(tuple(dict.fromkeys(roots)), cache_dir=cache_dir)

    def look_up(self, paths: Iterable[str]) -> Lookup:
        """Find the file behind each distinct path."""
        lookup = Lookup({}, [], {})
        for path in dict.fromkeys(paths):
            try:
                file = self._find(path)
            except RecordFault as fault:
                lookup.refused[path] = fault.message
                continue
            if file is None:
                lookup.missing.append(path)
            else:
                lookup.found[path] = file
        return lookup

    def _find(self, path: str) -> Path | None:
        """Return the file, or None if it is missing. Raises `RecordFault` if the path is refused."""
        if self.attached and path in self.attached.image_files:
            return self.attached.image_files[path]
        if self.attached and path in self.attached.embedded_images:
            temporary = self.attached.embedded_images[path]
            return self._cached(LocalFile.at(temporary).digest() + temporary.suffix, temporary.read_bytes())
        embedded = embedded_image(path)
        if embedded:
            return self._cached(*embedded)
        relative = relative_path(path)
        # os.path.isfile, unlike Path.is_file, answers False for a name that is too long.
        return next((root / relative for root in self.roots if os.path.isfile(root / relative)), None)  # noqa: PTH113

    def missing_message(self, paths: Iterable[str]) -> str:
        """Say which images are missing, by the dataset that they come from, and how to get them."""
        groups = by_dataset(paths)
        total = counted(sum(map(len, groups.values())), "image")
        lines = [f"Cannot find {total} in {' or '.join(map(str, self.roots)) or 'the source'}:"]
        for name, group in groups.items():
            more = f" and {len(group) - 3:,} more" if len(group) > 3 else ""
            lines.append(f"  {name}: {len(group):,} missing: {', '.join(group[:3])}{more}")
        return "\n".join([*lines, HOW_TO_GET])

    def _cached(self, name: str, data: bytes) -> Path:
        """Give an image that has no file of its own a lasting one."""
        file = copies_folder(self.cache_dir) / name
        if not holds(file, data):
            write_whole(file, data)
        return file


def by_dataset(paths: Iterable[str]) -> dict[str, list[str]]:
    """Group the distinct paths by their first folder, which names the dataset that they come from."""
    groups: dict[str, list[str]] = {}
    for path in sorted(set(paths)):
        first, slash, _ = shown_address(path).replace("\\", "/").lstrip("/").partition("/")
        groups.setdefault(first if slash else "(top level)", []).append(path)
    return groups
