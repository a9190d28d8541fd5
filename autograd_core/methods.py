"""`ValueMethods`, the base class that defines the methods of `Value` except + - * and `backward`.

Most methods call modules that import `Value`, so importing those modules at load time would be
circular. The package calls `import_dependencies` after `Value` is defined.
"""

import operator
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, cast

from .floats import OBJECT_ARRAY_HINT
from .inputs import MaskedArithmeticGuard, is_real
from .terminal import escape_for_stdout

if TYPE_CHECKING:
    from . import equality, ops, special, value
    from .numpy_compat import object_loops
    from .value import Scalar, Value

# If `__reduce__` returns a string, `copy` returns the object itself, and `pickle` raises an error
# that quotes the string.
REDUCE_TO_SELF = "a Value that is being differentiated or traced"


def import_dependencies() -> None:
    """Import the modules that depend on `Value` as globals.

    An import statement inside each method would take longer than the operation itself.
    """
    global Scalar, Value, equality, object_loops, ops, special, value
    from . import equality, ops, special, value
    from .numpy_compat import object_loops
    from .value import Scalar, Value


def _make_comparison(predicate: Callable[[float, float], bool]) -> Callable[[Any, Scalar], bool]:
    """Return a method that applies `predicate` to the numbers of its two operands."""

    def compare_numbers(self: Value, other: Scalar) -> bool:
        if isinstance(other, Value):
            a, b = self._number, other._number
        elif is_real(other):
            a, b = self._number, float(other)
        else:
            return NotImplemented
        if a != a or b != b:  # either is nan
            object_loops.reject_nan_in_object_loop()
        return predicate(a, b)

    return compare_numbers


def _make_numpy_method(name: str) -> Callable[..., Any]:
    """Return a method that calls the NumPy function `name`."""
    return lambda *operands: getattr(import_module("numpy"), name)(*operands)


def _reject_micrograd_assignment(node: Value, _: object) -> NoReturn:
    raise AttributeError(
        "_prev, _op and _backward of a Value cannot be set: define the operation with "
        'primitive, as in Value.cube = primitive("cube", lambda x: x**3, lambda x: 3 * x**2)'
    )


def _reject_backward_access(node: Value) -> NoReturn:
    raise AttributeError(
        "a Value has no _backward function, only .local_grads: call .backward(), step through "
        "the backward pass with explain(y), or define an operation with primitive"
    )


class ValueMethods:
    """The methods of `Value` that the autodiff engine in value.py does not depend on.

    >>> x = Value(4)
    >>> (1 / x.sqrt()).data, x > 3
    (0.5, True)
    """

    __slots__ = ()

    # The graph

    @property
    def inputs(self: Value) -> tuple[Value, ...]:
        """The operands that are `Value`s, in order."""
        return tuple(operand for operand in self.operands() if isinstance(operand, Value))

    @property
    def local_grads(self: Value) -> tuple[float, ...]:
        """The derivative with respect to each of `inputs`, as computed at node creation."""
        return tuple(
            0.0 if local_grad is None else local_grad
            for operand, local_grad in self.edges()
            if isinstance(operand, Value)
        )

    def zero_grad(self: Value) -> None:
        """Set `.grad` to 0 in this node and in every node that it depends on."""
        self.grad = 0.0
        for node in value.topological_order([self]):
            for operand in node.inputs:
                operand.grad = 0.0

    def detach(self: Value) -> Value:
        """Return a new leaf with the same number and label. No gradient flows through it."""
        return Value(self._number, self.label)

    # Arithmetic operators

    def __truediv__(self: Value, other: Scalar) -> Value:
        return ops.apply_divide(self, other)

    def __rtruediv__(self: Value, other: float) -> Value:
        return ops.apply_reflected_divide(self, other)

    def __pow__(self: Value, other: Scalar) -> Value:
        return ops.apply_power(self, other)

    def __rpow__(self: Value, other: float) -> Value:
        return ops.apply_reflected_power(self, other)

    def __mod__(self: Value, other: Scalar) -> Value:
        return special.apply_modulo(self, other)

    def __rmod__(self: Value, other: float) -> Value:
        return special.apply_reflected_modulo(self, other)

    def __floordiv__(self: Value, other: Scalar) -> Value:
        return special.apply_floor_divide(self, other)

    def __rfloordiv__(self: Value, other: float) -> Value:
        return special.apply_reflected_floor_divide(self, other)

    def __divmod__(self: Value, other: Scalar) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self: Value, other: float) -> tuple[Value, Value]:
        return other // self, other % self

    def __neg__(self: Value) -> Value:
        return ops.negate(self)

    def __pos__(self: Value) -> Value:
        return ops.identity(self)

    def __abs__(self: Value) -> Value:
        return ops.absolute(self)

    def __xor__(self, other: object) -> Any:
        raise TypeError("^ is not the power operator in Python: write x ** 2, not x ^ 2")

    __rxor__ = __xor__

    # The functions of ops.py

    def exp(self: Value) -> Value:
        """Return e to the power of `self`."""
        return ops.exp(self)

    def expm1(self: Value) -> Value:
        """Return exp(self) - 1, without loss of precision near 0."""
        return ops.expm1(self)

    def log(self: Value) -> Value:
        """Return the natural logarithm of `self`."""
        return ops.log(self)

    def log1p(self: Value) -> Value:
        """Return log(1 + self), without loss of precision near 0."""
        return ops.log1p(self)

    def log2(self: Value) -> Value:
        """Return the base-2 logarithm of `self`."""
        return ops.log2(self)

    def log10(self: Value) -> Value:
        """Return the base-10 logarithm of `self`."""
        return ops.log10(self)

    def sqrt(self: Value) -> Value:
        """Return the square root of `self`."""
        return ops.sqrt(self)

    def sin(self: Value) -> Value:
        """Return the sine of `self`, an angle in radians."""
        return ops.sin(self)

    def cos(self: Value) -> Value:
        """Return the cosine of `self`, an angle in radians."""
        return ops.cos(self)

    def tan(self: Value) -> Value:
        """Return the tangent of `self`, an angle in radians."""
        return ops.tan(self)

    def asin(self: Value) -> Value:
        """Return the inverse sine of `self`, in radians."""
        return ops.asin(self)

    def acos(self: Value) -> Value:
        """Return the inverse cosine of `self`, in radians."""
        return ops.acos(self)

    def atan(self: Value) -> Value:
        """Return the inverse tangent of `self`, in radians."""
        return ops.atan(self)

    def sinh(self: Value) -> Value:
        """Return the hyperbolic sine of `self`."""
        return ops.sinh(self)

    def cosh(self: Value) -> Value:
        """Return the hyperbolic cosine of `self`."""
        return ops.cosh(self)

    def tanh(self: Value) -> Value:
        """Return the hyperbolic tangent of `self`."""
        return ops.tanh(self)

    def erf(self: Value) -> Value:
        """Return the error function of `self`."""
        return ops.erf(self)

    def relu(self: Value) -> Value:
        """Return `self` if it is positive, and otherwise 0."""
        return ops.relu(self)

    def softplus(self: Value) -> Value:
        """Return log(1 + exp(self)), without overflow."""
        return ops.softplus(self)

    def sigmoid(self: Value, alpha: Scalar = 1) -> Value:
        """Return 1 / (1 + exp(-`alpha`·self)), without overflow."""
        return cast(Value, ops.sigmoid(self, alpha))

    def leaky_relu(self: Value, slope: Scalar = 0.01) -> Value:
        """Return `self` if it is positive, and otherwise its product with `slope`."""
        return ops.LEAKY_RELU(self, slope)

    # The functions of special.py

    def asinh(self: Value) -> Value:
        """Return the inverse hyperbolic sine of `self`."""
        return special.asinh(self)

    def acosh(self: Value) -> Value:
        """Return the inverse hyperbolic cosine of `self`."""
        return special.acosh(self)

    def atanh(self: Value) -> Value:
        """Return the inverse hyperbolic tangent of `self`."""
        return special.atanh(self)

    def erfc(self: Value) -> Value:
        """Return 1 - erf(self), without cancellation where erf(self) is near 1."""
        return special.erfc(self)

    def lgamma(self: Value) -> Value:
        """Return log |Γ(self)|, where Γ is the gamma function."""
        return special.lgamma(self)

    def digamma(self: Value) -> Value:
        """Return the derivative of `lgamma` at `self`."""
        return special.digamma(self)

    def log_ndtr(self: Value) -> Value:
        """Return the logarithm of the standard normal CDF at `self`."""
        return special.log_ndtr(self)

    def floor(self: Value) -> Value:
        """Return the largest integer that is less than or equal to `self`."""
        return special.floor(self)

    def ceil(self: Value) -> Value:
        """Return the smallest integer that is greater than or equal to `self`."""
        return special.ceil(self)

    def sign(self: Value) -> Value:
        """Return -1, 0 or 1, according to the sign of `self`."""
        return special.sign(self)

    def round(self: Value, ndigits: int | None = None) -> Value:
        """Return `self` rounded to `ndigits` decimal digits, with ties to even."""
        return cast(Value, special.round(self, ndigits))

    def __trunc__(self: Value) -> Value:
        return cast(Value, special.trunc(self))

    __floor__ = floor
    __ceil__ = ceil
    __round__ = round

    # Comparisons

    __lt__ = _make_comparison(operator.lt)
    __le__ = _make_comparison(operator.le)
    __gt__ = _make_comparison(operator.gt)
    __ge__ = _make_comparison(operator.ge)

    def __eq__(self: Value, other: object) -> bool:
        """Return whether `self` equals `other`.

        A constant is compared numerically. A `Value` is compared as equality.py describes.
        """
        if isinstance(other, Value):
            # Numbers are compared first, because NumPy detects a nan by `x != x`.
            return self._number == other._number and (
                self is other
                or equality.uses_numeric_equality(self, other)
                or object_loops.is_called_by_library()
            )
        return self._number == float(other) if is_real(other) else NotImplemented

    def __ne__(self, other: object) -> bool:
        is_equal = self.__eq__(other)
        # Unlike `not`, `^ True` negates a traced comparison without branching on it.
        return is_equal if is_equal is NotImplemented else is_equal ^ True

    __hash__ = object.__hash__  # defining __eq__ would otherwise make the class unhashable

    # Conversions

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __float__(self) -> NoReturn:
        raise TypeError(
            "float(v), math.sin(v) and storing v in a float array would drop the gradient of the "
            "Value v: use this package's functions, such as autograd_core.sin(v), or get the "
            "number with v.data or autograd_core.data(x). "
            f"For an array that can hold a Value, {OBJECT_ARRAY_HINT}"
        )

    def __int__(self) -> int:
        raise TypeError(
            "a Value v cannot be converted to an int: "
            "use int(v.data), autograd_core.floor(v), or take(table, v)"
        )

    def __format__(self: Value, format_spec: str) -> str:
        return format(self._number, format_spec) if format_spec else str(self)

    def __repr__(self: Value) -> str:
        label = f", label={escape_for_stdout(repr(self.label))}" if self.label else ""
        return f"Value(data={self._number}, grad={self.grad}{label})"

    def __reduce__(self: Value) -> tuple[Any, ...] | str:
        """Return the state of a leaf for `copy` and `pickle`. Raise TypeError for a non-leaf.

        Return `REDUCE_TO_SELF` for a node that is being differentiated by a transform.
        """
        if equality.is_float_substitute(self):  # a copy would be a new leaf, and lose the gradient
            return REDUCE_TO_SELF
        if self.op:
            raise TypeError(
                f"cannot copy or pickle {self!r}, which is not a leaf: use its .detach()"
            )
        slot_state = {} if self.grad is value.UNSET_GRAD else {"grad": self.grad}
        instance_state = getattr(self, "__dict__", None)  # a subclass may have one
        return type(self), (self._number, self.label), (instance_state, slot_state)

    # NumPy's protocols. Their implementation is imported on first use, because it needs NumPy.

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **options: Any) -> Any:
        from .numpy_compat.protocols import apply_ufunc

        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, f: Any, types: object, args: Any, options: dict[str, Any]) -> Any:
        from .numpy_compat.protocols import apply_function

        return apply_function(f, args, options)

    _data = MaskedArithmeticGuard()

    # On an object array that is not a `Vector`, np.arcsin(x) calls each element's .arcsin().
    arcsin = _make_numpy_method("arcsin")
    arccos = _make_numpy_method("arccos")
    arctan = _make_numpy_method("arctan")
    arcsinh = _make_numpy_method("arcsinh")
    arccosh = _make_numpy_method("arccosh")
    arctanh = _make_numpy_method("arctanh")
    arctan2 = _make_numpy_method("arctan2")
    hypot = _make_numpy_method("hypot")
    fabs = _make_numpy_method("fabs")
    fmod = _make_numpy_method("fmod")
    rint = _make_numpy_method("rint")
    exp2 = _make_numpy_method("exp2")
    cbrt = _make_numpy_method("cbrt")
    deg2rad = _make_numpy_method("deg2rad")
    rad2deg = _make_numpy_method("rad2deg")
    radians = _make_numpy_method("radians")
    degrees = _make_numpy_method("degrees")
    conjugate = _make_numpy_method("conjugate")

    # micrograd's attributes. Reading `_prev` and `_op` works. Assignment raises, because
    # `backward()` would ignore a node that was built by setting them, and give a gradient of 0.

    _prev = property(lambda self: set(self.inputs), _reject_micrograd_assignment)
    _op = property(lambda self: self.op, _reject_micrograd_assignment)
    _backward = property(_reject_backward_access, _reject_micrograd_assignment)


# Stored pickles refer to these two methods as functions of this module.
detach = ValueMethods.detach
zero_grad = ValueMethods.zero_grad
