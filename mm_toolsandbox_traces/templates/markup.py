"""Reasoning, tools, calls and results as text, spelled as Qwen3.5's chat template spells them.

Qwen3.5 is the dataset's student. The tags have to match to the letter, and a test holds them to the template.
The prose around the tools is ours: `tool_prompt.py` reads a model's own from its template.
"""

from collections.abc import Sequence
from typing import Any

from ..jsontext import dumps
from ..turns import IMAGE_MARKER, Call
from .qwen35 import call_text

Wording = tuple[str, str]
"""The text before a list of tools, and the text after it."""

PLAIN_WORDING: Wording = (
    "Your tools, one on each line:\n\n<tools>\n",
    "\n</tools>\n\nTo use a tool, end your reply with a block like this one, with a parameter for each argument:\n\n"
    "<tool_call>\n<function=NAME>\n<parameter=ARGUMENT>\nVALUE\n</parameter>\n</function>\n</tool_call>",
)


def system_text(system: str, tools: Sequence[dict[str, Any]], wording: Wording = PLAIN_WORDING) -> str:
    """The tools, then the system prompt."""
    if not tools:
        return system
    block = wording[0] + "\n".join(map(dumps, tools)) + wording[1]
    return f"{block}\n\n{system}" if system else block


def think_text(reasoning: str) -> str:
    return f"<think>\n{reasoning}\n</think>\n\n"


def calls_text(calls: Sequence[Call], *, after_text: bool, as_json: bool = False) -> str:
    gap = "\n\n" if calls and after_text else ""
    return gap + "\n".join(call_text(call, as_json=as_json) for call in calls)


def result_text(result: str) -> str:
    return f"<tool_response>\n{result}\n</tool_response>"


def content_parts(text: str) -> list[dict[str, str]]:
    """A message's content for `transformers`, with an image part for each marker."""
    parts = []
    for position, piece in enumerate(text.split(IMAGE_MARKER)):
        parts += [{"type": "image"}] if position else []
        parts += [text_part(piece)] if piece else []
    return parts or [text_part("")]


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
