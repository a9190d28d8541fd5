"""Detection of the nodes at which a nan or an inf originates."""

from collections.abc import Callable, Iterator
from math import isfinite, isnan

from ...autodiff.chain_rule import apply_chain_rule
from ...value import UNSET_GRAD, Value
from .graph import NamedGraph
from .text import format_number


def find_anomalies(
    graph: NamedGraph, get_grad: Callable[[Value], float] | None
) -> Iterator[tuple[Value, str]]:
    """Yield each node of `graph` at which a nan or an inf originates, with a message.

    A node that only propagates a non-finite value is skipped. Gradients are read with `get_grad`,
    and are not checked if `get_grad` is None.
    """
    yield from _find_data_anomalies(graph)
    if get_grad is not None and not all(map(isfinite, map(get_grad, graph.nodes))):
        yield from _find_gradient_anomalies(graph, get_grad)


def _find_data_anomalies(graph: NamedGraph) -> Iterator[tuple[Value, str]]:
    for node in [node for node in graph.nodes if not isfinite(node.data)]:
        severity = _get_severity(node.data)
        for operand in node.operands():
            if isinstance(operand, Value) and _get_severity(operand.data) >= severity:
                break
        else:
            yield node, f"{format_number(node.data)} first arose here"


def _find_gradient_anomalies(
    graph: NamedGraph, get_grad: Callable[[Value], float]
) -> Iterator[tuple[Value, str]]:
    """Yield each node of `graph` that has finite data but produces a non-finite gradient.

    An example is sqrt at 0. `get_grad` returns a node's gradient. Each node is paired with a
    message.
    """
    for node in reversed(graph.nodes):
        upstream = get_grad(node)
        has_gradient = upstream is not UNSET_GRAD and node in graph.reachable_nodes
        if not has_gradient or isnan(upstream) or not isfinite(node.data):
            continue
        for operand, local_grad in node.edges():
            contribution = apply_chain_rule(local_grad, upstream) or 0.0
            is_more_severe = _get_severity(contribution) > _get_severity(upstream)
            if is_more_severe and isinstance(operand, Value) and isfinite(operand.data):
                yield node, f"{format_number(contribution)} gradient first arose here"
                break


def _get_severity(x: float) -> int:
    """Return 0 if `x` is finite, 1 if it is infinite, and 2 if it is nan."""
    if isfinite(x):
        return 0
    return 2 if isnan(x) else 1
