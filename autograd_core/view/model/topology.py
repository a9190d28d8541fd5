"""The visible part of a network diagram: its neurons, and the source of each of their inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...operation import get_operands
from ...value import Scalar, Value
from .folding import Subgraph
from .graph import MAX_OPERAND_WIDTH, Edge, NamedGraph, get_incoming_edges
from .neurons import GraphNeuron, find_neuron_layers

MAX_EXAMPLES = 4  # a neuron's node has a column for each example, up to this number
MIN_NEURON_ROWS = 6  # a neuron's node is at least about as tall as this many weights
MIN_LAYER_WIDTH = 2
NODES_PER_NON_NEURON = 6  # operations outside neurons may use 1/6 of the node limit


class NetworkInput(NamedTuple):
    """One input of the network, with its constant or `Value` for each visible example."""

    name: str
    values: tuple[Scalar, ...]


InputSource = GraphNeuron | NetworkInput | Value  # the origin of a weighted edge


class NetworkTopology:
    """The first `width` neurons of each layer, each with at most `width` network inputs.

    The nodes outside neurons usually compute the loss. All of these nodes are visible if
    `is_complete` is True, which requires at most `max_other_nodes` operations among them. Otherwise
    only the roots are visible.
    """

    def __init__(
        self, graph: NamedGraph, layers: list[list[GraphNeuron]], width: int, max_other_nodes: int
    ) -> None:
        self._graph = graph
        self.layers = [layer[:width] for layer in layers]
        self.omitted_counts = [len(layer[width:]) for layer in layers]
        neurons = [neuron for layer in self.layers for neuron in layer]
        self._neurons_by_node = {
            node: neuron
            for neuron in neurons
            for evaluation in neuron.evaluations[:MAX_EXAMPLES]
            for node in evaluation
        }

        operations = [node for node in graph.nodes if node.op and node not in graph.roles]
        parameters = {
            parameter
            for layer in layers
            for neuron in layer
            for parameter in (*neuron.weights, neuron.bias)
        }
        self.is_complete = (
            len(operations) <= max_other_nodes
            and not any(self.omitted_counts)
            and all(len(neuron.evaluations) <= MAX_EXAMPLES for neuron in neurons)
            and all(parameters.isdisjoint(node.operands()) for node in operations)
        )
        visible_operations = operations if self.is_complete else []
        roots = [
            root
            for root in graph.roots[:max_other_nodes]
            if root not in graph.roles and root not in parameters
        ]
        self._operations = {node for node in (*visible_operations, *roots) if node.op}

        # For each visible neuron, the sources of each visible input, by input index.
        self.sources = {neuron: self._find_sources(neuron, width) for neuron in neurons}
        all_sources = dict.fromkeys(self.list_sources(neurons))
        self.inputs = [source for source in all_sources if isinstance(source, NetworkInput)]
        input_nodes = {x for source in self.inputs for x in source.values if isinstance(x, Value)}

        leaves = [leaf for node in visible_operations for leaf in node.inputs if not leaf.op]
        # The visible nodes that belong to neither a neuron nor an input, as an ordered set.
        self.other_nodes = dict.fromkeys(
            node for node in (*visible_operations, *roots, *leaves) if node not in input_nodes
        )
        self.visible_nodes = {*self._neurons_by_node, *input_nodes, *self.other_nodes}
        for neuron, sources in self.sources.items():
            self.visible_nodes.add(neuron.bias)
            self.visible_nodes.update(neuron.weights[input_index] for input_index in sources)

    def list_sources(self, neurons: Sequence[GraphNeuron]) -> list[InputSource]:
        """Return the source of each weighted edge into `neurons`."""
        return [
            source
            for neuron in neurons
            for sources in self.sources[neuron].values()
            for source in sources
        ]

    def is_strictly_layered(self) -> bool:
        """Return whether every input of every neuron comes from the preceding layer."""
        previous_layer: Sequence[InputSource] = self.inputs
        for layer in self.layers:
            if not set(previous_layer).issuperset(self.list_sources(layer)):
                return False
            previous_layer = layer
        return True

    def count_rows(self) -> int:
        """Return the height of the tallest layer, where each weight or bias is one row."""
        return max(
            sum(max(len(self.sources[neuron]) + 1, MIN_NEURON_ROWS) for neuron in layer)
            for layer in self.layers
        )

    def build_subgraph(self) -> Subgraph:
        """Return the visible nodes and edges of the computation graph."""
        subgraph = Subgraph({}, {})
        for node in filter(self.visible_nodes.__contains__, self._graph.nodes):
            neuron = self._neurons_by_node.get(node)
            if neuron and self._graph.roles[node].is_net:
                edges = self._filter_visible(self._select_net_edges(node, neuron))
                # A hidden weight and its input are counted as one folded input.
                folded_count = len(neuron.weights) - len(self.sources[neuron])
            else:
                has_edges = neuron or (self.is_complete and node in self.other_nodes)
                edges = self._filter_visible(get_incoming_edges(node)) if has_edges else []
                folded_count = len(get_operands(node)) - len(edges)
            subgraph.edges[node] = edges
            subgraph.folded_counts[node] = folded_count
        return subgraph

    def _filter_visible(self, edges: list[Edge]) -> list[Edge]:
        """Return the `edges` whose operand is a constant or a visible node."""
        return [
            edge
            for edge in edges
            if type(edge.operand) is float or edge.operand in self.visible_nodes
        ]

    def _select_net_edges(self, net: Value, neuron: GraphNeuron) -> list[Edge]:
        """Return the edges into `net` from the bias, visible weights and inputs of `neuron`."""
        input_count = len(neuron.weights)
        bias_position = 2 * input_count
        return [
            edge
            for edge in get_incoming_edges(net)
            if edge.position == bias_position or edge.position % input_count in self.sources[neuron]
        ]

    def _find_sources(self, neuron: GraphNeuron, width: int) -> dict[int, list[InputSource]]:
        """Return the sources of each visible input of `neuron`, by input index.

        At most `width` network inputs are visible. An input has several sources if it comes from a
        different diagram node in each example.
        """
        sources: dict[int, list[InputSource]] = {}
        network_input_count = 0
        inputs_by_example = [evaluation.inputs for evaluation in neuron.evaluations]
        for input_index, values in enumerate(zip(*inputs_by_example, strict=True)):
            visible_values: tuple[Any, ...] = values[:MAX_EXAMPLES]
            producers = [
                self._neurons_by_node.get(value, value)
                for value in visible_values
                if value in self._neurons_by_node or value in self._operations
            ]
            is_neuron_output = visible_values[0] in self._graph.roles
            if producers:
                sources[input_index] = list(dict.fromkeys(producers))
            elif not is_neuron_output and network_input_count < width:
                network_input_count += 1
                name = self._choose_input_name(neuron, input_index, values)
                sources[input_index] = [NetworkInput(name, visible_values)]
        return sources

    def _choose_input_name(
        self, neuron: GraphNeuron, input_index: int, values: Sequence[Scalar]
    ) -> str:
        """Return the display name of input `input_index` of `neuron`.

        `values` has the input for each example. If all are the same named node, its name is used.
        """
        first_value = values[0]
        if (
            isinstance(first_value, Value)
            and self._graph.is_named(first_value)
            and len(set(values)) == 1
        ):
            return self._graph.get_display_name(first_value, MAX_OPERAND_WIDTH)
        return neuron.get_input_name(input_index)


def find_topology(graph: NamedGraph, max_nodes: int, max_rows: int) -> NetworkTopology | None:
    """Return the widest topology of `graph` that is within `max_nodes` and `max_rows`.

    Return None if there is no such topology, or if the graph is not a feedforward network.
    """
    layers = find_neuron_layers(graph.nodes, graph.roles)
    if not layers:
        return None
    full_width = max(
        MIN_LAYER_WIDTH,
        *(len(layer) for layer in layers),
        *(len(neuron.weights) for layer in layers for neuron in layer),
    )
    max_width = min(max_rows // MIN_NEURON_ROWS, full_width)
    for width in reversed(range(MIN_LAYER_WIDTH, max_width + 1)):
        topology = NetworkTopology(graph, layers, width, max_nodes // NODES_PER_NON_NEURON)
        if len(topology.visible_nodes) <= max_nodes and topology.count_rows() <= max_rows:
            return topology
    return None
