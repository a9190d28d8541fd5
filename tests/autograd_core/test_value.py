"""Tests of node construction, `topological_order` and `backward()` in value.py."""

import gc
import math
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import autograd_core as ag
from autograd_core import Value
from autograd_core.operation import PRIMITIVES
from autograd_core.value import topological_order


def test_node_exposes_op_inputs_and_local_grads():
    a, b = Value(2), Value(-3)
    assert ((a * b).op, (a * b).inputs, (a * b).local_grads) == ("*", (a, b), (-3, 2))
    assert ((a - b).local_grads, (5 - b).inputs, (5 - b).local_grads) == ((1, -1), (b,), (-1,))
    assert (a.op, a.inputs, a.local_grads) == ("", (), ())
    assert ag.dot([a, 4], [5, b], bias=a).local_grads == (5, 4, 1)


def test_backward_sums_gradients_over_paths():
    x = Value(3)
    hidden = x * 2
    (hidden * hidden + hidden * 4 + x).backward()
    assert (hidden.grad, x.grad) == (16, 33)


def test_topological_order_lists_each_operation_once_after_its_operands():
    x = Value(3)
    hidden = x * 2
    left, right = hidden + 1, ag.dot([hidden, hidden], [x, 4])
    y = right * left
    assert topological_order([y, hidden]) == [hidden, left, right, y]
    assert topological_order([x]) == []


@pytest.mark.parametrize("op", ["+", "-", "*"])
def test_operator_method_matches_table_entry(op):
    a, b = Value(2), Value(-3)
    for operands in (a, b), (a, 5.0), (5.0, b):
        actual = PRIMITIVES[op].f(*operands)  # the Python operator, which calls Value's method
        expected = PRIMITIVES[op](*operands)
        assert (actual.op, actual.data) == (op, expected.data)
        assert [*actual.edges()] == [*expected.edges()]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_zero_returned_by_engine_multiplies_like_any_zero():
    x = Value(-1)
    hidden = x * 1
    y = hidden.relu()
    y.backward()
    step = ag.explain(y)[0]
    (path,) = ag.paths(y, x)
    zeros = [hidden.grad, x.grad, Value(1).grad, *y.local_grads, *ag.gradients(y, [hidden])]
    for zero in [*zeros, step.local, step.contribution, path.product, path.locals[-1]]:
        assert ag.hessian(lambda p: p[0] * p[1])([zero, 2.0]).tolist() == [[0, 1], [1, 0]]
        w = Value(0)
        (w.sqrt() * zero).backward()
        assert math.isnan(w.grad)


def test_backward_clears_gradient_of_input_to_inactive_relu():
    hidden = Value(-1) * 1
    (hidden * 5).backward()
    hidden.relu().backward()
    assert hidden.grad == 0


def test_backward_accumulates_in_leaves_and_overwrites_interior_nodes():
    x = Value(2)
    hidden = x * 3
    y = hidden * 4
    y.backward()
    y.backward()
    assert (x.grad, hidden.grad) == (24, 4)
    y.zero_grad()
    assert (x.grad, hidden.grad, y.grad) == (0, 0, 0)


def test_local_grads_ignore_later_assignment_to_data():
    a, b = Value(2), Value(3)
    y = a * b + ag.dot([a], [b])
    b.data = 10
    y.backward()
    assert a.grad == 6


def test_backward_is_correct_after_interrupted_backward():
    class InterruptingGradient:
        def __add__(self, other):
            raise KeyboardInterrupt

    x, w = Value(2), Value(3)
    y = (x * x * w).tanh() + x
    (expected,) = ag.gradients(y, [x])
    w.grad = InterruptingGradient()
    with pytest.raises(KeyboardInterrupt):
        y.backward()
    x.grad = w.grad = 0
    y.backward()
    assert x.grad == expected


@pytest.mark.slow
def test_backward_handles_million_node_chain_without_reference_cycles():
    x = Value(1)
    gc.collect()
    y = sum(x for _ in range(1_000_000))
    y.backward()
    del y
    assert x.grad == 1_000_000 and gc.collect() < 100


@pytest.mark.parametrize("x", [1, True, Fraction(1), np.float32(1), np.uint8(1), np.True_])
def test_real_number_is_converted_to_float(x):
    v = Value(x)
    results = [v, v + x, x + v, v - x, x - v, v * x, x * v, v / x, x / v, v**x, x**v]
    results.append(ag.dot([v, x], [x, v], x))
    assert [result.data for result in results] == [1, 2, 2, 0, 0, 1, 1, 1, 1, 1, 1, 3]
    v.data = x
    numbers = [number for result in results for number in (result.data, *result.local_grads)]
    assert set(map(type, numbers)) == {float}


@pytest.mark.parametrize("invalid_data", ["1", None, 1j, [1.0], np.ones(2), Value(1)], ids=repr)
def test_value_rejects_non_real_data(invalid_data):
    with pytest.raises(TypeError, match="real number"):
        Value(invalid_data)
    with pytest.raises(TypeError, match="real number"):
        Value(1).data = invalid_data


def test_core_needs_only_standard_library():
    code = "import autograd_core as ag; y = ag.log(ag.Value(0)); y.backward(); print(y.data)"
    command = [sys.executable, "-S", "-Wignore", "-c", code]  # -S hides site-packages
    project_directory = Path(ag.__file__).parents[1]
    assert subprocess.check_output(command, cwd=project_directory).strip() == b"-inf"
