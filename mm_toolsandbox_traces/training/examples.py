"""Training examples: a context, the steps in it that carry loss, and its length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..steps.context import Context
from ..steps.counts import SelectionCounts
from ..steps.plan import Plan, PlannedRun
from ..templates.chat import Chat, Exchange
from ..trace import KEEPS_REASONING, KEEPS_TURNS_APART, Row, Trace, to_row
from .lengths import Size, TokenCounter, size_in_characters


@dataclass
class Example:
    """What one training row holds, before it is written in a trainer's format."""

    planned: PlannedRun
    context: Context
    chat: Chat
    """Its images are files on this machine, as far as they were found."""
    size: Size
    rejected: Exchange | None = None
    """For a preference pair: the last exchange again, with the worse reply."""

    @property
    def label(self) -> bool:
        """KTO's label, which is the verdict of the whole run."""
        return bool(self.planned.run.verdict.passed)

    def row(self) -> Row:
        return training_row(self.planned, self.context, sorted(self.chat.loss_steps))


def training_row(planned: PlannedRun, context: Context, loss_steps: list[int]) -> Row:
    """Write a row of `training_set`: the trace columns and `loss`. `context_of_row` reads it."""
    trace = planned.trace
    layout = {KEEPS_REASONING: context.keeps_reasoning, KEEPS_TURNS_APART: context.keeps_turns_apart}
    # The source may be a training set that was made in another way.
    extra = {key: value for key, value in trace.extra.items() if key not in layout}
    extra |= {key: True for key, holds in layout.items() if holds}
    return to_row(context, trace.meta, extra, step=loss_steps[-1]) | {"loss": loss_steps}


def context_of_row(row: Trace) -> Context:
    """Return the context that a row of `training_set` was written from, given that row as a `Trace`."""
    keeps_reasoning = bool(row.extra.get(KEEPS_REASONING))
    keeps_turns_apart = bool(row.extra.get(KEEPS_TURNS_APART))
    return Context(row.id, row.system, row.tools, row.turns, row.images, keeps_reasoning, keeps_turns_apart)


class ExampleMaker:
    """Makes and measures the examples of a plan's runs. It counts the steps that are lost as too long."""

    def __init__(self, plan: Plan, token: str | bool | None, *, is_collated: bool = True) -> None:
        """`is_collated` is as for `TokenCounter`."""
        tokenizer = plan.options.tokenizer
        self.counter = None if tokenizer is None else TokenCounter(tokenizer, token, is_collated=is_collated)
        self.counts = SelectionCounts()
        self.options = plan.options
        self.source = plan.source
        self._plan = plan

    def usable_runs(self) -> Iterator[PlannedRun]:
        """Yield the plan's runs that have a step with loss, and add all its runs to `counts`.

        At the end, it raises `TraceError` for all the missing images at once.
        """
        yield from self.counts.usable(self._plan.runs())
        self._plan.image_paths.check()

    def shared(self, planned: PlannedRun) -> Iterator[Example]:
        """Yield the run's examples, in which steps share a row wherever that changes no step's context.

        Such a row is the context of its last step, and has that step's id.
        """
        return self._fitting(planned, planned.contexts.step_groups(planned.steps))

    def single(self, planned: PlannedRun) -> Iterator[Example]:
        """Yield an example for each step of the run."""
        return self._fitting(planned, ([number] for number in planned.steps))

    def example(self, planned: PlannedRun, context: Context, loss_steps: list[int]) -> Example:
        image_paths = self._plan.image_paths
        chat = context.chat(loss_steps)
        chat.images = image_paths.of(chat.images)
        # Once an image is missing the command fails, and the rest is read only to list them all.
        if self.counter and not image_paths.missing:
            return Example(planned, context, chat, self.counter.size(chat))
        return Example(planned, context, chat, size_in_characters(chat))

    def fits(self, example: Example) -> bool:
        max_tokens = self.options.max_tokens
        return max_tokens is None or example.size.longest <= max_tokens

    def _fitting(self, planned: PlannedRun, rows: Iterable[list[int]]) -> Iterator[Example]:
        """Yield an example for each group of steps. One that is too long loses its last steps until it fits."""
        for steps in rows:
            while steps:
                example = self.example(planned, planned.contexts.of(steps[-1]), steps)
                if self.fits(example):
                    yield example
                    break
                self.counts.skipped["too_long"] += 1
                steps = steps[:-1]
