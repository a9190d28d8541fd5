"""The B-diagram (backpropagation diagram) style, from chapter 7 of Rojas's *Neural Networks*.

Signals flow in both directions through four types of node:

- A function node stores f(x) for the forward pass, and f′(x) for the backward pass.
- A product node multiplies by its weight in both directions.
- A fan-in adds in the forward pass, and copies in the backward pass.
- A fan-out copies in the forward pass, and adds in the backward pass.
"""

from collections import defaultdict
from math import prod
from typing import NamedTuple

from ...operation import get_operands
from ...value import UNSET_GRAD, Value
from ..model.graph import Edge, get_operand_data
from ..model.text import format_number, truncate_items
from ..palette import BACKWARD, FORWARD, GREY, INK, ORANGE, PAPER, SKY, tint
from .diagram import Diagram
from .markup import (
    HEADING_FONT,
    SMALL_FONT,
    SYMBOL_FONT,
    format_markup,
    format_title,
    make_label,
    make_spanning_row,
    make_table,
    stack_lines,
)
from .nodes import add_constant, add_node, get_highlight_attributes, make_annotation_rows
from .scene import Scene

MAX_PARTIALS = 4  # displayed in one function node

_LINEAR_OPS = {"+", "-", "neg", "identity", "total", "mean"}
_PRODUCT_OPS = {"*", "dot"}

_JUNCTION_STYLE = {"shape": "box", "fillcolor": tint(INK, 0.06), "margin": "0.07"}
_NODE_STYLES = {
    "product": {"shape": "ellipse", "fillcolor": PAPER, "margin": "0.02"},
    "fan-in": _JUNCTION_STYLE,
    "fan-out": _JUNCTION_STYLE,
}
_JUNCTION_ACTIONS = {"fan-in": ("add →", "← copy"), "fan-out": ("copy →", "← add")}


class _EdgeSignal(NamedTuple):
    """The value that leaves the diagram node `source_id`, and the gradient that returns to it."""

    source_id: str
    data: float
    grad: float
    is_highlighted: bool = False


class _WeightedTerm(NamedTuple):
    """A term of a sum: the constant `weight` times the operands of zero to two `factors`."""

    weight: float
    factors: list[Edge]


def draw_b_diagram(scene: Scene, diagram: Diagram) -> list[str]:
    """Add `scene` to `diagram` as a B-diagram, and return the lines of the legend."""
    builder = _BDiagramBuilder(scene, diagram)
    for node in scene.edges:
        builder.add_value(node)
    builder.add_outputs()
    builder.add_edges()

    legend = ""
    if "data" in scene.show:
        legend += format_markup("→ forward phase  ", FORWARD, size=SMALL_FONT)
    if "grad" in scene.show:
        legend += format_markup("← backward phase  ", BACKWARD, size=SMALL_FONT)
    return [legend] if legend else []


class _BDiagramBuilder:
    """A builder of a B-diagram from a `Scene`.

    Edges are added last, because a node needs a fan-out only if it has several consumers.
    """

    def __init__(self, scene: Scene, diagram: Diagram) -> None:
        self._scene = scene
        self._diagram = diagram
        self._source_ids: dict[Value, str] = {}  # the diagram node that outputs each value
        # Both are keyed by source id: the signal before the fan-out, and the signal to each target.
        self._total_signals: dict[str, _EdgeSignal] = {}
        self._pending_edges: dict[str, list[tuple[_EdgeSignal, str]]] = defaultdict(list)

    def add_value(self, node: Value) -> None:
        """Add the diagram nodes that compute `node`. Its operands must have been added."""
        source_id = self._scene.node_ids[node]
        if not node.op:
            add_node(self._scene, self._diagram, node)
        elif _is_weighted_sum(node):
            source_id = self._add_weighted_sum(node)
        else:
            self._add_function(node)
        self._source_ids[node] = source_id
        signal = _EdgeSignal(source_id, node.data, self._scene.grads[node])
        self._total_signals.setdefault(source_id, signal)

    def add_outputs(self) -> None:
        """Add a terminal node for each visible root that is not a leaf."""
        scene = self._scene
        for root in dict.fromkeys(scene.graph.roots):
            if not root.op or root not in self._source_ids:
                continue
            output_id = f"out{scene.node_ids[root]}"
            self._diagram.node(output_id, stack_lines([self._format_node_title(root)]))
            # A root can also be an operand. The terminal supplies the rest of its gradient.
            internal_grad = sum(
                scene.compute_edge_grad(edge)
                for edge in scene.list_value_edges()
                if edge.operand is root
            )
            # Subtracting 0 would replace the `UNSET_GRAD` sentinel with an ordinary 0.0.
            grad = scene.grads[root] - internal_grad if internal_grad else scene.grads[root]
            self._connect_signals([_EdgeSignal(self._source_ids[root], root.data, grad)], output_id)

    def add_edges(self) -> None:
        """Add the pending edges, with a fan-out after each source that has more than one edge."""
        for source_id, edges in self._pending_edges.items():
            tail_id = source_id
            if len(edges) > 1:
                tail_id = f"fan{source_id}"
                self._add_junction(tail_id, "fan-out")
                is_highlighted = any(signal.is_highlighted for signal, _ in edges)
                total_signal = self._total_signals[source_id]
                self._add_edge(total_signal._replace(is_highlighted=is_highlighted), tail_id)
            for signal, target_id in edges:
                self._add_edge(signal._replace(source_id=tail_id), target_id)

    def _add_function(self, node: Value) -> None:
        """Add a function node for `node`: local derivatives on the left, data on the right."""
        scene = self._scene
        edges = [edge for edge in scene.edges[node] if isinstance(edge.operand, Value)]
        partials = [format_number(edge.local) for edge in edges] if "local" in scene.show else []
        data = [format_number(node.data)] if "data" in scene.show else []
        left_cell = _make_function_cell(
            "f ′(x)", truncate_items(partials, MAX_PARTIALS), BACKWARD, ORANGE
        )
        right_cell = _make_function_cell("f(x)", data, FORWARD, SKY)
        rows = [
            make_spanning_row(format_title(scene.graph.format_definition(node))),
            f"<tr>{left_cell}{right_cell}</tr>",
            *make_annotation_rows(scene, node),
        ]
        table = make_table(rows, 'border="0" cellborder="1" cellspacing="0" cellpadding="4"')
        self._diagram.node(scene.node_ids[node], make_label(table), **{"class": "function"})
        self._connect_signals([self._make_signal(edge) for edge in edges], scene.node_ids[node])

    def _add_weighted_sum(self, node: Value) -> str:
        """Add the products and the fan-in of `node`, and return the id of the output node.

        A product by 1 and a fan-in of one term are omitted, unless needed to show an annotation.
        """
        node_id = self._scene.node_ids[node]
        terms = _decompose_sum(node, self._scene.edges[node])
        has_annotations = bool(make_annotation_rows(self._scene, node))

        is_single_product = len(terms) == 1 and bool(terms[0].factors)
        if is_single_product and (node.op == "*" or not has_annotations):
            if _is_identity(terms[0]) and not has_annotations:
                return self._source_ids[terms[0].factors[0].operand]
            return self._add_product(node_id, terms[0], node, is_result=True).source_id

        signals = [
            self._add_term(f"{node_id}t{index}", term, node) for index, term in enumerate(terms)
        ]
        self._add_junction(node_id, "fan-in", node)
        self._connect_signals(signals, node_id)
        return node_id

    def _add_term(self, term_id: str, term: _WeightedTerm, sum_node: Value) -> _EdgeSignal:
        """Add `term` of `sum_node` as the node `term_id`, and return its signal to the fan-in.

        No diagram node is added for a single factor with weight 1.
        """
        if not term.factors:
            add_constant(self._diagram, term_id, term.weight)
            return _EdgeSignal(term_id, term.weight, UNSET_GRAD)
        if _is_identity(term):
            return self._make_signal(term.factors[0])
        return self._add_product(term_id, term, sum_node, is_result=False)

    def _add_product(
        self, product_id: str, term: _WeightedTerm, sum_node: Value, is_result: bool
    ) -> _EdgeSignal:
        """Add `term` of `sum_node` as the node `product_id`, and return its output signal.

        If `is_result`, the product is all of `sum_node`, and displays its name and annotations.
        """
        input_signals = [self._make_signal(edge) for edge in term.factors]
        text = "×" if len(input_signals) == 2 else f"× {format_number(term.weight)}"
        lines = [format_markup(text, size=SYMBOL_FONT)]
        self._add_rounded_node(product_id, "product", lines, sum_node if is_result else None)
        self._connect_signals(input_signals, product_id)
        return _EdgeSignal(
            product_id,
            term.weight * prod(signal.data for signal in input_signals),
            self._scene.grads[sum_node],
            any(signal.is_highlighted for signal in input_signals),
        )

    def _add_junction(self, node_id: str, node_type: str, result: Value | None = None) -> None:
        forward_action, backward_action = _JUNCTION_ACTIONS[node_type]
        lines = [
            format_markup(node_type, size=HEADING_FONT),
            format_markup(forward_action, FORWARD, size=SMALL_FONT),
            format_markup(backward_action, BACKWARD, size=SMALL_FONT),
        ]
        self._add_rounded_node(node_id, node_type, lines, result)

    def _add_rounded_node(
        self, node_id: str, node_type: str, lines: list[str], result: Value | None
    ) -> None:
        """Add the node `node_id` with the markup `lines`, in the style of `node_type`.

        Unless `result` is None, the node also displays the name and annotations of `result`.
        """
        rows = [make_spanning_row(line) for line in lines]
        if result is not None:
            title_row = make_spanning_row(self._format_node_title(result))
            rows = [title_row, *rows, *make_annotation_rows(self._scene, result)]
        self._diagram.node(
            node_id,
            make_label(make_table(rows, 'border="0" cellspacing="0" cellpadding="0"')),
            style="filled,rounded",
            width="0.4",
            height="0.4",
            **_NODE_STYLES[node_type],
            **{"class": node_type},
        )

    def _format_node_title(self, node: Value) -> str:
        return format_title(self._scene.graph.get_display_name(node))

    def _make_signal(self, edge: Edge) -> _EdgeSignal:
        return _EdgeSignal(
            self._source_ids[edge.operand],
            edge.operand.data,
            self._scene.compute_edge_grad(edge),
            edge.key in self._scene.highlighted_edge_keys,
        )

    def _connect_signals(self, signals: list[_EdgeSignal], target_id: str) -> None:
        for signal in signals:
            self._pending_edges[signal.source_id].append((signal, target_id))

    def _add_edge(self, signal: _EdgeSignal, target_id: str) -> None:
        lines = []
        if "data" in self._scene.show:
            lines.append(format_markup(f"{format_number(signal.data)} →", FORWARD))
        if "grad" in self._scene.show and signal.grad is not UNSET_GRAD:
            lines.append(format_markup(f"← {format_number(signal.grad)}", BACKWARD))
        attributes = get_highlight_attributes(signal.is_highlighted)
        self._diagram.edge(signal.source_id, target_id, stack_lines(lines), **attributes)


def _make_function_cell(heading: str, numbers: list[str], foreground: str, background: str) -> str:
    """Return a table cell with `heading` above `numbers`, for one half of a function node.

    `foreground` is the color of the numbers, and the fill is a tint of `background`. If `numbers`
    is empty, the cell has a blank line.
    """
    lines = [format_markup(heading, GREY, size=HEADING_FONT)]
    lines += [format_markup(number, foreground) for number in numbers or [""]]
    return f'<td width="48" bgcolor="{tint(background, 0.2)}">{"<br/>".join(lines)}</td>'


def _is_weighted_sum(node: Value) -> bool:
    """Return whether `node` can be drawn as products and a fan-in, with no function node."""
    if node.op == "/":
        return not isinstance(get_operands(node)[-1], Value)
    return node.op in _LINEAR_OPS or node.op in _PRODUCT_OPS


def _is_identity(term: _WeightedTerm) -> bool:
    return term.weight == 1 and len(term.factors) == 1


def _decompose_sum(node: Value, visible_edges: list[Edge]) -> list[_WeightedTerm]:
    """Return the terms of `node` that `visible_edges` contribute, except for constant zeros."""
    if node.op in _PRODUCT_OPS:
        return _decompose_products(node, visible_edges)
    terms = []
    for edge in visible_edges:
        if isinstance(edge.operand, Value):
            terms.append(_WeightedTerm(edge.local, [edge]))
        elif edge.operand and node.op != "/":  # a divisor is part of the numerator's weight
            is_subtrahend = node.op == "-" and edge.position == 1
            constant = -edge.operand if is_subtrahend else edge.operand
            if node.op == "mean":
                constant /= len(get_operands(node))
            terms.append(_WeightedTerm(constant, []))
    return terms


def _decompose_products(node: Value, visible_edges: list[Edge]) -> list[_WeightedTerm]:
    """Return the terms that `visible_edges` contribute to the `*` or `dot` operation `node`.

    There is one term for each pair of factors, and one for the bias of a `dot`.
    """
    operands = get_operands(node)
    pair_count = len(operands) // 2
    bias_position = 2 * pair_count
    edges_by_term: dict[tuple[int, ...], list[Edge]] = defaultdict(list)  # by operand positions
    for edge in visible_edges:
        if edge.position == bias_position:
            edges_by_term[(bias_position,)].append(edge)
        else:
            pair_index = edge.position % pair_count
            edges_by_term[pair_index, pair_index + pair_count].append(edge)

    terms = []
    for positions, edges in edges_by_term.items():
        factors = [edge for edge in edges if isinstance(edge.operand, Value)]
        # The weight is the product of the constant operands and the folded operands.
        weight_positions = set(positions) - {edge.position for edge in factors}
        weight = prod(get_operand_data(operands[position]) for position in weight_positions)
        if factors or weight:
            terms.append(_WeightedTerm(weight, factors))
    return terms
