"""Creation of a trace: the search for tracing options under which a function can be traced.

The most general trace is tried first, with every number as an input and as few branches as
possible. If that fails, the trace is specialized step by step.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ..autodiff.transformed_function import UserFunction
from .arguments import Arguments
from .errors import FallbackError, TraceError
from .guards.attempt import SideEffectError, are_results_close
from .guards.side_effects import make_side_effect_error
from .traced_function import TracedFunction


class TraceOptions(NamedTuple):
    """The degree to which the traces of a function are specialized."""

    # The integer leaves that are constants of the trace, such as loop counts and list indices.
    static_indices: tuple[int, ...] = ()
    # False for code that needs real branches: to find the object that `max` returned, or to index
    # with `x > 0`.
    avoids_branches: bool = True


def create_trace(
    f: UserFunction, arguments: Arguments, row_index: int, options: TraceOptions, strict: bool
) -> tuple[TracedFunction, TraceOptions]:
    """Trace `f` on row `row_index` of `arguments`, specializing `options` further if necessary.

    Return the trace and the options that succeeded. If all options fail, return a trace that has a
    `fallback_reason`, and the original `options`. With `strict`, raise the last TraceError instead,
    unless it is a FallbackError.
    """
    failures: list[tuple[TracedFunction, TraceError]] = []
    for static_indices in _iter_static_index_sets(arguments, options.static_indices):
        specs = arguments.specialize_specs(static_indices)
        for avoids_branches in (options.avoids_branches, False):
            make_trace = partial(TracedFunction, f, arguments, specs, avoids_branches)
            trace = make_trace()
            try:
                trace_with_path = _add_first_path(trace, make_trace, arguments, row_index, strict)
            except TraceError as error:
                failures.append((trace, error))
            else:
                return trace_with_path, TraceOptions(static_indices, avoids_branches)
            if not trace.has_avoided_branch:
                break  # tracing with real branches would fail in the same way
    first_trace, _ = failures[0]
    _, last_error = failures[-1]
    if strict and not isinstance(last_error, FallbackError):
        raise last_error
    first_trace.fallback_reason = str(last_error)
    return first_trace, options


def _iter_static_index_sets(
    arguments: Arguments, static_indices: tuple[int, ...]
) -> Iterator[tuple[int, ...]]:
    """Yield `static_indices` extended by increasingly many integer leaves of `arguments`.

    The extensions are no leaf, the last leaf, the last two, and all leaves, because a loop count is
    most often the last integer argument.
    """
    candidates = [index for index in arguments.find_integer_leaves() if index not in static_indices]
    candidate_count = len(candidates)
    for count in sorted({0, min(1, candidate_count), min(2, candidate_count), candidate_count}):
        yield *static_indices, *candidates[candidate_count - count :]


def _add_first_path(
    trace: TracedFunction,
    make_trace: Callable[[], TracedFunction],
    arguments: Arguments,
    row_index: int,
    strict: bool,
) -> TracedFunction:
    """Add the path of row `row_index` of `arguments` to the empty `trace`, and return `trace`.

    If row 0 has side effects, return a replacement from `make_trace`, traced after a warm-up call.
    Unless `strict`, raise FallbackError if the function's guarded state includes an iterator.
    """
    if trace.snapshot.iterator and not strict:
        raise FallbackError(f"{trace.snapshot.iterator} is an iterator, so it may keep state")
    try:
        trace.add_path(arguments, row_index)
        return trace
    except SideEffectError as side_effect:
        error = make_side_effect_error(str(side_effect))
    if row_index != 0:  # an eager run would not start with this row, so a warm-up call is invalid
        raise error
    return _trace_after_warm_up(trace, make_trace, arguments, error)


def _trace_after_warm_up(
    failed_trace: TracedFunction,
    make_trace: Callable[[], TracedFunction],
    arguments: Arguments,
    side_effect_error: TraceError,
) -> TracedFunction:
    """Call the function of `failed_trace` eagerly on row 0 of `arguments`, and then retrace it.

    Return the new trace from `make_trace`, and keep the side effects of the eager call. A function
    that fills a cache or creates its weights on the first call has no side effects on the second,
    and returns the same result. For any other function, undo the side effects and raise
    `side_effect_error`.
    """
    warm_up = failed_trace.create_attempt(arguments, 0)
    try:
        first_result = warm_up.run_eagerly()
        trace = make_trace()
        trace.add_path(arguments, 0)
        if not are_results_close(first_result, trace.paths[0].flat_result):
            raise side_effect_error
    except BaseException as error:
        warm_up.effects.undo()
        raise (side_effect_error if isinstance(error, SideEffectError) else error) from None
    return trace
