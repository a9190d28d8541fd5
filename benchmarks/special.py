"""Benchmarks of special functions: in likelihoods against JAX, and on arrays against SciPy."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from scipy import special

import autograd_core as ag

from .reporting import PROJECT, print_comparison, print_header
from .timing import Workload, measure_interleaved

ROW_COUNT = 10_000
FEATURE_COUNT = 6
JAX_FUNCTIONS = SimpleNamespace(
    exp=jax.numpy.exp,
    log=jax.numpy.log,
    lgamma=jax.scipy.special.gammaln,
    log_ndtr=jax.scipy.special.log_ndtr,
)


def compute_probit_loss(library: Any, z: Any, y: Any) -> Any:
    return -library.log_ndtr(z * (y - 1))


def compute_gamma_loss(library: Any, z: Any, y: Any) -> Any:
    """Return the negative log density at `y` of a gamma distribution with shape `exp(z)`.

    The scale is 1. `library` provides `exp`, `log` and `lgamma`.
    """
    shape = library.exp(z)
    return library.lgamma(shape) - (shape - 1) * library.log(y) + y


def make_workloads(loss: Callable[..., Any]) -> dict[str, Workload]:
    """Return each library's function for the value and gradient of `loss`, summed over rows."""
    rng = np.random.default_rng(0)
    w = np.ones(FEATURE_COUNT) / 3
    X = rng.normal(size=(ROW_COUNT, FEATURE_COUNT))
    y = rng.gamma(2, size=ROW_COUNT)
    total_loss = ag.vmap(lambda w, x, y: loss(ag, ag.dot(w, x), y), (None, 0, 0), reduce="sum")
    jax_gradient = jax.jit(jax.value_and_grad(lambda w, X, y: loss(JAX_FUNCTIONS, X @ w, y).sum()))
    jax_arrays = [jax.numpy.asarray(array) for array in (w, X, y)]
    return {
        PROJECT: partial(ag.jit(ag.value_and_grad(lambda w: total_loss(w, X, y))), w),
        "JAX": lambda: jax.block_until_ready(jax_gradient(*jax_arrays)),
    }


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    print_header("Special functions")
    for name, loss in ("Probit", compute_probit_loss), ("Gamma", compute_gamma_loss):
        workloads = make_workloads(loss)
        np.testing.assert_allclose(*[np.hstack(workload()) for workload in workloads.values()])
        label = f"{name} likelihood, {ROW_COUNT:,} × {FEATURE_COUNT}, each gradient"
        print_comparison(label, measure_interleaved(workloads))

    x = np.linspace(-30, 30, 100_000)
    for function, scipy_function in (ag.sigmoid, special.expit), (ag.log_ndtr, special.log_ndtr):
        np.testing.assert_allclose(function(x), scipy_function(x))
        workloads = {PROJECT: partial(function, x), "SciPy": partial(scipy_function, x)}
        label = f"`{function.__name__}` of 100,000 floats, eager"
        print_comparison(label, measure_interleaved(workloads))


if __name__ == "__main__":
    main()
