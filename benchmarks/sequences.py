"""Benchmarks of `fit` against PyTorch and JAX, on a GPT and other models with shared weights."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

import nn

from .peers import JAX_PER_STEP, JAX_SCAN, LEARNING_RATE
from .reporting import PROJECT, format_row_count, print_comparison, print_header
from .sequence_models import GPT, CharacterMLP, Convolution, Recurrent, compute_dot_with_operators
from .sequence_peers import make_jax_epoch, make_pytorch_epoch
from .timing import measure_call, measure_in_subprocesses, measure_interleaved

COLD_STEP_COUNT = 1000
STEPS_PER_EPOCH = 128


class Case(NamedTuple):
    """A benchmark case: a model, a batch size, and the `epoch_count` that takes about 0.5 s."""

    name: str
    build_model: Callable[[], Any]
    batch_size: int
    epoch_count: int

    def __str__(self) -> str:
        return f"{self.name}, {format_row_count(self.batch_size)}"


build_operator_gpt = partial(GPT, dot=compute_dot_with_operators)

CASES = {
    "gpt": Case("GPT", GPT, 1, 60),
    "batch": Case("GPT", GPT, 32, 4),
    "operators": Case("GPT with operators", build_operator_gpt, 1, 60),
    "wide": Case("GPT, width 32, 8 positions, 2 layers", partial(GPT, 32, 8, 2), 1, 25),
    "long": Case("GPT, width 16, 32 positions", partial(GPT, 16, 32), 1, 25),
    "mlp": Case("Character MLP", CharacterMLP, 32, 80),
    "recurrent": Case("Recurrent network, 16 positions", Recurrent, 1, 100),
    "convolution": Case("Convolution on digits", Convolution, 32, 80),
}
OTHER_CASE_NAMES = "wide", "long", "mlp", "recurrent", "convolution"
PEERS = {
    "PyTorch": make_pytorch_epoch,
    JAX_PER_STEP: make_jax_epoch,
    JAX_SCAN: partial(make_jax_epoch, use_scan=True),
}


def make_trainer(case: Case, library: str, step_count: int) -> Callable[..., Any]:
    """Return a function that trains the model of `case` with `library` for `step_count` steps.

    The steps form one epoch, and the mean of the function's result is the loss of that epoch.
    """
    model = case.build_model()
    X, y = model.make_examples(step_count * case.batch_size)
    if library in PEERS:
        # This is the order into which `fit` shuffles the rows.
        batches = np.random.default_rng(0).permutation(len(X)).reshape(step_count, -1)
        return PEERS[library](type(model), model.export_weights(), X[batches], y[batches])
    options = {"lr": LEARNING_RATE, "batch_size": case.batch_size, "seed": 0, "progress": False}
    return lambda epochs=1: nn.fit(model, X, y, "cross_entropy", epochs=epochs, **options).loss


def measure_step_times(case: Case) -> dict[str, float]:
    trainers = {name: make_trainer(case, name, STEPS_PER_EPOCH) for name in (PROJECT, *PEERS)}
    losses = [np.mean(train()) for train in trainers.values()]
    np.testing.assert_allclose(losses, losses[0], rtol=1e-6)
    # Each call of `fit` traces and compiles, so a short call's time is subtracted.
    workloads = trainers | {
        PROJECT: partial(trainers[PROJECT], 1 + case.epoch_count),
        "baseline": trainers[PROJECT],
    }
    times = measure_interleaved(workloads, round_count=3)
    times[PROJECT] = (times[PROJECT] - times["baseline"]) / case.epoch_count
    return {name: times[name] / STEPS_PER_EPOCH for name in trainers}


def measure_eager_step_time() -> float:
    """Return the time in seconds of one eager training step of `build_operator_gpt()`."""
    model = build_operator_gpt()
    optimizer = nn.Adam(model.parameters(), LEARNING_RATE)
    examples = cycle(zip(*model.make_examples(STEPS_PER_EPOCH), strict=True))

    def run_step() -> None:
        x, targets = next(examples)
        optimizer.zero_grad()
        nn.cross_entropy(model(x), targets).backward()
        optimizer.step()

    return measure_interleaved({"step": run_step}, round_count=5)["step"]


def time_cold_start(case_name: str, library: str) -> None:
    """Print the time and mean loss of the first `COLD_STEP_COUNT` steps of case `case_name`.

    `library` runs the steps. The time excludes building the model and the data.
    """
    seconds, losses = measure_call(make_trainer(CASES[case_name], library, COLD_STEP_COUNT))
    print(seconds, np.mean(losses))


def compare_cold_starts(*case_names: str) -> None:
    """Print the cold-start time of each case in `case_names`, compared with PyTorch and JAX.

    The cases must define the same model, because the peers are timed only on the first case.
    """
    script = "from benchmarks.sequences import time_cold_start; time_cold_start({!r}, {!r})"
    peers = "PyTorch", JAX_PER_STEP
    scripts = {case_name: script.format(case_name, PROJECT) for case_name in case_names}
    scripts |= {peer: script.format(case_names[0], peer) for peer in peers}
    times = measure_in_subprocesses(scripts, include_startup=False, round_count=3)
    peer_times = {peer: times[peer] for peer in peers}
    for case_name in case_names:
        print_comparison(str(CASES[case_name]), {PROJECT: times[case_name]} | peer_times)


def main() -> None:
    print_header("One step of a small GPT")
    eager_time = {"Eager, with operators": measure_eager_step_time()}
    print_comparison(str(CASES["gpt"]), measure_step_times(CASES["gpt"]) | eager_time)
    print_comparison(str(CASES["batch"]), measure_step_times(CASES["batch"]))
    print_header("One step, on other models with shared weights")
    for case_name in OTHER_CASE_NAMES:
        print_comparison(str(CASES[case_name]), measure_step_times(CASES[case_name]))
    print_header(f"The first {COLD_STEP_COUNT:,} steps, with tracing and compilation")
    compare_cold_starts("gpt", "operators")
    for case_name in OTHER_CASE_NAMES:
        compare_cold_starts(case_name)


if __name__ == "__main__":
    main()
