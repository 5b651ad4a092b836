"""A trace as chat messages: for a chat template, and for an OpenAI-compatible server."""

from collections.abc import Callable, Iterator
from typing import Any

from ..jsontext import dumps
from ..trace import Trace
from ..turns import UserTurn
from .chat import CONTROL_TOKEN, Chat, check_placeholders, visible_text
from .markup import content_parts
from .qwen35 import END_THINK

Message = dict[str, Any]


def template_messages(trace: Trace) -> list[Message]:
    """A processor takes only lists of parts, and a text model's template only strings."""
    check_placeholders(trace)
    content: Callable[[str], Any] = content_parts if trace.images else str
    messages = [{"role": "system", "content": content(trace.system)}] if trace.system else []
    for turn in trace.turns:
        if isinstance(turn, UserTurn):
            messages.append({"role": "tool" if turn.is_result else "user", "content": content(turn.text)})
            continue
        reply = {"role": "assistant", "content": content(visible_text(turn))}
        if turn.reasoning or END_THINK in turn.text:  # without the key, a template would cut the text at the tag
            reply["reasoning_content"] = turn.reasoning
        if calls := [call for call in turn.calls if not call.is_broken]:
            reply["tool_calls"] = [tool_call(call.name, call.arguments, call.extra.get("id")) for call in calls]
        messages += [reply, *({"role": "tool", "content": content(result)} for result in turn.results)]
    return messages


def request_messages(chat: Chat, image_urls: list[str]) -> list[Message]:
    """The prompt of the chat's last step. Text is escaped as it is in training."""
    urls = iter(image_urls)

    def plain(text: str) -> str:
        return chat.changes.escape(text, CONTROL_TOKEN)

    messages: list[Message] = [{"role": "system", "content": plain(chat.head.system)}] if chat.head.system else []
    ids: list[str] = []
    for number, exchange in enumerate(chat.exchanges):
        for position, result in enumerate(exchange.results):
            name = ids[position] if position < len(ids) else f"call_{number}_r{position}"
            messages.append({"role": "tool", "tool_call_id": name, "content": _with_urls(plain(result), urls)})
        if not exchange.results:
            messages.append({"role": "user", "content": _with_urls(plain(exchange.user), urls)})
        if number == len(chat.exchanges) - 1:
            break
        ids = [f"call_{number}_{position}" for position in range(len(exchange.calls))]
        reply: Message = {"role": "assistant", "content": plain(exchange.text)}
        if exchange.reasoning or END_THINK in exchange.text:
            reply["reasoning_content"] = plain(exchange.reasoning)
        if exchange.calls:
            pairs = zip(exchange.calls, ids, strict=True)
            reply["tool_calls"] = [tool_call(call.name, plain(dumps(call.arguments)), name) for call, name in pairs]
        messages.append(reply)
    return messages


def tool_call(name: str, arguments: object, call_id: object = None) -> Message:
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return call if call_id is None else {"id": call_id, **call}


def _with_urls(text: str, urls: Iterator[str]) -> str | list[Message]:
    parts: list[Message] = [
        {"type": "image_url", "image_url": {"url": next(urls)}} if part["type"] == "image" else part
        for part in content_parts(text)
    ]
    return parts if any(part["type"] != "text" for part in parts) else text
