"""Execution of a tape that contains sums over rows, as a sequence of stages.

Each sum over rows has its own kernel, and further kernels compute the instructions between sums.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from .ir.graph import Graph
from .ir.masking import mask_gradients
from .ir.tape import Tape
from .runtime.kernel import Array, Kernel


class Runner(NamedTuple):
    """Compiled code that is bound to its buffers: `run()` reads `inputs` and writes `outputs`."""

    inputs: Array
    outputs: Array
    run: Callable[[], None]


@runtime_checkable
class KernelOp(Protocol):
    """A multi-result op that runs as a separate kernel, such as a sum over rows."""

    result_count: int

    def is_gradient_of(self, other: object) -> bool:
        """Return whether this op computes the gradient of the op `other`."""

    def bind_operands(self, operands: Array, with_gradient: bool) -> Runner:
        """Return a runner for the op, whose operands will be in the buffer `operands`.

        If `with_gradient` is true, the outputs are the op's gradient followed by its results.
        """


def build_staged_runner(tape: Tape, inputs: Sequence[int], outputs: Sequence[int]) -> Runner:
    """Return a runner that computes the instructions `outputs` of `tape` from leaves `inputs`."""
    # The retry after a NaN covers only one kernel, so these gradients are always masked.
    tape, outputs = mask_gradients(tape, outputs)
    kernel_ops = _find_kernel_ops(tape, outputs)
    intermediate_count = sum(
        len(tape.args[index]) + op.result_count for index, op in kernel_ops.items()
    )
    pipeline = _StagePipeline(tape, inputs, len(inputs) + intermediate_count + len(outputs))
    pipeline.add_kernel_ops(kernel_ops)
    pipeline.compute_instructions(outputs)
    output_buffer = pipeline.gather_values(outputs)
    return Runner(pipeline.memory[: len(inputs)], output_buffer, pipeline.run_stages)


def _find_kernel_ops(tape: Tape, outputs: Sequence[int]) -> dict[int, KernelOp]:
    """Return the `KernelOp`s of `tape` that `outputs` depend on, by index, in topological order."""
    multi_result_indices = filter(tape.items.__contains__, tape.find_dependencies(outputs))
    ops = {index: tape.ops[index] for index in multi_result_indices}
    # Most of these ops are strings, and a protocol check is slow.
    return {
        index: op for index, op in ops.items() if type(op) is not str and isinstance(op, KernelOp)
    }


class _StagePipeline:
    """A sequence of stages that exchange values through one array of `memory_size` floats."""

    def __init__(self, tape: Tape, inputs: Sequence[int], memory_size: int) -> None:
        self.tape = tape
        self.memory = np.zeros(memory_size)
        # The offset in `memory` of each instruction that the stages so far make available.
        self.offsets = {index: offset for offset, index in enumerate(inputs)}
        self.next_offset = len(inputs)
        self.stages: list[Callable[[], None]] = []

    def run_stages(self) -> None:
        for stage in self.stages:
            stage()

    def add_kernel_ops(self, ops: dict[int, KernelOp]) -> None:
        """Add the stages for `ops`, which are in topological order, and for their operands."""
        tape = self.tape
        indices_by_args = defaultdict(list)
        for index in ops:
            indices_by_args[tape.args[index]].append(index)

        result_offsets: dict[int, int] = {}
        for index, op in ops.items():
            if index not in result_offsets:
                args = tape.args[index]
                # A sum and its gradient share one pass over the rows.
                gradient_index = next(
                    (other for other in indices_by_args[args] if ops[other].is_gradient_of(op)),
                    None,
                )
                self.compute_instructions(args)
                operands = self.gather_values(args)
                runner = op.bind_operands(operands, with_gradient=gradient_index is not None)
                offset = self._add_stage(runner, operands)
                if gradient_index is not None:
                    result_offsets[gradient_index] = offset
                    offset += ops[gradient_index].result_count
                result_offsets[index] = offset
            self._assign_offsets(tape.items[index], result_offsets[index])

    def compute_instructions(self, indices: Sequence[int]) -> None:
        """Assign each of `indices` an offset in `memory`, adding a kernel stage if necessary."""
        tape = self.tape
        missing_indices = []
        for index in dict.fromkeys(indices):
            if index in self.offsets:
                continue
            if index in tape.constants:
                self.memory[self.next_offset] = tape.constants[index]
                self.offsets[index] = self.next_offset
                self.next_offset += 1
            else:
                missing_indices.append(index)
        if not missing_indices:
            return

        producers = tape.find_dependencies(missing_indices, self.offsets)
        inputs = sorted(self.offsets.keys() & tape.iter_operands(producers))
        kernel = Kernel(Graph(tape, shared=[inputs], per_row=[], outputs=[missing_indices]))
        input_buffer = self.gather_values(inputs)
        output_buffer = np.zeros(len(missing_indices))
        runner = Runner(input_buffer, output_buffer, kernel.bind([input_buffer, output_buffer]))
        self._assign_offsets(missing_indices, self._add_stage(runner, input_buffer))

    def gather_values(self, indices: Sequence[int]) -> Array:
        """Return a buffer that holds the values of `indices` after the stages so far have run."""
        offsets = np.array([self.offsets[index] for index in indices], int)
        if len(offsets) and (np.diff(offsets) == 1).all():  # contiguous, so a view suffices
            return self.memory[offsets[0] : offsets[-1] + 1]
        buffer = np.zeros(len(offsets))

        def fill_buffer() -> None:
            buffer[...] = self.memory[offsets]

        self.stages.append(fill_buffer)
        return buffer

    def _add_stage(self, runner: Runner, operands: Array) -> int:
        """Add a stage for `runner`, and return the offset in `memory` of its first output.

        The runner's inputs are a prefix of `operands`. It reads any other operands directly.
        """
        inputs, outputs, run = runner
        offset = self.next_offset
        self.next_offset += len(outputs)
        source = operands[: len(inputs)]
        destination = self.memory[offset : self.next_offset]

        def run_stage() -> None:
            inputs[:] = source
            run()
            destination[:] = outputs

        self.stages.append(run_stage)
        return offset

    def _assign_offsets(self, indices: Sequence[int], start: int) -> None:
        """Record that the values of `indices` are consecutive in `memory`, from `start`."""
        self.offsets.update(zip(indices, range(start, start + len(indices)), strict=True))
