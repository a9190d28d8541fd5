"""The network panel: a thumbnail plot of each unit's activation, and an edge for each weight."""

import math

import numpy as np

from autograd_core import Value
from autograd_core.view import palette, sanitize_text

from ...data import Array
from ..topology import Unit
from .axes import AxisScale
from .layers import get_column_titles
from .probe import ModelSnapshot, select_visible_units
from .shapes import (
    BORDER_COLOR,
    GRID_COLOR,
    LEGEND_OFFSET,
    MAX_SIGN_INTENSITY,
    PANEL_PADDING,
    PANEL_WIDTH,
    SIGN_COLORS,
    SUBTITLE_Y,
    Box,
    Coordinates,
    Panel,
    Polylines,
    Shape,
    Text,
    create_border,
    create_heatmap,
    create_title,
    interleave_coordinates,
)

TOP_MARGIN = 48
BOTTOM_MARGIN = 26
SIDE_MARGIN = 38  # to the center of the outermost columns
MAX_THUMBNAIL_SIZE = 48
INPUT_LABEL_HEIGHT = 16
MAX_NAME_LENGTH = 30

# Columns that are at most this far apart have abbreviated titles, or shorter input names.
SHORT_TITLE_SPACING = 66
SHORT_NAME_SPACING = 50

# The edge of a weight is `MIN_EDGE_WIDTH` wide, plus a range that is smaller in a dense network.
MIN_EDGE_WIDTH = 0.6
EDGE_WIDTH_RANGE = 5
DENSE_EDGE_WIDTH_RANGE = 2.75
DENSE_EDGE_COUNT = 150
DENSE_COLUMN_COUNT = 7
WEIGHT_LEVEL_COUNT = 40  # quantized widths and colors repeat across frames, and so compress well
ARC_POINT_COUNT = 17

DIVERGENCE_FACTOR = 30  # weights that grow by this factor do not affect the scale


class NetworkPlot:
    """A plot of a model's units in columns, with edge widths that encode weight magnitudes."""

    def __init__(self, snapshots: list[ModelSnapshot], height: int) -> None:
        self.height = height
        # All snapshots share one scale, so that the growth of a weight is visible.
        max_magnitudes = [
            max(map(abs, snapshot.weights.values()), default=0) for snapshot in snapshots
        ]
        divergence_limit = DIVERGENCE_FACTOR * max(max_magnitudes[0], 1)
        self.weight_scale = max(
            [1.0, *(magnitude for magnitude in max_magnitudes if magnitude < divergence_limit)]
        )
        self.final_magnitudes: dict[Value | None, float] = {
            parameter: abs(weight) for parameter, weight in snapshots[-1].weights.items()
        }

    def create_panel(self, snapshot: ModelSnapshot) -> Panel:
        boxes, labels = self._lay_out_columns(snapshot.columns)
        shapes = [create_title("Activations"), *labels, *self._create_edges(snapshot, boxes)]
        for unit, box in boxes.items():
            shapes += _create_thumbnail(unit, box, snapshot.activations[unit])
            shapes.append(create_border(box))
        legend_y = self.height - LEGEND_OFFSET
        shapes += [
            Text(PANEL_PADDING, legend_y, "Blue: positive.", color=palette.POSITIVE),
            Text(108, legend_y, "Orange: negative.", color=palette.NEGATIVE),
            Text(226, legend_y, "Thicker: a larger weight."),
        ]
        return Panel(self.height, shapes)

    def _lay_out_columns(self, columns: list[list[Unit]]) -> tuple[dict[Unit, Box], list[Shape]]:
        """Return the box of each visible unit in `columns`, and the column and input labels."""
        boxes: dict[Unit, Box] = {}
        labels: list[Shape] = []
        available_height = self.height - TOP_MARGIN - BOTTOM_MARGIN
        column_spacing = (PANEL_WIDTH - 2 * SIDE_MARGIN) / (len(columns) - 1)
        max_name_length = 9 if column_spacing > SHORT_NAME_SPACING else 5
        titles = get_column_titles(columns)
        if column_spacing <= SHORT_TITLE_SPACING:
            titles = [_abbreviate_title(title) for title in titles]

        for column_index, (column, title) in enumerate(zip(columns, titles, strict=True)):
            units = select_visible_units(column)
            omitted_count = len(column) - len(units)
            row_count = len(units) + 1 if omitted_count else len(units)
            row_spacing = min(available_height / row_count, 2 * MAX_THUMBNAIL_SIZE)
            half_size = int(min(MAX_THUMBNAIL_SIZE, 0.92 * row_spacing, 0.6 * column_spacing) / 2)
            has_label_space = row_spacing > 2 * half_size + INPUT_LABEL_HEIGHT
            x = round(SIDE_MARGIN + column_index * column_spacing)
            first_y = TOP_MARGIN + (available_height - row_spacing * (row_count - 1)) / 2

            labels.append(Text(x, SUBTITLE_Y, title, "center"))
            for row_index, unit in enumerate(units):
                y = round(first_y + row_index * row_spacing)
                boxes[unit] = x - half_size, y - half_size, x + half_size, y + half_size
                is_input = unit.record is None
                if is_input and has_label_space:
                    name = sanitize_text(unit.name, max_name_length)
                    labels.append(Text(x, y - half_size - 9, name, "center", palette.INK))
            if omitted_count:
                y = round(first_y + len(units) * row_spacing)
                labels.append(Text(x, y, f"+{omitted_count:,}", "center"))
        return boxes, labels

    def _create_edges(self, snapshot: ModelSnapshot, boxes: dict[Unit, Box]) -> list[Shape]:
        """Return a shape for each edge between units in `boxes`, with the weights of `snapshot`."""
        edges = [
            (source, target, parameter)
            for target in boxes
            for source, parameter in target.sources
            if source in boxes
        ]
        # The edges with the largest final weights are drawn last, and thus on top.
        edges.sort(key=lambda edge: self.final_magnitudes.get(edge[2], 0))
        is_dense = len(edges) >= DENSE_EDGE_COUNT or len(snapshot.columns) >= DENSE_COLUMN_COUNT
        width_range = DENSE_EDGE_WIDTH_RANGE if is_dense else EDGE_WIDTH_RANGE

        shapes: list[Shape] = []
        for source, target, parameter in edges:
            skips_column = target.column > source.column + 1
            path = _compute_edge_path(boxes[source], boxes[target], skips_column)
            if parameter is None:  # the target is a computed value, not a neuron
                shapes.append(Polylines([path], BORDER_COLOR))
                continue
            weight = snapshot.weights[parameter]
            fraction = min(abs(weight) / self.weight_scale, 1) if math.isfinite(weight) else 0
            quantized_fraction = round(fraction * WEIGHT_LEVEL_COUNT) / WEIGHT_LEVEL_COUNT
            sign_color = palette.POSITIVE if weight > 0 else palette.NEGATIVE
            color = palette.tint(sign_color, min(0.3 + 1.1 * quantized_fraction, 1))
            width = round(MIN_EDGE_WIDTH + width_range * quantized_fraction, 2)
            shapes.append(Polylines([path] if weight != 0 else [], color, width))
        return shapes


def _abbreviate_title(title: str) -> str:
    abbreviations = {"inputs": "in", "output": "out", "computed": ""}
    return abbreviations.get(title, title.replace("hidden ", "h"))


def _compute_edge_path(source: Box, target: Box, skips_column: bool) -> Coordinates:
    """Return the coordinates of a line from `source` to `target`, or an arc if `skips_column`."""
    _, source_top, x0, source_bottom = source
    x1, target_top, _, target_bottom = target
    y0 = (source_top + source_bottom) / 2
    y1 = (target_top + target_bottom) / 2
    if not skips_column:
        return [x0, y0, x1, y1]
    t = np.linspace(0, 1, ARC_POINT_COUNT)
    direction = 1 if y0 > y1 else -1
    arc_offset = direction * 4 * MAX_THUMBNAIL_SIZE * t * (1 - t)  # one thumbnail at t = 0.5
    ys = np.maximum(y0 + (y1 - y0) * t + arc_offset, TOP_MARGIN)
    return interleave_coordinates(x0 + (x1 - x0) * t, ys)


def _create_thumbnail(unit: Unit, box: Box, activations: Array) -> list[Shape]:
    """Return shapes that plot `activations` in `box`: a heatmap if 2-D, or a curve if 1-D.

    The activations are divided by their maximum magnitude. If `unit` is a neuron, the divisor is at
    least 1, so that activations near 0 are not amplified.
    """
    min_scale = 1 if unit.is_neuron else 1e-300
    scale = np.abs(activations[np.isfinite(activations)]).max(initial=min_scale)
    if activations.ndim == 2:
        intensities = MAX_SIGN_INTENSITY * abs(activations) / scale
        name = sanitize_text(unit.name, MAX_NAME_LENGTH)
        return [create_heatmap(box, activations > 0, intensities, SIGN_COLORS, name)]

    left, top, right, bottom = box
    center_y = (top + bottom) / 2
    zero_line = [left, center_y, right, center_y]
    xs = np.linspace(left, right, len(activations))
    ys = AxisScale(-1, 1, bottom - 2, top + 2).to_positions(activations / scale)
    return [
        Polylines([zero_line], palette.PAPER, width=bottom - top),  # an opaque background
        Polylines([zero_line], GRID_COLOR),
        Polylines([interleave_coordinates(xs[::2], ys[::2])], palette.INK, width=1.5),
    ]
