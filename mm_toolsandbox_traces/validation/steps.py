"""Compare a model's per-step rows with its whole runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import xxhash

from ..jsontext import dumps
from ..problems import Problem, counted
from ..records.entries import Entry
from ..trace import Row, Trace
from ..turns import Step

_REMAKE = "Make the per-step file again, or remove it to have the rows derived."


@dataclass
class _Run:
    """Hashes in place of text, so that memory does not grow with it."""

    id: str
    passed: bool | None
    images: list[str]
    as_written: set[int]
    """Of each prefix of the turns."""
    as_read: list[int]
    """Of the history up to each step's action, which is equal in every dialect. Only that step's reasoning counts."""
    seen: set[int] = field(default_factory=set)


class StepCheck:
    """Give it the model's whole runs first."""

    def __init__(self) -> None:
        self._runs: dict[tuple[str, int], list[_Run]] = {}

    def add_run(self, row: Row) -> None:
        hasher, prefixes = xxhash.xxh3_64(), set()
        for turn in row["conversations"]:
            hasher.update(msgspec.json.encode(turn) + b",")
            prefixes.add(hasher.intdigest())
        run = _Run(row["id"], row["pass"], row["image"], prefixes, list(_histories(Trace.from_row(row))))
        self._runs.setdefault((row["scenario"], row["rep"]), []).append(run)

    def check_step(self, entry: Entry, row: Row) -> Iterator[Problem]:
        if not self._runs:
            return
        runs = self._runs.get((row["scenario"], row["rep"]))
        if row["rep"] is None:
            runs = [run for (scenario, _), group in self._runs.items() if scenario == row["scenario"] for run in group]
        if not runs:
            message = f"The full file has no repetition {row['rep']} of {row['scenario']}. {_REMAKE}"
            yield entry.problem("warning", "$.meta", message)
            return
        written = xxhash.xxh3_64_intdigest(msgspec.json.encode(row["conversations"])[1:-1] + b",")
        run = next((run for run in runs if written in run.as_written), None)
        if run is None:
            read = list(_histories(Trace.from_row(row)))
            run = next((run for run in runs if read and run.as_read[len(read) - 1 : len(read)] == read[-1:]), None)
        for each in runs:
            each.seen.add(row["step"])
        if run is None:
            yield entry.problem("warning", "$.conversations", f"This is not a prefix of {runs[0].id}. {_REMAKE}")
        elif row["image"] != run.images[: len(row["image"])]:
            yield entry.problem("warning", "$.image", f"These are not the first images of {run.id}. {_REMAKE}")
        elif row["pass"] != run.passed:
            message = f"pass is {dumps(row['pass'])}, but {dumps(run.passed)} in {run.id}. {_REMAKE}"
            yield entry.problem("warning", "$.meta.pass", message)

    def missing_steps(self, file: str) -> Iterator[Problem]:
        runs = [run for group in self._runs.values() for run in group]
        if gaps := [(run, k) for run in runs for k in range(len(run.as_read)) if k not in run.seen]:
            first = f"step {gaps[0][1]} of {gaps[0][0].id}"
            message = f"There is no row for {counted(len(gaps), 'step')} of the full file, such as {first}. {_REMAKE}"
            yield Problem("warning", message, file)


def _histories(trace: Trace) -> Iterator[int]:
    hasher = xxhash.xxh3_64()
    for turn in trace.turns:
        if isinstance(turn, Step):
            hasher.update(dumps([turn.text, [[call.name, call.arguments] for call in turn.calls]]).encode())
            # Per-step rows may keep the reasoning of their last step only.
            yield xxhash.xxh3_64_intdigest(turn.reasoning.encode(), hasher.intdigest())
            hasher.update(dumps(turn.results).encode())
        else:
            hasher.update(dumps(turn.text).encode())
