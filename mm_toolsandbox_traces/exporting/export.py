"""`export`."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any, get_args

from .. import __version__
from ..corpus import Corpus
from ..images.paths import ImagePaths
from ..jsontext import dumps
from ..output import atomic_folder, file_name
from ..problems import OnError, TraceError, UsageError, counted, warn
from ..records.opening import open_rows
from ..scoring.predictions import read_predictions
from ..sources.configs import resolve_trace_config
from ..sources.source import Source, SourceLike
from ..sources.terms import terms_of
from ..steps.choosing import DEFAULT_SKIP, Account, Chooser, warn_of_left_out
from ..steps.context import Reasoning, Serving, Tools
from ..steps.selection import Filters, Selection
from ..training.examples import ExampleMaker
from ..training.lengths import open_counter
from .formats import TARGETS
from .formats.target import OUR_WORDS, Setting, Target
from .manifest import ConfigManifest, Manifest
from .pairs import check_prompts
from .plain import RELEASED, PlainExport
from .recipe import STUDENT, write_recipes
from .staged import Stage, serving_notes, write_stage
from .writer import RowWriter


def export(
    source: SourceLike | Any,
    configs: str | Sequence[str] | None = None,
    *,
    to: str,
    out: str | os.PathLike[str],
    stage: Stage | None = None,
    reasoning: Reasoning | None = None,
    tools: Tools | None = None,
    skip: str | Iterable[str] | None = None,
    predictions: str | os.PathLike[str] | None = None,
    passed: bool = False,
    failed: bool = False,
    all_runs: bool = False,
    scenario: str | Sequence[str] = (),
    bucket: str | int | None = None,
    teacher: str | None = None,
    student: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
    tokenizer: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    image_dir: str | os.PathLike[str] | None = None,
    max_image_side: int | None = None,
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
        reasoning: What the history keeps: `served` (the default under a stage), `keep`, `last` or `drop`.
        tools: Which tools a step lists: `discovered` (the default under a stage) or `listed`.
        skip: The steps without loss: any of `errors`, `loops`, `broken` (the default under a stage) and `duplicates`.
        predictions: For `dpo`: the replies that `replay` sampled.
        passed: Only runs that passed. It is the default of every stage but `kto`.
        failed: Only runs that failed.
        all_runs: Under a stage: runs with any verdict, or none.
        scenario: Only this scenario, or these.
        bucket: Only the scenarios in this bucket of `teacher` against the student.
        holdout: The fraction of the scenarios to write to `<name>.holdout.jsonl`, drawn with `seed`.
        tokenizer: A model's repo id or folder. Lengths and costs are then in its tokens.
        max_tokens: Drop rows that are longer. Under `sft`, such a row keeps the steps that fit.
        on_error: `skip` leaves out bad records and runs that cannot be exported, and lists them.

    Raises:
        TraceError: The data is bad, the call is wrong, or no row is left. `out` is then as it was.
    """
    target = _target(to, stage, tokenizer, predictions)
    default = Serving() if stage else RELEASED
    serving = Serving(reasoning or default.reasoning, tools or default.tools)
    filters = Filters(passed, failed, all_runs, scenario, bucket, teacher, student, holdout, seed)
    counter = open_counter(tokenizer, max_tokens, token)
    opened = open_rows(source, revision=revision, token=token)
    names = {} if stage else _resolve(opened, configs, to)
    corpus, skip = Corpus(opened, on_error), (DEFAULT_SKIP if stage else ()) if skip is None else skip
    chooser = Chooser(corpus, Selection(corpus, filters, stage), serving, skip)
    if replies := None if predictions is None else read_predictions(predictions):
        check_prompts(replies, serving)
    keeps_paths = target.keeps_paths and counter is None and image_dir is None
    paths = ImagePaths(
        opened,
        image_dir,
        max_image_side,
        required=bool(counter),
        skips=on_error == "skip",
        look_in_source=not keeps_paths,
    )
    wording = (counter and counter.wording) or (target.find_wording() if stage and target.find_wording else None)
    setting = Setting(paths, opened.is_invented, wording)

    files = {"tokenizer": tokenizer, "image_dir": image_dir, "predictions": predictions}
    options = asdict(filters) | {name: None if path is None else os.fspath(path) for name, path in files.items()}
    options |= {"max_tokens": max_tokens, "max_image_side": max_image_side, "on_error": on_error}
    options |= {"stage": stage, **asdict(serving), "skip": chooser.skip}
    held = chooser.selection.held
    manifest = Manifest(opened.name, opened.revision, opened.is_invented, __version__, to, options, {}, held)
    if counter:
        manifest.image_tokens = "measured" if counter.measures_images else "estimated"

    with atomic_folder(out, "export") as output:
        plain, account = PlainExport(chooser, target, setting, counter, max_tokens), Account()
        with ExitStack() as stack:

            def writer(name: str, config: str) -> RowWriter:
                done = manifest.configs[name] = ConfigManifest(config)
                return RowWriter(output, stack, target, file_name(name), done, bool(held))

            for name, config in names.items():
                plain.write(writer(name, config))
            if stage:
                to_row, maker = (
                    partial(target.stages[stage], setting),
                    ExampleMaker(paths, counter, max_tokens, account),
                )
                steps = write_stage(stage, configs, chooser, maker, replies, to_row, writer(stage, stage))
                manifest.serving, manifest.notes = serving_notes(steps, serving), list(target.notes.get(stage, ()))
        paths.check()
        manifest.images_missing = [] if keeps_paths else sorted(paths.missing)
        manifest.skipped_records = list(dict.fromkeys(str(p) for p in corpus.problems if p.severity == "error"))
        for name, done in manifest.configs.items():
            _check_rows(name, done)
        if target.recipe:
            write_recipes(output, target.recipe, manifest, {name: plain.is_per_step(names[name]) for name in names})
        output.write("TERMS.md", f"# Terms\n\n{terms_of(opened)}\n")
        output.write("manifest.json", dumps(asdict(manifest), indent=2) + "\n")
    corpus.announce()
    warn_of_left_out([*account.dropped, *({"id": name, "reason": why} for name, why in plain.left_out.items())])
    _warn_of_gaps(manifest, str(output.target), lacks_wording=bool(stage and target.find_wording and not wording))
    return manifest


def _target(to: str, stage: str | None, tokenizer: object, predictions: object) -> Target:
    if (target := TARGETS.get(to)) is None:
        raise UsageError(f"There is no format {to!r}. Use one of: {', '.join(TARGETS)}.")
    if stage is not None and stage not in get_args(Stage):
        raise UsageError(f"There is no stage {stage!r}. Use one of: {', '.join(get_args(Stage))}.")
    if stage is not None and stage not in target.stages:
        able = ", ".join(name for name, each in TARGETS.items() if stage in each.stages)
        raise UsageError(f"{to} has no stage {stage}. Export it to one of: {able}.")
    if (stage == "dpo") != (predictions is not None):
        raise UsageError("--stage dpo and --predictions go together. Sample the replies with `mmts replay`.")
    if tokenizer is not None and target.run_file:
        raise UsageError(f"{to} is for viewers, and has no length. Leave out --tokenizer.")
    return target


def _resolve(source: Source, configs: str | Sequence[str] | None, to: str) -> dict[str, str]:
    """The full name of each config, by the name that was asked for."""
    is_viewer = TARGETS[to].run_file is not None
    asked = [configs] if isinstance(configs, str) else configs or ["full" if is_viewer else "per_step"]
    names = {name: resolve_trace_config(source, name) for name in asked}
    for name in names.values():
        if is_viewer and not name.startswith("full"):
            raise UsageError(f"A file for {to} is a whole run, and {name} has steps. Use a full config.")
    return names


def _check_rows(name: str, done: ConfigManifest) -> None:
    if done.rows_out:
        return
    if not done.rows_in:
        raise TraceError(f"{name} has no row to export. Check the source with `mmts validate`.")
    counts = {"not selected": done.rows_unselected, "held out": done.rows_holdout, "dropped": len(done.dropped)}
    fates = ", ".join(f"{count:,} {fate}" for fate, count in counts.items() if count)
    cause = f" (the first: {done.dropped[0]['reason']})" if done.dropped else ""
    shortest = f" The shortest row has {done.tokens['min']:,} tokens." if done.tokens else ""
    raise UsageError(
        f"The selection is empty: of {counted(done.rows_in, 'row')} in {name}, {fates}{cause}.{shortest} "
        "Widen the options, or export another config."
    )


def _warn_of_gaps(manifest: Manifest, folder: str, *, lacks_wording: bool) -> None:
    reasons = (reason for done in manifest.configs.values() for row in done.altered for reason in row["reasons"])
    if lacks_wording and OUR_WORDS in reasons:
        warn(
            "The model's own words on tools are unknown, so the prompts differ from those that it will be served. "
            f"Add --tokenizer {STUDENT}, or export where the trainer is installed."
        )
    if (
        (recipe := TARGETS[manifest.to].recipe)
        and recipe.globs_paths
        and any(character in folder for character in "[*?")
    ):
        warn(f"The trainer reads the [, * or ? in {folder} as a pattern, and may find no file. Use another --out.")
    if missing := manifest.images_missing:
        warn(
            f"Cannot find {counted(len(missing), 'image')}, such as {missing[0]}. Their paths were written as they "
            "are, relative to MM-ToolSandbox's data/ folder. Work from that folder, or give it as --image-dir."
        )
    for name, done in manifest.configs.items():
        if manifest.holdout_scenarios and not done.rows_holdout:
            warn(f"{name} has no row in the held-out scenarios, so {done.files[1]} is empty. Try another --seed.")
