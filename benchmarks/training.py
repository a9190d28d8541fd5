"""Benchmarks of `fit` on MLPs against PyTorch, JAX and scikit-learn."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import nn

from . import peers
from .reporting import (
    PROJECT,
    format_duration,
    format_row_count,
    print_comparison,
    print_header,
    print_row,
)
from .sequence_models import export_layer
from .timing import measure_call, measure_in_subprocesses, measure_interleaved, measure_seconds

DIGITS = load_digits().data / 16, load_digits().target
COLD_STEP_COUNT = 20
BASELINE_STEP_COUNT = 50
MAX_PYTHON_LOOP_STEP_COUNT = 500  # for peers that have no per-call setup to amortize
MIN_DIGITS_ACCURACY = 0.95


def make_dataset(layer_sizes: list[int], row_count: int, loss: str) -> tuple[Any, Any]:
    """Return `row_count` rows of inputs and targets for an MLP with `layer_sizes` and `loss`.

    The data is the digits data set if its shape matches, moons for 2 inputs, and otherwise random.
    """
    input_count, output_count = layer_sizes[0], layer_sizes[-1]
    if (row_count, input_count) == DIGITS[0].shape:
        return DIGITS
    if input_count == 2:
        X, y = nn.datasets.moons(row_count)
        return X, y[:, None].astype(float)
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(row_count, input_count))
    if loss == "cross_entropy":
        return X, rng.integers(output_count, size=row_count)
    return X, rng.uniform(size=(row_count, output_count))


def export_layers(model: nn.MLP) -> peers.Layers:
    return [export_layer(layer) for layer in model.layers]


def compare_step_times(
    layer_sizes: list[int], row_count: int, activation: str, loss: str, step_count: int
) -> list[str]:
    """Print each library's time per training step, and return a table row of the setup times.

    The MLP has `layer_sizes` and `activation`. It minimizes `loss` on `row_count` rows, and is
    timed over at most `step_count` steps.
    """
    X, y = make_dataset(layer_sizes, row_count, loss)
    model = nn.MLP(layer_sizes[0], layer_sizes[1:], activation=activation, seed=0)
    optimizer = nn.Adam(model.parameters(), lr=peers.LEARNING_RATE)

    def train_model(epoch_count: int) -> float:
        return nn.fit(model, X, y, loss, optimizer, epochs=epoch_count, progress=False).loss[-1]

    trainer_args = export_layers(model), activation, X, y, loss
    trainers = {
        PROJECT: train_model,
        "PyTorch": peers.make_pytorch_trainer(*trainer_args),
        peers.JAX_PER_STEP: peers.make_jax_trainer(*trainer_args),
        peers.JAX_SCAN: peers.make_jax_trainer(*trainer_args, use_scan=True),
    }
    cold_runs = [measure_call(train, COLD_STEP_COUNT) for train in trainers.values()]
    cold_times, losses = zip(*cold_runs, strict=True)
    np.testing.assert_allclose(losses, losses[0], rtol=1e-6)

    step_counts = dict.fromkeys(trainers, min(step_count, MAX_PYTHON_LOOP_STEP_COUNT))
    step_counts[PROJECT] = step_counts[peers.JAX_SCAN] = step_count
    workloads = {name: partial(train, step_counts[name]) for name, train in trainers.items()}
    # Each call of `fit` traces and compiles, so a short call's time is subtracted.
    workloads[PROJECT] = partial(train_model, step_count + BASELINE_STEP_COUNT)
    workloads["baseline"] = partial(train_model, BASELINE_STEP_COUNT)
    times = measure_interleaved(workloads, round_count=5, min_round_seconds=0)
    times[PROJECT] -= times["baseline"]

    label = f"{'-'.join(map(str, layer_sizes))}, {activation}, {format_row_count(row_count)}"
    print_comparison(label, {name: times[name] / step_counts[name] for name in trainers})
    return [label, *map(format_duration, cold_times[:3])]


def time_first_steps(use_peer: bool) -> None:
    """Print the time and final loss of the first `COLD_STEP_COUNT` steps of a 784-64-10 MLP.

    JAX runs the steps if `use_peer` is true, and otherwise `fit`. Building the model is not timed.
    """
    model = nn.MLP(784, [64, 10], seed=0)
    loss = "cross_entropy"
    X, y = make_dataset([784, 64, 10], 128, loss)

    def train_model(epoch_count: int) -> float:
        options = {"lr": peers.LEARNING_RATE, "epochs": epoch_count, "progress": False}
        return nn.fit(model, X, y, loss, **options).loss[-1]

    if use_peer:
        train = peers.make_jax_trainer(export_layers(model), "relu", X, y, loss)
    else:
        train = train_model
    print(*measure_call(train, COLD_STEP_COUNT))


def time_digits(use_peer: bool) -> None:
    """Print the time to train a 64-32-10 MLP on digits, with `MLPClassifier` if `use_peer`."""
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    X, X_test, y, y_test = train_test_split(*DIGITS, random_state=0, stratify=DIGITS[1])
    if use_peer:
        classifier = MLPClassifier(
            [32],
            learning_rate_init=0.01,
            batch_size=32,
            max_iter=30,
            alpha=0,
            n_iter_no_change=30,
            random_state=0,
        )
        seconds = measure_seconds(lambda: classifier.fit(X, y))
        labels = classifier.predict(X_test)
    else:
        model = nn.MLP(64, [32, 10], seed=0)
        seconds = measure_seconds(
            lambda: nn.fit(model, X, y, "cross_entropy", epochs=30, batch_size=32, seed=0)
        )
        labels = model.classify(X_test)
    assert np.mean(labels == y_test) >= MIN_DIGITS_ACCURACY
    print(seconds)


DATA_SCRIPT = """
import numpy as np
X = np.random.default_rng(0).normal(size=(100, 2))
y = 1.0 * (X[:, :1] ** 2 > X[:, 1:])
shapes = (2, 16), (16, 16), (16, 1)
layers = [(np.random.default_rng(0).normal(size=s) / 4, np.zeros(s[1])) for s in shapes]
"""
FIT_SCRIPT = """
import nn
model = nn.MLP(2, [16, 16, 1])
for layer, (W, biases) in zip(model.layers, layers):
    for neuron, weights, bias in zip(layer.neurons, W.T, biases):
        for parameter, initial_value in zip([*neuron.w, neuron.b], [*weights, bias]):
            parameter.data = initial_value
print(nn.fit(model, X, y, lr=1e-3, epochs=100).loss[-1])
"""
JAX_SCRIPT = """
from benchmarks import peers
print(peers.make_jax_trainer(layers, "relu", X, y, "mse")(100))
"""


def compare_cold_starts() -> None:
    for label, function_name, peer in [
        ("`fit` on digits, with compilation", "time_digits", "scikit-learn"),
        ("20 steps of 784-64-10, with compilation", "time_first_steps", "JAX"),
    ]:
        script = f"from benchmarks.training import {function_name}; {function_name}(use_peer={{}})"
        scripts = {PROJECT: script.format(False), peer: script.format(True)}
        print_comparison(label, measure_in_subprocesses(scripts, include_startup=False))
    scripts = {PROJECT: DATA_SCRIPT + FIT_SCRIPT, "JAX": DATA_SCRIPT + JAX_SCRIPT}
    times = measure_in_subprocesses(scripts, include_startup=True)
    print_comparison("100 steps of 2-16-16-1, with process startup", times)


def main() -> None:
    print_header("One training step")
    setup_rows = [
        compare_step_times([2, 16, 16, 1], 100, "relu", "mse", 20_000),
        compare_step_times([2, 16, 16, 1], 100, "tanh", "mse", 20_000),
        compare_step_times([64, 32, 10], 1797, "relu", "cross_entropy", 500),
        compare_step_times([784, 64, 10], 128, "relu", "cross_entropy", 4000),
    ]
    print_header("One step, on other shapes")
    compare_step_times([7, 13, 5, 3], 37, "sigmoid", "bce", 20_000)
    compare_step_times([2, 16, 16, 1], 1, "relu", "mse", 50_000)
    compare_step_times([784, 64, 10], 1, "relu", "cross_entropy", 10_000)
    compare_step_times([3, *[4] * 8, 1], 200, "softplus", "mse", 3000)
    compare_step_times([256, 256, 10], 1024, "relu", "cross_entropy", 150)
    print_header("Setup: the first 20 steps", "Workload", PROJECT, "PyTorch", "JAX")
    for cells in setup_rows:
        print_row(*cells)
    print_header("From a cold start")
    compare_cold_starts()


if __name__ == "__main__":
    main()
