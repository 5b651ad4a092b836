"""Smaller copies of images, made the way the benchmark made what its agents saw, and kept."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from ..sources.files import LocalFile, holds, write_whole
from .image_file import open_image

if TYPE_CHECKING:
    from PIL import Image

_STORED_SIDE = 2048
"""The longest side of an image as the benchmark stores it."""
_QUALITY = 85
_16_TO_8_BITS = 257  # 65535 / 255
_RECIPE = 1  # part of each copy's name: raise it when `shrink` changes


def copies_folder(cache_dir: Path | None) -> Path:
    """Return the folder for the copies: in `cache_dir`, or else among the Hub client's cached assets."""
    if cache_dir is not None:
        return cache_dir.resolve() / "mm_toolsandbox_traces_images"
    from huggingface_hub import cached_assets_path  # slow to import

    return Path(cached_assets_path("mm_toolsandbox_traces", subfolder="images"))


def cached_copy(original: Path, max_side: int, folder: Path) -> Path:
    """Return the path of a smaller copy in `folder`, and make it if need be.

    The copy is named after the original's bytes, so it is never stale, and it appears in one move. Its own hash is
    kept beside it, and a copy that does not match it is made again.
    """
    copy = folder / f"{LocalFile.at(original).digest()}-{max_side}-{_RECIPE}.jpg"
    checksum = copy.with_suffix(".xxh128")
    is_sound = copy.is_file() and holds(checksum, xxhash.xxh3_128_digest(copy.read_bytes()))
    if not is_sound:
        data = shrink(original, max_side)
        write_whole(copy, data)
        write_whole(checksum, xxhash.xxh3_128_digest(data))
    return copy


def shrink(original: Path, max_side: int) -> bytes:
    """Return a JPEG after the benchmark's two stages: one as it stores an image, one as it shows it."""
    stored = _as_stored(original, max(_STORED_SIDE, max_side))
    return _as_shown(stored, max_side)


def _as_stored(original: Path, max_side: int) -> bytes:
    """Return the image as an upright JPEG in RGB, with no side over `max_side`."""
    from PIL import Image, ImageOps  # slow to import

    with open_image(original) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):  # converting it as it is would clip nearly every value to white
            image = image.convert("I").point(lambda value: value / _16_TO_8_BITS).convert("L")
        image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
        image.info.pop("transparency", None)
        return _jpeg(image.convert("RGB"))


def _as_shown(stored: bytes, max_side: int) -> bytes:
    """Scale a stored JPEG down to `max_side`, if it is larger."""
    from PIL import Image

    with Image.open(io.BytesIO(stored)) as image:
        longest = max(image.size)
        if longest <= max_side:
            return stored
        width = max(1, image.width * max_side // longest)
        height = max(1, image.height * max_side // longest)
        return _jpeg(image.resize((width, height), Image.Resampling.LANCZOS))


def _jpeg(image: "Image.Image") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_QUALITY)
    return buffer.getvalue()
