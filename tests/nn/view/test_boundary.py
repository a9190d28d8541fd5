import matplotlib.colors
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

import nn
from autograd_core.view import palette
from nn.view.boundary import plot_boundary
from tests.nn.small_models import set_weights


@pytest.fixture
def ax():
    return Figure().subplots()


def get_region_color(ax, point):
    """Return the hex fill color of the decision region in `ax` that contains `point`."""
    (region,) = [
        collection
        for collection in ax.collections
        if getattr(collection, "filled", False) and collection.get_paths()[0].contains_point(point)
    ]
    return matplotlib.colors.to_hex(region.get_facecolor()[0])


@pytest.mark.parametrize("y", [[0, 1], [-1, 1], [[0], [1]]])
def test_binary_regions_have_class_colors(ax, y):
    model = nn.Neuron(2, activation="linear")
    set_weights([model], [(10, 0, 0)])
    assert plot_boundary(model, [[-1, -1], [1, 1]], y, ax) is ax
    expected = [palette.tint(color, 0.22) for color in palette.SERIES[:2]]
    assert [get_region_color(ax, (x, 0)) for x in (-0.2, 0.2)] == expected


@pytest.mark.parametrize("y", [[0, 1, 2], np.eye(3)])
def test_multiclass_regions_have_class_colors(ax, y):
    model, X = nn.Layer(2, 3, activation="linear"), [(-1, 0), (1, 0), (0, 1)]
    set_weights(model.neurons, [(*x, 0) for x in X])
    plot_boundary(model, X, y, ax)
    expected = [palette.tint(color, 0.22) for color in palette.SERIES[:3]]
    assert [get_region_color(ax, x) for x in X] == expected
    assert [text.get_text() for text in ax.get_legend().texts] == ["0", "1", "2"]


def test_plot_boundary_requires_two_columns_and_class_labels():
    with pytest.raises(ValueError, match="2 columns, got 3"):
        plot_boundary(nn.Neuron(3), [[1, 2, 3]], [0])
    with pytest.raises(ValueError, match="class labels, got 0.5"):
        plot_boundary(nn.Neuron(2), [[1, 2]], [0.5])


@pytest.mark.parametrize("output_count", [1, 2])
def test_title_reports_nan_weights(ax, output_count):
    model = nn.MLP(2, [2, output_count], activation="tanh", seed=0)
    model.parameters()[0].data = np.nan
    plot_boundary(model, *nn.datasets.xor(), ax)
    assert "nan everywhere" in ax.get_title() and "weights" in ax.get_title()


def test_many_classes_have_distinct_colors_and_legend_fits():
    angles = np.arange(30) * np.pi / 15
    X = np.c_[np.cos(angles), np.sin(angles)]
    model = nn.Layer(2, 30, activation="linear")
    figure = Figure((5.5, 4), layout="constrained")
    set_weights(model.neurons, [(*x, 0) for x in X])
    ax = plot_boundary(model, X, range(30), figure.subplots())
    assert len({get_region_color(ax, x) for x in X}) == 30 and not ax.get_title()
    figure.draw_without_rendering()
    legend_corners = ax.get_legend().get_window_extent().corners()
    assert all(figure.bbox.contains(*corner) for corner in legend_corners)


def get_marker_colors(ax):
    markers = [collection for collection in ax.collections if not hasattr(collection, "filled")]
    return [matplotlib.colors.to_hex(marker.get_facecolor()[0]) for marker in markers]


def assert_regions_match_markers(ax, points, labels):
    expected = [palette.tint(color, 0.22) for color in get_marker_colors(ax)]
    assert [get_region_color(ax, point) for point in points] == expected
    assert [text.get_text() for text in ax.get_legend().texts] == [*map(str, labels)]


CLASS_CENTERS = [(-1, 0), (1, 0), (0, 1)]


@pytest.mark.parametrize("labels", [[1, 2, 3], [-1, 0, 1], [10, 20, 3000000], ["a", "b", "c"]])
def test_sorted_labels_map_to_outputs(ax, labels):
    model = nn.Layer(2, 3, activation="linear")
    set_weights(model.neurons, [(*x, 0) for x in CLASS_CENTERS])
    assert_regions_match_markers(
        plot_boundary(model, CLASS_CENTERS, labels, ax), CLASS_CENTERS, labels
    )


def test_labels_index_outputs_if_one_is_unused(ax):
    model = nn.Layer(2, 4, activation="linear")
    set_weights(model.neurons, [(0, 0, -9), *((*x, 0) for x in CLASS_CENTERS)])
    assert_regions_match_markers(
        plot_boundary(model, CLASS_CENTERS, [1, 2, 3], ax), CLASS_CENTERS, [1, 2, 3]
    )
    with pytest.raises(ValueError, match="4 outputs, but y has"):
        plot_boundary(model, CLASS_CENTERS, [-1, 0, 1], ax)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [[1, 2, 3], ["$a^$", "_b", "c"]])
@pytest.mark.parametrize("wrap_estimator", [lambda estimator: estimator, make_pipeline])
def test_estimator_regions_match_markers(ax, wrap_estimator, labels):
    X = pd.DataFrame(CLASS_CENTERS, columns=["width", "height"])
    plot_boundary(wrap_estimator(nn.Classifier((), 0)).fit(X, labels), X, labels, ax)
    assert_regions_match_markers(ax, CLASS_CENTERS, labels)
    ax.figure.draw_without_rendering()  # fails if Matplotlib parses a label as mathtext


def test_plot_boundary_rejects_regressor_unfitted_classifier_and_unknown_label(ax):
    with pytest.raises(TypeError, match="predict_proba"):
        plot_boundary(nn.Regressor(), CLASS_CENTERS, [1, 2, 3], ax)
    with pytest.raises(ValueError, match="not fitted"):
        plot_boundary(nn.Classifier(), CLASS_CENTERS, [1, 2, 3], ax)
    with pytest.raises(ValueError, match="y contains 'x'"):
        plot_boundary(
            nn.Classifier((), 0).fit(CLASS_CENTERS, [*"abc"]), CLASS_CENTERS, [*"abx"], ax
        )
