"""Open an image file, or say what is wrong with it."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ...trace.problems import RecordFault
from ..sources.encoding import HEAD_BYTES, foreign_format

if TYPE_CHECKING:
    from PIL import Image

MAX_PIXELS = 80_000_000
_TOO_LARGE = f"has over {MAX_PIXELS:,} pixels, past the limit. Scale it down."
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82", "WEBP": b""}
"""The last bytes of a whole file. WebP needs none, because Pillow finds a cut-off WebP file as it opens it."""
_LONGEST_ENDING = max(len(ending) for ending in _ENDINGS.values())


@contextmanager
def open_image(path: Path) -> Iterator["Image.Image"]:
    """Open an image for the block.

    Raises `RecordFault` if the file is too large, or if opening it or decoding it in the block fails.
    """
    from PIL import Image  # slow to import

    with path.open("rb") as stream:
        try:
            yield _open_within_limit(stream)
        except Image.DecompressionBombError:
            raise RecordFault(f"The image {path} {_TOO_LARGE}") from None
        except (OSError, ValueError, SyntaxError, EOFError):
            stream.seek(0)
            head = stream.read(HEAD_BYTES)
            advice = foreign_format(head) or "It is cut off, damaged, or not an image. Fetch it again."
            raise RecordFault(f"The image {path} cannot be read. {advice}") from None


def upright_image(path: Path) -> "Image.Image":
    """Decode an image that was checked before, with its EXIF rotation applied."""
    from PIL import ImageOps  # slow to import

    with open_image(path) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def image_size(path: Path) -> tuple[int, int]:
    """Read the width and the height of an image that was checked before."""
    with open_image(path) as image:
        return image.size


def check_image(path: Path, *, decode: bool = False) -> None:
    """Raise `RecordFault` if the file is no sound image.

    Unless `decode` is set, it decodes only a file that does not end as its format should.
    """
    tail = _last_bytes(path, _LONGEST_ENDING)
    with open_image(path) as image:
        ending = _ENDINGS.get(image.format or "")
        looks_whole = ending is not None and tail.endswith(ending)
        if decode or not looks_whole:
            image.load()


def _open_within_limit(stream: IO[bytes]) -> "Image.Image":
    """Open an image under our own limit on its size, in place of Pillow's warning."""
    from PIL import Image

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        Image.init()
        formats = [name for name in Image.ID if name != "EPS"]  # Pillow would hand PostScript to another program
        image = Image.open(stream, formats=formats)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _last_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - count))
        return stream.read()
