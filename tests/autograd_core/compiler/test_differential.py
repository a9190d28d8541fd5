"""Differential tests: random programs have the same derivatives in every execution mode."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core import Value, ops
from autograd_core.operation import PRIMITIVES
from autograd_core.value import topological_order
from tests.counting import count_calls

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each entry is a function and its arity.
OPERATIONS = [
    *[(op, len(op.partials)) for op in PRIMITIVES.values()],
    (lambda a, b, c: ag.where((a > b) | (c <= 0), b, c), 3),
    (ag.clip, 3),
    (lambda a, b, c: ag.dot([a, b], [c, a], b), 3),
    (lambda *xs: ag.total(xs), 3),
    (lambda *xs: ag.mean(xs), 2),
    (lambda *xs: ag.logsumexp(xs), 3),
    (lambda *xs: ag.softmax(xs)[0], 2),
    *[(lambda x, n=n: ops.POWER(x, n), 1) for n in (0, 1, 2, 3, -1, 0.5)],
]
EDGE_CASE_INPUTS = [0.0, -0.0, 1.0, -1.0, 0.5, 0.5, 2.0, -1.75, math.inf, -math.inf, math.nan]

STEP_STRATEGY = st.tuples(st.sampled_from(OPERATIONS), st.tuples(*[st.integers(0, 8)] * 3))
POINT_STRATEGY = st.tuples(*[st.sampled_from(EDGE_CASE_INPUTS)] * 3)


def build_program(steps):
    """Return a function that executes `steps` on its inputs and returns the last result.

    Each step pairs an entry of `OPERATIONS` with operand offsets. Offset 0 is the latest result.
    """

    def run_program(xs):
        values = [*xs, 0.0, 1.5]
        for (operation, arity), offsets in steps:
            operands = [values[-1 - offset % len(values)] for offset in offsets[:arity]]
            values.append(operation(*operands))
        return values[-1]

    return run_program


def run_backward(f, point):
    """Return the output node and the input nodes of `f` at `point`, after `backward()`."""
    xs = [Value(x) for x in point]
    y = f(xs)
    y = y if isinstance(y, Value) else Value(y)
    y.backward()
    return y, xs


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(STEP_STRATEGY, min_size=1, max_size=8), POINT_STRATEGY)
def test_gradients_and_jvp_match_backward(steps, point):
    f = build_program(steps)
    y, xs = run_backward(f, point)
    expected = [x.grad for x in xs]
    np.testing.assert_array_equal(ag.gradients(y, xs), expected)
    assert_close([node.data for node in ag.gradients(y, xs, create_graph=True)], expected)
    local_grads = [grad for node in topological_order([y]) for grad in node.local_grads]
    if all(map(math.isfinite, local_grads)):
        assert_close([ag.jvp(f, point, unit_vector)[1] for unit_vector in np.eye(3)], expected)


@pytest.mark.parametrize("seed", range(120))
def test_jit_and_vmap_match_backward(seed):
    rng = random.Random(seed)
    steps = [(rng.choice(OPERATIONS), rng.choices(range(6), k=3)) for _ in range(4)]
    steps.insert(3, (OPERATIONS[seed % len(OPERATIONS)], (0, 5, 6)))  # covers every operation
    f = build_program([*steps, (OPERATIONS[0], (0, 1))])
    points = np.array([rng.choices(EDGE_CASE_INPUTS, k=3) for _ in range(37)])
    expected = []
    for point in points:
        y, xs = run_backward(f, point)
        expected.append([y.data, *(x.grad for x in xs)])
    compiled = ag.jit(ag.value_and_grad(f))
    assert_close([np.hstack(compiled(point)) for point in points], expected)
    assert_close(np.column_stack(ag.vmap(ag.value_and_grad(f))(points)), expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_compiled_loops_match_eager(seed):
    """Compare compiled and eager gradients of a random program generated from `seed`.

    The program has the patterns that the scheduler reorders: loops, weighted sums and long-lived
    values.
    """
    rng = np.random.default_rng(seed)
    block_types = rng.integers(5, size=6)
    matrices = rng.normal(size=(6, 9, 9)) / 3

    def run_blocks(w, x):
        x = list(x)
        long_lived_values = []
        for block_type, matrix in zip(block_types, matrices, strict=True):
            long_lived_values.append(x[block_type])
            if block_type == 0:
                x = [ag.tanh(ag.dot(row, x, w[0])) for row in matrix]
            elif block_type == 1:
                x = [ag.relu(sum(a * b for a, b in zip(w, x, strict=True)) + v) - 0.3 for v in x]
            elif block_type == 2:
                for i in range(60):
                    x[0], x[1] = x[1], x[0] - 0.1 * ag.sin(x[1] + x[i % 3 + 2])
            elif block_type == 3:
                x = [ag.dot(x, np.roll(x, shift)) / 9 for shift in range(9)]
            else:
                x = [v * x[i - 1] + ag.total(x) / 9 for i, v in enumerate(x)]
        return ag.mean(x + long_lived_values)

    w = rng.normal(size=9) / 3
    X = rng.normal(size=(11, 9)) / 2
    gradient_function = ag.grad(run_blocks, (0, 1))
    expected = [np.hstack(gradient_function(w, x)) for x in X]
    assert_close(np.hstack(ag.vmap(gradient_function, (None, 0))(w, X)), expected)
    assert_close(np.hstack(ag.jit(gradient_function)(w, X[0])), expected[0])


def build_control_flow_program(rng, weights, state):
    """Return a function that captures `weights` and `state`, with operations sampled by `rng`.

    The operations include branches, loops and builtins.
    """

    def run_while_loop(a, b):
        while abs(a) > 1:
            a = a / 4
        return a + b

    def run_for_loop(a, b):
        for _ in range(state["iteration_count"]):
            a = ag.sin(a) + b
        return a

    def apply_weights(a, b):
        return weights[0] * a + ag.relu(weights[-1] * b)

    def apply_state(a, b):
        return state["table"][1] * a + state["scale"] * b

    operations = [
        lambda a, b: a * b if a > b else ag.tanh(a) - b,
        lambda a, b: ag.sqrt(a) if a > 0 and b < 1 else a * 0.5,
        lambda a, b: max(a, b, 0.25) - min(a, 0),
        lambda a, b: sorted([a, b, 0.1])[1],
        lambda a, b: a * ag.data(b) + (a > b),
        apply_weights,
        apply_state,
        lambda a, b: ag.grad(lambda t: ag.sin(t * weights[1]) * b)(a),
        run_while_loop,
        run_for_loop,
    ]
    steps = [(rng.choice(operations), rng.choices(range(4), k=2)) for _ in range(3)]
    steps += [(apply_weights, (0, 1)), (apply_state, (0, 2))]

    def run_program(xs):
        values = [*xs, weights[2]]
        for operation, offsets in steps:
            values.append(operation(*[values[-1 - offset] for offset in offsets]))
        return ag.total(values[-3:])

    return run_program


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("seed", range(30))
def test_compiled_control_flow_matches_eager_after_state_changes(seed):
    rng = random.Random(seed)
    weights = [Value(rng.gauss(0, 1)) for _ in range(3)]
    state = {"iteration_count": 2, "scale": 0.5, "table": np.ones(2)}
    f = build_control_flow_program(rng, weights, state)
    points = np.array([[rng.gauss(0, 1.5) for _ in range(3)] for _ in range(6)])
    compiled = ag.jit(f)
    compiled_gradient = ag.jit(ag.grad(f))
    batched_function = ag.vmap(f)
    summed_function = ag.vmap(f, reduce="sum")

    def get_value_and_gradient(y):
        return [ag.data(y), *ag.gradients(y, weights)]

    def run_compiled():
        outputs = [*map(compiled, points), *batched_function(points), summed_function(points)]
        outputs += [ag.total(compiled_gradient(point)) for point in points]
        return [*map(get_value_and_gradient, outputs)]

    mutations = [
        lambda: setattr(weights[0], "data", rng.gauss(0, 1)),
        lambda: weights.__setitem__(rng.randrange(3), Value(rng.gauss(0, 1))),
        lambda: state.update(iteration_count=state["iteration_count"] + 1, scale=rng.random()),
        lambda: state["table"].fill(rng.random()),
    ]
    for mutate_state in rng.sample(mutations, 3):
        ys = [*map(f, points)]
        expected = [*ys, *ys, ag.total(ys), *(ag.total(ag.grad(f)(point)) for point in points)]
        assert_close(run_compiled(), [*map(get_value_and_gradient, expected)])
        assert count_calls(f, run_compiled) == 0
        mutate_state()
