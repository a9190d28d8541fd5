"""Random models with table lookups, shared weights, attention and untaken branches.

Each layer function takes the model, the vector `x` of one token, the `context` of vectors up to and
including that token, and the input `row`. It returns the new vector for the token.
"""

import random

import numpy as np

import autograd_core as ag
import nn
from autograd_core import Value

VOCABULARY_SIZE = 5
SEQUENCE_LENGTH = 3
FEATURE_COUNT = 2
LAYER_COUNT = 3


def compute_unfused_dot(weights, inputs):
    """Return the dot product of `weights` and `inputs`, built from separate `*` and `+` nodes."""
    return sum(w * x for w, x in zip(weights, inputs, strict=True))


class RandomModel(nn.Module):
    """A sequence model with shared weights, whose input rows have three tokens and two features."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.width = width = rng.choice([3, 4, 6, 9, 17])
        self.dot = rng.choice([ag.dot, ag.dot, compute_unfused_dot])

        def make_vector():
            return [Value(rng.gauss(0, width**-0.5)) for _ in range(width)]

        self.table = [make_vector() for _ in range(VOCABULARY_SIZE)]
        self.weights = [make_vector() for _ in range(width)]
        self.gain = make_vector()
        self.constant_table = np.random.default_rng(seed).normal(size=(VOCABULARY_SIZE, width))
        required_layer = LAYERS[seed % len(LAYERS)]
        other_layers = rng.choices(LAYERS, k=LAYER_COUNT - 1)
        self.layers = rng.sample([required_layer, *other_layers], LAYER_COUNT)

    def __call__(self, row):
        xs = [ag.take(self.table, token) for token in row[:SEQUENCE_LENGTH]]
        for layer in self.layers:
            xs = [layer(self, x, xs[: i + 1], row) for i, x in enumerate(xs)]
        return [ag.mean([self.dot(self.gain, x) for x in xs]), ag.total(xs[-1])]


def apply_dense(model, x, context, row):
    return [ag.tanh(model.dot(w, x) + row[3]) for w in model.weights]


def apply_transposed_dense(model, x, context, row):
    columns = zip(*model.weights, model.gain, strict=True)
    return [ag.relu(ag.dot(x, w, bias)) - 0.1 for *w, bias in columns]


def apply_attention(model, x, context, row):
    keys = context + model.table[:2] + [[row[4]] * model.width]
    attention_weights = ag.softmax([model.dot(x, key) for key in keys])
    return [model.dot(attention_weights, column) for column in zip(*keys, strict=True)]


def apply_normalization(model, x, context, row):
    scale = (model.dot(x, x) + model.dot(model.gain, model.gain) + 1) ** -0.5
    return [x_i * scale + model.dot(w, x) for x_i, w in zip(x, model.weights, strict=True)]


def apply_tied_embedding(model, x, context, row):
    scores = [model.dot(w, x) for w in model.table]
    return [x_i * ag.take(scores, row[0]) + scores[1] for x_i in x]


def apply_conditional_lookup(model, x, context, row):
    selected = ag.take([x, context[0], list(model.gain)], ag.where(row[3] > 0, -1, row[4] > 0))
    return [a * b for a, b in zip(selected, ag.take(model.constant_table, row[1]), strict=True)]


def apply_convolution(model, x, context, row):
    padded = [0.0, *x, 0.0, 1.0]
    kernel = [*model.gain[:3], 0.5]
    return [ag.sin(model.dot(kernel, padded[i : i + len(kernel)])) for i in range(model.width)]


def apply_untaken_branches(model, x, context, row):
    """Return `x` with `x[1]` added to each element, selected by conditions on `row[0]`.

    The untaken branches have NaNs and infinite derivatives, and must contribute zero gradient.
    """
    square_roots = [ag.sqrt(model.dot(w, x) * row[3]) for w in model.weights]
    offset = ag.take([ag.sqrt(x[0] * 0), x[1]], ag.where(row[0] < 0, 0, 1))
    sums = [model.dot(w, square_roots) for w in model.weights]
    return [ag.where(row[0] < 0, sum_i, x_i + offset) for sum_i, x_i in zip(sums, x, strict=True)]


LAYERS = [
    apply_dense,
    apply_transposed_dense,
    apply_attention,
    apply_normalization,
    apply_tied_embedding,
    apply_conditional_lookup,
    apply_convolution,
    apply_untaken_branches,
]


def make_random_rows(row_count):
    """Return `row_count` input rows for a `RandomModel`."""
    rng = np.random.default_rng(row_count)
    tokens = rng.integers(VOCABULARY_SIZE, size=(row_count, SEQUENCE_LENGTH))
    return np.c_[tokens, rng.normal(size=(row_count, FEATURE_COUNT))]
