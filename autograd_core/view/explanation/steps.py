"""`explain`, which presents backpropagation as a sequence of steps, one for each edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose, isnan
from pathlib import Path
from typing import overload

from ...inputs import is_real
from ...value import UNSET_GRAD, Value
from ..diagrams.diagram import Diagram, FilePath
from ..diagrams.markup import format_markup
from ..diagrams.network import draw_scene
from ..diagrams.scene import MAX_NETWORK_ROWS, Scene
from ..model.graph import NamedGraph, Names, get_operand_data, require_value, resolve_names
from ..model.text import (
    format_count,
    format_number,
    format_table,
    join_numbers,
    make_printable,
    truncate_items,
)
from ..palette import GREY
from . import captions, player
from .slides import save_slides
from .sweep import Sweep

MAX_EDGES = 100_000
MAX_TABLE_ROWS = 200  # later steps are available by index
MAX_SLIDES = 300
RELATIVE_TOLERANCE = 1e-3  # a student computes with the four digits that diagrams show
TABLE_HEADER = (
    "step",
    "operation",
    "adds to",
    "local",
    "× upstream",
    "= contribution",
    "running sum",
)


@dataclass(frozen=True, repr=False)
class Step:
    """The chain rule on the edge from `input` to `node`: `contribution = local × upstream`.

    `local` is the derivative of `node` with respect to `input`. In the backward pass, `upstream` is
    the gradient of `node`, and the contribution is added to the gradient of `input`. In forward
    mode, `upstream` is the derivative of `input`, and the contribution is added to that of `node`.
    """

    node: Value
    input: Value
    upstream: float
    local: float
    contribution: float
    _sweep: Sweep
    _index: int

    def draw(self, path: FilePath | None = None) -> Diagram:
        """Return a diagram of the graph after this step, with the step's edge highlighted.

        With `path`, also write the diagram to that .svg, .png or .pdf file.
        """
        sweep = self._sweep
        propagations = sweep.propagations[: self._index + 1]
        running_sums = {sweep.seed_node: 1.0} | {
            propagation.target: propagation.running_sum for propagation in propagations
        }
        scene = Scene(
            sweep.graph,
            highlighted_edges=[propagations[-1].edge],
            grads=running_sums,
            grad_label=captions.format_row_label(sweep),
            max_network_rows=MAX_NETWORK_ROWS,
        )
        diagram = scene.create_diagram()
        draw_scene(scene, diagram)

        equation, description, *running_sum_lines = captions.describe_step(sweep, self._index)
        notice = scene.get_change_notice() or scene.get_fold_notice()
        # Empty lines are included, so that the graph has the same position on every slide.
        notes = [description, "".join(running_sum_lines), notice]
        heading = format_markup(equation, bold=True, size=13)
        diagram.set_caption([heading, *(format_markup(note, GREY) for note in notes)])
        return diagram.write(path)

    def __repr__(self) -> str:
        equation, *_ = captions.describe_step(self._sweep, self._index)
        return make_printable(equation)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Sequence[Step]):
    """The steps of one sweep. It prints as a table, and displays as a player in a notebook."""

    _sweep: Sweep

    def __len__(self) -> int:
        return len(self._sweep.propagations)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | list[Step]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        propagation = self._sweep.propagations[index]
        edge = propagation.edge
        return Step(
            edge.node,
            edge.operand,
            propagation.upstream,
            edge.local,
            propagation.contribution,
            self._sweep,
            index % len(self),
        )

    def check(self) -> bool:
        """Compare the `.grad` of each node with its true gradient, from the output backward.

        Return True if all agree to 0.1%. Raise AssertionError for the first node that differs.

        >>> x = Value(3)
        >>> y = x * x
        >>> y.grad, x.grad = 1, 6
        >>> explain(y).check()
        True
        """
        # `.grad` is always a reverse-mode result, even if this explanation is in forward mode.
        sweep = Sweep(self._sweep.graph, wrt=None)
        for node in reversed(sweep.graph.nodes):
            if not _has_correct_grad(sweep, node):
                raise AssertionError(_describe_incorrect_grad(sweep, node))
        return True

    def save(self, path: FilePath) -> None:
        """Write the player to an .html `path`, or one slide per step to a .pdf or .gif `path`.

        Raises ValueError for another extension, or for more than `MAX_SLIDES` slides.
        """
        suffix = Path(path).suffix.lower()
        if suffix in (".html", ".htm"):
            Path(path).write_bytes(player.render_page(self._sweep).encode())
            return
        if suffix not in (".pdf", ".gif"):
            raise ValueError(
                f"Explanation.save: path {str(path)!r} must end in .html, .pdf or .gif. "
                "For an image of one step, use explain(y)[0].draw(path)"
            )
        if len(self) > MAX_SLIDES:
            raise ValueError(
                f"Explanation.save: {len(self):,} steps are too many for slides, which are limited "
                f"to {MAX_SLIDES}. Use a path that ends in .html, or explain a smaller graph"
            )
        save_slides([step.draw() for step in self], path)

    def _repr_html_(self) -> str:
        return player.render_cell_output(self._sweep)

    def __repr__(self) -> str:
        sweep = self._sweep
        seed_equation, _ = captions.describe_seed(sweep)
        result, _ = captions.describe_result(sweep)
        lines = [
            f"{captions.format_title(sweep)}, starting with {seed_equation}",
            _format_step_table(sweep),
        ]
        if len(self) > MAX_TABLE_ROWS:
            lines.append(f"… and {format_count(len(self) - MAX_TABLE_ROWS, 'more step')}")
        return make_printable("\n".join([*lines, result]))


def explain(y: Value, names: Names = None, wrt: Value | None = None) -> Explanation:
    """Return the steps of the backward pass from `y`, or of the forward-mode sweep from `wrt`.

    No `.grad` is modified. Nodes are named after the caller's variables, or after the keys of
    `names`. Raises ValueError if the graph has more than `MAX_EDGES` edges.

    >>> x = Value(3)
    >>> y = x * x
    >>> explain(y)
    Backward pass from y, starting with y.grad = 1
    step  operation  adds to  local  × upstream  = contribution  running sum
    ----  ---------  -------  -----  ----------  --------------  -----------
       1  y = x * x  x.grad       3           1               3            3
       2  y = x * x  x.grad       3           1               3            6
    x.grad = 6
    """
    require_value(y, "explain: y")
    if wrt is not None:
        require_value(wrt, "explain: wrt")
    graph = NamedGraph([y], resolve_names(names))
    if graph.has_more_edges_than(MAX_EDGES):
        raise ValueError(
            f"explain: the graph of y has {len(graph.nodes):,} nodes and exceeds the limit of "
            f"{MAX_EDGES:,} edges. Explain a subgraph, or use draw(y) for a folded diagram"
        )
    return Explanation(Sweep(graph, wrt))


def _format_step_table(sweep: Sweep) -> str:
    """Return a text table of the first `MAX_TABLE_ROWS` steps of `sweep`."""
    rows: list[Sequence[str]] = [TABLE_HEADER]
    for step_number, propagation in enumerate(sweep.propagations[:MAX_TABLE_ROWS], start=1):
        rows.append(
            [
                str(step_number),
                sweep.graph.format_definition(propagation.edge.node),
                captions.format_derivative_name(sweep, propagation.target),
                format_number(propagation.edge.local),
                format_number(propagation.upstream),
                format_number(propagation.contribution),
                format_number(propagation.running_sum),
            ]
        )
    return format_table(rows, "><<>>>>")


def _has_correct_grad(sweep: Sweep, node: Value) -> bool:
    """Return whether `node.grad` matches the gradient that the backward `sweep` computed."""
    actual = get_operand_data(node.grad)
    expected = sweep.derivatives[node]
    # An unset gradient is incorrect, except on a leaf that is reachable only through untaken
    # branches: `backward()` also leaves the `.grad` of such a leaf unset.
    if actual is UNSET_GRAD and (node.op or node in sweep.graph.reachable_nodes):
        return False
    if not is_real(actual):
        return False
    return isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE) or (
        isnan(actual) and isnan(expected)
    )


def _describe_incorrect_grad(sweep: Sweep, node: Value) -> str:
    """Return a message with the actual `node.grad`, and its expected value derived from `sweep`."""
    grad = get_operand_data(node.grad)
    actual = "not filled in" if grad is UNSET_GRAD else f"{grad!r:.40}"
    expected = format_number(sweep.derivatives[node])
    propagations = [sweep.propagations[i] for i in sweep.indices_by_target[node]]
    products = [
        join_numbers("×", [propagation.edge.local, propagation.upstream])
        for propagation in propagations
    ]
    if products:
        terms = " + ".join(truncate_items(products, captions.MAX_TERM_COUNT))
        reason = f"local × upstream, summed over its uses, is {terms}"
    else:
        reason = "the derivative of the output with respect to itself is 1"
    return (
        f"{sweep.graph.get_display_name(node)}.grad is {actual}, but should be {expected}: {reason}"
    )
