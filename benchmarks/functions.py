"""Benchmarks of `jit` and `vmap` against CasADi and JAX, with each function called from Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

import casadi
import jax
import jax.numpy as jnp
import numpy as np

import autograd_core as ag

from .reporting import PROJECT, format_duration, print_comparison, print_header, print_row
from .timing import measure_call, measure_interleaved

jax.config.update("jax_enable_x64", True)

type Function = Callable[[Any], Any]

PENDULUM_STEP_COUNT = 1000
TIME_STEP = 0.01


def advance_pendulum(angle: Any, velocity: Any, gravity: Any, sin: Function) -> tuple[Any, Any]:
    velocity = velocity - TIME_STEP * gravity * sin(angle)
    return angle + TIME_STEP * velocity, velocity


def simulate_pendulum(p: Any, sin: Function = ag.sin) -> Any:
    """Return the final angle, given the initial angle, angular velocity and gravity in `p`."""
    angle, velocity, gravity = p[0], p[1], p[2]
    for _ in range(PENDULUM_STEP_COUNT):
        angle, velocity = advance_pendulum(angle, velocity, gravity, sin)
    return angle


def simulate_pendulum_with_scan(p: Any) -> Any:
    (angle, _), _ = jax.lax.scan(
        lambda state, _: (advance_pendulum(*state, p[2], jnp.sin), None),
        (p[0], p[1]),
        length=PENDULUM_STEP_COUNT,
    )
    return angle


def compute_rosenbrock(x: Any) -> Any:
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(x.shape[0] - 1))


def compute_rosenbrock_on_arrays(x: Any) -> Any:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def compute_option_price(p: Any, library: Any = ag, erf: Function = ag.erf) -> Any:
    """Return the Black-Scholes price of a call option with strike 1.

    `p` holds the spot price, the volatility and the time to expiry. `library` provides `sqrt` and
    `log`, and `erf` is the error function.
    """
    deviation = p[1] * library.sqrt(p[2])
    d = library.log(p[0]) / deviation + deviation / 2
    return (p[0] * (1 + erf(d / 2**0.5)) - (1 + erf((d - deviation) / 2**0.5))) / 2


def build_casadi_gradient(f: Function, input_count: int) -> Any:
    x = casadi.SX.sym("x", input_count)
    y = f(x)
    return casadi.Function("f", [x], [y, casadi.gradient(y, x)], {"cse": True})


def compare_functions(label: str, x: Any, factories: dict[str, Callable[[], Any]]) -> list[str]:
    """Print the time per call on `x` of the function that each of `factories` builds.

    Return a table row with `label` and the time of each library's first call. Each library receives
    its input in its own array type, and returns its results in that type.
    """
    inputs = {PROJECT: x, "JAX": jnp.asarray(x), "CasADi": casadi.DM(x)}
    workloads = {}

    def build_and_call(name: str) -> np.ndarray:
        bound_function = partial(factories[name](), inputs[name])
        workloads[name] = (
            (lambda: jax.block_until_ready(bound_function())) if name == "JAX" else bound_function
        )
        return np.concatenate([np.array(output).ravel() for output in workloads[name]()])

    first_call_times, results = {}, {}
    for name in factories:
        seconds, results[name] = measure_call(build_and_call, name)
        first_call_times[name] = format_duration(seconds)
        np.testing.assert_allclose(results[name], results[PROJECT], rtol=1e-8, atol=1e-12)
    print_comparison(label, measure_interleaved(workloads))
    return [label, *(first_call_times.get(name, "") for name in inputs)]


def compare_gradients(
    name: str, x: Any, f: Function, casadi_function: Function, jax_function: Function
) -> list[str]:
    factories = {
        PROJECT: lambda: ag.jit(ag.value_and_grad(f)),
        "CasADi": partial(build_casadi_gradient, casadi_function, len(x)),
        "JAX": lambda: jax.jit(jax.value_and_grad(jax_function)),
    }
    return compare_functions(f"{name}, value and gradient", x, factories)


def main() -> None:
    rng = np.random.default_rng(0)
    hessian_factories = {
        PROJECT: lambda: ag.jit(ag.hessian(compute_rosenbrock)),
        "JAX": lambda: jax.jit(jax.hessian(compute_rosenbrock_on_arrays)),
    }
    jax_option_price = partial(compute_option_price, library=jnp, erf=jax.lax.erf)
    greeks_factories = {
        PROJECT: lambda: ag.vmap(ag.value_and_grad(compute_option_price)),
        "JAX": lambda: jax.jit(jax.vmap(jax.value_and_grad(jax_option_price))),
    }
    print_header("Compiled functions")
    first_call_rows = [
        compare_gradients(
            "Pendulum",
            np.array([1, 0, 9.8]),
            simulate_pendulum,
            partial(simulate_pendulum, sin=casadi.sin),
            simulate_pendulum_with_scan,
        ),
        compare_gradients(
            "Rosenbrock",
            rng.normal(size=100),
            compute_rosenbrock,
            compute_rosenbrock,
            compute_rosenbrock_on_arrays,
        ),
        compare_functions("Rosenbrock, Hessian", rng.normal(size=100), hessian_factories),
        compare_functions(
            "`vmap`: Greeks of 10,000 options", rng.uniform(0.5, 1.5, (10_000, 3)), greeks_factories
        ),
    ]
    print_header("Setup: the first call", "Workload", PROJECT, "JAX", "CasADi")
    for cells in first_call_rows:
        print_row(*cells)


if __name__ == "__main__":
    main()
