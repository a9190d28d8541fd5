"""Planning of the kernel steps for GATHER and SCATTER_ADD instructions."""

from collections.abc import Sequence

import numpy as np

from ..microkernels import gather_scatter
from .memory_layout import MemoryLayout
from .tables import BoundStep, bind_step


def plan_gathers(layout: MemoryLayout, instructions: Sequence[int]) -> BoundStep:
    """Return the step for the gather `instructions`, with the offsets in `layout`.

    All of `instructions` must read the same lookup table.
    """
    graph = layout.graph
    lookup_table = graph.args[instructions[0]][1]
    index_offsets = layout.offsets[[graph.args[i][0] for i in instructions]]
    result_offsets = layout.get_result_offsets(instructions)
    lookup_count, width = result_offsets.shape
    return bind_step(
        gather_scatter.build_gather(),
        lookup_count,
        width,
        int(graph.varying[lookup_table]),
        np.column_stack([index_offsets, result_offsets]),
        layout.get_element_offsets([lookup_table]),
    )


def plan_scatter_add(layout: MemoryLayout, instruction: int, summed: bool) -> BoundStep:
    """Return the step for a scatter-add `instruction`, with the offsets in `layout`.

    If `summed`, all rows add to one set of results, which this function allocates in `layout`.
    """
    graph = layout.graph
    indices, *vectors = graph.args[instruction]
    results = graph.items[instruction]
    if summed:
        layout.allocate_results(results)
    result_stride = layout.block_stride if graph.varying[instruction] and not summed else 1
    element_offsets = layout.get_element_offsets(vectors)
    vector_count, width = element_offsets.shape
    return bind_step(
        gather_scatter.build_scatter_add(summed),
        vector_count,
        width,
        layout.offsets[results[0]],
        len(results) * result_stride,
        result_stride,
        np.column_stack([layout.get_element_offsets([indices]).T, element_offsets]),
    )
