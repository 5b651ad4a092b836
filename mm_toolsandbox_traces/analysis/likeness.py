"""Say how alike two actions are, from 0 to 1.

Ids, numbers, dates, times and names are equal or not. Longer text goes by its words, and its numbers must agree.
Python code goes by the calls that it makes and by its syntax tree.
"""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

from ..turns import Call, Step, Tool, declared_types
from .code import calls_in, parse_code, tree_words
from .values import is_same_value

_RIGHT_TOOL = 0.2
"""What a call earns for its tool alone. Its arguments earn the rest."""
_CALLS_IN_CODE = 0.75
"""What code earns for its calls. Its whole tree earns the rest."""
_FEWEST_WORDS_OF_PROSE = 3

_WORD = r"\w+"
_NUMBER = r"\d+(?:[.,:]\d+)*"  # 7, 18.40, 1,200 or 09:45
_DATE_WORD = (
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|"
    r"january|february|march|april|june|july|august|september|october|november|december)\b"
)
"""May is left out, since it is more often a verb."""


def likeness(wanted: Step, got: Step, tools: Sequence[Tool] = ()) -> float:
    """Compare what two steps do. Equal calls give 1, and a call against speech gives 0. Reasoning does not count."""
    if wanted.calls or got.calls:
        return _calls_likeness(wanted.calls, got.calls, tools)
    return 1.0 if wanted.text == got.text else _prose_likeness(wanted.text, got.text)


def _calls_likeness(wanted: Sequence[Call], got: Sequence[Call], tools: Sequence[Tool]) -> float:
    """Pair the calls, the most alike first. A call without a partner counts as 0."""
    candidates = product(enumerate(wanted), enumerate(got))
    pairs = [(_call_likeness(one, other, tools), left, right) for (left, one), (right, other) in candidates]
    taken_left = set()
    taken_right = set()
    total = 0.0
    for value, left, right in sorted(pairs, key=lambda pair: -pair[0]):
        if left not in taken_left and right not in taken_right:
            taken_left.add(left)
            taken_right.add(right)
            total += value
    return 2 * total / (len(wanted) + len(got))


def _call_likeness(wanted: Call, got: Call, tools: Sequence[Tool]) -> float:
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
    wanted_tree = parse_code(wanted)
    if wanted_tree is not None:
        got_tree = parse_code(got)
        return 0.0 if got_tree is None else _code_likeness(wanted_tree, got_tree)
    if _is_name(wanted) and _is_name(got):
        return 0.0
    return _prose_likeness(wanted, got)


def _is_name(text: str) -> bool:
    """Tell whether a text names one thing, as `a1b2`, `ann@example.org` and `Ann Marie Lee` do."""
    words = text.split()
    return len(words) < _FEWEST_WORDS_OF_PROSE or all(word[0].isupper() or word[0].isdigit() for word in words)


def _prose_likeness(wanted: str, got: str) -> float:
    if _numbers_and_dates(wanted) != _numbers_and_dates(got):
        return 0.0
    return _overlap(_words(wanted), _words(got))


def _words(text: str) -> list[str]:
    return re.findall(_WORD, text.lower())


def _numbers_and_dates(text: str) -> set[str]:
    return {*re.findall(_NUMBER, text), *re.findall(_DATE_WORD, text.lower())}


def _code_likeness(wanted: ast.Module, got: ast.Module) -> float:
    of_trees = _overlap(tree_words(wanted), tree_words(got))
    wanted_calls = calls_in(wanted)
    got_calls = calls_in(got)
    if not (wanted_calls or got_calls):
        return of_trees
    return _CALLS_IN_CODE * _calls_likeness(wanted_calls, got_calls, ()) + (1 - _CALLS_IN_CODE) * of_trees


def _overlap(wanted: list[str], got: list[str]) -> float:
    """Return the F1 of two bags of words."""
    shared = Counter(wanted) & Counter(got)
    return 2 * shared.total() / (len(wanted) + len(got)) if shared else 0.0
