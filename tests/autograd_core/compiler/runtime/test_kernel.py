"""Tests of the results and the argument validation of `Kernel`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core.compiler import Argument, Batches, Graph, Kernel


def make_arguments(count):
    return [Argument(0) for _ in range(count)]


def make_identity_graph():
    """Return the graph that maps one per-row input to one output."""
    x = Argument(0)
    return Graph(lambda: [[x]], [], [[x]])


@pytest.mark.parametrize("row_count", [1, 2, 7, 129, 50_001])
def test_sums_over_rows_match_numpy(row_count):
    W, x = make_arguments(3 * 300), make_arguments(300)

    def compute_outputs():
        ys = [ag.dot(W[start : start + 300], x) for start in (0, 300, 600)]
        return [[y * element for y in ys for element in x[:5]], [ys[0], 2.0]]

    rng = np.random.default_rng(row_count)
    weights, X = rng.normal(size=(3, 300)), rng.normal(size=(row_count, 300))
    kernel = Kernel(Graph(compute_outputs, [W], [x]), summed=True, rows=row_count)
    product_sums, other_sums = kernel(weights.ravel(), X)
    assert_allclose(product_sums, (weights @ X.T @ X[:, :5]).ravel(), rtol=1e-9)
    assert_allclose(other_sums, [(X @ weights[0]).sum(), 2 * row_count], rtol=1e-9)


def test_single_row_kernel_accepts_many_rows():
    w, x = make_arguments(19), make_arguments(19)
    graph = Graph(lambda: [[ag.dot(w, x), w[0]]], [w], [x])
    weights, X = np.arange(19.0), np.eye(19)[:5]
    assert_array_equal(Kernel(graph, rows=1)(weights, X)[0], np.c_[weights[:5], np.zeros(5)])
    assert_array_equal(Kernel(graph, summed=True, rows=1)(weights, X)[0], [10, 0])


def test_kernel_rejects_array_of_wrong_shape():
    kernel = Kernel(make_identity_graph(), summed=True, batched=True)
    with pytest.raises(ValueError, match=r"array 0 must .* shape \(3, 1\), got .* shape \(3, 2\)"):
        kernel(np.ones((3, 2)))


def test_kernel_rejects_different_row_counts():
    with pytest.raises(ValueError, match=r"same number of rows, at least 1, got \[2, 3\]"):
        Kernel(make_identity_graph()).bind([np.ones((3, 1)), np.ones((2, 1))])


@pytest.mark.parametrize("dtypes", [["int64"], ["float32", "float32"]])
def test_kernel_rejects_invalid_dtypes(dtypes):
    with pytest.raises(ValueError, match="dtypes must have one of .* each of the 1 per-row arrays"):
        Kernel(make_identity_graph(), dtypes=dtypes)


@pytest.mark.parametrize(
    ("order", "bounds", "message"),
    [
        ([3], [0, 1], "row indices from 0 to 2, got indices from 3 to 3"),
        ([-1], [0, 1], "row indices from 0 to 2, got indices from -1 to -1"),
        ([0], [0, 0], r"bounds must be strictly increasing .* got \[0 0\]"),
        ([0], [0, 2], r"within 0 to len\(batches.order\) = 1, got \[0 2\]"),
        ([0], [-1, 1], r"within 0 to len\(batches.order\) = 1, got \[-1  1\]"),
    ],
)
def test_calls_rejects_empty_or_out_of_range_batch(order, bounds, message):
    kernel = Kernel(make_identity_graph(), summed=True, batched=True)
    with pytest.raises(ValueError, match=message):
        kernel.calls(1, [np.ones((3, 1)), np.ones(1)], Batches(np.array(order), np.array(bounds)))


@pytest.mark.parametrize("call_count", [0, -1])
def test_calls_rejects_non_positive_count(call_count):
    kernel = Kernel(make_identity_graph(), summed=True)
    with pytest.raises(ValueError, match=f"count must be at least 1, got {call_count}"):
        kernel.calls(call_count, [np.ones((3, 1)), np.ones(1)])
