"""Put the runs of several sources side by side. Scenarios are matched by name, and models are never merged."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, TypeGuard

from ..folders.stamp import ImportedModel, Training, check_one_threshold
from ..loader.opening import is_dataset, open_source
from ..loader.sources.configs import choose_student
from ..loader.sources.source import Source, SourceLike, is_repo_id
from ..loader.tables.buckets import Statuses, buckets_by_teacher, no_student_message, statuses
from ..loader.tables.corpus import Corpus
from ..loader.tables.strata import STRATA
from ..trace.problems import OnError, TraceError, UsageError, warn
from ..trace.turns import count_placeholders
from .alignment.align import Alignment, align
from .columns import IMAGES_STRATUM, ScenarioFacts, changed_facts
from .compared_runs import ComparedRun, SourceRuns, read_runs
from .wording import overlap

Sources = Sequence[SourceLike | Iterable[SourceLike]]


@dataclass
class Study:
    """The runs of all sources, from which the statistics and the report are made."""

    sources: list[Source]
    runs: list[ComparedRun]
    """In order of scenario, model and repetition."""
    scenarios: ScenarioFacts
    """The strata and the task of every scenario that has a run, in order."""
    student: str | None
    tuned: dict[str, list[Training]]
    """What each tuned model was trained on. It is neither the student nor a teacher."""

    @classmethod
    def of(
        cls,
        sources: list[Source],
        found: SourceRuns,
        student: str | None,
        imported: Mapping[str, ImportedModel],
    ) -> "Study":
        runs = sorted(found.runs, key=lambda run: run.verdict.key)
        scenarios = {run.verdict.scenario: found.scenarios.get(run.verdict.scenario, {}) for run in runs}
        models = {run.verdict.model for run in runs}
        tuned = {model: noted.stages for model, noted in imported.items() if noted.stages and model in models}
        return cls(sources, runs, scenarios, student, tuned)

    def was_trained_on(self, model: str, scenario: str) -> bool:
        return any(stage.trains_on(scenario) for stage in self.tuned.get(model, ()))

    @cached_property
    def statuses(self) -> Statuses:
        """The status of each scenario, by model and scenario."""
        return statuses((run.verdict for run in self.runs), self.tuned)

    @cached_property
    def buckets(self) -> dict[str, dict[str, str]]:
        """The bucket of each scenario, by teacher and scenario."""
        return buckets_by_teacher(self.statuses, self.student, self.tuned)

    @cached_property
    def by_scenario(self) -> dict[str, list[ComparedRun]]:
        """The runs of each scenario."""
        return {name: list(runs) for name, runs in groupby(self.runs, lambda run: run.verdict.scenario)}

    @cached_property
    def strata(self) -> dict[str, dict[str, str]]:
        """The strata of each scenario that are known, with the number of its images where any scenario has some."""
        images = {name: _count_images(runs) for name, runs in self.by_scenario.items()}
        has_images = any(images.values())
        strata = {}
        for name, facts in self.scenarios.items():
            strata[name] = {stratum: facts[stratum] for stratum in STRATA if stratum in facts}
            if has_images and images[name] is not None:
                strata[name][IMAGES_STRATUM] = str(images[name])
        return strata

    def reference(self, run: ComparedRun, models: list[str]) -> ComparedRun | None:
        """Choose the run of the same scenario to compare this one with.

        It should have a trace, have passed, not be tuned, be most like the run if that failed, be of another model, and
        have its model early in `models`, in that order.
        """

        def shortcomings(other: ComparedRun) -> tuple[bool, bool, bool, float, bool, int]:
            lacks_trace = other.trace is None
            did_not_pass = not other.verdict.passed
            likeness = 0.0
            if run.verdict.passed is False and other.verdict.passed and run.prepared and other.prepared:
                likeness = overlap(run.prepared.features, other.prepared.features)
            is_same_model = other.verdict.model == run.verdict.model
            is_tuned = other.verdict.model in self.tuned
            return lacks_trace, did_not_pass, is_tuned, -likeness, is_same_model, models.index(other.verdict.model)

        others = (other for other in self.by_scenario[run.verdict.scenario] if other is not run)
        return min(others, key=shortcomings, default=None)


def alignment_of(one: ComparedRun, other: ComparedRun) -> Alignment | None:
    """Align two runs, if both have a trace. Which of them is on the left does not depend on which is given first."""
    left, right = sorted((one, other), key=lambda run: run.verdict.key)
    if left.prepared is None or right.prepared is None:
        return None
    return align(left.prepared, right.prepared)


def _count_images(runs: list[ComparedRun]) -> int | None:
    """Return the most images that the user sends in any of a scenario's runs, since a run can stop before the last."""
    traces = [run.trace for run in runs if run.trace]
    return max((count_placeholders(trace.user_turns) for trace in traces), default=None)


def open_sources(given: Sources, revision: str | None, token: str | bool | None) -> list[Source]:
    """Open each of the given sources once. `revision` is for the Hub repos among them."""
    named = _flatten(given)
    if not named:
        raise UsageError("There is no source. Give a dataset folder, a Hub repo id, a trace file or a verdicts CSV.")
    sources: dict[object, Source] = {}
    for each in named:
        own_revision = revision if names_a_repo(each) else None
        source = open_source(each, revision=own_revision, token=token)
        identity = _identity(source)
        if identity in sources:
            warn(f"{source.label} is given more than once, and counts once. Leave out the repeat.")
        else:
            sources[identity] = source
    if revision is not None and all(source.folder for source in sources.values()):
        raise UsageError("Every source is on this machine, and only a Hub repo has a revision. Leave it out.")
    return list(sources.values())


def names_a_repo(source: SourceLike) -> bool:
    """Tell whether the source is the id of a Hub repo, and not also a path on this machine."""
    return isinstance(source, str) and is_repo_id(source) and not Path(source).exists()


def _flatten(given: Sources) -> list[Any]:
    """List the sources, each of which was given by itself or in a list."""
    named: list[Any] = []
    for each in given:
        if _is_several(each):
            named.extend(each)
        else:
            named.append(each)
    return named


def _is_several(given: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(given, Iterable) and not (isinstance(given, str | dict) or is_dataset(given))


def _identity(source: Source) -> object:
    """Return a value that is equal for two spellings of one source."""
    if source.folder is None:
        return source.label, source.revision
    if source.is_lone_file:
        return (source.folder / source.name).resolve()
    return source.folder.resolve()


def gather(sources: list[Source], student: str | None, on_error: OnError, *, with_reasons: bool = False) -> Study:
    """Read the sources into one study. Without `student`, the first that a source's stamp names is the default."""
    runs: list[ComparedRun] = []
    facts: ScenarioFacts = {}
    imported: dict[str, ImportedModel] = {}
    stamped_student = None
    for source in sources:
        found = _read_source(source, on_error, with_reasons, is_one_of_several=len(sources) > 1)
        _warn_if_disjoint(source, found.runs, runs)
        names = _distinct_model_names(source, found.runs, taken={run.verdict.model for run in runs})
        runs += [_with_model(run, names[run.verdict.model]) for run in found.runs]
        _merge_facts(facts, found.scenarios, source)
        imported |= {names[model]: noted for model, noted in source.imported.items() if model in names}
        if source.stamp and not stamped_student:
            stamped_student = names.get(str(source.stamped_student))

    check_one_threshold(imported)
    all_models = {run.verdict.model for run in runs}
    models = sorted(all_models - {model for model, noted in imported.items() if noted.stages})
    named = stamped_student if student is None else student
    chosen = choose_student(models, named, ", ".join(source.label for source in sources))
    if chosen is None and len(all_models) > 1:
        warn(no_student_message(models))

    study = Study.of(sources, SourceRuns(runs, facts), chosen, imported)
    if student is None:
        _warn_of_a_nearer_base(study)
    return study


def _warn_of_a_nearer_base(study: Study) -> None:
    """Only a model that was run in a tuned model's set-up is a fair base, and such a one is imported beside it."""
    sources = {run.verdict.model: run.source.label for run in study.runs}
    of_tuned = {sources[model] for model in study.tuned}
    beside = [model for model, source in sources.items() if source in of_tuned and model not in study.tuned]
    if beside and study.student and study.student not in beside:
        warn(
            f"The tuned model is compared with {study.student}, which comes from another source. If {beside[0]} is the "
            f"untrained model in the same set-up, add --student {beside[0]} (student=)."
        )


def _read_source(source: Source, on_error: OnError, with_reasons: bool, is_one_of_several: bool) -> SourceRuns:
    """Read a source's runs and announce its problems. Among several sources, an error says which one it is in."""
    corpus = Corpus(source, on_error)
    try:
        found = read_runs(corpus, with_reasons)
    except TraceError as error:
        if not is_one_of_several:
            raise
        raise type(error)(f"In {source.label}: {error}", error.problems) from None
    corpus.announce()
    if not found.runs:
        raise TraceError(f"{source.label} holds no run. Give a source that has some.")
    return found


def _warn_if_disjoint(source: Source, runs: list[ComparedRun], earlier: list[ComparedRun]) -> None:
    """Warn if a source shares no scenario with the earlier ones."""
    scenarios = {run.verdict.scenario for run in runs}
    if earlier and scenarios.isdisjoint(run.verdict.scenario for run in earlier):
        warn(
            f"{source.label} shares no scenario with the earlier sources, so nothing can be paired: it has names "
            f"like {runs[0].verdict.scenario!r}, and they like {earlier[0].verdict.scenario!r}. Rename them if they "
            "are the same scenarios."
        )


def _distinct_model_names(source: Source, runs: list[ComparedRun], taken: set[str]) -> dict[str, str]:
    """Choose a name for each model of the source: its own, or `model@source` if an earlier source has it."""
    names = {run.verdict.model: run.verdict.model for run in runs}
    for model in sorted(taken & set(names)):
        names[model] = _unused_name(f"{model}@{source.name}", taken | set(names.values()))
        warn(
            f"An earlier source also has a model {model!r}, so the one in {source.label} is kept apart as "
            f"{names[model]!r}. Use that name for student= (--student), or rename the model."
        )
    return names


def _unused_name(wanted: str, taken: set[str]) -> str:
    """Return the wanted name, with a number from 2 on after it if it is taken."""
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}{number}"
    return name


def _with_model(run: ComparedRun, model: str) -> ComparedRun:
    return replace(run, verdict=replace(run.verdict, model=model))


def _merge_facts(facts: ScenarioFacts, new: ScenarioFacts, source: Source) -> None:
    """Add a source's facts to those of the earlier sources. Where they clash, the earlier ones count."""
    clashes = [scenario for scenario, values in new.items() if changed_facts(facts.get(scenario, {}), values)]
    if clashes:
        warn(
            f"{source.label} gives {clashes[0]} another task or stratum than an earlier source, whose values are "
            "used. Check that the sources mean the same scenarios."
        )
    for scenario, values in new.items():
        facts[scenario] = values | facts.get(scenario, {})
