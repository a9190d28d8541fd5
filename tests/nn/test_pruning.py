import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from nn import pruning
from tests.nn.least_squares import OPTIMAL_WEIGHTS, CoefficientModel, X, Y


@pytest.mark.parametrize("method", ["magnitude", "obd", "obs"])
def test_saliency_matches_formula_with_penalty_of_last_fit(method):
    model = CoefficientModel(ag.dot, OPTIMAL_WEIGHTS)
    nn.fit(model, X, Y, optimizer="newton", penalty=nn.weight_decay(0.3))
    w = model.get_weights()
    hessian = 2 * X.T @ X / 40 + 0.6 * np.eye(5)
    curvature = {"obd": hessian.diagonal(), "obs": 1 / np.linalg.inv(hessian).diagonal()}
    saliency = curvature[method] * w**2 / 2 if method in curvature else abs(w)
    (removal,) = nn.prune(model, X, Y, method, keep=4)
    expected_mse = np.mean((X @ model.get_weights() - Y) ** 2)
    assert removal == (
        f"b[{saliency.argmin()}]",
        pytest.approx(saliency.min()),
        pytest.approx(expected_mse),
    )


def test_obs_refits_remaining_weights_and_pruned_weights_stay_zero():
    model = CoefficientModel(ag.dot, OPTIMAL_WEIGHTS)
    adam = nn.Adam(model.parameters())
    nn.prune(model, X, Y, keep=2)
    is_remaining = model.get_weights() != 0
    assert_allclose(
        model.get_weights()[is_remaining], np.linalg.lstsq(X[:, is_remaining], Y)[0], rtol=1e-5
    )
    nn.fit(model, X, Y, optimizer=adam, epochs=50)
    assert (model.get_weights() != 0).sum() == len(model.parameters()) == 2


def test_obs_is_invariant_to_input_scale():
    column_scales = np.array([1e6, 1, 1, 1e-6, 1])
    expected = nn.prune(CoefficientModel(ag.dot, OPTIMAL_WEIGHTS), X, Y, keep=2)
    actual = nn.prune(
        CoefficientModel(ag.dot, OPTIMAL_WEIGHTS / column_scales), X * column_scales, Y, keep=2
    )
    assert actual == [pytest.approx(removal) for removal in expected]


def test_prune_reports_cross_entropy_for_class_indices():
    model = nn.MLP(5, [3], seed=0)
    labels = np.arange(40) % 3
    *_, last_removal = nn.prune(model, X, labels, keep=0, method="obd")
    assert last_removal.error == pytest.approx(np.log(3))


def test_obs_stays_optimal_with_several_removals_per_hessian():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 200)), rng.normal(size=400)
    model = CoefficientModel(ag.dot, np.linalg.lstsq(X, y)[0])
    nn.prune(model, X, y, keep=180)
    is_remaining = model.get_weights() != 0
    assert_allclose(
        model.get_weights()[is_remaining], np.linalg.lstsq(X[:, is_remaining], y)[0], rtol=1e-4
    )


def test_slow_pruning_shows_progress_bar_unless_disabled(monkeypatch, capsys):
    monkeypatch.setattr("nn.training.monitors.PROGRESS_BAR_DELAY_SECONDS", 0)
    nn.prune(CoefficientModel(ag.dot, OPTIMAL_WEIGHTS), X, Y, keep=2, progress=False)
    assert capsys.readouterr().err == ""
    nn.prune(CoefficientModel(ag.dot, OPTIMAL_WEIGHTS), X, Y, keep=2)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("smallest_eigenvalue", [0.1, -0.1])
def test_inverse_factor_matches_inverse_of_hessian(smallest_eigenvalue):
    """Check `_factor_inverse`, which uses the absolute value of a negative eigenvalue.

    The Hessian has over `4 * MAX_DIRECT_INVERSE_SIZE` rows, so the blockwise inversion recurses.
    """
    size = 4 * pruning.MAX_DIRECT_INVERSE_SIZE + 3
    eigenvectors = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    hessian = (
        eigenvectors * np.r_[smallest_eigenvalue, np.linspace(1, 2, size - 1)] @ eigenvectors.T
    )
    scale = np.sqrt(hessian.diagonal())
    hessian /= np.outer(scale, scale)
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    factor = pruning._factor_inverse(hessian)
    assert np.allclose(factor.T @ factor, eigenvectors / abs(eigenvalues) @ eigenvectors.T)
