"""Inputs that implicit conversion would misinterpret, such as mappings and dates, are rejected."""

import datetime
from collections import ChainMap, UserDict
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core import Value

NUMBERS_BY_KEY = {0: 10.0, 1: 20.0}
MAPPING_TYPES = [dict, frozendict, UserDict, ChainMap, MappingProxyType]
KEYED_CONTAINERS = [
    *(mapping_type(NUMBERS_BY_KEY) for mapping_type in MAPPING_TYPES),
    pd.DataFrame([[10.0, 20.0]]),
]
SEQUENCE_FUNCTIONS = {
    "total": ag.total,
    "mean": ag.mean,
    "logsumexp": ag.logsumexp,
    "dot_left": lambda xs: ag.dot(xs, [1, 2]),
    "dot_right": lambda ys: ag.dot([1, 2], ys),
    "gradients": lambda xs: ag.gradients(Value(1), xs),
    "draw": ag.draw,
}


def get_type_name(x):
    return type(x).__name__


@pytest.mark.parametrize("container", KEYED_CONTAINERS, ids=get_type_name)
@pytest.mark.parametrize("function_name", SEQUENCE_FUNCTIONS)
def test_keys_are_not_read_as_elements(function_name, container):
    with pytest.raises(TypeError, match=r"must be a sequence.*(\.values\(\)|\.to_numpy\(\))"):
        SEQUENCE_FUNCTIONS[function_name](container)


def test_dot_rejects_series_with_permuted_labels():
    weights, row = pd.Series([1, 2], ["a", "b"]), pd.Series([10, 1], ["b", "a"])
    with pytest.raises(ValueError, match="different orders"):
        ag.dot(weights, row)
    assert ag.dot(weights, row[weights.index]) == 21


def test_total_accepts_non_mapping_iterables():
    for xs in (NUMBERS_BY_KEY.values(), pd.Series(NUMBERS_BY_KEY), {10, 20}, iter([10, 20])):
        assert ag.total(xs) == 30


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: ag.dot({3, 1}, [1, 2]), "no order"),
        (lambda: ag.softmax({3, 1}), "no order"),
        (lambda: ag.softmax(NUMBERS_BY_KEY), "keys"),
        (lambda: ag.total(b"12"), "character codes"),
        (lambda: ag.total(Value(1)), "not iterable"),
        (lambda: ag.exp([UserDict(NUMBERS_BY_KEY)]), "keys"),
    ],
)
def test_non_sequence_is_rejected(invalid_call, message):
    with pytest.raises(TypeError, match=message):
        invalid_call()


def test_softmax_normalizes_each_row():
    logits, expected = np.array([[0, 0], [0, np.log(3)]]), [[0.5, 0.5], [0.25, 0.75]]
    for table in (logits, logits.tolist(), pd.DataFrame(logits), logits * Value(1)):
        assert_allclose(ag.data(ag.softmax(table)), expected)
    assert ag.softmax(logits).dtype == float and ag.softmax(logits[None]).shape == (1, 2, 2)
    compute_gradient = ag.grad(lambda x: ag.softmax(x)[1, 1])
    for function in (compute_gradient, ag.jit(compute_gradient)):
        assert_allclose(function(logits), [[0, 0], [-3 / 16, 3 / 16]])


ARRAY_FUNCTIONS = {
    "total": ag.total,
    "exp": ag.exp,
    "grad": ag.grad(np.sum),
    "nested_grad": lambda x: ag.grad(np.sum)([x, x]),
    "vmap": ag.vmap(lambda x: 2 * x),
    "ufunc": lambda x: np.multiply(x, Value(2)),
    "dot_method": lambda x: np.stack([Value(1), Value(2)]).dot(x),
    "array_function": lambda x: np.dot(np.stack([Value(1), Value(2)]), x),
}


@pytest.mark.parametrize("dtype", ["M8[D]", "M8[ns]", "m8[D]", "m8[ns]"])
@pytest.mark.parametrize("make_sequence", [np.asarray, list], ids=["array", "list"])
@pytest.mark.parametrize("function_name", ARRAY_FUNCTIONS)
def test_dates_and_durations_are_rejected(function_name, make_sequence, dtype):
    with pytest.raises(TypeError, match="choose a unit"):
        ARRAY_FUNCTIONS[function_name](make_sequence(np.array([1, 2], dtype)))


@pytest.mark.parametrize(
    "scalar",
    [np.timedelta64(5, "ns"), np.datetime64(5, "ns"), datetime.timedelta(1), pd.Timestamp(5)],
    ids=get_type_name,
)
def test_temporal_scalar_is_not_a_number(scalar):
    for convert_scalar in (Value, ag.exp):
        with pytest.raises(TypeError, match="choose a unit"):
            convert_scalar(scalar)
    with pytest.raises(TypeError):
        Value(1) + scalar


@pytest.mark.parametrize("function_name", ["total", "exp", "grad", "vmap", "ufunc"])
@pytest.mark.parametrize("sparse_type_name", ["csr_array", "csr_matrix", "dok_array"])
def test_sparse_matrix_error_names_the_conversion(sparse_type_name, function_name):
    with pytest.raises(TypeError, match="toarray"):
        ARRAY_FUNCTIONS[function_name](getattr(scipy.sparse, sparse_type_name)(np.eye(2)))


def test_where_accepts_integer_conditions_unless_ambiguous():
    assert [ag.where(n, 1.0, 0.0) for n in (-3, -1, 0, 2, np.int64(-3))] == [1, 1, 0, 1, 1]
    for condition in (np.int64(-2), np.array([1, -2]), pd.Series([-2])):
        with pytest.raises(ValueError, match="condition != 0"):
            ag.where(condition, Value(1), 0.0)
