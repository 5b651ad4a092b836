"""Find a CSV file's header among its first rows. A row of data is never taken for it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .table import KEY_COLUMNS, KEY_SPELLINGS, RUN_ID_SPELLINGS, plain_name

_KEYS = {*RUN_ID_SPELLINGS, *KEY_COLUMNS}
_ALSO_VALUES = {"pass", "passed", "agent"}  # names of key columns that a cell of data may hold too
_VALUE = r"(?i)[-+]?[0-9]+([.,][0-9]+)?|true|false"  # 3, -0,5 or TRUE


class HeaderFit(NamedTuple):
    """How much a row looks like the header of the rows around it. Greater is better, and earlier fields weigh more."""

    keys: int
    """How many key columns it names. One alone counts only in a full row."""
    width: int
    """The usual number of cells in a row, or 0 if this row neither has that many nor is full."""
    is_full: bool
    """Whether it fills more than half of that number."""


class FoundHeader(NamedTuple):
    position: int
    """How many rows stand above the header."""
    fit: HeaderFit
    """By this the delimiter is chosen."""


def find_header(rows: list[list[str]]) -> FoundHeader:
    """Find the header. It is the first row, unless only titles stand above a row that looks more like one."""
    start = 0
    if len(rows) > 1 and names_delimiter(rows[0]):
        start = 1
    widths = Counter(map(len, rows[start:]))
    usual_width = max(widths, key=lambda width: widths[width])
    positions = [start]
    for position in range(start + 1, len(rows)):
        if _follows_titles(rows[start:position], rows[position:], usual_width):
            positions.append(position)
    candidates = [FoundHeader(position, _fit(rows[position], usual_width)) for position in positions]
    return max(candidates, key=lambda candidate: candidate.fit)


def names_delimiter(cells: list[str]) -> bool:
    """Tell whether the row is Excel's hint `sep=;`."""
    return cells[0].startswith("sep=")


def is_data(rows: list[list[str]]) -> bool:
    """Tell whether the first row, which should be the header, holds values like the rows below."""
    if _sure_keys(rows[0]):
        return False
    return any(_holds_only_values(column) for column in zip(*rows, strict=False))


def _fit(cells: list[str], usual_width: int) -> HeaderFit:
    keys = len(_keys(cells))
    if _count_filled(cells) * 2 > usual_width:
        return HeaderFit(keys, usual_width, is_full=True)
    return HeaderFit(
        keys=keys if keys > 1 else 0,
        width=usual_width if len(cells) == usual_width else 0,
        is_full=False,
    )


def _follows_titles(above: list[list[str]], rows: list[list[str]], usual_width: int) -> bool:
    """Tell whether the first of `rows` may be the header, with only titles in the rows `above` it."""
    cells = rows[0]
    if any(map(_is_value, cells)) and plain_name(cells[0]) not in KEY_SPELLINGS["scenario"]:
        return False
    keys = _sure_keys(cells)
    widest_above = max(map(_count_filled, above))
    if len(keys) > 1 and widest_above < _count_filled(cells):
        return True
    if widest_above * 2 > usual_width:
        return False
    return bool(keys) or not _first_row_recurs(rows)


def _keys(cells: list[str]) -> set[str]:
    return _KEYS & set(map(plain_name, cells))


def _sure_keys(cells: list[str]) -> set[str]:
    """Return the names of key columns among the cells that a row of data would not hold."""
    return _keys(cells) - _ALSO_VALUES


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(_VALUE, cell.strip()))


def _holds_only_values(column: Sequence[str]) -> bool:
    """Tell whether the first cell is a number or a boolean, and so is each filled cell below it."""
    first, *rest = column
    return _is_value(first) and all(_is_value(cell) for cell in rest if cell.strip())


def _first_row_recurs(rows: list[list[str]]) -> bool:
    """Tell whether a cell of the first row stands again below it, or is `pass` above a `fail`."""
    for column in zip(*rows, strict=False):
        first, *rest = (plain_name(cell).replace("fail", "pass") for cell in column)
        if first and first in rest:
            return True
    return False
