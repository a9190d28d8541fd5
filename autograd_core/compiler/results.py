"""A function's result as a flat list of scalars, and its reconstruction from a kernel's outputs."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.pytree import LEAF, Shape, make_tuple_treedef, tree_flatten, tree_unflatten
from ..autodiff.raveling import ravel_leaf
from ..floats import EXACT_INTEGER_LIMIT
from ..operation import get_data
from ..value import Scalar, Value
from ..vectors import Vector
from .tracing.tracers import BoolTracer

ResultBuilder = Callable[[np.ndarray], Any]  # from the float outputs of a kernel


class OutputSpec(NamedTuple):
    """A number or an array in a result, which is stored in `outputs[start:end]`."""

    start: int
    end: int
    shape: Shape
    scalar_type: type  # bool, int or float


ResultLeafSpec = OutputSpec | str | None  # a string or None is a constant, and is its own spec


class FlatResult:
    """The scalars of a `result` as one list, with a spec for each leaf.

    With `by_row`, a list is one array leaf, which `vmap` can stack. Raise TypeError for a leaf that
    is not a number, an array, a string or None.
    """

    def __init__(self, result: object, by_row: bool) -> None:
        leaves, self.treedef = tree_flatten(result, lambda x: by_row and type(x) is list)
        self.scalars: list[Scalar] = []
        self.leaf_specs = [self._append_leaf(leaf) for leaf in leaves]

    def _append_leaf(self, leaf: Any) -> ResultLeafSpec:
        """Store the scalars of `leaf`, and return its spec."""
        if leaf is None or isinstance(leaf, str):
            return leaf
        scalars, shape = ravel_leaf(leaf, "a compiled function's result")
        elements = np.array(leaf, object).flat if shape else [leaf]
        scalar_type = promote_scalar_types(set(map(_get_output_type, elements)))
        start = len(self.scalars)
        self.scalars += scalars
        return OutputSpec(start, len(self.scalars), shape, scalar_type)

    def release_nodes(self) -> FlatResult:
        """Replace each `Value` by its number, so that its graph can be freed. Return `self`."""
        self.scalars = [*map(get_data, self.scalars)]
        return self

    def copy_integer_types(self, eager_result: FlatResult) -> None:
        """Set the scalar type of each leaf to int if it is int in `eager_result`.

        A traced leaf is a float even if the eager call computes an int. The leaf is converted to
        int only in calls where its values are integers.
        """
        leaf_specs = []
        for spec, eager_spec in zip(self.leaf_specs, eager_result.leaf_specs, strict=True):
            is_integer = isinstance(eager_spec, OutputSpec) and eager_spec.scalar_type is int
            if is_integer and isinstance(spec, OutputSpec):
                spec = spec._replace(scalar_type=int)
            leaf_specs.append(spec)
        self.leaf_specs = leaf_specs

    @property
    def structure(self) -> object:
        """Return a key that is equal for two results that differ only in their numbers."""
        leaf_keys = [x.shape if isinstance(x, OutputSpec) else x for x in self.leaf_specs]
        return self.treedef, leaf_keys

    def make_builder(self) -> ResultBuilder:
        """Return a faster equivalent of `unflatten`, for outputs that are a 1-D float array."""
        leaf_builders = [_make_leaf_builder(spec) for spec in self.leaf_specs]
        treedef = self.treedef
        if treedef is LEAF:
            return leaf_builders[0]
        if treedef == make_tuple_treedef([LEAF] * len(leaf_builders)):  # the most common container
            return lambda outputs: tuple([build(outputs) for build in leaf_builders])
        return lambda outputs: tree_unflatten(treedef, [build(outputs) for build in leaf_builders])

    def unflatten(self, outputs: np.ndarray, scalar_types: Sequence[type] = ()) -> Any:
        """Return a result with this structure and the scalars in `outputs`, which may be `Value`s.

        If `outputs` has a row per call, so does each leaf. `scalar_types` overrides the type of
        each leaf.
        """
        leaves: list[Any] = []
        for index, spec in enumerate(self.leaf_specs):
            if isinstance(spec, OutputSpec):
                scalar_type = scalar_types[index] if scalar_types else spec.scalar_type
                leaves.append(_extract_leaf(outputs, spec, scalar_type))
            else:
                leaves.append(spec)
        return tree_unflatten(self.treedef, leaves)


def promote_scalar_types(scalar_types: Collection[type]) -> type:
    """Return the first of float, int and bool that is in `scalar_types`, or float if none is."""
    if float in scalar_types or not scalar_types:
        return float
    return int if int in scalar_types else bool


def _get_output_type(x: object) -> type:
    """Return the type to which the float output for the scalar `x` is converted."""
    if isinstance(x, BoolTracer | bool | np.bool):
        return bool
    is_exact_integer = isinstance(x, int | np.integer) and abs(int(x)) < EXACT_INTEGER_LIMIT
    return int if is_exact_integer else float


def _extract_leaf(outputs: np.ndarray, spec: OutputSpec, scalar_type: type) -> Any:
    """Return the leaf that `spec` locates along the last axis of `outputs`.

    A leaf that has no `Value`s is cast to `scalar_type`.
    """
    array = outputs[..., spec.start : spec.end].reshape(outputs.shape[:-1] + spec.shape)
    if array.dtype == object and any(isinstance(x, Value) for x in array.flat):
        return array.view(Vector) if array.ndim else array.item()
    array = _cast_array(np.asarray(array, float, order="C"), scalar_type)
    return array if array.ndim else array.item()


def _cast_array(array: np.ndarray, scalar_type: type) -> np.ndarray:
    """Return the float `array` cast to `scalar_type`, or unchanged if an int cast is inexact."""
    if scalar_type is int:
        is_exact = (abs(array) < EXACT_INTEGER_LIMIT) & (array == np.floor(array))
        if not is_exact.all():
            return array
    return array.astype(scalar_type, copy=False)


def _make_leaf_builder(spec: ResultLeafSpec) -> ResultBuilder:
    """Return a function that copies the leaf that `spec` locates out of a kernel's outputs."""
    if not isinstance(spec, OutputSpec):
        return lambda outputs: spec
    start, end, shape, scalar_type = spec
    if not shape and scalar_type is int:
        return lambda outputs: int(x) if (x := float(outputs[start])).is_integer() else x
    if not shape:
        return lambda outputs: scalar_type(outputs[start])
    if len(shape) == 1 and scalar_type is float:
        return lambda outputs: outputs[start:end].copy()
    return lambda outputs: _cast_array(outputs[start:end].copy(), scalar_type).reshape(shape)
