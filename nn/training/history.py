"""The result of `fit`: the loss of each epoch, and the reason why training stopped."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_EPOCHS_WITH_MARKERS = 29
# Ratios of the highest to the lowest loss.
MIN_RATIO_FOR_LOG_SCALE = 20
MIN_RATIO_FOR_DECADE_TICKS = 1000
FIGURE_SIZE_INCHES = (5.5, 4)


@dataclass
class History:
    """The losses of a training run, with one entry for each epoch, and its final status.

    >>> History(loss=[4.0, 1.0, 0.25], status="converged")
    History(3 epochs, loss 0.25, converged)
    """

    # Pickles refer to these fields by name, so they cannot be renamed.
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    damping: list[float] = field(default_factory=list)  # for optimizer="lm"
    status: str = "epoch limit"
    penalised: bool = False  # whether `loss` includes a penalty; `validation_loss` never does
    kept: int | None = None  # the epoch with the lowest loss, from 1, if its weights were restored

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the losses against the epoch on `ax`, or on a new figure, and return the Axes.

        The loss axis is logarithmic if the losses span more than a factor of 20.
        """
        # Imported on first use, so that training loads no plotting library.
        from matplotlib.ticker import MaxNLocator

        from autograd_core.view import palette

        ax = ax or create_axes()
        training_label = "training, with the penalty" if self.penalised else "training"
        _plot_losses(ax, self.loss, "-", palette.BLUE, training_label)
        _plot_losses(ax, self.validation_loss, "--", palette.VERMILION, "validation")
        if self.kept:
            label = f"best: epoch {self.kept}"
            ax.axvline(self.kept, color=palette.GREY, linestyle=":", label=label)
        _set_loss_scale(ax, [*self.loss, *self.validation_loss])
        ax.set(xlabel="epoch", ylabel="loss")
        locator = ax.xaxis.get_major_locator()
        if isinstance(locator, MaxNLocator):  # the caller's Axes may have a logarithmic x axis
            locator.set_params(integer=True)
        ax.grid(alpha=0.25)
        if self.validation_loss:
            ax.legend()
        return ax

    def __repr__(self) -> str:
        summary = f"{len(self.loss)} epochs"
        if self.loss:
            final_epoch = self.kept or len(self.loss)
            summary += f", loss {self.loss[final_epoch - 1]:.4g}"
        if self.kept:
            summary += f" at epoch {self.kept}"
        return f"History({summary}, {self.status})"


def _plot_losses(ax: Axes, losses: list[float], line_style: str, color: str, label: str) -> None:
    """Plot `losses` on `ax` against the epoch number, from 1, unless `losses` is empty."""
    if losses:
        marker = "." if len(losses) <= MAX_EPOCHS_WITH_MARKERS else ""
        ax.plot(range(1, len(losses) + 1), losses, marker + line_style, color=color, label=label)


def _set_loss_scale(ax: Axes, losses: list[float]) -> None:
    """Set a logarithmic y axis on `ax` if `losses` are positive and have a high dynamic range.

    The ratio of the highest to the lowest loss must exceed `MIN_RATIO_FOR_LOG_SCALE`.
    """
    if not losses or not 0 < MIN_RATIO_FOR_LOG_SCALE * min(losses) < max(losses):
        return
    ax.set_yscale("log")
    ax.tick_params(axis="y", which="minor", labelleft=False)
    if max(losses) < MIN_RATIO_FOR_DECADE_TICKS * min(losses):  # too few powers of ten as ticks
        ax.locator_params(axis="y", subs=(1, 2, 5))
        ax.yaxis.set_major_formatter("{x:g}")


def create_axes() -> Axes:
    """Return the Axes of a new pyplot figure."""
    import matplotlib.pyplot as plt

    _, ax = plt.subplots(figsize=FIGURE_SIZE_INCHES, layout="constrained")
    return ax
