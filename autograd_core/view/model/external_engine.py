"""Read access to the graph of an external engine: a user's own micrograd-style `Value` class.

Such an engine can be incomplete or incorrect, so this module never calls a node's `==`, `hash` or
`repr`.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from ...inputs import is_real
from ...value import Value


def is_external_node(candidate: object) -> bool:
    """Return whether `candidate` is a node of an external engine.

    An instance of any other class named Value is an external node, even if it has no attributes.
    """
    if isinstance(candidate, Value | type):
        return False
    if type(candidate).__name__ == "Value":
        return True
    return has_children_attribute(candidate) and hasattr(candidate, "data")


def has_children_attribute(node: object) -> bool:
    """Return whether `node` has micrograd's `_prev` or microgpt's `_children`."""
    return hasattr(node, "_prev") or hasattr(node, "_children")


def as_number(candidate: Any) -> float | None:
    """Return `candidate` as a float if it is a real number or a 0-d array, and otherwise None."""
    is_scalar = is_real(candidate) or getattr(candidate, "shape", None) == ()
    return float(candidate) if is_scalar else None


def get_children(node: object) -> Collection[Any]:
    """Return the stored operands of `node`, which may be a set and may include numbers."""
    return getattr(node, "_children", None) or getattr(node, "_prev", None) or ()


def get_local_grads(node: object) -> list[float] | None:
    """Return the `_local_grads` of `node` if there is one number per child, and otherwise None."""
    stored_grads = getattr(node, "_local_grads", None)
    children = get_children(node)
    if not isinstance(stored_grads, Sequence) or not isinstance(children, Collection):
        return None
    local_grads = [number for number in map(as_number, stored_grads) if number is not None]
    return local_grads if len(local_grads) == len(stored_grads) == len(children) else None


def get_text_attribute(node: object, attribute: str) -> str:
    """Return the `attribute` of `node` as a string, or "" if it is missing or None."""
    value = getattr(node, attribute, None)
    return "" if value is None else str(value)


def describe_node(node: object) -> str:
    """Return a description of `node` for an error message: its label, operation or type."""
    if label := get_text_attribute(node, "label"):
        return f"the node {label!r:.40}"
    if op := get_text_attribute(node, "_op"):
        return f"a {op!r:.40} node"
    return f"a {type(node).__name__}"


def sort_topologically(
    roots: Sequence[Any], get_operands: Callable[[Any], Collection[Any]] = get_children
) -> list[Any]:
    """Return `roots` and all the nodes that they depend on, each after its operands.

    Raise `ValueError` if the graph has a cycle, and `TypeError` if `get_operands(node)` is not a
    collection.
    """
    finished_nodes: dict[int, Any] = {}
    entered_ids: set[int] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            finished_nodes[id(node)] = node
            continue
        if id(node) in finished_nodes or is_real(node):
            continue
        if id(node) in entered_ids:
            raise ValueError(
                f"the graph has a cycle, because {describe_node(node)} depends on itself: "
                "each operation must return a new node, and must not modify its operands"
            )
        operands = get_operands(node)
        if not isinstance(operands, Collection):
            raise TypeError(
                f"the children of {describe_node(node)} must be a tuple, list or set, got a "
                f"{type(operands).__name__}: a 1-tuple needs a trailing comma, as in (self,)"
            )
        entered_ids.add(id(node))
        stack.append((node, True))
        stack += [(operand, False) for operand in reversed(list(operands))]
    return list(finished_nodes.values())
