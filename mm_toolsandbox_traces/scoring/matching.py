"""Compare a reply with the step that it should have been."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..templates.qwen35 import printed, unprinted
from ..tools import Tool, declared_types
from ..turns import Call, Step

Item = TypeVar("Item")
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int, float),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


class Match(NamedTuple):
    """Each from 0 to 1. The last three mean something only where the reference makes calls."""

    action_match: float = 0.0
    tool_match: float = 0.0
    argument_f1: float = 0.0
    exact: float = 0.0


def match(reference: Step, reply: Step | None, tools: Sequence[Tool]) -> Match:
    """None stands for a request that failed."""
    if reply is not None and reply.calls == reference.calls and any(call.is_broken for call in reply.calls):
        return Match(1.0, 1.0, 1.0, 1.0)
    if reply is None or is_unparsable(reply, reference) or bool(reply.calls) != bool(reference.calls):
        return Match()

    def is_same_value(wanted: tuple[str, str, Any], got: tuple[str, str, Any]) -> bool:
        return wanted[:2] == got[:2] and _is_same(wanted[2], got[2], declared_types(tools, *wanted[:2]))

    def is_same_call(wanted: Call, got: Call) -> bool:
        one, other = _values([wanted]), _values([got])
        is_named = wanted.name == got.name and not wanted.is_broken
        return is_named and len(one) == len(other) == _paired(one, other, is_same_value)

    is_named = Counter(call.name for call in reference.calls) == Counter(call.name for call in reply.calls)
    wanted, got = _values(reference.calls), _values(reply.calls)
    f1 = 2 * _paired(wanted, got, is_same_value) / (len(wanted) + len(got)) if wanted or got else float(is_named)
    is_exact = is_named and _paired(reference.calls, reply.calls, is_same_call) == len(reply.calls)
    return Match(1.0, float(is_named), f1, float(is_exact))


def is_unparsable(reply: Step, reference: Step) -> bool:
    """It has a broken call, or it ends before it says or does anything."""
    is_empty = not (reply.text or reply.calls) and bool(reference.text or reference.calls)
    return is_empty or any(call.is_broken for call in reply.calls)


def _values(calls: Sequence[Call]) -> list[tuple[str, str, Any]]:
    return [(call.name, *item) for call in calls if isinstance(call.arguments, dict) for item in call.arguments.items()]


def _paired(wanted: Sequence[Item], got: Sequence[Item], is_same: Callable[[Item, Item], bool]) -> int:
    """How many pairs there are, in any order, with each item in at most one."""
    free = list(got)
    for item in wanted:
        if (position := next((n for n, other in enumerate(free) if is_same(item, other)), None)) is not None:
            del free[position]
    return len(got) - len(free)


def _is_same(wanted: Any, got: Any, kinds: set[str]) -> bool:
    """Where no schema vouches for the type, a string equals the value that the template prints so."""
    is_vouched = len(kinds) == 1 and type(wanted) in _TYPES.get(min(kinds), ())
    if is_vouched or isinstance(wanted, str) == isinstance(got, str):
        return _is_equal(wanted, got)
    if isinstance(wanted, str):
        return printed(got) == wanted or (bool(kinds) and "string" not in kinds and _is_equal(unprinted(wanted), got))
    return _is_equal(wanted, unprinted(got))


def _is_equal(one: Any, other: Any) -> bool:
    """5 equals 5.0, and true does not equal 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_equal(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_equal, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other or (one != one and other != other))
