"""The graph style: a diagram node for each `Value`, and the local derivative on each edge.

The network and B-diagram styles reuse its nodes and annotations.
"""

from collections.abc import Mapping

from ...value import Value
from ..model.graph import Edge
from ..model.text import format_count, format_number
from ..palette import ALARM, BACKWARD, FORWARD, GREY, HIGHLIGHT, INK
from .diagram import Diagram
from .markup import (
    HEADING_FONT,
    SMALL_FONT,
    TITLE_FONT,
    format_markup,
    format_title,
    make_label,
    make_spanning_row,
    make_table,
    stack_lines,
)
from .scene import Scene, format_grad

MAX_COMPACT_FAN_OUT = 2  # values per port; above this, edges are lengthened to separate them


def draw_graph(scene: Scene, diagram: Diagram) -> list[str]:
    """Add `scene` to `diagram` in the graph style, and return the lines of the legend."""
    for node in scene.edges:
        add_node(scene, diagram, node)
        add_incoming_edges(scene, diagram, node, output_ports={})

    sentences = []
    edges = scene.list_value_edges()
    if "local" in scene.show and edges:
        sentences.append("On each edge: the local derivative.")
        if any(edge.local_grad is None for edge in edges):
            sentences.append("Dashed: a branch not taken.")
    if "grad" in scene.show and any(scene.grads.values()):
        sentences.append(f"Darker: a larger {scene.grad_label}.")
    return [format_markup(" ".join(sentences), GREY, size=SMALL_FONT)] if sentences else []


def add_node(scene: Scene, diagram: Diagram, node: Value) -> None:
    """Add a box to `diagram` with the definition, data and gradient of `node` in `scene`."""
    rows = [make_spanning_row(format_title(scene.graph.format_definition(node)))]
    if "data" in scene.show:
        rows.append(_make_field_row("data", format_number(node.data), FORWARD))
    if "grad" in scene.show:
        rows.append(_make_field_row(scene.grad_label, format_grad(scene.grads[node]), BACKWARD))
    rows += make_annotation_rows(scene, node)

    if node in scene.anomalies:
        border_attributes = {"color": INK, "penwidth": "3"}
    else:
        border_attributes = get_highlight_attributes(node in scene.highlighted_nodes)
    diagram.node(
        scene.node_ids[node],
        make_label(make_table(rows, 'border="0" cellspacing="0" cellpadding="1"')),
        id=scene.node_ids[node],
        shape="box",
        style="filled,rounded" if node.op else "filled",
        fillcolor=scene.compute_fill_color(node),
        margin="0.08,0.05",
        height="0",
        **border_attributes,
    )


def add_incoming_edges(
    scene: Scene, diagram: Diagram, node: Value, output_ports: Mapping[Value, str]
) -> None:
    """Add to `diagram` the edges into `node` that are visible in `scene`.

    `output_ports` has the Graphviz port of each operand that is drawn as a cell of a larger node.
    """
    for edge in scene.edges[node]:
        if isinstance(edge.operand, Value):
            _add_value_edge(scene, diagram, edge, output_ports)
        elif not scene.topology:  # the network style shows constants only in the node's title
            _add_constant_edge(scene, diagram, edge)


def add_constant(diagram: Diagram, node_id: str, constant: float) -> None:
    """Add `constant` to `diagram` as the node `node_id`, with no box since it has no gradient."""
    label = make_label(f"<i>{format_markup(format_number(constant), GREY, size=TITLE_FONT)}</i>")
    diagram.node(node_id, label, shape="plaintext", margin="0.05,0.02", width="0", height="0")


def make_annotation_rows(scene: Scene, node: Value, column_count: int = 2) -> list[str]:
    """Return table rows that report the folded inputs, changed inputs and anomaly of `node`.

    The annotations are read from `scene`. Each row spans `column_count` columns.
    """
    rows = []
    if folded_count := scene.folded_counts.get(node):
        text = f"{format_count(folded_count, 'input')} folded"
        rows.append(make_spanning_row(format_markup(text, GREY, size=SMALL_FONT), column_count))
    if node in scene.stale_nodes:
        markup = format_markup("an input has changed", size=SMALL_FONT)
        rows.append(make_spanning_row(markup, column_count, background=ALARM))
    if node in scene.anomalies:
        markup = format_markup(scene.anomalies[node], bold=True)
        rows.append(make_spanning_row(markup, column_count, background=ALARM))
    return rows


def get_highlight_attributes(is_highlighted: bool) -> dict[str, str]:
    """Return the Graphviz attributes that highlight a node or an edge, if `is_highlighted`."""
    return {"color": HIGHLIGHT, "penwidth": "3"} if is_highlighted else {}


def _add_value_edge(
    scene: Scene, diagram: Diagram, edge: Edge, output_ports: Mapping[Value, str]
) -> None:
    attributes = _make_edge_attributes(scene, edge)
    shows_local_grad = "local" in scene.show
    # A blank label also affects the layout, which keeps a worksheet aligned with its solution.
    text = format_number(edge.local) if shows_local_grad else ""
    attributes["label"] = stack_lines([format_markup(text)])
    if shows_local_grad and edge.local_grad is None:
        attributes["style"] = "dashed"

    tail = output_ports.get(edge.operand, scene.node_ids[edge.operand])
    if list(output_ports.values()).count(tail) > MAX_COMPACT_FAN_OUT:
        attributes.update(minlen="3", headport="w")
    diagram.edge(tail, scene.node_ids[edge.node], **attributes)


def _add_constant_edge(scene: Scene, diagram: Diagram, edge: Edge) -> None:
    attributes = _make_edge_attributes(scene, edge)
    constant_id = f"c{attributes['id']}"
    add_constant(diagram, constant_id, edge.operand)
    diagram.edge(
        constant_id, scene.node_ids[edge.node], arrowhead="none", style="dotted", **attributes
    )


def _make_edge_attributes(scene: Scene, edge: Edge) -> dict[str, str]:
    is_highlighted = edge.key in scene.highlighted_edge_keys
    return {"id": scene.get_edge_id(edge), **get_highlight_attributes(is_highlighted)}


def _make_field_row(name: str, text: str, color: str) -> str:
    """Return a table row with the heading `name`, and the number `text` in `color`.

    The number's cell has a fixed size, so that the layout is identical at every step.
    """
    return (
        f'<tr><td align="right">{format_markup(name + " ", GREY, size=HEADING_FONT)}</td>'
        f'<td align="left" width="54" height="17">{format_markup(text, color)}</td></tr>'
    )
