"""Tests of the derivative transforms on captured `Value`s, pytrees and equality comparisons."""

from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core import Value
from tests.autograd_core.autodiff.execution_modes import EAGER_AND_JIT

pytestmark = pytest.mark.filterwarnings("error")
Pair = namedtuple("Pair", "low high")


@EAGER_AND_JIT
@pytest.mark.parametrize(
    ("transform", "expected_grad"),
    [
        (lambda f: ag.grad(f), 12),
        (lambda f: lambda x: sum(ag.value_and_grad(f)(x)), 20),
        (lambda f: ag.jacobian(f), 12),
        (lambda f: ag.hessian(f), 12),
        (lambda f: lambda x: ag.jvp(f, x, 0.5)[1], 6),
        (lambda f: lambda x: ag.hvp(f, x, 0.5), 6),
    ],
)
def test_derivative_propagates_gradient_to_captured_value(maybe_jit, transform, expected_grad):
    w = Value(3)
    maybe_jit(transform(lambda x: w * x**3))(2.0).backward()
    assert w.grad == expected_grad


@EAGER_AND_JIT
def test_result_is_float_unless_it_depends_on_external_value(maybe_jit):
    w = Value(3)
    for f in (lambda x: Value(2) * x, lambda x: w.data * x, lambda x: w.detach() * x):
        assert type(maybe_jit(ag.grad(f))(1.0)) is float
    tangent = Value(2)
    maybe_jit(lambda x: ag.jvp(ag.sin, x, tangent)[1])(0.0).backward()
    assert tangent.grad == 1


def test_grad_differentiates_inner_grad_in_another_thread():
    with ThreadPoolExecutor(1) as pool:
        f = ag.grad(lambda x: x * pool.submit(ag.grad(lambda y: x * y * y), 1.0).result())
        assert f(3.0) == 12


@EAGER_AND_JIT
def test_data_returns_floats_in_same_structure(maybe_jit):
    w = Value(3)
    f = maybe_jit(lambda x: ag.data({"a": Pair(w * x, [w, "text"]), "b": w * np.eye(2)}))
    result = f(2.0)
    assert result["a"] == Pair(6.0, [3.0, "text"])
    assert type(result["a"].low) is float
    assert result["b"].dtype == float
    assert result["b"].tolist() == [[3, 0], [0, 3]]
    with pytest.raises(TypeError, match=r"data\(x\)"):
        float(w)


@EAGER_AND_JIT
def test_gradient_has_structure_of_argument(maybe_jit):
    def compute_loss(params):
        (pair,) = params["layers"]
        return np.sum(params["W"] ** 2) + pair.low * pair.high[1], {"low": pair.low, "note": "ok"}

    params = OrderedDict(W=np.arange(8.0).reshape(2, 2, 2), layers=[Pair(3, [4, 5])])
    (loss, aux), gradient = maybe_jit(ag.value_and_grad(compute_loss, has_aux=True))(params)
    assert (loss, aux) == (155, {"low": 3, "note": "ok"})
    assert type(aux["low"]) is float
    assert type(gradient) is OrderedDict
    assert gradient["W"].tolist() == (2 * params["W"]).tolist()
    assert gradient["layers"][0].low == 5
    assert gradient["layers"][0].high.tolist() == [0, 3]
    assert ag.gradcheck(lambda params: compute_loss(params)[0], params)


@EAGER_AND_JIT
def test_jacobian_and_hessian_have_block_per_pair_of_leaves(maybe_jit):
    def compute_loss(params):
        a, b = params
        return a[0] ** 2 * b[1]

    params = [np.array([1.0, 2]), np.array([3.0, 4])]
    (block_aa, block_ab), (block_ba, block_bb) = maybe_jit(ag.hessian(compute_loss))(params)
    assert_allclose(block_aa, [[8, 0], [0, 0]])
    assert_allclose([block_ab, block_ba.T], [[[0, 2], [0, 0]]] * 2)
    assert_allclose(block_bb, np.zeros((2, 2)))

    tangents = [np.ones(2), np.ones(2)]
    product_a, product_b = maybe_jit(lambda x, v: ag.hvp(compute_loss, x, v))(params, tangents)
    assert (product_a.tolist(), product_b.tolist()) == ([10, 0], [0, 2])

    f = maybe_jit(ag.jacobian(lambda p: {"sum": p["a"] + p["b"], "vector": [p["a"], 7]}))
    jacobian = f({"a": 1.0, "b": 2.0})
    assert jacobian["sum"] == {"a": 1, "b": 1}
    assert jacobian["vector"]["a"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: ag.grad(lambda x: x, has_aux=True)(1.0), r"\(y, aux\)"),
        (lambda: ag.grad(lambda x: (x, {"a": x}))(1.0), "has_aux"),
        (lambda: ag.grad(lambda p: p["a"])({"a": 1.0, "b": None}), "argument 0.*NoneType"),
        (lambda: ag.grad(lambda p: p[0])(pd.Series([1.0, 2.0], index=[1, 0])), "Series.*to_numpy"),
        (lambda: ag.jvp(lambda p: p["a"], {"a": 1}, {"b": 1}), "structure"),
    ],
)
def test_error_describes_invalid_structure(invalid_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        invalid_call()


@EAGER_AND_JIT
def test_equality_inside_grad_is_numeric_except_between_external_leaves(maybe_jit):
    a, b = Value(0), Value(0)

    def compute_loss(x):
        return x[0] * (x[0] == x[1]) + x[1] * (a in [b]) + x[1] * (x[0] - 2 == a)

    assert maybe_jit(ag.grad(compute_loss))([2.0, 2.0]).tolist() == [1, 1]
    assert maybe_jit(ag.grad(compute_loss))([1.0, 2.0]).tolist() == [0, 0]
    assert a * 1 != a * 1
