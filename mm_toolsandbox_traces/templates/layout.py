"""A chat as the text that Qwen3.5's template makes of it. The tests hold it equal to the template's."""

from collections.abc import Iterator

from .chat import CONTROL_TOKEN, THINK_TAG, Changes, Chat, Exchange
from .markup import Wording, calls_text, result_text, system_text, think_text

USER_TO_AGENT = "<|im_end|>\n<|im_start|>assistant\n"
AGENT_TO_USER = "<|im_end|>\n<|im_start|>user\n"


def prompt_text(exchange: Exchange) -> str:
    """The template trims each message."""
    return "\n".join(result_text(result.strip()) for result in exchange.results) or exchange.user.strip()


def action_text(exchange: Exchange) -> str:
    """A reply without its think block."""
    return exchange.text + calls_text(exchange.calls, after_text=bool(exchange.text))


def reply_text(exchange: Exchange, changes: Changes, *, thinks: bool, markup: str = CONTROL_TOKEN) -> str:
    """For a trainer that looks for think tags in the text, and obeys whatever matches `markup`."""
    reasoning, action = (
        changes.escape(t, f"{THINK_TAG}|{markup}") for t in (exchange.reasoning, action_text(exchange))
    )
    return think_text(reasoning) + action if thinks else action


def turn_texts(chat: Chat, wording: Wording) -> Iterator[tuple[str, str]]:
    """The text of each turn, and the part of it that carries loss."""
    if system := system_text(chat.head.system, chat.head.tools, wording):
        yield f"<|im_start|>system\n{system}<|im_end|>\n", ""
    for number, exchange in enumerate(chat.exchanges):
        yield f"<|im_start|>user\n{prompt_text(exchange)}{USER_TO_AGENT}", ""
        block = think_text(exchange.reasoning) if number >= chat.thinks_from else ""
        reply = f"{block}{action_text(exchange)}<|im_end|>"
        # The prompt opens the block. With thinking off it closes it too.
        generated = reply.removeprefix("<think>\n" if exchange.reasoning else block)
        yield f"{reply}\n", generated if number in chat.trained else ""
