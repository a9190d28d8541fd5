"""`gradcheck` detects a 0.1% error, and tolerates rounding error and nondifferentiable points."""

import math

import pytest

import autograd_core as ag

# Each case is a function, its exact derivative and the point at which to check the derivative.
DERIVATIVE_CASES = [
    *[(math.log, lambda x: 1 / x, x) for x in (1e-300, 1e-9, 1, 1e12, 1e300)],
    *[(math.sin, math.cos, x) for x in (0, 1e-30, 0.5, 1e3, 1e9)],
    *[(math.exp, math.exp, x) for x in (-700, 1e-20, 700)],
    (math.cos, lambda x: -math.sin(x), 1e-5),
    (math.tanh, lambda x: 1 / math.cosh(x) ** 2, 8),
    (math.asin, lambda x: 1 / math.sqrt(1 - x * x), 0.999999),
    (lambda x: math.exp(x) - 1, math.exp, 1e-12),
    (lambda x: 1e9 + x * x, lambda x: 2 * x, 0.5),
    (lambda x: math.sin(1e6 * x), lambda x: 1e6 * math.cos(1e6 * x), 1),
]


@pytest.mark.parametrize(("f", "derivative", "x"), DERIVATIVE_CASES)
def test_gradcheck_accepts_exact_rule_and_rejects_relative_error_of_1e_3(f, derivative, x):
    assert ag.gradcheck(ag.primitive("exact", f, derivative), x)
    with pytest.raises(AssertionError, match="analytic +numeric\nargument 0 .* wrong"):
        ag.gradcheck(ag.primitive("perturbed", f, lambda x: 1.001 * derivative(x)), x)


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (ag.relu, [0]),
        (ag.tanh, [30]),
        (ag.cos, [0]),
        (lambda x: x**3, [0]),
        (lambda x: (x + 1e15) - 1e15, [1e-3]),
        (lambda x: ag.log(1 + x * x), [1e-12]),
        (lambda a, p: ag.softmax(a * p), [2, [1, 30, -1e4]]),
        (ag.grad(ag.tanh), [0.4]),
    ],
)
def test_gradcheck_accepts_nonsmooth_points_saturation_and_cancellation(f, args):
    assert ag.gradcheck(f, *args)
