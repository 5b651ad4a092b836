"""Read a source for a command: its records, its runs, their verdicts, and the problems met on the way.

A line of a file becomes a run in three steps. `read_record` makes it a row, `scan` makes that an `Entry` with its
place and its warnings, and `with_runs` makes a `Run` of one entry, or of all the per-step entries of that run.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from ...trace.problems import OnError, Problem, announce
from ...trace.trace import Row, Trace
from ..opening import open_origin, open_source_or_dataset
from ..records.entries import Buckets, Entry, accept, check_on_error, duplicate_ids, scan
from ..records.shards import Shard
from ..sources.configs import Part, config_parts, resolve_trace_config, run_parts
from ..sources.source import Source, SourceLike
from .index import Index
from .runs import Run, with_runs
from .verdicts import Verdict, bears_on_verdicts


class Corpus:
    """One reading of a source. The verdicts are kept as the runs pass, so `index` reads only what is left."""

    def __init__(self, source: Source, on_error: OnError = "raise", student: str | None = None) -> None:
        check_on_error(on_error)
        self.source = source
        self.on_error = on_error
        self.problems: list[Problem] = []
        """The warnings so far, and the first error of each record that was skipped."""
        self.named_student = source.stamped_student if student is None else student
        """The student that the caller named, or else the one that a build was made with."""
        self._verdicts: dict[str, list[Verdict]] = {}

    def read(self, parts: Iterable[Part]) -> Iterator[Entry | Run]:
        """Yield each good record, and each run as soon as it is whole."""
        for (model, _), group in groupby(parts, lambda part: (part.model, part.grain)):
            files = list(group)
            if files[0].whole_runs and model in self.source.traces["full"]:  # that file makes the runs
                yield from self._entries(files)
                continue
            verdicts = []
            for found in with_runs(self._entries(files)):
                if isinstance(found, Run):
                    verdicts.append(found.verdict)
                yield found
            self._verdicts[model] = verdicts

    def entries(self, parts: Iterable[Part]) -> Iterator[Entry]:
        return (found for found in self.read(parts) if isinstance(found, Entry))

    def rows(self, config: str) -> Iterator[Row]:
        return (row for entry in self.entries(config_parts(self.source, config)) for row in entry.rows)

    def runs(self, models: Iterable[str] | None = None) -> Iterator[Run]:
        """Yield the runs in the files of these models, or of all."""
        wanted = set(self.source.models if models is None else models)
        parts = [part for part in run_parts(self.source) if part.model in wanted]
        return (found for found in self.read(parts) if isinstance(found, Run))

    def verdicts(self, models: Sequence[str] | None = None) -> list[Verdict]:
        """Return a verdict for each run that `runs` yields, reading only the files that have not been read."""
        if models is None:
            models = list(dict.fromkeys(part.model for part in run_parts(self.source)))
        start = len(self.problems)
        for _ in self.runs(set(models) - self._verdicts.keys()):
            pass  # `read` keeps a model's verdicts when it comes to the end of that model's files
        self.keep_verdict_problems(start)
        return [verdict for model in models for verdict in self._verdicts[model]]

    @cached_property
    def index(self) -> Index:
        return Index(self.source, self.verdicts, self.problems, self.named_student)

    @cached_property
    def origin(self) -> "Corpus | None":
        """For a `Dataset`: the source that it was loaded from, before any filter or edit."""
        source = open_origin(self.source.dataset.origin) if self.source.dataset else None
        return Corpus(source, "skip", self.named_student) if source else None

    def announce(self) -> None:
        """Warn of the problems so far."""
        announce(self.problems)

    def keep_verdict_problems(self, start: int = 0) -> None:
        """Forget what is odd in dialogues, from that problem on, where the caller uses only the verdicts."""
        self.problems[start:] = filter(bears_on_verdicts, self.problems[start:])

    def _entries(self, parts: list[Part]) -> Iterator[Entry]:
        for part in parts:
            ids = []
            for entry in self._accept(scan(Shard(part.fetch()))):
                ids.append((entry.id, entry.line))
                yield entry
            self.problems += duplicate_ids(part.file.name, ids)

    def _accept(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        return accept(entries, self.on_error, self.problems)


def buckets_against(student: str | None, source: Source) -> Buckets | None:
    """Return the buckets against a student that the user named. Whoever reads the rows tells of their problems."""
    if student is None:
        return None
    corpus = Corpus(source.whole or source, "skip", student)
    return (corpus.origin or corpus).index.buckets


def read_traces(
    source: SourceLike | Any,
    name: str = "full",
    *,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> Iterator[Trace]:
    """Iterate over a trace config as `Trace` objects.

    The arguments are those of `load_dataset`. The source may also be a loaded `Dataset`, filtered as you like.
    """
    corpus = Corpus(open_source_or_dataset(source, revision=revision, token=token), on_error)
    rows = corpus.rows(resolve_trace_config(corpus.source, name))

    def traces() -> Iterator[Trace]:
        yield from map(Trace.from_row, rows)
        corpus.announce()

    return traces()
