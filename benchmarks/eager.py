"""Benchmarks of eager forward and backward passes against micrograd, on identical code."""

import gc
import random
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import micrograd.engine
import micrograd.nn
import numpy as np

import autograd_core as ag
import nn

from .reporting import PROJECT, print_comparison, print_header, print_row
from .timing import Workload, measure_interleaved

X, Y = (array.tolist() for array in nn.datasets.moons())
VALUE_CLASSES = {PROJECT: ag.Value, "micrograd": micrograd.engine.Value}
MLP_CLASSES = {PROJECT: partial(nn.MLP, init="uniform"), "micrograd": micrograd.nn.MLP}


def differentiate_expression(value_class: Any) -> float:
    """Return a gradient of a 25-operation expression built from `value_class` nodes.

    The expression uses every kind of operation that micrograd supports.
    """
    x, y = value_class(1.5), value_class(-0.75)
    u = x * y + x**3 - 2
    v = (u - y).relu() + 3 * (x + y) * u
    w = (v + 1) / (u * u + 4) - (-x).relu()
    z = (w - v) ** 2 / 2 + x * w + u * v - y
    z.backward()
    return x.grad


def make_expression_step(value_class: Any) -> Workload:
    return partial(differentiate_expression, value_class)


def iter_training_steps(model: Callable[[Any], Any], params: list[Any]) -> Iterator[float]:
    """Train `params` of `model` on a hinge loss, and yield `params[0].grad` after each step.

    Each step uses all 100 rows of the moons data set.
    """
    while True:
        loss = sum((1 - (2 * t - 1) * model(x)).relu() for x, t in zip(X, Y, strict=True)) / len(X)
        for p in params:
            p.grad = 0.0
        loss.backward()
        for p in params:
            p.data -= 0.001 * p.grad
        yield params[0].grad


def make_operator_step(value_class: Any) -> Workload:
    """Return a training step of a 2-16-16-1 network that uses `+` and `*` of `value_class`."""
    rng = random.Random(0)
    # Each neuron is a list of its weights, followed by its bias.
    layers = [
        [[value_class(rng.uniform(-1, 1)) for _ in range(fan_in + 1)] for _ in range(fan_out)]
        for fan_in, fan_out in ((2, 16), (16, 16), (16, 1))
    ]

    def run_model(x: Any) -> Any:
        for layer in layers:
            sums = [sum((w * v for w, v in zip(ws, x, strict=False)), ws[-1]) for ws in layer]
            x = sums[0] if layer is layers[-1] else [v.relu() for v in sums]
        return x

    params = [w for layer in layers for neuron in layer for w in neuron]
    return iter_training_steps(run_model, params).__next__


def make_mlp_step(mlp_class: Callable[..., Any]) -> Workload:
    random.seed(0)
    model = mlp_class(2, [16, 16, 1])
    return iter_training_steps(model, model.parameters()).__next__


def measure_in_isolation(
    make_step: Callable[[Any], Workload], classes: dict[str, Any], min_round_seconds: float
) -> dict[str, float]:
    """Return the median time in seconds of the step `make_step(cls)` for each of `classes`.

    Each round lasts about `min_round_seconds` or longer. It rebuilds the step, so that the garbage
    collector does not scan the graph of another library.
    """
    samples: dict[str, list[float]] = {name: [] for name in classes}
    for _ in range(3):
        for name, cls in classes.items():
            times = measure_interleaved({name: make_step(cls)}, 1, min_round_seconds)
            samples[name].append(times[name])
    return {name: median(times) for name, times in samples.items()}


def measure_node_bytes(value_class: Any) -> int:
    node_count = 10_000
    x = y = value_class(1.0001)
    tracemalloc.start()
    for _ in range(node_count):
        y = y * x
    byte_count, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return round(byte_count / node_count)


def main() -> None:
    print_header("Eager, forward and backward")
    for label, make_step, classes, min_round_seconds in [
        ("25 operations", make_expression_step, VALUE_CLASSES, 0.2),
        ("A moons step, with operators", make_operator_step, VALUE_CLASSES, 3),
        ("A moons step, with `nn.MLP`", make_mlp_step, MLP_CLASSES, 3),
    ]:
        np.testing.assert_allclose(*[make_step(cls)() for cls in classes.values()])
        print_comparison(label, measure_in_isolation(make_step, classes, min_round_seconds))
        gc.disable()
        times = measure_in_isolation(make_step, classes, 0.2)
        gc.enable()
        times["micrograd, with `gc` disabled for both"] = times.pop("micrograd")
        print_comparison(label, times)

    for input_count, *layer_sizes in (2, 16, 16, 1), (3, 4, 4, 1):
        models = {name: cls(input_count, layer_sizes) for name, cls in MLP_CLASSES.items()}
        shape = "-".join(map(str, [input_count, *layer_sizes]))
        for method in "parameters", "zero_grad":
            workloads = {name: getattr(model, method) for name, model in models.items()}
            print_comparison(f"`{method}()` of {shape}", measure_interleaved(workloads))
    node_sizes = map(measure_node_bytes, VALUE_CLASSES.values())
    print_row("Bytes per binary node", "micrograd", *node_sizes, "")


if __name__ == "__main__":
    main()
