"""Open a text file as UTF-8 bytes, however it was compressed or encoded."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from ...trace.problems import RecordFault

HEAD_BYTES = 32
"""How much of the start of a file it takes to tell its format."""
_RECODED_BLOCK = 1 << 20
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"version https://git-lfs": "This is a Git LFS pointer, not the data. Run `git lfs pull` in its checkout.",
    b"PK\x03\x04": "This is a ZIP archive or a spreadsheet workbook. Unpack it, or save it as CSV or JSON.",
    b"PAR1": "This is a Parquet file. Give it by itself, under a name that ends in .parquet.",
    b"\x28\xb5\x2f\xfd": "This file is compressed with zstd. Unpack it, or use gzip.",
    b"<!doctype html": "This is a web page, not the data. Download the raw file.",
}
"""What to tell the user, by the bytes that a file starts with."""


def foreign_format(head: bytes) -> str | None:
    """Return what to tell the user about a file that starts with `head`, if it is no JSON or CSV."""
    start = head[:HEAD_BYTES].lower()
    for signature, advice in _NOT_TEXT.items():
        if start.startswith(signature.lower()):
            return advice
    return None


def is_plain_utf8(head: bytes) -> bool:
    """Tell whether a file that starts with `head` is uncompressed UTF-8, with or without a BOM."""
    return not head.startswith(_GZIP) and json.detect_encoding(head).startswith("utf-8")


@contextmanager
def as_utf8(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Give the stream's text as UTF-8, without its BOM. Damage met while reading it raises `RecordFault`."""
    try:
        if _peek(stream).startswith(_GZIP):
            stream = cast(IO[bytes], gzip.GzipFile(fileobj=stream))
        head = _peek(stream)
        advice = foreign_format(head)
        if advice:
            raise RecordFault(advice)
        if not is_plain_utf8(head):
            stream = io.BufferedReader(_Recoded(stream, json.detect_encoding(head)), _RECODED_BLOCK)
        elif head.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        yield stream
    except GeneratorExit:  # Python may be exiting, with the names below already gone
        raise
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise RecordFault("The gzip data is cut off or damaged from here on. Fetch the file again.") from None
    except UnicodeError:
        raise RecordFault("The file starts like UTF-16 or UTF-32 but is not. Save it as UTF-8.") from None


def read_utf8(stream: IO[bytes], limit: int) -> bytes:
    """Read a whole text file of at most `limit` bytes. Raises `RecordFault`."""
    with as_utf8(stream) as text:
        data = text.read(limit + 1)
    if len(data) > limit:
        raise RecordFault(f"The file is over {limit >> 20} MiB, past the limit. Shorten or remove it.")
    return data


def _peek(stream: IO[bytes]) -> bytes:
    """Return the first bytes of a stream that is at its start, and go back there."""
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    return head


class _Recoded(io.RawIOBase):
    """Reads a stream in another encoding as UTF-8."""

    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
        self._ready = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._ready.readinto(buffer)
        while not count:
            data = self._stream.read(_RECODED_BLOCK)
            text = self._decoder.decode(data, final=not data)
            self._ready = io.BytesIO(text.encode(errors="surrogatepass"))
            if not data:
                break
            count = self._ready.readinto(buffer)
        return count
