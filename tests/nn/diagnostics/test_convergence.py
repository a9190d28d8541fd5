"""Tests of the convergence status of `fit`, and of its diagnostics for badly scaled columns."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import autograd_core as ag
import nn
from tests.nn.small_models import XOR, FormulaModel, X, Y

DAYS = np.arange(31.0)
NOISY_TARGETS = DAYS + np.random.default_rng(0).normal(0, 2, 31)
YEARS = 1990 + DAYS
INPUTS_BY_UNIT = {
    "standardized": (DAYS - 15) / 9,
    "years": YEARS,
    "seconds": 1.7e9 + DAYS,
    "nanoseconds": 1.7e18 + 1e14 * DAYS,
    "scaled_by_1e-30": 1e-30 * DAYS,
}


def compute_mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.mark.filterwarnings("ignore:training")
@pytest.mark.parametrize("unit", INPUTS_BY_UNIT)
@pytest.mark.parametrize("method", ["adam", "rprop", "steepest", "cg", "bfgs", "newton", "lm"])
def test_fit_reports_convergence_only_at_minimum_in_any_unit(method, unit):
    optimal_predictions = np.polyval(np.polyfit(DAYS, NOISY_TARGETS, 1), DAYS)
    min_mse = np.mean((optimal_predictions - NOISY_TARGETS) ** 2)
    model = nn.Neuron(1, nonlin=False, seed=0)
    status = nn.fit(model, INPUTS_BY_UNIT[unit], NOISY_TARGETS, optimizer=method).status
    actual_mse = compute_mse(model, INPUTS_BY_UNIT[unit], NOISY_TARGETS)
    if status == "converged":
        assert actual_mse == pytest.approx(min_mse, rel=1e-3)
    else:
        assert unit != "standardized"
    if status == "stalled":
        assert actual_mse > min_mse * 1.0001


@pytest.mark.parametrize("batch_size", [1, 8])
def test_minibatch_training_converges_within_gradient_noise(batch_size):
    model = FormulaModel(ag.dot)
    history = nn.fit(model, X, Y, batch_size=batch_size, lr=1e-3, seed=0)
    min_mse = np.linalg.lstsq(X, Y)[1] / len(X)
    assert history.status == "converged"
    assert compute_mse(model, X, Y) < 1.02 * min_mse


def test_fit_reports_stall_when_all_relus_are_dead():
    model = nn.MLP(2, [4, 1], seed=0)
    for neuron in model.layers[0].neurons:
        neuron.b.data = -100
    assert nn.fit(model, *XOR).status == "stalled"


def test_fit_reports_convergence_when_strong_penalty_zeroes_weights():
    history = nn.fit(nn.MLP(5, [4, 1], seed=0), X, Y, penalty=nn.weight_decay(10))
    assert history.status == "converged"


def test_convergence_check_leaves_stateful_model_unchanged():
    class CallCountingModel(FormulaModel):
        call_count = 0

        def __call__(self, x):
            self.call_count += 1
            return super().__call__(x)

    model = CallCountingModel(ag.dot)
    history = nn.fit(model, X, Y, lr=0.1, compile=False)
    assert history.status == "converged"
    assert model.call_count == len(history.loss) * len(X)


# Warnings about scaling


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("method", ["adam", "steepest"])
def test_scaling_warning_names_column_and_suggested_standardization_succeeds(activation, method):
    table = pd.DataFrame({"noise": np.sin(DAYS**2), "year": YEARS})
    targets = DAYS / 30
    model = nn.MLP(2, [8, 1], activation=activation, seed=0)
    message = "'year' of X ranges from 1990 to 2020.*Standardize"
    with pytest.warns(UserWarning, match=message) as warning_records:
        assert nn.fit(model, table, targets, optimizer=method).status != "converged"
    assert warning_records[0].filename == __file__

    network = nn.MLP(2, [8, 1], activation=activation, seed=0)
    with warnings.catch_warnings(action="error"):
        standardized_model = nn.Sequential(nn.Standardize().fit(table), network)
        nn.fit(standardized_model, table, targets)
    assert compute_mse(standardized_model, table, targets) < 1e-3


def test_divergence_error_names_badly_scaled_column():
    message = r"lower lr.*currently 0\.01.*column 0 of X ranges from 1990"
    with pytest.raises(FloatingPointError, match=message):
        nn.fit(nn.Neuron(1, nonlin=False), YEARS, DAYS, optimizer="sgd")


def test_fit_does_not_warn_about_scaling_unless_it_prevents_convergence():
    noise = np.random.default_rng(1).normal(size=31)
    with warnings.catch_warnings(action="error"):
        nn.fit(nn.MLP(13, [16, 3], seed=0), *load_wine(return_X_y=True), "cross_entropy")
        nn.fit(nn.Neuron(1, nonlin=False), YEARS, DAYS, epochs=3)
        history = nn.fit(nn.Neuron(1, nonlin=False), YEARS, noise, optimizer="lm")
    assert history.status == "converged"


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
@pytest.mark.parametrize("decay", [1e-6, 1e-4])
def test_penalty_does_not_suppress_underfit_warning(activation, decay):
    model = nn.MLP(1, [8, 1], activation=activation, seed=0)
    with pytest.warns(UserWarning, match="made little progress"):
        history = nn.fit(model, YEARS, DAYS / 2, penalty=nn.weight_decay(decay))
    assert history.status != "converged"


def test_scaling_warning_names_only_badly_scaled_column():
    inputs = X[:, :2] * [1, 5] + [0, 2000]
    with pytest.warns(UserWarning, match="before reaching a minimum.*column 1 of X"):
        nn.fit(nn.Neuron(2, nonlin=False, seed=0), inputs, X[:, :2] @ [2, 1])
