"""The tape: the trace of a function, as a list of primitive operations."""

import operator
from collections.abc import Sequence
from itertools import compress, repeat
from typing import cast

from ...reductions import DOT
from ...value import Value
from .instructions import INNER_PRODUCT, SCATTER_ADD, InstructionList

# The op of a comparison is its name, such as "lt". Its result is 1.0 or 0.0.
COMPARISONS = {
    comparison.__name__: comparison
    for comparison in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq)
}

# Marker ops return their operand unchanged, and disappear in lowering. The first blocks gradients,
# as `.data` does. The others annotate a gradient computation for masking.py.
STOP_GRADIENT = "stop_gradient"
# A local derivative that is 0 for a branch not taken.
BRANCH_PARTIAL = "branch_partial"
# A derivative whose accumulation is complete.
FINAL_GRADIENT = "final_gradient"
# FINAL_GRADIENT for a derivative that represents a float, and so blocks gradients too.
DETACHED_GRADIENT = "detached_gradient"
# FINAL_GRADIENT for each element of a vector, with one result for each.
FINAL_GRADIENT_VECTOR = "final_gradient_vector"
# (derivatives, flags) gives the derivatives. A flag of 0 identifies a branch not taken.
GATED_GRADIENT_VECTOR = "gated_gradient_vector"

# The derivative rule of a user-defined primitive may call a primitive, so tracing these rules is
# recursive. It stops at this order, and a derivative of any higher order is UNKNOWN_DERIVATIVE.
MAX_PRIMITIVE_ORDER = 4
UNKNOWN_DERIVATIVE = "unknown_derivative"

# A sum of fewer products than this keeps scalar operands.
MIN_VECTOR_LENGTH = 4

# The ops that can produce a derivative of 0 for a branch not taken.
BRANCH_OPS = frozenset({BRANCH_PARTIAL, SCATTER_ADD, GATED_GRADIENT_VECTOR})

get_creation_index = operator.attrgetter("creation_index")


class NonDifferentiableValue(Value):
    """The base class of nodes that represent builtin numbers, and so receive no gradient."""

    __slots__ = ()


class Tape(InstructionList):
    """An instruction list whose leaves are constants and `Value`s.

    An op is an `Op` or a `Reduction` of the engine, the name of a comparison, a marker op, a vector
    op from instructions.py, or a sum over rows (`RowSum` in program.py).
    """

    unmarked_ops = frozenset({*COMPARISONS, STOP_GRADIENT, BRANCH_PARTIAL, DETACHED_GRADIENT})

    def __init__(self) -> None:
        super().__init__()
        self.leaves: dict[int, Value] = {}  # the inputs, whose data is read on each call

    @property
    def differentiable(self) -> list[bool]:
        """Return a flag for each instruction: whether a gradient can flow from it to a `Value`."""
        return self.marked

    def add_leaf(self, node: Value) -> int:
        """Return the index of the leaf that reads `node`, adding it if it is new."""
        next_index = len(self.ops)
        index = self._index_cache[Value].setdefault(node.creation_index, next_index)
        if index == next_index:
            self._append_leaves([not issubclass(type(node), NonDifferentiableValue)])
            self.leaves[index] = node
        return index

    def add_leaves(self, nodes: Sequence[Value]) -> list[int]:
        """Return `add_leaf(node)` for each of `nodes`, with no Python loop in the common cases."""
        creation_indices = list(map(get_creation_index, nodes))
        leaf_cache = self._index_cache[Value]
        cached_indices = list(map(leaf_cache.get, creation_indices))
        if None not in cached_indices:
            return cast("list[int]", cached_indices)

        can_add_in_bulk = (
            not any(cached_indices)
            and len(set(creation_indices)) == len(nodes)
            and len(set(map(type, nodes))) == 1
        )
        if not can_add_in_bulk:
            return list(map(self.add_leaf, nodes))
        is_differentiable = not issubclass(type(nodes[0]), NonDifferentiableValue)
        indices = list(self._append_leaves([is_differentiable] * len(nodes)))
        leaf_cache.update(zip(creation_indices, indices, strict=True))
        self.leaves.update(zip(indices, nodes, strict=True))
        return indices

    def add_dot(self, xs: Sequence[int], ys: Sequence[int], bias: int) -> int:
        """Add `bias` + Σ `xs[k]`·`ys[k]`, and return its index.

        The op is INNER_PRODUCT for at least `MIN_VECTOR_LENGTH` products, and otherwise DOT.
        """
        if len(xs) < MIN_VECTOR_LENGTH:
            return self.add(DOT, (*xs, *ys, bias))
        return self.add(INNER_PRODUCT, (self.add_vector(xs), self.add_vector(ys), bias))

    def has_branches(self) -> bool:
        """Return whether some derivative on the tape may be 0 because a branch is not taken."""
        return not BRANCH_OPS.isdisjoint(self.ops)

    def count_operands(self) -> int:
        """Return an estimate of the number of scalar operands that one eager call processes."""
        inner_products = compress(self.args, map(operator.is_, self.ops, repeat(INNER_PRODUCT)))
        # A vector that several inner products share is stored once, but processed by each.
        product_count = sum(len(self.args[vector]) for vector, _, _ in inner_products)
        return sum(map(len, self.args)) + product_count
