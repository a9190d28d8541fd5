"""`paths`: the chain rule as a sum, over all paths, of the product of the local derivatives."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import batched, islice
from math import log10
from typing import overload

from ...autodiff.chain_rule import apply_chain_rule, gradients
from ...value import Value
from .graph import Edge, NamedGraph, Names, get_incoming_edges, require_value, resolve_names
from .text import format_count, format_number, join_numbers, make_printable, truncate_items

MAX_PRINTED_PATHS = 12
MAX_PRINTED_DEFINITIONS = 12
MAX_PRINTED_FACTORS = 8  # in one path
MAX_EXACT_COUNT = 10**15  # a larger path count is printed as a power of ten
MAX_PATH_INDEX = 1_000_000  # indexing enumerates all preceding paths
LONG_PATH_LENGTH = 10_000  # printing stops after a longer path, because enumeration is slow
DEFINITIONS_PER_TEX_LINE = 4

_TEX_ESCAPES = {char: "\\" + char for char in "#$%&_{}"}
_TEX_ESCAPES |= {"\\": r"\backslash ", "^": r"\hat{\ }", "~": r"\sim "}
_TEX_SYMBOLS = {"×": r"\times", "…": r"\ldots", "inf": r"\infty", "nan": r"\text{nan}"}


@dataclass(frozen=True, repr=False)
class Path:
    """A path through the graph, from the input `nodes[0]` to the output `nodes[-1]`."""

    nodes: tuple[Value, ...]
    edges: tuple[Edge, ...]
    _graph: NamedGraph

    @property
    def locals(self) -> tuple[float, ...]:
        """The local derivative on each edge, from the input to the output."""
        return tuple(edge.local for edge in self.edges)

    @property
    def product(self) -> float:
        """The product of the local derivatives: this path's contribution to the gradient."""
        product: float | None = 1.0
        for edge in reversed(self.edges):
            product = apply_chain_rule(edge.local_grad, product)
        return 0.0 if product is None else product

    def format_factors(self, format_derivative: Callable[[Value, Value], str]) -> list[str]:
        """Return the local derivatives formatted by `format_derivative`, from input to output.

        The list is truncated to `MAX_PRINTED_FACTORS` items.
        """
        if not self.edges:
            return [format_derivative(self.nodes[0], self.nodes[0])]
        edges = self.edges
        if len(edges) > MAX_PRINTED_FACTORS:  # format no more edges than the truncation needs
            edges = (*edges[:MAX_PRINTED_FACTORS], edges[-1])
        factors = [format_derivative(edge.node, edge.operand) for edge in edges]
        return truncate_items(factors, MAX_PRINTED_FACTORS)

    def format_product(self) -> str:
        """Format the numeric factors and their product, such as `2 × 7 = 14`."""
        product = format_number(self.product)
        return f"{join_numbers('×', self.locals)} = {product}" if len(self.edges) > 1 else product

    def __repr__(self) -> str:
        factors = " × ".join(self.format_factors(self._graph.format_derivative))
        return make_printable(f"{factors} = {self.format_product()}")


class Paths:
    """The lazily enumerated sequence of all paths from `x` to `y`.

    `count` is the number of paths, and `total` is the sum of their products, ∂y/∂x.
    """

    def __init__(self, y: Value, x: Value, names: Names) -> None:
        self._y = y
        self._x = x
        self._graph = NamedGraph([y, x], names)
        self._incoming_edges = _find_edges_from(x, self._graph)
        self.count = self._count_paths()
        self.total = gradients(y, [x])[0]

    def _count_paths(self) -> int:
        """Return the path count, computed by backpropagation with all local derivatives at 1."""
        path_counts = {self._y: 1}
        for node, edges in reversed(self._incoming_edges.items()):
            if node is self._x:
                break
            node_path_count = path_counts.pop(node, 0)  # frees memory: counts can be exponential
            for edge in edges:
                path_counts[edge.operand] = path_counts.get(edge.operand, 0) + node_path_count
        return path_counts.get(self._x, 0)

    def __len__(self) -> int:
        return self.count

    def __bool__(self) -> bool:
        return self.count > 0

    def __iter__(self) -> Iterator[Path]:
        if self._y is self._x:
            yield Path((self._x,), (), self._graph)
        # A depth-first search from y, with an explicit stack to avoid the recursion limit.
        edges_from_y: list[Edge] = []
        stack = [(0, edge) for edge in reversed(self._incoming_edges.get(self._y, []))]
        while stack:
            depth, edge = stack.pop()
            edges_from_y[depth:] = [edge]
            next_edges = reversed(self._incoming_edges[edge.operand])
            stack += [(depth + 1, next_edge) for next_edge in next_edges]
            if edge.operand is self._x:
                edges = tuple(reversed(edges_from_y))
                yield Path((self._x, *(edge.node for edge in edges)), edges, self._graph)

    @overload
    def __getitem__(self, index: int) -> Path: ...
    @overload
    def __getitem__(self, index: slice) -> list[Path]: ...
    def __getitem__(self, index: int | slice) -> Path | list[Path]:
        if isinstance(index, slice):
            return [self[i] for i in range(self.count)[index]]
        if not -self.count <= index < self.count:
            raise IndexError(f"path index {index} is out of range: {self._format_heading()}")
        offset = index % self.count
        if offset > MAX_PATH_INDEX:
            raise IndexError(
                f"path index {index} requires enumerating over {MAX_PATH_INDEX:,} paths: "
                "use .count and .total"
            )
        return next(islice(self, offset, None))

    def __repr__(self) -> str:
        printed_paths = self._select_printed_paths()
        lines = [self._format_heading(), *(f"  {path}" for path in printed_paths)]
        if self.count > len(printed_paths):
            lines.append("  … and more, too many to list")
        derivative = self._graph.format_derivative(self._y, self._x)
        lines.append(f"{derivative} = {self._format_total(printed_paths)}")
        if definitions := self._format_definitions(printed_paths):
            lines.append("where " + ", ".join(definitions))
        return make_printable("\n".join(lines))

    def _repr_latex_(self) -> str:
        printed_paths = self._select_printed_paths()
        lines = [f"&{escape_tex(self._format_heading())}"]
        for number, path in enumerate(printed_paths, 1):
            factors = r" \cdot ".join(path.format_factors(self._format_tex_derivative))
            factors = factors.replace(" … ", r" \ldots ")
            product = _convert_arithmetic_to_tex(path.format_product())
            lines.append(rf"\text{{path {number}:}}\quad &{factors} = {product}")
        if self.count > len(printed_paths):
            lines.append(r"&\text{and more, too many to list}")

        derivative = self._format_tex_derivative(self._y, self._x)
        total = _convert_arithmetic_to_tex(self._format_total(printed_paths))
        lines.append(rf"\text{{sum:}}\quad &{derivative} = {total}")

        definitions = map(escape_tex, self._format_definitions(printed_paths))
        for index, batch in enumerate(batched(definitions, DEFINITIONS_PER_TEX_LINE, strict=False)):
            prefix = r"\text{where}\quad " if index == 0 else ""
            lines.append(prefix + "&" + r",\quad ".join(batch))
        return "$$\\begin{aligned}\n" + " \\\\[4pt]\n".join(lines) + "\n\\end{aligned}$$"

    def _select_printed_paths(self) -> list[Path]:
        printed_paths = []
        for path in islice(self, MAX_PRINTED_PATHS):
            printed_paths.append(path)
            if len(path.edges) > LONG_PATH_LENGTH:
                break
        return printed_paths

    def _format_heading(self) -> str:
        if self.count > MAX_EXACT_COUNT:
            count = f"about 10^{log10(self.count):.0f} paths"
        else:
            count = format_count(self.count, "path")
        x_name = self._graph.get_display_name(self._x)
        y_name = self._graph.get_display_name(self._y)
        return f"{count} from {x_name} to {y_name}"

    def _format_total(self, printed_paths: list[Path]) -> str:
        """Format `total`, preceded by the sum of the products of `printed_paths`.

        The sum is omitted if there is only one path, or if `printed_paths` is not all of the paths.
        """
        total = format_number(self.total)
        if self.count > 1 and self.count == len(printed_paths):
            return f"{join_numbers('+', [path.product for path in printed_paths])} = {total}"
        return total

    def _format_definitions(self, printed_paths: list[Path]) -> list[str]:
        """Format the definitions of the nodes that `printed_paths` refer to, in forward order."""
        referenced_nodes = {
            node for path in printed_paths for node in path.nodes[1:MAX_PRINTED_FACTORS]
        }
        nodes = [node for node in self._incoming_edges if node in referenced_nodes]
        return [self._graph.format_definition(node) for node in nodes[:MAX_PRINTED_DEFINITIONS]]

    def _format_tex_derivative(self, y: Value, x: Value) -> str:
        numerator = escape_tex(self._graph.get_display_name(y))
        denominator = escape_tex(self._graph.get_display_name(x))
        return rf"\dfrac{{\partial\,{numerator}}}{{\partial\,{denominator}}}"


def paths(y: Value, x: Value, names: Names = None) -> Paths:
    """Return the paths from `x` to `y`, each with the product of its local derivatives.

    `.count` and `.total` are exact even if there are too many paths to enumerate. Nodes are named
    after the variables in `names`, which defaults to the caller's variables.

    >>> x = Value(3)
    >>> y = (x * 2) * (x + 4)
    >>> paths(y, x)
    2 paths from x to y
      ∂v1/∂x × ∂y/∂v1 = 2 × 7 = 14
      ∂v2/∂x × ∂y/∂v2 = 1 × 6 = 6
    ∂y/∂x = 14 + 6 = 20
    where v1 = x * 2, v2 = x + 4, y = v1 * v2
    """
    require_value(y, "paths: y")
    require_value(x, "paths: x")
    return Paths(y, x, resolve_names(names))


def escape_tex(text: str) -> str:
    r"""Convert `text` to TeX that displays it literally in math mode.

    Special characters are escaped outside `\text{}`, because renderers differ on escapes inside it.
    """
    tokens = re.findall(r"[#$%&_{}\\^~]|[^#$%&_{}\\^~]+", text)
    return "".join(_TEX_ESCAPES.get(token) or rf"\text{{{token}}}" for token in tokens)


def _convert_arithmetic_to_tex(arithmetic: str) -> str:
    """Convert the exponents, operators and non-finite numbers in `arithmetic` to TeX."""
    arithmetic = re.sub(r"e\+?(-?)0*(\d+)", r"{\\cdot}10^{\1\2}", arithmetic)
    return re.sub("|".join(_TEX_SYMBOLS), lambda match: _TEX_SYMBOLS[match[0]], arithmetic)


def _find_edges_from(source: Value, graph: NamedGraph) -> dict[Value, list[Edge]]:
    """Map `source` and each of its descendants in `graph` to a list of incoming edges.

    The keys are in forward order. Only the edges on a path from `source` are included.
    """
    incoming_edges: dict[Value, list[Edge]] = {source: []}
    for node in graph.nodes:
        edges = [
            edge
            for edge in get_incoming_edges(node)
            if isinstance(edge.operand, Value) and edge.operand in incoming_edges
        ]
        if edges:
            incoming_edges[node] = edges
    return incoming_edges
