"""The flattened arguments of a call, and the specs that select a cached trace for them.

A leaf that holds numbers is an input of the compiled code, so a trace depends only on its shape and
types. Any other leaf is static: it is passed to the function unchanged, and a trace is valid only
for that value or object.
"""

import enum
import functools
import math
from collections.abc import Callable, Collection, Sequence
from numbers import Real
from types import MethodType, NoneType
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.chain_rule import as_value
from ..autodiff.pytree import LEAF, Shape, TreeDef, is_scalar, make_call_treedef, tree_unflatten
from ..floats import EXACT_INTEGER_LIMIT
from ..inputs import is_real, reject_masked
from ..operation import get_data
from ..value import Scalar, Value
from ..vectors import Vector, make_vector
from .tracing.tracers import TRACER_TYPES

# A static leaf of one of these types is compared by equality, and any other by identity.
_EQUALITY_TYPES = (str, bytes, NoneType, bool, np.bool, int, range, complex, enum.Enum, MethodType)
_SCALAR_TYPE_BY_DTYPE_KIND = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool}
_BUILTIN_TYPE_BY_NUMPY_TYPE = {np.float64: float, np.int64: int, np.bool: bool}
_INTEGER_AND_BOOL_TYPES = frozenset({int, np.int64, bool, np.bool})


class LeafSpec(NamedTuple):
    """The properties of an argument leaf that a trace depends on."""

    container_type: Any  # np.ndarray, list or tuple; None for a scalar; `object` if static
    shape: Shape
    scalar_type: Any  # the type of all its scalars, or a tuple with the type of each
    static_key: object = None  # the value or the identity of a static leaf

    @property
    def is_static(self) -> bool:
        """Return whether the leaf is a constant of the trace, rather than an input."""
        return self.container_type is object

    @property
    def scalar_types(self) -> Sequence[type]:
        """Return the type of each scalar in an input leaf."""
        if type(self.scalar_type) is tuple:
            return self.scalar_type
        return [self.scalar_type] * math.prod(self.shape)

    @property
    def distinct_types(self) -> set[type]:
        """Return the set of scalar types in the leaf, which is empty for a static leaf."""
        if self.is_static:
            return set()
        return set(self.scalar_type) if type(self.scalar_type) is tuple else {self.scalar_type}

    @property
    def has_values(self) -> bool:
        """Return whether the leaf is an input that contains a `Value`."""
        return Value in self.distinct_types


class Arguments:
    """The pytree `(args, kwargs)` of a call, flattened into `leaves` with a spec for each.

    For a batch of calls, each leaf at `mapped_indices` is a table with one row per call, and its
    spec describes one row.
    """

    def __init__(
        self, treedef: TreeDef, leaves: list[Any], mapped_indices: tuple[int, ...] = ()
    ) -> None:
        self.treedef = treedef
        self.leaves = leaves
        self.mapped_indices = mapped_indices
        self.row_count = len(leaves[mapped_indices[0]]) if mapped_indices else 1
        self.specs = [get_leaf_spec(leaf) for leaf in leaves]
        for index in mapped_indices:
            self.specs[index] = _get_row_spec(leaves[index])

    @classmethod
    def from_arrays(cls, shared: Sequence[np.ndarray], tables: Sequence[np.ndarray]) -> Arguments:
        """Return the arguments of `f(*shared, *row)` for the rows of `tables`.

        `f` receives float64 arrays, whatever the dtypes of `shared` and `tables`.
        """
        leaves = [*shared, *tables]
        treedef = make_call_treedef([LEAF] * len(leaves))
        arguments = cls(treedef, leaves, tuple(range(len(shared), len(leaves))))
        arguments.specs = [
            _intern_spec(np.ndarray, spec.shape, np.float64) for spec in arguments.specs
        ]
        return arguments

    @property
    def tables(self) -> list[np.ndarray]:
        """Return the leaves at `mapped_indices`, each of which has one row per call."""
        return [self.leaves[index] for index in self.mapped_indices]

    def get_float_tables(self) -> list[np.ndarray]:
        """Return the mapped leaves as 2-D contiguous float64 arrays, for a kernel."""
        float_tables = []
        for table in self.tables:
            column_count = math.prod(table.shape[1:])
            if table.dtype == object:
                table = np.array([*map(get_data, table.flat)])
            table = np.ascontiguousarray(table, float)
            float_tables.append(table.reshape(self.row_count, column_count))
        return float_tables

    def use_builtin_scalars(self, index: int) -> None:
        """Change the spec at `index`, of a 1-D table, from a NumPy to a builtin type."""
        numpy_type = self.specs[index].scalar_type
        builtin_type = _BUILTIN_TYPE_BY_NUMPY_TYPE.get(numpy_type, numpy_type)
        self.specs[index] = _intern_spec(None, (), builtin_type)

    def find_integer_leaves(self) -> list[int]:
        """Return the indices of the unmapped input leaves that contain an integer or a bool."""
        return [*filter(self._is_integer_leaf, range(len(self.specs)))]

    def _is_integer_leaf(self, index: int) -> bool:
        has_integers = not _INTEGER_AND_BOOL_TYPES.isdisjoint(self.specs[index].distinct_types)
        return has_integers and index not in self.mapped_indices

    def specialize_specs(self, static_indices: Collection[int]) -> list[LeafSpec]:
        """Return a copy of `specs` in which the integer leaves at `static_indices` are static."""
        specs = self.specs[:]
        for index in static_indices:
            # The indices may come from a call with another number or other types of arguments.
            if index < len(specs) and self._is_integer_leaf(index):
                leaf = self.leaves[index]
                static_key = type(leaf), repr(np.ravel(leaf).tolist())
                specs[index] = LeafSpec(object, np.shape(leaf), None, static_key)
        return specs

    def get_row_leaves(self, row_index: int) -> list[Any]:
        """Return the leaves of the call at `row_index`. An empty table supplies a row of zeros."""
        leaves = self.leaves[:]
        for index in self.mapped_indices:
            table = leaves[index]
            if self.row_count:
                leaves[index] = table[row_index]
            else:
                leaves[index] = np.zeros(table.shape[1:], table.dtype)[()]
            if self.specs[index].scalar_type in (float, int, bool):
                leaves[index] = leaves[index].item()
        return leaves

    def unflatten(self, leaves: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return `(args, kwargs)`, rebuilt from `leaves` with the structure `treedef`."""
        return tree_unflatten(self.treedef, leaves)

    def call_with_leaves(self, f: Callable[..., Any], leaves: list[Any]) -> Any:
        """Return `f(*args, **kwargs)`, with the arguments rebuilt from `leaves`."""
        args, kwargs = self.unflatten(leaves)
        return f(*args, **kwargs)


# Every cached `jit` call computes the specs of its arguments. A cache lookup is faster than
# constructing a spec, and identical specs are faster to compare.
_intern_spec = functools.lru_cache(maxsize=1024)(LeafSpec)
_SPEC_BY_SCALAR_TYPE = {cls: LeafSpec(None, (), cls) for cls in (float, np.float64, Value)}


def get_leaf_spec(leaf: Any) -> LeafSpec:
    """Return the spec of an unmapped `leaf`. Raise ValueError if `leaf` has masked entries."""
    leaf_type: type = type(leaf)
    if leaf_type is np.ndarray or leaf_type is Vector:
        if spec := _get_numeric_array_spec(leaf.shape, leaf.dtype.kind):
            return spec
        if leaf.dtype == object and all(map(is_scalar, leaf.flat)):
            return LeafSpec(np.ndarray, leaf.shape, _get_element_types(leaf.ravel().tolist()))
    elif leaf_type in _SPEC_BY_SCALAR_TYPE:
        return _SPEC_BY_SCALAR_TYPE[leaf_type]
    elif leaf_type is list or leaf_type is tuple:
        return LeafSpec(leaf_type, (len(leaf),), _get_element_types(leaf))
    elif isinstance(leaf, np.ndarray):
        reject_masked(leaf, "an argument")
    elif (scalar_type := _normalize_scalar_type(leaf_type)) is not object:
        # A bool is static. So is an integer that a float would round.
        is_integer = scalar_type is int or scalar_type is np.int64
        is_exact_integer = is_integer and abs(int(leaf)) < EXACT_INTEGER_LIMIT
        if is_exact_integer or scalar_type not in _INTEGER_AND_BOOL_TYPES:
            return _intern_spec(None, (), scalar_type)
    identity = leaf if isinstance(leaf, _EQUALITY_TYPES) else id(leaf)
    return LeafSpec(object, (), None, (leaf_type, identity))


@functools.lru_cache(maxsize=1024)
def _get_numeric_array_spec(shape: Shape, dtype_kind: str) -> LeafSpec | None:
    """Return the spec of an array of `shape`, or None unless `dtype_kind` is f, i, u or b."""
    scalar_type = _SCALAR_TYPE_BY_DTYPE_KIND.get(dtype_kind)
    return LeafSpec(np.ndarray, shape, scalar_type) if scalar_type else None


def _get_row_spec(table: np.ndarray) -> LeafSpec:
    """Return the spec of one row of `table`. An object array has the scalar type `Value`."""
    container_type = np.ndarray if table.ndim > 1 else None
    scalar_type = _SCALAR_TYPE_BY_DTYPE_KIND.get(table.dtype.kind, Value)
    return _intern_spec(container_type, table.shape[1:], scalar_type)


def _get_element_types(elements: Sequence[object]) -> type | tuple[type, ...]:
    """Return the common scalar type of `elements`, or else a tuple with the type of each.

    The common type of a mixture of ints and floats is float.
    """
    scalar_types = set(map(_normalize_scalar_type, set(map(type, elements))))
    if len(scalar_types) == 1:
        return scalar_types.pop()
    if scalar_types <= {float, int}:
        return float
    return tuple(map(_normalize_scalar_type, map(type, elements)))


@functools.lru_cache(maxsize=256)
def _normalize_scalar_type(cls: type) -> type:
    """Return the type that represents `cls` in a spec, or `object` if `cls` is not a number."""
    if issubclass(cls, Value):
        return float if cls in TRACER_TYPES else Value
    if issubclass(cls, np.generic):
        return _SCALAR_TYPE_BY_DTYPE_KIND.get(np.dtype(cls).kind, object)
    if issubclass(cls, int):
        return bool if cls is bool else int
    return float if issubclass(cls, Real) else object


def needs_guard(leaf: object, spec: LeafSpec) -> bool:
    """Return whether `leaf` is static and could be mutated without a change to its `spec`."""
    is_keyed_by_contents = is_real(leaf) or type(leaf) in (list, tuple) or spec.shape != ()
    return spec.is_static and not is_keyed_by_contents


def get_leaf_scalars(leaf: Any, spec: LeafSpec) -> list[Scalar]:
    """Return the scalars of the input `leaf` that `spec` describes, as floats and `Value`s."""
    if spec.container_type is None:
        elements = [leaf]
    elif spec.container_type is np.ndarray:
        elements = leaf.ravel().tolist()
    else:
        elements = leaf
    return [x if isinstance(x, Value) else float(x) for x in elements]


def build_leaf(spec: LeafSpec, scalars: Sequence[Any]) -> Any:
    """Return an input leaf that holds `scalars`, with the container and shape of `spec`."""
    if spec.container_type is None:
        return scalars[0]
    if spec.container_type is np.ndarray:
        has_values = any(isinstance(x, Value) for x in scalars)
        return (make_vector(scalars) if has_values else np.array(scalars)).reshape(spec.shape)
    return spec.container_type(scalars)


def copy_leaf(leaf: Any, spec: LeafSpec, as_values: bool) -> Any:
    """Return a copy of an input `leaf` that an eager call may mutate, or a static `leaf` itself.

    Its scalars have the types in `spec`. With `as_values`, they are all `Value`s.
    """
    if spec.is_static:
        return leaf
    if spec.container_type is np.ndarray and leaf.dtype != object and not as_values:
        return leaf.astype(spec.scalar_type)
    scalars = [
        as_value(x) if as_values or scalar_type is Value else scalar_type(get_data(x))
        for x, scalar_type in zip(get_leaf_scalars(leaf, spec), spec.scalar_types, strict=True)
    ]
    return build_leaf(spec, scalars)
