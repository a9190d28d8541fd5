"""Microkernels for sums of products on a single row. The lanes hold a vector's elements.

Each vector must be contiguous in memory. These microkernels load complete registers, so they read
past a vector's end.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import cycle, product

from ..backends import backend
from ..backends.protocol import FloatVector, FunctionCode, Integer, Pointer
from .calling_convention import locate_record

# The maximum number of registers of one result that `build_linear_combinations` accumulates
# together, to hide the latency of each multiply-add.
MAX_REGISTER_COUNT = 4

# The record of one inner product has one offset for each of these fields.
_A_FIELD, _B_FIELD, _BIAS_FIELD, _RESULT_FIELD = range(4)
_RECORD_SIZE = 4


@cache
def build_inner_products(lane_count: int, shares_b: bool) -> FunctionCode:
    """Return a microkernel for inner products bias + Σ a[k]·b[k], in tiles of `lane_count`.

    If `shares_b`, the products in a tile have the same vector b.
    Table: product count, vector length, and a record for each product.
    """
    builder = backend.create_builder(lane_count, optimize=True)
    header_size = 2
    length = builder.load_table_entry(1)
    # The tail is a vector's last register, which may be partly filled.
    tail_start = builder.mask_integer(builder.subtract_integers(length, 1), -lane_count)
    tail_mask = builder.mask_first_lanes(builder.subtract_integers(length, tail_start))

    def emit_tile(first_product: Integer) -> None:
        records = locate_record(builder, header_size, first_product, _RECORD_SIZE)

        def locate_field(field: int, product_count: int = lane_count) -> list[Pointer]:
            pointers = []
            for i in range(product_count):
                offset = builder.load_table_entry(_RECORD_SIZE * i + field, table=records)
                pointers.append(builder.offset_pointer(builder.memory, offset))
            return pointers

        a_vectors = locate_field(_A_FIELD)
        b_vectors = locate_field(_B_FIELD, 1 if shares_b else lane_count)

        def iter_factors(
            load_register: Callable[[Pointer], FloatVector],
        ) -> Iterator[tuple[FloatVector, FloatVector]]:
            # Each a is loaded just before its use, so that it does not occupy a register for long.
            b_values = [load_register(vector) for vector in b_vectors]
            return zip(map(load_register, a_vectors), cycle(b_values))

        def load_tail(vector: Pointer) -> FloatVector:
            values = builder.load_vector(builder.offset_pointer(vector, tail_start))
            return builder.select_lanes(tail_mask, values, 0.0)

        def emit_terms(k: Integer, *totals: FloatVector) -> list[FloatVector]:
            factors = iter_factors(
                lambda vector: builder.load_vector(builder.offset_pointer(vector, k))
            )
            terms = zip(factors, totals, strict=True)
            return [builder.multiply_add(a, b, total) for (a, b), total in terms]

        tail_products = [builder.multiply_floats(a, b) for a, b in iter_factors(load_tail)]
        totals = builder.emit_if(
            builder.compare_integers(tail_start, ">", 0),
            lambda: builder.emit_loop(tail_start, emit_terms, lane_count, tail_products),
            else_values=tail_products,
        )
        biases = builder.gather_vector(locate_field(_BIAS_FIELD))
        results = builder.add_floats(biases, builder.sum_lanes(totals))
        for lane, pointer in enumerate(locate_field(_RESULT_FIELD)):
            builder.store_lane(results, lane, pointer)

    builder.emit_loop(builder.load_table_entry(0), emit_tile, step=lane_count)
    return builder.finish_function()


@cache
def build_linear_combinations(lane_count: int, register_count: int, tile_size: int) -> FunctionCode:
    """Return a microkernel for linear combinations c·u + d·v + ... of vectors u, v, ...

    The `tile_size` combinations in a tile share their vectors. It computes each result in chunks of
    `register_count` registers of `lane_count` floats. It stores complete chunks, so it also writes
    past a result's end.

    Table: tile count; vector length; term count; and a record for each tile, with the offsets of
    its results, and then of each term's vector and coefficients.
    """
    builder = backend.create_builder(lane_count, optimize=True)
    header_size, entries_per_term = 3, 1 + tile_size
    chunk_size = register_count * lane_count
    register_starts = range(0, chunk_size, lane_count)
    length = builder.load_table_entry(1)
    term_entry_count = builder.multiply_integers(builder.load_table_entry(2), entries_per_term)

    def emit_tile(tile_index: Integer) -> None:
        record_size = builder.add_integers(term_entry_count, tile_size)
        record = locate_record(builder, header_size, tile_index, record_size)
        results = [
            builder.offset_pointer(builder.memory, builder.load_table_entry(i, table=record))
            for i in range(tile_size)
        ]

        def emit_chunk(chunk_start: Integer) -> None:
            chunk_memory = builder.offset_pointer(builder.memory, chunk_start)

            def emit_term(entry: Integer, *totals: FloatVector) -> Sequence[FloatVector]:
                vector_offset, *coefficient_offsets = [
                    builder.load_table_entry(entry, tile_size + i, table=record)
                    for i in range(entries_per_term)
                ]
                registers = [
                    builder.load_vector(builder.offset_pointer(chunk_memory, vector_offset, start))
                    for start in register_starts
                ]
                coefficients = [
                    builder.load_broadcast(builder.offset_pointer(builder.memory, offset))
                    for offset in coefficient_offsets
                ]
                terms = zip(product(coefficients, registers), totals, strict=True)
                return [builder.multiply_add(c, x, total) for (c, x), total in terms]

            zeros = [builder.make_constant(0.0)] * (tile_size * register_count)
            totals = builder.emit_loop(term_entry_count, emit_term, entries_per_term, zeros)
            destinations = product(results, register_starts)
            for (result, start), total in zip(destinations, totals, strict=True):
                builder.store_vector(total, builder.offset_pointer(result, chunk_start, start))

        builder.emit_loop(length, emit_chunk, step=chunk_size)

    builder.emit_loop(builder.load_table_entry(0), emit_tile)
    return builder.finish_function()
