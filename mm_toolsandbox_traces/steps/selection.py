"""Which runs are taken, and which scenarios are held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..corpus import Corpus
from ..index.buckets import buckets_by_teacher, no_student_message
from ..index.holdout import held_out, scenarios_of
from ..index.index import Index
from ..problems import UsageError
from ..sources.configs import pick

BUCKETS = ("1", "2", "3", "4", "other", "pending", "no_data")


@dataclass
class Filters:
    """The arguments that `export`, `training_set` and `replay` share. `export` describes them."""

    passed: bool = False
    failed: bool = False
    all_runs: bool = False
    scenario: str | Sequence[str] = ()
    bucket: str | int | None = None
    teacher: str | None = None
    student: str | None = None
    holdout: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.scenario = [self.scenario] if isinstance(self.scenario, str) else list(self.scenario)
        self.bucket = None if self.bucket is None else str(self.bucket)
        if self.passed + self.failed + self.all_runs > 1:
            raise UsageError("No run both passed and failed. Give only one of --passed, --failed and --all-runs.")
        if self.teacher is not None and self.bucket is None:
            raise UsageError("--teacher says whose buckets to use. Give --bucket too, or a config such as full_MODEL.")


class Selection:
    def __init__(self, corpus: Corpus, filters: Filters, stage: str | None) -> None:
        """The verdicts are read ahead only where a filter needs them."""
        self._ahead, self._filters, self._stage = (
            Corpus(corpus.source, corpus.on_error, filters.student),
            filters,
            stage,
        )
        index = self.index = self._ahead.index
        self.scenarios = frozenset(filters.scenario) or None
        if self.scenarios and (unknown := self.scenarios - set(known := scenarios_of(index))):
            valid = ", ".join(known[:50]) + (", ..." if len(known) > 50 else "")
            raise UsageError(f"There is no scenario {min(unknown)!r} in {index.source.label}. Use one of: {valid}.")
        if filters.bucket is not None:
            found = _bucket_scenarios(index, str(filters.bucket), filters.teacher)
            self.scenarios = found if self.scenarios is None else found & self.scenarios
        self.held = [] if filters.holdout is None else held_out(index, filters.holdout, filters.seed)
        corpus.problems += self._ahead.problems

    def takes(self, scenario: str, passed: bool | None) -> bool:
        return (self.scenarios is None or scenario in self.scenarios) and self._takes_verdict(passed)

    def _takes_verdict(self, passed: bool | None) -> bool:
        if self._filters.passed or self._filters.failed:
            return passed is self._filters.passed
        if self._stage == "kto":
            return passed is not None
        if self._stage is None or self._filters.all_runs:
            return True
        return not self._is_judged if passed is None else passed

    @cached_property
    def _is_judged(self) -> bool:
        """A file of plain chats has no verdicts, and all its runs are meant for training."""
        return any(verdict.passed is not None for verdict in self.index.recorded)


def _bucket_scenarios(index: Index, wanted: str, teacher: str | None) -> frozenset[str]:
    wanted = pick(wanted, BUCKETS, "bucket", index.source.label, by_prefix=False)
    if index.student is None:
        raise UsageError(no_student_message(list(index.statuses)))
    buckets = buckets_by_teacher(index.statuses, index.student)
    teachers = list(buckets)
    if not teachers:
        raise UsageError(f"{index.source.label} has only the student, and so no buckets. Leave out --bucket.")
    if teacher is None and len(teachers) > 1:
        raise UsageError(f"Each teacher has its own buckets. Give --teacher, one of: {', '.join(teachers)}.")
    teacher = teachers[0] if teacher is None else pick(teacher, teachers, "teacher", index.source.label)
    return frozenset(name for name, found in buckets[teacher].items() if found == wanted)
