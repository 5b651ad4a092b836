"""The rows of a loaded `Dataset` in a temporary file, so that they take the same route as any other file."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import msgspec

from ..problems import UsageError
from .files import LocalFile
from .sample import SAMPLE_NOTICE

_BATCH_ROWS = 100


class SavedDataset:
    def __init__(self, dataset: Any) -> None:
        columns = dataset.column_names
        if columns is not None and (missing := [name for name in ("conversations", "step") if name not in columns]):
            raise UsageError(f"The Dataset has no column {missing[0]!r}. Give the rows of a full or per_step config.")
        self.is_invented = SAMPLE_NOTICE in (dataset.info.description or "")
        self.image_files: dict[str, Path] = {}
        """The file behind each image path, where the dataset has its images attached."""
        folder = Path(tempfile.mkdtemp(prefix="mmts-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        encoder = msgspec.json.Encoder(enc_hook=str)
        with (folder / "rows.jsonl").open("wb") as stream:
            for table in dataset.with_format("arrow").iter(_BATCH_ROWS):  # as Arrow, no image is decoded
                stream.write(encoder.encode_lines(list(map(self._without_images, table.to_pylist()))))
        self.file = LocalFile.at(folder / "rows.jsonl", "the Dataset")

    def _without_images(self, row: dict[str, Any]) -> dict[str, Any]:
        for path, image in zip(row.get("image") or (), row.pop("images", None) or (), strict=False):
            if isinstance(image, dict) and image.get("path"):
                self.image_files[path] = Path(image["path"])
        return row
