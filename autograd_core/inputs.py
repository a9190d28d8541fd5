"""Conversion and validation of arguments at the API boundary, using only the standard library.

Python and NumPy convert some objects without an error but with another meaning: iterating over a
dict or a DataFrame yields its keys, a date becomes a count of an arbitrary unit, and a masked array
loses its mask. The functions in this module reject those objects, and name the conversion to use.
"""

import datetime
import sys
from collections import UserString
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from numbers import Real
from typing import Any, NoReturn, TypeGuard

BUILTIN_NUMBER_TYPES = frozenset({float, int})
REAL_DTYPE_KINDS = "biuf"  # NumPy's codes for bool, signed and unsigned integer, and float
_TEMPORAL_DTYPE_KINDS = "mM"  # timedelta64 and datetime64
_INVERTED_TRUE = -2  # ~True

_UNMASK_HINT = "drop the masked entries with .compressed(), or fill them with .filled(number)"
_TEMPORAL_HINT = (
    "choose a unit, as in (dates - first_date) / np.timedelta64(1, 'D') or "
    "durations / np.timedelta64(1, 's')"
)


# Scalars


def is_real(x: object) -> TypeGuard[float]:
    """Return whether `x` is an int, a float, a bool, a fraction or a real NumPy scalar."""
    if type(x) is float or type(x) is int or isinstance(x, float):  # `is` first, for speed
        return True
    if type(x).__module__ == "numpy":
        # NumPy registers timedelta64 as a real number, and does not register bool.
        dtype_kind = getattr(getattr(x, "dtype", None), "kind", "O")
        return dtype_kind in REAL_DTYPE_KINDS and not _has_length(x)
    return isinstance(x, Real)


def as_float(x: object) -> float:
    """Return `x` as a float. Unlike `float`, raise TypeError for strings, dates and arrays."""
    if type(x) is float:
        return x
    if is_real(x):
        return float(x)
    type_name = type(x).__name__
    if hasattr(x, "local_grads"):  # a `Value`, which this module cannot import
        type_name = "Value"
        hint = "use its .data for the number, or .detach() for a new leaf"
    elif isinstance(x, str):
        hint = "convert text with float()"
    elif type_name == "MaskedConstant":
        hint = _UNMASK_HINT
    elif _is_temporal_type(type(x)):
        hint = _TEMPORAL_HINT
    elif _is_sparse(x):
        hint = "convert it with .toarray()"
    elif _has_length(x):
        hint = "a Value holds one number, so convert each element separately"
    else:
        hint = "use an int or a float"
    raise TypeError(f"expected a real number, got {type_name} {x!r:.60}: {hint}")


def as_condition(condition: Any) -> Any:
    """Return `condition` for use in `where`, converting the int -2 (Python's `~True`) to False.

    Raise ValueError for a NumPy integer equal to -2. NumPy treats it as true, but it is also the
    result of `~True | np.False_`, which means false.
    """
    if type(condition) is int:
        return condition != 0 and condition != _INVERTED_TRUE
    has_integer_dtype = getattr(getattr(condition, "dtype", None), "kind", "") == "i"
    if has_integer_dtype and (condition == _INVERTED_TRUE).any():
        raise ValueError(
            "where: condition holds the integer -2, which may be a nonzero number or the result "
            "of ~True: pass condition != 0, or write x <= 0 in place of ~(x > 0)"
        )
    return condition


def _has_length(x: object) -> bool:
    return hasattr(x, "__len__")


# Sequences


def as_tuple[Item](items: Iterable[Item], name: str, ordered: bool = True) -> tuple[Item, ...]:
    """Return the elements of `items` as a tuple. `name` identifies the argument in errors.

    Raise TypeError if `items` is not iterable, if iterating over it yields keys, columns or
    character codes, or if `ordered` is true and `items` is a set.

    >>> as_tuple({0: 1.5}, "xs")
    Traceback (most recent call last):
    TypeError: xs must be a sequence, got dict, whose iteration yields keys: pass its .values()
    """
    if type(items) is list or type(items) is tuple:
        return tuple(items)
    if _is_sparse(items) or getattr(items, "ndim", 0) == 1:
        validate_array(items, name)
    if isinstance(items, Mapping) and not isinstance(items, Set):  # a graph's edge view is both
        reason = "whose iteration yields keys: pass its .values()"
    elif is_data_frame(items):
        reason = (
            "whose iteration yields columns or their labels: "
            "pass a row (.iloc[0]), a column or its .to_numpy()"
        )
    elif isinstance(items, bytes | bytearray):
        reason = "whose iteration yields character codes: pass a list"
    elif ordered and isinstance(items, set | frozenset):
        reason = "which has no order: pass a list"
    elif not isinstance(items, Iterable) and not hasattr(items, "__getitem__"):
        reason = "which is not iterable: pass a list"
    else:
        return tuple(items)
    raise TypeError(f"{name} must be a sequence, got {type(items).__name__}, {reason}")


def reject_permuted_labels(xs: Any, ys: Any, function_name: str) -> None:
    """Raise ValueError if `xs` and `ys` are Series with the same labels in different orders."""
    if not (is_pandas(xs) and is_pandas(ys)):
        return
    if not xs.index.equals(ys.index) and set(xs.index) == set(ys.index):
        raise ValueError(
            f"{function_name} pairs elements by position, but the two Series have their labels in "
            "different orders: align them with ys[xs.index], or pass their .to_numpy()"
        )


# Arrays


def is_array(x: object) -> bool:
    """Return whether `x` is a list, a tuple, or an object that NumPy converts to an array."""
    if type(x) in (list, tuple):
        return True
    return hasattr(x, "__array__") and (_has_length(x) or type(x).__module__ != "numpy")


def is_data_frame(x: object) -> bool:
    """Return whether `x` is a table with named columns, such as a pandas DataFrame."""
    return hasattr(type(x), "columns") and hasattr(type(x), "__array__")


def is_pandas(x: object) -> bool:
    """Return whether `x` is a pandas Series or DataFrame."""
    return hasattr(type(x), "iloc")


def may_hold_objects(x: object) -> bool:
    """Return whether `x` is an array whose dtype is `object` or has an `object` field."""
    dtype = getattr(x, "dtype", None) if hasattr(type(x), "__array__") else None
    return getattr(dtype, "hasobject", getattr(dtype, "kind", "") == "O")


def iter_object_columns(x: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the label and the Series of each column of the pandas object `x` with dtype object."""
    if x.ndim == 1:
        if x.dtype == object:
            yield x.name, x
    else:
        yield from x.loc[:, (x.dtypes == object).to_numpy()].items()  # noqa: E721 (elementwise)


def validate_array(x: Any, name: str) -> None:
    """Check that converting `x`, the argument called `name`, to an array preserves its meaning.

    Raise ValueError for masked entries. Raise TypeError for dates, durations, sparse matrices and
    mappings. Nested lists, and the columns of a DataFrame, are checked too.
    """
    if type(x) is list or (isinstance(x, Sequence) and not isinstance(x, str | UserString)):
        _validate_elements(x, name)
    elif _is_sparse(x):
        raise TypeError(
            f"{name} is a sparse {type(x).__name__}, and only dense data is supported: "
            "convert it with .toarray()"
        )
    elif isinstance(x, Mapping):
        as_tuple(x, name)  # raises the error for a mapping
    elif is_data_frame(x):
        for label, dtype in zip(x.columns, getattr(x, "dtypes", ()), strict=False):
            if getattr(dtype, "kind", "O") not in REAL_DTYPE_KINDS:
                validate_array(x[label].to_numpy(), f"column {label!r} of {name}")
    elif _is_temporal_type(type(x)):
        _reject_temporal(name, type(x).__name__)
    elif hasattr(x, "dtype") and _has_length(x):
        reject_masked(x, name)
        _validate_dtype(x, name)


def reject_masked(x: object, name: str) -> None:
    """Raise ValueError if `x`, the argument called `name`, has masked entries.

    Conversion to an ndarray would drop the mask and treat those entries as data.
    """
    numpy_ma = sys.modules.get("numpy.ma")  # no masked array exists until it is imported
    if numpy_ma and isinstance(x, numpy_ma.MaskedArray) and numpy_ma.is_masked(x):
        raise ValueError(f"{name} has masked entries: {_UNMASK_HINT}")


class MaskedArithmeticGuard:
    """The `_data` of a `Value`, which makes arithmetic with a masked array raise TypeError.

    A masked array converts the `_data` attribute of its other operand to an array.
    """

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(f"a masked array cannot compute with Values: {_UNMASK_HINT}")


def _validate_dtype(x: Any, name: str) -> None:
    """Raise TypeError if the array `x`, the argument called `name`, holds dates or durations."""
    if getattr(x.dtype, "kind", "O") in REAL_DTYPE_KINDS:
        return
    array = sys.modules["numpy"].asarray(x) if "numpy" in sys.modules else x
    if array.dtype.kind in _TEMPORAL_DTYPE_KINDS:
        _reject_temporal(name, str(array.dtype))
    if array.dtype.kind == "O":
        for element_type in filter(_is_temporal_type, set(map(type, array.flat))):
            _reject_temporal(name, element_type.__name__)


def _validate_elements(elements: Any, name: str) -> None:
    """Call `validate_array` on each container, date or duration in `elements`.

    `name` identifies the argument in errors. The element types are collected first, for speed.
    """
    element_types = set(map(type, elements))
    if element_types and element_types <= {list, tuple}:  # all the rows at once
        _validate_elements([*chain.from_iterable(elements)], name)
        return
    types_to_validate = {
        element_type
        for element_type in element_types - BUILTIN_NUMBER_TYPES
        if _is_temporal_type(element_type)
        or (hasattr(element_type, "__len__") and not issubclass(element_type, str))
    }
    if not types_to_validate:
        return
    for element in elements:
        if type(element) in types_to_validate:
            element_name = f"an element of {name}" if isinstance(element, Mapping) else name
            validate_array(element, element_name)


def _is_sparse(x: object) -> bool:
    return hasattr(type(x), "toarray")


def _is_temporal_type(scalar_type: type) -> bool:
    if issubclass(scalar_type, (datetime.date, datetime.time, datetime.timedelta)):
        return True
    return scalar_type.__name__ in ("datetime64", "timedelta64", "Period")


def _reject_temporal(name: str, type_name: str) -> NoReturn:
    raise TypeError(f"{name} holds dates or durations ({type_name}), not numbers: {_TEMPORAL_HINT}")
