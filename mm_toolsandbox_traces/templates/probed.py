"""Render a chat with a model's own template, one turn at a time, and say which text is the agent's.

A template may render a turn differently once more turns follow: Qwen's then drops its reasoning. So each reply is
rendered as the last turn of a tiny dialogue, and the pieces are joined.
"""

from typing import Any

import jinja2

from ..jsontext import dumps, loads
from ..problems import UsageError
from .chat import Chat, Exchange
from .markup import calls_text, content_parts, system_text, text_part
from .messages import tool_call

Message = dict[str, Any]
Span = tuple[int, int]

_PROBE = "MMTSPROBE"


class Template:
    """Whatever the template would drop is written as text."""

    def __init__(self, processor: Any, markup: str) -> None:
        """`markup` is a pattern for the text that the processor would obey."""
        self._processor, self._markup = processor, markup
        self._takes_parts = hasattr(processor, "tokenizer")
        self._ask, self._answer = _message("user", "?"), _message("assistant", _PROBE)
        self._asked = self._render([self._ask])
        answered = self._render([self._ask, self._answer])
        self._opening, _, self._closing = self._after(self._asked, answered).partition(_PROBE)
        again = self._render([self._ask, self._answer, self._ask]).partition(_PROBE)[2]
        self._asked_again = again.removeprefix(self._closing)
        reply, tool = _message("assistant", "."), {"type": "function", "function": {"name": _PROBE, "description": "."}}
        self._has_system = self._keeps([_message("system", _PROBE), self._ask])
        self._has_reasoning = self._keeps([self._ask, reply | {"reasoning_content": _PROBE}])
        self._has_tools = (
            self._keeps([self._ask], [tool])
            and self._keeps([self._ask, reply | {"tool_calls": [tool_call("f", {"a": _PROBE})]}])
            and self._keeps([self._ask, reply, _message("tool", _PROBE)])
        )
        if not self._has_reasoning and not self._keeps([self._ask, _message("assistant", f"<think>{_PROBE}</think>.")]):
            raise UsageError("The chat template removes reasoning in any form. Give the processor another template.")

    def render(self, chat: Chat) -> tuple[str, list[Span]]:
        """The text, and the spans of it that carry loss."""
        text, spans = "", []
        for number, exchange in enumerate(chat.exchanges):
            text += self._prompt(chat, exchange) if text else self._first_prompt(chat, exchange)
            reply = self._after(self._asked, self._render([self._ask, self._reply(chat, exchange)]))
            if number < chat.thinks_from:
                reply = self._past_reply(self._reply(chat, exchange)) or reply
            if number in chat.trained:
                # The opening is the turn's header and, for a step without reasoning, an empty think block.
                spans.append((len(text) + _shared(self._opening, reply), len(text) + len(reply.rstrip())))
            text += reply
        return text, spans

    def _past_reply(self, reply: Message) -> str | None:
        """A reply as the template writes it once the user has spoken again."""
        text = self._render([self._ask, reply, self._ask])
        is_framed = text.startswith(self._asked) and text.endswith(self._asked_again)
        return text[len(self._asked) : len(text) - len(self._asked_again)] if is_framed else None

    def _first_prompt(self, chat: Chat, exchange: Exchange) -> str:
        tools = loads(chat.changes.escape(dumps(chat.head.tools), self._markup)) if self._has_tools else None
        system = chat.changes.escape(
            chat.head.system if self._has_tools else system_text(chat.head.system, chat.head.tools), self._markup
        )
        user = {"role": "user", "content": content_parts(chat.changes.escape(exchange.prompt, self._markup))}
        if system and self._has_system:
            return self._render([_message("system", system), user], tools)
        lead = [text_part(f"{system}\n\n")] if system else []
        return self._render([user | {"content": [*lead, *user["content"]]}], tools)

    def _prompt(self, chat: Chat, exchange: Exchange) -> str:
        role, texts = (
            ("tool", exchange.results) if exchange.results and self._has_tools else ("user", [exchange.prompt])
        )
        messages = [{"role": role, "content": content_parts(chat.changes.escape(text, self._markup))} for text in texts]
        return self._after(self._closing, self._render([self._ask, self._answer, *messages]).partition(_PROBE)[2])

    def _reply(self, chat: Chat, exchange: Exchange) -> Message:
        text, fields = exchange.text if self._has_reasoning else exchange.said(chat.changes), {}
        if self._has_reasoning:
            fields["reasoning_content"] = chat.changes.escape(exchange.reasoning, self._markup)
        if not self._has_tools:
            text += calls_text(exchange.calls, after_text=bool(exchange.text), as_json=True)
        elif exchange.calls:
            calls = [tool_call(call.name, call.arguments) for call in exchange.calls]
            fields["tool_calls"] = loads(chat.changes.escape(dumps(calls), self._markup))
        return _message("assistant", chat.changes.escape(text, self._markup)) | fields

    def _render(self, messages: list[Message], tools: list[dict[str, Any]] | None = None) -> str:
        if not self._takes_parts:  # a text model's template takes strings
            messages = [each | {"content": "".join(part["text"] for part in each["content"])} for each in messages]
        return str(self._processor.apply_chat_template(messages, tokenize=False, **({"tools": tools} if tools else {})))

    def _keeps(self, messages: list[Message], tools: list[dict[str, Any]] | None = None) -> bool:
        try:
            text = self._render(messages, tools)
        except (jinja2.TemplateError, TypeError):
            return False
        return _PROBE in text and str(text_part(_PROBE)) not in text  # one that expects a string prints the list

    @staticmethod
    def _after(start: str, text: str) -> str:
        if not text.startswith(start):
            raise UsageError(
                "The chat template does not write one turn after another, so the agent's tokens cannot be told "
                "apart. Give the processor another template."
            )
        return text[len(start) :]


def _shared(one: str, other: str) -> int:
    """How many characters both start with."""
    return next((n for n, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), len(one))


def _message(role: str, text: str) -> Message:
    return {"role": role, "content": [text_part(text)]}
