"""The network style: a node for each neuron, a column for each layer, an edge for each weight."""

from collections.abc import Sequence
from itertools import pairwise
from math import isfinite

from ...value import Scalar, Value
from ..model.graph import MAX_OPERAND_WIDTH, get_operand_data
from ..model.neurons import GraphNeuron
from ..model.text import format_count, format_number, format_op_name, sanitize_text
from ..model.topology import MAX_EXAMPLES, InputSource, NetworkInput, NetworkTopology
from ..palette import BACKWARD, FORWARD, GREY, HIGHLIGHT, NEGATIVE, PAPER, POSITIVE, tint
from .diagram import Diagram
from .markup import (
    HEADING_FONT,
    SMALL_FONT,
    format_markup,
    format_title,
    make_label,
    make_spanning_row,
    make_table,
)
from .nodes import (
    add_incoming_edges,
    add_node,
    draw_graph,
    get_highlight_attributes,
    make_annotation_rows,
)
from .scene import Scene, format_grad

LIGHT_GREY = tint(GREY, 0.45)
MAX_OUTPUT_NAME_WIDTH = 12  # characters

# Cell sizes in points. They are fixed, so that the layout is identical at every step.
CELL_HEIGHT = 13
GRAD_CELL_WIDTH = 48
DATA_CELL_WIDTH = 43  # data does not change between steps, so its cell may expand to fit
PARAMETER_NAME_WIDTH = 15  # for up to two characters, such as "w1"
CHARACTER_WIDTH = 6

# The length of a weighted edge, in ranks, grows with the height of the layers to limit its angle.
MIN_EDGE_LENGTH = 3
ROWS_PER_EDGE_LENGTH = 7


def draw_scene(scene: Scene, diagram: Diagram, for_player: bool = False) -> list[str]:
    """Add `scene` to `diagram`, and return the lines of the legend.

    The style is the network style if the scene has a topology, and the graph style otherwise. If
    `for_player`, each cell of a neuron is assigned an SVG id.
    """
    if not scene.topology:
        return draw_graph(scene, diagram)
    builder = _NetworkDiagramBuilder(scene, scene.topology, diagram, for_player)
    builder.add_network()
    return [format_markup(line, GREY, size=SMALL_FONT) for line in builder.format_legend()]


class _NetworkDiagramBuilder:
    """A builder that adds the inputs, neurons and remaining nodes of a topology to a diagram."""

    def __init__(
        self, scene: Scene, topology: NetworkTopology, diagram: Diagram, for_player: bool
    ) -> None:
        self._scene = scene
        self._topology = topology
        self._diagram = diagram
        self._for_player = for_player
        self._quantities = [quantity for quantity in ("data", "grad") if quantity in scene.show]
        units: list[InputSource] = [*topology.inputs, *topology.sources]
        self._unit_ids = {unit: f"n{index}" for index, unit in enumerate(units)}
        self._output_ports: dict[Value, str] = {}  # for each value in a cell of an input or neuron

    def add_network(self) -> None:
        """Add all nodes, edges and layout constraints."""
        self._diagram.graph_attr.update(ranksep="0.2", nodesep="0.12", outputorder="edgesfirst")
        if self._topology.is_strictly_layered():  # otherwise a straight edge could cross a node
            self._diagram.graph_attr["splines"] = "line"
        for network_input in self._topology.inputs:
            self._add_input(network_input)
        for neuron in self._topology.sources:
            self._add_neuron(neuron)
        for node in self._topology.other_nodes:
            add_node(self._scene, self._diagram, node)
            add_incoming_edges(self._scene, self._diagram, node, self._output_ports)
        self._add_weighted_edges()
        if not self._topology.is_complete:
            self._add_folded_loss_edges()
        self._add_columns()

    def format_legend(self) -> list[str]:
        """Return the lines of the legend as unformatted text."""
        grad_label = self._scene.grad_label
        color_meanings = {"data": "blue is its value", "grad": f"brown its {grad_label}"}
        weight_line = "Each edge ends at its weight"
        if self._quantities:
            weight_line += ": " + ", and ".join(color_meanings[name] for name in self._quantities)
        weight_line += ". A thicker edge has a larger weight, and an orange one a negative weight."

        neuron_line = "net = b + Σ weight × input, and a is the activation of net."
        if "grad" in self._quantities and grad_label == "grad":
            neuron_line += " δ is the grad of net. Darker: a larger grad."

        example_count = max(len(neuron.evaluations) for neuron in self._topology.sources)
        if example_count == 1:
            return [weight_line, neuron_line]
        examples = f"the {example_count:,} examples"
        if example_count > MAX_EXAMPLES:
            examples = f"{MAX_EXAMPLES} of {examples}"
        example_line = f"Nodes have a column for {examples}. A weight's grad sums over all."
        return [weight_line, neuron_line, example_line]

    # Nodes

    def _add_input(self, network_input: NetworkInput) -> None:
        node_id = self._unit_ids[network_input]
        values = network_input.values
        has_gradient = any(isinstance(value, Value) for value in values)
        headings = {"data": "data", "grad": self._scene.grad_label} if has_gradient else None
        row = self._make_example_row(node_id, values, headings)
        title = format_title(sanitize_text(network_input.name, MAX_OPERAND_WIDTH))
        box = _make_box(title, len(values), [row], is_rounded=False)
        self._diagram.node(node_id, make_label(box), id=node_id)

    def _add_neuron(self, neuron: GraphNeuron) -> None:
        """Add a node that has the parameters of `neuron` on the left and its box on the right."""
        node_id = self._unit_ids[neuron]
        box = self._make_neuron_box(neuron)
        parameter_rows = [
            self._make_parameter_row(_get_weight_port(input_index), neuron.weights[input_index])
            for input_index in self._topology.sources[neuron]
        ]
        parameter_rows.append(self._make_parameter_row("b", neuron.bias))
        parameter_table = _make_grid(parameter_rows, 'cellspacing="1"')
        table = _make_grid([f"<tr><td>{parameter_table}</td><td>{box}</td></tr>"])
        self._diagram.node(node_id, make_label(table), id=node_id)

    def _make_neuron_box(self, neuron: GraphNeuron) -> str:
        """Return a table of the net input and activation of `neuron`, with their gradients."""
        scene = self._scene
        node_id = self._unit_ids[neuron]
        nets, outputs = zip(*neuron.evaluations[:MAX_EXAMPLES], strict=True)
        column_count = len(nets) + 1

        rows = []
        output_names = [
            scene.graph.get_display_name(output, MAX_OUTPUT_NAME_WIDTH)
            for output in outputs
            if scene.graph.is_named(output)
        ]
        if output_names:
            markup = format_markup(f"output: {', '.join(output_names)}", size=HEADING_FONT)
            rows.append(make_spanning_row(markup, column_count))
        net_grad_label = "δ" if scene.grad_label == "grad" else scene.grad_label
        rows.append(self._make_example_row(node_id, nets, {"data": "net", "grad": net_grad_label}))
        if nets != outputs:
            headings = {"data": "a", "grad": scene.grad_label}
            rows.append(self._make_example_row(node_id, outputs, headings))
        rows += dict.fromkeys(  # several examples can have identical annotations
            row
            for node in (*nets, *outputs)
            for row in make_annotation_rows(scene, node, column_count)
        )

        title = format_title(sanitize_text(neuron.name, MAX_OPERAND_WIDTH) + " ")
        title += format_markup(format_op_name(neuron.activation), GREY, size=SMALL_FONT)
        return _make_box(title, len(nets), rows, is_rounded=True)

    def _make_example_row(
        self, node_id: str, values: Sequence[Scalar], headings: dict[str, str] | None
    ) -> str:
        """Return a row of the diagram node `node_id`, with a cell for each of `values`.

        Each cell has the data above the gradient. `headings` maps each quantity to its heading, and
        is None for constants, which have only data.
        """
        if headings is None:
            quantities = [quantity for quantity in self._quantities if quantity == "data"]
            cells = ["<td></td>"]
        else:
            quantities = self._quantities
            heading_cells = [_make_heading_cell(headings[quantity]) for quantity in quantities]
            cells = [f"<td>{_stack_cells(heading_cells)}</td>"]

        for value in values:
            if isinstance(value, Value) and value in self._output_ports:
                value = value.data  # only the first cell of a shared value shows its gradient
            number_cells = [self._make_number_cell(value, quantity) for quantity in quantities]
            cells.append(self._make_value_cell(value, _stack_cells(number_cells)))
            if isinstance(value, Value):
                self._output_ports[value] = f"{node_id}:out:e"
        return f"<tr>{''.join(cells)}</tr>"

    def _make_parameter_row(self, name: str, parameter: Value) -> str:
        """Return a row with the data and gradient of `parameter`, whose port is `name`."""
        width = PARAMETER_NAME_WIDTH + CHARACTER_WIDTH * max(len(name) - 2, 0)
        name_markup = format_markup(name, GREY, size=SMALL_FONT)
        cells = [f'<td width="{width}" align="left">{name_markup}</td>']
        cells += [self._make_number_cell(parameter, quantity) for quantity in self._quantities]
        content = _make_grid([f"<tr>{''.join(cells)}</tr>"])
        return f"<tr>{self._make_value_cell(parameter, content, port=name)}</tr>"

    def _make_number_cell(self, value: Scalar, quantity: str) -> str:
        if quantity == "data":
            text = format_number(get_operand_data(value))
            color, width = FORWARD, DATA_CELL_WIDTH
        else:
            text = format_grad(self._scene.grads[value]) if isinstance(value, Value) else ""
            color, width = BACKWARD, GRAD_CELL_WIDTH
        markup = format_markup(text, color, size=SMALL_FONT)
        return f'<td align="left" width="{width}" height="{CELL_HEIGHT}">{markup}</td>'

    def _make_value_cell(self, value: Scalar, content: str, port: str = "") -> str:
        """Return a table cell that contains `content`, shaded by the gradient of `value`.

        A nonempty `port` is the name of the cell's Graphviz port.
        """
        if not isinstance(value, Value):
            return f"<td>{content}</td>"
        fill_color = self._scene.compute_fill_color(value)
        if value in self._scene.highlighted_nodes:
            border_color = HIGHLIGHT
        else:
            border_color = LIGHT_GREY if port else fill_color
        attributes = f'bgcolor="{fill_color}" color="{border_color}" border="1" cellpadding="0"'
        if port:
            attributes += f' port="{port}"'
        if self._for_player:  # Graphviz emits the id of a cell only if the cell is a link
            attributes += f' id="{self._scene.node_ids[value]}" href="#"'
        return f"<td {attributes}>{content}</td>"

    # Edges

    def _add_weighted_edges(self) -> None:
        scene = self._scene
        visible_inputs = [
            (neuron, input_index, sources)
            for neuron, sources_by_index in self._topology.sources.items()
            for input_index, sources in sources_by_index.items()
        ]
        weights = [neuron.weights[input_index].data for neuron, input_index, _ in visible_inputs]
        max_magnitude = max(map(abs, filter(isfinite, weights)), default=0) or 1
        highlighted_ids = {
            scene.get_edge_id(edge)
            for edge in scene.list_value_edges()
            if edge.key in scene.highlighted_edge_keys
        }
        edge_length = max(MIN_EDGE_LENGTH, self._topology.count_rows() // ROWS_PER_EDGE_LENGTH)

        for (neuron, input_index, sources), weight in zip(visible_inputs, weights, strict=True):
            head = f"{self._unit_ids[neuron]}:{_get_weight_port(input_index)}:w"
            for source in sources:
                edge_id = scene.get_weighted_edge_id(neuron, input_index, source)
                attributes = _make_weight_attributes(weight, max_magnitude)
                attributes |= get_highlight_attributes(edge_id in highlighted_ids)
                attributes.update(id=edge_id, arrowhead="none", minlen=str(edge_length))
                self._diagram.edge(self._get_output_port(source), head, **attributes)

    def _add_folded_loss_edges(self) -> None:
        """Connect the last layer to the roots by dotted edges, which replace the hidden nodes."""
        for root in self._topology.other_nodes:
            for neuron in self._topology.layers[-1]:
                tail = self._get_output_port(neuron)
                self._diagram.edge(tail, self._scene.node_ids[root], style="dotted", minlen="2")

    def _get_output_port(self, source: InputSource) -> str:
        if isinstance(source, Value):
            return f"{self._scene.node_ids[source]}:e"
        return f"{self._unit_ids[source]}:out:e"

    def _add_columns(self) -> None:
        """Constrain each layer to one column, with its neurons in order of evaluation."""
        topology = self._topology
        first_layer_sources = set(topology.list_sources(topology.layers[0]))
        columns = [[self._unit_ids[x] for x in topology.inputs if x in first_layer_sources]]
        for layer, omitted_count in zip(topology.layers, topology.omitted_counts, strict=True):
            column = [self._unit_ids[neuron] for neuron in layer]
            if omitted_count:
                ellipsis_id = f"more{len(columns)}"
                text = f"… {format_count(omitted_count, 'more neuron')}"
                self._diagram.node(ellipsis_id, make_label(format_markup(text, GREY)))
                column.append(ellipsis_id)
            columns.append(column)

        for column in columns:
            with self._diagram.subgraph() as subgraph:
                subgraph.attr(rank="same")
                for upper_id, lower_id in pairwise(column):
                    subgraph.edge(upper_id, lower_id, style="invis")


def _get_weight_port(input_index: int) -> str:
    return f"w{input_index + 1}"


def _make_weight_attributes(weight: float, max_magnitude: float) -> dict[str, str]:
    """Return edge attributes that encode the sign of `weight` as hue and its magnitude as width.

    The magnitude is relative to `max_magnitude`.
    """
    relative_magnitude = min(abs(weight) / max_magnitude, 1) if isfinite(weight) else 1
    if weight == 0:
        color = LIGHT_GREY
    else:
        color = tint(POSITIVE if weight > 0 else NEGATIVE, 0.35 + 0.5 * relative_magnitude)
    return {"color": color, "penwidth": f"{0.7 + 1.8 * relative_magnitude:.2f}"}


def _make_box(title: str, example_count: int, rows: list[str], is_rounded: bool) -> str:
    """Return a bordered table of `title` and `rows`, with rounded corners if `is_rounded`.

    If `example_count` exceeds 1, a header row numbers the columns.
    """
    header_rows = [make_spanning_row(title, example_count + 1)]
    if example_count > 1:
        number_cells = "".join(
            f'<td align="left">{format_markup(f"#{number}", GREY, size=SMALL_FONT)}</td>'
            for number in range(1, example_count + 1)
        )
        header_rows.append(f"<tr><td></td>{number_cells}</tr>")
    attributes = f'port="out" bgcolor="{PAPER}" color="{GREY}" cellspacing="3"'
    if is_rounded:
        attributes += ' style="rounded"'
    return _make_grid([*header_rows, *rows], attributes, border=1)


def _make_heading_cell(heading: str) -> str:
    markup = format_markup(heading, GREY, size=SMALL_FONT)
    return f'<td align="right" height="{CELL_HEIGHT}">{markup}</td>'


def _make_grid(rows: list[str], attributes: str = 'cellspacing="0"', border: int = 0) -> str:
    """Return a table of `rows` with the HTML `attributes` and an outer border of width `border`.

    The cells have no border and no padding.
    """
    return make_table(rows, f'border="{border}" cellborder="0" cellpadding="0" {attributes}')


def _stack_cells(cells: list[str]) -> str:
    """Return a one-column table of `cells`.

    If `cells` is empty, the table has one empty cell, because Graphviz rejects an empty table.
    """
    return _make_grid([f"<tr>{cell}</tr>" for cell in cells or ["<td></td>"]])
