"""Add the column `images` to a dataset."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import datasets
from PIL import Image

from ..images.folders import ImageFolders
from ..images.paths import ImageFiles
from ..problems import UsageError
from ..sources.configs import TABLE_CONFIGS
from .cache import cache_root


def attach_images(
    dataset: Any,
    image_dir: str | os.PathLike[str],
    *,
    max_image_side: int | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Any:
    """Add `images`, the images named in the column `image`, to a dataset that was loaded any other way.

    It takes a `Dataset`, an `IterableDataset` or a dict of either, and returns the same kind. The other arguments are
    those of `load_dataset`.
    """
    return attach(dataset, ImageFiles(ImageFolders.of(image_dir, cache_dir=cache_root(cache_dir)), max_image_side))


def has_images(config: str) -> bool:
    return config not in (*TABLE_CONFIGS, "calls")


def attach(dataset: Any, image_files: ImageFiles | None) -> Any:
    if image_files is None:
        return dataset
    if isinstance(dataset, dict):
        return type(dataset)({split: attach(each, image_files) for split, each in dataset.items()})
    if isinstance(dataset, list | tuple):
        return type(dataset)(attach(each, image_files) for each in dataset)
    if dataset.column_names is not None:
        if "image" not in dataset.column_names:
            raise UsageError(f"There is no column 'image' among {dataset.column_names}. Rename the one with paths.")
        if "images" in dataset.column_names:
            raise UsageError("There is a column 'images' already. Drop it first: remove_columns('images').")
    if isinstance(dataset, datasets.IterableDataset):
        if dataset.features is not None and can_decode_late():
            return _with_image_feature(dataset, _Finder(image_files))
        return dataset.map(_Finder(image_files, decode=True))
    rows = [_paths(cell) for cell in dataset.with_format("arrow", columns=["image"])[:]["image"].to_pylist()]
    files = iter(image_files.files(path for row in rows for path in row))
    column = [[{"bytes": None, "path": str(next(files))} for _ in row] for row in rows]
    return dataset.add_column("images", column, feature=[datasets.Image()])


@cache
def can_decode_late() -> bool:
    """Whether a stream may leave the decoding to `datasets`. In 3.6 and 4.0, a `filter` would then give no images."""
    stream = datasets.Dataset.from_dict({"id": [0]}).to_iterable_dataset()
    stream = _with_image_feature(stream, lambda _: {"images": [Image.new("L", (1, 1))]})
    return all(isinstance(row["images"][0], Image.Image) for row in stream.filter(lambda _: True))


def _with_image_feature(stream: Any, add_images: Callable[[Any], Any]) -> Any:
    """A cast, because `map(features=...)` tells `datasets` that the images are decoded already."""
    return stream.map(add_images).cast(datasets.Features({**stream.features, "images": [datasets.Image()]}))


@dataclass
class _Finder:
    """A class, not a closure, so that spawned workers can unpickle it."""

    image_files: ImageFiles
    decode: bool = False

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        images = [{"bytes": None, "path": str(file)} for file in self.image_files.files(_paths(row["image"]))]
        return {"images": list(map(datasets.Image().decode_example, images)) if self.decode else images}


def _paths(cell: Any) -> list[str]:
    paths = [] if cell is None else [cell] if isinstance(cell, str | dict) else list(cell)
    if not all(isinstance(path, str) for path in paths):
        raise UsageError(f"The column 'image' holds {str(cell)[:80]}, not paths. Load it as text.")
    return [str(path) for path in paths]
