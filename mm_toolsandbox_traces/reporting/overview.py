"""Work out what the overview page shows beyond the statistics: the grid of verdicts, and its filters."""

import re
from collections import Counter
from typing import Any

from ..analysis.columns import UNKNOWN_STRATUM
from ..analysis.compared_runs import ComparedRun
from ..analysis.formatting import caveats
from ..analysis.signals import LABELS, SIZES, signal_labels
from ..analysis.study import Study
from ..index.strata import STRATA
from ..sources.terms import terms_of
from ..turns import IMAGE_MARKER
from .links import outcome, run_anchor

_EXCERPT_LENGTH = 140
# An image marker with its caption and full stop, if it has them: `Image1: <ImageHere>. `
_CAPTIONED_IMAGE = re.compile(rf"(?:Image ?\d{{1,3}}: )?{IMAGE_MARKER}\.? ?")


def overview(study: Study, document: dict[str, Any]) -> dict[str, Any]:
    """Return the variables of the overview's template. `document` holds the statistics of the study."""
    errors = _errors_by_tool(document["tools"])
    return {
        "rows": [_grid_row(study, scenario) for scenario in study.scenarios],
        "failing_tools": [tool for tool, count in errors.most_common() if count],
        "choices": _filter_choices(study, document, errors),
        "bucket_counts": {teacher: Counter(buckets.values()) for teacher, buckets in study.buckets.items()},
        "caveats": list(caveats(document["models"])),
        "terms": [(source.name, terms_of(source)) for source in study.sources],
        "labels": LABELS,
        "sizes": SIZES,
    }


def _errors_by_tool(tools_by_model: dict[str, dict[str, dict[str, int]]]) -> Counter[str]:
    """Add up the errors of all models, for every tool that was called. A tool without errors has 0."""
    errors: Counter[str] = Counter()
    for tools in tools_by_model.values():
        for tool, counts in tools.items():
            errors[tool] += counts["errors"]
    return errors


def _filter_choices(study: Study, document: dict[str, Any], errors: Counter[str]) -> dict[str, list[str]]:
    """Return the values that each filter offers. A filter with nothing to offer is left out."""
    named_tools = sorted(tool for tool in errors if tool)
    choices = {stratum: list(groups) for stratum, groups in document["breakdowns"].items()}
    choices["signal"] = sorted({label for run in study.runs for label in signal_labels(run.signals)})
    choices["tool"] = named_tools
    choices["error_in"] = [tool for tool in named_tools if errors[tool]]
    return {name: values for name, values in choices.items() if values}


def _grid_row(study: Study, scenario: str) -> dict[str, Any]:
    """Describe a scenario's row of the grid, in which each model has a mark for each of its runs."""
    runs = study.by_scenario[scenario]
    facts = study.scenarios[scenario]
    marks: dict[str, list[dict[str, Any]]] = {}
    for run in runs:
        marks.setdefault(run.verdict.model, []).append(_grid_mark(run, study.student))
    return {
        "name": scenario,
        "facts": facts,
        "task": facts.get("task") or _excerpt(_first_message(runs)),
        "marks": marks,
        "buckets": {teacher: buckets[scenario] for teacher, buckets in study.buckets.items()},
        "strata": {stratum: facts.get(stratum, UNKNOWN_STRATUM) for stratum in STRATA},
    }


def _first_message(runs: list[ComparedRun]) -> str:
    """Return the user's first words, which stand in for a task that the source does not give."""
    for run in runs:
        if run.trace and run.trace.user_turns:
            return run.trace.user_turns[0].text
    return ""


def _excerpt(message: str) -> str:
    """Quote the start of a message, without its images."""
    text = _CAPTIONED_IMAGE.sub("", message).strip()
    if not text:
        return ""
    if len(text) > _EXCERPT_LENGTH:
        text = text[:_EXCERPT_LENGTH] + "…"
    return f"“{text}”"


def _grid_mark(run: ComparedRun, student: str | None) -> dict[str, Any]:
    verdict = run.verdict
    return {
        "key": run_anchor(verdict),
        "model": verdict.model,
        "rep": verdict.rep,
        "outcome": outcome(verdict),
        "signals": signal_labels(run.signals),
        "tools": list(run.calls),
        "failedTools": list(run.errors),
        "side": "a" if _opens_on_the_left(run, student) else "b",
    }


def _opens_on_the_left(run: ComparedRun, student: str | None) -> bool:
    """Tell whether a run opens on the left of its page, as a teacher's does. Without a student, a passed run does."""
    if student is None:
        return bool(run.verdict.passed)
    return run.verdict.model != student
