"""Read a model's own wording of its tools from its chat template. TRL's exported script holds this function too."""

import json
from typing import Any


def template_wording(processor: Any) -> tuple[str, str] | None:
    """The text before and after the tools in the model's system turn, if it teaches Qwen3.5's tags for calls."""
    tool = {"type": "function", "function": {"name": "probe"}}
    turns = [{"role": role, "content": [{"type": "text", "text": "PROBE"}]} for role in ("system", "user")]
    try:
        bare, listed = (
            processor.apply_chat_template(turns, tools=tools, tokenize=False).partition("PROBE")[0]
            for tools in (None, [tool])
        )
    except Exception:  # no template, or one that refuses a system turn or tools, with any error it likes
        return None
    before, _, after = listed.removeprefix(bare).partition(json.dumps(tool))
    return (before, after.removesuffix("\n\n")) if "<function=" in after else None
