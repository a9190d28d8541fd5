"""Formatting of local derivatives in textbook notation, from each operation's `display` field."""

from collections.abc import Sequence

from ...operation import PRIMITIVES, REDUCTIONS
from .text import parenthesize_negative

# One format template per operand, by primitive name. `Op.display` describes the syntax.
DERIVATIVE_TEMPLATES = {name: op.display for name, op in PRIMITIVES.items() if op.display}


def format_rule(op_name: str, operands: Sequence[str], index: int) -> str:
    """Return the derivative of the built-in `op_name` with respect to `operands[index]`.

    Return "" if the operation has no display form, so that only the number is shown.

    >>> format_rule("tanh", ["x"], 0), format_rule("**", ["x", "3"], 0)
    ('1 - tanh(x)²', '3 × x ** 2')
    """
    if op_name in REDUCTIONS:
        format_partial = REDUCTIONS[op_name].display
        return format_partial(operands, index) if format_partial else ""
    if op_name not in DERIVATIVE_TEMPLATES:
        return ""
    a, b = operands[0], operands[-1]
    if op_name == "**" and index == 0 and b.lstrip("-").isdecimal():
        return _format_integer_power_rule(a, b)
    template = DERIVATIVE_TEMPLATES[op_name][index]
    return template.format(a=a, b=b, A=parenthesize_negative(a), B=parenthesize_negative(b))


def _format_integer_power_rule(base: str, exponent: str) -> str:
    """Return the derivative of `base` ** `exponent` as text, such as "3 × x ** 2" or "2 × x"."""
    product = f"{exponent} × {parenthesize_negative(base)}"
    return product if exponent == "2" else f"{product} ** {int(exponent) - 1}"
