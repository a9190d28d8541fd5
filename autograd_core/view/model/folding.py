"""Selection of the subgraph to draw when a graph exceeds the node or edge limit (folding)."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from ...operation import get_operands
from ...value import Value
from .graph import Edge, NamedGraph

MAX_EDGES_PER_NODE = 4  # the edge limit is this multiple of the node limit
MAX_EDGE_SPAN = 8  # in columns; a longer edge is omitted to keep the diagram legible
MAX_SMALL_ARITY = 3  # a node of at most this many operands keeps its constants at the node limit


class Subgraph(NamedTuple):
    """The visible part of a graph."""

    edges: dict[Value, list[Edge]]  # each visible node, in forward order, with its visible edges
    folded_counts: dict[Value, int]  # the number of inputs of a visible node that are hidden


def fold_graph(
    graph: NamedGraph, max_nodes: int, pinned_nodes: Sequence[Value], pinned_path: Sequence[Edge]
) -> Subgraph:
    """Return a subgraph of `graph` with at most `max_nodes` nodes.

    The first root, `pinned_nodes`, `pinned_path` and the other roots are selected in that order.
    A best-first search then extends the selection toward the leaves.
    """
    search = _SubgraphSearch(max_nodes)
    for node in [graph.roots[0], *pinned_nodes]:
        search.select_node(node)
    search.select_path(pinned_path)
    for node in graph.roots:
        search.select_node(node)
    search.expand_frontier()
    return search.build_subgraph(graph.nodes)


class _SubgraphSearch:
    """A best-first search from the selected nodes toward their operands.

    The cost of an edge is the cost of its node plus the operand's rank. One more level of depth
    thus costs as much as one more operand, which balances the depth and breadth of the subgraph.
    """

    def __init__(self, max_nodes: int) -> None:
        self._max_nodes = max_nodes
        self._edge_budget = MAX_EDGES_PER_NODE * max_nodes
        self._selected: dict[Value, dict[int, Edge]] = {}  # each node's edges, by position
        self._arities: dict[Value, int] = {}
        self._depths: dict[Value, int] = {}
        self._frontier: list[tuple[int, int, Edge]] = []  # a heap of (cost, tie breaker, edge)
        self._tie_breakers = count()

    def select_node(self, node: Value, cost: int = 0, depth: int = 0) -> bool:
        """Select `node` unless the node limit is reached, and return whether it is selected.

        `depth` is the distance of `node` from a root or pinned node. Each incoming edge joins the
        frontier with a priority of `cost` plus the operand's rank.
        """
        if node in self._selected:
            return True
        if len(self._selected) >= self._max_nodes:
            return False
        self._selected[node] = {}
        self._arities[node] = len(get_operands(node))
        self._depths[node] = depth

        operand_pairs = list(node.edges())
        positions = islice(_iter_positions(node, self._arities[node]), self._edge_budget)
        for rank, position in enumerate(positions, 1):
            edge = Edge(node, position, *operand_pairs[position])
            heapq.heappush(self._frontier, (cost + rank, next(self._tie_breakers), edge))
        return True

    def select_path(self, path: Sequence[Edge]) -> None:
        """Select the edges of `path`, starting at its output, until the node limit is reached."""
        for cost, edge in enumerate(reversed(path)):
            if not self.select_node(edge.node):
                continue
            if self.select_node(edge.operand, cost, self._depths[edge.node] + 1):
                self._selected[edge.node][edge.position] = edge

    def expand_frontier(self) -> None:
        """Select edges in order of cost, until the frontier or the edge budget is exhausted."""
        while self._frontier and self._edge_budget:
            cost, _, edge = heapq.heappop(self._frontier)
            if self._select_operand(edge, cost):
                self._selected[edge.node][edge.position] = edge
                self._edge_budget -= 1

    def build_subgraph(self, forward_order: Sequence[Value]) -> Subgraph:
        """Return the selected nodes and edges as a `Subgraph`, sorted as in `forward_order`."""
        subgraph = Subgraph({}, {})
        for node in filter(self._selected.__contains__, forward_order):
            edges = self._selected[node]
            subgraph.edges[node] = [edges[position] for position in sorted(edges)]
            subgraph.folded_counts[node] = self._arities[node] - len(edges)
        return subgraph

    def _select_operand(self, edge: Edge, cost: int) -> bool:
        """Try to select the operand of `edge` at `cost`, and return whether to draw `edge`."""
        if not isinstance(edge.operand, Value):
            is_below_limit = len(self._selected) < self._max_nodes
            return is_below_limit or self._arities[edge.node] <= MAX_SMALL_ARITY
        depth = self._depths[edge.node] + 1
        if not self.select_node(edge.operand, cost, depth):
            return False
        operand_depth = self._depths[edge.operand]
        is_pinned = operand_depth == 0
        return is_pinned or abs(operand_depth - depth) <= MAX_EDGE_SPAN


def _iter_positions(node: Value, arity: int) -> Iterator[int]:
    """Yield the `arity` operand positions of `node` in order of selection priority.

    For a `dot`, the bias is first, followed by each pair of factors.
    """
    if node.op != "dot":
        yield from range(arity)
        return
    yield arity - 1
    pair_count = arity // 2
    for pair_index in range(pair_count):
        yield pair_index
        yield pair_index + pair_count
