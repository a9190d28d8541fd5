"""The allowlist of NumPy's array functions. Every other function is rejected by name.

The tests compare each entry with NumPy on floats, with nan, infinities, ties and large numbers.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from .array_functions import (
    call_on_objects,
    compute_minmax,
    compute_nan_extreme,
    compute_nan_quantile,
    compute_nanmean,
    compute_norm,
    compute_quantile,
    compute_variance,
    find_extreme_without_nan,
    pad_array,
    reduce_without_nan,
    reject_nan_before,
    replace_nan_before,
    replace_non_finite,
    round_array,
    select_by_conditions,
    select_where,
    use_numeric_equality_in,
)


def _get_functions(names: str) -> list[Any]:
    return [attrgetter(name)(np) for name in names.split()]


# Functions that rearrange elements or query metadata, without reading the elements' numbers.
_STRUCTURAL = """append apply_along_axis apply_over_axes array2string array_repr array_split
    array_str astype atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to can_cast
    choose column_stack compress concatenate copy copyto delete diag diag_indices_from diagflat
    diagonal dsplit dstack empty_like expand_dims extract fill_diagonal flip fliplr flipud full_like
    hsplit hstack imag insert iscomplex iscomplexobj isreal isrealobj matrix_transpose
    may_share_memory meshgrid moveaxis ndim ones_like piecewise place put put_along_axis putmask
    ravel real real_if_close repeat reshape resize result_type roll rollaxis rot90 shape
    shares_memory size split squeeze stack swapaxes take take_along_axis tile transpose tril
    tril_indices_from triu triu_indices_from unstack vsplit vstack zeros_like fft.fftshift
    fft.ifftshift lib.stride_tricks.sliding_window_view linalg.diagonal linalg.matrix_transpose"""

# Functions that consist of arithmetic, truth tests and the ufuncs in ufunc_table.py.
_ARITHMETIC = """all amax amin angle any argwhere average clip convolve correlate count_nonzero cov
    cross cumprod cumsum cumulative_prod cumulative_sum diff dot ediff1d einsum flatnonzero
    geomspace inner kron linspace logspace max mean min nonzero outer poly polyadd polyder polyint
    polymul polysub polyval prod ptp sinc sum tensordot trace trapezoid trim_zeros unwrap vander
    vdot linalg.cross linalg.matmul linalg.matrix_norm linalg.matrix_power linalg.multi_dot
    linalg.outer linalg.tensordot linalg.trace linalg.vecdot linalg.vector_norm
    polynomial.polynomial.polygrid2d polynomial.polynomial.polyval2d"""

_ORDERING = """argmax argmin argpartition argsort digitize lexsort median partition searchsorted
    sort top_k"""
_EQUALITY = "allclose array_equal array_equiv isclose isin"
_SET_OPERATIONS = """unique unique_all unique_counts unique_inverse unique_values intersect1d
    setdiff1d setxor1d union1d"""

_REIMPLEMENTED: dict[str, Callable[..., Any]] = {
    "where": select_where,
    "select": select_by_conditions,
    "round": round_array,
    "around": round_array,
    "fix": np.trunc,
    "linalg.norm": compute_norm,
    "var": compute_variance,
    "std": partial(compute_variance, returns_std=True),
    "nanvar": partial(compute_variance, skips_nan=True),
    "nanstd": partial(compute_variance, skips_nan=True, returns_std=True),
    "nansum": replace_nan_before(0.0, np.sum),
    "nancumsum": replace_nan_before(0.0, np.cumsum),
    "nanprod": replace_nan_before(1.0, np.prod),
    "nancumprod": replace_nan_before(1.0, np.cumprod),
    "nanmean": compute_nanmean,
    "nanmax": partial(compute_nan_extreme, np.max, -math.inf),
    "nanmin": partial(compute_nan_extreme, np.min, math.inf),
    "nan_to_num": replace_non_finite,
    "quantile": partial(compute_quantile, np.quantile),
    "percentile": partial(compute_quantile, np.percentile),
    "nanquantile": partial(compute_nan_quantile, np.quantile),
    "nanpercentile": partial(compute_nan_quantile, np.percentile),
    "nanmedian": partial(reduce_without_nan, np.median),
    "pad": pad_array,
    "nanargmax": partial(find_extreme_without_nan, np.argmax, -math.inf),
    "nanargmin": partial(find_extreme_without_nan, np.argmin, math.inf),
    "minmax": compute_minmax,
}

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{attrgetter(name)(np): f for name, f in _REIMPLEMENTED.items()},
    **{f: partial(call_on_objects, f) for f in _get_functions(f"{_STRUCTURAL} {_ARITHMETIC}")},
    **{f: reject_nan_before(f) for f in _get_functions(_ORDERING)},
    **{f: use_numeric_equality_in(partial(call_on_objects, f)) for f in _get_functions(_EQUALITY)},
    **{f: use_numeric_equality_in(reject_nan_before(f)) for f in _get_functions(_SET_OPERATIONS)},
}
