"""Training with a full-batch method, such as BFGS. One epoch is one iteration of the method."""

import math

import numpy as np

from ..optim.descent import (
    DescentIterator,
    Problem,
    evaluate_initial_point,
    run_descent,
    run_levenberg_marquardt,
)
from ..optim.line_search import Point
from .objective import Objective
from .rows import get_weights, set_weights

UNCHANGED_LOSS_TOLERANCE = 1e-12  # relative


class FullBatchTrainer:
    """A `Trainer` that runs `method`, and restarts it if a callback changes the problem.

    The method "lm" appends each iteration's damping to `damping_history`.
    """

    relative_tolerance = 1e-4

    def __init__(self, objective: Objective, method: str, damping_history: list[float]) -> None:
        self.objective = objective
        self.method = method
        self.damping_history = damping_history
        self.weights = get_weights(objective.params)
        self.termination_status = ""
        self._iterator: DescentIterator | None = None
        self._last_point: Point | None = None
        self._may_have_changed = False

    def run_epochs(self, epoch_count: int) -> list[float]:
        """Run one iteration, ignoring `epoch_count`. Return [its loss], or [] on termination."""
        if self._may_have_changed and self._has_problem_changed():
            self._iterator = None  # its search direction and curvature estimate are stale
        self._may_have_changed = False
        if self._iterator is None:
            self._iterator = self._start_method()
        try:
            self._last_point = next(self._iterator)
        except StopIteration as stop:
            self.termination_status = stop.value
            return []
        self.weights = self._last_point.x
        return [self._last_point.value]

    def has_plateaued(self, losses: list[float]) -> bool:
        """Return False: the method detects a plateau itself, and terminates."""
        return False

    def recover_best_epoch(self) -> None:
        """Return None: each iteration reduces the loss, so the last epoch has the lowest loss."""
        return None

    def store_state(self) -> None:
        set_weights(self.objective.params, self.weights)

    def load_state(self) -> None:
        self.weights = get_weights(self.objective.params)
        self._may_have_changed = True

    def refresh_hyperparameters(self) -> None:
        """Do nothing: a full-batch method has no hyperparameters."""

    def _has_problem_changed(self) -> bool:
        """Return whether the weights or the loss differ from those of the last iteration."""
        if self._last_point is None:
            return False
        loss, _ = self.objective.value_and_grad(self.weights)
        has_same_weights = np.array_equal(self.weights, self._last_point.x)
        has_same_loss = math.isclose(loss, self._last_point.value, rel_tol=UNCHANGED_LOSS_TOLERANCE)
        return not (has_same_weights and has_same_loss)

    def _start_method(self) -> DescentIterator:
        """Return an iterator over the method's iterates, starting from the current weights."""
        objective = self.objective
        if self.method == "lm":
            problem = Problem(objective.value_and_grad, objective.compute_gauss_newton)
            start = evaluate_initial_point(problem, self.weights)
            return run_levenberg_marquardt(problem, start, self.damping_history)
        problem = Problem(objective.value_and_grad, objective.compute_hessian)
        return run_descent(self.method, problem, evaluate_initial_point(problem, self.weights))
