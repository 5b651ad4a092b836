"""`score`: compare files of predictions with the recorded steps, and with each other."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import Any

from ..analysis.estimators import Tally, pooled, pooled_difference, rate_interval
from ..analysis.step_tables import light_trace
from ..corpus import Corpus
from ..index.verdicts import Verdict
from ..jsontext import dumps
from ..problems import OnError, TraceError, UsageError, counted, warn
from ..records.opening import open_source_or_dataset
from ..runs import Run
from ..sources.source import Source, SourceLike
from ..steps.plan import runs_to_score
from ..turns import Call, Step, Tool, split_step_id, step_id
from .matching import Match, is_unparsable, match
from .predictions import FILE_NAME, Prediction, Predictions, read_predictions
from .row_ids import with_step_ids

RATES = Match._fields
_WORST_SHOWN = 10
_PROXY = (
    "These rates are a proxy, not the benchmark: another action can be just as right, and free-text arguments "
    "rarely match."
)


@dataclass(frozen=True)
class _ScoredStep:
    """How well the samples of one step match it."""

    id: str
    scenario: str
    model: str
    tools: frozenset[str]
    """Those that the recorded step calls."""
    rates: Match
    """The mean over the samples."""
    samples: int
    errors: int
    unparsable: int
    expected: str
    got: str
    """The worst sample."""

    def counts_for(self, rate: str) -> bool:
        """Only `action_match` means something for a step that makes no call."""
        return rate == "action_match" or bool(self.tools)


_ScoredFile = dict[str, _ScoredStep]
"""By the step's id."""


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
    corpus = Corpus(open_source_or_dataset(source, revision=revision, token=token), on_error)
    files = [with_step_ids(read_predictions(path), corpus.source) for path in predictions]
    runs, step_count = _predicted_runs(corpus, files)
    corpus.keep_verdict_problems()
    corpus.announce()
    scored = [_score_file(file, runs, corpus.source) for file in files]
    named = list(zip(_names(files), scored, strict=True))
    return {
        "source": corpus.source.name,
        "invented": corpus.source.is_invented,
        "steps": step_count,
        "predictions": [_summary(name, list(steps.values())) for name, steps in named],
        "differences": [_difference(*before, *after) for before, after in combinations(named, 2)],
        "note": _PROXY,
    }


def _predicted_runs(corpus: Corpus, files: list[Predictions]) -> tuple[dict[str, list[Run]], int]:
    """Return the runs that the files name, by id, and count the steps of the source.

    Where several runs have one id, the one that it stands for in the default plan comes first.
    """
    wanted = {split_step_id(name)[0] for file in files for name in file.steps}
    runs: dict[str, list[Run]] = {}
    step_count = 0
    for run, is_default in runs_to_score(corpus):
        if is_default:
            step_count += sum(map(run.has_step, range(len(light_trace(run).steps))))
        if run.id in wanted:
            namesakes = runs.setdefault(run.id, [])
            namesakes.insert(0 if is_default else len(namesakes), run)
    return runs, step_count


def _score_file(file: Predictions, runs: dict[str, list[Run]], source: Source) -> _ScoredFile:
    scored = {}
    for run in _asked_runs(file, runs):
        trace = run.trace()
        for number, step in enumerate(trace.steps):
            name = step_id(run.id, number)
            if name in file.steps and run.has_step(number):
                scored[name] = _score_step(name, run.verdict, step, trace.tools, list(file.steps[name].values()))
    file.check_ids(scored, source.label)
    if not scored:
        raise TraceError(f"{file.path} holds no prediction. Run `mmts replay` until it ends.")
    return scored


def _asked_runs(file: Predictions, runs: dict[str, list[Run]]) -> list[Run]:
    """Choose the run behind each id of a file: the one that `replay` noted, or else that of the default plan."""
    wanted = {split_step_id(name)[0] for name in file.steps}
    asked = []
    doubtful = []
    for name, namesakes in runs.items():
        if name not in wanted:
            continue
        if len(namesakes) > 1:
            noted = [run for run in namesakes if run.digest() == file.run_digests.get(name)]
            if not noted:
                doubtful.append(namesakes[0])
            namesakes = noted or namesakes
        asked.append(namesakes[0])
    if doubtful:
        first = doubtful[0].verdict
        warn(
            f"{file.path} names {counted(len(doubtful), 'run')} by an id that another run has too, such as {first.id}. "
            f"It is scored against the run that `replay` takes by default, here that in {first.file}, line "
            f"{first.line}. Give each run an id of its own."
        )
    return asked


def _score_step(name: str, verdict: Verdict, step: Step, tools: list[Tool], samples: list[Prediction]) -> _ScoredStep:
    replies = [sample.step(tools) for sample in samples]
    matches = [match(step, reply, tools) for reply in replies]
    worst = matches.index(min(matches))
    worst_reply = replies[worst]
    return _ScoredStep(
        id=name,
        scenario=verdict.scenario,
        model=verdict.model,
        tools=frozenset(call.name for call in step.calls),
        rates=Match(*map(fmean, zip(*matches, strict=True))),
        samples=len(samples),
        errors=sum(reply is None for reply in replies),
        unparsable=sum(is_unparsable(reply, step) for reply in replies if reply is not None),
        expected=_describe(step),
        got=f"(error) {samples[worst].error}" if worst_reply is None else _describe(worst_reply),
    )


def _describe(step: Step) -> str:
    """Say in one line what a step does."""
    if step.calls:
        return "; ".join(map(_describe_call, step.calls))
    return f"(says) {step.text}" if step.text else "(nothing)"


def _describe_call(call: Call) -> str:
    arguments = f"broken: {call.arguments}" if call.is_broken else dumps(call.arguments)
    return f"{call.name}({arguments})"


def _names(files: list[Predictions]) -> list[str]:
    """Name each file after its replay folder or its stem, or by its whole path if two such names are equal."""
    short = [file.path.resolve().parent.name if file.path.name == FILE_NAME else file.path.stem for file in files]
    if len(set(short)) == len(short):
        return short
    return [str(file.path) for file in files]


def _tallies(steps: Iterable[_ScoredStep], rate: str) -> list[Tally]:
    """Sum a rate over the steps of each scenario."""
    by_scenario: dict[str, list[float]] = {}
    for step in steps:
        if step.counts_for(rate):
            by_scenario.setdefault(step.scenario, []).append(getattr(step.rates, rate))
    return [Tally(len(values), sum(values)) for values in by_scenario.values()]


def _counts(steps: Sequence[_ScoredStep]) -> dict[str, int]:
    return {
        "steps": len(steps),
        "call_steps": sum(bool(step.tools) for step in steps),
        "scenarios": len({step.scenario for step in steps}),
    }


def _rates(steps: Sequence[_ScoredStep]) -> dict[str, Any]:
    by_rate = {rate: _tallies(steps, rate) for rate in RATES}
    return {
        **_counts(steps),
        **{rate: pooled(tallies).rate if tallies else None for rate, tallies in by_rate.items()},
        "intervals": {rate: rate_interval(tallies) for rate, tallies in by_rate.items()},
    }


def _summary(name: str, steps: list[_ScoredStep]) -> dict[str, Any]:
    tools = sorted({tool for step in steps for tool in step.tools})
    models = sorted({step.model for step in steps})
    misses = [step for step in steps if step.rates.exact < 1]
    misses.sort(key=lambda step: (sum(step.rates), not step.tools))  # the worst first, and calls before speech
    return {
        "name": name,
        **_rates(steps),
        "samples": sum(step.samples for step in steps),
        "errors": sum(step.errors for step in steps),
        "unparsable": sum(step.unparsable for step in steps),
        "by_tool": {tool: _rates([step for step in steps if tool in step.tools]) for tool in tools},
        "by_model": {model: _rates([step for step in steps if step.model == model]) for model in models},
        "worst": [{"id": step.id, "expected": step.expected, "got": step.got} for step in misses[:_WORST_SHOWN]],
    }


def _difference(before_name: str, before: _ScoredFile, after_name: str, after: _ScoredFile) -> dict[str, Any]:
    """Compare two files step by step, over the steps that both have."""
    gains = [_gain(before[name], step) for name, step in after.items() if name in before]
    by_rate = {rate: pooled_difference(_tallies(gains, rate)) for rate in RATES}
    return {
        "name": after_name,
        "minus": before_name,
        **_counts(gains),
        **{rate: found.difference for rate, found in by_rate.items()},
        "intervals": {rate: found.interval for rate, found in by_rate.items()},
        "p_values": {rate: found.p_value for rate, found in by_rate.items()},
    }


def _gain(before: _ScoredStep, after: _ScoredStep) -> _ScoredStep:
    """Return the later step with the change in each rate in place of that rate."""
    return replace(after, rates=Match(*(new - old for old, new in zip(before.rates, after.rates, strict=True))))
