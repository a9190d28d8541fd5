"""Conversion between a pytree of numbers and arrays, and one flat list of scalars."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..inputs import as_float, is_pandas, is_real, validate_array
from ..value import Scalar, Value
from .pytree import Shape, VectorPredicate, as_array, is_flat, tree_flatten, tree_unflatten


class RaveledTree:
    """The `scalars` of a pytree as one list, with the structure that is needed to rebuild it.

    Leaf i is `scalars[slices[i]]`, and has the shape `shapes[i]`. `name` describes the tree in
    error messages.

    >>> raveled = RaveledTree({"w": [1, 2], "b": 3}, "params")
    >>> raveled.scalars
    [1.0, 2.0, 3.0]
    >>> raveled.unravel([4.0, 5.0, 6.0])
    {'w': array([4., 5.]), 'b': 6.0}
    """

    def __init__(self, tree: object, name: str, is_vector: VectorPredicate = is_flat) -> None:
        leaves, self.treedef = tree_flatten(tree, is_vector)
        self.scalars: list[Scalar] = []
        self.slices: list[slice] = []
        self.shapes: list[Shape] = []
        for leaf in leaves:
            _reject_pandas_labels(leaf, name)
            leaf_scalars, shape = ravel_leaf(leaf, name)
            start = len(self.scalars)
            self.scalars += leaf_scalars
            self.slices.append(slice(start, len(self.scalars)))
            self.shapes.append(shape)

    def iter_leaf_layouts(self) -> Iterable[tuple[slice, Shape]]:
        """Yield the slice of `scalars` and the shape of each leaf."""
        return zip(self.slices, self.shapes, strict=True)

    def unravel(self, scalars: Sequence[Scalar]) -> Any:
        """Return a pytree of this structure that holds `scalars`. A flat list becomes an array."""
        leaves = [unravel_leaf(scalars[span], shape) for span, shape in self.iter_leaf_layouts()]
        return tree_unflatten(self.treedef, leaves)


def ravel_leaf(leaf: object, name: str) -> tuple[list[Scalar], Shape]:
    """Return the floats and `Value`s in `leaf`, and the shape of `leaf`.

    Raise TypeError unless `leaf` is a number or an array. `name` identifies `leaf` in the message.
    """
    if isinstance(leaf, Value):
        return [leaf], ()
    if is_real(leaf):
        return [float(leaf)], ()
    validate_array(leaf, name)
    try:
        array = np.array(leaf, dtype=object)
        return [x if isinstance(x, Value) else as_float(x) for x in array.flat], array.shape
    except TypeError, ValueError:
        raise TypeError(
            f"{name} must be a number or an array, or a list, tuple or dict of them, "
            f"got {type(leaf).__name__} {leaf!r:.60}"
        ) from None


def unravel_leaf(scalars: Sequence[Scalar], shape: Shape) -> Any:
    """Return `scalars` as an array of `shape`, or the only scalar if `shape` is ()."""
    return as_array(scalars, shape) if shape else scalars[0]


def _reject_pandas_labels(leaf: Any, name: str) -> None:
    """Raise TypeError if `leaf` is a DataFrame, or a Series whose index is not 0, 1, 2, ...

    `leaf` would be rebuilt as an array, where `x[0]` selects by position instead of by label.
    `name` identifies `leaf` in the message.
    """
    if is_pandas(leaf) and (leaf.ndim > 1 or list(leaf.index) != list(range(len(leaf)))):
        raise TypeError(f"{name} is a {type(leaf).__name__} with labels: pass its .to_numpy()")
