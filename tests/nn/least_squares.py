"""A linear least-squares problem, its closed-form solution, and a formula-based test model."""

import numpy as np

import nn
from autograd_core import Value

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 5)) @ RNG.normal(size=(5, 5))
Y = X @ RNG.normal(size=5) + RNG.normal(size=40)
OPTIMAL_WEIGHTS = np.linalg.lstsq(X, Y)[0]


class CoefficientModel(nn.Module):
    """A model that computes `f(b, x)`, where the weights `b` start at `initial_weights`."""

    def __init__(self, f, initial_weights):
        self.f = f
        self.b = [Value(weight) for weight in initial_weights]

    def __call__(self, x):
        return self.f(self.b, x)

    def get_weights(self):
        return np.array([weight.data for weight in self.b])
