"""Microkernels for `take` (a gather) and for its gradient (a scatter-add).

An index selects one vector of `width` elements from a lookup table. Each row has its own index,
so this is scalar code. The tape guarantees that every index is in range.
"""

from functools import cache

from ..backends import backend
from ..backends.protocol import FunctionCode, Integer, KernelBuilder, Pointer
from .calling_convention import is_first_block, locate_record


@cache
def build_gather() -> FunctionCode:
    """Return a microkernel that performs several lookups in one lookup table.

    Table: lookup count; width; 1 if the lookup table varies by row, or else 0; a record for each
    lookup, with the offsets of its index and its results; and the offsets of the lookup table's
    elements.
    """
    builder = backend.create_builder()
    header_size = 3
    lookup_count = builder.load_table_entry(0)
    width = builder.load_table_entry(1)
    source_row_stride = builder.load_table_entry(2)
    record_size = builder.add_integers(width, 1)
    element_offsets = locate_record(builder, header_size, lookup_count, record_size)

    def emit_lookup(lookup_index: Integer) -> None:
        record = locate_record(builder, header_size, lookup_index, record_size)

        def emit_row(row: Integer) -> None:
            row_memory = builder.offset_pointer(builder.memory, row)
            source_row = builder.multiply_integers(row, source_row_stride)
            source_memory = builder.offset_pointer(builder.memory, source_row)
            first_element = _load_first_element_index(builder, row_memory, record, width)

            def emit_element(k: Integer) -> None:
                source_offset = builder.load_table_entry(first_element, k, table=element_offsets)
                value = builder.load_vector(builder.offset_pointer(source_memory, source_offset))
                result_offset = builder.load_table_entry(k, 1, table=record)
                builder.store_vector(value, builder.offset_pointer(row_memory, result_offset))

            builder.emit_loop(width, emit_element)

        builder.emit_loop(builder.row_count, emit_row)

    builder.emit_loop(lookup_count, emit_lookup)
    return builder.finish_function()


@cache
def build_scatter_add(summed: bool) -> FunctionCode:
    """Return a microkernel that zeroes a lookup table and adds vectors to it, each at its index.

    If `summed`, all rows add to one lookup table. Otherwise each row has its own.
    Table: vector count; width; the results' first offset, total size and stride; and a record for
    each vector, with the offsets of its index and its elements.
    """
    builder = backend.create_builder()
    header_size = 5
    width = builder.load_table_entry(1)
    results = builder.offset_pointer(builder.memory, builder.load_table_entry(2))
    result_stride = builder.load_table_entry(4)

    def zero_results() -> None:
        builder.zero_floats(results, builder.load_table_entry(3))

    if summed:
        builder.emit_if(is_first_block(builder), zero_results)
    else:
        zero_results()

    def emit_vector(vector_index: Integer) -> None:
        record = locate_record(builder, header_size, vector_index, builder.add_integers(width, 1))

        def emit_row(row: Integer) -> None:
            row_memory = builder.offset_pointer(builder.memory, row)
            row_results = results if summed else builder.offset_pointer(results, row)
            first_element = _load_first_element_index(builder, row_memory, record, width)

            def emit_element(k: Integer) -> None:
                element_index = builder.add_integers(first_element, k)
                result_offset = builder.multiply_integers(element_index, result_stride)
                total_pointer = builder.offset_pointer(row_results, result_offset)
                source_offset = builder.load_table_entry(k, 1, table=record)
                value = builder.load_vector(builder.offset_pointer(row_memory, source_offset))
                total = builder.load_vector(total_pointer)
                builder.store_vector(builder.add_floats(total, value), total_pointer)

            builder.emit_loop(width, emit_element)

        builder.emit_loop(builder.row_count, emit_row)

    builder.emit_loop(builder.load_table_entry(0), emit_vector)
    return builder.finish_function()


def _load_first_element_index(
    builder: KernelBuilder, row_memory: Pointer, record: Pointer, width: Integer
) -> Integer:
    """Return index × `width`, the position in the lookup table of the selected vector.

    The index is loaded from `row_memory`, at the offset in the first entry of `record`.
    """
    index_offset = builder.load_table_entry(0, table=record)
    index = builder.load_float_as_integer(builder.offset_pointer(row_memory, index_offset))
    return builder.multiply_integers(index, width)
