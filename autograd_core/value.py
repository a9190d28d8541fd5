"""`Value`, a float that records how it was computed. This file is a complete engine for + - and *.

There is one difference from micrograd. There, each result holds a `_backward` function. Here, each
result holds its *local derivatives*: its derivative with respect to each of its operands. For
y = a * b they are dy/da = b and dy/db = a, which the code calls `da` and `db`. One loop, in
`backward()`, then applies the chain rule for every operation.

Read ops.py next, for exp, tanh and the other operations.
"""

from collections.abc import Iterable
from itertools import count
from operator import attrgetter
from typing import Any

# is_real(x) tests for a Python or NumPy number. as_float(x) is float(x), but accepts only those.
from .inputs import as_float, is_real

# Shortcuts such as x.tanh(), comparisons and printing. Nothing in this file depends on them.
from .methods import ValueMethods

# Every `.grad` starts as this 0.0, which means "no gradient yet": `backward()` skips such a node.
# It is an ordinary zero in a sum. But float("0") is a new object, which any `+=` replaces,
# so `is` can tell it from a gradient that was computed as 0.0.
UNSET_GRAD = float("0")

# Gives each node its `creation_index`: next(creation_counter) is 0, then 1, then 2...
creation_counter = count()


class Value(ValueMethods):
    """A float in a computation graph.

    >>> a, b = Value(2), Value(-3)
    >>> y = a * b + a
    >>> y.backward()
    >>> y.data, a.grad, b.grad
    (-4.0, -2.0, 2.0)
    """

    # Listing the attributes in advance makes each node smaller and faster.
    __slots__ = ("_number", "grad", "label", "op", "creation_index", "_a", "_da", "_b", "_db")

    def __init__(self, data: float, label: str = "", *args: object, **kwargs: object) -> None:
        """Create a *leaf*: a node with no operands, such as an input or a weight."""
        # `args` and `kwargs` are only there to catch micrograd's Value(6, (a, b), "*").
        if args or kwargs or not isinstance(label, str):
            raise TypeError(
                "Value takes only data (a number) and label (a str): "
                "to define an operation, use autograd_core.primitive()"
            )
        self._number = as_float(data)  # users read and write it as `.data`
        self.grad = UNSET_GRAD
        self.label = label  # the node's name in diagrams
        self.op = ""  # the operation that computed the node, such as "*"; a leaf has none
        self.creation_index = next(creation_counter)
        self._a: Scalar | None = None  # the first operand; a Scalar is a Value or a float
        self._da: float | None = None  # d(self)/d(a)
        self._b: Scalar | None = None  # the second operand
        self._db: float | None = None  # d(self)/d(b)

    @property
    def data(self) -> float:
        """The node's number. An assigned number is validated and converted to a float."""
        return self._number

    @data.setter
    def data(self, number: float) -> None:
        self._number = as_float(number)

    # Each operator computes its result and the local derivatives da and db. It passes them to
    # make_node(), below this class, which only stores them in a new Value.
    #
    # A constant, such as the 2 in x + 2, does not become a node. It needs no gradient, so its
    # derivative is None. For any other type, NotImplemented makes Python try `other.__radd__`
    # or its counterpart.

    def __add__(self, other: Scalar) -> Value:
        if isinstance(other, Value):
            result = self._number + other._number
            da, db = 1.0, 1.0
            return make_node("+", result, self, da, other, db)
        if is_real(other):
            constant = float(other)
            result = self._number + constant
            da = 1.0
            return make_node("+", result, self, da, constant, None)
        return NotImplemented

    def __sub__(self, other: Scalar) -> Value:
        if isinstance(other, Value):
            result = self._number - other._number
            da, db = 1.0, -1.0
            return make_node("-", result, self, da, other, db)
        if is_real(other):
            constant = float(other)
            result = self._number - constant
            da = 1.0
            return make_node("-", result, self, da, constant, None)
        return NotImplemented

    def __mul__(self, other: Scalar) -> Value:
        if isinstance(other, Value):
            da, db = other._number, self._number  # each derivative is the other factor
            result = self._number * other._number
            return make_node("*", result, self, da, other, db)
        if is_real(other):
            constant = float(other)
            result = self._number * constant
            da = constant
            return make_node("*", result, self, da, constant, None)
        return NotImplemented

    # Python calls these three when the constant is on the left, as in 2 * x. Then `self` is b.

    def __radd__(self, other: float) -> Value:
        if is_real(other):
            constant = float(other)
            result = constant + self._number
            db = 1.0
            return make_node("+", result, constant, None, self, db)
        return NotImplemented

    def __rsub__(self, other: float) -> Value:
        if is_real(other):
            constant = float(other)
            result = constant - self._number
            db = -1.0
            return make_node("-", result, constant, None, self, db)
        return NotImplemented

    def __rmul__(self, other: float) -> Value:
        if is_real(other):
            constant = float(other)
            result = constant * self._number
            db = constant
            return make_node("*", result, constant, None, self, db)
        return NotImplemented

    def operands(self) -> tuple[Scalar | None, ...]:
        """Return the operands a and b. A missing one is None: tanh(a) has no b."""
        return self._a, self._b

    def edges(self) -> Iterable[tuple[Any, float | None]]:
        """Return each operand with its local derivative.

        A derivative of None means that no gradient flows to that operand. The operand is a
        constant, or is missing, or has no effect on the result, like a negative x in relu(x).
        """
        return (self._a, self._da), (self._b, self._db)

    def backward(self) -> None:
        """Add d(self)/d(leaf) to the `.grad` of every leaf that this value depends on."""
        nodes = topological_order([self])
        # Clear the gradients of any earlier call. Leaves are not in `nodes`, so they accumulate.
        for node in nodes:
            node.grad = UNSET_GRAD
        self.grad += 1.0  # d(self)/d(self); it is += because `self` may be a leaf

        # In reverse order, a node has received all of its gradient before it passes that on.
        for node in reversed(nodes):
            if node.grad is UNSET_GRAD:
                # No gradient flowed to this node, so skip it. Multiplying by 0 instead would not
                # be safe: a local derivative can be infinite (sqrt's at 0), and inf * 0 is nan.
                node.grad = 0.0
                continue
            for operand, local_grad in node.edges():
                if local_grad is not None:
                    operand.grad += local_grad * node.grad  # the chain rule


Scalar = Value | float  # in type hints: a node or a constant


def make_node(
    op: str,  # the operation's name
    result: float,  # the number that it computed
    a: Scalar,  # the first operand
    da: float | None,  # d(result)/d(a)
    b: Scalar | None,  # the second operand
    db: float | None,  # d(result)/d(b)
) -> Value:
    """Return a new `Value` that holds the result of an operation."""
    node = object.__new__(Value)  # create it without running __init__, which is for leaves
    node._number = result
    node.grad = UNSET_GRAD
    node.label = ""
    node.op = op
    node.creation_index = next(creation_counter)
    node._a = a
    node._da = da
    node._b = b
    node._db = db
    return node


def topological_order(roots: Iterable[Value]) -> list[Value]:
    """Return `roots` and the nodes that they depend on, each after its operands. Omit leaves.

    A node is always created after its operands, so the order of creation is such an order.
    """
    visited = set()
    queue: list[Scalar | None] = list(roots)
    # The queue grows during the loop. Recursion would fail on a graph that is 1,000 nodes deep.
    for node in queue:
        # Skip constants and missing operands (not Values), leaves (no op), and repeats.
        if isinstance(node, Value) and node.op and node not in visited:
            visited.add(node)
            queue += node.operands()
    return sorted(visited, key=attrgetter("creation_index"))
