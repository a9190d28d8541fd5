"""Builders for Graphviz's HTML-like labels."""

import html
from collections.abc import Iterable

from ..palette import INK

# Font sizes, in points.
SMALL_FONT = 9
HEADING_FONT = 10
BODY_FONT = 11
TITLE_FONT = 12
SYMBOL_FONT = 13


def format_markup(text: str, color: str = INK, bold: bool = False, size: int = BODY_FONT) -> str:
    """Return the printable `text` as escaped label markup, in `color` and `size` points.

    If `bold`, the text is in a bold font.

    >>> format_markup("a < b", "#000000")
    '<font color="#000000" point-size="11">a &lt; b</font>'
    """
    # Graphviz rejects an empty element, and expands backslash sequences such as \N.
    escaped = html.escape(text or " ").replace("\\", "\\\\")
    content = f"<b>{escaped}</b>" if bold else escaped
    return f'<font color="{color}" point-size="{size}">{content}</font>'


def format_title(text: str) -> str:
    """Return `text` as markup in the style of a node's title."""
    return format_markup(text, bold=True, size=TITLE_FONT)


def make_table(rows: Iterable[str], attributes: str) -> str:
    """Return a <table> of the <tr> elements `rows`, with the HTML `attributes`."""
    return f"<table {attributes}>{''.join(rows)}</table>"


def make_spanning_row(markup: str, column_count: int = 2, background: str = "") -> str:
    """Return a table row whose only cell contains `markup` and spans `column_count` columns.

    `background` is the cell's fill color, or "" for no fill.
    """
    background_attribute = f' bgcolor="{background}"' if background else ""
    return f'<tr><td colspan="{column_count}"{background_attribute}>{markup}</td></tr>'


def make_line_table(lines: Iterable[str]) -> str:
    """Return a borderless table with a row for each of the markup `lines`."""
    rows = (f"<tr><td>{line}</td></tr>" for line in lines)
    return make_table(rows, 'border="0" cellspacing="2" cellpadding="0"')


def make_label(markup: str) -> str:
    """Enclose `markup` in the angle brackets that mark a Graphviz label as HTML-like."""
    return f"<{markup}>"


def stack_lines(lines: list[str]) -> str:
    """Return a label that stacks the markup `lines` vertically, or "" if `lines` is empty."""
    return make_label(make_line_table(lines)) if lines else ""
