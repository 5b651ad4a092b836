"""JSON text in and out: exact, bounded, and taking whatever Python's `json.dumps` writes."""

import json
import re
from typing import Any

import msgspec

from .problems import RecordFault

Json = dict[str, Any]
"""A JSON object."""

MAX_DEPTH = 100
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_SURROGATE = "[\ud800-\udfff]"
_ONE_KIND = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[]{}"')


def loads(text: str | bytes) -> Any:
    """Parse JSON, with NaN and integers past 64 bits. A lone surrogate becomes U+FFFD."""
    return parse(text)[0]


def parse(text: str | bytes) -> tuple[Any, bool]:
    """The value, and whether a lone surrogate had to be replaced. Raises `RecordFault`."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if _is_too_deep(data):
        raise RecordFault(f"The JSON is nested over {MAX_DEPTH} levels deep, past the limit. Flatten it.")
    try:
        return msgspec.json.decode(data), False
    except ValueError:
        pass
    try:
        value = json.loads(data.decode(errors="surrogatepass"))
    except UnicodeDecodeError as error:
        raise RecordFault(f"The text is not UTF-8 (byte {error.start + 1}). Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise RecordFault(_explain(error)) from None
    except ValueError:
        raise RecordFault("A number has more digits than Python reads. Write it as a string.") from None
    except RecursionError:  # unbalanced quotes hid the brackets from the depth check
        raise RecordFault("This is not valid JSON. Fix or remove it.") from None
    mended, count = re.subn(_SURROGATE, "\ufffd", dumps(value))
    return (json.loads(mended), True) if count else (value, False)


def dumps(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent) if indent else _ENCODER.encode(value)


def one_line(data: bytes) -> str:
    """Strict JSON laid out as `dumps` would, with every number spelled as it was written."""
    text = msgspec.json.format(data, indent=0).decode()
    if "\\u" in text or "\\/" in text:
        escape = r"(?:\\u[dD][89abAB]..)?\\u....|\\."
        text = re.sub(escape, lambda match: dumps(json.loads(f'"{match[0]}"'))[1:-1], text)
    return text


def mask_escapes(data: bytes) -> bytes:
    """The same length of JSON, in which every remaining quote opens or closes a string."""
    return data.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def _is_too_deep(data: bytes) -> bool:
    if len(data) <= MAX_DEPTH or data.startswith(b'"') or data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    structure = (mask_escapes(data) if b"\\" in data else data).translate(_ONE_KIND, _NOT_STRUCTURE)
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    for _ in range(MAX_DEPTH):  # each round takes off the innermost level
        if b"[]" not in brackets:
            break
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets or brackets.count(b"[") > MAX_DEPTH


def _explain(error: json.JSONDecodeError) -> str:
    if error.msg.startswith("Unterminated string") or error.pos >= len(error.doc.rstrip()):
        return "The JSON is cut off before its end. Finish the download or the write, or remove the record."
    near = error.doc[max(0, error.pos - 20) : error.pos + 20]
    reason = error.msg.removesuffix(" at")
    return f"This is not valid JSON: {reason} at character {error.pos + 1}, near {near!r}. Fix or remove it."
