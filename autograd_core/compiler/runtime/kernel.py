"""`Kernel`, a compiled graph, and `loop`, which runs kernels repeatedly in machine code."""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ...operation import gather_data
from ..backends import backend
from ..ir.graph import Graph
from ..microkernels.calling_convention import (
    CALL_ARRAYS,
    CALL_PARTNER_OFFSET,
    CALL_PROGRAM,
    CALL_ROW_ORDER,
    CALL_START_ROW,
    CALL_STOP_ROW,
    CALL_WAIT_COUNT,
)
from ..microkernels.data_movement import ELEMENT_TYPES
from ..planning.cost_model import MIN_COST_TO_SHARD
from ..planning.memory_layout import CACHE_LINE_FLOATS, FLOAT_BYTES, MemoryLayout
from ..planning.plan import plan_kernel
from ..planning.schedule import Schedule
from . import driver, threads
from .driver import CallTable, StepProgram

Array = NDArray[Any]

# In multiply-adds. Starting a thread takes as long as one to two million multiply-adds.
MIN_COST_FOR_THREAD = 10_000_000

SHARD_COUNT = 2


class Batches(NamedTuple):
    """The rows for a `loop`, whose iteration i takes `order[bounds[i]:bounds[i + 1]]`."""

    order: Array
    bounds: Array


class KernelCalls(NamedTuple):
    """One kernel's calls, for all the iterations of a `loop`."""

    # Call records, indexed by iteration and part. The parts are the complete call; or else two
    # shards, followed by two merges if the kernel is summed.
    records: CallTable
    sharded_cost: int  # the total cost of the calls that are split into shards
    kernel: Kernel
    arrays: Sequence[Array]  # the records have only addresses, so this keeps the arrays alive
    row_order: Array | None  # also referenced to keep it alive


class _ArraySpec(NamedTuple):
    """The format of one of a kernel's input or output arrays."""

    width: int
    has_rows: bool
    dtype: str


class Kernel:
    """The machine code for `graph`.

    A call takes a 1-D array for each shared group of inputs, and then a 2-D array for each per-row
    group. It returns an array for each group of outputs.

    Args:
        summed: Whether to sum the outputs over the rows, instead of returning them for each row.
        rows: The expected number of rows in a call. It affects only speed and rounding.
        batched: Whether `calls` accepts `Batches`.
        dtypes: The dtype of each per-row array, from `ELEMENT_TYPES`. The default is float64.

    >>> from autograd_core.compiler import Argument, Graph
    >>> w, x = Argument(0), Argument(0)
    >>> graph = Graph(lambda: [[w * x, x]], shared=[[w]], per_row=[[x]])
    >>> Kernel(graph, summed=True)([10], [[1], [2]])
    [array([30.,  3.])]
    """

    def __init__(
        self,
        graph: Graph,
        summed: bool = False,
        rows: int | None = None,
        batched: bool = False,
        dtypes: Sequence[DTypeLike] = (),
    ) -> None:
        self.graph = graph
        self.summed = summed
        self.rows = rows
        self.batched = batched
        self.dtypes = [np.dtype(dtype).name for dtype in dtypes] or ["float64"] * len(graph.per_row)
        self._outputs_have_rows = bool(graph.per_row) and not summed
        self._array_specs = self._describe_arrays()

        schedule = Schedule(graph, summed, single_row=rows == 1)
        layout = MemoryLayout(schedule, rows, backend.get_vector_width())
        self._plan = plan = plan_kernel(schedule, layout, summed, batched, self.dtypes)
        self._row_cost = layout.row_cost
        self._block_size = layout.block_size

        self._memory = _allocate_memory(layout)
        self._memory_lock = threading.Lock()  # only one call at a time may use the memory
        self._captured_values = graph.captured
        captured_stop = layout.captured_offset + len(graph.captured)
        self._captured_memory = self._memory[:, layout.captured_offset : captured_stop]
        self._program = StepProgram(
            self._memory, layout.block_size, plan.prologue, plan.block_steps, plan.epilogue
        )

    @functools.cached_property
    def masked(self) -> Kernel:
        """Return the kernel to retry with after a NaN output, or `self` if no retry is needed."""
        if not self.graph.needs_mask_after_nan:
            return self
        return Kernel(
            self.graph.build_masked_variant(), self.summed, self.rows, self.batched, self.dtypes
        )

    def __call__(self, *inputs: ArrayLike) -> list[Array]:
        """Run the kernel on `inputs`, and return new output arrays."""
        arrays = [
            np.ascontiguousarray(x, spec.dtype)
            for x, spec in zip(inputs, self._array_specs, strict=False)
        ]
        row_count = len(arrays[-1]) if self.graph.per_row else 1
        outputs = self.allocate_outputs(row_count)
        if row_count:
            self.bind(arrays + outputs)()
        return outputs

    def allocate_outputs(self, row_count: int) -> list[Array]:
        """Return zero-filled output arrays for a call with `row_count` rows."""
        if self._outputs_have_rows:
            return [np.zeros((row_count, len(group))) for group in self.graph.outputs]
        return [np.zeros(len(group)) for group in self.graph.outputs]

    def bind(self, arrays: Sequence[Array]) -> Callable[[], None]:
        """Return a function that runs the kernel on `arrays`, its inputs and then its outputs.

        The arrays are validated only once, so this is the fastest way to call a kernel repeatedly.
        """
        calls = self.calls(1, arrays)
        run_driver = _bind_driver(calls.records[0], calls.sharded_cost)
        nan_checked_outputs = []
        if self.graph.needs_mask_after_nan:
            outputs = arrays[len(arrays) - len(self.graph.outputs) :]
            nan_checked_outputs = [output.reshape(-1) for output in outputs if output.size]

        def run_kernel() -> None:
            with self._memory_lock:
                if self._captured_values:
                    self.load_captured_values()
                run_driver()
            for output in nan_checked_outputs:
                if math.isnan(output[output.argmax()]):  # argmax finds a NaN if there is one
                    # This reference to `calls` also keeps the driver's call table alive.
                    return self.masked.bind(calls.arrays)()

        return run_kernel

    def calls(
        self, count: int, arrays: Sequence[Array], batches: Batches | None = None
    ) -> KernelCalls:
        """Return `count` calls on `arrays`, the inputs and then the outputs, to pass to `loop`.

        An array that is otherwise 1-D may have one row for each iteration. With `batches`, each
        iteration uses only the rows of its batch. These calls do not retry with `masked`.
        Raise `ValueError` if `count` is not positive, or if an array or a batch is invalid.
        """
        if count < 1:
            raise ValueError(f"Kernel.calls: count must be at least 1, got {count}")
        row_count = self._count_rows(arrays)
        record = [0] * CALL_ARRAYS
        record[CALL_PROGRAM] = self._program.address
        record[CALL_STOP_ROW] = row_count
        iteration_strides = [0] * CALL_ARRAYS  # in bytes, for each entry of the record
        for array, (width, has_rows, dtype) in zip(arrays, self._array_specs, strict=True):
            shapes = [(row_count, width)] if has_rows else [(width,), (count, width)]
            if array.shape not in shapes or array.dtype != dtype or not array.flags.c_contiguous:
                raise _make_array_error(len(record) - CALL_ARRAYS, array, shapes, dtype)
            record.append(array.ctypes.data)
            varies_by_iteration = array.ndim == 2 and not has_rows
            iteration_strides.append(FLOAT_BYTES * width if varies_by_iteration else 0)
        records = np.array([record], np.int64)
        if count > 1:
            records = records + np.outer(np.arange(count), iteration_strides)

        if batches is not None:
            self._validate_batches(batches, row_count)
            records[:, CALL_START_ROW] = batches.bounds[:-1]
            records[:, CALL_STOP_ROW] = batches.bounds[1:]
        row_order = None
        if self.batched:
            row_indices = np.arange(row_count) if batches is None else batches.order
            row_order = np.ascontiguousarray(row_indices, np.int64)
            records[:, CALL_ROW_ORDER] = row_order.ctypes.data
        records, sharded_cost = self._split_into_shards(records, row_count)
        return KernelCalls(records, sharded_cost, self, arrays, row_order)

    def load_captured_values(self) -> None:
        """Copy the current data of the `Value`s that the graph captured into working memory."""
        if self._captured_values:
            self._captured_memory[:] = gather_data(self._captured_values)

    def _describe_arrays(self) -> list[_ArraySpec]:
        """Return the format of each input array, and then of each output array."""
        graph = self.graph
        if len(self.dtypes) != len(graph.per_row) or not set(self.dtypes) <= set(ELEMENT_TYPES):
            raise ValueError(
                f"Kernel: dtypes must have one of {ELEMENT_TYPES} for each of the "
                f"{len(graph.per_row)} per-row arrays, got {self.dtypes}"
            )
        per_row_inputs = zip(graph.per_row, self.dtypes, strict=True)
        return [
            *[_ArraySpec(len(group), False, "float64") for group in graph.shared],
            *[_ArraySpec(len(group), True, dtype) for group, dtype in per_row_inputs],
            *[
                _ArraySpec(len(group), self._outputs_have_rows, "float64")
                for group in graph.outputs
            ],
        ]

    def _count_rows(self, arrays: Sequence[Array]) -> int:
        """Return the common length of the per-row `arrays`, or 1 if there are none."""
        specs = self._array_specs
        lengths = {len(array) for array, spec in zip(arrays, specs, strict=True) if spec.has_rows}
        if len(lengths) > 1 or 0 in lengths:
            raise ValueError(
                "Kernel: the per-row arrays must have the same number of rows, at least 1, "
                f"got {sorted(lengths)}"
            )
        return lengths.pop() if lengths else 1

    def _validate_batches(self, batches: Batches, row_count: int) -> None:
        if not (self.batched and self.summed):
            raise ValueError(
                "Kernel.calls: batches requires a kernel with summed=True and batched=True, "
                f"got summed={self.summed} and batched={self.batched}"
            )
        order, bounds = batches
        if bounds[0] < 0 or bounds[-1] > len(order) or np.diff(bounds).min() <= 0:
            raise ValueError(
                "Kernel.calls: batches.bounds must be strictly increasing and within "
                f"0 to len(batches.order) = {len(order)}, got {bounds}"
            )
        row_indices = order[bounds[0] : bounds[-1]]
        if row_indices.min() < 0 or row_indices.max() >= row_count:
            raise ValueError(
                f"Kernel.calls: batches.order must have row indices from 0 to {row_count - 1}, "
                f"got indices from {row_indices.min()} to {row_indices.max()}"
            )

    def _split_into_shards(self, records: CallTable, row_count: int) -> tuple[CallTable, int]:
        """Return `records` with calls split into shards, and the total cost of the split calls.

        `row_count` is the number of rows in the arrays. A call with several rows is split if it
        costs at least `MIN_COST_TO_SHARD`. The split depends only on a call's row count, and each
        shard has its own memory, so the results are bit-identical on one thread and on two.
        """
        if row_count * self._row_cost < MIN_COST_TO_SHARD or not self.graph.per_row:
            return records[:, None], 0
        call_row_counts = records[:, CALL_STOP_ROW] - records[:, CALL_START_ROW]
        is_sharded = (call_row_counts * self._row_cost >= MIN_COST_TO_SHARD) & (call_row_counts > 1)
        if not is_sharded.any():
            return records[:, None], 0

        *part_programs, no_op_program = [program.address for program in self._shard_programs]
        parts = np.repeat(records[:, None], len(part_programs), axis=1)
        shards, merges = parts[:, :SHARD_COUNT], parts[:, SHARD_COUNT:]
        # A call that is not split runs entirely in its first part.
        parts[:, 1:, CALL_PROGRAM] = no_op_program
        parts[is_sharded, :, CALL_PROGRAM] = part_programs
        parts[:, :, CALL_PARTNER_OFFSET] = 1, -1, 1, -1  # the other shard, or the other merge
        middle_rows = (records[:, CALL_START_ROW] + call_row_counts // 2)[is_sharded]
        shards[is_sharded, 0, CALL_STOP_ROW] = middle_rows
        shards[is_sharded, 1, CALL_START_ROW] = middle_rows
        merges[:, :, CALL_STOP_ROW] = merges[:, :, CALL_START_ROW]  # a merge has no rows
        merges[:, :, CALL_WAIT_COUNT] = SHARD_COUNT
        sharded_cost = int(call_row_counts[is_sharded].sum()) * self._row_cost
        return (parts if self.summed else shards), sharded_cost

    @functools.cached_property
    def _shard_programs(self) -> list[StepProgram]:
        """Return the programs of the two shards, of the two merges, and of a no-op."""
        plan, memory, block_size = self._plan, self._memory, self._block_size
        shards = [
            StepProgram(shard_memory, block_size, plan.prologue, plan.block_steps)
            for shard_memory in memory
        ]
        merges = [StepProgram(memory, block_size, epilogue=steps) for steps in plan.merge_steps]
        return [*shards, *merges, StepProgram(memory, block_size)]


def loop(*body: KernelCalls) -> None:
    """Run the first call of each kernel in `body`, then the second, and so on, in machine code.

    >>> from autograd_core.compiler import Argument, Graph
    >>> x = Argument(0)
    >>> double = Kernel(Graph(lambda: [[2 * x]], shared=[[x]]))
    >>> state = np.array([1.0])
    >>> loop(double.calls(10, [state, state]))
    >>> state
    array([1024.])
    """
    prepare_loop(*body)()


def prepare_loop(*body: KernelCalls) -> Callable[[], None]:
    """Return a function that runs `loop(*body)` each time it is called."""
    call_table = _interleave_calls(body)
    # If the first kernel stays on one core, so do the others. Otherwise its data would move back
    # and forth between the cores' caches.
    sharded_cost = sum(calls.sharded_cost for calls in body) if body[0].sharded_cost else 0
    run_driver = _bind_driver(call_table, sharded_cost)

    def run_loop(_keep_alive: CallTable = call_table) -> None:
        for calls in body:
            calls.kernel.load_captured_values()
        run_driver()

    return run_loop


def _interleave_calls(body: Sequence[KernelCalls]) -> CallTable:
    """Return the records of `body` as one call table, ordered by iteration and then by kernel."""
    iteration_count = len(body[0].records)
    calls_per_iteration = sum(calls.records.shape[1] for calls in body)
    max_record_size = max(calls.records.shape[2] for calls in body)
    call_table = np.zeros((iteration_count, calls_per_iteration, max_record_size), np.int64)
    iteration_starts = calls_per_iteration * np.arange(iteration_count)[:, None]
    start = 0
    for calls in body:
        _, part_count, record_size = calls.records.shape
        kernel_records = call_table[:, start : start + part_count]
        kernel_records[:, :, :record_size] = calls.records
        # Each call also waits for all earlier iterations, and for earlier kernels in its own.
        kernel_records[:, :, CALL_WAIT_COUNT] += iteration_starts + start
        start += part_count
    return call_table.reshape(-1, max_record_size)


def _bind_driver(call_table: CallTable, sharded_cost: int) -> Callable[[], None]:
    """Return a function that runs `call_table`.

    It uses two threads, if available, when `sharded_cost` is at least `MIN_COST_FOR_THREAD`.
    """
    if sharded_cost >= MIN_COST_FOR_THREAD:
        return functools.partial(threads.run_in_parallel, call_table)
    return driver.bind_call_table(call_table)


def _allocate_memory(layout: MemoryLayout) -> NDArray[np.float64]:
    """Return cache-line-aligned memory for each shard, holding the constants of `layout`."""
    size = SHARD_COUNT * layout.size
    buffer = np.zeros(size + CACHE_LINE_FLOATS)
    start = -(buffer.ctypes.data // FLOAT_BYTES) % CACHE_LINE_FLOATS
    memory = buffer[start : start + size].reshape(SHARD_COUNT, layout.size)
    constants = layout.graph.constants
    memory[:, layout.offsets[list(constants)]] = list(constants.values())
    return memory


def _make_array_error(
    index: int, array: Array, shapes: Sequence[tuple[int, ...]], dtype: str
) -> ValueError:
    contiguity = "contiguous" if array.flags.c_contiguous else "non-contiguous"
    return ValueError(
        f"Kernel: array {index} must be C-contiguous, with dtype {dtype} and shape "
        f"{' or '.join(map(str, shapes))}, got a {contiguity} array with dtype {array.dtype} and "
        f"shape {array.shape}"
    )
