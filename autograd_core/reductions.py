"""Reductions: functions of a sequence that create one node for any sequence length."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import mul
from typing import Any, overload

from . import ops
from .inputs import as_float, as_tuple, is_array, reject_permuted_labels, validate_array
from .operation import NaryValue, Reduction, define_reduction
from .value import Scalar, Value

# The rules of dot. Its operands are the xs, then the ys, then the bias.


def _compute_dot(operands: Sequence[Scalar]) -> Scalar:
    ys = operands[len(operands) // 2 : -1]  # `map` stops at their end, so it reads only the xs
    return sum(map(mul, operands, ys), operands[-1])  # noqa: B912 (strict= would slow each node)


def _compute_dot_partials(operands: Sequence[Scalar]) -> list[Scalar]:
    pair_count = len(operands) // 2
    return [*operands[pair_count:-1], *operands[:pair_count], 1.0]


def _format_dot_partial(operands: Sequence[str], index: int) -> str:
    """Return the factor that multiplies `operands[index]` in a dot product, or "" for the bias."""
    pair_count = len(operands) // 2
    factor_count = 2 * pair_count
    return operands[(index + pair_count) % factor_count] if index < factor_count else ""


def _make_sympy_dot(sp: Any, *operands: Any) -> Any:
    ys = operands[len(operands) // 2 : -1]
    return sp.Add(*map(sp.Mul, operands, ys, strict=False), operands[-1])


# The rules of the other reductions


def _compute_shifted_exponentials(xs: Sequence[Scalar]) -> tuple[Scalar, list[Scalar]]:
    """Return the maximum of `xs`, and exp(x - maximum) for each x, which cannot overflow."""
    maximum = reduce(lambda a, b: ops.where(a < b, b, a), xs)
    is_infinite = abs(maximum) == math.inf  # then x - maximum may be inf - inf
    exponentials = [ops.exp(ops.where(is_infinite & (x >= maximum), 0.0, x - maximum)) for x in xs]
    return maximum, exponentials


def _compute_logsumexp(xs: Sequence[Scalar]) -> Scalar:
    """Return log(Σ exp(x)) over `xs`, computed as maximum + log1p(Σ exp(x - maximum) - 1)."""
    maximum, terms = _compute_shifted_exponentials(xs)
    # The term of a maximum is 1. It is subtracted first, as adding 1 loses terms below 1e-16.
    max_flags = [x >= maximum for x in xs]
    small_terms = [term - is_max for term, is_max in zip(terms, max_flags, strict=True)]
    return maximum + ops.log1p(total(small_terms) + (total(max_flags) - 1))


def _split_gradient(extremum_flags: list[Any]) -> list[Scalar]:
    """Return partial derivatives that divide 1 equally among the true `extremum_flags`."""
    indicators = [ops.where(flag, 1.0, 0.0) for flag in extremum_flags]
    weight = 1 / ops.maximum(total(indicators), 1.0)
    return [indicator * weight for indicator in indicators]


def _compute_max_partials(xs: Sequence[Scalar]) -> list[Scalar]:
    maximum = reduce_max(xs)
    return _split_gradient([x >= maximum for x in xs])


def _compute_min_partials(xs: Sequence[Scalar]) -> list[Scalar]:
    minimum = reduce_min(xs)
    return _split_gradient([x <= minimum for x in xs])


def _compute_norm_partials(xs: Sequence[Scalar]) -> list[Scalar]:
    euclidean_norm = norm(xs)
    return [ops.DIRECTION_COSINE(x, euclidean_norm) for x in xs]


# The table of reductions

DOT = define_reduction(
    "dot",
    _compute_dot,
    partials=_compute_dot_partials,
    display=_format_dot_partial,
    sympy_form=_make_sympy_dot,
)
TOTAL = define_reduction(
    "total",
    lambda xs: sum(xs, 0.0),
    partials=lambda xs: [1.0] * len(xs),
    sympy_form=lambda sp, *xs: sp.Add(*xs),
)
MEAN = define_reduction(
    "mean",
    lambda xs: total(xs) / len(xs),
    partials=lambda xs: [1 / len(xs)] * len(xs),
    display=lambda operands, index: f"1 / {len(operands)}",
    sympy_form=lambda sp, *xs: sp.Add(*xs) / len(xs),
)
LOGSUMEXP = define_reduction(
    "logsumexp",
    _compute_logsumexp,
    partials=lambda xs: softmax(xs),
    sympy_form=lambda sp, *xs: sp.log(sp.Add(*map(sp.exp, xs))),
)
NORM = define_reduction(
    "norm",
    lambda xs: ops.sqrt(dot(xs, xs)),
    partials=_compute_norm_partials,
    sympy_form=lambda sp, *xs: sp.sqrt(sp.Add(*(x**2 for x in xs))),
)
MAX = define_reduction(
    "max",
    lambda xs: reduce(ops.maximum, xs),
    partials=_compute_max_partials,
    branches=True,
    sympy_form=lambda sp, *xs: sp.Max(*xs, evaluate=False),
)
MIN = define_reduction(
    "min",
    lambda xs: reduce(ops.minimum, xs),
    partials=_compute_min_partials,
    branches=True,
    sympy_form=lambda sp, *xs: sp.Min(*xs, evaluate=False),
)


def apply_reduction(op: Reduction, operands: tuple[Scalar, ...]) -> Scalar:
    """Return `op` applied to `operands`: a float if all are constants, and otherwise a new node."""
    numbers = []
    constant_indices = []
    for operand in operands:
        if isinstance(operand, Value):
            numbers.append(operand._number)
        elif type(operand) is float:
            constant_indices.append(len(numbers))
            numbers.append(operand)
        else:  # another type, such as int: convert all the operands, and restart
            return apply_reduction(op, _as_operands(operands))
    result: Any = op.f(numbers)
    if len(constant_indices) == len(operands):
        return result
    local_grads: list[Any] = op.partials(numbers)
    if op.branches:
        local_grads = [local_grad or None for local_grad in local_grads]
    for index in constant_indices:
        local_grads[index] = None
    return NaryValue(op, result, operands, tuple(local_grads))


def _as_operands(xs: Iterable[Scalar]) -> tuple[Scalar, ...]:
    """Return `xs` with each constant converted to a float."""
    return tuple([x if isinstance(x, Value) else as_float(x) for x in xs])


def _as_nonempty_operands(xs: Iterable[Scalar], function_name: str) -> tuple[Scalar, ...]:
    """Return `xs` as operands. If it is empty, raise a ValueError that names `function_name`."""
    operands = _as_operands(as_tuple(xs, f"{function_name}: xs", ordered=False))
    if not operands:
        raise ValueError(f"{function_name}: xs must hold at least one value, got none")
    return operands


def dot(xs: Iterable[Scalar], ys: Iterable[Scalar], bias: Scalar = 0.0) -> Scalar:
    """Return `bias` plus the dot product of `xs` and `ys`. Raise ValueError for unequal lengths.

    >>> dot([1, 2], [3, 4], bias=0.5)
    11.5
    """
    if type(xs) is not list or type(ys) is not list:  # a neuron passes lists, which need no check
        reject_permuted_labels(xs, ys, "dot")
        xs, ys = as_tuple(xs, "dot: xs"), as_tuple(ys, "dot: ys")
    if len(xs) != len(ys):
        raise ValueError(f"dot: xs and ys must have the same length, got {len(xs)} and {len(ys)}")
    return apply_reduction(DOT, (*xs, *ys, bias))


def total(xs: Iterable[Scalar]) -> Scalar:
    """Return the sum of `xs` as one node, where Python's `sum` creates a chain of nodes.

    >>> total([1, 2, 3])
    6.0
    """
    return apply_reduction(TOTAL, as_tuple(xs, "total: xs", ordered=False))


def mean(xs: Iterable[Scalar]) -> Scalar:
    """Return the arithmetic mean of `xs`. Raise ValueError if it is empty.

    >>> mean([1, 2, 6])
    3.0
    """
    return apply_reduction(MEAN, _as_nonempty_operands(xs, "mean"))


def logsumexp(xs: Iterable[Scalar]) -> Scalar:
    """Return log(Σ exp(x)) over `xs`, without overflow. Raise ValueError if it is empty.

    >>> round(logsumexp([1000, 1000]), 3)
    1000.693
    """
    return apply_reduction(LOGSUMEXP, _as_nonempty_operands(xs, "logsumexp"))


def norm(xs: Iterable[Scalar]) -> Scalar:
    """Return √(Σx²) over `xs`, for `np.linalg.norm`. Its gradient at the origin is 0."""
    return apply_reduction(NORM, tuple(xs))


def reduce_max(xs: Iterable[Scalar]) -> Scalar:
    """Return the maximum of `xs`, for `np.max`. A tie splits the gradient equally."""
    return apply_reduction(MAX, _as_nonempty_operands(xs, "max"))


def reduce_min(xs: Iterable[Scalar]) -> Scalar:
    """Return the minimum of `xs`, for `np.min`. A tie splits the gradient equally."""
    return apply_reduction(MIN, _as_nonempty_operands(xs, "min"))


@overload
def softmax(xs: Iterable[Scalar]) -> list[Scalar]: ...
@overload
def softmax(xs: Iterable[Iterable[Any]]) -> Any: ...
def softmax(xs: Any) -> Any:
    """Return exp(x) / Σ exp(x) for each x in `xs`: a list of probabilities that sum to 1.

    If `xs` has rows, each is normalized separately. The result is then a list for a list of rows,
    and an array for an array.

    >>> softmax([0, 0]), softmax([[0, 0], [1]])
    ([0.5, 0.5], [[0.5, 0.5], [1.0]])
    """
    if getattr(xs, "ndim", 1) > 1:
        from .vectors import map_rows  # imported on first use, as it needs NumPy

        validate_array(xs, "softmax: xs")
        return map_rows(softmax, xs)
    xs = as_tuple(xs, "softmax: xs")
    if xs and all(map(is_array, xs)):
        return [softmax(row) for row in xs]
    _, terms = _compute_shifted_exponentials(_as_nonempty_operands(xs, "softmax"))
    denominator = total(terms)
    return [term / denominator for term in terms]
