"""An export for one stage of training: rows that hold each step's context exactly as it will be served."""

from collections.abc import Iterator
from contextlib import closing

from ..output import Output
from ..scoring.predictions import Predictions
from ..steps.options import Stage
from ..steps.plan import Plan, PlannedRun
from ..templates.qwen35 import ToolPrompt
from ..training.examples import Example, ExampleMaker
from ..training.lengths import percentiles
from .formats.target import ChatFormat
from .holdout_log import HoldoutLog
from .manifest import ConfigManifest, Cost, Manifest, Steps
from .pairs import check_prediction_ids, pairs, read_samples
from .serving import serving_notes
from .writer import RowWriter, json_line


def write_stage(
    output: Output, manifest: Manifest, plan: Plan, maker: ExampleMaker, target: ChatFormat, log: HoldoutLog | None
) -> None:
    """Write the stage's files, and add what was done to the manifest."""
    stage = plan.options.stage
    assert stage
    predictions = None
    if plan.options.predictions is not None:
        predictions = read_samples(plan.options.predictions, plan)
    tool_prompt = _tool_prompt(maker, target)
    steps = Steps()
    cost = Cost("tokens" if maker.counter else "characters")
    done = manifest.configs[stage] = ConfigManifest(stage, steps=steps, cost=cost)
    lengths = []
    has_images = False
    with closing(RowWriter(output, stage, done, has_holdout=bool(plan.holdout))) as writer:
        for planned in maker.usable_runs():
            has_reasoning: dict[int, bool] = {}  # by step, since a step may stand in several pairs
            for example in _examples(planned, maker, stage, predictions):
                chat = example.chat
                line = json_line(target.staged_rows[stage](example, tool_prompt))
                writer.write(chat.id, line, chat.changes, has_image=bool(chat.images), is_held_out=planned.is_held_out)
                has_reasoning |= {number: bool(chat.exchanges[number].reasoning) for number in chat.loss_steps}
                has_images |= bool(chat.images)
                lengths.append(example.size.longest)
                if not planned.is_held_out:
                    cost.add(example.size.processed, example.size.with_loss)
            note = maker.counts.take if stage == "grpo" else maker.counts.train  # GRPO learns from its own replies
            note(planned, has_reasoning)
            if log and has_reasoning:
                log.add(planned, list(has_reasoning))
            if planned.is_held_out:
                steps.held_out += len(has_reasoning)
            else:
                steps.trained += len(has_reasoning)
                steps.with_reasoning += sum(has_reasoning.values())
    if predictions:
        check_prediction_ids(predictions, plan.source)
    if not done.rows_out:
        raise maker.counts.nothing_left(done.rows_holdout)

    done.rows_in = maker.counts.runs
    done.rows_unselected = maker.counts.runs_unselected
    done.dropped = maker.counts.left_out
    done.tokens = percentiles(lengths) if maker.counter else None
    steps.skipped = dict(maker.counts.skipped.most_common())
    steps.without_image = maker.counts.without_image
    manifest.serving = serving_notes(steps, plan.options, has_images=has_images)
    manifest.notes = list(target.notes.get(stage, ()))


def _examples(
    planned: PlannedRun, maker: ExampleMaker, stage: Stage, predictions: Predictions | None
) -> Iterator[Example]:
    if predictions:
        return pairs(planned, predictions, maker)
    if stage == "sft":
        return maker.shared(planned)
    return maker.single(planned)


def _tool_prompt(maker: ExampleMaker, target: ChatFormat) -> ToolPrompt | None:
    """Find the model's own words on tools: in the template of `--tokenizer`, or else in the installed trainer."""
    if maker.counter and maker.counter.tool_prompt:
        return maker.counter.tool_prompt
    return target.find_tool_prompt() if target.find_tool_prompt else None
