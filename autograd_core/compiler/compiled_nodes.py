"""Compiled results as nodes of the eager graph. Their derivatives are compiled on first use."""

import functools
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.chain_rule import gradients
from ..autodiff.evaluation import make_input_nodes
from ..operation import NaryValue, Reduction, get_data, scatter_data
from ..ops import identity
from ..reductions import mean, total
from ..value import Scalar
from .ir.graph import get_leaf_instructions
from .ir.interpreter import interpret_tape
from .ir.masking import mask_gradients
from .program import Program, RowSum
from .runtime.kernel import Array

# A compiled Hessian has a row and a column for each variable. With more variables than this, second
# derivatives replay the tape as eager nodes, whose number is only proportional to its length.
MAX_HESSIAN_COST = 500

# Each differentiable output has an edge from every variable. A function runs eagerly if it would
# need more than this many edges per operand on its tape, plus `BASE_EDGE_LIMIT`.
MAX_EDGES_PER_OPERAND = 16
BASE_EDGE_LIMIT = 100_000
DENSE_JACOBIAN_REASON = (
    "it returns many Values, and each would need an edge from every Value that it uses: "
    "return their sum, or data() of them"
)


class CompiledCall(NamedTuple):
    """One run of a program, with the inputs and operands that its derivatives require."""

    name: str  # the op name of its nodes
    program: Program
    input_chunks: Sequence[Array]  # its inputs at the time of the run; calls may share a chunk
    tables: Sequence[Array]
    operands: tuple[Scalar, ...]  # one for each variable of the program

    def wrap_outputs(self, outputs: Array, differentiable_indices: Iterable[int]) -> list[Scalar]:
        """Return `outputs` as a list, with a node at each of `differentiable_indices`."""
        scalars = outputs.tolist()
        for index in differentiable_indices:
            scalars[index] = CompiledValue(self, index, scalars[index])
        return scalars

    def make_gradient_call(self, output_index: int, refresh_inputs: bool = False) -> CompiledCall:
        """Return the call that computes the gradient of the output at `output_index`.

        The new call has the stored inputs, or with `refresh_inputs` the operands' current data.
        """
        inputs = np.concatenate([*self.input_chunks, self.program.get_seeds(output_index)])
        if refresh_inputs:
            inputs[self.program.differentiable_inputs] = [*map(get_data, self.operands)]
        return self._replace(program=self.program.gradient, input_chunks=[inputs])

    def run_program(self) -> Array:
        """Run the program on the stored inputs, and return its outputs."""
        return self.program(np.concatenate(self.input_chunks), self.tables)

    def mask_unreached(self, gradient: Array, local_grads: list[Any]) -> list[Any]:
        """Return `local_grads`, modified in place to have None for each unreached variable.

        A variable is unreached if every path to it goes through a branch not taken. `self` must be
        a gradient call, and `gradient` must be its outputs.
        """
        if not gradient.all():  # an unreached variable has the derivative 0
            is_reached = self.program.reachability(np.concatenate(self.input_chunks), self.tables)
            for index in np.flatnonzero(is_reached == 0).tolist():
                local_grads[index] = None
        return local_grads


class CompiledValue(NaryValue):
    """One output of a compiled call. Its operands are all the `Value`s that the call uses."""

    __slots__ = ("compiled_call", "output_index")

    def __init__(self, call: CompiledCall, output_index: int, result: float) -> None:
        partials: Any = functools.partial(_compute_partials, call, output_index)
        # Only the derivative rule of this operation is ever called.
        super().__init__(Reduction(call.name, partials, partials), result, call.operands, ())
        self.compiled_call = call
        self.output_index = output_index

    def edges(self) -> Iterable[tuple[Scalar, float | None]]:
        """Return each operand with its local derivative, by running the compiled gradient."""
        call = self.compiled_call.make_gradient_call(self.output_index)
        gradient = call.run_program()
        local_grads = call.mask_unreached(gradient, gradient.tolist())
        if float in map(type, call.operands):  # a table of Values may also contain floats
            local_grads = [
                None if type(operand) is float else local_grad
                for operand, local_grad in zip(call.operands, local_grads, strict=False)
            ]
        return zip(call.operands, local_grads, strict=False)


def is_jacobian_too_dense(program: Program, operand_count: int) -> bool:
    """Return whether the output nodes of `program` would exceed the limit on edges.

    The limit is `MAX_EDGES_PER_OPERAND * operand_count + BASE_EDGE_LIMIT`, where `operand_count` is
    the number of operands on the tape.
    """
    edge_count = len(program.differentiable_outputs) * len(program.differentiable_inputs)
    return edge_count > MAX_EDGES_PER_OPERAND * operand_count + BASE_EDGE_LIMIT


def _compute_partials(
    call: CompiledCall, output_index: int, operands: Sequence[Scalar]
) -> list[Any]:
    """Return the partials of output `output_index` of `call` at `operands`, as `Value`s."""
    call = call._replace(operands=tuple(operands))
    gradient_call = call.make_gradient_call(output_index, refresh_inputs=True)
    gradient = gradient_call.run_program()
    if len(operands) <= MAX_HESSIAN_COST:
        local_grads = gradient_call.wrap_outputs(
            gradient, gradient_call.program.differentiable_outputs
        )
    else:
        inputs = make_input_nodes(operands)
        output = _replay_output(call, output_index, inputs)
        nodes = [*map(identity, gradients(output, inputs, create_graph=True))]
        # The replay may round differently, and the numbers must equal those of `edges` exactly.
        scatter_data(nodes, gradient.tolist())
        local_grads = [*nodes]
    return gradient_call.mask_unreached(gradient, local_grads)


def _replay_output(call: CompiledCall, output_index: int, operands: Sequence[Scalar]) -> Scalar:
    """Return output `output_index` of `call`, recomputed from `operands` as eager nodes."""
    inputs: list[Scalar] = np.concatenate(call.input_chunks).tolist()
    for index, operand in zip(call.program.differentiable_inputs, operands, strict=True):
        inputs[index] = operand
    (output,) = _replay_program(call.program, inputs, call.tables, [output_index])
    return output


def _replay_program(
    program: Program,
    inputs: Sequence[Scalar],
    tables: Sequence[Array],
    output_indices: Iterable[int],
) -> list[Scalar]:
    """Interpret `program` on `inputs` and `tables`, and return the outputs at `output_indices`."""
    tape, outputs = mask_gradients(program.tape, [program.outputs[i] for i in output_indices])
    leaves = [*chain(*get_leaf_instructions(tape, [program.inputs, *program.columns]))]
    row_outputs = []
    for row in np.hstack(tables).tolist() if tables else [[]]:
        leaf_values = dict(zip(leaves, [*inputs, *row], strict=True))
        row_outputs.append(interpret_tape(tape, outputs, leaf_values, _replay_row_sum))
    if program.reduce is None:
        return row_outputs[0]
    reduce_column = total if program.reduce == "sum" else mean
    return [reduce_column(column) for column in zip(*row_outputs, strict=True)]


def _replay_row_sum(row_sum: RowSum, operands: Sequence[Scalar]) -> list[Scalar]:
    """Interpret the program of `row_sum` on `operands`, and return all its outputs."""
    program = row_sum.program
    _, tables = row_sum.split_operands(np.array([*map(get_data, operands)]))
    inputs = operands[: len(program.inputs)]
    return _replay_program(program, inputs, tables, range(len(program.outputs)))
