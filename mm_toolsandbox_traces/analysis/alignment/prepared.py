"""Work out what an alignment needs to know of one run: its segments and its calls."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from ...reading.results import is_error
from ...trace import Trace
from ...turns import Call, Step, UserTurn
from ..signals import signature

_LOOKUP_WORDS = frozenset(
    ("calculate", "describe", "fetch", "find", "get", "list", "lookup", "read", "search", "show", "think", "view")
)
_CHANGE_WORDS = frozenset(
    ("add", "append", "clear", "create", "delete", "edit", "mark", "remove", "replace", "save", "set", "update")
)
_TELLING_LENGTH = 200
"""A shorter result may be a mere receipt, such as a new id, which is equal whatever was saved."""
# A word of a tool's name: `get` and `URL` in `getURL`, `notes` and `search` in `notes_search`.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Segment(NamedTuple):
    """What the user said, however many messages it took, and all that follows up to the user's next word."""

    said: list[UserTurn]
    steps: list[Step | UserTurn]
    """A `UserTurn` here is a result that follows no step."""


@dataclass(eq=False, slots=True)
class Action:
    """A call with its result and its place. Two actions are equal only if they are the same object."""

    call: Call
    result: str | None
    number: int
    """Its position among the calls of the run."""
    segment: int
    """The position of its segment in the run."""
    position: int
    """The position of its step in that segment."""
    is_minor: bool = False
    """True for a lookup, and for an error that a later call of the tool made good."""


ActionsByKey = dict[Hashable, list[Action]]


class PreparedRun:
    """What an alignment needs of a run. It is worked out once, since a run is aligned with many."""

    def __init__(self, trace: Trace) -> None:
        self.segments = split_segments(trace)
        self.said = [[message.text for message in segment.said] for segment in self.segments]
        """The user's messages, for each segment."""
        self.replies = [_reply_position(segment) for segment in self.segments]
        """The position of the step that answers the user, for each segment."""
        self.actions = _list_actions(self.segments)

        failed = {action for action in self.actions if is_error(action.result)}
        tools = {action.call.name for action in self.actions}
        lookups = set(filter(is_lookup, tools))
        _flag_minor(self.actions, failed, lookups)
        self.groupings = _group_by_sameness(self.actions, failed, lookups)
        """The calls under each key that makes two the same, from the surest key to the least sure."""


def split_segments(trace: Trace) -> list[Segment]:
    """Cut a trace wherever the user speaks after the agent or a tool."""
    segments: list[Segment] = []
    for turn in trace.turns:
        if not segments:
            segments.append(Segment(said=[], steps=[]))
        current = segments[-1]
        if isinstance(turn, Step) or turn.is_result:
            current.steps.append(turn)
        elif current.steps:
            segments.append(Segment(said=[turn], steps=[]))
        else:
            current.said.append(turn)
    return segments


def is_lookup(tool: str) -> bool:
    """Tell whether the name says that the tool changes nothing: `get_list` does, and `add_to_list` does not."""
    words = {word.lower() for word in _WORD.findall(tool)}
    return not words.isdisjoint(_LOOKUP_WORDS) and words.isdisjoint(_CHANGE_WORDS)


def _reply_position(segment: Segment) -> int | None:
    """Return the position of the segment's last step, if that step makes no call."""
    if not segment.steps:
        return None
    last = segment.steps[-1]
    if isinstance(last, Step) and not last.calls:
        return len(segment.steps) - 1
    return None


def _list_actions(segments: list[Segment]) -> list[Action]:
    actions: list[Action] = []
    for segment_position, segment in enumerate(segments):
        for position, step in enumerate(segment.steps):
            if not isinstance(step, Step):
                continue
            for call, result in step.pairs:
                actions.append(Action(call, result, number=len(actions), segment=segment_position, position=position))
    return actions


def _flag_minor(actions: list[Action], failed: set[Action], lookups: set[str]) -> None:
    """Set `is_minor` on the lookups, and on the errors that a later call of the tool made good."""
    succeeds_later: set[str] = set()
    for action in reversed(actions):
        tool = action.call.name
        is_made_good = action in failed and tool in succeeds_later
        action.is_minor = tool in lookups or is_made_good
        if action not in failed:
            succeeds_later.add(tool)


def _group_by_sameness(actions: list[Action], failed: set[Action], lookups: set[str]) -> list[ActionsByKey]:
    """Group the calls by each of the three keys that make two calls the same, the surest key first."""
    by_call_and_result: ActionsByKey = defaultdict(list)
    by_call_and_failure: ActionsByKey = defaultdict(list)
    by_tool_and_result: ActionsByKey = defaultdict(list)
    for action in actions:
        call = signature(action.call)
        has_failed = action in failed
        by_call_and_result[call, action.result].append(action)
        by_call_and_failure[call, has_failed].append(action)
        if action.result is None:
            continue
        is_telling = len(action.result) >= _TELLING_LENGTH and not has_failed
        if is_telling or action.call.name in lookups:
            by_tool_and_result[action.call.name, action.result].append(action)
    return [by_call_and_result, by_call_and_failure, by_tool_and_result]
