"""Render a chat with any model's own template, and say which text is the agent's.

A template may render a turn differently once more turns follow: Qwen's then drops its reasoning. So each reply is
rendered as the last turn of a tiny dialogue, and the pieces are joined. What the template can express is found out
by probing it with such dialogues, and whatever it would drop is written as text.
"""

from typing import Any

import jinja2

from ..jsontext import Json, dumps, loads
from ..problems import UsageError
from ..turns import Tool
from . import qwen35
from .chat import Chat, Exchange
from .messages import content_parts, text_part, tool_call

Span = tuple[int, int]

_PROBE = "MMTSPROBE"


def _message(role: str, text: str) -> Json:
    return {"role": role, "content": [text_part(text)]}


class ProbedTemplate:
    """A processor's chat template, and what it was found to express."""

    def __init__(self, processor: Any, markup: str) -> None:
        """`markup` is a pattern for the text that the processor would obey."""
        self._processor = processor
        self._markup = markup
        self._takes_parts = hasattr(processor, "tokenizer")
        self._question = _message("user", "?")
        self._answer = _message("assistant", _PROBE)

        self._first_question = self._render([self._question])
        answer = _after(self._first_question, self._render([self._question, self._answer]))
        self._reply_opening, _, self._reply_closing = answer.partition(_PROBE)
        self._later_question = self._after_answer([self._question]).removeprefix(self._reply_closing)

        self._has_system = self._keeps_probe([_message("system", _PROBE), self._question])
        self._has_tools = self._probe_tools()
        self._has_reasoning = self._probe_reasoning()

    def render(self, chat: Chat) -> tuple[str, list[Span]]:
        """Return the text, and the spans of it that carry loss."""
        text = ""
        spans = []
        for number, exchange in enumerate(chat.exchanges):
            text += self._prompt(chat, exchange) if text else self._first_prompt(chat, exchange)
            reply = self._reply(chat, exchange, chat.has_think_block(number))
            if number in chat.loss_steps:
                # The opening is the turn's header and, for a step without reasoning, an empty think block.
                start = len(text) + _common_length(self._reply_opening, reply)
                spans.append((start, len(text) + len(reply.rstrip())))
            text += reply
        return text, spans

    def _probe_tools(self) -> bool:
        """Say whether the template shows tools, calls and results."""
        tool = {"type": "function", "function": {"name": _PROBE, "description": "."}}
        reply = _message("assistant", ".")
        return (
            self._keeps_probe([self._question], [tool])
            and self._keeps_probe([self._question, reply | {"tool_calls": [tool_call("f", {"a": _PROBE})]}])
            and self._keeps_probe([self._question, reply, _message("tool", _PROBE)])
        )

    def _probe_reasoning(self) -> bool:
        """Say whether the template shows `reasoning_content`. If not, it must at least keep a think block."""
        if self._keeps_probe([self._question, _message("assistant", ".") | {"reasoning_content": _PROBE}]):
            return True
        if self._keeps_probe([self._question, _message("assistant", f"{qwen35.THINK}{_PROBE}{qwen35.END_THINK}.")]):
            return False
        raise UsageError("The chat template removes reasoning in any form. Give the processor another template.")

    def _first_prompt(self, chat: Chat, exchange: Exchange) -> str:
        if self._has_tools:
            tools = loads(self._escaped(chat, dumps(chat.tools)))
            system = self._escaped(chat, chat.system)
        else:
            tools = None
            system = self._escaped(chat, qwen35.system_text(chat.system, chat.tools))
        parts = content_parts(self._escaped(chat, exchange.prompt))
        if system and self._has_system:
            return self._render([_message("system", system), {"role": "user", "content": parts}], tools)
        if system:
            parts.insert(0, text_part(f"{system}\n\n"))
        return self._render([{"role": "user", "content": parts}], tools)

    def _prompt(self, chat: Chat, exchange: Exchange) -> str:
        if exchange.results and self._has_tools:
            said = [("tool", result) for result in exchange.results]
        else:
            said = [("user", exchange.prompt)]
        messages = [{"role": role, "content": content_parts(self._escaped(chat, text))} for role, text in said]
        return _after(self._reply_closing, self._after_answer(messages))

    def _reply(self, chat: Chat, exchange: Exchange, has_think_block: bool) -> str:
        """Render a reply as the last turn or, without a think block, as it stands once the user has spoken again."""
        message = self._reply_message(chat, exchange)
        as_last_turn = _after(self._first_question, self._render([self._question, message]))
        if has_think_block:
            return as_last_turn
        text = self._render([self._question, message, self._question])
        if text.startswith(self._first_question) and text.endswith(self._later_question):
            return text[len(self._first_question) : len(text) - len(self._later_question)] or as_last_turn
        return as_last_turn

    def _reply_message(self, chat: Chat, exchange: Exchange) -> Json:
        fields = {}
        if self._has_reasoning:
            text = exchange.text
            fields["reasoning_content"] = self._escaped(chat, exchange.reasoning)
        else:
            text = exchange.reasoning_and_text(chat.changes)
        if not self._has_tools:
            text += qwen35.calls_text(exchange.calls, after_text=bool(exchange.text), as_json=True)
        elif exchange.calls:
            calls = [tool_call(call.name, call.arguments) for call in exchange.calls]
            fields["tool_calls"] = loads(self._escaped(chat, dumps(calls)))
        return _message("assistant", self._escaped(chat, text)) | fields

    def _after_answer(self, messages: list[Json]) -> str:
        """Render messages that follow a reply, from the end of that reply's text on."""
        return self._render([self._question, self._answer, *messages]).partition(_PROBE)[2]

    def _render(self, messages: list[Json], tools: list[Tool] | None = None) -> str:
        if not self._takes_parts:  # a text model's template takes strings
            messages = [each | {"content": "".join(part["text"] for part in each["content"])} for each in messages]
        options = {"tools": tools} if tools else {}
        return str(self._processor.apply_chat_template(messages, tokenize=False, **options))

    def _keeps_probe(self, messages: list[Json], tools: list[Tool] | None = None) -> bool:
        try:
            text = self._render(messages, tools)
        except (jinja2.TemplateError, TypeError):
            return False
        prints_the_parts = str(text_part(_PROBE)) in text  # as a template does that expects a string
        return _PROBE in text and not prints_the_parts

    def _escaped(self, chat: Chat, text: str) -> str:
        return chat.changes.escape(text, self._markup)


def _after(start: str, text: str) -> str:
    if not text.startswith(start):
        raise UsageError(
            "The chat template does not write one turn after another, so the agent's tokens cannot be told "
            "apart. Give the processor another template."
        )
    return text[len(start) :]


def _common_length(one: str, other: str) -> int:
    """Count the characters that both texts start with."""
    differing = (position for position, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, len(one))
