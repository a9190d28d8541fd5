"""Tests that `watch` trains identically to `fit`, and that its frames match the model."""

import itertools
import math
import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import autograd_core as ag
import nn
from autograd_core.view import palette
from nn.view.animation.shapes import Heatmap, Polylines, Text
from tests.nn.small_models import get_parameter_data, set_weights

X, Y = nn.datasets.moons(60)
VALIDATION_SET = nn.datasets.moons(30, noise=0.5, seed=1)
X_1D = np.linspace(-3, 3, 30)
X_30D = np.random.default_rng(0).normal(size=(60, 30))
TOKENS = [[0, 1], [2, 0]]


def create_mlp(*layer_sizes, input_count=2, activation="tanh"):
    return nn.MLP(input_count, layer_sizes or [4, 1], activation=activation, seed=0)


def get_last_frame_texts(animation):
    shapes = [shape for panel in animation._timeline.create_panels(-1) for shape in panel.shapes]
    return [shape.text for shape in shapes if isinstance(shape, Text)]


def get_heatmap_color(heatmap, x_fraction, y_fraction):
    """Return the color of `heatmap` at `(x_fraction, y_fraction)`; (0, 0) is the bottom left."""
    resolution = math.isqrt(len(heatmap.pixels))
    row = int((1 - y_fraction) * resolution)
    column = int(x_fraction * resolution)
    return heatmap.colors[ord(heatmap.pixels[row * resolution + column])]


def is_blue(color):
    red, _, blue = bytes.fromhex(color[1:])
    return blue > red


def make_pruning_callback(model):
    return lambda epoch: epoch == 20 and nn.prune(model, X, Y, "magnitude", keep=12)


# Each function takes the model, and returns keyword arguments for `fit`.
FIT_OPTIONS = {
    "minibatches": lambda _: {"loss": "bce", "epochs": 150, "batch_size": 16},
    "until converged": lambda _: {"lr": 0.1, "penalty": nn.weight_decay(0.1)},
    "schedule": lambda model: {"optimizer": nn.SGD(model.parameters(), lambda t: 1 / (9 + t), 0.9)},
    "early stopping": lambda _: {"lr": 0.1, "validation": VALIDATION_SET, "patience": 10},
    "bfgs": lambda _: {"optimizer": "bfgs", "epochs": 40},
    "lm": lambda _: {"optimizer": "lm", "epochs": 40},
    "callback": lambda model: {"epochs": 40, "callback": make_pruning_callback(model)},
    "eager": lambda _: {"epochs": 3, "compile": False},
    "no epochs": lambda _: {"epochs": 0},
}


@pytest.mark.slow
@pytest.mark.parametrize("case_name", FIT_OPTIONS)
def test_watch_matches_fit_exactly(case_name):
    def run_training(train_model):
        random.seed(0)
        model = create_mlp()
        result = train_model(model, X, Y, **FIT_OPTIONS[case_name](model))
        grads = [parameter.grad for parameter in model.parameters()]
        return result, (get_parameter_data(model), grads, random.random())

    animation, actual_state = run_training(nn.watch)
    history, expected_state = run_training(nn.fit)
    assert animation.history == history
    assert actual_state == expected_state
    assert "Activations" in get_last_frame_texts(animation)
    assert "<img" in str(animation._repr_mimebundle_())


class StatefulModel(nn.Module):
    """A model that mutates a counter, a list, a `Value` and two random generators in each call."""

    def __init__(self):
        self.mlp = create_mlp()
        self.call_count = 0
        self.output_log = []
        self.last_output = ag.Value(0)
        self.rng = np.random.default_rng(0)
        self.freeze(self.last_output)

    def __call__(self, x):
        self.call_count += 1
        self.output_log.append(self.last_output.data)
        noise = self.rng.random() + random.random()
        output = self.mlp(x) + 0.1 * self.last_output + 0.1 * noise
        self.last_output.data = output.data
        return output


def test_watch_leaves_stateful_model_in_same_state_as_fit():
    def run_training(train_model):
        random.seed(0)
        model = StatefulModel()
        with pytest.warns(UserWarning, match="running eagerly") as warning_records:
            result = train_model(model, X, Y, epochs=4)
        model_state = (
            get_parameter_data(model),
            model.call_count,
            model.output_log,
            model.rng.random(),
        )
        return result, (len(warning_records), model_state)

    animation, actual_state = run_training(nn.watch)
    history, expected_state = run_training(nn.fit)
    assert animation.history == history
    assert actual_state == expected_state
    assert animation._timeline.snapshots[-1].grid_outputs.shape == (1, 15, 15)


@pytest.mark.filterwarnings("ignore:running eagerly")
def test_probe_does_not_call_model_that_holds_iterator():
    class IteratorModel(nn.Module):
        def __init__(self):
            self.w = ag.Value(1)
            self.counter = itertools.count()

        def __call__(self, x):
            return self.w * x[0] + next(self.counter) / 1000

    animation = nn.watch(IteratorModel(), X, Y, epochs=3)
    assert animation.history == nn.fit(IteratorModel(), X, Y, epochs=3)
    assert any("iterator" in text for text in get_last_frame_texts(animation))


def test_snapshots_include_first_20_epochs_and_subsample_later_epochs():
    snapshots = nn.watch(create_mlp(), X, Y, epochs=5000)._timeline.snapshots
    epochs = [snapshot.epoch for snapshot in snapshots]
    assert epochs[:20] == list(range(20))
    assert epochs[-1] == 5000
    assert len(epochs) < 120
    assert epochs == sorted(set(epochs))


def test_snapshot_has_gradients_and_activations_of_its_epoch():
    scaler = nn.Standardize().fit(X)
    animation = nn.watch(nn.Sequential(scaler, create_mlp(3, 2, 1)), X, Y, "bce", epochs=30)
    snapshot = animation._timeline.snapshots[7]

    mlp = create_mlp(3, 2, 1)
    model = nn.Sequential(scaler, mlp)
    nn.fit(model, X, Y, "bce", epochs=7)
    ag.mean([nn.bce(model(x), y) for x, y in zip(X, Y, strict=True)]).backward()
    expected_rms = [
        np.sqrt(np.mean([parameter.grad**2 for parameter in layer.parameters()]))
        for layer in mlp.layers
    ]
    assert list(snapshot.gradient_rms) == ["hidden 1", "hidden 2", "output"]
    assert_allclose(list(snapshot.gradient_rms.values()), expected_rms)

    inputs, standardized, first_hidden, *_ = (
        [snapshot.activations[unit].ravel() for unit in column] for column in snapshot.columns
    )
    assert_allclose(standardized, scaler.transform(np.transpose(inputs)).T)
    assert_allclose(first_hidden, mlp.layers[0].predict(np.transpose(standardized)).T)
    assert_allclose(snapshot.example_outputs[0], model.predict(X))
    assert snapshot.grid_outputs.shape == (1, 72, 72)  # the resolution of the compiled path


def test_gradient_chart_shows_vanishing_gradient_in_deep_sigmoid_network():
    animation = nn.watch(create_mlp(*[3] * 7, 1, activation="sigmoid"), X, Y, "bce", epochs=1)
    bars = [
        shape.paths[0]
        for shape in animation._timeline.create_panels(0)[2].shapes
        if isinstance(shape, Polylines) and shape.color == palette.VERMILION
    ]
    bar_lengths = [right - left for left, _, right, _ in bars]
    assert len(bar_lengths) == 8
    assert 0 < bar_lengths[0] < bar_lengths[4] < bar_lengths[7]
    assert bar_lengths[7] > 3 * bar_lengths[0]


def test_heatmaps_have_correct_orientation_and_edges_encode_weights():
    model = nn.Neuron(2, activation="linear")
    set_weights([model], [(-0.5, 3, 0)])
    animation = nn.watch(model, [[-1, -1], [1, 1]], [0, 1], "bce", epochs=0)
    network_panel, output_panel, *_ = animation._timeline.create_panels(0)

    *_, thumbnail = (shape for shape in network_panel.shapes if isinstance(shape, Heatmap))
    for heatmap in (thumbnail, output_panel.shapes[1]):
        assert is_blue(get_heatmap_color(heatmap, 0.5, 0.9))
        assert not is_blue(get_heatmap_color(heatmap, 0.5, 0.1))
        assert is_blue(get_heatmap_color(heatmap, 0.05, 0.5))
        assert not is_blue(get_heatmap_color(heatmap, 0.95, 0.5))

    negative_markers, positive_markers = sorted(
        output_panel.shapes[3:5], key=lambda markers: markers.centers[0]
    )
    assert is_blue(positive_markers.fill)
    assert positive_markers.centers[1] < negative_markers.centers[1]

    edges = [shape for shape in network_panel.shapes if isinstance(shape, Polylines)]
    thin_edge, thick_edge = edges[:2]
    assert is_blue(thick_edge.color)
    assert not is_blue(thin_edge.color)
    assert thick_edge.width > 3 * thin_edge.width
    assert "Output: 2 of 2 examples correct" in get_last_frame_texts(animation)


def test_output_curve_passes_through_exactly_fitted_examples():
    model = create_mlp(6, 1, input_count=1)
    animation = nn.watch(model, X_1D, model.predict(X_1D), epochs=0)
    _, markers, *_, curve = animation._timeline.create_panels(-1)[1].shapes
    curve_xs, curve_ys = np.reshape(curve.paths[0], (-1, 2)).T
    marker_xs, marker_ys = np.reshape(markers.centers, (-1, 2)).T
    assert_allclose(np.interp(marker_xs, curve_xs, curve_ys), marker_ys, atol=1)


class NextTokenModel(nn.Module):
    def __init__(self):
        self.tokens = nn.Embedding(3, 4, seed=0)
        self.head = nn.Layer(4, 3, nonlin=False, seed=0)

    def __call__(self, tokens):
        return [self.head(self.tokens(token)) for token in tokens]


class SquareRootModel(nn.Module):
    """A model without neurons, whose input must be a nonnegative float."""

    def __init__(self):
        self.scale = ag.Value(1)

    def __call__(self, x):
        return self.scale * math.sqrt(x[0])


class BranchingModel(nn.Module):
    def __init__(self):
        self.left = create_mlp(2, 1)
        self.right = create_mlp(3, 1)

    def __call__(self, x):
        return self.left(x) if x[0] < 0.5 else self.right(x)


# Each value is (factory of `watch` arguments, panel count, labels expected in the last frame).
MODEL_CASES = {
    "sequence": (
        lambda: (NextTokenModel(), TOKENS, TOKENS, "cross_entropy"),
        2,
        {"embedding", "head"},
    ),
    "tokens": (
        lambda: (nn.Sequential(nn.Embedding(3, 1, seed=0), create_mlp()), TOKENS, [0, 1]),
        2,
        {"embedding", "hidden 1", "output"},
    ),
    "many inputs": (lambda: (create_mlp(input_count=30), X_30D, Y), 2, {"hidden 1"}),
    "wide": (lambda: (create_mlp(100, 1), X, Y), 4, {"+85"}),
    "deep": (lambda: (create_mlp(*[2] * 30, 1), X, Y), 3, {"hidden 8", "16 more", "hidden 30"}),
    "many classes": (
        lambda: (create_mlp(4, 20), X, np.arange(60) % 20, "cross_entropy"),
        4,
        {"… 19"},
    ),
    "one-hot": (lambda: (create_mlp(4, 2), X, np.eye(2)[Y]), 4, {"class 0"}),
    "signed labels": (lambda: (create_mlp(), X, 2 * Y - 1, "hinge"), 4, {"class -1"}),
    "surfaces": (lambda: (create_mlp(4, 2), X, X), 4, {"The first of 2 outputs"}),
    "constant": (lambda: (create_mlp(), [[1, 1]], [5]), 4, {"Loss"}),
    "probability": (lambda: (create_mlp(input_count=1), X_1D, X_1D > 0, "bce"), 4, {"probability"}),
    "curves": (lambda: (create_mlp(4, 2, input_count=1), X_1D, np.c_[X_1D, -X_1D]), 4, {"Outputs"}),
    "no neurons": (lambda: (SquareRootModel(), X_1D + 9, X_1D), 3, {"scale", "Output"}),
    "fails on grid": (lambda: (SquareRootModel(), X_1D + 3, X_1D), 2, {"scale"}),
    "branches": (lambda: (BranchingModel(), X, Y), 4, {"hidden 1"}),
    "column names": (
        lambda: (create_mlp(), pd.DataFrame(X, columns=["$a$", "b\n"]), Y),
        4,
        {"$a$", r"b\n"},
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore:running eagerly")
@pytest.mark.parametrize("case_name", MODEL_CASES)
def test_animation_has_every_panel_that_model_supports(case_name):
    make_arguments, panel_count, expected_texts = MODEL_CASES[case_name]
    animation = nn.watch(*make_arguments(), epochs=2)
    texts = get_last_frame_texts(animation)
    assert len(animation._timeline.create_panels(0)) == panel_count
    assert expected_texts <= set(texts)
    assert f"training {animation.history.loss[-1]:.3g}" in texts
    assert 'alt="Epoch 2 of 2"' in animation._repr_mimebundle_()["text/html"]


def test_last_frame_shows_best_epoch_after_early_stopping():
    model = create_mlp()
    animation = nn.watch(model, X, Y, lr=0.1, validation=VALIDATION_SET, patience=10)
    timeline = animation._timeline
    best_epoch = animation.history.kept
    last_epoch = best_epoch + 10
    assert [timeline.format_heading(i) for i in range(len(timeline))][-2:] == [
        f"Epoch {last_epoch} of {last_epoch}: stopped early",
        f"Restored the best epoch, {best_epoch}",
    ]
    assert_allclose(timeline.snapshots[-1].example_outputs[0], model.predict(X))


@pytest.mark.parametrize("input_count", [1, 2])
def test_divergence_warns_once_and_returns_animation(input_count, tmp_path):
    model = create_mlp(input_count=input_count)
    with pytest.warns(RuntimeWarning, match="lower lr") as warning_records:
        animation = nn.watch(model, X[:, :input_count], Y, optimizer="sgd", lr=50)
        animation.save(tmp_path / "run.html")
        animation.save(tmp_path / "run.png")
    assert len(warning_records) == 1
    assert animation.history.status == "diverged"
    timeline = animation._timeline
    assert timeline.format_heading(timeline.last_frame_index).endswith("diverged")


def test_frame_reports_nan_weights(tmp_path):
    model = create_mlp()
    model.parameters()[0].data = math.nan
    with pytest.warns(RuntimeWarning, match="not finite"):
        animation = nn.watch(model, X, Y)
    animation.save(tmp_path / "run.html")
    assert {"Output: nan", "nan"} <= set(get_last_frame_texts(animation))


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, FloatingPointError])
def test_callback_exception_propagates_and_preserves_trained_weights(error_type):
    def raise_in_fifth_epoch(epoch):
        if epoch == 4:
            raise error_type

    model = create_mlp()
    with pytest.raises(error_type):
        nn.watch(model, X, Y, callback=raise_in_fifth_epoch)
    expected_model = create_mlp()
    nn.fit(expected_model, X, Y, epochs=5)
    assert_allclose(get_parameter_data(model), get_parameter_data(expected_model))


def test_watch_and_save_reject_invalid_arguments(tmp_path):
    with pytest.raises(ValueError, match="X has 60 rows, but y has 2"):
        nn.watch(create_mlp(), X, [0, 1])
    with pytest.raises(TypeError, match="epoch"):
        nn.watch(create_mlp(), X, Y, epoch=3)
    with pytest.raises(ValueError, match=r"\.html, \.gif or \.png"):
        nn.watch(create_mlp(), X, Y, epochs=0).save(tmp_path / "run.mp4")


def test_gif_has_every_frame_and_longer_last_frame(tmp_path):
    nn.watch(create_mlp(), X, Y, epochs=5).save(tmp_path / "run.GIF")
    with Image.open(tmp_path / "run.GIF") as gif:
        gif.seek(5)
        assert gif.n_frames == 6
        assert gif.info["duration"] > 2000
        assert gif.width == 840


@pytest.mark.slow
def test_page_of_long_run_on_large_network_is_under_2_mb(tmp_path):
    animation = nn.watch(create_mlp(16, 16, 16, 1), *nn.datasets.spirals(), "bce", epochs=5000)
    animation.save(tmp_path / "run.html")
    assert (tmp_path / "run.html").stat().st_size < 2_000_000
