"""The primitives for special functions, rounding and remainders, which extend those of ops.py.

The functions that `math` lacks are written with `where` and no `if` on an operand, so that they
compile unchanged. `where` evaluates both branches, so the argument of each branch is first replaced
by a value in its domain.
"""

import math
from collections.abc import Sequence
from functools import cache

from .operation import UnaryFunction, define_op, define_unary, make_operator_functions
from .ops import absolute, exp, hypot, log, log1p, one_minus_square, sin, sqrt, where
from .value import Scalar

_SQRT_PI = math.sqrt(math.pi)
_SQRT_2 = math.sqrt(2)
_SQRT_2_PI = _SQRT_2 * _SQRT_PI  # √(2π)


# Special functions

asinh = define_unary(
    "asinh",
    math.asinh,
    derivative=lambda x: 1 / hypot(x, 1),
    display="1 / sqrt({A}² + 1)",
)
acosh = define_unary(
    "acosh",
    math.acosh,
    derivative=lambda x: 1 / sqrt(x - 1) / sqrt(x + 1),
    display="1 / sqrt({A}² - 1)",
)
atanh = define_unary(
    "atanh",
    math.atanh,
    derivative=lambda x: 1 / one_minus_square(x),
    display="1 / (1 - {A}²)",
)
cbrt = define_unary(
    "cbrt",
    math.cbrt,
    derivative=lambda x: 1 / (3 * cbrt(x) ** 2),
    sympy_form=lambda sp, x: sp.cbrt(abs(x)) * sp.sign(x),
)
erfc = define_unary(
    "erfc",
    math.erfc,
    derivative=lambda x: -2 / _SQRT_PI * exp(-x * x),
    display="-2 / sqrt(π) × exp(-{A}²)",
)
lgamma = define_unary(
    "lgamma",
    math.lgamma,  # log |Γ(x)|
    derivative=lambda x: digamma(x),
    display="digamma({a})",
    sympy_form=lambda sp, x: sp.loggamma(x),
)
digamma = define_unary(
    "digamma",
    lambda x: _compute_polygamma(0, x),
    derivative=lambda x: get_polygamma(1)(x),
    sympy_form=lambda sp, x: sp.digamma(x),
)
log_ndtr = define_unary(
    "log_ndtr",
    lambda x: _compute_log_ndtr(x),  # log Φ(x)
    derivative=lambda x: _compute_inverse_mills_ratio(x),
    display="exp(-{A}² / 2 - log_ndtr({a})) / sqrt(2 × π)",
    sympy_form=lambda sp, x: sp.log(sp.erfc(-x / sp.sqrt(2)) / 2),
)


@cache
def get_polygamma(order: int) -> UnaryFunction:
    """Return the polygamma function of `order`, registering it as a primitive on first use."""
    return define_unary(
        f"polygamma{order}",
        lambda x: _compute_polygamma(order, x),
        derivative=lambda x: get_polygamma(order + 1)(x),
        sympy_form=lambda sp, x: sp.polygamma(order, x),
    )


def ndtr(x: Scalar) -> Scalar:
    """Return Φ(x), the standard normal cumulative distribution function at `x`."""
    return erfc(-x / _SQRT_2) / 2


# Step functions. They are piecewise constant, so like an inactive relu they pass no gradient.

round_half_even = define_unary(
    "round",
    lambda x: _compute_nearest_integer(x),
    derivative=lambda x: 0.0,
    branches=True,
    sympy_form=lambda sp, x: sp.floor(x + sp.S.Half),
)
ROUND_SCALED = define_op(
    "round_to",
    lambda x, scale: _round_scaled(x, scale),
    partials=(lambda x, scale: 0.0, lambda x, scale: 0.0),
    branches=True,
    sympy_form=lambda sp, x, scale: sp.floor(x * scale + sp.S.Half) / scale,
)
floor = define_unary(
    "floor",
    lambda x: _compute_floor(x),
    derivative=lambda x: 0.0,
    branches=True,
    sympy_form=lambda sp, x: sp.floor(x),
)
ceil = define_unary(
    "ceil",
    lambda x: 0 - _compute_floor(-x),  # subtracting from 0 never gives -0.0
    derivative=lambda x: 0.0,
    branches=True,
    sympy_form=lambda sp, x: sp.ceiling(x),
)
sign = define_unary(
    "sign",
    lambda x: _compute_sign(x),
    derivative=lambda x: 0.0,
    branches=True,
    sympy_form=lambda sp, x: sp.sign(x),
)

_MAX_ROUND_DIGITS = 22  # 10**22 is the largest power of 10 that a float holds exactly


def round(x: Scalar, ndigits: int | None = None) -> Scalar:
    """Return `x` rounded to `ndigits` decimal digits, with ties to even, and never as an int.

    Raise ValueError unless `ndigits` is None or an integer from -22 to 22.

    >>> round(2.5), round(0.126, 2)
    (2.0, 0.13)
    """
    if ndigits is not None and ndigits not in range(-_MAX_ROUND_DIGITS, _MAX_ROUND_DIGITS + 1):
        raise ValueError(
            f"round: ndigits must be an integer from -{_MAX_ROUND_DIGITS} to {_MAX_ROUND_DIGITS}, "
            f"got {ndigits!r}"
        )
    if not ndigits:
        return round_half_even(x)
    scale = 10.0 ** abs(ndigits)
    return ROUND_SCALED(x, scale) if ndigits > 0 else round_half_even(x / scale) * scale


def trunc(x: Scalar) -> Scalar:
    """Return `x` rounded toward 0."""
    return where(x < 0, ceil(x), floor(x))


# Remainders. The derivative with respect to b is minus the integer quotient of a and b.

FMOD = define_op(
    "fmod",
    math.fmod,
    partials=(lambda a, b: 1.0, lambda a, b: -_compute_quotient(a, b, FMOD(a, b))),
    sympy_form=lambda sp, a, b: a - b * sp.sign(a / b) * sp.floor(abs(a / b)),
)
MODULO = define_op(
    "%",
    lambda a, b: _compute_modulo(a, b),
    partials=(lambda a, b: 1.0, lambda a, b: -FLOOR_DIVIDE(a, b)),
    display=("1", "-({a} // {B})"),
    sympy_form=lambda sp, a, b: a - b * sp.floor(a / b),
)
FLOOR_DIVIDE = define_op(
    "//",
    lambda a, b: where(b == 0, a / b, _compute_quotient(a, b, _compute_modulo(a, b))),
    partials=(lambda a, b: 0.0, lambda a, b: 0.0),
    branches=True,
    sympy_form=lambda sp, a, b: sp.floor(a / b),
)

# The % and // operators of `Value`.
apply_modulo, apply_reflected_modulo = make_operator_functions(MODULO)
apply_floor_divide, apply_reflected_floor_divide = make_operator_functions(FLOOR_DIVIDE)


# The beta function

_MIN_STIRLING_ARGUMENT = 100.0  # at or above this, three Stirling terms give full precision
_MAX_LINEAR_LOG1P_ARGUMENT = 1e-17  # below this magnitude, log1p(x) rounds to x


def log_beta(a: Scalar, b: Scalar) -> Scalar:
    """Return log |B(a, b)|, the log-beta function of `a` and `b`.

    It equals lgamma(a) + lgamma(b) - lgamma(a + b). Two of those terms cancel as an argument grows,
    so from `_MIN_STIRLING_ARGUMENT` upward Stirling's series computes their difference.
    """
    low, high = _sort_pair(a, b)
    # At a pole of Γ(low), a pole of Γ(low + high) may cancel it: |B(-n, m)| = B(1 + n - m, m).
    is_pole = (low <= 0) & (low - floor(low) == 0)
    is_removable = is_pole & (high > 0) & (high - floor(high) == 0) & (low + high <= 0)
    reflected_low = where(is_removable, 1 - low - high, low)
    finite_result = _compute_sorted_log_beta(*_sort_pair(reflected_low, high))
    is_infinite = is_pole & (high <= math.inf)  # the comparison is false only for nan
    return where(is_removable, finite_result, where(is_infinite, math.inf, finite_result))


def _sort_pair(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Return `a` and `b` in ascending order. `minimum` would give a wrong Hessian at a tie."""
    return where(a < b, a, b), where(a < b, b, a)


def _compute_sorted_log_beta(low: Scalar, high: Scalar) -> Scalar:
    """Return the log-beta function of `low` and `high`, which must satisfy `low <= high`."""
    uses_stirling = (high >= _MIN_STIRLING_ARGUMENT) & (high + low >= _MIN_STIRLING_ARGUMENT)
    x = where(uses_stirling, high, _MIN_STIRLING_ARGUMENT)
    shift = where(uses_stirling, low, 0.0)
    ratio = shift / x
    # Where log1p(ratio) rounds to `ratio`, the linearized form avoids underflow in the derivative.
    is_log1p_linear = absolute(ratio) < _MAX_LINEAR_LOG1P_ARGUMENT
    stirling_difference = (
        shift
        - where(is_log1p_linear, shift * (1 - 0.5 / x), (x - 0.5) * log1p(ratio))
        - shift * log(x + shift)
        + (_compute_stirling_remainder(x) - _compute_stirling_remainder(x + shift))
    )
    y = where(uses_stirling, 1.0, high)
    offset = where(uses_stirling, 0.0, low)
    return lgamma(low) + where(uses_stirling, stirling_difference, lgamma(y) - lgamma(y + offset))


def _compute_stirling_remainder(x: Scalar) -> Scalar:
    """Return lgamma(x) - (x - 1/2)·log(x) + x - log(2π)/2, for `x >= _MIN_STIRLING_ARGUMENT`."""
    reciprocal = 1 / x
    return reciprocal * _evaluate_polynomial([1 / 12, -1 / 360, 1 / 1260], reciprocal * reciprocal)


# The polygamma functions: ψ⁽ⁿ⁾ is the nth derivative of digamma

# The numerator and denominator of B₂, B₄, ...
_BERNOULLI_NUMBERS = (
    (1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730), (7, 6), (-3617, 510), (43867, 798),
)  # fmt: skip
_MIN_ASYMPTOTIC_ARGUMENT = 10  # the asymptotic series has full precision for x >= this + n


def _compute_polygamma(n: int, x: Scalar) -> Scalar:
    """Return the polygamma function of order `n` at `x`.

    A negative `x` uses the reflection formula ψ(x) = ψ(1 - x) - π·cot(πx).
    """
    is_negative = x < 0
    positive_result = _compute_positive_polygamma(n, where(is_negative, 1 - x, x))
    fraction = where(is_negative, x - round_half_even(x), 0.25)
    # The cosine is written as a sine, so that it is exactly 0 at a half-integer.
    cotangent = sin(math.pi * (0.5 - absolute(fraction))) / sin(math.pi * fraction)
    reflected_result = (-1) ** n * positive_result - math.pi ** (n + 1) * _evaluate_polynomial(
        _get_cot_derivative_coefficients(n), cotangent
    )
    pole_result = math.inf if n % 2 else math.nan  # for an odd n, both one-sided limits are +inf
    return where(is_negative, where(fraction == 0, pole_result, reflected_result), positive_result)


def _compute_positive_polygamma(n: int, x: Scalar) -> Scalar:
    """Return the polygamma function of order `n` at a nonnegative `x`.

    The recurrence ψ(x) = ψ(x + 1) - 1/x shifts `x` to at least `_MIN_ASYMPTOTIC_ARGUMENT + n`,
    where the asymptotic series has full precision.
    """
    shift = _MIN_ASYMPTOTIC_ARGUMENT + n
    reciprocal = 1 / (x + shift)
    square = reciprocal * reciprocal
    series = square * _evaluate_polynomial(_get_asymptotic_coefficients(n), square)
    series = series + math.factorial(n) / 2 * reciprocal
    # Both loops add the smallest terms first, to limit the rounding error.
    if n == 0:
        total = series - log(x + shift)
        for k in reversed(range(shift)):
            total = total + 1 / (x + k)
    else:
        total = (series + math.factorial(n - 1)) * reciprocal**n
        for k in reversed(range(shift)):
            total = total + math.factorial(n) * (1 / (x + k)) ** (n + 1)
    return total if n % 2 else -total


@cache
def _get_asymptotic_coefficients(n: int) -> list[float]:
    """Return the series coefficients B₂ₖ·(2k + n - 1)! / (2k)! of the polygamma of order `n`."""
    return [
        numerator * math.factorial(2 * k + n - 1) / (denominator * math.factorial(2 * k))
        for k, (numerator, denominator) in enumerate(_BERNOULLI_NUMBERS, 1)
    ]


@cache
def _get_cot_derivative_coefficients(n: int) -> list[float]:
    """Return the coefficients of the `n`th derivative of cot, as a polynomial in cot.

    The recurrence follows from cot′ = -(1 + cot²).
    """
    if n == 0:
        return [0.0, 1.0]
    previous = _get_cot_derivative_coefficients(n - 1)
    derivative = [power * coefficient for power, coefficient in enumerate(previous)][1:]
    return [-a - b for a, b in zip([*derivative, 0, 0], [0, 0, *derivative], strict=True)]


def _evaluate_polynomial(coefficients: Sequence[float], x: Scalar) -> Scalar:
    """Return the polynomial with `coefficients`, constant term first, at `x` (Horner's method)."""
    total: Scalar = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


# The normal distribution: φ is its density, and Φ its distribution function

_TAIL_THRESHOLD = -4.0  # the lower tail is the region x < _TAIL_THRESHOLD
_CONTINUED_FRACTION_DEPTH = 36  # enough terms for full precision in the lower tail


def _compute_log_ndtr(x: Scalar) -> Scalar:
    """Return the log of the normal CDF at `x`, even where the CDF underflows or rounds to 1."""
    is_in_tail = x < _TAIL_THRESHOLD
    tail_probability = _compute_tail_probability(x)
    # The tail and the other negative x share one call of log.
    logarithm = log(
        where(is_in_tail, _evaluate_laplace_fraction(x), where(x > 0, 1.0, tail_probability))
    )
    tail_result = -x / 2 * x - log(_SQRT_2_PI) - logarithm
    return where(is_in_tail, tail_result, where(x > 0, log1p(-tail_probability), logarithm))


def _compute_inverse_mills_ratio(x: Scalar) -> Scalar:
    """Return φ(x)/Φ(x), the ratio of the normal density to the normal CDF at `x`.

    Below `_TAIL_THRESHOLD` a continued fraction is used, because in the lower tail φ and Φ
    underflow, and the textbook derivative of their ratio loses precision.
    """
    z = where(x < _TAIL_THRESHOLD, 0.0, x)
    tail_probability = _compute_tail_probability(x)
    density = exp(-z / 2 * z) / _SQRT_2_PI
    ratio = density / where(x > 0, 1 - tail_probability, tail_probability)
    return where(x < _TAIL_THRESHOLD, _evaluate_laplace_fraction(x), ratio)


def _compute_tail_probability(x: Scalar) -> Scalar:
    """Return Φ(-|x|) for `x >= _TAIL_THRESHOLD`.

    `where` replaces `abs`, whose kink would give wrong derivatives at 0.
    """
    return ndtr(where(x > 0, -x, where(x < _TAIL_THRESHOLD, 0.0, x)))


def _evaluate_laplace_fraction(x: Scalar) -> Scalar:
    """Return φ(x)/Φ(x) for `x < _TAIL_THRESHOLD`, as t + 1/(t + 2/(t + 3/…)) with t = -x."""
    t = where(x < _TAIL_THRESHOLD, -x, -_TAIL_THRESHOLD)
    total = t
    for k in range(_CONTINUED_FRACTION_DEPTH, 0, -1):
        total = t + k / total
    return total


# Rounding and remainders

# Floats of this magnitude or more are integers, so adding it rounds a smaller float to an integer.
_INTEGER_THRESHOLD = 2.0**52
_VELTKAMP_FACTOR = 2.0**27 + 1


def _compute_nearest_integer(x: Scalar) -> Scalar:
    """Return `x` rounded to the nearest integer, with ties to even."""
    magnitude = absolute(x) + _INTEGER_THRESHOLD - _INTEGER_THRESHOLD
    return where(absolute(x) < _INTEGER_THRESHOLD, where(x < 0, 0 - magnitude, magnitude), x)


def _compute_floor(x: Scalar) -> Scalar:
    integer = _compute_nearest_integer(x)
    return where(integer > x, integer - 1, integer)


def _compute_sign(x: Scalar) -> Scalar:
    return where(x > 0, 1.0, where(x < 0, -1.0, x + 0))  # x + 0 is 0.0 for either zero, or nan


def _compute_modulo(a: Scalar, b: Scalar) -> Scalar:
    """Return Python's `a % b`, which has the sign of `b`, from C's fmod (the sign of `a`)."""
    remainder = FMOD(a, b)
    return where(_compute_sign(remainder) * b < 0, remainder + b, remainder + 0)


def _compute_quotient(a: Scalar, b: Scalar, remainder: Scalar) -> Scalar:
    """Return the integer quotient of `a` and `b` that leaves `remainder`.

    floor(a / b) can differ: floor(1 / 0.1) is 10, but 1 // 0.1 is 9.
    """
    return round_half_even(where(remainder == b, -1.0, (a - remainder) / b))  # -2 % inf is inf


def _round_scaled(x: Scalar, scale: Scalar) -> Scalar:
    """Return `x` rounded to the nearest multiple of 1 / `scale`.

    The product x·scale may be rounded onto a tie, as 0.15·10 is. Its rounding error breaks the tie.
    """
    scaled = x * scale
    x_high, x_low = _split_significand(x)
    scale_high, scale_low = _split_significand(scale)
    # Dekker's product, which is exact.
    rounding_error = (
        x_high * scale_high - scaled + x_high * scale_low + x_low * scale_high + x_low * scale_low
    )
    is_tie = absolute(scaled - _compute_nearest_integer(scaled)) == 0.5
    tie_broken = where(is_tie, scaled + _compute_sign(rounding_error) / 2, scaled)
    integer = _compute_nearest_integer(tie_broken)
    return where(absolute(scaled) < _INTEGER_THRESHOLD, integer / scale, x)


def _split_significand(x: Scalar) -> tuple[Scalar, Scalar]:
    """Return two floats with 26 significant bits whose sum is `x` (Veltkamp's splitting)."""
    product = x * _VELTKAMP_FACTOR
    high = product - (product - x)
    return high, x - high
