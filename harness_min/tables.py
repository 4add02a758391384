"""A table as aligned text, Markdown or HTML. Its first row is the header, and cells stay text."""

import re
from collections.abc import Container, Iterable, Sequence
from html import escape

Rows = Sequence[Sequence[str]]

FIGURES = range(1, 1000)  # for `right`: every column but the first

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# An underscore inside a word, as in within_noise, means nothing to Markdown.
_MARKUP = re.compile(r"[\\`*\[\]{}<>&|$#~]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    """Keep escape codes from acting on a terminal."""
    return _CONTROL.sub("?", text)


def plain(text: str) -> str:
    """One line that Markdown shows as it is, in a table too."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", _line(text))


def text(rows: Rows, *, right: Container[int] = (), indent: str = "") -> str:
    """`right` holds the numbers of the columns that are aligned to the right."""
    cells = [list(map(_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [str.rjust if column in right else str.ljust for column in range(len(widths))]
    padded = (
        [align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)]
        for row in cells
    )
    return "\n".join((indent + "  ".join(row)).rstrip() for row in padded)


def markdown(rows: Rows, *, right: Container[int] = (), markup: bool = False) -> str:
    """With `markup`, the cells are Markdown already."""
    head, *body = rows
    rule = ["--:" if column in right else "---" for column in range(len(head))]
    return "\n".join(markdown_row(row, markup=markup) for row in (head, rule, *body))


def markdown_row(cells: Iterable[str], *, markup: bool = False) -> str:
    safe = (re.sub(r"(?<!\\)\|", r"\|", _line(cell)) if markup else plain(cell) for cell in cells)
    return f"| {' | '.join(safe)} |"


def html(rows: Rows, *, markup: bool = False) -> str:
    """With `markup`, the cells are HTML already."""

    def line(tag: str, row: Sequence[str]) -> str:
        cells = row if markup else map(escape, row)
        return f"<tr>{' '.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"

    head, *body = rows
    return "\n".join(["<table>", line("th", head), *(line("td", row) for row in body), "</table>"])


def _line(text: str) -> str:
    return printable(" ".join(text.split()))
