"""Microkernels that copy data within working memory, and to and from the caller's arrays."""

from functools import cache

from ..backends import backend
from ..backends.protocol import ElementType, FunctionCode, Integer, Pointer
from .calling_convention import CALL_ROW_ORDER, emit_minimum, is_first_block, load_array_pointer

# The dtypes that a per-row input may have, so that a large data set needs no float64 copy.
ELEMENT_TYPES = ("float64", "float32", "uint8")


@cache
def build_copy(into_memory: bool, per_row: bool) -> FunctionCode:
    """Return a microkernel that copies consecutive floats between an array and working memory.

    The destination is memory if `into_memory`, and otherwise the array. If `per_row`, it copies one
    float for each row of the block.

    Table: array index, offset, and the number of floats unless `per_row`.
    """
    builder = backend.create_builder()
    array = builder.offset_pointer(load_array_pointer(builder), builder.first_row)
    memory = builder.offset_pointer(builder.memory, builder.load_table_entry(1))
    count = builder.row_count if per_row else builder.load_table_entry(2)
    if into_memory:
        builder.copy_floats(memory, array, count)
    else:
        builder.copy_floats(array, memory, count)
    return builder.finish_function()


@cache
def build_pack() -> FunctionCode:
    """Return a microkernel that copies scattered floats to consecutive offsets.

    Table: destination offset, count, and each source offset.
    """
    builder = backend.create_builder()
    header_size = 2
    destination = builder.offset_pointer(builder.memory, builder.load_table_entry(0))
    count = builder.load_table_entry(1)

    def emit_element(index: Integer) -> None:
        source_offset = builder.load_table_entry(header_size, index)
        value = builder.load_vector(builder.offset_pointer(builder.memory, source_offset))
        builder.store_vector(value, builder.offset_pointer(destination, index))

    builder.emit_loop(count, emit_element)
    return builder.finish_function()


@cache
def build_transpose(lane_count: int, batched: bool, element_type: ElementType) -> FunctionCode:
    """Return a microkernel that transposes a block of a row-major array into working memory.

    It reads `lane_count` rows of `element_type` at a time, and stores each column contiguously. If
    `batched`, the rows are selected through the call's row order.

    Table: array index, column count, offset of the first column, stride between columns.
    """
    builder = backend.create_builder(lane_count)
    array = load_array_pointer(builder)
    column_count = builder.load_table_entry(1)
    column_stride = builder.load_table_entry(3)
    last_row = builder.subtract_integers(builder.row_count, 1)

    def locate_row(row: Integer) -> Pointer:
        # The unused lanes of the last vector repeat the last row.
        array_row = builder.add_integers(builder.first_row, emit_minimum(builder, row, last_row))
        if batched:
            row_order = builder.load_pointer(builder.call, CALL_ROW_ORDER)
            array_row = builder.load_integer(row_order, array_row)
        row_start = builder.multiply_integers(array_row, column_count)
        return builder.offset_pointer(array, row_start, element_type=element_type)

    def emit_rows(row: Integer) -> None:
        sources = [locate_row(builder.add_integers(row, lane)) for lane in range(lane_count)]
        destination = builder.offset_pointer(builder.memory, builder.load_table_entry(2), row)

        def emit_column(column: Integer) -> None:
            pointers = (
                builder.offset_pointer(source, column, element_type=element_type)
                for source in sources
            )
            values = builder.gather_vector(pointers, element_type)
            column_start = builder.multiply_integers(column, column_stride)
            builder.store_vector(values, builder.offset_pointer(destination, column_start))

        builder.emit_loop(column_count, emit_column)

    builder.emit_loop(builder.row_count, emit_rows, step=lane_count)
    return builder.finish_function()


@cache
def build_write_outputs(add_second_shard: bool) -> FunctionCode:
    """Return a microkernel that copies each row's results to a row-major array.

    If `add_second_shard`, it adds the corresponding result in the second shard's memory to each.
    Table: array index, result count, offset of the second shard's memory, start index in the array,
    and each result's offset.
    """
    builder = backend.create_builder(optimize=True)
    header_size = 4
    array = builder.offset_pointer(load_array_pointer(builder), builder.load_table_entry(3))
    result_count = builder.load_table_entry(1)
    second_shard_offset = builder.load_table_entry(2)

    def emit_row(row: Integer) -> None:
        row_memory = builder.offset_pointer(builder.memory, row)
        array_row = builder.add_integers(builder.first_row, row)
        row_start = builder.multiply_integers(array_row, result_count)
        destination = builder.offset_pointer(array, row_start)

        def emit_result(index: Integer) -> None:
            offset = builder.load_table_entry(header_size, index)
            source = builder.offset_pointer(row_memory, offset)
            value = builder.load_vector(source)
            if add_second_shard:
                second_value = builder.load_vector(
                    builder.offset_pointer(source, second_shard_offset)
                )
                value = builder.add_floats(value, second_value)
            builder.store_vector(value, builder.offset_pointer(destination, index))

        builder.emit_loop(result_count, emit_result)

    builder.emit_loop(builder.row_count, emit_row)
    return builder.finish_function()


@cache
def build_accumulate_row() -> FunctionCode:
    """Return a microkernel that adds one row's results to an array.

    The first row of a call overwrites the array instead.
    Table: array index, the number of remaining entries, and for each segment of consecutive results
    its start index in the array, its offset and its length.
    """
    builder = backend.create_builder(optimize=True)
    header_size, entries_per_segment = 2, 3
    array = load_array_pointer(builder)
    is_first_row = is_first_block(builder)

    def emit_segment(entry: Integer) -> None:
        destination = builder.offset_pointer(array, builder.load_table_entry(entry, header_size))
        source_offset = builder.load_table_entry(entry, header_size + 1)
        source = builder.offset_pointer(builder.memory, source_offset)
        length = builder.load_table_entry(entry, header_size + 2)

        def emit_addition(index: Integer) -> None:
            total_pointer = builder.offset_pointer(destination, index)
            total = builder.load_vector(total_pointer)
            value = builder.load_vector(builder.offset_pointer(source, index))
            builder.store_vector(builder.add_floats(total, value), total_pointer)

        builder.emit_if(is_first_row, lambda: builder.copy_floats(destination, source, length))
        is_later_row = builder.negate_condition(is_first_row)
        builder.emit_if(is_later_row, lambda: builder.emit_loop(length, emit_addition))

    builder.emit_loop(builder.load_table_entry(1), emit_segment, step=entries_per_segment)
    return builder.finish_function()
