"""Tests of the retry loop in `dispatch_call`, using mock traces."""

from types import SimpleNamespace

import pytest

from autograd_core.compiler import Bailout, dispatch_call


def make_trace(path_count):
    return SimpleNamespace(paths=[None] * path_count)


def add_path(trace):
    trace.paths.append(None)
    return trace


def run_if_three_paths(trace):
    return "compiled" if len(trace.paths) == 3 else Bailout.GUARD_FAILED


@pytest.mark.parametrize(
    ("extend_trace", "expected"),
    [
        pytest.param(add_path, "compiled", id="path added"),
        pytest.param(lambda trace: make_trace(3), "compiled", id="trace replaced"),
        pytest.param(lambda trace: trace, "eager", id="no new path"),
        pytest.param(lambda trace: None, "eager", id="fallback"),
    ],
)
def test_dispatch_call_retries_only_while_trace_changes(extend_trace, expected):
    assert (
        dispatch_call(make_trace(1), run_if_three_paths, extend_trace, lambda: "eager") == expected
    )


@pytest.mark.parametrize("trace", [None, make_trace(1)], ids=["no trace", "unsupported"])
def test_dispatch_call_runs_eagerly_without_usable_trace(trace):
    result = dispatch_call(trace, lambda _: Bailout.UNSUPPORTED, pytest.fail, lambda: "eager")
    assert result == "eager"
