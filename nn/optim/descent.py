"""The iteration of the full-batch methods, for both `fit` and `minimize`.

Each iteration is a generator. It yields the point after each step, and returns the final status:
"converged", "stalled" or "unbounded".
"""

from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from ..data import Array
from .directions import BFGS, ConjugateGradients, Newton, SteepestDescent
from .line_search import Point, search_line

LINE_SEARCH_METHODS = {
    "steepest": SteepestDescent,
    "cg": ConjugateGradients,
    "bfgs": BFGS,
    "newton": Newton,
}
MATRIX_FREE_METHODS = ("steepest", "cg")
MAX_MATRIX_SIZE = 10_000  # parameters; a square matrix then takes 800 MB, and several are needed

# The value has plateaued if its relative decrease over a window of steps is at most the tolerance.
PLATEAU_TOLERANCE = 1e-12
LINE_SEARCH_PLATEAU_WINDOW = 10
LM_PLATEAU_WINDOW = 25

GRADIENT_TOLERANCE = 1e-10  # relative to the initial gradient, or absolute if that is above 1
STALL_GRADIENT_RATIO = 1e-3  # of the gradient to the square root of the value's scale
UNBOUNDED_VALUE_RATIO = 1e50  # of a negative value to the initial value's scale

INITIAL_RELATIVE_DAMPING = 1e-3  # relative to the largest diagonal element of the Hessian
MIN_DAMPING, MAX_DAMPING = 1e-300, 1e300
MIN_STEPS_BEFORE_CORRECTION = 100
GOOD_GAIN_RATIO = 0.75  # of the actual decrease to the predicted decrease

DescentIterator = Generator[Point, None, str]


class Problem(NamedTuple):
    """An objective to minimize, as functions of the parameter vector."""

    value_and_grad: Callable[[Array], tuple[float, Array]]
    hessian: Callable[[Array], Array]

    def evaluate_point(self, x: Array) -> Point:
        return Point(x, *self.value_and_grad(x))


def evaluate_initial_point(problem: Problem, x: Array) -> Point:
    """Return the `Point` of `problem` at the initial `x`.

    Raise FloatingPointError if the value or the gradient is not finite.
    """
    point = problem.evaluate_point(x)
    if not point.is_finite:
        raise FloatingPointError(
            f"at the starting point, the objective is {point.value} and its largest partial "
            f"derivative is {abs(point.gradient).max()}: start where both are finite"
        )
    return point


def validate_matrix_size(
    method_name: str, parameter_count: int, alternatives: str = "'cg', which needs none"
) -> None:
    """Raise ValueError if `method_name` needs matrices and `parameter_count` exceeds the limit.

    The limit is `MAX_MATRIX_SIZE`. The error message suggests `alternatives`.
    """
    if method_name not in MATRIX_FREE_METHODS and parameter_count > MAX_MATRIX_SIZE:
        gigabytes = 8e-9 * parameter_count**2  # 8 bytes per element
        raise ValueError(
            f"{method_name!r} needs matrices of {parameter_count:,} × {parameter_count:,}, "
            f"{gigabytes:.1f} GB of memory each, and "
            f"its limit is {MAX_MATRIX_SIZE:,} parameters: use {alternatives}"
        )


def _has_plateaued(values: list[float], window: int) -> bool:
    """Return whether `values` has plateaued over the last `window` steps.

    A plateau is a relative decrease of at most `PLATEAU_TOLERANCE`.
    """
    if len(values) <= window:
        return False
    return values[-1 - window] - values[-1] <= PLATEAU_TOLERANCE * abs(values[-1])


# Line search methods


def run_descent(method_name: str, problem: Problem, point: Point) -> DescentIterator:
    """Minimize `problem` from `point` by line searches along the directions of `method_name`.

    Yield the point after each step, and return the final status.
    """
    method_type = LINE_SEARCH_METHODS[method_name]
    evaluate_point = problem.evaluate_point
    method = method_type(evaluate_point, problem.hessian)
    values = [point.value]
    last_change = 0.0  # of the value
    gradient_tolerance = GRADIENT_TOLERANCE * min(abs(point.gradient).max(), 1.0)
    unbounded_value = -UNBOUNDED_VALUE_RATIO * (1 + abs(point.value))
    while point.value > unbounded_value:
        gradient_norm = abs(point.gradient).max()
        is_stationary = gradient_norm <= gradient_tolerance
        next_point = None
        if not is_stationary and not _has_plateaued(values, LINE_SEARCH_PLATEAU_WINDOW):
            direction = method.compute_direction(point)
            if method.prefers_unit_step:
                step_size = 1.0
            else:  # the minimum of a parabola that decreases as much as the last step did
                step_size = 2 * last_change / (direction @ point.gradient)
            next_point = search_line(
                evaluate_point, point, direction, step_size, method.curvature_tolerance
            )
            if next_point is None:  # reset the method's state, and retry with steepest descent
                method = method_type(evaluate_point, problem.hessian)
                direction = -point.gradient
                next_point = search_line(
                    evaluate_point, point, direction, 0.0, SteepestDescent.curvature_tolerance
                )
        if next_point is not None:
            method.record_step(point, next_point, direction)
        elif (next_point := method.escape_saddle(point)) is None:
            is_minimum = is_stationary or _is_near_smooth_minimum(point, values[0])
            return "converged" if is_minimum else "stalled"
        last_change = next_point.value - point.value
        point = next_point
        values.append(point.value)
        yield point
    return "unbounded"


def _is_near_smooth_minimum(point: Point, initial_value: float) -> bool:
    """Return whether the gradient at `point` is consistent with a nearby smooth minimum.

    Near such a minimum, the gradient is proportional to the square root of the value's excess over
    the minimum. The value and its decrease from `initial_value` set the scale of that excess.
    """
    value_scale = max(abs(point.value), min(initial_value - point.value, 1.0))
    return abs(point.gradient).max() <= STALL_GRADIENT_RATIO * value_scale**0.5


# Levenberg-Marquardt


def run_levenberg_marquardt(
    problem: Problem, point: Point, dampings: list[float]
) -> DescentIterator:
    """Minimize `problem` from `point` by steps that solve (H + λI)·step = -gradient.

    As the damping λ increases, the step changes from Newton's step to a short steepest descent
    step. Yield the point after each accepted step, append its λ to `dampings`, and return the final
    status.
    """
    values = [point.value]
    damping = 0.0
    while point.gradient.any() and not _has_plateaued(values, LM_PLATEAU_WINDOW):
        hessian = problem.hessian(point.x)
        if not damping:
            damping = INITIAL_RELATIVE_DAMPING * float(abs(hessian.diagonal()).max()) or 1.0
        rounding_error = _estimate_loss_rounding_error(point, hessian)
        damping_growth = 2.0
        while True:  # increase the damping until a step is accepted
            if not (np.isfinite(hessian).all() and damping < MAX_DAMPING):
                return "stalled"
            step = _solve_damped_step(hessian, damping, point.gradient)
            predicted_decrease = float(step @ (damping * step - point.gradient)) / 2
            candidate = problem.evaluate_point(point.x + step)
            # Early in the run, a long corrected step could end in the basin of a worse minimum.
            if (
                len(values) > MIN_STEPS_BEFORE_CORRECTION
                and predicted_decrease > rounding_error
                and candidate.is_finite
                and point.value - candidate.value < GOOD_GAIN_RATIO * predicted_decrease
            ):
                candidate = _correct_step(problem, candidate, damping)
            decrease = point.value - candidate.value
            is_within_rounding = max(predicted_decrease, -decrease) <= rounding_error
            is_acceptable = predicted_decrease >= 0 and (decrease > 0 or is_within_rounding)
            if is_acceptable and candidate.is_finite:
                break
            if np.array_equal(candidate.x, point.x):
                return "converged"
            damping *= damping_growth
            damping_growth *= 2
        dampings.append(float(damping))
        damping = _adapt_damping(damping, decrease, predicted_decrease, rounding_error)
        # An increase within the rounding error is not reported, so the values are monotonic.
        point = candidate._replace(value=min(point.value, candidate.value))
        values.append(point.value)
        yield point
    return "converged"


def _estimate_loss_rounding_error(point: Point, hessian: Array) -> float:
    """Return an estimated bound on the rounding error of a squared-error loss at `point`.

    The diagonal of `hessian` provides the sensitivity of the loss to each parameter.
    """
    summation_error = 1e-13 * abs(point.value)
    model_output_error = 1e-15 * abs(point.value * hessian.diagonal() @ point.x**2) ** 0.5
    return summation_error + model_output_error


def _solve_damped_step(hessian: Array, damping: float, gradient: Array) -> Array:
    """Return -(hessian + damping·I)⁻¹·gradient, or nan if that matrix is singular."""
    matrix = hessian + damping * np.eye(len(hessian))
    # Scaling to a unit diagonal makes the accuracy independent of the parameters' units.
    scale = 1 / np.sqrt(abs(matrix.diagonal()))
    try:
        return -scale * np.linalg.solve(matrix * scale * scale[:, None], gradient * scale)
    except np.linalg.LinAlgError:
        return gradient * np.nan


def _correct_step(problem: Problem, candidate: Point, damping: float) -> Point:
    """Return `candidate` or the point one more step from it, whichever has the lower value.

    The step is on `problem`, with `damping`. In an ill-conditioned, nonlinear region, a straight
    step adds error along the directions of high curvature, which the second step removes.
    """
    correction = _solve_damped_step(problem.hessian(candidate.x), damping, candidate.gradient)
    corrected = problem.evaluate_point(candidate.x + correction)
    return corrected if corrected.value < candidate.value else candidate


def _adapt_damping(
    damping: float, decrease: float, predicted_decrease: float, rounding_error: float
) -> float:
    """Return the next `damping`, by Nielsen's rule on the ratio `decrease / predicted_decrease`.

    If `predicted_decrease` is at most `rounding_error`, the damping is divided by 10.
    """
    if predicted_decrease > rounding_error:
        gain_ratio = min(decrease / predicted_decrease, 1)
        factor = max(1 / 3, 1 - (2 * gain_ratio - 1) ** 3)
    else:  # the measured decrease is rounding error, so the quadratic model is more reliable
        factor = 0.1
    return max(damping * factor, MIN_DAMPING)
