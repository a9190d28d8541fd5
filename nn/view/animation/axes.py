"""The scales, tick marks and labels of the axes of a plot."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...data import Array
from .shapes import BORDER_COLOR, PANEL_WIDTH, Polylines, Shape, Text, create_border

PLOT_LEFT = 62
PLOT_RIGHT = PANEL_WIDTH - 22

# Distances from the border of a plot.
TICK_LENGTH = 4
X_TICK_LABEL_OFFSET = 13
Y_TICK_LABEL_OFFSET = 7
X_LABEL_OFFSET = 29

MAX_LOG_TICK_COUNT = 4
MAX_LINEAR_INTERVAL_COUNT = 4.5  # which gives at most five ticks


@dataclass(frozen=True)
class AxisScale:
    """A mapping from values between `low` and `high` to positions between `start` and `end`."""

    low: float
    high: float
    start: float
    end: float
    is_log: bool = False

    @property
    def center(self) -> float:
        """The position halfway along the axis."""
        return (self.start + self.end) / 2

    def to_positions(self, values: ArrayLike) -> Array:
        """Return the axis positions of `values`, clipped to [`low`, `high`]. A nan is preserved."""
        x = np.clip(np.asarray(values, float), self.low, self.high)
        low, high = self.low, self.high
        if self.is_log:
            x, low, high = np.log10(x), np.log10(low), np.log10(high)
        return self.start + (self.end - self.start) * ((x - low) / (high - low))

    def get_cell_centers(self, cell_count: int) -> Array:
        """Return the center positions of `cell_count` equal intervals that cover the axis."""
        return self.start + (self.end - self.start) * (np.arange(cell_count) + 0.5) / cell_count

    def compute_ticks(self, min_step: float = 0) -> list[tuple[float, str]]:
        """Return each tick's position and label. `min_step` is a linear scale's minimum interval.

        >>> AxisScale(0, 10, 0, 100).compute_ticks()
        [(0.0, '0'), (50.0, '5'), (100.0, '10')]
        """
        values = self._choose_log_ticks() if self.is_log else self._choose_linear_ticks(min_step)
        return [(round(float(self.to_positions(value)), 1), f"{value:.6g}") for value in values]

    def _choose_log_ticks(self) -> list[float]:
        """Return evenly spaced powers of ten, from the largest in the range downward."""
        exponents = range(
            math.floor(math.log10(self.high)), math.ceil(math.log10(self.low)) - 1, -1
        )
        stride = max(math.ceil(len(exponents) / MAX_LOG_TICK_COUNT), 1)
        return [10.0**exponent for exponent in exponents[::stride]]

    def _choose_linear_ticks(self, min_step: float) -> list[float]:
        """Return the tick values, spaced at least `min_step` apart.

        The step is 1, 2 or 5 times a power of ten, and each tick is a multiple of it.
        """
        # Dividing first avoids an overflow in `high - low`.
        interval = self.high / MAX_LINEAR_INTERVAL_COUNT - self.low / MAX_LINEAR_INTERVAL_COUNT
        min_step = max(interval, min_step)
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = next(magnitude * k for k in (1, 2, 5, 10) if magnitude * k >= min_step)
        return [
            i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


def create_axis_shapes(x_axis: AxisScale, y_axis: AxisScale, min_x_step: float = 0) -> list[Shape]:
    """Return the border of a plot, and the labeled ticks of `x_axis` and `y_axis`.

    `min_x_step` is the minimum interval between the tick values of `x_axis`.
    """
    left = x_axis.start
    bottom = y_axis.start
    x_ticks = x_axis.compute_ticks(min_x_step)
    y_ticks = y_axis.compute_ticks()
    tick_marks = [[x, bottom, x, bottom + TICK_LENGTH] for x, _ in x_ticks]
    tick_marks += [[left - TICK_LENGTH, y, left, y] for y, _ in y_ticks]
    return [
        create_border((left, y_axis.end, x_axis.end, bottom)),
        Polylines(tick_marks, BORDER_COLOR),
        *(Text(x, bottom + X_TICK_LABEL_OFFSET, label, "center") for x, label in x_ticks),
        *(Text(left - Y_TICK_LABEL_OFFSET, y, label, "right") for y, label in y_ticks),
    ]
