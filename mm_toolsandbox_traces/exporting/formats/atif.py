"""Write a trace in the Agent Trajectory Interchange Format, v1.8."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...jsontext import dumps
from ...problems import Problem, TraceError
from ...reading.addresses import shown_address
from ...sources.sample import SAMPLE_NOTICE
from ...templates.chat import Changes, check_placeholders
from ...templates.markup import content_parts
from ...tools import wrapped
from ...trace import Trace
from ...turns import IMAGE_MARKER, Call, Step, UserTurn
from .target import Converted, Setting, Target

Part = dict[str, Any]

_MEDIA_TYPES = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png", ".gif": "gif", ".webp": "webp"}


def to_atif(trace: Trace, image_files: Sequence[str]) -> dict[str, Any]:
    """One trajectory. `image_files` has the path to write for each of `trace.images`.

    ATIF has no field for a verdict, so `meta` goes into `extra`. Raises `TraceError` if the images cannot be
    placed, or are of a kind that ATIF does not take.
    """
    check_placeholders(replace(trace, images=list(image_files)))
    images = iter([_image_part(path, trace.id) for path in image_files])
    # Harbor refuses a trajectory without steps.
    steps: list[Part] = [{"source": "system", "message": trace.system}] if trace.system or not trace.turns else []
    for turn in trace.turns:
        number = len(steps) + 1
        steps.append(_agent_step(turn, number, images) if isinstance(turn, Step) else _user_step(turn, images))
    model = trace.meta["model"]
    tools = list(map(wrapped, trace.tools))
    agent = {"name": model or "unknown", "version": "unknown"} | _filled(model_name=model, tool_definitions=tools)
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": trace.id,
        "agent": agent,
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {"total_steps": len(steps)},
        "extra": trace.meta | _filled(extra=trace.extra, images=list(map(shown_address, trace.images))),
    }


def _convert(trace: Trace, setting: Setting) -> Converted:
    changes = Changes()
    if any(call.is_broken for step in trace.steps for call in step.calls):
        changes.note("a call whose arguments are broken has them in extra.raw_arguments")
    notice = {"notes": SAMPLE_NOTICE} if setting.is_invented else {}  # a viewer shows the file alone
    return Converted(to_atif(trace, setting.image_paths.of(trace.images)) | notice, changes)


def _user_step(turn: UserTurn, images: Iterator[Part]) -> Part:
    content = _content(turn.text, images)
    if turn.is_result:  # it answers no call of its own step, which ATIF allows a system step
        return {"source": "system", "message": "", "observation": {"results": [{"content": content}]}}
    return {"source": "user", "message": content}


def _agent_step(step: Step, step_id: int, images: Iterator[Part]) -> Part:
    # Reasoning and arguments cannot hold an image, so theirs stand before and after the message's text.
    before = IMAGE_MARKER * step.reasoning.count(IMAGE_MARKER)
    after = IMAGE_MARKER * sum(str(call.arguments).count(IMAGE_MARKER) for call in step.calls)
    message = _content(before + step.text + after, images)
    # A provider's own ids can repeat within a run, and viewers pair results by id.
    ids = [f"call_{step_id}_{position}" for position in range(len(step.calls))]
    results = [
        ({"source_call_id": ids[position]} if position < len(ids) else {}) | {"content": _content(result, images)}
        for position, result in enumerate(step.results)
    ]
    return {"source": "agent", "message": message} | _filled(
        reasoning_content=step.reasoning,
        tool_calls=list(map(_tool_call, ids, step.calls)),
        observation=_filled(results=results),
        extra=None if step.loss else {"loss": False},
    )


def _tool_call(call_id: str, call: Call) -> Part:
    extra = call.extra | {"raw_arguments": call.arguments} if call.is_broken else call.extra
    arguments = {} if call.is_broken else call.arguments
    return {"tool_call_id": call_id, "function_name": call.name, "arguments": arguments} | _filled(extra=extra)


def _content(text: str, images: Iterator[Part]) -> str | list[Part]:
    if IMAGE_MARKER not in text:
        return text
    return [next(images) if part["type"] == "image" else part for part in content_parts(text)]


def _image_part(path: str, trace_id: str) -> Part:
    kind = _MEDIA_TYPES.get(posixpath.splitext(path)[1].lower())
    if kind is None:
        message = f"ATIF takes only .jpg, .png, .gif and .webp images, and not {path[:200]!r}. Convert it."
        raise TraceError.of(Problem("error", message, id=trace_id, path="$.image"))
    return {"type": "image", "source": {"media_type": f"image/{kind}", "path": path}}


def _filled(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


TARGET = Target(_convert, run_file=lambda row: (".json", dumps(row, indent=2) + "\n"))
