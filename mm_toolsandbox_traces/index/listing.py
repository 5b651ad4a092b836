"""Read what each row of `runs` or `results` says: which run it names, and how that run ended."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .cells import read_cell, read_column
from .table import RUN_ID_SPELLINGS, Table, plain_name
from .verdicts import RunKey, Verdict, row_error

_OTHER_VERDICTS = ("verdict", "judge_verdict", "judge_pass", "success", "outcome", "result")


@dataclass(frozen=True)
class Listed:
    """A run as one row of a table lists it."""

    number: int
    """The row, from 0."""
    key: RunKey | None
    """None if the row names no run, or names one in two ways that disagree."""
    passed: bool | str | None
    """Text where the cell is not a verdict."""
    error: str | None
    has_id: bool = False
    """Whether it has the id of a record."""


class _Stated(NamedTuple):
    """What a row says in its columns scenario, model and rep. Each is None where it says nothing usable."""

    scenario: Any
    model: Any
    rep: Any

    @property
    def is_complete(self) -> bool:
        return None not in self

    def agrees_with(self, key: RunKey) -> bool:
        return all(stated in (None, known) for stated, known in zip(self, key, strict=True))


def list_rows(table: Table, records: Sequence[Verdict], models: Mapping[str, str]) -> list[Listed]:
    """Return what each row says. A row with the id of a record that a later one replaced is left out, like that record.

    `records` has a run as often as it was recorded. `models` gives the file's name for each name of a model.
    """
    by_id: dict[str | None, list[Verdict]] = {}
    for record in records:
        by_id.setdefault(record.id, []).append(record)
    latest_ids = {record.key: record.id for record in records}
    id_column = _id_column(table, by_id)

    listed = []
    renumbered_models = set()  # A row has the id of one of their records, but another rep.
    foreign_rows = set()  # They name a recorded run, but have an id that no record has.
    for number, (row, passed) in enumerate(zip(table.rows, _verdicts(table), strict=True)):
        stated = _stated(table, row, models)
        run_id = _run_id(row, id_column, stated)
        has_id = run_id in by_id
        if has_id:
            key = _key_of_record(by_id[run_id], stated, models)
            if key and stated.rep not in (None, key.rep):
                renumbered_models.add(key.model)
            if key and latest_ids[key] != run_id:
                continue
        else:
            key = _key_without_record(run_id, stated, models)
            if run_id and key in latest_ids:
                foreign_rows.add(number)
        listed.append(Listed(number, key, passed, row_error(row), has_id))
    return _without_unproven_keys(listed, renumbered_models, foreign_rows)


def _without_unproven_keys(listed: list[Listed], renumbered_models: set[str], foreign_rows: set[int]) -> list[Listed]:
    """Take the key from each row without a record's id, if the rows that have one cast doubt on it."""
    models_with_ids = {row.key.model for row in listed if row.key and row.has_id}

    def is_unproven(row: Listed) -> bool:
        if row.key is None or row.has_id:
            return False
        # Where a model's rows have the records' ids, a row with another id is not a recorded run's.
        is_another_run = row.number in foreign_rows and row.key.model in models_with_ids
        return is_another_run or row.key.model in renumbered_models

    return [replace(row, key=None) if is_unproven(row) else row for row in listed]


def _id_column(table: Table, record_ids: Collection[str | None]) -> str | None:
    """Return the column of ids. Of several, it is the one with the most ids of records."""
    columns = [name for name, kind in table.types.items() if plain_name(name) in RUN_ID_SPELLINGS and kind is str]
    return max(columns, key=lambda name: sum(row[name] in record_ids for row in table.rows), default=None)


def _run_id(row: Mapping[str, Any], id_column: str | None, stated: _Stated) -> str:
    """Return the row's id, which is empty if it has none."""
    if id_column is None:
        return ""
    run_id = (row[id_column] or "").strip()
    if run_id.isdigit() and stated.is_complete:  # it may only count the rows
        return ""
    return run_id


def _stated(table: Table, row: Mapping[str, Any], models: Mapping[str, str]) -> _Stated:
    model = table.key_cell(row, "model")
    rep = table.key_cell(row, "rep")
    if isinstance(rep, str | float):
        rep = read_cell("rep", str(rep))
    if type(rep) is not int or rep < 0:
        rep = None
    return _Stated(table.key_cell(row, "scenario"), models.get(model or "", model), rep)


def _key_of_record(records: list[Verdict], stated: _Stated, models: Mapping[str, str]) -> RunKey | None:
    """Return the one run that the row's columns leave, of the `records` that have its id."""
    keys = {record.key for record in records if stated.scenario in (None, record.scenario)}
    if stated.model in models:
        keys = {key for key in keys if key.model == stated.model}
    if len(keys) > 1:
        keys = {key for key in keys if key.rep == stated.rep}
    return keys.pop() if len(keys) == 1 else None


def _key_without_record(run_id: str, stated: _Stated, models: Mapping[str, str]) -> RunKey | None:
    """Return the run that the row's columns name, or else the one that its id spells out."""
    if stated.is_complete:
        return RunKey(*stated)
    for model in sorted(models, key=len, reverse=True):
        # As in sample_chart_qwen_rep0.
        match = re.fullmatch(rf"(?P<scenario>.+)_{re.escape(model)}_rep(?P<rep>[0-9]{{1,9}})", run_id)
        if match:
            key = RunKey(match["scenario"], models[model], int(match["rep"]))
            return key if stated.agrees_with(key) else None
    return None


def _verdicts(table: Table) -> list[Any]:
    """Return each row's verdict, from the column `pass`, or else from one named like it that holds only verdicts."""
    pass_column = table.key("pass")
    if pass_column:
        return [_verdict(row, pass_column) for row in table.rows]
    for name in table.types:
        if plain_name(name) in _OTHER_VERDICTS:
            cells = ["" if row[name] is None else str(row[name]) for row in table.rows]
            column = read_column("pass", cells, None)
            if column.kind is bool:
                return column.values
    return [None] * len(table.rows)


def _verdict(row: Mapping[str, Any], pass_column: str) -> Any:
    """Read the row's verdict. A crash without a verdict is a failure."""
    passed = row[pass_column]
    if isinstance(passed, str):
        passed = read_cell("pass", passed)
    if passed is None and row_error(row):
        return False
    return passed
