"""`Vector`, the array of `Value`s, and the application of scalar functions to arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .floats import SuppressFloatWarnings
from .inputs import REAL_DTYPE_KINDS, MaskedArithmeticGuard, is_real, validate_array
from .value import Scalar, Value

# Array versions of the two primitives whose `f` uses `if`, which fails on an array.
_ARRAY_FUNCTIONS: dict[str, Any] = {"where": np.where, "relu": lambda x: np.maximum(x, 0.0)}


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Python wrapper of the NumPy `function`, which binds to an instance as a method."""
    return lambda *args, **options: function(*args, **options)


class Vector(np.ndarray):
    """An object array that dispatches NumPy functions to this package, as a `Value` does.

    On an object ndarray, `np.maximum(x, 0)` is Python's `max`, which creates no node and treats
    ties and nan differently.
    """

    _data = MaskedArithmeticGuard()
    __array_priority__ = 1.0  # so that `float_array.dot(vector)` is a `Vector` too

    def __array_ufunc__(self: Any, *args: Any, **options: Any) -> Any:
        return Value.__array_ufunc__(self, *args, **options)

    def __array_function__(self: Any, *args: Any, **options: Any) -> Any:
        return Value.__array_function__(self, *args, **options)

    # The ndarray methods of these names bypass `__array_function__`, so they call the functions.

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, *args, **options)

    def partition(self, *args: Any, **options: Any) -> None:
        self[...] = np.partition(self, *args, **options)

    argmax = _as_method(np.argmax)
    argmin = _as_method(np.argmin)
    argpartition = _as_method(np.argpartition)
    argsort = _as_method(np.argsort)
    dot = _as_method(np.dot)
    round = _as_method(np.round)
    searchsorted = _as_method(np.searchsorted)
    std = _as_method(np.std)
    var = _as_method(np.var)


def make_vector(items: Sequence[Scalar]) -> Vector:
    """Return a `Vector` that holds `items`."""
    return np.array(items, object).view(Vector)


def unwrap_vector(x: Any) -> Any:
    """Return a `Vector` or `Value` `x` as an object ndarray, on which NumPy does not dispatch.

    Return any other `x` unchanged.
    """
    if isinstance(x, Value):
        return np.array(x, object)
    return x.view(np.ndarray) if isinstance(x, Vector) else x


def wrap_object_arrays(result: Any) -> Any:
    """Return `result` with each object array converted to a `Vector`, or if 0-d, to its element."""
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(Vector) if result.ndim else result.item()
    if type(result) in (list, tuple):
        return type(result)(map(wrap_object_arrays, result))
    return result


def map_elements(f: Callable[..., Scalar], *arguments: Any) -> Any:
    """Apply `f` to each element of the broadcast `arguments`.

    Return a `Vector` if any result is a `Value`, and otherwise an array of floats.
    """
    for argument in arguments:
        validate_array(argument, "an operand")
    arrays = [unwrap_vector(make_vector(x) if type(x) in (list, tuple) else x) for x in arguments]
    with np.errstate(all="ignore"):  # `f` issues its own warnings
        result = np.frompyfunc(f, len(arrays), 1)(*arrays)
    return _narrow_dtype(result) if hasattr(result, "astype") else result


def map_rows(f: Callable[[list[Scalar]], list[Scalar]], table: Any) -> Any:
    """Apply `f` along the last axis of `table`, and return an array of the same shape."""
    array = np.asarray(table, object)
    rows = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]).tolist()
    return _narrow_dtype(np.array([*map(f, rows)], object).reshape(array.shape))


def _narrow_dtype(array: Any) -> Any:
    """Return an object `array` as a `Vector` if it holds a `Value`, and otherwise as floats."""
    element_types = set(map(type, np.ravel(array)))
    has_values = any(issubclass(element_type, Value) for element_type in element_types)
    return wrap_object_arrays(array) if has_values else array.astype(float)


def try_vectorized(op_name: str, f: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Return the built-in primitive `op_name` applied to `arguments` by array operations.

    Return None if an argument is not numeric, or if `f`, the primitive's function, has no array
    version. NumPy has an equivalent for most functions of `math`. Any other `f` is composed of
    those functions and `where`.
    """
    if f.__module__ == "math":
        array_function = getattr(np, f.__name__, None)
    else:
        array_function = _ARRAY_FUNCTIONS.get(op_name, f)
    if array_function is None or not all(map(_is_numeric, arguments)):
        return None
    with SuppressFloatWarnings(), np.errstate(all="ignore"):
        result = array_function(*(np.asarray(x, float) for x in arguments))
        return np.array(result)[()]  # a copy, or a scalar if it is 0-d


def _is_numeric(x: object) -> bool:
    """Return whether `x` is a real number or an ndarray of real numbers."""
    return is_real(x) or (type(x) is np.ndarray and x.dtype.kind in REAL_DTYPE_KINDS)
