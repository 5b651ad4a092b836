"""Write a row for ms-swift, with the loss set on each message."""

import math

from ...jsontext import dumps
from ...scoring.reward import reference_text
from ...templates.chat import CONTROL_TOKEN, Changes, Chat, Exchange, Head
from ...templates.layout import action_text, prompt_text, reply_text
from ...templates.markup import PLAIN_WORDING, Wording, system_text
from ...training.examples import Example
from ...turns import IMAGE_MARKER
from .target import Json, Recipe, Setting, Target, dialogue

# It reads a file named between `<img>` tags, and fills its own template's slots inside the text too.
_MARKUP = rf"{CONTROL_TOKEN}|<(?:image|img|start-image)>|\{{\{{(?:SYSTEM|QUERY|ROUND[01])\}}\}}"
_KTO_LOSS = (
    "The recipe uses the loss apo_zero_unpaired, which has no KL term. ms-swift 4.6 stops with --loss_type kto when "
    "two neighbouring rows have the same reply."
)
_REWARD_PLUGIN = """\
# Makes mmts.reward known to ms-swift, as `--reward_funcs mmts`.
from swift.rewards import ORM, orms

import mm_toolsandbox_traces as mmts


class Reward(ORM):
    def __call__(self, completions, **columns):
        return mmts.reward(completions, **columns)


orms["mmts"] = Reward
"""


def to_swift(chat: Chat) -> Json:
    """In its agent roles."""
    messages, tools = chat.rendered(_head, chat.head)
    for number, exchange in enumerate(chat.exchanges):
        messages = messages + chat.rendered(_trained if number in chat.trained else _untrained, exchange)
    return {"id": chat.id, "images": chat.images, "tools": tools, "messages": messages}


def _head(head: Head, changes: Changes, wording: Wording = PLAIN_WORDING) -> tuple[list[Json], str]:
    system, tools = head.system, [repr(tool) if _has_inexact_number(tool) else tool for tool in head.tools]
    if _would_be_lost(head.tools):
        changes.note("the tools hold a null, NaN or infinity, so they are text in the system message")
        system, tools = system_text(head.system, head.tools, wording), []
    messages = [_message("system", changes.escape(system, _MARKUP))] if system else []
    return messages, changes.escape(dumps(tools), _MARKUP)


def _untrained(exchange: Exchange, changes: Changes) -> list[Json]:
    turns = [("tool_response", result) for result in exchange.results] or [("user", exchange.user)]
    if (said := exchange.said(changes)) or not exchange.calls:
        turns.append(("assistant", said))
    turns += [("tool_call", dumps({"name": call.name, "arguments": call.arguments})) for call in exchange.calls]
    return [_message(role, changes.escape(text, _MARKUP).replace(IMAGE_MARKER, "<image>")) for role, text in turns]


def _trained(exchange: Exchange, changes: Changes) -> list[Json]:
    return [each | {"loss": each["role"] in ("assistant", "tool_call")} for each in _untrained(exchange, changes)]


def _message(role: str, content: str, loss: bool = False) -> Json:
    return {"role": role, "content": content, "loss": loss}


def _sft(setting: Setting, example: Example) -> Json:
    """Calls and results are text as the template writes it, and each think block is in the data."""
    chat = example.chat
    messages, tools = _head(chat.head, chat.changes, setting.wording or PLAIN_WORDING)
    for number, exchange in enumerate(chat.exchanges):
        prompt = chat.changes.escape(prompt_text(exchange), _MARKUP).replace(IMAGE_MARKER, "<image>")
        reply = reply_text(exchange, chat.changes, thinks=number >= chat.thinks_from, markup=_MARKUP)
        messages += _message("user", prompt), _message("assistant", reply, number in chat.trained)
        if number in chat.trained and number < max(chat.trained) and not (exchange.reasoning or action_text(exchange)):
            chat.changes.note("ms-swift puts no loss on a wholly empty step before the last")
    return {"id": chat.id, "images": chat.images, "tools": tools, "messages": messages}


def _kto(setting: Setting, example: Example) -> Json:
    return _sft(setting, example) | {"label": example.label}


def _dpo(setting: Setting, example: Example) -> Json:
    """The short form, `rejected_response`, stands for the last reply alone, since results are user turns here."""
    assert example.rejected
    rejected = reply_text(example.rejected, example.chat.changes, thinks=True, markup=_MARKUP)
    return _sft(setting, example) | {"rejected_response": rejected}


def _grpo(setting: Setting, example: Example) -> Json:
    row = _sft(setting, example)
    reference = reference_text(example.context.steps[-1], example.chosen.trace.tools)
    prompt = [{"role": each["role"], "content": each["content"]} for each in row["messages"][:-1]]  # it refuses `loss`
    return row | {"messages": prompt, "reference": reference}


def _has_inexact_number(value: object) -> bool:
    """ms-swift rounds the numbers of a JSON tool, so that 1e-12 becomes 0.0. It reads a Python literal exactly."""
    if isinstance(value, dict | list):
        return any(map(_has_inexact_number, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) or (isinstance(value, int) and abs(value) >= 2**63)


def _would_be_lost(value: object) -> bool:
    """ms-swift removes most keys whose value is null, and no literal spells NaN or infinity."""
    if isinstance(value, dict):
        return any(key != "default" if item is None else _would_be_lost(item) for key, item in value.items())
    if isinstance(value, list):
        return any(map(_would_be_lost, value))
    return isinstance(value, float) and not math.isfinite(value)


TARGET = Target(
    dialogue(to_swift),
    {"sft": _sft, "kto": _kto, "dpo": _dpo, "grpo": _grpo},
    Recipe(
        "swift.sh",
        "bash",
        lambda names, stage: {"reward_plugin.py": _REWARD_PLUGIN} if stage == "grpo" else {},
        globs_paths=True,
    ),
    notes={"kto": (_KTO_LOSS,)},
)
