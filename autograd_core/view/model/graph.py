"""A read-only view of a computation graph: its nodes in forward order, their edges and names."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain, count
from math import isclose, isnan
from typing import Any, NamedTuple

from ...floats import SuppressFloatWarnings
from ...operation import PRIMITIVES, NaryValue, Op, get_operands, get_operation
from ...reductions import apply_reduction
from ...value import Scalar, Value, topological_order
from .neurons import find_neuron_roles
from .rules import format_rule
from .text import (
    MAX_TEXT_WIDTH,
    format_number,
    format_operation,
    parenthesize_negative,
    sanitize_text,
    truncate_items,
)

Names = Mapping[str, object] | None  # variables by name, as `locals()` returns them

MAX_NAMED_ITEMS = 1000  # the number of items of a list variable that are named, as in w[0]
MAX_OPERAND_WIDTH = 20  # characters of an operand's name within an expression
MAX_EXPRESSION_TERMS = 4
MAX_RULE_OPERANDS = 1000  # formatting a derivative rule takes time linear in the operand count

# Subclasses, such as the result of a compiled function, have no operation that can be reapplied.
_EAGER_NODE_TYPES = (Value, NaryValue)


class Edge(NamedTuple):
    """One use of an operand by a node. `x * x` has two edges, which differ in `position`."""

    node: Value
    position: int
    operand: Any  # a Value, or a float for a constant
    local_grad: float | None  # None for a constant, and for a branch that was not taken

    @property
    def local(self) -> float:
        """The local derivative for display, with 0 in place of None."""
        return 0.0 if self.local_grad is None else self.local_grad

    @property
    def key(self) -> tuple[Value, int]:
        """The identity of the edge, for use in sets and dicts."""
        return self.node, self.position


class NamedGraph:
    """The graph of all `Value`s that `roots` depend on, with a display name for each.

    `nodes` lists them in forward order, with each leaf just before its first consumer. `roles`
    maps the net input and the activation of each neuron to that neuron.
    """

    def __init__(self, roots: Sequence[Value], names: Names) -> None:
        self.roots = roots
        self.nodes = _collect_nodes(roots)
        self.roles = find_neuron_roles(self.nodes)

        # In reverse, so that the first name is selected if several variables refer to one node.
        variables = reversed(list(_iter_variables(names)))
        self._variable_names = {node: name for name, node in variables}
        self._reserved_names = {node.label for node in self.nodes}
        self._reserved_names.update(self._variable_names.values())
        unnamed_nodes = (
            node
            for node in self.nodes
            if not (node.label or node in self._variable_names or node in self.roles)
        )
        self._serial_numbers = dict(zip(unnamed_nodes, count(1)))

    def has_more_edges_than(self, limit: int) -> bool:
        """Return whether the edge count exceeds `limit`. Counting stops once it does."""
        edge_counts = map(len, map(get_operands, self.nodes))
        return any(total > limit for total in accumulate(edge_counts))

    @cached_property
    def reachable_nodes(self) -> set[Value]:
        """The nodes that receive a gradient: each has a path to a root with no untaken branch."""
        reachable: set[Any] = set(self.roots)
        for node in reversed(self.nodes):
            if node in reachable:
                reachable.update(
                    [operand for operand, local_grad in node.edges() if local_grad is not None]
                )
        return reachable

    def is_named(self, node: Value) -> bool:
        """Return whether `node` has a label or a variable name."""
        return bool(node.label) or node in self._variable_names

    def get_display_name(self, node: Value, max_width: int = MAX_TEXT_WIDTH) -> str:
        """Return the label, variable name or neuron role name of `node`, in order of priority.

        The name is truncated to `max_width` characters. A node without such a name is assigned v1,
        v2, ... in forward order.
        """
        if node in self._serial_numbers:
            name = f"v{self._serial_numbers[node]}"
            while name in self._reserved_names:
                name += "′"
            return name
        if node in self.roles and not self.is_named(node):
            return sanitize_text(self.roles[node].format_name(), max_width)
        return sanitize_text(str(node.label or self._variable_names.get(node, "x")), max_width)

    def format_expression(self, node: Value, numbers: bool = False) -> str:
        """Format the operation of `node` with its operands' names, or their data if `numbers`."""
        if node.op == "dot" and node in self.roles:
            return _format_net_input(node) if numbers else "b + Σ weight × input"
        operands = get_operands(node)
        if node.op == "dot" or len(operands) > MAX_EXPRESSION_TERMS:
            return format_operation(node.op, [])
        if numbers:
            return format_operation(node.op, [format_number(get_operand_data(x)) for x in operands])
        return format_operation(node.op, [self._format_operand(x) for x in operands])

    def format_definition(self, node: Value) -> str:
        """Format `node` as an assignment such as `y = a * b`, or as its name if it is a leaf."""
        name = self.get_display_name(node)
        return f"{name} = {self.format_expression(node)}" if node.op else name

    def format_derivative(self, y: Value, x: Value) -> str:
        """Format the symbol ∂y/∂x with the display names of `y` and `x`."""
        return f"∂{self.get_display_name(y)}/∂{self.get_display_name(x)}"

    def format_local_grad(self, edge: Edge) -> str:
        """Format the local derivative of `edge` as an equation: ∂y/∂x = 1 - tanh(x)² = 0.42."""
        node = edge.node
        operands = get_operands(node)
        symbol = self.format_derivative(node, edge.operand)
        positions = [index for index, operand in enumerate(operands) if operand is edge.operand]
        if len(positions) > 1:
            symbol += f" (use {positions.index(edge.position) + 1} of {len(positions)})"

        equation_sides = [symbol]
        if _has_builtin_op(node) and len(operands) <= MAX_RULE_OPERANDS and not is_stale(node):
            operand_names = [self._format_operand(operand) for operand in operands]
            if rule := format_rule(node.op, operand_names, edge.position):
                equation_sides.append(rule)
        equation_sides.append(format_number(edge.local))
        return " = ".join(dict.fromkeys(equation_sides))  # a constant rule equals its value

    def _format_operand(self, operand: Scalar) -> str:
        if isinstance(operand, Value):
            return self.get_display_name(operand, MAX_OPERAND_WIDTH)
        return format_number(operand)


def get_incoming_edges(node: Value) -> list[Edge]:
    """Return an edge for each operand of `node`, including the constants."""
    return [
        Edge(node, position, operand, local_grad)
        for position, (operand, local_grad) in enumerate(node.edges())
        if operand is not None
    ]


def get_operand_data(operand: Scalar) -> float:
    """Return the `.data` of a `Value`, or `operand` itself if it is a constant."""
    return operand.data if isinstance(operand, Value) else operand


def require_value(argument: object, parameter_name: str) -> None:
    """Raise a `TypeError` that names `parameter_name` unless `argument` is a `Value`."""
    if not isinstance(argument, Value):
        raise TypeError(
            f"{parameter_name} must be a Value, got {type(argument).__name__} {argument!r:.40}: "
            "wrap the inputs in Value(...) before computing with them"
        )


def resolve_names(names: Names) -> Names:
    """Return `names`, or if it is None, the local and global variables of the user's frame.

    Call this directly from the public API function: the user's frame must be at stack depth 2.
    """
    if names is not None:
        return names
    user_frame = sys._getframe(2)
    local_variables = user_frame.f_locals
    unshadowed_globals = (
        (name, value) for name, value in user_frame.f_globals.items() if name not in local_variables
    )
    variables = chain(local_variables.items(), unshadowed_globals)
    return {name: value for name, value in variables if str(name).isidentifier()}


def is_stale(node: Value) -> bool:
    """Return whether the `.data` of a leaf operand has changed since `node` was computed.

    A node does not store its operands' data, so `node` is recomputed and the results are compared.
    """
    if type(node) not in _EAGER_NODE_TYPES:
        return False
    operands = get_operands(node)
    if not any(isinstance(operand, Value) and not operand.op for operand in operands):
        return False
    op = get_operation(node)
    with SuppressFloatWarnings():
        recomputed: Any = op(*operands) if isinstance(op, Op) else apply_reduction(op, operands)
    pairs = zip(_get_data_and_local_grads(node), _get_data_and_local_grads(recomputed), strict=True)
    return not all(isclose(old, new) or (isnan(old) and isnan(new)) for old, new in pairs)


def _get_data_and_local_grads(node: Value) -> list[float]:
    local_grads = [local_grad or 0.0 for operand, local_grad in node.edges() if operand is not None]
    return [node.data, *local_grads]


def _has_builtin_op(node: Value) -> bool:
    """Return whether the operation of `node` is built in, and not a user-defined primitive.

    Primitives are compared by identity, as a user-defined primitive can have a built-in's name.
    """
    if type(node) not in _EAGER_NODE_TYPES:
        return False
    op = get_operation(node)
    return not isinstance(op, Op) or PRIMITIVES.get(op.name) is op


def _collect_nodes(roots: Sequence[Value]) -> list[Value]:
    """Return `roots` and all their ancestors, including the leaves, in topological order."""
    ordered_set: dict[Scalar | None, float | None] = {}  # only the keys are used
    for node in topological_order(roots):
        ordered_set.update(node.edges())
        ordered_set[node] = None
    ordered_set.update(dict.fromkeys(roots))
    return [node for node in ordered_set if isinstance(node, Value)]


def _iter_variables(names: Names) -> Iterator[tuple[str, Value]]:
    """Yield each `Value` in `names` with its name: first the variables, then the list items."""
    if not isinstance(names, Mapping | None):
        raise TypeError(f"names must map names to Values, as locals() does, got {names!r:.40}")
    # Skip _, __, _7 and so on, in which IPython stores the recent outputs.
    variables = [
        (str(name), value)
        for name, value in (names or {}).items()
        if str(name).strip("_0123456789")
    ]
    for name, value in variables:
        if isinstance(value, Value):
            yield name, value
    for name, value in variables:
        if isinstance(value, list | tuple):
            for index, item in enumerate(value[:MAX_NAMED_ITEMS]):
                if isinstance(item, Value):
                    yield f"{name}[{index}]", item


def _format_net_input(net: Value) -> str:
    """Format a neuron's net input node `net` numerically, as bias + weight × input + ..."""
    *factors, bias = [format_number(get_operand_data(operand)) for operand in get_operands(net)]
    input_count = len(factors) // 2
    products = [
        f"{parenthesize_negative(w)} × {parenthesize_negative(x)}"
        for w, x in zip(factors[:input_count], factors[input_count:], strict=True)
    ]
    return " + ".join([bias, *truncate_items(products, MAX_EXPRESSION_TERMS)])
