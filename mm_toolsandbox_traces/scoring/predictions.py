"""Read `predictions.jsonl`: a line for each reply, from `replay` or from anyone's script."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..jsontext import loads
from ..problems import Problem, RecordFault, TraceError, UsageError, announce, counted
from ..reading.parsing import parse_reply
from ..records.framing import frames
from ..sources.stamp import STAMP_NAME, parse_stamp
from ..turns import Step, Tool

FILE_NAME = "predictions.jsonl"
_REPLY_TYPES = {"message": dict, "text": str}


@dataclass(frozen=True)
class Prediction:
    """One line of the file: a reply, or why there is none."""

    reply: Any
    """A message or a raw text. None after an error."""
    error: str | None

    def step(self, tools: Sequence[Tool]) -> Step | None:
        """Parse the reply. None stands for an error."""
        return None if self.error is not None else parse_reply(self.reply, tools)


@dataclass
class Predictions:
    """A file of predictions."""

    path: Path
    steps: dict[str, dict[int, Prediction]]
    """By the step's id, and by sample."""
    settings: dict[str, Any]
    """Those of the `replay` that wrote the file, if one did."""
    run_digests: dict[str, str]
    """The `Run.digest` of each run that this `replay` asked about, by its id."""
    stated_steps: dict[str, int] = field(default_factory=dict)
    """The `step` of each line that has one, by its id."""

    def check_ids(self, known: Collection[str], source: str) -> None:
        """Raise `TraceError` if the file names a step that is not among those known."""
        unknown = [name for name in self.steps if name not in known]
        if unknown:
            more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
            raise TraceError(
                f"{self.path} has {counted(len(unknown), 'id')} that {source} lacks: {', '.join(unknown[:10])}{more}. "
                "An id is that of the config `steps`: <run>_step<k>. Give the source that was replayed."
            )


def read_predictions(given: str | os.PathLike[str]) -> Predictions:
    """Read a file of predictions, given itself or the folder that holds it. Raises `TraceError`."""
    path = Path(given).expanduser()
    if path.is_dir():
        path /= FILE_NAME
    if not path.is_file():
        raise UsageError(
            f"There is no file {path}. Give a file of predictions, or the folder that `mmts replay` wrote."
        )
    details = _replay_details(path)
    predictions = Predictions(path, {}, details.get("settings", {}), details.get("runs", {}))
    problems = []
    with path.open("rb") as stream:
        for line, data in frames(stream):
            try:
                name, sample, step, prediction = _read_line(data)
            except RecordFault as fault:
                raise TraceError.of(Problem("error", fault.message, str(path), line, path=fault.path)) from None
            samples = predictions.steps.setdefault(name, {})
            if sample in samples:
                message = f"An earlier line has sample {sample} of this step too. The later counts. Number the samples."
                problems.append(Problem("warning", message, str(path), line, name, cause="repeated sample"))
            samples[sample] = prediction
            if type(step) is int:
                predictions.stated_steps[name] = step
    announce(problems)
    return predictions


def _replay_details(path: Path) -> dict[str, Any]:
    """Return what the `replay` that wrote the file noted beside it, if one did."""
    stamp = path.with_name(STAMP_NAME)
    if path.name == FILE_NAME and stamp.is_file():
        return parse_stamp(stamp.read_bytes(), str(path.parent)).details
    return {}


def _read_line(data: bytes | RecordFault) -> tuple[str, int, Any, Prediction]:
    """Return a line's id, its sample, its `step` and its prediction. Raises `RecordFault`."""
    if isinstance(data, RecordFault):
        raise data
    line = loads(data)
    if not isinstance(line, dict) or not isinstance(line.get("id"), str):
        raise RecordFault('A line needs an "id" from the config `steps`. Add it.', "$.id")
    sample = line.get("sample") or 0
    if not isinstance(sample, int | float) or sample % 1:
        raise RecordFault("The sample is not a whole number. Count the samples of a step from 0.", "$.sample")
    return line["id"], int(sample), line.get("step"), _read_prediction(line)


def _read_prediction(line: dict[str, Any]) -> Prediction:
    kinds = [kind for kind in _REPLY_TYPES if line.get(kind) is not None]
    # Beside a reply, some scripts write "" or false for the error that there was not.
    if line.get("error") or (not kinds and line.get("error") is not None):
        kinds.append("error")
    if len(kinds) != 1:
        raise RecordFault(f'A line needs exactly one of "message", "text" and "error", and has {len(kinds)}. Fix it.')
    (kind,) = kinds
    if kind == "error":
        return Prediction(None, str(line["error"]))
    if not isinstance(line[kind], _REPLY_TYPES[kind]):
        raise RecordFault('A "message" is an object, and a "text" is a string. Use the key that fits.', f"$.{kind}")
    return Prediction(line[kind], None)
