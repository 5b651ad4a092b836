"""Write a row for TRL.

Tools, calls and results are written as text. As structures they would not arrive: TRL ignores `tools` beside
images and fills no image in a tool message, and `datasets` rounds the numbers in arguments. For `--stage sft` the
rows are those of `training_set`, since TRL has no loss flag on a message: the script collates them with `Collator`.
"""

from ...records.convert import trace_to_row
from ...scoring.reward import reference_text
from ...templates.chat import CONTROL_TOKEN, Changes, Chat, Exchange, Head, rendered
from ...templates.layout import action_text, prompt_text, reply_text
from ...templates.markup import calls_text, content_parts, system_text, text_part
from ...training.examples import Example
from .target import Json, Recipe, Setting, Target, dialogue

_COLLATED = ("id", "step", "system", "tools", "conversations", "extra")


def to_trl(chat: Chat) -> Json:
    """A prompt and a completion for a step, and `messages` for a whole run."""
    messages, last_request = list(chat.rendered(_system, chat.head)), chat.last_request
    for number, exchange in enumerate(chat.exchanges):
        prompt, reply = chat.rendered(_past_turns if chat.is_per_step and number < last_request else _turns, exchange)
        if not chat.is_per_step and number not in chat.trained:
            reply = reply | {"loss": False}
        messages += prompt, reply
    row = {"id": chat.id, "images": chat.images}
    if not chat.is_per_step:
        return row | {"messages": messages}
    return row | {"prompt": messages[:-1], "completion": messages[-1:], "chat_template_kwargs": _thinking(chat)}


def _system(head: Head, changes: Changes) -> list[Json]:
    system = changes.escape(system_text(head.system, head.tools), CONTROL_TOKEN)
    return [{"role": "system", "content": [text_part(system)]}] if system else []


def _turns(exchange: Exchange, changes: Changes) -> tuple[Json, Json]:
    calls = changes.escape(calls_text(exchange.calls, after_text=bool(exchange.text), as_json=True), "</think>")
    reply = changes.escape(exchange.said(changes) + calls, CONTROL_TOKEN)
    prompt = content_parts(changes.escape(exchange.prompt, CONTROL_TOKEN))
    return {"role": "user", "content": prompt}, {"role": "assistant", "content": [text_part(reply)]}


def _past_turns(exchange: Exchange, changes: Changes) -> tuple[Json, Json]:
    """Once the user speaks, Qwen's template cuts the reasoning out of a reply, unless this key says it holds none."""
    prompt, reply = rendered(_turns, exchange, changes)
    return prompt, reply | {"reasoning_content": ""}


def _thinking(chat: Chat) -> Json:
    """With thinking off, the empty block of a step without reasoning belongs to the prompt and carries no loss."""
    return {"enable_thinking": bool(chat.exchanges[-1].reasoning)}


def _sft(setting: Setting, example: Example) -> Json:
    chat, row = example.chat, trace_to_row(example.context)
    for text in (row["system"], row["tools"], *(turn["value"] for turn in row["conversations"])):
        chat.changes.escape(text, CONTROL_TOKEN)  # `Collator` will, so the manifest lists it
    return {key: row[key] for key in _COLLATED} | {"images": chat.images, "loss": sorted(chat.trained)}


def _prompted(chat: Chat) -> Json:
    messages, last_request = _system(chat.head, chat.changes), chat.last_request
    for number, exchange in enumerate(chat.exchanges):
        prompt = content_parts(chat.changes.escape(prompt_text(exchange), CONTROL_TOKEN))
        messages.append({"role": "user", "content": prompt})
        if chat.thinks_from <= number < last_request:  # the template would write no block here
            text = reply_text(exchange, chat.changes, thinks=True)
            messages.append({"role": "assistant", "content": [text_part(text)], "reasoning_content": ""})
        elif number < len(chat.exchanges) - 1:
            messages += _reply(exchange, chat)
    return {"id": chat.id, "images": chat.images, "prompt": messages, "chat_template_kwargs": _thinking(chat)}


def _reply(exchange: Exchange, chat: Chat) -> list[Json]:
    reasoning, action = (
        chat.changes.escape(text, CONTROL_TOKEN) for text in (exchange.reasoning, action_text(exchange))
    )
    return [{"role": "assistant", "content": [text_part(action)], "reasoning_content": reasoning}]


def _kto(setting: Setting, example: Example) -> Json:
    chat = example.chat
    return _prompted(chat) | {"completion": _reply(chat.exchanges[-1], chat), "label": example.label}


def _dpo(setting: Setting, example: Example) -> Json:
    chat = example.chat
    assert example.rejected
    return _prompted(chat) | {"chosen": _reply(chat.exchanges[-1], chat), "rejected": _reply(example.rejected, chat)}


def _grpo(setting: Setting, example: Example) -> Json:
    return _prompted(example.chat) | {
        "reference": reference_text(example.context.steps[-1], example.chosen.trace.tools)
    }


TARGET = Target(
    dialogue(to_trl),
    {"sft": _sft, "kto": _kto, "dpo": _dpo, "grpo": _grpo},
    Recipe("trl.py", "python"),
)
