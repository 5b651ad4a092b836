"""Read other people's JSON files, so that a fault names its place and costs only the file or record it is in."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..jsontext import loads, parse
from ..problems import Problem, RecordFault, Severity
from ..reading.content import ContentReader, Message
from ..records.framing import frames
from ..sources.encoding import read_utf8
from ..sources.source import JSON_SUFFIX
from ..trace import Trace
from .trace_records import read_record

_SUFFIX = rf"(?i){JSON_SUFFIX}$"
Shape = TypeVar("Shape")

# Well above a record's limit: MM-ToolSandbox repeats its whole image table after each crop.
MAX_FILE_BYTES = 256 << 20


class Reader:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        """Each error stands for a file or a record that was left out."""
        self.absent: list[str] = []
        """The runs that a summary lists, with neither a conversation nor an exception."""
        self._place: tuple[str | None, int | None] = (None, None)

    @contextmanager
    def at(self, file: Path, line: int | None = None) -> Iterator[None]:
        """Problems in the block are this place's. A `RecordFault` or an `OSError` ends the block as an error."""
        outer, self._place = self._place, (str(file), line)
        try:
            yield
        except RecordFault as fault:
            self.report("error", fault.message, fault.path)
        except OSError as error:
            self.report("error", f"It cannot be read: {error.strerror}. Check the file and its permissions.")
        finally:
            self._place = outer

    def report(self, severity: Severity, message: str, path: str | None = None) -> None:
        self.problems.append(Problem(severity, message, *self._place, path=path))

    def chat(self, record: Any, *, was_run: bool = True) -> Trace:
        """A chat in any spelling, read as `load_dataset` reads it. Raises `RecordFault`."""
        trace, warnings = read_record(record, was_run=was_run)
        for path, message in warnings:
            self.report("warning", message, path)
        return trace

    def content(self, content: Any, images: list[str]) -> str:
        """The text of a message's content. The address behind each placeholder is added to `images`."""
        reader = ContentReader(image_tag=False, joiner="")
        messages = list(reader.read(Message("user"), content, "$"))
        for warning in reader.warnings:
            self.report("warning", warning)
        images += [address for message in messages for address in message.images if address is not None]
        return "".join(message.text for message in messages)

    def load(self, file: Path) -> Any:
        """A file that is one JSON document. Raises `RecordFault`."""
        with file.open("rb") as stream:
            return self.parse(read_utf8(stream, MAX_FILE_BYTES))

    def parse(self, data: bytes | RecordFault) -> Any:
        if isinstance(data, RecordFault):
            raise data
        value, had_surrogate = parse(data)
        if had_surrogate:
            self.report("warning", "A lone surrogate was read as U+FFFD. Fix the text if it matters.")
        return value


def shaped(value: Any, shape: type[Shape], path: str = "$") -> Shape:
    """The value, found at the JSON path `path`, as the type `shape`. Raises `RecordFault`."""
    try:
        return msgspec.convert(value, shape, strict=False)  # a data frame saves a count as 1.0
    except msgspec.ValidationError as error:
        reason, _, inner = str(error).partition(" - at `$")
        raise RecordFault(f"{reason}. Correct it, or check the format (--from).", path + inner.rstrip("`")) from None


def listed(folder: Path, pattern: str) -> list[Path]:
    """The files that match, in order, without those that an operating system or an editor hid there."""
    found = (path for path in folder.glob(pattern) if path.is_file() or not path.exists())  # a dead link is reported
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def json_files(path: Path) -> list[Path]:
    return [file for file in listed(path, "*") if re.search(_SUFFIX, file.name)] if path.is_dir() else [path]


def stem_of(file: Path) -> str:
    return re.sub(_SUFFIX, "", file.name)


def first_object(file: Path) -> dict[str, Any]:
    """A look at what a file holds. Empty if its first few records are all unreadable."""
    with suppress(OSError), file.open("rb") as stream:
        for _, data in islice(frames(stream), 3):
            with suppress(RecordFault):
                if isinstance(data, bytes) and isinstance(value := loads(data), dict):
                    return value
    return {}
