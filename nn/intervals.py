"""Interval arithmetic: lower and upper bounds of a node that hold for all values of the weights."""

import math
from collections.abc import Iterable
from itertools import repeat

from autograd_core import Scalar, Value
from autograd_core.operation import get_operands

Interval = tuple[float, float]

UNBOUNDED = (-math.inf, math.inf)
NONNEGATIVE = (0.0, math.inf)
PROBABILITY = (0.0, 1.0)

# The operations whose range does not depend on their operands.
OUTPUT_RANGES: dict[str, Interval] = {
    **dict.fromkeys(["sigmoid", "steep_sigmoid", "step"], PROBABILITY),
    **dict.fromkeys(["relu", "softplus", "exp", "abs", "sqrt", "hypot"], NONNEGATIVE),
    **dict.fromkeys(["tanh", "erf", "sin", "cos"], (-1.0, 1.0)),
}
MAX_DEPTH = 100  # operations upstream of the node; any deeper ancestor is treated as unbounded


def compute_bounds(node: Scalar, constants_after_index: float = math.inf) -> Interval:
    """Return an interval, not necessarily tight, that contains every possible value of `node`.

    A leaf is unbounded, unless its creation index is above `constants_after_index`.

    >>> compute_bounds(1 / (1 + (-Value(3)).exp()))
    (0.0, 1.0)
    """
    return _IntervalEvaluator(constants_after_index).evaluate_node(node, depth=0)


class _IntervalEvaluator:
    """A memoized, depth-limited evaluation of a graph on intervals."""

    def __init__(self, constants_after_index: float) -> None:
        self.constants_after_index = constants_after_index
        self.cache: dict[int, Interval] = {}  # by creation index

    def evaluate_node(self, node: Scalar, depth: int) -> Interval:
        if not isinstance(node, Value):
            return node, node
        if not node.op:
            is_constant = node.creation_index > self.constants_after_index
            return (node.data, node.data) if is_constant else UNBOUNDED
        if node.op in OUTPUT_RANGES:
            return OUTPUT_RANGES[node.op]
        if depth == MAX_DEPTH:
            return UNBOUNDED
        if node.creation_index not in self.cache:
            bounds = self.evaluate_operation(node.op, get_operands(node), depth + 1)
            self.cache[node.creation_index] = bounds
        return self.cache[node.creation_index]

    def evaluate_operation(self, op: str, operands: tuple[Scalar, ...], depth: int) -> Interval:
        # A generator, so that only the operands that the result depends on are evaluated.
        intervals = (self.evaluate_node(operand, depth) for operand in operands)
        match op:
            case "+" | "total" | "identity":
                # In a chain of additions the last operand has the least depth, so it is first.
                return _sum_intervals(self.evaluate_node(x, depth) for x in reversed(operands))
            case "mean":
                factor = 1 / len(operands)
                return _multiply_intervals(_sum_intervals(intervals), (factor, factor))
            case "dot":
                size = len(operands) // 2
                xs, ys, bias = operands[:size], operands[size:-1], operands[-1]
                products = map(self.evaluate_product, xs, ys, repeat(depth), strict=False)
                return _sum_intervals([self.evaluate_node(bias, depth), _sum_intervals(products)])
            case "neg":
                return _negate_interval(*intervals)
            case "-":
                left, right = intervals
                return _sum_intervals([left, _negate_interval(right)])
            case "*":
                return self.evaluate_product(operands[0], operands[1], depth)
            case "/":
                numerator, denominator = intervals
                return _multiply_intervals(numerator, _compute_reciprocal(denominator))
            case "**":
                return _compute_power(*intervals)
            case "log":
                return _compute_log(*intervals)
            case "log1p":
                return _compute_log(_sum_intervals([*intervals, (1.0, 1.0)]))
            case "maximum" | "minimum":
                low, high = map(max if op == "maximum" else min, *intervals, strict=True)
                return low, high
            case "where":
                endpoints = [end for x in operands[1:] for end in self.evaluate_node(x, depth)]
                return min(endpoints), max(endpoints)
        return UNBOUNDED

    def evaluate_product(self, left: Scalar, right: Scalar, depth: int) -> Interval:
        if left is right:  # a square
            return NONNEGATIVE
        left_bounds = self.evaluate_node(left, depth)
        if left_bounds == UNBOUNDED:
            return UNBOUNDED
        return _multiply_intervals(left_bounds, self.evaluate_node(right, depth))


def _sum_intervals(intervals: Iterable[Interval]) -> Interval:
    """Return the sum of `intervals`. Iteration stops as soon as the sum is unbounded."""
    total_low = total_high = 0.0
    for low, high in intervals:
        total_low += low
        total_high += high
        if (total_low, total_high) == UNBOUNDED:
            break
    return total_low, total_high


def _multiply_intervals(left: Interval, right: Interval) -> Interval:
    # An infinite endpoint is a limit that no value attains, so 0 times it is 0.
    products = [x * y if x and y else 0.0 for x in left for y in right]
    return min(products), max(products)


def _negate_interval(interval: Interval) -> Interval:
    return _multiply_intervals(interval, (-1, -1))


def _compute_reciprocal(interval: Interval) -> Interval:
    low, high = interval
    if low < 0 <= high or high == 0:
        return UNBOUNDED
    return 1 / high, (1 / low if low else math.inf)


def _compute_power(base: Interval, exponent: Interval) -> Interval:
    if exponent == (-1, -1):
        return _compute_reciprocal(base)
    is_even_exponent = exponent[0] == exponent[1] and exponent[0] % 2 == 0
    return NONNEGATIVE if base[0] >= 0 or is_even_exponent else UNBOUNDED


def _compute_log(interval: Interval) -> Interval:
    low, high = (math.log(end) if end > 0 else -math.inf for end in interval)
    return (low, high) if high > -math.inf else UNBOUNDED
