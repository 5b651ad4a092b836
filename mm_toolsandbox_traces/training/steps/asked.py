"""Which steps a model is asked for: those that an export held out, and never one that the model was trained on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ...loader.sources.source import Source
from ...loader.tables.holdout import scenarios_of
from ...trace.problems import UsageError, counted, warn
from .holdout import twins_of
from .like import FREE_OPTIONS, check_agreement, options_like, plan_like
from .lineage import ExportRecord, read_export
from .options import Options, given_options
from .plan import Plan, make_plan

Split = Literal["train", "holdout"]

_OF_PROMPTS = ("harness", "reasoning", "tools", "max_image_side", *FREE_OPTIONS)


def plan_to_ask(
    source: Source, arguments: Mapping[str, Any], lineage: Sequence[ExportRecord] = (), *, needs_images: bool = False
) -> Plan:
    """Make the plan of `replay` or `read_prompts`, given its `locals()` and what the model was trained on."""
    given = {name: value for name, value in given_options(arguments).items() if not _is_left_out(name, value)}
    split = arguments["split"]
    if split not in (None, "train", "holdout"):
        raise UsageError(f"--split cannot be {split!r}. Use train or holdout.")
    if arguments["like"] is not None:
        name = os.fspath(arguments["like"])
        export = _training_set_at(name, split)
        check_agreement(export, name, given)
        plan = _plan_of_export(source, export, name, given, split, needs_images)
    else:
        plan = _plan_for_model(source, lineage, given, split, needs_images)
    if split == "train":
        return replace(plan, excluded=plan.holdout)
    if split == "holdout" and not (plan.holdout or lineage):
        raise UsageError("--split holdout needs a holdout. Give --like, or name the held-out scenarios.")
    if plan.holdout and plan.pinned is None:
        plan = replace(plan, excluded=frozenset(scenarios_of(plan.corpus.index)) - plan.holdout)
    return _without_trained(plan, lineage) if lineage else plan


def _is_left_out(option: str, value: Any) -> bool:
    """Tell whether a value stands for an option that was not given: a flag that is off, or a filter without names."""
    return value is False or (option in ("configs", "scenario") and not value)


def _training_set_at(folder: str, split: Split | None) -> ExportRecord:
    export = read_export(folder)
    if export.options.get("stage") is None:
        raise UsageError(f"{folder} is not a training set, which --like needs. Export again, for a trainer.")
    if not export.holdout_scenarios and split != "train":
        raise UsageError(f"{folder} has no holdout, so it has no step to score. Export with --holdout.")
    return export


def _plan_of_export(
    source: Source, export: ExportRecord, name: str, given: dict[str, Any], split: Split | None, needs_images: bool
) -> Plan:
    if split == "train":
        return make_plan(source, options_like(export, Options(**given)), needs_images=needs_images)
    return plan_like(source, export, name, Options(**given), needs_images=needs_images)


def _plan_for_model(
    source: Source, lineage: Sequence[ExportRecord], given: dict[str, Any], split: Split | None, needs_images: bool
) -> Plan:
    """Take the model's last export as `like`. If the user chose the steps or prompts, it only gives the defaults."""
    if not isinstance(given.get("holdout", ()), tuple):
        raise UsageError(
            "A fraction draws other scenarios once the source has grown, and those may be trained ones. Give the "
            "export as --like, or name the held-out scenarios."
        )
    exports = [export for export in lineage if export.options.get("stage")]
    usable = [export for export in exports if export.runs or split == "train"]
    if usable and given.keys() <= set(FREE_OPTIONS):
        return _plan_of_export(source, usable[-1], "the model's export", given, split, needs_images)
    if exports:
        trained_with = options_like(exports[-1], Options(**given))
        given = {name: getattr(trained_with, name) for name in _OF_PROMPTS} | given
        if given["harness"] == "none":
            given["scenario_dir"] = None
        if split == "train":
            given.setdefault("holdout", trained_with.holdout)
    return make_plan(source, Options(**given), needs_images=needs_images)


def _without_trained(plan: Plan, lineage: Sequence[ExportRecord]) -> Plan:
    """Exclude each scenario that the model was trained on, and its twins."""
    scenarios = frozenset(scenarios_of(plan.corpus.index))
    trained = frozenset(name for name in scenarios if any(export.trains_on(name) for export in lineage))
    trained |= twins_of(trained, plan.corpus, plan.image_paths.files.folders)
    wanted = frozenset(plan.options.scenario or scenarios) & (plan.holdout or scenarios)
    if wanted <= trained:
        raise UsageError(
            "The model was trained on every one of these scenarios, or on a twin of it, so none can test it. Export "
            "each stage with the same --holdout, and train again. To ask for trained steps anyway, add --split train."
        )
    if plan.holdout & trained:
        warn(
            f"Left out {counted(len(plan.holdout & trained), 'held-out scenario')}, such as "
            f"{min(plan.holdout & trained)}, because the model was trained on it or on a twin of it."
        )
    return replace(plan, excluded=plan.excluded | trained)
