"""Tests of the `sample_weight` parameter of `fit`, `watch` and the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from tests.counting import count_calls
from tests.nn.small_models import get_parameter_data

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = RNG.normal(size=(60, 2))
REPEAT_COUNTS = RNG.integers(0, 4, 60)
REPEATED_INDICES = np.repeat(np.arange(60), REPEAT_COUNTS)


@pytest.mark.parametrize(
    ("loss", "optimizer", "compile"),
    [
        ("mse", "sgd", True),
        ("mse", "sgd", False),
        ("sse", "sgd", True),
        ("mse", "lm", True),
        ("sse", "lm", True),
        ("mse", "newton", True),
        (lambda output, target: abs(output[0] - target[0]) ** 3, "bfgs", True),
    ],
)
def test_integer_weights_equal_repeated_rows(loss, optimizer, compile):
    def run_training(X, y, **options):
        model = nn.MLP(2, [2, 2], activation="tanh", seed=0)
        options |= {"epochs": 4, "penalty": nn.weight_decay(0.01), "compile": compile}
        return nn.fit(model, X, y, loss, optimizer, **options).loss + get_parameter_data(model)

    expected = run_training(X[REPEATED_INDICES], Y[REPEATED_INDICES])
    assert_allclose(run_training(X, Y, sample_weight=REPEAT_COUNTS), expected, rtol=1e-6)


@pytest.mark.parametrize("batch_size", [None, 1, 7])
@pytest.mark.parametrize("scale", [1e-200, 1e307])
def test_fit_finds_weighted_mean_at_any_scale_and_batch_size(batch_size, scale):
    model = nn.Neuron(1, activation="linear", seed=0)
    targets = np.tile([0.0, 1.0], 20)
    options = {"lr": lambda step: 0.5 / (1 + step / 5), "epochs": 300, "batch_size": batch_size}
    sample_weight = pd.Series(scale * (1 + 2 * targets))
    nn.fit(
        model, np.zeros(40), targets, "mse", "sgd", seed=0, sample_weight=sample_weight, **options
    )
    assert model.b.data == pytest.approx(0.75, abs=0.01)


def test_weighted_fit_is_compiled_and_converges_to_least_squares():
    model = nn.Neuron(2, activation="linear", seed=0)
    sample_weight = REPEAT_COUNTS + 0.5
    histories = []

    def run_training():
        histories.append(nn.fit(model, X, Y[:, 0], sample_weight=sample_weight))

    assert count_calls(nn.Neuron.__call__, run_training) < 10
    assert histories[0].status == "converged"
    row_scales = np.sqrt(sample_weight)[:, None]
    expected = np.linalg.lstsq(row_scales * np.c_[X, np.ones(60)], row_scales * Y[:, :1])[0].ravel()
    assert_allclose(get_parameter_data(model), expected, atol=1e-3)


@pytest.mark.parametrize("training_weights", [None, REPEAT_COUNTS])
@pytest.mark.parametrize("validation_weights", [None, REPEAT_COUNTS[::-1]])
def test_validation_set_has_its_own_weights(training_weights, validation_weights):
    model = nn.MLP(2, [2], seed=0)
    validation = (X, -Y, validation_weights)
    history = nn.fit(model, X, Y, epochs=50, validation=validation, sample_weight=training_weights)
    expected = np.average(((model.predict(X) + Y) ** 2).mean(axis=1), weights=validation_weights)
    assert history.validation_loss[-1] == pytest.approx(expected)


def test_watch_trains_with_weights():
    models = [nn.MLP(2, [2], seed=0) for _ in range(2)]
    for run_training, model in zip((nn.fit, nn.watch), models, strict=True):
        run_training(model, X, Y, epochs=3, sample_weight=REPEAT_COUNTS)
    assert_allclose(*map(get_parameter_data, models))


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        ([1, 1], "each of the 3 rows"),
        (np.ones((3, 2)), r"shape is \(3, 2\)"),
        ([1, -1, 1], "row 1 is -1"),
        ([1, np.nan, 1], "nan at row 1"),
        ([0, 0, 0], "zero for every row"),
        ({0: 1, 1: 2, 2: 1}, "keys"),
    ],
)
def test_invalid_weights_are_rejected(sample_weight, message):
    for run_training in (
        lambda *data, **options: nn.fit(nn.Neuron(1), *data, **options),
        nn.Regressor().fit,
    ):
        with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
            run_training([[0], [1], [2]], [0, 1, 1], sample_weight=sample_weight)


@pytest.mark.parametrize("scale", [1, 0.001, 1e6], ids=["counts", "fractions", "large"])
def test_estimators_fit_weighted_mean(scale):
    features, targets = np.zeros((40, 1)), np.tile([0, 1], 20)
    sample_weight = scale * (1 + 2 * targets)
    regressor = nn.Regressor((), 0, decay=0).fit(features, targets, sample_weight=sample_weight)
    classifier = nn.Classifier((), 0).fit(features, targets, sample_weight=sample_weight)
    assert regressor.predict([[0]])[0] == pytest.approx(0.75, abs=0.02)
    assert classifier.predict_proba([[0]])[0, 1] == pytest.approx(0.75, abs=0.05)


def test_estimator_with_counts_equals_repeated_rows_in_any_order():
    weighted_regressor = nn.Regressor(4, 0).fit(X, Y, sample_weight=REPEAT_COUNTS)
    repeated_regressor = nn.Regressor(4, 0).fit(
        X[REPEATED_INDICES[::-1]], Y[REPEATED_INDICES[::-1]]
    )
    assert_array_equal(weighted_regressor.predict(X), repeated_regressor.predict(X))


def test_regressor_ignores_outlier_with_near_zero_weight():
    x = np.linspace(-1, 1, 50)
    sample_weight = np.r_[1e-18, np.ones(49)]
    regressor = nn.Regressor((), 0).fit(x[:, None], np.r_[1e6, x[1:]], sample_weight=sample_weight)
    assert_allclose(regressor.predict(x[:, None]), x, atol=0.02)


def test_classifier_drops_class_whose_weight_is_zero():
    classifier = nn.Classifier((), 0).fit([[0], [1], [2]], list("abc"), sample_weight=[1, 0, 0.5])
    assert classifier.classes_.tolist() == ["a", "c"]
    assert classifier.predict([[0], [2]]).tolist() == ["a", "c"]
