"""Tests of the values, derivatives and edge cases of built-in and user-defined primitives."""

import math
import pickle
import warnings

import mpmath as mp
import pytest

import autograd_core as ag
from autograd_core import Value
from autograd_core.operation import PRIMITIVES, Op

INF, NAN = math.inf, math.nan

# The reference implementation of each primitive that mpmath lacks under the same name.
ORACLES = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "**": lambda a, b: a**b,
    "neg": lambda x: -x,
    "identity": lambda x: x,
    "abs": abs,
    "log2": lambda x: mp.log(x, 2),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "steep_sigmoid": lambda x, alpha: mp.sigmoid(alpha * x),
    "bell": lambda x: mp.sech(x / 2) ** 2 / 4,
    "one_minus_square": lambda x: 1 - x * x,
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x, slope: x if x > 0 else slope * x,
    "maximum": max,
    "minimum": min,
    "where": lambda condition, a, b: a if condition else b,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "along": lambda x, r: x / r,
    "lgamma": lambda x: mp.log(abs(mp.gamma(x))),
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)),
    "round": mp.nint,
    # The divisor is a constant, because the partial with respect to `scale` is defined as 0.
    "round_to": lambda x, scale: mp.nint(x * scale) / mp.mpf(0.7),
    "%": lambda a, b: a % b,
    "//": lambda a, b: mp.floor(a / b),
    "fmod": lambda a, b: mp.sign(a) * (abs(a) % b),
}


def compute_exact_derivative(name, point, orders):
    """Return the partial derivative of the primitive `name` at `point`, computed with mpmath.

    `orders[i]` is the order of differentiation with respect to operand `i`.
    """
    with mp.workdps(120):
        return mp.diff(ORACLES.get(name) or getattr(mp, name), [*map(mp.mpf, point)], orders)


@pytest.mark.parametrize("x", [1e-9, 0.3, 0.99, -0.6, 7.25, -30.25])
@pytest.mark.parametrize("name", [name for name in PRIMITIVES if "polygamma" not in name])
def test_primitive_matches_mpmath_up_to_third_derivative(name, x):
    op = PRIMITIVES[name]
    point = [x, 0.7, -1.5][: len(op.partials)]
    if isinstance(compute_exact_derivative(name, point, [0] * len(point)), mp.mpc):
        with pytest.warns(RuntimeWarning):
            assert math.isnan(op(*point))
        return
    xs = [Value(coordinate) for coordinate in point]
    for leaf in xs:
        y = op(*xs)
        assert y.data == op(*point)
        y.zero_grad()
        y.backward()
        for order in range(4):
            orders = [order if operand is leaf else 0 for operand in xs]
            expected = float(compute_exact_derivative(name, point, orders))
            relative_tolerance = 1e-13 if order < 2 else 1e-11
            # atan2 and hypot lose precision in higher derivatives when one operand is 1e-9.
            absolute_tolerance = 1e-15 if order > 1 and name in ("atan2", "hypot") else 1e-90
            assert y.data == pytest.approx(expected, rel=relative_tolerance, abs=absolute_tolerance)
            if order == 1:
                assert leaf.grad == y.data
            (y,) = ag.gradients(y, [leaf], create_graph=True)


# Maps each case name to a function, its arguments, and the expected [value, *gradient].
EDGE_CASES = {
    "variable base and exponent": (lambda a, b: a**b, (2, 5), [32, 80, 32 * math.log(2)]),
    "zero to the zero": (lambda x: x**0, (0,), [1, 0]),
    "zero to a variable": (lambda y: 0**y, (2,), [0, 0]),
    "zero to a negative": (lambda x: x**-1, (-0.0,), [-INF, -INF]),
    "negative base": (lambda x: x**3, (-2,), [-8, 12]),
    "no complex root": (lambda x: x**0.5, (-4,), [NAN, NAN]),
    "power overflows": (lambda x: x**301, (-100,), [-INF, INF]),
    "root of zero": (ag.sqrt, (0,), [0, INF]),
    "root of minus zero": (lambda x: ag.sqrt(-x), (0,), [0, -INF]),
    "squared divisor underflows": (lambda x: 1e-200 / x, (1e-200,), [1, -1e200]),
    "one over zero": (lambda x: 1 / x, (0,), [INF, -INF]),
    "division by constant zero": (lambda x: x / 0, (-1,), [-INF, INF]),
    "log of zero": (ag.log, (0,), [-INF, INF]),
    "exp overflows": (ag.exp, (1000,), [INF, INF]),
    "tanh tail": (ag.tanh, (20,), [1, 1.6993417021166356e-17]),
    "sigmoid lower tail": (ag.sigmoid, (-800,), [0, 0]),
    "softplus upper tail": (ag.softplus, (1000,), [1000, 1]),
    "large logsumexp": (lambda *xs: ag.logsumexp(xs), (1e300, 1e300), [1e300, 0.5, 0.5]),
    "masked logsumexp": (lambda x: ag.logsumexp([x, -INF]), (2,), [2, 1]),
    "infinite logsumexp": (lambda *xs: ag.logsumexp(xs), (INF, 1), [INF, 1, 0]),
    "softmax tail": (lambda x: ag.softmax([x, 0])[0], (40,), [1, 4.248354255291589e-18]),
    "mean": (lambda a, b: ag.mean([a, b, b, 3]), (1, 2), [2, 0.25, 0.5]),
    "relu at zero": (ag.relu, (0,), [0, 0]),
    "leaky relu at zero": (ag.leaky_relu, (0,), [0, 0.01]),
    "abs at zero": (abs, (0,), [0, 0]),
    "hypot at zero": (ag.hypot, (0, 0), [0, 0, 0]),
    "tie": (ag.minimum, (1, 1), [1, 0.5, 0.5]),
    "branch not taken": (lambda x: ag.where(x > 0, ag.sqrt(x), 0 * x), (-1,), [0, 0]),
    "clipped root": (lambda x: ag.clip(ag.sqrt(x), 1, 2), (0,), [1, 0]),
    "root of inactive relu": (lambda x: ag.sqrt(ag.relu(x)), (-1,), [0, 0]),
    "zero times infinity": (lambda x: ag.sqrt(x) ** 2, (0,), [0, NAN]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case_name", EDGE_CASES)
def test_edge_case_has_expected_value_and_gradient_eager_and_compiled(case_name):
    f, point, expected = EDGE_CASES[case_name]
    expected = pytest.approx(expected, rel=1e-12, abs=0, nan_ok=True)
    xs = [Value(x) for x in point]
    y = f(*xs)
    y.backward()
    assert [y.data, *(x.grad for x in xs)] == expected
    compiled = ag.jit(ag.value_and_grad(lambda p: f(*p)))
    compiled([0.7 + i for i in range(len(point))])
    value, gradient = compiled(list(point))
    assert [value, *gradient] == expected


def test_piecewise_functions_propagate_nan():
    x = Value(NAN)
    results = x.relu(), ag.maximum(x, 1), ag.minimum(1, x), ag.logsumexp([1, x]), ag.clip(x, 0, 1)
    assert all(math.isnan(y.data) for y in results)


def test_domain_error_warns_once_at_caller_line():
    with pytest.warns(RuntimeWarning, match=r"\(-4.0\) \*\* 0.5 is nan") as caught_warnings:
        Value(-4) ** 0.5
    assert [warning.filename for warning in caught_warnings] == [__file__]


def test_repeated_overflow_warns_once():
    with warnings.catch_warnings(record=True, action="default") as caught_warnings:
        for x in range(1000, 1100):
            Value(x).exp()
    assert [str(warning.message) for warning in caught_warnings] == ["exp(1000.0) is inf"]


def test_finite_results_do_not_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        limits = [f(Value(x)).data for f in (ag.tanh, ag.sigmoid) for x in (800, -800)]
        assert [*limits, (Value(-3) ** Value(2)).data, Value(0).sqrt().data] == [1, -1, 1, 0, 9, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_where_treats_inverted_bool_as_negation():
    assert [ag.where(~(Value(x) > 0), 1, 2) for x in (5, -5)] == [2, 1]


def test_primitive_using_math_supports_only_first_derivatives():
    sine = ag.primitive("sine", math.sin, math.cos)
    assert ag.grad(sine)(0.0) == 1
    for transformed in (ag.grad(ag.grad(sine)), ag.jit(sine)):
        with pytest.raises(TypeError, match="sine.*math"):
            transformed(0.0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_primitive_using_operators_supports_jit_hessian_and_zero_division():
    ratio = ag.primitive("ratio", lambda a, b: a / b, lambda a, b: 1 / b, lambda a, b: -a / b**2)
    assert ag.jit(ag.hessian(lambda p: ratio(*p)))([1, 2]).tolist() == [[0, -0.25], [-0.25, 0.25]]
    assert ratio(Value(1), 0).data == INF


def test_op_restored_from_pickle_without_optional_fields_uses_defaults():
    op = object.__new__(Op)
    op.__setstate__(["sine", math.sin, (math.cos,), False])
    restored = pickle.loads(pickle.dumps(op))
    assert restored(Value(0)).local_grads == (1,)
    assert (restored.display, restored.sympy_form) == ((), None)
