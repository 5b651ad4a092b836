"""`like=EXPORT`: a plan for exactly the steps that an export held out, however its source has grown since."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import msgspec
import xxhash

from ..corpus import Corpus
from ..images.paths import ImagePaths
from ..jsontext import dumps, loads
from ..problems import RecordFault, TraceError, UsageError, counted
from ..runs import Run, history_digests
from ..sources.origin import absolute
from ..sources.source import Source
from ..sources.stamp import STAMP_NAME, parse_stamp
from ..trace import Trace
from ..turns import split_step_id
from .causes import causes_in
from .effects import Effects
from .options import Options, given_options
from .plan import Plan, PlannedRun
from .selection import Place, Selection, chosen_models
from .tool_lists import ToolLists

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_FREE_OPTIONS = ("configs", "image_dir", "scenario_dir", "on_error")
"""These may be given in any case. The configs are checked later, by the models that they name."""


class HeldOutRun(msgspec.Struct):
    """The held-out steps of one run, as an export notes them in its stamp."""

    id: str
    steps: list[int]
    steps_digest: str | None = None
    """Of the run up to these steps. A run with another one is not taken."""
    run_digest: str | None = None
    model: str | None = None
    """These two choose among runs that have one id and the same steps."""


class HoldoutNote(msgspec.Struct):
    """What an export with a holdout keeps in the details of its stamp, under the key `holdout`."""

    configs: list[str]
    models: list[str]
    image_dir: str | None
    """As an absolute path. The manifest has it as it was typed."""
    runs: list[HeldOutRun]
    scenario_dir: str | None = None
    """As an absolute path too."""


class _StageManifest(msgspec.Struct):
    files: list[str]
    steps: dict[str, Any] | None = None


class _Manifest(msgspec.Struct):
    """The part of `manifest.json` that is needed here."""

    options: dict[str, Any]
    configs: dict[str, _StageManifest]
    holdout_scenarios: list[str]
    not_as_harness: list[dict[str, Any]] = []


@dataclass(frozen=True)
class _Export:
    """An export with a holdout."""

    folder: Path
    options: Options
    manifest: _Manifest
    note: HoldoutNote | None
    """None for an export of an earlier release, which kept no such note."""


def held_out_run(planned: PlannedRun, steps: Sequence[int]) -> HeldOutRun:
    """Note the held-out steps of a run."""
    run = planned.run
    return HeldOutRun(run.id, sorted(steps), _steps_digest(planned.trace, steps), run.digest(), run.verdict.model)


def holdout_note(plan: Plan, runs: list[HeldOutRun]) -> HoldoutNote:
    """Note all that `plan_like` needs and the manifest lacks."""
    return HoldoutNote(
        configs=list(plan.options.configs),
        models=sorted(plan.selection.models or ()),
        image_dir=absolute(plan.options.image_dir),
        runs=runs,
        scenario_dir=absolute(plan.options.scenario_dir),
    )


def _if_still_there(folder: str | None) -> str | None:
    """Scenario files that have moved are looked for again, beside the images."""
    return folder if folder and Path(folder).is_dir() else None


def refuses_what_contradicts_like(
    *own: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorate a function that takes `like`, so that it refuses an option which the export does not have.

    Inside the function, a default can no longer be told from the same value given by name. `own` names the keywords
    that mean something else there than in `export`.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            like: Any = keywords.get("like")
            if like is not None:
                given = given_options({name: value for name, value in keywords.items() if name not in own})
                _check_agreement(_read_export(like), given)
            return function(*args, **keywords)

        return checked

    return decorate


def plan_like(source: Source, like: str | os.PathLike[str], given: Options, *, needs_images: bool = False) -> Plan:
    """Make the plan of an export's held-out steps. Of the options `given`, only the `_FREE_OPTIONS` count."""
    export = _read_export(like)
    options = replace(
        export.options,
        configs=tuple(export.note.configs) if export.note else given.configs,
        image_dir=given.image_dir or (export.note.image_dir if export.note else export.options.image_dir),
        scenario_dir=given.scenario_dir or _if_still_there(export.note.scenario_dir if export.note else None),
        on_error="skip" if "skip" in (given.on_error, export.options.on_error) else "raise",
        stage="sft",
        tokenizer=None,
        max_tokens=None,
    )
    corpus = Corpus(source, options.on_error)
    models = chosen_models(corpus, replace(options, configs=given.configs or ("full",)))
    _check_configs(export, given.configs, models)
    pinned = _find_runs(corpus, export, models)
    file_models = tuple(dict.fromkeys(file_model for file_model, _ in pinned))
    return Plan(
        corpus=corpus,
        options=options,
        image_paths=ImagePaths(source, options.image_dir, options.max_image_side, required=needs_images),
        selection=Selection(file_models),
        holdout=frozenset(export.manifest.holdout_scenarios),
        pinned=pinned,
        in_own_layout=frozenset(run["id"] for run in export.manifest.not_as_harness),
    )


def _read_export(like: str | os.PathLike[str]) -> _Export:
    folder = Path(like).expanduser()
    if not (folder / "manifest.json").is_file():
        raise UsageError(f"{like} has no manifest.json. Give --like the folder of a training set.")
    details = {}
    if (folder / STAMP_NAME).is_file():
        details = parse_stamp((folder / STAMP_NAME).read_bytes(), str(like)).details
    try:
        manifest = msgspec.json.decode((folder / "manifest.json").read_text(encoding="utf-8-sig"), type=_Manifest)
        note = msgspec.convert(details.get("holdout"), HoldoutNote | None)
    except ValueError as error:
        raise TraceError(f"The manifest or the stamp of {like} is damaged ({error}). Export again.") from None
    stage = manifest.options.get("stage")
    if stage not in manifest.configs:
        raise UsageError(f"{like} is not a training set with a stage, which --like needs. Export again, for a trainer.")
    if not manifest.holdout_scenarios:
        raise UsageError(f"{like} has no holdout, so it has no step to score. Export with --holdout.")
    return _Export(folder, Options.from_json(manifest.options), manifest, note)


def _check_agreement(export: _Export, given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in _FREE_OPTIONS and not _agrees(export, name, value):
            flag = f"--{name.replace('_', '-')}"
            used = dumps(export.options.as_json()[name])
            raise UsageError(
                f"{flag} contradicts --like: {export.folder} was exported with {name} = {used}. Leave out {flag}."
            )


def _agrees(export: _Export, name: str, value: Any) -> bool:
    """Say whether an option asks for what the export has, if perhaps in other words."""
    used = export.options
    if value == getattr(used, name):
        return True
    match name:
        case "passed" | "failed" | "all_runs" if not value:  # a flag that is off was not given
            return True
        case "passed":
            return used.stage != "kto" and not (used.failed or used.all_runs)
        case "scenario":
            return not value or set(value) == set(used.scenario)
        case "holdout":
            return bool(value == tuple(export.manifest.holdout_scenarios))
        case _:
            return False


def _check_configs(export: _Export, configs: Sequence[str], models: Sequence[str]) -> None:
    note = export.note
    if configs and note and set(configs) != set(note.configs) and set(models) != set(note.models):
        raise UsageError(
            f"The configs contradict --like: {export.folder} holds the runs of {', '.join(note.models)}. "
            "Leave out the configs."
        )


def _find_runs(corpus: Corpus, export: _Export, models: Sequence[str]) -> dict[Place, tuple[int, ...]]:
    """Find the export's held-out runs in the source, or raise `TraceError`."""
    wanted = {held.id: held for held in (export.note.runs if export.note else _runs_in_rows(export))}
    if not wanted:
        raise UsageError(f"{export.folder} has no step in its held-out scenarios. Export with another holdout.")
    found: dict[str, tuple[Place, tuple[int, ...]]] = {}
    best_likeness: dict[str, int] = {}
    for file_model in corpus.source.models if corpus.source.is_lone_file else models:
        for position, run in enumerate(corpus.runs([file_model])):
            held = wanted.get(run.id)
            if held is None:
                continue
            steps = _held_out_steps(run, held, export.options)
            likeness = (run.digest() == held.run_digest) + (run.verdict.model == held.model)
            if steps and likeness > best_likeness.get(run.id, -1):
                found[run.id] = ((file_model, position), steps)
                best_likeness[run.id] = likeness
    corpus.keep_verdict_problems()

    lost = [name for name in wanted if name not in found]
    if lost:
        raise TraceError(
            f"{corpus.source.label} lacks {counted(len(lost), 'run')} that {export.folder} held out, or has other "
            f"steps under the same id. The first is {lost[0]}. Give the source that was exported, or export again."
        )
    stage = export.manifest.configs[str(export.options.stage)]
    if sum(len(steps) for _, steps in found.values()) != (stage.steps or {}).get("held_out"):
        raise TraceError(f"{export.folder} does not say exactly which steps it held out. Export again.")
    return dict(found.values())


def _held_out_steps(run: Run, held: HeldOutRun, options: Options) -> tuple[int, ...]:
    """Return the run's held-out steps, or none if it is not the run that was exported."""
    trace = run.trace()
    if max(held.steps) >= len(trace.steps) or not all(map(run.has_step, held.steps)):
        return ()
    if held.steps_digest is not None:
        return tuple(held.steps) if _steps_digest(trace, held.steps) == held.steps_digest else ()
    if options.stage != "sft":
        return tuple(held.steps)
    # The id of such a row names only the last of its steps.
    skipped = causes_in(trace, ToolLists(trace.tools, "listed", {}, {}), options.skip, Effects.of(trace).failed)
    return tuple(number for number in range(max(held.steps) + 1) if run.has_step(number) and number not in skipped)


def _runs_in_rows(export: _Export) -> list[HeldOutRun]:
    """Read the held-out runs of an export that has no note of them, from the ids of its held-out rows."""
    file = export.folder / f"{export.options.stage}.holdout.jsonl"
    steps: dict[str, set[int]] = {}
    try:
        with file.open("rb") as lines:
            for line in lines:
                run, number = split_step_id(loads(line)["id"])
                steps.setdefault(run, set()).add(int(number.partition("_sample")[0]))
    except (OSError, RecordFault, LookupError, ValueError):
        raise TraceError(
            f"{file} is missing or was changed, so the held-out steps are unknown. Export again."
        ) from None
    return [HeldOutRun(run, sorted(numbers)) for run, numbers in steps.items()]


def _steps_digest(trace: Trace, steps: Sequence[int]) -> str:
    """Hash what a run holds up to the last of these steps.

    The tools and the other steps' reasoning are left out, so that a folder and a filtered `Dataset` of it agree.
    """
    last = max(steps)
    images = [image for step in trace.steps[: last + 1] for image in step.images]
    reasoning = [trace.steps[number].reasoning for number in sorted(steps)]
    parts = [trace.system, history_digests(trace.turns)[last], images, reasoning]
    return xxhash.xxh3_64_hexdigest(dumps(parts).encode())
