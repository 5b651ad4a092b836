"""Read what a text states: its words, and the numbers, dates, times and names among them."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable

_FEWEST_WORDS_OF_PROSE = 3

_WORD = r"\w+"
_MINUS = r"(?<![\w-])-[$€£]?"  # in -7 or -$7, but not in A-7
_NUMBER = rf"(?:{_MINUS})?\d+(?:[-/.,:]\d+)*"  # 7, -18.40, 1,200, 09:45 or 2026-04-18
_DECIMAL = r"\D*\d+\.\d+"
_DATE_WORD = (
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|"
    r"january|february|march|april|june|july|august|september|october|november|december)\b"
    r"|\bmay(?= \d)|(?<=\d )may\b"  # by itself it is more often a verb
)
_HALF_OF_DAY = r"\d ?([ap])\.?m\b"
# A word with a capital inside a sentence or before another such word, and anything that holds an `@`.
_NAME = r"(?<=[\w,] )[A-Z]\w+|\b[A-Z]\w+(?= [A-Z])|\b\w+(?=@)|(?<=@)\w[\w.]*\w"


def is_name(text: str) -> bool:
    """Tell whether a text names one thing, as `a1b2`, `ann@example.org` and `Ann Marie Lee` do."""
    parts = text.split()
    return len(parts) < _FEWEST_WORDS_OF_PROSE or all(part[0].isupper() or part[0].isdigit() for part in parts)


def words(text: str) -> list[str]:
    return re.findall(_WORD, text.lower())


def numbers_and_dates(text: str) -> set[str]:
    """Return the numbers, dates and times of a text. `18.40` and `18.4` are one number."""
    lower = text.lower()
    numbers = map(_without_last_zeros, re.findall(_NUMBER, text))
    halves = (f"{letter}m" for letter in re.findall(_HALF_OF_DAY, lower))
    return {*numbers, *re.findall(_DATE_WORD, lower), *halves}


def terms(text: str) -> set[str]:
    """Return everything in a text that a value could be copied from."""
    names = (name.lower() for name in re.findall(_NAME, text))
    return numbers_and_dates(text).union(words(text), names)


def facts_only_in(text: str, other: str) -> set[str]:
    """Return the numbers, dates, times and names that a text has and the other lacks."""
    names = {name.lower() for name in re.findall(_NAME, text)}
    other_words = set(words(other))
    new_names = {name for name in names if not other_words.issuperset(words(name))}
    return new_names | (numbers_and_dates(text) - numbers_and_dates(other))


def overlap(one: Iterable[Hashable], other: Iterable[Hashable]) -> float:
    """Return the F1 of two bags of words."""
    first = Counter(one)
    second = Counter(other)
    shared = first & second
    return 2 * shared.total() / (first.total() + second.total()) if shared else 0.0


def _without_last_zeros(number: str) -> str:
    if re.fullmatch(_DECIMAL, number):
        return number.rstrip("0").removesuffix(".")
    return number
