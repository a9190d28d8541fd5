"""Tests that `classify` uses the labels and threshold that `fit` infers from targets and loss."""

import pickle

import numpy as np
import pytest

import autograd_core as ag
import nn
from tests.nn.small_models import XOR

INPUTS = np.array([-2.0, -1.0, 1.0, 2.0])
NEGLIGIBLE_TRAINING = {"epochs": 1, "lr": 1e-12}  # options that only record the fit metadata


def compute_logistic_loss(y, target):
    return ag.softplus(ag.where(target > 0, -y, y))


LOSSES = {
    "mse": "mse",
    "hinge": "hinge",
    "logistic": compute_logistic_loss,
    "weighted_logistic": lambda y, target: (
        ag.where(target > 0, 9, 1) * compute_logistic_loss(y, target)
    ),
    "weighted_squared_error": lambda y, target: ag.where(target > 0, 9, 1) * (y - target) ** 2,
    "exponential": lambda y, target: ag.exp(ag.where(target > 0, -y, y)),
    "log_cosh": lambda y, target: ag.log(ag.cosh(y - target)),
}


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1)])
@pytest.mark.parametrize("loss_name", LOSSES)
def test_classify_returns_training_labels(loss_name, labels):
    model = nn.MLP(2, [8, 1], activation="tanh", seed=0)
    y = np.take(labels, XOR[1])
    nn.fit(model, XOR[0], y[:, None], LOSSES[loss_name], lr=0.05, epochs=500)
    assert model.classify(XOR[0].tolist()).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("output_activation", "loss", "labels"),
    [
        ("sigmoid", "mse", (-1, 1)),
        ("sigmoid", "mse", (0.6, 0.9)),
        ("linear", "bce", (0.6, 0.9)),
        ("linear", "sse", (3, 7)),
    ],
)
def test_threshold_separates_optimal_outputs_of_both_labels(output_activation, loss, labels):
    model = nn.MLP(1, [1], output=output_activation, seed=0)
    y = np.repeat(labels, 2)
    nn.fit(model, INPUTS, y, loss, lr=0.1, epochs=300)
    assert model.classify(INPUTS).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("targets", "loss", "reason"),
    [
        (None, None, "not trained by fit"),
        ([0, 0, 1, 1], lambda y, target: compute_logistic_loss(y - 3, target), "user-defined loss"),
        ([0, 0, 1, 1], lambda y, target: (y.inputs[0] - target) ** 2, "user-defined loss"),
        ([0, 1, 2, 2], "mse", "more than two"),
        ([5, 5, 5, 5], "mse", "only target so far is 5"),
    ],
)
def test_classify_requires_threshold_if_none_can_be_inferred(targets, loss, reason):
    neuron = nn.Neuron(1, nonlin=False)
    if targets:
        nn.fit(neuron, INPUTS, targets, loss, **NEGLIGIBLE_TRAINING)
    neuron.w[0].data, neuron.b.data = 1, 0
    with pytest.raises(ValueError, match=f"{reason}.*threshold="):
        neuron.classify(INPUTS)
    assert neuron.classify(INPUTS, threshold=1.5).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("activation", ["sigmoid", "step", lambda z: 1 / (1 + ag.exp(-z))])
def test_classify_thresholds_probability_without_fit(activation):
    neuron = nn.Neuron(1, activation=activation)
    neuron.w[0].data, neuron.b.data = 1, 0
    assert neuron.classify(INPUTS).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("threshold", [np.nan, np.inf, "0.5", [0.5]])
def test_classify_rejects_threshold_that_is_not_finite_number(threshold):
    with pytest.raises(ValueError, match="finite number"):
        nn.Neuron(1).classify(INPUTS, threshold)


@pytest.mark.parametrize(
    ("loss", "labels"), [("hinge", (-1, 1)), ("mse", (-1, 1)), ("mse", (3, 7))]
)
def test_labels_persist_until_new_targets_contradict_them(loss, labels, tmp_path):
    model = nn.MLP(1, [1], seed=0)
    y = np.repeat(labels, 2)
    nn.fit(model, INPUTS, y, loss, lr=0.1, epochs=300)
    for class_rows in (slice(2), slice(2, 4)):
        model.save(tmp_path / "model.json")
        model = nn.load(tmp_path / "model.json")
        nn.fit(model, INPUTS[class_rows], y[class_rows], loss, **NEGLIGIBLE_TRAINING)
        assert model.classify(INPUTS).tolist() == y.tolist()
    nn.fit(model, INPUTS, [20, 20, 30, 30], epochs=0)
    assert model.classify(INPUTS).tolist() == y.tolist()
    nn.fit(model, INPUTS, [20, 20, 30, 30], optimizer="lm")
    assert model.classify(INPUTS).tolist() == [20, 20, 30, 30]


def test_labels_accumulate_over_single_row_fits():
    model = nn.MLP(1, [1], seed=0)
    for row, label in [(0, 1), (3, 2)] * 10:
        nn.fit(model, INPUTS[[row]], [label], optimizer="sgd", lr=0.1, epochs=1)
    assert model.classify(INPUTS).tolist() == [1, 1, 2, 2]


def test_multilabel_model_stays_multilabel_after_one_hot_batch():
    y = XOR[0][[0, 3, 1, 2]]  # the last two rows are one-hot
    X = 2 * y - 1
    model = nn.MLP(2, [2], seed=0)
    nn.fit(model, X, y, "bce", epochs=500)
    nn.fit(model, X[2:], y[2:], "bce", **NEGLIGIBLE_TRAINING)
    assert model.classify(X).tolist() == y.tolist()
    nn.fit(model, X[2:], y[2:], "cross_entropy", **NEGLIGIBLE_TRAINING)
    assert model.classify(X[2:]).tolist() == [1, 0]


def test_sequential_and_its_last_module_share_latest_labels():
    last_module = nn.MLP(1, [1], seed=0)
    sequential = nn.Sequential(nn.Standardize().fit([-1, 1]), last_module)
    for model, y in [
        (sequential, [3, 3, 7, 7]),
        (last_module, [0, 0, 1, 1]),
        (sequential, [-1, -1, 1, 1]),
    ]:
        nn.fit(model, INPUTS, y, optimizer="lm")
        assert sequential.classify(INPUTS).tolist() == y
        assert last_module.classify(INPUTS).tolist() == y


def fit_step_function():
    """Fit a linear neuron to 0/1 labels with MSE, and return `(neuron, inputs, labels)`.

    The inferred classification threshold is 0.5.
    """
    inputs, labels = np.linspace(-1, 1, 40), np.repeat([0, 1], 20)
    neuron = nn.Neuron(1, activation="linear", seed=0)
    nn.fit(neuron, inputs, labels, optimizer="lm")
    return neuron, inputs, labels


@pytest.mark.parametrize("wrap_neuron", [lambda neuron: neuron, nn.Sequential])
def test_threshold_is_not_reused_after_training_with_another_loss(wrap_neuron, tmp_path):
    neuron, inputs, labels = fit_step_function()
    model = wrap_neuron(neuron)
    for _ in range(30):
        model.zero_grad()
        losses = [nn.bce(model([x]), label) for x, label in zip(inputs, labels, strict=True)]
        ag.mean(losses).backward()
        for parameter in model.parameters():
            parameter.data -= parameter.grad
    model.save(tmp_path / "model.json")
    for model_variant in (
        model,
        nn.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
    ):
        with pytest.raises(ValueError, match="weights have changed.*threshold=0.5"):
            model_variant.classify(inputs)
        assert model_variant.classify([-1, 1]).tolist() == [0, 1]  # thresholds 0 and 0.5 agree
    assert model.classify(inputs, threshold=0).tolist() == labels.tolist()


def test_threshold_persists_after_saving_freezing_pruning_and_callbacks(tmp_path):
    neuron, inputs, labels = fit_step_function()
    nn.fit(neuron, inputs, labels, epochs=2, lr=1e-4, callback=lambda _: neuron.classify(inputs))
    neuron.save(tmp_path / "model.json")
    loaded_neuron = nn.load(tmp_path / "model.json")
    loaded_neuron.freeze(loaded_neuron.b)
    assert loaded_neuron.classify(inputs).tolist() == labels.tolist()
    nn.prune(neuron, inputs, labels, "magnitude", keep=1)
    assert neuron.classify(inputs).tolist() == (neuron.predict(inputs) > 0.5).tolist()


def test_threshold_for_signed_labels_is_not_reused_after_training_on_other_labels():
    neuron, inputs, labels = fit_step_function()
    mse_weights = [parameter.data for parameter in neuron.parameters()]
    nn.fit(neuron, inputs, 2 * labels - 1, "hinge", epochs=5)
    neuron.w[0].data, neuron.b.data = mse_weights
    with pytest.raises(ValueError, match="weights have changed.*threshold=0,"):
        neuron.classify(inputs)
