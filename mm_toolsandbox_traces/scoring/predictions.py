"""Read `predictions.jsonl`: a line for each reply, from `replay` or from anyone's script."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..jsontext import loads
from ..problems import Problem, RecordFault, TraceError, UsageError, announce, counted
from ..reading.parsing import parse_reply
from ..records.framing import frames
from ..sources.stamp import STAMP_NAME, parse_stamp
from ..tools import Tool
from ..turns import Step

FILE_NAME = "predictions.jsonl"
_KINDS = ("message", "text", "error")


@dataclass(frozen=True)
class Prediction:
    reply: Any
    """A message or a raw text. None after an error."""
    error: str | None

    def step(self, tools: Sequence[Tool]) -> Step | None:
        return None if self.error is not None else parse_reply(self.reply, tools)


@dataclass
class Predictions:
    path: Path
    steps: dict[str, dict[int, Prediction]]
    """By the step's id, and by sample."""
    settings: dict[str, Any]
    """Those of the `replay` that wrote the file, if one did."""

    def check_ids(self, known: Collection[str], source: str) -> None:
        if unknown := [name for name in self.steps if name not in known]:
            more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
            raise TraceError(
                f"{self.path} has {counted(len(unknown), 'id')} that {source} lacks: {', '.join(unknown[:10])}{more}. "
                "An id is that of the config `steps`: <run>_step<k>. Give the source that was replayed."
            )


def read_predictions(given: str | os.PathLike[str]) -> Predictions:
    """From the file, or from the folder that holds it. Raises `TraceError`."""
    path = Path(given).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise UsageError(
            f"There is no file {path}. Give a file of predictions, or the folder that `mmts replay` wrote."
        )
    stamp = path.with_name(STAMP_NAME)
    details = (
        parse_stamp(stamp.read_bytes(), str(path.parent)).details if path.name == FILE_NAME and stamp.is_file() else {}
    )
    found, problems = Predictions(path, {}, details.get("settings", {})), []
    with path.open("rb") as stream:
        for line, data in frames(stream):
            try:
                name, sample, prediction = _read_line(data)
            except RecordFault as fault:
                raise TraceError.of(Problem("error", fault.message, str(path), line, path=fault.path)) from None
            if sample in (samples := found.steps.setdefault(name, {})):
                message = f"An earlier line has sample {sample} of this step too. The later counts. Number the samples."
                problems.append(Problem("warning", message, str(path), line, name))
            samples[sample] = prediction
    announce(problems)
    return found


def _read_line(data: bytes | RecordFault) -> tuple[str, int, Prediction]:
    if isinstance(data, RecordFault):
        raise data
    line = loads(data)
    if not isinstance(line, dict) or not isinstance(line.get("id"), str):
        raise RecordFault('A line needs an "id" from the config `steps`. Add it.', "$.id")
    sample = line.get("sample") or 0
    if not isinstance(sample, int | float) or sample % 1:
        raise RecordFault("The sample is not a whole number. Count the samples of a step from 0.", "$.sample")
    if not line.get("error") and (line.get("message"), line.get("text")) != (None, None):
        line.pop("error", None)  # some scripts write "" or false where there was none
    if len(kinds := [kind for kind in _KINDS if line.get(kind) is not None]) != 1:
        raise RecordFault(f'A line needs exactly one of "message", "text" and "error", and has {len(kinds)}. Fix it.')
    value = line[kinds[0]]
    if kinds[0] != "error" and not isinstance(value, dict if kinds[0] == "message" else str):
        raise RecordFault('A "message" is an object, and a "text" is a string. Use the key that fits.', f"$.{kinds[0]}")
    return line["id"], int(sample), Prediction(None, str(value)) if kinds[0] == "error" else Prediction(value, None)
