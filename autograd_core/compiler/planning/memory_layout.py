"""The assignment of an offset in working memory to every stored result."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ..ir.instructions import INNER_PRODUCT, LINEAR_COMBINATION
from ..microkernels.vector_matmul import MAX_REGISTER_COUNT
from .cost_model import MIN_COST_TO_SHARD, estimate_row_cost
from .loop_bodies import LoopBody, build_loop_body
from .loop_rerolling import RerolledLoop
from .schedule import InstructionGroup, Schedule, ScheduledStep
from .tables import IndexArray, round_up

FLOAT_BYTES = 8
CACHE_LINE_FLOATS = 8
MAX_MEMORY_SIZE = 2**31 - 1  # floats, since an offset in a table is an int32

MAX_BLOCK_BYTES = 2**20  # so that a block's results stay in the cache
MAX_BLOCK_SIZE = 128  # rows
# A graph that stores fewer results for each row than this may have a larger block.
SMALL_GRAPH_RESULT_COUNT = 32
MAX_SMALL_GRAPH_BLOCK_SIZE = 256


class MemoryLayout:
    """The offsets of the results of `schedule`, for calls of about `expected_row_count` rows.

    Planning allocates more memory for packed operands and for reductions, so `size` is final only
    after planning.

    Attributes:
        offsets: The offset of each instruction's result. A result that varies by row has
            one float for each row of a block.
        size: The number of floats allocated so far.
        vector_width: The number of floats in a vector register.
        row_lane_count: The number of rows that most steps process at a time. It is two registers,
            so that the processor has independent work while it waits for a result.
        block_size: The maximum number of rows in a block.
        block_stride: The distance between the offsets of consecutive results that vary by row.
        row_cost: The estimated cost of each row.
    """

    def __init__(
        self, schedule: Schedule, expected_row_count: int | None, vector_width: int
    ) -> None:
        self.graph = graph = schedule.graph
        self.is_single_row = expected_row_count == 1
        self.vector_width = vector_width
        self.row_lane_count = 1 if self.is_single_row else 2 * vector_width
        self.row_cost = estimate_row_cost(schedule, self.is_single_row)
        self._loop_bodies = {
            id(step): build_loop_body(step, schedule)  # a loop has a list, so it is not hashable
            for step in schedule.uniform_steps + schedule.row_steps
            if isinstance(step, RerolledLoop)
        }
        row_results = list(
            chain(*graph.per_row, *map(self._get_stored_results, schedule.row_steps))
        )
        self.block_size = self._choose_block_size(len(row_results), expected_row_count)
        self.block_stride = _choose_block_stride(self.block_size)

        self.size = 0
        self.offsets: IndexArray = np.zeros(len(graph), np.int64)
        self._element_offsets: dict[int, IndexArray] = {}  # a cache, by vector
        self.allocate_results(row_results, self.block_stride)
        self.scratch_offset = self.allocate_floats(self.block_stride)  # for a tile's padding
        self.captured_offset = self.allocate_results(
            [*graph.captured_leaves, *chain(*graph.shared)]
        )
        self.allocate_results(list(graph.constants))
        self.zero_offset = self.allocate_floats(1)
        for step in schedule.uniform_steps:
            self._allocate_uniform_step(step)

    def allocate_floats(self, count: int) -> int:
        """Allocate `count` floats at the start of a cache line, and return the first offset."""
        start = self.size
        self.size += round_up(count, CACHE_LINE_FLOATS)
        if self.size > MAX_MEMORY_SIZE:
            raise MemoryError(
                "this function is too large to compile: it needs over 16 GB of working memory. "
                "Split it into smaller functions, or run it eagerly"
            )
        return start

    def allocate_results(self, results: Sequence[int], stride: int = 1, padding: int = 0) -> int:
        """Assign `results` offsets that are `stride` apart, and return the first offset.

        `padding` more floats are allocated after them.
        """
        size = len(results) * stride
        start = self.allocate_floats(size + padding)
        # NumPy would convert a range to an array, one element at a time.
        indices = slice(results.start, results.stop) if isinstance(results, range) else results
        self.offsets[indices] = np.arange(start, start + size, stride)
        return start

    def get_element_offsets(self, vectors: Sequence[int]) -> IndexArray:
        """Return the offsets of the elements of `vectors`, indexed by vector and element."""
        for vector in set(vectors).difference(self._element_offsets):
            self._element_offsets[vector] = self.offsets[list(self.graph.args[vector])]
        return np.array(list(map(self._element_offsets.__getitem__, vectors)))

    def get_result_offsets(self, instructions: Sequence[int]) -> IndexArray:
        """Return the offsets of the results of `instructions`, by instruction and result."""
        # The results of an instruction that has several are the instructions directly after it.
        results = self.graph.items.get(instructions[0])
        relative_indices = np.arange(1, len(results) + 1) if results else 0
        return self.offsets[np.array(instructions)[:, None] + relative_indices]

    def get_loop_body(self, loop: RerolledLoop) -> LoopBody:
        """Return the body of `loop`, which must be a step of the schedule."""
        return self._loop_bodies[id(loop)]

    def _get_stored_results(self, step: ScheduledStep) -> Sequence[int]:
        if isinstance(step, RerolledLoop):
            return self.get_loop_body(step).stored_results
        if step.op is INNER_PRODUCT:
            return step.instructions
        return list(chain.from_iterable(map(self.graph.items.__getitem__, step.instructions)))

    def _allocate_uniform_step(self, step: ScheduledStep) -> None:
        if isinstance(step, InstructionGroup) and step.op is LINEAR_COMBINATION:
            # Its microkernel stores complete registers, and so writes past each result's end.
            max_padding = MAX_REGISTER_COUNT * self.vector_width
            for i in step.instructions:
                results = self.graph.items[i]
                self.allocate_results(results, padding=min(len(results), max_padding))
        else:
            self.allocate_results(self._get_stored_results(step))

    def _choose_block_size(self, result_count: int, row_count: int | None) -> int:
        """Return the number of rows in a block, if each row stores `result_count` results.

        `row_count` is the expected number of rows in a call, or None if it is unknown.
        """
        is_small_graph = result_count < SMALL_GRAPH_RESULT_COUNT
        size_limit = MAX_SMALL_GRAPH_BLOCK_SIZE if is_small_graph else MAX_BLOCK_SIZE
        row_bytes = FLOAT_BYTES * (result_count + 1)
        max_size = min(max(MAX_BLOCK_BYTES // row_bytes, 1), size_limit)
        if not row_count:
            return round_up(max_size, self.row_lane_count)
        if row_count * self.row_cost >= MIN_COST_TO_SHARD:
            row_count = math.ceil(row_count / 2)  # the rows of one shard
        block_count = math.ceil(row_count / max_size)  # of about equal size
        return round_up(math.ceil(row_count / block_count), self.row_lane_count)


def _choose_block_stride(block_size: int) -> int:
    """Return `block_size` rounded up to an odd number of cache lines, unless it is 1.

    An odd stride distributes the results over all cache sets, which avoids conflict misses.
    """
    if block_size == 1:
        return 1
    line_count = math.ceil(block_size / CACHE_LINE_FLOATS)
    return (line_count | 1) * CACHE_LINE_FLOATS
