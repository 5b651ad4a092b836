"""Count what became of a plan's runs and steps, and tell the user."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..images.fileless import HAS_NO_FILE
from ..problems import DUPLICATE_ID, FILELESS_IMAGE, MISPLACED_IMAGES, Problem, UsageError, announce, counted, warn
from ..turns import has_null_argument, run_id, step_id
from .plan import CAUSES, PlannedRun


@dataclass
class SelectionCounts:
    """What became of the runs that a command has read, for its summary and its messages."""

    runs: int = 0
    runs_unselected: int = 0
    left_out: list[dict[str, Any]] = field(default_factory=list)
    """The `id` and the `reason` of each run that is left out."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The steps without loss, by their key in `CAUSES`."""
    without_image: list[str] = field(default_factory=list)
    """The ids of the steps, or of the rows, that are lost because their prompt shows an image without a file."""
    unlisted_tools: dict[str, str] = field(default_factory=dict)
    """For each step that was taken and calls a tool that its prompt does not list, the name of that tool."""
    with_null: list[str] = field(default_factory=list)
    """The ids of the steps that are trained on, and have a null argument."""
    misfits: dict[str, str] = field(default_factory=dict)
    """For each run that was taken and does not fit the rules of the harness, the reason."""

    def usable(self, runs: Iterable[PlannedRun]) -> Iterator[PlannedRun]:
        """Count each run, and yield those that have a step with loss."""
        for planned in runs:
            self.runs += 1
            self.runs_unselected += not planned.is_selected
            self.skipped.update(planned.skipped.values())
            lost = sorted(number for number, cause in planned.skipped.items() if cause == "no_image")
            self.without_image += [step_id(planned.run.id, number) for number in lost]
            if planned.left_out:
                self.left_out.append({"id": planned.run.id, "reason": planned.left_out})
            if planned.steps:
                yield planned

    def take(self, planned: PlannedRun, numbers: Iterable[int]) -> None:
        """Note the steps of a run that are in the result."""
        self.note_layout(planned)
        for number in numbers:
            unlisted = planned.contexts.unlisted_tools(number)
            if unlisted:
                self.unlisted_tools[step_id(planned.run.id, number)] = unlisted[0]

    def train(self, planned: PlannedRun, numbers: Collection[int]) -> None:
        """Note the steps of a run that are in the result, and whose replies a model will learn."""
        self.take(planned, numbers)
        steps = planned.trace.steps
        self.with_null += [step_id(planned.run.id, number) for number in numbers if has_null_argument(steps[number])]

    def note_layout(self, planned: PlannedRun) -> None:
        if planned.not_as_harness:
            self.misfits[planned.run.id] = planned.not_as_harness

    def not_as_harness(self) -> list[dict[str, Any]]:
        return [{"id": run, "reason": reason} for run, reason in self.misfits.items()]

    def nothing_left(self, other_side: int = 0, noun: str = "row") -> UsageError:
        """Explain why no step is left. `other_side` counts the rows or runs on the other side of the holdout."""
        if other_side and self.skipped["no_pair"]:
            return UsageError(
                "All the pairs are in held-out scenarios. Sample the others too: replay without --holdout."
            )
        fates = []
        if self.runs_unselected:
            fates.append(f"{counted(self.runs_unselected, 'run')} not selected")
        fates += [f"{counted(count, 'step')} skipped as {CAUSES[cause]}" for cause, count in self.skipped.items()]
        if other_side:
            fates.append(f"{counted(other_side, noun)} on the other side of the holdout")
        why = f": {'; '.join(fates)}" if fates else ""
        first = f" The first run left out: {self.left_out[0]['reason']}" if self.left_out else ""
        return UsageError(
            f"No step is left of {counted(self.runs, 'run')}{why}.{first} The default is the teachers' passed runs. "
            "Name a config such as `full`, add --all-runs, or widen the filters."
        )

    def announce(self, problems: Sequence[Problem]) -> None:
        """Warn of the source's problems, and of what they and the plan did to the result."""
        announce(self._not_told_below(problems))
        if self.without_image:
            warn(
                f"{HAS_NO_FILE}, so the prompts that show it are left out: {len(self.without_image):,} in all, "
                f"and the first is {self.without_image[0]}. The steps before such an image are kept."
            )
        if self.unlisted_tools:
            step, tool = next(iter(self.unlisted_tools.items()))
            warn(
                f"The prompt does not list a tool that is called, in {counted(len(self.unlisted_tools), 'step')}. The "
                f"first is {step}, which calls {tool}. A model that is served with its tools meets other prompts than "
                "these. Add the definitions to the records' `tools`."
            )
        if self.with_null:
            warn(
                f"A call has a null argument, in {counted(len(self.with_null), 'step')}. The first is "
                f"{self.with_null[0]}. Qwen3.5's template writes it None, and vLLM then gives the tool that text in "
                "place of null. To keep such steps from loss, add nulls to --skip."
            )
        if self.misfits:
            names = ", ".join(list(self.misfits)[:100])
            warn(
                f"The rules of --harness do not fit {counted(len(self.misfits), 'run')}, whose images and turns stay "
                f"as they are: {names}. In the first, {next(iter(self.misfits.values()))}."
            )
        if self.left_out:
            names = ", ".join(run["id"] for run in self.left_out[:100])
            warn(f"Left out {counted(len(self.left_out), 'run')}: {names}. The first: {self.left_out[0]['reason']}")

    def _not_told_below(self, problems: Sequence[Problem]) -> list[Problem]:
        """Leave out the problems that the warnings on what is left out give as their reasons."""
        if self.without_image:
            problems = [problem for problem in problems if problem.cause != FILELESS_IMAGE]
        left_out = [run["id"] for run in self.left_out]
        reasons = [problem for problem in problems if problem.cause in (DUPLICATE_ID, MISPLACED_IMAGES)]
        told = {problem.cause for problem in reasons if run_id(problem.id or "") in left_out[:1]}
        return [
            problem for problem in problems if problem.cause not in told or run_id(problem.id or "") not in left_out
        ]
