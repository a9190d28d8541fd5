"""Training with an `Optimizer`. One epoch takes one step on each batch of the rows."""

from typing import NamedTuple

import numpy as np

from autograd_core.compiler import Batches

from ..data import Array
from ..losses import sse
from ..optim.optimizers import Optimizer
from .objective import Objective
from .steps import (
    LOSS_FACTOR_COLUMN,
    LR_COLUMN,
    PENALTY_FACTOR_COLUMN,
    SCHEDULE_WIDTH,
    STEP_COLUMN,
    StepRunner,
)

PLATEAU_WINDOW = 100  # epochs between tests for a plateau
PLATEAU_TOLERANCE = 1e-5  # the maximum relative change of the loss over a window
INITIAL_LOSS_TOLERANCE = 1e-12  # a floor for that change, relative to the initial loss

FULL_BATCH_TOLERANCE = 1e-4
MINIBATCH_TOLERANCE = 0.02  # larger, because gradient noise prevents exact convergence


class _Checkpoint(NamedTuple):
    """An epoch's loss, and the steps that reproduce the weights at its start.

    The compiled loop does not stop after each epoch to copy the weights. They are recovered by
    replaying `schedule` on `batches` from `initial_state`.
    """

    loss: float
    epoch: int
    initial_state: Array
    schedule: Array
    batches: Batches | None


class MinibatchTrainer:
    """A `Trainer` that runs `optimizer` on batches of `batch_size` rows, shuffled by `rng`.

    With `track_best`, it can recover the epoch with the lowest loss. `completed_epochs` is the
    number of epochs that an earlier trainer has run.
    """

    termination_status = ""  # an optimizer never terminates by itself

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        batch_size: int,
        rng: np.random.Generator | None,
        track_best: bool = False,
        completed_epochs: int = 0,
    ) -> None:
        self.objective = objective
        self.optimizer = optimizer
        self.rng = rng
        self.track_best = track_best
        self.completed_epochs = completed_epochs
        self._best_checkpoint: _Checkpoint | None = None

        row_count = objective.row_count
        self.is_shuffled = batch_size < row_count
        self.relative_tolerance = MINIBATCH_TOLERANCE if self.is_shuffled else FULL_BATCH_TOLERANCE
        self._batch_sizes = np.diff(np.r_[0:row_count:batch_size, row_count])
        self._batch_fractions = self._batch_sizes / row_count

        expected_steps = objective.expected_evaluations * len(self._batch_sizes)
        self.runner = StepRunner(objective, optimizer, batch_size, expected_steps)
        self.weights = self.runner.weights

    def run_epochs(self, epoch_count: int) -> list[float]:
        """Train for up to `epoch_count` epochs, and return the loss of each epoch.

        Each batch contributes its loss before its update.
        """
        if self.track_best and not self.runner.is_objective_traced():
            epoch_count = 1  # eager code may have side effects, so its steps cannot be replayed
        steps_per_epoch = len(self._batch_sizes)
        schedule = self._create_schedule(epoch_count)
        batches = self._shuffle_batches(epoch_count)
        initial_state = self.runner.state.copy() if self.track_best else None

        step_losses = np.full((2, len(schedule)), np.inf)
        try:
            self.runner.run_steps(schedule, step_losses, batches)
        finally:  # the lowest loss may immediately precede a divergence
            loss_sums, penalties = step_losses.reshape(2, epoch_count, steps_per_epoch)
            epoch_losses = loss_sums.sum(axis=1) * self.objective.loss_scale
            epoch_losses += (penalties * self._batch_fractions).sum(axis=1)
            if initial_state is not None:
                self._update_best_checkpoint(epoch_losses, initial_state, schedule, batches)
        self.completed_epochs += epoch_count
        return epoch_losses.tolist()

    def _create_schedule(self, epoch_count: int) -> Array:
        """Return the schedule, in the format of `StepRunner`, for the next `epoch_count` epochs."""
        optimizer, steps_per_epoch = self.optimizer, len(self._batch_sizes)
        steps = range(optimizer.steps, optimizer.steps + epoch_count * steps_per_epoch)
        schedule = np.empty((len(steps), SCHEDULE_WIDTH))
        schedule[:, STEP_COLUMN] = np.arange(steps.start, steps.stop)
        if callable(optimizer.lr):
            schedule[:, LR_COLUMN] = [optimizer.get_learning_rate(step) for step in steps]
        else:
            schedule[:, LR_COLUMN] = optimizer.get_learning_rate(steps.start)

        by_epoch = schedule.reshape(epoch_count, steps_per_epoch, SCHEDULE_WIDTH)
        if self.objective.loss is sse:  # the batches' objectives add up to the full objective
            by_epoch[:, :, LOSS_FACTOR_COLUMN] = 1.0
            by_epoch[:, :, PENALTY_FACTOR_COLUMN] = self._batch_fractions
        else:  # each batch's objective is an estimate of the full objective
            by_epoch[:, :, LOSS_FACTOR_COLUMN] = 1 / self._batch_sizes
            by_epoch[:, :, PENALTY_FACTOR_COLUMN] = 1.0
        return schedule

    def _shuffle_batches(self, epoch_count: int) -> Batches | None:
        """Return the batches for `epoch_count` epochs, or None if each step uses all rows."""
        if not (self.is_shuffled and self.rng):
            return None
        permutations = [self.rng.permutation(self.objective.row_count) for _ in range(epoch_count)]
        bounds = np.r_[0, np.cumsum(np.tile(self._batch_sizes, epoch_count))]
        return Batches(np.concatenate(permutations), bounds)

    def _update_best_checkpoint(
        self, epoch_losses: Array, initial_state: Array, schedule: Array, batches: Batches | None
    ) -> None:
        """Save a checkpoint if the minimum of `epoch_losses` is the lowest loss so far.

        The losses result from running `schedule` on `batches` from `initial_state`.
        """
        index = int(np.where(np.isfinite(epoch_losses), epoch_losses, np.inf).argmin())
        best_loss = self._best_checkpoint.loss if self._best_checkpoint else np.inf
        if epoch_losses[index] < best_loss:
            epoch = self.completed_epochs + index + 1
            earlier_steps = schedule[: index * len(self._batch_sizes)]
            self._best_checkpoint = _Checkpoint(
                epoch_losses[index], epoch, initial_state, earlier_steps, batches
            )

    def recover_best_epoch(self) -> tuple[int, Array] | None:
        """Return the number and the weights of the epoch with the lowest loss, or None if unsaved.

        The weights are recomputed by replaying the steps from the checkpoint.
        """
        checkpoint = self._best_checkpoint
        if checkpoint is None:
            return None
        current_state, current_step = self.runner.state.copy(), self.optimizer.steps
        try:
            self.runner.state[:] = checkpoint.initial_state
            unused_losses = np.zeros((2, len(checkpoint.schedule)))
            self.runner.run_steps(checkpoint.schedule, unused_losses, checkpoint.batches)
            return checkpoint.epoch, self.weights.copy()
        finally:
            self.runner.state[:] = current_state
            self.optimizer.steps = current_step

    def has_plateaued(self, losses: list[float]) -> bool:
        """Return whether `losses` ends a `PLATEAU_WINDOW` whose change is within the tolerance."""
        if len(losses) % PLATEAU_WINDOW or len(losses) < 2 * PLATEAU_WINDOW:
            return False
        previous_window, last_window = np.reshape(losses[-2 * PLATEAU_WINDOW :], (2, -1))
        if self.is_shuffled:  # the loss is noisy, so compare the window means
            change = previous_window.mean() - last_window.mean()
        else:
            change = np.ptp(last_window)
        tolerance = PLATEAU_TOLERANCE * abs(last_window.mean())
        tolerance += INITIAL_LOSS_TOLERANCE * abs(losses[0])
        # A slow start is not a plateau, so the change must also be small relative to the progress.
        total_decrease = losses[0] - last_window.min()
        tolerance = min(tolerance, PLATEAU_TOLERANCE * total_decrease)
        return bool(total_decrease >= 0 and change <= tolerance)

    def store_state(self) -> None:
        self.runner.store_state()

    def load_state(self) -> None:
        previous_weights = self.weights.copy()
        self.runner.load_state()
        if not np.array_equal(self.weights, previous_weights):
            self._best_checkpoint = None  # restoring it would undo the callback's change

    def refresh_hyperparameters(self) -> None:
        self.runner.refresh_hyperparameters()
