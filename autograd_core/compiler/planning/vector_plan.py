"""Planning of the kernel steps for sums of products that do not vary by row.

The lanes hold a vector's elements.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ..ir.instructions import INNER_PRODUCT
from ..microkernels import data_movement, vector_matmul
from .memory_layout import MemoryLayout
from .schedule import InstructionGroup
from .tables import BoundStep, IndexArray, bind_step, pad_to_tiles

COMBINATION_TILE_SIZE = 2  # linear combinations of the same vectors that are computed together
MAX_PADDING_RATIO = 1.25  # tiles are not used if padding would multiply the work by more than this


class VectorMatmulPlanner:
    """The planner of inner products and linear combinations that do not vary by row."""

    def __init__(self, layout: MemoryLayout) -> None:
        self._layout = layout
        self._start_offsets: dict[int, int] = {}  # of each vector, or of its contiguous copy

    def plan_group(self, group: InstructionGroup) -> list[BoundStep]:
        """Return the steps that pack the operands of `group`, if necessary, and then run it."""
        args = self._layout.graph.args
        operand_columns = list(zip(*[args[i] for i in group.instructions], strict=True))
        length = len(args[operand_columns[1][0]])
        result_offsets = self._layout.get_result_offsets(group.instructions)[:, 0]
        if group.op is INNER_PRODUCT:
            return self._plan_inner_products(operand_columns, length, result_offsets)
        return self._plan_linear_combinations(operand_columns, length, result_offsets)

    def _plan_inner_products(
        self, operand_columns: Sequence[tuple[int, ...]], length: int, result_offsets: IndexArray
    ) -> list[BoundStep]:
        layout = self._layout
        a_vectors, b_vectors, biases = operand_columns
        if len(set(b_vectors)) > len(set(a_vectors)):  # the microkernel can share only b
            a_vectors, b_vectors = b_vectors, a_vectors
        packing_steps, start_offsets = self._pack_vectors([a_vectors, b_vectors])
        records = np.column_stack([*start_offsets, layout.offsets[list(biases)], result_offsets])
        tiles = _group_into_tiles(b_vectors, layout.vector_width)
        if tiles is None:
            records = pad_to_tiles(records, layout.vector_width)
        else:
            records = records[tiles.ravel()]
        code = vector_matmul.build_inner_products(layout.vector_width, shares_b=tiles is not None)
        return [*packing_steps, bind_step(code, len(records), length, records)]

    def _plan_linear_combinations(
        self, operand_columns: Sequence[tuple[int, ...]], length: int, result_offsets: IndexArray
    ) -> list[BoundStep]:
        layout = self._layout
        coefficient_vectors, *term_columns = operand_columns
        packing_steps, start_offsets = self._pack_vectors(term_columns)
        tiles = _group_into_tiles(list(zip(*term_columns, strict=True)), COMBINATION_TILE_SIZE)
        if tiles is None:
            tiles = np.arange(len(result_offsets))[:, None]
        tile_count, tile_size = tiles.shape

        # These are indexed by tile and term. Each term has its vector, and then its coefficients.
        vector_offsets = start_offsets.T[tiles[:, 0]]
        coefficient_offsets = layout.get_element_offsets(coefficient_vectors)[tiles].swapaxes(1, 2)
        terms = np.dstack([vector_offsets, coefficient_offsets])
        records = np.column_stack([result_offsets[tiles], terms.reshape(tile_count, -1)])

        vector_width = layout.vector_width
        register_count = min(math.ceil(length / vector_width), vector_matmul.MAX_REGISTER_COUNT)
        code = vector_matmul.build_linear_combinations(vector_width, register_count, tile_size)
        return [*packing_steps, bind_step(code, tile_count, length, len(term_columns), records)]

    def _pack_vectors(self, columns: Sequence[Sequence[int]]) -> tuple[list[BoundStep], IndexArray]:
        """Plan a contiguous copy of each vector in `columns` whose elements are scattered.

        Return a list of at most one step that makes the copies, and an array in the shape of
        `columns` with the start offset of each vector.
        """
        start_offsets = self._start_offsets
        steps = []
        new_vectors = sorted(set().union(*columns).difference(start_offsets))
        if new_vectors:
            element_offsets = self._layout.get_element_offsets(new_vectors)
            new_starts = element_offsets[:, 0].copy()
            is_scattered = (np.diff(element_offsets) != 1).any(axis=1)
            sources = element_offsets[is_scattered]
            if sources.size:
                destination = self._layout.allocate_floats(sources.size)
                length = sources.shape[1]
                new_starts[is_scattered] = np.arange(
                    destination, destination + sources.size, length
                )
                code = data_movement.build_pack()
                steps.append(bind_step(code, destination, sources.size, sources))
            start_offsets.update(zip(new_vectors, new_starts.tolist(), strict=True))
        return steps, np.array([list(map(start_offsets.__getitem__, column)) for column in columns])


def _group_into_tiles(keys: Sequence[Hashable], tile_size: int) -> IndexArray | None:
    """Return the indices of `keys`, in tiles of `tile_size` whose keys are equal.

    An incomplete tile repeats its last index. Return None if the padded length would exceed
    `MAX_PADDING_RATIO` times the length of `keys`.
    """
    indices_by_key = defaultdict(list)
    for index, key in enumerate(keys):
        indices_by_key[key].append(index)
    padded_indices = []
    for indices in indices_by_key.values():
        padding_count = -len(indices) % tile_size
        padded_indices += indices + [indices[-1]] * padding_count
    if len(padded_indices) > MAX_PADDING_RATIO * len(keys):
        return None
    return np.reshape(padded_indices, (-1, tile_size))
