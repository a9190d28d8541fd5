"""`draw`: a diagram of the computation graph of a value."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from typing import Any

from ...inputs import as_tuple
from ...value import Value
from ..model.external_adapter import convert_external_graph, has_missing_local_grads
from ..model.external_engine import is_external_node
from ..model.graph import Edge, NamedGraph, Names, require_value, resolve_names
from ..model.paths import Path
from .b_diagram import draw_b_diagram
from .diagram import Diagram, FilePath
from .markup import format_markup
from .network import draw_scene
from .scene import MAX_NODES, NODES_PER_NETWORK_ROW, QUANTITIES, Scene

STYLES = ("auto", "graph", "b-diagram")

# Graphviz's layout time is at least quadratic in the node count, and in the total edge span.
MAX_LAYOUT_NODES = 1500
MAX_LAYOUT_EDGE_SPAN = 10_000


def draw(
    v: Value | Iterable[Value],
    path: FilePath | None = None,
    *,
    names: Names = None,
    style: str = "auto",
    show: Collection[str] = QUANTITIES,
    highlight: Path | None = None,
    rankdir: str = "LR",
    format: str = "svg",
    max_nodes: int = MAX_NODES,
) -> Diagram:
    """Draw the computation graph of `v`, a value or a list of values, as a `graphviz.Digraph`.

    - `path`: an .svg, .png or .pdf file to write.
    - `names`: the variables that name the nodes. The default is the caller's variables.
    - `style`: "auto" draws neurons as a network, "graph" draws every node, and "b-diagram" draws
      a backpropagation diagram.
    - `show`: the numbers to display, from "data", "grad" and "local".
    - `highlight`: one of `paths(y, x)`.
    - `rankdir`, `format`: Graphviz's layout direction and default output format.
    - `max_nodes`: the node limit, above which the graph is folded. A graph is also folded if
      Graphviz could not lay it out in a few seconds.

    >>> x = Value(3)
    >>> "tanh(x)" in draw(x.tanh()).source
    True
    """
    names = resolve_names(names)
    roots = _collect_roots(v)
    is_external = any(map(is_external_node, roots))
    if is_external:
        if style == "b-diagram":  # this style displays gradients that the engine did not compute
            raise ValueError(
                "draw: a B-diagram requires autograd_core's Values, but v is from another engine: "
                "omit style"
            )
        roots, names = convert_external_graph(roots, names or {})
    for root in roots:
        require_value(root, "draw: v")
    quantities = _parse_quantities(show)
    _validate_options(style, max_nodes, highlight)
    if is_external and has_missing_local_grads(roots):
        quantities = [quantity for quantity in quantities if quantity != "local"]

    graph = NamedGraph(roots, names)
    if highlight and highlight.nodes[-1] not in graph.nodes:
        raise ValueError("draw: highlight is a path in another graph: pass one of paths(v, x)")
    highlighted_edges = highlight.edges if highlight else ()
    as_network = style == "auto" and rankdir == "LR"
    scene = _make_scene(graph, max_nodes, quantities, highlighted_edges, as_network)

    diagram = scene.create_diagram(rankdir, format)
    draw_style = draw_b_diagram if style == "b-diagram" else draw_scene
    legend = draw_style(scene, diagram)
    diagram.set_caption(legend + _format_notices(scene, max_nodes))
    return diagram.write(path)


def _collect_roots(v: object) -> list[Any]:
    """Return the argument `v` of `draw` as a nonempty list, or raise `ValueError`."""
    if not isinstance(v, Iterable) or isinstance(v, str):
        return [v]
    roots = list(as_tuple(v, "draw: v", ordered=False))
    if not roots:
        raise ValueError("draw: v is empty: pass at least one Value")
    return roots


def _parse_quantities(show: Collection[str]) -> Sequence[str]:
    """Return the argument `show` of `draw` as a sequence of `QUANTITIES`, or raise `ValueError`."""
    quantities = [show] if isinstance(show, str) else as_tuple(show, "draw: show", ordered=False)
    for quantity in quantities:
        if quantity not in QUANTITIES:
            raise ValueError(
                f'draw: each item of show must be "data", "grad" or "local", got {quantity!r}'
            )
    return quantities


def _validate_options(style: str, max_nodes: int, highlight: Path | None) -> None:
    if style not in STYLES:
        raise ValueError(f'draw: style must be "auto", "graph" or "b-diagram", got {style!r}')
    if not isinstance(max_nodes, Integral) or max_nodes < 1:
        raise ValueError(f"draw: max_nodes must be a positive integer, got {max_nodes!r}")
    if not isinstance(highlight, Path | None):
        raise TypeError(
            "draw: highlight must be one path, such as paths(y, x)[0], "
            f"got {type(highlight).__name__}"
        )


def _make_scene(
    graph: NamedGraph,
    max_nodes: int,
    show: Collection[str],
    highlighted_edges: Sequence[Edge],
    as_network: bool,
) -> Scene:
    """Return a scene of `graph` with at most `max_nodes` nodes, within the layout limits.

    `show` and `highlighted_edges` are forwarded to `Scene`. `as_network` enables the network style.
    """
    node_limit = min(max_nodes, MAX_LAYOUT_NODES)
    while True:
        row_limit = node_limit // NODES_PER_NETWORK_ROW if as_network else 0
        scene = Scene(graph, node_limit, show, highlighted_edges, max_network_rows=row_limit)
        if node_limit <= MAX_NODES or sum(scene.measure_edge_spans()) <= MAX_LAYOUT_EDGE_SPAN:
            return scene
        node_limit = max(2 * min(node_limit, len(scene.edges)) // 3, MAX_NODES)


def _format_notices(scene: Scene, requested_max_nodes: int) -> list[str]:
    """Return the caption lines that report the stale and the folded nodes of `scene`.

    The hint after a fold notice depends on whether the layout limits reduced `requested_max_nodes`.
    """
    notices = []
    if change_notice := scene.get_change_notice():
        notices.append(change_notice)
    if fold_notice := scene.get_fold_notice():
        if scene.max_nodes < requested_max_nodes:
            hint = "More would take too long to lay out: draw an inner node to see its subgraph."
        elif scene.topology:
            hint = 'Raise max_nodes, or use style="graph", to see them.'
        else:
            hint = "Raise max_nodes to see them."
        notices.append(f"{fold_notice} {hint}")
    return [format_markup(notice, bold=True) for notice in notices]
