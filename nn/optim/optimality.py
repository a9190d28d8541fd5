"""Tests of whether the point at which `minimize` stopped is a minimum.

A small gradient is not sufficient: the problem may be ill-conditioned, or the gradient may be
wrong, because the objective reads `.data` or is piecewise constant. Each test therefore searches
for a lower value.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import autograd_core as ag
from autograd_core import Scalar

from ..data import Array
from .descent import Problem
from .directions import solve_positive_definite
from .line_search import Point, can_decrease_by

RELATIVE_TOLERANCE = 1e-6  # a smaller decrease of the objective is ignored
ROUNDING_ERROR = 1e-14  # relative; a smaller increase is ignored
MAX_HESSIAN_SIZE = 200  # parameters

MAX_SEARCHED_AXES = 32  # with more parameters, random directions cover the rest
RANDOM_DIRECTION_COUNT = 4
MIN_STEP, MAX_STEP = 1e-6, 1e6  # relative to the magnitude of the parameters
STEP_GROWTH = 8

# Along a parameter with no gradient, the scan continues past higher values, in steps of 20%.
MAX_SCANNED_AXES = 8
SCAN_STEPS = np.geomspace(1e-3, 1e3, 77)


def is_minimum(f: Callable[[Any], Scalar], problem: Problem, point: Point, x0: Array) -> bool:
    """Return whether no test finds a lower value of `f` than at `point`, the result from `x0`.

    `problem` evaluates `f` and its derivatives. Raise ValueError if a lower value exists and `f`
    has no gradient at `x0`.
    """
    start_value = problem.evaluate_point(x0).value
    tolerance = RELATIVE_TOLERANCE * max(abs(point.value), min(start_value - point.value, 1.0))
    is_disconnected = _find_disconnected_parameters(f, point)
    has_lower_value = _can_descend_by_scan(problem, point, tolerance, is_disconnected) or any(
        _can_descend_along(problem, point, direction, tolerance)
        for direction in _iter_directions(is_disconnected)
    )
    if has_lower_value:
        if is_disconnected.all() and np.array_equal(point.x, x0):
            raise ValueError(
                "minimize: f has no gradient at x0, although it has lower values elsewhere. "
                "Compute it from the Values that it receives, not from their .data, and start "
                "outside the flat region of any step, relu or branch"
            )
        return False
    return len(x0) > MAX_HESSIAN_SIZE or not _can_descend_by_newton(problem, point, tolerance)


def _find_disconnected_parameters(f: Callable[[Any], Scalar], point: Point) -> Array:
    """Return a mask of the parameters with no path to the result in the graph of `f` at `point`."""
    if point.gradient.all():
        return np.zeros(len(point.x), bool)
    # Multiplying by nan makes the gradient nan along every path, and leaves it 0 without one.
    return ag.data(ag.grad(lambda x: f(x) * math.nan)(point.x)) == 0


def _iter_directions(is_disconnected: Array) -> Iterator[Array]:
    """Yield each search direction and its negation, starting with the axes in `is_disconnected`.

    Above `MAX_SEARCHED_AXES` dimensions, random directions replace the remaining axes.
    """
    dimension = len(is_disconnected)
    axes = np.argsort(~is_disconnected, kind="stable")[:MAX_SEARCHED_AXES]
    directions = [_make_unit_vector(dimension, axis) for axis in axes]
    if dimension > MAX_SEARCHED_AXES:
        generator = np.random.default_rng(0)
        directions.extend(generator.uniform(-1, 1, (RANDOM_DIRECTION_COUNT, dimension)))
    for direction in directions:
        yield direction
        yield -direction


def _make_unit_vector(dimension: int, axis: int | np.integer) -> Array:
    return (np.arange(dimension) == axis).astype(float)


def _can_descend_along(problem: Problem, point: Point, direction: Array, tolerance: float) -> bool:
    """Return whether a step from `point` along `direction` gives a decrease above `tolerance`.

    The step size grows geometrically, and only the values of `problem` are used. The search ends
    where the value increases, since any lower value beyond belongs to another local minimum.
    """
    x_magnitude = abs(point.x * direction).max()
    rounding_error = ROUNDING_ERROR * abs(point.value)
    step_size = MIN_STEP * max(x_magnitude, MIN_STEP)
    previous_decrease = 0.0
    while step_size <= MAX_STEP * max(x_magnitude, 1.0):
        decrease = point.value - _evaluate_objective(problem, point.x + step_size * direction).value
        if decrease > tolerance:
            return True
        if not decrease >= previous_decrease - rounding_error:  # also true for nan
            return False
        step_size *= STEP_GROWTH
        previous_decrease = decrease
    return False


def _can_descend_by_scan(
    problem: Problem, point: Point, tolerance: float, is_disconnected: Array
) -> bool:
    """Return whether a grid search from `point` reduces the value by more than `tolerance`.

    The search evaluates `problem` along the axes in the mask `is_disconnected`, for which the
    gradient gives no evidence of a minimum.
    """
    for axis in np.flatnonzero(is_disconnected)[:MAX_SCANNED_AXES]:
        offset = max(abs(point.x[axis]), 1.0) * _make_unit_vector(len(point.x), axis)
        for step_size in (*SCAN_STEPS, *-SCAN_STEPS):
            candidate = _evaluate_objective(problem, point.x + step_size * offset)
            if point.value - candidate.value > tolerance:
                return True
    return False


def _can_descend_by_newton(problem: Problem, point: Point, tolerance: float) -> bool:
    """Return whether a Newton step from `point` reduces the value by more than `tolerance`.

    The step uses the Hessian of `problem`, so it is scale-invariant.
    """
    try:
        hessian = problem.hessian(point.x)
    except TypeError:  # from a primitive with no second derivative
        return False
    scale = np.sqrt(abs(hessian.diagonal()))
    scale[scale == 0] = 1.0
    scaled_hessian = hessian / scale / scale[:, None]
    direction = -solve_positive_definite(scaled_hessian, point.gradient / scale) / scale
    return can_decrease_by(tolerance, partial(_evaluate_objective, problem), point, direction)


def _evaluate_objective(problem: Problem, x: Array) -> Point:
    """Return the `Point` of `problem` at `x`, with the value nan if `x` is outside the domain."""
    try:
        return problem.evaluate_point(x)
    except Exception:  # only this test evaluates that x, so the caller must not see the error
        return Point(x, math.nan, np.full(len(x), math.nan))
