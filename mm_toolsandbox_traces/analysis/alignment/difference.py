"""Pick the first calls in which two runs really differ."""

from typing import NamedTuple

from ...reading.results import is_error
from .levelling import Positions
from .pairing import ActionPair
from .prepared import Action

RULE = (
    "The first call that one run makes and the other does not, in any order. Lookups with equal results count as "
    "the same call. Other lookups, reworded text with an equal result, and errors that a later call of the tool "
    "made good are minor, and are marked only if nothing else differs."
)
_EMPTY_RESULTS = ("[]", "{}", "null")


class DifferingCalls(NamedTuple):
    """The calls in which two runs first differ. A run that makes no call there has None."""

    segments: Positions
    left: Action | None
    right: Action | None
    is_minor: bool


def first_differing_calls(
    level_segments: list[Positions],
    left_calls: list[Action],
    right_calls: list[Action],
    paired: list[ActionPair],
    reworded: list[ActionPair],
) -> DifferingCalls | None:
    """Find the first major difference, or failing that the first minor one.

    `left_calls` and `right_calls` are those that the other run does not make. `paired` holds those of them that take
    each other's place, and `reworded` is the part of it that differs only in wording.
    """
    counterparts = dict(paired) | {right: left for left, right in paired}
    harmless = {action for pair in reworded for action in pair}
    for allows_minor in (False, True):
        for segments in level_segments:
            left_segment, right_segment = segments
            left_here = [action for action in left_calls if action.segment == left_segment]
            right_here = [action for action in right_calls if action.segment == right_segment]
            candidates = left_here + right_here
            if not allows_minor:
                candidates = [action for action in candidates if not action.is_minor and action not in harmless]
            if not candidates:
                continue
            # Of the calls at the earliest position, prefer one that has a counterpart.
            first = min(candidates, key=lambda action: (action.position, action not in counterparts))
            if first in left_here:
                own, opposite = _with_opposite(first, right_here, counterparts, harmless)
                return DifferingCalls(segments, left=own, right=opposite, is_minor=allows_minor)
            own, opposite = _with_opposite(first, left_here, counterparts, harmless)
            return DifferingCalls(segments, left=opposite, right=own, is_minor=allows_minor)
    return None


def _with_opposite(
    first: Action, others: list[Action], counterparts: dict[Action, Action], harmless: set[Action]
) -> tuple[Action, Action | None]:
    """Return the call to mark in the run that makes `first`, and the one to mark among the other run's calls."""
    if first in counterparts:
        return first, counterparts[first]
    instead = _done_instead(others, counterparts, harmless)
    if instead is not None and instead in counterparts:
        # A lookup went another way, and after it the call never came. So the two lookups are marked.
        return counterparts[instead], instead
    return first, instead


def _done_instead(actions: list[Action], counterparts: dict[Action, Action], harmless: set[Action]) -> Action | None:
    """Return what a run does where it lacks the other's call: another call, or else a lookup that finds nothing."""
    for action in actions:
        if not action.is_minor and action not in counterparts:
            return action
    for action in actions:
        if action.is_minor and action not in harmless and _found_nothing(action.result):
            return action
    return None


def _found_nothing(result: str | None) -> bool:
    return result in _EMPTY_RESULTS or is_error(result)
