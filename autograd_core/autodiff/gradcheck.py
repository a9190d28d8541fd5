"""Comparison of analytic derivatives with finite differences."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..equality import use_numeric_equality
from ..floats import SuppressFloatWarnings
from ..value import Value, topological_order
from .chain_rule import as_value, gradients
from .pytree import data
from .raveling import RaveledTree
from .transformed_function import UserFunction, get_function_name

RELATIVE_TOLERANCE = 1e-6

# On a smooth curve, the left and right difference quotients converge as the step shrinks. At a kink
# they do not: their difference stays above this fraction of its value at the next larger step.
MIN_KINK_RATIO = 0.9


class _DerivativeComparison(NamedTuple):
    """An analytic derivative and its finite-difference estimate: one row of the error report."""

    name: str
    analytic: float
    numeric: float
    is_close: bool


class _FiniteDifference(NamedTuple):
    """The central difference for one step size."""

    derivative: float
    rounding_error: float
    asymmetry: float  # half the difference between the left and right difference quotients


def gradcheck(f: UserFunction, *args: object) -> bool:
    """Return True if the derivatives of `f` at `args` match finite differences.

    Otherwise raise AssertionError, with a table of the analytic and numeric derivatives.

    >>> gradcheck(lambda a, b: a * b.tanh(), 2, 0.5)
    True
    """
    function_name = get_function_name(f)
    arguments = [RaveledTree(x, f"argument {i} of {function_name}") for i, x in enumerate(args)]
    point = [data(x) for argument in arguments for x in argument.scalars]
    if not point:
        raise TypeError("gradcheck: args must contain at least one number, as in gradcheck(f, 0.5)")

    def evaluate_perturbed(input_index: int, output_index: int, x: float) -> float:
        perturbed_point = [*point[:input_index], x, *point[input_index + 1 :]]
        try:
            with SuppressFloatWarnings(), np.errstate(all="ignore"):
                _, outputs = _build_graph(f, arguments, perturbed_point)
                return outputs[output_index].data
        except ArithmeticError, ValueError:  # `x` is outside the domain of a `math` function
            return math.nan

    input_names = _get_input_names(arguments)
    inputs, outputs = _build_graph(f, arguments, point)
    comparisons = []
    for output_index, output in enumerate(outputs):
        prefix = f"output {output_index}, " if len(outputs) > 1 else ""
        output_error = _estimate_rounding_error(output)
        for input_index, analytic in enumerate(gradients(output, inputs)):
            univariate_function = partial(evaluate_perturbed, input_index, output_index)
            numeric, is_close = _check_derivative(
                univariate_function, point[input_index], analytic, output_error
            )
            name = prefix + input_names[input_index]
            comparisons.append(_DerivativeComparison(name, analytic, numeric, is_close))
    if not all(comparison.is_close for comparison in comparisons):
        raise AssertionError(_format_report(comparisons))
    return True


def _build_graph(
    f: UserFunction, arguments: Sequence[RaveledTree], point: Sequence[float]
) -> tuple[list[Value], list[Value]]:
    """Call `f` on `arguments` with their scalars set to `point`. Return input and output nodes."""
    with use_numeric_equality():
        inputs = [Value(x) for x in point]
        remaining_inputs = iter(inputs)
        args = [tree.unravel([next(remaining_inputs) for _ in tree.scalars]) for tree in arguments]
        result = f(*args)
    outputs = RaveledTree(result, f"the result of {get_function_name(f)}").scalars
    return inputs, [*map(as_value, outputs)]


def _get_input_names(arguments: Sequence[RaveledTree]) -> list[str]:
    """Return a name for each scalar in `arguments`, such as "argument 0" or "argument 1[2]"."""
    return [
        f"argument {position}" + ("" if argument.shapes == [()] else f"[{index}]")
        for position, argument in enumerate(arguments)
        for index in range(len(argument.scalars))
    ]


def _format_report(comparisons: Sequence[_DerivativeComparison]) -> str:
    mismatch_count = sum(not comparison.is_close for comparison in comparisons)
    lines = [
        f"{mismatch_count} of {len(comparisons)} derivatives differ",
        f"{'':26}{'analytic':>18}{'numeric':>18}",
    ]
    for name, analytic, numeric, is_close in comparisons:
        lines.append(f"{name:26}{analytic:18.10g}{numeric:18.10g}{'' if is_close else '  wrong'}")
    return "\n".join(lines)


def _estimate_rounding_error(output: Value) -> float:
    """Return a bound on the rounding error of `output`.

    Each node contributes its ulp times the derivative of `output` with respect to that node.
    """
    nodes = topological_order([output])
    errors = [
        abs(derivative * math.ulp(node.data))
        for node, derivative in zip(nodes, gradients(output, nodes), strict=True)
    ]
    return 2 * sum(filter(math.isfinite, errors)) + math.ulp(output.data)


def _check_derivative(
    f: Callable[[float], float], x: float, analytic: float, output_error: float
) -> tuple[float, bool]:
    """Return a finite-difference derivative of `f` at `x`, and whether `analytic` matches it.

    `output_error` bounds the rounding error of `f`. Rounding error grows as the step shrinks, and
    truncation error grows with the step, so the optimal step depends on `f`. The steps of
    `_get_step_sizes` are therefore tested in increasing order, each with its own error bound.
    """
    tolerance = RELATIVE_TOLERANCE * abs(analytic)
    center_value = f(x)
    differences = []
    for step in _get_step_sizes(x):
        left_value = f(x - step)
        right_value = f(x + step)
        derivative = (right_value - left_value) / ((x + step) - (x - step))
        rounding_error = output_error / step
        if max(abs(derivative - analytic), rounding_error) <= tolerance < math.inf:
            return derivative, True
        if not math.isnan(derivative):
            asymmetry = abs((right_value - center_value) - (center_value - left_value)) / (2 * step)
            differences.append(_FiniteDifference(derivative, rounding_error, asymmetry))

    numeric, error_bound, kink_size = _select_best_estimate(differences)
    if not math.isfinite(error_bound + analytic):
        return numeric, numeric == analytic
    return numeric, abs(numeric - analytic) <= error_bound + kink_size + tolerance


def _get_step_sizes(x: float) -> list[float]:
    """Return powers of 2 in increasing order, from the ulp of `x` to about `max(abs(x), 1)`."""
    steps = {
        2.0 ** (math.frexp(magnitude)[1] - shift)
        for magnitude in (x, 1.0)
        for shift in range(1, sys.float_info.mant_dig + 1, 2)
    }
    return sorted(h for h in steps if h >= math.ulp(x) and abs(x) + h <= sys.float_info.max)


def _select_best_estimate(differences: Sequence[_FiniteDifference]) -> tuple[float, float, float]:
    """Return `(derivative, error_bound, kink_size)` for the most accurate of `differences`.

    That entry has the lowest error bound. `kink_size` is its `asymmetry` at a kink, and otherwise
    0. `differences` must be in order of increasing step size.
    """
    best_derivative = differences[0].derivative if differences else math.nan
    best_bound = math.inf
    kink_size = 0.0
    for current, larger_step in pairwise(differences):
        truncation_error = 2 * abs(larger_step.derivative - current.derivative)
        bound = current.rounding_error + truncation_error
        if abs(current.derivative - best_derivative) > best_bound + bound:
            break  # the step exceeds the scale on which the function varies
        if bound < best_bound:
            best_derivative = current.derivative
            best_bound = bound
            is_kink = current.asymmetry > MIN_KINK_RATIO * larger_step.asymmetry
            kink_size = current.asymmetry if is_kink else 0.0
    return best_derivative, best_bound, kink_size
