"""Random models with lookups and shared weights produce equal compiled and eager results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from nn.data import Dataset
from nn.training.objective import DispatcherPool, Objective
from tests.autograd_core.compiler.random_models import LAYERS, RandomModel, make_random_rows
from tests.counting import count_calls

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "error::UserWarning"),
    pytest.mark.usefixtures("always_compile"),
]

SEEDS = range(len(LAYERS))  # the model for seed i includes layer type i
X = make_random_rows(11)
Y = X[:, 3:].copy()


def assert_close(actual, expected):
    assert np.isfinite(expected).all()
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [1, 4, None])
@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_fit_matches_eager(seed, batch_size):
    def train_model(compile):
        model = RandomModel(seed)
        options = {"batch_size": batch_size, "seed": 0, "epochs": 2}
        model.freeze(model.table[1][0])

        def run_fit():
            losses.extend(nn.fit(model, X, Y, "mse", "sgd", 1e-3, compile=compile, **options).loss)

        losses = []
        assert (count_calls(RandomModel.__call__, run_fit) <= 3) == compile
        return [*losses, *ag.data(model.parameters()), *model.predict(X).flat]

    assert_close(train_model(compile=True), train_model(compile=False))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_jit_and_vmap_match_eager_to_second_order(seed, monkeypatch):
    # With this limit, the larger models use the tape interpreter instead of a compiled Hessian.
    monkeypatch.setattr("autograd_core.compiler.compiled_nodes.MAX_HESSIAN_COST", 60)
    model = RandomModel(seed)
    params = model.parameters()[:: 1 + model.width**2 // 20]

    def compute_loss(row):
        return nn.mse(model(row), row[3:])

    def compute_derivatives(y):
        gradient = ag.gradients(y, params, create_graph=True)
        return [y.data, *ag.gradients(y, params), *ag.gradients(ag.dot(gradient, params), params)]

    row_loss = ag.jit(compute_loss)
    total_loss = ag.vmap(compute_loss, reduce="sum")
    for row in X[:3]:
        assert_close(compute_derivatives(row_loss(row)), compute_derivatives(compute_loss(row)))
    expected = compute_derivatives(ag.total(map(compute_loss, X[:3])))
    assert_close(compute_derivatives(total_loss(X[:3])), expected)
    assert_close(compute_derivatives(ag.jit(lambda: 2 * total_loss(X[:3]))() / 2), expected)
    assert count_calls(compute_loss, lambda: (row_loss(X[5]), total_loss(X))) == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_inside_compiled_function_match_eager(seed):
    model = RandomModel(seed)

    def compute_gradient(row):
        return ag.data(ag.gradients(model(row)[0], model.parameters()))

    expected = [*map(compute_gradient, X[:3])]
    assert_close([*map(ag.jit(compute_gradient), X[:3])], expected)
    assert_close(ag.vmap(compute_gradient)(X[:3]), expected)


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [1, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_hessian_and_gauss_newton_match_eager(seed, row_count):
    model = RandomModel(seed)
    params = model.parameters()[:: 1 + model.width**2 // 4]
    weights = np.array(ag.data(params))
    matrices = []
    for compile in (True, False):
        objective = Objective(
            model,
            params,
            Dataset(X[:row_count], Y[:row_count]),
            nn.mse,
            None,
            DispatcherPool(compile),
            100,
        )
        matrices.append(
            [objective.compute_hessian(weights), objective.compute_gauss_newton(weights)]
        )
    assert_close(*matrices)
