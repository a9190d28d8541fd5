"""A test of whether training has reached a local minimum.

A loss that has stopped decreasing does not prove convergence. With a year as an input, the
curvature differs between directions by a factor of 1e11, and the loss appears constant far from
its minimum. The gradient norm and the step size depend on the units of the data, so this test
uses neither. It searches for weights with a lower loss.
"""

from contextlib import AbstractContextManager
from functools import cached_property
from itertools import product
from typing import Protocol

import numpy as np

from ..data import Array, Dataset, find_varying_columns
from ..losses import Loss
from ..models.module import Module
from ..optim.line_search import Point, can_decrease_by
from ..penalties import Penalty
from .scaling import diagnose_scaling

# The natural gradient is estimated from the gradients on shards, disjoint subsets of the rows.
MIN_SHARD_COUNT = 4
MAX_SHARD_COUNT = 64
MAX_GRADIENT_ENTRIES = 2**23  # in all the shards' gradients together, to limit memory

PERMUTATION_COUNT = 4  # of the targets, for the baseline loss

# Fractions of the loss without the penalty.
UNDERFIT_IMPROVEMENT_FRACTION = 0.25  # a model that improves less on the baseline is underfit
INACTIVE_WEIGHT_FRACTION = 1e-4  # a weight with a smaller effect on the loss is inactive

# Floors for the tolerance, which would otherwise be 0 where the loss is 0.
MIN_TOLERANCE_OF_IMPROVEMENT = 1e-9
MIN_TOLERANCE_OF_INITIAL_LOSS = 1e-12

# Weights are far from a minimum if one step reduces the loss by the sum of these two fractions.
LARGE_DECREASE_OF_LOSS = 0.1
LARGE_DECREASE_OF_IMPROVEMENT = 0.002

MIN_STALLED_INACTIVE_SHARE = 0.5  # of the weights
MAX_CANCELLATION_RATIO = 1e-3  # of a gradient component to its norm over the shards


class DatasetObjective(Protocol):
    """The part of a training objective that `ConvergenceCheck` uses."""

    model: Module
    data: Dataset
    loss: Loss
    penalty: Penalty | None
    loss_scale: float  # the factor from the sum of the rows' losses to the reported loss

    def value_and_grad(self, weights: Array) -> tuple[float, Array]:
        """Return the loss plus the penalty at `weights`, and its gradient."""

    def sum_row_losses(self, weights: Array, data: Dataset) -> tuple[float, Array]:
        """Return the sum of the losses of the rows of `data` at `weights`, and its gradient."""

    def isolate_side_effects(self) -> AbstractContextManager[object]:
        """Return a context in which evaluating the objective leaves the model's state unchanged."""


class ConvergenceCheck:
    """A test of whether `weights` is a local minimum of `objective`.

    A relative decrease of the loss of at most `relative_tolerance` is ignored.
    """

    def __init__(
        self, objective: DatasetObjective, weights: Array, relative_tolerance: float
    ) -> None:
        self.objective = objective
        self.weights = weights.copy()
        self.relative_tolerance = relative_tolerance
        with objective.isolate_side_effects():
            self.point = self._evaluate_objective(self.weights)
            baseline_loss = self._compute_baseline_loss()
            loss_sum, _ = objective.sum_row_losses(self.weights, objective.data)
        self.data_loss = loss_sum * objective.loss_scale  # without the penalty
        self.improvement = np.nan_to_num(baseline_loss - self.data_loss)  # over the baseline

    def is_underfit(self) -> bool:
        """Return whether the loss is close to the baseline loss, which has permuted targets.

        The maximum improvement is `UNDERFIT_IMPROVEMENT_FRACTION` of the loss. The result is False
        if the targets are constant.
        """
        if not self._has_varying_targets():
            return False
        return bool(self.improvement <= UNDERFIT_IMPROVEMENT_FRACTION * abs(self.data_loss))

    def is_far_from_minimum(self) -> bool:
        """Return whether one step can reduce the loss by more than `LARGE_DECREASE_OF_LOSS`.

        That limit is a fraction of the loss, to which the fraction `LARGE_DECREASE_OF_IMPROVEMENT`
        of the improvement over the baseline is added.
        """
        return self._can_reduce_loss(
            LARGE_DECREASE_OF_LOSS * abs(self.point.value)
            + LARGE_DECREASE_OF_IMPROVEMENT * abs(self.improvement)
        )

    def get_status(self, has_method_stalled: bool, initial_loss: float) -> str | None:
        """Return "converged" or "stalled", or None if the loss can still be reduced.

        `has_method_stalled` indicates that a full-batch method found no step that reduces the loss,
        as happens at a non-differentiable point. `initial_loss` scales the minimum tolerance if the
        targets are constant.
        """
        tolerance = self.relative_tolerance * abs(self.point.value)
        tolerance += MIN_TOLERANCE_OF_IMPROVEMENT * abs(self.improvement)
        if not self._has_varying_targets():  # the improvement is 0, so it provides no scale
            tolerance += MIN_TOLERANCE_OF_INITIAL_LOSS * abs(initial_loss)
        if self._can_reduce_loss(tolerance):
            return None
        if self._is_on_plateau():
            return "stalled"
        # At a smooth minimum the shards' gradients cancel. If the loss is 0, they are only
        # rounding error, and need not cancel.
        max_gradient = MAX_CANCELLATION_RATIO * self._gradient_norms
        gradients_cancel = (abs(self.point.gradient) <= max_gradient).all()
        is_stationary = gradients_cancel or abs(self.point.value) <= tolerance
        return "stalled" if has_method_stalled and not is_stationary else "converged"

    def _is_on_plateau(self) -> bool:
        """Return whether the model is underfit because most neurons are dead or saturated."""
        objective = self.objective
        # A penalty may correctly deactivate weights, unless bad scaling inflates the penalty.
        if objective.penalty and not diagnose_scaling(
            objective.model, objective.data, objective.loss
        ):
            return False
        sensitivities = self._gradient_norms * np.maximum(abs(self.weights), 1)
        is_inactive = sensitivities <= INACTIVE_WEIGHT_FRACTION * abs(self.data_loss)
        return self.is_underfit() and bool(is_inactive.mean() >= MIN_STALLED_INACTIVE_SHARE)

    def _can_reduce_loss(self, min_decrease: float) -> bool:
        """Return whether a natural gradient step reduces the loss by more than `min_decrease`.

        That step reduces each shard's loss equally, so it does not depend on the units. With more
        weights than shards it is underdetermined, but still avoids directions of high curvature.
        """
        gradients, norms = self._shard_gradients, self._gradient_norms
        jacobians = [gradients]
        if self.objective.penalty:
            # Divide the penalty's gradient among the shards, except for inactive weights.
            penalty_share = (self.point.gradient - gradients.sum(axis=0)) / len(gradients)
            jacobians.append(gradients + penalty_share * (norms > abs(penalty_share)))
        if not np.isfinite(np.stack(jacobians)).all():
            return False

        # The minimum-norm solution depends on the scale of each weight, so two scales are tried.
        weight_scales = (np.where(norms > 0, norms, 1.0), 1.0)
        loss_changes = -np.ones(len(gradients))
        with self.objective.isolate_side_effects():
            for jacobian, scale in product(jacobians, weight_scales):
                direction = np.linalg.lstsq(jacobian / scale, loss_changes)[0] / scale
                if can_decrease_by(min_decrease, self._evaluate_objective, self.point, direction):
                    return True
        return False

    def _evaluate_objective(self, weights: Array) -> Point:
        return Point(weights, *self.objective.value_and_grad(weights))

    def _compute_baseline_loss(self) -> float:
        """Return the mean loss with the targets permuted, so that they do not depend on X."""
        data, rng = self.objective.data, np.random.default_rng(0)
        loss_sums = []
        for _ in range(PERMUTATION_COUNT):
            permuted_data = data._replace(y=rng.permutation(data.y))
            loss_sum, _ = self.objective.sum_row_losses(self.weights, permuted_data)
            loss_sums.append(loss_sum)
        return float(np.mean(loss_sums)) * self.objective.loss_scale

    def _has_varying_targets(self) -> bool:
        return bool(find_varying_columns(self.objective.data.y).any())

    @cached_property
    def _shard_gradients(self) -> Array:
        """The gradient of the loss without the penalty, with one row for each shard."""
        objective, data = self.objective, self.objective.data
        max_shards_in_memory = max(MAX_GRADIENT_ENTRIES // len(self.weights), MIN_SHARD_COUNT)
        shard_count = min(len(data.X), MAX_SHARD_COUNT, max_shards_in_memory)
        split_tables = [np.array_split(table, shard_count) for table in data.tables]
        shards = map(Dataset, *split_tables, strict=True)
        with objective.isolate_side_effects():
            gradients = [objective.sum_row_losses(self.weights, shard)[1] for shard in shards]
        return objective.loss_scale * np.array(gradients)

    @cached_property
    def _gradient_norms(self) -> Array:
        """The Euclidean norm over the shards of each weight's gradient."""
        return np.hypot.reduce(self._shard_gradients, axis=0, initial=0.0)
