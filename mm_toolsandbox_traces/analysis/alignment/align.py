"""Align two prepared runs. The report's script reads the result as JSON arrays, so the order of the fields matters."""

from typing import NamedTuple, TypeVar

from ...turns import Step
from .difference import DifferingCalls, first_differing_calls
from .levelling import Positions, level_segments, level_steps, step_pulls
from .pairing import ActionPair, calls_of_one_tool, choose_counterparts, is_reworded, same_calls
from .prepared import Action, PreparedRun

_T = TypeVar("_T")


class Mark(NamedTuple):
    """The first difference, as the numbers of a step and a call in each run."""

    steps: Positions
    """A run that makes no call there has its reply, or None."""
    calls: Positions
    is_minor: bool


class Alignment(NamedTuple):
    """How two runs stand side by side.

    Every pair holds the left run's part, then the right one's. A call is given by its number in its run.
    """

    segments: list[tuple[Positions, list[Positions]]]
    """The segments that stand level, each with the positions of its steps that do."""
    same: list[tuple[int, int]]
    changed: list[tuple[int, int]]
    """Calls of one tool that take each other's place. A call in no list is made by one run only."""
    reworded: list[tuple[int, int]]
    mark: Mark | None

    def swapped(self) -> "Alignment":
        """Return the same alignment with the left and the right run exchanged."""
        segments = [(_swap(positions), _swap_each(steps)) for positions, steps in self.segments]
        mark = None
        if self.mark is not None:
            mark = Mark(_swap(self.mark.steps), _swap(self.mark.calls), self.mark.is_minor)
        return Alignment(segments, _swap_each(self.same), _swap_each(self.changed), _swap_each(self.reworded), mark)


def _swap(pair: tuple[_T, _T]) -> tuple[_T, _T]:
    left, right = pair
    return right, left


def _swap_each(pairs: list[tuple[_T, _T]]) -> list[tuple[_T, _T]]:
    return [(right, left) for left, right in pairs]


def align(left: PreparedRun, right: PreparedRun) -> Alignment:
    """Pair the calls of two runs, set their steps side by side, and mark their first difference."""
    same = same_calls(left, right)
    shared = {action for pair in same for action in pair}
    left_only = [action for action in left.actions if action not in shared]
    right_only = [action for action in right.actions if action not in shared]

    of_one_tool = calls_of_one_tool(left_only, right_only)
    segments = level_segments(left, right, same, of_one_tool)
    counterparts = choose_counterparts(_in_level_segments(of_one_tool, segments))
    reworded = [pair for pair in counterparts if is_reworded(*pair)]
    changed = [pair for pair in counterparts if pair not in reworded]
    differing = first_differing_calls(segments, left_only, right_only, counterparts, reworded)

    pulls = step_pulls(same + counterparts)
    layout = []
    mark = None
    for positions in segments:
        if differing is not None and positions == differing.segments:
            steps = level_steps(left, right, positions, pulls[positions], differing.left, differing.right)
            mark = _mark(left, right, steps, differing)
        else:
            steps = level_steps(left, right, positions, pulls[positions])
        layout.append((positions, steps))
    return Alignment(layout, _call_numbers(same), _call_numbers(changed), _call_numbers(reworded), mark)


def _in_level_segments(pairs: list[ActionPair], segments: list[Positions]) -> list[ActionPair]:
    """Keep the pairs whose calls lie in two segments that stand level."""
    return [(left, right) for left, right in pairs if (left.segment, right.segment) in segments]


def _call_numbers(pairs: list[ActionPair]) -> list[tuple[int, int]]:
    return [(left.number, right.number) for left, right in pairs]


def _mark(left: PreparedRun, right: PreparedRun, steps: list[Positions], differing: DifferingCalls) -> Mark:
    """Give the differing calls as numbers in their runs. `steps` is the layout of the segments that hold them."""
    left_segment, right_segment = differing.segments
    left_position, right_position = next(positions for positions in steps if _holds_a_call(positions, differing))
    left_step = _marked_step(left, left_segment, left_position, differing.left)
    right_step = _marked_step(right, right_segment, right_position, differing.right)
    calls = (_call_number(differing.left), _call_number(differing.right))
    return Mark((left_step, right_step), calls, differing.is_minor)


def _holds_a_call(positions: Positions, differing: DifferingCalls) -> bool:
    """Tell whether either of two level steps makes one of the differing calls."""
    left_position, right_position = positions
    if differing.left is not None and differing.left.position == left_position:
        return True
    return differing.right is not None and differing.right.position == right_position


def _marked_step(run: PreparedRun, segment: int | None, position: int | None, call: Action | None) -> int | None:
    """Return the number of the step at this place, if it makes the differing call or is the reply in its stead."""
    if segment is None or position is None:
        return None
    if call is None and position != run.replies[segment]:
        return None
    step = run.segments[segment].steps[position]
    if isinstance(step, Step):
        return step.number
    return None


def _call_number(action: Action | None) -> int | None:
    if action is None:
        return None
    return action.number
