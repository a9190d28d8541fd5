"""Datasets, models and parameter helpers that are shared by the `nn` tests."""

import numpy as np

import nn
from autograd_core import Value

XOR = nn.datasets.xor()
X = np.random.default_rng(0).normal(size=(23, 5))
Y = np.sin(X[:, 0]) + X[:, 1]


class FormulaModel(nn.Module):
    """A model that computes `f(b, x)`, where `b` is a list of `size` weights."""

    def __init__(self, f, size=5):
        self.f = f
        self.b = [Value(0.1 * i - 0.15) for i in range(size)]

    def __call__(self, x):
        return self.f(self.b, x)


def get_parameter_data(model):
    return [parameter.data for parameter in model.parameters()]


def set_weights(neurons, rows):
    """Assign each `(*weights, bias)` row in `rows` to the corresponding neuron in `neurons`."""
    for neuron, row in zip(neurons, rows, strict=True):
        for parameter, value in zip([*neuron.w, neuron.b], row, strict=True):
            parameter.data = value


def build_mazur_network():
    """Return the 2-2-2 sigmoid network of Matt Mazur's worked backpropagation example."""
    model = nn.MLP(2, [2, 2], activation="sigmoid", output="sigmoid")
    rows = [(0.15, 0.2, 0.35), (0.25, 0.3, 0.35), (0.4, 0.45, 0.6), (0.5, 0.55, 0.6)]
    set_weights([neuron for layer in model.layers for neuron in layer.neurons], rows)
    return model
