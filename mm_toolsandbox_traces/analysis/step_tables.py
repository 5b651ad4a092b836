"""The tables `steps` and `calls`. Their flags are the signals of `stats`."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ..jsontext import dumps
from ..runs import Run
from ..tools import tool_names
from ..trace import Row, Trace
from ..turns import Step
from .signals import has_error, is_error, is_unknown, looping_steps, prompt_sizes, signature

_RUN_COLUMNS = {"run": "string", "scenario": "string", "model": "string", "rep": "int64", "pass": "bool"}
COLUMNS = {
    "steps": {
        "id": "string",
        **_RUN_COLUMNS,
        **dict.fromkeys(("step", "user_turn"), "int64"),
        "called": "list",
        **dict.fromkeys(("has_error", "in_loop"), "bool"),
        "prompt_chars": "int64",
        **dict.fromkeys(("user", "reasoning", "text"), "string"),
        "image": "list",
    },
    "calls": {
        **_RUN_COLUMNS,
        **dict.fromkeys(("step", "position"), "int64"),
        **dict.fromkeys(("tool", "arguments", "result"), "string"),
        **dict.fromkeys(("is_error", "is_unknown_tool", "is_broken", "is_repeat", "in_loop"), "bool"),
    },
}
"""Each column's type. A list holds strings."""


class _Tool(msgspec.Struct, omit_defaults=True):
    name: str | None = None
    function: "_Tool | None" = None


def step_schema(table: str) -> Any:
    import pyarrow as pa  # slow to import

    return pa.schema({name: pa.list_(pa.string()) if kind == "list" else kind for name, kind in COLUMNS[table].items()})


def light_trace(run: Run) -> Trace:
    """The trace with only the names of its tools. The definitions are most of a record."""
    if any("<function=" in turn["value"] for turn in run.row["conversations"]):  # such a call needs their types
        return run.trace()
    try:
        names = msgspec.json.decode(run.row["tools"], type=list[_Tool])
    except msgspec.DecodeError:  # NaN, or tools of another shape
        return run.trace()
    return run.trace(msgspec.json.encode(names).decode())


def table_rows(run: Run) -> dict[str, list[Row]]:
    """The run's rows of both tables."""
    trace, verdict = light_trace(run), run.verdict
    model, looping = run.row["model"] or verdict.model, looping_steps(trace)
    of_run = dict(zip(_RUN_COLUMNS, (run.id, verdict.scenario, model, verdict.rep, verdict.passed), strict=True))
    tables = {"steps": _step_rows(trace), "calls": _call_rows(trace)}
    return {
        name: [of_run | row | {"in_loop": row["step"] in looping} for row in rows if run.has_step(row["step"])]
        for name, rows in tables.items()
    }


def _step_rows(trace: Trace) -> Iterator[Row]:
    sizes, user_turn, said = iter(prompt_sizes(trace)), -1, list[str]()
    for turn in trace.turns:
        if isinstance(turn, Step):
            yield {
                "id": f"{trace.id}_step{turn.number}",
                "step": turn.number,
                "user_turn": None if user_turn < 0 else user_turn,
                "called": [call.name for call in turn.calls],
                "has_error": has_error(turn),
                "prompt_chars": next(sizes),
                "user": "\n\n".join(said) if said else None,
                "reasoning": turn.reasoning,
                "text": turn.text,
                "image": turn.images,
            }
            said = []
        elif not turn.is_result:
            user_turn += 1
            said.append(turn.text)


def _call_rows(trace: Trace) -> Iterator[Row]:
    tools, made = set(tool_names(trace.tools)), set[bytes]()
    for step in trace.steps:
        for position, (call, result) in enumerate(step.pairs):
            yield {
                "step": step.number,
                "position": position,
                "tool": call.name,
                "arguments": call.arguments if isinstance(call.arguments, str) else dumps(call.arguments),
                "result": result,
                "is_error": is_error(result),
                "is_unknown_tool": is_unknown(call, result, tools),
                "is_broken": call.is_broken,
                "is_repeat": (key := signature(call)) in made,
            }
            made.add(key)
