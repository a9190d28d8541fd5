"""`jit`: compilation of a function for one call at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..autodiff.evaluation import unwrap_local_values
from ..autodiff.pytree import flatten_into, make_call_treedef
from ..autodiff.transformed_function import Transformed, UserFunction
from ..equality import get_numeric_equality_start
from ..operation import gather_data, get_data
from ..value import Scalar, creation_counter
from .arguments import Arguments, LeafSpec, get_leaf_scalars, get_leaf_spec
from .compiled_nodes import DENSE_JACOBIAN_REASON, CompiledCall, is_jacobian_too_dense
from .dispatcher import Bailout, Dispatcher, dispatch_call
from .traced_function import TracedFunction, build_program
from .tracing.patches import is_inline

# A function from the leaves of the arguments to the result, or to `Bailout.GUARD_FAILED`.
EntryPoint = Callable[[Sequence[Any]], Any]

_GUARD_FAILED = Bailout.GUARD_FAILED  # saves an attribute lookup in every cached call


def jit[**Parameters, Result](f: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Return `f` compiled to machine code. The first call traces `f`; later calls reuse the trace.

    A result that depends on a `Value` is a `Value`. A call raises TraceError if `f` has behavior
    that compiled code cannot reproduce, such as a side effect.

    >>> from autograd_core import Value
    >>> w = Value(3)
    >>> jit(lambda x: w * x if x > 0 else 0.0)(2.0).backward()
    >>> w.grad
    2.0
    """
    return JitFunction(f, Dispatcher(f))


class JitFunction(Transformed):
    """The function that `jit` returns.

    With `defer_compilation`, it runs eagerly until its call count reaches the threshold at which
    `dispatcher` compiles.
    """

    def __init__(
        self, f: UserFunction, dispatcher: Dispatcher, defer_compilation: bool = False
    ) -> None:
        super().__init__(jit, f)
        self.dispatcher = dispatcher
        self._expected_call_count = 0 if defer_compilation else math.inf
        # The key, the snapshot and the entry point of the latest call whose arguments were all
        # positional leaves. Most calls match it, and then skip flattening and the dispatcher.
        self._inline_cache: tuple[Any, Any, Any] = None, None, None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_inline():
            return self.f(*args, **kwargs)
        key, snapshot, entry_point = self._inline_cache
        if (
            not kwargs
            and key == [*map(get_leaf_spec, args), get_numeric_equality_start()]
            and not snapshot.is_stale()
            and (result := entry_point(args)) is not _GUARD_FAILED
        ):
            self.dispatcher.recent_row_count += 1
            return result
        return self._call_through_dispatcher(args, kwargs)

    def _call_through_dispatcher(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the result of the call with `args` and `kwargs`, which missed the inline cache.

        A compiled call whose arguments are all positional leaves may replace the inline cache.
        """
        # Only built-in containers are flattened: `f` may use the identity or methods of any other.
        leaves: list[Any] = []
        arg_treedefs = [flatten_into(leaves, x, builtin_only=True) for x in args]
        if kwargs:
            kwargs_treedef = flatten_into(leaves, kwargs, builtin_only=True)
            arguments = Arguments(make_call_treedef(arg_treedefs, kwargs_treedef), leaves)
        else:
            arguments = Arguments(make_call_treedef(arg_treedefs), leaves)
        is_cacheable = not (kwargs or any(arg_treedefs) or get_numeric_equality_start())
        self._expected_call_count += 1
        return dispatch_call(
            self.dispatcher.get_trace(arguments, self._expected_call_count),
            run_compiled=lambda trace: self._run_compiled(trace, arguments, is_cacheable),
            extend_trace=lambda trace: self.dispatcher.extend_trace(trace, arguments, [0]),
            run_eagerly=lambda: self._run_eagerly(args, kwargs),
        )

    def _run_compiled(self, trace: TracedFunction, arguments: Arguments, is_cacheable: bool) -> Any:
        """Return the result of the compiled `trace` on `arguments`, or a `Bailout`.

        If `is_cacheable`, a successful call stores its entry point in the inline cache.
        """
        entry_point = trace.get_artifact(jit, _build_entry_point)
        if entry_point is None:
            self.dispatcher.warn(DENSE_JACOBIAN_REASON)
            return Bailout.UNSUPPORTED
        result = entry_point(arguments.leaves)
        # The specs differ if the trace has static integers, which the inline key would ignore.
        if is_cacheable and result is not _GUARD_FAILED and arguments.specs == trace.specs:
            self._inline_cache = [*arguments.specs, None], trace.snapshot, entry_point
        return result

    def _run_eagerly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return `f(*args, **kwargs)`, with local `Value`s as floats, as in compiled code."""
        start_index = next(creation_counter)
        return unwrap_local_values(self.f(*args, **kwargs), start_index)


def _build_entry_point(trace: TracedFunction) -> EntryPoint | None:
    """Compile `trace` and return its entry point, or None if its Jacobian is too dense."""
    merged = trace.merged_paths
    has_guards = trace.has_guards
    program = build_program(merged, merged.outputs + ([merged.path_index] if has_guards else []))
    if is_jacobian_too_dense(program, trace.operand_count):
        return None

    # Everything that does not depend on the call is computed once, outside `run_call`.
    input_buffer, output_buffer, run_kernel = program.runner
    buffer_lock = program.lock
    number_slots, value_slots, captured_start = _partition_input_buffer(trace, input_buffer)
    captured_slot = input_buffer[captured_start:]
    captured_values = merged.captured_values
    captured_operands = tuple(
        [program.inputs[i] for i in program.differentiable_inputs if i >= captured_start]
    )
    result_builders = [path.flat_result.make_builder() for path in merged.paths]
    is_differentiable = merged.tape.differentiable
    differentiable_outputs = [
        [index for index, output in enumerate(path.outputs) if is_differentiable[output]]
        for path in merged.paths
    ]

    def run_call(leaves: Sequence[Any]) -> Any:
        argument_operands: list[Scalar] = []
        with buffer_lock:
            for index, slot, subscript in number_slots:
                slot[subscript] = leaves[index]
            for index, slot, spec in value_slots:
                scalars = get_leaf_scalars(leaves[index], spec)
                slot[:] = [*map(get_data, scalars)]
                argument_operands += [x for x in scalars if type(x) is not float]
            if captured_values:
                captured_slot[:] = gather_data(captured_values)
            run_kernel()
            path_index = int(output_buffer[-1]) if has_guards else 0
            if path_index < 0:
                return _GUARD_FAILED
            if not differentiable_outputs[path_index]:
                return result_builders[path_index](output_buffer)
            operands = (*argument_operands, *captured_operands)
            call = CompiledCall("jit", program, [input_buffer.copy()], (), operands)
            outputs = call.wrap_outputs(output_buffer, differentiable_outputs[path_index])
        return merged.paths[path_index].flat_result.unflatten(np.array(outputs, object))

    return run_call


def _partition_input_buffer(
    trace: TracedFunction, input_buffer: np.ndarray
) -> tuple[list[tuple[int, np.ndarray, Any]], list[tuple[int, np.ndarray, LeafSpec]], int]:
    """Assign each input leaf of `trace` its slot, a view of `input_buffer`.

    Return `(leaf index, slot, subscript to assign to)` for the leaves that hold only numbers,
    `(leaf index, slot, spec)` for those that hold `Value`s, and the offset at which the
    captured `Value`s start.
    """
    number_slots = []
    value_slots = []
    offset = 0
    for index, (spec, nodes) in enumerate(zip(trace.specs, trace.argument_nodes, strict=True)):
        slot = input_buffer[offset : offset + len(nodes)]
        offset += len(nodes)
        if spec.has_values:
            value_slots.append((index, slot, spec))
        elif not spec.is_static:
            subscript = 0 if spec.container_type is None else ...  # NumPy assigns to [0] faster
            number_slots.append((index, slot.reshape(spec.shape or 1), subscript))
    return number_slots, value_slots, offset
