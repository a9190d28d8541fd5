"""Planning of the kernel steps for sums of products that vary by row. Each lane holds one row."""

import math
from collections.abc import Sequence

import numpy as np

from ..ir.instructions import INNER_PRODUCT
from ..microkernels import data_movement, row_matmul
from .memory_layout import MemoryLayout
from .schedule import InstructionGroup
from .tables import BoundStep, IndexArray, bind_step, pad_to_tiles

# A matrix multiplication reads its inputs in panels of at most this many, which stay in the cache.
MAX_PANEL_SIZE = 128

MAX_TILE_SIZE = 6  # more accumulators would not fit in the registers
MIN_EFFICIENT_TILE_SIZE = 4  # a smaller tile is no faster, due to multiply-add latency
TILE_OVERHEAD = 0.5  # relative to the time for one accumulator

type _Panel = tuple[slice, int]  # a range of inputs, and the offset of their packed weights


class RowMatmulPlanner:
    """The planner of per-row inner products and linear combinations.

    Shared weights are packed once for each call, in the order in which they are read. The steps
    that pack them accumulate in `packing_steps`, and must run before the first block.
    """

    def __init__(self, layout: MemoryLayout) -> None:
        self.packing_steps: list[BoundStep] = []
        self._layout = layout
        self._panels: dict[tuple[tuple[int, ...], bool], list[_Panel]] = {}

    def plan_group(self, group: InstructionGroup) -> list[BoundStep]:
        """Return the steps that run `group` for one block of rows."""
        args = self._layout.graph.args
        operand_columns = list(zip(*[args[i] for i in group.instructions], strict=True))
        result_offsets = self._layout.get_result_offsets(group.instructions)
        if group.op is INNER_PRODUCT:
            return self._plan_inner_products(operand_columns, result_offsets)
        return self._plan_linear_combinations(operand_columns, result_offsets)

    def _plan_inner_products(
        self, operand_columns: Sequence[tuple[int, ...]], result_offsets: IndexArray
    ) -> list[BoundStep]:
        layout, varying = self._layout, self._layout.graph.varying
        a_vectors, b_vectors, biases = operand_columns
        if varying[a_vectors[0]]:
            a_offsets = layout.get_element_offsets(a_vectors)
            b_offsets = layout.get_element_offsets(b_vectors)
            return [self._plan_independent_sums(a_offsets, b_offsets, result_offsets)]
        return self._plan_matmul(
            weight_vectors=a_vectors,
            transposed=False,
            input_vector=b_vectors[0],
            bias_offsets=layout.offsets[list(biases)],
            bias_varies=varying[biases[0]],
            result_offsets=result_offsets[:, 0],
        )

    def _plan_linear_combinations(
        self, operand_columns: Sequence[tuple[int, ...]], result_offsets: IndexArray
    ) -> list[BoundStep]:
        layout = self._layout
        coefficient_vectors, *term_columns = operand_columns
        term_vectors = tuple(column[0] for column in term_columns)  # of the first instruction
        if layout.graph.varying[term_vectors[0]]:
            # Both are indexed by instruction, result and term.
            elements = np.stack(list(map(layout.get_element_offsets, term_columns)), axis=-1)
            coefficients = layout.get_element_offsets(coefficient_vectors)[:, None]
            coefficients = np.broadcast_to(coefficients, elements.shape)
            return [self._plan_independent_sums(coefficients, elements, result_offsets)]

        # A combination of shared weight vectors is a multiplication by the transposed weights.
        zero_offsets = np.full(result_offsets.shape[1], layout.zero_offset)
        steps = []
        for coefficient_vector, offsets in zip(coefficient_vectors, result_offsets, strict=True):
            steps += self._plan_matmul(
                weight_vectors=term_vectors,
                transposed=True,
                input_vector=coefficient_vector,
                bias_offsets=zero_offsets,
                bias_varies=False,
                result_offsets=offsets,
            )
        return steps

    def _plan_independent_sums(
        self, a_offsets: IndexArray, b_offsets: IndexArray, result_offsets: IndexArray
    ) -> BoundStep:
        """Return the step for sums Σ a[k]·b[k] that share no operand.

        The last axis of `a_offsets` and `b_offsets` is k. The sums are stored at `result_offsets`.
        """
        term_count = a_offsets.shape[-1]
        factor_offsets = np.stack([a_offsets, b_offsets], axis=-1).reshape(result_offsets.size, -1)
        records = np.column_stack([result_offsets.ravel(), factor_offsets])
        records = pad_to_tiles(records, row_matmul.INTERLEAVED_SUM_COUNT)
        code = row_matmul.build_inner_products(self._layout.row_lane_count)
        return bind_step(code, len(records), term_count, records)

    def _plan_matmul(
        self,
        *,
        weight_vectors: tuple[int, ...],
        transposed: bool,
        input_vector: int,
        bias_offsets: IndexArray,
        bias_varies: bool,
        result_offsets: IndexArray,
    ) -> list[BoundStep]:
        """Return the steps for `results = biases + weights × inputs`, one for each panel.

        `weight_vectors` are the rows of the weight matrix, or its columns if `transposed`, and
        `input_vector` has the inputs. `bias_offsets` and `result_offsets` have one offset for each
        output. `bias_varies` indicates whether the biases vary by row.
        """
        layout = self._layout
        tile_size = _choose_tile_size(len(result_offsets))
        bias_offsets = pad_to_tiles(bias_offsets, tile_size)
        padding = np.full(len(bias_offsets) - len(result_offsets), layout.scratch_offset)
        result_offsets = np.concatenate([result_offsets, padding])
        (input_offsets,) = layout.get_element_offsets([input_vector])

        key = weight_vectors, transposed
        if key not in self._panels:
            self._panels[key] = self._pack_weights(weight_vectors, transposed, tile_size)
        steps = []
        for input_range, weights_offset in self._panels[key]:
            code = row_matmul.build_matmul(layout.row_lane_count, tile_size, bias_varies)
            panel_inputs = input_offsets[input_range]
            outputs = np.column_stack([bias_offsets, result_offsets])
            header = len(outputs), len(panel_inputs), weights_offset
            steps.append(bind_step(code, header, panel_inputs, outputs))
            # Each later panel adds to the results so far.
            bias_offsets, bias_varies = result_offsets, True
        return steps

    def _pack_weights(
        self, weight_vectors: tuple[int, ...], transposed: bool, tile_size: int
    ) -> list[_Panel]:
        """Add the steps that pack a weight matrix for `tile_size`, and return its panels.

        `weight_vectors` are the rows of the matrix, or its columns if `transposed`.
        """
        weight_offsets = self._layout.get_element_offsets(weight_vectors)
        weight_offsets = pad_to_tiles(weight_offsets.T if transposed else weight_offsets, tile_size)
        output_count, input_count = weight_offsets.shape
        panel_count = math.ceil(input_count / MAX_PANEL_SIZE)
        panel_size = math.ceil(input_count / panel_count)
        panels = []
        for start in range(0, input_count, panel_size):
            input_range = slice(start, start + panel_size)
            tiles = weight_offsets[:, input_range].reshape(output_count // tile_size, tile_size, -1)
            sources = tiles.swapaxes(1, 2)  # indexed by tile, input, and output within the tile
            destination = self._layout.allocate_floats(sources.size)
            code = data_movement.build_pack()
            self.packing_steps.append(bind_step(code, destination, sources.size, sources))
            panels.append((input_range, destination))
        return panels


def _choose_tile_size(output_count: int) -> int:
    """Return the tile size that computes `output_count` outputs in the shortest estimated time."""

    def estimate_time(tile_size: int) -> float:
        tile_count = math.ceil(output_count / tile_size)
        return tile_count * (max(tile_size, MIN_EFFICIENT_TILE_SIZE) + TILE_OVERHEAD)

    return min(range(1, MAX_TILE_SIZE + 1), key=estimate_time)
