"""Read the runs of one source in one pass: verdicts, signals, and what the judge said."""

import os
import pickle
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any

from ..loader.sources.source import Source
from ..loader.tables.corpus import Corpus
from ..loader.tables.csvfile import read_csv
from ..loader.tables.index import Index
from ..loader.tables.runs import Run
from ..loader.tables.table import Table
from ..loader.tables.verdicts import RunKey, Verdict, distinct, table_verdicts
from ..trace.problems import Problem
from ..trace.results import failed_calls, has_error
from ..trace.trace import Trace
from .alignment.prepared import PreparedRun
from .columns import ScenarioFacts, judge_reason, scenario_facts
from .signals import Signals, read_signals

# The end of a name such as `verdicts.csv`, `verdicts.TSV` or `verdicts.csv.gz`.
_TABLE_SUFFIX = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)


@dataclass
class ComparedRun:
    """What the statistics and the report know of one run. A run without a record has little more than a verdict."""

    verdict: Verdict
    source: Source
    signals: Signals | None = None
    """None where there is no record."""
    trace: Trace | None = None
    reason: str | None = None
    """The judge's reason for this run."""
    scenario_reason: str | None = None
    """For a failure of the student, the judge's line on the scenario. It may quote another repetition."""
    figures: dict[str, float] = field(default_factory=dict)
    """The numbers in the run's rows of the index, such as tokens and wall time."""
    calls: Counter[str] = field(default_factory=Counter)
    """How often each tool was called."""
    errors: Counter[str] = field(default_factory=Counter)
    """How often each tool answered with an error."""
    first_error_step: int | None = None

    @cached_property
    def prepared(self) -> PreparedRun | None:
        """The run as an alignment needs it."""
        return None if self.trace is None else PreparedRun(self.trace, has_passed=bool(self.verdict.passed))


@dataclass
class SourceRuns:
    """The runs of one source, and what it says of their scenarios."""

    runs: list[ComparedRun]
    scenarios: ScenarioFacts


class TraceShelf:
    """Keeps the traces of runs in a file, for a caller that needs only a few of them at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[RunKey, int] = {}

    def put(self, run: ComparedRun) -> None:
        """Take the run's trace from it."""
        self._places[run.verdict.key] = self._file.seek(0, os.SEEK_END)
        pickle.dump(run.trace, self._file)
        run.trace = None

    def with_trace(self, run: ComparedRun) -> ComparedRun:
        """Return a copy of the run that has its trace again, if it had one."""
        if run.verdict.key not in self._places:
            return run
        self._file.seek(self._places[run.verdict.key])
        return replace(run, trace=pickle.load(self._file))


def read_runs(corpus: Corpus, with_reasons: bool, shelf: TraceShelf | None = None) -> SourceRuns:
    """Read every run that has a verdict. `with_reasons` adds the judge's reasons and the figures from the index."""
    source = corpus.source
    if _is_table_of_verdicts(source):
        return _read_table_of_verdicts(source, corpus.problems)

    recorded = {}
    for run in corpus.runs():
        recorded[run.verdict.key] = _from_record(run, source)
        if shelf:
            shelf.put(recorded[run.verdict.key])
    corpus.keep_verdict_problems()
    index = corpus.index
    runs = {}
    for verdict in index.verdicts:  # these also have the error of a run that crashed
        runs[verdict.key] = replace(recorded.get(verdict.key) or ComparedRun(verdict, source), verdict=verdict)
    if with_reasons:
        _add_index_rows(runs, index)
        _add_scenario_reasons(runs, index)
    facts = scenario_facts(index.table("scenarios"), corpus.problems)
    return SourceRuns(list(runs.values()), facts)


def _is_table_of_verdicts(source: Source) -> bool:
    return source.is_lone_file and not source.is_built and bool(_TABLE_SUFFIX.search(source.name))


def _from_record(run: Run, source: Source) -> ComparedRun:
    trace = run.trace()
    other_meta = {pointer: value for pointer, value in trace.extra.items() if pointer.startswith("/meta/")}
    steps = [step for step in trace.steps if run.has_step(step.number or 0)]
    pairs = [pair for step in steps for pair in step.pairs]
    return ComparedRun(
        run.verdict,
        source,
        signals=read_signals(trace),
        trace=trace,
        reason=judge_reason(other_meta),
        calls=Counter(call.name for call, _ in pairs),
        errors=Counter(call.name for step in steps for call in failed_calls(step)),
        first_error_step=next((step.number for step in trace.steps if has_error(step)), None),
    )


def _read_table_of_verdicts(source: Source, problems: list[Problem]) -> SourceRuns:
    """Read a source that is one CSV file with a row for each run. Where a run stands twice, the later row counts."""
    table = read_csv(source.files[source.name], problems)
    verdicts = table_verdicts(table)
    rows = {verdict.key: row for verdict, row in zip(verdicts, table.rows, strict=True)}
    runs = [ComparedRun(verdict, source) for verdict in distinct(verdicts, problems)]
    for run in runs:
        _add_row(run, table, rows[run.verdict.key])
    without_repeats = Table(table.types, list(rows.values()), table.file)
    return SourceRuns(runs, scenario_facts(without_repeats, problems))


def _add_index_rows(runs: dict[RunKey, ComparedRun], index: Index) -> None:
    """Give each run what its rows in the published tables `results` and `runs` say of it."""
    for name in ("results", "runs"):
        table = index.published(name)
        if table is None or index.is_derived(table):
            continue
        join = index.join(table)
        index.problems += join.warnings
        for key in join.rows.keys() & runs.keys():
            row = table.rows[join.rows[key]]
            _add_row(runs[key], table, row)


def _add_scenario_reasons(runs: dict[RunKey, ComparedRun], index: Index) -> None:
    """Give each failed run of the student the judge's line on its scenario."""
    for run in runs.values():
        verdict = run.verdict
        if verdict.model == index.own_student and verdict.passed is False:
            run.scenario_reason = index.reasons.get(verdict.scenario)


def _add_row(run: ComparedRun, table: Table, row: dict[str, Any]) -> None:
    """Give the run the numbers in its row, and the row's reason if it has none yet."""
    if not run.reason:
        run.reason = judge_reason(row)
    for column, value in row.items():
        is_number = type(value) in (int, float)  # `isinstance` would let booleans in
        if is_number and column != table.key("rep"):
            run.figures[column] = value
