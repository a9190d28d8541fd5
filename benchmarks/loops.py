"""Benchmarks of `jit` in an explicit training loop, and of a logistic likelihood against JAX."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import autograd_core as ag
import nn

from .reporting import PROJECT, print_comparison, print_header
from .timing import Workload, measure_in_subprocesses, measure_interleaved, measure_seconds


def make_moons_step(decorator: Callable[[Any], Any]) -> Callable[[], float]:
    """Return a function that runs one training step of micrograd's demo and returns the loss.

    `decorator` wraps the function that computes the penalized hinge loss and the accuracy.
    """
    X, y = nn.datasets.moons()
    signs = 2 * y - 1
    random.seed(0)
    model = nn.MLP(2, [16, 16, 1], init="uniform")

    @decorator
    def compute_loss_and_accuracy() -> tuple[Any, Any]:
        scores = [model([ag.Value(feature) for feature in row]) for row in X]
        hinge_losses = [(1 - t * s).relu() for t, s in zip(signs, scores, strict=True)]
        is_correct = [(t > 0) == (s.data > 0) for t, s in zip(signs, scores, strict=True)]
        penalty = 1e-4 * sum(p * p for p in model.parameters())
        return sum(hinge_losses) / len(X) + penalty, sum(is_correct) / len(X)

    def run_step() -> float:
        loss, _ = compute_loss_and_accuracy()
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.01 * p.grad
        return loss.data

    return run_step


def make_likelihood(library: str, row_count: int, feature_count: int) -> Workload:
    """Return a function that computes a logistic regression's loss and gradient with `library`.

    The random data has `row_count` rows and `feature_count` features.
    """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, feature_count))
    y = rng.integers(2, size=row_count).astype(float)
    w = np.ones(feature_count) / 9
    if library == PROJECT:

        def compute_row_loss(w: Any, x: Any, label: Any) -> Any:
            logit = ag.dot(w, x)
            return ag.softplus(logit) - label * logit

        total_loss = ag.vmap(compute_row_loss, in_axes=(None, 0, 0), reduce="sum")
        return partial(ag.jit(ag.value_and_grad(lambda w: total_loss(w, X, y))), w)

    import jax

    def compute_loss(w: Any, X: Any, y: Any) -> Any:
        logits = X @ w
        return (jax.nn.softplus(logits) - y * logits).sum()

    jax.config.update("jax_enable_x64", True)
    compiled_gradient = jax.jit(jax.value_and_grad(compute_loss))
    arrays = [jax.numpy.asarray(array) for array in (w, X, y)]
    return lambda: jax.block_until_ready(compiled_gradient(*arrays))


def time_first_gradient(library: str, row_count: int, feature_count: int) -> None:
    print(measure_seconds(make_likelihood(library, row_count, feature_count)))


def compare_likelihoods(row_count: int, feature_count: int) -> None:
    label = f"Logistic likelihood, {row_count:,} × {feature_count}"
    workloads = {name: make_likelihood(name, row_count, feature_count) for name in (PROJECT, "JAX")}
    np.testing.assert_allclose(*[np.hstack(workload()) for workload in workloads.values()])
    print_comparison(f"{label}, each gradient", measure_interleaved(workloads))

    script = "from benchmarks.loops import time_first_gradient; time_first_gradient({!r}, {}, {})"
    scripts = {name: script.format(name, row_count, feature_count) for name in workloads}
    times = measure_in_subprocesses(scripts, include_startup=False)
    print_comparison(f"{label}, first gradient", times)


def main() -> None:
    print_header("A hand-written loop, and sums over rows")
    steps = {
        PROJECT: make_moons_step(ag.jit),
        "the same without `@jit`": make_moons_step(lambda f: f),
    }
    np.testing.assert_allclose(*[[step() for _ in range(5)] for step in steps.values()])
    times = measure_interleaved(steps, min_round_seconds=0.5)
    print_comparison("A moons step, with `@jit` on the loss", times)
    compare_likelihoods(10_000, 6)
    compare_likelihoods(200_000, 20)


if __name__ == "__main__":
    main()
