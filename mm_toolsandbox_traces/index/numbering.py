"""Tell whether a table numbers the repetitions as the records do. Equal numbers alone do not show it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from .listing import Listed
from .verdicts import RunKey, Verdict

_FEW_CONTRADICTIONS = 2  # So many cast no doubt on a whole model, however few runs it has.


def contradicts(row: Listed, record: Verdict) -> bool:
    """Tell whether both have a verdict, and the two differ."""
    return None not in (row.passed, record.passed) and row.passed != record.passed


def stray_rows(rows: Mapping[RunKey, Listed], records: Collection[RunKey], crashed: Collection[RunKey]) -> list[RunKey]:
    """Return the rows without a record that no crash explains."""
    return [key for key, row in rows.items() if not (row.error or key in records or key in crashed)]


@dataclass
class RunGroup:
    """The rows and the records of one model, on all scenarios or on one.

    A misfit is a stray row, a record without a row, or a row that contradicts its record.
    """

    rows: dict[RunKey, Listed]
    records: dict[RunKey, Verdict]
    crashed: Collection[RunKey]
    """The runs that are known to have no record."""
    repeats: int = 0
    """How many rows a later one replaced."""

    def model_is_doubtful(self) -> bool:
        """Tell whether the rows fit the records as well when counted from another start, or most verdicts differ."""
        if not (self.records and self._lists_records()):
            return False
        misfits = self._count_misfits()
        if not misfits:
            return False
        for shift in self._likely_shifts():
            shifted = self._shifted(shift)
            if shifted._count_shared() and shifted._count_misfits() <= misfits:
                return True
        return self._count_contradictions() > max(_FEW_CONTRADICTIONS, self._count_shared() // 2)

    def scenario_is_doubtful(self) -> bool:
        """Tell whether there are two misfits that one renumbering would explain."""
        unlisted = self._count_unlisted()
        if unlisted and self.repeats == unlisted:
            return True
        has_row_without_record = bool(self.rows.keys() - self.records.keys())
        if unlisted and has_row_without_record and self._lists_records():
            return True
        contradictions = self._count_contradictions()
        if contradictions > 1:
            return True
        has_error_beside_record = any(row.error for key, row in self.rows.items() if key in self.records)
        return self._count_strays() > 0 and (contradictions > 0 or has_error_beside_record)

    def _likely_shifts(self) -> set[int]:
        """Return what may have to be added to each row's repetition to give its record's."""
        first_row = min(key.rep for key in self.rows)
        first_record = min(key.rep for key in self.records)
        shifts = {first_record - first_row}
        if first_row != 0:  # the table may count from 1
            shifts.add(-1)
        if first_record != 0:  # the records may
            shifts.add(1)
        return shifts - {0}

    def _shifted(self, shift: int) -> "RunGroup":
        rows = {key._replace(rep=key.rep + shift): row for key, row in self.rows.items()}
        return replace(self, rows=rows)

    def _lists_records(self) -> bool:
        """Tell whether the table is meant to list the recorded runs. It may list only the crashes."""
        return self._count_shared() > 0 or self._count_strays() > 0

    def _count_misfits(self) -> int:
        return self._count_strays() + self._count_unlisted() + self._count_contradictions()

    def _count_shared(self) -> int:
        """Count the runs that have both a row and a record."""
        return len(self.rows.keys() & self.records.keys())

    def _count_strays(self) -> int:
        return len(stray_rows(self.rows, self.records, self.crashed))

    def _count_unlisted(self) -> int:
        return len(self.records.keys() - self.rows.keys())

    def _count_contradictions(self) -> int:
        return sum(contradicts(row, self.records[key]) for key, row in self.rows.items() if key in self.records)
