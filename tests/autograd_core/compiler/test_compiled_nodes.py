"""A compiled result is a node of the eager graph, and supports derivatives of every order."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from autograd_core import Value
from autograd_core.compiler import compiled_nodes
from tests.counting import count_calls

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::RuntimeWarning")


def skip_jit(f):
    """Return `f` unchanged. This function replaces `jit` in the eager baseline of a test."""
    return f


def test_result_is_one_node_with_local_grads_of_its_own_call():
    w, v = Value(3), Value(5)
    scale = [1.0]
    f = ag.jit(lambda x, offset: scale[0] * w * w * x + offset)
    first_result = f(2.0, v)
    w.data = 10
    scale[0] = 7.0
    second_result = f(1.0, v)
    assert first_result.inputs == (v, w)
    assert first_result.local_grads == (1, 12)
    assert second_result.local_grads == (1, 140)
    with pytest.raises(ValueError, match="changed"):
        ag.gradients(first_result, [w], create_graph=True)
    assert "jit(" in ag.draw(second_result).source


def test_output_is_value_only_if_it_depends_on_value():
    w = Value(3)
    f = ag.jit(lambda x: [w * x if x > 0 else 0.0, w.data * x, w > x, ag.data(w * x)])
    assert [*map(type, ag.data(f(1.0)))] == [float, float, bool, float]
    assert [isinstance(y, Value) for y in (*f(1.0), *f(-1.0))] == [True] + [False] * 7


def test_training_loop_with_compiled_loss_matches_eager():
    X, y = nn.datasets.moons(12)

    def train_model(maybe_jit):
        model = nn.MLP(2, [4, 1], seed=0)
        metrics = []

        def compute_loss(batch_size=None):
            scores = [model([*map(Value, row)]) for row in X]
            pairs = [*zip(y, scores, strict=True)]
            is_correct = [(label > 0) == (score.data > 0) for label, score in pairs]
            hinge_losses = [max(0, 1 - (2 * label - 1) * score) for label, score in pairs]
            return sum(hinge_losses) / len(X), sum(is_correct) / len(X), np.mean(is_correct)

        loss_function = maybe_jit(compute_loss)

        def run_step():
            loss, *accuracies = loss_function()
            model.zero_grad()
            loss.backward()
            for param in model.parameters():
                param.data -= 0.3 * param.grad
            metrics.append([loss.data, *accuracies])

        run_step()
        return count_calls(compute_loss, lambda: [run_step() for _ in range(20)]), metrics

    eager_call_count, actual = train_model(ag.jit)
    _, expected = train_model(skip_jit)
    assert eager_call_count == 0
    assert_allclose(actual, expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda jit, x: ag.sqrt(jit(ag.relu)(x - 1)),
        lambda jit, x: jit(ag.relu)(ag.sqrt(x) - 1),
        lambda jit, x: ag.sqrt(jit(lambda t: ag.relu(t - 1) + t * t)(x)),
        lambda jit, x: jit(lambda t: ag.where(t > 1, ag.sqrt(t - 1), t**3))(x),
        lambda jit, x: jit(lambda a, b: (a * a, b))(x, ag.sqrt(x))[0],
    ],
)
def test_untaken_branch_propagates_no_gradient_through_compiled_node(f):
    def compute_derivatives(maybe_jit):
        first_derivative = ag.grad(lambda x: f(maybe_jit, x))
        second_derivative = ag.grad(first_derivative)
        return [first_derivative(0.0), second_derivative(0.0), ag.grad(second_derivative)(0.0)]

    assert_allclose(compute_derivatives(ag.jit), compute_derivatives(skip_jit))


@pytest.mark.parametrize("max_hessian_cost", [0, 500], ids=["replayed", "compiled"])
@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_vmap_reduction_is_not_unrolled_inside_transforms(reduce, max_hessian_cost, monkeypatch):
    monkeypatch.setattr(compiled_nodes, "MAX_HESSIAN_COST", max_hessian_cost)
    X = np.random.default_rng(0).normal(size=(200, 3))
    w = np.array([0.5, -1.0, 2.0])

    def compute_row_loss(w, x):
        z = ag.dot(w, x)
        return z * z / 2 if z > 0 else 0.0

    batch_loss = ag.vmap(compute_row_loss, (None, 0), reduce)
    active_rows = X[X @ w > 0]
    hessian = active_rows.T @ active_rows / (len(X) if reduce == "mean" else 1)

    def check_derivatives(f, *extra_args):
        for maybe_jit in (skip_jit, ag.jit):
            loss, gradient = maybe_jit(ag.value_and_grad(f))(w, *extra_args)
            assert_allclose([loss, *gradient], [w @ hessian @ w / 2, *hessian @ w])
            assert_allclose(maybe_jit(ag.hessian(f))(w, *extra_args), hessian)

    def check_captured_and_passed_rows():
        check_derivatives(lambda w: batch_loss(w, X))
        check_derivatives(batch_loss, X)

    assert count_calls(compute_row_loss, check_captured_and_passed_rows) < 60
    leaves = [*map(Value, w)]
    doubled_loss = ag.jit(lambda: 2 * batch_loss(leaves, X))()
    assert_allclose(ag.gradients(doubled_loss, leaves), 2 * hessian @ w)
    assert_allclose(ag.hvp(ag.jit(lambda w: batch_loss(w, X)), w, w), hessian @ w)


def test_mapped_function_captures_values_of_enclosing_function():
    xs = np.linspace(0, 1, 3000)

    def compute_loss(a, b):
        total = ag.vmap(lambda x: (a * x + b) ** 2, reduce="sum")(xs)
        return ag.vmap(lambda x: x * total, reduce="mean")(xs)

    compiled = ag.jit(ag.grad(compute_loss))
    for a, b in (1.0, 2.0), (-3.0, 0.5):
        assert compiled(a, b) == pytest.approx((xs * (a * xs + b)).sum())


def test_vmap_reduction_gradient_ignores_later_mutation_of_rows():
    w = Value(2)
    X = np.arange(4.0)
    y = ag.vmap(lambda x: w * x, reduce="sum")(X)
    X[:] = 0
    assert y.local_grads == (6,)


@pytest.mark.parametrize("reduce", [None, "mean"])
def test_vmap_propagates_gradient_to_values_in_rows(reduce):
    w = Value(2)
    xs = [Value(1), 5.0, Value(3)]
    result = ag.vmap(lambda x: {"y": w * x * x, "is_large": x > 2}, reduce=reduce)(xs)
    assert_allclose(result["is_large"], 2 / 3 if reduce else [False, True, True])
    total = result["y"] * len(xs) if reduce else result["y"].sum()
    total.backward()
    assert_allclose([w.grad, xs[0].grad, xs[2].grad], [35, 4, 12])


def test_jit_supports_primitives_with_recursive_or_branching_rules():
    recursive = ag.primitive("recursive", ag.exp, lambda x: recursive(x))
    piecewise = ag.primitive(
        "piecewise", lambda x: x * x if x > 0 else 0, lambda x: 7 * x if x > 1 else 1
    )
    f = ag.jit(lambda x: recursive(x) + piecewise(x))
    actual = [ag.grad(f)(2.0), ag.grad(f)(0.5), ag.grad(ag.grad(ag.grad(f)))(2.0)]
    assert_allclose(actual, [math.exp(2) + 14, math.exp(0.5) + 1, math.exp(2)])


def test_jit_falls_back_to_eager_for_dense_jacobian():
    xs = [Value(i) for i in range(1000)]
    with pytest.warns(UserWarning, match="many Values"):
        ys = ag.jit(lambda xs: [2 * x for x in xs])(xs)
    assert ys[7].inputs == (xs[7],)


def test_vmap_differentiates_captured_value_that_depends_on_other_captured_value():
    def compute_negative_log_likelihood(params):
        mu, log_sigma = params
        sigma = ag.exp(log_sigma)
        return ag.vmap(lambda x: ((x - mu) / sigma) ** 2 / 2 + log_sigma, reduce="mean")([0, 1, 2])

    for maybe_jit in (skip_jit, ag.jit):
        gradient = maybe_jit(ag.grad(compute_negative_log_likelihood))([0.0, 0.0])
        assert_allclose(gradient, [-1, -2 / 3])
        hessian = maybe_jit(ag.hessian(compute_negative_log_likelihood))([0.0, 0.0])
        assert_allclose(hessian, [[1, 2], [2, 10 / 3]])
