"""Which runs the options select, by model, scenario and verdict, and which of two runs with one id counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..corpus import Corpus
from ..index.buckets import buckets_by_teacher, no_student_message
from ..index.holdout import check_scenarios
from ..index.index import Index
from ..index.verdicts import Verdict
from ..problems import UsageError
from ..sources.configs import choose_student, likely_students, pick, resolve_trace_config
from ..sources.source import GRAINS, Source
from .options import Options

_BUCKETS = ("1", "2", "3", "4", "other", "pending", "no_data")
_ANY_VERDICT = frozenset((True, False, None))


Place = tuple[str, int]
"""Where a run stands: the model whose files hold it, and its position among their runs."""


class UnclearStudent(UsageError):
    """Several models may be the student, so it is not known who the teachers are."""


@dataclass(frozen=True)
class Selection:
    """The filters, with every default and bucket worked out."""

    file_models: tuple[str, ...]
    """The models whose files are read. A lone file may hold the runs of several models."""
    models: frozenset[str] | None = None
    scenarios: frozenset[str] | None = None
    """For both, None stands for all."""
    verdicts: frozenset[bool | None] = _ANY_VERDICT

    def takes(self, verdict: Verdict) -> bool:
        is_of_model = self.models is None or verdict.model in self.models
        return is_of_model and self.takes_row(verdict.scenario, verdict.passed)

    def takes_row(self, scenario: str, passed: bool | None) -> bool:
        """Apply the filters to a row of a config, whose name has chosen the model already."""
        is_of_scenario = self.scenarios is None or scenario in self.scenarios
        return is_of_scenario and passed in self.verdicts


def select(corpus: Corpus, options: Options) -> Selection:
    """Work out what the options select in this source. Without a stage, each config chooses its own models."""
    source = corpus.source
    models = None if options.stage is None else chosen_models(corpus, options)
    file_models = source.models if models is None or source.is_lone_file else models
    return Selection(
        file_models=tuple(file_models),
        models=None if models is None else frozenset(models),
        scenarios=_chosen_scenarios(corpus, options),
        verdicts=_chosen_verdicts(corpus, options, file_models),
    )


def superseded_runs(corpus: Corpus, file_models: Sequence[str], selection: Selection) -> dict[Place, str]:
    """Find each run whose id stands for another run, with the reason. A step's id must name one step.

    A run that was repeated under its id gives way to the repeat, whatever their verdicts, as it does in the index. Of
    different runs with one id, the last that is selected counts.
    """
    by_id: dict[str | None, dict[Place, Verdict]] = {}
    for file_model in file_models:
        for position, verdict in enumerate(corpus.verdicts([file_model])):
            by_id.setdefault(verdict.id, {})[file_model, position] = verdict
    superseded = {}
    for namesakes in by_id.values():
        if len(namesakes) == 1:
            continue
        latest = {verdict.key: place for place, verdict in namesakes.items()}
        candidates = [place for place in namesakes if latest[namesakes[place].key] == place]
        selected = [place for place in candidates if selection.takes(namesakes[place])]
        counting = (selected or candidates)[-1]
        for place in namesakes.keys() - {counting}:
            superseded[place] = "a later run has the same id, and counts in its place. Give each run an id of its own."
    return superseded


def chosen_models(corpus: Corpus, options: Options) -> list[str]:
    """Return the models that the configs name. Without configs, return the teachers, or all models for `kto`."""
    source = corpus.source
    known = source.models
    if source.is_lone_file:  # there the records name the models, and elsewhere the files do
        known = sorted({verdict.model for verdict in corpus.verdicts()})
    if options.configs:
        named = (model for config in options.configs for model in _models_of_config(config, known, source))
        return list(dict.fromkeys(named))
    if options.stage == "kto":
        return known
    if source.is_lone_file and len(known) < 2:  # rows of one model are the user's own choice
        return known
    student = choose_student(known, corpus.named_student, source.label)
    if student is None and likely_students(known):
        raise UnclearStudent(
            f"The student of {source.label} is unclear: it may be any of {', '.join(likely_students(known))}. Name it "
            "with --student (student=), which makes all the others teachers. Or name the teachers' configs, such as "
            "full_MODEL."
        )
    return [model for model in known if model != student]


def _models_of_config(config: str, known: list[str], source: Source) -> list[str]:
    """The grain of the config does not matter, so it need not be one that the source has."""
    if config in GRAINS:
        return known
    of_one_model = re.fullmatch("(?:full|per_step)_(.+)", config)
    if source.is_lone_file and of_one_model:
        return [pick(of_one_model[1], known, "model", source.label)]
    name = resolve_trace_config(source, re.sub("^full_", "per_step_", config))
    return known if name in GRAINS else [name.removeprefix("per_step_")]


def _chosen_scenarios(corpus: Corpus, options: Options) -> frozenset[str] | None:
    chosen = None
    if options.scenario:
        check_scenarios(corpus.index, options.scenario)
        chosen = frozenset(options.scenario)
    if options.bucket is not None:
        in_bucket = _bucket_scenarios(corpus.index, options.bucket, options.teacher)
        chosen = in_bucket if chosen is None else chosen & in_bucket
    return chosen


def _bucket_scenarios(index: Index, bucket: str, teacher: str | None) -> frozenset[str]:
    label = index.source.label
    bucket = pick(bucket, _BUCKETS, "bucket", label, by_prefix=False)
    if index.student is None:
        raise UsageError(no_student_message(list(index.statuses)))
    buckets = buckets_by_teacher(index.statuses, index.student)
    teachers = list(buckets)
    if not teachers:
        raise UsageError(f"{label} has only the student, and so no buckets. Leave out --bucket.")
    if teacher is None and len(teachers) > 1:
        raise UsageError(f"Each teacher has its own buckets. Give --teacher, one of: {', '.join(teachers)}.")
    teacher = teachers[0] if teacher is None else pick(teacher, teachers, "teacher", label)
    return frozenset(scenario for scenario, its_bucket in buckets[teacher].items() if its_bucket == bucket)


def _chosen_verdicts(corpus: Corpus, options: Options, file_models: list[str]) -> frozenset[bool | None]:
    if options.passed:
        return frozenset([True])
    if options.failed:
        return frozenset([False])
    if options.stage == "kto":  # the verdict is its label
        return frozenset([True, False])
    if options.stage is None or options.all_runs:
        return _ANY_VERDICT
    # A file of plain chats has no verdicts, and all its runs are meant for training.
    is_judged = _has_verdict(corpus.verdicts(file_models)) or _has_verdict(corpus.verdicts())
    return frozenset([True]) if is_judged else _ANY_VERDICT


def _has_verdict(verdicts: list[Verdict]) -> bool:
    return any(verdict.passed is not None for verdict in verdicts)
