"""Microkernels for sums of products over a block of rows. Each lane holds one row."""

import math
from collections.abc import Sequence
from functools import cache

from ..backends import backend
from ..backends.protocol import FloatVector, FunctionCode, Integer, IntegerOperand, Pointer
from .calling_convention import is_first_block, locate_record

# `build_inner_products` interleaves this many sums, to hide the latency of each multiply-add.
INTERLEAVED_SUM_COUNT = 2


@cache
def build_matmul(lane_count: int, tile_size: int, bias_varies: bool) -> FunctionCode:
    """Return a microkernel for `outputs = biases + weights × inputs`, with shared weights.

    It computes `tile_size` outputs for `lane_count` rows at a time, so that each loaded input is
    reused for all outputs of a tile. `bias_varies` indicates whether the biases vary by row.
    Table: output count; input count; the offset of the weights, which are packed in the order in
    which they are read; each input's offset; and the offsets of each output's bias and result.
    """
    builder = backend.create_builder(lane_count, optimize=True)
    header_size, entries_per_output = 3, 2
    output_count = builder.load_table_entry(0)
    input_count = builder.load_table_entry(1)
    weights = builder.offset_pointer(builder.memory, builder.load_table_entry(2))

    def emit_rows(row: Integer) -> None:
        row_memory = builder.offset_pointer(builder.memory, row)

        def emit_tile(first_output: Integer) -> None:
            first_weight = builder.multiply_integers(first_output, input_count)
            tile_weights = builder.offset_pointer(weights, first_weight)
            first_entry = builder.multiply_integers(first_output, entries_per_output)
            tile_table = builder.offset_pointer(
                builder.table, header_size, input_count, first_entry, element_type="int32"
            )

            def load_bias(output: int) -> FloatVector:
                offset = builder.load_table_entry(entries_per_output * output, table=tile_table)
                if bias_varies:
                    return builder.load_vector(builder.offset_pointer(row_memory, offset))
                return builder.load_broadcast(builder.offset_pointer(builder.memory, offset))

            def emit_term(input_index: Integer, *totals: FloatVector) -> list[FloatVector]:
                input_offset = builder.load_table_entry(input_index, header_size)
                x = builder.load_vector(builder.offset_pointer(row_memory, input_offset))
                weight_index = builder.multiply_integers(input_index, tile_size)
                next_totals = []
                for output, total in enumerate(totals):
                    weight_pointer = builder.offset_pointer(tile_weights, weight_index, output)
                    w = builder.load_broadcast(weight_pointer)
                    next_totals.append(builder.multiply_add(w, x, total))
                return next_totals

            biases = [load_bias(output) for output in range(tile_size)]
            totals = builder.emit_loop(input_count, emit_term, initial_values=biases)
            for output, total in enumerate(totals):
                offset = builder.load_table_entry(entries_per_output * output + 1, table=tile_table)
                builder.store_vector(total, builder.offset_pointer(row_memory, offset))

        builder.emit_loop(output_count, emit_tile, step=tile_size)

    builder.emit_loop(builder.row_count, emit_rows, step=lane_count)
    return builder.finish_function()


@cache
def build_inner_products(lane_count: int) -> FunctionCode:
    """Return a microkernel for sums of products whose factors all vary by row, as in attention.

    It processes `lane_count` rows at a time.
    Table: sum count; term count; and a record for each sum, with the offsets of its result and of
    each term's two factors.
    """
    builder = backend.create_builder(lane_count, optimize=True)
    header_size, factors_per_term = 2, 2
    factor_count = builder.multiply_integers(builder.load_table_entry(1), factors_per_term)
    record_size = builder.add_integers(factor_count, 1)

    def emit_rows(row: Integer) -> None:
        row_memory = builder.offset_pointer(builder.memory, row)

        def locate_operand(record: Pointer, *entry: IntegerOperand) -> Pointer:
            offset = builder.load_table_entry(*entry, table=record)
            return builder.offset_pointer(row_memory, offset)

        def emit_sums(first_sum: Integer) -> None:
            records = [
                locate_record(builder, header_size, builder.add_integers(first_sum, i), record_size)
                for i in range(INTERLEAVED_SUM_COUNT)
            ]

            def emit_term(entry: Integer, *totals: FloatVector) -> list[FloatVector]:
                next_totals = []
                for record, total in zip(records, totals, strict=True):
                    x = builder.load_vector(locate_operand(record, entry, 1))
                    y = builder.load_vector(locate_operand(record, entry, 2))
                    next_totals.append(builder.multiply_add(x, y, total))
                return next_totals

            zeros = [builder.make_constant(0.0)] * INTERLEAVED_SUM_COUNT
            totals = builder.emit_loop(factor_count, emit_term, factors_per_term, zeros)
            for record, total in zip(records, totals, strict=True):
                builder.store_vector(total, locate_operand(record, 0))

        builder.emit_loop(builder.load_table_entry(0), emit_sums, step=INTERLEAVED_SUM_COUNT)

    builder.emit_loop(builder.row_count, emit_rows, step=lane_count)
    return builder.finish_function()


@cache
def build_zero_unused_lanes(lane_count: int) -> FunctionCode:
    """Return a microkernel that zeroes the lanes after the last row, in vectors of `lane_count`.

    Those lanes then add nothing to a reduction.

    Table: operand count, and each operand's offset.
    """
    builder = backend.create_builder(lane_count)
    header_size = 1
    tail_row_count = builder.mask_integer(builder.row_count, lane_count - 1)

    def emit_tail() -> None:
        used_lanes = builder.mask_first_lanes(tail_row_count)
        first_tail_row = builder.subtract_integers(builder.row_count, tail_row_count)
        tail_memory = builder.offset_pointer(builder.memory, first_tail_row)

        def emit_operand(index: Integer) -> None:
            offset = builder.load_table_entry(index, header_size)
            pointer = builder.offset_pointer(tail_memory, offset)
            values = builder.select_lanes(used_lanes, builder.load_vector(pointer), 0.0)
            builder.store_vector(values, pointer)

        builder.emit_loop(builder.load_table_entry(0), emit_operand)

    builder.emit_if(builder.compare_integers(tail_row_count, "!=", 0), emit_tail)
    return builder.finish_function()


def get_padded_tile_size(lane_count: int, height: int, width: int) -> int:
    """Return the tile size `height * width`, rounded up to a multiple of `lane_count`."""
    return math.ceil(height * width / lane_count) * lane_count


@cache
def build_outer_product_sums(
    lane_count: int, height: int, width: int, has_several_terms: bool
) -> FunctionCode:
    """Return a microkernel that sums a[i]·b[j] over the rows, as for a weight gradient.

    It processes `lane_count` rows at a time, in tiles of `height` a's by `width` b's.
    If `has_several_terms`, each row adds several such products to each sum, as for a weight that
    is used at several positions of a sequence.
    Table: tile count; the offset of the sums; term count; and a record for each tile, with the
    offsets of each term's a's and b's.
    """
    builder = backend.create_builder(lane_count, optimize=True)
    header_size, factors_per_term = 3, height + width
    padded_tile_size = get_padded_tile_size(lane_count, height, width)
    zero = builder.make_constant(0.0)
    starts_at_zero = is_first_block(builder)
    record_size: IntegerOperand = factors_per_term
    if has_several_terms:
        record_size = builder.multiply_integers(builder.load_table_entry(2), factors_per_term)

    def emit_tile(tile_index: Integer) -> None:
        record = locate_record(builder, header_size, tile_index, record_size)

        def emit_term(entry: IntegerOperand, *totals: FloatVector) -> Sequence[FloatVector]:
            factors = []
            for i in range(factors_per_term):
                offset = builder.load_table_entry(entry, i, table=record)
                factors.append(builder.offset_pointer(builder.memory, offset))

            def emit_rows(row: Integer, *totals: FloatVector) -> list[FloatVector]:
                def load_factor(factor: Pointer) -> FloatVector:
                    return builder.load_vector(builder.offset_pointer(factor, row))

                b_values = [load_factor(factor) for factor in factors[height:]]
                next_totals = []
                for i in range(height):
                    a = load_factor(factors[i])
                    for j, b in enumerate(b_values):
                        next_totals.append(builder.multiply_add(a, b, totals[i * width + j]))
                return next_totals

            return builder.emit_loop(builder.row_count, emit_rows, lane_count, totals)

        zeros = [zero] * (height * width)
        if has_several_terms:
            totals = builder.emit_loop(record_size, emit_term, factors_per_term, zeros)
        else:
            totals = emit_term(0, *zeros)
        store_tile(tile_index, [*totals] + [zero] * (padded_tile_size - len(totals)))

    def store_tile(tile_index: Integer, totals: Sequence[FloatVector]) -> None:
        """Add the sum of the lanes of each of `totals` to the stored sums of tile `tile_index`."""
        sums_offset = builder.load_table_entry(1)
        tile_start = builder.multiply_integers(tile_index, padded_tile_size)
        tile_sums = builder.offset_pointer(builder.memory, sums_offset, tile_start)
        for start in range(0, padded_tile_size, lane_count):
            pointer = builder.offset_pointer(tile_sums, start)
            earlier_sums = builder.select_vector(starts_at_zero, zero, builder.load_vector(pointer))
            block_sums = builder.sum_lanes(totals[start : start + lane_count])
            builder.store_vector(builder.add_floats(earlier_sums, block_sums), pointer)

    builder.emit_loop(builder.load_table_entry(0), emit_tile)
    return builder.finish_function()
