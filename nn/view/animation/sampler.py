"""The observer of `fit` that takes and stores model snapshots at selected epochs."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ...data import Array
from ...training.history import History
from ...training.objective import Objective
from ...training.rows import get_weights
from ...training.trainer import Trainer
from .examples import PlottedExamples
from .probe import ModelProbe, ModelSnapshot
from .timeline import Timeline

# The ratio of consecutive snapshot epochs. The interval is at least one epoch.
EPOCH_GROWTH_FACTOR = 1.07
MIN_PREVIEW_INTERVAL = 0.6  # seconds
MAX_PREVIEW_TIME_FRACTION = 0.15


class _ObservedState(NamedTuple):
    """The weights after an epoch, and the probe that can take a snapshot of them."""

    probe: ModelProbe
    epoch: int
    weights: Array


class SnapshotSampler:
    """An `Observer` that takes snapshots at geometrically spaced epochs.

    During training, it periodically calls `on_preview`, unless None, with the partial timeline.
    """

    # The first call of `observe_epoch` sets these attributes.
    history: History
    examples: PlottedExamples
    probe: ModelProbe
    latest_state: _ObservedState

    def __init__(
        self, input_names: list[str], on_preview: Callable[[Timeline], None] | None
    ) -> None:
        self.input_names = input_names
        self.on_preview = on_preview
        self.next_required_epoch = 0  # the epoch of the next snapshot
        self.snapshots: list[ModelSnapshot] = []
        self.next_preview_time = time.perf_counter() + MIN_PREVIEW_INTERVAL

    def observe_epoch(
        self, trainer: Trainer, validation_objective: Objective | None, history: History
    ) -> None:
        """Store the weights of `trainer` for the latest epoch of `history`.

        Take a snapshot at `next_required_epoch`, and show a preview after `next_preview_time`.
        The first call also samples the examples to plot, including those of `validation_objective`.
        """
        objective = trainer.objective
        epoch = len(history.loss)
        is_first_call = not self.snapshots
        if is_first_call:
            input_count = objective.data.X.shape[1]
            if len(self.input_names) != input_count:
                self.input_names = _get_default_input_names(input_count)
            self.history = history
            self.examples = PlottedExamples(objective, validation_objective, self.input_names)
        # `fit` replaces the objective if a callback changes the parameters, as `prune` does.
        if is_first_call or objective is not self.probe.objective:
            self.probe = ModelProbe(objective, self.input_names)

        self.latest_state = _ObservedState(self.probe, epoch, trainer.weights.copy())
        if epoch >= self.next_required_epoch:
            self.snapshots = self._get_snapshots_with_latest()
            self.next_required_epoch = max(epoch + 1, round(epoch * EPOCH_GROWTH_FACTOR))
        if self.on_preview and (start_time := time.perf_counter()) > self.next_preview_time:
            snapshots = self._get_snapshots_with_latest()
            self.on_preview(Timeline(snapshots, history, self.examples, is_running=True))
            duration = time.perf_counter() - start_time
            interval = max(MIN_PREVIEW_INTERVAL, duration / MAX_PREVIEW_TIME_FRACTION)
            self.next_preview_time = start_time + interval

    def build_timeline(self, is_complete: bool) -> Timeline:
        """Return the timeline of the run. `is_complete` is False if `fit` raised an exception.

        If a complete run restored the weights of an earlier epoch, which had the lowest validation
        or training loss, a final frame shows the restored weights.
        """
        snapshots = self._get_snapshots_with_latest()
        best_epoch = self.history.kept
        if is_complete and best_epoch and best_epoch != snapshots[-1].epoch:
            best_weights = get_weights(self.probe.params)
            snapshots = [*snapshots, self.probe.take_snapshot(best_epoch, best_weights)]
        return Timeline(snapshots, self.history, self.examples)

    def _get_snapshots_with_latest(self) -> list[ModelSnapshot]:
        """Return the stored snapshots, plus a new snapshot if the latest epoch has none."""
        probe, epoch, weights = self.latest_state
        if self.snapshots and self.snapshots[-1].epoch == epoch:
            return self.snapshots
        return [*self.snapshots, probe.take_snapshot(epoch, weights)]


def _get_default_input_names(input_count: int) -> list[str]:
    return [f"x{i + 1}" for i in range(input_count)] if input_count > 1 else ["x"]
