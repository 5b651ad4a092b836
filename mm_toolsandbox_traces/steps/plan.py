"""The plan: the one place that says which runs and steps count, for every command that trains on them or scores them.

It settles, in this order:

1. who the student is, and so whose runs are taken;
2. which runs the filters select;
3. each run's side of the holdout;
4. which runs are left out, because they cannot be trained on;
5. for each step, its context, and whether it has loss or why not.

A plan keeps only the runs' verdicts in memory. `Plan.runs` reads the source again, one run at a time.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import xxhash

from ..analysis.signals import has_error, looping_steps
from ..corpus import Corpus
from ..images.paths import ImagePaths
from ..index.holdout import held_out
from ..jsontext import dumps, loads
from ..problems import RecordFault, TraceError, UsageError, counted, reason_of, warn
from ..runs import Run
from ..sources.configs import stored_parts
from ..sources.source import Source
from ..templates.chat import to_chat
from ..trace import Trace, check_images
from ..turns import Step, Tool, has_broken_call
from .context import Context, Contexts
from .options import Options
from .selection import Selection, select

CAUSES = {
    "marked": "the source marks it as not to be trained on",
    "errors": "one of its calls failed",
    "loops": "it repeats a loop",
    "broken": "one of its calls is broken",
    "duplicates": "an earlier step has the same prompt and reply",
    "too_long": "it does not fit in --max-tokens",
    "left_out": "its run is left out",
    "no_pair": "it has no sampled reply that differs",
}
"""Why a step of a selected run has no loss."""

_ToolsByStep = dict[int, str]
"""The JSON text of each step's tools."""


@dataclass(frozen=True)
class PlannedRun:
    """A run, and all that the plan says about it."""

    run: Run
    trace: Trace
    contexts: Contexts
    is_selected: bool
    is_held_out: bool
    steps: tuple[int, ...] = ()
    """The numbers of the steps that have loss."""
    skipped: Mapping[int, str] = field(default_factory=dict)
    """For each other step of a selected run, its key in `CAUSES`."""
    left_out: str | None = None
    """Why a selected run cannot be used, if it cannot."""


@dataclass(frozen=True)
class Plan:
    """Which runs and steps of a source count, under one set of options. Get it from `make_plan`."""

    corpus: Corpus
    options: Options
    image_paths: ImagePaths
    selection: Selection
    holdout: frozenset[str]
    """The held-out scenarios."""

    @property
    def source(self) -> Source:
        return self.corpus.source

    def runs(self, files: Sequence[str] | None = None) -> Iterator[PlannedRun]:
        """Yield every run in the files of the chosen models, or of the models `files`, selected or not."""
        seen: set[int] = set()
        for model in self.selection.files if files is None else files:
            tools_by_run = _tools_in_per_step_file(self.corpus, model)
            for run in self.corpus.runs([model]):
                trace = run.trace()
                planned = PlannedRun(
                    run=run,
                    trace=trace,
                    contexts=Contexts(trace, self.options, _published_tools(run, tools_by_run)),
                    is_selected=self.selection.takes(run.verdict),
                    is_held_out=run.verdict.scenario in self.holdout,
                )
                if planned.is_selected:
                    planned = self._with_steps(planned)
                    planned = self._without_duplicates(planned, seen)
                    planned = self._left_out_if_unusable(planned)
                yield planned

    def _with_steps(self, planned: PlannedRun) -> PlannedRun:
        """Give loss to each step of the run that is not to be skipped."""
        looping = looping_steps(planned.trace)
        steps = []
        skipped = {}
        for number, step in enumerate(planned.trace.steps):
            if not planned.run.has_step(number):
                continue
            cause = self._cause_to_skip(step, is_looping=number in looping)
            if cause:
                skipped[number] = cause
            else:
                steps.append(number)
        return replace(planned, steps=tuple(steps), skipped=skipped)

    def _cause_to_skip(self, step: Step, *, is_looping: bool) -> str | None:
        skip = self.options.skip
        if not step.loss:
            return "marked"
        if "broken" in skip and has_broken_call(step):
            return "broken"
        if "errors" in skip and has_error(step):
            return "errors"
        if "loops" in skip and is_looping:
            return "loops"
        return None

    def _without_duplicates(self, planned: PlannedRun, seen: set[int]) -> PlannedRun:
        """Skip the steps whose digest is in `seen`, and add the digests of the others to it."""
        if "duplicates" not in self.options.skip:
            return planned
        duplicates = []
        for number in planned.steps:
            digest = _digest(planned.contexts.of(number))
            if digest in seen:
                duplicates.append(number)
            seen.add(digest)
        return _skipping(planned, duplicates, "duplicates")

    def _left_out_if_unusable(self, planned: PlannedRun) -> PlannedRun:
        """Leave out a run that cannot be made a chat with its images. Without a stage, each format decides that."""
        if self.options.stage is None:
            return planned
        try:
            check_images(planned.trace)
            chat = to_chat(planned.trace, planned.steps or [0])
            self.image_paths.of(chat.images)
        except (RecordFault, TraceError) as error:
            return _left_out(planned, reason_of(error))
        return planned


def make_plan(source: Source, options: Options, *, needs_images: bool = False, keeps_paths: bool = False) -> Plan:
    """Settle all that depends on more than one run.

    With `needs_images`, a missing image is an error even without `image_dir`. With `keeps_paths`, the source's own
    folder of images is not searched.
    """
    corpus = Corpus(source, options.on_error, options.student)
    selection = select(corpus, options)
    holdout = [] if options.holdout is None else held_out(corpus.index, options.holdout, options.seed)
    image_paths = ImagePaths(
        source,
        options.image_dir,
        options.max_image_side,
        required=needs_images or options.tokenizer is not None,
        skips=options.on_error == "skip",
        look_in_source=not keeps_paths,
    )
    return Plan(corpus, options, image_paths, selection, frozenset(holdout))


def _tools_in_per_step_file(corpus: Corpus, model: str) -> dict[tuple[str, int], _ToolsByStep]:
    """Read the per-step file beside a model's full file, for the runs whose tools change from step to step."""
    parts = [part for part in stored_parts(corpus.source) if part.model == model and part.whole_runs]
    by_run: dict[tuple[str, int], _ToolsByStep] = {}
    tools = ""
    start = len(corpus.problems)
    for entry in corpus.entries(parts):
        if entry.row:
            if entry.row["tools"] != tools:  # equal lists share one copy
                tools = entry.row["tools"]
            by_run.setdefault((entry.row["scenario"], entry.row["rep"]), {})[entry.row["step"]] = tools
    corpus.keep_verdict_problems(start)
    return {run: by_step for run, by_step in by_run.items() if len(set(by_step.values())) > 1}


def _published_tools(run: Run, tools_by_run: dict[tuple[str, int], _ToolsByStep]) -> dict[int, list[Tool]]:
    """Return each step's own list of tools, or nothing if all steps list the same ones: then `--tools` decides."""
    by_step = tools_by_run.get((run.verdict.scenario, run.verdict.rep))
    if by_step is None:
        by_step = {number: stored.tools for number, stored in (run.stored or {}).items()}
    distinct = set(by_step.values())
    if len(distinct) < 2:
        return {}
    parsed = {text: loads(text) for text in distinct}
    return {number: parsed[text] for number, text in by_step.items()}


def _skipping(planned: PlannedRun, numbers: Sequence[int], cause: str) -> PlannedRun:
    steps = tuple(number for number in planned.steps if number not in numbers)
    return replace(planned, steps=steps, skipped={**planned.skipped, **dict.fromkeys(numbers, cause)})


def _left_out(planned: PlannedRun, reason: str) -> PlannedRun:
    return replace(_skipping(planned, planned.steps, "left_out"), left_out=reason)


def _digest(context: Context) -> int:
    """Hash all that the model is given and says. The ids of calls do not count."""
    said: list[object] = []
    for turn in context.turns:
        if isinstance(turn, Step):
            calls = [(call.name, call.arguments) for call in turn.calls]
            said.append((turn.reasoning, turn.text, calls, turn.results))
        else:
            said.append(turn.text)
    return xxhash.xxh3_128_intdigest(dumps([context.system, context.tools, context.images, said]).encode())


@dataclass
class SelectionCounts:
    """What became of the runs that a command has read, for its summary and its messages."""

    runs: int = 0
    runs_unselected: int = 0
    left_out: list[dict[str, Any]] = field(default_factory=list)
    """The `id` and the `reason` of each run that is left out."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The steps without loss, by their key in `CAUSES`."""

    def usable(self, runs: Iterable[PlannedRun]) -> Iterator[PlannedRun]:
        """Count each run, and yield those that have a step with loss."""
        for planned in runs:
            self.runs += 1
            self.runs_unselected += not planned.is_selected
            self.skipped.update(planned.skipped.values())
            if planned.left_out:
                self.left_out.append({"id": planned.run.id, "reason": planned.left_out})
            if planned.steps:
                yield planned

    def nothing_left(self, other_side: int = 0) -> UsageError:
        """Explain why no step is left. `other_side` counts the rows on the other side of the holdout."""
        if other_side and self.skipped["no_pair"]:
            return UsageError(
                "All the pairs are in held-out scenarios. Sample the others too: replay without --holdout."
            )
        fates = []
        if self.runs_unselected:
            fates.append(f"{counted(self.runs_unselected, 'run')} not selected")
        fates += [f"{counted(count, 'step')} skipped as {CAUSES[cause]}" for cause, count in self.skipped.items()]
        if other_side:
            fates.append(f"{counted(other_side, 'row')} on the other side of the holdout")
        why = f": {'; '.join(fates)}" if fates else ""
        first = f" The first run left out: {self.left_out[0]['reason']}" if self.left_out else ""
        return UsageError(
            f"No step is left of {counted(self.runs, 'run')}{why}.{first} The default is the teachers' passed runs. "
            "Name a config such as `full`, add --all-runs, or widen the filters."
        )

    def warn_of_left_out(self) -> None:
        if self.left_out:
            names = ", ".join(run["id"] for run in self.left_out[:100])
            warn(f"Left out {counted(len(self.left_out), 'run')}: {names}. The first: {self.left_out[0]['reason']}")
