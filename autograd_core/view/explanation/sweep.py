"""A reverse-mode or forward-mode sweep that records each application of the chain rule."""

from collections import defaultdict
from typing import NamedTuple

from ...autodiff.chain_rule import propagate_derivative
from ...value import Value
from ..model.graph import Edge, NamedGraph, get_incoming_edges


class Propagation(NamedTuple):
    """One application of the chain rule: `contribution = edge.local × upstream`."""

    edge: Edge
    source: Value
    target: Value
    upstream: float  # the derivative at `source`
    contribution: float
    running_sum: float  # the derivative at `target`, after the contribution is added
    is_taken: bool  # False if the edge is in an untaken branch, whose contribution is 0


class Sweep:
    """The backward pass from the output of `graph`, or the forward-mode sweep from `wrt`.

    `propagations` has one entry for each edge visited, in order, and `indices_by_target` lists the
    entries that contribute to each node. `derivatives` has the result for each node visited.
    """

    def __init__(self, graph: NamedGraph, wrt: Value | None) -> None:
        self.graph = graph
        self.is_backward = is_backward = wrt is None
        self.output = graph.roots[0]
        self.seed_node = self.output if wrt is None else wrt
        self.derivatives = {self.seed_node: 1.0}
        self.propagations: list[Propagation] = []
        self.indices_by_target: dict[Value, list[int]] = defaultdict(list)
        # Unlike `derivatives`, this omits the nodes reachable only through untaken branches.
        self._reached_derivatives = {self.seed_node: 1.0}

        for node in reversed(graph.nodes) if is_backward else graph.nodes:
            for edge in get_incoming_edges(node):
                source, target = (node, edge.operand) if is_backward else (edge.operand, node)
                if isinstance(edge.operand, Value) and source in self.derivatives:
                    self._propagate_edge(edge, source, target)

    def _propagate_edge(self, edge: Edge, source: Value, target: Value) -> None:
        """Propagate the derivative of `source` along `edge` to `target`, and record the step."""
        contribution = propagate_derivative(
            self._reached_derivatives, source, edge.local_grad, target
        )
        running_sum = self._reached_derivatives.get(target, 0.0)
        self.derivatives[target] = running_sum
        self.indices_by_target[target].append(len(self.propagations))
        upstream = self.derivatives[source]
        is_taken = contribution is not None
        self.propagations.append(
            Propagation(edge, source, target, upstream, contribution or 0.0, running_sum, is_taken)
        )
