"""Training workloads that exercise the microkernels, and a spy on `backend.load_functions`."""

import numpy as np

import autograd_core as ag
import nn
from autograd_core.compiler.backends import backend
from tests.autograd_core.compiler.random_models import (
    RandomModel,
    apply_attention,
    apply_dense,
    make_random_rows,
)


def train_mlp(compile, layer_sizes=(7, 13, 5, 3), row_count=37):
    """Train an MLP with `layer_sizes` on `row_count` random rows, and return its weights.

    `compile` is passed to `nn.fit`. The last batch of each epoch has one row.
    """
    input_count, *output_counts = layer_sizes
    X = np.random.default_rng(1).normal(size=(row_count, input_count))
    y = np.arange(row_count) % 3
    model = nn.MLP(
        input_count, output_counts, activation=lambda x: ag.tanh(x) + ag.sin(x).relu(), seed=0
    )
    nn.fit(
        model, X, y, "cross_entropy", epochs=3, batch_size=row_count - 1, seed=0, compile=compile
    )
    return [parameter.data for parameter in model.parameters()]


def train_attention_model(compile):
    """Train a model with table lookups and attention, and return its weights.

    `compile` is passed to `nn.fit`.
    """
    model, X = RandomModel(5), make_random_rows(9)
    model.layers = [apply_dense, apply_attention]
    for batch_size in (1, 5):
        nn.fit(model, X, X[:, 3:], epochs=4, batch_size=batch_size, seed=0, compile=compile)
    return ag.data(model.parameters())


def record_loaded_codes(monkeypatch):
    """Spy on `backend.load_functions` via `monkeypatch`, and return the set of loaded sources.

    The set is initially empty, and receives the source code of each function that a kernel loads.
    """
    loaded_codes = set()
    load_functions = backend.load_functions

    def record_and_load(codes):
        codes = list(codes)
        loaded_codes.update(codes)
        return load_functions(codes)

    monkeypatch.setattr(backend, "load_functions", record_and_load)
    return loaded_codes
