"""A plot of a classifier's decision boundary, on Matplotlib axes."""

from __future__ import annotations

import colorsys
import math
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from autograd_core.inputs import is_data_frame
from autograd_core.view import palette

from ..data import Array, as_labels, as_table, find_varying_columns
from ..models.columns import check_columns
from ..models.module import Module
from ..training.history import create_axes
from ..training.labels import check_threshold, get_last_fit, get_threshold

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

GRID_SIZE = 160  # points along each axis
GRID_MARGIN = 0.15  # a fraction of the range of the examples
REGION_TINT = 0.22
MAX_LEGEND_ROWS = 12
MARKERS = "os^DvPX"  # so that classes are distinguishable without color

# For more classes than the palette has colors. Neighboring hues alternate in lightness.
HUE_WHEEL_LIGHTNESSES = (0.32, 0.55)
HUE_WHEEL_SATURATION = 0.8


class ProbabilisticClassifier(Protocol):
    """A fitted scikit-learn classifier, such as `nn.Classifier` or a pipeline that ends in one."""

    classes_: Array

    def predict_proba(self, X: Any) -> Array: ...


class ClassScores(NamedTuple):
    """The class scores on a grid: `scores[k, i]` is the score of `classes[k]` at grid point i.

    The predicted class has the highest score. Classes without a model output come last, and have
    no scores.
    """

    classes: Array
    scores: Array
    legend_title: str = "class"


def plot_boundary(
    model: Module | ProbabilisticClassifier,
    X: ArrayLike,
    y: ArrayLike,
    ax: Axes | None = None,
    threshold: float | None = None,
) -> Axes:
    """Plot the examples `X` with labels `y` over the decision regions of `model`, and return `ax`.

    `X` must have two columns. `model` is a `Module` or a fitted classifier. The `threshold` of a
    module with one output defaults to the threshold that `classify` uses. If `classify` has no
    threshold, the default is 0 or the midpoint of the labels, whichever misclassifies fewer
    examples, and is displayed in the legend.
    """
    points = as_table(X, "X")
    labels = as_labels(y, "y")
    if points.shape[1] != 2:
        raise ValueError(f"plot_boundary: X must have 2 columns, got {points.shape[1]}")
    if len(points) != len(labels):
        raise ValueError(f"plot_boundary: X has {len(points)} rows, but y has {len(labels)}")

    grid_x, grid_y = np.linspace(*compute_padded_range(points, GRID_MARGIN), GRID_SIZE).T
    grid = np.stack(np.meshgrid(grid_x, grid_y), axis=-1).reshape(-1, 2)
    if isinstance(model, Module):
        check_columns(model, X)
        classes, scores, legend_title = _score_module(model, points, labels, grid, threshold)
    elif threshold is None:
        classes, scores, legend_title = _score_estimator(model, X, labels, grid)
    else:
        raise ValueError(
            "plot_boundary: threshold requires a Module with one output, but model is an estimator"
        )

    ax = ax or create_axes()
    _report_nan_scores(ax, model, scores)
    handles: list[Artist] = []
    class_names: list[str] = []
    for class_index, color in enumerate(get_class_colors(len(classes))):
        if class_index < len(scores):
            _plot_region(ax, grid_x, grid_y, _compute_margins(scores, class_index), color)
        label = classes[class_index]
        if len(class_points := points[labels == label]):
            name = f"{label:.15g}" if isinstance(label, float) else str(label)
            marker = MARKERS[class_index % len(MARKERS)]
            handles.append(_plot_examples(ax, class_points, name, color, marker))
            class_names.append(name)

    x_name, y_name = getattr(X, "columns", ("x1", "x2"))
    ax.set_xlabel(str(x_name), parse_math=False)
    ax.set_ylabel(str(y_name), parse_math=False)
    _add_legend(ax, handles, class_names, legend_title)
    return ax


def compute_padded_range(points: Array, margin: float) -> tuple[Array, Array]:
    """Return the minimum and maximum of each column of `points`, padded by `margin` × its range.

    A constant column is padded as if its range were 1.
    """
    padding = margin * np.where(find_varying_columns(points), np.ptp(points, axis=0), 1)
    return points.min(axis=0) - padding, points.max(axis=0) + padding


def get_class_colors(class_count: int) -> list[str]:
    """Return `class_count` distinct colors.

    The colors are from `palette.SERIES`, or are evenly spaced hues if `class_count` exceeds its
    length.
    """
    if class_count <= len(palette.SERIES):
        return list(palette.SERIES[:class_count])
    colors = []
    for index in range(class_count):
        lightness = HUE_WHEEL_LIGHTNESSES[index % len(HUE_WHEEL_LIGHTNESSES)]
        channels = colorsys.hls_to_rgb(index / class_count, lightness, HUE_WHEEL_SATURATION)
        colors.append("#" + bytes(round(255 * channel) for channel in channels).hex())
    return colors


# Plotting


def _report_nan_scores(ax: Axes, model: object, scores: Array) -> None:
    """Set a warning as the title of `ax` if `scores` contains a nan.

    The warning also reports whether `model` has a non-finite parameter.
    """
    is_nan = np.isnan(scores).any(axis=0)
    if not is_nan.any():
        return
    title = "The model outputs nan " + ("everywhere" if is_nan.all() else "in the white area")
    parameters = model.parameters() if isinstance(model, Module) else []
    if not np.isfinite([parameter.data for parameter in parameters]).all():
        title += ":\nsome of its weights are not finite"
    ax.set_title(title, color=palette.BACKWARD)


def _compute_margins(scores: Array, class_index: int) -> Array:
    """Return `scores[class_index]` minus the highest score of any other class, as a square grid."""
    max_other_scores = np.delete(scores, class_index, axis=0).max(axis=0)
    return (scores[class_index] - max_other_scores).reshape(GRID_SIZE, GRID_SIZE)


def _plot_region(ax: Axes, grid_x: Array, grid_y: Array, margins: Array, color: str) -> None:
    """Fill the region of `ax` where `margins` is positive with a tint of `color`, and outline it.

    `grid_x` and `grid_y` are the coordinates of the columns and the rows of `margins`.
    """
    if not (margins > 0).any():
        return
    ax.contourf(grid_x, grid_y, margins, [0, np.inf], colors=[palette.tint(color, REGION_TINT)])
    if (margins < 0).any():
        ax.contour(grid_x, grid_y, margins, [0], colors=[palette.GREY], linewidths=1)


def _plot_examples(ax: Axes, points: Array, name: str, color: str, marker: str) -> Artist:
    """Plot the `points` of the class `name` on `ax`, and return the artist.

    The points have `color` and `marker`, and are drawn in front of the regions.
    """
    artist = ax.scatter(points[:, 0], points[:, 1], c=color, marker=marker, label=name, zorder=3)
    artist.set(edgecolor=palette.PAPER, linewidth=0.6)
    return artist


def _add_legend(ax: Axes, handles: list[Artist], class_names: list[str], title: str) -> None:
    """Add a legend with `title` to `ax`, for `handles` and any other labeled artists.

    `class_names` are the labels of `handles`, and are not parsed as math text.
    """
    other_handles = [x for x in ax.get_legend_handles_labels()[0] if x not in handles]
    legend = ax.legend(
        [*other_handles, *handles],
        [*(str(handle.get_label()) for handle in other_handles), *class_names],
        title=title,
        ncols=math.ceil(len(class_names) / MAX_LEGEND_ROWS),
        columnspacing=0.5,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    for text in legend.texts[len(other_handles) :]:
        text.set_parse_math(False)


# Scoring


def _score_module(
    model: Module, points: Array, labels: Array, grid: Array, threshold: float | None
) -> ClassScores:
    """Return the class scores of `model` at each point of `grid`.

    The scores are the raw outputs, which give a smoother boundary than predicted labels. The
    examples `points` and their `labels` determine the classes, and the default for `threshold`.
    """
    point_outputs = model.predict(points)
    if point_outputs.ndim > 2:
        raise ValueError(
            "plot_boundary: model must predict one class for each row, but it gives a sequence"
        )
    grid_outputs = _predict_on_grid(model, grid)
    if grid_outputs.ndim > 1:
        output_count = grid_outputs.shape[1]
        if threshold is not None:
            raise ValueError(
                f"plot_boundary: threshold requires one output, but model has {output_count}"
            )
        return ClassScores(_match_classes_to_outputs(labels, output_count), grid_outputs.T)

    classes = _get_binary_classes(model, labels)
    legend_title = "class"
    if threshold is None:
        threshold = get_threshold(model, points, point_outputs)
    if threshold is None:
        threshold = _choose_threshold(point_outputs, labels, classes)
        legend_title = f"class,\nsplit at\n{threshold:g}"
    check_threshold(threshold)
    scores = np.array([np.full_like(grid_outputs, threshold), grid_outputs])
    return ClassScores(classes, scores, legend_title)


def _predict_on_grid(model: Module, grid: Array) -> Array:
    try:
        return model.predict(grid)
    except (IndexError, ValueError) as error:
        raise ValueError(
            "plot_boundary: model must accept points between the examples, "
            f"which a model of tokens does not: {error}"
        ) from error


def _get_binary_classes(model: Module, labels: Array) -> Array:
    """Return the negative and the positive class, from `labels` or the last fit of `model`."""
    if not _is_numeric(labels):
        raise ValueError(
            "plot_boundary: y must be numeric for a Module with one output, "
            f"got {labels.tolist()[0]!r}"
        )
    classes = np.unique(labels)
    if len(classes) > 2:
        raise ValueError(
            f"plot_boundary: one output separates two classes, but y has {len(classes)}"
        )
    last_fit = get_last_fit(model)
    if last_fit and np.isin(classes, last_fit.label_pair).all():
        return np.array(last_fit.label_pair)
    if len(classes) == 2:
        return classes
    absent_class = 0 if classes[0] > 0 else 1
    return np.union1d(classes, [absent_class])


def _choose_threshold(outputs: Array, labels: Array, classes: Array) -> float:
    """Return 0 or the midpoint of `classes`, whichever misclassifies fewer of `outputs`.

    `labels` are the true classes. A user-defined training loop fits an output either to its label,
    or as a logit whose sign is the class.
    """
    midpoint = float(classes.mean())

    def count_errors(threshold: float) -> int:
        return int(np.sum((outputs > threshold) != (labels > midpoint)))

    return min(midpoint, 0.0, key=count_errors)


def _match_classes_to_outputs(labels: Array, output_count: int) -> Array:
    """Return a class for each of `output_count` outputs, then any other class in `labels`."""
    classes = np.unique(labels)
    if len(classes) == output_count:  # in sorted order, as in scikit-learn's `classes_`
        return classes
    if not _is_numeric(classes) or classes[0] < 0:
        raise ValueError(
            f"plot_boundary: model has {output_count} outputs, but y has {classes.tolist()!r:.60}: "
            "provide one class for each output, or number the classes from 0"
        )
    return np.union1d(range(output_count), classes)


def _score_estimator(estimator: Any, X: Any, labels: Array, grid: Array) -> ClassScores:
    """Return the log probability of each class of `estimator` at each point of `grid`.

    If `X` is a data frame, `grid` is converted to its type and column names. Raise `ValueError` if
    `labels` contains a class that `estimator` lacks.
    """
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(
            "plot_boundary: model must be an nn.Module, or a classifier with predict_proba such as "
            f"nn.Classifier, got {estimator!r:.60}"
        )
    queries = type(X)(dict(zip(X.columns, grid.T, strict=True))) if is_data_frame(X) else grid
    # Logarithms are close to linear near the boundary, so the contours are smooth.
    scores = np.log(np.maximum(estimator.predict_proba(queries), np.finfo(float).tiny)).T
    classes = estimator.classes_.tolist()
    for label in np.unique(labels).tolist():
        if label not in classes:
            raise ValueError(
                f"plot_boundary: y contains {label!r}, "
                f"but the estimator's classes are {classes!r:.80}"
            )
    return ClassScores(estimator.classes_, scores)


def _is_numeric(labels: Array) -> bool:
    return labels.dtype.kind in "biuf"
