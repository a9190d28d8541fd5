"""The search directions of the line search methods.

Each method is a subclass of `SteepestDescent`, which also defines the interface.
"""

from collections.abc import Callable

import numpy as np

from ..data import Array
from .line_search import Point

MIN_RELATIVE_CURVATURE = 1e-8  # an eigenvalue below this fraction of the largest is negligible

MAX_ESCAPE_ATTEMPTS = 20
MIN_ESCAPE_DECREASE = 1e-10  # relative to the objective's value


class SteepestDescent:
    """The direction -g, where g is the gradient."""

    # The line search stops when the directional derivative is at most this fraction of its
    # initial magnitude. It is c₂ in the strong Wolfe conditions.
    curvature_tolerance = 0.1
    prefers_unit_step = False  # whether the line search starts with a step size of 1

    def __init__(
        self, evaluate_point: Callable[[Array], Point], compute_hessian: Callable[[Array], Array]
    ) -> None:
        self.evaluate_point = evaluate_point
        self.compute_hessian = compute_hessian

    def compute_direction(self, point: Point) -> Array:
        """Return the direction in which to search from `point`."""
        return -point.gradient

    def record_step(self, previous: Point, current: Point, direction: Array) -> None:
        """Update the method's state after a step from `previous` to `current` along `direction`."""

    def escape_saddle(self, point: Point) -> Point | None:
        """Return a point with a lower value than the stationary `point`, or else None."""
        return None


class ConjugateGradients(SteepestDescent):
    """The direction -g + β·d, where d is the previous direction and β is Polak-Ribière's.

    The second term makes the directions conjugate, which preserves the minimization along d.
    """

    curvature_tolerance = 0.2
    momentum: Array | float = 0.0  # β·d

    def compute_direction(self, point: Point) -> Array:
        return self.momentum - point.gradient

    def record_step(self, previous: Point, current: Point, direction: Array) -> None:
        g, previous_g = current.gradient, previous.gradient
        beta = max(0.0, g @ (g - previous_g) / (previous_g @ previous_g))
        self.momentum = beta * direction


class BFGS(SteepestDescent):
    """The direction -H⁻¹·g, with the inverse Hessian H⁻¹ estimated from changes of the gradient."""

    curvature_tolerance = 0.9
    inverse_hessian: Array | None = None

    def compute_direction(self, point: Point) -> Array:
        if self.inverse_hessian is None:
            return -point.gradient
        return -(self.inverse_hessian @ point.gradient)

    def record_step(self, previous: Point, current: Point, direction: Array) -> None:
        s = current.x - previous.x
        y = current.gradient - previous.gradient
        curvature = s @ y
        if not 0 < curvature < np.inf:  # the update would not be positive definite
            return
        if self.inverse_hessian is None:
            self.inverse_hessian = np.eye(len(s)) * max(curvature / (y @ y), 1.0)
            self.prefers_unit_step = True
        # The rank-2 update s·uᵀ + u·sᵀ, as one matrix product, makes H⁻¹·y equal to s.
        predicted_s = self.inverse_hessian @ y
        u = (s * (1 + y @ predicted_s / curvature) / 2 - predicted_s) / curvature
        self.inverse_hessian += np.array([s, u]).T @ np.array([u, s])


class Newton(SteepestDescent):
    """The direction -H⁻¹·g, which leads to the minimum of the local quadratic model."""

    curvature_tolerance = 0.9
    prefers_unit_step = True

    def compute_direction(self, point: Point) -> Array:
        return -solve_positive_definite(self.compute_hessian(point.x), point.gradient)

    def escape_saddle(self, point: Point) -> Point | None:
        """Return a point with a lower value than `point`, or None if none is found.

        The search direction is the Hessian's eigenvector with the most negative eigenvalue, if any.
        """
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(self.compute_hessian(point.x)))
        if eigenvalues[0] >= -MIN_RELATIVE_CURVATURE * abs(eigenvalues).max():
            return None
        value_limit = point.value - MIN_ESCAPE_DECREASE * abs(point.value)
        for attempt in range(MAX_ESCAPE_ATTEMPTS):
            step_size = (-0.5) ** attempt  # an eigenvector's sign is arbitrary, so it alternates
            candidate = self.evaluate_point(point.x + step_size * eigenvectors[:, 0])
            if candidate.is_finite and candidate.value < value_limit:
                return candidate
        return None


def solve_positive_definite(hessian: Array, gradient: Array) -> Array:
    """Return H⁻¹·gradient, where H is `hessian` with its eigenvalues made positive.

    The negated result is a descent direction. H is the identity if `hessian` is 0 or not finite.
    """
    if not (np.isfinite(hessian).all() and hessian.any()):
        return gradient
    try:
        np.linalg.cholesky(hessian)  # raises unless the matrix is positive definite
        return np.linalg.solve(hessian, gradient)
    except np.linalg.LinAlgError:
        eigenvalues, eigenvectors = decompose_positive_definite(hessian)
        return (eigenvectors / eigenvalues) @ (eigenvectors.T @ gradient)


def decompose_positive_definite(hessian: Array) -> tuple[Array, Array]:
    """Return the absolute eigenvalues of `hessian`, bounded away from 0, and its eigenvectors."""
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    magnitudes = abs(eigenvalues)
    return np.maximum(magnitudes, MIN_RELATIVE_CURVATURE * magnitudes.max()), eigenvectors
