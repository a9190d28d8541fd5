"""NumPy functions on `Value`s match NumPy in eager and compiled mode, or raise an error."""

import inspect
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import autograd_core as ag
from autograd_core import Value
from autograd_core.cli.expression_parser import ELEMENTWISE_FUNCTIONS
from autograd_core.operation import PRIMITIVES
from tests.counting import count_calls

POINTS = np.array(
    [[0.313, -0.647, 0.829, 0.171], [-1.33, 2.61, 0.457, -0.213], [1.77, 1.23, 3.41, 2.93]]
)
A, C = np.arange(16.0).reshape(4, 4) / 10 - 0.7, np.array([0.5, 1.5, -0.7, 2.0])
WITH_NAN = np.array([1, np.nan, 2, 4])
DATA_FRAME = pd.DataFrame({"a": C, "y": WITH_NAN})


def check_against_numpy(f):
    """Compare the eager and compiled value and gradient of `f` with NumPy and finite differences.

    Skip rows of `POINTS` where NumPy raises or returns a non-finite result. Return the number of
    comparisons.
    """

    def compute_weighted_sum(x):
        outputs = y if isinstance(y := f(x), tuple | list) else [y]
        items = [item for item in outputs for item in np.ravel(np.asarray(item, object))]
        return ag.total([(1 + k / 7) * item for k, item in enumerate(items)])

    implementations = [
        ag.value_and_grad(compute_weighted_sum),
        ag.jit(ag.value_and_grad(compute_weighted_sum)),
    ]
    checked_count = 0
    for x in POINTS:
        with warnings.catch_warnings(action="ignore"):
            try:
                expected_value = compute_weighted_sum(x)
                expected_gradient = [
                    (compute_weighted_sum(x + h) - compute_weighted_sum(x - h)) / 2e-6
                    for h in 1e-6 * np.eye(4)
                ]
            except TypeError, ValueError, IndexError:
                continue
        for implementation in implementations if math.isfinite(expected_value) else ():
            # An eager fallback emits a `UserWarning`, which must fail the test.
            with warnings.catch_warnings(action="error", category=UserWarning):
                actual, gradient = implementation(x)
            assert actual == pytest.approx(expected_value)
            assert_allclose(gradient, expected_gradient, rtol=1e-4, atol=1e-5)
            checked_count += 1
    return checked_count


def parse_function(expression, **extra_globals):
    namespace = {
        "np": np,
        "ag": ag,
        "special": special,
        "math": math,
        "df": DATA_FRAME,
        "y": WITH_NAN,
    }
    return eval(f"lambda x: {expression}", namespace | {"A": A, "C": C} | extra_globals)


pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SCIPY_UFUNC_NAMES = """gammaln digamma gamma betaln erf erfc ndtr log_ndtr expit logit log_expit
    xlogy xlog1py j0 ndtri"""
UFUNCS = {f for f in vars(np).values() if isinstance(f, np.ufunc)} | {
    getattr(special, name) for name in SCIPY_UFUNC_NAMES.split()
}
UNSUPPORTED_UFUNC_NAMES = {"frexp", "ldexp", "nextafter", "spacing", "signbit", "j0", "ndtri"}


@pytest.mark.parametrize("f", sorted(UFUNCS, key=str), ids=lambda f: f.__name__)
def test_ufunc_matches_numpy_or_is_rejected(f):
    expressions = ["f(x)", "f(x[0])", "f(np.where(C > 1, 1.5, x))"]
    if f.nin == 2:
        expressions = [
            "f(x, C)",
            "f(C, x)",
            "f(x, x[::-1])",
            "f(x[0], 2)",
            "f.reduce(x)",
            "f.accumulate(x)",
        ]
    if f.signature:
        expressions = ["f(A, x)", "f(x, A)"]
    if f.__name__ in UNSUPPORTED_UFUNC_NAMES:
        with pytest.raises(TypeError, match=f"{f.__name__} does not support Values"):
            for expression in expressions:
                check_against_numpy(parse_function(expression, f=f))
    else:
        takes_floats = any(types.startswith("d" * f.nin) for types in f.types)
        assert (
            sum(check_against_numpy(parse_function(expression, f=f)) for expression in expressions)
            or not takes_floats
        )


UNARY_FUNCTION_NAMES = """sum prod mean average var std max min ptp median cumsum cumprod diff
    sort argsort argmax argmin nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian
    nancumsum nancumprod nan_to_num round fix sinc real imag angle unwrap any all count_nonzero
    flip transpose ravel squeeze diag triu copy zeros_like ones_like unique trapezoid atleast_2d
    linalg.norm linalg.vector_norm"""
BINARY_FUNCTION_NAMES = """dot vdot inner outer kron convolve correlate polyval append isclose
    allclose array_equal linspace cov"""
COMMON_EXPRESSIONS = """
    np.where(x > 0, x**2, -x) ; np.tanh(np.where(x > 0, x, 0.0)) ; np.where(x[0] > 0, x[1], x[2])
    np.select([x < 0, x < 1], [-x, x * x], 1.0) ; np.piecewise(x, [x < 0], [lambda v: -v, 2.0])
    np.exp(np.concatenate([x, [1.0]])) ; np.exp(np.stack([x[0], 1.0])) ; np.exp(np.pad(x, 1))
    np.maximum(np.dot(A, x), 0) ; np.maximum(np.outer(x, x), 0).max(axis=0) ; np.exp(A * x[0])
    np.exp(np.zeros_like(x) + x[0]) ; np.zeros_like(x[0]) + x ; np.exp(np.array([x[0], x[1]]))
    np.clip(x[0], 0, 0.2) * x ; x.clip(min=0) ; x.round(1) * x ; np.round(100 * x, -1) * x
    x.std(ddof=1) ; x.var() ; x.max(initial=0.5) ; x.reshape(2, 2).min(1, keepdims=True)
    x[x > 0].sum() ; (x > 0).mean() * x ; (x > 0).any() * x ; (~(np.where(C > 1, 1.5, x) > 0)) * x
    np.linalg.norm(x, 1) ; np.linalg.norm(x, 3) ; np.linalg.norm(x.reshape(2, 2), axis=1)
    np.einsum("ij,j", A, x) ; np.cross(x[:3], x[1:]) ; np.average(C, weights=x * x) ; np.tile(x, 2)
    np.percentile(x, 30) ; np.quantile(x, [0.2, 0.7]) ; special.softmax(x) ; np.polyval(x, 2.0)
    np.divide(1, x, out=np.zeros_like(x), where=x > 0) ; np.linalg.matrix_power(x.reshape(2, 2), 2)
    np.nansum((y - x) ** 2) ; np.nanmean(y * x) ; np.nanstd(y * x) ; np.nanmax(y * x)
    np.fmax(y, x)
    np.nansum(np.log(x)) ; np.nanmean(np.sqrt(x)) ; np.nan_to_num(y * x) ; np.nanmedian(y * x)
    np.nansum([a * b for a, b in zip(x, y)]) ; np.where(np.isnan(y), 0, (y - x) ** 2)
    ((df.y - x[0] * df.a) ** 2).sum() ; ((x * df.a - df.y) ** 2).sum() ; np.exp(df.y * x[0]).sum()
    (df.y * x).max() ; (df * x[0]).sum() ; np.maximum(df.a, x[0]) ; ag.exp(df.a * x[0]).sum()
    ag.sigmoid(x, x) ; ag.clip(x, 0, 1) ; ag.hypot(x, A) ; ag.where(x > 0, x, A) ; ag.exp(list(x))
    np.sort(a=x) ; np.var(x, correction=1) ; np.max(x, where=C > 1, initial=0) ; x[x.argsort()]
    np.sum(x, where=C > 1) ; np.mean(x, dtype=float) ; np.exp(-1 / np.where(C > 1, x * x, 0))
    np.nansum(np.where(C > 1, x * x, -1) ** 0.5) ; ((x * x) ** df.y).sum()
    np.linalg.norm(x, -np.inf)
    x % 0.25 + x // 0.25 * x ; math.floor(x[0]) * x ; round(x[0], 1) * x ; ag.round(x, 1) * x
"""


@pytest.mark.parametrize(
    "expression",
    [
        *(f"np.{name}(x)" for name in UNARY_FUNCTION_NAMES.split()),
        *(f"np.{name}(x.reshape(2, 2), axis=1)" for name in UNARY_FUNCTION_NAMES.split()[:26]),
        *(f"np.{name}(x, C)" for name in BINARY_FUNCTION_NAMES.split()),
        *(
            expression.strip()
            for line in COMMON_EXPRESSIONS.strip().splitlines()
            for expression in line.split(";")
        ),
    ],
)
def test_common_expression_matches_numpy(expression):
    assert check_against_numpy(parse_function(expression))


@pytest.mark.parametrize(
    ("expression", "pattern"),
    [
        ("np.linalg.solve(A + np.eye(4), x)", "np.linalg.solve"),
        ("np.linalg.det(x.reshape(2, 2))", "np.linalg.det"),
        ("np.linalg.inv(x.reshape(2, 2))", "np.linalg.inv"),
        ("np.linalg.norm(x.reshape(2, 2), 2)", "np.linalg.norm"),
        ("np.interp(0.5, [0, 1, 2, 3], x)", "np.interp"),
        ("np.fft.fft(x).real", "np.fft.fft"),
        ("np.roots(x)", "np.roots"),
        ("np.gradient(x)", "np.gradient"),
        ("np.histogram(x)[1]", "np.histogram"),
        ("np.sort(y * x)[:2]", "np.sort.*nan"),
        ("x[(y * x).argmax()]", "np.argmax.*nan"),
        ("special.logsumexp(x)", "scipy.special.logsumexp"),
        ("np.zeros(4).__iadd__(x)", "zeros_like"),
        ("np.zeros(4).__setitem__(0, x[0])", "zeros_like"),
        ("((df[['a']] @ x[:1] - df.y) ** 2).sum()", "pandas.*dropna"),
        ("np.log(df.a * x).sum()", "pandas.*dropna"),
    ],
)
@pytest.mark.parametrize("maybe_jit", [lambda g: g, ag.jit])
def test_unsupported_call_raises_error_with_function_name(expression, pattern, maybe_jit):
    with pytest.raises((TypeError, ValueError), match=pattern) as error_info:
        maybe_jit(ag.grad(parse_function(f"np.sum({expression})")))(POINTS[0])
    assert "Value" in str(error_info.value)


def test_invalid_shapes_raise_numpy_error():
    for expression in ("x + C[:3]", "np.concatenate([x, A])"):
        with pytest.raises(ValueError, match="broadcast|dimensions"):
            ag.grad(parse_function(expression))(C)


def test_nan_in_sum_propagates_to_gradient():
    assert np.isnan(ag.grad(lambda w: np.sum((w - WITH_NAN) ** 2))(0.0))


def test_pandas_sum_skips_nan_outside_grad():
    w = Value(2)
    (DATA_FRAME.y * w).sum().backward()
    assert w.grad == 7
    with pytest.raises(TypeError, match="pandas.*dropna"):
        np.log(DATA_FRAME.a * w).sum()


@pytest.mark.parametrize(
    "expression",
    [
        "np.var(x, ddof=5) ; np.nanvar(x * np.nan, ddof=1) ; np.std(x[x > 9])",
        "np.cbrt(x[0] * 1000)",
        "special.gamma(-x[0]) ; special.xlogy(x[1], -x[0]) ; np.modf(x[0] * np.inf)[0]",
        "np.maximum(A.dot(x * np.nan), 0)[0] ; np.linalg.norm(x * y, -np.inf)",
    ],
)
def test_edge_case_matches_numpy(expression):
    x = np.array([1.0, 0, 2, 3])
    for f in (parse_function(item) for item in expression.split(";")):
        for maybe_jit in (lambda g: g, ag.jit):
            np.testing.assert_equal(maybe_jit(ag.value_and_grad(f))(x)[0], f(x))


def test_nansum_of_value_list_skips_nan():
    w = Value(2)
    np.nansum([w * item for item in WITH_NAN]).backward()
    assert w.grad == 7


@pytest.mark.parametrize("name", ELEMENTWISE_FUNCTIONS)
def test_primitive_applies_elementwise(name):
    f, x = getattr(ag, name), np.array([[0.3, 0.9], [1.0, 1.5]])
    expected = [[f(item) for item in row] for row in x.tolist()]
    assert f(x).dtype == f(x[:0]).dtype == float
    for actual in (f(x), f(x.tolist()), ag.data(f(x * Value(1))), f(pd.DataFrame(x))):
        assert_allclose(actual, expected)


@pytest.mark.parametrize("op", [*PRIMITIVES.values()], ids=[*PRIMITIVES])
def test_primitive_on_float_array_matches_scalar_calls(op):
    edge_cases = [0, 1, -1, 0.5, -2.5, -40, 1e300, np.inf, -np.inf, np.nan]
    grids = np.meshgrid(*[edge_cases] * len(op.partials))
    expected = [op(*items) for items in zip(*(x.ravel().tolist() for x in grids), strict=True)]
    assert not inspect.isfunction(op.f) or count_calls(op.f, lambda: op(*grids)) <= 1
    assert_allclose(op(*grids).ravel(), expected, rtol=1e-13)


def test_user_primitive_applies_elementwise_and_strings_are_rejected():
    cube = ag.primitive("cube", lambda x: x**3, lambda x: 3 * x**2)
    assert ag.grad(lambda x: cube(x).sum())([1, 2]).tolist() == [3, 12]
    with pytest.raises(TypeError, match="convert text"):
        ag.exp(["1"])
