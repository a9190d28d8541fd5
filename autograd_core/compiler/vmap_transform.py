"""`vmap`: compilation of a function of one row into vectorized code for a table of rows."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..autodiff.evaluation import unwrap_local_values
from ..autodiff.pytree import as_array, tree_map
from ..autodiff.transformed_function import Transformed, UserFunction, get_function_name
from ..operation import get_data
from ..reductions import mean, total
from ..value import Scalar, Value, creation_counter
from .arguments import Arguments
from .batching import InAxes, batch_arguments
from .compiled_nodes import DENSE_JACOBIAN_REASON, CompiledCall, is_jacobian_too_dense
from .dispatcher import Bailout, Dispatcher, dispatch_call
from .program import Program, RowSum
from .results import FlatResult, OutputSpec, promote_scalar_types
from .traced_function import TracedFunction, build_program
from .tracing.context import TraceContext
from .tracing.patches import use_trace_context
from .tracing.tracers import TRACER_TYPES, get_trace_context


def vmap(f: UserFunction, in_axes: InAxes = 0, reduce: str | None = None) -> UserFunction:
    """Return a function that applies `f` to each row of its arguments, as vectorized machine code.

    `in_axes` gives the axis to map over for each argument, or None for one that all rows share.
    With `reduce`, which is "sum" or "mean", each scalar of the result is reduced over the rows.

    >>> vmap(lambda w, x: w * x[0], in_axes=(None, 0))(10.0, [[1], [2]])
    array([10., 20.])
    >>> vmap(lambda x: x * x, reduce="sum")([1.0, 2.0, 3.0])
    14.0
    """
    return _VmapFunction(f, in_axes, reduce)


class _VmapFunction(Transformed):
    """The function that `vmap` returns."""

    def __init__(self, f: UserFunction, in_axes: InAxes, reduce: str | None) -> None:
        super().__init__(vmap, f, in_axes, reduce)
        if reduce not in (None, "sum", "mean"):
            raise ValueError(f'vmap: reduce must be "sum", "mean" or None, got {reduce!r}')
        self.in_axes = in_axes
        self.reduce = reduce
        self.dispatcher = Dispatcher(f)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = batch_arguments(self.f, args, kwargs, self.in_axes)
        if self.reduce == "mean" and not arguments.row_count:
            raise ValueError('vmap cannot apply reduce="mean" to arguments that have no rows')
        if context := get_trace_context():
            return self._call_while_tracing(arguments, context)
        trace = self.dispatcher.get_trace(arguments)
        if trace and not trace.has_checked_rows:
            # Collect the paths first, so that the main kernel is compiled only once.
            trace = self.dispatcher.cover_rows(trace, arguments)
        return dispatch_call(
            trace,
            run_compiled=lambda trace: self._run_compiled(trace, arguments),
            extend_trace=lambda trace: self.dispatcher.cover_rows(trace, arguments),
            run_eagerly=lambda: self._run_eagerly(arguments),
        )

    def _run_compiled(self, trace: TracedFunction, arguments: Arguments) -> Any:
        """Return the result of the compiled `trace` on `arguments`, or a `Bailout`."""
        merged = trace.merged_paths
        path_results = [path.flat_result for path in merged.paths]
        _check_same_structure(path_results)
        row_program = trace.get_artifact(_build_row_program, _build_row_program)
        if is_jacobian_too_dense(row_program, trace.operand_count):
            self.dispatcher.warn(DENSE_JACOBIAN_REASON)
            return Bailout.UNSUPPORTED

        shared_inputs = trace.get_shared_inputs(arguments)
        shared_data = np.array([*map(get_data, shared_inputs)])
        tables = arguments.get_float_tables()
        # The gradient of a reduced program does not extend to the rows. So if they hold Values,
        # each row gets its own nodes, and those are reduced afterwards.
        kernel_reduce = None if _has_differentiable_rows(arguments) else self.reduce
        program = _get_batch_program(trace, kernel_reduce)
        outputs = program.compute_outputs(shared_data, tables)
        if trace.has_guards:
            if outputs[..., -1].any():
                return Bailout.GUARD_FAILED
            outputs = outputs[..., :-1]

        if program.differentiable_outputs and kernel_reduce:
            operands = tuple(shared_inputs[index] for index in program.differentiable_inputs)
            table_copies = [table.copy() for table in tables]  # the gradient reads them later
            call = CompiledCall("vmap", program, [shared_data], table_copies, operands)
            outputs = np.array(call.wrap_outputs(outputs, program.differentiable_outputs), object)
        elif program.differentiable_outputs:
            row_data = np.hstack(tables)
            outputs = _wrap_row_outputs(
                row_program, arguments, shared_inputs, shared_data, row_data, outputs
            )
        if self.reduce and not kernel_reduce:
            outputs = self._reduce_rows(outputs)
        return self._unflatten_outputs(outputs, path_results)

    def _run_eagerly(self, arguments: Arguments) -> Any:
        start_index = next(creation_counter)
        return unwrap_local_values(self._run_unrolled(arguments), start_index)

    def _run_unrolled(self, arguments: Arguments) -> Any:
        """Call `f` on each row of `arguments`, and return the stacked or reduced results."""
        # With no rows, one call on a row of zeros determines the structure of the result.
        row_results = [
            FlatResult(
                arguments.call_with_leaves(self.f, arguments.get_row_leaves(row_index)), by_row=True
            )
            for row_index in range(arguments.row_count or 1)
        ]
        _check_same_structure(row_results)
        outputs = np.array([result.scalars for result in row_results], object)[
            : arguments.row_count
        ]
        if self.reduce:
            outputs = self._reduce_rows(outputs)
        return self._unflatten_outputs(outputs, row_results)

    def _call_while_tracing(self, arguments: Arguments, context: TraceContext) -> Any:
        """Record the call on `arguments` in the enclosing trace `context`, and return its result.

        A reduction over non-differentiable rows is one instruction if `context` preserves row sums.
        Any other call is unrolled.
        """
        if (
            self.reduce
            and context.preserves_row_sums
            and arguments.row_count
            and not _has_differentiable_rows(arguments)
        ):
            return self._emit_row_sum(arguments, context)
        return self._run_unrolled(arguments)

    def _emit_row_sum(self, arguments: Arguments, context: TraceContext) -> Any:
        """Record the call on `arguments` in `context` as one `RowSum`, and return its result."""
        with use_trace_context(None):
            concrete_arguments = _concretize_arguments(arguments)
            trace = self.dispatcher.get_trace(concrete_arguments)
            trace = self.dispatcher.cover_rows(trace, concrete_arguments)
        if not trace:
            return context.fall_back(
                f"reduces {get_function_name(self.f)} over rows with a vmap that runs eagerly"
            )
        path_results = [path.flat_result for path in trace.paths]
        _check_same_structure(path_results)
        context.fields_read += trace.fields_read

        # A table of tracers is passed as operands. Any other is a constant of the instruction.
        operands = trace.get_shared_inputs(arguments)
        constant_tables: list[np.ndarray | None] = []
        float_tables = concrete_arguments.get_float_tables()
        for table, float_table in zip(arguments.tables, float_tables, strict=True):
            if table.dtype == object:
                operands += table.ravel().tolist()
                constant_tables.append(None)
            else:
                constant_tables.append(float_table.copy())
        program = _get_batch_program(trace, self.reduce)
        outputs = RowSum(program, constant_tables, arguments.row_count)(operands)
        if trace.has_guards:
            miss_total = outputs.pop()
            bool(miss_total == 0)  # the conversion adds a guard to the enclosing trace
        return self._unflatten_outputs(np.array(outputs, object), path_results)

    def _reduce_rows(self, outputs: np.ndarray) -> np.ndarray:
        """Return the sum or the mean of each column of `outputs`, which may hold `Value`s."""
        reduce_column = total if self.reduce == "sum" else mean
        return np.array([*map(reduce_column, outputs.T)], object)

    def _unflatten_outputs(self, outputs: np.ndarray, results: Sequence[FlatResult]) -> Any:
        """Return the result rebuilt from `outputs`, with the structure that all `results` share.

        The scalar type of each leaf is promoted over its types in `results`: bool, then int, then
        float.
        """
        scalar_types = []
        for specs in zip(*[result.leaf_specs for result in results], strict=True):
            scalar_type = promote_scalar_types(
                {spec.scalar_type for spec in specs if isinstance(spec, OutputSpec)}
            )
            if self.reduce == "mean":
                scalar_type = float
            elif self.reduce == "sum" and scalar_type is bool:
                scalar_type = int
            scalar_types.append(scalar_type)
        return results[0].unflatten(outputs, scalar_types)


def _get_batch_program(trace: TracedFunction, reduce: str | None) -> Program:
    """Return the cached program that runs `trace` on a table of rows, reduced by `reduce`.

    If `trace` has guards, the last output is the miss flag.
    """

    def build_batch_program(trace: TracedFunction) -> Program:
        merged = trace.merged_paths
        outputs = merged.outputs + ([merged.miss_flag] if trace.has_guards else [])
        return build_program(merged, outputs, reduce)

    return trace.get_artifact((vmap, reduce), build_batch_program)


def _build_row_program(trace: TracedFunction) -> Program:
    """Return the program of `trace` for one row, whose scalars follow the shared inputs."""
    merged = trace.merged_paths
    inputs = [*merged.shared_nodes, *chain(*merged.mapped_nodes)]
    return Program(merged.tape, inputs, [], merged.outputs)


def _wrap_row_outputs(
    row_program: Program,
    arguments: Arguments,
    shared_inputs: list[Scalar],
    shared_data: np.ndarray,
    row_data: np.ndarray,
    outputs: np.ndarray,
) -> np.ndarray:
    """Return `outputs` with a node for each entry that depends on a `Value`.

    `outputs[i]` is the result of `row_program` on `shared_data` and `row_data[i]`. The operands
    of the nodes come from `shared_inputs` and from the mapped leaves of `arguments`.
    """
    shared_count = len(shared_inputs)
    shared_operands = tuple(
        shared_inputs[i] for i in row_program.differentiable_inputs if i < shared_count
    )
    value_tables = [
        arguments.leaves[index].reshape(arguments.row_count, -1)
        for index in arguments.mapped_indices
        if arguments.specs[index].scalar_type is Value
    ]
    nodes = np.empty(outputs.shape, object)
    for row_index, (row, row_outputs) in enumerate(zip(row_data, outputs, strict=True)):
        operands = shared_operands
        for table in value_tables:
            operands += tuple(table[row_index])
        call = CompiledCall("vmap", row_program, (shared_data, row), (), operands)
        nodes[row_index] = call.wrap_outputs(row_outputs, row_program.differentiable_outputs)
    return nodes


def _has_differentiable_rows(arguments: Arguments) -> bool:
    """Return whether a mapped leaf of `arguments` holds a `Value` that is not a tracer."""
    for table in arguments.tables:
        if table.dtype == object and not set(map(type, table.flat)) <= {float, *TRACER_TYPES}:
            return True
    return False


def _concretize_arguments(arguments: Arguments) -> Arguments:
    """Return a copy of `arguments` with each tracer replaced by its current number."""
    leaves = [*map(_concretize_leaf, arguments.leaves)]
    concrete_arguments = Arguments(arguments.treedef, leaves, arguments.mapped_indices)
    for index in arguments.mapped_indices:
        # A table without tracers keeps its spec, which may have a builtin scalar type.
        if arguments.specs[index].scalar_type is not Value:
            concrete_arguments.specs[index] = arguments.specs[index]
    return concrete_arguments


def _concretize_leaf(leaf: Any) -> Any:
    if type(leaf) in TRACER_TYPES:
        return get_data(leaf)
    if type(leaf) in (list, tuple):
        return tree_map(_concretize_leaf, leaf)
    if isinstance(leaf, np.ndarray) and leaf.dtype == object:
        return as_array([*map(_concretize_leaf, leaf.flat)], leaf.shape)
    return leaf


def _check_same_structure(results: Sequence[FlatResult]) -> None:
    """Raise ValueError unless all `results` have the same structure and leaf shapes."""
    for result in results[1:]:
        if result.structure != results[0].structure:
            raise ValueError("vmap requires a result of the same shape and structure for every row")
