"""Put the runs of several sources side by side. Scenarios are matched by name, and models are never merged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, groupby
from pathlib import Path
from typing import Any, TypeGuard

from ..corpus import Corpus
from ..index.buckets import Statuses, buckets_by_teacher, choose_student, no_student_message, statuses
from ..index.verdicts import RunKey
from ..problems import OnError, TraceError, UsageError, warn
from ..records.opening import is_dataset, open_source
from ..sources.source import Source, SourceLike, is_repo_id
from ..trace import Trace
from .alignment import Alignment, Outline, align
from .compared_runs import ComparedRun, read_runs

Sources = Sequence[SourceLike | Iterable[SourceLike]]


@dataclass
class Study:
    sources: list[Source]
    runs: list[ComparedRun]
    """In order of scenario, model and repetition."""
    scenarios: dict[str, dict[str, str]]
    """The strata and the task of every scenario that has a run, in order."""
    student: str | None
    _outlines: dict[RunKey, Outline] = field(default_factory=dict, init=False)

    @cached_property
    def statuses(self) -> Statuses:
        return statuses(run.verdict for run in self.runs)

    @cached_property
    def buckets(self) -> dict[str, dict[str, str]]:
        """By teacher and scenario."""
        return buckets_by_teacher(self.statuses, self.student)

    @cached_property
    def by_scenario(self) -> dict[str, list[ComparedRun]]:
        return {name: list(runs) for name, runs in groupby(self.runs, lambda run: run.verdict.scenario)}

    def reference(self, run: ComparedRun, models: list[str]) -> ComparedRun | None:
        """The run to compare this one with: one that has a trace, passed, and is of another model, in that order."""
        return min(
            (other for other in self.by_scenario[run.verdict.scenario] if other is not run),
            key=lambda other: (
                other.trace is None,
                not other.verdict.passed,
                other.verdict.model == run.verdict.model,
                models.index(other.verdict.model),
            ),
            default=None,
        )

    def alignment(self, left: ComparedRun, right: ComparedRun) -> Alignment | None:
        """None unless both have a trace. The answer does not depend on which run is given first."""
        if left.trace is None or right.trace is None:
            return None
        if left.verdict.key > right.verdict.key:
            return align(self._outline(right, right.trace), self._outline(left, left.trace)).swapped()
        return align(self._outline(left, left.trace), self._outline(right, right.trace))

    def _outline(self, run: ComparedRun, trace: Trace) -> Outline:
        if run.verdict.key not in self._outlines:
            self._outlines[run.verdict.key] = Outline(trace)
        return self._outlines[run.verdict.key]


def open_sources(given: Sources, revision: str | None, token: str | bool | None) -> list[Source]:
    """Each source once. `revision` is for the Hub repos among them."""
    named: list[Any] = [one for each in given for one in (each if _is_several(each) else [each])]
    if not named:
        raise UsageError("There is no source. Give a dataset folder, a Hub repo id, a trace file or a verdicts CSV.")
    sources: dict[object, Source] = {}
    for each in named:
        source = open_source(each, revision=revision if names_a_repo(each) else None, token=token)
        place = source.folder / source.name if source.folder and source.is_lone_file else source.folder
        identity = place.resolve() if place else (source.label, source.revision)
        if identity in sources:
            warn(f"{source.label} is given more than once, and counts once. Leave out the repeat.")
        sources.setdefault(identity, source)
    if revision is not None and all(source.folder for source in sources.values()):
        raise UsageError("Every source is on this machine, and only a Hub repo has a revision. Leave it out.")
    return list(sources.values())


def _is_several(given: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(given, Iterable) and not (isinstance(given, str | dict) or is_dataset(given))


def names_a_repo(source: SourceLike) -> bool:
    return isinstance(source, str) and is_repo_id(source) and not Path(source).exists()


def gather(sources: list[Source], student: str | None, on_error: OnError, *, with_reasons: bool = False) -> Study:
    runs: list[ComparedRun] = []
    facts: dict[str, dict[str, str]] = {}
    stamped = None
    for source in sources:
        corpus = Corpus(source, on_error)
        try:
            reading = read_runs(corpus, with_reasons)
        except TraceError as error:
            if len(sources) == 1:
                raise
            raise type(error)(f"In {source.label}: {error}", error.problems) from None
        corpus.announce()
        if not reading.runs:
            raise TraceError(f"{source.label} holds no run. Give a source that has some.")
        _check_overlap(source, reading.runs, runs)
        names = _free_names(source, reading.runs, {run.verdict.model for run in runs})
        runs += [replace(run, verdict=replace(run.verdict, model=names[run.verdict.model])) for run in reading.runs]
        _merge_facts(facts, reading.scenarios, source)
        if source.stamp and not stamped:
            stamped = names.get(str(source.stamp.details.get("student")))
    models = sorted({run.verdict.model for run in runs})
    student = choose_student(models, stamped if student is None else student, ", ".join(s.label for s in sources))
    if student is None and len(models) > 1:
        warn(no_student_message(models))
    runs.sort(key=lambda run: run.verdict.key)
    return Study(sources, runs, {run.verdict.scenario: facts.get(run.verdict.scenario, {}) for run in runs}, student)


def _check_overlap(source: Source, runs: list[ComparedRun], earlier: list[ComparedRun]) -> None:
    if earlier and {run.verdict.scenario for run in runs}.isdisjoint(run.verdict.scenario for run in earlier):
        warn(
            f"{source.label} shares no scenario with the earlier sources, so nothing can be paired: it has names "
            f"like {runs[0].verdict.scenario!r}, and they like {earlier[0].verdict.scenario!r}. Rename them if they "
            "are the same scenarios."
        )


def _free_names(source: Source, runs: list[ComparedRun], taken: set[str]) -> dict[str, str]:
    """A name for each model of the source: its own, or `model@source` if an earlier source has it."""
    names = {run.verdict.model: run.verdict.model for run in runs}
    for model in sorted(taken & set(names)):
        options = (f"{model}@{source.name}{number if number > 1 else ''}" for number in count(1))
        names[model] = next(name for name in options if name not in taken and name not in names.values())
        warn(
            f"An earlier source also has a model {model!r}, so the one in {source.label} is kept apart as "
            f"{names[model]!r}. Use that name for student= (--student), or rename the model."
        )
    return names


def _merge_facts(facts: dict[str, dict[str, str]], new: dict[str, dict[str, str]], source: Source) -> None:
    clashes = [s for s, values in new.items() if any(facts.get(s, {}).get(k, v) != v for k, v in values.items())]
    if clashes:
        warn(
            f"{source.label} gives {clashes[0]} another task or stratum than an earlier source, whose values are "
            "used. Check that the sources mean the same scenarios."
        )
    facts |= {scenario: values | facts.get(scenario, {}) for scenario, values in new.items()}
