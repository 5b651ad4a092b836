"""Estimate, as the rows of a per-step export pass, how much less text `--stage sft` would process."""

from itertools import chain

import msgspec

from ..records.identity import run_id
from ..steps.context import registers_tools
from ..templates.chat import Changes, Chat, Exchange, Head


class Saving:
    """It counts characters without markup, and all of a row's tools."""

    def __init__(self) -> None:
        self._per_step = self._shared = self._row = self._shared_row = 0
        self._last: Chat | None = None

    def add(self, chat: Chat) -> None:
        last = self._last
        is_next = last and last.head is chat.head and run_id(last.id) == run_id(chat.id)
        added = chat.exchanges[len(last.exchanges) :] if last and is_next else []
        if added and not any(each.is_request or any(map(registers_tools, each.results)) for each in added):
            size = sum(map(_size, added))
            self._row, self._shared_row = self._row + size, self._shared_row + size
        else:
            self._shared += self._shared_row
            self._row = chat.rendered(_head_size, chat.head) + sum(map(_size, chat.exchanges))
            self._shared_row = self._row - sum(len(each.reasoning) for each in chat.exchanges[: chat.last_request])
        self._per_step, self._last = self._per_step + self._row, chat

    def share(self) -> float | None:
        return round(1 - (self._shared + self._shared_row) / self._per_step, 2) if self._per_step else None


def _head_size(head: Head, changes: Changes) -> int:
    return len(head.system) + len(msgspec.json.encode(head.tools))


def _size(exchange: Exchange) -> int:
    calls = (str(call.arguments) for call in exchange.calls)
    return sum(map(len, chain((exchange.user, exchange.reasoning, exchange.text), exchange.results, calls)))
