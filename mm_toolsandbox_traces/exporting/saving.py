"""Estimate, as the rows of a per-step export pass, how much less text `--stage sft` would process."""

import msgspec

from ..steps.context import registers_tools
from ..templates.chat import Changes, Chat, Exchange
from ..turns import Tool, run_id
from .plain_rows import ChatCache


class SavingEstimate:
    """It counts characters without markup, and all of a row's tools."""

    def __init__(self) -> None:
        self._last: Chat | None = None
        self._plain_total = 0
        self._plain_row = 0
        self._staged_total = 0
        """Without the staged row that is still growing."""
        self._staged_row = 0

    def add(self, chat: Chat, cache: ChatCache) -> None:
        """Count the next per-step row."""
        added = self._added_exchanges(chat)
        if added and not any(map(_starts_staged_row, added)):
            size = sum(map(_exchange_size, added))
            self._plain_row += size
            self._staged_row += size
        else:
            self._staged_total += self._staged_row
            self._plain_row = cache.head(_head_size, chat) + sum(map(_exchange_size, chat.exchanges))
            dropped_reasoning = sum(len(exchange.reasoning) for exchange in chat.exchanges[: chat.last_request])
            self._staged_row = self._plain_row - dropped_reasoning
        self._plain_total += self._plain_row
        self._last = chat

    def share(self) -> float | None:
        """Return the share of the text that would be saved, or None if there was no row."""
        if not self._plain_total:
            return None
        return round(1 - (self._staged_total + self._staged_row) / self._plain_total, 2)

    def _added_exchanges(self, chat: Chat) -> list[Exchange]:
        """Return what the chat adds to the one before, if it is a later step of that run with the same tools."""
        last = self._last
        if last and last.tools is chat.tools and last.system == chat.system and run_id(last.id) == run_id(chat.id):
            return chat.exchanges[len(last.exchanges) :]
        return []


def _starts_staged_row(exchange: Exchange) -> bool:
    return exchange.is_request or any(map(registers_tools, exchange.results))


def _head_size(system: str, tools: list[Tool], changes: Changes) -> int:
    return len(system) + len(msgspec.json.encode(tools))


def _exchange_size(exchange: Exchange) -> int:
    arguments = [str(call.arguments) for call in exchange.calls]
    return sum(map(len, [*(turn.text for turn in exchange.given), exchange.reasoning, exchange.text, *arguments]))
