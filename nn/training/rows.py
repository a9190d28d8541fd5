"""Evaluation of scalar code over rows of data: compiled if possible, and otherwise eager."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

import autograd_core
from autograd_core import Scalar, Value
from autograd_core.compiler import (
    Arguments,
    Bailout,
    DeriveFunction,
    Dispatcher,
    Kernel,
    TracedFunction,
    TraceError,
    dispatch_call,
    use_compiled_semantics,
)
from autograd_core.operation import gather_data, get_data, scatter_data

from ..data import Array

RowCallable = Callable[..., list[Scalar]]  # scalar code that takes an array for each argument


class SourceFunction:
    """The function `f(*shared, *row)` for the rows of `tables`, with its current trace.

    The trace is None while `f` must run eagerly, and always if `dispatcher` is None.
    `expected_row_count` estimates the total number of rows that will be evaluated.
    """

    def __init__(
        self,
        f: RowCallable,
        dispatcher: Dispatcher | None,
        expected_row_count: float,
        shared: Sequence[Array] = (),
        tables: Sequence[Array] = (),
    ) -> None:
        self.f = f
        self.dispatcher = dispatcher
        self.expected_row_count = expected_row_count
        self.shared = shared
        self.tables = tables
        self.arguments = Arguments.from_arrays(shared, tables)
        self.trace: TracedFunction | None = None
        self.refresh()

    def refresh(self) -> bool:
        """Retrace if the state that `f` captures has changed, and return whether it may have.

        Without a trace, a change cannot be detected, so the result is True.
        """
        if not self.dispatcher:
            return True
        previous_trace = self.trace
        self.trace = self.dispatcher.get_trace(self.arguments, self.expected_row_count)
        if self.trace is previous_trace:
            return previous_trace is None
        self.trace = self.dispatcher.cover_rows(self.trace, self.arguments)
        return True

    def fall_back_to_eager(self, reason: str) -> None:
        """Warn with `reason`, and run eagerly for all later calls."""
        if self.dispatcher:
            self.dispatcher.warn(reason)
        self.dispatcher = None
        self.trace = None

    def cover_rows(self, arrays: Sequence[Array]) -> TracedFunction | None:
        """Trace the paths that `f` takes on `arrays`: the shared arrays, and then the tables.

        Return the updated trace, or None if `f` must run eagerly.
        """
        if self.dispatcher:
            shared_count = len(self.shared)
            arguments = Arguments.from_arrays(arrays[:shared_count], arrays[shared_count:])
            self.trace = self.dispatcher.cover_rows(self.trace, arguments)
        return self.trace


def _select_outputs(autodiff: object, outputs: list[Any], params: object) -> list[list[Any]]:
    """Return `outputs` as the only group of results."""
    return [outputs]


class RowFunction:
    """Groups of results, such as [[loss], gradient], that are derived from the outputs of `source`.

    They are `derive(autodiff, outputs, params, *extra_inputs)`, with one extra input array for each
    of `extra_sizes`. `kernel_options` are passed to `Kernel`. Row functions with the same trace and
    the same `key` share one kernel.
    """

    def __init__(
        self,
        source: SourceFunction,
        derive: DeriveFunction = _select_outputs,
        params: Sequence[Value] = (),
        extra_sizes: Sequence[int] = (),
        key: Hashable = None,
        **kernel_options: Any,
    ) -> None:
        self.source = source
        self.derive = derive
        self.params = params
        self.extra_sizes = extra_sizes
        self.kernel_key = key or object()
        self.kernel_options = kernel_options
        # Whether to start with the masked kernel, which is exact for branches not taken, instead of
        # falling back to it after a nan.
        self.uses_masked_kernel = False

    @property
    def kernel(self) -> Kernel | None:
        """The compiled kernel, or None if calls run eagerly.

        It has one additional group of outputs, which counts the rows that take an untraced path.
        """
        if not (trace := self.source.trace):
            return None
        try:
            kernel = trace.get_artifact(self.kernel_key, self._compile_kernel)
        except TraceError as error:  # `derive` cannot differentiate the trace
            self.source.fall_back_to_eager(str(error))
            return None
        return kernel.masked if self.uses_masked_kernel else kernel

    def _compile_kernel(self, trace: TracedFunction) -> Kernel:
        graph = trace.build_graph(self.derive, self.params, self.extra_sizes)
        dtypes = [table.dtype for table in self.source.tables]
        return Kernel(graph, dtypes=dtypes, **self.kernel_options)

    def __call__(self, weights: Array, *inputs: Array) -> list[Array]:
        """Return an array for each group of results, with `params` set to `weights`.

        `inputs` are the extra inputs, followed by the shared arrays and the tables of the source.
        """
        return dispatch_call(
            self.source.trace,
            run_compiled=lambda _: self._run_compiled(weights, inputs),
            extend_trace=lambda _: self._extend_trace(weights, inputs),
            run_eagerly=lambda: self._run_eagerly(weights, inputs),
        )

    def bind(self, *inputs: Array) -> Callable[[], list[Array]]:
        """Return a faster equivalent of `lambda: self(*inputs)`, for arrays that change in place.

        A call may overwrite the arrays that the previous call returned.
        """

        @functools.lru_cache(maxsize=1)
        def bind_kernel(kernel: Kernel) -> tuple[Callable[[], None], list[Array], Array]:
            outputs = kernel.allocate_outputs(len(inputs[-1]))
            *results, missed_rows = outputs
            return kernel.bind([*inputs, *outputs]), results, missed_rows

        def run_bound() -> list[Array]:
            if kernel := self.kernel:
                run_kernel, results, missed_rows = bind_kernel(kernel)
                run_kernel()
                if not (missed_rows.size and missed_rows.any()):
                    return results
            return self(*inputs)

        return run_bound

    def _run_compiled(self, weights: Array, inputs: Sequence[Array]) -> list[Array] | Bailout:
        if not (kernel := self.kernel):
            return Bailout.UNSUPPORTED
        *results, missed_rows = kernel(weights, *inputs)
        return Bailout.GUARD_FAILED if missed_rows.size and missed_rows.any() else results

    def _extend_trace(self, weights: Array, inputs: Sequence[Array]) -> TracedFunction | None:
        set_weights(self.params, weights)  # tracing reads the weights from `params`
        return self.source.cover_rows(inputs[len(self.extra_sizes) :])

    def _run_eagerly(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        """Return the result groups for `weights` and `inputs`, evaluated row by row on `Value`s.

        The rows' results are stacked or summed, as in the kernel.
        """
        set_weights(self.params, weights)
        shared_start = len(self.extra_sizes)
        tables_start = len(inputs) - len(self.source.tables)
        extra_inputs = [array.tolist() for array in inputs[:shared_start]]
        shared = inputs[shared_start:tables_start]
        tables = inputs[tables_start:]

        def evaluate_row(row: Sequence[Array]) -> list[Array]:
            with use_compiled_semantics():
                # `f` receives copies, because it may mutate its arguments.
                outputs = self.source.f(*[np.array(array, float) for array in (*shared, *row)])
                groups = self.derive(autograd_core, outputs, self.params, *extra_inputs)
            return [np.array([*map(get_data, group)], float) for group in groups]

        if not tables:
            return evaluate_row(())
        row_results = map(evaluate_row, zip(*tables, strict=True))
        if self.kernel_options.get("summed"):
            return functools.reduce(_add_groups, row_results)
        return [np.array(group) for group in zip(*row_results, strict=True)]


def _add_groups(totals: list[Array], groups: list[Array]) -> list[Array]:
    return [*map(np.add, totals, groups, strict=True)]


def get_weights(params: Sequence[Value]) -> Array:
    """Return the `.data` of each of `params`, as a float array."""
    return np.array(gather_data(params), float)


def set_weights(params: Sequence[Value], weights: Array) -> None:
    """Assign `weights` to `params`, in order."""
    scatter_data(params, weights.tolist())
