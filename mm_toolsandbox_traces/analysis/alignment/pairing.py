"""Pair the calls of two runs: those that are the same, and those that take each other's place."""

import re
from collections import defaultdict
from typing import Any

from .prepared import Action, PreparedRun

ActionPair = tuple[Action, Action]
"""A call of the left run, and one of the right run."""

_REACH = 8
"""How many calls of its tool a call may be from its counterpart, so that long runs do not take quadratic time."""
# A number without its sign, such as `5` or `12.50`.
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def same_calls(left: PreparedRun, right: PreparedRun) -> list[ActionPair]:
    """Pair the calls that are the same, wherever they stand, and return the pairs in the left run's order.

    Each call is in one pair at most, so a second payment is left over.
    """
    pairs: list[ActionPair] = []
    taken: set[Action] = set()
    for left_groups, right_groups in zip(left.groupings, right.groupings, strict=True):
        for key in left_groups.keys() & right_groups.keys():
            free_left = [action for action in left_groups[key] if action not in taken]
            free_right = [action for action in right_groups[key] if action not in taken]
            for pair in zip(free_left, free_right, strict=False):
                pairs.append(pair)
                taken.update(pair)
    return sorted(pairs, key=_left_number)


def _left_number(pair: ActionPair) -> int:
    left, _ = pair
    return left.number


def calls_of_one_tool(left_calls: list[Action], right_calls: list[Action]) -> list[ActionPair]:
    """Pair each left call with every right call of the same tool that is within `_REACH` of it."""
    right_by_tool: dict[str, list[Action]] = defaultdict(list)
    for right in right_calls:
        right_by_tool[right.call.name].append(right)

    pairs: list[ActionPair] = []
    calls_so_far = dict.fromkeys(right_by_tool, 0)
    for left in left_calls:
        tool = left.call.name
        if tool not in right_by_tool:
            continue
        start = max(0, calls_so_far[tool] - _REACH)
        end = calls_so_far[tool] + _REACH + 1
        pairs += [(left, right) for right in right_by_tool[tool][start:end]]
        calls_so_far[tool] += 1
    return pairs


def choose_counterparts(candidates: list[ActionPair]) -> list[ActionPair]:
    """Choose among the candidates, the most alike first, so that each call is in one pair at most."""
    pairs: list[ActionPair] = []
    taken: set[Action] = set()
    for left, right in sorted(candidates, key=_distance):
        if left not in taken and right not in taken:
            pairs.append((left, right))
            taken.update((left, right))
    return pairs


def _distance(pair: ActionPair) -> tuple[int, int]:
    """Rank a pair by how many of its calls are minor, and then by how many arguments differ."""
    left, right = pair
    minor_calls = left.is_minor + right.is_minor
    return minor_calls, len(_unequal_values(left, right))


def _unequal_values(left: Action, right: Action) -> list[tuple[Any, Any]]:
    """Return both values of each argument in which two calls differ. Broken arguments count as one difference."""
    left_arguments = left.call.arguments
    right_arguments = right.call.arguments
    if isinstance(left_arguments, str) or isinstance(right_arguments, str):
        return [(None, None)]
    return [
        (left_arguments.get(name), right_arguments.get(name))
        for name in left_arguments | right_arguments
        if left_arguments.get(name) != right_arguments.get(name)
    ]


def is_reworded(left: Action, right: Action) -> bool:
    """Tell whether two calls have an equal result, and differ only in the wording of free text."""
    if left.result is None or left.result != right.result:
        return False
    return all(_differ_in_wording(*values) for values in _unequal_values(left, right))


def _differ_in_wording(left: object, right: object) -> bool:
    """Tell whether both values are free text, and one has every number of the other."""
    if not (isinstance(left, str) and isinstance(right, str)):
        return False
    if " " not in left and " " not in right:  # a single word may be a name or a choice
        return False
    left_numbers = _numbers_in(left)
    right_numbers = _numbers_in(right)
    return left_numbers <= right_numbers or right_numbers <= left_numbers


def _numbers_in(text: str) -> set[float]:
    return {float(number) for number in _NUMBER.findall(text)}
