"""Make a trace alternate strictly between prompts and replies, and note what that changes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import is_
from typing import Any, TypeVar

from ..problems import Problem, RecordFault, TraceError, counted
from ..tools import Tool
from ..trace import UNPLACED, Trace
from ..turns import IMAGE_MARKER, Call, Step, UserTurn, count_placeholders
from .markup import result_text, think_text

CONTROL_TOKEN = r"<\|\w{1,40}\|>"
"""Such as `<|im_end|>`: a tokenizer obeys it wherever it stands."""
THINK_TAG = "</?think>"
CANNOT_EXPORT = "cannot be exported or collated"
_ENTITIES = {"<": "&lt;", "[": "&#91;", "{": "&#123;"}
Rendered = TypeVar("Rendered")
Piece = TypeVar("Piece", "Head", "Exchange")


class Changes(dict[str, None]):
    """How a text differs from the trace, in words, each said once."""

    def note(self, change: str) -> None:
        self[change] = None

    def escape(self, text: str, markup: str) -> str:
        """Keep whatever matches the pattern `markup` as text, by writing its first character as an entity."""

        def replace(match: re.Match[str]) -> str:
            escaped = _ENTITIES.get(match[0][0], f"&#{ord(match[0][0])};") + match[0][1:]
            self.note(f"{match[0]} would be read as markup, and is written {escaped}")
            return escaped

        return re.sub(markup, replace, text)


@dataclass(frozen=True)
class Head:
    """What stands before the first prompt."""

    system: str
    tools: list[Tool]
    memo: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)


@dataclass(frozen=True)
class Exchange:
    """What the agent was given, and its reply. The prompt is either `results` or, if there are none, `user`."""

    user: str
    results: list[str]
    reasoning: str
    text: str
    calls: list[Call]
    """Only calls whose arguments are an object."""
    placeholders: int
    changes: Changes
    memo: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def prompt(self) -> str:
        """The prompt as the text of a user turn."""
        return "\n".join(map(result_text, self.results)) if self.results else self.user

    @property
    def is_request(self) -> bool:
        """Whether Qwen3.5's template takes the prompt for the user's own word, and not for results."""
        text = "" if self.results else self.user.strip()
        return not self.results and not (text.startswith("<tool_response>") and text.endswith("</tool_response>"))

    def said(self, changes: Changes) -> str:
        """The reply's reasoning and visible text as one text."""
        reasoning, text = (changes.escape(part, THINK_TAG) for part in (self.reasoning, self.text))
        return think_text(reasoning) + text if reasoning else text


@dataclass
class Chat:
    id: str
    head: Head
    exchanges: list[Exchange]
    """One for each step, up to the last that carries loss."""
    trained: frozenset[int]
    """The steps that carry loss."""
    is_per_step: bool
    images: list[str]
    """One for each marker in the prompts."""
    changes: Changes
    thinks_from: int = 0
    """The first step that has a think block, be it empty."""

    @property
    def last_request(self) -> int:
        return next((n for n in reversed(range(len(self.exchanges))) if self.exchanges[n].is_request), 0)

    def rendered(self, render: Callable[[Piece, Changes], Rendered], piece: Piece) -> Rendered:
        return rendered(render, piece, self.changes)


def rendered(render: Callable[[Piece, Changes], Rendered], piece: Piece, changes: Changes) -> Rendered:
    """What `render` makes of the head or of an exchange. The rows of one run share these, and so the work."""
    if (found := piece.memo.get(render)) is None:
        found = piece.memo[render] = render(piece, own := Changes()), own
    if found[1]:
        changes.update(found[1])
    result: Rendered = found[0]
    return result


class ChatMaker:
    """Makes the chats of traces in order. A trace that shares its first turns with the last shares their exchanges."""

    def __init__(self) -> None:
        self._head = Head("", [])
        self._turns: list[UserTurn | Step] = []
        self._exchanges: list[Exchange] = []

    def chat(self, trace: Trace, trained: frozenset[int] | None = None) -> Chat:
        """By default, loss is on the last step of a per-step row and on every step of a run, unless it is marked.

        Raises `TraceError` if the images cannot be placed, and `RecordFault` if the trace cannot be trained on.
        """
        try:
            exchanges, waiting = self._read(trace)
        except RecordFault:
            check_placeholders(trace)
            raise
        after = sum(exchange.placeholders for exchange in exchanges)
        check_placeholders(trace, after + count_placeholders(list(waiting)))
        if not exchanges:
            raise RecordFault("the agent never responds")
        if trained is None:
            numbered = list(enumerate(trace.steps))
            trained = frozenset(n for n, step in (numbered if trace.step is None else numbered[-1:]) if step.loss)
        if not trained:
            raise RecordFault("it has no reply that may carry loss")
        kept, changes = exchanges[: max(trained) + 1], Changes()
        for exchange in (exchange for exchange in kept if exchange.changes):
            changes.update(exchange.changes)
        images = trace.images[: sum(exchange.placeholders for exchange in kept)]
        if waiting or len(kept) < len(exchanges):
            their = ", with their images" if len(images) < len(trace.images) else ""
            last = "the last step" if len(kept) == len(exchanges) else "the last step that is trained on"
            changes.note(f"turns after {last} carry no loss, and are left out{their}")
        if trace.tools is not self._head.tools or trace.system != self._head.system:
            self._head = Head(trace.system, trace.tools)
        return Chat(trace.id, self._head, kept, trained, trace.step is not None, images, changes)

    def _read(self, trace: Trace) -> tuple[list[Exchange], list[UserTurn]]:
        """The exchanges, and the turns after the last step."""
        start = len(self._turns) if self._is_extended_by(trace.turns) else 0
        exchanges, waiting = (self._exchanges.copy(), _results(trace.turns[start - 1])) if start else ([], [])
        end = start
        for position, turn in enumerate(trace.turns[start:], start + 1):
            if isinstance(turn, Step):
                exchanges.append(to_exchange(waiting, turn, is_first=not exchanges))
                waiting, end = _results(turn), position
            else:
                waiting.append(turn)
        self._turns, self._exchanges = trace.turns[:end], exchanges
        return exchanges, waiting

    def _is_extended_by(self, turns: list[UserTurn | Step]) -> bool:
        """The last step is a new object in the next row, where it has its results."""
        if not 0 < len(self._turns) <= len(turns) or not all(map(is_, self._turns[:-1], turns)):
            return False
        old, new = self._turns[-1], turns[len(self._turns) - 1]
        if not (isinstance(old, Step) and isinstance(new, Step) and len(old.calls) == len(new.calls)):
            return False
        return (old.reasoning, old.text) == (new.reasoning, new.text) and all(map(is_, old.calls, new.calls))


def to_chat(trace: Trace, trained: frozenset[int] | None = None) -> Chat:
    return ChatMaker().chat(trace, trained)


def to_exchange(given: list[UserTurn], step: Step, *, is_first: bool) -> Exchange:
    if any(IMAGE_MARKER in text for text in (step.reasoning, step.text, *(str(c.arguments) for c in step.calls))):
        raise RecordFault("an image stands in the agent's own turn")
    changes = Changes()
    user, results = _prompt(given, is_first, changes)
    if any(call.is_broken for call in step.calls):
        changes.note("a call whose arguments are broken is written as assistant text")
    calls, placeholders = [call for call in step.calls if not call.is_broken], count_placeholders(list(given))
    return Exchange(user, results, step.reasoning, visible_text(step), calls, placeholders, changes)


def visible_text(step: Step) -> str:
    """The step's text, then each broken call as it was written."""
    broken = (f"{c.name}: {c.arguments}" if c.name else str(c.arguments) for c in step.calls if c.is_broken)
    return "\n\n".join([step.text, *broken]).strip()


def misplacement(images: int, placeholders: int, extra: dict[str, Any]) -> str | None:
    """Why the images cannot be placed, if they cannot. A step answers for the run that it was cut from."""
    subject = "It"
    if isinstance(of_run := extra.get(UNPLACED), dict):
        subject, images, placeholders = "Its run", of_run.get("images", 0), of_run.get("placeholders", 0)
    if images == placeholders:
        return None
    counts = f"{counted(images, 'image')} but {counted(placeholders, 'placeholder')}"
    return f"{subject} has {counts}, so it {CANNOT_EXPORT}. Give each image one {IMAGE_MARKER}, or leave the run out."


def check_placeholders(trace: Trace, placeholders: int | None = None) -> None:
    found = trace.placeholders if placeholders is None else placeholders
    if message := misplacement(len(trace.images), found, trace.extra):
        raise TraceError.of(Problem("error", message, id=trace.id, path="$.image"))


def _results(turn: UserTurn | Step) -> list[UserTurn]:
    return [UserTurn(result, is_result=True) for result in turn.results] if isinstance(turn, Step) else []


def _prompt(turns: list[UserTurn], is_first: bool, changes: Changes) -> tuple[str, list[str]]:
    if not turns:
        changes.note("a step has no prompt of its own, so an empty user turn stands before it")
    elif is_first and any(turn.is_result for turn in turns):
        # Qwen's template refuses a dialogue whose only prompts are tagged as results.
        changes.note("a result before the first step is written as the user's text")
        return "\n\n".join(turn.text for turn in turns), []
    elif all(turn.is_result for turn in turns):
        return "", [turn.text for turn in turns]
    elif len(turns) > 1:
        changes.note("a user turn is joined with the user turns or results next to it")
    return "\n\n".join(result_text(turn.text) if turn.is_result else turn.text for turn in turns), []
