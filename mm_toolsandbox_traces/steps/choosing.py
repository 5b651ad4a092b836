"""Choose the steps that carry loss, and account for the others."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import xxhash

from ..analysis.signals import has_error, looping_steps
from ..corpus import Corpus
from ..index.buckets import choose_student
from ..jsontext import dumps, loads
from ..problems import Problem, RecordFault, TraceError, UsageError, counted, warn
from ..records.reading import Entry
from ..runs import Run
from ..sources.configs import pick, resolve_trace_config, stored_parts
from ..sources.source import GRAINS, Source
from ..templates.chat import to_chat
from ..tools import Tool
from ..trace import Trace
from ..turns import Step
from .context import Serving, step_context
from .selection import Selection

DEFAULT_SKIP = ("errors", "loops", "broken")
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


@dataclass
class Account:
    """What became of the runs that were read."""

    runs: int = 0
    steps: int = 0
    runs_unselected: int = 0
    steps_unselected: int = 0
    dropped: list[dict[str, Any]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class ChosenRun:
    run: Run
    trace: Trace
    steps: list[int]
    causes: dict[int, str]
    """Why each other step is skipped."""
    serving: Serving
    published: dict[int, list[Tool]]
    """The tools of each step, where the source lists them step by step."""

    def context(self, number: int) -> Trace:
        return step_context(self.trace, number, self.serving, self.published.get(number))


class Chooser:
    def __init__(self, corpus: Corpus, selection: Selection, serving: Serving, skip: str | Iterable[str]) -> None:
        self.corpus, self.selection, self.serving, self.skip = corpus, selection, serving, skip_list(skip)

    def runs(self, models: Sequence[str], account: Account, only: Sequence[str] | None = None) -> Iterator[ChosenRun]:
        """The selected runs in the files of `models`, and of those only the runs of `only`."""
        seen: set[int] = set()
        for model in models:
            lists = self._changing_tools(model)
            for run in self.corpus.runs([model]):
                trace, verdict = run.trace(), run.verdict
                steps = [step for number, step in enumerate(trace.steps) if run.has_step(number)]
                account.runs, account.steps = account.runs + 1, account.steps + len(steps)
                if (only is not None and verdict.model not in only) or not self.selection.takes(
                    verdict.scenario, verdict.passed
                ):
                    account.runs_unselected += 1
                    account.steps_unselected += len(steps)
                    continue
                own = {number: stored.tools for number, stored in (run.stored or {}).items()}
                texts = lists.get((verdict.scenario, verdict.rep), own)
                parsed = {text: loads(text) for text in distinct} if len(distinct := set(texts.values())) > 1 else {}
                chosen = ChosenRun(run, trace, [], {}, self.serving, {n: parsed[t] for n, t in texts.items() if parsed})
                looping = looping_steps(trace)
                for step in steps:
                    if cause := self._cause(chosen, step, looping, seen):
                        chosen.causes[step.number or 0] = cause
                    else:
                        chosen.steps.append(step.number or 0)
                account.skipped.update(chosen.causes.values())
                yield chosen

    def usable_runs(
        self,
        configs: str | Sequence[str] | None,
        account: Account,
        check: Callable[[list[str]], object],
        *,
        teachers: bool,
    ) -> Iterator[ChosenRun]:
        """As `runs`, and a run that cannot be trained on is left out and listed. `check` is given its images.

        Without configs, `teachers` leaves out the student.
        """
        source = self.corpus.source
        names = [configs] if isinstance(configs, str) else configs or ()
        # In a lone file the records name the models, and elsewhere the files do.
        known = list(self.selection.index.statuses) if source.is_lone_file else source.models
        models = list(dict.fromkeys(model for name in names for model in _models_of(name, known, source)))
        if not names:
            student = self._student() if teachers else None
            models = [model for model in known if model != student]
        for chosen in self.runs(source.models if source.is_lone_file else models, account, models):
            try:
                check(to_chat(chosen.trace, frozenset(chosen.steps or [0])).images)
            except (RecordFault, TraceError) as error:
                account.dropped.append({"id": chosen.run.id, "reason": reason_of(error)})
                account.skipped.update(["left_out"] * len(chosen.steps))
            else:
                yield chosen

    def _student(self) -> str | None:
        index, source = self.selection.index, self.corpus.source
        if source.is_lone_file:  # rows of one model are the user's own choice
            return index.student if len(index.statuses) > 1 else None
        return choose_student(source.models, index.named_student, source.label)

    def _cause(self, chosen: ChosenRun, step: Step, looping: set[int | None], seen: set[int]) -> str | None:
        if not step.loss:
            return "marked"
        applies = {
            "broken": any(call.is_broken for call in step.calls),
            "errors": has_error(step),
            "loops": step.number in looping,
        }
        if cause := next((name for name in applies if name in self.skip and applies[name]), None):
            return cause
        if "duplicates" in self.skip:
            context = chosen.context(step.number or 0)
            said = [
                (t.reasoning, t.text, [(c.name, c.arguments) for c in t.calls], t.results)
                if isinstance(t, Step)
                else t.text
                for t in context.turns
            ]
            digest = xxhash.xxh3_128_intdigest(dumps([context.system, context.tools, context.images, said]).encode())
            if digest in seen:
                return "duplicates"
            seen.add(digest)
        return None

    def _changing_tools(self, model: str) -> dict[tuple[str, int], dict[int, str]]:
        """From the per-step file beside a full file: the tools of each step, for the runs in which they change."""
        parts = [part for part in stored_parts(self.corpus.source) if part.model == model and part.whole_runs]
        lists: dict[tuple[str, int], dict[int, str]] = {}
        last, start = "", len(self.corpus.problems)
        for row in (entry.row for entry in self.corpus.entries(parts) if entry.row):
            last = last if row["tools"] == last else row["tools"]  # one copy of equal lists
            lists.setdefault((row["scenario"], row["rep"]), {})[row["step"]] = last
        self.corpus.keep_verdict_problems(start)
        return {run: texts for run, texts in lists.items() if len(set(texts.values())) > 1}


def _models_of(config: str, known: list[str], source: Source) -> list[str]:
    """The grain of the config does not matter, so it need not be one that the source has."""
    if config in GRAINS:
        return known
    if source.is_lone_file and (named := re.fullmatch("(?:full|per_step)_(.+)", config)):
        return [pick(named[1], known, "model", source.label)]
    name = resolve_trace_config(source, re.sub("^full_", "per_step_", config))
    return [name.removeprefix("per_step_")] if name not in GRAINS else known


def skip_list(skip: str | Iterable[str]) -> list[str]:
    names = [name.strip() for name in (skip.split(",") if isinstance(skip, str) else skip) if name.strip()]
    valid = (*DEFAULT_SKIP, "duplicates")
    if names != ["none"] and (unknown := [name for name in names if name not in valid]):
        raise UsageError(f"--skip cannot hold {unknown[0]!r}. Use any of {', '.join(valid)}, or none by itself.")
    return [name for name in valid if name in names]


def warn_of_left_out(runs: list[dict[str, Any]]) -> None:
    if runs:
        names = ", ".join(run["id"] for run in runs[:100])
        warn(f"Left out {counted(len(runs), 'run')}: {names}. The first: {runs[0]['reason']}")


def reason_of(error: RecordFault | TraceError) -> str:
    if isinstance(error, RecordFault):
        return error.message
    return error.problems[0].message if error.problems else str(error)


def placed(error: TraceError, entry: Entry) -> TraceError:
    """The error with the record's file and line."""
    problems = error.problems or [Problem("error", str(error))]
    return TraceError.of(*(entry.problem("error", problem.path, problem.message) for problem in problems))
