"""The table of primitives: the operations whose derivatives are written by hand.

An entry gives a name, a function that computes the result, and the derivative with respect to each
operand. Called on `Value`s, it computes those numbers and stores them in a new node, just as
`Value.__mul__` does. Called on floats, it returns a float.

`define_op` adds an entry, and `define_unary` is its short form for one operand. Outside this table,
`primitive` defines an operation in the same way.

A derivative is written with this file's functions, such as `exp`, not `math.exp`. On a float it
returns the number that `backward()` needs. On a `Value` it builds more nodes, which can be
differentiated again. Second derivatives work that way, and that is why + - and * have entries here,
although `a + b` itself runs the code in value.py. A lambda can call a function that is defined
further down.

`display` is the derivative as text, for the step-by-step view, `explain`. {a} and {b} are replaced
by the operands. {A} and {B} are too, with parentheses around a negative number.
"""

import math
import operator
from typing import Any

from . import stable
from .inputs import as_condition, is_real
from .operation import Op, Rule, define_op, define_unary, make_operator_functions
from .value import Scalar

ADD = define_op(
    "+",
    operator.add,  # a + b
    partials=(lambda a, b: 1.0, lambda a, b: 1.0),  # d/da and d/db
    display=("1", "1"),
)
MULTIPLY = define_op(
    "*",
    operator.mul,  # a * b
    partials=(lambda a, b: b, lambda a, b: a),
    display=("{b}", "{a}"),
)
exp = define_unary(
    "exp",
    math.exp,
    derivative=lambda x: exp(x),  # for a float x, this returns a float and creates no node
    display="exp({a})",
)
log = define_unary(
    "log",
    math.log,
    derivative=lambda x: 1.0 / (x + 0.0),  # 1 / x; adding 0.0 makes it +inf at -0.0, as at 0.0
    display="1 / {A}",
)


# More arithmetic

SUBTRACT = define_op(
    "-",
    operator.sub,
    partials=(lambda a, b: 1.0, lambda a, b: -1.0),
    display=("1", "-1"),
)
DIVIDE = define_op(
    "/",
    operator.truediv,
    partials=(lambda a, b: 1.0 / b, lambda a, b: -(a / b) / b),
    display=("1 / {B}", "-{A} / {B}²"),
)
negate = define_unary("neg", operator.neg, lambda x: -1.0)
identity = define_unary("identity", operator.pos, lambda x: 1.0)


# Activations. Three things are new:
#
# - where(condition, a, b) means `a if condition else b`. Derivatives use it because
#   `jit`, the compiler to machine code, traces them once for all inputs, so they cannot use `if`.
# - With `branches=True`, a derivative of 0 is stored as None, so `backward()` skips that operand.
# - `sympy_form` and `sympy_derivative` tell `formula` how to write an operation as algebra. Their
#   first parameter, `sp`, is the SymPy library. They play no part in computing gradients.

relu = define_unary(
    "relu",
    lambda x: 0.0 if x <= 0.0 else x,
    derivative=lambda x: where(x <= 0.0, 0.0, 1.0),
    branches=True,
    display="(1 if {a} > 0 else 0)",
    sympy_form=lambda sp, x: sp.Max(0, x, evaluate=False),
    sympy_derivative=lambda sp, x: _make_sympy_step(sp, x, 0),
)
LEAKY_RELU = define_op(
    "leaky_relu",
    lambda x, slope: where(x < 0, slope * x, x),
    partials=(
        # At x = 0 there is no derivative. Use the number between `slope` and 1 that is nearest 0.
        lambda x, slope: where(x < 0, slope, where(x == 0, clip(slope, 0, 1), 1.0)),
        lambda x, slope: minimum(x, 0),
    ),
    display=("(1 if {a} > 0 else {b})", "min({a}, 0)"),
    sympy_form=lambda sp, x, slope: (
        sp.Max(0, x, evaluate=False) + slope * sp.Min(0, x, evaluate=False)
    ),
    sympy_partials=(
        lambda sp, x, slope: _make_sympy_step(sp, x, slope),
        lambda sp, x, slope: sp.Min(0, x, evaluate=False),
    ),
)

# The textbook forms of the next entries overflow or lose precision in floating point: for example,
# 1 - tanh(20)² rounds to 0. stable.py computes the same functions accurately.

tanh = define_unary(
    "tanh",
    math.tanh,
    derivative=lambda x: stable.compute_tanh_derivative(x, logistic_derivative),  # 1 - tanh(x)²
    display="1 - tanh({a})²",
)
logistic = define_unary(
    "sigmoid",
    lambda x: stable.compute_sigmoid(x, exp, where),  # σ(x) = 1 / (1 + exp(-x))
    derivative=lambda x: logistic_derivative(x),
    display="sigmoid({a}) × (1 - sigmoid({a}))",
    sympy_form=lambda sp, x: 1 / (1 + sp.exp(-x)),
)
logistic_derivative = define_unary(
    "bell",  # after the shape of its curve
    lambda x: stable.compute_sigmoid_derivative(x, exp),  # σ(x)·(1 - σ(x))
    derivative=lambda x: -tanh(x / 2) * logistic_derivative(x),
    sympy_form=lambda sp, x: sp.exp(-x) * (1 / (1 + sp.exp(-x))) ** 2,
)
SCALED_SIGMOID = define_op(
    "steep_sigmoid",
    lambda x, alpha: logistic(alpha * x),
    partials=(
        lambda x, alpha: alpha * logistic_derivative(alpha * x),
        lambda x, alpha: x * logistic_derivative(alpha * x),
    ),
)
softplus = define_unary(
    "softplus",
    lambda x: stable.compute_softplus(x, relu, exp, log1p),  # log(1 + exp(x))
    derivative=lambda x: logistic(x),
    display="sigmoid({a})",
    sympy_form=lambda sp, x: sp.log(1 + sp.exp(x)),
)


# Powers and logarithms. As in log, adding 0 makes the derivative +inf at both 0.0 and -0.0.


def _compute_power_rule(a: Scalar, b: Scalar) -> Scalar:
    """Return the derivative of a**b with respect to `a`. It is 0 if `b` is 0, even if `a` is 0."""
    if type(b) is float:
        return b * a ** (b - 1.0) if b else 0.0
    return stable.compute_power_base_partial(a, b, where, absolute)


POWER = define_op(
    "**",
    math.pow,
    partials=(
        _compute_power_rule,
        lambda a, b: stable.compute_power_exponent_partial(a, b, log, where),
    ),
    display=("{b} × {A} ** ({b} - 1)", "{A} ** {B} × log({a})"),
    sympy_form=lambda sp, a, b: _make_sympy_power(a, b),
    sympy_partials=(
        lambda sp, a, b: b * _make_sympy_power(a, b - 1),
        lambda sp, a, b: _make_sympy_power(a, b) * sp.log(a),
    ),
)
sqrt = define_unary(
    "sqrt",
    math.sqrt,
    derivative=lambda x: 0.5 / (sqrt(x) + 0.0),
    display="1 / (2 × sqrt({a}))",
)
expm1 = define_unary(
    "expm1",
    math.expm1,
    derivative=lambda x: exp(x),  # for a float x, this returns a float and creates no node
    display="exp({a})",
    sympy_form=lambda sp, x: sp.exp(x) - 1,
)
log1p = define_unary(
    "log1p",
    math.log1p,
    derivative=lambda x: 1 / (1 + x),
    display="1 / (1 + {A})",
    sympy_form=lambda sp, x: sp.log(1 + x),
)
log2 = define_unary(
    "log2",
    math.log2,
    derivative=lambda x: 1 / math.log(2) / (x + 0),
    display="1 / ({a} × log(2))",
    sympy_form=lambda sp, x: sp.log(x, 2),
)
log10 = define_unary(
    "log10",
    math.log10,
    derivative=lambda x: 1 / math.log(10) / (x + 0),
    display="1 / ({a} × log(10))",
    sympy_form=lambda sp, x: sp.log(x, 10),
)
erf = define_unary(
    "erf",
    math.erf,
    derivative=lambda x: 2 / math.sqrt(math.pi) * exp(-x * x),
    display="2 / sqrt(π) × exp(-{A}²)",
)


# Trigonometric and hyperbolic functions

sin = define_unary("sin", math.sin, lambda x: cos(x), display="cos({a})")
cos = define_unary("cos", math.cos, lambda x: -sin(x), display="-sin({a})")
tan = define_unary("tan", math.tan, lambda x: 1 + tan(x) ** 2, display="1 + tan({a})²")
sinh = define_unary("sinh", math.sinh, lambda x: cosh(x), display="cosh({a})")
cosh = define_unary("cosh", math.cosh, lambda x: sinh(x), display="sinh({a})")
atan = define_unary("atan", math.atan, lambda x: 1 / (1 + x * x), display="1 / (1 + {A}²)")
asin = define_unary(
    "asin",
    math.asin,
    derivative=lambda x: 1 / sqrt(one_minus_square(x)),
    display="1 / sqrt(1 - {A}²)",
)
acos = define_unary(
    "acos",
    math.acos,
    derivative=lambda x: -1 / sqrt(one_minus_square(x)),
    display="-1 / sqrt(1 - {A}²)",
)
one_minus_square = define_unary(
    "one_minus_square",
    stable.compute_one_minus_square,
    derivative=lambda x: -2 * x,
    sympy_form=lambda sp, x: 1 - x**2,
)
ATAN2 = define_op(
    "atan2",
    math.atan2,
    partials=(
        lambda y, x: stable.divide_by_squared_norm(x, y, hypot),
        lambda y, x: -stable.divide_by_squared_norm(y, x, hypot),
    ),
    display=("{B} / ({A}² + {B}²)", "-{A} / ({A}² + {B}²)"),
)
HYPOT = define_op(
    "hypot",
    math.hypot,
    partials=(
        lambda x, y: DIRECTION_COSINE(x, hypot(x, y)),
        lambda x, y: DIRECTION_COSINE(y, hypot(x, y)),
    ),
    display=("{A} / hypot({a}, {b})", "{B} / hypot({a}, {b})"),
    sympy_form=lambda sp, x, y: sp.sqrt(x**2 + y**2),
)
# A vector's component x divided by its norm. At the origin the direction is undefined: the result
# is 0, and its derivatives are not finite.
DIRECTION_COSINE = define_op(
    "along",
    lambda x, norm: x / where(norm == 0, 1.0, norm),
    partials=(lambda x, norm: 1 / norm, lambda x, norm: -DIRECTION_COSINE(x, norm) / norm),
    sympy_form=lambda sp, x, norm: x / norm,
)


# Piecewise functions. `evaluate=False` skips SymPy's slow simplification of Max and Min.

absolute = define_unary(
    "abs",
    abs,
    derivative=lambda x: where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0 * x)),  # 0 * x keeps a nan
    display="sign({a})",
)
MAXIMUM = define_op(
    "maximum",
    lambda a, b: where(a > b, a, where(a <= b, b, math.nan)),
    partials=(lambda a, b: _compute_step(a, b), lambda a, b: _compute_step(b, a)),
    branches=True,
    sympy_form=lambda sp, *xs: sp.Max(*xs, evaluate=False),
)
MINIMUM = define_op(
    "minimum",
    lambda a, b: where(a < b, a, where(a >= b, b, math.nan)),
    partials=(lambda a, b: _compute_step(b, a), lambda a, b: _compute_step(a, b)),
    branches=True,
    sympy_form=lambda sp, *xs: sp.Min(*xs, evaluate=False),
)
WHERE = define_op(
    "where",
    lambda condition, a, b: a if condition else b,
    partials=(
        lambda condition, a, b: 0.0,
        lambda condition, a, b: where(condition, 1.0, 0.0),
        lambda condition, a, b: where(condition, 0.0, 1.0),
    ),
    branches=True,
)


def _compute_step(a: Scalar, b: Scalar) -> Scalar:
    """Return 1 if `a` is greater than `b`, 0 if it is less, and otherwise 0.5."""
    return where(a > b, 1.0, where(a < b, 0.0, 0.5))


def _make_sympy_step(sp: Any, x: Any, left_value: Any) -> Any:
    """Return the SymPy expression that is 1 for a positive `x`, and otherwise `left_value`."""
    return sp.Piecewise((1, sp.Gt(x, 0, evaluate=False)), (left_value, True), evaluate=False)


def _make_sympy_power(a: Any, b: Any) -> Any:
    """Return the SymPy expression for `a` to the power `b`.

    If both are rational, use floating point, because the cost of an exact power is unbounded.
    """
    return a.evalf() ** b if a.is_Rational and b.is_Rational else a**b


# The / and ** operators of `Value`. A reflected operator has a constant on the left, as in 1 / x.
apply_divide, apply_reflected_divide = make_operator_functions(DIVIDE)
apply_power, apply_reflected_power = make_operator_functions(POWER)


# The public functions of more than one argument


def where(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """Return `a` if `condition` is true, and otherwise `b`. Unlike `if`, this creates a node.

    >>> where(2 > 1, 10, 20)
    10.0
    """
    # Most calls come from rules that run on floats, and those need no node.
    if (type(condition) is bool or type(condition) is float) and type(a) is type(b) is float:
        return a if condition else b
    return WHERE(as_condition(condition), a, b)


def sigmoid(x: Scalar, alpha: Scalar = 1) -> Scalar:
    """Return the logistic function of `x` with steepness `alpha`: 1 / (1 + exp(-alpha·x)).

    >>> sigmoid(0)
    0.5
    """
    if is_real(alpha) and alpha == 1:
        return logistic(x)
    return SCALED_SIGMOID(x, alpha)


def leaky_relu(x: Scalar, slope: Scalar = 0.01) -> Scalar:
    """Return `x` if it is positive, and otherwise `slope * x`.

    >>> leaky_relu(-2, slope=0.25)
    -0.5
    """
    return LEAKY_RELU(x, slope)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    """Return the polar angle of the point (`x`, `y`), in radians from -π to π.

    >>> atan2(0, -1) == math.pi
    True
    """
    return ATAN2(y, x)


def hypot(x: Scalar, y: Scalar) -> Scalar:
    """Return the Euclidean distance of the point (`x`, `y`) from the origin.

    >>> hypot(3, 4)
    5.0
    """
    return HYPOT(x, y)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    """Return the larger of `a` and `b`, or nan if either is nan. A tie splits the gradient.

    >>> maximum(2, 3)
    3.0
    """
    return MAXIMUM(a, b)


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """Return the smaller of `a` and `b`, or nan if either is nan. A tie splits the gradient.

    >>> minimum(2, 3)
    2.0
    """
    return MINIMUM(a, b)


def clip(x: Scalar, low: Scalar | None, high: Scalar | None) -> Scalar:
    """Return `x` clamped to the interval from `low` to `high`. A bound of None is not applied.

    >>> clip(5, 0, 1)
    1.0
    """
    if low is not None:
        x = maximum(x, low)
    if high is not None:
        x = minimum(x, high)
    return x


def primitive(name: str, f: Rule, *partials: Rule) -> Op:
    """Return a user-defined operation called `name` that computes `f`.

    `partials` holds the partial derivative of `f` with respect to each of its arguments.

    >>> from autograd_core import Value
    >>> cube = primitive("cube", lambda x: x * x * x, lambda x: 3 * x * x)
    >>> cube(Value(2)).local_grads
    (12.0,)

    To write `x.cube()`, make it a method with `Value.cube = cube`.
    """
    has_name = isinstance(name, str) and name != ""
    has_rules = len(partials) > 0 and all(map(callable, (f, *partials)))
    if not (has_name and has_rules):
        raise TypeError(
            "primitive takes a name, a function f, and a derivative function for each argument "
            f"of f: got name={name!r:.60}, f={f!r:.60} and partials={partials!r:.60}"
        )
    return Op(name, f, partials)
