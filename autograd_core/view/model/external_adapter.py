"""Conversion of an external engine's graph to `Value`s, so that it can be drawn.

The conversion copies the stored data and gradients without validation, and computes no derivative.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from math import isclose
from typing import Any
from zlib import crc32

from ...floats import SuppressFloatWarnings
from ...inputs import is_real
from ...operation import PRIMITIVES, NaryValue, Reduction, get_data
from ...value import UNSET_GRAD, Scalar, Value, topological_order
from .external_engine import (
    as_number,
    describe_node,
    get_children,
    get_local_grads,
    get_text_attribute,
    has_children_attribute,
    is_external_node,
    sort_topologically,
)
from .graph import MAX_NAMED_ITEMS

_BINARY_OPS = ("+", "*", "-", "/", "**")
_COMMUTATIVE_OPS = ("+", "*")
_UNNAMED_OP = "op"  # for a node that has children but no `_op`
_OP_WITH_CONSTANT = re.compile(r"(\*\*|[-+*/]) ?(-?\d+\.?\d*(?:e[-+]?\d+)?)")  # such as "**2"

_SortKey = tuple[int, bool, str, int]  # negated depth, whether unnamed, name, checksum
_OperandPair = tuple[Scalar, float | None]  # an operand and its local derivative


class ExternalValue(NaryValue):
    """A copy of an external node. A local derivative is None if the engine did not store it."""

    __slots__ = ()


def convert_external_graph(
    roots: Sequence[object], names: Mapping[str, object]
) -> tuple[list[Value], Mapping[str, object]]:
    """Return `roots` and `names` with each external node replaced by an `ExternalValue`."""
    external_roots = [root for root in roots if is_external_node(root)]
    if not all(map(has_children_attribute, external_roots)):
        raise TypeError(
            "draw: v does not record its operands: store them in its _prev or _children attribute"
        )
    children_by_id = _sort_children(sort_topologically(external_roots), names)
    copies_by_id: dict[int, Value] = {}
    for node in sort_topologically(external_roots, lambda node: children_by_id[id(node)]):
        operands = [
            float(child) if is_real(child) else copies_by_id[id(child)]
            for child in children_by_id[id(node)]
        ]
        copies_by_id[id(node)] = _convert_node(node, operands)

    def substitute_copy(candidate: Any) -> Any:
        return copies_by_id.get(id(candidate), candidate)

    converted_names = {}
    for name, value in names.items():
        if isinstance(value, list | tuple):
            converted_names[name] = [substitute_copy(item) for item in value[:MAX_NAMED_ITEMS]]
        else:
            converted_names[name] = substitute_copy(value)
    return [substitute_copy(root) for root in roots], converted_names


def has_missing_local_grads(roots: Sequence[Value]) -> bool:
    """Return whether the graph of `roots` has an external edge with no stored local derivative."""
    return any(
        isinstance(operand, Value) and local_grad is None
        for node in topological_order(roots)
        if isinstance(node, ExternalValue)
        for operand, local_grad in node.edges()
    )


def _sort_children(nodes: list[Any], names: Mapping[str, object]) -> dict[int, list[Any]]:
    """Return the ordered children of each of the topologically sorted `nodes`, by node id.

    The iteration order of a set varies between runs, so a set is sorted: deepest child first, then
    by label or variable name in `names`, with constants last. A checksum of each child's subgraph
    breaks ties.
    """
    variable_names = {id(value): str(name) for name, value in reversed(list(names.items()))}
    use_counts = Counter(id(child) for node in nodes for child in get_children(node))
    sort_keys: dict[int, _SortKey] = {}

    def get_sort_key(child: Any) -> _SortKey:
        return sort_keys.get(id(child)) or (1, True, repr(child), 0)  # the default is for constants

    children_by_id = {}
    for node in nodes:
        stored_children = get_children(node)
        is_set = isinstance(stored_children, Set)
        children = sorted(stored_children, key=get_sort_key) if is_set else list(stored_children)
        children_by_id[id(node)] = children

        child_keys = [get_sort_key(child) for child in children]
        negated_depth = min((key[0] for key in child_keys), default=1) - 1
        name = get_text_attribute(node, "label") or variable_names.get(id(node), "")
        attributes = (
            get_text_attribute(node, "_op"),
            _read_number(node, "data"),
            _read_grad(node),
            use_counts[id(node)],
        )
        checksum = crc32(ascii((attributes, child_keys)).encode())
        sort_keys[id(node)] = negated_depth, not name, name, checksum
    return children_by_id


def _convert_node(node: object, operands: list[Scalar]) -> ExternalValue:
    """Return a copy of the external `node`, with its converted children `operands`."""
    data = _read_number(node, "data")
    is_ordered = not isinstance(get_children(node), Set)
    # The local derivatives cannot be matched to the children in a set of two or more.
    stored_grads = get_local_grads(node) if is_ordered or len(operands) == 1 else None
    pairs: list[_OperandPair] = [
        (operand, stored_grads[index] if stored_grads and isinstance(operand, Value) else None)
        for index, operand in enumerate(operands)
    ]
    op = get_text_attribute(node, "_op") or (_UNNAMED_OP if operands else "")
    op, pairs = _infer_expression(op, pairs, data, is_ordered)

    local_grads = tuple(local_grad for _, local_grad in pairs)
    operation = Reduction(op, lambda _: data, lambda _: [grad or 0.0 for grad in local_grads])
    copy = ExternalValue(operation, data, tuple(operand for operand, _ in pairs), local_grads)
    copy.grad = _read_grad(node)
    copy.label = get_text_attribute(node, "label")
    return copy


def _infer_expression(
    op: str, pairs: list[_OperandPair], result: float, is_ordered: bool
) -> tuple[str, list[_OperandPair]]:
    """Return the operation name and the ordered operand `pairs` to display for `op`.

    `result` is the node's data. `is_ordered` is False if the node stores its children in a set.
    """
    operand_data = [get_data(operand) for operand, _ in pairs]
    if len(pairs) == 1:
        if match := _OP_WITH_CONSTANT.fullmatch(op):
            return match[1], [pairs[0], (float(match[2]), None)]
        if op == "-" and result != 0 and result == -operand_data[0]:
            return "neg", pairs
    order = _infer_operand_order(op, operand_data, result, is_ordered)
    if order is None:
        return f"'{op}' on ", pairs  # displayed as '-' on (a, b), which implies no order
    if len(order) > len(pairs):  # a repeated operand: one stored derivative cannot cover two edges
        return op, [(pairs[index][0], None) for index in order]
    return op, [pairs[index] for index in order]


def _infer_operand_order(
    op: str, operand_data: list[float], result: float, is_ordered: bool
) -> Sequence[int] | None:
    """Return the index into `operand_data` for each operand of `op`, or None if ambiguous.

    `is_ordered` is False for children in a set, which does not distinguish a - b from b - a, and
    stores the operand of a + a once. An order is inferred if exactly one order reproduces `result`.
    """
    child_count = len(operand_data)
    stored_order = range(child_count)
    if op not in _BINARY_OPS:
        if child_count == 1:
            return stored_order
        if op == "neg":  # `format_operation` requires exactly one operand for "neg"
            return None
        return stored_order if is_ordered or op == _UNNAMED_OP or child_count == 0 else None

    if child_count == 2 and op in _COMMUTATIVE_OPS:
        return stored_order
    if child_count == 2:
        candidates = [(0, 1), (1, 0)]
    elif child_count == 1 and not is_ordered:
        candidates = [(0, 0)]
    else:
        return None
    with SuppressFloatWarnings():
        matching_orders = [
            (left, right)
            for left, right in candidates
            if isclose(PRIMITIVES[op](operand_data[left], operand_data[right]), result)
        ]
    if len(matching_orders) == 1:
        return matching_orders[0]
    return stored_order if is_ordered else None


def _read_grad(node: object) -> float:
    """Return the `.grad` of `node`, or `UNSET_GRAD` if it is missing or None."""
    return UNSET_GRAD if getattr(node, "grad", None) is None else _read_number(node, "grad")


def _read_number(node: object, attribute: str) -> float:
    """Return the `attribute` of `node` as a float, or raise `TypeError` if it is not a number."""
    value = getattr(node, attribute, None)
    number = as_number(value)
    if number is None:
        hint = "compute it from the operands' .data" if is_external_node(value) else "use a float"
        raise TypeError(
            f"draw: the .{attribute} of {describe_node(node)} must be a number, "
            f"got {type(value).__name__}: {hint}"
        )
    return number
