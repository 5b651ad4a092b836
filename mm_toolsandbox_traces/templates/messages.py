"""Write chat messages: for `apply_chat_template`, and for an OpenAI-compatible server."""

import re
from collections.abc import Callable
from typing import Any

from ..jsontext import Json, dumps, loads
from ..turns import IMAGE_ID_LABEL, IMAGE_MARKER, Tool, UserTurn
from . import qwen35
from .chat import Chat, Conversation, visible_text

TEMPLATE_OPTIONS = "chat_template_kwargs"
"""The key of a request under which a server takes the options of its template."""
_ROLES_WITH_IMAGES = ("user", "tool")
_LABEL_AT_END = rf"({IMAGE_ID_LABEL}\d+)\Z"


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
    *messages, _ = _text_messages(chat, loads)
    for message in messages:
        if message["role"] in _ROLES_WITH_IMAGES:
            message["content"] = content(message["content"])
        elif chat.images:
            message["content"] = [text_part(message["content"])]
    return messages


def request_messages(chat: Chat, image_urls: list[str]) -> list[Json]:
    """Write the same prompt for a server, which takes each image as a URL and each call's arguments as JSON text."""
    urls = iter(image_urls)
    *messages, _ = _text_messages(chat, str)
    for message in messages:
        if message["role"] in _ROLES_WITH_IMAGES and IMAGE_MARKER in message["content"]:
            message["content"] = [
                {"type": "image_url", "image_url": {"url": next(urls)}} if part["type"] == "image" else part
                for part in content_parts(message["content"])
            ]
    return messages


def chat_messages(chat: Chat, markup: str) -> list[Json]:
    """Write the whole chat with placeholders for its images. Whatever matches `markup` is kept as text."""
    return _text_messages(chat, loads, markup)


def prompt_tools(chat: Chat, markup: str = qwen35.CONTROL_TOKEN) -> list[Tool]:
    """Return the chat's tools, escaped as they are in training."""
    tools: list[Tool] = loads(chat.changes.escape(dumps(chat.tools), markup))
    return tools


def template_options(*, thinks: bool, keeps_reasoning: bool) -> Json:
    """Return a step's `chat_template_kwargs`. A template ignores those that it does not know."""
    return {"enable_thinking": thinks} | ({"preserve_thinking": True} if keeps_reasoning else {})


def call_id(step: int, position: int) -> str:
    """Name a call of a step. Mistral's templates take only ids of nine letters and digits."""
    return f"c{step:05}{position:03}"


def tool_call(name: str, arguments: object, own_id: object = None) -> Json:
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return call if own_id is None else {"id": own_id, **call}


def content_parts(text: str) -> list[dict[str, str]]:
    """Split a text into parts as `transformers` takes them, with an image part for each placeholder."""
    *before_images, last = text.split(IMAGE_MARKER)
    parts: list[dict[str, str]] = []
    for piece in before_images:
        parts += map(text_part, filter(None, re.split(_LABEL_AT_END, piece)))
        parts.append({"type": "image"})
    return [*parts, text_part(last)] if last or not parts else parts


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _text_messages(chat: Chat, as_arguments: Callable[[str], Any], markup: str = qwen35.CONTROL_TOKEN) -> list[Json]:
    """Write the chat with placeholders for its images. `as_arguments` is given the JSON text of each call's."""

    def escaped(text: str) -> str:
        return chat.changes.escape(text, markup)

    messages: list[Json] = [{"role": "system", "content": escaped(chat.system)}] if chat.system else []
    for number, exchange in enumerate(chat.exchanges):
        for position, turn in enumerate(exchange.given):
            message = {"role": "user", "content": escaped(turn.text)}
            if turn.is_result:
                message |= {"role": "tool", "tool_call_id": call_id(number - 1, position)}
            messages.append(message)
        reply: Json = {"role": "assistant", "content": escaped(exchange.text)}
        if _needs_reasoning_key(exchange.reasoning, exchange.text):
            reply["reasoning_content"] = escaped(exchange.reasoning)
        if exchange.calls:
            reply["tool_calls"] = [
                tool_call(escaped(call.name), as_arguments(escaped(dumps(call.arguments))), call_id(number, position))
                for position, call in enumerate(exchange.calls)
            ]
        messages.append(reply)
    return messages


def _needs_reasoning_key(reasoning: str, text: str) -> bool:
    """Without `reasoning_content`, be it empty, a template would cut a text at its closing think tag."""
    return bool(reasoning) or qwen35.END_THINK in text
