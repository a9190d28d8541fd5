"""The classes of the primitives, `Op` and `Reduction`, and the creation of their graph nodes.

The primitives are defined in ops.py, special.py and reductions.py.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from types import MethodType
from typing import Any, Protocol, cast, overload

from . import value
from .floats import SuppressFloatWarnings, get_ieee_result, warn_if_not_finite
from .inputs import as_float, is_array, is_real
from .value import UNSET_GRAD, Scalar, Value, creation_counter

# Computes an operation's result or one of its derivatives, from floats, `Value`s or a mix.
Rule = Callable[..., Scalar]

# Takes the `sympy` module and one SymPy expression per operand, and returns a SymPy expression.
# The module is a parameter so that the table does not import SymPy.
SympyForm = Callable[..., Any]

# Takes the operands as text and the index of one, and returns that partial derivative as text.
PartialFormatter = Callable[[Sequence[str], int], str]

# The built-in operations, by name.
PRIMITIVES: dict[str, Op] = {}
REDUCTIONS: dict[str, Reduction] = {}

# True while a rule that failed on floats is being evaluated on `Value`s.
_IS_RETRYING = ContextVar("is_retrying", default=False)


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Op:
    """An operation on a fixed number of operands.

    Attributes:
        name: The `.op` of the nodes that the operation creates.
        f: Computes the result from the operands.
        partials: For each operand, the partial derivative as a function of all the operands.
        branches: Whether a derivative of 0 marks a branch that was not taken. The node then stores
            None, which `backward()` skips. Multiplying by 0 would turn a later inf into nan.
        display: For each operand, the partial derivative as `explain` prints it. {a} is the first
            operand and {b} the last. {A} and {B} are the same, in parentheses if negative.
        sympy_form: The operation as `formula` writes it. The default is SymPy's counterpart of an
            `f` from `math` or `operator`. Any other `f` is expanded into the operations it calls.
        sympy_partials: The partial derivatives as `formula` writes them. Needed only where SymPy's
            own derivative of `sympy_form` is not the textbook's, or is not `partials` at a kink.
    """

    name: str
    f: Rule
    partials: tuple[Rule, ...]
    branches: bool = False
    display: tuple[str, ...] = ()
    sympy_form: SympyForm | None = None
    sympy_partials: tuple[SympyForm, ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        """Apply the operation to `arguments`.

        Return a float if all `arguments` are constants, a new node if any is a `Value`, and an
        array of elementwise results if any is an array.
        """
        if len(arguments) != len(self.partials):
            raise TypeError(
                f"{self.name} takes {len(self.partials)} arguments, got {len(arguments)}"
            )
        scalars: list[Scalar] = []
        for argument in arguments:
            if type(argument) is float or isinstance(argument, Value):
                scalars.append(argument)
            elif is_array(argument):
                return _apply_to_arrays(self, self, *arguments)
            else:
                scalars.append(as_float(argument))
        operands = tuple(scalars)
        numbers = [x._number if isinstance(x, Value) else x for x in operands]
        result = self.evaluate(self.f, numbers)
        if set(map(type, operands)) == {float}:
            return result
        zero_derivative = None if self.branches else 0.0
        with SuppressFloatWarnings():  # only the result emits a warning, not the derivatives
            local_grads = [
                None if type(x) is float else (self.evaluate(partial, numbers) or zero_derivative)
                for x, partial in zip(operands, self.partials, strict=True)
            ]
        return NaryValue(self, result, operands, tuple(local_grads))

    def evaluate(self, rule: Rule, numbers: Sequence[float]) -> float:
        """Return `rule(*numbers)`, or inf or nan if it raises or returns a complex number.

        `rule` is `f` or one of `partials`.
        """
        try:
            result = rule(*numbers)
            if not isinstance(result, complex):
                return as_float(result)
            failure: Exception = ValueError(f"{self.name} returned the complex number {result}")
        except (ArithmeticError, ValueError) as error:
            failure = error
        return self._compute_ieee_result(rule, numbers, failure)

    def _compute_ieee_result(
        self, rule: Rule, numbers: Sequence[float], failure: Exception
    ) -> float:
        """Return the IEEE 754 result of a `rule` that failed on `numbers`, or raise `failure`."""
        is_derivative = rule is not self.f
        is_builtin_f = not is_derivative and PRIMITIVES.get(self.name) is self
        if is_builtin_f and rule.__module__ in ("math", "_operator"):
            return warn_if_not_finite(get_ieee_result(self.name, *numbers), self.name, *numbers)
        if is_derivative and _IS_RETRYING.get():
            return math.nan  # the outer retry discards the derivatives of its nodes
        token = _IS_RETRYING.set(True)
        try:
            # A built-in operation warns below under its own name, not those of its suboperations.
            with SuppressFloatWarnings() if is_builtin_f else nullcontext():
                result = get_data(rule(*map(Value, numbers)))  # operators on Values never raise
        except Exception:  # the rule needs floats, because it calls `math` or SciPy
            raise failure from None
        finally:
            _IS_RETRYING.reset(token)
        return warn_if_not_finite(result, self.name, *numbers) if is_builtin_f else result

    def __get__(self, instance: object, owner: type | None = None) -> Rule:
        """Return this operation bound to `instance` if that is a `Value`, and otherwise unbound.

        After `Value.cube = cube`, `x.cube()` is therefore `cube(x)`.
        """
        return MethodType(self, instance) if isinstance(instance, Value) else self

    def __setstate__(self, field_values: Sequence[Any]) -> None:
        """Restore a pickled `Op` from `field_values`, using defaults for missing last fields."""
        Op.__init__(self, *field_values)

    @property
    def __name__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


@dataclass(frozen=True, eq=False, slots=True)
class Reduction:
    """An operation on a sequence of operands of any length.

    The attributes are those of `Op`, except that `partials` is one function that returns every
    partial derivative, and `display` is a function too.
    """

    name: str
    f: Callable[[Sequence[Scalar]], Scalar]
    partials: Callable[[Sequence[Scalar]], list[Scalar]]
    branches: bool = False
    display: PartialFormatter | None = None
    sympy_form: SympyForm | None = None


class NaryValue(Value):
    """A node with any number of operands, and a reference to the operation that created it."""

    __slots__ = ("operation", "_operands", "_local_grads", "neuron_name")

    neuron_name: str  # set only on the `dot` of a neuron, which diagrams then draw as one node

    def __init__(
        self,
        operation: Op | Reduction,
        result: float,
        operands: tuple[Scalar, ...],
        local_grads: tuple[float | None, ...],
    ) -> None:
        self._number = result
        self.grad = UNSET_GRAD
        self.label = ""
        self.op = operation.name
        self.creation_index = next(creation_counter)
        self.operation = operation
        self._operands = operands
        self._local_grads = local_grads

    def operands(self) -> tuple[Scalar, ...]:
        return self._operands

    def edges(self) -> Iterable[tuple[Scalar, float | None]]:
        return zip(self._operands, self._local_grads)  # noqa: B905 (strict= would slow each node)


# Access to nodes


def get_operation(node: Value) -> Op | Reduction:
    """Return the operation that created `node`, which must not be a leaf."""
    return node.operation if isinstance(node, NaryValue) else PRIMITIVES[node.op]


def get_operands(node: Value) -> tuple[Scalar, ...]:
    """Return the operands of `node`, omitting the None entries of unused operand slots."""
    if isinstance(node, NaryValue):
        return node.operands()
    a, b = node.operands()
    if a is None:
        return ()
    return (a,) if b is None else (a, b)


def get_data(x: Scalar) -> float:
    """Return the float in the node `x`, or `x` if it is a constant.

    Unlike `.data`, this access is never traced.
    """
    return x._number if isinstance(x, Value) else x


def gather_data(nodes: Iterable[Value]) -> list[float]:
    """Return a list of the floats stored in `nodes`."""
    return [node._number for node in nodes]


def scatter_data(nodes: Iterable[Value], numbers: Iterable[float]) -> None:
    """Assign `numbers` to `nodes` without validation. Each number must be a built-in float."""
    for node, number in zip(nodes, numbers, strict=True):
        node._number = number


# Table entries


def define_op(
    name: str,
    f: Rule,
    partials: tuple[Rule, ...],
    *,
    branches: bool = False,
    display: tuple[str, ...] = (),
    sympy_form: SympyForm | None = None,
    sympy_partials: tuple[SympyForm, ...] = (),
) -> Op:
    """Create an `Op` from the arguments, register it as `PRIMITIVES[name]`, and return it."""
    PRIMITIVES[name] = Op(name, f, partials, branches, display, sympy_form, sympy_partials)
    return PRIMITIVES[name]


def define_unary(
    name: str,
    f: Rule,
    derivative: Rule,
    *,
    branches: bool = False,
    display: str = "",
    sympy_form: SympyForm | None = None,
    sympy_derivative: SympyForm | None = None,
) -> UnaryFunction:
    """Register a unary `Op` as `PRIMITIVES[name]`, and return a function that applies it.

    `f` computes the result, and `derivative` is the derivative of `f`. See `Op` for the options.
    """
    op = define_op(
        name,
        f,
        (derivative,),
        branches=branches,
        display=(display,) if display else (),
        sympy_form=sympy_form,
        sympy_partials=(sympy_derivative,) if sympy_derivative else (),
    )
    return _make_unary_function(op)


def define_reduction(
    name: str,
    f: Callable[[Sequence[Scalar]], Scalar],
    partials: Callable[[Sequence[Scalar]], list[Scalar]],
    *,
    branches: bool = False,
    display: PartialFormatter | None = None,
    sympy_form: SympyForm,
) -> Reduction:
    """Create a `Reduction` from the arguments, register it as `REDUCTIONS[name]`, and return it."""
    REDUCTIONS[name] = Reduction(name, f, partials, branches, display, sympy_form)
    return REDUCTIONS[name]


# Fast paths for one and two operands. They compute what `Op.__call__` does, and fall back to it if
# a rule raises. They look up `value.make_node` on each call, because tracing patches it.


class UnaryFunction(Protocol):
    """An elementwise function that returns a float, a `Value` or an array, matching its input."""

    @overload
    def __call__(self, x: Value) -> Value: ...
    @overload
    def __call__(self, x: float) -> float: ...
    @overload
    def __call__(self, x: Collection[Any]) -> Any: ...


def _make_unary_function(op: Op) -> UnaryFunction:
    """Return a function that applies `op`, which has one operand."""
    name = op.name
    f, derivative = cast(tuple[Callable[[float], float], ...], (op.f, *op.partials))
    zero_derivative = None if op.branches else 0.0

    def apply_unary(x: Scalar) -> Scalar:
        try:
            if type(x) is float:
                return f(x)
            if isinstance(x, Value):
                a = x._number
                return value.make_node(name, f(a), x, derivative(a) or zero_derivative, None, None)
        except ArithmeticError, ValueError:
            pass
        return _apply_to_arrays(op, apply_unary, x) if is_array(x) else op(x)

    # pickle finds a function by its module and name. The entry's module defines `derivative`.
    apply_unary.__name__ = apply_unary.__qualname__ = name
    apply_unary.__module__ = derivative.__module__
    apply_unary.__doc__ = f"Return {name}(x) for a number, a `Value`, or each element of an array."
    return cast(UnaryFunction, apply_unary)


def make_operator_functions(
    op: Op,
) -> tuple[Callable[[Value, Scalar], Value], Callable[[Value, float], Value]]:
    """Return the forward and the reflected operator function of the binary operation `op`.

    Both take `(node, other)`, and compute `op(node, other)` and `op(other, node)` respectively.
    Like Python's operator methods, they return NotImplemented for an unsupported `other`.
    """
    name = op.name
    f, partial_a, partial_b = cast(
        tuple[Callable[[float, float], float], ...], (op.f, *op.partials)
    )
    zero_derivative = None if op.branches else 0.0

    def apply_operator(node: Value, other: Any) -> Value:
        other_type = type(other)
        try:
            if other_type is float or other_type is int:
                a, b = node._number, other * 1.0  # faster than float(other)
                result = f(a, b)
                da = partial_a(a, b) or zero_derivative
                return value.make_node(name, result, node, da, b, None)
            if other_type is Value or isinstance(other, Value):
                a, b = node._number, other._number
                result = f(a, b)
                da = partial_a(a, b) or zero_derivative
                db = partial_b(a, b) or zero_derivative
                return value.make_node(name, result, node, da, other, db)
        except ArithmeticError, ValueError:
            return op(node, other)
        return apply_operator(node, float(other)) if is_real(other) else NotImplemented

    def apply_reflected_operator(node: Value, other: float) -> Value:
        if not (type(other) is float or type(other) is int or is_real(other)):  # saves a call
            return NotImplemented
        try:
            a, b = float(other), node._number
            result = f(a, b)
            db = partial_b(a, b) or zero_derivative
            return value.make_node(name, result, a, None, node, db)
        except ArithmeticError, ValueError:
            return op(other, node)

    return apply_operator, apply_reflected_operator


def _apply_to_arrays(op: Op, scalar_function: Rule, *arguments: Any) -> Any:
    """Return `op` applied elementwise to the broadcast `arguments`.

    If `op` cannot be vectorized on `arguments`, call `scalar_function` on each element.
    """
    from .vectors import map_elements, try_vectorized  # imported on first use, as it needs NumPy

    if PRIMITIVES.get(op.name) is op:
        result = try_vectorized(op.name, op.f, arguments)
        if result is not None:
            return result
    return map_elements(scalar_function, *arguments)
