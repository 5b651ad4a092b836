"""Write a row for ms-swift, with the loss set on each message."""

import contextlib
import importlib.util
import math
import sys
from collections.abc import Sequence
from functools import cache

from ...jsontext import Json, dumps
from ...scoring.reward import reference_text
from ...templates import qwen35
from ...templates.chat import Changes, Chat, Exchange
from ...templates.qwen35 import ToolPrompt
from ...templates.tools import without_filled_nulls
from ...training.examples import Example
from ...turns import IMAGE_MARKER, Tool
from ..plain_rows import ChatCache
from .folding import folded_prompts
from .target import OUR_WORDS, ChatFormat, Recipe

# It reads a file named between `<img>` tags, and fills its own template's slots inside the text too.
_MARKUP = rf"{qwen35.CONTROL_TOKEN}|<(?:image|img|start-image)>|\{{\{{(?:SYSTEM|QUERY|ROUND[01])\}}\}}"
_NO_DESCRIPTION = "a tool lacks its description or parameters, where vLLM writes null (--tokenizer mends this)"
_KTO_LOSS = (
    "The recipe uses the loss apo_zero_unpaired, which has no KL term. ms-swift 4.6 stops with --loss_type kto when "
    "two neighbouring rows have the same reply."
)
_REWARD_PLUGIN = """\
# Makes mmts.graded_reward known to ms-swift, as `--reward_funcs mmts`.
from swift.rewards import ORM, orms

import mm_toolsandbox_traces as mmts


class Reward(ORM):
    def __call__(self, completions, **columns):
        return mmts.graded_reward(completions, **columns)


orms["mmts"] = Reward
"""


def _sft(example: Example, tool_prompt: ToolPrompt | None) -> Json:
    """Write calls and results as text, as the template does, and put each think block in the data."""
    chat = example.chat
    messages, tools = _staged_head(chat, tool_prompt)
    last = len(chat.exchanges) - 1
    for number, prompt in folded_prompts(chat, _MARKUP):
        exchange = chat.exchanges[number]
        has_loss = number in chat.loss_steps
        reply = exchange.reply(chat.changes, with_think_block=chat.has_think_block(number), markup=_MARKUP)
        messages += [_message("user", _with_image_tags(prompt)), _message("assistant", reply, loss=has_loss)]
        if has_loss and number < last and not (exchange.reasoning or exchange.action):
            chat.changes.note("ms-swift puts no loss on a wholly empty step before the last")
    return {"id": chat.id, "images": chat.images, "tools": tools, "messages": messages}


def _kto(example: Example, tool_prompt: ToolPrompt | None) -> Json:
    return _sft(example, tool_prompt) | {"label": example.label}


def _dpo(example: Example, tool_prompt: ToolPrompt | None) -> Json:
    """The short form, `rejected_response`, stands for the last reply alone, since results are user turns here."""
    assert example.rejected
    rejected = example.rejected.reply(example.chat.changes, with_think_block=True, markup=_MARKUP)
    return _sft(example, tool_prompt) | {"rejected_response": rejected}


def _grpo(example: Example, tool_prompt: ToolPrompt | None) -> Json:
    row = _sft(example, tool_prompt)
    reference = reference_text(example.context.reply, example.planned.trace.tools)
    prompt = [{"role": each["role"], "content": each["content"]} for each in row["messages"][:-1]]  # it refuses `loss`
    return row | {"messages": prompt, "reference": reference}


def _plain_row(chat: Chat, is_per_step: bool, cache: ChatCache) -> Json:
    """Write calls and results in ms-swift's agent roles."""
    system_messages, tools = cache.head(_head, chat)
    messages = list(system_messages)
    for number, exchange in enumerate(chat.exchanges):
        messages += cache.exchange(_with_loss if number in chat.loss_steps else _without_loss, exchange, chat)
    return {"id": chat.id, "images": chat.images, "tools": tools, "messages": messages}


def _without_loss(exchange: Exchange, changes: Changes) -> list[Json]:
    turns = [("tool_response", result) for result in exchange.results] or [("user", exchange.prompt)]
    said = exchange.reasoning_and_text(changes)
    if said or not exchange.calls:
        turns.append(("assistant", said))
    turns += [("tool_call", dumps({"name": call.name, "arguments": call.arguments})) for call in exchange.calls]
    return [_message(role, _escaped(text, changes)) for role, text in turns]


def _with_loss(exchange: Exchange, changes: Changes) -> list[Json]:
    messages = _without_loss(exchange, changes)
    return [message | {"loss": message["role"] in ("assistant", "tool_call")} for message in messages]


def _staged_head(chat: Chat, tool_prompt: ToolPrompt | None) -> tuple[list[Json], str]:
    """Tools that ms-swift would change go into the system message, if the model's own words on tools are known."""
    tools = chat.tools
    if _would_be_lost(tools):
        tool_prompt = tool_prompt or _installed_tool_prompt()
    if _would_be_lost(tools) and tool_prompt is None:
        tools = list(map(without_filled_nulls, tools))
        chat.changes.note(OUR_WORDS if _would_be_lost(tools) else _NO_DESCRIPTION)
    return _head(chat.system, tools, chat.changes, tool_prompt)


def _head(
    system: str, tools: list[Tool], changes: Changes, tool_prompt: ToolPrompt | None = None
) -> tuple[list[Json], str]:
    """Return the system message, if there is one, and the column `tools`."""
    if _would_be_lost(tools):
        if tool_prompt is None:  # with the model's own words, the text is the same
            changes.note("the tools hold a null, NaN or infinity, so they are text in the system message")
        system = qwen35.system_text(system, tools, tool_prompt)
        tools = []
    messages = [_message("system", changes.escape(system, _MARKUP))] if system else []
    exact_tools = [repr(tool) if _has_inexact_number(tool) else tool for tool in tools]
    return messages, changes.escape(dumps(exact_tools), _MARKUP)


def _message(role: str, content: str, *, loss: bool = False) -> Json:
    return {"role": role, "content": content, "loss": loss}


def _escaped(text: str, changes: Changes) -> str:
    """Keep ms-swift's markup as text, and write each placeholder as its image tag."""
    return _with_image_tags(changes.escape(text, _MARKUP))


def _with_image_tags(text: str) -> str:
    return text.replace(IMAGE_MARKER, "<image>")


def _has_inexact_number(value: object) -> bool:
    """ms-swift rounds the numbers of a JSON tool, so that 1e-12 becomes 0.0. It reads a Python literal exactly."""
    if isinstance(value, dict):
        return any(map(_has_inexact_number, value.values()))
    if isinstance(value, list):
        return any(map(_has_inexact_number, value))
    return isinstance(value, float) or (isinstance(value, int) and abs(value) >= 2**63)


def _would_be_lost(value: object) -> bool:
    """ms-swift removes each key whose value is null, but for `default`, and no literal spells NaN or infinity."""
    if isinstance(value, dict):
        has_null = any(item is None and key != "default" for key, item in value.items())
        return has_null or any(map(_would_be_lost, value.values()))
    if isinstance(value, list):
        return any(map(_would_be_lost, value))
    return isinstance(value, float) and not math.isfinite(value)


@cache
def _installed_tool_prompt() -> ToolPrompt | None:
    """Read Qwen3.5's words on tools from ms-swift, if it is installed. That is slow, and few rows need it."""
    if importlib.util.find_spec("swift") is None:
        return None
    probe = {"type": "function", "function": {"name": "probe"}}
    try:
        with contextlib.redirect_stdout(sys.stderr):
            template = importlib.import_module("swift.agent_template").agent_template_map[qwen35.MODEL_TYPE]()
            before, _, after = template._format_tools([probe]).partition(dumps(probe))
    except (ImportError, AttributeError, KeyError):  # another package of that name, or another version
        return None
    return before, after


def _reward_plugin(data_files: Sequence[str], stage: str | None) -> dict[str, str]:
    return {"reward_plugin.py": _REWARD_PLUGIN} if stage == "grpo" else {}


TARGET = ChatFormat(
    plain_row=_plain_row,
    staged_rows={"sft": _sft, "kto": _kto, "dpo": _dpo, "grpo": _grpo},
    recipe=Recipe("swift.sh", "bash", _reward_plugin, globs_paths=True),
    notes={"kto": (_KTO_LOSS,)},
)
