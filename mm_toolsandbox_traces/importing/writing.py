"""Write runs into a staged folder: a record and its images for each that has a dialogue, and a row for all."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import IO

from ..jsontext import dumps
from ..output import Output
from ..problems import RecordFault, UsageError, printable
from ..records.framing import MAX_RECORD_BYTES
from ..sources.source import list_source
from ..templates.chat import misplacement
from ..trace import Trace
from .imported_run import ImportedRun
from .index_files import IndexFiles
from .input_files import Reader
from .saved_images import SavedImages
from .trace_records import read_record, trace_to_record

_EMPTY = "The run is empty: the agent never responds."


@dataclass
class Counts:
    """The imported runs of one model."""

    runs: int = 0
    records: int = 0
    """The runs that have a dialogue."""
    passes: int = 0
    crashed: int = 0
    """The runs with an error, empty ones among them."""


class RunWriter:
    def __init__(self, output: Output, reader: Reader, files: ExitStack, overwrite: bool) -> None:
        self._output, self._reader, self._files, self._overwrite = output, reader, files, overwrite
        self.tables = IndexFiles(output, reader.problems)
        self.counts: dict[str, Counts] = {}
        self._earlier: dict[str, list[str]] = {model: [] for model in self.tables.earlier_models}
        for model, name in _trace_files(output):
            self._earlier.setdefault(model, []).append(name)
        self._streams: dict[str, IO[bytes]] = {}
        self._reps: dict[tuple[str, str], set[int]] = {}
        output.details |= output.previous.details if output.previous else {}
        self._images = SavedImages(output)

    def add(self, run: ImportedRun, model: str) -> None:
        # The name must come back from a CSV file as it went in.
        scenario = printable(run.scenario).strip() or "unnamed"
        taken = self._reps.setdefault((model, scenario), set())
        if run.rep in taken:
            message = (
                "An earlier run has its scenario and repetition, so it gets a free one. Remove it if it is a copy."
            )
            self._reader.report("warning", message)
            run.rep = next(rep for rep in count(len(taken)) if rep not in taken)
        if not (run.trace and run.trace.steps):
            run.trace, run.error = None, run.error or _EMPTY
        name = run.id if run.model == model else None
        run = replace(run, id=name, scenario=scenario, model=model, passed=False if run.error else run.passed)
        paths, images = self._images.name(run.trace.images if run.trace else [], run.files, model)
        line = self._line(_named(replace(run.trace, images=paths), run)) if run.trace else b""
        if line is None:
            return
        counts = self.counts.get(model) or self._start(model)
        if line:
            self._save(model, line)
            self._images.save(images)
        taken.add(run.rep)
        if run.is_invented:
            self._output.details["invented"] = True
        self.tables.add(run)
        counts.runs += 1
        counts.records += bool(line)
        counts.passes += bool(run.passed)
        counts.crashed += bool(run.error)

    @property
    def has_records(self) -> bool:
        """Whether the folder will hold any trace file."""
        return bool(self._streams) or any(names for model, names in self._earlier.items() if model not in self.counts)

    def _start(self, model: str) -> Counts:
        target = self._output.target
        for other in (*self._earlier, *self.counts):
            if other != model and other.lower() == model.lower():
                raise UsageError(f"{target} has the model {other}, and {model} differs only in case. Rename it.")
        if model in self._earlier and not self._overwrite:
            raise UsageError(f"{target} has the model {model} already. Name another, or replace it with --overwrite.")
        written = self._output.previous.files if self._output.previous else ()
        for name in (*self._earlier.get(model, ()), *(name for name in written if name.startswith(f"images/{model}/"))):
            self._output.release(name)
        return self.counts.setdefault(model, Counts())

    def _line(self, trace: Trace) -> bytes | None:
        """The record, after a check that it reads back as the trace. None if it would not load."""
        record = trace_to_record(trace)
        line = dumps(record).encode() + b"\n"
        if len(line) > MAX_RECORD_BYTES:
            self._reader.report("error", f"The run is over {MAX_RECORD_BYTES >> 20} MiB, past the limit. Shorten it.")
            return None
        try:
            again, _ = read_record(record, was_run=True)
        except RecordFault as fault:
            self._reader.report("error", fault.message, fault.path)
            return None
        if message := misplacement(len(trace.images), trace.placeholders, {}):
            self._reader.report("warning", message)
        if again != trace and repr(again) != repr(trace):  # NaN differs from itself, and its text does not
            self._reader.report("warning", _difference(trace, again))
        return line

    def _save(self, model: str, line: bytes) -> None:
        if model not in self._streams:
            self._streams[model] = self._files.enter_context(self._output.path(f"data/full/{model}.jsonl").open("wb"))
        self._streams[model].write(line)


def _named(trace: Trace, run: ImportedRun) -> Trace:
    meta = trace.meta | {"scenario": run.scenario, "model": run.model, "rep": run.rep, "pass": run.passed}
    if run.id is None:
        # Most sources do not say whether their reasoning is whole or a summary.
        source = meta["reasoning_source"] or ("imported" if any(step.reasoning for step in trace.steps) else "none")
        meta |= {"reasoning_source": source, "n_steps": len(trace.steps)}
    return replace(trace, id=run.id or f"{run.scenario}_{run.model}_rep{run.rep}", meta=meta)


def _difference(trace: Trace, again: Trace) -> str:
    pairs = enumerate(zip(trace.steps, again.steps, strict=False))
    step = next((number for number, (given, read) in pairs if repr(given) != repr(read)), None)
    return (
        f"{'The run' if step is None else f'Step {step}'} does not read back as it was given. A record takes </think> "
        "as the end of the reasoning, and a lone JSON list of strings as one result for each call. Reword it."
    )


def _trace_files(output: Output) -> Iterator[tuple[str, str]]:
    """The model and the name of each trace file that the folder has already."""
    with suppress(UsageError):  # it has none
        for by_model in list_source(output.target).traces.values():
            yield from ((model, file.name) for model, files in by_model.items() for file in files)
