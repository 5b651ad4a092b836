"""Read a Markdown file as a flat series of headings, table rows and lines of prose, with markdown-it-py.

The file may be written loosely, so more is accepted than the standard allows: `#Title`, `•` as a bullet, a row with
too many cells, and a table whose delimiter row is missing or has the wrong width. Indents are kept for the caller and
hidden from the parser, so that no text is taken for code and a table may follow a list without a blank line.

markdown_it is slow to import, so it is imported only where it is used.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from .labels import LABEL

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock

_COMMENT = r"(?s)<!--.*?(?:-->|$)"
_LINK = r"\[(?P<text>[^][]*)\]\([^()]*\)"  # [s1](s1.html)
_BOLD = r"^\*\*(?P<text>[^*]*)\*\*$"  # **Reason**
_DASHES = r"\|? *:?-+:? *(?:\| *:?-+:? *)*\|?"  # --- or |---|:-:|
_HASHES = r"^(#{1,6})#*"  # the ## in ##Title
_LOWERCASE_WORD = "[a-z]+[ .,]"  # "until " or "limit."
_CLOSING_MARKS = '.!?:*"”)'
_SHORTEST_UNDERLINE = 3
_SHORT_LINE = 60  # A line of more characters may have been wrapped.


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class TableRow:
    line: int
    indent: int
    header: list[str]
    cells: list[str]
    """There may be fewer or more than the header has."""


@dataclass(frozen=True)
class Prose:
    """A line of a paragraph, list or quote, with the lines joined on that it was wrapped onto."""

    line: int
    indent: int
    text: str
    is_marked: bool
    """Whether a bullet, a list's number or the `>` of a quote stood before the text."""


Block = Heading | TableRow | Prose


@dataclass(frozen=True)
class _Line:
    number: int
    indent: int
    text: str


def read_blocks(markdown: str) -> Iterator[Block]:
    """Yield the blocks of the file in order. Comments and the targets of links are left out."""
    lines = _lines(markdown)
    for token in _block_parser().parse(_standard_markdown(lines)):
        if token.level > 0 or token.map is None:
            continue
        start, end = token.map
        if token.type in ("table_open", "paragraph_open"):
            yield from _rows_and_prose(lines[start:end], is_table=token.type == "table_open")
            continue
        level = int(token.tag.removeprefix("h"))
        if token.markup.startswith("#"):
            yield Heading(level, lines[start].text.lstrip("#").lstrip(" "))
        else:
            yield from _underlined(lines[start:end], level)


def _lines(markdown: str) -> list[_Line]:
    """Split the file into stripped lines, in which a link is only its text."""
    text = _without_comments(markdown).expandtabs(4)
    lines = []
    for number, raw in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        indent = len(raw) - len(raw.lstrip())
        lines.append(_Line(number, indent, re.sub(_LINK, r"\g<text>", raw.strip())))
    return lines


def _without_comments(markdown: str) -> str:
    """Remove the comments but keep their line breaks. One that is never closed runs to the end."""
    return re.sub(_COMMENT, lambda comment: "\n" * comment[0].count("\n"), markdown)


def _standard_markdown(lines: list[_Line]) -> str:
    """Write the lines for the parser, with headings and delimiter rows put right. Each line keeps its number."""
    texts = []
    for above, text in pairwise(["", *(line.text for line in lines)]):
        may_be_in_table = "|" in above and not _is_dashes(above)
        if may_be_in_table and _is_dashes(text) and not _underlines(text, above):
            texts.append("|" + "-|" * len(_cells(above)))
        elif "|" in above and "|" in text:  # a row may start with #1
            texts.append(text)
        else:
            texts.append(re.sub(_HASHES, r"\1 ", text))
    return "\n".join(texts)


def _underlined(lines: list[_Line], level: int) -> Iterator[Block]:
    """Read a paragraph that ends in an underline. Only the line right above that is a heading."""
    *paragraph, underline = lines
    title = _unwrap(paragraph)[-1]
    if _underlines(underline.text, title.text):
        yield from _rows_and_prose([line for line in paragraph if line.number < title.number])
        yield Heading(level, title.text)
    else:
        yield from _rows_and_prose(lines)


def _rows_and_prose(lines: list[_Line], is_table: bool = False) -> Iterator[TableRow | Prose]:
    """Read a table or a paragraph. A line without a bar ends a table, and one that starts with a bar opens one."""
    header: list[str] = []
    if is_table:
        header = _cells(lines[0].text)
        lines = lines[1:]
    for line in _unwrap(lines):
        if _is_dashes(line.text):
            continue
        if header and "|" in line.text:
            yield TableRow(line.number, line.indent, header, _cells(line.text))
        elif line.text.startswith("|"):
            header = _cells(line.text)
        else:
            header = []
            markers = _markers(line.text)
            yield Prose(line.number, line.indent, line.text.removeprefix(markers), is_marked=bool(markers))


def _unwrap(lines: list[_Line]) -> list[_Line]:
    """Join the lines that were wrapped. Markdown would join all of a paragraph, but here a line often stands alone."""
    joined: list[_Line] = []
    for line in lines:
        if joined and not _starts_anew(line.text) and _runs_on(joined[-1].text, line.text):
            joined[-1] = replace(joined[-1], text=f"{joined[-1].text} {line.text.lstrip('> ')}")
        else:
            joined.append(line)
    return joined


def _starts_anew(text: str) -> bool:
    """Tell whether the line starts something of its own, such as a row, a list item or a labelled text."""
    unquoted = text.lstrip("> ")
    return "|" in text or unquoted.startswith("#") or _is_list_item(unquoted) or bool(re.match(LABEL, unquoted))


def _runs_on(above: str, text: str) -> bool:
    """Tell whether the line looks like the rest of a sentence in the line above."""
    if above.startswith(("#", "|")):
        return False
    is_long = len(above) > _SHORT_LINE
    if text.startswith(">"):
        is_same_quote = above.startswith(">") and ">" not in (above, text)  # a bare > parts two paragraphs
        return is_same_quote and (is_long or text.lstrip("> ")[:1].islower())
    if above[-1] in _CLOSING_MARKS or " / " in above:  # the slashes of a list of strata
        return False
    return is_long or bool(re.match(_LOWERCASE_WORD, text))


def _is_dashes(text: str) -> bool:
    """Tell whether the line only draws a rule, with or without a table's bars."""
    return bool(re.fullmatch(_DASHES, text))


def _underlines(text: str, above: str) -> bool:
    """Tell whether the line makes a heading of the line above it."""
    is_underline = len(text) >= _SHORTEST_UNDERLINE and set(text) in ({"="}, {"-"})
    return is_underline and not above.startswith(("#", "|")) and not _is_list_item(above)


def _is_list_item(text: str) -> bool:
    return not text.startswith(">") and bool(_markers(text))


def _markers(text: str) -> str:
    """Return the bullets, list numbers and quote marks that the line starts with, such as `> 1. `."""
    # With a letter at its end, a line such as `38.` is text and not an empty item.
    source = text.replace("•", "-") + "x"
    for token in _marker_parser().parse(source):
        if token.type == "inline":
            return text[: len(source) - len(token.content)]
    return ""


def _cells(text: str) -> list[str]:
    """Split a row into cells. The parser's tokens will not do, because they lack the cells past the header's last."""
    from markdown_it.rules_block.table import escapedSplit

    cells = escapedSplit(text.removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [re.sub(_BOLD, r"\g<text>", cell.strip()) for cell in cells]


@cache
def _block_parser() -> "MarkdownIt":
    """Make the parser that finds headings, tables and paragraphs."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero").enable(["heading", "lheading", "table"]).disable("inline")
    # The parser ends a table by the rules that end a quote. As the last rule, this one never opens a block.
    parser.block.ruler.push("end_of_table", _ends_table, {"alt": ["blockquote"]})
    return parser


def _ends_table(state: "StateBlock", line: int, end: int, silent: bool) -> bool:
    """Tell the parser whether a table ends before this line, because the line heads another or is underlined."""
    if line + 1 >= end:
        return False
    text = state.getLines(line, line + 1, indent=0, keepLastLF=False)
    below = state.getLines(line + 1, line + 2, indent=0, keepLastLF=False)
    return _underlines(below, text) or ("|" in text and _is_dashes(below) and not _is_dashes(text))


@cache
def _marker_parser() -> "MarkdownIt":
    """Make the parser that finds list items and quotes."""
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["list", "blockquote"]).disable("inline")
