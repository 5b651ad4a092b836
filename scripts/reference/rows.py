"""Make the page of literal rows, by exporting one tiny, invented run in every format."""

import json
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces.exporting.formats import TARGETS
from mm_toolsandbox_traces.exporting.formats.target import TrainerFormat
from mm_toolsandbox_traces.exporting.tool_prompt import StudentToolPrompt

RECORD = {
    "id": "bill",
    "image": ["bill.png"],
    "system": "Be brief.",
    "tools": [{"type": "function", "function": {"name": "pay", "description": "Pay.", "parameters": {}}}],
    "conversations": [
        {"from": "user", "value": "Pay <ImageHere>"},
        {"from": "assistant", "value": "<think>It says 5.</think> Paying."},
        {"from": "function_call", "value": '{"name": "pay", "arguments": {"amount": 5}}'},
    ],
    "meta": {"scenario": "bill", "model": "teacher", "rep": 0, "pass": True},
}
MISS = {"id": "bill_step0", "sample": 0, "text": '<think>It says 6.</think>{"name": "pay", "arguments": {"amount": 6}}'}
HEAD = """\
# Rows

This page shows the row that each trainer gets for each stage. It is made by exporting the invented record below, with
no other options. In a file, each row is one line. [Training sets](training-sets.md) explains the stages, and
[Exports](exports.md) the formats.

- With `--image-dir`, the images have absolute paths.
- `[BEFORE]` and `[AFTER]` stand for Qwen3.5's [own instructions on tools](training-sets.md#in-each-trainer).
- For `dpo`, the student's sampled reply pays 6.
"""


def page() -> str:
    parts = [HEAD, _block(RECORD)]
    for name, target in TARGETS.items():
        if isinstance(target, TrainerFormat):
            parts.append(f"## `--to {name}`\n")
            for stage in target.rows:
                parts += [f"### `--stage {stage}`\n", _block(_exported_row(name, stage))]
    parts += ["## `--to mmdu`\n", _block(_exported_row("mmdu", None))]
    return "\n".join(parts)


@mock.patch.object(StudentToolPrompt, "found", ("[BEFORE]\n", "\n[AFTER]"))
def _exported_row(to: str, stage: str | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings():
        warnings.simplefilter("ignore", mmts.TraceWarning)  # on the image's relative path
        folder = Path(name)
        source = folder / "teacher.jsonl"
        source.write_text(json.dumps(RECORD))
        miss = folder / "miss.jsonl"
        miss.write_text(json.dumps(MISS))
        mmts.export(source, to=to, stage=stage, predictions=miss if stage == "dpo" else None, out=folder / "out")
        return json.loads((folder / "out" / f"{stage or 'per_step'}.jsonl").read_text())


def _block(row: dict[str, Any]) -> str:
    """Write a row as JSON, with a line for each key and for each message."""
    lines = [f"  {json.dumps(key)}: {_value(value)}" for key, value in row.items()]
    return "```json\n{\n" + ",\n".join(lines) + "\n}\n```\n"


def _value(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
    return json.dumps(value)
