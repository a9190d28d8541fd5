"""Tests of instruction scheduling, and of the scaling of compile time and code size."""

import random

import numpy as np
import pytest

import autograd_core as ag
import nn
from autograd_core.compiler import Graph
from autograd_core.compiler.backends import backend
from autograd_core.compiler.ir.instructions import INNER_PRODUCT
from autograd_core.compiler.planning.schedule import Schedule
from autograd_core.compiler.tracing.tracers import Tracer
from tests.autograd_core.compiler.backends.helpers import record_loaded_codes
from tests.counting import count_events

INNER_PRODUCT_FORMS = {
    "dot": ag.dot,
    "sum": lambda w, x: sum(a * b for a, b in zip(w, x, strict=True)),
    "total": lambda w, x: ag.total([b * a for a, b in zip(w, x, strict=True)]),
    "NumPy": lambda w, x: np.array(w) @ np.array(x),
}


def make_tracers(count):
    return [Tracer(1) for _ in range(count)]


def count_compiler_calls(action):
    """Return the number of calls to and from the compiler's Python code during `action()`."""

    def is_compiler_call(code, event):
        return "compiler" in code.co_filename and event in ("call", "c_call")

    return count_events(is_compiler_call, action)


@pytest.mark.parametrize("single_row", [False, True])
@pytest.mark.parametrize("form", INNER_PRODUCT_FORMS)
def test_layer_becomes_one_step_for_every_form_of_inner_product(form, single_row):
    W, x = make_tracers(18), make_tracers(6)
    inner_product = INNER_PRODUCT_FORMS[form]
    graph = Graph(lambda: [[inner_product(W[i : i + 6], x) for i in (0, 6, 12)]], [W], [x])
    schedule = Schedule(graph, summed=False, single_row=single_row)
    (step,) = schedule.uniform_steps if single_row else schedule.row_steps
    assert step.op is INNER_PRODUCT
    assert len(step.instructions) == 3


def test_weight_gradient_is_reduced_as_product_of_two_factors():
    w, x = make_tracers(6), make_tracers(6)
    graph = Graph(lambda: [ag.gradients(ag.tanh(ag.dot(w, x)), w)], [w], [x])
    schedule = Schedule(graph, summed=True)
    deltas, inputs = zip(*[schedule.graph.args[i] for i in schedule.reductions], strict=True)
    assert len(set(deltas)) == 1
    assert inputs == tuple(graph.per_row[0])


def test_repeating_sequence_is_rerolled_into_one_loop():
    def iterate_map(x):
        for _ in range(500):
            x = ag.sqrt(x * 0.5 + 1)
        return [[x]]

    x = Tracer(1)
    (loop,) = Schedule(Graph(lambda: iterate_map(x), [[x]]), summed=False).uniform_steps
    assert (loop.period, len(loop.instructions)) == (3, 1500)


def test_cumulative_sum_of_products_has_linear_graph_size():
    xs = make_tracers(2000)
    graph = Graph(lambda: [np.cumsum([x * x for x in xs])[::-1]], [xs])
    assert sum(map(len, graph.args)) < 10 * len(xs)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["full batch", "single row", "jit"])
def test_compiler_call_count_grows_with_neurons_and_not_with_weights(mode):
    def count_calls_for_mlp(input_count, hidden_count):
        model, X = nn.MLP(input_count, [hidden_count, 2], seed=0), np.ones((16, input_count))
        if mode == "jit":
            return count_compiler_calls(lambda: ag.jit(lambda x: model(x)[0])(X[0]).backward())
        batch_size = 1 if mode == "single row" else None
        return count_compiler_calls(
            lambda: nn.fit(model, X, X[:, :2], epochs=9, batch_size=batch_size)
        )

    count_calls_for_mlp(50, 50)  # warms up the caches
    small_layer_increase = count_calls_for_mlp(250, 50) - count_calls_for_mlp(50, 50)
    large_layer_increase = count_calls_for_mlp(250, 100) - count_calls_for_mlp(50, 100)
    # The two increases differ by 10,000 weights and no neurons.
    assert large_layer_increase - small_layer_increase < 1000


@pytest.mark.parametrize("mode", ["jit", "fit"])
def test_layer_on_single_row_compiles_to_vector_code(monkeypatch, mode):
    loaded_codes = record_loaded_codes(monkeypatch)
    model, X = nn.MLP(20, [30, 1], seed=0), np.ones((50, 20))
    if mode == "fit":
        nn.fit(model, X, X[:, 0], batch_size=1, epochs=5)
    else:
        ag.jit(model)(X[0]).backward()
    vector_multiply_add = f"@llvm.fmuladd.v{backend.get_vector_width()}f64"
    assert sum(vector_multiply_add in code for code in loaded_codes) >= 2  # forward and backward


@pytest.mark.slow
def test_code_size_of_irregular_program_does_not_grow_with_its_length(monkeypatch):
    loaded_codes = record_loaded_codes(monkeypatch)
    operations = [
        lambda a, b: ag.tanh(a * b),
        lambda a, b: ag.sin(a) + b,
        lambda a, b: ag.exp(-a * a) - b,
    ]
    X = np.random.default_rng(0).normal(size=(9, 3)) / 9

    def measure_code_size(program_length):
        rng = random.Random(program_length)
        program = [
            (rng.choice(operations), rng.randint(1, 3), rng.randint(1, 3))
            for _ in range(program_length)
        ]

        def run_program(x):
            values = list(x)
            for operation, i, j in program:
                values.append(0.5 * operation(values[-i], values[-j]) + x[0])
            return values[-1]

        loaded_codes.clear()
        gradient = ag.grad(run_program)
        np.testing.assert_allclose(ag.vmap(gradient)(X)[0], gradient(X[0]), rtol=1e-8)
        return sum(map(len, loaded_codes))

    short_code_size = measure_code_size(300)
    assert measure_code_size(1200) < 2 * short_code_size < 400_000
