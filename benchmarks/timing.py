"""Timing functions that interleave the workloads, so that system noise affects each equally."""

import gc
import math
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

type Workload = Callable[[], Any]

ROOT = Path(__file__).parents[1]
COOLDOWN_SECONDS = 0.03  # the previous implementation's threads may still be spinning


def measure_seconds(workload: Workload, repeat_count: int = 1) -> float:
    """Return the mean wall time in seconds of `repeat_count` calls of `workload`."""
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        workload()
    return (time.perf_counter() - start_time) / repeat_count


def measure_call(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the wall time in seconds and the result of `function(*arguments)`."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def measure_interleaved(
    workloads: dict[str, Workload], round_count: int = 7, min_round_seconds: float = 0.1
) -> dict[str, float]:
    """Return the median seconds per call of each of `workloads`, over `round_count` rounds.

    Each round repeats a workload for about `min_round_seconds`, and calls it at least once.
    """
    repeat_counts = {}
    for name, workload in workloads.items():
        warm_seconds = min(measure_seconds(workload), measure_seconds(workload))
        repeat_counts[name] = 1 + int(min_round_seconds / warm_seconds)

    samples: dict[str, list[float]] = {name: [] for name in workloads}
    for _ in range(round_count):
        for name, workload in workloads.items():
            gc.collect()  # so that no workload collects another's garbage
            time.sleep(COOLDOWN_SECONDS)
            samples[name].append(measure_seconds(workload, repeat_counts[name]))
    return {name: median(times) for name, times in samples.items()}


def measure_in_subprocesses(
    scripts: dict[str, str], include_startup: bool, round_count: int = 5
) -> dict[str, float]:
    """Return the median time of each of `scripts`, run in a new process `round_count` times.

    With `include_startup`, the time is the wall time of the process. Otherwise it is the first
    number that the script prints. Every other printed number is a loss, and all losses must match
    to a relative tolerance of 1e-6.
    """
    samples: dict[str, list[float]] = {name: [] for name in scripts}
    losses: list[float] = []
    run_process = partial(subprocess.check_output, cwd=ROOT)
    for _ in range(round_count):
        for name, script in scripts.items():
            process_seconds, output = measure_call(run_process, [sys.executable, "-c", script])
            numbers = [float(token) for token in output.split()]
            samples[name].append(process_seconds if include_startup else numbers.pop(0))
            losses += numbers
        assert all(math.isclose(loss, losses[0], rel_tol=1e-6) for loss in losses), losses
    return {name: median(times) for name, times in samples.items()}
