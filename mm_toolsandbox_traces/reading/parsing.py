"""`parse_reply`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..jsontext import loads
from ..problems import RecordFault, UsageError
from ..turns import Call, Step, Tool
from .content import ContentReader, Message, read_calls, reasoning_text
from .replies import split_reasoning, split_reply
from .spellings import REASONING_KEYS

_END_TOKENS = ("<|endoftext|>", "<|im_end|>")


def parse_reply(reply: str | Mapping[str, Any] | Any, tools: str | Sequence[Tool] | None = None) -> Step:
    """A model's reply as a `Step`. Nothing that a model writes raises: what does not parse is a broken call.

    Args:
        reply: Raw text, with calls in Qwen3.5's `<function=...>` markup or as JSON in `<tool_call>`, and reasoning
            with or without its opening tag. Or an OpenAI assistant message, as a dict or as the client's object.
        tools: The tools, or their JSON text. Qwen3.5's markup has no types, so they come from these schemas.
            Without one, a value that prints as a number, a boolean, a list or an object is read as that.
    """
    try:
        schemas = loads(tools or "[]") if isinstance(tools, str) else tools or []
    except RecordFault as fault:
        raise UsageError(f"tools is not the JSON text of a list. {fault.message}") from None
    if hasattr(reply, "model_dump"):
        reply = reply.model_dump()
    if not isinstance(reply, Mapping):
        return Step(*split_reply(_without_end(str(reply or "")), schemas))
    message = Message(
        "assistant", reasoning=next(filter(None, map(reasoning_text, map(reply.get, REASONING_KEYS))), "")
    )
    given = reply.get("tool_calls") or reply.get("function_call")
    try:
        message.calls = read_calls(given, "$")
        list(ContentReader(image_tag=False, joiner="").read(message, reply.get("content") or reply.get("refusal"), "$"))
    except RecordFault:
        return Step(message.reasoning, "", [Call("", str(given or reply.get("content")))])
    # A server without parsers leaves the reasoning and the calls in the content.
    text = _without_end(message.text)
    if message.calls:
        reasoning, text = ("", text.strip()) if message.reasoning else split_reasoning(text)
        return Step(message.reasoning or reasoning, text, message.calls)
    reasoning, text, calls = split_reply(f"<think></think>{text}" if message.reasoning else text, schemas)
    return Step(message.reasoning or reasoning, text, calls)


def _without_end(text: str) -> str:
    text = text.encode(errors="replace").decode().rstrip()
    while text.endswith(_END_TOKENS):
        text = text[: text.rindex("<|")].rstrip()
    return text
