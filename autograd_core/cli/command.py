"""The command that differentiates an expression, prints its gradients and draws its graph."""

import sys
import warnings

from ..view import draw, make_printable
from .arguments import CommandParser, parse_assignments
from .expression_parser import evaluate_expression
from .output import format_results


def main(arguments: list[str]) -> None:
    """Run the command with `arguments`. Exit with status 2 if they are invalid."""
    parser = CommandParser()
    options = parser.parse_options(arguments)
    try:
        variables = parse_assignments(options.assignments)
        with warnings.catch_warnings(record=True, action="always") as warning_records:
            y = evaluate_expression(options.expression, variables)
        y.backward()
        results = format_results(y, variables, options.formula)
    except (ImportError, ValueError) as error:
        parser.error(str(error))
    for message in dict.fromkeys(str(record.message) for record in warning_records):
        print(f"warning: {message}", file=sys.stderr)
    print(results)

    # The graph is drawn last, so that the results are printed even if drawing fails.
    try:
        draw(y, options.output.strip(), names={"value": y})
    except (ImportError, ValueError) as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"cannot write {options.output}: {error.strerror}; pass another path to -o")
    print(make_printable(f"The graph is in {options.output}"))
