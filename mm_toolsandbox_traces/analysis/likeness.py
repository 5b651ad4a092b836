"""Say how alike two actions are, from 0 to 1.

Ids, numbers, dates, times and names are equal or not. Longer text goes by its words, and its numbers must agree.
Python code goes by the calls that it makes and by its syntax tree.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

from ..turns import Call, Step, Tool, declared_types
from .code import Code, read_code, tree_words
from .values import is_same_value
from .wording import facts_only_in, is_name, numbers_and_dates, overlap, words

_RIGHT_TOOL = 0.2
"""What a call earns for its tool alone. Its arguments earn the rest."""
_CALLS_IN_CODE = 0.75
"""What code earns for its calls. Its whole tree earns the rest."""


def likeness(wanted: Step, got: Step, tools: Sequence[Tool] = ()) -> float:
    """Compare what two steps do. Equal calls give 1, and a call against speech gives 0. Reasoning does not count."""
    if wanted.calls or got.calls:
        return _calls_likeness(wanted.calls, got.calls, tools)
    return 1.0 if wanted.text == got.text else _prose_likeness(wanted.text, got.text)


def _calls_likeness(wanted: Sequence[Call], got: Sequence[Call], tools: Sequence[Tool]) -> float:
    """Pair the calls, the most alike first. A call without a partner counts as 0."""
    candidates = product(enumerate(wanted), enumerate(got))
    pairs = [(call_likeness(one, other, tools), left, right) for (left, one), (right, other) in candidates]
    taken_left = set()
    taken_right = set()
    total = 0.0
    for value, left, right in sorted(pairs, key=lambda pair: -pair[0]):
        if left not in taken_left and right not in taken_right:
            taken_left.add(left)
            taken_right.add(right)
            total += value
    return 2 * total / (len(wanted) + len(got))


def call_likeness(wanted: Call, got: Call, tools: Sequence[Tool] = ()) -> float:
    """Compare two calls. Another tool gives 0."""
    if wanted.name != got.name:
        return 0.0
    if isinstance(wanted.arguments, str) or isinstance(got.arguments, str):  # a broken call
        return float(wanted == got)
    shared = [
        _value_likeness(value, got.arguments[name], declared_types(tools, wanted.name, name))
        for name, value in wanted.arguments.items()
        if name in got.arguments
    ]
    names = len(wanted.arguments.keys() | got.arguments.keys())
    return _RIGHT_TOOL + (1 - _RIGHT_TOOL) * (sum(shared) / names if names else 1)


def _value_likeness(wanted: Any, got: Any, json_types: set[str]) -> float:
    if is_same_value(wanted, got, json_types):
        return 1.0
    if isinstance(wanted, str) and isinstance(got, str):
        return _text_likeness(wanted, got)
    if isinstance(wanted, list) and isinstance(got, list):
        return _value_likeness(dict(enumerate(wanted)), dict(enumerate(got)), set())
    if isinstance(wanted, dict) and isinstance(got, dict):
        shared = [_value_likeness(wanted[key], got[key], set()) for key in wanted if key in got]
        return sum(shared) / len(wanted.keys() | got.keys())
    return 0.0


def _text_likeness(wanted: str, got: str) -> float:
    wanted_code = _as_code(wanted)
    if wanted_code is not None:
        got_code = _as_code(got)
        return 0.0 if got_code is None else _code_likeness(wanted_code, got_code)
    if is_name(wanted) and is_name(got):
        return 0.0
    return _prose_likeness(wanted, got)


def _as_code(text: str) -> Code | None:
    code = read_code(text)
    return code if code is not None and code.has_statement else None


def _prose_likeness(wanted: str, got: str) -> float:
    if numbers_and_dates(wanted) != numbers_and_dates(got):
        return 0.0
    return overlap(words(wanted), words(got))


def _code_likeness(wanted: Code, got: Code) -> float:
    of_trees = overlap(tree_words(wanted), tree_words(got))
    if not (wanted.calls or got.calls):
        return of_trees
    wanted_calls = [Call(call.name, call.arguments) for call in wanted.calls]
    got_calls = [Call(call.name, call.arguments) for call in got.calls]
    return _CALLS_IN_CODE * _calls_likeness(wanted_calls, got_calls, ()) + (1 - _CALLS_IN_CODE) * of_trees


def is_rewording(one: Any, other: Any) -> bool:
    """Tell whether two values may be the same text in other words.

    One may add a detail, such as the year. But if each has a number, a date, a time or a name that the other lacks,
    they say different things.
    """
    if not (isinstance(one, str) and isinstance(other, str)) or _as_code(one) or _as_code(other):
        return False
    if is_name(one) and is_name(other):
        return False
    return not (facts_only_in(one, other) and facts_only_in(other, one))
