"""Compiled `take` matches eager indexing, in its results, errors and gradients."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
from autograd_core import Value
from autograd_core.compiler import Graph
from autograd_core.compiler.tracing.tracers import Tracer
from tests.counting import count_calls

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::RuntimeWarning")

TABLES = {
    "list": [1.5, -math.inf, math.nan],
    "ints": [4, 5, 6],
    "range": range(3),
    "tuples": ((1.0, 2.0), (3.0, 4.0), (5.0, 6.0)),
    "array": np.arange(12.0).reshape(3, 2, 2),
    "list of arrays": [*np.eye(3)],
}


@pytest.mark.parametrize("table_name", TABLES)
def test_take_matches_indexing_without_retracing(table_name):
    table = TABLES[table_name]

    def f(i):
        return ag.take(table, i)

    compiled = ag.jit(f)
    for i in range(-3, 3):
        assert_array_equal(compiled(i), table[i])
        assert isinstance(compiled(i), type(table[i]))
    assert count_calls(f, lambda: compiled(1)) == 0
    assert_array_equal(ag.vmap(lambda i: np.array(f(i)))([2, 0, -2]), np.array(table)[[2, 0, -2]])


@pytest.mark.parametrize("invalid_index", [3, -4, 0.5, math.nan, math.inf, 1e300, 2.0**60])
def test_invalid_index_raises_in_every_execution_mode(invalid_index):
    table = [Value(1), Value(2), Value(3)]

    def f(i):
        return ag.take(table, i)

    compiled = ag.jit(f)
    row_sum = ag.vmap(f, reduce="sum")
    nested_row_sum = ag.jit(lambda rows: 2 * row_sum(rows))
    for g, valid_input in (
        (f, 1.0),
        (compiled, 1.0),
        (row_sum, np.ones(9)),
        (nested_row_sum, np.ones(9)),
    ):
        expected = g(valid_input).data
        with pytest.raises((IndexError, ValueError), match="take"):
            g(
                np.r_[valid_input[1:], invalid_index]
                if np.ndim(valid_input)
                else float(invalid_index)
            )
        assert g(valid_input).data == expected


def test_fit_rejects_invalid_token_in_last_row_before_training():
    model = nn.Embedding(4, 1, seed=0)
    X = np.r_[np.arange(5000) % 4, 7]
    initial_table = ag.data(model.table)

    def run_fit():
        with pytest.raises((IndexError, ValueError), match="7"):
            nn.fit(model, X, np.ones(len(X)), batch_size=1)

    assert count_calls(nn.Embedding.__call__, run_fit) < 10
    assert ag.data(model.table) == initial_table


def test_unselected_item_with_infinite_derivative_has_zero_gradient():
    a, b = Value(0), Value(4)
    compiled = ag.jit(lambda i: ag.take([ag.sqrt(a), ag.sqrt(b)], i))
    assert ag.gradients(compiled(1), [a, b]) == [0, 0.25]
    square_root = ag.sqrt(a)
    assert ag.gradients(ag.jit(lambda i: ag.take([square_root, b], i))(1), [a, b]) == [0, 1]


def test_mutated_table_invalidates_trace():
    table = np.array([1.0, 2.0])
    compiled = ag.jit(lambda i: ag.take(table, i))
    assert compiled(1) == 2
    table[1] = 5
    assert compiled(1) == 5


@pytest.mark.parametrize(
    "table", [[[1.0], [2.0, 3.0]], [math.sin, math.cos], [1.0, [2.0]], np.array([1, 200], np.uint8)]
)
def test_unsupported_table_runs_eagerly(table):
    compiled = ag.jit(lambda i: 1.0 * (ag.take(table, i) == table[1]))
    with pytest.warns(UserWarning, match="takes from a table"):
        assert [compiled(0.0), compiled(1.0)] == [0, 1]


def test_fit_updates_only_selected_rows_of_large_table():
    model = nn.Embedding(3000, 8, seed=0)
    X = np.arange(64) * 40
    expected = np.array(ag.data(model.table))
    nn.fit(model, X, np.zeros((64, 8)), "sse", "sgd", lr=0.5, epochs=3)
    expected[X] /= 8
    assert_allclose(ag.data(model.table), expected)


def test_graph_rejects_take():
    i = Tracer(0)
    with pytest.raises(ag.TraceError, match="take"):
        Graph(lambda: [[ag.take([1.0, 2.0], i)]], [[i]])


def test_indexing_with_tracer_suggests_take():
    table = [1.0, 2.0]
    with pytest.raises(ag.TraceError, match=r"take\(table, i\)"):
        ag.vmap(lambda i: table[i])([0, 1])
    long_table = [*np.arange(99.0)]
    compiled = ag.jit(lambda i: long_table[i])
    with pytest.warns(UserWarning, match="take"):
        assert [*map(compiled, range(99))] == long_table


def test_caught_index_error_falls_back_to_eager():
    def f(i):
        try:
            return ag.take([1.0, 2.0, 3.0], i)
        except IndexError:
            return -1.0

    indices = [0.0, 7.0, 1.0, 2.0]
    for evaluate_indices in (lambda: map(ag.jit(f), indices), lambda: ag.vmap(f)(indices)):
        with pytest.warns(UserWarning, match="test the index first"):
            assert [*evaluate_indices()] == [1, -1, 2, 3]


def test_take_rejects_pandas_series():
    with pytest.raises(TypeError, match="to_numpy"):
        ag.take(pd.Series([10.0, 30.0], index=[1, 0]), 0)


def test_take_returns_copy_of_row_eagerly_and_compiled():
    def f(i):
        table = [[0.0], [0.0]]
        row = ag.take(table, i)
        row[0] += 1
        table[0][0] = 5.0
        return row[0] + 10 * table[1][0] + ag.take(table, i)[0]

    assert [*map(ag.jit(f), [0.0, 1.0])] == [f(0), f(1)] == [6, 1]


@pytest.mark.parametrize(
    "is_second_value",
    [lambda v, vs: v == vs[1], lambda v, vs: v is vs[1], lambda v, vs: v in {vs[1]}],
)
def test_identity_test_on_selected_value_falls_back_to_eager(is_second_value):
    values = [Value(1), Value(1)]
    compiled = ag.jit(lambda i: 1.0 * is_second_value(ag.take(values, i), values))
    with pytest.warns(UserWarning, match="running eagerly"):
        assert [compiled(0.0), compiled(1.0)] == [0, 1]


def test_grad_of_too_many_lookups_falls_back_to_eager():
    gradient = ag.jit(ag.grad(lambda w, rows: ag.total([ag.take(w, i) ** 2 for i in rows])))
    with pytest.warns(UserWarning, match="backward"):
        assert_array_equal(gradient(np.ones(400), np.arange(400.0)), 2)


@pytest.mark.parametrize(
    "select_weight", [ag.take, lambda w, i: ag.where(i > 0, w[1], w[0]), lambda w, i: w[0] + i]
)
def test_row_sum_propagates_zero_gradient_to_unused_weight_for_infinite_cotangent(select_weight):
    weights = [Value(0), Value(5)]
    rows = np.zeros(3)
    row_sum = ag.vmap(select_weight, (None, 0), reduce="sum")
    for y in (
        ag.jit(lambda: ag.sqrt(row_sum(weights, rows)))(),
        ag.sqrt(ag.jit(lambda: 2 * row_sum(weights, rows))()),
    ):
        assert ag.gradients(y, weights) == [math.inf, 0]
    gradient = ag.jit(ag.grad(lambda w: ag.sqrt(row_sum(w, rows))))
    for first_weight in (1.0, 0.0):
        assert_allclose(
            gradient([first_weight, 5.0]), [1.5 / np.sqrt(np.float64(3 * first_weight)), 0]
        )
    hessian = ag.jit(ag.hessian(lambda w: row_sum(w * w, rows)))
    assert_array_equal(hessian(np.zeros(2)), [[6, 0], [0, 0]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("builtin_name", ["list", "tuple", "set", "any", "all"])
def test_generator_expression_does_not_disable_compilation(builtin_name):
    """Check that passing a generator to the builtin `builtin_name` causes no eager fallback.

    CPython compiles `list(generator)` to bytecode with an identity test on `list`, which must not
    be treated as an `is` test in user code.
    """
    table = [[Value(1), Value(2)], [Value(3), Value(4)]]
    source = f"lambda i: ag.total(ag.take(table, i)) * bool({builtin_name}(k for k in (1, 2)))"
    function = eval(source, {"ag": ag, "table": table})
    compiled = ag.jit(function)
    assert compiled(0.0).data == 3
    assert count_calls(function, lambda: compiled(1.0)) == 0
    assert compiled(1.0).data == 7
