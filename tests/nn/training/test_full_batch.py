"""Tests that the full-batch optimizers converge to known solutions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from tests.nn.least_squares import CoefficientModel, X, Y


@pytest.mark.parametrize("method", ["steepest", "cg", "bfgs", "newton", "lm"])
@pytest.mark.parametrize("is_coupled", [False, True])
def test_quadratic_penalty_matches_ridge_regression(method, is_coupled):
    strength = 0.1
    penalty_matrix = np.eye(5) + is_coupled  # coupling adds 1 to every entry

    def compute_coupled_penalty(w):
        return strength * (w @ penalty_matrix @ w)

    penalty = compute_coupled_penalty if is_coupled else nn.weight_decay(strength)
    model = CoefficientModel(ag.dot, np.zeros(5))
    history = nn.fit(model, X, Y, optimizer=method, penalty=penalty)
    expected = np.linalg.solve(X.T @ X + len(X) * strength * penalty_matrix, X.T @ Y)
    assert_allclose(model.get_weights(), expected, atol=1e-4)
    assert history.status == "converged"
    assert history.loss == sorted(history.loss, reverse=True)
    assert len(history.damping) == (len(history.loss) if method == "lm" else 0)


# Each problem is (formula, range of x, true coefficients, initial coefficients).
CURVE_FITTING_PROBLEMS = {
    "similar_exponentials": (
        lambda b, x: b[0] * ag.exp(-b[1] * x[0]) + b[2] * ag.exp(-b[3] * x[0]),
        (0, 2), [1, 3, 2, 4], [0.3, 0.5, 6, 7],
    ),
    "rational_cubic": (
        lambda b, x: (b[0] + b[1] * x[0] + b[2] * x[0] ** 3) / (1 + b[3] * x[0] ** 3),
        (10, 900), [2, 0.03, 4e-6, 2e-7], [10, 1, 1e-5, 1e-6],
    ),
    "exponential_of_reciprocal": (
        lambda b, x: b[0] * ag.exp(b[1] / (x[0] + b[2])),
        (40, 130), [0.01, 5000, 300], [1, 100_000, 9000],
    ),
    "narrow_gaussian": (
        lambda b, x: b[0] * ag.exp(-(((x[0] - b[1]) / b[2]) ** 2)),
        (0, 100), [3, 50, 6], [1, 75, 15],
    ),
}  # fmt: skip


@pytest.mark.parametrize("problem_name", CURVE_FITTING_PROBLEMS)
def test_levenberg_marquardt_recovers_coefficients_from_distant_initial_point(problem_name):
    formula, x_range, true_coefficients, initial_coefficients = CURVE_FITTING_PROBLEMS[problem_name]
    inputs = np.linspace(*x_range, 40)
    targets = [formula(true_coefficients, [x]) for x in inputs]
    model = CoefficientModel(formula, initial_coefficients)
    assert nn.fit(model, inputs, targets, optimizer="lm").status == "converged"
    assert_allclose(model.get_weights(), true_coefficients, rtol=1e-8)


def test_methods_with_dense_matrices_reject_too_many_parameters():
    model = nn.Neuron(10_001)
    with pytest.raises(ValueError, match="'cg'"):
        nn.fit(model, np.ones((2, 10_001)), [0, 1], optimizer="bfgs")
    with pytest.raises(ValueError, match="'obd'"):
        nn.prune(model, np.ones((2, 10_001)), [0, 1], keep=5)
