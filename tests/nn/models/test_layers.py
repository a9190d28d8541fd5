import random

import numpy as np
import pytest

import nn
from autograd_core import Value
from tests.nn.small_models import get_parameter_data


def test_modules_match_micrograd_shapes_and_attributes():
    model = nn.MLP(3, [4, 4, 1])
    assert isinstance(model([1, 2, 3]), Value) and len(model.parameters()) == 41
    assert len(nn.MLP(2, (1, 2))([1, 2])) == 2
    assert [layer.neurons[0].nonlin for layer in model.layers] == [True, True, False]
    assert nn.Layer(2, 1, nonlin=False)([1, 2]).op == "dot"
    with pytest.raises(ValueError, match="MLP expected 3 inputs, got 2"):
        model([1, 2])


def test_seed_is_reproducible_and_uniform_init_samples_in_parameter_order():
    assert get_parameter_data(nn.MLP(2, [3, 1], seed=1)) == get_parameter_data(
        nn.MLP(2, [3, 1], seed=1)
    )
    random.seed(5)
    expected = [random.uniform(-1, 1) for _ in range(4)]
    random.seed(5)
    assert get_parameter_data(nn.MLP(2, [2], init="uniform")) == [
        *expected[:2],
        0,
        *expected[2:],
        0,
    ]


def test_scaled_init_preserves_signal_variance():
    X = np.random.default_rng(0).normal(size=(50, 64))
    assert 0.4 < nn.MLP(64, [64] * 4, seed=0).predict(X).std() < 2


def test_default_mlp_fits_sine_for_majority_of_seeds():
    x = np.linspace(0, 2 * np.pi, 60)
    success_count = 0
    for seed in range(100, 110):
        history = nn.fit(nn.MLP(1, [16, 1], seed=seed), x, np.sin(x))
        success_count += min(history.loss) < 0.05 * np.var(np.sin(x))
    assert success_count >= 7
