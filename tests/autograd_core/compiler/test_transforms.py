"""Tests of the arguments, results and errors of `jit` and `vmap`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core import Value


def test_jit_reads_captured_values_at_each_call():
    w = Value(2)
    precomputed_term = w * 10
    f = ag.jit(lambda xs: ag.total(xs) * w + precomputed_term)
    assert f([1, 2]) == 26
    w.data = 3
    assert (f([1, 2]), f([1, 2, 3])) == (29, 38)


def test_jit_result_keeps_structure_and_is_not_overwritten():
    f = ag.jit(
        lambda x, scale=1: {"list": [x[0], 7], "array": np.outer(x, x) * scale, "none": None}
    )
    first_result = f([1, 2], scale=10)
    f([3, 4], scale=1)
    assert first_result["array"].tolist() == [[10, 20], [20, 40]]
    assert (first_result["list"], first_result["none"]) == ([1, 7], None)


def test_jit_composes_with_grad_and_vmap():
    cube = ag.jit(lambda x: x**3)
    assert ag.grad(cube)(2) == 12
    assert ag.jit(ag.grad(cube))(2) == 12
    assert cube(Value(2)).local_grads == (12,)
    assert ag.grad(lambda xs: ag.total(ag.vmap(cube)(xs)))([1, 2]).tolist() == [3, 12]


def test_jit_function_is_thread_safe():
    f = ag.jit(lambda x: sum(x * i for i in range(300)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(f, range(2000))) == [44850 * x for x in range(2000)]


def test_vmap_maps_over_in_axes():
    w = np.array([0.5, -1.0])
    X = np.arange(14.0).reshape(7, 2)
    row_gradient = ag.grad(lambda w, row: ag.dot(w, row) ** 2)
    assert_allclose(ag.vmap(row_gradient, (None, 0))(w, X), 2 * (X @ w)[:, None] * X)
    assert_allclose(ag.vmap(row_gradient, (None, 1))(w, X.T), 2 * (X @ w)[:, None] * X)
    assert ag.vmap(ag.softmax)(X[:0]).shape == (0, 2)
    assert ag.vmap(lambda x: 3)([1, 2]).tolist() == [3, 3]
    assert ag.vmap(np.trace, 2)(np.arange(12).reshape(2, 2, 3)).tolist() == [9, 11, 13]
    assert ag.vmap(ag.sin, reduce="sum")([]) == 0
    expected = 2 * X[:, 1] - X[:, 0]
    dict_function = ag.vmap(lambda row, scale: scale * row["x"][1] - row["y"])
    assert_allclose(dict_function({"x": X, "y": X[:, 0]}, scale=2), expected)
    tuple_function = ag.vmap(lambda row, scale: scale * row[0][1] - row[1])
    assert_allclose(tuple_function((X, X[:, 0]), scale=2), expected)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: ag.jit(ag.sin)("1"), "got str"),
        (lambda: ag.jit(3), "takes a function"),
        (lambda: ag.jit(lambda x: {x > 0: 1}.keys())(True), "result .* dict_keys"),
        (lambda: ag.vmap(ag.sin, reduce="max"), "sum"),
        (lambda: ag.vmap(ag.sin, reduce="mean")([]), "no rows"),
        (lambda: ag.vmap(ag.hypot)([1, 2], [1]), "argument 0 has 2, argument 1 has 1"),
        (lambda: ag.vmap(ag.hypot)([1, 2], 1), "argument 1 .* None in in_axes"),
        (lambda: ag.vmap(ag.hypot, (0,))([1], [1]), "in_axes"),
    ],
)
def test_error_describes_invalid_argument(invalid_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        invalid_call()
