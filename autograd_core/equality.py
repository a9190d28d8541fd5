"""The meaning of `a == b` for two `Value`s: identity, or numeric equality.

The default is identity, consistent with the hash, so that `node in nodes` tests for that node. But
the derivative transforms (`grad`, `jacobian`, ...) pass `Value`s to code that was written for
floats, so during a transform `==` compares the numbers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .value import Value, creation_counter

# The creation index at which the outermost running transform started, or None if none is running.
_START_INDEX: ContextVar[int | None] = ContextVar("numeric_equality_start", default=None)
get_numeric_equality_start = _START_INDEX.get


@contextmanager
def use_numeric_equality() -> Iterator[None]:
    """Make `==` numeric in this context, except between leaves older than the outermost context."""
    start_index = _START_INDEX.get()
    if start_index is None:
        start_index = next(creation_counter)
    token = _START_INDEX.set(start_index)
    try:
        yield
    finally:
        _START_INDEX.reset(token)


def uses_numeric_equality(a: Value, b: Value) -> bool:
    """Return whether `a == b` compares the numbers, not the identities."""
    return is_float_substitute(a) or is_float_substitute(b)


def is_float_substitute(node: Value) -> bool:
    """Return whether `node` substitutes for a float in a running derivative transform.

    Every node does, except the leaves that were created before the transform started.
    """
    start_index = _START_INDEX.get()
    return start_index is not None and bool(node.op or node.creation_index > start_index)
