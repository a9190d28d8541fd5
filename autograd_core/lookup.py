"""`take`, an indexing function that the compiler can trace."""

from typing import Any

from .inputs import as_float, is_pandas
from .value import Scalar, Value


def take(table: Any, i: Scalar) -> Any:
    """Return `table[i]`, for an integer `i` that may be a float or a compiled function's input.

    `table` holds numbers, `Value`s, or rows of them. A row is returned as a copy that holds the
    same `Value`s. The gradient flows to the selected element.

    >>> take([[1, 2], [3, 4]], 1.0)
    [3, 4]
    """
    return look_up_item(table, i)


def look_up_item(table: Any, index: Scalar) -> Any:
    """Return `table[index]` for a number or `Value` `index`.

    This is the implementation of `take`. Tracing patches it, because users import `take` by name.
    """
    return get_item(table, index.data if isinstance(index, Value) else as_float(index))


def get_item(table: Any, index: float) -> Any:
    """Return `table[index]`, copied if it is a row.

    Raise TypeError for an unsupported `table`, ValueError if `index` is not an integer, and
    IndexError if `index` is out of range.
    """
    if is_pandas(table):  # its table[index] selects by label
        raise TypeError(
            f"take indexes by position, but table is a {type(table).__name__}: pass its .to_numpy()"
        )
    if not isinstance(table, list | tuple | range) and not getattr(table, "ndim", 0):
        raise TypeError(f"take: table must be a list, a tuple or an array, got {table!r:.60}")
    if index % 1 != 0:
        raise ValueError(f"take: the index i must be an integer, got {index}")
    if not -len(table) <= index < len(table):
        raise IndexError(
            f"take: the index i is {index:g}, out of range for a table of length {len(table)}"
        )
    return _copy_row(table[int(index)])


def _copy_row(item: Any) -> Any:
    """Return a copy of `item` if it is a row, as compiled code does, and otherwise `item`."""
    if type(item) in (list, tuple):
        return type(item)(map(_copy_row, item))
    is_array_row = hasattr(item, "flat") and item.ndim > 0
    return item.copy() if is_array_row else item
