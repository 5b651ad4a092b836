"""`export`: set up a plan, write its rows with or without a stage, and add the files that go with them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, get_args

from .. import __version__
from ..jsontext import dumps
from ..output import atomic_folder
from ..problems import OnError, UsageError, counted, warn
from ..records.opening import open_source_or_dataset
from ..sources.source import SourceLike
from ..sources.terms import COPIED_IMAGES, terms_of
from ..steps.like import holdout_note
from ..steps.options import Harness, Options, Reasoning, Stage, ToolListing
from ..steps.plan import Plan, make_plan
from ..templates import qwen35
from ..training.examples import ExampleMaker
from ..training.lengths import TokenCounter
from .checkpoints import seen_by_checkpoints, warn_of_checkpoints
from .formats import TARGETS
from .formats.target import OUR_WORDS, ChatFormat, Target, ViewerFormat
from .holdout_log import HoldoutLog
from .manifest import Manifest
from .plain import gives_steps, write_plain
from .recipe import FOR_OTHER_FAMILIES, write_recipes
from .staged import write_stage


def export(
    source: SourceLike | Any,
    configs: str | Sequence[str] | None = None,
    *,
    to: str,
    out: str | os.PathLike[str],
    stage: Stage | None = None,
    harness: Harness | None = None,
    scenario_dir: str | os.PathLike[str] | None = None,
    reasoning: Reasoning | None = None,
    tools: ToolListing | None = None,
    skip: str | Iterable[str] | None = None,
    predictions: str | os.PathLike[str] | None = None,
    passed: bool = False,
    failed: bool = False,
    all_runs: bool = False,
    scenario: str | Sequence[str] = (),
    bucket: str | int | None = None,
    teacher: str | None = None,
    student: str | None = None,
    holdout: float | Iterable[str] | None = None,
    seed: int = 0,
    tokenizer: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    image_dir: str | os.PathLike[str] | None = None,
    max_image_side: int | None = None,
    copy_images: bool = False,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> Manifest:
    """Write a training set, or trace configs for a trainer or a viewer. Returns what `manifest.json` holds.

    Args:
        source: As in `load_dataset`, or a loaded `Dataset`. `student`, `image_dir`, `max_image_side`, `revision`
            and `token` are as there too.
        configs: One name or several. Under a stage they only choose models: by default the teachers, or all for
            `kto`. Without a stage, by default `per_step`, or `full` for a viewer.
        to: `llamafactory`, `trl`, `swift`, `mmdu`, `atif` or `hub-traces`.
        out: The folder to write. An earlier export in it is replaced, and other files are kept.
        stage: `sft`, `kto`, `dpo` or `grpo`: one file, in which each step has the prompt that it will be served.
        harness: `mm-toolsandbox` lays each prompt out as that benchmark sends it.
        scenario_dir: With `harness`: the benchmark's folder of scenario files, which give each image its id.
        reasoning: What the history keeps: `served` (the default under a stage), `keep`, `last` or `drop`. With
            `harness`, `drop` (the default) or `last`.
        tools: Which tools a step lists: `discovered` (the default under a stage) or `listed`.
        skip: The steps without loss: any of `errors`, `loops`, `broken`, `empty` (these four are the default under a
            stage), `nulls` and `duplicates`.
        predictions: For `dpo`: the replies that `replay` sampled.
        passed: Only runs that passed. It is the default of every stage but `kto`.
        failed: Only runs that failed.
        all_runs: Under a stage: runs with any verdict, or none.
        scenario: Only this scenario, or these.
        bucket: Only the scenarios in this bucket of `teacher` against the student.
        holdout: The scenarios to write to `<name>.holdout.jsonl`: their names, or a fraction to draw with `seed`.
        tokenizer: A model's repo id or folder. Lengths and costs are then in its tokens.
        max_tokens: Drop rows that are longer. Under `sft`, such a row keeps the steps that fit.
        copy_images: For `atif`: copy the images beside the trajectories, where a viewer finds them. Each image
            stays under the licence of its dataset.
        on_error: `skip` leaves out bad records and runs that cannot be exported, and lists them.

    Raises:
        TraceError: The data is bad, the call is wrong, or no row is left. `out` is then as it was.
    """
    options = Options.from_arguments(locals())  # without a stage, the defaults leave each row as it is stored
    target = _target(to, options, copy_images)
    keeps_paths = isinstance(target, ChatFormat) and target.keeps_paths and tokenizer is None and image_dir is None
    opened = open_source_or_dataset(source, revision=revision, token=token)
    for_viewer = isinstance(target, ViewerFormat)
    plan = make_plan(opened, options, needs_images=copy_images, keeps_paths=keeps_paths, for_viewer=for_viewer)
    is_collated = isinstance(target, ChatFormat) and stage in target.collated_stages
    maker = ExampleMaker(plan, token, is_collated=is_collated)
    manifest = _new_manifest(plan, to, maker.counter)
    holdout_log = HoldoutLog() if stage and plan.holdout else None
    seen = seen_by_checkpoints(out, plan.holdout)

    with atomic_folder(out, "export") as output:
        if stage and isinstance(target, ChatFormat):
            write_stage(output, manifest, plan, maker, target, holdout_log)
        else:
            write_plain(output, manifest, plan, maker, target, copy_images=copy_images)
        if holdout_log:
            output.details["holdout"] = holdout_note(plan, holdout_log.held_out_runs)
        manifest.not_as_harness = maker.counts.not_as_harness()
        manifest.images_missing = [] if keeps_paths else sorted(plan.image_paths.missing)
        errors = [problem for problem in plan.corpus.problems if problem.severity == "error"]
        manifest.skipped_records = list(dict.fromkeys(map(str, errors)))
        if isinstance(target, ChatFormat) and target.recipe:
            per_step = [
                name for name, done in manifest.configs.items() if not stage and gives_steps(plan.source, done.config)
            ]
            write_recipes(output, target.recipe, manifest, per_step)
        output.write("TERMS.md", _terms(plan, copy_images))
        output.write("manifest.json", dumps(asdict(manifest), indent=2) + "\n")

    maker.counts.announce(plan.corpus.problems)
    _warn_of_gaps(manifest, target, str(output.target))
    has_recipe = isinstance(target, ChatFormat) and target.recipe
    if has_recipe and not is_collated and maker.counter and maker.counter.is_of_other_family:
        warn(f"{tokenizer} is of another family than Qwen3.5, whose markup the rows have. {FOR_OTHER_FAMILIES}")
    if holdout_log:
        holdout_log.warn()
    warn_of_checkpoints(output.target, seen)
    return manifest


def _target(to: str, options: Options, copy_images: bool) -> Target:
    """Return the format that is named, if it goes with the options."""
    stage = options.stage
    if to not in TARGETS:
        raise UsageError(f"There is no format {to!r}. Use one of: {', '.join(TARGETS)}.")
    if stage is not None and stage not in get_args(Stage):
        raise UsageError(f"There is no stage {stage!r}. Use one of: {', '.join(get_args(Stage))}.")
    able = [name for name, each in TARGETS.items() if isinstance(each, ChatFormat) and stage in each.staged_rows]
    if stage is not None and to not in able:
        raise UsageError(f"{to} has no stage {stage}. Export it to one of: {', '.join(able)}.")
    if (stage == "dpo") != (options.predictions is not None):
        raise UsageError("--stage dpo and --predictions go together. Sample the replies with `mmts replay`.")
    if options.tokenizer is not None and isinstance(TARGETS[to], ViewerFormat):
        raise UsageError(f"{to} is for viewers, and has no length. Leave out --tokenizer.")
    showing = [name for name, each in TARGETS.items() if isinstance(each, ViewerFormat) and each.image_sources]
    if copy_images and to not in showing:
        raise UsageError(f"--copy-images is only for --to {' or '.join(showing)}. Leave it out.")
    return TARGETS[to]


def _terms(plan: Plan, has_images: bool) -> str:
    """Write the text of TERMS.md."""
    paragraphs = ["# Terms", terms_of(plan.source)]
    if has_images:
        paragraphs.append(COPIED_IMAGES)
    return "\n\n".join(paragraphs) + "\n"


def _new_manifest(plan: Plan, to: str, counter: TokenCounter | None) -> Manifest:
    """Return a manifest with all that is known before a row is written."""
    manifest = Manifest(
        source=plan.source.name,
        revision=plan.source.revision,
        invented=plan.source.is_invented,
        version=__version__,
        to=to,
        options=plan.options.as_json(),
        holdout_scenarios=sorted(plan.holdout),
    )
    if counter:
        manifest.image_tokens = "measured" if counter.measures_images else "estimated"
    return manifest


def _warn_of_gaps(manifest: Manifest, target: Target, folder: str) -> None:
    """Warn of whatever may keep a finished export from training as the user expects."""
    if any(OUR_WORDS in row["reasons"] for done in manifest.configs.values() for row in done.altered):
        warn(
            "The model's own words on tools are unknown, so the prompts differ from those that it will be served. "
            f"Add --tokenizer {qwen35.MODEL}, or export where the trainer is installed."
        )
    recipe = target.recipe if isinstance(target, ChatFormat) else None
    if recipe and recipe.globs_paths and any(character in folder for character in "[*?"):
        warn(f"The trainer reads the [, * or ? in {folder} as a pattern, and may find no file. Use another --out.")
    missing = manifest.images_missing
    if missing:
        warn(
            f"Cannot find {counted(len(missing), 'image')}, such as {missing[0]}. Their paths were written as they "
            "are, relative to MM-ToolSandbox's data/ folder. Work from that folder, or give it as --image-dir."
        )
    for name, done in manifest.configs.items():
        if manifest.holdout_scenarios and not done.rows_holdout:
            warn(
                f"{name} has no row in the held-out scenarios, so {done.files[1]} is empty. "
                "Try another --seed, or other scenarios."
            )
