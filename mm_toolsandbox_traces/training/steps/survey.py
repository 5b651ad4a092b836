"""What the runs of the chosen models are like. A plan reads this first, to choose its defaults."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from ...loader.tables.corpus import Corpus
from ...trace.trace import UNJUDGED, Trace
from ...trace.turns import IMAGE_ID_LABEL, IMAGE_MARKER
from .tool_lists import SEARCH_TOOL

_CARDS_COMMIT = "6397aba"
_NUMBERED_SCENARIO = r"scenario_\d+"
_IMAGE_WITH_ID = rf"{IMAGE_ID_LABEL}\d+\n?{IMAGE_MARKER}"


@dataclass
class Survey:
    """The facts on which the defaults depend."""

    is_of_benchmark: bool = False
    """Whether any run was made by MM-ToolSandbox."""
    has_judge: bool = False
    """Whether any run was made by a benchmark, so that one without a verdict may well have failed."""
    is_logged_in: bool = False
    """Whether a system prompt shows that the benchmark ran with `auto_login`."""
    steps: Counter[str] = field(default_factory=Counter)
    steps_with_reasoning: Counter[str] = field(default_factory=Counter)
    """Both are by model."""

    def reasons_mostly(self, model: str) -> bool:
        return self.steps_with_reasoning[model] > self.steps[model] / 2


def survey_of(corpus: Corpus, models: Collection[str]) -> Survey:
    """Read all the runs of these models, whatever their verdicts, so that no filter changes a default."""
    survey = Survey()
    start = len(corpus.problems)
    for run in corpus.runs(None if corpus.source.is_lone_file else models):
        model = run.verdict.model
        if model not in models:
            continue
        trace = run.trace(tools="[]")
        survey.is_of_benchmark = survey.is_of_benchmark or _is_of_benchmark(trace, run.row["tools"])
        survey.has_judge |= bool(survey.is_of_benchmark or trace.meta["sandbox_commit"] or UNJUDGED in trace.extra)
        survey.is_logged_in |= "already logged in" in trace.system.lower()
        steps = [step for number, step in enumerate(trace.steps) if run.has_step(number)]
        survey.steps.update(model for _ in steps)
        survey.steps_with_reasoning.update(model for step in steps if step.reasoning)
    corpus.keep_verdict_problems(start)
    return survey


def _is_of_benchmark(trace: Trace, tools: str) -> bool:
    """Tell MM-ToolSandbox's runs from others. ToolSandbox's have a commit too, but none of the other signs."""
    is_numbered = bool(re.fullmatch(_NUMBERED_SCENARIO, trace.meta["scenario"] or ""))
    has_search = SEARCH_TOOL in tools
    commit = trace.meta["sandbox_commit"]
    if commit:
        return is_numbered or has_search or bool(trace.images) or commit.startswith(_CARDS_COMMIT)
    states_image_ids = any(re.search(_IMAGE_WITH_ID, turn.text) for turn in trace.user_turns)
    return states_image_ids or (is_numbered and has_search)
