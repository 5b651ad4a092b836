"""The ways in which the dataset's author may have written the replica's runs. The card leaves these choices open."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

DISPLAY_NAMES = {"opus55": "Claude Opus 5.5", "gpt6sol": "gpt-6-sol", "kimik3": "Kimi K3", "qwen": "Qwen3.5-9B"}
SERVED_NAMES = {"opus55": "claude_opus55", "gpt6sol": "gpt6_sol", "kimik3": "kimi_k3", "qwen": "qwen35_9b"}
FILE_NAMES = {"opus55": "claude-opus-5.5", "gpt6sol": "gpt-6-sol", "kimik3": "kimi-k3", "qwen": "qwen3.5-9b"}


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def card_turns(step, think_blocks=1):
    """The card's example: text in an assistant turn, then one turn per call and per result."""
    think = [f"<think>{step['think']}</think>"] * think_blocks if step["think"] else []
    text = " ".join(filter(None, [*think, step["say"]]))
    action = [("assistant", text)] if text else []
    action += [("function_call", dumps(call)) for call in step["calls"]]
    return action, [("observation", result) for result in step["results"]]


def alternating_turns(step, join=dumps):
    """Strictly alternating turns: reasoning, text and calls share one turn, and so do the results."""
    think = step["think"] and f"<think>\n{step['think']}\n</think>\n\n"
    calls = step["calls"]
    results = step["results"]
    if not calls:
        return [("assistant", think + step["say"])], []
    body = dumps(calls if len(calls) > 1 else calls[0])
    if step["say"]:
        body = f"{step['say']}\n\n<tool_call>{body}</tool_call>"
    joined = [join(results)] if len(results) > 1 else results
    return [("function_call", think + body)], [("observation", result) for result in joined]


def in_tags(results):
    return "\n".join(f"<tool_response>\n{result}\n</tool_response>" for result in results)


@dataclass(frozen=True)
class Dialect:
    """One whole set of choices. The defaults are the card's own example."""

    turns: Callable = card_turns
    """Gives the turns of a step's action, and those of its results."""
    tools_as_text: bool = False
    tool_image: list | None = None
    """What `image` gains for an image that a tool made. With None, no tool makes one."""
    first_step: int = 0
    file_names: dict = field(default_factory=dict)
    table_names: dict = field(default_factory=dict)
    """What the index tables call each model."""
    type_column: str = "dataset_type"
    json_has_strata: bool = True
    """Whether scenarios.json has more than the names."""


DIALECTS = {
    "card": Dialect(),
    "alternating": Dialect(alternating_turns, tools_as_text=True),
    "tagged": Dialect(
        partial(alternating_turns, join=in_tags),
        tools_as_text=True,
        tool_image=[None],
        table_names=DISPLAY_NAMES,
        type_column="data",
    ),
    "lines": Dialect(
        partial(alternating_turns, join="\n".join),
        tool_image=["generated/image.jpg"],
        first_step=1,
        file_names=FILE_NAMES,
        json_has_strata=False,
    ),
    "doubled": Dialect(
        partial(card_turns, think_blocks=2),
        tool_image=[],
        first_step=1,
        table_names=SERVED_NAMES,
        type_column="data",
        json_has_strata=False,
    ),
}
