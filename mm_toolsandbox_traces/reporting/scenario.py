"""The runs of one scenario as plain data, from which the page's script draws any two.

The script puts every string into the page as text, and numbers of the trace reach it already written out, since
JavaScript would round the large ones.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..analysis.alignment import split_turns
from ..analysis.compared_runs import ComparedRun
from ..analysis.formatting import size
from ..analysis.signals import find_loops, is_error, is_unknown, present
from ..analysis.study import Study
from ..problems import counted
from ..reading.addresses import shown_address
from ..tools import tool_names
from ..trace import Trace
from ..turns import IMAGE_MARKER, Call, Step, UserTurn
from .links import ImageLinks, outcome, run_key

View = dict[str, Any]

_ALL_PAIRS_UP_TO = 40
"""The pairs grow with the square of the runs. Past this many, only the runs that a page opens with get them all."""
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_REASONING = {"openai_summary": "reasoning summary", "qwen_native": "full reasoning", "kimi_native": "full reasoning"}


def run_views(runs: list[ComparedRun], study: Study, models: list[str], links: ImageLinks) -> list[View]:
    """A run holds its alignments with the runs after it. `models` is in the order of `stats`."""
    references = [study.reference(run, models) for run in runs]
    wanted = {id(run) for run in (runs if len(runs) <= _ALL_PAIRS_UP_TO else references)}
    return [
        {
            "key": run_key(run.verdict),
            "model": run.verdict.model,
            "rep": run.verdict.rep,
            "isStudent": run.verdict.model == study.student,
            "outcome": outcome(run.verdict),
            "error": run.verdict.error,
            "reason": run.reason,
            "scenarioReason": run.scenario_reason,
            "signals": present(run.signals),
            "size": run.signals and f"{counted(run.signals.steps, 'step')}, {counted(run.signals.calls, 'call')}",
            "details": [(name, _text(value)) for name, value in _details(run) if value is not None],
            "trace": run.trace and _Transcript(run.trace, run, links).view(),
            "reference": reference and run_key(reference.verdict),
            "alignments": [
                study.alignment(run, other) if id(run) in wanted or id(other) in wanted else None
                for other in runs[number + 1 :]
            ],
        }
        for number, (run, reference) in enumerate(zip(runs, references, strict=True))
    ]


def _details(run: ComparedRun) -> Iterator[tuple[str, Any]]:
    verdict = run.verdict
    yield "id", verdict.id
    yield "source", run.source.name
    yield "file", f"{verdict.file}, line {verdict.line}"
    yield from run.figures.items()
    if run.signals and run.signals.prompt_growth:
        yield "prompt growth", f"{size(run.signals.prompt_growth)}×"
    if run.trace:
        yield from ((key, run.trace.meta[key]) for key in ("bucket", "reasoning_source", "sandbox_commit"))
        yield from run.trace.extra.items()


def _text(value: Any) -> str:
    return str(value) if type(value) in (str, int) else _ENCODER.encode(value)


class _Transcript:
    """Walks a trace in the order of `Trace.texts`, handing out its images as their markers come."""

    def __init__(self, trace: Trace, run: ComparedRun, links: ImageLinks) -> None:
        self._trace, self._tools = trace, tool_names(trace.tools)
        self._images = [
            {"number": number, "path": shown_address(path), "url": links.url(run.source, path)}
            for number, path in enumerate(trace.images, 1)
        ]
        self._can_place = trace.placeholders == len(trace.images)
        self._has_loops = bool(run.signals and run.signals.loops)
        self._placed = 0

    def view(self) -> View:
        source = self._trace.meta["reasoning_source"]
        return {
            "system": self._trace.system,
            "tools": self._tools,
            "reasoningLabel": _REASONING.get(source, f"reasoning ({source})" if source else "reasoning"),
            "unplaced": [] if self._can_place else self._images,
            "turns": self._turns(),
        }

    def _turns(self) -> list[View]:
        items = self._trace.turns
        loops = find_loops(items) if self._has_loops else ()
        repeats = {id(item): loop for loop in loops for item in items[loop.start + loop.period : loop.end]}

        def view(item: Step | UserTurn) -> View:
            first = self._placed
            shown: View = self._step(item) if isinstance(item, Step) else {"text": self._place(item.text)}
            shown["images"] = self._images[first : self._placed]
            if loop := repeats.get(id(item)):
                shown["loop"] = {"id": loop.start, "period": loop.period}
            return shown

        turns = split_turns(self._trace)
        return [{"said": list(map(view, turn.said)), "steps": list(map(view, turn.steps))} for turn in turns]

    def _step(self, step: Step) -> View:
        reasoning, text = self._place(step.reasoning), self._place(step.text)
        calls = [self._call(call) for call in step.calls]
        results = [{"text": self._place(result), "isError": is_error(result)} for result in step.results]
        for view, (call, result) in zip(calls, step.pairs, strict=True):
            view["isUnknown"] = is_unknown(call, result, self._tools)
        return {"number": step.number, "reasoning": reasoning, "text": text, "calls": calls, "results": results}

    def _call(self, call: Call) -> View:
        items = [("", call.arguments)] if isinstance(call.arguments, str) else call.arguments.items()
        return {
            "name": call.name,
            "arguments": [(self._place(k), self._place(_text(v)), isinstance(v, str)) for k, v in items],
            "isBroken": call.is_broken,
        }

    def _place(self, text: str) -> str:
        return re.sub(IMAGE_MARKER, self._next_image, text) if IMAGE_MARKER in text and self._can_place else text

    def _next_image(self, _: object) -> str:
        self._placed += 1
        return f"[image {self._placed}]"
