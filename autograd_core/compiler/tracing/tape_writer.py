"""Translation of the nodes that a traced function creates into instructions on a tape."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NoReturn

from ...autodiff.chain_rule import apply_rule
from ...operation import PRIMITIVES, NaryValue, Op, Reduction, get_data, get_operation
from ...ops import WHERE
from ...reductions import DOT, TOTAL
from ...value import Scalar, Value, creation_counter
from ..errors import FallbackError, TraceError, get_current_source_line
from ..ir.instructions import INNER_PRODUCT
from ..ir.tape import (
    MAX_PRIMITIVE_ORDER,
    MIN_VECTOR_LENGTH,
    UNKNOWN_DERIVATIVE,
    Tape,
    get_creation_index,
)
from .tracers import TRACER_TYPES, BoolTracer, NaryTracer, Tracer, get_trace_context
from .weighted_sums import DeferredNodes, WeightedSum

OTHER_THREADS_MESSAGE = (
    "cannot compile a function that computes with its inputs in other threads: use one thread"
)

# The types of the operands that are builtin numbers in an eager call.
_EAGER_FLOAT_TYPES = {float, *TRACER_TYPES}
_LEAF_TYPES = {Value, Tracer}
_IDENTITY = PRIMITIVES["identity"]


def _get_inlined_partials(operands: Sequence[Scalar]) -> list[Any]:
    """Return the partial derivatives of INLINED_PRIMITIVE, which are among its `operands`."""
    input_count = len(operands) // 2
    if input_count:
        return [None, *operands[1 + input_count :], *[None] * input_count]
    context = get_trace_context()
    if context and isinstance(operands[0], Value):
        return [context.record_instruction(Tracer(math.nan), UNKNOWN_DERIVATIVE, ())]
    return [math.nan]


# A call of a user-defined primitive. The operands are its result, its inputs, and its partial
# derivative for each input; or only its result, if the derivatives were not traced.
INLINED_PRIMITIVE = Reduction("primitive", lambda operands: operands[0], _get_inlined_partials)


class TapeWriter:
    """The mapping from the nodes of one trace to instructions on `tape`.

    A node that was created before the writer becomes a leaf of the tape, whose data is read on each
    call. A node that corresponds to a float in an eager call is converted to a `Tracer`.
    """

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.start_index = next(creation_counter)
        self.instruction_indices: dict[int, int] = {}  # by the node's creation index
        self.failure: TraceError | None = None
        self._deferred = DeferredNodes()
        self._vector_cache: dict[tuple[int, ...], tuple[int, bool, Sequence[Scalar]]] = {}
        self._primitive_depth = 0

    # From nodes to instructions

    def get_instruction(self, operand: Scalar) -> int:
        """Return the index of the instruction for `operand`, writing it first if necessary."""
        if not isinstance(operand, Value):
            return self.tape.add_constant(float(operand))
        return self.instruction_indices.get(operand.creation_index) or self._resolve_node(operand)

    def get_vector(self, elements: Sequence[Scalar]) -> tuple[int, bool]:
        """Return the index of the VECTOR of `elements`, and a flag for their eager type.

        The flag is true if every element is a builtin number in an eager call.
        """
        key = tuple(map(id, elements))
        if key not in self._vector_cache:
            is_eager_float = all(
                element_type in TRACER_TYPES or not issubclass(element_type, Value)
                for element_type in set(map(type, elements))
            )
            index = self.tape.add_vector(self._get_instructions(elements))
            # The entry references the elements, so that their ids cannot be reused.
            self._vector_cache[key] = index, is_eager_float, elements
        return self._vector_cache[key][:2]

    def bind_nodes(self, nodes: Iterable[Value], indices: Iterable[int]) -> None:
        """Associate each of `nodes` with the corresponding instruction in `indices`."""
        self.instruction_indices.update(zip(map(get_creation_index, nodes), indices, strict=True))

    def _get_instructions(self, operands: Sequence[Any]) -> Iterable[int]:
        """Return the instruction for each of `operands`, added in bulk if all are leaves."""
        if (
            _LEAF_TYPES.issuperset(map(type, operands))
            and max(map(get_creation_index, operands), default=0) < self.start_index
        ):
            return self.tape.add_leaves(operands)
        return map(self.get_instruction, operands)

    def _resolve_node(self, node: Value, as_condition: bool = False) -> int:
        """Return the instruction for a `node` that has no entry in `instruction_indices`.

        `as_condition` indicates that only the node's truth value is used.
        """
        if node.creation_index in self._deferred.unwritten:
            return self._write_deferred(node)
        if isinstance(node, BoolTracer) and node.is_negative:
            if not as_condition:
                self.fall_back(
                    "computes with ~ of a Python bool, which is -1 or -2: "
                    "invert the comparison, as in x <= 0 for ~(x > 0)"
                )
            return self.instruction_indices[-node.creation_index]  # see `select_condition`
        if node.creation_index < self.start_index:
            index = self.tape.add_leaf(node)
        elif node.op:  # an operation that was not reported to this writer
            self.raise_failure(TraceError(OTHER_THREADS_MESSAGE))
        else:  # a leaf that the traced function created
            index = self.tape.add_constant(get_data(node))
        self.instruction_indices[node.creation_index] = index
        return index

    # Recording new nodes

    def record_instruction[Node: Value](
        self, node: Node, op: Hashable, operands: Sequence[Scalar]
    ) -> Node:
        """Record `op(*operands)` as the instruction for `node`, and return `node`."""
        args = tuple(map(self.get_instruction, operands))
        self.instruction_indices[node.creation_index] = self.tape.add(op, args)
        return node

    def record_node(self, node: Value, operands: Sequence[Scalar]) -> None:
        """Record `node`, which an engine operation has just created from `operands`."""
        op: Hashable = get_operation(node)
        indices = self.instruction_indices
        tape = self.tape
        if op is TOTAL and (weighted_sum := self._deferred.match_terms(operands)):
            indices[node.creation_index] = self._write_weighted_sum(weighted_sum)
            if _EAGER_FLOAT_TYPES.issuperset(map(type, operands)):
                node.__class__ = NaryTracer
            return

        args = []
        is_eager_float = op is not _IDENTITY  # `grad` makes a number differentiable with identity
        if op is DOT and (length := len(operands) // 2) >= MIN_VECTOR_LENGTH:
            left, is_left_float = self.get_vector(operands[:length])
            right, is_right_float = self.get_vector(operands[length:-1])
            op = INNER_PRODUCT
            args = [left, right]
            is_eager_float = is_left_float and is_right_float
            operands = operands[-1:]  # the bias
        for operand in operands:  # `get_instruction` is inlined, since this runs for each node
            if isinstance(operand, float):
                args.append(tape.add_constant(operand))
            else:
                args.append(
                    indices.get(operand.creation_index)
                    or self._resolve_node(operand, as_condition=op is WHERE and not args)
                )
                is_eager_float = is_eager_float and type(operand) in TRACER_TYPES
        if is_eager_float:
            node.__class__ = NaryTracer if type(node) is NaryValue else Tracer

        if op is _IDENTITY:
            indices[node.creation_index] = args[0]
        elif type(op) is Op and PRIMITIVES.get(op.name) is not op:
            indices[node.creation_index] = self._inline_primitive(op, operands, args)
        else:
            indices[node.creation_index] = tape.add(op, tuple(args))

    def defer_node(self, node: Value, left: Scalar, right: Scalar) -> None:
        """Defer writing `node`, which is `left + right` or `left * right`, until it is used.

        By that time it may be part of a weighted sum. See weighted_sums.py.
        """
        deferred = self._deferred
        deferred.unwritten.add(node.creation_index)
        if node.op == "+":
            deferred.additions.add(node.creation_index)
        else:
            deferred.products.add(node.creation_index)
        if type(left) in _EAGER_FLOAT_TYPES and type(right) in _EAGER_FLOAT_TYPES:
            node.__class__ = Tracer

    def _write_deferred(self, root: Value) -> int:
        """Write the deferred node `root` after its deferred dependencies, and return its index.

        The traversal uses an explicit stack, since a chain can be millions of nodes deep.
        """
        unwritten = self._deferred.unwritten
        stack = [root]
        # The match, if any, for each node on the stack whose dependencies were already pushed.
        matches: dict[int, WeightedSum | None] = {}
        while stack:
            node = stack.pop()
            creation_index = node.creation_index
            if creation_index not in unwritten:
                continue
            operands: Any = node.operands()
            if creation_index in matches:
                weighted_sum = matches.pop(creation_index)
            else:
                weighted_sum = self._deferred.match_addition_chain(node)
                if weighted_sum:
                    operands = (weighted_sum.bias, *weighted_sum.xs, *weighted_sum.ys)
                dependencies = [
                    operand
                    for operand in operands
                    if type(operand) is not float and operand.creation_index in unwritten
                ]
                if dependencies:
                    matches[creation_index] = weighted_sum
                    stack.append(node)
                    stack += reversed(dependencies)
                    continue

            if weighted_sum:
                index = self._write_weighted_sum(weighted_sum)
            else:
                args = tuple(map(self.get_instruction, operands))
                index = self.tape.add(PRIMITIVES[node.op], args)
            self.instruction_indices[creation_index] = index
            unwritten.remove(creation_index)
            self._deferred.additions.discard(creation_index)
        return self.instruction_indices[root.creation_index]

    def _write_weighted_sum(self, weighted_sum: WeightedSum) -> int:
        bias = self.get_instruction(weighted_sum.bias)
        left, _ = self.get_vector(weighted_sum.xs)
        right, _ = self.get_vector(weighted_sum.ys)
        return self.tape.add(INNER_PRODUCT, (left, right, bias))

    def _inline_primitive(self, op: Op, operands: Sequence[Scalar], args: list[int]) -> int:
        """Trace the rules of the user-defined `op`, and return the index of the result.

        Unlike built-in rules, these may branch or be modified later, so they cannot be cached as
        formulas. `args` holds the instructions of `operands`.
        """
        needs_gradient = [self.tape.differentiable[index] for index in args]
        try:
            result = self.get_instruction(apply_rule(op.f, operands))
            if not any(needs_gradient) or self._primitive_depth == MAX_PRIMITIVE_ORDER:
                return self.tape.add(INLINED_PRIMITIVE, (result,))
            self._primitive_depth += 1
            partials = [
                apply_rule(rule, operands) if is_needed else 0.0
                for rule, is_needed in zip(op.partials, needs_gradient, strict=True)
            ]
            self._primitive_depth -= 1
        except TraceError:  # a subclass of TypeError
            raise
        except TypeError:
            self.reject(
                f"calls the primitive {op.name}, whose rules do not accept Values",
                "write them with the functions of autograd_core instead of math",
            )
        partial_indices = map(self.get_instruction, partials)
        return self.tape.add(INLINED_PRIMITIVE, (result, *args, *partial_indices))

    # Failures. `action` completes a sentence whose subject is the current line of user code.

    def reject(self, action: str, fix: str) -> NoReturn:
        """Raise a `TraceError` that reports the unsupported `action` and suggests `fix`."""
        source_line = get_current_source_line()
        self.raise_failure(TraceError(f"cannot compile {source_line}, because it {action}: {fix}"))

    def fall_back(self, action: str) -> NoReturn:
        """Raise a `FallbackError` that reports `action`, so that the function runs eagerly."""
        self.raise_failure(FallbackError(f"{get_current_source_line()} {action}"))

    def raise_failure(self, error: TraceError) -> NoReturn:
        """Raise `error`, and store it in `failure` unless an earlier error is stored.

        The stored error persists even if the traced function catches the exception.
        """
        self.failure = self.failure or error
        raise error
