"""Numerically stable forms of the rules in ops.py.

Each is equal to its textbook form in exact arithmetic, but does not overflow, cancel or give nan in
floating point. Like every rule, it accepts floats and `Value`s.

ops.py imports this module, so a form receives the primitives that it calls as arguments.
"""

import math

from .operation import Rule
from .value import Scalar, Value

# The reciprocal of a base at or below this magnitude may overflow.
_MIN_INVERTIBLE_BASE = 1e-300


def compute_sigmoid[Number: (float, Value)](x: Number, exp: Rule, where: Rule) -> Scalar:
    """Return σ(x), the logistic sigmoid of `x`, using the primitives `exp` and `where`.

    Textbook form: 1 / (1 + exp(-x)). Its exp overflows for x below -710.
    """
    exponential = exp(-abs(x))  # at most 1
    return where(x < 0.0, exponential, 1.0) / (1.0 + exponential)


def compute_sigmoid_derivative[Number: (float, Value)](x: Number, exp: Rule) -> Scalar:
    """Return σ′(x), the derivative of the logistic sigmoid at `x`, using the primitive `exp`.

    Textbook form: σ(x)·(1 - σ(x)). Its second factor rounds to 0 for x above 37.
    """
    exponential = exp(-abs(x))  # σ′ is an even function
    return exponential / ((1.0 + exponential) * (1.0 + exponential))


def compute_tanh_derivative(x: Scalar, sigmoid_derivative: Rule) -> Scalar:
    """Return the derivative of tanh at `x`, using the primitive `sigmoid_derivative`.

    Textbook form: 1 - tanh(x)². It rounds to 0 for |x| of 20 or more.
    """
    return 4.0 * sigmoid_derivative(2.0 * x)  # because tanh(x) = 2·σ(2x) - 1


def compute_softplus[Number: (float, Value)](
    x: Number, relu: Rule, exp: Rule, log1p: Rule
) -> Scalar:
    """Return the softplus of `x`, using the primitives `relu`, `exp` and `log1p`.

    Textbook form: log(1 + exp(x)). Its exp overflows for x above 710.
    """
    return relu(x) + log1p(exp(-abs(x)))


def compute_one_minus_square(x: Scalar) -> Scalar:
    """Return 1 minus the square of `x`, for the derivatives of asin, acos and atanh.

    Textbook form: 1 - x * x. It subtracts nearly equal numbers for x near ±1.
    """
    return (1 - x) * (1 + x)


def divide_by_squared_norm(x: Scalar, y: Scalar, hypot: Rule) -> Scalar:
    """Return `x` divided by the squared norm of (`x`, `y`), for the derivatives of atan2.

    Textbook form: x / (x² + y²). Its squares overflow above 1e154.
    """
    norm = hypot(x, y)
    return x / norm / norm


def compute_power_base_partial(a: Scalar, b: Scalar, where: Rule, absolute: Rule) -> Scalar:
    """Return the derivative of a**b with respect to `a`.

    Textbook form: b·a^(b-1). At a = b = 0 it is 0·inf, which is nan, although a**0 is constant.
    """
    safe_base = where((b != 0) | (absolute(a) > _MIN_INVERTIBLE_BASE), a, 1.0)
    return b * safe_base ** (b - 1)


def compute_power_exponent_partial(a: Scalar, b: Scalar, log: Rule, where: Rule) -> Scalar:
    """Return the derivative of a**b with respect to `b`, which is nan for a negative `a`.

    Textbook form: a^b·log(a). At a = 0 it is 0·(-inf), which is nan, although 0**b is constant.
    """
    return a**b * log(where(a > 0, a, where(a == 0, 1.0, math.nan)))
