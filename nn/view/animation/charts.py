"""The panels that every model has: the loss curves, and the gradient magnitude in each layer."""

import math

import numpy as np

from autograd_core.view import palette, sanitize_text

from ...data import Array
from ...training.history import History
from .axes import (
    PLOT_LEFT,
    PLOT_RIGHT,
    X_LABEL_OFFSET,
    X_TICK_LABEL_OFFSET,
    Y_TICK_LABEL_OFFSET,
    AxisScale,
    create_axis_shapes,
)
from .probe import ModelSnapshot
from .shapes import (
    GRID_COLOR,
    PANEL_PADDING,
    PANEL_WIDTH,
    SUBTITLE_Y,
    TITLE_Y,
    Markers,
    Panel,
    Polylines,
    Shape,
    Text,
    create_title,
    interleave_coordinates,
)

BOTTOM_MARGIN = 42  # holds the tick labels and the label of the x axis

# The limits of an axis. They keep its arithmetic finite for a run that diverges.
MIN_AXIS_VALUE = 1e-300
MAX_AXIS_VALUE = 1e100


class LossChart:
    """A chart of the loss curves, in full color up to the current epoch and tinted after it."""

    TOP_MARGIN = 50
    LEGEND_SPACING = 170
    MAX_POINT_COUNT = 400  # on each curve
    MIN_LOG_SCALE_RATIO = 20  # of the largest loss to the smallest
    LOG_PADDING_FACTOR = 1.3
    LINEAR_PADDING_FRACTION = 0.06

    def __init__(self, history: History, height: int) -> None:
        self.history = history
        self.height = height
        training_label = "with penalty" if history.penalised else "training"
        curves = [
            (training_label, palette.BLUE, history.loss),
            ("validation", palette.VERMILION, history.validation_loss),
        ]
        self.curves = [
            (label, color, np.array(losses)) for label, color, losses in curves if losses
        ]
        self.x_axis = AxisScale(0, max(len(history.loss), 1), PLOT_LEFT, PLOT_RIGHT)
        self.y_axis = self._create_y_axis([*history.loss, *history.validation_loss])

    def _create_y_axis(self, losses: list[float]) -> AxisScale:
        """Return an axis scale that covers `losses`.

        The scale is logarithmic if all losses are positive, and the ratio of the maximum to the
        minimum exceeds `MIN_LOG_SCALE_RATIO`.
        """
        values = np.clip(losses, -MAX_AXIS_VALUE, MAX_AXIS_VALUE)
        values = values[~np.isnan(values)]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
        is_log = 0 < self.MIN_LOG_SCALE_RATIO * low < high
        if is_log:
            second_tick = 10.0 ** (math.floor(math.log10(high)) - 1)  # a scale needs two ticks
            low = min(low / self.LOG_PADDING_FACTOR, second_tick)
            high *= self.LOG_PADDING_FACTOR
        else:
            low = min(low, 0)
            high += self.LINEAR_PADDING_FRACTION * (high - low) or 1
        return AxisScale(low, high, self.height - BOTTOM_MARGIN, self.TOP_MARGIN, is_log)

    def create_panel(self, snapshot: ModelSnapshot) -> Panel:
        x_axis, y_axis = self.x_axis, self.y_axis
        shapes = [
            create_title("Loss"),
            *create_axis_shapes(x_axis, y_axis, min_x_step=1),
            Text(x_axis.center, y_axis.start + X_LABEL_OFFSET, "epoch", "center"),
        ]
        if y_axis.is_log:
            shapes.append(Text(x_axis.end, TITLE_Y, "log scale", "right"))
        if best_epoch := self.history.kept:
            shapes += self._mark_best_epoch(best_epoch)
        for index, (label, color, losses) in enumerate(self.curves):
            shapes += self._create_curve(losses, color, snapshot.epoch)
            legend = f"{label} {losses[snapshot.epoch - 1]:.3g}" if snapshot.epoch else label
            legend_x = x_axis.start + self.LEGEND_SPACING * index
            shapes.append(Text(legend_x, SUBTITLE_Y, legend, color=color, size=13))
        return Panel(self.height, shapes)

    def _mark_best_epoch(self, epoch: int) -> list[Shape]:
        """Return a vertical line at `epoch`, with a label on the side that has more space."""
        x = round(float(self.x_axis.to_positions(epoch)), 1)
        bottom, top = self.y_axis.start, self.y_axis.end
        if epoch < self.x_axis.high / 2:
            label = Text(x + 4, top + 10, "best", "left", palette.GREEN)
        else:
            label = Text(x - 4, top + 10, "best", "right", palette.GREEN)
        return [Polylines([[x, bottom, x, top]], palette.GREEN), label]

    def _create_curve(self, losses: Array, color: str, current_epoch: int) -> list[Shape]:
        """Return the curve of `losses`, in `color` up to a marker at `current_epoch`.

        The rest of the curve is drawn in a tint of `color`.
        """

        def get_coordinates(epochs: Array) -> list[float]:
            xs = self.x_axis.to_positions(epochs)
            return interleave_coordinates(xs, self.y_axis.to_positions(losses[epochs - 1]))

        epochs = np.unique(np.linspace(1, len(losses), self.MAX_POINT_COUNT).round().astype(int))
        elapsed_path = []  # epoch 0 has no loss
        if current_epoch:
            elapsed_path = get_coordinates(np.r_[epochs[epochs < current_epoch], current_epoch])
        return [
            Polylines([get_coordinates(epochs)], palette.tint(color, 0.25), width=1.5),
            Polylines([elapsed_path], color, width=2),
            Markers(elapsed_path[-2:], color, radius=4.5),
        ]


class GradientChart:
    """A bar chart of each layer's root mean square gradient, with one log scale for all epochs."""

    TOP_MARGIN = 32
    LEFT_MARGIN = 112
    RIGHT_MARGIN = 76
    MIN_ROW_HEIGHT = 16
    MAX_ROW_COUNT = 16
    MAX_BAR_HALF_HEIGHT = 11
    MAX_LABEL_LENGTH = 14

    # The axis extends at most this many decades beyond the initial gradients, so that the initial
    # bars remain distinguishable if the gradients later vanish or diverge.
    MAX_DECADES_BELOW = 5
    MAX_DECADES_ABOVE = 8
    MIN_BAR_DECADES = 0.3  # keeps the shortest bar visible

    def __init__(self, snapshots: list[ModelSnapshot], height: int) -> None:
        self.height = height
        self.initial_magnitudes = snapshots[0].gradient_rms
        magnitudes = [
            magnitude
            for snapshot in snapshots
            for magnitude in snapshot.gradient_rms.values()
            if MIN_AXIS_VALUE < magnitude < MAX_AXIS_VALUE
        ]
        exponents = np.log10(magnitudes or [1])
        initial_exponents = exponents[: max(len(self.initial_magnitudes), 1)]
        min_exponent = max(exponents.min(), initial_exponents.min() - self.MAX_DECADES_BELOW)
        max_exponent = min(exponents.max(), initial_exponents.max() + self.MAX_DECADES_ABOVE)
        self.x_axis = AxisScale(
            low=10.0 ** math.floor(min_exponent - self.MIN_BAR_DECADES),
            high=10.0 ** math.ceil(max_exponent),
            start=self.LEFT_MARGIN,
            end=PANEL_WIDTH - self.RIGHT_MARGIN,
            is_log=True,
        )

    @classmethod
    def get_min_height(cls, snapshots: list[ModelSnapshot]) -> int:
        """Return the minimum panel height that fits the bars of each of `snapshots`."""
        layer_count = max(len(snapshot.gradient_rms) for snapshot in snapshots)
        rows_height = cls.MIN_ROW_HEIGHT * min(layer_count, cls.MAX_ROW_COUNT)
        return cls.TOP_MARGIN + rows_height + BOTTOM_MARGIN + 2

    def create_panel(self, snapshot: ModelSnapshot) -> Panel:
        shapes: list[Shape] = [create_title("Gradient magnitude in each layer")]
        if not snapshot.gradient_rms:
            message = "Not measured: it would consume the model's iterator."
            return Panel(self.height, [*shapes, Text(PANEL_PADDING, 50, message)])

        x_axis = self.x_axis
        top = self.TOP_MARGIN
        bottom = self.height - BOTTOM_MARGIN
        for x, label in x_axis.compute_ticks():
            shapes.append(Polylines([[x, top, x, bottom]], GRID_COLOR))
            shapes.append(Text(x, bottom + X_TICK_LABEL_OFFSET, label, "center"))
        legend = "log scale; black marks: initial values"
        shapes.append(Text(x_axis.center, bottom + X_LABEL_OFFSET, legend, "center"))

        layer_names = list(snapshot.gradient_rms)
        rows = self._select_rows(layer_names)
        row_height = (bottom - top) / len(rows)
        half_height = round(min(row_height * 0.32, self.MAX_BAR_HALF_HEIGHT), 1)
        for index, name in enumerate(rows):
            y = round(top + row_height * (index + 0.5), 1)
            if name is None:
                label = f"{len(layer_names) - (len(rows) - 1)} more"
                shapes.append(Text(x_axis.start - Y_TICK_LABEL_OFFSET, y, label, "right"))
            else:
                shapes += self._create_bar(name, snapshot.gradient_rms[name], y, half_height)
        return Panel(self.height, shapes)

    def _select_rows(self, layer_names: list[str]) -> list[str | None]:
        """Return at most `MAX_ROW_COUNT` of `layer_names`. None marks the omitted layers."""
        if len(layer_names) <= self.MAX_ROW_COUNT:
            return [*layer_names]
        head_count = self.MAX_ROW_COUNT // 2
        tail_count = head_count - 1
        return [*layer_names[:head_count], None, *layer_names[-tail_count:]]

    def _create_bar(self, name: str, magnitude: float, y: float, half_height: float) -> list[Shape]:
        """Return the shapes of the row of layer `name`, which is vertically centered on `y`.

        They are the label, a bar of thickness 2 × `half_height` that extends to `magnitude`, a mark
        at the initial magnitude, and `magnitude` as text.
        """
        x_axis = self.x_axis
        bar_end, mark_x = x_axis.to_positions(
            [magnitude, self.initial_magnitudes.get(name, math.nan)]
        )
        bar = interleave_coordinates([x_axis.start, bar_end], [y, y])
        mark = interleave_coordinates([mark_x, mark_x], [y - half_height - 1, y + half_height + 1])
        if len(name) > self.MAX_LABEL_LENGTH:  # attribute paths differ at their ends
            name = "…" + name[1 - self.MAX_LABEL_LENGTH :]
        label = sanitize_text(name, self.MAX_LABEL_LENGTH)
        return [
            Text(x_axis.start - Y_TICK_LABEL_OFFSET, y, label, "right", palette.INK),
            Polylines([bar], palette.VERMILION, width=2 * half_height),
            Polylines([mark], palette.INK, width=1.5),
            Text(x_axis.end + 8, y, f"{magnitude:.2g}", color=palette.BACKWARD),
        ]
