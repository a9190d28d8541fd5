"""The driver: generated code that runs a table of kernel calls without returning to Python.

A call table has one call record in each row. Two threads may work through the same table, each
running the calls that the other has not claimed. The results do not depend on which thread runs
which call, or on whether there is a second thread.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..backends import backend
from ..backends.protocol import (
    Condition,
    FunctionCode,
    Integer,
    IntegerOperand,
    KernelBuilder,
    LoadedFunction,
    Pointer,
)
from ..microkernels.calling_convention import (
    CALL_CLAIMED,
    CALL_PARTNER_OFFSET,
    CALL_PROGRAM,
    CALL_START_ROW,
    CALL_STOP_ROW,
    CALL_WAIT_COUNT,
    emit_minimum,
)
from ..planning.tables import BoundStep

type CallTable = NDArray[np.int64]

# The indices of a program's descriptor, which is an array of int64s. Each of the three phases has
# two entries: the size and the address of its step array.
_MEMORY, _BLOCK_SIZE, _PROLOGUE, _BLOCK_STEPS, _EPILOGUE = 0, 1, 2, 4, 6

# A step array has two int64s for each step: the addresses of its function and of its table.
_ENTRIES_PER_STEP = 2


class StepProgram:
    """Loaded steps that run on `memory`: a prologue, steps for each block of rows, and an epilogue.

    `address` points to the descriptor that the driver reads, and is valid until `self` is freed.
    """

    def __init__(
        self,
        memory: NDArray[np.float64],
        block_size: int,
        prologue: Sequence[BoundStep] = (),
        block_steps: Sequence[BoundStep] = (),
        epilogue: Sequence[BoundStep] = (),
    ) -> None:
        phases = prologue, block_steps, epilogue
        codes = [step.code for steps in phases for step in steps]
        # The driver is loaded too, since compiling functions together is faster than separately.
        functions = backend.load_functions([build_driver(), *codes])
        descriptor_entries = [memory.ctypes.data, block_size]
        step_arrays = []
        for steps in phases:
            addresses = [(functions[code].address, table.ctypes.data) for code, table in steps]
            step_array = np.array(addresses, np.int64)
            step_arrays.append(step_array)
            descriptor_entries += [step_array.size, step_array.ctypes.data]
        descriptor = np.array(descriptor_entries, np.int64)
        self.address = descriptor.ctypes.data
        self._keep_alive = memory, functions, phases, step_arrays, descriptor


def bind_call_table(
    call_table: CallTable, counter_address: int = 0, is_second_thread: bool = False
) -> Callable[[], None]:
    """Return a function that runs `call_table` in the calling thread, without the GIL.

    If two threads share the table, `counter_address` is the address of an int64, initially 0, in
    which they count finished calls, and `is_second_thread` is true for one of them. The caller must
    keep the table and the counter alive.
    """
    call_count, record_size = call_table.shape
    table_address = call_table.ctypes.data
    arguments = counter_address, int(is_second_thread), table_address, record_size, call_count
    return backend.bind_function(_load_driver(), arguments)


@cache
def _load_driver() -> LoadedFunction:
    code = build_driver()
    return backend.load_functions([code])[code]


@cache
def build_driver() -> FunctionCode:
    """Return the code of the driver, whose five arguments `bind_call_table` supplies."""
    builder = backend.create_builder()
    # The driver has the signature of a microkernel, but its parameters have other meanings.
    finished_counter = builder.memory
    is_threaded = builder.is_non_null(finished_counter)
    is_second_thread = builder.is_non_null(builder.table)
    call_table = builder.call
    record_size = builder.first_row
    call_count = builder.row_count

    def locate_call(index: Integer) -> Pointer:
        record_start = builder.multiply_integers(index, record_size)
        return builder.offset_pointer(call_table, record_start, element_type="int64")

    def emit_call(index: Integer) -> None:
        partner_offset = builder.load_integer(locate_call(index), CALL_PARTNER_OFFSET)
        index_offset = builder.select_integer(is_second_thread, partner_offset, 0)
        call = locate_call(builder.add_integers(index, index_offset))

        def run_call() -> None:
            _emit_program(builder, call)
            builder.emit_if(is_threaded, lambda: builder.increment_atomic(finished_counter))

        builder.emit_if(is_threaded, lambda: _emit_wait(builder, call, finished_counter))
        # A single thread stores 0, so that the table can run again.
        claimed_flag = builder.offset_pointer(call, CALL_CLAIMED, element_type="int64")
        was_claimed = builder.swap_atomic(claimed_flag, builder.select_integer(is_threaded, 1, 0))
        builder.emit_if(builder.compare_integers(was_claimed, "==", 0), run_call)

    builder.emit_loop(call_count, emit_call)
    return builder.finish_function()


def _emit_wait(builder: KernelBuilder, call: Pointer, finished_counter: Pointer) -> None:
    """Emit a spin loop that ends when the calls that `call` depends on have finished.

    The loop compares the int64 at `finished_counter` with the wait count of `call`.
    """

    def emit_poll() -> Condition:
        finished_count = builder.load_atomic(finished_counter)
        wait_count = builder.load_integer(call, CALL_WAIT_COUNT)
        must_wait = builder.compare_integers(finished_count, "<", wait_count)
        builder.emit_if(must_wait, builder.yield_thread)
        return must_wait

    builder.emit_do_while(emit_poll)


def _emit_program(builder: KernelBuilder, call: Pointer) -> None:
    """Emit, with `builder`, the code that runs the `StepProgram` of `call` on its rows."""
    descriptor = builder.load_pointer(call, CALL_PROGRAM)
    memory = builder.load_pointer(descriptor, _MEMORY)
    block_size = builder.load_integer(descriptor, _BLOCK_SIZE)
    start_row = builder.load_integer(call, CALL_START_ROW)
    stop_row = builder.load_integer(call, CALL_STOP_ROW)

    def emit_phase(phase: int, first_row: IntegerOperand, row_count: IntegerOperand) -> None:
        entry_count = builder.load_integer(descriptor, phase)
        step_array = builder.load_pointer(descriptor, phase + 1)

        def emit_step(entry: Integer) -> None:
            function = builder.load_pointer(step_array, entry)
            table = builder.load_pointer(step_array, entry, 1)
            builder.call_function(function, memory, table, call, first_row, row_count)

        has_steps = builder.compare_integers(entry_count, ">", 0)
        builder.emit_if(
            has_steps, lambda: builder.emit_loop(entry_count, emit_step, _ENTRIES_PER_STEP)
        )

    def emit_block(block_start: Integer) -> None:
        first_row = builder.add_integers(start_row, block_start)
        remaining_row_count = builder.subtract_integers(stop_row, first_row)
        emit_phase(_BLOCK_STEPS, first_row, emit_minimum(builder, block_size, remaining_row_count))

    emit_phase(_PROLOGUE, first_row=0, row_count=1)
    builder.emit_loop(builder.subtract_integers(stop_row, start_row), emit_block, step=block_size)
    emit_phase(_EPILOGUE, first_row=0, row_count=1)
