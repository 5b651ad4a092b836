"""The plan: the one place that says which runs and steps count, for every command that trains on them or scores them.

It settles, in this order:

1. who the student is, and so whose runs are taken;
2. which runs the filters select, and which of two runs with one id counts;
3. each run's side of the holdout;
4. which runs are left out, because they cannot be trained on;
5. for each step, its context, laid out as a harness sends it if one is named, and whether it has loss or why not.

The source is read twice. `make_plan` reads it for the verdicts, which are all that a plan keeps in memory. Then
`Plan.runs` reads it again, one run at a time. `corpus.py` says how a line of a file becomes a run.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import xxhash

from ..analysis.signals import looping_steps
from ..corpus import Corpus
from ..images.paths import ImagePaths
from ..index.holdout import held_out
from ..jsontext import dumps
from ..problems import RecordFault, TraceError, UsageError, reason_of
from ..reading.results import has_error
from ..runs import Run
from ..sources.source import Source
from ..templates.chat import to_chat
from ..trace import Trace, check_images, misplacement
from ..turns import Step, has_broken_call, has_null_argument
from .context import Context, Contexts, published_tools, read_step_tools
from .harness import as_sent
from .options import Options
from .scenario_files import ScenarioFiles
from .selection import Place, Selection, UnclearStudent, select, superseded_runs

CAUSES = {
    "marked": "the source marks it as not to be trained on",
    "errors": "one of its calls failed",
    "loops": "it repeats a loop",
    "broken": "one of its calls is broken",
    "empty": "it has neither text nor call",
    "nulls": "one of its calls has a null argument",
    "no_reasoning": "it has no reasoning, and the harness asks with thinking on",
    "no_image": "its prompt shows an image that a tool made, which has no file",
    "duplicates": "an earlier step has the same prompt and reply",
    "too_long": "it does not fit in --max-row-tokens",
    "left_out": "its run is left out",
    "no_pair": "it has no sampled reply that differs",
}
"""Why a step of a selected run has no loss."""


@dataclass(frozen=True)
class PlannedRun:
    """A run, and all that the plan says about it."""

    run: Run
    trace: Trace
    contexts: Contexts
    is_held_out: bool
    is_selected: bool = False
    steps: tuple[int, ...] = ()
    """The numbers of the steps that have loss."""
    skipped: Mapping[int, str] = field(default_factory=dict)
    """For each other step of a selected run, its key in `CAUSES`."""
    left_out: str | None = None
    """Why a selected run cannot be used, if it cannot."""
    not_as_harness: str | None = None
    """Why a selected run keeps its own layout, if it does not fit the rules of the harness."""


@dataclass(frozen=True)
class Plan:
    """Which runs and steps of a source count, under one set of options. Get it from `make_plan`."""

    corpus: Corpus
    options: Options
    image_paths: ImagePaths
    selection: Selection
    holdout: frozenset[str]
    """The held-out scenarios."""
    scenario_files: ScenarioFiles
    superseded: Mapping[Place, str] = field(default_factory=dict)
    """The runs whose id stands for another run, each with the reason."""
    pinned: Mapping[Place, tuple[int, ...]] | None = None
    """With `like`: the very steps to take. They are all held out, and no filter applies."""

    @property
    def source(self) -> Source:
        return self.corpus.source

    def runs(self, file_models: Sequence[str] | None = None, *, held_out_only: bool = False) -> Iterator[PlannedRun]:
        """Yield every run in the files of the chosen models, or of the models `file_models`, selected or not."""
        file_models = self.selection.file_models if file_models is None else file_models
        runs = self._runs_with_duplicates(file_models, held_out_only)
        if "duplicates" not in self.options.skip or self.pinned is not None:
            return runs
        # A step that stands on both sides is trained on, and not scored, wherever it comes first.
        trained = self._trained_digests(file_models) if self.holdout else set()
        seen: set[int] = set()
        return (_without_duplicates(planned, trained if planned.is_held_out else seen) for planned in runs)

    def _runs_with_duplicates(self, file_models: Sequence[str], held_out_only: bool) -> Iterator[PlannedRun]:
        for file_model in file_models:
            step_tools = read_step_tools(self.corpus, file_model)
            for position, run in enumerate(self.corpus.runs([file_model])):
                trace = run.trace()
                contexts = Contexts(trace, self.options, published_tools(run, step_tools))
                is_held_out = self.pinned is not None or run.verdict.scenario in self.holdout
                planned = PlannedRun(run, trace, contexts, is_held_out)
                if is_held_out or not held_out_only:
                    planned = self._with_steps(planned, (file_model, position))
                yield planned

    def _with_steps(self, planned: PlannedRun, place: Place) -> PlannedRun:
        """Select the run or not, and say which of its steps have loss."""
        if self.pinned is not None:
            if place not in self.pinned:
                return planned
            planned = replace(planned, is_selected=True, steps=self.pinned[place])
        else:
            if not self.selection.takes(planned.run.verdict):
                return planned
            steps, skipped = steps_to_train(planned.run, planned.trace, self.options)
            planned = replace(planned, is_selected=True, steps=steps, skipped=skipped)
            planned = _skipping(planned, self._steps_without_image(planned), "no_image")
        reason = self.superseded.get(place) or self._why_unusable(planned)
        if reason and self.pinned is not None:
            raise TraceError(f"The held-out run {planned.run.id} can no longer be used: {reason}")
        if reason:
            return replace(_skipping(planned, planned.steps, "left_out"), left_out=reason)
        return planned if self.options.harness is None else self._as_harness_sends(planned)

    def _as_harness_sends(self, planned: PlannedRun) -> PlannedRun:
        try:
            trace = as_sent(planned.trace, planned.run.verdict.scenario, self.scenario_files)
        except RecordFault as fault:
            return replace(planned, not_as_harness=fault.message)
        return replace(planned, contexts=Contexts(trace, self.options, planned.contexts.own_tools, is_as_sent=True))

    def _steps_without_image(self, planned: PlannedRun) -> list[int]:
        """Return the steps from the first image without a file on. Without a stage, each row answers for itself."""
        trace = planned.trace
        if self.options.stage is None:
            return []
        fileless = self.image_paths.fileless.in_trace(trace)
        if not fileless or misplacement(len(trace.images), trace.placeholders, trace.extra):
            return []
        sound = len(list(takewhile(lambda step: set(step.images).isdisjoint(fileless), trace.steps)))
        return [number for number in planned.steps if number >= sound]

    def _why_unusable(self, planned: PlannedRun) -> str | None:
        """Say why a run cannot be made a chat with its images. Without a stage, each format decides that itself."""
        if self.options.stage is None:
            return None
        try:
            check_images(planned.trace)
            chat = to_chat(planned.trace, planned.steps or [0])  # a run without loss is tried on its first step
            self.image_paths.of(chat.images)  # this checks and shrinks each image once, and notes the missing ones
        except (RecordFault, TraceError) as error:
            return reason_of(error)
        return None

    def _trained_digests(self, file_models: Sequence[str]) -> set[int]:
        trained = (planned for planned in self._runs_with_duplicates(file_models, False) if not planned.is_held_out)
        return {_digest(planned.contexts.of(number)) for planned in trained for number in planned.steps}


def make_plan(
    source: Source, options: Options, *, needs_images: bool = False, keeps_paths: bool = False, for_viewer: bool = False
) -> Plan:
    """Settle all that depends on more than one run.

    With `needs_images`, a missing image is an error even without `image_dir`. With `keeps_paths`, the source's own
    folder of images is not searched. With `for_viewer`, an image keeps its transparent pixels.
    """
    corpus = Corpus(source, options.on_error, options.student)
    selection = select(corpus, options)  # under a stage, this is the first reading
    # Without a stage, each row is written as it is, whatever its id.
    superseded = superseded_runs(corpus, selection.file_models, selection) if options.stage else {}
    holdout = [] if options.holdout is None else held_out(corpus.index, options.holdout, options.seed)
    image_paths = ImagePaths(
        source,
        options.image_dir,
        options.max_image_side,
        required=needs_images or options.tokenizer is not None,
        skips=options.on_error == "skip",
        look_in_source=not keeps_paths,
        for_model=not for_viewer,
    )
    return Plan(
        corpus, options, image_paths, selection, frozenset(holdout), open_scenario_files(corpus, options), superseded
    )


def open_scenario_files(corpus: Corpus, options: Options) -> ScenarioFiles:
    if options.scenario_dir is not None and options.harness is None:
        raise UsageError("--scenario-dir gives the ids of the benchmark's images. Add --harness mm-toolsandbox.")
    files = ScenarioFiles(options.scenario_dir)
    if options.scenario_dir is not None:
        files.check_has_any({verdict.scenario for verdict in corpus.index.verdicts})
    return files


def runs_to_score(corpus: Corpus) -> Iterator[tuple[Run, bool]]:
    """Yield every run of a source, and whether it is the one that its id stands for in the default plan."""
    try:
        selection = select(corpus, Options(stage="sft"))
    except UnclearStudent:
        selection = select(corpus, Options(stage="sft", configs=("full",)))
    superseded = superseded_runs(corpus, corpus.source.models, selection)
    for file_model in corpus.source.models:
        for position, run in enumerate(corpus.runs([file_model])):
            yield run, (file_model, position) not in superseded


def steps_to_train(run: Run, trace: Trace, options: Options) -> tuple[tuple[int, ...], dict[int, str]]:
    """Return the numbers of a run's steps that have loss, and for each other step its key in `CAUSES`."""
    skip = options.skip
    looping = looping_steps(trace)
    steps = []
    skipped = {}
    for number, step in enumerate(trace.steps):
        if not run.has_step(number):
            continue
        if not step.loss:
            skipped[number] = "marked"
        elif "broken" in skip and has_broken_call(step):
            skipped[number] = "broken"
        elif "empty" in skip and not (step.text or step.calls):
            skipped[number] = "empty"
        elif "errors" in skip and has_error(step):
            skipped[number] = "errors"
        elif "loops" in skip and number in looping:
            skipped[number] = "loops"
        elif "nulls" in skip and has_null_argument(step):
            skipped[number] = "nulls"
        elif options.always_thinks and not step.reasoning:
            skipped[number] = "no_reasoning"
        else:
            steps.append(number)
    return tuple(steps), skipped


def _without_duplicates(planned: PlannedRun, seen: set[int]) -> PlannedRun:
    """Skip the steps whose digest is in `seen`, and add the digests of the others to it."""
    duplicates = []
    for number in planned.steps:
        digest = _digest(planned.contexts.of(number))
        if digest in seen:
            duplicates.append(number)
        seen.add(digest)
    return _skipping(planned, duplicates, "duplicates")


def _skipping(planned: PlannedRun, numbers: Sequence[int], cause: str) -> PlannedRun:
    steps = tuple(number for number in planned.steps if number not in numbers)
    return replace(planned, steps=steps, skipped={**planned.skipped, **dict.fromkeys(numbers, cause)})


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
