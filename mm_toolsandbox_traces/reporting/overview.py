"""What the overview page shows beyond the statistics: the grid of verdicts, and its filters."""

import re
from collections import Counter
from typing import Any

from ..analysis.columns import STRATA
from ..analysis.compared_runs import ComparedRun
from ..analysis.formatting import caveats
from ..analysis.signals import LABELS, SIZES, present
from ..analysis.study import Study
from ..sources.terms import terms_of
from ..turns import IMAGE_MARKER
from .links import outcome, run_key

_EXCERPT = 140


def overview(study: Study, document: dict[str, Any]) -> dict[str, Any]:
    marks: dict[str, dict[str, list[dict[str, Any]]]] = {name: {} for name in study.scenarios}
    openings: dict[str, str] = {}
    for run in study.runs:
        if run.trace and run.trace.user_turns:
            openings.setdefault(run.verdict.scenario, run.trace.user_turns[0].text)
        marks[run.verdict.scenario].setdefault(run.verdict.model, []).append(_mark(run, study.student))
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "facts": facts,
            "task": facts.get("task") or _excerpt(openings.get(name, "")),
            "marks": marks[name],
            "buckets": {teacher: found[name] for teacher, found in study.buckets.items()},
            "strata": {stratum: facts.get(stratum, "(unknown)") for stratum in STRATA},
        }
        for name, facts in study.scenarios.items()
    ]
    choices = {stratum: list(groups) for stratum, groups in document["breakdowns"].items()}
    tools = _tools(document["tools"])
    choices["signal"] = sorted({label for run in study.runs for label in present(run.signals)})
    choices["tool"] = sorted(filter(None, tools))
    choices["error_in"] = sorted(name for name, errors in tools.items() if name and errors)
    return {
        "rows": rows,
        "failing_tools": [name for name, errors in tools.most_common() if errors],
        "choices": {name: values for name, values in choices.items() if values},
        "bucket_counts": {teacher: Counter(found.values()) for teacher, found in study.buckets.items()},
        "caveats": list(caveats(document["models"])),
        "terms": [(source.name, terms_of(source)) for source in study.sources],
        "labels": LABELS,
        "sizes": SIZES,
    }


def _tools(by_model: dict[str, dict[str, dict[str, int]]]) -> Counter[str]:
    """The errors of every tool that was called."""
    errors = Counter[str]()
    for tools in by_model.values():
        errors.update({name: found["errors"] for name, found in tools.items()})
    return errors


def _excerpt(message: str) -> str:
    """The user's first words stand in for a task that the source does not give."""
    text = re.sub(rf"(?:Image ?\d{{1,3}}: )?{IMAGE_MARKER}\.? ?", "", message).strip()
    return text and f"“{text[:_EXCERPT]}{'…' if len(text) > _EXCERPT else ''}”"


def _mark(run: ComparedRun, student: str | None) -> dict[str, Any]:
    verdict = run.verdict
    is_left = verdict.passed if student is None else verdict.model != student
    return {
        "key": run_key(verdict),
        "model": verdict.model,
        "rep": verdict.rep,
        "outcome": outcome(verdict),
        "signals": present(run.signals),
        "tools": list(run.calls),
        "failedTools": list(run.errors),
        "side": "a" if is_left else "b",
    }
