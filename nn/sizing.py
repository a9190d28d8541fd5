"""The search for the number of hidden neurons that a regression problem needs."""

import random
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .data import (
    ColumnNames,
    Dataset,
    as_dataset,
    as_table,
    convert_validation_data,
    get_column_names,
    validate_integer,
)
from .losses import check_targets, mse
from .models.layers import MLP
from .models.preprocessing import Standardize, fold_input_scaler, fold_target_scaler
from .training.fitting import fit
from .training.labels import infer_fitted, record_checksums, record_fit

RUNS_PER_SIZE = 2  # a single run may end in a poor local minimum
MAX_TRIALS_PER_SIZE = 3
GROWTH_DIVISOR = 8  # a layer grows by one neuron, plus one for each 8 that it has

# Levenberg-Marquardt trains a network up to this size, and conjugate gradients a larger one.
MAX_LM_PARAMETERS = 500
EPOCHS_BY_METHOD = {"lm": 100, "cg": 1000}


class Trial(NamedTuple):
    """One evaluated size: the number of `hidden` neurons, and the mean squared errors.

    `action` is the decision that followed: "grow", "shrink", "done" or "give up".
    """

    hidden: int
    error: float
    validation_error: float
    action: str


class _SizeCandidate(NamedTuple):
    """A trained model, with its mean squared errors on the training and validation sets."""

    model: MLP
    training_error: float
    validation_error: float

    @property
    def max_error(self) -> float:
        return max(self.training_error, self.validation_error)


def autosize(
    X: ArrayLike,
    y: ArrayLike,
    validation: tuple[ArrayLike, ArrayLike],
    target_error: float,
    seed: int | None = None,
    max_hidden: int = 32,
) -> tuple[MLP, list[Trial]]:
    """Return an `MLP` with one tanh layer that fits `X` and `y`, and a log of the evaluated sizes.

    The layer grows while the training mse is above `target_error`, and shrinks while only the mse
    on `validation` is. If it would exceed `max_hidden` neurons, or repeat a size that has had three
    trials, the search warns and returns the model with the lowest max(training, validation) mse.

    >>> x = np.linspace(-1, 1, 20)
    >>> model, log = autosize(x, np.tanh(x), (x, np.tanh(x)), target_error=0.01, seed=0)
    >>> log[-1].hidden, log[-1].action
    (1, 'done')
    """
    if not target_error > 0:
        raise ValueError(f"autosize: target_error must be above 0, got {target_error!r}")
    max_hidden = validate_integer(max_hidden, "max_hidden")
    generator = None if seed is None else random.Random(validate_integer(seed, "seed", minimum=0))
    input_scaler = Standardize().fit(X)
    target_scaler = Standardize().fit(as_table(y, "y"))
    training_set = as_dataset(X, y)
    column_names = ColumnNames(get_column_names(X), get_column_names(y))
    validation_set = convert_validation_data(validation, column_names, training_set.X.shape[1])
    check_targets(mse, validation_set.y, (target_scaler.nin,), "validation y")
    scaled_X = input_scaler.transform(training_set.X)
    scaled_y = target_scaler.transform(training_set.y)

    def train_candidate(hidden_size: int) -> _SizeCandidate:
        """Return a candidate with `hidden_size` neurons, trained on the scaled data.

        The scalers are folded into its weights, so the model uses the data's original units.
        """
        layer_sizes = [hidden_size, target_scaler.nin]
        model = MLP(input_scaler.nin, layer_sizes, activation="tanh", seed=generator)
        method = "lm" if len(model.parameters()) <= MAX_LM_PARAMETERS else "cg"
        epoch_count = EPOCHS_BY_METHOD[method]
        fit(model, scaled_X, scaled_y, optimizer=method, epochs=epoch_count, progress=False)
        fold_input_scaler(model.layers[0], input_scaler)
        fold_target_scaler(model.layers[-1], target_scaler)
        return _SizeCandidate(
            model, _compute_mse(model, training_set), _compute_mse(model, validation_set)
        )

    best_candidate, log = _search_sizes(train_candidate, target_error, max_hidden)
    fitted = replace(infer_fitted(training_set.y, mse), columns=column_names.X)
    record_fit(best_candidate.model, fitted)
    record_checksums([best_candidate.model])
    if best_candidate.max_error > target_error:
        warnings.warn(
            f"autosize: no size reached target_error={target_error:g}; "
            f"the best model's error is {best_candidate.max_error:.3g}",
            stacklevel=2,
        )
    return best_candidate.model, log


def _search_sizes(
    train_candidate: Callable[[int], _SizeCandidate], target_error: float, max_hidden: int
) -> tuple[_SizeCandidate, list[Trial]]:
    """Return the candidate with the lowest `max_error`, and a log of the evaluated sizes.

    Starting from one neuron, the search calls `train_candidate` on sizes up to `max_hidden`, until
    both errors are at most `target_error` or no permitted size remains.
    """
    candidates: list[_SizeCandidate] = []
    log: list[Trial] = []
    trial_counts = Counter[int]()
    hidden_size = 1
    while True:
        candidate = _select_lowest_error(
            [train_candidate(hidden_size) for _ in range(RUNS_PER_SIZE)]
        )
        candidates.append(candidate)
        trial_counts[hidden_size] += 1
        if candidate.training_error > target_error:
            next_size = min(hidden_size + 1 + hidden_size // GROWTH_DIVISOR, max_hidden)
        else:
            next_size = hidden_size - 1

        if candidate.max_error <= target_error:
            action = "done"
        elif next_size in (0, hidden_size) or trial_counts[next_size] >= MAX_TRIALS_PER_SIZE:
            action = "give up"
        else:
            action = "grow" if next_size > hidden_size else "shrink"
        log.append(Trial(hidden_size, candidate.training_error, candidate.validation_error, action))
        if action in ("done", "give up"):
            return _select_lowest_error(candidates), log
        hidden_size = next_size


def _select_lowest_error(candidates: list[_SizeCandidate]) -> _SizeCandidate:
    return min(candidates, key=lambda candidate: candidate.max_error)


def _compute_mse(model: MLP, dataset: Dataset) -> float:
    """Return the mean squared error of `model` on `dataset`, weighted by its sample weights."""
    X, y, sample_weight = dataset
    row_errors = np.mean((model.predict(X).reshape(y.shape) - y) ** 2, axis=1, keepdims=True)
    return float(np.average(row_errors, weights=sample_weight))
