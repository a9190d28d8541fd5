"""The objects in saved/version-3-models.pickle, and a function that computes their outputs.

The release that wrote the pickle also ran `compute_outputs`, and stored the results in
saved/version-3-models-outputs.json. The pickle refers to this module's functions and classes
by name.
"""

import numpy as np

import autograd_core as ag
import nn

INPUTS = [[0.0, 1.0], [1.0, 0.5], [-1.0, 2.0], [2.0, -1.0], [0.5, 0.0], [1.0, 1.0]]
TARGETS = [1.0, 0.0, 1.0, 0.0, 0.0, 1.0]


def compute_cube(x):
    return x * x * x


def compute_cube_derivative(x):
    return 3 * x * x


class TransformedModel(nn.Module):
    """A model whose attributes are transformed functions, a custom primitive and a `Vector`."""

    def __init__(self):
        self.weights = ag.Value(1) * np.ones(2)  # a Vector
        self.weights[:] = [ag.Value(0.5), ag.Value(-0.5)]
        self.compiled_cube = ag.jit(compute_cube)
        self.batched_cube = ag.vmap(compute_cube)
        self.cube_gradient = ag.grad(compute_cube)
        self.primitive_cube = ag.primitive("cube", compute_cube, compute_cube_derivative)

    def __call__(self, x):
        z = ag.dot(self.weights, x) / 4
        terms = [self.compiled_cube(z), self.cube_gradient(z), self.primitive_cube(z)]
        return sum(terms) + self.batched_cube([z, z / 2]).sum()


class EmbeddingModel(nn.Module):
    def __init__(self):
        self.embedding = nn.Embedding(3, 2, seed=0)
        self.layer = nn.Layer(2, 1, activation=nn.Sigmoid(2.0), seed=0)

    def __call__(self, x):
        pairs = zip(self.embedding(1), self.embedding(2), strict=True)
        return self.layer([a * x[0] + b * x[1] for a, b in pairs])


def build_objects():
    edges = [("a", "h"), ("b", "h"), ("h", "y"), ("a", "y")]
    models = {
        "network": nn.Network(edges, ["a", "b"], ["y"], seed=0),
        "whitened": nn.Sequential(
            nn.Whiten().fit(INPUTS), nn.MLP(2, [3, 1], activation=ag.softplus, seed=0)
        ),
        "embedding": EmbeddingModel(),
        "transformed": TransformedModel(),
    }
    optimizer_types = [nn.SGD, nn.Rprop, nn.Adam, nn.Adam]
    objects = {}
    for (name, model), optimizer_type in zip(models.items(), optimizer_types, strict=True):
        options = {"momentum": 0.9} if optimizer_type is nn.SGD else {}
        optimizer = optimizer_type(model.parameters(), lr=0.01, **options)
        penalty = nn.weight_decay(0.01)
        history = nn.fit(model, INPUTS, TARGETS, optimizer=optimizer, penalty=penalty, epochs=3)
        objects[name] = {
            "model": model,
            "optimizer": optimizer,
            "penalty": penalty,
            "history": history,
        }
    return objects


def compute_outputs(model, optimizer, penalty, history):
    """Return `history.loss` and the predictions of `model` before and after training, as a list.

    Training runs for three epochs with `optimizer` and `penalty`.
    """
    predictions = model.predict(INPUTS)
    nn.fit(model, INPUTS, TARGETS, optimizer=optimizer, penalty=penalty, epochs=3)
    return np.concatenate([history.loss, predictions, model.predict(INPUTS)]).tolist()
