"""Take a Markdown file apart into the texts that stand with a scenario: in tables, lists and sections.

The file is read as an outline, in which a line holds the lines after it that lie deeper.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import NamedTuple

from .labels import LABEL, MARKS, MARKUP
from .markdown import Heading, Prose, TableRow, read_blocks

# Splits "s1 (data: docvqa): It looped." or "s1 — It looped." at the first colon or dash outside brackets.
_LEAD_AND_REST = rf"(?P<lead>(?:\([^()]*\)|[^:—–(])*?)(?::{MARKS}(?: |$)|[—–]| --? |$)(?P<rest>.*)"
# Up to three words before a dash, as in "**Opus 5.5** — It looped."
_DASHED_LABEL = rf"{MARKS}(?P<title>[^\s:]{{1,40}}(?: [^\s:]{{1,40}}){{0,2}}?){MARKS} [—–-] (?P<text>.+)"
_BARE_TITLE = r"\*\*[^*]+\*\*|[\w`-]+"  # **Why it fails**, or a single word
# The end of "Opus: fail (0/3)", "Opus: 3 of 3" or "Opus: ✓✓✗".
_ONLY_VERDICT = r"(?i):[*_` ]{0,6}(?:(?:pass|fail|stable|unstable)\w*\W*)?(?:\d+ ?(?:/|of) ?\d+|[✓✗]+)?\W*$"
_MODEL_TITLE = r"(?i)(?:model|agent|who)(?:[ _]name)?"  # Model, agent_name
_SCENARIO_TITLE = r"(?i)scenario([ _]?(id|name))?"  # Scenario, scenario_id
_TWO_WORDS = r"[^\W\d] +[^\W\d]"  # a space between letters
_BETWEEN_NAMES = r"[\s,;:()\[\]]+"  # the ", " in "s1, s2"


@dataclass(frozen=True)
class Passage:
    """A text and the titles that it stands under. Without a text, it is a place in the outline."""

    scenario: str | None = None
    context: tuple[str, ...] = ()
    """The headings above the scenario's name, and the words beside it."""
    labels: tuple[str, ...] = ()
    """The headings, titles and labels between that name and the text."""
    text: str = ""
    line: int = 0

    def under(self, title: str) -> "Passage":
        """Return the place under one more title."""
        if self.scenario is None:
            return replace(self, context=(*self.context, title))
        return replace(self, labels=(*self.labels, title))

    def about(self, scenario: str, beside: str) -> "Passage":
        """Return the place under a scenario's name. `beside` is the rest of the title that has the name."""
        return Passage(scenario, (*self.context, *self.labels, beside))


class _Role(IntEnum):
    """What a line does in the outline. At the same indent, each role holds those after it."""

    FILE = auto()
    HEADING = auto()
    TITLE = auto()  # "Where the teacher fails:", outside any scenario
    SCENARIO = auto()  # "**s1**"
    SUBTITLE = auto()  # "Why Qwen fails:", within a scenario
    MODEL = auto()  # "Model: Opus"
    LABELLED = auto()  # "Opus: fail"
    TEXT = auto()  # any other line, also a list item or a quote that names a scenario or has a label


class _Depth(NamedTuple):
    """How deep a line lies. Headings, titles and scenarios count as not indented, so they hold all other lines."""

    indent: int
    role: _Role
    heading_level: int = 0


@dataclass(frozen=True)
class _Node:
    """What a heading or a line of prose adds to the outline."""

    depth: _Depth
    scenario: str | None = None
    """The scenario that it opens."""
    title: str = ""
    """What the lines that it holds stand under."""
    text: str = ""
    """It keeps a label of its own."""

    @property
    def holding_depth(self) -> _Depth:
        """Its depth for the lines after it. "Opus: fail" holds the quote below it, and "Task: ..." only an indent."""
        if self.depth.role is _Role.LABELLED and not re.search(_ONLY_VERDICT, self.text):
            return self.depth._replace(role=_Role.TEXT)
        return self.depth


class _OpenPlace(NamedTuple):
    """A place that later lines may still belong to."""

    depth: _Depth
    place: Passage


class _Outline:
    """The places that are open at the current line, from the outermost in."""

    def __init__(self) -> None:
        self._open = [_OpenPlace(_Depth(0, _Role.FILE), Passage())]

    @property
    def is_in_scenario(self) -> bool:
        return self._open[-1].place.scenario is not None

    def place_above(self, depth: _Depth) -> Passage:
        """Return the place that holds a line of this depth."""
        return next(each.place for each in reversed(self._open) if each.depth < depth)

    def add(self, node: _Node) -> Passage:
        """Close the places that the node ends, and open its own. Return the place of its text."""
        while self._open[-1].depth >= node.depth:
            self._open.pop()
        place = self._open[-1].place
        if node.scenario:
            place = place.about(node.scenario, node.title)
        for_later_lines = place
        if node.title and not node.scenario:
            for_later_lines = place.under(node.title)
        self._open.append(_OpenPlace(node.holding_depth, for_later_lines))
        return place


def passages(markdown: str, scenarios: Collection[str]) -> Iterator[Passage]:
    """Yield each cell and each line of prose that stands with one of the scenarios."""
    outline = _Outline()
    for block in read_blocks(markdown):
        if isinstance(block, Heading):
            outline.add(_heading_node(block, scenarios))
        elif isinstance(block, TableRow):
            above = outline.place_above(_Depth(block.indent, _Role.TEXT))
            yield from _row_passages(block, above, scenarios)
        else:
            node = _prose_node(block, scenarios, outline.is_in_scenario)
            place = outline.add(node)
            if node.text and place.scenario:
                yield replace(place, text=node.text, line=block.line)


def _heading_node(heading: Heading, scenarios: Collection[str]) -> _Node:
    depth = _Depth(0, _Role.HEADING, heading.level)
    scenario = _scenario_of_heading(heading.text, scenarios)
    return _Node(depth, scenario, title=_without(scenario, heading.text))


def _prose_node(prose: Prose, scenarios: Collection[str], is_in_scenario: bool) -> _Node:
    """Tell from its wording what a line does in the outline."""
    line = prose.text
    as_text = _Depth(prose.indent, _Role.TEXT)

    def unless_marked(depth: _Depth) -> _Depth:
        """A list item or a quote lies at its indent, whatever it says."""
        return as_text if prose.is_marked else depth

    lead, rest = _split_lead(line)
    scenario = _opening_scenario(lead, scenarios)
    if scenario:
        return _Node(unless_marked(_Depth(0, _Role.SCENARIO)), scenario, title=_without(scenario, lead), text=rest)

    label = re.match(LABEL, line)
    if label and label.end() < len(line):
        if re.fullmatch(_MODEL_TITLE, label["title"]):
            return _Node(_Depth(prose.indent, _Role.MODEL), title=line[label.end() :])
        return _Node(unless_marked(_Depth(prose.indent, _Role.LABELLED)), title=label["title"], text=line)

    if label or line.endswith(":") or re.fullmatch(_BARE_TITLE, line):
        role = _Role.SUBTITLE if is_in_scenario else _Role.TITLE
        return _Node(unless_marked(_Depth(0, role)), title=line.strip(MARKUP + ":"))

    dashed = re.match(_DASHED_LABEL, line)
    if dashed:
        return _Node(as_text, title=dashed["title"], text=f"{dashed['title']}: {dashed['text']}")
    if prose.is_marked and not is_in_scenario:  # it may head a list of scenarios
        return _Node(as_text, title=line, text=line)
    return _Node(as_text, text=line)


def _split_lead(line: str) -> tuple[str, str]:
    """Return what stands before the line's first colon or dash, and what stands after it."""
    match = re.fullmatch(_LEAD_AND_REST, line)
    if not match:
        return line, ""
    return match["lead"], match["rest"].strip()


def _row_passages(row: TableRow, above: Passage, scenarios: Collection[str]) -> Iterator[Passage]:
    """Yield the row's cells, each under its column's title. The cell that says what the row is about is left out."""
    subject = _row_subject(row, above, scenarios)
    if subject is None:
        return
    place, subject_column = subject
    for title, cell in zip(row.header, row.cells, strict=False):
        if re.fullmatch(_MODEL_TITLE, title):
            place = place.under(cell)
    for column, title in enumerate(row.header):
        text = _column_text(row, column)
        if column != subject_column and text is not None:
            yield replace(place.under(title), text=text, line=row.line)


def _row_subject(row: TableRow, above: Passage, scenarios: Collection[str]) -> tuple[Passage, int] | None:
    """Return the row's place, and the column that gives it. Return None if the row is about no scenario."""
    titles = row.header[: len(row.cells)]
    titled = [column for column, title in enumerate(titles) if re.fullmatch(_SCENARIO_TITLE, title)]
    columns = titled or [column for column, cell in enumerate(row.cells) if _without_note(cell) in scenarios]
    if columns:
        cell = row.cells[columns[0]]
        scenario = _opening_scenario(cell, scenarios)
        if scenario:
            place = above.about(scenario, _without(scenario, cell))
            if _header_mentions(row, "bucket"):
                place = replace(place, context=(*place.context, "bucket"))
            return place, columns[0]
    if above.scenario and not titled:  # a table within a scenario's section, whose first cells are labels
        return above.under(row.cells[0]), 0
    return None


def _column_text(row: TableRow, column: int) -> str | None:
    """Return the row's text in this column, or None if that is not clear.

    A bar in a text makes cells that the header lacks. They are this column's if no other is free text.
    """
    surplus = max(0, len(row.cells) - len(row.header))
    end = column + 1 + surplus
    if surplus:
        others = row.cells[:column] + row.cells[end:]
        if _header_mentions(row, "task") or any(re.search(_TWO_WORDS, cell) for cell in others):
            return None
    return " | ".join(row.cells[column:end])


def _header_mentions(row: TableRow, word: str) -> bool:
    return any(word in title.lower() for title in row.header)


def _scenario_of_heading(text: str, scenarios: Collection[str]) -> str | None:
    """Return the scenario that a heading names anywhere, if it names no other."""
    named = {name for name in _names(text) if name in scenarios}
    if len(named) > 1:
        return None
    if text.strip(MARKUP) in scenarios:
        return text.strip(MARKUP)
    return named.pop() if named else None


def _opening_scenario(text: str, scenarios: Collection[str]) -> str | None:
    """Return the scenario that the text starts with, if it names no other."""
    if _without_note(text) in scenarios:
        return _without_note(text)
    names = _names(text)
    if names and [name for name in names if name in scenarios] == [names[0]]:
        return names[0]
    return None


def _names(text: str) -> list[str]:
    """Split a text into the words that may be a scenario's name."""
    words = (word.strip(MARKUP + ".") for word in re.split(_BETWEEN_NAMES, text))
    return [word for word in words if word]


def _without_note(text: str) -> str:
    """Return `s1` for `**s1** (docvqa)`."""
    return text.partition(" (")[0].strip(MARKUP)


def _without(name: str | None, text: str) -> str:
    return text.replace(name, " ", 1) if name else text
