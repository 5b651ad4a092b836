"""The two ways in which a record names an image: a path inside the image folder, or a data URL."""

import posixpath
import re
from base64 import b64decode

import xxhash

from ..problems import RecordFault

_DATA_URL = r"(?i)data:image/([a-z]{3,4})(?:;[^;,]*)*;base64,"


def embedded_image(address: str) -> tuple[str, bytes] | None:
    """For a sound data URL, a file name made from its bytes, and the bytes."""
    if not (match := re.match(_DATA_URL, address[:200])):
        return None
    try:
        data = b64decode("".join(address[match.end() :].split()), validate=True)
    except ValueError:
        return None
    return f"{xxhash.xxh3_128_hexdigest(data)}.{match[1].lower().replace('jpeg', 'jpg')}", data


def shown_address(address: str) -> str:
    """A path as it is, and a short name for a data URL."""
    return f"(embedded)/{embedded[0]}" if (embedded := embedded_image(address)) else address


def address_fault(address: str) -> str | None:
    """Why no image can be read from the address, if none can."""
    try:
        embedded_image(address) or relative_path(address)
    except RecordFault as fault:
        return fault.message
    return None


def relative_path(path: str) -> str:
    """The path with forward slashes and no leading one. Raises `RecordFault` if it could lead elsewhere."""
    relative = posixpath.normpath(path.replace("\\", "/").lstrip("/"))
    if re.match(r"(?i)[a-z][a-z0-9+.-]{1,30}://|data:", path):
        reason = "is a URL, and URLs are never fetched"
    elif re.match(r"[A-Za-z]:", relative) or relative.partition("/")[0] == "..":
        reason = "leads out of the image folder"
    elif "\0" in relative or relative == ".":
        reason = "names no file"
    else:
        return relative
    raise RecordFault(f"The image path {path[:200]!r} {reason}. Put the file in that folder and give its path there.")
