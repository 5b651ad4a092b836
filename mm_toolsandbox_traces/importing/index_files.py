"""The three CSV files of an imported folder. The rows of other models are carried over as they are."""

import math
from collections.abc import Collection, Sequence

from ..index.buckets import statuses
from ..index.csvfile import MAX_TABLE_BYTES, csv_text, read_csv
from ..index.table import Table
from ..index.verdicts import table_verdicts
from ..output import Output
from ..problems import Problem, TraceError
from ..sources.files import LocalFile
from .imported_run import Cells, ImportedRun

_RUN_KEYS = {"scenario": str, "model": str, "rep": int, "pass": bool, "error": str}
_KEYS: dict[str, dict[str, type]] = {"runs": _RUN_KEYS, "results": _RUN_KEYS, "scenarios": {"scenario": str}}


class IndexFiles:
    def __init__(self, output: Output, problems: list[Problem]) -> None:
        self._output = output
        self._earlier = {name: self._read(name, problems) for name in _KEYS}
        self._added: dict[str, list[Cells]] = {"runs": [], "results": []}
        self._strata: dict[str, Cells] = {}

    @property
    def earlier_models(self) -> set[str]:
        return {row["model"] for row in self._earlier["runs"].rows if row["model"]}

    def add(self, run: ImportedRun) -> None:
        keys = dict(zip(_RUN_KEYS, (run.scenario, run.model, run.rep, run.passed, run.error), strict=True))
        self._added["runs"].append(_filled(keys | run.measures))
        self._added["results"].append(_filled(keys | run.measures | run.details))
        self._strata[run.scenario] = _filled(run.strata) | self._strata.get(run.scenario, {})

    def write(self, models: Collection[str]) -> None:
        """The earlier rows of `models` give way to those added."""
        kept = {name: [row for row in self._earlier[name].rows if row["model"] not in models] for name in self._added}
        runs = self._write("runs", kept["runs"] + self._added["runs"])
        self._write("results", kept["results"] + self._added["results"])

        shared = {row["scenario"] for row in kept["runs"]}
        stale = {row["scenario"] for row in self._earlier["runs"].rows} - shared - self._strata.keys()
        rows = {row["scenario"]: row for row in self._earlier["scenarios"].rows if row["scenario"] not in stale}
        for scenario, strata in self._strata.items():
            earlier = _filled(rows.get(scenario, {"scenario": scenario}))
            rows[scenario] = strata | earlier if scenario in shared else earlier | strata
        for model, by_scenario in statuses(table_verdicts(runs)).items():
            for scenario, row in rows.items():
                row[f"{model}_status"] = by_scenario.get(scenario)
        self._write("scenarios", list(rows.values()))

    def _read(self, name: str, problems: list[Problem]) -> Table:
        path = self._output.target / f"index/{name}.csv"
        table = read_csv(LocalFile.at(path, str(path)), problems, guarded=True) if path.exists() else Table({}, [])
        if table.rows and (missing := [key for key in _KEYS[name] if key not in table.types]):
            raise TraceError(f"{path} has lost its column {missing[0]}. Restore it, or import into a new folder.")
        return table

    def _write(self, name: str, rows: Sequence[Cells]) -> Table:
        # Not `Table.of`, which would make all the values of a column alike. A column that no row fills goes.
        used = dict.fromkeys(column for row in rows for column, value in row.items() if value is not None)
        columns = [*_KEYS[name], *(column for column in self._earlier[name].types if column in used), *used]
        types: dict[str, type] = dict.fromkeys(columns, str)
        table = Table(types, [{column: row.get(column) for column in types} for row in rows], f"index/{name}.csv")
        data = csv_text(table).encode()
        if len(data) > MAX_TABLE_BYTES:
            raise TraceError(f"{table.file} would be over {MAX_TABLE_BYTES >> 20} MiB. Import fewer runs in a folder.")
        self._output.release(f"index/{name}.csv")
        self._output.write(f"index/{name}.csv", data)
        return table


def _filled(cells: Cells) -> Cells:
    return {
        column: value
        for column, value in cells.items()
        if value not in (None, "") and (not isinstance(value, float) or math.isfinite(value))
    }
