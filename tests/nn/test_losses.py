import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn


def test_small_cross_entropy_keeps_relative_precision():
    value_and_gradient = ag.value_and_grad(lambda x: nn.cross_entropy([x, 0], 0))(40)
    assert_allclose(value_and_gradient, [np.exp(-40), -np.exp(-40)])


@pytest.mark.parametrize("target", [[0.2, 0.5, 0.3], [0.0, 0.0, 1.0]])
def test_cross_entropy_with_probability_targets_matches_closed_form(target):
    logits = np.array([1.5, -0.5, 3.0])
    softmax = np.exp(logits) / np.exp(logits).sum()
    loss, gradient = ag.value_and_grad(lambda z: nn.cross_entropy(z, target))(logits)
    assert loss == pytest.approx(-np.log(softmax) @ target)
    assert_allclose(gradient, softmax - target)


def test_fit_learns_probability_targets():
    model = nn.Layer(1, 3, activation="linear", seed=0)
    probabilities = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
    nn.fit(model, [0, 1], probabilities, "cross_entropy", "bfgs")
    exponentials = np.exp(model.predict([0, 1]))
    assert_allclose(
        exponentials / exponentials.sum(axis=1, keepdims=True), probabilities, atol=1e-6
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("transform", [lambda f: f, ag.jit], ids=["eager", "compiled"])
@pytest.mark.parametrize("padded_logit", [1.0, np.inf, -np.inf, np.nan])
def test_padded_position_contributes_no_loss_and_no_gradient(padded_logit, transform):
    compute_loss_and_gradient = transform(ag.value_and_grad(nn.cross_entropy))
    logits = np.array([[0, 0], [padded_logit, 2], [0, 0]])
    loss, gradient = compute_loss_and_gradient(logits, np.array([0.0, -1, 1]))
    assert loss == pytest.approx(np.log(2))
    assert_allclose(gradient, [[-0.25, 0.25], [0, 0], [0.25, -0.25]])
    loss, gradient = compute_loss_and_gradient(logits, np.full(3, -1.0))
    assert loss == 0
    assert not gradient.any()


@pytest.mark.parametrize(
    ("logits", "target", "message"),
    [
        ([[0, 0], [0, 0]], [0, 2], "from -1 to 1, got 2"),
        ([[0, 0], [0, 0]], [0, -2], "from -1 to 1, got -2"),
        ([[0, 0], [0, 0]], 0, "2 positions, but 1 targets"),
        ([[0, 0], [0]], [0, 0], "position 1 has 1"),
        ([0, 0], -1, "from 0 to 1, got -1"),
    ],
)
def test_cross_entropy_rejects_targets_that_do_not_match_logits(logits, target, message):
    with pytest.raises(ValueError, match=message):
        nn.cross_entropy(logits, target)
