"""The estimators' training procedure: Adam, with a weight decay chosen by cross-validation."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from autograd_core import Value

from ..data import Array, Dataset, find_varying_columns, normalize_sample_weight, validate_integer
from ..losses import Loss
from ..models.module import Module
from ..optim.optimizers import Adam
from ..penalties import weight_decay
from .fitting import fit_dataset
from .history import History
from .minibatch import MinibatchTrainer
from .objective import DispatcherPool, Objective
from .options import FitOptions
from .rows import set_weights

# The candidates for weight decay × row count, in ascending order. The penalty acts as a prior on
# the weights, so its coefficient decreases as the dataset grows.
PRIOR_STRENGTHS = (0.03, 0.3, 1.5, 7.0, 30.0)

FOLD_COUNT = 5
SUFFICIENT_VALIDATION_ROWS = 300  # no further fold is evaluated once this many have been held out
MIN_ROWS_TO_CROSS_VALIDATE = 20

MAX_BATCH_SIZE = 128
INITIAL_LR = 0.03

# The minimum length of a cross-validation trial. The final run is longer by a factor.
MIN_TRIAL_EPOCHS = 15
MIN_TRIAL_STEPS = 120
FINAL_RUN_FACTOR = 2

# Without overfitting, the final run is extended toward this many steps, by at most this factor.
EXTENDED_RUN_STEPS = 2000
MAX_EXTENSION_FACTOR = 5

MAX_REPEATED_ROWS = 10_000


@dataclass(frozen=True)
class LinearSchedule:
    """A learning rate that decreases linearly from `INITIAL_LR` to 0 over `step_count` steps."""

    step_count: int

    def __call__(self, step: int) -> float:
        return INITIAL_LR * (1 - step / self.step_count)


def apply_integer_weights(data: Dataset) -> Dataset:
    """Return `data` with each row repeated `sample_weight` times, if all weights are integers.

    Other weights, and integers whose sum exceeds `MAX_REPEATED_ROWS`, remain relative weights.
    """
    counts = data.sample_weight
    if counts is None or (counts % 1).any():
        return data
    # The maximum is tested first, because the sum could overflow.
    if counts.max() > MAX_REPEATED_ROWS or counts.sum() > max(MAX_REPEATED_ROWS, len(counts)):
        return data
    rows = np.repeat(np.arange(len(counts)), counts[:, 0].astype(int))
    return Dataset(data.X[rows], data.y[rows])


def sort_rows(data: Dataset) -> Dataset:
    """Return the rows of `data` in a canonical order, independent of row order and column units.

    Training then gives the same result for any order of the rows. The sort key is a random
    projection, which is faster to sort than entire rows.
    """
    rng = np.random.default_rng(0)
    sort_keys = np.zeros(len(data.X))
    for table in data.tables:
        ranges = np.where(find_varying_columns(table), np.ptp(table, axis=0), np.inf)
        normalized_table = (table - table.min(axis=0)) / ranges
        sort_keys += normalized_table @ rng.normal(size=table.shape[1])
    return data.select_rows(np.argsort(sort_keys))


def train_with_defaults(
    model: Module, data: Dataset, loss: Loss, decay: float | None, epochs: int | None, seed: int
) -> tuple[float, History]:
    """Fit `model` to standardized `data` with `loss`, and return the weight decay and history.

    A `decay` or `epochs` of None is chosen from the data, and an invalid value raises ValueError.
    `seed` determines the folds and the batch order.
    """
    if not (decay is None or (isinstance(decay, Real) and 0 <= decay < np.inf)):
        raise ValueError(
            "decay must be a finite number >= 0, or None to choose it by cross-validation, "
            f"got {decay!r}"
        )
    row_count = len(data.X)
    steps_per_epoch = _count_batches(row_count)
    if epochs is None:
        epoch_count = FINAL_RUN_FACTOR * max(MIN_TRIAL_EPOCHS, MIN_TRIAL_STEPS // steps_per_epoch)
    else:
        epoch_count = validate_integer(epochs, "epochs")

    if decay is None:
        strength = weakest_strength = PRIOR_STRENGTHS[0]
        if row_count >= MIN_ROWS_TO_CROSS_VALIDATE:
            trial_epochs = math.ceil(epoch_count / FINAL_RUN_FACTOR)
            strength = _select_prior_strength(model, data, loss, trial_epochs, seed)
        if strength == weakest_strength and epochs is None:  # there is no sign of overfitting
            extended_count = max(EXTENDED_RUN_STEPS // steps_per_epoch, epoch_count)
            epoch_count = min(extended_count, MAX_EXTENSION_FACTOR * epoch_count)
        decay = strength / row_count

    options = FitOptions(
        loss=loss,
        lr=LinearSchedule(epoch_count * steps_per_epoch),
        epochs=epoch_count,
        batch_size=_get_batch_size(row_count),
        penalty=weight_decay(decay),
        seed=seed,
        progress=False,
    )
    return decay, fit_dataset(model, data, options)


def _select_prior_strength(
    model: Module, data: Dataset, loss: Loss, epoch_count: int, seed: int
) -> float:
    """Return the element of `PRIOR_STRENGTHS` with the lowest cross-validation `loss` on `data`.

    Each trial runs `epoch_count` epochs, and `seed` determines the folds and the batch order.
    `model` retains the weights from the selected strength's last trial, as a warm start.
    """
    if data.sample_weight is not None:
        data = data._replace(sample_weight=normalize_sample_weight(data.sample_weight))
    row_count = len(data.X)
    rng = np.random.default_rng(seed)
    # Taking every fifth row in order of the target stratifies the folds.
    row_order = rng.permutation(row_count)
    row_order = row_order[np.argsort(data.y[row_order, 0], kind="stable")]
    is_validation = np.arange(row_count) % FOLD_COUNT == FOLD_COUNT // 2

    def split_fold(fold: int) -> tuple[Dataset, Dataset]:
        rows = np.roll(row_order, fold)
        return data.select_rows(rows[~is_validation]), data.select_rows(rows[is_validation])

    trials = _TrialRunner(model, *split_fold(0), loss, epoch_count, rng)
    fold_count = min(math.ceil(SUFFICIENT_VALIDATION_ROWS / is_validation.sum()), FOLD_COUNT)
    total_losses = dict.fromkeys(PRIOR_STRENGTHS, 0.0)
    trained_weights: dict[float, Array] = {}
    for fold in range(fold_count):
        trials.load_fold(*split_fold(fold))
        for strength in total_losses:
            validation_loss, trained_weights[strength] = trials.run_trial(strength / row_count)
            total_losses[strength] += validation_loss
        # Later folds evaluate only the strength with the lowest total loss, and its neighbors.
        best_strength = min(total_losses, key=total_losses.__getitem__)
        best_index = PRIOR_STRENGTHS.index(best_strength)
        total_losses = {
            strength: total_loss
            for strength, total_loss in total_losses.items()
            if abs(PRIOR_STRENGTHS.index(strength) - best_index) <= 1
        }
    set_weights(trials.params, trained_weights[best_strength])
    return best_strength


class _TrialRunner:
    """A trainer for cross-validation trials that all start from the model's current weights.

    A trial is equivalent to a call of `fit`, but all trials share one trace and its kernels.
    """

    def __init__(
        self,
        model: Module,
        training_data: Dataset,
        validation_data: Dataset,
        loss: Loss,
        epoch_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.params = params = model.parameters()
        self._epoch_count = epoch_count
        # A Value is an input of the compiled code, so changing it needs no new trace.
        self._decay = Value(0.0)
        penalty = weight_decay(self._decay)
        dispatchers = DispatcherPool()
        evaluation_count = epoch_count * len(PRIOR_STRENGTHS)
        training_objective = Objective(
            model, params, training_data, loss, penalty, dispatchers, evaluation_count
        )
        self._validation_objective = Objective(
            model, params, validation_data, loss, None, dispatchers, evaluation_count
        )
        row_count = training_objective.row_count
        optimizer = Adam(params, LinearSchedule(epoch_count * _count_batches(row_count)))
        self._trainer = MinibatchTrainer(
            training_objective, optimizer, _get_batch_size(row_count), rng
        )
        self._initial_state = self._trainer.runner.state.copy()

    def load_fold(self, training_data: Dataset, validation_data: Dataset) -> None:
        """Copy `training_data` and `validation_data` into the tables that the kernels read."""
        buffers = self._trainer.objective.data.tables + self._validation_objective.data.tables
        tables = training_data.tables + validation_data.tables
        for buffer, table in zip(buffers, tables, strict=True):
            buffer[:] = table

    def run_trial(self, decay: float) -> tuple[float, Array]:
        """Train with the weight decay `decay`, and return the validation loss and the weights."""
        trainer = self._trainer
        self._decay.data = decay
        trainer.runner.state[:] = self._initial_state
        trainer.optimizer.steps = 0
        trainer.run_epochs(self._epoch_count)
        return self._validation_objective.compute_loss(trainer.weights), trainer.weights.copy()


def _count_batches(row_count: int) -> int:
    return math.ceil(row_count / MAX_BATCH_SIZE)


def _get_batch_size(row_count: int) -> int:
    """Return the batch size, at most `MAX_BATCH_SIZE`, that splits `row_count` most evenly."""
    return math.ceil(row_count / _count_batches(row_count))
