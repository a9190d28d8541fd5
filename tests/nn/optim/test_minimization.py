"""Tests of `minimize` on objectives whose minima are known in closed form."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import autograd_core as ag
import nn

METHODS = ["steepest", "cg", "bfgs", "newton"]

# Each problem is (objective, initial point, minimizer).
PROBLEMS = {
    "rosenbrock": (lambda p: 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2, [-1.2, 1], [1, 1]),
    "near_maximum": (lambda p: (p[0] ** 2 - 1) ** 2 + (p[1] - 1) ** 2, [0.01, 0], [1, 1]),
    "domain_boundary": (lambda x: 100 * x - ag.log(x), 30, 0.01),
    "large_initial_gradient": (lambda x: ag.cosh(x - 1), 400, 1),
    "small_scale": (lambda p: 1e-30 * ((p[0] - 3) ** 2 + 5 * (p[1] - 2) ** 2), [0, 0], [3, 2]),
    "distant_minimum": (lambda x: (x - 1e9) ** 2, 0, 1e9),
    "branches": (
        lambda p: (p[0] - 2) ** 2 + (p[1] - 1) ** 2 * (9 if p[0] > 5 else 1),
        [9, 9],
        [2, 1],
    ),
}


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("problem_name", PROBLEMS)
def test_minimize_finds_the_minimum(problem_name, method):
    objective, x0, expected = PROBLEMS[problem_name]
    result = nn.minimize(objective, x0, method)
    assert result.status == "converged"
    assert np.array_equal(result.path[0], x0)
    assert_allclose(result.x, expected, rtol=1e-6)


@pytest.mark.parametrize(("method", "step_count"), [("newton", 1), ("cg", 2)])
def test_quadratic_takes_theoretical_step_count(method, step_count):
    result = nn.minimize(lambda w: w[0] ** 2 / 2 + w[0] * w[1] + 10 * w[1] ** 2, [-4, 1], method)
    assert len(result.path) == step_count + 1


@pytest.mark.parametrize("method", METHODS)
def test_status_reports_termination_reason(method):
    assert nn.minimize(lambda x: -x, 1, method).status == "unbounded"
    assert nn.minimize(*PROBLEMS["rosenbrock"][:2], method, steps=2).status == "step limit"
    square_with_wrong_derivative = ag.primitive("square", lambda x: x * x, lambda x: 2 * x + 10)
    assert nn.minimize(square_with_wrong_derivative, 1, method).status == "stalled"


@pytest.mark.parametrize("x0", [[0, 0], [0, 3]])
def test_newton_escapes_saddle_point(x0):
    result = nn.minimize(lambda p: (p[0] ** 2 - 1) ** 2 + p[1] ** 2, x0, "newton")
    assert_allclose(abs(result.x), [1, 0], atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_ill_conditioned_objective_converges_only_at_minimum(method):
    days = np.arange(31.0)
    result = nn.minimize(
        lambda p: np.mean((p[0] * (1.7e9 + 86400 * days) + p[1] - days) ** 2), [0, 0], method
    )
    assert (result.status == "converged") == (result.value < 1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "objective",
    [
        lambda p: (ag.data(p)[0] - 3) ** 2,
        lambda p: ag.Value((p[1].data - 3) ** 2),
        lambda p: (p[0].detach() - 3) ** 2,
        lambda p: (ag.floor(p[0]) - 3) ** 2,
        lambda p: 0.0 if p[1] > 5 else 1.0,
        lambda p: (ag.relu(p[0] - 5) - 3) ** 2,
        lambda p: (ag.clip(p[0] + 5, 0, 1) - 0.5) ** 2,
    ],
)
def test_objective_without_gradient_is_rejected(objective, method):
    with pytest.raises(ValueError, match=r"no gradient.*\.data"):
        nn.minimize(objective, [0.5, 0.5], method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "objective",
    [
        lambda p: (p[0].data - 3) ** 2 + (p[1] - 1) ** 2,
        lambda p: (p[0].data - 3) ** 2 + 100 * (p[0] - 0.5) ** 2 + (p[1] - 1) ** 2,
        lambda p: (p[0].data - 5000) ** 2 + p[0] ** 2,
        lambda p: (p[0].data - 2) ** 2 + (p[0] - 0.5) ** 2 + 1e4,
    ],
    ids=["one_parameter", "one_term", "distant_minimum", "large_offset"],
)
def test_objective_with_detached_term_stalls(objective, method):
    result = nn.minimize(objective, [0.5, 0.5], method)
    assert result.status == "stalled"


@pytest.mark.parametrize(
    ("objective", "x0"),
    [
        (lambda p: ag.relu(p[0]), [-1]),
        (lambda p: max(0, p[0]) + (p[1] - 1) ** 2, [-1, 0]),
        (lambda p: (p[0] - 1) ** 2 + math.sqrt(p[1].data), [0, 0]),
        (lambda p: (p[0] ** 2 - 1) ** 2 * (p[0] ** 2 - 9) * -1 / (1 + p[0] ** 8), [1]),
        (lambda x: ag.sin(3000 * x) + x, 0.2),
    ],
    ids=["flat", "flat_in_one_parameter", "domain_boundary", "exact_local_minimum", "many_minima"],
)
def test_flat_or_local_minimum_converges(objective, x0):
    assert nn.minimize(objective, x0).status == "converged"


def test_primitive_may_call_scipy():
    solve_cubic = ag.primitive(
        "root",
        lambda a: optimize.brentq(lambda x: x**3 + x - a, -10, 10),
        lambda a: 1 / (3 * solve_cubic(a) ** 2 + 1),
    )
    assert_allclose(nn.minimize(lambda p: (solve_cubic(p[0]) - 2) ** 2, [1.0]).x, [10], rtol=1e-4)
    with pytest.raises(ValueError, match="different signs"):
        solve_cubic(ag.Value(1e6))


def test_maximum_is_not_reported_as_converged():
    assert nn.minimize(ag.cos, 0).status == "stalled"


def test_unused_parameter_converges_without_hessian_on_bounded_domain():
    cosh = ag.primitive("cosh", math.cosh, math.sinh)

    def compute_objective(p):
        assert abs(p[1]) < 5
        return cosh(p[0] - 1)

    assert nn.minimize(compute_objective, [0.0, 0.0]).status == "converged"
