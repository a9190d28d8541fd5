"""Utilities for the notebooks: exercise checks, the plot style, and a contour plot.

Importing this module sets Matplotlib's style.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from autograd_core import Scalar, Value, vmap
from autograd_core.inputs import is_real
from autograd_core.operation import get_data
from autograd_core.view import make_printable, palette

from .data import Array
from .optim.minimization import Minimum

_UNANSWERED_MESSAGE = (
    "Not yet: put your answer in place of the ... above, then run both cells again."
)
_MAX_ERROR_LENGTH = 300  # characters

_CONTOUR_GRID_SIZE = 150  # points per axis
# Squaring concentrates the contour lines near the minimum.
_CONTOUR_QUANTILES = np.linspace(0.04, 0.95, 8) ** 2

LINE_COLORS = (
    palette.BLUE,
    palette.VERMILION,
    palette.GREEN,
    palette.PURPLE,
    palette.ORANGE,
    palette.INK,
)

plt.rcParams.update(
    {
        "axes.prop_cycle": cycler(color=LINE_COLORS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": "medium",
        "figure.constrained_layout.use": True,
        "figure.dpi": 90,
        "figure.facecolor": palette.PAPER,
        "figure.figsize": (6, 3.4),
    }
)


@contextmanager
def checking() -> Iterator[None]:
    """Suppress warnings in the block, and print one line of feedback for any exception.

    >>> with checking():
    ...     check(len(5), 1, hint="Count.")
    Not yet. Trying your answer gave a TypeError: object of type 'int' has no len().
    """
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            yield
        except Exception as error:
            print(_format_exception_feedback(error))


def check(answer: object, expected: ArrayLike, hint: str) -> None:
    """Print whether `answer` is within 0.1% of `expected`, followed by `hint` if it is not.

    `answer` and `expected` are each a number, a list of numbers, or a table.

    >>> check("6", 6, hint="Add them.")
    Not yet. I expected a number, but got the text '6'. Leave out the quotes.
    """
    elements = np.array(answer, dtype=object)
    expected_array = np.asarray(expected, float)
    non_numbers = [x for x in elements.flat if not (isinstance(x, Value) or is_real(x))]
    message_prefix = f"Not yet. I expected {_describe_shape(expected_array)}, but got"
    if any(element is ... for element in non_numbers):
        print(_UNANSWERED_MESSAGE)
    elif non_numbers:
        print(f"{message_prefix} {_describe_non_number(non_numbers[0])}")
    elif elements.squeeze().shape != expected_array.squeeze().shape:
        print(make_printable(f"{message_prefix} {_describe_shape(elements)}. {hint}"))
    else:
        actual_array = np.array([*map(get_data, elements.flat)], float)
        check_that(np.allclose(actual_array, expected_array.ravel(), rtol=1e-3, atol=1e-9), hint)


def check_that(condition: object, hint: str) -> None:
    """Print "Correct!" if `condition` is true, and otherwise `hint`.

    >>> check_that(1 > 2, hint="Swap them.")
    Not yet. Swap them.
    """
    print("Correct!" if condition else make_printable(f"Not yet. {hint}"))


def contours(
    f: Callable[[Any], Scalar],
    x_range: tuple[float, float],
    y_range: tuple[float, float],
    ax: Axes | None = None,
) -> Axes:
    """Plot contour lines of `f(w)` for w[0] in `x_range` and w[1] in `y_range`.

    A darker line marks a lower value. Return `ax`, which defaults to the axes of a new figure.
    """
    ax = ax or plt.subplots()[1]
    x, y = np.meshgrid(
        np.linspace(*x_range, _CONTOUR_GRID_SIZE), np.linspace(*y_range, _CONTOUR_GRID_SIZE)
    )
    f_values = vmap(f)(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    levels = np.quantile(f_values, _CONTOUR_QUANTILES)
    intensities = np.linspace(0.7, 0.2, len(levels))
    colors = [palette.tint(palette.GREY, intensity) for intensity in intensities]
    ax.contour(x, y, f_values, levels, colors=colors, linewidths=0.8)
    ax.set(xlabel="w[0]", ylabel="w[1]", xlim=x_range, ylim=y_range, aspect="equal")
    return ax


def _format_exception_feedback(error: Exception) -> str:
    """Return one line of feedback for an `error` that evaluating an answer raised."""
    message = str(error).partition("\n")[0][:_MAX_ERROR_LENGTH].rstrip(".")
    if "ellipsis" in message.lower():  # the exercise's `...` placeholder was used as an operand
        return _UNANSWERED_MESSAGE
    if isinstance(error, NameError):
        return f"Not yet. Python says that {message}: have you run the cells above?"
    type_name = type(error).__name__
    article = "an" if type_name[0] in "AEIOU" else "a"
    return f"Not yet. Trying your answer gave {article} {type_name}: {message}."


def _describe_shape(array: Array) -> str:
    return "a number" if array.size == 1 else f"{' × '.join(map(str, array.shape))} numbers"


def _describe_non_number(element: object) -> str:
    """Return feedback that describes the non-numeric `element` of an answer, and any known fix."""
    if element is None:
        return "None. A function returns its result with return: print only displays it."
    if isinstance(element, str):
        return f"the text {element[:40]!r}. Leave out the quotes."
    if callable(element):
        return "a function. Call it, with parentheses, to get its result."
    if isinstance(element, Minimum):
        return "the result object of minimize. Its .x is the position of the minimum."
    if isinstance(element, list | tuple):
        return "rows of different lengths."
    return f"a {type(element).__name__}."
