"""The supported NumPy and SciPy ufuncs, written with this package's primitives.

None has its own derivative rule. None branches in Python, so each can be traced.
"""

import math
from operator import truediv
from typing import Any

from .. import ops, special
from ..floats import SuppressFloatWarnings
from ..operation import Rule
from ..ops import absolute, exp, log, maximum, minimum, where
from ..reductions import logsumexp, reduce_max, reduce_min
from ..value import Scalar, Value


def is_nan(x: Scalar) -> Any:
    return (x <= math.inf) ^ True  # unlike `not`, `^ True` does not branch on a tracer


def _is_true(x: Scalar) -> Any:
    return x != 0


def _make_ieee_operator(python_operator: Rule, primitive: Rule) -> Rule:
    """Return a function that applies `python_operator` to `Value`s and `primitive` to floats.

    `primitive` returns IEEE 754 results where Python raises. An array of `Value`s may also hold
    floats, as after `np.where(x > 0, x, 0)`.
    """

    def apply_operator(a: Scalar, b: Scalar) -> Scalar:
        if isinstance(a, Value) or isinstance(b, Value):
            return python_operator(a, b)
        return primitive(a, b)

    return apply_operator


def _multiply_by_log(x: Scalar, logarithm: Rule, y: Scalar) -> Scalar:
    """Return `x * logarithm(y)`. As in SciPy, the result is 0 if `x` is 0 and `y` is not nan."""
    with SuppressFloatWarnings():
        is_unbounded = (absolute(logarithm(y)) < math.inf) ^ True
    return x * logarithm(where((x == 0) & is_unbounded & (y <= math.inf), 1.0, y))


def _compute_gamma(x: Scalar) -> Scalar:
    integer_part = special.floor(x)
    sign = where(x < 0, where(x - integer_part == 0, math.nan, 1 - 2 * (integer_part % 2)), 1.0)
    return sign * exp(special.lgamma(x))


_PRIMITIVE_NAMES = """exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh erf hypot
    absolute maximum minimum clip erfc log_ndtr ndtr floor ceil trunc sign cbrt"""

# fmt: off
PREDICATES: dict[str, Rule] = {
    "isnan": is_nan,
    "isinf": lambda x: absolute(x) == math.inf,
    "isfinite": lambda x: absolute(x) < math.inf,
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: _is_true(a) & _is_true(b),
    "logical_or": lambda a, b: _is_true(a) | _is_true(b),
    "logical_xor": lambda a, b: _is_true(a) ^ _is_true(b),
}
UFUNCS: dict[str, Any] = {
    **{name: (vars(ops) | vars(special))[name] for name in _PRIMITIVE_NAMES.split()},
    **PREDICATES,
    "arcsin": ops.asin,       "arccos": ops.acos,       "arctan": ops.atan,
    "arcsinh": special.asinh, "arccosh": special.acosh, "arctanh": special.atanh,
    "arctan2": ops.atan2,     "fabs": absolute,         "rint": special.round_half_even,
    "fmod": special.FMOD,     "float_power": ops.POWER, "conjugate": lambda x: x,
    "divide": _make_ieee_operator(truediv, ops.DIVIDE),
    "power": _make_ieee_operator(pow, ops.POWER),
    "reciprocal": lambda x: ops.DIVIDE(1.0, x),
    "remainder": special.MODULO, "floor_divide": special.FLOOR_DIVIDE,
    "divmod": lambda a, b: (special.FLOOR_DIVIDE(a, b), special.MODULO(a, b)),
    "modf": lambda x: (where(abs(x) == math.inf, 0.0, x - special.trunc(x)), special.trunc(x)),
    "exp2": lambda x: ops.POWER(2, x),
    "copysign": lambda a, b: where(ops.atan2(b, -1) < 0, -1.0, 1.0) * absolute(a),  # sign of -0
    "heaviside": lambda x, at_zero: where(x == 0, at_zero, ops.relu(special.sign(x))),
    "fmax": lambda a, b: where(is_nan(a), b, where(is_nan(b), a, maximum(a, b))),
    "fmin": lambda a, b: where(is_nan(a), b, where(is_nan(b), a, minimum(a, b))),
    "logaddexp": lambda a, b: logsumexp([a, b]),
    "logaddexp2": lambda a, b: logsumexp([a * math.log(2), b * math.log(2)]) / math.log(2),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    # scipy.special
    "gammaln": special.lgamma, "psi": special.digamma, "gamma": _compute_gamma,
    "betaln": special.log_beta,
    "expit": ops.sigmoid,
    "log_expit": lambda x: -ops.softplus(-x),
    "logit": lambda p: log(p) - ops.log1p(-p),
    "xlogy": lambda x, y: _multiply_by_log(x, log, y),
    "xlog1py": lambda x, y: _multiply_by_log(x, ops.log1p, y),
}
# fmt: on

# These reductions take all elements at once, so that all tied elements share the gradient equally.
VARIADIC_REDUCTIONS = {"maximum": reduce_max, "minimum": reduce_min}


# NumPy's own loop over objects is correct for these, since each is one of Python's operators.
OBJECT_UFUNCS = frozenset({
    "add", "subtract", "multiply", "negative", "positive", "square", "real", "imag",
    "matmul", "vecdot", "matvec", "vecmat", "_unwrap",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
    "invert", "bitwise_and", "bitwise_or", "bitwise_xor",
})  # fmt: skip
