"""The animation frames of a training run, each with a heading and rows of two panels."""

import numpy as np

from ...training.history import History
from .charts import GradientChart, LossChart
from .examples import PlottedExamples
from .network import NetworkPlot
from .output import OutputPlot
from .probe import ModelSnapshot
from .shapes import Panel

PANELS_PER_ROW = 2
LARGE_PANEL_HEIGHT = 400
MEDIUM_PANEL_HEIGHT = 290
SMALL_PANEL_HEIGHT = 180

FRAME_DURATION = 120  # milliseconds

type Plot = NetworkPlot | OutputPlot | LossChart | GradientChart


class Timeline:
    """A sequence of frames, one for each of `snapshots`. `is_running` is True during training."""

    def __init__(
        self,
        snapshots: list[ModelSnapshot],
        history: History,
        examples: PlottedExamples,
        is_running: bool = False,
    ) -> None:
        self.snapshots = snapshots
        self.history = history
        self.is_running = is_running
        self.plots = _choose_plots(snapshots, history, examples)

    def __len__(self) -> int:
        return len(self.snapshots)

    @property
    def last_frame_index(self) -> int:
        return len(self.snapshots) - 1

    def create_panels(self, frame_index: int) -> list[Panel]:
        with np.errstate(all="ignore"):  # a run that diverged has inf and nan values
            return [plot.create_panel(self.snapshots[frame_index]) for plot in self.plots]

    def format_heading(self, frame_index: int) -> str:
        """Return the heading of frame `frame_index`, which states its epoch number.

        The heading of the final epoch includes the status if training stopped before the epoch
        limit.
        """
        epoch = self.snapshots[frame_index].epoch
        if self.is_running:
            return f"Epoch {epoch:,}: training…"
        if frame_index > 0 and epoch < self.snapshots[frame_index - 1].epoch:
            return f"Restored the best epoch, {epoch:,}"
        epoch_count = len(self.history.loss)
        heading = f"Epoch {epoch:,} of {epoch_count:,}"
        is_final_epoch = epoch == epoch_count or frame_index == self.last_frame_index
        if is_final_epoch and self.history.status != "epoch limit":
            return f"{heading}: {self.history.status}"
        return heading


def _choose_plots(
    snapshots: list[ModelSnapshot], history: History, examples: PlottedExamples
) -> list[Plot]:
    """Return the plots for which all `snapshots` have data, in display order.

    The loss chart displays `history`, and the output plot displays `examples`.
    """
    min_gradient_height = GradientChart.get_min_height(snapshots)
    grid_outputs = snapshots[0].grid_outputs
    if grid_outputs is None or any(snapshot.grid_outputs is None for snapshot in snapshots):
        height = max(min_gradient_height, MEDIUM_PANEL_HEIGHT)
        return [LossChart(history, height), GradientChart(snapshots, height)]

    output_plot = OutputPlot(examples, len(grid_outputs), LARGE_PANEL_HEIGHT)
    second_row_height = max(min_gradient_height, SMALL_PANEL_HEIGHT)
    gradient_chart = GradientChart(snapshots, second_row_height)
    if not all(snapshot.columns for snapshot in snapshots):
        return [output_plot, LossChart(history, LARGE_PANEL_HEIGHT), gradient_chart]
    network_plot = NetworkPlot(snapshots, LARGE_PANEL_HEIGHT)
    return [network_plot, output_plot, gradient_chart, LossChart(history, second_row_height)]
