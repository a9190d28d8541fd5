"""`Program`, an executable and differentiable part of a tape, and `RowSum`, a sum over rows.

The two are mutually recursive: a `RowSum` embeds a program as one instruction of another tape.
"""

import functools
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..equality import get_numeric_equality_start
from ..operation import NaryValue, Reduction, get_data
from ..ops import where
from ..value import Scalar, Value
from .ir.graph import Graph, get_leaf_instructions
from .ir.masking import compute_reachability
from .ir.reverse_mode import add_vjp
from .ir.tape import BRANCH_PARTIAL, GATED_GRADIENT_VECTOR, Tape
from .runtime.kernel import Array, Kernel
from .stages import Runner, build_staged_runner
from .tracing.derivatives import mark_branch_partial
from .tracing.patches import use_trace_context
from .tracing.tracers import TRACER_TYPES, Tracer, get_trace_context


@dataclass(eq=False)
class Program:
    """A function from the data of `inputs`, and a table for each group of `columns`, to `outputs`.

    `inputs` and `columns` are leaves of `tape`, and `outputs` are indices on it. A program with
    tables returns a row of outputs for each of their rows, unless `reduce` is "sum" or "mean".
    It is compiled when it is first run.
    """

    tape: Tape
    inputs: list[Value]
    columns: list[list[Value]]
    outputs: list[int]
    reduce: str | None = None
    # For a gradient: the program that returns the gradient followed by the primal outputs.
    with_primal_outputs: Program | None = None

    def __post_init__(self) -> None:
        # The positions, in `inputs` and in `outputs`, of the elements that have gradients.
        self.differentiable_inputs = [
            position for position, node in enumerate(self.inputs) if type(node) not in TRACER_TYPES
        ]
        differentiable = self.tape.differentiable
        self.differentiable_outputs = [
            position for position, index in enumerate(self.outputs) if differentiable[index]
        ]
        self.lock = threading.Lock()  # protects the buffers of `runner`

    def __call__(self, input_data: Array, tables: Sequence[Array] = ()) -> Array:
        """Run the program on `input_data` and `tables`, and return its outputs in a new array."""
        # The caller of a sum's gradient probably needs the sum too, so they share one kernel.
        if self.with_primal_outputs and self.reduce:
            return self.with_primal_outputs(input_data, tables)[: len(self.outputs)]
        if self.columns:
            runner = self.bind_tables(tables)
            runner.inputs[:] = input_data
            runner.run()
            return runner.outputs
        with self.lock:
            self.runner.inputs[:] = input_data
            self.runner.run()
            return self.runner.outputs.copy()

    def compute_outputs(self, input_data: Array, tables: Sequence[Array]) -> Array:
        """Run the program on `input_data` and `tables`, and return its outputs.

        Inside `grad`, the outputs of a sum come from the kernel of its gradient. `grad` needs that
        kernel next, so this avoids compiling a separate kernel for the outputs.
        """
        is_inside_grad = get_numeric_equality_start() is not None
        is_primal_sum = self.reduce and not self.with_primal_outputs
        if is_inside_grad and is_primal_sum and len(self.differentiable_outputs) == 1:
            fused_program = self.gradient.with_primal_outputs
            assert fused_program
            return fused_program(input_data, tables)[len(self.differentiable_inputs) :]
        return self(input_data, tables)

    @functools.cached_property
    def runner(self) -> Runner:
        """Return the reusable runner of this program, which must have no tables."""
        tape = self.tape
        if any(isinstance(tape.ops[index], RowSum) for index in tape.items):
            return build_staged_runner(tape, tape.add_leaves(self.inputs), self.outputs)
        return self.bind_tables(())

    def bind_tables(self, tables: Sequence[Array]) -> Runner:
        """Return a runner that reads `tables`, contiguous 2-D float64 arrays, on each run."""
        row_count = len(tables[0]) if tables else 1
        inputs = np.zeros(len(self.inputs))
        (outputs,) = self._kernel.allocate_outputs(row_count)
        run_kernel = self._kernel.bind([inputs, *tables, outputs]) if row_count else lambda: None

        def compute_mean() -> None:
            run_kernel()
            np.divide(outputs, row_count, out=outputs)

        return Runner(inputs, outputs, compute_mean if self.reduce == "mean" else run_kernel)

    @functools.cached_property
    def _kernel(self) -> Kernel:
        shared = get_leaf_instructions(self.tape, [self.inputs])
        per_row = get_leaf_instructions(self.tape, self.columns)
        graph = Graph(self.tape, shared, per_row, [self.outputs])
        return Kernel(graph, summed=self.reduce is not None)

    @functools.cached_property
    def gradient(self) -> Program:
        """Return the program for an output's derivative with respect to each differentiable input.

        If several outputs are differentiable, it takes extra inputs, the seeds, that select one.
        """
        tape = self.tape.copy()
        ys = [self.outputs[position] for position in self.differentiable_outputs]
        if len(ys) > 1:
            seeds = [Tracer(1.0) for _ in ys]
            # An output whose seed is 0 is a branch not taken, even if its derivative is inf.
            cotangents = [tape.add(BRANCH_PARTIAL, (index,)) for index in tape.add_leaves(seeds)]
        else:
            seeds = []
            cotangents = [tape.add_constant(1.0)]
        xs = tape.add_leaves([self.inputs[position] for position in self.differentiable_inputs])
        gradient = add_vjp(tape, list(zip(ys, cotangents, strict=True)), xs)
        fused_program = Program(
            tape, [*self.inputs, *seeds], self.columns, gradient + self.outputs, self.reduce
        )
        return replace(
            fused_program, outputs=gradient, with_primal_outputs=None if seeds else fused_program
        )

    def get_seeds(self, output_index: int) -> list[float]:
        """Return the extra inputs with which `gradient` differentiates output `output_index`."""
        if len(self.differentiable_outputs) <= 1:
            return []
        return [float(position == output_index) for position in self.differentiable_outputs]

    def may_have_unreachable_inputs(self) -> bool:
        """Return whether this gradient program's reachability flags may include a 0."""
        return self.tape.has_branches() or 0 in map(self.tape.constants.get, self.outputs)

    @functools.cached_property
    def reachability(self) -> Program:
        """Return a program with one flag for each derivative of this gradient program.

        A flag is 0 if no active path leads to the derivative.
        """
        tape, flags = compute_reachability(self.tape, self.outputs)
        return Program(tape, self.inputs, self.columns, flags, self.reduce)


class RowSum:
    """An op that runs `program`, a sum over `row_count` rows, inside another function's trace.

    Each of `tables` is a constant array, or None if that table depends on the outer function's
    inputs. The op's operands are the program's inputs, followed by the elements of each table that
    is None. If the op is the gradient of another `RowSum`, `primal` is that op.
    """

    def __init__(
        self,
        program: Program,
        tables: Sequence[Array | None],
        row_count: int,
        primal: RowSum | None = None,
    ) -> None:
        self.program = program
        self.tables = tables
        self.row_count = row_count
        self.primal = primal
        self.result_count = len(program.outputs)

    def __call__(self, operands: Sequence[Scalar]) -> list[Scalar]:
        """Record the op on `operands` in the active trace, and return its results as nodes."""
        context = get_trace_context()
        operands = tuple(operands)
        with use_trace_context(None):  # the nodes must not be recorded one by one
            nodes = self._create_result_nodes(operands)
        args = tuple(map(context.get_instruction, operands))
        items = context.tape.add_multi_result(self, args, self.result_count)
        context.bind_nodes(nodes, items)
        return list(nodes)

    def add_partials(
        self, tape: Tape, args: tuple[int, ...], output_index: int
    ) -> tuple[list[int], range]:
        """Add the gradient of output `output_index` to `tape`, for the operands `args`.

        Return the differentiable operands, and the index of the partial derivative for each.
        """
        gradient_op = self._create_gradient_op()
        seeds = map(tape.add_constant, self.program.get_seeds(output_index))
        gradient_args = self._insert_seeds(args, seeds)
        count = gradient_op.result_count
        partials = tape.add_multi_result(gradient_op, gradient_args, count)
        flags_op = _RowSumReachability(gradient_op)
        flags = tape.add_multi_result(flags_op, (*gradient_args, *partials), count)
        gate_args = (tape.add_vector(partials), tape.add_vector(flags))
        gated_partials = tape.add_multi_result(GATED_GRADIENT_VECTOR, gate_args, count)
        return list(map(args.__getitem__, self.program.differentiable_inputs)), gated_partials

    def is_gradient_of(self, other: object) -> bool:
        return self.primal is other

    def bind_operands(self, operands: Array, with_gradient: bool) -> Runner:
        """Return a runner whose non-constant tables are views of `operands`.

        If `with_gradient`, its outputs are the op's gradient followed by the op's results.
        """
        program = self.program.gradient.with_primal_outputs if with_gradient else self.program
        assert program
        _, tables = self.split_operands(operands)
        return program.bind_tables(tables)

    def split_operands(self, operand_data: Array) -> tuple[Array, list[Array]]:
        """Return the program's inputs and tables, as views of `operand_data` unless constant."""
        input_count = len(self.program.inputs)
        offset = input_count
        tables = []
        for table, columns in zip(self.tables, self.program.columns, strict=True):
            if table is None:
                size = self.row_count * len(columns)
                table = operand_data[offset : offset + size].reshape(self.row_count, len(columns))
                offset += size
            tables.append(table)
        return operand_data[:input_count], tables

    def _create_gradient_op(self) -> RowSum:
        return RowSum(self.program.gradient, self.tables, self.row_count, primal=self)

    def _insert_seeds[Operand](
        self, operands: Sequence[Operand], seeds: Iterable[Operand]
    ) -> tuple[Operand, ...]:
        """Return a copy of `operands` with `seeds` inserted after the program's inputs."""
        input_count = len(self.program.inputs)
        return (*operands[:input_count], *seeds, *operands[input_count:])

    def _create_result_nodes(self, operands: tuple[Scalar, ...]) -> list[Value]:
        """Run the program on the data of `operands`, and return a node for each output."""
        results = self.program.compute_outputs(
            *self.split_operands(np.array(list(map(get_data, operands))))
        )
        differentiable_outputs = set(self.program.differentiable_outputs)
        local_grads = (None,) * len(operands)  # a trace applies the rule, and never reads these
        return [
            NaryValue(self._create_reduction(output_index), result, operands, local_grads)
            if output_index in differentiable_outputs
            else Tracer(result)
            for output_index, result in enumerate(results.tolist())
        ]

    def _create_reduction(self, output_index: int) -> Reduction:
        """Return output `output_index` as a `Reduction`, for `grad` inside the traced function."""

        def compute_partials(operands: Sequence[Scalar]) -> list[Scalar]:
            gradient_op = self._create_gradient_op()
            gradient_operands = self._insert_seeds(operands, self.program.get_seeds(output_index))
            gradient = gradient_op(gradient_operands)
            if gradient_op.program.may_have_unreachable_inputs():
                flags = _RowSumReachability(gradient_op)([*gradient_operands, *gradient])
                gradient = list(map(_mask_partial, gradient, flags, strict=True))
            partials: list[Scalar | None] = [None] * len(operands)
            for position, partial in zip(self.program.differentiable_inputs, gradient, strict=True):
                partials[position] = partial
            return cast("list[Scalar]", partials)  # None is an operand with no gradient

        return Reduction("vmap", lambda operands: self(operands)[output_index], compute_partials)


class _RowSumReachability(RowSum):
    """An op with a flag for each result of `gradient_op`: 0 if no row has an active path to it.

    Its operands are those of `gradient_op`, followed by the results of `gradient_op`.
    """

    def __init__(self, gradient_op: RowSum) -> None:
        super().__init__(
            gradient_op.program.reachability, gradient_op.tables, gradient_op.row_count
        )

    def bind_operands(self, operands: Array, with_gradient: bool) -> Runner:
        gradient = operands[-self.result_count :]
        flags = np.ones(self.result_count)

        def compute_flags() -> None:
            # A nonzero derivative is reachable, so the program is needed only if one is 0.
            flags[:] = 1 if gradient.all() else self.program(*self.split_operands(operands))

        return Runner(operands[:0], flags, compute_flags)


def _mask_partial(partial: Scalar, flag: Scalar) -> Scalar:
    """Return the local derivative `partial`, marked as a branch not taken if `flag` is 0."""
    context = get_trace_context()
    masked_partial = partial * mark_branch_partial(context, where(flag, 1.0, 0.0))
    if not get_data(flag):
        context.inactive_terms[id(masked_partial)] = masked_partial
    return masked_partial
