"""The diagram of `Module.draw`: a column for each layer, and an edge for each weight."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from math import isfinite
from typing import NamedTuple

from autograd_core import Value
from autograd_core.view import Diagram, format_number, get_operand_data, palette, sanitize_text
from autograd_core.view.diagrams.markup import (
    HEADING_FONT,
    SMALL_FONT,
    format_markup,
    format_title,
    make_label,
    make_line_table,
    make_table,
    stack_lines,
)

from ..data import Scalars, as_outputs
from ..losses import Loss, get_loss_name
from ..models.activations import get_activation_name
from ..models.layers import MLP, Layer, Neuron, Sequential
from ..models.module import Module, get_submodules
from ..models.network import Network
from .signals import ForwardPass, get_default_loss, run_forward_pass
from .topology import Unit, arrange_in_columns

# A column of more than MAX_COLUMN_UNITS shows only its first and last units.
MAX_COLUMN_UNITS = 10
LEADING_UNIT_COUNT = 5
TRAILING_UNIT_COUNT = 3

MAX_PRINTED_WEIGHTS = 6  # a neuron with more weights shows them only as edges
MAX_ACTIVATION_NAME_WIDTH = 20
PLACEHOLDER_INPUT = 0.5

# Limits on the total number of columns that the skip connections cross.
MAX_TOTAL_SPAN = 1500  # above this, the layout takes minutes
MAX_CURVED_TOTAL_SPAN = 300  # curved edges avoid the crossed columns, but are slow to route
DENSE_EDGE_COUNT = 50  # the minimum edge count at which the column spacing is increased

_LOSS_DESCRIPTIONS = {
    "sse": "half the squared error",
    "mse": "the mean squared error",
    "hinge": "the hinge loss",
    "bce": "the binary cross-entropy",
    "cross_entropy": "the cross-entropy",
    "own": "your loss",
}


class _UnitConnection(NamedTuple):
    """An edge into input `input_index` of `target`. `weight` is 0 if the edge has no weight."""

    source: Unit
    target: Unit
    input_index: int
    weight: float

    @property
    def span(self) -> int:
        """The number of columns between the source and the target."""
        return self.target.column - self.source.column - 1


def draw(
    model: Module,
    x: Scalars | None = None,
    target: Scalars | None = None,
    loss: str | Loss | None = None,
) -> Diagram:
    """Draw the neurons and weights of `model` as a `graphviz.Digraph`.

    With an example `x`, add each neuron's net input and output. With its `target`, also add
    δ = ∂loss/∂net. `loss` defaults to the loss of the last `fit`, or to half the squared error.

    >>> "776 more" in draw(MLP(784, [1], seed=0)).source
    True
    """
    if x is None and target is not None:
        raise ValueError("draw: target requires an example x: call draw(x, target)")
    if x is None:
        forward_pass = _run_placeholder_pass(model)
    else:
        forward_pass = run_forward_pass(model, x, track_inputs=True)

    deltas: dict[Value, float] = {}
    if target is not None:
        loss = loss or get_default_loss(model)
        nets = [record.net for record in forward_pass.records]
        deltas = dict(zip(nets, forward_pass.compute_deltas(target, loss), strict=True))

    input_names = _get_input_names(model) or _make_default_names(len(forward_pass.inputs))
    columns = arrange_in_columns(forward_pass, input_names, as_outputs(forward_pass.output).flat)
    diagram = Diagram.create_empty()
    node_ids = _add_columns(
        diagram, columns, lambda unit: _format_details(unit, x is not None, deltas)
    )
    omitted_edge_count = _add_connections(diagram, node_ids)

    has_zero_weight = any(weight == 0 for unit in node_ids for weight in _get_weights(unit))
    delta_loss = loss if deltas else None
    diagram.set_caption(_format_legend(has_zero_weight, delta_loss, omitted_edge_count))
    return diagram


def _run_placeholder_pass(model: Module) -> ForwardPass:
    """Return a forward pass of `model` on a constant example, to determine its topology."""
    if input_names := _get_input_names(model):
        input_count = len(input_names)
    else:  # assume that the first neuron receives the model's inputs
        neurons = [module for module in get_submodules(model) if isinstance(module, Neuron)]
        input_count = len(neurons[0].w) if neurons else 1
    try:
        return run_forward_pass(model, [PLACEHOLDER_INPUT] * input_count, track_inputs=True)
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"cannot draw {type(model).__name__} without an example ({error}): call draw(x)"
        ) from error


def _get_input_names(model: Module) -> list[str] | None:
    """Return the names of the inputs of `model`, or None if its input count is unknown."""
    match model:
        case Sequential(modules=[first, *_]) | MLP(layers=[first, *_]) | Layer(neurons=[first, *_]):
            return _get_input_names(first)
        case Network():
            return [str(name) for name in model.inputs]
        case Neuron():
            return _make_default_names(len(model.w))
    input_count = getattr(model, "nin", None)
    return None if input_count is None else _make_default_names(input_count)


def _make_default_names(input_count: int) -> list[str]:
    return [f"x{index + 1}" for index in range(input_count)]


def _format_legend(
    has_zero_weight: bool, delta_loss: str | Loss | None, omitted_edge_count: int
) -> list[str]:
    """Return the legend as lines of markup.

    It explains dotted edges if `has_zero_weight`, defines δ unless `delta_loss` is None, and
    reports a nonzero `omitted_edge_count`.
    """
    lines = [
        format_markup("Blue: a positive weight.", palette.POSITIVE, size=SMALL_FONT)
        + format_markup("  Orange: a negative one.", palette.NEGATIVE, size=SMALL_FONT)
        + _format_note("  Thicker: larger.")
    ]
    if has_zero_weight:
        lines.append(_format_note("Dotted: a weight of 0, as after pruning, or none."))
    if delta_loss is not None:
        description = _LOSS_DESCRIPTIONS[get_loss_name(delta_loss)]
        lines.append(_format_note(f"δ = ∂loss/∂net, for {description}."))
    if omitted_edge_count:
        notice = f"{omitted_edge_count:,} more connections, the longest, are not shown."
        lines.append(format_markup(notice, bold=True))
    return lines


def _format_note(text: str) -> str:
    return format_markup(text, palette.GREY, size=SMALL_FONT)


def _format_details(unit: Unit, show_signals: bool, deltas: dict[Value, float]) -> list[str]:
    """Return the lines of markup to display below the name of `unit`.

    `show_signals` adds the values of the forward pass. `deltas` maps each net input to its δ.
    """
    record = unit.record if unit.is_neuron else None
    if record is None:
        return [format_markup(format_number(get_operand_data(unit.value)))] if show_signals else []

    activation = sanitize_text(get_activation_name(record.activation), MAX_ACTIVATION_NAME_WIDTH)
    lines = [_format_note(f"{activation}, bias {format_number(record.b.data)}")]
    if show_signals:
        lines.append(format_markup(f"net {format_number(get_operand_data(record.net))}"))
        lines.append(format_markup(f"out {format_number(get_operand_data(record.output))}"))
    if deltas:
        lines.append(format_markup(f"δ {format_number(deltas[record.net])}", palette.BACKWARD))
    return lines


def _add_columns(
    diagram: Diagram, columns: list[list[Unit]], format_details: Callable[[Unit], list[str]]
) -> dict[Unit, str]:
    """Add the units in `columns` to `diagram`, and return the node id of each visible unit.

    `format_details` returns the lines of markup below a unit's name.
    """
    node_ids = {}
    for column_index, column in enumerate(columns):
        slots: list[Unit | None] = list(column)
        omitted_count = len(column) - LEADING_UNIT_COUNT - TRAILING_UNIT_COUNT
        if len(column) > MAX_COLUMN_UNITS:
            slots[LEADING_UNIT_COUNT:-TRAILING_UNIT_COUNT] = [None]  # None is the ellipsis
        slot_ids = [f"u{column_index}_{row_index}" for row_index in range(len(slots))]

        with diagram.subgraph(graph_attr={"rank": "same"}) as subgraph:
            for slot_id, unit in zip(slot_ids, slots, strict=True):
                if unit is None:
                    markup = format_markup(f"… {omitted_count:,} more …", palette.GREY)
                    subgraph.node(slot_id, stack_lines([markup]))
                else:
                    node_ids[unit] = slot_id
                    subgraph.node(slot_id, _make_unit_label(unit, format_details(unit)))
            for upper_id, lower_id in pairwise(slot_ids):
                subgraph.edge(upper_id, lower_id, style="invis")
    return node_ids


def _make_unit_label(unit: Unit, details: list[str]) -> str:
    """Return a label with the name and `details` of `unit`, and its weights on the left side."""
    weights = _get_weights(unit) if _has_printed_weights(unit) else []
    weight_cells = [_make_weight_cell(index, weight) for index, weight in enumerate(weights)]
    first_cell, *other_cells = weight_cells or [""]

    text = make_line_table([format_title(sanitize_text(unit.name)), *details])
    fill_color = palette.tint(palette.INK, 0.05) if unit.is_neuron else palette.PAPER
    body = f'<td rowspan="{len(other_cells) + 1}" width="36" bgcolor="{fill_color}">{text}</td>'
    rows = [f"<tr>{cells}</tr>" for cells in [first_cell + body, *other_cells]]
    attributes = (
        f'port="unit" color="{palette.GREY}" bgcolor="{palette.PAPER}" '
        'cellborder="0" cellspacing="0" cellpadding="3"'
    )
    return make_label(make_table(rows, attributes))


def _make_weight_cell(input_index: int, weight: float) -> str:
    markup = format_markup(format_number(weight), _get_weight_color(weight), size=HEADING_FONT)
    return f'<td port="w{input_index}" width="50">{markup}</td>'


def _add_connections(diagram: Diagram, node_ids: dict[Unit, str]) -> int:
    """Add the edges between the units in `node_ids` to `diagram`; return the omitted edge count.

    The longest edges are omitted if the total span would exceed `MAX_TOTAL_SPAN`.
    """
    connections = [
        _UnitConnection(source, target, input_index, _get_weight_data(weight))
        for target in node_ids
        for input_index, (source, weight) in enumerate(target.sources)
        if source in node_ids
    ]
    connections.sort(key=lambda connection: connection.span)
    cumulative_spans = accumulate(connection.span for connection in connections)
    visible_count = sum(total_span <= MAX_TOTAL_SPAN for total_span in cumulative_spans)
    visible_connections = connections[:visible_count]

    if 0 < sum(connection.span for connection in visible_connections) < MAX_CURVED_TOTAL_SPAN:
        diagram.graph_attr.update(ranksep="0.8")
    else:
        separation = "1.2" if len(connections) < DENSE_EDGE_COUNT else "1.8"
        diagram.graph_attr.update(ranksep=separation, splines="false", outputorder="edgesfirst")

    weights = [connection.weight for connection in connections]
    max_magnitude = max(map(abs, filter(isfinite, weights)), default=0)
    for source, target, input_index, weight in visible_connections:
        port = f"w{input_index}" if _has_printed_weights(target) else "unit"
        diagram.edge(
            f"{node_ids[source]}:unit:e",
            f"{node_ids[target]}:{port}:w",
            arrowhead="none",
            **_make_edge_style(weight, max_magnitude),
        )
    return len(connections) - visible_count


def _make_edge_style(weight: float, max_magnitude: float) -> dict[str, str]:
    """Return edge attributes that encode the sign of `weight` as hue and its magnitude as width.

    The magnitude is relative to `max_magnitude`.
    """
    if weight == 0 or not isfinite(weight):  # unweighted, pruned or diverged
        return {"style": "dotted", "color": palette.tint(palette.GREY, 0.5)}
    relative_magnitude = abs(weight) / max_magnitude
    return {
        "color": palette.tint(_get_weight_color(weight), 0.5 + 0.5 * relative_magnitude),
        "penwidth": f"{0.8 + 3 * relative_magnitude:.2f}",
    }


def _get_weights(unit: Unit) -> list[float]:
    return [_get_weight_data(weight) for _, weight in unit.sources]


def _get_weight_data(weight: Value | None) -> float:
    return 0.0 if weight is None else weight.data


def _has_printed_weights(unit: Unit) -> bool:
    return unit.is_neuron and len(unit.sources) <= MAX_PRINTED_WEIGHTS


def _get_weight_color(weight: float) -> str:
    if weight > 0:
        return palette.POSITIVE
    return palette.NEGATIVE if weight < 0 else palette.GREY
