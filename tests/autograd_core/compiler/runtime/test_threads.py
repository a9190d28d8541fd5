"""Tests of single-threaded and multithreaded execution of sharded kernel calls."""

import math
import os
import threading

import pytest

from autograd_core.compiler.backends import backend
from autograd_core.compiler.runtime import driver, threads
from tests.autograd_core.compiler.backends.helpers import train_mlp


@pytest.fixture
def thread_ids(monkeypatch):
    """Simulate two cores, and return a set that collects the IDs of threads that run the driver."""
    recorded_ids = set()
    bind_call_table = driver.bind_call_table

    def bind_tracked_driver(*args):
        run_driver = bind_call_table(*args)

        def record_and_run():
            recorded_ids.add(threading.get_ident())
            run_driver()

        return record_and_run

    monkeypatch.setattr(driver, "bind_call_table", bind_tracked_driver)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    return recorded_ids


def train_large_mlp():
    return train_mlp(compile=True, layer_sizes=(200, 20, 3), row_count=2000)


def test_multithreaded_result_equals_single_threaded_result(monkeypatch, thread_ids):
    monkeypatch.setattr(threads, "_busy_until", math.inf)
    single_thread_weights = train_large_mlp()
    assert len(thread_ids) == 1

    monkeypatch.setattr(threads, "_busy_until", 0.0)
    assert train_large_mlp() == single_thread_weights
    assert len(thread_ids) > 1


def test_backend_without_thread_support_uses_one_thread(monkeypatch, thread_ids):
    monkeypatch.setattr(threads, "_busy_until", 0.0)
    monkeypatch.setattr(backend, "supports_threads", False)
    train_large_mlp()
    assert thread_ids == {threading.get_ident()}
