"""Benchmarks of diagram rendering, on graphs that range from one expression to a million nodes."""

from collections.abc import Callable

from autograd_core import Value, dot, draw, explain, paths, total

from .reporting import format_duration, print_header, print_row
from .timing import measure_call

LARGE_NODE_COUNT = 1_000_000


def build_expression(x: Value) -> Value:
    return x * Value(-3) + x.tanh()


def build_network(x: Value) -> Value:
    """Return the output node of a 2-16-16-1 tanh network for the input (`x`, 1)."""
    layer = [x, Value(1)]
    for width in (16, 16, 1):
        layer = [dot([Value(0.1) for _ in layer], layer, Value(0)).tanh() for _ in range(width)]
    return layer[0]


def build_chain(x: Value) -> Value:
    return sum(x for _ in range(LARGE_NODE_COUNT))


def build_variadic_sum(x: Value) -> Value:
    return total([x, *map(Value, range(LARGE_NODE_COUNT))])


def render_player(y: Value, x: Value) -> str | None:
    """Return the HTML of `explain(y)`, or None if the graph exceeds the size limit of `explain`."""
    try:
        return explain(y)._repr_html_()
    except ValueError:
        return None


def time_renderer(render: Callable[[Value, Value], object], y: Value, x: Value) -> str:
    seconds, output = measure_call(render, y, x)
    return format_duration(seconds) + (" (rejected)" if output is None else "")


RENDERERS = {
    "draw": lambda y, x: draw(y).pipe(),
    "b-diagram": lambda y, x: draw(y, style="b-diagram").pipe(),
    "explain": render_player,
    "paths": lambda y, x: str(paths(y, x)),
}

GRAPH_BUILDERS = {
    "A small expression": build_expression,
    "2-16-16-1, one example": build_network,
    "A chain of a million": build_chain,
    "A sum of a million": build_variadic_sum,
}


def main() -> None:
    draw(Value(1)).pipe()  # loads Graphviz
    print_header("Diagrams, with rendering", "Graph", *RENDERERS)
    for name, build_graph in GRAPH_BUILDERS.items():
        x = Value(2)
        y = build_graph(x)
        y.backward()
        print_row(name, *(time_renderer(render, y, x) for render in RENDERERS.values()))


if __name__ == "__main__":
    main()
