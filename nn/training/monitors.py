"""Objects that the epoch loop notifies: an observer, early stopping and the progress bar."""

import sys
import time
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from autograd_core import Value

from ..data import Array
from .history import History
from .objective import Objective
from .rows import set_weights
from .trainer import Trainer

if TYPE_CHECKING:
    from tqdm import tqdm

PROGRESS_BAR_DELAY_SECONDS = 1.0


class Observer(Protocol):
    """A read-only listener, notified before the first epoch and after each chunk of epochs."""

    next_required_epoch: int  # the next epoch at which a chunk must end

    def observe_epoch(
        self, trainer: Trainer, validation_objective: Objective | None, history: History, /
    ) -> None:
        """Observe the weights of `trainer` after `len(history.loss)` epochs."""


class EarlyStopping:
    """A record of the weights with the lowest validation loss.

    `should_stop` becomes true after `max_stale_epochs` consecutive epochs without improvement.
    """

    def __init__(self, max_stale_epochs: int) -> None:
        self.max_stale_epochs = max_stale_epochs
        self.should_stop = False
        self._stale_epoch_count = 0
        self._best_loss = np.inf
        # The parameters are saved too, because a callback can change which ones are trained.
        self._best_checkpoint: tuple[list[Value], Array] | None = None

    @property
    def has_checkpoint(self) -> bool:
        """Whether an epoch has had a finite validation loss."""
        return self._best_checkpoint is not None

    def record_epoch(self, history: History, trainer: Trainer) -> None:
        """Save the weights of `trainer` if the last validation loss in `history` is the lowest.

        In that case, set `history.kept`. Otherwise, count the epoch toward `max_stale_epochs`.
        """
        validation_loss = history.validation_loss[-1]
        if validation_loss < self._best_loss:
            self._best_loss = validation_loss
            self._best_checkpoint = trainer.objective.params, trainer.weights.copy()
            self._stale_epoch_count = 0
            history.kept = len(history.loss)
        else:
            self._stale_epoch_count += 1
            self.should_stop = self._stale_epoch_count >= self.max_stale_epochs

    def restore_weights(self) -> None:
        """Write the weights with the lowest validation loss, if any were saved, to the model."""
        if self._best_checkpoint:
            set_weights(*self._best_checkpoint)


class ProgressBar:
    """A progress bar that appears after a delay, so that a short run prints nothing.

    If `total` is None or 0, it never appears.
    """

    def __init__(self, total: int | None, unit: str = "epoch") -> None:
        self.total = total
        self.unit = unit
        self._start_time = time.perf_counter()
        self._tqdm_bar: tqdm | None = None

    def show_losses(self, losses: list[float]) -> None:
        """Advance to `len(losses)` completed units, and display the last loss."""
        if self._tqdm_bar is None:
            if (
                not self.total
                or time.perf_counter() - self._start_time <= PROGRESS_BAR_DELAY_SECONDS
            ):
                return
            self._tqdm_bar = self._create_tqdm_bar(len(losses))
        if self._tqdm_bar is not None:
            self._tqdm_bar.set_postfix_str(f"loss {losses[-1]:.4g}", refresh=False)
            self._tqdm_bar.update(len(losses) - self._tqdm_bar.n)

    def _create_tqdm_bar(self, completed_count: int) -> tqdm | None:
        """Return a progress bar that starts at `completed_count`.

        Return None if there is no output stream, as under pythonw.
        """
        from tqdm import tqdm

        # A notebook displays stderr in red, like an error.
        stream = sys.stdout if get_notebook_shell() else sys.stderr
        if stream is None:
            return None
        return tqdm(total=self.total, initial=completed_count, unit=self.unit, file=stream)

    def show_final_status(self, history: History) -> None:
        """Fill the bar and display `history.status`, if the run ended before `total` epochs."""
        if self._tqdm_bar is not None and len(history.loss) != self.total:
            self._tqdm_bar.total = len(history.loss)
            self._tqdm_bar.set_postfix_str(f"loss {history.loss[-1]:.4g}, {history.status}")

    def close(self) -> None:
        """Finish the bar's line of output, if the bar has appeared."""
        if self._tqdm_bar is not None:
            self._tqdm_bar.close()


def get_notebook_shell() -> Any:
    """Return the IPython shell if this process is a notebook's kernel, and otherwise None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None
