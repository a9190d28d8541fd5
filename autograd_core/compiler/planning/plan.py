"""The plan of a kernel: the microkernels that it runs, each bound to its table."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from ..backends.protocol import ElementType
from ..ir.instructions import GATHER, SCATTER_ADD
from ..microkernels import data_movement
from ..microkernels.vector_matmul import MAX_REGISTER_COUNT
from .gather_scatter_plan import plan_gathers, plan_scatter_add
from .loop_plan import plan_loop
from .loop_rerolling import RerolledLoop
from .memory_layout import MemoryLayout
from .reduction_plan import plan_reductions
from .row_plan import RowMatmulPlanner
from .schedule import Schedule, ScheduledStep
from .tables import BoundStep, IndexArray, bind_step
from .vector_plan import VectorMatmulPlanner


class KernelPlan(NamedTuple):
    """The steps of a call: `prologue`, `block_steps` for each block of rows, and `epilogue`."""

    prologue: list[BoundStep]
    block_steps: list[BoundStep]
    epilogue: list[BoundStep]
    # These replace `epilogue` in a call that is split into two shards. Each list adds the two
    # shards' sums for half of the outputs, so that two threads can share the work.
    merge_steps: tuple[list[BoundStep], list[BoundStep]]


def plan_kernel(
    schedule: Schedule, layout: MemoryLayout, summed: bool, batched: bool, dtypes: Sequence[str]
) -> KernelPlan:
    """Return the plan that runs `schedule`, and allocate the remaining memory in `layout`.

    The plan sums the outputs over the rows if `summed`, and reads the rows through a row order if
    `batched`. `dtypes` has the dtype of each per-row input array.
    """
    plan = KernelPlan(prologue=[], block_steps=[], epilogue=[], merge_steps=([], []))
    _add_input_steps(plan, layout, batched, dtypes)
    _add_compute_steps(plan, layout, schedule)
    # The microkernels in vector_matmul.py may read this far past the last vector in memory.
    layout.allocate_floats(MAX_REGISTER_COUNT * layout.vector_width)
    _add_output_steps(plan, layout, schedule, summed)
    return plan


def _add_input_steps(
    plan: KernelPlan, layout: MemoryLayout, batched: bool, dtypes: Sequence[str]
) -> None:
    graph = layout.graph
    for array_index, leaves in enumerate(graph.shared):
        if leaves:
            code = data_movement.build_copy(into_memory=True, per_row=False)
            offset = layout.offsets[leaves[0]]
            plan.prologue.append(bind_step(code, array_index, offset, len(leaves)))

    per_row_inputs = zip(graph.per_row, dtypes, strict=True)
    for array_index, (leaves, dtype) in enumerate(per_row_inputs, start=len(graph.shared)):
        if not leaves:
            continue
        offset = layout.offsets[leaves[0]]
        if len(leaves) == 1 and not batched and dtype == "float64":
            code = data_movement.build_copy(into_memory=True, per_row=True)
            step = bind_step(code, array_index, offset)
        else:
            element_type = cast(ElementType, dtype)
            code = data_movement.build_transpose(layout.row_lane_count, batched, element_type)
            step = bind_step(code, array_index, len(leaves), offset, layout.block_stride)
        plan.block_steps.append(step)


def _add_compute_steps(plan: KernelPlan, layout: MemoryLayout, schedule: Schedule) -> None:
    vector_planner, row_planner = VectorMatmulPlanner(layout), RowMatmulPlanner(layout)

    def plan_step(step: ScheduledStep, per_row: bool) -> list[BoundStep]:
        if isinstance(step, RerolledLoop):
            return [plan_loop(layout, step, per_row)]
        if step.op is GATHER:
            return [plan_gathers(layout, step.instructions)]
        if step.op is SCATTER_ADD:
            return [plan_scatter_add(layout, i, summed=False) for i in step.instructions]
        return row_planner.plan_group(step) if per_row else vector_planner.plan_group(step)

    # In a single-row kernel each row is a block, and the uniform steps have that row's work.
    uniform_steps = plan.block_steps if layout.is_single_row else plan.prologue
    for step in schedule.uniform_steps:
        uniform_steps.extend(plan_step(step, per_row=False))
    for step in schedule.row_steps:
        plan.block_steps.extend(plan_step(step, per_row=True))
    plan.prologue.extend(row_planner.packing_steps)
    plan.block_steps.extend(plan_reductions(layout, schedule.reductions))


def _add_output_steps(
    plan: KernelPlan, layout: MemoryLayout, schedule: Schedule, summed: bool
) -> None:
    graph = layout.graph
    input_count = len(graph.shared) + len(graph.per_row)
    for array_index, outputs in enumerate(schedule.outputs, start=input_count):
        if not outputs:
            continue
        offsets = layout.offsets[outputs]
        if summed and layout.is_single_row:
            plan.block_steps.append(_plan_row_accumulation(array_index, offsets))
        elif graph.per_row and not summed:
            plan.block_steps.append(_plan_row_output(array_index, offsets))
        else:
            plan.epilogue.append(_plan_write(array_index, offsets))
            middle = len(offsets) // 2
            index_ranges = (0, middle), (middle, len(offsets))
            for steps, (start, stop) in zip(plan.merge_steps, index_ranges, strict=True):
                if start < stop:
                    steps.append(_plan_write(array_index, offsets[start:stop], start, layout.size))


def _plan_row_accumulation(array_index: int, offsets: IndexArray) -> BoundStep:
    """Return the step that adds one row's results, at `offsets`, to output `array_index`."""
    # A segment is a maximal range of consecutive offsets. No offset follows -2, so the first offset
    # always starts a segment.
    starts = np.flatnonzero(np.diff(offsets, prepend=-2) != 1)
    lengths = np.diff(starts, append=len(offsets))
    segments = np.column_stack([starts, offsets[starts], lengths])
    return bind_step(data_movement.build_accumulate_row(), array_index, segments.size, segments)


def _plan_row_output(array_index: int, offsets: IndexArray) -> BoundStep:
    """Return the step that writes a block's results, at `offsets`, to output `array_index`."""
    if len(offsets) == 1:
        code = data_movement.build_copy(into_memory=False, per_row=True)
        return bind_step(code, array_index, offsets)
    return _plan_write(array_index, offsets)


def _plan_write(
    array_index: int, offsets: IndexArray, start: int = 0, second_shard_offset: int = 0
) -> BoundStep:
    """Return the step that writes the results at `offsets` to output `array_index`.

    It writes from index `start` of that array. If `second_shard_offset` is positive, it adds to
    each result the corresponding result in the second shard's memory.
    """
    code = data_movement.build_write_outputs(add_second_shard=second_shard_offset > 0)
    return bind_step(code, array_index, len(offsets), second_shard_offset, start, offsets)
