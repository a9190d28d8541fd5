"""Tracing of `take(table, i)`, whose index may differ on each call."""

import operator
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ...inputs import as_float
from ...lookup import get_item
from ...operation import PRIMITIVES, NaryValue, Reduction, get_data
from ...ops import ADD, WHERE
from ...value import Scalar, Value
from ...vectors import Vector, make_vector
from ..errors import get_current_source_line, is_internal_frame
from ..ir.instructions import GATHER
from ..ir.tape import STOP_GRADIENT, Tape, get_creation_index
from .context import TraceContext, TracedTable
from .tracers import ACTIVE_TRACE_CONTEXT, Tracer, get_trace_context

# `grad` inside a trace follows an edge to every row of the table, for each scalar taken.
MAX_TABLE_EDGE_COUNT = 100_000

_ARRAY_TYPES = (np.ndarray, Vector)
# Integer types below 64 bits are excluded, because they overflow eagerly and floats do not.
_CELL_TYPES = (Value, float, np.float32, int, np.int64)


def _select_cell(operands: Sequence[Scalar]) -> Scalar:
    """Return the selected cell, for `operands` that are a row index and then a table column."""
    return operands[1 + int(get_data(operands[0]))]


def _compute_take_partials(operands: Sequence[Scalar]) -> list[Any]:
    """Return the partial derivative of `take` with respect to each of `operands`.

    It is None for the row index, and for each cell a flag that is true if its row is selected.
    """
    context = get_trace_context()
    context.table_edge_count += len(operands)
    if context.table_edge_count > MAX_TABLE_EDGE_COUNT:
        context.fall_back(
            f"differentiates take through more than {MAX_TABLE_EDGE_COUNT:,} table cells: "
            "call backward() on the result, or sum the lookups with vmap"
        )
    row_index = operands[0]
    return [None, *[row_index == row for row in range(len(operands) - 1)]]


_TAKE = Reduction("take", _select_cell, _compute_take_partials, branches=True)


class _GatheredValue(NaryValue):
    """The node for a `Value` that `take` returned, which `grad` inside the trace can differentiate.

    Its operands are the row index and one column of the table. They are built on demand, so that a
    lookup costs nothing for the other rows.
    """

    __slots__ = ("row_index", "cells", "column")

    def __init__(
        self, result: float, row_index: Value, cells: Sequence[Scalar], column: slice
    ) -> None:
        super().__init__(_TAKE, result, (), ())
        self.row_index = row_index
        self.cells = cells
        self.column = column

    def operands(self) -> tuple[Scalar, ...]:
        return self.row_index, *self.cells[self.column]

    def __hash__(self) -> int:
        # An eager call has the table's own `Value`, whose hash differs from this node's.
        if get_trace_context() and not is_internal_frame(sys._getframe(1)):
            get_trace_context().fall_back(
                "uses a Value that take returned as a key in a dict or a set: use the index"
            )
        return id(self) >> 4  # the low bits of an address are 0


def trace_lookup(context: TraceContext, table: Any, index: Scalar) -> Any:
    """Record `take(table, index)` in `context`, and return the item with a node for each scalar.

    Raise `IndexError` or `ValueError` for an invalid index, as an eager call does.
    """
    if not isinstance(index, Value):
        return get_item(table, as_float(index))
    try:
        eager_item = get_item(table, get_data(index))
    except IndexError, ValueError:
        context.invalid_index_line = context.invalid_index_line or get_current_source_line()
        raise
    if not context.may_branch:
        context.reject("calls take, whose index needs a bounds check", "compile with jit or vmap")

    tape = context.tape
    row_count = len(table)
    traced_table = _trace_table(context, table)
    detached_index = tape.add(STOP_GRADIENT, (context.get_instruction(index),))
    row_instruction, is_valid = _add_bounds_check(tape, detached_index, row_count)
    # Machine code cannot raise. An invalid index fails this guard, and the call reruns in Python.
    context.guards[is_valid] = True
    row_index = Tracer(int(get_data(index)) % row_count)
    context.instruction_indices[row_index.creation_index] = row_instruction

    nodes = _gather_row(context, traced_table, row_index, len(traced_table.cells) // row_count)
    return _unflatten_item(eager_item, iter(nodes))


def _add_bounds_check(tape: Tape, index: int, row_count: int) -> tuple[int, int]:
    """Add instructions to `tape` that normalize `index` and check it against `row_count`.

    Return two instructions: the non-negative row index, which is 0 if `index` is invalid, and the
    flag that indicates whether `index` is valid.
    """
    zero = tape.add_constant(0.0)
    limit = tape.add_constant(float(row_count))
    rounded_index = tape.add(PRIMITIVES["round"], (index,))
    is_negative = tape.add("lt", (index, zero))
    row_index = tape.add(WHERE, (is_negative, tape.add(ADD, (index, limit)), index))
    is_valid = tape.add("eq", (rounded_index, index))
    for bound_check in (tape.add("ge", (row_index, zero)), tape.add("lt", (row_index, limit))):
        is_valid = tape.add(WHERE, (bound_check, is_valid, zero))
    return tape.add(WHERE, (is_valid, row_index, zero)), is_valid


def _gather_row(
    context: TraceContext, table: TracedTable, row_index: Tracer, row_length: int
) -> list[Value]:
    """Record a GATHER of row `row_index` of `table`, and return its `row_length` cells as nodes."""
    if not row_length:
        return []
    offset = int(get_data(row_index)) * row_length
    row_data = [float(get_data(cell)) for cell in table.cells[offset : offset + row_length]]
    nodes: list[Value]
    if table.is_eager_float:
        nodes = list(map(Tracer, row_data))
    else:
        token = ACTIVE_TRACE_CONTEXT.set(None)  # the nodes must not be recorded one by one
        try:
            nodes = [
                _GatheredValue(cell_data, row_index, table.cells, slice(column, None, row_length))
                for column, cell_data in enumerate(row_data)
            ]
        finally:
            ACTIVE_TRACE_CONTEXT.reset(token)
        context.gathered_value_indices.update(map(get_creation_index, nodes))
    args = (context.get_instruction(row_index), table.vector_index)
    context.bind_nodes(nodes, context.tape.add_multi_result(GATHER, args, row_length))
    return nodes


def _trace_table(context: TraceContext, table: Any) -> TracedTable:
    """Write `table` to the tape of `context`, and return its `TracedTable`.

    The cached entry is reused if the contents of `table` have not changed.

    Raise `FallbackError` if compiled code cannot represent the table.
    """
    cached_table = context.tables.get(id(table))
    is_numeric_array = type(table) in _ARRAY_TYPES and table.dtype != object
    raw_bytes = table.tobytes() if is_numeric_array else b""
    if cached_table and raw_bytes and raw_bytes == cached_table.raw_bytes:
        return cached_table
    cells = _flatten_table(context, table)
    has_cached_size = cached_table and len(cells) == len(cached_table.cells)
    if (
        cached_table
        and has_cached_size
        and all(map(operator.is_, cells, cached_table.cells, strict=True))
    ):
        return cached_table

    has_numeric_cells = all(
        issubclass(cell_type, _CELL_TYPES) and cell_type is not bool
        for cell_type in set(map(type, cells))
    )
    if not (has_numeric_cells and (_is_sequence(table) or type(table) is range)):
        context.fall_back(
            "takes from a table that is not a builtin list, tuple or array of floats, ints, "
            "Values or rows of them"
        )
    traced_table = TracedTable(table, raw_bytes, cells, *context.get_vector(cells))
    context.tables[id(table)] = traced_table
    return traced_table


def _flatten_table(context: TraceContext, table: Any) -> list[Any]:
    """Return the cells of `table` in row-major order. Raise `FallbackError` for ragged rows."""
    cells = list(table.flat if type(table) in _ARRAY_TYPES else table)
    while cells and _is_sequence(cells[0]) and len(set(map(type, cells))) == 1:
        if len(set(map(len, cells))) > 1:
            context.fall_back("takes from a table whose rows differ in length: pad them")
        cells = list(chain.from_iterable(cells))
    return cells


def _is_sequence(item: Any) -> bool:
    """Return whether `item` is a list, a tuple or an array, excluding subclasses and 0-d arrays."""
    return type(item) in (list, tuple) or (type(item) in _ARRAY_TYPES and item.ndim > 0)


def _unflatten_item(template: Any, nodes: Iterator[Value]) -> Any:
    """Return a copy of `template` in which each scalar is replaced by the next of `nodes`."""
    if isinstance(template, np.ndarray):
        return make_vector([next(nodes) for _ in range(template.size)]).reshape(template.shape)
    if _is_sequence(template):
        return type(template)([_unflatten_item(element, nodes) for element in template])
    return next(nodes)
