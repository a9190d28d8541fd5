"""Parsing of the command-line options and the `name=number` assignments."""

import argparse
import keyword
import re
import unicodedata
from typing import NoReturn

from ..value import Value
from ..view import sanitize_text
from .expression_parser import CONSTANTS, FUNCTIONS

MAX_ERROR_LENGTH = 300

# An argument that starts with "-" but is not an option, such as -x**2 or -omega. No expression ends
# in a file extension, so -oout.svg is an option.
_NEGATED_EXPRESSION = re.compile(r"-(?![ho]$|-[a-z]{2}|o.*\.[A-Za-z]+$)")


class CommandParser(argparse.ArgumentParser):
    """The command's argument parser. It reports an error on one line, without the usage text."""

    def __init__(self) -> None:
        super().__init__(
            prog="python -m autograd_core",
            description="Differentiate an expression, print its value and gradients, and draw its "
            'graph. For example: python -m autograd_core "a*b + tanh(a)" a=2 b=-3',
            epilog="An expression may use + - * / ** %% //, the constants "
            f"{' and '.join(CONSTANTS)}, < <= > >= inside where, and these functions: "
            f"{', '.join(FUNCTIONS)}.",
        )
        self.add_argument(
            "expression", nargs="?", default="", help="arithmetic as in Python, in quotes"
        )
        self.add_argument(
            "assignments", nargs="*", metavar="name=number", help="a variable's value"
        )
        self.add_argument(
            "-o",
            "--output",
            default="graph.svg",
            metavar="FILE",
            help="the diagram's path: an .svg, .png or .pdf file (default: graph.svg)",
        )
        self.add_argument(
            "--formula",
            action="store_true",
            help="also print each derivative's formula (requires SymPy)",
        )

    def parse_options(self, arguments: list[str]) -> argparse.Namespace:
        # A leading space stops argparse from reading an argument as an option.
        escaped_arguments = [f" {x}" if _NEGATED_EXPRESSION.match(x) else x for x in arguments]
        return self.parse_intermixed_args(escaped_arguments)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {sanitize_text(message, MAX_ERROR_LENGTH)}\n")


def parse_assignments(assignments: list[str]) -> dict[str, Value]:
    """Return a labeled leaf `Value`, keyed by name, for each "name=number" in `assignments`.

    Raise ValueError for a malformed assignment, a Python keyword or a duplicate name.
    """
    variables = {}
    for assignment in map(str.strip, assignments):
        name, separator, number_text = (part.strip() for part in assignment.partition("="))
        name = unicodedata.normalize("NFKC", name)  # as Python's parser normalizes identifiers
        if not separator or not name.isidentifier():
            raise ValueError(
                f"expected name=number, got {assignment!r:.40}: "
                'put the expression in quotes and no spaces around =, as in "a * b" a=2 b=3'
            )
        if keyword.iskeyword(name):
            raise ValueError(f"{name} is a Python keyword: choose another name")
        if name in variables:
            raise ValueError(f"{name} has two values: remove one")
        try:
            variables[name] = Value(float(number_text.replace("−", "-")), label=name)
        except ValueError:
            raise ValueError(
                f"{name} must be a number, got {number_text!r:.40}: try {name}=0.5"
            ) from None
    return variables
