"""Copies of images for a model, which are kept: smaller ones as the benchmark made them, and opaque ones."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from ...folders.files import LocalFile, holds, write_whole
from .image_file import open_image

if TYPE_CHECKING:
    from PIL import Image

_STORED_SIDE = 2048
"""The longest side of an image as the benchmark stores it."""
_QUALITY = 85
_16_TO_8_BITS = 257  # 65535 / 255
_RECIPE = 2  # part of each copy's name: raise it when the making of a copy changes


def copies_folder(cache_dir: Path | None) -> Path:
    """Return the folder for the copies: in `cache_dir`, or else among the Hub client's cached assets."""
    if cache_dir is not None:
        return cache_dir.resolve() / "mm_toolsandbox_traces_images"
    from huggingface_hub import cached_assets_path  # slow to import

    return Path(cached_assets_path("mm_toolsandbox_traces", subfolder="images"))


def smaller_copy(original: Path, max_side: int, folder: Path) -> Path:
    """Return the path of a smaller copy in `folder`, and make it if need be. Such a copy is not shrunk again."""
    suffix = f"{max_side}-{_RECIPE}.jpg"
    if original.name.endswith(f"-{suffix}") and original.with_suffix(".xxh128").is_file():
        return original
    return _cached(original, suffix, folder, lambda: shrink(original, max_side))


def opaque_file(original: Path, cache_dir: Path | None) -> Path:
    """Return the image itself or, if it has transparent pixels, a copy in which they are laid on white."""
    with open_image(original) as image:
        if not _has_transparent_pixels(image):
            return original
        return _cached(original, f"white-{_RECIPE}.png", copies_folder(cache_dir), lambda: _opaque_png(image))


def on_white(image: "Image.Image") -> "Image.Image":
    """Return the image in RGB as vLLM makes it. Just dropping its alpha channel would often turn it black."""
    from PIL import Image  # slow to import

    if not image.has_transparency_data:
        return image.convert("RGB")
    with_alpha = image.convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(with_alpha, mask=with_alpha)
    return white


def _has_transparent_pixels(image: "Image.Image") -> bool:
    return image.has_transparency_data and any(image.convert("RGBA").getchannel("A").histogram()[:-1])


def _opaque_png(image: "Image.Image") -> bytes:
    from PIL import ImageOps

    buffer = io.BytesIO()
    on_white(ImageOps.exif_transpose(image)).save(buffer, "PNG")
    return buffer.getvalue()


def _cached(original: Path, suffix: str, folder: Path, make: Callable[[], bytes]) -> Path:
    """Return the path of a copy in `folder`. `make` is called only if it is not there.

    The copy is named after the original's bytes, so it is never stale, and it appears in one move. Its own hash is
    kept beside it, and a copy that does not match it is made again.
    """
    copy = folder / f"{LocalFile.at(original).digest()}-{suffix}"
    checksum = copy.with_suffix(".xxh128")
    is_sound = copy.is_file() and holds(checksum, xxhash.xxh3_128_digest(copy.read_bytes()))
    if not is_sound:
        data = make()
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
        if _has_transparent_pixels(image):
            image = on_white(image)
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
