"""The statistics of a study, as one JSON document."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import asdict
from itertools import combinations
from statistics import median
from typing import Any, TypeVar

from ..index.verdicts import Verdict
from ..problems import OnError
from ..sources.source import SourceLike
from . import alignment, estimators
from .columns import STRATA
from .compared_runs import ComparedRun
from .estimators import Tally
from .signals import LABELS, RULES, SIZES
from .study import Study, gather, open_sources

Key = TypeVar("Key", bound=Hashable)
_STATUSES = ("stable", "unstable", "fail", "pending", "no_data")
_EVERY_K = 16


def stats(
    *sources: SourceLike | Iterable[SourceLike],
    student: str | None = None,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> dict[str, Any]:
    """Pass rates, paired differences, buckets, breakdowns and failure signals: what `mmts stats --json` prints.

    A source is anything that `load_dataset` takes, or a CSV file with scenario, model, rep and pass. Give
    several, or one list of them. `revision` and `token` apply to the Hub repos among them.
    """
    return summarise(gather(open_sources(sources, revision, token), student, on_error))


def summarise(study: Study) -> dict[str, Any]:
    runs: dict[str, list[ComparedRun]] = {}
    for run in study.runs:
        runs.setdefault(run.verdict.model, []).append(run)
    tallies = {model: _tally(own, lambda verdict: verdict.scenario) for model, own in runs.items()}
    most = max((tally.runs for own in tallies.values() for tally in own.values()), default=1)
    ks = [k for k in range(1, most + 1) if k <= _EVERY_K or k == most or k.bit_count() == 1]
    figures = {m: _model(runs[m], list(tallies[m].values()), Counter(study.statuses[m].values()), ks) for m in runs}
    # Complete teachers first, the strongest leading, and the student last.
    models = sorted(runs, key=lambda m: (m == study.student, figures[m]["partial"], -(figures[m]["pass_rate"] or 0), m))
    tallies = {model: tallies[model] for model in models}
    return {
        "sources": [source.name for source in study.sources],
        "invented": any(source.is_invented for source in study.sources),
        "scenarios": len(study.scenarios),
        "student": study.student,
        "models": {model: figures[model] for model in models},
        "differences": [_difference(model, other, tallies) for model, other in combinations(models, 2)],
        "buckets": {model: study.buckets[model] for model in models if model in study.buckets},
        "breakdowns": {name: found for name in STRATA if (found := _breakdown(study, name, tallies))},
        "signals": {
            model: {"passing": _signals(runs[model], True), "failing": _signals(runs[model], False)}
            for model in models
            if any(run.signals for run in runs[model])
        },
        "tools": {model: found for model in models if (found := _tools(runs[model]))},
        "heuristics": RULES | {"first_difference": alignment.RULE},
        "runs": [_run(run) | {"first_difference": _first_difference(study, run, models)} for run in study.runs],
    }


def _tally(runs: Iterable[ComparedRun], key: Callable[[Verdict], Key]) -> dict[Key, Tally]:
    marks: dict[Key, list[bool]] = {}
    for run in runs:
        if run.verdict.passed is not None:
            marks.setdefault(key(run.verdict), []).append(run.verdict.passed)
    return {name: Tally(len(passes), sum(passes)) for name, passes in marks.items()}


def _rate(tallies: Iterable[Tally]) -> dict[str, Any]:
    total = estimators.pooled(tallies)
    return {"runs": total.runs, "passes": total.passes, "pass_rate": total.rate if total.runs else None}


def _model(runs: list[ComparedRun], tallies: list[Tally], statuses: Counter[str], ks: list[int]) -> dict[str, Any]:
    repetitions = list(_tally(runs, lambda verdict: verdict.rep).values())
    # Repetitions that cover different scenarios differ for that reason too.
    are_alike = all(repetition.runs == len(tallies) for repetition in repetitions)
    return {
        "source": runs[0].source.name,
        **_rate(tallies),
        "stderr": estimators.standard_error(tallies),
        "interval": estimators.rate_interval(tallies),
        "spread": estimators.spread(repetitions) if are_alike else None,
        "scenarios": len(tallies),
        "partial": bool(statuses["pending"] or statuses["no_data"]),
        **{status: statuses[status] for status in _STATUSES},
        "unjudged": sum(run.verdict.passed is None for run in runs),
        "crashed": sum(run.verdict.error is not None for run in runs),
        "pass_at_k": {str(k): estimators.pass_at_k(tallies, k) for k in ks},
        "pass_hat_k": {str(k): estimators.pass_hat_k(tallies, k) for k in ks},
        "scenarios_at_k": {str(k): sum(tally.runs >= k for tally in tallies) for k in ks},
    }


def _difference(model: str, other: str, tallies: dict[str, dict[str, Tally]]) -> dict[str, Any]:
    pairs = [(own, tallies[other][name]) for name, own in tallies[model].items() if name in tallies[other]]
    return {
        "model": model,
        "minus": other,
        "scenarios": len(pairs),
        **estimators.paired_difference(pairs)._asdict(),
        "better": sum(own.rate > theirs.rate for own, theirs in pairs),
        "worse": sum(own.rate < theirs.rate for own, theirs in pairs),
    }


def _breakdown(study: Study, stratum: str, tallies: dict[str, dict[str, Tally]]) -> dict[str, Any]:
    groups: dict[str, list[str]] = {}
    for scenario, facts in study.scenarios.items():
        groups.setdefault(facts.get(stratum, "(unknown)"), []).append(scenario)
    return {
        value: {
            "scenarios": len(names),
            "models": {model: _rate(own[name] for name in names if name in own) for model, own in tallies.items()},
        }
        for value, names in sorted(groups.items())
        if any(stratum in facts for facts in study.scenarios.values())
    }


def _signals(runs: list[ComparedRun], passed: bool) -> dict[str, Any]:
    found = [run.signals for run in runs if run.signals and run.verdict.passed is passed]
    sizes = {name: [size for each in found if (size := getattr(each, name)) is not None] for name in SIZES}
    return {
        "runs": len(found),
        "runs_with": {name: sum(bool(getattr(each, name)) for each in found) for name in LABELS},
        "median": {name: median(values) if values else None for name, values in sizes.items()},
    }


def _tools(runs: list[ComparedRun]) -> dict[str, dict[str, int]]:
    """Those with the most errors first."""
    calls, errors = Counter[str](), Counter[str]()
    for run in runs:
        calls.update(run.calls)
        errors.update(run.errors)
    tools = sorted(calls, key=lambda tool: (-errors[tool], -calls[tool], tool))
    return {tool: {"calls": calls[tool], "errors": errors[tool]} for tool in tools}


def _first_difference(study: Study, run: ComparedRun, models: list[str]) -> dict[str, Any] | None:
    """Of a failed run, against the passed run that the report puts beside it."""
    other = study.reference(run, models) if run.verdict.passed is False else None
    found = study.alignment(run, other) if other and other.verdict.passed else None
    if not (other and found and found.mark):
        return None
    own, theirs = (
        {"step": step, "tool": None if call is None else _tools_called(each)[call]}
        for each, step, call in zip((run, other), found.mark.steps, found.mark.calls, strict=True)
    )
    against = {"model": other.verdict.model, "rep": other.verdict.rep, **theirs}
    return {**own, "is_minor": found.mark.is_minor, "against": against}


def _tools_called(run: ComparedRun) -> list[str]:
    return [call.name for step in run.trace.steps for call in step.calls] if run.trace else []


def _run(run: ComparedRun) -> dict[str, Any]:
    verdict = run.verdict
    return {
        "id": verdict.id,
        "scenario": verdict.scenario,
        "model": verdict.model,
        "rep": verdict.rep,
        "pass": verdict.passed,
        "error": verdict.error,
        "first_error_step": run.first_error_step,
        "signals": asdict(run.signals) if run.signals else None,
    }
