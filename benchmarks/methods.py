"""Benchmarks of each optimizer on a 2-16-16-1 tanh network, and of SciPy's equivalents.

SciPy's optimizers use derivatives that are written in NumPy.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

import nn

from .reporting import PROJECT, format_duration, print_comparison, print_header, print_row
from .timing import measure_interleaved

X, Y = nn.datasets.moons()
TARGET_LOSS = 1e-4
MAX_EPOCHS = 5000
SEEDS = range(5)
LAYER_SHAPES = (16, 3), (16, 17), (1, 17)  # a row for each neuron: its weights, then its bias
LAYER_OFFSETS = [16 * 3, 16 * 3 + 16 * 17]


class StopOptimization(Exception):
    """Raised from SciPy's objective when the loss is at most `TARGET_LOSS`."""


def build_model(seed: int) -> nn.MLP:
    return nn.MLP(2, [16, 16, 1], activation="tanh", seed=seed)


def run_network(w: Any) -> tuple[Any, list[tuple[Any, Any]]]:
    """Return the residuals of the network with flat weights `w`, and a pair for each layer.

    The pair holds the layer's inputs, and the derivative of the network's output with respect to
    the layer's pre-activations.
    """
    A, B, C = map(np.reshape, np.split(w, LAYER_OFFSETS), LAYER_SHAPES, strict=True)
    h1 = np.tanh(X @ A[:, :-1].T + A[:, -1])
    h2 = np.tanh(h1 @ B[:, :-1].T + B[:, -1])
    d2 = C[:, :-1] * (1 - h2 * h2)
    d1 = d2 @ B[:, :-1] * (1 - h1 * h1)
    return h2 @ C[0, :-1] + C[0, -1] - Y, [(X, d1), (h1, d2), (h2, np.ones((len(X), 1)))]


def compute_residuals(w: Any) -> Any:
    residuals, _ = run_network(w)
    if np.mean(residuals**2) <= TARGET_LOSS:
        raise StopOptimization
    return residuals


def compute_jacobian(w: Any) -> Any:
    _, layers = run_network(w)
    ones = np.ones((len(X), 1))
    blocks = [d[:, :, None] * np.hstack([h, ones])[:, None] for h, d in layers]
    return np.hstack([block.reshape(len(X), -1) for block in blocks])


def compute_loss_and_gradient(w: Any) -> tuple[float, Any]:
    residuals, layers = run_network(w)
    loss = residuals @ residuals / len(X)
    if loss <= TARGET_LOSS:
        raise StopOptimization
    cotangents = [(h, d.T * (2 / len(X) * residuals)) for h, d in layers]
    gradients = [np.column_stack([d @ h, d.sum(1)]).ravel() for h, d in cotangents]
    return loss, np.concatenate(gradients)


def train_with_scipy(method: str, initial_weights: list[Any]) -> None:
    for w in initial_weights:
        with suppress(StopOptimization):
            if method == "lm":  # SciPy's "lm" rejects more weights than rows
                optimize.least_squares(compute_residuals, w, compute_jacobian, method="trf")
            else:
                optimize.minimize(compute_loss_and_gradient, w, jac=True, method=method, tol=0)
            raise AssertionError(f"SciPy's {method} stopped above a loss of {TARGET_LOSS}")


def train_with_fit(method: str, epoch_counts: list[int]) -> None:
    for seed, epoch_count in zip(SEEDS, epoch_counts, strict=True):
        nn.fit(build_model(seed), X, Y, optimizer=method, epochs=epoch_count, progress=False)


def count_epochs_to_target(method: str, seed: int) -> int | None:
    """Return the number of epochs that the optimizer `method` needs to reach `TARGET_LOSS`.

    `seed` initializes the model. Return None if `MAX_EPOCHS` epochs do not reach that loss.
    """
    for epoch_limit in (50, 500, MAX_EPOCHS):
        model = build_model(seed)
        losses = nn.fit(model, X, Y, optimizer=method, epochs=epoch_limit, progress=False).loss
        if min(losses) <= TARGET_LOSS:
            return 1 + int(np.argmax(np.array(losses) <= TARGET_LOSS))
    return None


def check_numpy_derivatives(seed: int, w: Any) -> None:
    residuals = compute_residuals(w)
    np.testing.assert_allclose(residuals, build_model(seed).predict(X) - Y)
    _, gradient = compute_loss_and_gradient(w)
    np.testing.assert_allclose(gradient, 2 / len(X) * residuals @ compute_jacobian(w))


def main() -> None:
    initial_weights = [np.array([p.data for p in build_model(seed).parameters()]) for seed in SEEDS]
    check_numpy_derivatives(SEEDS[0], initial_weights[0])

    title = f"Moons to an mse of {TARGET_LOSS}"
    print_header(title, "Method", "Mean epochs", "Mean time of a `fit`")
    fit_workloads = {}
    for method in ("sgd", "adam", "rprop", "steepest", "cg", "bfgs", "newton", "lm"):
        epochs_to_target = [count_epochs_to_target(method, seed) for seed in SEEDS]
        epoch_counts = [count or MAX_EPOCHS for count in epochs_to_target]
        fit_workloads[method] = partial(train_with_fit, method, epoch_counts)
        seconds = measure_interleaved({PROJECT: fit_workloads[method]}, round_count=3)[PROJECT]
        failure_count = epochs_to_target.count(None)
        note = f" ({failure_count} of {len(SEEDS)} missed the target)" if failure_count else ""
        mean_time = format_duration(seconds / len(SEEDS))
        print_row(method, f"{np.mean(epoch_counts):,.0f}{note}", mean_time)

    print_header("The same, compared with SciPy")
    for method in ("cg", "bfgs", "lm"):
        workloads = {
            PROJECT: fit_workloads[method],
            "SciPy": partial(train_with_scipy, method, initial_weights),
        }
        times = measure_interleaved(workloads, round_count=3)
        mean_times = {name: seconds / len(SEEDS) for name, seconds in times.items()}
        print_comparison(f"Moons to a target loss, {method}", mean_times)


if __name__ == "__main__":
    main()
