"""The choice of a step size along a search direction, by the strong Wolfe conditions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data import Array

MAX_EVALUATIONS = 60
SUFFICIENT_DECREASE = 1e-4  # c₁ in the Wolfe conditions
MAX_STEP_GROWTH = 10  # per evaluation, until the minimum is bracketed
BRACKET_MARGIN = 0.05  # the fraction at each end of a bracket in which no sample is taken
FALLBACK_BRACKET_FRACTION = 0.25  # the position of the sample if interpolation fails
FLOAT_RESOLUTION = 1e-16  # relative

# With a curvature tolerance up to ACCURATE_SEARCH_TOLERANCE, the search continues to an
# interpolated step size, which is exact on a parabola. Until it has one, or has made
# MAX_STRICT_EVALUATIONS, it applies STRICT_CURVATURE_TOLERANCE.
ACCURATE_SEARCH_TOLERANCE = 0.5
STRICT_CURVATURE_TOLERANCE = 1e-10
MAX_STRICT_EVALUATIONS = 5


class Point(NamedTuple):
    """A parameter vector `x`, with the objective's value and gradient at it."""

    x: Array
    value: float
    gradient: Array

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and bool(np.isfinite(self.gradient).all())


class _LineSample(NamedTuple):
    """The objective's value and directional derivative at one step size along the line."""

    step_size: float
    value: float
    derivative: float


def search_line(
    evaluate_point: Callable[[Array], Point],
    start: Point,
    direction: Array,
    initial_step_size: float,
    curvature_tolerance: float,
) -> Point | None:
    """Return a point along `direction` with a lower value than `start`, or None if none is found.

    `evaluate_point` maps a parameter vector to its `Point`. If possible, the directional derivative
    at the result is at most `curvature_tolerance` times that at `start`, in magnitude. An
    `initial_step_size` of 0 selects a default.
    """
    # Normalizing the direction prevents overflow of the derivative if the gradient is large.
    direction_norm = float(abs(direction).max())
    direction = direction / direction_norm
    step_size = float(initial_step_size) * direction_norm
    if not 0 < step_size < math.inf:
        step_size = 1.0
    start_derivative = float(direction @ start.gradient)
    if not -math.inf < start_derivative < 0:
        return None

    best = _LineSample(0.0, start.value, start_derivative)
    best_point = None
    bracket_end = None  # once it is set, a minimum lies between it and `best`
    is_strict = curvature_tolerance <= ACCURATE_SEARCH_TOLERANCE
    for evaluation_count in range(1, MAX_EVALUATIONS + 1):
        point = evaluate_point(start.x + step_size * direction)
        sample = _LineSample(step_size, point.value, float(direction @ point.gradient))
        value_limit = start.value + SUFFICIENT_DECREASE * step_size * start_derivative
        is_finite = math.isfinite(sample.value + sample.derivative)
        previous_best = best
        if is_finite and sample.value < min(best.value, value_limit):
            tolerance = STRICT_CURVATURE_TOLERANCE if is_strict else curvature_tolerance
            if abs(sample.derivative) <= -start_derivative * tolerance:
                return point
            if sample.derivative * (sample.step_size - best.step_size) > 0:  # past the minimum
                bracket_end = best
            best, best_point = sample, point
        else:
            # A step that is too short to change the value at all does not bracket a minimum.
            is_too_short = sample.value == best.value and sample.derivative < 0.9 * start_derivative
            if bracket_end is not None or not is_too_short:
                bracket_end = sample

        if bracket_end is None:
            estimate = _find_cubic_minimum(previous_best, sample)
            max_step_size = MAX_STEP_GROWTH * step_size
            step_size = min(estimate, max_step_size) if estimate > step_size else max_step_size
        elif _is_bracket_negligible(best, bracket_end, start.value, start_derivative):
            break
        else:
            estimate = _find_cubic_minimum(best, bracket_end)
            is_best_acceptable = abs(best.derivative) <= -curvature_tolerance * start_derivative
            step_size = _clamp_to_bracket(estimate, best, bracket_end, is_best_acceptable)
        if is_strict:
            is_interpolated = math.isclose(step_size, estimate)
            is_strict = not is_interpolated and evaluation_count < MAX_STRICT_EVALUATIONS
    return best_point


def can_decrease_by(
    min_decrease: float, evaluate_point: Callable[[Array], Point], start: Point, direction: Array
) -> bool:
    """Return whether a step from `start` along `direction` reduces the value by `min_decrease`.

    One call of `evaluate_point` suffices, at the step for which the derivative predicts twice that
    decrease. On a parabola, the actual decrease at that step exceeds `min_decrease` if and only if
    the decrease at the minimum does.
    """
    direction = direction / abs(direction).max()
    derivative = float(direction @ start.gradient)
    if not (min_decrease > 0 and 0 < abs(derivative) < math.inf):
        return False
    step_size = -2 * min_decrease / derivative
    return evaluate_point(start.x + step_size * direction).value < start.value - min_decrease


def _is_bracket_negligible(
    best: _LineSample, bracket_end: _LineSample, start_value: float, start_derivative: float
) -> bool:
    """Return whether the bracket from `best` to `bracket_end` is below floating-point resolution.

    The test applies to the step sizes, and to the change of `start_value` that `start_derivative`
    predicts across the bracket.
    """
    width = bracket_end.step_size - best.step_size
    if abs(width * start_derivative) <= FLOAT_RESOLUTION * abs(start_value):
        return True
    return best.step_size + width * FALLBACK_BRACKET_FRACTION == best.step_size


def _clamp_to_bracket(
    step_size: float, best: _LineSample, bracket_end: _LineSample, is_best_acceptable: bool
) -> float:
    """Return `step_size`, clamped to the interior of the bracket from `best` to `bracket_end`.

    A margin of `BRACKET_MARGIN` at each end guarantees that the bracket shrinks. If
    `is_best_acceptable`, the result may be arbitrarily close to `best`.
    """
    width = bracket_end.step_size - best.step_size
    fraction = (step_size - best.step_size) / width
    if 0 < fraction < 1:
        min_fraction = 0.0 if is_best_acceptable else BRACKET_MARGIN
        fraction = min(max(fraction, min_fraction), 1 - BRACKET_MARGIN)
    else:
        fraction = FALLBACK_BRACKET_FRACTION
    return best.step_size + width * fraction


def _find_cubic_minimum(a: _LineSample, b: _LineSample) -> float:
    """Return the step size that minimizes the cubic Hermite interpolant of `a` and `b`, or nan."""
    try:
        width = b.step_size - a.step_size
        d1 = a.derivative + b.derivative - 3 * (b.value - a.value) / width
        d2 = math.copysign(math.sqrt(d1 * d1 - a.derivative * b.derivative), width)
        denominator = b.derivative - a.derivative + 2 * d2
        return b.step_size - width * (b.derivative + d2 - d1) / denominator
    except ArithmeticError, ValueError:
        return math.nan
