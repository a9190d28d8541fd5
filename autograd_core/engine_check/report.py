"""The report of `check_engine`, rendered as text for a terminal or as HTML for a notebook."""

import html
import re
import textwrap

from ..view.model.text import format_count, format_table, make_printable, sanitize_text
from ..view.palette import GREEN, VERMILION
from .cases import LEAF, Category
from .checker import BLOCKED, FAILED, NOT_IMPLEMENTED, PASSED, CategoryResult

_LINE_WIDTH = 88
_HEADINGS = ["test", "value", "gradient", "note"]
_BLOCKED_LEGEND = "Waiting: it cannot be tested until the operation that it needs is right."
_STATUS_STYLES = {
    PASSED: ("✓ ", f"color:{GREEN}"),
    FAILED: ("✗ ", f"color:{VERMILION};font-weight:bold"),
    NOT_IMPLEMENTED: ("", "opacity:0.65"),
    BLOCKED: ("", "opacity:0.65"),
}


class Report:
    """The result of `check_engine`: the table in `.rows`, and a message per fault in `.faults`."""

    def __init__(
        self, name: str, results: dict[Category, CategoryResult], faults: list[str]
    ) -> None:
        name = sanitize_text(name)
        visible_results = [
            x
            for x in results.values()
            if not (x.category.is_optional and x.value_status == NOT_IMPLEMENTED)
        ]
        self.faults = faults
        self.rows = [
            (
                f"{name}(3.0)" if x.category is LEAF else x.category.expression,
                x.value_status,
                x.gradient_status,
                x.note,
            )
            for x in visible_results
        ]
        statuses = [result.status for result in visible_results]
        status_counts = ", ".join(
            f"{statuses.count(x)} {x}" for x in _STATUS_STYLES if x in statuses
        )
        fault_count = format_count(len(faults), "fault") if faults else "no faults"
        self._headline = f"{name}: {fault_count} found ({status_counts})"
        self._legend = [_BLOCKED_LEGEND] if BLOCKED in statuses else []

    def __repr__(self) -> str:
        parts = [self._headline, format_table([_HEADINGS, *self.rows], "<<<<"), *self._legend]
        for i, fault in enumerate(self.faults, 1):
            # Spaces in code are hidden from textwrap, so that the code can be copied as one line.
            text = re.sub("`.*?`", lambda code: code[0].replace(" ", "\0"), f"Fault {i}. {fault}")
            parts.append(
                textwrap.fill(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
            )
        return make_printable("\n\n".join(parts).replace("\0", " "))

    def _repr_html_(self) -> str:
        faults = [
            f"<p><b>Fault {i}.</b> {_format_fault_html(x)}</p>"
            for i, x in enumerate(self.faults, 1)
        ]
        rows = [
            _format_row_html("th", _HEADINGS),
            *(_format_row_html("td", list(row)) for row in self.rows),
        ]
        return (
            f'<div style="max-width:50em"><p><b>{html.escape(self._headline)}</b></p>'
            f'{"".join(faults)}<table style="margin-left:0">{"".join(rows)}</table>'
            f"{''.join(f'<p>{line}</p>' for line in self._legend)}</div>"
        )


def _format_fault_html(fault: str) -> str:
    lines = html.escape(fault).replace(". Look at ", ".<br>Look at ")
    return re.sub("`(.*?)`", r'<code style="display:inline-block">\1</code>', lines)


def _format_row_html(tag: str, texts: list[str]) -> str:
    cells = []
    for column, text in enumerate(texts):
        icon, style = _STATUS_STYLES.get(text, ("", ""))
        style += "font-family:monospace" if (tag, column) == ("td", 0) else ""
        cell = icon + html.escape(text)
        cells.append(f'<{tag} style="text-align:left;padding:0.15em 0.8em;{style}">{cell}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>"
