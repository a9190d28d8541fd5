"""The trace cache and the dispatch loop of `jit`, `vmap`, `fit`, `predict` and `minimize`.

A `Dispatcher` decides when to trace a function, when a cached trace is still valid, and when to
fall back to eager execution. `dispatch_call` runs one call on the trace that it selects.
"""

import enum
import math
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..autodiff.transformed_function import UserFunction
from ..equality import get_numeric_equality_start
from .arguments import Arguments
from .backends import backend
from .errors import TraceError, get_user_frame
from .guards.attempt import SideEffectError
from .guards.captured_state import Unguarded
from .specialization import TraceOptions, create_trace
from .traced_function import TracedFunction
from .tracing.patches import fall_back_if_tracing

MAX_CACHED_TRACES = 32  # per function
MAX_ARGUMENT_SCALARS = 2_000_000  # in the arguments of one row

# Compiling takes about as long as eager execution of this many operands, or of this many rows.
MIN_COST_TO_COMPILE = 30_000
MIN_ROWS_TO_COMPILE = 8
ROW_OVERHEAD_COST = 40  # the fixed cost of an eager call, in operands

# The budget for the paths of one trace, and for the traces of one function that are not amortized.
# A large function exhausts it early: after `MIN_TRACE_COUNT`, once their total cost is this high.
MAX_TRACE_COUNT = 32
MIN_TRACE_COUNT = 4
MAX_TOTAL_TRACE_COST = 300_000
ROWS_TO_AMORTIZE_TRACE = 50  # a `jit` call counts as one row


class Bailout(enum.Enum):
    """The reason why a run of compiled code returned no result."""

    GUARD_FAILED = enum.auto()  # a row takes a path that has not been traced
    UNSUPPORTED = enum.auto()  # the trace cannot be compiled, and a warning has been issued


def dispatch_call[Result](
    trace: TracedFunction | None,
    run_compiled: Callable[[TracedFunction], Result | Bailout],
    extend_trace: Callable[[TracedFunction], TracedFunction | None],
    run_eagerly: Callable[[], Result],
) -> Result:
    """Return `run_compiled(trace)`, or `run_eagerly()` if `trace` is None or cannot run.

    Whenever a guard fails, `extend_trace` traces the missing paths and the call is retried.
    `extend_trace` returns the trace for the retry, or None to run eagerly.
    """
    while trace:
        path_count = len(trace.paths)
        result = run_compiled(trace)
        if type(result) is not Bailout:
            return result  # type: ignore[return-value]
        if result is Bailout.UNSUPPORTED:
            break
        extended_trace = extend_trace(trace)
        if extended_trace is trace and len(trace.paths) == path_count:
            break  # a retry would fail the same guard
        trace = extended_trace
    return run_eagerly()


class FallbackWarner:
    """A callable that warns of a fallback to eager execution, on its first call only."""

    def __init__(self) -> None:
        self.has_warned = False

    def __call__(self, reason: str) -> None:
        if not self.has_warned:
            self.has_warned = True
            _, stack_level = get_user_frame()
            warnings.warn(f"running eagerly, which is slow: {reason}", stacklevel=stack_level)


class Dispatcher(Unguarded):
    """The trace cache of `f`, with one trace for each argument treedef and list of specs.

    A method returns None if the caller must run eagerly: either compiled code might be incorrect,
    or eager execution is faster. Any reason that concerns the user is passed to `warn`. If `f`
    cannot be traced with any options, a `strict` dispatcher raises TraceError instead.
    """

    def __init__(
        self, f: UserFunction, strict: bool = True, warn: Callable[[str], None] | None = None
    ) -> None:
        self.f = f
        self.strict = strict
        self.warn = warn or FallbackWarner()
        self.recent_row_count = 0.0  # rows run since `_unamortized_trace_count` was updated
        self._unamortized_trace_count = 0.0
        self._last_compile_cost = 0
        self._traces: dict[Hashable, TracedFunction] = {}  # from oldest to newest
        self._options = TraceOptions()
        self._tracing_lock = threading.Lock()

    def get_trace(
        self, arguments: Arguments, expected_row_count: float = math.inf
    ) -> TracedFunction | None:
        """Return a valid trace for `arguments`, tracing `f` if necessary, or None to run eagerly.

        `expected_row_count` estimates the total number of rows that will run on the trace. The
        result is None if compilation would not be amortized: the estimate is below
        `MIN_ROWS_TO_COMPILE`, or the eager cost of those rows is below `MIN_COST_TO_COMPILE`.
        """
        fall_back_if_tracing()
        if expected_row_count < MIN_ROWS_TO_COMPILE:
            return None
        has_estimate = expected_row_count != math.inf
        self.recent_row_count += expected_row_count if has_estimate else arguments.row_count
        trace = self._traces.get(self._get_cache_key(arguments))
        if trace is None or trace.snapshot.is_stale():
            trace = self._retrace(arguments, 0, stale_trace=trace)
        if trace is None:
            return None
        if trace.fallback_reason:
            return self._fall_back_to_eager(trace.fallback_reason)
        eager_cost = expected_row_count * (trace.operand_count + ROW_OVERHEAD_COST)
        return trace if eager_cost >= MIN_COST_TO_COMPILE else None

    def extend_trace(
        self, trace: TracedFunction, arguments: Arguments, row_indices: Sequence[int]
    ) -> TracedFunction | None:
        """Trace the rows of `arguments` at `row_indices`, which failed the guards of `trace`.

        Return `trace`, or a new trace that replaces it, or None to run eagerly.
        """
        path_count = len(trace.paths)
        extended_trace = self._add_paths(trace, arguments, row_indices)
        if extended_trace is trace and len(trace.paths) == path_count:
            return self._fall_back_to_eager(
                "rounding makes compiled code take a different branch than eager execution"
            )
        return extended_trace

    def cover_rows(
        self, trace: TracedFunction | None, arguments: Arguments
    ) -> TracedFunction | None:
        """Extend `trace` until it has a path for every row of `arguments`.

        Each iteration traces evenly spaced rows among the rows that fail the guards, at most as
        many as `trace` has paths. Return `trace`, or a new trace that replaces it, or None to run
        eagerly.
        """
        if not (trace and trace.has_guards):
            return trace
        has_untraced_branches = trace.branch_counts and len(trace.paths) == 1
        if has_untraced_branches and _is_over_budget(MIN_TRACE_COUNT, trace.compile_cost):
            # The kernel that finds missed rows would be slow to compile, and wasted if there are
            # too many paths. Tracing `MIN_TRACE_COUNT` rows first may detect that case.
            row_indices = _sample_evenly(range(1, arguments.row_count), MIN_TRACE_COUNT)
            trace = self._add_paths(trace, arguments, row_indices)
        while trace and len(missed_rows := trace.find_missed_rows(arguments)):
            row_indices = _sample_evenly(missed_rows, len(trace.paths))
            trace = self.extend_trace(trace, arguments, row_indices)
        return trace

    def _add_paths(
        self, trace: TracedFunction, arguments: Arguments, row_indices: Sequence[int]
    ) -> TracedFunction | None:
        """Trace the rows of `arguments` at `row_indices`, and add each new path to `trace`.

        Return `trace`, or a new trace that replaces it, or None to run eagerly.
        """
        for row_index in row_indices:
            if _is_over_budget(len(trace.paths), trace.compile_cost):
                ((source_line, _),) = trace.branch_counts.most_common(1)
                trace.fallback_reason = (
                    f"{source_line} branches into too many paths: "
                    "use where(condition, a, b), max or min"
                )
                return self._fall_back_to_eager(trace.fallback_reason)
            # Without branches, a row fails a guard only by an invalid index for `take`. That error
            # propagates at once, because eager execution would be slow to reach that row.
            propagate_errors = self.strict or not trace.branch_counts
            try:
                with self._lock_for_tracing(propagate_errors):
                    trace.add_path(arguments, row_index)
            except TraceError, SideEffectError:
                # A new trace either succeeds with other options, or reports the cause.
                new_trace = self._retrace(arguments, row_index)
                if new_trace and new_trace.fallback_reason:
                    return self._fall_back_to_eager(new_trace.fallback_reason)
                return new_trace
            except _TracingAbortedError:
                return None
        return trace

    def _retrace(
        self, arguments: Arguments, row_index: int, stale_trace: TracedFunction | None = None
    ) -> TracedFunction | None:
        """Trace row `row_index` of `arguments`, and cache and return the new trace.

        Return None to run eagerly. The new trace may have a `fallback_reason`, so that a failure is
        cached too. It reuses the artifacts of `stale_trace` if both have the same tape and paths.
        """
        if reason := backend.get_unavailable_reason():
            return self._fall_back_to_eager(reason)
        if sum(math.prod(spec.shape) for spec in arguments.specs) > MAX_ARGUMENT_SCALARS:
            return self._fall_back_to_eager(
                f"its arguments hold over {MAX_ARGUMENT_SCALARS:,} numbers: "
                "capture the array, or map over it with vmap"
            )
        self._amortize_traces()
        if _is_over_budget(self._unamortized_trace_count, self._last_compile_cost):
            return self._fall_back_to_eager(self._describe_retracing(stale_trace))
        try:
            with self._lock_for_tracing(propagate_errors=self.strict):
                trace, self._options = create_trace(
                    self.f, arguments, row_index, self._options, self.strict
                )
        except _TracingAbortedError:
            return None
        self._unamortized_trace_count += 1
        self._last_compile_cost = trace.compile_cost
        if stale_trace:
            trace.reuse_artifacts(stale_trace)
        self._store_trace(self._get_cache_key(arguments), trace)
        return trace

    def _get_cache_key(self, arguments: Arguments) -> Hashable:
        static_indices = self._options.static_indices
        specs = arguments.specialize_specs(static_indices) if static_indices else arguments.specs
        # `==` on Values compares numbers inside a derivative transform, and identity outside.
        compares_identity = get_numeric_equality_start() is None
        return arguments.treedef, tuple(specs), arguments.mapped_indices, compares_identity

    def _store_trace(self, key: Hashable, trace: TracedFunction) -> None:
        """Cache `trace` under `key`, and evict the oldest entry beyond `MAX_CACHED_TRACES`."""
        # The dict is replaced rather than mutated, because other threads read it without a lock.
        other_entries = [entry for entry in self._traces.items() if entry[0] != key]
        self._traces = dict([*other_entries, (key, trace)][-MAX_CACHED_TRACES:])

    def _amortize_traces(self) -> None:
        """Decrease the unamortized trace count by 1 per `ROWS_TO_AMORTIZE_TRACE` recent rows."""
        amortized_count = self.recent_row_count / ROWS_TO_AMORTIZE_TRACE
        self._unamortized_trace_count = max(self._unamortized_trace_count - amortized_count, 0)
        self.recent_row_count = 0

    def _describe_retracing(self, stale_trace: TracedFunction | None) -> str:
        """Return the fallback reason for a function that has exhausted its retrace budget.

        If the captured state of `stale_trace` has changed, the reason names the changed variable.
        """
        changed_name = stale_trace and stale_trace.snapshot.changed()
        cause = changed_name or "an argument's shape, or an integer or non-numeric argument,"
        may_be_index = self._options.static_indices and not changed_name
        hint = ": for table[i], write take(table, i)" if may_be_index else ""
        return f"{cause} keeps changing, and each change requires a new trace{hint}"

    @contextmanager
    def _lock_for_tracing(self, propagate_errors: bool) -> Iterator[None]:
        """Hold the tracing lock, or raise `_TracingAbortedError` if another thread holds it.

        Unless `propagate_errors`, an exception from `f` itself also becomes `_TracingAbortedError`:
        eager execution will raise it again, for the first row that causes it.
        """
        # Blocking could deadlock, because the thread that is tracing may be waiting for this one.
        if not self._tracing_lock.acquire(blocking=False):
            raise _TracingAbortedError
        try:
            yield
        except Exception as error:
            if propagate_errors or isinstance(error, TraceError | SideEffectError):
                raise
            raise _TracingAbortedError from None
        finally:
            self._tracing_lock.release()

    def _fall_back_to_eager(self, reason: str) -> TracedFunction | None:
        """Pass `reason` to `warn`, and return None."""
        self.warn(reason)
        return None


class _TracingAbortedError(Exception):
    """A signal that the current call must run eagerly, without a warning."""


def _sample_evenly(row_indices: Sequence[int] | np.ndarray, max_count: int) -> list[int]:
    """Return up to `max_count` evenly spaced elements of `row_indices`."""
    positions = np.linspace(0, len(row_indices) - 1, min(len(row_indices), max_count))
    return [int(row_indices[int(position)]) for position in positions]


def _is_over_budget(trace_count: float, compile_cost: int) -> bool:
    """Return whether `trace_count` traces, each costing `compile_cost`, exhaust the budget."""
    if trace_count >= MAX_TRACE_COUNT:
        return True
    return trace_count >= MIN_TRACE_COUNT and trace_count * compile_cost >= MAX_TOTAL_TRACE_COST
