"""The index of a source: its verdicts and its four tables, each read or derived when first asked for."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property

from ..jsontext import loads
from ..problems import OnError, Problem, RecordFault, TraceError, counted
from ..sources.configs import choose_student
from ..sources.source import Source
from ..templates import qwen35
from .arrow import read_parquet
from .buckets import Statuses, bucket_table, buckets_by_teacher, no_student_message, statuses
from .crashes import crashes
from .csvfile import read_csv, read_text
from .joins import Join
from .labels import Models
from .listing import list_rows
from .model_names import other_names
from .reasons import Reasons, read_reasons
from .strata import STRATA, Strata, add_strata, fact_columns, parse_strata
from .table import Table
from .verdicts import RunKey, Verdict, distinct

REASONS_FILE = "index/buckets.md"
_RUN_COLUMNS = {"id": str, "scenario": str, "model": str, "rep": int, "pass": bool}
_META_COLUMNS = {"bucket": str, "reasoning_source": str, "sandbox_commit": str, "n_steps": int}
_REASON_COLUMN = "(?i)reason|why|rationale|judge|fail"  # found in judge_reasoning or why_qwen_fails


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
        on_error: OnError,
    ) -> None:
        """`read_verdicts` gives the verdict of each run that has a record."""
        self.source = source
        self.problems = problems
        self._read_verdicts = read_verdicts
        self._student = student
        self._on_error = on_error
        self._published: dict[str, Table | None] = {}

    def table(self, name: str) -> Table:
        """Return `scenarios`, `runs`, `results` or `buckets`. A table that the source lacks is derived."""
        if name == "buckets":
            if self.student is None:
                self.problems.append(Problem("warning", no_student_message(list(self.statuses))))
            return bucket_table(self.statuses, self.student, self._reasons_on(self.student))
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
        return distinct(self._records, self.problems)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The records' own verdicts, and a failure for each row of `runs` with an error and no record."""
        runs = self.published("runs")
        if runs is None or "error" not in runs.types:
            return list(self.recorded)
        crashed = []
        for found in crashes(self._join(runs, crashed=())):
            if isinstance(found, Verdict):
                crashed.append(found)
            elif found.severity == "error" and self._on_error == "raise":
                raise TraceError.of(found)
            else:
                self.problems.append(found)
        return self.recorded + crashed

    def join(self, table: Table) -> Join:
        """Match each row of `runs` or `results` with the run that it is proven to be about."""
        return self._join(table, crashed={verdict.key for verdict in self.verdicts if verdict.error})

    def is_derived(self, table: Table) -> bool:
        """Tell whether the table only repeats the records. A build writes such a table if its source has none."""
        return self.source.is_built and table.rows == self._derived_runs().rows

    @cached_property
    def statuses(self) -> Statuses:
        return statuses(self.verdicts)

    @cached_property
    def student(self) -> str | None:
        """The student that was asked for, else the one that a build was made with, else the default."""
        return choose_student(list(self.statuses), self._student, self.source.label)

    @cached_property
    def own_student(self) -> str | None:
        """The student that the source's own files are about, whoever is being compared now."""
        models = list(self.statuses)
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
            return read_csv(file.fetch(), self.problems, guarded=self.source.stamp is not None)
        return None

    def _reasons_on(self, student: str | None) -> dict[str, str]:
        """Read the judge's line on why this student fails, by scenario."""
        if student is None:
            return {}
        file = self.source.find(REASONS_FILE)
        if not file:
            return {}
        text = read_text(file.fetch(), self.problems)
        scenarios = self.statuses[student].keys()
        failed = self._failed_scenarios(student)
        models = Models(student, list(self.statuses), is_own=student == self.own_student)
        reasons = read_reasons(text, scenarios, models, self._scenario_facts(), never_failed=scenarios - failed)
        if models.is_own:
            self._warn_of_unread_reasons(reasons, student, text, file.name)
        return reasons.found

    def _failed_scenarios(self, model: str) -> set[str]:
        """Return the scenarios on which the model fails at least once."""
        return {verdict.scenario for verdict in self.verdicts if verdict.model == model and verdict.passed is False}

    def _warn_of_unread_reasons(self, reasons: Reasons, student: str, text: str, file: str) -> None:
        """Warn if the file's `text` seems to hold a reason that was not read, or gave none though one is due."""
        expected = self._failed_scenarios(student) - reasons.blank
        # The card promises a line where the student fails every run.
        promised = {scenario for scenario in expected if self.statuses[student][scenario] == "fail"}
        if reasons.found:
            expected = promised
        mentioned = {scenario for scenario in expected if _mentions(text, scenario)}
        unclear = sorted({*reasons.unclear, *mentioned} - reasons.found.keys())
        advice = f"Write a table with the columns Scenario and Why {student} fails, and one row for each scenario."
        if unclear:
            message = (
                f"No reason could be read for {counted(len(unclear), 'scenario')}, such as {unclear[0]}: it is not "
                f"clear which text is the judge's line on {student}. {advice}"
            )
            self.problems.append(Problem("warning", message, file, reasons.unclear.get(unclear[0])))
        elif promised and not reasons.found:
            self.problems.append(Problem("warning", f"No reason could be read from it. {advice}", file))

    def _scenario_facts(self) -> dict[str, list[str]]:
        """Return the task and the strata of each scenario. A damaged table is reported where it is asked for."""
        with suppress(TraceError):
            table = self.table("scenarios")
            name_column = table.key("scenario") or next(iter(table.types))
            columns = [name for name in table.types if not re.search(_REASON_COLUMN, name)]
            return {row[name_column]: [str(row[name]) for name in columns] for row in table.rows}
        return {}

    @cached_property
    def _records(self) -> list[Verdict]:
        """The verdict of every record, so a run that was recorded twice stands twice."""
        return self._read_verdicts()

    def _join(self, table: Table, crashed: Collection[RunKey]) -> Join:
        models = self._file_models | other_names(table, self._records, self._file_models)
        return Join(table, list_rows(table, self._records, models), self.recorded, crashed)

    @cached_property
    def _file_models(self) -> dict[str, str]:
        """The name that a model has in the names of files, for each name that it goes by."""
        stated = {verdict.meta["model"]: verdict.model for verdict in self.recorded}
        return stated | {model: model for model in self.source.models}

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
        for teacher, by_scenario in buckets_by_teacher(self.statuses, self.student).items():
            columns[f"bucket_vs_{teacher}"] = by_scenario
        scenarios = next(iter(self.statuses.values()), ())  # every model has a status on all of them
        rows = []
        for scenario in scenarios:
            cells = {name: by_scenario[scenario] for name, by_scenario in columns.items()}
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


def _mentions(text: str, name: str) -> bool:
    """Tell whether the name stands in the text with no letter or digit next to it: `s1` does not in `s10`."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text))
