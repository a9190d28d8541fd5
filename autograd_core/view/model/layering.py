"""Longest-path layering of a directed acyclic graph.

Every diagram and animation of a network uses `assign_layers` and `group_by_layer`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping


def assign_layers[Node](
    nodes: Iterable[Node],
    get_sources: Callable[[Node], Iterable[Node]],
    starts_layer: Callable[[Node], bool],
) -> dict[Node, int]:
    """Return the layer index of each of `nodes`, which must be in topological order.

    The index of a node is the maximum index of `get_sources(node)`, or 0 if it has no sources,
    plus 1 if `starts_layer(node)`.

    >>> sources = {"x": [], "h": ["x"], "y": ["x", "h"]}
    >>> assign_layers(sources, sources.get, lambda node: node != "x")
    {'x': 0, 'h': 1, 'y': 2}
    """
    layer_indices: dict[Node, int] = {}
    for node in nodes:
        source_index = max(map(layer_indices.__getitem__, get_sources(node)), default=0)
        layer_indices[node] = source_index + 1 if starts_layer(node) else source_index
    return layer_indices


def group_by_layer[Node](layer_indices: Mapping[Node, int]) -> list[list[Node]]:
    """Return the nodes of `layer_indices` as one list per nonempty layer, in index order.

    >>> group_by_layer({"y": 2, "a": 0, "b": 0})
    [['a', 'b'], ['y']]
    """
    layers = defaultdict(list)
    for node, layer_index in layer_indices.items():
        layers[layer_index].append(node)
    return [layers[layer_index] for layer_index in sorted(layers)]
