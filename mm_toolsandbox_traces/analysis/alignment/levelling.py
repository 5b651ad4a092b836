"""Decide which segments of two runs stand level with each other, and which steps within them.

Each likeness pulls a left and a right position together. The strongest pulls that keep both orders win.
"""

from collections import defaultdict
from itertools import zip_longest

from .pairing import ActionPair
from .prepared import Action, PreparedRun

Positions = tuple[int | None, int | None]
"""A position in the left run and one in the right run. A run that has nothing there has None."""
Pulls = dict[tuple[int, int], int]
"""How strongly a left and a right position pull each other level."""
_Chain = tuple[tuple[int, int], ...]
"""Pairs of a left and a right position, in which both rise."""

_MARKED_CALLS_PULL = 10**9
_MAJOR_CALL_PULL = 16
_EQUAL_MESSAGES_PULL = 12
_MINOR_CALL_PULL = 4
_REPLY_INSTEAD_OF_CALL_PULL = 2
_TWO_REPLIES_PULL = 1
_EQUAL_POSITION_PULL = 1


def level_segments(
    left: PreparedRun, right: PreparedRun, same: list[ActionPair], of_one_tool: list[ActionPair]
) -> list[Positions]:
    """Set the segments of two runs side by side.

    A simulated user speaks more often in one run than in another, so segments are paired by what happens in them.
    """
    pulls: Pulls = defaultdict(int)
    for left_call, right_call in of_one_tool:
        if left_call.is_minor or right_call.is_minor:
            continue
        pull = _MAJOR_CALL_PULL
        if left_call.segment == right_call.segment:
            pull += _EQUAL_POSITION_PULL
        pulls[left_call.segment, right_call.segment] = pull  # once, however many such pairs there are
    for left_call, right_call in same:
        pull = _MINOR_CALL_PULL
        if not left_call.is_minor:
            pull += _MAJOR_CALL_PULL
        pulls[left_call.segment, right_call.segment] += pull
    for position, (left_said, right_said) in enumerate(zip(left.said, right.said, strict=False)):
        if left_said == right_said:
            pulls[position, position] += _EQUAL_MESSAGES_PULL
    return _side_by_side(len(left.segments), len(right.segments), pulls)


def step_pulls(pairs: list[ActionPair]) -> dict[Positions, Pulls]:
    """Add up how strongly the paired calls pull their steps level, for any two segments."""
    pulls: dict[Positions, Pulls] = defaultdict(lambda: defaultdict(int))
    for left, right in pairs:
        pull = _MINOR_CALL_PULL if left.is_minor else _MAJOR_CALL_PULL
        pulls[left.segment, right.segment][left.position, right.position] += pull
    return pulls


def level_steps(
    left: PreparedRun,
    right: PreparedRun,
    segments: Positions,
    pulls: Pulls,
    left_marked: Action | None = None,
    right_marked: Action | None = None,
) -> list[Positions]:
    """Set the steps of two level segments side by side. The pulls of replies and marked calls are put into `pulls`.

    The marked calls are those of the first difference, if it lies in these segments.
    """
    left_segment, right_segment = segments
    if left_segment is not None and right_segment is not None:
        left_reply = left.replies[left_segment]
        right_reply = right.replies[right_segment]
        if left_reply is not None and right_reply is not None:
            pulls[left_reply, right_reply] = _TWO_REPLIES_PULL
        if left_marked and right_marked:
            pulls[left_marked.position, right_marked.position] = _MARKED_CALLS_PULL
        elif left_marked and right_reply is not None:
            pulls[left_marked.position, right_reply] = _REPLY_INSTEAD_OF_CALL_PULL
        elif right_marked and left_reply is not None:
            pulls[left_reply, right_marked.position] = _REPLY_INSTEAD_OF_CALL_PULL
    return _side_by_side(_count_steps(left, left_segment), _count_steps(right, right_segment), pulls)


def _count_steps(run: PreparedRun, segment: int | None) -> int:
    if segment is None:
        return 0
    return len(run.segments[segment].steps)


def _side_by_side(left_length: int, right_length: int, pulls: Pulls) -> list[Positions]:
    """Lay out two sequences of these lengths, so that the strongest pairs that keep both orders stand level."""
    layout: list[Positions] = []
    next_left = 0
    next_right = 0
    for left, right in _heaviest_chain(pulls):
        layout += zip_longest(range(next_left, left), range(next_right, right))
        layout.append((left, right))
        next_left = left + 1
        next_right = right + 1
    layout += zip_longest(range(next_left, left_length), range(next_right, right_length))
    return layout


def _heaviest_chain(pulls: Pulls) -> _Chain:
    """Return the chain whose pulls add up to the most. Of equally heavy chains, the first one found wins."""
    heaviest: _Chain = ()
    heaviest_weight = 0
    # For each pair so far: its two positions, the heaviest chain that ends in it, and that chain's weight.
    ends: list[tuple[int, int, _Chain, int]] = []
    for left, right in sorted(pulls):
        chain: _Chain = ()
        weight = 0
        for earlier_left, earlier_right, earlier_chain, earlier_weight in ends:
            if earlier_weight > weight and earlier_left < left and earlier_right < right:
                chain = earlier_chain
                weight = earlier_weight
        chain += ((left, right),)
        weight += pulls[left, right]
        ends.append((left, right, chain, weight))
        if weight > heaviest_weight:
            heaviest = chain
            heaviest_weight = weight
    return heaviest
