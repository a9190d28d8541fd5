"""Pruning: the removal of the weights that affect the error least."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .data import Array, as_dataset, validate_integer
from .losses import Loss, check_targets, cross_entropy, mse
from .models.columns import check_columns
from .models.module import Module, get_all_leaves, get_fit_record, get_trainable_parameters
from .optim.descent import validate_matrix_size
from .optim.directions import decompose_positive_definite
from .penalties import Penalty, check_penalty
from .training.inference import compute_first_outputs
from .training.labels import preserve_threshold
from .training.monitors import ProgressBar
from .training.objective import DispatcherPool, Objective
from .training.rows import get_weights, set_weights

HESSIAN_REGULARIZATION = 1e-8  # added to the diagonal of the scaled Hessian
MIN_HESSIAN_SCALE = 1e-50  # for a weight with no effect, whose diagonal element is 0
MAX_DIRECT_INVERSE_SIZE = 64
ROUND_SIZE_DIVISOR = 50  # each Hessian is reused to remove 2% of the weights, and at least one
PASSES_PER_REMOVAL = 4  # an estimate of the passes over the data, for the decision to compile

_NAN_MESSAGE = "cannot prune: a weight or a derivative is nan"


class Pruned(NamedTuple):
    """A removed weight: its path in the model, its saliency, and the error after its removal."""

    name: str
    saliency: float
    error: float


def prune(
    model: Module,
    X: ArrayLike,
    y: ArrayLike,
    method: str = "obs",
    keep: int | None = None,
    penalty: Penalty | None = None,
    progress: bool = True,
) -> list[Pruned]:
    """Zero and freeze the least salient parameters of `model`, one at a time, until `keep` remain.

    The saliency of a weight w depends on `method`, and on the Hessian H of the error on `X` and `y`
    plus `penalty`, which defaults to that of the last `fit`:

    - "magnitude": |w|.
    - "obd", Optimal Brain Damage: Hww·w²/2, the increase in error that the diagonal predicts.
    - "obs", Optimal Brain Surgeon: w²/(2·[H⁻¹]ww), the predicted increase after the other weights
      are adjusted to compensate, which this method does.

    Return a record of each removal. If an exception is raised, `model` is unchanged.

    >>> from nn import MLP, datasets
    >>> model = MLP(2, [4, 1], seed=0)
    >>> len(prune(model, *datasets.xor(), method="magnitude", keep=9)), len(model.parameters())
    (8, 9)
    """
    if not isinstance(method, str) or method not in _PRUNER_TYPES:
        raise ValueError(f"prune: unknown method {method!r}: use one of {', '.join(_PRUNER_TYPES)}")
    check_penalty(penalty)
    check_columns(model, X)
    dataset = as_dataset(X, y)
    loss = _select_loss(method, compute_first_outputs(model, dataset.X).shape, dataset.y)
    parameters = get_trainable_parameters(model)
    keep = validate_integer(keep, "keep", minimum=0)
    if keep > len(parameters):
        raise ValueError(
            f"prune: keep must be at most the model's {len(parameters)} parameters, got {keep}"
        )
    if method == "obs":
        validate_matrix_size(method, len(parameters), "'obd' or 'magnitude', which need none")
    if not penalty and (fitted := get_fit_record(model)):
        penalty = fitted.penalty

    removal_count = len(parameters) - keep
    pass_count = PASSES_PER_REMOVAL * removal_count
    objective = Objective(model, parameters, dataset, loss, penalty, DispatcherPool(), pass_count)
    paths = get_all_leaves(model)
    original_weights = get_weights(parameters)
    weights = original_weights.copy()
    removals, errors = {}, []
    progress_bar = ProgressBar(removal_count if progress else None, unit="weight")
    try:
        for index, saliency in _iter_removals(_PRUNER_TYPES[method], objective, weights, keep):
            errors.append(objective.compute_loss(weights))
            removals[parameters[index]] = Pruned(paths[parameters[index]], saliency, errors[-1])
            progress_bar.show_losses(errors)
    finally:
        progress_bar.close()
        # Evaluating the objective may write to the model, which an exception must leave unchanged.
        set_weights(parameters, original_weights)
    with preserve_threshold(model):
        model.freeze(*removals)
        set_weights(parameters, weights)
    return list(removals.values())


def _select_loss(method: str, output_shape: tuple[int, ...], y: Array) -> Loss:
    """Return the loss to report: `cross_entropy` if `y` has class numbers, and otherwise `mse`.

    Raise ValueError if `y` does not match `output_shape`, or if the output is a sequence and
    `method` is not "magnitude".
    """
    is_sequence = len(output_shape) > 1
    if is_sequence and method != "magnitude":
        raise ValueError(
            f"prune: method {method!r} needs a squared error, which is undefined for a sequence: "
            "use 'magnitude'"
        )
    has_class_numbers = is_sequence or (output_shape[0] > 1 and y.shape[1] == 1)
    loss = cross_entropy if has_class_numbers else mse
    check_targets(loss, y, output_shape, "y")
    return loss


class _MagnitudePruner:
    """One round of removals by magnitude. Subclasses compute their Hessian once per round.

    The round modifies `weights` in place, at the `active_indices`. Its other arrays have one
    element for each active index.
    """

    def __init__(self, objective: Objective, weights: Array, active_indices: Array) -> None:
        self.weights = weights
        self.active_indices = active_indices
        self.is_remaining = np.ones(len(active_indices), bool)

    def compute_saliencies(self) -> Array:
        return abs(self.weights[self.active_indices])

    def remove_weight(self, position: int) -> None:
        """Set the weight at `active_indices[position]` to 0."""
        self.weights[self.active_indices[position]] = 0.0
        self.is_remaining[position] = False


class _BrainDamagePruner(_MagnitudePruner):
    """One round of Optimal Brain Damage."""

    def __init__(self, objective: Objective, weights: Array, active_indices: Array) -> None:
        super().__init__(objective, weights, active_indices)
        self.hessian_diagonal = objective.compute_gauss_newton(
            weights, active_indices, diagonal=True
        )

    def compute_saliencies(self) -> Array:
        return self.hessian_diagonal * self.weights[self.active_indices] ** 2 / 2


class _BrainSurgeonPruner(_MagnitudePruner):
    """One round of Optimal Brain Surgeon.

    The inverse Hessian is `factor.T @ factor - downdates.T @ downdates`. Each removal appends a row
    to `downdates`, which is faster than subtracting an outer product from the full matrix.
    """

    def __init__(self, objective: Objective, weights: Array, active_indices: Array) -> None:
        super().__init__(objective, weights, active_indices)
        self.factor = _factor_inverse(objective.compute_gauss_newton(weights, active_indices))
        self.downdates = np.empty((0, len(active_indices)))
        self.inverse_diagonal = np.einsum("ij,ij->j", self.factor, self.factor)

    def compute_saliencies(self) -> Array:
        divisors = np.where(self.is_remaining, self.inverse_diagonal, 1.0)  # avoids 0 / 0
        return self.weights[self.active_indices] ** 2 / (2 * divisors)

    def remove_weight(self, position: int) -> None:
        """Adjust the other weights to compensate for the weight at `position`, and zero it."""
        factor, downdates = self.factor, self.downdates
        column = factor[:, position] @ factor - downdates[:, position] @ downdates
        column *= self.is_remaining
        weight = self.weights[self.active_indices[position]]
        self.weights[self.active_indices] -= weight * column / column[position]
        self.downdates = np.vstack([downdates, column / np.sqrt(column[position])])
        self.inverse_diagonal -= self.downdates[-1] ** 2
        super().remove_weight(position)


_PRUNER_TYPES = {
    "magnitude": _MagnitudePruner,
    "obd": _BrainDamagePruner,
    "obs": _BrainSurgeonPruner,
}


def _iter_removals(
    pruner_type: type[_MagnitudePruner], objective: Objective, weights: Array, keep: int
) -> Iterator[tuple[int, float]]:
    """Zero all but `keep` of `weights` in place, and yield each removal's index and saliency.

    Each round uses a new instance of `pruner_type` on `objective`.
    """
    active_indices = np.arange(len(weights))
    while len(active_indices) > keep:
        pruner = pruner_type(objective, weights, active_indices)
        round_size = max(len(active_indices) // ROUND_SIZE_DIVISOR, 1)
        for _ in range(min(round_size, len(active_indices) - keep)):
            saliencies = pruner.compute_saliencies()
            if np.isnan(saliencies).any():
                raise FloatingPointError(_NAN_MESSAGE)
            candidates = np.flatnonzero(pruner.is_remaining)
            position = int(candidates[saliencies[candidates].argmin()])
            pruner.remove_weight(position)
            yield int(active_indices[position]), float(saliencies[position])
        active_indices = active_indices[pruner.is_remaining]


def _factor_inverse(hessian: Array) -> Array:
    """Return F such that F.T @ F is the inverse of `hessian`, regularized in case it is singular.

    Only the inverse's diagonal and a few columns are needed, which F provides at a lower cost.
    """
    if not np.isfinite(hessian).all():
        raise FloatingPointError(_NAN_MESSAGE)
    scale = np.fmax(np.sqrt(abs(hessian.diagonal())), MIN_HESSIAN_SCALE)
    scaled_hessian = hessian / scale / scale[:, None]
    scaled_hessian[np.diag_indices_from(scaled_hessian)] += HESSIAN_REGULARIZATION
    try:
        return _invert_lower_triangular(np.linalg.cholesky(scaled_hessian)) / scale
    except np.linalg.LinAlgError:  # a penalty has negative curvature, so use |eigenvalues|
        eigenvalues, eigenvectors = decompose_positive_definite(scaled_hessian)
        return (eigenvectors / np.sqrt(eigenvalues)).T / scale


def _invert_lower_triangular(matrix: Array) -> Array:
    """Invert the lower triangular `matrix` in place by block recursion, and return it.

    NumPy's `inv` does not exploit the triangular structure.
    """
    if len(matrix) <= MAX_DIRECT_INVERSE_SIZE:
        matrix[:] = np.linalg.inv(matrix)
        return matrix
    middle = len(matrix) // 2
    top_left = _invert_lower_triangular(matrix[:middle, :middle])
    bottom_right = _invert_lower_triangular(matrix[middle:, middle:])
    matrix[middle:, :middle] = -(bottom_right @ matrix[middle:, :middle] @ top_left)
    return matrix
