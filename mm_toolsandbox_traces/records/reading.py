"""Read a file: each record as its row and its problems."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import get_args

from ..problems import OnError, Problem, RecordFault, Severity, TraceError, UsageError
from ..sources.configs import Part
from ..turns import IMAGE_MARKER
from .rows import Checked, Checker, Rejected, Row, step_rows
from .schema import Kind
from .shards import Shard
from .step_images import Key, RunImages, arrived_images, count_run_images
from .warnings import image_warnings, record_warnings


@dataclass(frozen=True)
class Entry:
    """What one record of a file gave."""

    shard: Shard
    line_in_shard: int | None
    """None for a problem of the whole file. In Parquet, the row's number."""
    id: str | None = None
    problems: tuple[Problem, ...] = ()
    row: Row | None = None
    """The record as it is stored. None for a bad one."""
    size: int = 0
    """The record's bytes, which none of its rows much exceeds."""
    checked: Checked | None = None
    """None in a build, which stores its per-step rows."""

    @property
    def line(self) -> int | None:
        return self.line_in_shard and self.line_in_shard + self.shard.origin()[0]

    @property
    def rows(self) -> Iterable[Row]:
        """The rows that it adds to the config that is being read."""
        return self.step_rows() if self.shard.part.derive_steps else [self.row] if self.row else []

    def step_rows(self) -> Iterable[Row]:
        return step_rows(replace(self.checked, row=self.row)) if self.checked and self.row else ()

    def problem(self, severity: Severity, path: str | None, message: str) -> Problem:
        return Problem(severity, message, self.shard.part.file.name, self.line, self.id, path)

    def with_problems(self, severity: Severity, found: Iterable[tuple[str | None, str]]) -> "Entry":
        problems = tuple(self.problem(severity, *each) for each in found)
        return replace(self, problems=problems) if problems else self


def scan(shard: Shard) -> Iterator[Entry]:
    """An entry for every record, good or bad. Bad data raises nothing."""
    part = shard.part
    if part.is_parquet:
        yield from _scan_parquet(shard)
        return
    number = -1
    for number, (line, size, checked) in enumerate(check_records(shard)):
        if isinstance(checked, Rejected):
            yield Entry(shard, line, checked.id).with_problems("error", ((f.path, f.message) for f in checked.faults))
            continue
        row = checked.row
        if checked.is_saved and not part.in_dataset and (checked.stated_step is None) != (part.grain == "full"):
            mixed = "The rows are partly whole runs and partly steps. Give one kind: filter on `step`."
            yield Entry(shard, line, row["id"]).with_problems("error", [("$.step", mixed)])
            continue
        if row["id"] is None:
            row = row | {"id": f"{part.model}_{shard.origin()[1] + number}"}
        if part.grain == "per_step" and checked.step_ends:
            row = arrived_images(checked, row | {"step": len(checked.step_ends) - 1}, lambda: _run_images(part))
        entry = Entry(shard, line, row["id"], (), row, size, checked)
        yield entry.with_problems("warning", record_warnings(checked, row, part))
    if number < 0 and shard.count == 1:
        empty = "The file is empty: it holds no record. Fetch it again, or remove it."
        yield Entry(shard, None, problems=(Problem("warning", empty, part.file.name),))


def check_records(shard: Shard) -> Iterator[tuple[int, int, Checked | Rejected]]:
    """The line and the size of each record, and what its check gave."""
    is_step = shard.part.grain == "per_step"
    kind: Kind = "record" if not shard.part.in_dataset else "dataset_step" if is_step else "dataset_record"
    checker = Checker(kind, is_step=is_step)
    for line, data in shard.frames():
        try:
            if isinstance(data, RecordFault):
                raise Rejected([data])
            found: tuple[int, Checked | Rejected] = len(data), checker.check(data)
        except Rejected as rejected:
            found = 0, rejected
        yield line, *found


def _run_images(part: Part) -> dict[Key, RunImages]:
    if "run_images" not in part.memo:
        whole = replace(part, file=part.whole_runs, grain="full") if part.whole_runs else part
        records = (checked for _, _, checked in check_records(Shard(whole)) if isinstance(checked, Checked))
        part.memo["run_images"] = count_run_images(records)
    counts: dict[Key, RunImages] = part.memo["run_images"]
    return counts


def _scan_parquet(shard: Shard) -> Iterator[Entry]:
    from .parquet import parquet_tables  # pyarrow is slow to import

    rows = (row for table in parquet_tables(shard) for row in table.to_pylist())
    try:
        for number, row in enumerate(rows, 1):
            text = "".join(turn["value"] for turn in row["conversations"])
            entry = Entry(shard, number, row["id"], (), row, len(text) + len(row["system"]) + len(row["tools"]))
            # A model's per-step rows would only repeat what its whole runs say.
            is_told = shard.part.whole_runs is not None
            yield entry if is_told else entry.with_problems("warning", image_warnings(row, text.count(IMAGE_MARKER)))
    except GeneratorExit:  # Python may be exiting, with the names below already gone
        raise
    except TraceError as error:
        if not error.problems:
            raise
        yield Entry(shard, None, problems=tuple(error.problems))


def accept(entries: Iterable[Entry], on_error: OnError, problems: list[Problem]) -> Iterator[Entry]:
    """The good entries. Warnings go into `problems`, and so does the first error of a skipped record."""
    for entry in entries:
        if not entry.problems or entry.problems[0].severity == "warning":
            problems += entry.problems
            yield entry
        elif on_error == "skip":
            problems.append(entry.problems[0])
        else:
            raise TraceError.of(entry.problems[0])


def check_on_error(on_error: str) -> None:
    if on_error not in get_args(OnError):
        raise UsageError(f"on_error cannot be {on_error!r}. Use 'raise' or 'skip'.")


def duplicate_ids(file: str, ids: Iterable[tuple[str | None, int | None]]) -> Iterator[Problem]:
    """A warning for each id that an earlier line of the file has."""
    first_lines: dict[str, int | None] = {}
    for name, line in ids:
        if name in first_lines:
            message = f"Duplicate id: line {first_lines[name]} has it too. Rename or remove one of them."
            yield Problem("warning", message, file, line, name, "$.id")
        elif name is not None:
            first_lines[name] = line
