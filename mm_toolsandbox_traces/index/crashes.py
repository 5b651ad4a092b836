"""Find the runs that crashed and left no record, in the table `runs`."""

from collections.abc import Iterator

from ..problems import Problem
from .joins import Join
from .listing import Listed
from .table import Table
from .verdicts import RunKey, Verdict, row_verdict

_NOT_COUNTED = "so its errors are not counted as failed runs"


def crashes(join: Join) -> Iterator[Verdict | Problem]:
    """Yield a failure for each row with an error and no record, or the problem that keeps it from counting.

    A row shows that a run has no record only if the table names and numbers runs as the records do.
    """
    table = join.table
    failed = [row for row in join.listed if row.error]
    if failed and join.missing_columns:
        yield join.warning(f"It has no column {', '.join(join.missing_columns)}, {_NOT_COUNTED}. Add or rename it.")
        return
    for row in failed:
        fault = _bad_cell(table, row)
        if fault:
            yield fault
        elif row.key is None:
            yield join.warning(
                "It is not clear which run this row means, so its error is not counted as a failed run. "
                "Give it the scenario, model and rep that its record would have.",
                row,
            )
        elif _may_be_another_run(join, row.key):
            yield join.warning(
                f"It uses different run names or numbers for {row.key.model} than the records, {_NOT_COUNTED}. "
                "Use those of the records."
            )
        elif row.key in join.records:
            continue
        elif join.latest[row.key] is row:
            yield Verdict(*row.key, passed=False, error=row.error, file=table.file, line=table.line(row.number))
        else:
            yield join.repeat_warning(row)


def _bad_cell(table: Table, row: Listed) -> Problem | None:
    """Return the error in a cell that keeps the row from naming its run or its verdict, if there is one."""
    is_unreadable = row.key is None or isinstance(row.passed, str)
    has_columns = all(table.key(name) for name in RunKey._fields)
    if not (is_unreadable and has_columns):
        return None
    result = row_verdict(table, row.number)
    return result if isinstance(result, Problem) else None


def _may_be_another_run(join: Join, key: RunKey) -> bool:
    """Tell whether the records may know this run by another number or name."""
    return key in join.doubtful or (key not in join.records and key.model in join.misnamed)
