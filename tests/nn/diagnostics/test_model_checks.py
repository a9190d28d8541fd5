"""Tests that `fit` rejects unregistered `Value` leaves and outputs that are not valid logits."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_core as ag
import nn
from autograd_core import Value
from nn.intervals import compute_bounds
from tests.nn.small_models import XOR, FormulaModel, X, Y, get_parameter_data

# Values that are not in parameters()

GLOBAL_VALUE = Value(1)


class OpaqueContainer:
    """A non-`Module` object whose attributes `parameters()` does not traverse."""

    def __init__(self):
        self.weight = Value(1)
        self.weight_list = [Value(1)]
        self.neuron = nn.Neuron(1)


class ModelWithExtraTerm(nn.Module):
    class_value = Value(1)

    def __init__(self, extra_term):
        self.weight = Value(1)
        self.extra_term = extra_term
        self.container = OpaqueContainer()
        self.product = Value(10) * 0.1
        self.exponential = self.weight.exp()

    def __call__(self, x):
        return self.weight * x[0] + self.extra_term(self, x)


def make_closure_term(gain):
    return lambda model, x: gain * x[1]


@pytest.mark.parametrize(
    ("extra_term", "expected_text"),
    [
        (lambda model, x: model.product * x[1], "model.product is the result of '*'"),
        (lambda model, x: model.exponential * x[1], "model.exponential is the result of 'exp'"),
        (lambda model, x: model.container.weight, "model.container.weight,"),
        (lambda model, x: model.container.weight_list[0], "model.container.weight_list,"),
        (lambda model, x: model.container.neuron(x[:1]), "model.container.neuron."),
        (lambda model, x: model.class_value, ".class_value"),
        (lambda model, x: GLOBAL_VALUE, "GLOBAL_VALUE"),
        (make_closure_term(Value(1)), "gain"),
        (
            lambda model, x: model.container.weight if x[4] == X[:, 4].max() else 0,
            "model.container.weight,",
        ),
    ],
)
@pytest.mark.parametrize("fit_model", [nn.fit, partial(nn.fit, compile=False), nn.watch])
def test_fit_names_unregistered_value_in_model(extra_term, expected_text, fit_model):
    model = ModelWithExtraTerm(extra_term)
    with pytest.raises(ValueError) as error_info:
        fit_model(model, X, Y)
    assert expected_text in str(error_info.value)
    assert model.weight.data == 1


def test_fit_names_unregistered_value_in_loss_or_penalty():
    with pytest.raises(ValueError, match="GLOBAL_VALUE"):
        nn.fit(
            FormulaModel(ag.dot), X, Y, lambda output, target: (output - target) ** 2 / GLOBAL_VALUE
        )
    with pytest.raises(ValueError, match="GLOBAL_VALUE"):
        nn.fit(FormulaModel(ag.dot), X, Y, penalty=lambda params: GLOBAL_VALUE * params[0] ** 2)


def test_fit_names_value_omitted_from_overridden_parameters():
    class NeuronWithUnlistedBias(nn.Neuron):
        def parameters(self):
            return self.w

    neuron = NeuronWithUnlistedBias(5)
    with pytest.raises(ValueError, match=r"model.b,.*add it to parameters\(\)"):
        nn.fit(neuron, X, Y)
    neuron.freeze(neuron.b)
    assert nn.fit(neuron, X, Y, epochs=1).loss


def test_fit_accepts_frozen_values_separate_models_and_optimizer_parameters():
    critic = nn.Neuron(1, nonlin=False)
    frozen_neuron = nn.Neuron(5)
    frozen_neuron.freeze(*frozen_neuron.parameters())
    variance = Value(1)
    model = ModelWithExtraTerm(lambda model, x: frozen_neuron(x) + Value(2) * GLOBAL_VALUE.data)
    initial_critic_weights = get_parameter_data(critic)

    def compute_loss(output, target):
        return (critic(output) - target) ** 2 / variance

    nn.fit(model, X, Y, compute_loss, nn.SGD([model.weight, variance]), epochs=2)
    assert model.weight.data != 1
    assert variance.data != 1
    assert get_parameter_data(critic) == initial_critic_weights


def test_fit_accepts_recurrent_state_stored_between_calls():
    def update_state(model, x):
        model.container.weight = ag.tanh(model.weight + model.container.weight)
        return model.container.weight

    model = ModelWithExtraTerm(update_state)
    for _ in range(2):
        assert nn.fit(model, X, Y, epochs=1, compile=False).loss


# Losses on logits

# Activations that a logit loss detects from the last operation of a single output.
DETECTABLE_ACTIVATIONS = {
    "relu": ag.relu,
    "softplus": ag.softplus,
    "sigmoid": ag.sigmoid,
    "sigmoid_from_exp": lambda z: 1 / (1 + ag.exp(-z)),
    "sigmoid_from_ratio": lambda z: z.exp() / (1 + z.exp()),
}
NON_NEGATIVE_ACTIVATIONS = DETECTABLE_ACTIVATIONS | {
    "sigmoid_from_power": lambda z: (Value(1) + (-z).exp()) ** -1,
    "sigmoid_from_tanh": lambda z: 0.5 * (1 + ag.tanh(z)),
    "clip": lambda z: ag.clip(z, 0, 1),
    "square": lambda z: z * z,
    "softplus_from_exp": lambda z: ag.log(1 + ag.exp(z)),
    "relu_from_max": lambda z: max(z, Value(0)),
    "relu_from_if": lambda z: z if z > 0 else 0 * z,
    "relu_from_where": lambda z: ag.where(z > 0, z, 0),
}
SINGLE_SIGN_ACTIVATIONS = NON_NEGATIVE_ACTIVATIONS | {
    "log_sigmoid": lambda z: ag.log(ag.sigmoid(z)),
}


@pytest.mark.parametrize("activation_name", SINGLE_SIGN_ACTIVATIONS)
@pytest.mark.parametrize("loss", ["bce", "hinge"])
@pytest.mark.parametrize("seed", range(3))
def test_fit_rejects_single_sign_output_for_logit_loss(activation_name, loss, seed):
    model = nn.MLP(2, [3, 1], output=SINGLE_SIGN_ACTIVATIONS[activation_name], seed=seed)
    with pytest.raises(ValueError, match="logits.*cannot be (negative|positive)"):
        nn.fit(model, *XOR, loss)


@pytest.mark.parametrize("activation_name", DETECTABLE_ACTIVATIONS)
def test_direct_call_of_logit_loss_rejects_non_negative_output(activation_name):
    model = nn.MLP(2, [3, 1], output=DETECTABLE_ACTIVATIONS[activation_name])
    for call_loss in (
        lambda: nn.bce(model([1, 0]), 1),
        lambda: ag.jit(lambda x: nn.hinge(model(x), 1))([1.0, 0.0]),
        lambda: model.signals([1, 0], 1, loss="bce"),
        lambda: nn.fit(model, *XOR, lambda output, target: 2 * nn.bce(output, target)),
    ):
        with pytest.raises(ValueError, match="logits"):
            call_loss()


def test_cross_entropy_rejects_probabilities_and_accepts_log_probabilities():
    def compute_explicit_softmax(b, x):
        exponentials = [ag.exp(w * x[0]) for w in b]
        return [exponential / sum(exponentials) for exponential in exponentials]

    for softmax in (compute_explicit_softmax, lambda b, x: ag.softmax([w * x[0] for w in b])):
        with pytest.raises(ValueError, match="logits"):
            nn.fit(FormulaModel(softmax), X, Y > 0, "cross_entropy")
        with pytest.raises(ValueError, match="logits"):
            nn.cross_entropy(FormulaModel(softmax)([1]), 0)
    log_softmax_model = FormulaModel(
        lambda b, x: [ag.log(p) for p in compute_explicit_softmax(b, x)]
    )
    assert nn.fit(log_softmax_model, X, Y > 0, "cross_entropy", epochs=1).loss


@pytest.mark.parametrize(
    "formula",
    [lambda b, x: x[0] * b[0].exp(), lambda b, x: x[0] / b[0].exp(), lambda b, x: b[0] * x[0]],
)
def test_fit_accepts_logit_that_is_negative_only_in_penultimate_row(formula):
    inputs = np.r_[0, np.arange(1.0, 300), -1, 5]
    assert nn.fit(FormulaModel(formula), inputs, inputs > 0, "bce", epochs=1).loss


BINARY_OPERATIONS = [
    *(lambda a, b, f=f: f(a) for f in NON_NEGATIVE_ACTIVATIONS.values()),
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: -a,
    lambda a, b: a / (b * b + 1),
    lambda a, b: 2 / (-abs(a) - 1),
    lambda a, b: a**2 - 1,
    ag.maximum,
    ag.minimum,
    lambda a, b: ag.where(a > b, a, -2),
    lambda a, b: ag.sin(a),
    lambda a, b: ag.dot([a, 2], [b, a], -1),
    lambda a, b: ag.mean([a, b, 3]),
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.floats(-2, 2), st.floats(-2, 2), st.lists(st.sampled_from(BINARY_OPERATIONS), max_size=4))
def test_compute_bounds_contains_node_value(a, b, operations):
    a, b = Value(a), Value(b)
    for operation in operations:
        a, b = operation(a, b), a
    lower_bound, upper_bound = compute_bounds(a)
    assert lower_bound - 1e-12 <= a.data <= upper_bound + 1e-12
