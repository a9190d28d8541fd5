"""Planning of the kernel steps for rerolled loops of scalar instructions."""

from itertools import chain

import numpy as np

from ..microkernels import elementwise
from ..microkernels.scalar_math import POLYNOMIAL_OPS
from .loop_bodies import LoopBody, promote_carried_loads
from .loop_rerolling import RerolledLoop
from .memory_layout import MemoryLayout
from .tables import BoundStep, bind_step, pad_to_tiles


def plan_loop(layout: MemoryLayout, loop: RerolledLoop, per_row: bool) -> BoundStep:
    """Return the step that runs `loop` on `layout`, for each row of a block if `per_row`."""
    body = layout.get_loop_body(loop)
    column_count = len(body.columns)
    offsets = layout.offsets[np.array(body.columns)].T  # indexed by iteration and column
    if per_row:
        code = elementwise.build_row_loop(layout.row_lane_count, body.instructions, column_count)
    elif loop.is_straight_line:  # scalar code that runs once is faster with its offsets inlined
        code = elementwise.build_straight_line(body.instructions, tuple(offsets[0].tolist()))
        return bind_step(code, 0)
    elif _should_vectorize(body, layout.vector_width):
        offsets = pad_to_tiles(offsets, layout.vector_width)
        code = elementwise.build_vectorized_loop(
            layout.vector_width, body.instructions, column_count
        )
    else:
        code = elementwise.build_scalar_loop(promote_carried_loads(body), column_count)
    return bind_step(code, offsets.size, offsets)


def _should_vectorize(body: LoopBody, vector_width: int) -> bool:
    """Return whether to run `vector_width` iterations of `body` at a time, one per lane.

    There must be at least `vector_width` iterations, all independent. `body` must also have one of
    `POLYNOMIAL_OPS`, whose cost amortizes the gathering of lanes.
    """
    iteration_count = len(body.columns[0])
    ops = (instruction.op for instruction in body.instructions)
    if iteration_count < vector_width or POLYNOMIAL_OPS.isdisjoint(ops):
        return False
    loaded_columns = [
        body.columns[instruction.column]
        for instruction in body.instructions
        if instruction.op == elementwise.LOAD
    ]
    return set(body.stored_results).isdisjoint(chain.from_iterable(loaded_columns))
