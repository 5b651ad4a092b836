"""Align two runs as a diff does, and find the first call in which they really differ. This is a heuristic."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from typing import Any, NamedTuple

from ..trace import Trace
from ..turns import Call, Step, UserTurn
from .signals import is_error, signature

RULE = (
    "The first call that one run makes and the other does not, in any order. Lookups with equal results count as "
    "the same call. Other lookups, reworded text with an equal result, and errors that a later call of the tool "
    "made good are minor, and are marked only if nothing else differs."
)
LOOKUP_WORDS = frozenset(
    ("calculate", "describe", "fetch", "find", "get", "list", "lookup", "read", "search", "show", "think", "view")
)
_CHANGE_WORDS = frozenset(
    ("add", "append", "clear", "create", "delete", "edit", "mark", "remove", "replace", "save", "set", "update")
)
_TELLING_LENGTH = 200
"""A shorter result may be a mere receipt, such as a new id, which is equal whatever was saved."""
_REACH = 8
"""How many calls of its tool a call may be from its counterpart, so that long runs do not take quadratic time."""
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
# How strongly each likeness pulls two turns or two steps into one row.
_MARK, _MAJOR, _MESSAGE, _MINOR, _REPLY_INSTEAD, _REPLIES = 10**9, 16, 12, 4, 2, 1

Row = tuple[int | None, int | None]


class Turn(NamedTuple):
    """What the user said, however many messages it took, and all that follows up to the user's next word."""

    said: list[UserTurn]
    steps: list[Step | UserTurn]
    """A `UserTurn` here is a result that follows no step."""


@dataclass(eq=False, slots=True)
class Action:
    """A call with its result and its place."""

    call: Call
    result: str | None
    number: int
    """Among the calls of the run."""
    turn: int
    row: int
    """The place of its step in the turn."""
    is_minor: bool = False


class Mark(NamedTuple):
    """The first difference. A run that makes no call there has its reply, or None."""

    steps: Row
    calls: Row
    is_minor: bool


class Alignment(NamedTuple):
    """Every pair holds the left run's part, then the right one's. A call is given by its number in its run."""

    turns: list[tuple[Row, list[Row]]]
    """The turns that stand level, each with the places of its steps that do."""
    same: list[tuple[int, int]]
    changed: list[tuple[int, int]]
    """Calls of one tool that take each other's place. A call in no list is made by one run only."""
    reworded: list[tuple[int, int]]
    mark: Mark | None

    def swapped(self) -> "Alignment":
        turns = [((j, i), [(y, x) for x, y in rows]) for (i, j), rows in self.turns]
        same, changed, reworded = ([(y, x) for x, y in pairs] for pairs in (self.same, self.changed, self.reworded))
        mark = self.mark and Mark(self.mark.steps[::-1], self.mark.calls[::-1], self.mark.is_minor)
        return Alignment(turns, same, changed, reworded, mark)


class Outline:
    """What an alignment needs of a run. It is worked out once, since a run is aligned with many."""

    def __init__(self, trace: Trace) -> None:
        self.turns = split_turns(trace)
        self.actions: list[Action] = []
        for number, turn in enumerate(self.turns):
            for row, step in enumerate(turn.steps):
                for call, result in step.pairs if isinstance(step, Step) else ():
                    self.actions.append(Action(call, result, len(self.actions), number, row))
        self.by_key: tuple[dict[Hashable, list[Action]], ...] = tuple(defaultdict(list) for _ in range(3))
        """The calls under each key that makes two the same, from the surest key to the least sure."""
        failed = [is_error(action.result) for action in self.actions]
        last_success = {action.call.name: action.number for action in self.actions if not failed[action.number]}
        lookups = {name for name in {action.call.name for action in self.actions} if is_lookup(name)}
        for action, has_failed in zip(self.actions, failed, strict=True):
            name, result, exact = action.call.name, action.result, signature(action.call)
            action.is_minor = name in lookups or (has_failed and last_success.get(name, -1) > action.number)
            self.by_key[0][exact, result].append(action)
            self.by_key[1][exact, has_failed].append(action)
            if result is not None and (name in lookups or (len(result) >= _TELLING_LENGTH and not has_failed)):
                self.by_key[2][name, result].append(action)
        self.said = [[message.text for message in turn.said] for turn in self.turns]
        self.replies = [_reply(turn) for turn in self.turns]


def split_turns(trace: Trace) -> list[Turn]:
    turns: list[Turn] = []
    for item in trace.turns:
        is_said = isinstance(item, UserTurn) and not item.is_result
        if not turns or (is_said and turns[-1].steps):
            turns.append(Turn([], []))
        if isinstance(item, UserTurn) and is_said:
            turns[-1].said.append(item)
        else:
            turns[-1].steps.append(item)
    return turns


def _reply(turn: Turn) -> int | None:
    last = turn.steps[-1] if turn.steps else None
    return len(turn.steps) - 1 if isinstance(last, Step) and not last.calls else None


def is_lookup(tool: str) -> bool:
    """Whether the name says that the tool changes nothing: `get_list` does, and `add_to_list` does not."""
    words = {word.lower() for word in _WORD.findall(tool)}
    return not words.isdisjoint(LOOKUP_WORDS) and words.isdisjoint(_CHANGE_WORDS)


Pair = tuple[Action, Action]
Suspects = tuple[Action | None, Action | None]


def align(left: Outline, right: Outline) -> Alignment:
    same = _same_calls(left, right)
    matched = {action for pair in same for action in pair}
    ours, theirs = ([action for action in run.actions if action not in matched] for run in (left, right))
    alike = _of_one_tool(ours, theirs)
    turns = _level_turns(left, right, same, alike)
    changed = _counterparts([(x, y) for x, y in alike if (x.turn, y.turn) in turns])
    reworded = [pair for pair in changed if _is_reworded(*pair)]
    marked_turn, suspects, is_minor = _first_difference(turns, ours, theirs, changed, reworded)

    pulls: dict[Row, dict[tuple[int, int], int]] = defaultdict(lambda: defaultdict(int))
    for x, y in same + changed:
        pulls[x.turn, y.turn][x.row, y.row] += _MINOR if x.is_minor else _MAJOR
    levelled, mark = [], None
    for i, j in turns:
        is_marked = (i, j) == marked_turn
        rows = _level_steps(left, right, (i, j), pulls[i, j], suspects if is_marked else (None, None))
        levelled.append(((i, j), rows))
        if is_marked:
            mark = _mark(left, right, (i, j), rows, suspects, is_minor)
    changed = [pair for pair in changed if pair not in reworded]
    return Alignment(levelled, _numbers(same), _numbers(changed), _numbers(reworded), mark)


def _numbers(pairs: list[Pair]) -> list[tuple[int, int]]:
    return [(x.number, y.number) for x, y in pairs]


def _same_calls(left: Outline, right: Outline) -> list[Pair]:
    """Wherever they stand in their runs. Each call is in one pair at most, so a second payment is left over."""
    pairs: list[Pair] = []
    taken: set[Action] = set()
    for ours, theirs in zip(left.by_key, right.by_key, strict=True):
        for key in ours.keys() & theirs.keys():
            free = ([action for action in each[key] if action not in taken] for each in (ours, theirs))
            for pair in zip(*free, strict=False):
                pairs.append(pair)
                taken.update(pair)
    return sorted(pairs, key=lambda pair: pair[0].number)


def _of_one_tool(ours: list[Action], theirs: list[Action]) -> list[Pair]:
    by_tool = defaultdict(list)
    for action in theirs:
        by_tool[action.call.name].append(action)
    pairs: list[Pair] = []
    seen = dict.fromkeys(by_tool, 0)
    for x in ours:
        if (place := seen.get(x.call.name)) is not None:
            pairs += [(x, y) for y in by_tool[x.call.name][max(0, place - _REACH) : place + _REACH + 1]]
            seen[x.call.name] += 1
    return pairs


def _level_turns(left: Outline, right: Outline, same: list[Pair], alike: list[Pair]) -> list[Row]:
    """A simulated user takes more turns in one run than in another, so turns are paired by what happens in them."""
    pulls: dict[tuple[int, int], int] = defaultdict(int)
    for x, y in alike:
        if not (x.is_minor or y.is_minor):
            pulls[x.turn, y.turn] = _MAJOR + (x.turn == y.turn)
    for x, y in same:
        pulls[x.turn, y.turn] += _MINOR if x.is_minor else _MAJOR + _MINOR
    for number, (ours, theirs) in enumerate(zip(left.said, right.said, strict=False)):
        if ours == theirs:
            pulls[number, number] += _MESSAGE
    return _diff(len(left.turns), len(right.turns), pulls)


def _counterparts(candidates: list[Pair]) -> list[Pair]:
    """The most alike first, and each call once."""
    pairs: list[Pair] = []
    taken: set[Action] = set()
    for x, y in sorted(candidates, key=lambda p: (p[0].is_minor + p[1].is_minor, len(list(_unequal(*p))))):
        if x not in taken and y not in taken:
            pairs.append((x, y))
            taken.update((x, y))
    return pairs


def _unequal(x: Action, y: Action) -> Iterator[tuple[Any, Any]]:
    """The values of each argument in which two calls differ."""
    ours, theirs = x.call.arguments, y.call.arguments
    if isinstance(ours, str) or isinstance(theirs, str):
        yield None, None
    else:
        yield from ((ours.get(key), theirs.get(key)) for key in ours | theirs if ours.get(key) != theirs.get(key))


def _is_reworded(x: Action, y: Action) -> bool:
    return x.result is not None and x.result == y.result and all(_is_wording(*values) for values in _unequal(x, y))


def _is_wording(ours: object, theirs: object) -> bool:
    """Free text, where one has every number of the other. A single word may be a name or a choice."""
    if not (isinstance(ours, str) and isinstance(theirs, str) and " " in ours + theirs):
        return False
    first, second = ({float(number) for number in _NUMBER.findall(text)} for text in (ours, theirs))
    return first <= second or second <= first


def _first_difference(
    turns: list[Row], ours: list[Action], theirs: list[Action], changed: list[Pair], reworded: list[Pair]
) -> tuple[Row | None, Suspects, bool]:
    """The turn, the two calls to mark, and whether their difference is minor."""
    partners = dict(changed) | {y: x for x, y in changed}
    harmless = {action for pair in reworded for action in pair}
    for is_minor, (i, j) in product((False, True), turns):
        here = [x for x in ours if x.turn == i], [y for y in theirs if y.turn == j]
        wanted = [each for side in here for each in side if is_minor or not (each.is_minor or each in harmless)]
        if not wanted:
            continue
        first = min(wanted, key=lambda action: (action.row, action not in partners))
        own, others = here if first in here[0] else here[::-1]
        other = partners.get(first) or _instead(others, partners, harmless)
        if other and other in partners:  # a lookup that went another way, and after which the call never came
            first = partners[other]
        return (i, j), ((first, other) if own is here[0] else (other, first)), is_minor
    return None, (None, None), False


def _instead(actions: list[Action], partners: Mapping[Action, Action], harmless: set[Action]) -> Action | None:
    """What a run does in a turn where it lacks the other's call: another call, or a lookup that finds nothing."""
    others = (each for each in actions if not each.is_minor and each not in partners)
    in_vain = (each for each in actions if each.is_minor and each not in harmless and _found_nothing(each.result))
    return next(others, None) or next(in_vain, None)


def _found_nothing(result: str | None) -> bool:
    return result in ("[]", "{}", "null") or is_error(result)


def _level_steps(
    left: Outline, right: Outline, turn: Row, pulls: dict[tuple[int, int], int], suspects: Suspects
) -> list[Row]:
    (i, j), (x, y) = turn, suspects
    if i is not None and j is not None:
        ours, theirs = left.replies[i], right.replies[j]
        if ours is not None and theirs is not None:
            pulls[ours, theirs] = _REPLIES
        if x and y:
            pulls[x.row, y.row] = _MARK
        elif x and theirs is not None:
            pulls[x.row, theirs] = _REPLY_INSTEAD
        elif y and ours is not None:
            pulls[ours, y.row] = _REPLY_INSTEAD
    return _diff(0 if i is None else len(left.turns[i].steps), 0 if j is None else len(right.turns[j].steps), pulls)


def _mark(left: Outline, right: Outline, turn: Row, rows: list[Row], suspects: Suspects, is_minor: bool) -> Mark:
    x, y = suspects
    row = next(row for row in rows if (x and row[0] == x.row) or (y and row[1] == y.row))

    def number(run: Outline, side: int) -> int | None:
        place, own = row[side], turn[side]
        if place is None or own is None or not (suspects[side] or place == run.replies[own]):
            return None
        step = run.turns[own].steps[place]
        return step.number if isinstance(step, Step) else None

    return Mark((number(left, 0), number(right, 1)), (x.number if x else None, y.number if y else None), is_minor)


def _diff(ours: int, theirs: int, pulls: Mapping[tuple[int, int], int]) -> list[Row]:
    """Rows for two sequences of these lengths. The strongest pairs that keep both orders stand level."""
    rows: list[Row] = []
    i = j = 0
    for x, y in _heaviest_chain(pulls):
        rows += zip_longest(range(i, x), range(j, y))
        rows.append((x, y))
        i, j = x + 1, y + 1
    rows += zip_longest(range(i, ours), range(j, theirs))
    return rows


def _heaviest_chain(pulls: Mapping[tuple[int, int], int]) -> Sequence[tuple[int, int]]:
    chains: list[tuple[int, tuple[tuple[int, int], ...]]] = []
    for pair in sorted(pulls):
        weight = 0
        before: tuple[tuple[int, int], ...] = ()
        for total, chain in chains:
            if total > weight and chain[-1][0] < pair[0] and chain[-1][1] < pair[1]:
                weight, before = total, chain
        chains.append((weight + pulls[pair], (*before, pair)))
    return max(chains, key=lambda each: each[0])[1] if chains else ()
