"""An export for one stage of training: rows that hold each step's context exactly as it will be served."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from ..analysis.step_tables import light_trace
from ..corpus import Corpus
from ..problems import counted
from ..scoring.predictions import Predictions
from ..steps.choosing import Chooser, ChosenRun
from ..steps.context import Serving
from ..training.examples import Example, ExampleMaker, nothing_chosen
from ..training.lengths import spread
from .formats.target import Converted, Json
from .manifest import Cost, Steps
from .pairs import pairs
from .writer import RowWriter

Stage = Literal["sft", "kto", "dpo", "grpo"]
_HISTORY = {
    "served": "Send each reply's reasoning back as reasoning_content. The template keeps it until the user speaks.",
    "keep": "Send all earlier reasoning back, to a template that keeps it. Qwen3.5's own template does not.",
    "last": "Send no earlier reasoning back.",
    "drop": "Send no earlier reasoning back.",
}
_TOOLS = {
    "discovered": "List a tool that a search registers only after that search, as the benchmark does.",
    "listed": "List all of a run's tools from its first step.",
}


def write_stage(
    stage: str,
    configs: str | Sequence[str] | None,
    chooser: Chooser,
    maker: ExampleMaker,
    predictions: Predictions | None,
    to_row: Callable[[Example], Json],
    writer: RowWriter,
) -> Steps:
    done, account, lengths = writer.done, maker.account, list[int]()
    steps = done.steps = Steps()
    cost = done.cost = Cost("tokens" if maker.counter else "characters")

    def examples(chosen: ChosenRun) -> Iterator[Example]:
        if predictions:
            return pairs(chosen, predictions, maker)
        return maker.shared(chosen) if stage == "sft" else maker.single(chosen)

    for chosen in chooser.usable_runs(configs, account, maker.image_paths.of, teachers=stage != "kto"):
        is_held, thinks = chosen.run.verdict.scenario in chooser.selection.held, dict[int, bool]()
        for example in examples(chosen):
            chat = example.chat
            writer.write(chat.id, Converted(to_row(example), chat.changes, chat), is_held)
            thinks |= {number: bool(chat.exchanges[number].reasoning) for number in chat.trained}
            lengths.append(example.size.processed)
            if not is_held:
                cost.add(*example.size)
        if is_held:
            steps.held_out += len(thinks)
        else:
            steps.trained += len(thinks)
            steps.with_reasoning += sum(thinks.values())
    maker.image_paths.check()
    if predictions:
        predictions.check_ids(_step_ids(chooser), chooser.corpus.source.label)
    if not done.rows_out:
        raise nothing_chosen(account, done.rows_holdout)
    done.rows_in, done.rows_unselected, done.dropped = account.runs, account.runs_unselected, account.dropped
    steps.skipped, done.tokens = dict(account.skipped.most_common()), spread(lengths) if maker.counter else None
    return steps


def serving_notes(steps: Steps, serving: Serving) -> list[str]:
    without = steps.trained - steps.with_reasoning
    if not steps.with_reasoning:
        mode = "Serve with thinking off (enable_thinking=false): no step has reasoning, so only that mode is trained."
    elif not without:
        mode = "Serve with thinking on (enable_thinking=true): every step has reasoning."
    else:
        mode = (
            f"{counted(steps.with_reasoning, 'step')} with reasoning train the mode with thinking on, and {without:,} "
            "without train the mode with thinking off. To train one mode, name one teacher or add --reasoning drop."
        )
    return [mode, *([_HISTORY[serving.reasoning]] if steps.with_reasoning else []), _TOOLS[serving.tools]]


def _step_ids(chooser: Chooser) -> set[str]:
    """Of the whole source: a prediction for a run that is not selected is no fault."""
    runs = Corpus(chooser.corpus.source, "skip").runs()
    return {f"{run.id}_step{step.number}" for run in runs for step in light_trace(run).steps}
