"""Tracers: the nodes that represent builtin numbers and bools while a function is traced."""

import operator
import sys
from collections.abc import Callable
from contextvars import ContextVar
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from ...call_stack import get_package_name
from ...floats import EXACT_INTEGER_LIMIT
from ...operation import NaryValue, get_data
from ...value import Scalar, Value
from ..errors import is_internal_frame
from ..ir.tape import NonDifferentiableValue

# The `TraceContext` of the current thread, or None. context.py imports this module, so the type
# cannot be named here.
ACTIVE_TRACE_CONTEXT: ContextVar[Any] = ContextVar("trace_context", default=None)
get_trace_context = ACTIVE_TRACE_CONTEXT.get


# The ints that bools and ~ produce: ~True is -2, and ~False is -1.
_BOOL_LIKE_INTS = range(-2, 2)


class Tracer(NonDifferentiableValue):
    """A node that represents a builtin number whose value may differ on each call."""

    __slots__ = ()
    __init__ = Value.__init__  # the original, even while patches.py has replaced that of `Value`

    def __hash__(self) -> int:
        # A hash by identity would never match the equal number that an eager call looks up.
        if get_trace_context() and not is_internal_frame(sys._getframe(1)):
            get_trace_context().reject(
                "uses a traced number as a key in a dict or a set", "use where(x == k, a, b)"
            )
        return id(self) >> 4  # the low bits of an address are 0

    def _reject_int_conversion(self, *_: object) -> NoReturn:
        if context := get_trace_context():
            context.record_failed_conversion()
        raise TypeError(
            "a traced number cannot be used as a count or an index: "
            "for table[i], write take(table, i)"
        )

    __int__ = __index__ = _reject_int_conversion

    def _check_exact_dividend(self, dividend: Any) -> None:
        """Raise `TypeError` if `dividend` may be an int with a magnitude of at least 2**53.

        Python's ints never round, and % or // would expose the rounding of the compiled floats.
        """
        context = get_trace_context()
        if context and context.has_integer_arguments and abs(dividend) >= EXACT_INTEGER_LIMIT:
            self._reject_int_conversion()

    def __mod__(self, other: Any) -> Any:
        self._check_exact_dividend(self)
        return super().__mod__(other)

    def __floordiv__(self, other: Any) -> Any:
        self._check_exact_dividend(self)
        return super().__floordiv__(other)

    def __rmod__(self, other: Any) -> Any:
        self._check_exact_dividend(other)
        return super().__rmod__(other)

    def __rfloordiv__(self, other: Any) -> Any:
        self._check_exact_dividend(other)
        return super().__rfloordiv__(other)


Number.register(Tracer)  # so that np.isscalar accepts a tracer


class NaryTracer(NaryValue, Tracer):
    """A tracer with the memory layout of `NaryValue`, so that such a node can be converted."""

    __slots__ = ()


class BoolTracer(Tracer):
    """A tracer for a bool. Its data is 1.0 if the condition holds, and 0.0 otherwise.

    Python's and NumPy's bools differ in arithmetic. True + True is 2 in Python, and True in NumPy.
    ~True is False in NumPy, and -2 in Python, which `where` reads as False but arithmetic does not.
    `may_be_numpy` and `is_negative` track these cases.
    """

    __slots__ = ("may_be_numpy", "is_negative")
    may_be_numpy: bool  # whether an eager call may have a NumPy bool
    is_negative: bool  # whether an eager call has -1 or -2, from ~ of a Python bool

    def __bool__(self) -> bool:
        if context := get_trace_context():
            context.record_branch(self)
        return bool(get_data(self))

    def __index__(self) -> int:  # type: ignore[override]
        return int(bool(self))

    def __float__(self) -> float:  # type: ignore[override]
        return float(bool(self))

    __int__ = __index__  # type: ignore[assignment]

    # Bitwise operators

    def __invert__(self) -> BoolTracer:
        is_negative = not (self.is_negative or self.may_be_numpy)
        return get_trace_context().select_condition(self, 0.0, 1.0, self.may_be_numpy, is_negative)

    def __and__(self, other: Any) -> Any:
        return self._apply_bitwise(operator.and_, other)

    def __or__(self, other: Any) -> Any:
        return self._apply_bitwise(operator.or_, other)

    def __xor__(self, other: Any) -> Any:
        return self._apply_bitwise(operator.xor, other)

    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def _apply_bitwise(self, bitwise_op: Callable[[Any, Any], Any], other: Any) -> Any:
        """Trace `bitwise_op(self, other)`, which is &, | or ^, and return a `BoolTracer`.

        The op is recorded as `if_true if self else if_false`. The truth value of a negative int is
        its lowest bit. Return NotImplemented unless `other` is a bool, a `BoolTracer` or an int
        from -2 to 1.
        """
        if_true: Scalar
        if_false: Scalar
        if isinstance(other, BoolTracer):
            is_other_numpy = other.may_be_numpy
            is_other_negative = other.is_negative
            if bitwise_op is operator.and_:
                if_true, if_false = other, 0.0
            elif bitwise_op is operator.or_:
                if_true, if_false = 1.0, other
            else:
                if_true, if_false = ~other, other
        elif isinstance(other, bool | np.bool) or (type(other) is int and other in _BOOL_LIKE_INTS):
            is_other_numpy = isinstance(other, np.bool)
            is_other_negative = int(other) < 0
            lowest_bit = int(other) & 1
            if_true = float(bitwise_op(1, lowest_bit))
            if_false = float(bitwise_op(0, lowest_bit))
        else:
            return NotImplemented
        may_be_numpy = self.may_be_numpy or is_other_numpy
        is_negative = bitwise_op(self.is_negative, is_other_negative)  # the sign bit
        return get_trace_context().select_condition(
            self, if_true, if_false, may_be_numpy, is_negative
        )

    # Arithmetic operators

    def __add__(self, other: Any) -> Any:
        context = get_trace_context()
        # NumPy's sum and mean count bools, and call + to do so.
        is_called_by_numpy = get_package_name(sys._getframe(1)) == "numpy"
        is_counting = is_called_by_numpy or context.ufunc_method in ("reduce", "accumulate")
        if self._may_use_numpy_logic(other) and not is_counting:
            context.fall_back("adds two bools, which NumPy evaluates as `or`: write 1 * a + b")
        return super().__add__(other)

    def __sub__(self, other: Any) -> Any:
        context = get_trace_context()
        if context.ufunc_method and self._may_use_numpy_logic(other):
            context.fall_back("subtracts bools, which np.diff evaluates as `xor`: write 1 * mask")
        return super().__sub__(other)

    def __mul__(self, other: Any) -> Any:
        if self._may_use_numpy_logic(other):
            return self & other
        return super().__mul__(other)

    __radd__ = __add__
    __rmul__ = __mul__

    def _may_use_numpy_logic(self, other: Any) -> bool:
        """Return whether eager arithmetic with `other` may be one of NumPy's logical operations."""
        if not isinstance(other, BoolTracer | bool | np.bool):
            return False
        is_other_numpy = isinstance(other, np.bool) or (
            isinstance(other, BoolTracer) and other.may_be_numpy
        )
        return is_other_numpy or self.may_be_numpy or bool(get_trace_context().ufunc_method)


def create_bool_tracer(value: float | np.bool, may_be_numpy: bool, is_negative: bool) -> BoolTracer:
    """Return a `BoolTracer` for `value`, with the attributes `may_be_numpy` and `is_negative`."""
    tracer = BoolTracer(float(value))
    tracer.may_be_numpy = may_be_numpy
    tracer.is_negative = is_negative
    return tracer


TRACER_TYPES = frozenset({Tracer, NaryTracer, BoolTracer})
