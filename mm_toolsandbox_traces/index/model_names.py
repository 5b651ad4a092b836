"""Find the recorded model that a table calls by another name, such as "Claude Opus 5.5" for `opus55`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

from .listing import list_rows
from .numbering import contradicts
from .table import Table
from .verdicts import RunKey, Verdict

LETTERS_OR_DIGITS = r"[^\W\d_]+|\d+"  # qwen, 3, 5, 9 and b in qwen3.5-9b


def other_names(table: Table, records: Sequence[Verdict], models: Mapping[str, str]) -> dict[str, str]:
    """Return the model behind each name of the table that `models` lacks, where that is sure.

    It is sure if the name fits one model only, its rows have the verdicts of that model's records, and no row under
    another name claims the same runs. `models` gives the file's name for each known name of a model.
    """
    names = [table.key_cell(row, "model") for row in table.rows]
    guesses = {}
    for name in set(names) - models.keys():
        fitting = {model for known, model in models.items() if isinstance(name, str) and _fit(name, known)}
        if len(fitting) == 1:
            guesses[name] = fitting.pop()
    if not guesses:
        return {}

    recorded = {record.key: record for record in records}
    runs: dict[str, set[RunKey]] = {}
    agreeing = set()
    differing = set()
    for row in list_rows(table, records, {**models, **guesses}):
        name = names[row.number]
        if row.key in recorded:
            runs.setdefault(name, set()).add(row.key)
            if contradicts(row, recorded[row.key]):
                differing.add(name)
            elif row.passed is not None:
                agreeing.add(name)
    proven = (agreeing - differing) & guesses.keys()
    claims = Counter(key for name in runs if name in proven or name not in guesses for key in runs[name])
    return {name: guesses[name] for name in proven if all(claims[key] == 1 for key in runs[name])}


def _fit(first: str, second: str) -> bool:
    return _holds(first, second) or _holds(second, first)


def _holds(longer: str, shorter: str) -> bool:
    """Tell whether some neighbouring words and numbers of one name spell the other: `opus55` in "Claude Opus 5.5"."""
    wanted = "".join(_pieces(shorter))
    pieces = _pieces(longer)
    return any(wanted in accumulate(pieces[start:]) for start in range(len(pieces)))


def _pieces(name: str) -> list[str]:
    return re.findall(LETTERS_OR_DIGITS, name.lower())
