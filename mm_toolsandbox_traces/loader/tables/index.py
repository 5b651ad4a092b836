"""The index of a source: its verdicts and its four tables, each read or derived when first asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from ...trace import qwen35
from ...trace.jsontext import loads
from ...trace.problems import Problem, RecordFault, counted
from ..records.entries import Buckets
from ..sources.configs import choose_student
from ..sources.source import Source
from .arrow import read_parquet
from .buckets import Statuses, bucket_table, buckets_by_teacher, no_student_message, statuses
from .csvfile import read_csv, read_text
from .joins import Join, join
from .reasons import read_reasons
from .strata import STRATA, Strata, add_strata, fact_columns, parse_strata
from .table import Table
from .verdicts import Verdict, distinct, may_lack_record, row_error

REASONS_FILE = "index/buckets.md"
_RUN_COLUMNS = {"id": str, "scenario": str, "model": str, "rep": int, "pass": bool}
_META_COLUMNS = {"bucket": str, "reasoning_source": str, "sandbox_commit": str, "n_steps": int}


def built_table_name(name: str) -> str:
    """Return the path at which a build keeps the table."""
    return f"data/tables/{name}.parquet"


class Index:
    """The verdicts and tables of one source. Get an index from `Corpus`.

    Errors raise `TraceError`. Warnings and skipped records gather in `problems`, for `announce`.
    """

    def __init__(
        self,
        source: Source,
        read_verdicts: Callable[[], list[Verdict]],
        problems: list[Problem],
        student: str | None,
    ) -> None:
        """`read_verdicts` gives the verdict of each run that has a record."""
        self.source = source
        self.problems = problems
        self._read_verdicts = read_verdicts
        self._student = student
        self._published: dict[str, Table | None] = {}

    def table(self, name: str) -> Table:
        """Return `scenarios`, `runs`, `results` or `buckets`. A table that the source lacks is derived."""
        if name == "buckets":
            if self.student is None:
                self.problems.append(Problem("warning", no_student_message(self.untuned_models)))
            return bucket_table(self.statuses, self.student, self.buckets, self._reasons_on(self.student))
        if name == "scenarios":
            table = self.published(name) or self._derived_scenarios()
            return add_strata(table, self._strata(table))
        return self.published(name) or self._derived_runs()

    def published(self, name: str) -> Table | None:
        """Return the table as the source has it, if it does."""
        if name not in self._published:
            table = self._read_table(name)
            self._published[name] = table if table and table.types else None
        return self._published[name]

    @cached_property
    def recorded(self) -> list[Verdict]:
        """The verdict of each run that has a record."""
        return distinct(self._read_verdicts(), self.problems)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The records' own verdicts, and those of the rows of `runs` whose run crashed or is marked as absent."""
        runs = self.published("runs")
        if runs is None or not any(map(may_lack_record, runs.rows)):
            return self.recorded
        joined = join(runs, self.recorded)
        self.problems += joined.warnings
        unrecorded = []
        for key, number in joined.unrecorded.items():
            row = runs.rows[number]
            passed = runs.key_cell(row, "pass") is True
            unrecorded.append(Verdict(*key, passed, row_error(row), runs.file, runs.line(number)))
        errors = {key: row_error(runs.rows[number]) for key, number in joined.rows.items()}
        recorded = [replace(run, error=errors.get(run.key)) if run.passed is False else run for run in self.recorded]
        return recorded + unrecorded

    def join(self, table: Table) -> Join:
        """Match the rows of `runs` or `results` with the runs."""
        return join(table, self.recorded, crashed={verdict.key for verdict in self.verdicts if verdict.error})

    def is_derived(self, table: Table) -> bool:
        """Tell whether the table only repeats the records. A build writes such a table if its source has none."""
        return self.source.is_built and table.rows == self._derived_runs().rows

    @cached_property
    def statuses(self) -> Statuses:
        return statuses(self.verdicts, self.source.tuned)

    @property
    def untuned_models(self) -> list[str]:
        return [model for model in self.statuses if model not in self.source.tuned]

    @cached_property
    def buckets(self) -> Buckets:
        return buckets_by_teacher(self.statuses, self.student, self.source.tuned)

    @cached_property
    def student(self) -> str | None:
        """The student that was asked for, else the one that a build was made with, else the default."""
        return choose_student(self.untuned_models, self._student, self.source.label)

    @cached_property
    def own_student(self) -> str | None:
        """The student that the source's own files are about, whoever is being compared now."""
        models = self.untuned_models
        name = qwen35.FAMILY if qwen35.FAMILY in models else None
        return choose_student(models, name, self.source.label) or self.student

    @cached_property
    def reasons(self) -> dict[str, str]:
        """The judge's line on why `own_student` fails, by scenario."""
        return self._reasons_on(self.own_student)

    def _read_table(self, name: str) -> Table | None:
        """Read the table from a build's Parquet file, or else from its CSV file."""
        if self.source.is_built:
            file = self.source.find(built_table_name(name))
            if file:
                return read_parquet(file.fetch())
        file = self.source.find(f"index/{name}.csv")
        if file:
            return read_csv(
                file.fetch(),
                self.problems,
                guarded=self.source.stamp is not None and self.source.stamp.kind == "import",
            )
        return None

    def _reasons_on(self, student: str | None) -> dict[str, str]:
        """Read the judge's line on why this student fails, by scenario. Warn where the card promises one in vain."""
        file = self.source.find(REASONS_FILE)
        if student is None or file is None:
            return {}
        is_own = student == self.own_student
        found = read_reasons(read_text(file.fetch(), self.problems), student, is_own=is_own)
        failed = {run.scenario for run in self.verdicts if run.model == student and run.passed is False}
        always_failed = [name for name, status in self.statuses[student].items() if status == "fail"]
        unread = [name for name in always_failed if name not in found]
        if unread and is_own:
            message = (
                f"No reason could be read for {counted(len(unread), 'scenario')}, such as {unread[0]}. Write a table "
                f"with the columns Scenario and Why {student} fails, and one row for each scenario."
            )
            self.problems.append(Problem("warning", message, file.name))
        return {scenario: text for scenario, text in found.items() if scenario in failed}

    def _derived_runs(self) -> Table:
        """Make the table `runs` from the records."""
        rows = [
            {
                **verdict.meta,
                "id": verdict.id,
                "scenario": verdict.scenario,
                "model": verdict.model,
                "rep": verdict.rep,
                "pass": verdict.passed,
            }
            for verdict in self.recorded
        ]
        return Table.of(rows, _RUN_COLUMNS | _META_COLUMNS)

    def _derived_scenarios(self) -> Table:
        """Make the table `scenarios` from the verdicts: each model's status, and each teacher's bucket."""
        columns = {f"{model}_status": by_scenario for model, by_scenario in self.statuses.items()}
        for teacher, by_scenario in self.buckets.items():
            columns[f"bucket_vs_{teacher}"] = by_scenario
        scenarios = sorted({verdict.scenario for verdict in self.verdicts})
        rows = []
        for scenario in scenarios:
            cells = {name: by_scenario.get(scenario) for name, by_scenario in columns.items()}
            rows.append({"scenario": scenario, **cells})
        return Table.of(rows, {"scenario": str})

    def _strata(self, table: Table) -> Strata:
        """Read `scenarios.json`. Warn if it is damaged, or names no scenario of the table and something is lacking."""
        file = self.source.find("index/scenarios.json")
        if not file:
            return {}
        unread = "No strata could be read from it."
        try:
            strata = parse_strata(loads(read_text(file.fetch(), self.problems)))
        except RecordFault as fault:
            self.problems.append(Problem("warning", f"{unread} {fault.message}", file.name))
            return {}
        cells = (cell for row in table.rows for cell in row.values())
        lacks_nothing = fact_columns(table).keys() >= set(STRATA) and not any(strata.values())
        if table.rows and strata.keys().isdisjoint(cells) and not lacks_nothing:
            advice = 'Write a list of objects, each with a "scenario" as the records spell it.'
            self.problems.append(Problem("warning", f"{unread} {advice}", file.name))
        return strata
