"""The rows of a loaded `Dataset` in a temporary file, so that they take the same route as any other file."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePath
from typing import Any

import msgspec

from ...folders.files import LocalFile
from ...trace.problems import UsageError
from .origin import noted_origin
from .sample import SAMPLE_NOTICE

_BATCH_ROWS = 100


class SavedDataset:
    """A `Dataset` or a stream, read once. The temporary folder goes with this object."""

    def __init__(self, dataset: Any, settle: Callable[[dict[str, Any]], None]) -> None:
        """`settle` is given each row, and may change it."""
        self.origin = noted_origin(dataset.info)
        self.is_invented = SAMPLE_NOTICE in (dataset.info.description or "")
        self.has_all_scenarios = _has_all_scenarios(dataset)
        """True only where it is sure that the rows name every scenario of the source that they were loaded from."""
        self.image_files: dict[str, Path] = {}
        """The file behind each image path, where the dataset has its images attached."""
        self.embedded_images: dict[str, Path] = {}
        """The same for images whose bytes are in the dataset, as after `save_to_disk`. These files are temporary."""
        self._folder = Path(tempfile.mkdtemp(prefix="mmts-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        if dataset.column_names is not None:
            _check_columns(dataset.column_names)
        encoder = msgspec.json.Encoder(enc_hook=str)
        with (self._folder / "rows.jsonl").open("wb") as stream:
            for row in _rows(dataset):
                _check_columns(row)  # a stream may not know its columns
                if "image" in row:  # otherwise `images` is not attached, but holds the paths, as in an exported row
                    self._note_images(row["image"] or [], row.pop("images", None) or [])
                settle(row)
                row.setdefault("extra", None)  # by this key the reader knows a row of ours
                stream.write(encoder.encode(row) + b"\n")
        self.file = LocalFile.at(self._folder / "rows.jsonl", "the Dataset")

    def _note_images(self, paths: list[str], images: list[Any]) -> None:
        for path, image in zip(paths, images, strict=False):
            if path in self.image_files or path in self.embedded_images:
                continue
            cell = _image_cell(image)
            if cell.get("bytes"):
                suffix = PurePath(cell["path"]).suffix if cell.get("path") else ".png"
                file = self.embedded_images[path] = self._folder / f"{len(self.embedded_images)}{suffix}"
                file.write_bytes(cell["bytes"])
            elif cell.get("path") and Path(cell["path"]).is_file():
                self.image_files[path] = Path(cell["path"])


def _rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """Yield the rows as plain values, and decode no image if that can be helped."""
    import datasets  # slow to import, but whoever has a dataset has done it

    if isinstance(dataset, datasets.Dataset):
        for table in dataset.with_format("arrow").iter(_BATCH_ROWS):
            yield from table.to_pylist()
        return
    # A stream that was filtered or mapped cannot give Arrow, because the user's functions expect plain rows.
    stream = dataset.with_format(None)
    yield from map(dict, stream if stream.features is None else stream.decode(False))


def _image_cell(image: Any) -> dict[str, Any]:
    """Return an image as `datasets` stores it: its `path`, its `bytes`, or both."""
    import datasets

    if hasattr(image, "convert"):  # a stream decoded it
        image = datasets.Image().encode_example(image)
    return image if isinstance(image, dict) else {}


def _check_columns(columns: Collection[str]) -> None:
    for name in ("conversations", "step"):
        if name not in columns:
            raise UsageError(f"The Dataset has no column {name!r}. Give the rows of a full or per_step config.")


def _has_all_scenarios(dataset: Any) -> bool:
    """Say whether it is a config of all models, with as many rows as were loaded. Of a stream, that is unknown."""
    splits = dataset.info.splits or {}
    if dataset.info.config_name not in ("full", "per_step") or "train" not in splits or not hasattr(dataset, "__len__"):
        return False
    names_scenarios = "scenario" in dataset.column_names or "meta" in dataset.column_names
    return names_scenarios and len(dataset) == splits["train"].num_examples
