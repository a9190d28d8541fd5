"""Python's branches, loops, builtins and comparisons have equal compiled and eager results."""

import copy
import itertools
import math
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core import Value
from autograd_core.compiler import dispatcher
from tests.counting import count_calls

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def compute_piecewise(x):
    if x < -1 or x > 2:
        return -x
    return x * x if x < 1 and x else ag.log(x + 2)


def compute_newton_sqrt(x):
    estimate = target = x * x + 0.1
    while abs(estimate * estimate - target) > 1e-9:
        estimate = (estimate + target / estimate) / 2
    return estimate


def compute_median(x):
    return sorted([x, 1 - x, x * x])[1]


def sum_extrema(x):
    return sum(max(0, x - k / 10) + min(v * x for v in (1, k, -2)) for k in range(-30, 30))


def sum_tied_extrema(x):
    return max(x, 1.0) + 10 * max(1.0, x) + 100 * min([x, 2 * x - 1])


def select_by_key(x):
    return max([1, 2], key=lambda k: k * x) * min([x, -2 * x], key=abs)


def scale_by_argmax(x):
    scores = [x, 1 - x, x * x]
    return scores.index(max(scores)) * x


def scale_by_data(x):
    return x * x.data + (x if x.data > 0 else 0)


def select_by_derivative(x):
    return x if ag.grad(lambda t: ag.where(t > 0, ag.sqrt(t), t))(x) >= 1 else 2 * x


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f",
    [
        compute_piecewise,
        compute_newton_sqrt,
        compute_median,
        sum_extrema,
        sum_tied_extrema,
        select_by_key,
        scale_by_argmax,
        scale_by_data,
        select_by_derivative,
    ],
)
def test_control_flow_compiles_and_matches_eager(f):
    xs = np.arange(-24, 25) / 8
    value_and_grad = ag.value_and_grad(f)
    expected = np.array([value_and_grad(x) for x in xs])
    compiled = ag.jit(value_and_grad)
    batched_function = ag.vmap(value_and_grad)
    # Outside `grad`, `index` compares Values by identity rather than by `data`.
    node_function = f if f is scale_by_argmax else ag.jit(f)
    tolerances = {"rtol": 1e-9, "atol": 1e-12}

    def check_results():
        assert_allclose([compiled(x) for x in xs], expected, **tolerances)
        assert_allclose(np.transpose(batched_function(xs)), expected, **tolerances)
        for x, expected_pair in zip(map(Value, xs), expected, strict=True):
            y = node_function(x)
            assert_allclose([ag.data(y), *ag.gradients(y, [x])], expected_pair, **tolerances)

    check_results()
    assert count_calls(f, check_results) == (len(xs) if node_function is f else 0)


def test_result_structure_may_differ_by_path_under_jit_but_not_vmap():
    f = ag.jit(lambda x: {"sign": "+", "pair": [x, 2]} if x > 0 else None if x < -1 else (x < 0, 3))
    assert [f(x) for x in (1.0, -2.0, -0.5, 5.0)] == [
        {"sign": "+", "pair": [1, 2]},
        None,
        (True, 3),
        {"sign": "+", "pair": [5, 2]},
    ]
    with pytest.raises(ValueError, match="same shape"):
        ag.vmap(lambda x: [x] if x > 0 else [x, x])([1, -1])


def test_exception_from_function_propagates_unchanged():
    def validate_input(x):
        if x < 0:
            raise ValueError(f"{x} is negative")
        return x + None if x > 9 else x

    compiled = ag.jit(validate_input)
    assert compiled(1.0) == 1
    for invalid_call in (lambda: compiled(-2.0), lambda: ag.vmap(validate_input)([1.0, -2.0])):
        with pytest.raises(ValueError, match="^-2.0 is negative"):
            invalid_call()
    with pytest.raises(TypeError, match="'float' and 'NoneType'") as exception_info:
        compiled(10.0)
    assert not isinstance(exception_info.value, ag.TraceError)
    assert count_calls(validate_input, lambda: compiled(2.0)) == 0


@pytest.mark.parametrize(("column_count", "max_tracing_calls"), [(20, 64), (1000, 12)])
def test_path_limit_falls_back_early_and_reports_line_and_fix(column_count, max_tracing_calls):
    def sum_leaky_relu(row):
        return sum(v if v > 0 else 0.1 * v for v in row)

    X = np.random.default_rng(0).normal(size=(50, column_count))
    results = []
    with pytest.warns(UserWarning, match=r"v if v > 0.*where\(") as warning_records:
        call_count = count_calls(sum_leaky_relu, lambda: results.append(ag.vmap(sum_leaky_relu)(X)))
    assert_allclose(results[0], np.where(X > 0, X, 0.1 * X).sum(axis=1))
    assert [record.filename for record in warning_records] == [__file__]
    assert call_count <= len(X) + max_tracing_calls


def test_jit_supports_static_integers_bools_strings_and_functions():
    def compute_power(x, exponent, mode="default", negate=False, activation=None):
        y = math.prod([x] * exponent) + (mode == "increment")
        return (activation or abs)(-y if negate else y)

    f = ag.jit(compute_power)
    assert [f(2, 3), f(2, 4), f(2, 3, "increment", activation=ag.relu, negate=True)] == [8, 16, 0]
    assert count_calls(compute_power, lambda: [f(x, 3) for x in range(5)]) == 0
    assert ag.jit(lambda xs, indices: xs[indices].sum())(np.arange(5.0), np.array([1, 3])) == 4
    assert ag.jit(lambda xs, mask: xs[mask].sum())(np.arange(2.0), np.array([False, True])) == 1
    assert ag.jit(lambda n: n % 10)(10**20 + 7) == 7
    assert ag.jit(lambda series: series[0])(pd.Series([1.0, 2.0], index=[1, 0])) == 2


def test_jit_decorates_method():
    class Scaler:
        factor = 2.0

        @ag.jit
        def scale_input(self, x):
            return self.factor * x

    a, b = Scaler(), Scaler()
    b.factor = 5.0
    assert (a.scale_input(1.0), b.scale_input(1.0), a.scale_input(2.0)) == (2, 5, 4)


COMPARISON_FUNCTIONS = [
    lambda a, b: (a > 0) + (b > 0),
    lambda a, b: 1 * (a > 0) + (b > 0),
    lambda a, b: (a > 0) * (b > 0) + (a < 0),
    lambda a, b: ~(a > 0) * b,
    lambda a, b: ag.where(~(a > 0) & (b > 0) | ~(b > 0) & ~(a < 0), 1, 2),
    lambda a, b: 3 if ~(a > 0) else 4,
    lambda a, b: np.sum([a > 0, b > 0]) + np.mean([a > 0, b > 0]),
    lambda a, b: sum([a > 0, b > 0, True]),
    lambda a, b: np.True_ + (a > 0),
    lambda a, b: ((a > 0) == (b > 0)) ^ (a != b),
    lambda a, b: (a > 0) and b,
    lambda a, b: a if isinstance(a, float) and not isinstance(b, Value) else 0,
    lambda a, b: a if type(a) is float else b - 1,
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("scalar_type", [float, np.float64])
@pytest.mark.parametrize("f", COMPARISON_FUNCTIONS)
def test_arithmetic_on_comparisons_matches_eager(f, scalar_type):
    points = [*itertools.product(map(scalar_type, (0, 1, -2)), repeat=2)]
    for start_index in range(len(points)):  # rotate, because tracing uses the first point
        compiled = ag.jit(f)
        rotated_points = points[start_index:] + points[:start_index]
        with warnings.catch_warnings(action="ignore"):  # some functions fall back to eager
            actual = [compiled(*point) for point in rotated_points]
            assert actual == [f(*point) for point in rotated_points]


def test_jit_falls_back_to_eager_if_concrete_float_is_required(capsys):
    w = Value(2.6)
    with pytest.warns(UserWarning, match="needs a plain float"):
        assert ag.jit(lambda x: x * int(w.data + 0.5))(1.0) == 3
    printing_function = ag.jit(lambda x: print(f"x is {x:.1f}") or x)
    with pytest.warns(UserWarning, match="prints a number"):
        assert [printing_function(1.0), printing_function(2.0)] == [1, 2]
    assert capsys.readouterr().out.endswith("x is 1.0\nx is 2.0\n")


def test_missing_llvmlite_falls_back_to_eager_with_one_warning(monkeypatch):
    monkeypatch.setattr(
        dispatcher.backend, "get_unavailable_reason", lambda: "llvmlite did not load"
    )
    f = ag.jit(lambda x: Value(3) * x)
    with pytest.warns(UserWarning, match="llvmlite") as warning_records:
        assert [f(1.0), f(2.0)] == [3, 6]
        assert type(f(1.0)) is float
    assert len(warning_records) == 1
    w = Value(2)
    with pytest.warns(UserWarning, match="llvmlite"):
        assert ag.vmap(lambda x: w * x, reduce="mean")([1, 2]).data == 3


@ag.jit
@ag.grad
def differentiate_cube(x):
    return x**3


@pytest.mark.slow
def test_transformed_functions_support_pickle_and_joblib():
    test_cases = [
        (differentiate_cube, 2.0),
        (ag.hessian(compute_piecewise), 0.5),
        (ag.vmap(ag.grad(compute_piecewise), reduce="sum"), [0.5, 3.0]),
    ]
    assert [f(x) for f, x in test_cases] == [12, 2, 0]
    assert [pickle.loads(pickle.dumps(f))(x) for f, x in test_cases] == [12, 2, 0]
    test_cases.append((ag.jit(lambda x: 2 * x), 4.0))
    assert joblib.Parallel(2)(joblib.delayed(f)(x) for f, x in test_cases) == [12, 2, 0, 8]


def compute_log_or_zero(x):
    try:
        return math.log(x)
    except Exception:
        return 0.0


def compute_relu_with_match(x):
    match x > 0:
        case True:
            return x
    return 0.0


@pytest.mark.parametrize(
    "f",
    [
        compute_log_or_zero,
        compute_relu_with_match,
        lambda x: float(x > 0) + int(x > 1) + [3, 4][x > 2],
        lambda x: x if (x > 0) is True else 0.0,
        lambda x: x if np.isscalar(x) else 0 * x,
        lambda x: copy.deepcopy({"a": x})["a"] + copy.copy(x * x),
    ],
)
@pytest.mark.parametrize("first_input", [-1.0, 0.0, 1.0])
def test_later_calls_match_eager_even_if_first_trace_agrees_by_coincidence(f, first_input):
    xs = [first_input, 3.0, 0.5]
    with warnings.catch_warnings(action="ignore"):  # some functions fall back to eager
        assert [*map(ag.jit(f), xs)] == ag.vmap(f)(xs).tolist() == [*map(f, xs)]


def test_copied_argument_keeps_gradient_and_copied_value_has_current_data():
    gradient_function = ag.grad(lambda params: copy.deepcopy(params)["a"] ** 2)
    assert gradient_function({"a": 3.0}) == {"a": 6}
    assert ag.jit(gradient_function)({"a": 3.0}) == {"a": 6}
    w = Value(1)
    f = ag.jit(lambda x: copy.copy(w) * x)
    with pytest.warns(UserWarning, match="copies a Value"):
        assert f(2.0) == 2
        w.data = 5
        assert f(2.0) == 10


def test_array_comparison_compiles_as_boolean_mask():
    def sum_positive_entries(x):
        doubled = x * 2
        doubled[doubled < 0] = 0
        return x[x > 0].sum() + doubled.sum() + (x > 0).astype(float).sum()

    compiled = ag.jit(ag.value_and_grad(sum_positive_entries))
    points = np.array([[1.0, -2], [3, 4], [5, -6]])
    assert [np.hstack(compiled(x)).tolist() for x in points] == [[4, 3, 0], [23, 3, 3], [16, 3, 0]]
    assert count_calls(sum_positive_entries, lambda: compiled(points[0])) == 0


def test_integer_results_have_integer_type():
    positive_count = ag.jit(lambda xs: sum(x > 0 for x in xs))([1.0, 2.0, -1.0])
    assert (type(positive_count), positive_count) == (int, 2)
    assert np.array([5, 6, 7])[ag.vmap(lambda i: i + 1)([0, 1])].tolist() == [6, 7]
    assert [*map(ag.jit(lambda x: max(0, x)), (-1.0, 2.5))] == [0, 2.5]


def test_parenthesized_sum_of_products_is_not_reassociated():
    def round_squared_norm(x):
        # Adding and subtracting 2**52 rounds to an integer.
        return (x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3] + 2.0**52) - 2.0**52

    x = np.full(4, 0.7)
    assert round_squared_norm(x) == 2
    assert ag.jit(round_squared_norm)(x) == 2
    assert ag.vmap(round_squared_norm)([x] * 3)[0] == 2


def test_identity_test_on_result_of_max_matches_eager():
    a, b = Value(2), Value(1)
    compiled = ag.jit(lambda: 1.0 * (max(a, b) is b))
    assert compiled() == 0
    b.data = 3
    assert compiled() == 1
