"""Replacements for NumPy functions that raise, give wrong results or branch on object arrays.

Parameter names are NumPy's, since users may pass them as keywords.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import ops
from ..equality import use_numeric_equality
from ..ops import where
from ..reductions import norm, reduce_max, reduce_min
from ..value import Scalar, Value
from ..vectors import Vector, make_vector, map_elements, unwrap_vector, wrap_object_arrays
from .errors import UnsupportedFunctionError
from .ufunc_table import is_nan

# NumPy's type stubs have no overload for these functions with a `keepdims` that varies.
_np_sum: Callable[..., Any] = np.sum
_np_mean: Callable[..., Any] = np.mean


def reduce_over_axes(
    f: Callable[[Sequence[Scalar]], Scalar], x: Any, axis: Any = None, keepdims: bool = False
) -> Any:
    """Return the reduction `f` of `x` along `axis`, or along all axes if `axis` is None.

    With `keepdims`, the reduced axes remain with length 1.
    """
    x = np.asarray(x, object)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None or not x.ndim else axis, x.ndim)
    result_shape = [length for i, length in enumerate(x.shape) if i not in axes]
    row_length = math.prod(x.shape[i] for i in axes)
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(result_shape), row_length)
    result = np.array([*map(f, rows.tolist())], object).reshape(result_shape)
    return wrap_object_arrays(np.expand_dims(result, axes) if keepdims else result)


def select_where(condition: Any, *branches: Any) -> Any:
    if branches and np.asarray(condition).dtype == object:  # the conditions are tracers
        return wrap_object_arrays(np.asarray(map_elements(where, condition, *branches), object))
    return np.where(*map(unwrap_vector, (condition, *branches)))


def select_by_conditions(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed([*zip(condlist, choicelist, strict=True)]):
        default = np.where(condition, choice, default)
    return default


def round_array(a: Any, decimals: int = 0, out: Any = None) -> Any:
    if not decimals:
        return np.rint(a, out)
    scale = 10.0 ** abs(decimals)
    if decimals > 0:
        return np.divide(np.rint(a * scale), scale, out)
    return np.multiply(np.rint(a / scale), scale, out)


def compute_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector_norm = np.size(range(x.ndim) if axis is None else axis) == 1
    if ord is None or ord == (2 if is_vector_norm else "fro"):
        return reduce_over_axes(norm, x, axis, keepdims)
    if is_vector_norm and abs(ord) == math.inf:
        return reduce_over_axes(reduce_max if ord > 0 else reduce_min, abs(x), axis, keepdims)
    if is_vector_norm and ord > 0:
        power_sum = _np_sum(abs(x) ** ord, axis, keepdims=keepdims)
        return ops.relu(power_sum) ** (1 / ord)  # relu makes the gradient 0 at the origin
    if not is_vector_norm and ord in (1, -1, math.inf, -math.inf):
        axes = (0, 1) if axis is None else axis
        sums = _np_sum(abs(x), axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        return reduce_over_axes(reduce_max if ord > 0 else reduce_min, sums, axes, keepdims)
    return np.linalg.norm(unwrap_vector(x), ord, axis, keepdims)


def compute_variance(
    a: Any, axis: Any = None, dtype: None = None, out: None = None,
    ddof: float = 0, keepdims: bool = False, correction: float = 0,
    *, skips_nan: bool = False, returns_std: bool = False,
) -> Any:  # fmt: skip
    """Return the variance of `a` along `axis`, or with `returns_std` the standard deviation.

    The standard deviation is computed as a norm, so that its gradient is 0 where all elements are
    equal. With `skips_nan`, nan elements are ignored. The other parameters are those of `np.var`.
    """
    if dtype not in (None, object, float, np.float64) or out is not None:
        raise UnsupportedFunctionError("omit the dtype and out arguments")
    is_present = ~np.isnan(a) if skips_nan else np.ones(np.shape(a), bool)
    centered = a - (compute_nanmean if skips_nan else _np_mean)(a, axis, keepdims=True)
    deviations = np.where(is_present, centered, 0.0)
    count = _np_sum(is_present, axis, keepdims=keepdims)
    ddof += correction
    degrees_of_freedom = np.where(count > ddof, count - ddof, math.nan if skips_nan else 0)
    if not returns_std:
        sum_of_squares = _np_sum(deviations * deviations, axis, keepdims=keepdims)
        return ops.DIVIDE(sum_of_squares, degrees_of_freedom)
    # The deviation of a single element is constant. Its norm would have a kink, and no Hessian.
    constant = _np_sum(deviations, axis, keepdims=keepdims)
    deviation_norm = where(count == 1, constant, reduce_over_axes(norm, deviations, axis, keepdims))
    return ops.DIVIDE(deviation_norm, np.sqrt(degrees_of_freedom))


def replace_nan_before(fill_value: float, f: Callable[..., Any]) -> Callable[..., Any]:
    """Return a wrapper of `f` that replaces each nan in the first argument with `fill_value`."""
    return lambda a, *args, **options: f(np.where(np.isnan(a), fill_value, a), *args, **options)


def compute_nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = _np_sum(~np.isnan(a), axis, keepdims=keepdims)
    return ops.DIVIDE(replace_nan_before(0.0, np.sum)(a, axis, keepdims=keepdims), count)


def compute_nan_extreme(
    f: Callable[..., Any], fill_value: float, a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    count = _np_sum(~np.isnan(a), axis, keepdims=keepdims)
    return np.where(
        count == 0, math.nan, replace_nan_before(fill_value, f)(a, axis, keepdims=keepdims)
    )


def replace_non_finite(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    max_float = sys.float_info.max
    limits = max_float if posinf is None else posinf, -max_float if neginf is None else neginf
    return select_by_conditions([np.isnan(x), x == math.inf, x == -math.inf], [nan, *limits], x)


def reject_nan_before(f: Any) -> Callable[..., Any]:
    """Return a wrapper of `f`, which orders objects by `<`, that raises for a nan operand."""

    def call_without_nan(*args: Any, **options: Any) -> Any:
        if _has_nan((*args, *options.values())):
            raise UnsupportedFunctionError("it cannot order a nan, so remove each nan first")
        return f(*_unwrap_vectors(args), **{k: _unwrap_vectors(x) for k, x in options.items()})

    return call_without_nan


def _has_nan(x: Any) -> bool:
    if type(x) in (list, tuple):
        return any(map(_has_nan, x))
    is_numeric = isinstance(x, Value | float | np.floating) or hasattr(x, "ndim")
    return is_numeric and bool(np.any(np.isnan(x)))


def _unwrap_vectors(x: Any) -> Any:
    return type(x)(map(_unwrap_vectors, x)) if type(x) in (list, tuple) else unwrap_vector(x)


def use_numeric_equality_in(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return a wrapper of `f` in which `==` compares `Value`s by number instead of by identity."""

    def copy_nodes(x: Any) -> Any:
        return +x if isinstance(x, Value | Vector) else x

    def call_with_numeric_equality(*args: Any, **options: Any) -> Any:
        with use_numeric_equality():  # only nodes created inside it compare by number
            return f(*map(copy_nodes, args), **{k: copy_nodes(x) for k, x in options.items()})

    return call_with_numeric_equality


def call_on_objects(f: Any, *args: Any, **options: Any) -> Any:
    """Return NumPy's own `f(*args, **options)`, without dispatching to `__array_function__`."""
    return np.ndarray.__array_function__(np.empty(0), f, (np.ndarray,), args, options)


def compute_minmax(a: Any, *args: Any, **options: Any) -> tuple[Any, Any]:
    if options.keys() & {"out", "initial"} or len(args) > 1:
        raise UnsupportedFunctionError("call np.min and np.max to pass out= or initial=")
    return np.min(a, *args, **options), np.max(a, *args, **options)


def find_extreme_without_nan(
    f: Callable[..., Any], fill_value: float, a: Any, *args: Any, **options: Any
) -> Any:
    axis = args[0] if args else options.get("axis")
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError(f"np.nan{f.__name__} got a slice that is all nan")
    return replace_nan_before(fill_value, f)(a, *args, **options)


def compute_nan_quantile(
    f: Any, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    """Return the quantiles `q` of the non-nan elements of `a` along `axis`.

    `f` is `np.quantile` or `np.percentile`.
    """
    if np.ndim(q):
        return np.stack([compute_nan_quantile(f, a, item, axis, keepdims=keepdims) for item in q])
    return reduce_without_nan(partial(f, q=q), a, axis, keepdims=keepdims)


def reduce_without_nan(f: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    def reduce_slice(elements: Sequence[Scalar]) -> Scalar:
        numbers = [x for x in elements if not is_nan(x)]
        return f(make_vector(numbers)) if numbers else math.nan

    return reduce_over_axes(reduce_slice, a, axis, keepdims)


def pad_array(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode in ("maximum", "minimum"):
        return reject_nan_before(np.pad)(array, pad_width, mode, **options)
    return call_on_objects(np.pad, array, pad_width, mode, **options)


def compute_quantile(f: Any, a: Any, q: Any, *args: Any, **options: Any) -> Any:
    """Return the quantiles `q` of `a`, computed by `f`: `np.quantile` or `np.percentile`.

    `q` is converted to an array, which both functions require when `a` is an object array.
    """
    quantiles = reject_nan_before(f)(a, np.atleast_1d(q), *args, **options)
    return quantiles if np.ndim(q) else quantiles[0]
