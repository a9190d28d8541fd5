"""Execution of a call table on two threads, with a backoff while the cores are busy."""

import os
import sys
import threading
import time

import numpy as np

from ..backends import backend
from . import driver

# Two threads that compete for a core are slower than one. A run shows contention if its ratio of
# CPU time to elapsed time is below this minimum. A short run cannot be measured.
MIN_PARALLELISM = 1.3
MIN_MEASURABLE_SECONDS = 0.005
# After contention, only one thread is used for this multiple of the run's time, up to a limit.
BACKOFF_FACTOR = 20
MAX_BACKOFF_SECONDS = 5.0

# The resolution of the CPU clock: this many seconds of each thread's work may be unreported.
_CPU_TICK = 1 / 64 if sys.platform == "win32" else 0.0

_busy_until = 0.0  # the end of the backoff, by `time.perf_counter`


def run_in_parallel(call_table: driver.CallTable) -> None:
    """Run `call_table` on two threads if a second core is available, or else on this thread."""
    global _busy_until
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    if not _has_second_core() or start_time < _busy_until:
        driver.bind_call_table(call_table)()
        return
    _run_on_two_threads(call_table)
    elapsed_time = time.perf_counter() - start_time
    max_cpu_time = time.process_time() - start_cpu_time + 2 * _CPU_TICK
    if elapsed_time > MIN_MEASURABLE_SECONDS and max_cpu_time < MIN_PARALLELISM * elapsed_time:
        _busy_until = start_time + min(BACKOFF_FACTOR * elapsed_time, MAX_BACKOFF_SECONDS)


def _has_second_core() -> bool:
    if not backend.supports_threads:
        return False
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0)) > 1
    return os.cpu_count() != 1


def _run_on_two_threads(call_table: driver.CallTable) -> None:
    call_table = call_table.copy()  # because the threads mark its calls as claimed
    finished_counter = np.zeros(1, np.int64)
    run_first = driver.bind_call_table(call_table, finished_counter.ctypes.data, False)
    run_second = driver.bind_call_table(call_table, finished_counter.ctypes.data, True)
    # The thread keeps both arrays alive, in case a Ctrl-C interrupts `join`.
    second_thread = threading.Thread(
        target=lambda _keep_alive=(call_table, finished_counter): run_second()
    )
    try:
        second_thread.start()
    finally:  # even after a Ctrl-C, the caller must not access the arrays until all calls finish
        try:
            run_first()
        finally:
            if second_thread.is_alive():
                second_thread.join()
