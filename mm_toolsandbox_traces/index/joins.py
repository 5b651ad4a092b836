"""Give each run its row of `runs` or `results`, where it is sure that the row is about that run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from ..jsontext import dumps
from ..problems import Problem, counted
from .listing import Listed
from .numbering import RunGroup, contradicts, stray_rows
from .table import Table
from .verdicts import RunKey, Verdict, run_name

_NOT_SHOWN = "not shown beside any run"
_SHOWN_LENGTH = 60  # of a cell in a warning


class Join:
    """The rows of one table, matched with the records. `crashed` are the runs that are known to have no record."""

    def __init__(
        self, table: Table, listed: list[Listed], recorded: Sequence[Verdict], crashed: Collection[RunKey] = ()
    ) -> None:
        self.table = table
        self.listed = listed
        self.records = {record.key: record for record in recorded}
        self.latest = {row.key: row for row in listed if row.key}
        """Where a run stands twice, the later row counts for every column."""
        self.replaced = [row for row in listed if row.key and self.latest[row.key] is not row]
        """The earlier rows of such runs."""
        self.strays = stray_rows(self.latest, self.records, crashed)
        """The rows that have no record, and no error to explain it."""
        self.unlisted = [record for record in recorded if record.key not in self.latest]
        """The records that have no row."""
        self._crashed = crashed

    @cached_property
    def rows(self) -> dict[RunKey, Listed]:
        """The rows that are proven."""
        return {key: row for key, row in self.latest.items() if key not in self.doubtful and not self._differs(key)}

    @cached_property
    def doubtful(self) -> set[RunKey]:
        """The rows whose repetition may be another in the records."""
        by_model = self._groups(lambda key: key.model)
        by_scenario = self._groups(lambda key: (key.scenario, key.model))
        groups = [group for group in by_model if group.model_is_doubtful()]
        groups += [group for group in by_scenario if group.scenario_is_doubtful()]
        return {key for group in groups for key in group.rows if not self._has_proof(key)}

    @cached_property
    def misnamed(self) -> set[str]:
        """The models with a row that has no record beside a record that has no row: likely one run, named twice."""
        if not self.unlisted:
            return set()
        with_strays = {key.model for key in self.strays}
        with_unlisted = {record.model for record in self.unlisted}
        with_records = {key.model for key in self.records}
        return {model for model in with_strays if model in with_unlisted or model not in with_records}

    @property
    def missing_columns(self) -> list[str]:
        """The columns whose lack keeps every row from naming its run."""
        if self.latest or not self.listed:
            return []
        return [name for name in RunKey._fields if self.table.key(name) is None]

    def warnings(self) -> Iterator[Problem]:
        """Yield the reasons why rows were left out."""
        yield from self._unnamed_warnings()
        yield from map(self.repeat_warning, self.replaced)
        yield from self._doubtful_warnings()
        yield from self._misnamed_warnings()
        for key in self.latest:
            if self._differs(key) and key not in self.doubtful:
                yield self.verdict_warning(key, f"The record counts, and the row is {_NOT_SHOWN}.")

    def unexplained_strays(self) -> list[RunKey]:
        """Return the rows without a record, but for those that `warnings` puts down to other names or numbers."""
        return [key for key in self.strays if key not in self.doubtful and key.model not in self.misnamed]

    def unexplained_unlisted(self) -> list[Verdict]:
        """Return the records without a row, but for those that may have one under another name or number."""
        if self.misnamed - {key.model for key in self.records}:  # the rows of an unknown model may be anyone's
            return []
        explained = self.misnamed | {key.model for key in self.doubtful}
        return [record for record in self.unlisted if record.model not in explained]

    def warning(self, message: str, row: Listed | None = None, cause: str | None = None) -> Problem:
        """Make a warning on the table, with the row's line and its record's id where those are known."""
        if row is None:
            return Problem("warning", message, self.table.file, cause=cause)
        record_id = None
        if row.key in self.records:
            record_id = self.records[row.key].id
        return Problem("warning", message, self.table.file, self.table.line(row.number), record_id, cause=cause)

    def repeat_warning(self, earlier: Listed) -> Problem:
        """Make the warning that a later row replaces this one."""
        assert earlier.key
        message = f"An earlier row has {run_name(earlier.key)} too. Only the later row counts. Remove one of them."
        return self.warning(message, self.latest[earlier.key], "repeated row")

    def verdict_warning(self, key: RunKey, result: str) -> Problem:
        """Make the warning that a row has another verdict than its run. `result` says what follows from that."""
        row = self.latest[key]
        here = dumps(row.passed)[:_SHOWN_LENGTH]
        if key in self.records:
            there = f"{dumps(self.records[key].passed)} in the record of"
        else:
            there = "false for the crashed"
        message = f"pass is {here} here, but {there} {run_name(key)}. {result} Bring the table up to date."
        return self.warning(message, row, "the verdict of a row")

    def _unnamed_warnings(self) -> Iterator[Problem]:
        missing = ", ".join(self.missing_columns)
        unnamed = [row for row in self.listed if row.key is None]
        if missing:
            yield self.warning(
                f"It has no column {missing}, and none with the records' ids, so it is not compared with the records "
                f"and its rows are {_NOT_SHOWN}. Add or rename the column."
            )
        elif unnamed:
            yield self.warning(
                f"It is not clear which run is meant in {counted(len(unnamed), 'row')}, starting here, so they are "
                f"{_NOT_SHOWN}. Give each the id, scenario, model and rep of its record.",
                unnamed[0],
            )

    def _doubtful_warnings(self) -> Iterator[Problem]:
        for first in _first_of_each_model(key for key in self.latest if key in self.doubtful):
            count = sum(key.model == first.model for key in self.doubtful)
            yield self.warning(
                f"It may number the repetitions of {first.model} differently from the records, as in {first.scenario}, "
                f"so {counted(count, 'row')} cannot be shown beside a run. "
                "Use the records' numbers and verdicts, or add a column run_id with their ids.",
                self.latest[first],
                "the repetitions of a table",
            )

    def _misnamed_warnings(self) -> Iterator[Problem]:
        keys = [key for key in self.strays if key.model in self.misnamed and key not in self.doubtful]
        for first in _first_of_each_model(keys):
            yield self.warning(
                f"It uses different run names for {first.model} than the records, so such rows are {_NOT_SHOWN}. "
                "Use the records' names.",
                self.latest[first],
                "the run names of a table",
            )

    def _differs(self, key: RunKey) -> bool:
        """Tell whether the row contradicts the run's record, or passes a run that crashed."""
        row = self.latest[key]
        if key in self.records:
            return contradicts(row, self.records[key])
        return key in self._crashed and row.passed is True and not row.error

    def _has_proof(self, key: RunKey) -> bool:
        """Tell whether the row has its record's id.

        An id that spells out the repetition is no proof: a table may make such ids from its own count.
        """
        return self.latest[key].has_id and not str(self.records[key].id).endswith(f"rep{key.rep}")

    def _groups(self, group_of: Callable[[RunKey], Hashable]) -> list[RunGroup]:
        """Sort the rows and the records into groups. `group_of` gives what the runs of one group share."""
        groups: dict[Hashable, RunGroup] = defaultdict(lambda: RunGroup(rows={}, records={}, crashed=self._crashed))
        for key, row in self.latest.items():
            groups[group_of(key)].rows[key] = row
        for key, record in self.records.items():
            groups[group_of(key)].records[key] = record
        for row in self.replaced:
            assert row.key
            groups[group_of(row.key)].repeats += 1
        return list(groups.values())


def _first_of_each_model(keys: Iterable[RunKey]) -> list[RunKey]:
    """Return the first run of each model, in the order of the models' names."""
    firsts: dict[str, RunKey] = {}
    for key in keys:
        firsts.setdefault(key.model, key)
    return [firsts[model] for model in sorted(firsts)]
