"""Profiler-based call counters, which tests use to verify that compiled code ran."""

import sys


def count_events(predicate, action):
    """Return the number of profiler events in `action()` that satisfy `predicate(code, event)`."""
    event_count = 0

    def handle_event(frame, event, _):
        nonlocal event_count
        event_count += predicate(frame.f_code, event)

    sys.setprofile(handle_event)
    try:
        action()
    finally:
        sys.setprofile(None)
    return event_count


def count_calls(f, action):
    """Return the number of calls of `f` during `action()`. Compiled code does not call `f`."""
    return count_events(lambda code, event: event == "call" and code is f.__code__, action)
