"""`import_runs`."""

import math
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..output import atomic_folder, file_name
from ..problems import Problem, TraceError, UsageError, counted, warn
from ..sources.configs import pick
from .detection import FORMATS, describe, detect
from .imported_run import Options
from .input_files import Reader
from .writing import Counts, RunWriter

_SHOWN = 20


@dataclass
class Imported:
    """What `import_runs` did."""

    out: Path
    format: str
    models: dict[str, Counts]
    absent: list[str]
    """The runs that the source lists, with neither a conversation nor an exception. They are not counted."""
    problems: list[Problem]
    """Each error stands for a file or a record that was left out."""

    @property
    def ok(self) -> bool:
        """True if everything could be read. There may be warnings."""
        return all(problem.severity != "error" for problem in self.problems)


def import_runs(
    path: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    format: str | None = None,
    model: str | None = None,
    scenario_dir: str | os.PathLike[str] | None = None,
    pass_at: float = 1.0,
    overwrite: bool = False,
) -> Imported:
    """Write the runs at `path` into the folder `out`, in the card's layout, beside the models that it has.

    `format` is mm-toolsandbox, toolsandbox, holo4, atif, tau2 or openai (a chat in any spelling), and is detected
    if left out. What cannot be read is left out with a warning. Raises `TraceError` if that is everything.
    """
    source = _existing(path)
    detected = detect(source)
    if not (name := detected if format is None else pick(format, list(FORMATS), "format", "mmts", by_prefix=False)):
        raise UsageError(describe(source))
    options = Options(model, None if scenario_dir is None else _existing(scenario_dir), pass_at)
    _check(options, name)
    reader = Reader()
    if detected not in (None, name):
        advice = f"It looks like {detected}, not {name}. Check the format (--from)."
        reader.problems.append(Problem("warning", advice, str(source)))
    with atomic_folder(out, "import", update=True) as output, ExitStack() as files:
        writer = RunWriter(output, reader, files, overwrite)
        for run in FORMATS[name].read(source, options, reader):
            writer.add(run, model or _model_name(run.model, name))
        if not (writer.counts and writer.has_records):
            raise _nothing_to_import(source, reader, writer, is_known=detected is not None)
        writer.tables.write(writer.counts)
    for message in _messages(reader):
        warn(message)
    return Imported(output.target, name, writer.counts, reader.absent, list(dict.fromkeys(reader.problems)))


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if not os.fspath(given) or not (path.is_dir() or path.is_file()):
        raise UsageError(f"There is no file or folder {os.fspath(given)!r}. Check the path.")
    return path


def _check(options: Options, name: str) -> None:
    takes = FORMATS[name].options
    if options.model is None and not FORMATS[name].names_models:
        _model_name(None, name)
    if options.model is not None and file_name(options.model) != options.model:
        example = re.sub(r"[^A-Za-z0-9_.-]+", "_", options.model)[:100].strip("._-")
        raise UsageError(
            f"The model {options.model!r} cannot name a file. Use letters, digits, and _ . - between them, "
            f"as in {example if example == file_name(example) else 'my_model'}."
        )
    if options.scenario_dir and "scenario_dir" not in takes:
        raise UsageError(f"scenario_dir (--scenario-dir) is for mm-toolsandbox, not {name}. Leave it out.")
    if not math.isfinite(options.pass_at):
        raise UsageError(f"pass_at (--pass-at) cannot be {options.pass_at}. Give a score, such as 0.8.")
    if options.pass_at != 1 and "pass_at" not in takes:
        raise UsageError(f"Runs in the format {name} have verdicts of their own. Leave out pass_at (--pass-at).")


def _model_name(stated: str | None, format: str) -> str:
    """`openai/gpt-4.1` gives `gpt-4.1`."""
    if not stated:
        raise UsageError(f"These runs in the format {format} do not say which model made them. Name it (--model).")
    return file_name(re.sub(r"[\s:]", "_", stated.rpartition("/")[2]))


def _nothing_to_import(source: Path, reader: Reader, writer: RunWriter, is_known: bool) -> TraceError:
    if not (is_known or reader.problems or writer.counts):
        return UsageError(f"{source} holds no run in that format. {describe(source)}")
    crashed = sum(counts.crashed for counts in writer.counts.values())
    lines = [f"{counted(crashed, 'run')} crashed or stayed empty."] if crashed else []
    headline = f"No conversation could be read from {source}, so nothing was written. Check the path and the format."
    return TraceError("\n  ".join([headline, *lines, *_messages(reader)]), reader.problems)


def _messages(reader: Reader) -> list[str]:
    """Each error by itself, so that it names its file. Like warnings are told once."""
    errors, alike = [], dict[str, list[Problem]]()
    for problem in dict.fromkeys(reader.problems):
        if problem.severity == "error":
            errors.append(f"Left out {problem}")
        else:
            alike.setdefault(problem.message, []).append(problem)
    odd = [f"{first}{f' ({len(rest):,} more like it)' if rest else ''}" for first, *rest in alike.values()]
    messages = []
    for kind, found in (("error", errors), ("warning", odd)):
        messages += found[:_SHOWN]
        if len(found) > _SHOWN:
            messages.append(f"... and {counted(len(found) - _SHOWN, f'more {kind}')}.")
    if reader.absent:
        messages.append(
            f"{counted(len(reader.absent), 'run')} listed but absent, and not counted: no conversation and no "
            f"exception, as for {reader.absent[0]}. Copy the whole folder if they should be there."
        )
    return messages
