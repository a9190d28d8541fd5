"""The protocol between the epoch loop and an optimization algorithm."""

import time
from typing import Protocol

from ..data import Array
from .objective import Objective

# Python cannot handle Ctrl-C while machine code runs, so each call is limited to this duration.
TARGET_CHUNK_SECONDS = 0.05
MAX_CHUNK_GROWTH_FACTOR = 32
MIN_MEASURABLE_SECONDS = 1e-6


class DivergenceError(FloatingPointError):
    """The error for a loss or weights that have become non-finite or grown without bound."""


class Trainer(Protocol):
    """An algorithm that minimizes an objective epoch by epoch, on its own copy of the weights."""

    objective: Objective
    weights: Array
    termination_status: str  # set when `run_epochs` returns no losses
    relative_tolerance: float  # the fraction by which a converged loss may exceed the minimum

    def run_epochs(self, epoch_count: int) -> list[float]:
        """Train for up to `epoch_count` epochs, and return their losses, or [] on termination."""

    def has_plateaued(self, losses: list[float]) -> bool:
        """Return whether `losses`, which cover all epochs so far, have stopped decreasing."""

    def recover_best_epoch(self) -> tuple[int, Array] | None:
        """Return the number, from 1, and the weights of the epoch with the lowest loss.

        Return None if training should end on the current weights.
        """

    def store_state(self) -> None:
        """Write the weights to the model, and any optimizer state to the optimizer."""

    def load_state(self) -> None:
        """Read the weights and any optimizer state, which a callback may have changed."""

    def refresh_hyperparameters(self) -> None:
        """Apply any changes that a callback has made to the optimizer's hyperparameters."""


class ChunkSizer:
    """An adaptive number of steps or epochs that takes about `TARGET_CHUNK_SECONDS` to run.

    The results of training do not depend on the chunk size.
    """

    def __init__(self) -> None:
        self.chunk_size = 1

    def record_chunk(self, size: int, start_time: float) -> None:
        """Update `chunk_size` from a chunk of `size` steps or epochs that began at `start_time`."""
        elapsed_seconds = max(time.perf_counter() - start_time, MIN_MEASURABLE_SECONDS)
        ideal_size = int(size * TARGET_CHUNK_SECONDS / elapsed_seconds)
        self.chunk_size = max(1, min(ideal_size, MAX_CHUNK_GROWTH_FACTOR * self.chunk_size))
