"""The parameters that every microkernel takes, and the layout of a call record.

memory     The kernel's working memory, of float64s. An "offset" is an index into it.
table      The step's own int32s: its sizes and offsets.
call       The call record, which locates the caller's arrays.
first_row  The index of the current block's first row.
row_count  The number of rows in the current block.

A result that varies by row is stored contiguously for all the rows of a block, so that one vector
instruction performs the same scalar operation for several rows.
"""

from ..backends.protocol import Condition, Integer, IntegerOperand, KernelBuilder, Pointer

# A call record is an array of int64s that describes one call of a kernel. These are its indices.
CALL_PROGRAM = 0  # the address of the `StepProgram` to run
CALL_START_ROW = 1
CALL_STOP_ROW = 2
CALL_ROW_ORDER = 3  # 0, or the address of the row indices that the start and stop rows refer to
CALL_WAIT_COUNT = 4  # the number of calls in the call table that must finish before this one starts
# The second thread tries the call at this relative index instead of this one, so that each thread
# stays with its own shard and its own cache.
CALL_PARTNER_OFFSET = 5
CALL_CLAIMED = 6  # nonzero once a thread has started the call
CALL_ARRAYS = 7  # from this index on, the address of each input and output array


def load_array_pointer(builder: KernelBuilder) -> Pointer:
    """Emit a load with `builder`, and return the address of one of the caller's arrays.

    The index of that array is the first entry of the table.
    """
    return builder.load_pointer(builder.call, CALL_ARRAYS, builder.load_table_entry(0))


def locate_record(
    builder: KernelBuilder, header_size: int, index: Integer, record_size: IntegerOperand
) -> Pointer:
    """Return the address of record `index` in the table of the function in `builder`.

    The table has `header_size` entries, followed by records of `record_size` entries each.
    """
    record_start = builder.multiply_integers(index, record_size)
    return builder.offset_pointer(builder.table, header_size, record_start, element_type="int32")


def is_first_block(builder: KernelBuilder) -> Condition:
    """Emit a test with `builder`, and return whether the current block is the call's first.

    Sums over rows start at 0 in the first block.
    """
    start_row = builder.load_integer(builder.call, CALL_START_ROW)
    return builder.compare_integers(builder.first_row, "==", start_row)


def emit_minimum(builder: KernelBuilder, a: Integer, b: Integer) -> Integer:
    """Emit `min(a, b)` with `builder`, and return the result."""
    return builder.select_integer(builder.compare_integers(a, "<", b), a, b)
