"""Preference pairs: the recorded step is chosen, and a sampled reply to the same prompt that misses it is rejected."""

from collections.abc import Iterator
from dataclasses import replace

from ..problems import RecordFault, TraceError, UsageError
from ..scoring.matching import match
from ..scoring.predictions import Predictions
from ..steps.choosing import ChosenRun
from ..steps.context import Serving
from ..training.examples import Example, ExampleMaker
from ..turns import Step


def check_prompts(predictions: Predictions, serving: Serving) -> None:
    for name in ("reasoning", "tools"):
        if (used := predictions.settings.get(name)) not in (None, getattr(serving, name)):
            raise UsageError(f"{predictions.path} answers prompts made with --{name} {used}. Export with the same.")


def pairs(chosen: ChosenRun, predictions: Predictions, maker: ExampleMaker) -> Iterator[Example]:
    for number in chosen.steps:
        found = list(_pairs_of_step(chosen, number, predictions, maker))
        fitting = [example for example, fits in found if fits]
        if not fitting:
            maker.account.skipped["too_long" if found else "no_pair"] += 1
        yield from fitting


def _pairs_of_step(
    chosen: ChosenRun, number: int, predictions: Predictions, maker: ExampleMaker
) -> Iterator[tuple[Example, bool]]:
    if not (samples := predictions.steps.get(f"{chosen.run.id}_step{number}")):
        return
    context, actions = chosen.context(number), list[Step]()
    reference = context.steps[-1]
    for sample, prediction in sorted(samples.items()):
        reply = prediction.step(chosen.trace.tools)
        if reply is None or not (reply.text or reply.calls) or match(reference, reply, chosen.trace.tools).exact:
            continue
        if (action := replace(reply, reasoning="")) in actions:
            continue
        actions.append(action)
        # Reasoning on one side alone would tell the trainer which side is the better one.
        keeps = reference.reasoning and reply.reasoning
        sides = (step if keeps else replace(step, reasoning="") for step in (reference, reply))
        name = f"{context.id}_sample{sample}"
        try:
            better, worse = (
                maker.example(chosen, replace(context, id=name, turns=[*context.turns[:-1], side]), [number])
                for side in sides
            )
        except (RecordFault, TraceError):  # the model wrote an image placeholder
            continue
        better.rejected = worse.chat.exchanges[-1]
        better.chat.changes.update(worse.chat.changes)
        yield better, maker.fits(better) and maker.fits(worse)
