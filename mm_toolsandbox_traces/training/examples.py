"""Training rows: a context, and the steps in it that carry loss."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..images.paths import ImagePaths
from ..problems import UsageError, counted
from ..steps.choosing import CAUSES, Account, ChosenRun
from ..steps.context import served_chat, shared_rows
from ..templates.chat import Chat, Exchange
from ..trace import Trace
from .lengths import Size, TokenCounter, characters


@dataclass
class Example:
    chosen: ChosenRun
    context: Trace
    chat: Chat
    """Its images are files, as far as they were found."""
    size: Size
    rejected: Exchange | None = None
    """For a preference pair: the last exchange, with the worse reply."""

    @property
    def label(self) -> bool:
        return bool(self.chosen.run.verdict.passed)


@dataclass
class ExampleMaker:
    image_paths: ImagePaths
    counter: TokenCounter | None
    max_tokens: int | None
    account: Account

    def shared(self, chosen: ChosenRun) -> Iterator[Example]:
        """Steps share a row wherever that changes no step's context."""
        return self._fitting(chosen, shared_rows(chosen.trace, chosen.steps, chosen.serving, chosen.published))

    def single(self, chosen: ChosenRun) -> Iterator[Example]:
        return self._fitting(chosen, ([number] for number in chosen.steps))

    def example(self, chosen: ChosenRun, context: Trace, steps: list[int]) -> Example:
        chat = served_chat(context, steps)
        chat.images = self.image_paths.of(chat.images)
        # Once an image is missing the command fails, and the rest is read only to list them all.
        size = self.counter.size(chat) if self.counter and not self.image_paths.missing else characters(chat)
        return Example(chosen, context, chat, size)

    def fits(self, example: Example) -> bool:
        return self.max_tokens is None or example.size.processed <= self.max_tokens

    def _fitting(self, chosen: ChosenRun, rows: Iterable[list[int]]) -> Iterator[Example]:
        """A row that is too long keeps the steps that fit."""
        for steps in rows:
            for end in range(len(steps), 0, -1):
                if self.fits(example := self.example(chosen, chosen.context(steps[end - 1]), steps[:end])):
                    yield example
                    break
                self.account.skipped["too_long"] += 1


def nothing_chosen(account: Account, held_out: int = 0) -> UsageError:
    if held_out and account.skipped["no_pair"]:
        return UsageError("All the pairs are in held-out scenarios. Sample the others too: replay without --holdout.")
    fates = [f"{counted(account.runs_unselected, 'run')} not selected"] if account.runs_unselected else []
    fates += [f"{counted(count, 'step')} skipped as {CAUSES[cause]}" for cause, count in account.skipped.items()]
    fates += [f"{counted(held_out, 'row')} on the other side of the holdout"] if held_out else []
    first = f" The first run left out: {account.dropped[0]['reason']}" if account.dropped else ""
    return UsageError(
        f"No step is left of {counted(account.runs, 'run')}{': ' if fates else ''}{'; '.join(fates)}.{first} "
        "The default is the teachers' passed runs. Name a config such as `full`, add --all-runs, or widen the filters."
    )
