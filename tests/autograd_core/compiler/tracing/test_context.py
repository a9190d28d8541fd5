"""The trace context records conditions, rejects untraceable code and is local to its thread."""

import contextlib
import itertools
import math
import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_core as ag
from autograd_core import Value, value
from autograd_core.compiler import Graph, Kernel
from autograd_core.compiler.tracing.tracers import Tracer

TIMEOUT_SECONDS = 10


def test_trace_error_reports_source_line_and_fix():
    def f(x):
        return {1: 2}.get(x, 0)

    with pytest.raises(ag.TraceError, match=r"of f in test_context.py \(return .*use where"):
        ag.jit(f)(60.0)


def catch_trace_error(x):
    try:
        return {1: 2}[x]
    except TypeError, KeyError:
        return 0.0


def wrap_in_thread(function):
    def f(x):
        with ThreadPoolExecutor() as pool:
            return pool.submit(function, x).result()

    return f


WEIGHT = Value(2)
PRECOMPUTED_SQUARE = WEIGHT * WEIGHT


@pytest.mark.parametrize(
    "f",
    [
        lambda x: math.sin(x),
        lambda x: [1, 2][int(x)],
        lambda x: x * 2 in {1, 2},
        lambda x: WEIGHT.zero_grad(),
        lambda x: x in {1, 2},
        lambda x: (x * WEIGHT).backward(),
        lambda x: setattr(WEIGHT, "data", 3),
        lambda x: ag.gradients(x * PRECOMPUTED_SQUARE, [WEIGHT]),
        catch_trace_error,
        wrap_in_thread(lambda x: x * x),
        wrap_in_thread(lambda x: 1.0 if x > 0 else 2.0),
    ],
)
def test_jit_rejects_untraceable_operation(f):
    with pytest.raises(ag.TraceError):
        ag.jit(f)(1.0)
    assert (WEIGHT.data, WEIGHT.grad) == (2, 0)


@pytest.mark.filterwarnings("ignore:Bitwise inversion:DeprecationWarning")
def test_conditions_support_bitwise_operators_and_arithmetic():
    def f(x, y):
        is_inside = (x > 0) & ~(y >= 2) | (x == y)
        return ag.where(is_inside, x, y), (x != 1) * y, np.float64(0) < x

    compiled = ag.jit(f)
    results = [compiled(*point) for point in [(1, 0), (1, 3), (-4, -4), (-1, 0)]]
    assert results == [(1, 0, True), (3, 0, True), (-4, -4, False), (0, 0, False)]


def test_gradient_is_masked_if_comparison_would_hide_nan():
    derivative = ag.grad(lambda x: ag.where(x > 0, ag.sqrt(x), x))
    assert ag.jit(lambda x: ag.where(derivative(x) > 0, 1, 2))(-1.0) == 1


def test_tracing_does_not_affect_other_threads():
    def use_patched_functions():
        return WEIGHT.data, WEIGHT > 0, max(WEIGHT, 1), ag.grad(ag.sin)(0)

    def f(x):
        with ThreadPoolExecutor() as pool:
            results = pool.submit(use_patched_functions).result()
        assert [*map(type, results)] == [float, bool, Value, float]
        return x + 1

    assert ag.jit(f)(1) == 2


@pytest.mark.parametrize("bitwise_op", [operator.and_, operator.or_, operator.xor])
def test_bitwise_operator_on_conditions_matches_python_truth_table(bitwise_op):
    def f(x, y):
        return [
            bitwise_op(x > 0, y > 0),
            *(bitwise_op(x > 0, b) for b in (False, True)),
            bitwise_op(True, y > 0),
        ]

    compiled = ag.jit(f)
    for point in itertools.product([-1.0, 1.0], repeat=2):
        assert compiled(*point) == f(*point)


@pytest.mark.parametrize("f", [lambda x: max(x, 0), lambda x: x.backward(), lambda x: [][0]])
def test_patches_are_removed_after_tracing(f):
    original_attributes = dict(vars(Value)), value.make_node, max
    with contextlib.suppress(ag.TraceError, IndexError):
        ag.jit(f)(1.0)
    assert (dict(vars(Value)), value.make_node, max) == original_attributes


def test_trace_continues_after_earlier_trace_in_other_thread_ends():
    first_started, second_started, first_finished = (threading.Event() for _ in range(3))

    def run_first_trace():
        first_started.set()
        second_started.wait(TIMEOUT_SECONDS)
        return [[]]

    def run_second_trace():
        second_started.set()
        first_finished.wait(TIMEOUT_SECONDS)
        return [[ag.where(x > 0, x * 3, 0)]]

    x = Tracer(1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Graph, run_first_trace, []).add_done_callback(lambda _: first_finished.set())
        first_started.wait(TIMEOUT_SECONDS)
        kernel = Kernel(Graph(run_second_trace, [[x]]))
    assert [kernel([point])[0] for point in (-1.0, 2.0)] == [0, 6]
