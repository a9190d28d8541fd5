"""Tests of when `fit` restores the weights of the epoch with the lowest loss."""

import numpy as np
import pytest

import autograd_core as ag
import nn
from tests.nn.small_models import FormulaModel, X, Y, get_parameter_data


def compute_mse(model):
    return np.mean((model.predict(X) - Y) ** 2)


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("options", [{}, {"compile": False}, {"callback": lambda epoch: None}])
def test_fit_without_epochs_restores_lowest_loss_weights(options, monkeypatch):
    monkeypatch.setattr("nn.training.options.DEFAULT_MAX_EPOCHS", 190)
    requested_steps = []

    def get_lr(step):
        requested_steps.append(step)
        return 0.01 if step < 170 else 3.0

    model = FormulaModel(ag.dot)
    history = nn.fit(model, X, Y, lr=get_lr, **options)
    assert history.loss[-1] > 2 * min(history.loss)
    assert requested_steps == list(range(190))
    assert compute_mse(model) == pytest.approx(min(history.loss), rel=1e-12)
    assert history.loss[history.kept - 1] == min(history.loss)
    assert f"at epoch {history.kept}" in repr(history)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_fit_without_epochs_restores_lowest_loss_weights_after_divergence(batch_size):
    def get_lr(step):
        return 0.05 if step < 170 else 1e3

    model = FormulaModel(ag.dot)
    with pytest.raises(FloatingPointError):
        nn.fit(model, X, Y, "mse", "sgd", get_lr, batch_size=batch_size, seed=0)
    min_mse = np.linalg.lstsq(X, Y)[1] / len(X)
    assert compute_mse(model) < 1.2 * min_mse


def test_fit_with_epochs_keeps_weights_of_last_epoch():
    model = FormulaModel(ag.dot)
    history = nn.fit(model, X, Y, lr=lambda step: 0.01 + 3 * (step > 170), epochs=175)
    assert history.kept is None
    assert compute_mse(model) > 2 * min(history.loss)


def test_restoring_weights_does_not_revert_callback_changes(monkeypatch):
    monkeypatch.setattr("nn.training.options.DEFAULT_MAX_EPOCHS", 150)
    model = FormulaModel(ag.dot)

    def zero_weight(epoch):
        if epoch > 100:
            model.b[1].data = 0

    nn.fit(model, X, Y, callback=zero_weight)
    assert get_parameter_data(model)[1] == 0


def test_early_stopping_restores_weights_with_lowest_validation_loss():
    model = nn.MLP(5, [30, 1], seed=0)
    history = nn.fit(model, X[:12], Y[:12], validation=(X[12:], Y[12:]), patience=20)
    assert history.status == "stopped early"
    assert np.argmin(history.validation_loss) == len(history.loss) - 21
    validation_mse = np.mean((model.predict(X[12:]) - Y[12:]) ** 2)
    assert validation_mse == pytest.approx(min(history.validation_loss))
