"""`__array_ufunc__` and `__array_function__`, for both `Value` and `Vector`.

Only the functions in ufunc_table.py and function_table.py are accepted. Any other is rejected by
name, since on an object array it could return a wrong result.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import add, mul, sub
from typing import Any

import numpy as np

from ..floats import DROP_NAN_HINT, OBJECT_ARRAY_HINT
from ..inputs import is_pandas, validate_array
from ..operation import get_data
from ..value import Value
from ..vectors import Vector, unwrap_vector, wrap_object_arrays
from .array_functions import reduce_over_axes
from .errors import (
    DEFAULT_HINT,
    UnsupportedFunctionError,
    get_called_name,
    is_called_by_pandas,
)
from .function_table import FUNCTIONS
from .ufunc_table import OBJECT_UFUNCS, PREDICATES, UFUNCS, VARIADIC_REDUCTIONS

type Options = dict[str, Any]

_SCALAR_UFUNCS = {
    name: function
    for name, function in (UFUNCS | {"add": add, "subtract": sub, "multiply": mul}).items()
    if name not in PREDICATES
}


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Options) -> Any:
    """Return the result of `method` of a NumPy or SciPy `ufunc` on `inputs` and `options`.

    `method` is the name of a ufunc method, such as "__call__" or "reduce".
    """
    # This fast path handles `np.float64 * Value`, as in an element of X times a weight.
    if method == "__call__" and not options and (function := _SCALAR_UFUNCS.get(ufunc.__name__)):
        scalars = [float(x) if type(x) in (np.float64, int) else x for x in inputs]
        if all(type(x) is float or isinstance(x, Value) for x in scalars):
            return function(*scalars)
    if any(is_pandas(x) for x in inputs):
        # pandas calls the ufunc again with its own arrays, and restores the labels. It does not
        # accept a scalar Value as an operand.
        if any(isinstance(x, Value) for x in inputs):
            return getattr(ufunc, method)(*_map_operands(_as_vector, inputs), **options)
        return NotImplemented
    for x in inputs:
        if not isinstance(x, Value | Vector):
            validate_array(x, f"an operand of {ufunc.__name__}")

    arrays = [*map(unwrap_vector, inputs)]
    array_options = dict(options)
    if "out" in options:
        array_options["out"] = tuple(map(unwrap_vector, options["out"]))
    implementation = partial(_apply_ufunc_to_objects, ufunc, method, arrays, array_options)
    result = _call_and_name_errors(ufunc, implementation, getattr(ufunc, method), inputs, options)
    if is_called_by_pandas():
        _restore_missing_values(result, arrays, method)
    return wrap_object_arrays(result)


def apply_function(function: Any, args: Sequence[Any], options: Options) -> Any:
    """Return the result of a NumPy `function`, such as `np.where`, on `args` and `options`."""

    def call_implementation() -> Any:
        if function not in FUNCTIONS:
            raise UnsupportedFunctionError
        return FUNCTIONS[function](*_map_operands(_as_vector, args), **options)

    for x in (*args, *options.values()):
        if not isinstance(x, Value | Vector | Mapping):  # np.pad takes a dict of widths
            validate_array(x, f"an operand of np.{function.__name__}")
    result = _call_and_name_errors(function, call_implementation, function, args, options)
    # The caller assigns into the result of zeros_like, so it stays an array even with no axes.
    return result if function.__name__.endswith("_like") else wrap_object_arrays(result)


def _apply_ufunc_to_objects(
    ufunc: np.ufunc, method: str, arrays: list[Any], options: Options
) -> Any:
    """Return the result of `method` of `ufunc` on the object `arrays`. May modify `options`."""
    name = ufunc.__name__
    output_arrays = options.get("out", ())
    is_python_function = name.endswith(" (vectorized)")  # from np.frompyfunc or np.vectorize
    if not (name in UFUNCS or name in OBJECT_UFUNCS or is_python_function):
        raise UnsupportedFunctionError
    if name in PREDICATES:
        options.pop("dtype", None)
        if method in ("reduce", "accumulate"):  # these would return the first element unconverted
            arrays = [np.asarray(wrap_object_arrays(arrays[0]) != 0, object)]
        elif output_arrays:
            options["casting"] = "unsafe"
    elif any(array.dtype.kind in "iuf" for array in output_arrays):
        raise UnsupportedFunctionError(
            f"a numeric output array cannot store its result, so {OBJECT_ARRAY_HINT}"
        )
    if options.get("dtype") in (float, np.float64):  # a Value already holds a float64
        del options["dtype"]

    if method == "reduce" and options.get("where", True) is not True:
        options.setdefault("initial", ufunc.identity)
    elif method == "reduce" and name in VARIADIC_REDUCTIONS and not output_arrays:
        return _apply_variadic_reduction(name, arrays[0], options)
    if name not in UFUNCS:
        return getattr(ufunc, method)(*arrays, **options)
    object_ufunc = np.frompyfunc(UFUNCS[name], ufunc.nin, ufunc.nout, identity=ufunc.identity)
    with np.errstate(all="ignore"):  # the primitives emit their own warnings
        result = getattr(object_ufunc, method)(*arrays, **options)
    return _as_bools(result) if name in PREDICATES else result


def _apply_variadic_reduction(name: str, array: Any, options: Options) -> Any:
    initial = [options["initial"]] if "initial" in options else []
    return reduce_over_axes(
        lambda elements: VARIADIC_REDUCTIONS[name]([*initial, *elements]),
        array,
        options.get("axis", 0),
        options.get("keepdims", False),
    )


def _restore_missing_values(result: Any, inputs: Sequence[Any], method: str) -> None:
    """Replace each nan `Value` in `result` with a float nan where `inputs` has a float nan.

    pandas skips a float nan, but not a nan in a `Value`. Raise `UnsupportedFunctionError` if
    `result` has a nan `Value` and `method` is not "__call__".
    """
    elements = np.asarray(result, object)
    is_nan_node = np.array(
        [isinstance(x, Value) and math.isnan(get_data(x)) for x in elements.flat]
    )
    if not is_nan_node.any():
        return
    if method != "__call__":
        raise UnsupportedFunctionError(f"pandas cannot skip a nan in a Value: {DROP_NAN_HINT}")
    for operand in inputs:
        broadcast_operand = np.broadcast_to(operand, elements.shape)
        is_missing = [isinstance(x, float) and math.isnan(x) for x in broadcast_operand.flat]
        elements.flat[np.flatnonzero(is_nan_node & is_missing)] = math.nan


def _as_bools(result: Any) -> Any:
    """Return `result` converted to NumPy's bool type, or unchanged if it contains tracers."""
    if isinstance(result, np.ndarray) and not any(isinstance(x, Value) for x in result.flat):
        return result.astype(bool, copy=False)
    return np.bool(result) if type(result) is bool else result


def _call_and_name_errors(
    function: Any,
    implementation: Callable[[], Any],
    numeric_function: Callable[..., Any],
    args: Sequence[Any],
    options: Options,
) -> Any:
    """Return `implementation()`. If it fails, raise an error that names `function`.

    If `numeric_function` also fails on the floats in `args` and `options`, the call itself is
    invalid, so NumPy's own error is raised.
    """
    try:
        return implementation()
    except (ArithmeticError, AttributeError, NotImplementedError, TypeError, ValueError) as error:
        cause = error
    if isinstance(cause, UnsupportedFunctionError):
        hint = cause.hint
    else:
        hint = DEFAULT_HINT
        option_values = _map_operands(_as_floats, [*options.values()])
        numeric_options = dict(zip(options, option_values, strict=True))
        with np.errstate(all="ignore"):
            numeric_function(*_map_operands(_as_floats, args), **numeric_options)
    raise UnsupportedFunctionError(hint, get_called_name(function)) from cause


def _as_vector(x: Value | Vector) -> Vector:
    return unwrap_vector(x).view(Vector)


def _as_floats(x: Value | Vector) -> Any:
    if isinstance(x, Value):
        return get_data(x)
    return np.array([*map(get_data, x.flat)]).reshape(x.shape)


def _map_operands(convert: Callable[[Any], Any], operands: Any) -> Any:
    """Return the nested sequence `operands` with `convert` applied to each `Value` and `Vector`."""

    def convert_operand(x: Any) -> Any:
        if isinstance(x, Value | Vector):
            return convert(x)
        return _map_operands(convert, x) if type(x) in (list, tuple) else x

    return type(operands)(map(convert_operand, operands))
