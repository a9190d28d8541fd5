"""Microkernels that run a sequence of scalar instructions: a loop's body, or straight-line code.

The table of a loop has the number of remaining entries, and then `column_count` offsets for each
iteration: one for each load and store in the body.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..backends import backend
from ..backends.protocol import (
    FloatVector,
    FunctionCode,
    Integer,
    IntegerOperand,
    KernelBuilder,
    LaneMask,
    Pointer,
)
from .scalar_math import POLYNOMIAL_OPS, emit_operation

# The ops of a loop body other than the graph's own.
LOAD = "load"
LOAD_BROADCAST = "load broadcast"  # of an operand that is the same for all rows
LOAD_CARRIED = "load carried"  # of a result of the previous iteration, which stays in a register
STORE = "store"
_LOAD_OPS = frozenset({LOAD, LOAD_BROADCAST, LOAD_CARRIED})

_MAX_CACHED_BODIES = 256
_MAX_HOISTED_COLUMNS = 12  # the pointers of more columns would not fit in the registers
_TABLE_HEADER_SIZE = 1


class BodyInstruction(NamedTuple):
    """One instruction of a loop body."""

    op: str
    # Indices of earlier instructions in the body; for LOAD_CARRIED, in the previous iteration.
    operand_indices: tuple[int, ...]
    column: int = 0  # for a load or a store, the column of the table that has its offset


@lru_cache(maxsize=_MAX_CACHED_BODIES)
def build_straight_line(
    body: tuple[BodyInstruction, ...], offsets: tuple[int, ...]
) -> FunctionCode:
    """Return a scalar microkernel that runs `body` once.

    It has no table: `offsets` has the memory offset for each column.
    """
    builder = backend.create_builder()

    def emit_load(load: BodyInstruction) -> FloatVector:
        return builder.load_vector(builder.offset_pointer(builder.memory, offsets[load.column]))

    def emit_store(value: FloatVector, column: int) -> None:
        builder.store_vector(value, builder.offset_pointer(builder.memory, offsets[column]))

    _emit_body(builder, body, emit_load, emit_store, in_loop=False)
    return builder.finish_function()


@lru_cache(maxsize=_MAX_CACHED_BODIES)
def build_scalar_loop(body: tuple[BodyInstruction, ...], column_count: int) -> FunctionCode:
    """Return a microkernel that runs `body` in a scalar loop.

    Each iteration has `column_count` offsets in the table, and may depend on earlier iterations.
    """
    builder = backend.create_builder()
    carried_loads = [instruction for instruction in body if instruction.op == LOAD_CARRIED]

    def emit_iteration(entry: Integer, *carried_values: FloatVector) -> list[FloatVector]:
        carried_by_load = dict(zip(carried_loads, carried_values, strict=True))

        def emit_load(load: BodyInstruction) -> FloatVector:
            if load.op == LOAD_CARRIED:
                return carried_by_load[load]
            return builder.load_vector(_locate_column(builder, entry, load.column))

        def emit_store(value: FloatVector, column: int) -> None:
            builder.store_vector(value, _locate_column(builder, entry, column))

        results = _emit_body(builder, body, emit_load, emit_store, in_loop=True)
        return [results[load.operand_indices[0]] for load in carried_loads]

    entry_count = builder.load_table_entry(0)
    initial_values = [
        builder.load_vector(_locate_column(builder, 0, load.column)) for load in carried_loads
    ]
    builder.emit_loop(entry_count, emit_iteration, column_count, initial_values)
    return builder.finish_function()


@lru_cache(maxsize=_MAX_CACHED_BODIES)
def build_vectorized_loop(
    lane_count: int, body: tuple[BodyInstruction, ...], column_count: int
) -> FunctionCode:
    """Return a microkernel that runs `lane_count` iterations of `body` at a time, one per lane.

    Each iteration has `column_count` offsets in the table. The iterations must be independent, and
    their number must be a multiple of `lane_count`.
    """
    builder = backend.create_builder(lane_count)

    def emit_iterations(entry: Integer) -> None:
        def locate_lane(lane: int, column: int) -> Pointer:
            return _locate_column(builder, entry, lane * column_count + column)

        def emit_load(load: BodyInstruction) -> FloatVector:
            pointers = [locate_lane(lane, load.column) for lane in range(lane_count)]
            return builder.gather_vector(pointers)

        def emit_store(value: FloatVector, column: int) -> None:
            for lane in range(lane_count):
                builder.store_lane(value, lane, locate_lane(lane, column))

        _emit_body(builder, body, emit_load, emit_store, in_loop=True)

    builder.emit_loop(builder.load_table_entry(0), emit_iterations, lane_count * column_count)
    return builder.finish_function()


@lru_cache(maxsize=_MAX_CACHED_BODIES)
def build_row_loop(
    lane_count: int, body: tuple[BodyInstruction, ...], column_count: int
) -> FunctionCode:
    """Return a microkernel that runs each iteration of `body` for a block of rows.

    It processes `lane_count` rows at a time, one per lane. Each iteration has `column_count`
    offsets in the table.
    """
    has_polynomial = any(instruction.op in POLYNOMIAL_OPS for instruction in body)
    builder = backend.create_builder(lane_count, optimize=has_polynomial)

    def emit_iteration(entry: Integer) -> None:
        # Pointers and broadcasts do not depend on the row, so they are hoisted out of the loop
        # over rows if they fit in the registers.
        pointers: dict[int, Pointer] = {}
        broadcasts: dict[int, FloatVector] = {}
        if column_count <= _MAX_HOISTED_COLUMNS:
            for op, _, column in body:
                if op == LOAD_BROADCAST:
                    pointer = _locate_column(builder, entry, column)
                    broadcasts[column] = builder.load_broadcast(pointer)
                elif op in (LOAD, STORE):
                    pointers[column] = _locate_column(builder, entry, column)

        def get_pointer(column: int) -> Pointer:
            return (
                pointers[column] if column in pointers else _locate_column(builder, entry, column)
            )

        def emit_rows(row: Integer) -> None:
            def emit_load(load: BodyInstruction) -> FloatVector:
                if load.op == LOAD:
                    return builder.load_vector(
                        builder.offset_pointer(get_pointer(load.column), row)
                    )
                if load.column in broadcasts:
                    return broadcasts[load.column]
                return builder.load_broadcast(get_pointer(load.column))

            def emit_store(value: FloatVector, column: int) -> None:
                builder.store_vector(value, builder.offset_pointer(get_pointer(column), row))

            _emit_body(builder, body, emit_load, emit_store, in_loop=True)

        builder.emit_loop(builder.row_count, emit_rows, step=lane_count)

    builder.emit_loop(builder.load_table_entry(0), emit_iteration, step=column_count)
    return builder.finish_function()


def _locate_column(builder: KernelBuilder, entry: IntegerOperand, column: int) -> Pointer:
    """Return the address for `column`, in the iteration whose offsets start at index `entry`."""
    offset = builder.load_table_entry(entry, _TABLE_HEADER_SIZE + column)
    return builder.offset_pointer(builder.memory, offset)


def _emit_body(
    builder: KernelBuilder,
    body: Sequence[BodyInstruction],
    emit_load: Callable[[BodyInstruction], FloatVector],
    emit_store: Callable[[FloatVector, int], None],
    in_loop: bool,
) -> list[FloatVector]:
    """Emit `body` with `builder`, and return the result of each instruction.

    `emit_load` and `emit_store` emit the loads and stores. `in_loop` is passed to `emit_operation`.
    """
    results: list[FloatVector] = []
    comparison_masks: dict[FloatVector, LaneMask] = {}
    for instruction in body:
        op, operand_indices, column = instruction
        if op in _LOAD_OPS:
            result = emit_load(instruction)
        elif op == STORE:
            result = results[operand_indices[0]]
            emit_store(result, column)
        else:
            operands = [results[index] for index in operand_indices]
            result = emit_operation(builder, op, operands, comparison_masks, in_loop)
        results.append(result)
    return results
