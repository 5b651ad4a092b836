"""Write chat messages: for `apply_chat_template`, and for an OpenAI-compatible server."""

from collections.abc import Callable
from typing import Any

from ..jsontext import Json, dumps, loads
from ..turns import IMAGE_MARKER, Tool, UserTurn
from . import qwen35
from .chat import Chat, Conversation, Exchange, visible_text

_ROLES_WITH_IMAGES = ("user", "tool")


def template_messages(conversation: Conversation) -> list[Json]:
    """Write every turn as it is. A processor takes only lists of parts, and a text model's template only strings."""
    content: Callable[[str], Any] = content_parts if conversation.images else str
    messages = []
    if conversation.system:
        messages.append({"role": "system", "content": content(conversation.system)})
    for turn in conversation.turns:
        if isinstance(turn, UserTurn):
            messages.append({"role": "tool" if turn.is_result else "user", "content": content(turn.text)})
            continue
        reply = {"role": "assistant", "content": content(visible_text(turn))}
        if _needs_reasoning_key(turn.reasoning, turn.text):
            reply["reasoning_content"] = turn.reasoning
        calls = [call for call in turn.calls if not call.is_broken]
        if calls:
            reply["tool_calls"] = [tool_call(call.name, call.arguments, call.extra.get("id")) for call in calls]
        messages.append(reply)
        messages += [{"role": "tool", "content": content(result)} for result in turn.results]
    return messages


def prompt_messages(chat: Chat) -> list[Json]:
    """Write the prompt of the chat's last step for `apply_chat_template`. Text is escaped as it is in training."""
    content: Callable[[str], Any] = content_parts if chat.images else str
    messages = _text_messages(chat, loads)
    for message in messages:
        if message["role"] in _ROLES_WITH_IMAGES:
            message["content"] = content(message["content"])
        elif chat.images:
            message["content"] = [text_part(message["content"])]
    return messages


def request_messages(chat: Chat, image_urls: list[str]) -> list[Json]:
    """Write the same prompt for a server, which takes each image as a URL and each call's arguments as JSON text."""
    urls = iter(image_urls)
    messages = _text_messages(chat, str)
    for message in messages:
        if message["role"] in _ROLES_WITH_IMAGES and IMAGE_MARKER in message["content"]:
            message["content"] = [
                {"type": "image_url", "image_url": {"url": next(urls)}} if part["type"] == "image" else part
                for part in content_parts(message["content"])
            ]
    return messages


def prompt_tools(chat: Chat) -> list[Tool]:
    """Return the chat's tools, escaped as they are in training."""
    tools: list[Tool] = loads(_escaped(chat, dumps(chat.tools)))
    return tools


def tool_call(name: str, arguments: object, call_id: object = None) -> Json:
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return call if call_id is None else {"id": call_id, **call}


def content_parts(text: str) -> list[dict[str, str]]:
    """Split a text into parts as `transformers` takes them, with an image part for each placeholder."""
    parts = []
    for position, piece in enumerate(text.split(IMAGE_MARKER)):
        if position > 0:
            parts.append({"type": "image"})
        if piece:
            parts.append(text_part(piece))
    return parts or [text_part("")]


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _text_messages(chat: Chat, as_arguments: Callable[[str], Any]) -> list[Json]:
    """Write the prompt with placeholders for its images. `as_arguments` is given the JSON text of each call's."""
    messages: list[Json] = []
    if chat.system:
        messages.append({"role": "system", "content": _escaped(chat, chat.system)})
    call_ids: list[str] = []
    for number, exchange in enumerate(chat.exchanges):
        for position, result in enumerate(exchange.results):
            call_id = call_ids[position] if position < len(call_ids) else f"call_{number}_r{position}"
            messages.append({"role": "tool", "tool_call_id": call_id, "content": _escaped(chat, result)})
        if not exchange.results:
            messages.append({"role": "user", "content": _escaped(chat, exchange.user)})
        if number < len(chat.exchanges) - 1:
            call_ids = [f"call_{number}_{position}" for position in range(len(exchange.calls))]
            messages.append(_earlier_reply(chat, exchange, call_ids, as_arguments))
    return messages


def _earlier_reply(chat: Chat, exchange: Exchange, call_ids: list[str], as_arguments: Callable[[str], Any]) -> Json:
    reply: Json = {"role": "assistant", "content": _escaped(chat, exchange.text)}
    if _needs_reasoning_key(exchange.reasoning, exchange.text):
        reply["reasoning_content"] = _escaped(chat, exchange.reasoning)
    if exchange.calls:
        reply["tool_calls"] = [
            tool_call(call.name, as_arguments(_escaped(chat, dumps(call.arguments))), call_id)
            for call, call_id in zip(exchange.calls, call_ids, strict=True)
        ]
    return reply


def _needs_reasoning_key(reasoning: str, text: str) -> bool:
    """Without `reasoning_content`, be it empty, a template would cut a text at its closing think tag."""
    return bool(reasoning) or qwen35.END_THINK in text


def _escaped(chat: Chat, text: str) -> str:
    return chat.changes.escape(text, qwen35.CONTROL_TOKEN)
