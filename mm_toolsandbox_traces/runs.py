"""A run, from one record of a full file or from all its rows in a per-step file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import NamedTuple

from .index.verdicts import Verdict
from .reading.dialogue import Dialogue, FlatTurn
from .records.entries import Entry
from .trace import NO_LOSS, Row, Trace, scenario_of
from .turns import Step, run_id, steps_of


class StoredStep(NamedTuple):
    """What only a step's own row is sure to have: later rows may leave out its reasoning, or mask it."""

    reasoning: str
    loss: bool
    tools: str
    """As JSON text."""


@dataclass(frozen=True)
class Run:
    """One attempt of a model at a scenario, as its file stores it."""

    verdict: Verdict
    entry: Entry
    """Its record, or the row of its last step, which lacks the last step's results."""
    row: Row
    stored: dict[int, StoredStep] | None = None
    """Its steps by number, where the run comes from per-step rows. A filter may have left only some."""

    @property
    def id(self) -> str:
        return str(self.verdict.id)

    def has_step(self, number: int) -> bool:
        return self.stored is None or number in self.stored

    def trace(self, tools: str | None = None) -> Trace:
        """Make a new `Trace` of the whole run. `tools` is JSON text to read in place of the row's."""
        trace = Trace.from_row(self.row | {"id": self.id, "step": None, "tools": tools or self.row["tools"]})
        for number, step in enumerate(trace.steps):
            if self.stored and number in self.stored:
                step.reasoning = step.reasoning or self.stored[number].reasoning
                step.loss = self.stored[number].loss
        return trace


def with_runs(entries: Iterable[Entry]) -> Iterator[Entry | Run]:
    """Yield the entries of one model, and each run as soon as it is whole."""
    gatherer = None
    for entry in entries:
        yield entry
        if entry.row and entry.shard.part.grain == "full":
            yield Run(_verdict(entry, entry.row, entry.row["id"]), entry, entry.row)
        elif entry.row:
            gatherer = gatherer or _Gatherer()
            gatherer.add(entry, entry.row)
    if gatherer:
        yield from gatherer.runs.values()


class _Gatherer:
    """Gathers per-step rows into runs. The rows may come in any order, so the runs are whole only at the end."""

    def __init__(self) -> None:
        self.runs: dict[tuple[object, ...], Run] = {}
        self._unnumbered: Counter[tuple[str, str]] = Counter()
        self._last: tuple[object, ...] = ()

    def add(self, entry: Entry, row: Row) -> None:
        key = self._last = self._key(row)
        run = self.runs.get(key)
        if run is None:
            run = self.runs[key] = Run(self._first_verdict(entry, row), entry, row, {})
        elif (row["step"] or 0) >= (run.row["step"] or 0):  # it may have fewer turns, if it drops earlier reasoning
            self.runs[key] = replace(run, entry=entry, row=row)
        if run.stored is not None and row["step"] is not None:
            tools = run.row["tools"] if row["tools"] == run.row["tools"] else row["tools"]  # one copy of equal lists
            run.stored.update(_stored_steps(entry, row, tools))

    def _key(self, row: Row) -> tuple[object, ...]:
        if row["scenario"] is not None and row["rep"] is not None:
            return row["scenario"], row["model"], row["rep"]
        if run_id(row["id"]) == row["id"] and self._last in self.runs:
            # Nothing names its run, so it belongs to the row above if it goes on from there.
            known = self.runs[self._last].row["conversations"]
            if len(row["conversations"]) > len(known) and row["conversations"][: len(known)] == known:
                return self._last
        return row["scenario"], row["model"], row["rep"], run_id(row["id"])

    def _first_verdict(self, entry: Entry, row: Row) -> Verdict:
        """Runs that state no repetition are numbered as they come."""
        verdict = _verdict(entry, row, run_id(row["id"]))
        if row["rep"] is None:
            verdict = replace(verdict, rep=self._unnumbered[verdict.scenario, verdict.model])
            self._unnumbered[verdict.scenario, verdict.model] += 1
        return verdict


def _verdict(entry: Entry, row: Row, name: str) -> Verdict:
    """In a dataset the file names the model. A lone file's record may lack any of `meta`."""
    part = entry.shard.part
    stated_model = None if part.in_dataset else row["model"]
    return Verdict(
        scenario=scenario_of(row),
        model=stated_model or part.model,
        rep=row["rep"] or 0,
        passed=row["pass"],
        file=part.file.name,
        line=entry.line,
        id=name,
        meta=row["meta"],
    )


def _stored_steps(entry: Entry, row: Row, tools: str) -> dict[int, StoredStep]:
    """Return the steps that a per-step row stands for: its last, or in a training row all that have loss."""
    if entry.checked and entry.checked.is_training_row:
        steps = enumerate(Trace.from_row(row).steps)
        return {number: StoredStep(step.reasoning, True, tools) for number, step in steps if step.loss}
    step = _last_step(row)
    return {row["step"]: StoredStep(step.reasoning, step.loss, tools)}


def _last_step(row: Row) -> Step:
    """Read the last step of a row. Unless the row has loss marks, the turns before that step need not be read."""
    if NO_LOSS in (row["extra"] or ""):
        return Trace.from_row(row | {"tools": None}).steps[-1]
    from_last_reply = dropwhile(lambda turn: not _is_agents(turn), reversed(row["conversations"]))
    reply = list(takewhile(_is_agents, from_last_reply))
    return steps_of(Dialogue(reversed(reply)).grouped())[-1]


def _is_agents(turn: FlatTurn) -> bool:
    return turn["from"] in ("assistant", "function_call")
