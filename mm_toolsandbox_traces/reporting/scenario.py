"""Describe the runs of one scenario as plain data, from which the page's script draws any two.

The script puts every string into the page as text, and numbers of the trace reach it already written out, since
JavaScript would round the large ones.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..analysis.alignment.align import Alignment
from ..analysis.alignment.prepared import split_segments
from ..analysis.compared_runs import ComparedRun
from ..analysis.formatting import size
from ..analysis.signals import Loop, find_loops, is_unknown, signal_labels
from ..analysis.study import Study
from ..problems import counted
from ..reading.addresses import shown_address
from ..reading.results import error_positions
from ..trace import Trace
from ..turns import IMAGE_MARKER, Call, Step, UserTurn, tool_names
from .links import ImageLinks, outcome, run_anchor

View = dict[str, Any]
"""An object as the page's script gets it."""

_ALL_PAIRS_UP_TO = 40
"""The pairs grow with the square of the runs. Past this many, only the runs that a page opens with get them all."""
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_REASONING_LABELS = {
    "openai_summary": "reasoning summary",
    "qwen_native": "full reasoning",
    "kimi_native": "full reasoning",
}


def run_views(study: Study, scenario: str, models: list[str], links: ImageLinks) -> list[View]:
    """Describe each run of the scenario, in the order of `models`, which is that of `stats`.

    A run holds its alignments with the runs after it.
    """
    runs = sorted(study.by_scenario[scenario], key=lambda run: models.index(run.verdict.model))
    references = [study.reference(run, models) for run in runs]
    aligned_with_all = {id(run) for run in runs}
    if len(runs) > _ALL_PAIRS_UP_TO:
        aligned_with_all = {id(reference) for reference in references}

    def alignment(run: ComparedRun, other: ComparedRun) -> Alignment | None:
        if id(run) in aligned_with_all or id(other) in aligned_with_all:
            return study.alignment(run, other)
        return None

    views = []
    for number, (run, reference) in enumerate(zip(runs, references, strict=True)):
        view = _run_view(run, reference, study.student, links)
        view["alignments"] = [alignment(run, later) for later in runs[number + 1 :]]
        views.append(view)
    return views


def _run_view(run: ComparedRun, reference: ComparedRun | None, student: str | None, links: ImageLinks) -> View:
    verdict = run.verdict
    return {
        "key": run_anchor(verdict),
        "model": verdict.model,
        "rep": verdict.rep,
        "isStudent": verdict.model == student,
        "outcome": outcome(verdict),
        "error": verdict.error,
        "reason": run.reason,
        "scenarioReason": run.scenario_reason,
        "signals": signal_labels(run.signals),
        "size": _steps_and_calls(run),
        "details": [(name, _as_text(value)) for name, value in _details(run) if value is not None],
        "trace": _TraceViewer(run.trace, run, links).view() if run.trace else None,
        "reference": run_anchor(reference.verdict) if reference else None,
    }


def _steps_and_calls(run: ComparedRun) -> str | None:
    if run.signals is None:
        return None
    return f"{counted(run.signals.steps, 'step')}, {counted(run.signals.calls, 'call')}"


def _details(run: ComparedRun) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each further thing that is known of a run."""
    verdict = run.verdict
    yield "id", verdict.id
    yield "source", run.source.name
    yield "file", f"{verdict.file}, line {verdict.line}"
    yield from run.figures.items()
    if run.signals and run.signals.prompt_growth:
        yield "prompt growth", f"{size(run.signals.prompt_growth)}×"
    if run.trace:
        for key in ("bucket", "reasoning_source", "sandbox_commit"):
            yield key, run.trace.meta[key]
        yield from run.trace.extra.items()


def _as_text(value: Any) -> str:
    """Leave a string as it is, and write anything else as JSON."""
    if type(value) in (str, int):
        return str(value)
    return _ENCODER.encode(value)


def _reasoning_label(reasoning_source: str | None) -> str:
    if not reasoning_source:
        return "reasoning"
    return _REASONING_LABELS.get(reasoning_source, f"reasoning ({reasoning_source})")


class _TraceViewer:
    """Describes one trace. It walks the texts in the order of `Trace.texts`, handing out images as markers come."""

    def __init__(self, trace: Trace, run: ComparedRun, links: ImageLinks) -> None:
        self._trace = trace
        self._tools = tool_names(trace.tools)
        urls = links.urls(run.source, trace)
        self._images = [
            {"number": position + 1, "path": shown_address(path), "url": urls[position]}
            for position, path in enumerate(trace.images)
        ]
        self._can_place_images = trace.placeholders == len(trace.images)
        self._images_placed = 0
        self._loop_by_turn: dict[int, Loop] = {}
        """The loop that a turn repeats, by the turn's `id()`."""
        if run.signals and run.signals.loops:
            for loop in find_loops(trace.turns):
                for turn in loop.later_rounds(trace.turns):
                    self._loop_by_turn[id(turn)] = loop

    def view(self) -> View:
        segments = []
        for segment in split_segments(self._trace):
            said = [self._turn(turn) for turn in segment.said]
            steps = [self._turn(turn) for turn in segment.steps]
            segments.append({"said": said, "steps": steps})
        return {
            "system": self._trace.system,
            "tools": self._tools,
            "reasoningLabel": _reasoning_label(self._trace.meta["reasoning_source"]),
            "unplaced": [] if self._can_place_images else self._images,
            "turns": segments,  # the script calls a segment a turn
        }

    def _turn(self, turn: Step | UserTurn) -> View:
        first_image = self._images_placed
        view: View = self._step(turn) if isinstance(turn, Step) else {"text": self._place_images(turn.text)}
        view["images"] = self._images[first_image : self._images_placed]
        loop = self._loop_by_turn.get(id(turn))
        if loop is not None:
            view["loop"] = {"id": loop.start, "period": loop.period}
        return view

    def _step(self, step: Step) -> View:
        failed = error_positions(step)
        return {
            "number": step.number,
            "reasoning": self._place_images(step.reasoning),
            "text": self._place_images(step.text),
            "calls": [self._call(call, result) for call, result in step.pairs],
            "results": [
                {"text": self._place_images(result), "isError": position in failed}
                for position, result in enumerate(step.results)
            ],
        }

    def _call(self, call: Call, result: str | None) -> View:
        arguments = call.arguments
        if isinstance(arguments, str):  # broken arguments are shown as one argument without a name
            arguments = {"": arguments}
        return {
            "name": call.name,
            "arguments": [
                (self._place_images(name), self._place_images(_as_text(value)), isinstance(value, str))
                for name, value in arguments.items()
            ],
            "isBroken": call.is_broken,
            "isUnknown": is_unknown(call, result, self._tools),
        }

    def _place_images(self, text: str) -> str:
        """Replace each image marker by the number of the next image, as in `[image 2]`."""
        if IMAGE_MARKER in text and self._can_place_images:
            return re.sub(IMAGE_MARKER, self._next_image, text)
        return text

    def _next_image(self, _marker: re.Match[str]) -> str:
        self._images_placed += 1
        return f"[image {self._images_placed}]"
