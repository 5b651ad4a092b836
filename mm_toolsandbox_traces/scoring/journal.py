"""The folder of a replay. Each reply is saved as it arrives, so that the same command can go on after a kill."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..jsontext import dumps, loads
from ..output import previous_stamp
from ..problems import RecordFault, UsageError
from ..sources.files import write_whole
from ..sources.stamp import FORMAT_VERSION, STAMP_NAME, Stamp, stamp_bytes
from .predictions import FILE_NAME, Predictions, read_predictions


@dataclass(frozen=True)
class Journal:
    """The file of predictions that a replay is writing."""

    path: Path
    earlier: Predictions
    """What it held when it was opened."""

    def add(self, line: dict[str, Any]) -> None:
        data = (dumps(line) + "\n").encode(errors="replace")
        with self.path.open("ab") as stream:
            stream.write(data)


@contextmanager
def open_journal(
    out: str | os.PathLike[str], settings: dict[str, Any], runs: dict[str, str], invented: bool
) -> Iterator[Journal]:
    """Open a replay's folder, new or to go on with. `runs` has the `Run.digest` of each run that is asked about.

    A folder that holds replies is refused if the settings or a run have changed since it was begun.
    """
    if not os.fspath(out):
        raise UsageError("The output folder is an empty string. Name a folder.")
    folder = Path(out).expanduser().resolve()
    previous_stamp(folder, "replay")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Another replay is writing to {folder}. Wait for it, or name another folder.") from None
    with lock:
        path = folder / FILE_NAME
        stamp = previous_stamp(folder, "replay")
        settings = loads(dumps(settings))  # as the stamp gives them back, with lists for tuples
        if stamp and path.exists() and _drop_cut_line(path):
            _check_same(stamp.details, settings, runs, folder)
            runs = stamp.details["runs"] | runs
        details = {"settings": settings, "invented": invented, "runs": runs}
        write_whole(folder / STAMP_NAME, stamp_bytes(Stamp("replay", FORMAT_VERSION, {}, details)))
        path.touch()
        yield Journal(path, read_predictions(path))


def _drop_cut_line(path: Path) -> int:
    """Remove the half line that a kill may have left, and return how many bytes remain."""
    data = path.read_bytes()
    end = data.rfind(b"\n") + 1
    if data[end:].strip():
        try:
            loads(data[end:])
        except RecordFault:
            os.truncate(path, end)
            return end
        with path.open("ab") as stream:
            stream.write(b"\n")
    return len(data)


def _check_same(earlier: dict[str, Any], settings: dict[str, Any], runs: dict[str, str], folder: Path) -> None:
    advice = "Name another folder (--out), or run the same command as before."
    noted = {"harness": None} | earlier["settings"]
    for name, value in settings.items():
        before = noted.get(name, value)  # an earlier release noted fewer settings
        if name == "skip" and before == [cause for cause in value if cause != "empty"]:
            continue  # an earlier release had no such cause, and its default is today's without it
        if before != value:
            raise UsageError(f"{folder} holds replies for {name} = {dumps(before)}, not {dumps(value)}. {advice}")
    for name, digest in runs.items():
        if earlier["runs"].get(name, digest) != digest:
            raise UsageError(f"The run {name} has changed since {folder} was begun. Name another folder (--out).")
