"""Text formatting of numbers, names and operations, for diagrams and terminals."""

from collections.abc import Iterable, Sequence

from ...terminal import escape_for_stdout

MAX_TEXT_WIDTH = 100
MAX_JOINED_NUMBERS = 8

_INFIX_OPERATORS = {"+", "-", "*", "/", "**", "%", "//"}
_DISPLAY_NAMES = {"steep_sigmoid": "sigmoid", "bell": "sigmoid′", "polygamma1": "digamma′"}
_ASCII_REPLACEMENTS = {
    "∂": "d",
    "δ": "delta",
    "×": "*",
    "·": "*",
    "′": "'",
    "…": "...",
    "→": "->",
    "²": "**2",
    "π": "pi",
    "−": "-",
}


def format_number(x: float) -> str:
    """Format `x` with four significant digits, or as an integer if 1e3 <= |x| < 1e7.

    >>> [format_number(x) for x in (2.0, -0.0, 1 / 3, 3e-5, 123456.0)]
    ['2', '0', '0.3333', '3e-05', '123456']
    """
    if 1e3 <= abs(x) < 1e7:
        return f"{x:.0f}"
    return f"{x + 0.0:.4g}"  # adding 0.0 converts -0.0 to 0.0


def sanitize_text(text: str, max_width: int = MAX_TEXT_WIDTH) -> str:
    r"""Escape the unprintable characters in `text`, and truncate it to `max_width` characters.

    >>> print(sanitize_text("two\nlines"), sanitize_text("much too long", 5))
    two\nlines much…
    """
    prefix = text[: max_width + 1]
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in prefix)
    return line if len(line) <= max_width else line[: max_width - 1] + "…"


def make_printable(text: str) -> str:
    """Replace each character of `text` that stdout cannot encode, and return the result.

    A mathematical symbol becomes its ASCII equivalent, and any other character an escape sequence.
    A Windows code page, for example, lacks most of these symbols.
    """
    replacements = {
        ord(symbol): replacement
        for symbol, replacement in _ASCII_REPLACEMENTS.items()
        if symbol in text and escape_for_stdout(symbol) != symbol
    }
    return escape_for_stdout(text.translate(replacements))


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, which is pluralized unless `count` is 1.

    >>> format_count(1, "path"), format_count(2000, "path")
    ('1 path', '2,000 paths')
    """
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def truncate_items(items: Sequence[str], max_count: int) -> list[str]:
    """Return at most `max_count` of `items`, with "…" in place of any omitted items.

    The last item is always included.

    >>> truncate_items("abcdef", 4)
    ['a', 'b', '…', 'f']
    """
    if len(items) <= max_count:
        return list(items)
    return [*items[: max_count - 2], "…", items[-1]]


def join_numbers(operator: str, numbers: Iterable[float]) -> str:
    """Format `numbers` as a sum or a product, with `operator` between them.

    >>> join_numbers("×", [-3, -2])
    '-3 × (-2)'
    """
    first, *rest = truncate_items([format_number(x) for x in numbers], MAX_JOINED_NUMBERS)
    return f" {operator} ".join([first, *map(parenthesize_negative, rest)])


def format_operation(op: str, operands: Sequence[str]) -> str:
    """Format the operation `op` applied to `operands` in Python's syntax.

    >>> format_operation("*", ["a", "-3"]), format_operation("tanh", ["a"])
    ('a * (-3)', 'tanh(a)')
    """
    if op in _INFIX_OPERATORS and len(operands) == 2:
        left, right = operands
        if op == "**":  # ** has higher precedence than unary minus
            left = parenthesize_negative(left)
        return f"{left} {op} {parenthesize_negative(right)}"
    if op == "neg":
        return "-" + parenthesize_negative(operands[0])
    return f"{format_op_name(op)}({', '.join(operands) or '…'})"


def format_op_name(op: str) -> str:
    """Return the display name of the operation `op`, which differs for internal primitives."""
    return sanitize_text(_DISPLAY_NAMES.get(op, op))


def parenthesize_negative(term: str) -> str:
    """Return `term`, enclosed in parentheses if it starts with a minus sign."""
    return f"({term})" if term.startswith("-") else term


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Format `rows` as a table whose header is the first row.

    `alignments` has a `<` (left) or a `>` (right) for each column.
    """
    # A replacement can be longer than its character, so replace before measuring the columns.
    header, *body = ([make_printable(cell) for cell in row] for row in rows)
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    separator = ["-" * width for width in widths]
    row_template = "  ".join(
        f"{{:{alignment}{width}}}" for alignment, width in zip(alignments, widths, strict=True)
    )
    return "\n".join(row_template.format(*row).rstrip() for row in [header, separator, *body])
