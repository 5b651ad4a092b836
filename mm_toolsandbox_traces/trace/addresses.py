"""Read the two ways in which a record names an image: a path inside the image folder, or a data URL."""

import posixpath
import re
from base64 import b64decode

import xxhash

from .problems import RecordFault

# What comes before the data: data:image/png;base64, or data:image/jpeg;charset=utf-8;base64,
_DATA_URL_HEADER = r"(?i)data:image/([a-z]{3,4})(?:;[^;,]*)*;base64,"
_LONGEST_HEADER = 200
# The start of any URL: https:// or s3:// or data:
_URL = r"(?i)[a-z][a-z0-9+.-]{1,30}://|data:"
# A drive of Windows: C:
_DRIVE = r"[A-Za-z]:"


def embedded_image(address: str) -> tuple[str, bytes] | None:
    """Return a file name made from the bytes of a data URL, and the bytes. None if it is no sound data URL."""
    header = re.match(_DATA_URL_HEADER, address[:_LONGEST_HEADER])
    if not header:
        return None
    without_spaces = "".join(address[header.end() :].split())
    try:
        data = b64decode(without_spaces, validate=True)
    except ValueError:
        return None
    suffix = header[1].lower().replace("jpeg", "jpg")
    return f"{xxhash.xxh3_128_hexdigest(data)}.{suffix}", data


def shown_address(address: str) -> str:
    """Return a path as it is, and a short name for a data URL."""
    embedded = embedded_image(address)
    if embedded is None:
        return address
    name, _ = embedded
    return f"(embedded)/{name}"


def address_fault(address: str) -> str | None:
    """Return why no image can be read from the address, or None if one can."""
    if embedded_image(address):
        return None
    try:
        relative_path(address)
    except RecordFault as fault:
        return fault.message
    return None


def relative_path(path: str) -> str:
    """Return the path with forward slashes and no leading one. Raises `RecordFault` if it could lead elsewhere."""
    relative = posixpath.normpath(path.replace("\\", "/").lstrip("/"))
    first_folder, _, _ = relative.partition("/")
    if re.match(_URL, path):
        reason = "is a URL, and URLs are never fetched"
    elif re.match(_DRIVE, relative) or first_folder == "..":
        reason = "leads out of the image folder"
    elif "\0" in relative or relative == ".":
        reason = "names no file"
    else:
        return relative
    raise RecordFault(f"The image path {path[:200]!r} {reason}. Put the file in that folder and give its path there.")
