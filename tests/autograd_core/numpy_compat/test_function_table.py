"""Supported NumPy functions match their float results; unsupported functions raise `TypeError`."""

import re
import warnings
from operator import attrgetter

import mpmath
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from numpy.testing.overrides import get_overridable_numpy_array_functions
from scipy import linalg, optimize, special, stats

import autograd_core as ag
from autograd_core import Value
from autograd_core.numpy_compat.function_table import FUNCTIONS
from autograd_core.numpy_compat.ufunc_table import OBJECT_UFUNCS, UFUNCS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

INPUTS = {
    "ordinary": [0.3, -1.7, 2.9, 0.8],
    "ties": [2.0, 1.0, 2.0, 1.0],
    "zeros": [0.0, 0.5, -1.0, 0.0],
    "large": [1e17, -3e16, 2.5, 7e15],
    "infinite": [1.5, inf, -2.0, 0.5],
    "nan_first": [nan, 1.0, 3.0, 2.0],
    "nan_inside": [1.0, nan, 3.0, 2.0],
    "nan_last": [1.0, 3.0, 2.0, nan],
}

# Maps each argument list to the names of the NumPy functions to call with it. `x` is an entry of
# `INPUTS`, `m` is `x` as a 2 × 2 matrix, `t` is `x` with 3 axes, `y` is a second input array, and
# `c` is a constant float array.
FUNCTION_NAMES_BY_ARGUMENTS = {
    "x": """all amax amin angle any argmax argmin argwhere around atleast_1d atleast_2d atleast_3d
        average copy count_nonzero cov cumprod cumsum cumulative_prod cumulative_sum diag diagflat
        diff ediff1d fix flatnonzero flip imag iscomplex iscomplexobj isreal isrealobj max mean
        median min minmax nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean
        nanmedian nanmin nanprod nanstd nansum nanvar ndim nonzero ones_like poly polyder polyint
        prod ptp ravel real real_if_close round shape sinc size sort squeeze std sum trapezoid
        trim_zeros unique unique_all unique_counts unique_inverse unique_values unstack unwrap
        vander var zeros_like fft.fftshift fft.ifftshift linalg.norm linalg.vector_norm""",
    "m": """diag_indices_from diagonal fliplr flipud matrix_transpose rot90 trace transpose tril
        tril_indices_from triu triu_indices_from linalg.diagonal linalg.matrix_norm
        linalg.matrix_transpose linalg.trace""",
    "m, axis=1": """argmax max median minmax nanargmax nanmax nanmean nanmedian nanstd sort std
        sum""",
    "x, y": """allclose append array_equal array_equiv broadcast_arrays convolve correlate dot
        inner intersect1d isclose isin kron may_share_memory meshgrid outer polyadd polymul polysub
        polyval setdiff1d setxor1d shares_memory union1d vdot linalg.outer linalg.vecdot""",
    "x, [0.0, 1.0, 2.0]": "digitize",
    "x[2] ** 2, 1 + x[3] ** 2, 3": "geomspace",
    "x, c": "allclose array_equal isclose isin",
    "x, 1": "delete expand_dims pad roll take",
    "x, 2": "array_split full_like hsplit repeat resize round split tile",
    "x, 0.3": "nanquantile nanpercentile percentile quantile",
    "x, [0.2, 0.5]": "nanquantile quantile",
    "[x, c]": "block column_stack concatenate dstack hstack lexsort stack vstack",
    "m, m": "tensordot linalg.matmul linalg.tensordot",
    "m, 0, 1": "moveaxis swapaxes",
    "m, 1": "rollaxis",
    "m, 2": "vsplit linalg.matrix_power",
    "t, 2": "dsplit",
    "x, (2, 2)": "reshape",
    "x, (2, 4)": "broadcast_to",
    "x, 2, 0": "lib.stride_tricks.sliding_window_view",
    "x, 0.5, 2": "clip",
    "x, 1, 5.0": "insert",
    "x[:3], c[1:]": "cross linalg.cross",
    "x[0], x[2], 3": "linspace",
    "x[2], x[2] / 2, 3": "logspace",
    "[m, m, m]": "linalg.multi_dot",
    "x, y, np.eye(2)": "polynomial.polynomial.polygrid2d polynomial.polynomial.polyval2d",
    "np.sort(c), x": "searchsorted",
    "x > 1, x": "compress extract",
    "x > 1, x, 0.0": "where",
    "[x > 1, x < 0], [x, -x]": "select",
    "x, [x > 1], [np.negative, 2.0]": "piecewise",
    "[0, 1, 1, 0], [x, -x]": "choose",
    "x, np.array([3, 0]), 0": "take_along_axis",
    "np.sum, 0, m": "apply_along_axis",
    "np.sum, m, 0": "apply_over_axes",
    "'i,i', x, y": "einsum",
    "x, kind='stable'": "argsort",
}
EXPRESSIONS = [
    *(
        f"np.{name}({arguments})"
        for arguments, names in FUNCTION_NAMES_BY_ARGUMENTS.items()
        for name in names.split()
    ),
    *(f"np.linalg.norm(m, {order})" for order in ("1", "-1", "np.inf", "-np.inf, (1, 0), True")),
    "np.linalg.matrix_norm(t, ord=np.inf)",
    "np.lexsort((x, y))",
    "x.dot(c)",
    "np.partition(x, 2)[2]",
    "x[np.argpartition(x, 2)[2]]",
    "x[x.argpartition(2)[2]]",
    "np.sort(x).searchsorted(y, 'right')",
    "np.searchsorted(np.stack([x[2] * 0, x[2] * 0 + 9]), c * np.nan)",
    "np.pad(x, 1, 'maximum')",
    "np.pad(x, 1, 'mean')",
    "np.top_k(x, 2)[0]",
    "x[np.top_k(x, 2)[1]]",
    "np.vectorize(lambda item: 2 * item)(x)",
    "np.empty_like(x).shape",
    "np.astype(x, object)",
    "np.can_cast(x, object)",
    "np.result_type(x) == x.dtype",
    "[bool(np.array2string(x)), bool(np.array_repr(x)), bool(np.array_str(x))]",
    "[x.partition(2), x[2]][1]",
    "[np.copyto(y, -x), y][1]",
    "[np.fill_diagonal(m, y[1]), m][1]",
    "[np.place(y, c > 1, -x), y][1]",
    "[np.put(y, [0, 2], -x), y][1]",
    "[np.put_along_axis(y, np.array([3]), -x[0], 0), y][1]",
    "[np.putmask(y, c > 1, -x), y][1]",
]


def evaluate_expression(expression, x, y):
    namespace = {"np": np, "x": x, "y": y, "m": x.reshape(2, 2), "t": x.reshape(1, 2, 2)}
    return eval(expression, namespace | {"c": np.array([2.0, 0.5, -1.0, 3.0])})


def flatten_result(result):
    outputs = result if isinstance(result, tuple | list) else [result]
    return [item for output in outputs for item in np.ravel(np.asarray(output, object))]


def make_values(numbers):
    return np.stack([Value(number) for number in numbers])


def assert_matches_floats(function, numbers, description):
    """Assert that `function(x, y)` has equal results on float and `Value` arrays of `numbers`.

    A function that sorts may raise `TypeError` for a NaN `Value`. `description` labels a failure.
    """
    try:
        expected = flatten_result(function(np.array(numbers), np.array(numbers)))
    except ValueError:
        with pytest.raises((TypeError, ValueError)):
            function(make_values(numbers), make_values(numbers))
        return
    try:
        actual = ag.data(flatten_result(function(make_values(numbers), make_values(numbers))))
    except TypeError as error:
        has_nan = "np.nan)" in description or not np.isfinite(numbers).all()
        assert has_nan and "cannot order a nan" in str(error), description
        return
    actual, expected = np.array(actual, float), np.array(expected, float)
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-13, err_msg=description)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_supported_function_matches_numpy(expression):
    for name, numbers in INPUTS.items():
        description = f"{expression} on {name}"
        assert_matches_floats(
            lambda x, y: evaluate_expression(expression, x, y), numbers, description
        )


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_supported_function_gradient_matches_finite_differences(expression):
    def compute_total(x):
        items = flatten_result(evaluate_expression(expression, x + 0, x[::-1] + 0.01))
        return ag.total([(1 + index / 7) * item for index, item in enumerate(items)])

    x = np.array(INPUTS["ordinary"]) + 0.003
    expected = [(compute_total(x + h) - compute_total(x - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    if "np.nan)" not in expression:
        assert_allclose(ag.grad(compute_total)(x), expected, rtol=1e-5, atol=1e-6)
    else:
        with pytest.raises(TypeError, match="cannot order a nan"):
            ag.grad(compute_total)(x)


def test_every_supported_function_has_a_test_case():
    names = re.findall(r"np\.([\w.]+)\(", " ".join(EXPRESSIONS))
    assert FUNCTIONS.keys() - {attrgetter(name)(np) for name in names} == set()


@pytest.mark.parametrize("name", sorted({*UFUNCS, *OBJECT_UFUNCS} - {"_unwrap"}))
def test_supported_ufunc_matches_numpy(name):
    function = getattr(np, name, None) or getattr(special, name)

    def apply_ufunc(x, y):
        if name == "invert" or name.startswith("bitwise"):
            return function(*[x > 1, y < 3][: function.nin])
        if name in ("equal", "not_equal"):  # both ufuncs compare two Values by identity
            return function(x, ag.data(y)[::-1])
        if name == "clip":
            return function(x, 0.5, y[::-1])
        if getattr(function, "signature", None):
            return function(x.reshape(2, 2), y.reshape(2, 2))
        return function(*[x, y[::-1]][: getattr(function, "nin", 1)])

    for input_name, numbers in INPUTS.items():
        assert_matches_floats(apply_ufunc, numbers, f"{name} on {input_name}")


def test_unsupported_function_raises_error_with_its_name():
    x = make_values(INPUTS["ordinary"])
    functions = get_overridable_numpy_array_functions() - FUNCTIONS.keys()
    assert {np.interp, np.histogram, np.linalg.solve} <= functions
    for function in functions:
        with pytest.raises(TypeError, match=rf"np\..*{function.__name__} does not support Values"):
            x.__array_function__(function, (type(x),), (x,), {})


@pytest.mark.parametrize("function", [np.gcd, np.left_shift, special.beta, special.boxcox])
def test_unsupported_ufunc_raises_error_with_its_name(function):
    with pytest.raises(TypeError, match=f"{function.__name__} does not support Values"):
        function(make_values([4.0, 2.0]), 2)


@pytest.mark.parametrize("name", ["max", "min", "argmax", "sort", "median", "ptp", "minmax"])
def test_nan_in_list_of_values_is_rejected(name):
    with pytest.raises(TypeError, match=r"cannot order a nan.*np\.stack"):
        getattr(np, name)([Value(1), Value(nan), Value(3)])
    assert not Value(nan) < 1 and not (np.array([Value(nan)]) > 0).any()


def test_library_function_on_object_array_handles_ties_and_rejects_nan():
    values = [Value(2), Value(2), Value(0), Value(2)]
    assert stats.rankdata(values).tolist() == [3, 3, 1, 3]
    assert ag.data(np.unique(values)).tolist() == [0, 2] and values[0] != values[1]
    with pytest.raises(TypeError, match="SciPy cannot order a nan"):
        stats.percentileofscore(make_values(INPUTS["nan_inside"]), 2)


def test_compiled_matrix_norm_propagates_nan():
    compute_norm = ag.jit(lambda x: np.linalg.norm(x, inf))
    assert compute_norm(np.array([[1.0, 2], [3, 4]])) == 7
    assert np.isnan(compute_norm(np.array([[1, nan], [3, 0]])))


def test_compiled_diff_of_mask_counts_changes():
    count_sign_changes = ag.jit(lambda x: np.diff(x > 0).sum())
    assert [count_sign_changes(np.array(x)) for x in ([1.0, 2, 3], [1.0, -1, 1])] == [0, 2]


def test_minmax_shares_gradient_between_ties():
    compute_gradient = ag.grad(lambda x: np.minmax(x)[1] - 2 * np.minmax(x)[0])
    for function in (compute_gradient, ag.jit(compute_gradient)):
        assert function([3.0, 1.0, 3.0]).tolist() == [0.5, -2, 0.5]


@pytest.mark.parametrize("a", [0.25, 3.0, 99.5, 100.5, 4e3, 1e9, 1e17, 1e200])
@pytest.mark.parametrize("b", [-2.5, 1e-8, 1.0, 100.5, 1e17])
def test_betaln_and_its_gradient_are_accurate(a, b):
    with mpmath.workdps(250):
        x, y = mpmath.mpf(a), mpmath.mpf(b)
        expected_value = mpmath.re(mpmath.loggamma(x) + mpmath.loggamma(y) - mpmath.loggamma(x + y))
        expected_gradient = [float(mpmath.digamma(z) - mpmath.digamma(x + y)) for z in (x, y)]
    function = ag.value_and_grad(special.betaln, argnums=(0, 1))
    with warnings.catch_warnings(action="error"):
        actual_value, actual_gradient = function(a, b)
    assert actual_value == pytest.approx(float(expected_value), rel=1e-12)
    assert_allclose(actual_gradient, expected_gradient, rtol=1e-10, atol=1e-14 * (max(a, b) < 100))


@pytest.mark.parametrize("arguments", [(-2.0, 1.0), (3.0, -7.0), (-2.0, 3.0), (-1.0, -1.0)])
def test_betaln_matches_scipy_at_poles(arguments):
    actual = special.betaln(*map(Value, arguments)).data
    assert actual == pytest.approx(special.betaln(*arguments))


@pytest.mark.parametrize("maybe_jit", [lambda f: f, ag.jit], ids=["eager", "jit"])
def test_standard_deviation_of_one_element_has_zero_hessian(maybe_jit):
    assert maybe_jit(ag.hessian(np.std))([2.0]).tolist() == [[0]]
    assert maybe_jit(ag.hessian(lambda x: np.nanstd(np.append(x, nan))))([2.0]).tolist() == [[0]]
    row_std_hessian = ag.hessian(lambda x: np.std(x[:, None], axis=1).sum())
    assert not maybe_jit(row_std_hessian)([2.0, 3.0]).any()


@pytest.mark.parametrize("maybe_jit", [lambda f: f, ag.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: stats.norm.cdf(x[0]), "scipy.stats.cdf"),
        (lambda x: stats.gamma.logpdf(2.0, x[0]), "scipy.stats.logpdf"),
        (lambda x: special.log_softmax(x)[0], "scipy.special.log_softmax"),
        (lambda x: linalg.det(np.diag(x)), "scipy.linalg.det"),
    ],
)
def test_scipy_error_names_the_function(function, name, maybe_jit):
    with pytest.raises(TypeError, match=f"{name} does not support Values"):
        maybe_jit(ag.grad(function))([0.5, 1.5])


def test_scipy_error_on_floats_is_unchanged():
    with pytest.raises(ValueError, match="different signs"):
        ag.grad(lambda x: x * optimize.brentq(lambda z: 1.0, 0, 1))(1.0)
