"""`Scene`: the content of one diagram, independent of its style."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from math import isfinite, log10

from ...autodiff.chain_rule import apply_chain_rule
from ...value import UNSET_GRAD, Value
from ..model.anomalies import find_anomalies
from ..model.folding import MAX_EDGES_PER_NODE, Subgraph, fold_graph
from ..model.graph import Edge, NamedGraph, get_incoming_edges, get_operand_data, is_stale
from ..model.neurons import GraphNeuron
from ..model.text import format_count, format_number
from ..model.topology import InputSource, NetworkTopology, find_topology
from ..palette import ORANGE, PAPER, tint
from .diagram import Diagram

QUANTITIES = ("data", "grad", "local")  # the options of `show`
MAX_NODES = 150
NODES_PER_NETWORK_ROW = 3  # the ratio of the node limit to the row limit of a network's layers
MAX_NETWORK_ROWS = MAX_NODES // NODES_PER_NETWORK_ROW
MAX_PINNED_ANOMALIES = 2

# Above these limits, Graphviz draws straight edges and runs fewer layout iterations.
MAX_FINE_LAYOUT_NODES = 500
MAX_FINE_ROUTING_COST = 50_000

# Above this in-degree, the column spacing is increased to separate a node's incoming edges.
MAX_COMPACT_IN_DEGREE = 5
RANK_SEPARATION_PER_EDGE = 0.12  # inches
MAX_RANK_SEPARATION = 1.5  # inches

# The tint strength of a node's fill color, for the largest gradient, and the range of strengths.
MAX_SHADE = 0.5
SHADE_RANGE = 0.45
MIN_SHADE_DECADES = 2  # so that gradients of similar magnitude have similar shades


class Scene:
    """At most `max_nodes` nodes of `graph`, with the numbers and annotations to display.

    A larger graph is folded to its anomalies, `highlighted_edges`, and the nodes near its roots.
    `show` is a subset of `QUANTITIES`. The gradients are `grads`, or by default each node's
    `.grad`, and are displayed under the name `grad_label`. `topology` is None unless the graph is a
    network that can be drawn in at most `max_network_rows` rows.
    """

    def __init__(
        self,
        graph: NamedGraph,
        max_nodes: int = MAX_NODES,
        show: Collection[str] = QUANTITIES,
        highlighted_edges: Sequence[Edge] = (),
        grads: Mapping[Value, float] | None = None,
        grad_label: str = "grad",
        max_network_rows: int = 0,
    ) -> None:
        self.graph = graph
        self.max_nodes = max_nodes
        self.show = show
        self.grad_label = grad_label
        self.highlighted_edge_keys = {edge.key for edge in highlighted_edges}
        self.highlighted_nodes = {
            node for edge in highlighted_edges for node in (edge.node, edge.operand)
        }
        get_grad = _make_grad_getter(grads)
        anomalies = find_anomalies(graph, get_grad if grad_label in show else None)
        self.anomalies = dict(islice(anomalies, max_nodes))

        self.topology = self._choose_topology(max_network_rows)
        self.edges, self.folded_counts = self._choose_subgraph(highlighted_edges)
        self.node_ids = {node: f"v{index}" for index, node in enumerate(self.edges)}
        self.stale_nodes = set(filter(is_stale, self.edges))

        self.grads = {node: get_grad(node) for node in self.edges}
        if grads is None:
            self._zero_untaken_branch_grads()
        magnitudes = [abs(grad) for grad in self.grads.values() if grad and isfinite(grad)]
        self._min_log_grad = log10(min(magnitudes, default=1))
        self._max_log_grad = log10(max(magnitudes, default=1))

    def list_value_edges(self) -> list[Edge]:
        """Return the visible edges whose operand is a `Value`, in forward order."""
        return [
            edge
            for edges in self.edges.values()
            for edge in edges
            if isinstance(edge.operand, Value)
        ]

    def get_edge_id(self, edge: Edge) -> str:
        """Return the SVG id of `edge`. In a network, a weight and its input share one id."""
        role = self.graph.roles.get(edge.node)
        if self.topology and role and role.is_net:
            input_count = len(role.neuron.weights)
            if edge.position < 2 * input_count:  # the last operand is the bias
                input_index = edge.position % input_count
                inputs = role.neuron.evaluations[role.example_index].inputs
                return self.get_weighted_edge_id(role.neuron, input_index, inputs[input_index])
        return f"{self.node_ids[edge.node]}e{edge.position}"

    def get_weighted_edge_id(
        self, neuron: GraphNeuron, input_index: int, source: InputSource | float
    ) -> str:
        """Return the SVG id of the edge from `source` to input `input_index` of `neuron`.

        A weight has one edge, unless each example's input is a separate node of the diagram.
        """
        assert self.topology
        edge_id = f"w{self.node_ids[neuron.bias]}_{input_index}"
        if isinstance(source, Value) and source in self.topology.sources[neuron][input_index]:
            return edge_id + self.node_ids[source]
        return edge_id

    def compute_edge_grad(self, edge: Edge) -> float:
        """Return the contribution of `edge` to its operand's gradient, or `UNSET_GRAD`."""
        contribution = self._compute_contribution(edge)
        return 0.0 if contribution is None else contribution

    def compute_fill_color(self, node: Value) -> str:
        """Return the fill color of `node`, which darkens with the magnitude of its gradient.

        The scale is logarithmic, so that vanishing gradients remain distinguishable.
        """
        magnitude = abs(self.grads[node])
        if "grad" not in self.show or not magnitude > 0:  # zero or nan
            return PAPER
        decade_count = max(self._max_log_grad - self._min_log_grad, MIN_SHADE_DECADES)
        fraction_below_max = max(0, self._max_log_grad - log10(magnitude)) / decade_count
        return tint(ORANGE, MAX_SHADE - SHADE_RANGE * fraction_below_max)

    def measure_edge_spans(self) -> list[int]:
        """Return the number of columns that each edge crosses, which is its virtual node count."""
        edges = self.list_value_edges()
        depths = dict.fromkeys(self.edges, 0)
        for edge in reversed(edges):
            depths[edge.operand] = max(depths[edge.operand], depths[edge.node] + 1)
        return [depths[edge.operand] - depths[edge.node] - 1 for edge in edges]

    def estimate_routing_cost(self) -> int:
        """Estimate the cost of routing edges around nodes, as the sum of their squared spans."""
        return sum(span**2 for span in self.measure_edge_spans())

    def create_diagram(self, rankdir: str = "LR", format: str = "svg") -> Diagram:
        """Return an empty diagram with the layout direction `rankdir` and the output `format`.

        The spacing and the layout iteration limits depend on the scene's in-degree, node count and
        routing cost.
        """
        diagram = Diagram.create_empty(rankdir, format)
        max_in_degree = max(map(len, self.edges.values()))
        if max_in_degree > MAX_COMPACT_IN_DEGREE:
            separation = min(RANK_SEPARATION_PER_EDGE * max_in_degree, MAX_RANK_SEPARATION)
            diagram.graph_attr["ranksep"] = f"{separation:.2f}"
        if self.folded_counts:  # put the caption on top, so that the fold notice is read first
            diagram.graph_attr["labelloc"] = "t"

        is_large = len(self.edges) > MAX_FINE_LAYOUT_NODES
        is_layout_slow = (
            is_large if self.topology else self.estimate_routing_cost() > MAX_FINE_ROUTING_COST
        )
        if is_layout_slow:
            diagram.graph_attr.update(splines="line", outputorder="edgesfirst", nslimit="4")
            if is_large:  # fewer iterations of node positioning and of crossing minimization
                diagram.graph_attr.update(nslimit="1", mclimit="0.1")
        return diagram

    def get_change_notice(self) -> str:
        """Return the caption line that reports stale nodes, or "" if no node is stale."""
        if not self.stale_nodes:
            return ""
        return "Marked nodes were computed from inputs that have since changed: recompute them."

    def get_fold_notice(self) -> str:
        """Return the caption line with the hidden node or edge count, or "" if both are 0."""
        if hidden_node_count := len(self.graph.nodes) - len(self.edges):
            return f"Folded: {format_count(hidden_node_count, 'more node')} not shown."
        if hidden_edge_count := sum(self.folded_counts.values()):
            return f"Folded: {format_count(hidden_edge_count, 'more edge')} not shown."
        return ""

    def _choose_topology(self, max_rows: int) -> NetworkTopology | None:
        """Return a network topology of at most `max_rows` rows, or None if there is none.

        Also return None if the topology would hide the first anomaly or a highlighted node.
        """
        topology = find_topology(self.graph, self.max_nodes, max_rows) if max_rows else None
        required_nodes = {*islice(self.anomalies, 1), *self.highlighted_nodes}
        return topology if topology and required_nodes <= topology.visible_nodes else None

    def _choose_subgraph(self, highlighted_edges: Sequence[Edge]) -> Subgraph:
        """Return the visible nodes and edges, giving `highlighted_edges` priority when folding.

        The `folded_counts` of the result is empty if the graph is not folded.
        """
        graph = self.graph
        if self.topology:
            subgraph = self.topology.build_subgraph()
            has_all_nodes = len(subgraph.edges) == len(graph.nodes)
            return Subgraph(subgraph.edges, {}) if has_all_nodes else subgraph
        max_edges = MAX_EDGES_PER_NODE * self.max_nodes
        if len(graph.nodes) > self.max_nodes or graph.has_more_edges_than(max_edges):
            pinned_nodes = list(islice(self.anomalies, MAX_PINNED_ANOMALIES))
            return fold_graph(graph, self.max_nodes, pinned_nodes, highlighted_edges)
        return Subgraph({node: get_incoming_edges(node) for node in graph.nodes}, {})

    def _zero_untaken_branch_grads(self) -> None:
        """Set `grads` to 0 for each leaf in an untaken branch, which `backward()` leaves unset."""
        for edge in self.list_value_edges():
            if self.grads[edge.operand] is UNSET_GRAD and self._compute_contribution(edge) is None:
                self.grads[edge.operand] = 0.0

    def _compute_contribution(self, edge: Edge) -> float | None:
        """Return the chain rule contribution of `edge`, or None if it is in an untaken branch."""
        upstream = self.grads[edge.node]
        if upstream is UNSET_GRAD:
            return UNSET_GRAD
        is_unreachable = upstream == 0 and edge.node not in self.graph.reachable_nodes
        return apply_chain_rule(edge.local_grad, None if is_unreachable else upstream)


def format_grad(grad: float) -> str:
    """Format `grad`, or return "" if it has not been computed."""
    return "" if grad is UNSET_GRAD else format_number(grad)


def _make_grad_getter(grads: Mapping[Value, float] | None) -> Callable[[Value], float]:
    if grads is None:
        return lambda node: get_operand_data(node.grad)  # a user can assign a Value to .grad
    return lambda node: grads.get(node, UNSET_GRAD)
