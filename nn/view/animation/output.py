"""The output panel: decision regions or a regression surface for two inputs, or curves for one."""

import numpy as np
from contourpy import contour_generator

from autograd_core.view import palette, sanitize_text

from ...data import Array
from ...losses import bce, cross_entropy
from ..boundary import compute_padded_range, get_class_colors
from .axes import PLOT_LEFT, PLOT_RIGHT, X_LABEL_OFFSET, AxisScale, create_axis_shapes
from .examples import CONFIDENT_MARGIN, PlottedExamples
from .probe import ModelSnapshot
from .shapes import (
    LEGEND_OFFSET,
    MAX_SIGN_INTENSITY,
    SIGN_COLORS,
    SUBTITLE_Y,
    Coordinates,
    Markers,
    Panel,
    Polylines,
    Shape,
    Text,
    create_heatmap,
    create_title,
    interleave_coordinates,
)

TOP_MARGIN = 48
BOTTOM_MARGIN = 62
MAX_LABEL_LENGTH = 30
MAX_REGION_INTENSITY = 0.55  # below 1, so that a marker contrasts with its region

MAX_LEGEND_CLASSES = 6
LEGEND_LEFT = 20.0
LEGEND_ENTRY_PADDING = 28
LEGEND_CHARACTER_WIDTH = 7


class OutputPlot:
    """The outputs of a model over its input range, together with the examples.

    In a panel for two inputs, the first three shapes are the title, the heatmap and the decision
    boundary. animation.js relies on this order to show an enlarged thumbnail.
    """

    def __init__(self, examples: PlottedExamples, output_count: int, height: int) -> None:
        self.examples = examples
        self.output_count = output_count
        self.height = height
        self.class_names = examples.get_class_names(output_count)
        self.is_multiclass = bool(self.class_names) and output_count > 1
        self.has_two_inputs = len(examples.input_names) == 2
        self.colors = get_class_colors(len(self.class_names) or output_count)

        lower_bounds, upper_bounds = examples.grid_bounds
        self.x_axis = AxisScale(lower_bounds[0], upper_bounds[0], PLOT_LEFT, PLOT_RIGHT)
        self.y_axis = AxisScale(*self._compute_y_range(), height - BOTTOM_MARGIN, TOP_MARGIN)
        self.box = self.x_axis.start, self.y_axis.end, self.x_axis.end, self.y_axis.start
        self.target_range = _compute_range(examples.evaluated_targets[:, 0], padding_fraction=0.01)
        self.static_shapes = [
            *self._create_example_markers(),
            *create_axis_shapes(self.x_axis, self.y_axis),
            *self._create_axis_labels(),
            *self._create_legend(),
        ]

    def create_panel(self, snapshot: ModelSnapshot) -> Panel:
        grid_outputs = snapshot.grid_outputs
        assert grid_outputs is not None and snapshot.example_outputs is not None
        title = create_title(self._format_title(snapshot.example_outputs))
        if not self.has_two_inputs:
            shapes = [*self.static_shapes, *self._create_curves(grid_outputs)]
        elif self.class_names:
            shapes = [*self._create_decision_regions(grid_outputs), *self.static_shapes]
        else:
            shapes = [*self._create_regression_surface(grid_outputs), *self.static_shapes]
        return Panel(self.height, [title, *shapes])

    def _format_title(self, example_outputs: Array) -> str:
        """Return the panel's title, with the accuracy of `example_outputs` for a classifier."""
        if self.class_names or self.output_count == 1:
            title = "Output"
        elif self.has_two_inputs:
            title = f"The first of {self.output_count} outputs"
        else:
            title = "Outputs"
        if np.isnan(example_outputs).any():
            return f"{title}: nan"
        if not self.class_names:
            return title
        examples = self.examples
        expected = examples.get_class_indices(examples.evaluated_targets, self.output_count)
        predicted = examples.compute_class_scores(example_outputs).argmax(axis=0)
        return f"{title}: {(predicted == expected).sum():,} of {len(expected):,} examples correct"

    def _compute_y_range(self) -> tuple[float, float]:
        """Return the range of the second input, or of the targets if there is only one input."""
        if self.has_two_inputs:
            lower_bounds, upper_bounds = self.examples.grid_bounds
            return lower_bounds[1], upper_bounds[1]
        if self.is_multiclass:
            values = np.array([0.0, 1.0])
        else:
            values = np.concatenate([dataset.y.ravel() for dataset in self.examples.datasets])
        return _compute_range(values, padding_fraction=0.2)

    def _create_decision_regions(self, grid_outputs: Array) -> list[Shape]:
        """Return a heatmap of the classes that `grid_outputs` predict, and the decision boundary.

        The color intensity increases with the margin between the two highest class scores.
        """
        scores = self.examples.compute_class_scores(grid_outputs)
        *_, second_score, top_score = np.sort(scores, axis=0)
        intensities = MAX_REGION_INTENSITY * np.tanh((top_score - second_score) / CONFIDENT_MARGIN)
        heatmap = create_heatmap(self.box, scores.argmax(axis=0), intensities, self.colors)

        xs = self.x_axis.get_cell_centers(len(top_score))
        ys = self.y_axis.get_cell_centers(len(top_score))
        boundaries = []
        for k in range(len(scores) - 1):  # the last class shares each boundary with another class
            margin = scores[k] - np.delete(scores, k, axis=0).max(axis=0)
            for contour in contour_generator(xs, ys, margin).lines(0):
                boundaries.append(interleave_coordinates(*np.asarray(contour).T))
        return [heatmap, Polylines(boundaries, palette.INK, width=1.2)]

    def _create_regression_surface(self, grid_outputs: Array) -> list[Shape]:
        """Return a heatmap of `grid_outputs[0]`, and an empty decision boundary."""
        normalized_outputs = self._normalize_targets(grid_outputs[0])
        intensities = MAX_SIGN_INTENSITY * np.minimum(abs(normalized_outputs), 1)
        heatmap = create_heatmap(self.box, normalized_outputs > 0, intensities, SIGN_COLORS)
        return [heatmap, Polylines([], palette.INK)]

    def _normalize_targets(self, values: Array) -> Array:
        """Return `values` mapped linearly from `target_range` to [-1, 1].

        A heatmap is white where the result is 0.
        """
        low, high = self.target_range
        return 2 * (values - low) / (high - low) - 1

    def _create_curves(self, grid_outputs: Array) -> list[Shape]:
        """Return a curve for each row of `grid_outputs`, with logits converted to probabilities."""
        if self.examples.loss is cross_entropy:  # softmax
            grid_outputs = np.exp(grid_outputs - np.logaddexp.reduce(grid_outputs, axis=0))
        elif self.examples.loss is bce:  # sigmoid, in a form that cannot overflow
            grid_outputs = (1 + np.tanh(grid_outputs / 2)) / 2
        xs = self.x_axis.get_cell_centers(grid_outputs.shape[1])
        colors = self.colors if self.output_count > 1 else [palette.INK]
        return [
            Polylines(self._clip_curve(xs, values), color, width=2.2)
            for values, color in zip(grid_outputs, colors, strict=True)
        ]

    def _clip_curve(self, xs: Array, values: Array) -> list[Coordinates]:
        """Return the segments of the curve of `values` that are within the y axis range.

        `xs` has the horizontal panel position of each value.
        """
        is_in_range = (self.y_axis.low <= values) & (values <= self.y_axis.high)
        # Including the neighbors of those points extends each segment to the border of the plot.
        indices = np.flatnonzero(np.convolve(is_in_range, [1, 1, 1], "same"))
        segments = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
        return [
            interleave_coordinates(xs[segment], self.y_axis.to_positions(values[segment]))
            for segment in segments
        ]

    def _create_example_markers(self) -> list[Shape]:
        """Return markers for the examples: filled for training, and hollow for validation."""
        shapes: list[Shape] = []
        for dataset_index, dataset in enumerate(self.examples.datasets):
            X, y = dataset.X, dataset.y
            if self.has_two_inputs:
                vertical_columns = X[:, 1:].T
            elif self.is_multiclass:  # the true class has a probability of 1
                vertical_columns = np.ones((1, len(y)))
            else:
                vertical_columns = y.T
            for column_index, y_values in enumerate(vertical_columns):
                colors = np.array(self._get_marker_colors(y, column_index))
                shapes += self._create_markers(X[:, 0], y_values, colors, dataset_index > 0)
        return shapes

    def _create_markers(
        self, x_values: Array, y_values: Array, colors: Array, is_hollow: bool
    ) -> list[Shape]:
        """Return one `Markers` shape for each distinct color in `colors`.

        The points are at `x_values` and `y_values`; points outside the axis ranges are omitted. If
        `is_hollow`, the color is the stroke color instead of the fill color.
        """
        x_axis, y_axis = self.x_axis, self.y_axis
        is_visible = (x_axis.low <= x_values) & (x_values <= x_axis.high)
        is_visible &= (y_axis.low <= y_values) & (y_values <= y_axis.high)
        radius = _choose_marker_radius(len(x_values))
        # On a regression surface, a well-fitted example has the color of its background.
        stroke = palette.GREY if self.has_two_inputs and not self.class_names else palette.PAPER

        shapes: list[Shape] = []
        for color in np.unique(colors).tolist():
            mask = is_visible & (colors == color)
            xs = x_axis.to_positions(x_values[mask])
            centers = interleave_coordinates(xs, y_axis.to_positions(y_values[mask]))
            if is_hollow:
                shapes.append(Markers(centers, palette.PAPER, color, radius - 0.6))
            else:
                shapes.append(Markers(centers, color, stroke, radius))
        return shapes

    def _get_marker_colors(self, y: Array, column_index: int) -> list[str]:
        """Return a marker color for each row of the targets `y`.

        For a regression with one input and several outputs, `column_index` selects the color.
        """
        if self.class_names:
            return [self.colors[k] for k in self.examples.get_class_indices(y, self.output_count)]
        if self.has_two_inputs:
            levels = np.clip(self._normalize_targets(y[:, 0]), -1, 1).round(1).tolist()
            return [
                palette.tint(SIGN_COLORS[level > 0], MAX_SIGN_INTENSITY * abs(level))
                for level in levels
            ]
        if self.output_count == 1:
            return [palette.BLUE] * len(y)
        return [self.colors[column_index % self.output_count]] * len(y)

    def _create_axis_labels(self) -> list[Shape]:
        names = [sanitize_text(name, MAX_LABEL_LENGTH) for name in self.examples.input_names]
        if self.has_two_inputs:
            y_label = names[1]
        else:
            y_label = "probability" if self.examples.outputs_are_logits else "y"
        x_label_y = self.y_axis.start + X_LABEL_OFFSET
        return [
            Text(self.x_axis.center, x_label_y, names[0], "center", palette.INK),
            Text(30, SUBTITLE_Y, y_label, color=palette.INK),
        ]

    def _create_legend(self) -> list[Shape]:
        entries = [(label, color, palette.PAPER) for label, color in self._get_legend_colors()]
        if len(self.examples.datasets) > 1:
            entries.append(("validation", palette.PAPER, palette.GREY))
        shapes: list[Shape] = []
        x = LEGEND_LEFT
        y = self.height - LEGEND_OFFSET
        for label, fill, stroke in entries:
            shapes += [Markers([x, y], fill, stroke, radius=4.5), Text(x + 8, y, label)]
            x += LEGEND_ENTRY_PADDING + LEGEND_CHARACTER_WIDTH * len(label)
        return shapes

    def _get_legend_colors(self) -> list[tuple[str, str]]:
        """Return the label and the color of each legend entry for the training examples."""
        if self.class_names:
            first_name, *other_names = self.class_names
            entries = list(zip([f"class {first_name}", *other_names], self.colors, strict=True))
            if len(entries) > MAX_LEGEND_CLASSES:
                entries[MAX_LEGEND_CLASSES - 1 :] = [(f"… {other_names[-1]}", self.colors[-1])]
            return entries
        if self.has_two_inputs:
            targets = self.examples.evaluated_targets[:, 0]
            low_color, high_color = SIGN_COLORS
            return [
                (f"y = {targets.min():.3g}", low_color),
                (f"y = {targets.max():.3g}", high_color),
            ]
        return [("examples", palette.BLUE if self.output_count == 1 else palette.GREY)]


def _compute_range(values: Array, padding_fraction: float) -> tuple[float, float]:
    """Return the minimum and maximum of the 1-D `values`, padded by `padding_fraction` × range."""
    (low,), (high,) = compute_padded_range(values[:, None], padding_fraction)
    return low, high


def _choose_marker_radius(point_count: int) -> float:
    if point_count < 20:
        return 6
    return 3.8 if point_count < 300 else 3
