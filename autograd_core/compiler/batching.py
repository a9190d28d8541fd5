"""The arguments of `vmap`, with each mapped leaf converted to a table that has a row per call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autodiff.pytree import as_array, flatten_into, make_call_treedef
from ..autodiff.raveling import ravel_leaf
from ..autodiff.transformed_function import UserFunction, get_function_name
from ..inputs import validate_array
from .arguments import Arguments

InAxes = int | None | Sequence[int | None]


def batch_arguments(
    f: UserFunction, args: Sequence[Any], kwargs: dict[str, Any], in_axes: InAxes
) -> Arguments:
    """Return the flattened `args` and `kwargs` of a call of `vmap(f, in_axes)`.

    The mapped axis of each leaf is moved to axis 0.

    Raise ValueError if `in_axes` does not match `args`, or if the row counts differ.
    """
    leaves: list[Any] = []
    arg_treedefs = []
    position_by_mapped_index = {}
    flat_list_indices = []
    axes = _broadcast_axes(in_axes, len(args))
    for position, (argument, axis) in enumerate(zip(args, axes, strict=True)):
        if axis is None:
            arg_treedefs.append(flatten_into(leaves, argument, builtin_only=True))
            continue
        first_index = len(leaves)
        arg_treedefs.append(flatten_into(leaves, argument, is_vector=_is_single_table))
        name = f"argument {position} of {get_function_name(f)}"
        for index in range(first_index, len(leaves)):
            table = _as_table(leaves[index], axis, name)
            if table.ndim == 1 and type(leaves[index]) in (list, tuple, range):
                flat_list_indices.append(index)
            leaves[index] = table
            position_by_mapped_index[index] = position
    _check_row_counts(leaves, position_by_mapped_index)

    treedef = make_call_treedef(arg_treedefs, flatten_into(leaves, kwargs, builtin_only=True))
    arguments = Arguments(treedef, leaves, tuple(position_by_mapped_index))
    for index in flat_list_indices:
        arguments.use_builtin_scalars(index)  # as a loop over the list would pass to `f`
    return arguments


def _broadcast_axes(in_axes: InAxes, argument_count: int) -> list[int | None]:
    """Return `in_axes` as a list of `argument_count` axes, with None for an unmapped argument.

    Raise ValueError if `in_axes` has another length, or if no argument is mapped.
    """
    axes = list(in_axes) if isinstance(in_axes, Sequence) else [in_axes] * argument_count
    if len(axes) != argument_count or all(axis is None for axis in axes):
        raise ValueError(
            f"vmap: in_axes must give an axis or None for each of the {argument_count} positional "
            f"arguments, and map at least one, got {in_axes!r}"
        )
    return axes


def _is_single_table(sequence: Sequence[Any]) -> bool:
    """Return whether `sequence` holds rows, rather than arrays of different shapes like (X, y)."""
    holds_arrays = all(isinstance(element, np.ndarray) for element in sequence)
    return not (holds_arrays and len({array.shape for array in sequence}) > 1)


def _as_table(leaf: Any, axis: int, name: str) -> np.ndarray:
    """Return `leaf` as an array with `axis` moved to 0. `name` identifies `leaf` in errors."""
    validate_array(leaf, name)
    table = np.asarray(leaf)
    if table.dtype.kind not in "biuf":
        table = as_array(*ravel_leaf(leaf, name))
    if axis not in range(-table.ndim, table.ndim):
        raise ValueError(
            f"vmap cannot map over axis {axis} of {name}, whose shape is {table.shape}: "
            "put None in in_axes for an argument that all rows share"
        )
    return np.moveaxis(table, axis, 0) if axis else table


def _check_row_counts(leaves: list[Any], position_by_mapped_index: dict[int, int]) -> None:
    """Raise ValueError unless all mapped `leaves` have the same number of rows.

    `position_by_mapped_index` maps the index of each mapped leaf to its argument's position.
    """
    if len({len(leaves[index]) for index in position_by_mapped_index}) != 1:
        row_counts = ", ".join(
            f"argument {position} has {len(leaves[index])}"
            for index, position in position_by_mapped_index.items()
        )
        raise ValueError(f"vmap requires the same number of rows in each argument: {row_counts}")
