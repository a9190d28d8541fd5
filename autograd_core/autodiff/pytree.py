"""Pytrees: nested containers whose leaves are numbers, arrays or any other objects.

The derivative transforms, `jit` and `vmap` all traverse arguments and results with this module. The
names are those of `jax.tree_util`, with one difference: when a tree is flattened, a list of
scalars is by default one leaf, a vector, rather than a container of scalar leaves.
"""

from collections.abc import Callable, ItemsView, Iterable, Sequence, ValuesView
from operator import is_
from typing import Any

import numpy as np

from ..inputs import BUILTIN_NUMBER_TYPES, is_pandas, is_real, iter_object_columns, may_hold_objects
from ..operation import NaryValue
from ..value import Scalar, Value
from ..vectors import Vector, make_vector
from .containers import BUILTIN_MAPPING_TYPES, build_container, is_named_tuple, split_container

Shape = tuple[int, ...]
VectorPredicate = Callable[[Any], bool]  # whether a sequence is one leaf, rather than a container

# The structure of a pytree without its leaves: (container type, metadata, a TreeDef per child), or
# `LEAF`. It is a built-in tuple because `jit` creates and hashes one to look up a cached trace.
TreeDef = tuple[type, Any, tuple["TreeDef", ...]] | None
LEAF: TreeDef = None
_EMPTY_DICT_TREEDEF: TreeDef = dict, (), ()

# These types skip the slow `isinstance` tests of `split_container`.
_COMMON_LEAF_TYPES = frozenset({float, int, Value, NaryValue, np.float64, np.ndarray, Vector})


def is_scalar(x: object) -> bool:
    """Return whether `x` is a `Value` or a real number."""
    return isinstance(x, Value) or is_real(x)


def is_flat(sequence: Sequence[object]) -> bool:
    """Return whether every element of `sequence` is a scalar."""
    return set(map(type, sequence)) <= BUILTIN_NUMBER_TYPES or all(map(is_scalar, sequence))


def tree_flatten(tree: Any, is_vector: VectorPredicate = is_flat) -> tuple[list[Any], TreeDef]:
    """Return the leaves and the structure of `tree`.

    A sequence for which `is_vector` returns true is one leaf.

    >>> leaves, treedef = tree_flatten({"w": [1, 2], "b": 3})
    >>> leaves
    [[1, 2], 3]
    >>> tree_unflatten(treedef, ["first", "second"])
    {'w': 'first', 'b': 'second'}
    """
    leaves: list[Any] = []
    return leaves, flatten_into(leaves, tree, is_vector)


def flatten_into(
    leaves: list[Any], tree: Any, is_vector: VectorPredicate = is_flat, builtin_only: bool = False
) -> TreeDef:
    """Append the leaves of `tree` to `leaves`, and return the structure of `tree`.

    A sequence for which `is_vector` returns true is one leaf. With `builtin_only`, every container
    is a leaf except lists, tuples, named tuples and the `BUILTIN_MAPPING_TYPES`.
    """
    tree_type = type(tree)
    if tree_type is list or tree_type is tuple:
        node: Any = None if is_vector(tree) else (None, tree)
    elif tree_type in _COMMON_LEAF_TYPES:
        node = None
    elif tree_type in BUILTIN_MAPPING_TYPES:
        node = tuple(tree), tree.values()
    elif is_named_tuple(tree):
        node = None, tree
    elif builtin_only or (isinstance(tree, Sequence) and is_vector(tree)):
        node = None
    else:
        node = split_container(tree)
    if node is None:
        leaves.append(tree)
        return LEAF
    metadata, children = node
    child_treedefs: list[TreeDef] = []
    for child in children:
        if type(child) in _COMMON_LEAF_TYPES:  # saves a recursive call per leaf
            leaves.append(child)
            child_treedefs.append(LEAF)
        else:
            child_treedefs.append(flatten_into(leaves, child, is_vector, builtin_only))
    return tree_type, metadata, tuple(child_treedefs)


def make_tuple_treedef(child_treedefs: Iterable[TreeDef]) -> TreeDef:
    """Return the structure of a tuple whose elements have the structures `child_treedefs`."""
    return tuple, None, tuple(child_treedefs)


def make_call_treedef(
    arg_treedefs: Iterable[TreeDef], kwargs_treedef: TreeDef = _EMPTY_DICT_TREEDEF
) -> TreeDef:
    """Return the structure of `(args, kwargs)`, built from `arg_treedefs` and `kwargs_treedef`."""
    args_treedef = tuple, None, tuple(arg_treedefs)
    return tuple, None, (args_treedef, kwargs_treedef)


def tree_unflatten(treedef: TreeDef, leaves: Iterable[Any]) -> Any:
    """Return the pytree built from `treedef` and `leaves`: the inverse of `tree_flatten`."""
    remaining_leaves = iter(leaves)
    if treedef is None:
        return next(remaining_leaves)
    container_type, metadata, child_treedefs = treedef
    children = [
        next(remaining_leaves) if child is None else tree_unflatten(child, remaining_leaves)
        for child in child_treedefs
    ]
    return build_container(container_type, metadata, children)


def tree_map(
    f: Callable[[Any], Any], tree: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """Return `tree` with each leaf replaced by `f(leaf)`.

    Every list and tuple is traversed. Another container is a leaf if `is_leaf` is true for it.

    >>> tree_map(abs, {"w": [-1, 2], "b": -3})
    {'w': [1, 2], 'b': 3}
    """
    tree_type = type(tree)
    is_builtin_sequence = tree_type is list or tree_type is tuple
    if is_builtin_sequence:
        node: Any = None, tree
    elif tree_type in _COMMON_LEAF_TYPES or (is_leaf and is_leaf(tree)):
        node = None
    else:
        node = split_container(tree)
    if node is None:
        return f(tree)
    metadata, children = node
    results = [
        f(child) if type(child) in _COMMON_LEAF_TYPES else tree_map(f, child, is_leaf)
        for child in children
    ]
    if is_builtin_sequence:
        return tree_type(results)
    if tree_type not in BUILTIN_MAPPING_TYPES and all(map(is_, results, children, strict=True)):
        return tree  # nothing changed, so its class need not be constructible
    return build_container(tree_type, metadata, results)


def data(x: Any) -> Any:
    """Return the float in `x` if it is a `Value`, or else `x` with each `Value` as a float.

    >>> data({"loss": Value(2) * 3, "weights": [Value(1), 0.5]})
    {'loss': 6.0, 'weights': [1.0, 0.5]}
    """
    if type(x) in _COMMON_LEAF_TYPES:
        return _get_leaf_data(x)
    return tree_map(_get_leaf_data, x, _is_value_or_value_array)


def _get_leaf_data(leaf: Any) -> Any:
    """Return `leaf` with each `Value` replaced by its float.

    This specializes `map_values` for `data`, with one function call per leaf instead of two.
    """
    if type(leaf) is float or type(leaf) is int:
        return leaf
    return leaf.data if isinstance(leaf, Value) else _map_collection(_get_leaf_data, leaf)


def map_values(f: Callable[[Value], Any], tree: Any) -> Any:
    """Return `tree` with each `Value` replaced by `f(value)`.

    Unlike `tree_map`, also search the leaves that can hold `Value`s: object arrays, pandas objects,
    sets and dict views. An object array that is left with numbers only becomes a float array.
    """

    def map_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Value):
            return f(leaf)
        return leaf if type(leaf) in BUILTIN_NUMBER_TYPES else _map_collection(f, leaf)

    return tree_map(map_leaf, tree, _is_value_or_value_array)


def _is_value_or_value_array(x: Any) -> bool:
    """Return whether `x` is a `Value`, or an array-like object that contains one."""
    if isinstance(x, Value):
        return True
    return may_hold_objects(x) and any(isinstance(element, Value) for element in np.ravel(x))


def _map_collection(f: Callable[[Value], Any], leaf: Any) -> Any:
    """Return `leaf` with `f` applied to each `Value` in it, or unchanged if it can hold none."""
    if isinstance(leaf, np.ndarray):
        return _map_object_array(f, leaf) if leaf.dtype == object else leaf
    if type(leaf) in (set, frozenset):
        return type(leaf)(map_values(f, [*leaf]))
    if isinstance(leaf, ValuesView | ItemsView):
        return map_values(f, [*leaf])
    if is_pandas(leaf):
        return _map_pandas(f, leaf)
    if _is_value_or_value_array(leaf):
        return _map_object_array(f, np.asarray(leaf))
    return leaf


def _map_object_array(f: Callable[[Value], Any], array: np.ndarray) -> Any:
    results = map_values(f, [*array.flat])
    if all(map(is_scalar, results)):
        return as_array(results, array.shape)
    return np.fromiter(results, object, array.size).reshape(array.shape)


def _map_pandas(f: Callable[[Value], Any], table: Any) -> Any:
    if not any(iter_object_columns(table)):
        return table
    if table.ndim == 1:
        return table.map(lambda cell: f(cell) if isinstance(cell, Value) else map_values(f, cell))
    result = table.copy()
    for index, (_, column) in enumerate(table.items()):
        result.isetitem(index, _map_pandas(f, column).array)
    return result


def as_array(scalars: Sequence[Scalar], shape: Shape) -> Any:
    """Return `scalars` as an array of `shape`: a `Vector` if any is a `Value`, else of floats."""
    has_values = any(issubclass(scalar_type, Value) for scalar_type in set(map(type, scalars)))
    array = make_vector(scalars) if has_values else np.array(scalars, float)
    return array.reshape(shape)
