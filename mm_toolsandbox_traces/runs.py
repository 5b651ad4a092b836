"""A run, from one record of a full file or from all its rows in a per-step file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from .index.verdicts import Verdict
from .reading.dialogue import Dialogue
from .records.coercions import NO_LOSS
from .records.convert import row_to_trace
from .records.identity import run_id, scenario_of
from .records.reading import Entry
from .records.rows import Row
from .trace import Trace
from .turns import Step


class StoredStep(NamedTuple):
    """What only a step's own row is sure to have: later rows may leave out its reasoning, or mask it."""

    reasoning: str
    loss: bool
    tools: str


@dataclass(frozen=True)
class Run:
    verdict: Verdict
    entry: Entry
    """Its record, or the row of its last step, which lacks the last step's results."""
    row: Row
    stored: dict[int, StoredStep] | None = None
    """By number, where the run comes from per-step rows. A filter may have left only some."""

    @property
    def id(self) -> str:
        return str(self.verdict.id)

    def has_step(self, number: int) -> bool:
        return self.stored is None or number in self.stored

    def trace(self, tools: str | None = None) -> Trace:
        """A new `Trace` of the whole run. `tools` is JSON text to read in place of the row's."""
        trace = row_to_trace(self.row | {"id": self.id, "step": None, "tools": tools or self.row["tools"]})
        for number, step in enumerate(trace.steps):
            if stored := (self.stored or {}).get(number):
                step.reasoning, step.loss = step.reasoning or stored.reasoning, stored.loss
        return trace


def with_runs(entries: Iterable[Entry]) -> Iterator[Entry | Run]:
    """The entries of one model, and each run as soon as it is whole."""
    gathered = _Gathered()
    for entry in entries:
        yield entry
        if entry.row and entry.shard.part.grain == "full":
            yield Run(_verdict(entry, entry.row, entry.row["id"]), entry, entry.row)
        elif entry.row:
            gathered.add(entry, entry.row)
    yield from gathered.runs.values()


@dataclass
class _Gathered:
    """Per-step rows may come in any order, so their runs are whole only at the end."""

    runs: dict[tuple[object, ...], Run] = field(default_factory=dict)
    _unnumbered: Counter[tuple[str, str]] = field(default_factory=Counter)
    _last: tuple[object, ...] = ()

    def add(self, entry: Entry, row: Row) -> None:
        key = self._last = self._key(row)
        if (run := self.runs.get(key)) is None:
            run = self.runs[key] = Run(self._first_verdict(entry, row), entry, row, {})
        elif (row["step"] or 0) >= (run.row["step"] or 0):  # it may have fewer turns, if it drops earlier reasoning
            self.runs[key] = replace(run, entry=entry, row=row)
        if run.stored is not None and row["step"] is not None:
            tools = run.row["tools"] if row["tools"] == run.row["tools"] else row["tools"]  # one copy of equal lists
            if entry.checked and entry.checked.is_shared:
                steps = enumerate(row_to_trace(row).steps)
                run.stored.update({n: StoredStep(step.reasoning, True, tools) for n, step in steps if step.loss})
            else:
                run.stored[row["step"]] = _stored_step(row, tools)

    def _key(self, row: Row) -> tuple[object, ...]:
        if row["scenario"] is not None and row["rep"] is not None:
            return row["scenario"], row["model"], row["rep"]
        if run_id(row["id"]) == row["id"] and (before := self.runs.get(self._last)):
            # Nothing names its run, so it belongs to the row above if it goes on from there.
            known = before.row["conversations"]
            if len(row["conversations"]) > len(known) and row["conversations"][: len(known)] == known:
                return self._last
        return row["scenario"], row["model"], row["rep"], run_id(row["id"])

    def _first_verdict(self, entry: Entry, row: Row) -> Verdict:
        verdict = _verdict(entry, row, run_id(row["id"]))
        if row["rep"] is None:
            verdict = replace(verdict, rep=self._unnumbered[verdict.scenario, verdict.model])
            self._unnumbered[verdict.scenario, verdict.model] += 1
        return verdict


def _verdict(entry: Entry, row: Row, name: str) -> Verdict:
    """In a dataset the file names the model. A lone file's record may lack any of `meta`."""
    part = entry.shard.part
    model = part.model if part.in_dataset else row["model"] or part.model
    place = part.file.name, entry.line
    return Verdict(scenario_of(row), model, row["rep"] or 0, row["pass"], None, *place, name, row["meta"])


def _stored_step(row: Row, tools: str) -> StoredStep:
    if NO_LOSS in (row["extra"] or ""):
        last = row_to_trace(row | {"tools": None}).steps[-1]
        return StoredStep(last.reasoning, last.loss, tools)
    turns = row["conversations"][::-1]
    start = next(n for n, turn in enumerate(turns) if turn["from"] in ("assistant", "function_call"))
    reply = list(takewhile(lambda turn: turn["from"] in ("assistant", "function_call"), turns[start:]))
    last_turn = Dialogue(reversed(reply)).grouped()[-1]
    return StoredStep(last_turn.reasoning if isinstance(last_turn, Step) else "", True, tools)
