"""Formatting of the command's results for the terminal."""

from ..value import Value
from ..view import make_printable


def format_results(y: Value, variables: dict[str, Value], include_formulas: bool) -> str:
    """Return a line with the value of `y`, and a line with the gradient of each of `variables`.

    With `include_formulas`, each line also shows the symbolic expression, unless it is an integer.
    """

    def format_line(label: str, number: float, variable: Value | None = None) -> str:
        equation_sides = [label, f"{number:.10g}"]
        if include_formulas:
            from ..view.explanation.symbolic import formula  # imports SymPy, which is optional

            expression = formula(y, variable)
            if not expression.is_Integer:  # an integer would only repeat the number
                equation_sides.insert(1, str(expression))
        return " = ".join(equation_sides)

    lines = [format_line("value", y.data)]
    lines += [format_line(f"{name}.grad", x.grad, x) for name, x in variables.items()]
    return make_printable("\n".join(lines))
