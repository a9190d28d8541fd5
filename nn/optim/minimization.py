"""`minimize`, which runs a line search method on any differentiable function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import autograd_core as ag
from autograd_core import Scalar
from autograd_core.compiler import Dispatcher, JitFunction
from autograd_core.floats import SuppressFloatWarnings

from ..data import Array, as_table, validate_integer, validate_table
from .descent import (
    LINE_SEARCH_METHODS,
    Problem,
    evaluate_initial_point,
    run_descent,
    validate_matrix_size,
)
from .line_search import Point
from .optimality import is_minimum


@dataclass
class Minimum:
    """The result of `minimize`: the final `x`, the objective's `value` at it, and the `status`.

    `path` has a row for each iterate, starting with `x0`.
    """

    x: Any  # a float if x0 is a number, and otherwise an array
    value: float
    status: str
    path: Array = field(repr=False)


def minimize(
    f: Callable[[Any], Scalar], x0: ArrayLike, method: str = "bfgs", steps: int = 5000
) -> Minimum:
    """Search for a local minimum of `f` from `x0`, and return the result as a `Minimum`.

    `method` is "steepest", "cg", "bfgs" or "newton", and runs for at most `steps` iterations.
    Raise ValueError if `f` has no gradient at `x0` although `x0` is not a minimum, and
    FloatingPointError if `f` is not finite at `x0`.

    >>> minimize(lambda p: (p[0] - 1) ** 2 + (p[1] + 2) ** 2, [0, 0], "newton").x
    array([ 1., -2.])
    """
    _validate_method(method)
    initial_x = _as_parameter_vector(x0)
    max_steps = validate_integer(steps, "steps", minimum=0)
    validate_matrix_size(method, len(initial_x))
    is_scalar = np.ndim(x0) == 0
    objective = (lambda x: f(x[0])) if is_scalar else f
    problem = Problem(
        _compile_lazily(ag.value_and_grad(objective)), _compile_lazily(ag.hessian(objective))
    )

    with SuppressFloatWarnings(), np.errstate(all="ignore"):
        point, path, status = _run_steps(method, problem, initial_x, max_steps)
        if status == "converged" and not is_minimum(objective, problem, point, initial_x):
            status = "stalled"
    if is_scalar:
        return Minimum(float(point.x[0]), point.value, status, np.ravel(path))
    return Minimum(point.x, point.value, status, np.array(path))


def _validate_method(method: object) -> None:
    if not isinstance(method, str) or method not in LINE_SEARCH_METHODS:
        hint = " ('lm' needs a model and data, so only fit accepts it)" if method == "lm" else ""
        choices = ", ".join(LINE_SEARCH_METHODS)
        raise ValueError(f"minimize: unknown method {method!r}: use one of {choices}{hint}")


def _as_parameter_vector(x0: ArrayLike) -> Array:
    """Return a copy of `x0` as a 1-D array of finite floats, or raise ValueError."""
    validate_table(x0, "x0")
    if np.ndim(x0) > 1:
        raise ValueError(
            f"minimize: x0 must be a number or a 1-D sequence, but its shape is {np.shape(x0)}"
        )
    return as_table(np.ravel(x0), "x0")[:, 0].copy()


def _run_steps(
    method: str, problem: Problem, initial_x: Array, max_steps: int
) -> tuple[Point, list[Array], str]:
    """Run `method` on `problem` from `initial_x`, for at most `max_steps` steps.

    Return the last point, the list of iterates, and the status.
    """
    point = evaluate_initial_point(problem, initial_x)
    path = [initial_x]
    iterates = run_descent(method, problem, point)
    try:
        for _ in range(max_steps):
            point = next(iterates)
            path.append(point.x)
    except StopIteration as stop:
        return point, path, stop.value
    return point, path, "step limit"


def _compile_lazily(f: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Return a wrapper of `f` that returns floats, and compiles once calls amortize the cost.

    If `f` cannot be compiled, it runs eagerly without a warning.
    """

    def compute_floats(x: Array) -> Any:
        return ag.data(f(x))

    dispatcher = Dispatcher(compute_floats, strict=False, warn=lambda _: None)
    return JitFunction(compute_floats, dispatcher, defer_compilation=True)
