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
    """Tell whether the rows of a config name images."""
    return config not in (*TABLE_CONFIGS, "calls")


def attach(dataset: Any, image_files: ImageFiles | None) -> Any:
    """Add `images` to a dataset, or to each in a dict, list or tuple of them. Without image files, add nothing."""
    if image_files is None:
        return dataset
    if isinstance(dataset, dict):
        return type(dataset)({split: attach(each, image_files) for split, each in dataset.items()})
    if isinstance(dataset, list | tuple):
        return type(dataset)(attach(each, image_files) for each in dataset)
    if dataset.column_names is not None:  # a stream may not know its columns
        _check_columns(dataset.column_names)
    if isinstance(dataset, datasets.IterableDataset):
        return _attach_to_stream(dataset, image_files)
    return _attach_to_table(dataset, image_files)


def _check_columns(names: list[str]) -> None:
    if "image" not in names:
        raise UsageError(f"There is no column 'image' among {names}. Rename the one with paths.")
    if "images" in names:
        raise UsageError("There is a column 'images' already. Drop it first: remove_columns('images').")


def _attach_to_table(dataset: Any, image_files: ImageFiles) -> Any:
    """Add `images` to a `Dataset`. The files of all rows are looked up at once."""
    cells = dataset.with_format("arrow", columns=["image"])[:]["image"].to_pylist()
    paths_by_row = [_paths(cell) for cell in cells]
    files = iter(image_files.files(path for paths in paths_by_row for path in paths))
    column = [[{"bytes": None, "path": str(next(files))} for _ in paths] for paths in paths_by_row]
    return dataset.add_column("images", column, feature=[datasets.Image()])


def _attach_to_stream(stream: Any, image_files: ImageFiles) -> Any:
    if stream.features is not None and can_decode_late():
        return _with_image_feature(stream, _ImageFinder(image_files))
    return stream.map(_ImageFinder(image_files, decode=True))


@cache
def can_decode_late() -> bool:
    """Try whether a stream may leave the decoding to `datasets`. In 3.6 and 4.0, a `filter` then gives no images."""
    stream = datasets.Dataset.from_dict({"id": [0]}).to_iterable_dataset()
    stream = _with_image_feature(stream, lambda _: {"images": [Image.new("L", (1, 1))]})
    return all(isinstance(row["images"][0], Image.Image) for row in stream.filter(lambda _: True))


def _with_image_feature(stream: Any, add_images: Callable[[Any], Any]) -> Any:
    """Map `add_images` over a stream, and declare the new column as images.

    It takes a cast, because `map(features=...)` tells `datasets` that the images are decoded already.
    """
    features = datasets.Features({**stream.features, "images": [datasets.Image()]})
    return stream.map(add_images).cast(features)


@dataclass
class _ImageFinder:
    """Gives the images of a streamed row. It is a class, not a closure, so that spawned workers can unpickle it."""

    image_files: ImageFiles
    decode: bool = False

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        files = self.image_files.files(_paths(row["image"]))
        images = [{"bytes": None, "path": str(file)} for file in files]
        if self.decode:
            images = list(map(datasets.Image().decode_example, images))
        return {"images": images}


def _paths(cell: Any) -> list[str]:
    """Return the paths in a cell of the column `image`, which holds none, one or a list."""
    if cell is None:
        return []
    paths = [cell] if isinstance(cell, str | dict) else list(cell)
    if not all(isinstance(path, str) for path in paths):
        raise UsageError(f"The column 'image' holds {str(cell)[:80]}, not paths. Load it as text.")
    return [str(path) for path in paths]
