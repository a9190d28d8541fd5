"""Tests of special functions, rounding, remainders, and the subgradients of `max` and `norm`."""

import math
import pickle

import mpmath as mp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core import Value

INF, NAN = math.inf, math.nan

# Maps each function name to its reference implementation and to inputs at which a naive formula
# is prone to overflow or cancellation.
TAIL_CASES = {
    "asinh": (mp.asinh, [-1e160, -1e20, 1e-200]),
    "acosh": (mp.acosh, [1 + 1e-12, 1e100, 1e200]),
    "atanh": (mp.atanh, [-1 + 1e-15, 1e-100]),
    "erfc": (mp.erfc, [-20.0, 26.0]),
    "lgamma": (lambda x: mp.re(mp.loggamma(x)), [-1e6 - 0.3, -3 + 1e-9, 1e-80, 1.001, 1e6, 1e100]),
    "digamma": (mp.digamma, [-500.5, -1 - 1e-12, -1e-30, 1e-50, 1.47, 1e15, 1e80]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e70, -1e9, -300, -38.6, -4.01, -3.99, 0, 9, 37]),
}


def compute_exact_derivative(oracle, x, order, digit_count):
    """Return the `order`-th derivative of `oracle` at `x`, as a float.

    The finite differences use `digit_count` decimal digits of precision.
    """
    with mp.workdps(digit_count):
        step_size = mp.mpf(10) ** -(digit_count // 6) * (abs(x) or 1)
        return float(mp.diff(oracle, mp.mpf(x), order, h=step_size))


@pytest.mark.slow
@pytest.mark.parametrize("name", TAIL_CASES)
def test_special_function_is_accurate_in_tails_up_to_third_derivative(name):
    f = getattr(ag, name)
    oracle, points = TAIL_CASES[name]
    digit_count = 150 if "gamma" in name else 500
    for order in range(4):
        expected = [compute_exact_derivative(oracle, x, order, digit_count) for x in points]
        for actual in (
            [*map(f, points)],
            [*map(ag.jit(f), map(float, points))],
            ag.vmap(f)(np.array(points, float)),
        ):
            assert_allclose(actual, expected, rtol=1e-10, atol=1e-300, err_msg=f"order {order}")
        f = ag.grad(f)


def test_digamma_has_derivatives_of_any_order():
    x = Value(0)
    for x.data in (-2.3, 0.4, 25.0):
        y = ag.digamma(x)
        for order in range(1, 13):
            (y,) = ag.gradients(y, [x], create_graph=True)
            assert y.data == pytest.approx(float(mp.psi(order, x.data)), rel=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "xs", "expected"),
    [
        (ag.atanh, [1, -1, 2], [INF, -INF, NAN]),
        (ag.acosh, [1, 0], [0, NAN]),
        (ag.lgamma, [0, -2, 1e308, INF], [INF] * 4),
        (ag.digamma, [0, -2, INF, -INF], [-INF, NAN, INF, NAN]),
        (ag.grad(ag.digamma), [0, -2, INF], [INF, INF, 0]),
        (ag.log_ndtr, [-INF, INF, -1e200], [-INF, 0, -INF]),
        (ag.grad(ag.log_ndtr), [-INF, INF], [INF, 0]),
        (lambda x: ag.floor(x) + ag.ceil(x) + ag.round(x, 2), [INF, -INF], [INF, -INF]),
        (ag.sign, [-INF, 0, 1e-320], [-1, 0, 1]),
        (lambda x: 3 % x, [0, INF, -INF], [NAN, 3, -INF]),
        (lambda x: 3 // x, [0, INF], [INF, 0]),
        (ag.grad(lambda x: ag.sqrt(ag.floor(x)) + ag.sqrt(x // 1)), [0.5], [0]),
    ],
)
def test_special_function_has_expected_value_at_poles_and_infinities(f, xs, expected):
    for implementation in (lambda x: ag.data(f(Value(x))), ag.jit(f)):
        assert_array_equal([implementation(float(x)) for x in xs], expected)


@pytest.mark.parametrize("name", [*TAIL_CASES, "floor", "ceil", "round", "sign"])
def test_method_propagates_nan_and_function_is_picklable(name):
    f = getattr(ag, name)
    method = getattr(Value(NAN), name)
    assert math.isnan(method().data)
    assert pickle.loads(pickle.dumps(f)) is f


def test_pole_warns_once_with_function_name():
    with pytest.warns(RuntimeWarning) as caught_warnings:
        ag.digamma(Value(0))
    assert [str(warning.message) for warning in caught_warnings] == ["digamma(0.0) is -inf"]


def apply_step_functions(a, b):
    rounded = [round(a, ndigits) for ndigits in (0, 1, 2, 7, -1)]
    return [math.floor(a), math.ceil(a), math.trunc(a), round(a), a % b, *divmod(a, b), *rounded]


NUMBER_STRATEGY = st.floats(-1e15, 1e15) | st.integers(-9999, 9999).map(lambda n: n / 1000)
COMPILED_STEP_FUNCTIONS = ag.jit(apply_step_functions)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(NUMBER_STRATEGY, NUMBER_STRATEGY.filter(lambda b: abs(b) > 1e-3))
@example(1.0, 0.1)
@example(0.15, -0.05)
@example(0.49999999999999994, 1.0)
@example(2.0**51 + 0.5, 3.0)
def test_rounding_and_remainders_match_python(a, b):
    for actual in (
        apply_step_functions(Value(a), b),
        apply_step_functions(Value(a), Value(b)),
        COMPILED_STEP_FUNCTIONS(a, b),
    ):
        assert ag.data(actual) == pytest.approx(apply_step_functions(a, b), rel=3e-16, abs=0)


def test_jit_keeps_integer_arithmetic_exact():
    def compute_hash(n):
        return (n * 6364136223846793 + 1) % 1000, n // 2

    compiled = ag.jit(compute_hash)
    for n in (1, 0, 7, 123456):
        assert compiled(n) == compute_hash(n) and type(compiled(n)[1]) is int


def test_star_import_does_not_shadow_builtin_round():
    namespace = {}
    exec("from autograd_core import *", namespace)
    assert "floor" in namespace and "round" not in namespace


@pytest.mark.parametrize("tie_count", [2, 3, 7])
def test_max_splits_gradient_equally_among_ties(tie_count):
    for f in (
        np.max,
        lambda x: -(-x).min(),
        lambda x: np.nanmax(x),
        lambda x: np.linalg.norm(x, np.inf),
    ):
        for maybe_jit in (lambda g: g, ag.jit):
            assert_allclose(
                maybe_jit(ag.grad(f))([2.0] * tie_count + [1.0]), [1 / tie_count] * tie_count + [0]
            )


def test_p_norm_has_zero_gradient_at_origin():
    assert ag.grad(lambda x: np.linalg.norm(x, 3))([0.0, 0.0]).tolist() == [0, 0]


def test_max_propagates_no_gradient_to_smaller_operands():
    f = ag.grad(lambda x: np.sqrt(x).max())
    assert f([0.0, 4.0]).tolist() == ag.jit(f)([0.0, 4.0]).tolist() == [0, 0.25]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "norm", [np.linalg.norm, np.std, lambda p: p.std(), lambda p: ag.hypot(*p)]
)
@pytest.mark.parametrize("maybe_jit", [lambda g: g, ag.jit])
def test_norm_at_origin_has_zero_gradient_and_nan_hessian(norm, maybe_jit):
    assert maybe_jit(ag.grad(norm))([0.0, 0.0]).tolist() == [0, 0]
    assert np.isnan(maybe_jit(ag.hessian(lambda p: norm(p) ** 2))([0.0, 0.0])).any()
