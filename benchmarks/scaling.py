"""Benchmarks of run time versus program size, and of end-to-end `nn` calls and imports."""

import random
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import autograd_core as ag
import nn

from .reporting import format_duration, print_header, print_row
from .timing import Workload, measure_interleaved, measure_seconds

# Each step has two operations.
STEPS: list[Callable[[Any, Any], Any]] = [
    lambda x, c: ag.sin(x) * c,
    lambda x, c: x * c + 0.3,
    lambda x, c: 0.9 - ag.tanh(x),
    lambda x, c: (x + c) / 2.5,
]


def make_program(operation_count: int, is_periodic: bool) -> Callable[[Any], Any]:
    """Return a function that applies `operation_count` operations from `STEPS` in sequence.

    The steps repeat cyclically if `is_periodic` is true, and are otherwise in random order.
    """
    step_count = operation_count // 2
    if is_periodic:
        steps = (STEPS * step_count)[:step_count]
    else:
        steps = random.Random(0).choices(STEPS, k=step_count)

    def run_program(inputs: Any) -> Any:
        x, c = inputs
        for step in steps:
            x = step(x, c)
        return x

    return run_program


def measure_program(operation_count: int, is_periodic: bool) -> None:
    """Print the timings of `make_program(operation_count, is_periodic)` as a table row.

    The row has the time per operation, and the ratio of each gradient's time to the function's.
    """
    f = make_program(operation_count, is_periodic)
    point = np.array([0.5, 0.7])
    compiled_gradient = ag.jit(ag.value_and_grad(f))
    first_call_seconds = measure_seconds(partial(compiled_gradient, point))
    np.testing.assert_allclose(compiled_gradient(point)[1], ag.grad(f)(point))
    workloads = {
        "value": lambda: f([*map(ag.Value, point)]),
        "backward": lambda: f([*map(ag.Value, point)]).backward(),
        "grad": partial(ag.grad(f), point),
        "jit": partial(ag.jit(f), point),
        "jit grad": partial(compiled_gradient, point),
    }
    times = measure_interleaved(workloads, round_count=3, min_round_seconds=0.05)
    ratio_keys = ("backward", "value"), ("grad", "value"), ("jit grad", "jit")
    print_row(
        f"{operation_count:,}, {'a loop' if is_periodic else 'random order'}",
        format_duration(times["backward"] / operation_count),
        *(f"{times[gradient] / times[value]:.1f}×" for gradient, value in ratio_keys),
        format_duration(first_call_seconds / operation_count),
    )


class OperatorMLP(nn.MLP):
    """An MLP whose weighted sums are written with `sum` and `*`, not `dot`."""

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            sums = [sum(w * v for w, v in zip(n.w, x, strict=True)) + n.b for n in layer.neurons]
            x = [ag.relu(v) for v in sums]
        return sums


def build_sparse_network() -> nn.Network:
    rng = random.Random(0)
    edges = [(source, target) for target in range(8, 70) for source in rng.sample(range(target), 5)]
    return nn.Network(edges, range(8), [69], seed=0)


def train_on_moons(train: Callable[..., Any]) -> Any:
    return train(nn.MLP(2, [16, 16, 1], seed=0), *nn.datasets.moons(200), "bce", epochs=300)


def import_in_subprocess(module_name: str) -> None:
    subprocess.run([sys.executable, "-c", f"import {module_name}"], check=True)


def make_workloads() -> dict[str, Workload]:
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100_000, 8)), rng.normal(size=100_000)
    fit = partial(nn.fit, X=X[:500], y=y[:500], epochs=1000, progress=False)
    build_mlp = partial(nn.MLP, 8, [24, 12, 1], seed=0)
    return {
        "`fit`, 8-24-12-1, 500 rows, 1,000 epochs": lambda: fit(build_mlp()),
        "the same, written with `sum(w * x for ...)`": lambda: fit(
            OperatorMLP(8, [24, 12, 1], seed=0)
        ),
        "the same, with a penalty and a validation set": lambda: fit(
            build_mlp(), penalty=nn.weight_decay(1e-3), validation=(X[-200:], y[-200:])
        ),
        "the same, with a callback": lambda: fit(build_mlp(), callback=lambda _: None),
        "the same, with `batch_size=1`, 100 epochs": lambda: fit(
            build_mlp(), batch_size=1, epochs=100
        ),
        "the same, for a sparse `Network` of 62 neurons": lambda: fit(build_sparse_network()),
        "`fit`, 2-16-16-1, 200 moons, 300 epochs": lambda: train_on_moons(nn.fit),
        "the same with `watch`": lambda: train_on_moons(nn.watch),
        "the same, and building the player": lambda: train_on_moons(nn.watch)._repr_mimebundle_(),  # noqa: SLF001
        "`predict`, 1 row": partial(build_mlp().predict, X[:1]),
        "`predict`, 100 rows": partial(build_mlp().predict, X[:100]),
        "`predict`, 100,000 rows": partial(build_mlp().predict, X),
        "`prune`, `obs`, 529 weights to 100": lambda: nn.prune(
            build_mlp(), X[:500], y[:500], keep=100
        ),
        "Python, `import sys`": partial(import_in_subprocess, "sys"),
        "Python, `import autograd_core`": partial(import_in_subprocess, "autograd_core"),
        "Python, `import nn`": partial(import_in_subprocess, "nn"),
    }


def main() -> None:
    print_header(
        "Scaling, and a gradient's cost relative to the function's",
        "Operations",
        "Forward and backward, per operation",
        "`backward()`",
        "`grad`",
        "Compiled gradient",
        "Tracing and compilation, per operation",
    )
    ag.jit(ag.exp)(0)  # loads LLVM
    for is_periodic in (True, False):
        for operation_count in (1000, 10_000, 100_000, 1_000_000):
            measure_program(operation_count, is_periodic)
    print_header("End-to-end calls", "Workload", "Time")
    for label, workload in make_workloads().items():
        seconds = measure_interleaved({label: workload}, round_count=3)[label]
        print_row(label, format_duration(seconds))


if __name__ == "__main__":
    main()
