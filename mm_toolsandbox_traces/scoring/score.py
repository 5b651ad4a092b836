"""`score`."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from ..analysis.estimators import Tally, pooled, pooled_difference, rate_interval
from ..corpus import Corpus
from ..jsontext import dumps
from ..problems import OnError, TraceError, UsageError
from ..records.opening import open_rows
from ..sources.source import SourceLike
from ..trace import Trace
from ..turns import Step
from .matching import Match, is_unparsable, match
from .predictions import FILE_NAME, Prediction, Predictions, read_predictions

RATES = Match._fields
_WORST = 10
PROXY = (
    "These rates are a proxy, not the benchmark: another action can be just as right, and free-text arguments "
    "rarely match."
)


@dataclass(frozen=True)
class _Scored:
    id: str
    scenario: str
    model: str
    tools: frozenset[str]
    """Those that the reference calls."""
    rates: Match
    """The mean over the samples."""
    errors: int
    unparsable: int
    samples: int
    expected: str
    got: str
    """The worst sample."""

    def counts_for(self, rate: str) -> bool:
        return rate == "action_match" or bool(self.tools)


def score(
    source: SourceLike | Any,
    *predictions: str | os.PathLike[str],
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> dict[str, Any]:
    """How often the replies in each file match the recorded steps: what `mmts score --json` prints.

    Give the files, or the folders that `replay` wrote, from before to after: each difference is a later one minus
    an earlier one, over the steps that both have. The rates are a proxy: another action can be just as right.
    """
    if not predictions or not all(isinstance(each, str | os.PathLike) for each in predictions):
        raise UsageError("Give each file of predictions as an argument of its own: score(source, before, after).")
    corpus = Corpus(open_rows(source, revision=revision, token=token), on_error)
    files = list(map(read_predictions, predictions))
    scored: list[dict[str, _Scored]] = [{} for _ in files]
    known: set[str] = set()
    for run in corpus.runs():
        trace = run.trace()
        for step in trace.steps:
            if (name := f"{run.id}_step{step.number}") not in known and run.has_step(step.number or 0):
                known.add(name)
                for file, found in zip(files, scored, strict=True):
                    if name in file.steps:
                        place = run.verdict.scenario, run.verdict.model
                        found[name] = _score_step(name, *place, step, trace, list(file.steps[name].values()))
    corpus.keep_verdict_problems()
    corpus.announce()
    for file in files:
        file.check_ids(known, corpus.source.label)
        if not file.steps:
            raise TraceError(f"{file.path} holds no prediction. Run `mmts replay` until it ends.")
    named = list(zip(_names(files), scored, strict=True))
    return {
        "source": corpus.source.name,
        "invented": corpus.source.is_invented,
        "steps": len(known),
        "predictions": [_summary(name, list(found.values())) for name, found in named],
        "differences": [_difference(before, after) for before, after in combinations(named, 2)],
        "note": PROXY,
    }


def _score_step(name: str, scenario: str, model: str, step: Step, trace: Trace, samples: list[Prediction]) -> _Scored:
    replies = [sample.step(trace.tools) for sample in samples]
    matches = [match(step, reply, trace.tools) for reply in replies]
    worst = min(range(len(samples)), key=matches.__getitem__)
    return _Scored(
        *(name, scenario, model, frozenset(call.name for call in step.calls)),
        rates=Match(*map(fmean, zip(*matches, strict=True))),
        errors=sum(reply is None for reply in replies),
        unparsable=sum(is_unparsable(reply, step) for reply in replies if reply is not None),
        samples=len(samples),
        expected=_action(step),
        got=f"(error) {samples[worst].error}" if (reply := replies[worst]) is None else _action(reply),
    )


def _action(step: Step) -> str:
    calls = (f"{c.name}({f'broken: {c.arguments}' if c.is_broken else dumps(c.arguments)})" for c in step.calls)
    return "; ".join(calls) or (f"(says) {step.text}" if step.text else "(nothing)")


def _names(files: list[Predictions]) -> list[str]:
    short = [f.path.resolve().parent.name if f.path.name == FILE_NAME else f.path.stem for f in files]
    return short if len(set(short)) == len(short) else [str(file.path) for file in files]


def _by_scenario(steps: Iterable[_Scored], rate: str, value: Callable[[_Scored], float] | None = None) -> list[Tally]:
    values: dict[str, list[float]] = {}
    for step in steps:
        if step.counts_for(rate):
            values.setdefault(step.scenario, []).append(value(step) if value else getattr(step.rates, rate))
    return [Tally(len(each), sum(each)) for each in values.values()]


def _rates(steps: Sequence[_Scored]) -> dict[str, Any]:
    tallies = {rate: _by_scenario(steps, rate) for rate in RATES}
    return {
        **_counts(steps),
        **{rate: pooled(found).rate if found else None for rate, found in tallies.items()},
        "intervals": {rate: rate_interval(found) for rate, found in tallies.items()},
    }


def _counts(steps: Sequence[_Scored]) -> dict[str, int]:
    scenarios = len({step.scenario for step in steps})
    return {"steps": len(steps), "call_steps": sum(bool(step.tools) for step in steps), "scenarios": scenarios}


def _summary(name: str, steps: list[_Scored]) -> dict[str, Any]:
    tools, models = sorted({tool for step in steps for tool in step.tools}), sorted({step.model for step in steps})
    misses = sorted((step for step in steps if step.rates.exact < 1), key=lambda s: (sum(s.rates), not s.tools))
    return {
        "name": name,
        **_rates(steps),
        **{count: sum(getattr(step, count) for step in steps) for count in ("samples", "errors", "unparsable")},
        "by_tool": {tool: _rates([step for step in steps if tool in step.tools]) for tool in tools},
        "by_model": {model: _rates([step for step in steps if step.model == model]) for model in models},
        "worst": [{"id": step.id, "expected": step.expected, "got": step.got} for step in misses[:_WORST]],
    }


def _difference(before: tuple[str, dict[str, _Scored]], after: tuple[str, dict[str, _Scored]]) -> dict[str, Any]:
    shared = [step for name, step in after[1].items() if name in before[1]]

    def gaps(rate: str) -> list[Tally]:
        return _by_scenario(shared, rate, lambda s: getattr(s.rates, rate) - getattr(before[1][s.id].rates, rate))

    found = {rate: pooled_difference(gaps(rate)) for rate in RATES}
    return {
        "name": after[0],
        "minus": before[0],
        **_counts(shared),
        **{rate: each.difference for rate, each in found.items()},
        "intervals": {rate: each.interval for rate, each in found.items()},
        "p_values": {rate: each.p_value for rate, each in found.items()},
    }
