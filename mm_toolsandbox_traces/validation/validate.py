"""`validate`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ..corpus import Corpus
from ..images.folders import HOW_TO_GET, ImageFolders
from ..images.opening import check_image
from ..index.index import Index
from ..problems import OnError, Problem, RecordFault, TraceError
from ..reading.addresses import address_fault
from ..records.entries import Entry, check_on_error
from ..records.opening import open_source
from ..runs import Run
from ..sources.configs import stored_parts
from ..sources.source import Source, SourceLike
from ..trace import CANNOT_EXPORT, Row
from ..turns import run_id
from .agreement import bucket_disagreements, run_disagreements, scenario_disagreements
from .steps import StepCheck

SKIPPED = "Skipped. "


@dataclass
class Validation:
    """What `validate` found."""

    records: int = 0
    """How many records the trace files hold, good or bad."""
    problems: list[Problem] = field(default_factory=list)
    not_exportable: list[str] = field(default_factory=list)
    """The ids of the runs that load, but that an export would refuse. A warning gives each one's reason."""

    @property
    def ok(self) -> bool:
        """True if there is no error. There may be warnings."""
        return all(problem.severity != "error" for problem in self.problems)


def validate(
    source: SourceLike,
    *,
    image_dir: str | os.PathLike[str] | None = None,
    student: str | None = None,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> Validation:
    """Check every record, the index tables, and with `image_dir` every image. Bad data raises nothing.

    With `on_error="skip"`, a record that the other functions would skip is a warning, and not an error.
    """
    opened = open_source(source, revision=revision, token=token)
    folders = None if image_dir is None else ImageFolders.of(image_dir, opened.folder)
    validator = Validator(opened, on_error, student)
    for _ in validator.read_all():
        pass
    return validator.result(folders)


class Validator(Corpus):
    """A reading that keeps every problem, and compares the files with each other."""

    def __init__(self, source: Source, on_error: OnError, student: str | None) -> None:
        check_on_error(on_error)
        super().__init__(source, "skip", student)
        self._skips, self._records, self._refused = on_error == "skip", 0, dict[str, None]()
        self._checks = {model: StepCheck() for model in source.models}
        self._first_uses: dict[str, Problem] = {}
        self.skipped: list[Problem] = []

    def read_all(self) -> Iterator[Entry | Run]:
        """Every stored record and every run, in one pass."""
        for found in self.read(stored_parts(self.source)):
            if isinstance(found, Entry) and found.row:
                self._check(found, found.row)
            yield found

    def result(self, folders: ImageFolders | None = None) -> Validation:
        # A record with an error is as good as absent, and would only set off these rules as well.
        if is_whole := not self.skipped:
            for model, files in self.source.traces["per_step"].items():
                self.problems += self._checks[model].missing_steps(files[0].name)
        if not self.source.is_lone_file:
            self.problems += list(_index_problems(self.index, compare=is_whole))
        problems = [*self.problems, *(_image_problems(folders, self._first_uses) if folders else ())]
        return Validation(self._records, list(dict.fromkeys(problems)), list(self._refused))

    def _accept(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            self._records += entry.line is not None
            if entry.problems and entry.problems[0].severity == "error":
                self.skipped.append(entry.problems[0])
                if self._skips:
                    self.problems += (
                        replace(p, severity="warning", message=SKIPPED + p.message) for p in entry.problems
                    )
                    continue
            self.problems += entry.problems
            if entry.row:
                yield entry

    def _check(self, entry: Entry, row: Row) -> None:
        part = entry.shard.part
        if row["step"] == 0 and row["id"].endswith("_step1"):
            message = (
                "Its id counts steps from 1, and `steps`, `replay` and `score` count from 0. Use the ids of `steps`."
            )
            self.problems.append(entry.problem("warning", "$.id", message))
        if part.grain == "per_step":
            self.problems += self._checks[part.model].check_step(entry, row)
        elif part.model in self.source.traces["per_step"] and not self.source.is_lone_file:
            self._checks[part.model].add_run(row)
        is_refused = any(problem.path == "$.image" and CANNOT_EXPORT in problem.message for problem in entry.problems)
        for position, path in enumerate(row["image"]):
            if path not in self._first_uses:
                self._first_uses[path] = entry.problem("error", f"$.image[{position}]", "")
            if refusal := address_fault(path):
                is_refused = True
                if not part.whole_runs:
                    self.problems.append(entry.problem("warning", f"$.image[{position}]", refusal))
        if is_refused and not part.whole_runs:
            self._refused[row["id"] if part.grain == "full" else run_id(row["id"])] = None


def _index_problems(index: Index, compare: bool) -> Iterator[Problem]:
    for name in ("runs", "results", "scenarios", "buckets"):
        try:
            if name != "buckets" or index.student:
                index.table(name)
            if compare and name == "buckets":
                yield from bucket_disagreements(index)
            elif compare and (table := index.published(name)):
                yield from (scenario_disagreements if name == "scenarios" else run_disagreements)(index, table)
        except TraceError as error:
            if not error.problems:
                raise
            yield from error.problems


def _image_problems(folders: ImageFolders, first_uses: dict[str, Problem]) -> Iterator[Problem]:
    for path, place in first_uses.items():
        try:
            if (file := folders.find(path)) is None:
                raise RecordFault(f"The image {path} is missing. {HOW_TO_GET}")
            check_image(file, decode=True)
        except RecordFault as fault:
            yield replace(place, message=fault.message)
