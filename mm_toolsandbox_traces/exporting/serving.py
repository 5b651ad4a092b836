"""How to serve a model that was trained on an export."""

import shlex

from ..jsontext import dumps
from ..steps.plan import Plan
from ..templates import qwen35

_HISTORY_NOTES = {
    "served": "Send each reply's reasoning back as reasoning_content. The template keeps it until the user speaks.",
    "keep": "Send all earlier reasoning back, to a template that keeps it. Qwen3.5's own template does not.",
    "last": "Send no earlier reasoning back.",
}
_TOOL_NOTES = {
    "discovered": "List a tool that a search registers only after that search, as the benchmark does.",
    "listed": "List all of a run's tools from its first step.",
    "none": "List no tools.",
}


def serving_notes(plan: Plan) -> list[str]:
    """Say how to serve the trained model, so that it meets the prompts that it was trained on."""
    notes = [_HISTORY_NOTES[str(plan.options.reasoning)]] if plan.thinks else []
    return [*notes, _TOOL_NOTES[plan.options.tools], f"vllm serve CHECKPOINT {vllm_options(plan)}"]


def vllm_options(plan: Plan) -> str:
    """Return the options of `vllm serve` for Qwen3.5, with the set's thinking mode as the server's default."""
    mode = dumps({"enable_thinking": plan.thinks})
    return f"{qwen35.VLLM_OPTIONS} --default-chat-template-kwargs {shlex.quote(mode)}"
