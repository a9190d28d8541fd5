"""The content of the player: one diagram that is laid out once, and the changes in each frame."""

import re
from collections.abc import Iterable
from typing import NamedTuple, NotRequired, TypedDict

from ...value import Value
from ..diagrams.markup import format_markup
from ..diagrams.network import draw_scene
from ..diagrams.scene import MAX_NETWORK_ROWS, Scene
from ..model.graph import Edge
from ..model.text import format_number, truncate_items
from . import captions
from .sweep import Sweep

MAX_PLAYER_NODES = 500
MAX_ROUTING_COST = 1_000_000  # above this, the graph is folded to limit the edge routing time
MAX_LOCAL_DERIVATIVE_COUNT = 3  # in one caption

# A value's element id, its derivative as text, and whether all contributions have been added.
type DerivativeUpdate = tuple[str, str, bool]


class Frame(TypedDict):
    """One step of the player, as static/player.js reads it. An id refers to an SVG element."""

    phase: str
    lines: list[str]  # an equation, and optionally a description and a running sum
    highlighted: list[str]  # ids, in order of their priority for the viewport
    definitions: NotRequired[list[str]]  # of the terms that this frame is the first to use
    computed: NotRequired[list[str]]  # ids whose numbers are visible from this frame on
    derivatives: NotRequired[list[DerivativeUpdate]]
    backward: NotRequired[bool]  # the direction in which the highlighted edge is animated


class Playback(NamedTuple):
    """The diagram and the frames of one player."""

    svg: str  # shows the end of the sweep
    frames: list[Frame]
    notice: str  # reports folded and stale nodes, or is empty


def build_playback(sweep: Sweep) -> Playback:
    """Return the SVG diagram of `sweep`, with the frames of the forward pass and of the sweep."""
    scene = _create_scene(sweep)
    notice = f"{scene.get_fold_notice()} {scene.get_change_notice()}".strip()
    svg = _render_svg(scene, notice)
    frames = [*_build_forward_frames(scene), *_build_sweep_frames(scene, sweep)]
    _add_definitions(frames, captions.get_definitions(sweep))
    return Playback(svg, frames, notice)


def _create_scene(sweep: Sweep) -> Scene:
    """Return a scene of the graph of `sweep` with at most `MAX_PLAYER_NODES` nodes.

    If the scene is not a network, and is folded or exceeds `MAX_ROUTING_COST`, the lower default
    node limit of `Scene` applies instead.
    """
    graph = sweep.graph
    row_label = captions.format_row_label(sweep)
    scene = Scene(
        graph,
        MAX_PLAYER_NODES,
        grads=sweep.derivatives,
        grad_label=row_label,
        max_network_rows=MAX_NETWORK_ROWS,
    )
    if not scene.topology and (
        scene.folded_counts or scene.estimate_routing_cost() > MAX_ROUTING_COST
    ):
        return Scene(graph, grads=sweep.derivatives, grad_label=row_label)
    return scene


def _render_svg(scene: Scene, notice: str) -> str:
    """Return an <svg> element of `scene`, with `notice` appended to the caption.

    Each value is an element of the class `node` with a unique id.
    """
    diagram = scene.create_diagram()
    legend = draw_scene(scene, diagram, for_player=True)
    diagram.set_caption([*legend, format_markup(notice, bold=True)] if notice else legend)
    document = diagram.pipe(format="svg", encoding="utf-8")
    svg = document[document.index("<svg") :]
    svg = re.sub(r"<!--.*?-->|<title>.*?</title>|\n", "", svg, flags=re.DOTALL)
    # Graphviz writes each table cell of a neuron as a link. Convert these links to nodes.
    svg = re.sub(r'<g id="a_(v\d+)"><a [^>]*>', r'<g id="\1" class="node">', svg)
    return svg.replace("</a>", "")


def _add_definitions(frames: list[Frame], definitions: dict[str, str]) -> None:
    """Attach each of `definitions` to the first of `frames` whose lines contain its term."""
    for term, definition in definitions.items():
        for frame in frames:
            if term in " ".join(frame["lines"]):
                frame.setdefault("definitions", []).append(definition)
                break


def _build_forward_frames(scene: Scene) -> list[Frame]:
    """Return the forward pass frames of `scene`: one for all leaves, then one per operation."""
    leaves = [node for node in scene.edges if not node.op]
    lines = [_describe_leaves(scene, leaves), "Press Next or → to step through the forward pass."]
    leaf_ids = [scene.node_ids[leaf] for leaf in leaves]
    frames = [Frame(phase="Inputs", lines=lines, highlighted=[], computed=leaf_ids)]
    for node, incoming_edges in scene.edges.items():
        if node.op:
            lines = _describe_operation(scene, node, incoming_edges)
            element_ids = [scene.node_ids[node], *map(scene.get_edge_id, incoming_edges)]
            frames.append(
                Frame(
                    phase="Forward pass", lines=lines, highlighted=element_ids, computed=element_ids
                )
            )
    return frames


def _describe_leaves(scene: Scene, leaves: list[Value]) -> str:
    if scene.topology:
        return "Only the inputs and the weights have values so far."
    if not leaves:
        return "The inputs are in the folded part of the graph."
    equations = [
        f"{scene.graph.get_display_name(leaf)} = {format_number(leaf.data)}" for leaf in leaves
    ]
    return ", ".join(truncate_items(equations, captions.MAX_TERM_COUNT))


def _describe_operation(scene: Scene, node: Value, incoming_edges: list[Edge]) -> list[str]:
    """Return the equation of `node` in `scene`, and the local derivatives of `incoming_edges`."""
    graph = scene.graph
    is_stale = node in scene.stale_nodes
    expressions = [graph.format_expression(node)]
    if not is_stale:  # otherwise the operands' current data would not give this result
        expressions.append(graph.format_expression(node, numbers=True))
    expressions.append(format_number(node.data))
    equation = " = ".join([graph.get_display_name(node), *dict.fromkeys(expressions)])

    if is_stale:
        return [equation, "An operand has changed since this was computed."]
    if node.op == "dot" and node in graph.roles:
        return [equation, "Local derivatives: for a weight, its input; for an input, its weight."]
    edges = [edge for edge in incoming_edges if isinstance(edge.operand, Value)]
    if not edges:
        return [equation]
    max_count = MAX_LOCAL_DERIVATIVE_COUNT
    if len(edges) > max_count:  # format only the edges that `truncate_items` can keep
        edges = [*edges[:max_count], edges[-1]]
    local_derivatives = truncate_items([graph.format_local_grad(edge) for edge in edges], max_count)
    return [equation, "Local derivatives, stored for later: " + ", ".join(local_derivatives)]


def _build_sweep_frames(scene: Scene, sweep: Sweep) -> list[Frame]:
    """Return the frames of `sweep`: the seed, each step visible in `scene`, and the result."""
    seed_updates = _get_final_derivatives(scene, sweep, [sweep.seed_node])
    seed_frame = Frame(
        phase=captions.get_phase_name(sweep),
        lines=captions.describe_seed(sweep),
        highlighted=[element_id for element_id, _, _ in seed_updates],
        derivatives=seed_updates,
    )
    visible_edge_keys = {edge.key for edge in scene.list_value_edges()}
    step_frames = [
        _build_step_frame(scene, sweep, index)
        for index, propagation in enumerate(sweep.propagations)
        if propagation.edge.key in visible_edge_keys
    ]
    final_frame = Frame(
        phase="Done",
        lines=captions.describe_result(sweep),
        highlighted=[],
        derivatives=_get_final_derivatives(scene, sweep, scene.node_ids),
    )
    return [seed_frame, *step_frames, final_frame]


def _build_step_frame(scene: Scene, sweep: Sweep, index: int) -> Frame:
    propagation = sweep.propagations[index]
    target_id = scene.node_ids[propagation.target]
    highlighted_ids = [
        target_id,
        scene.get_edge_id(propagation.edge),
        scene.node_ids[propagation.source],
    ]
    if factor_id := _find_other_factor_id(scene, propagation.edge):
        highlighted_ids.append(factor_id)

    is_final = index == sweep.indices_by_target[propagation.target][-1]
    updates = [(target_id, format_number(propagation.running_sum), is_final)]
    # The last contribution to the source may have been propagated along a folded edge.
    if scene.folded_counts:
        updates += _get_final_derivatives(scene, sweep, [propagation.source])
    return Frame(
        phase=captions.get_phase_name(sweep),
        lines=captions.describe_step(sweep, index),
        highlighted=highlighted_ids,
        derivatives=updates,
        backward=sweep.is_backward,
    )


def _get_final_derivatives(
    scene: Scene, sweep: Sweep, nodes: Iterable[Value]
) -> list[DerivativeUpdate]:
    """Return the final derivative in `sweep` of each of `nodes` that is visible in `scene`."""
    return [
        (scene.node_ids[node], format_number(sweep.derivatives.get(node, 0.0)), True)
        for node in nodes
        if node in scene.node_ids
    ]


def _find_other_factor_id(scene: Scene, edge: Edge) -> str | None:
    """Return the id of the cell in `scene` whose data is the local derivative of `edge`, or None.

    That cell is the input if `edge` comes from a weight, and the weight if it comes from an input.
    """
    role = scene.graph.roles.get(edge.node)
    if not (scene.topology and role and role.is_net):
        return None
    *factors, _bias = edge.node.operands()
    if edge.position == len(factors):  # the edge of the bias
        return None
    other_factor = factors[(edge.position + len(factors) // 2) % len(factors)]
    return scene.node_ids.get(other_factor) if isinstance(other_factor, Value) else None
