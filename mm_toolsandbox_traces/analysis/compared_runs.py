"""Read the runs of one source in one pass: verdicts, signals, and what the judge said."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..corpus import Corpus
from ..index.csvfile import read_csv
from ..index.index import Index
from ..index.table import Table
from ..index.verdicts import RunKey, Verdict, distinct, table_verdicts
from ..problems import Problem
from ..runs import Run
from ..sources.source import Source
from ..trace import Trace
from .columns import judge_reason, scenario_facts
from .signals import Signals, has_error, is_error, read_signals
from .step_tables import light_trace


@dataclass
class ComparedRun:
    verdict: Verdict
    source: Source
    signals: Signals | None = None
    """None where there is no record."""
    trace: Trace | None = None
    """With only the names of its tools."""
    reason: str | None = None
    """The judge's reason for this run."""
    scenario_reason: str | None = None
    """For a failure of the student, the judge's line on the scenario. It may quote another repetition."""
    figures: dict[str, float] = field(default_factory=dict)
    """The numbers in the run's rows of the index, such as tokens and wall time."""
    calls: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    """Both by tool."""
    first_error_step: int | None = None


@dataclass
class Reading:
    runs: list[ComparedRun]
    scenarios: dict[str, dict[str, str]]
    """The strata and the task, by scenario."""


def read_runs(corpus: Corpus, with_reasons: bool) -> Reading:
    source = corpus.source
    if source.is_lone_file and not source.is_built and re.search(r"(?i)\.[ct]sv(\.gz)?$", source.name):
        return _read_verdicts(source, corpus.problems)
    recorded = {run.verdict.key: _compared(run, source) for run in corpus.runs()}
    corpus.keep_verdict_problems()
    index = corpus.index
    runs = {verdict.key: recorded.get(verdict.key) or ComparedRun(verdict, source) for verdict in index.verdicts}
    if with_reasons:
        _add_index(runs, index)
    return Reading(list(runs.values()), scenario_facts(index.table("scenarios"), corpus.problems))


def _compared(run: Run, source: Source) -> ComparedRun:
    trace = light_trace(run)
    reason = judge_reason({key: value for key, value in trace.extra.items() if key.startswith("/meta/")})
    pairs = [pair for step in trace.steps if run.has_step(step.number or 0) for pair in step.pairs]
    return ComparedRun(
        run.verdict,
        source,
        read_signals(trace),
        trace,
        reason,
        calls=Counter(call.name for call, _ in pairs),
        errors=Counter(call.name for call, result in pairs if is_error(result)),
        first_error_step=next((step.number for step in trace.steps if has_error(step)), None),
    )


def _read_verdicts(source: Source, problems: list[Problem]) -> Reading:
    table = read_csv(source.files[source.name], problems)
    verdicts = table_verdicts(table)
    rows = {verdict.key: row for verdict, row in zip(verdicts, table.rows, strict=True)}
    runs = [ComparedRun(verdict, source) for verdict in distinct(verdicts, problems)]
    for run in runs:
        _add_row(run, table, rows[run.verdict.key])
    return Reading(runs, scenario_facts(Table(table.types, list(rows.values()), table.file), problems))


def _add_index(runs: dict[RunKey, ComparedRun], index: Index) -> None:
    for table in filter(None, map(index.published, ("results", "runs"))):
        if index.is_derived(table):
            continue
        join = index.join(table)
        index.problems += join.warnings()
        for key in join.rows.keys() & runs.keys():
            _add_row(runs[key], table, table.rows[join.rows[key].number])
    for (scenario, model, _), run in runs.items():
        if model == index.own_student and run.verdict.passed is False:
            run.scenario_reason = index.reasons.get(scenario)


def _add_row(run: ComparedRun, table: Table, row: dict[str, Any]) -> None:
    run.reason = run.reason or judge_reason(row)
    run.figures |= {k: v for k, v in row.items() if type(v) in (int, float) and k != table.key("rep")}
