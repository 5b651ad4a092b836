"""Reward a reply in GRPO, and write the `reference` column that it is compared with."""

from collections.abc import Sequence
from typing import Any

from ..jsontext import dumps, loads
from ..problems import UsageError
from ..reading.parsing import parse_reply
from ..turns import Call, Step, Tool, function_of
from .matching import match


def reward(completions: Sequence[Any], reference: Sequence[str] | None = None, **_: Any) -> list[float]:
    """A reward function for GRPO in TRL and ms-swift: 1 for each reply that `score` counts as right, else 0.

    A reply is right if it makes exactly the reference's calls, or if both only speak.

    Args:
        completions: Raw texts, or lists of messages whose last is the reply.
        reference: The column of that name from `export --stage grpo`, with a value for each completion.
    """
    if reference is None or len(reference) != len(completions):
        raise UsageError("reward needs a `reference` for each completion. Train on the rows of `--stage grpo`.")
    return [_reward_one(completion, text) for completion, text in zip(completions, reference, strict=True)]


def _reward_one(completion: Any, reference: str) -> float:
    wanted = loads(reference)
    calls = [Call(call["name"], call["arguments"]) for call in wanted["calls"]]
    step = Step(text=wanted["text"], calls=calls)
    reply = completion
    if isinstance(completion, list) and completion:
        reply = completion[-1]
    return match(step, parse_reply(reply, wanted["tools"]), wanted["tools"]).exact


def reference_text(step: Step, tools: list[Tool]) -> str:
    """Write a step as JSON text, which `datasets` leaves alone, with the schemas of the tools that it calls."""
    names = [call.name for call in step.calls]
    calls = [{"name": call.name, "arguments": call.arguments} for call in step.calls]
    called_tools = [tool for tool in tools if function_of(tool).get("name") in names]
    return dumps({"calls": calls, "text": step.text, "tools": called_tools})
