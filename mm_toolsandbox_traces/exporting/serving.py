"""How to serve a model that was trained on an export."""

import shlex

from ..jsontext import dumps
from ..problems import counted
from ..steps.options import Options
from ..templates import qwen35
from .manifest import Steps

_BENCHMARKS_IMAGE_SIDE = 1024
_HISTORY_NOTES = {
    "served": "Send each reply's reasoning back as reasoning_content. The template keeps it until the user speaks.",
    "keep": "Send all earlier reasoning back, to a template that keeps it. Qwen3.5's own template does not.",
    "last": "Send no earlier reasoning back.",
    "drop": "Send no earlier reasoning back.",
}
_TOOL_NOTES = {
    "discovered": "List a tool that a search registers only after that search, as the benchmark does.",
    "listed": "List all of a run's tools from its first step.",
}


def serving_notes(steps: Steps, options: Options, *, has_images: bool) -> list[str]:
    """Say how to serve the trained model, so that it meets the prompts that it was trained on."""
    notes = [_thinking_note(steps)]
    if steps.with_reasoning:
        notes.append(_HISTORY_NOTES[options.reasoning])
    notes.append(_TOOL_NOTES[options.tools])
    if options.harness and has_images and options.max_image_side != _BENCHMARKS_IMAGE_SIDE:
        notes.append(
            f"The benchmark shows smaller images. To train on those, add --max-image-side {_BENCHMARKS_IMAGE_SIDE}."
        )
    return [*notes, f"vllm serve CHECKPOINT {vllm_options(steps)}"]


def vllm_options(steps: Steps | None) -> str:
    """Return the options of `vllm serve` for Qwen3.5. If all steps train one thinking mode, it becomes the default."""
    options = qwen35.VLLM_OPTIONS
    if steps and steps.with_reasoning in (0, steps.trained):
        mode = dumps({"enable_thinking": bool(steps.with_reasoning)})
        options += f" --default-chat-template-kwargs {shlex.quote(mode)}"
    return options


def _thinking_note(steps: Steps) -> str:
    without = steps.trained - steps.with_reasoning
    if not steps.with_reasoning:
        return "Serve with thinking off (enable_thinking=false): no step has reasoning, so only that mode is trained."
    if not without:
        return "Serve with thinking on (enable_thinking=true): every step has reasoning."
    return (
        f"{counted(steps.with_reasoning, 'step')} with reasoning are trained with thinking on, and {without:,} "
        "without it with thinking off. To train only one mode, name one teacher or add --reasoning drop."
    )
