"""`formula`: a graph, or its derivative, as a SymPy expression.

Each operation's table entry defines its SymPy form, and SymPy differentiates that form. The local
derivatives are then combined by the chain rule: multiply along each path, and sum over the paths.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

try:
    import sympy as sp
except ImportError as error:
    raise ImportError("formula needs SymPy: pip install sympy") from error

from ...autodiff.chain_rule import apply_rule
from ...floats import SuppressFloatWarnings
from ...operation import (
    PRIMITIVES,
    NaryValue,
    Op,
    Reduction,
    Rule,
    get_data,
    get_operands,
    get_operation,
)
from ...ops import MAXIMUM, MINIMUM, WHERE
from ...reductions import MAX, MIN
from ...value import Scalar, Value, topological_order
from ..model.graph import NamedGraph, Names, require_value, resolve_names
from ..model.paths import escape_tex

Expression = Any  # SymPy has no type annotations

MAX_SYMBOL_COUNT = 1000  # with a shared subexpression counted once per use
MAX_NESTING_DEPTH = 40  # of operations other than + and -

_HYPERBOLIC_FUNCTIONS = sp.sinh, sp.cosh, sp.tanh

# A constant is written exactly if it is one of these factors times a fraction whose denominator is
# at most `_MAX_EXACT_DENOMINATOR`.
_EXACT_FACTORS = sp.S.One, sp.pi, sp.E, sp.sqrt(2), sp.sqrt(2 * sp.pi)
_MAX_EXACT_DENOMINATOR = 12
_MAX_EXACT_MAGNITUDE = 1e6
_EXACT_RELATIVE_TOLERANCE = 3e-16  # about one rounding error


def formula(y: Value, wrt: Value | None = None, names: Names = None) -> Expression:
    """Return `y`, or its derivative with respect to `wrt`, as a SymPy expression.

    Each leaf is a symbol, named from `names` as in `draw`. Raise ValueError if the expression would
    exceed `MAX_SYMBOL_COUNT` or `MAX_NESTING_DEPTH`, or if `y` depends on the result of a compiled
    function.

    >>> a, b = Value(2), Value(-3)
    >>> formula(a * b + a.tanh(), wrt=a)
    b - tanh(a)**2 + 1
    """
    require_value(y, "y")
    if wrt is not None:
        require_value(wrt, "wrt")
    _validate_graph(y)
    builder = SympyBuilder(NamedGraph([y], resolve_names(names)).get_display_name)
    with SuppressFloatWarnings():
        expression = builder.build_expression(y)
        if wrt is not None:
            expression = builder.build_derivative(y, wrt)
        return builder.expand_placeholders(expression)


class SympyBuilder:
    """A converter from nodes to SymPy expressions, with one symbol per leaf."""

    def __init__(self, get_leaf_name: Callable[[Value], str]) -> None:
        self._get_leaf_name = get_leaf_name
        self._symbol_names: set[str] = set()
        self._expressions: dict[Value, Expression] = {}
        self._placeholders: dict[Expression, Expression] = {}  # by the subexpression replaced

    def build_expression(self, y: Scalar) -> Expression:
        """Return `y` as an expression, which may contain placeholders."""
        if not isinstance(y, Value):
            return _convert_constant(y)
        if y not in self._expressions:
            for node in topological_order([y]) or [y]:
                if node not in self._expressions:
                    build_node = self._build_operation if node.op else self._build_symbol
                    self._expressions[node] = build_node(node)
        return self._expressions[y]

    def build_derivative(self, y: Value, x: Value) -> Expression:
        """Return the derivative of `y` with respect to `x` as an expression, in forward mode."""
        tangents = {x: sp.S.One}
        for node in topological_order([y]):
            if node is x:
                continue
            terms = [
                self._build_partial(node, index) * tangents[operand]
                for index, operand in _get_used_operands(node)
                if operand in tangents
            ]
            if terms:
                tangents[node] = sp.Add(*terms)
        return tangents.get(y, sp.S.Zero)

    def expand_placeholders(self, expression: Expression) -> Expression:
        """Return `expression` with each placeholder replaced by its subexpression."""
        for subexpression, placeholder in reversed(self._placeholders.items()):
            with sp.evaluate(False):
                expression = expression.xreplace({placeholder: subexpression})
        return expression

    def _build_operands(self, node: Value) -> list[Expression]:
        """Return the operands of `node` as expressions.

        SymPy's time for tanh(tanh(…)) grows tenfold with each level, so an operand that already
        has two levels is replaced by a placeholder.
        """
        operands = [*map(self.build_expression, get_operands(node))]
        if getattr(sp, node.op, None) in _HYPERBOLIC_FUNCTIONS:
            inner_calls = operands[0].atoms(*_HYPERBOLIC_FUNCTIONS)
            if any(call.args[0].has(*_HYPERBOLIC_FUNCTIONS) for call in inner_calls):
                return [self._placeholders.setdefault(operands[0], sp.Dummy())]
        return operands

    def _build_symbol(self, leaf: Value) -> Expression:
        """Return a SymPy symbol for `leaf`, with a name that is unique among the leaves."""
        name = self._get_leaf_name(leaf)
        symbol_type = sp.Symbol if name.isidentifier() else TextSymbol
        while name in self._symbol_names:  # two leaves may have the same label
            name += "'"
        self._symbol_names.add(name)
        return symbol_type(name)

    def _build_operation(self, node: Value) -> Expression:
        """Return the expression of `node`, which is not a leaf."""
        op, operands = get_operation(node), get_operands(node)
        if op is WHERE:
            return self.build_expression(operands[_get_selected_index(operands)])
        arguments = self._build_operands(node)
        if op.name == "lgamma" and get_data(operands[0]) < 0:  # loggamma(x) is complex for x < 0
            return sp.log(abs(sp.gamma(*arguments)))
        if sympy_function := _get_sympy_function(op):
            return sympy_function(*arguments)
        return self._expand_rule(op.f, operands, fallback=sp.Function(op.name)(*arguments))

    def _build_partial(self, node: Value, index: int) -> Expression:
        """Return the partial derivative of `node` with respect to its operand `index`."""
        op, operands = get_operation(node), get_operands(node)
        if op is WHERE:
            return sp.S.One
        arguments = self._build_operands(node)
        sympy_function = _get_sympy_function(op)
        if sympy_function is None:
            assert isinstance(op, Op)
            fallback = sp.Function(op.name)(*arguments).fdiff(index + 1)
            return self._expand_rule(op.partials[index], operands, fallback)
        if op in (MAXIMUM, MAX, MINIMUM, MIN):
            # SymPy's own derivative would compare each operand with every other.
            margin = arguments[index] - sympy_function(*arguments[:index], *arguments[index + 1 :])
            return sp.Heaviside(margin if op in (MAXIMUM, MAX) else -margin)
        if isinstance(op, Op) and op.sympy_partials:
            return op.sympy_partials[index](sp, *arguments)
        return _differentiate_function(sympy_function, arguments, index)

    def _expand_rule(
        self, rule: Rule, operands: Sequence[Scalar], fallback: Expression
    ) -> Expression:
        """Return the expression of `rule` applied to `operands`.

        Return `fallback` if `rule` raises `TypeError`, as a rule that accepts only floats does.
        """
        try:
            return self.build_expression(apply_rule(rule, operands))
        except TypeError:
            return fallback


def _get_sympy_function(op: Op | Reduction) -> Callable[..., Expression] | None:
    """Return the function that applies `op` to expressions, or None if `op` must be expanded."""
    if op.sympy_form:
        return partial(op.sympy_form, sp)
    if PRIMITIVES.get(op.name) is not op:  # a user's primitive, even if it has a built-in's name
        return None
    if op.f.__module__ == "math":
        return getattr(sp, op.f.__name__, None)
    return op.f if op.f.__module__ in ("_operator", "builtins") else None


def _differentiate_function(
    function: Callable[..., Expression], arguments: Sequence[Expression], index: int
) -> Expression:
    """Return the partial derivative of `function` with respect to argument `index`.

    The derivative is evaluated at `arguments`. The derivative of a step function is replaced by 0.
    """
    variables = sp.symbols(f"x:{len(arguments)}", real=True, cls=sp.Dummy)
    derivative = function(*variables).diff(variables[index])
    step_derivatives = derivative.atoms(sp.Subs, sp.Derivative, sp.DiracDelta)
    replacements = dict.fromkeys(step_derivatives, sp.S.Zero)
    replacements.update(zip(variables, arguments, strict=True))
    return derivative.xreplace(replacements)


def _get_selected_index(operands: Sequence[Scalar]) -> int:
    """Return the index of the branch that a `where` node with `operands` selected: 1 or 2.

    The graph holds only the result of the comparison, so a formula cannot show both branches.
    """
    return 1 if get_data(operands[0]) else 2


def _get_used_operands(node: Value) -> list[tuple[int, Value]]:
    """Return the index and the node of each operand that appears in the formula of `node`."""
    operands = get_operands(node)
    indices = [_get_selected_index(operands)] if node.op == "where" else range(len(operands))
    return [(i, operand) for i in indices if isinstance(operand := operands[i], Value)]


def _convert_constant(x: float) -> Expression:
    """Return `x` in exact form, such as 2, 1/3, π/2 or e, or otherwise as a decimal."""
    if not math.isfinite(x):
        return sp.sympify(x)
    if abs(x) < _MAX_EXACT_MAGNITUDE:
        for factor in _EXACT_FACTORS:
            fraction = Fraction(x / float(factor)).limit_denominator(_MAX_EXACT_DENOMINATOR)
            if math.isclose(fraction * float(factor), x, rel_tol=_EXACT_RELATIVE_TOLERANCE):
                return sp.Rational(fraction) * factor
    return sp.Float(repr(x))


def _validate_graph(y: Value) -> None:
    """Raise ValueError if the formula of `y` exceeds a size limit, or contains a compiled call.

    The limits are `MAX_SYMBOL_COUNT` and `MAX_NESTING_DEPTH`. A formula repeats a subexpression for
    each use, so it can be exponentially larger than its graph.
    """
    queue = [(y, 0)]  # a node is queued once per use
    symbol_count = 1
    for node, depth in queue:
        if type(node) not in (Value, NaryValue) and node.op:
            raise ValueError(
                f"formula cannot expand the operations inside {node.op}: "
                "call the function without it"
            )
        symbol_count += len(get_operands(node))
        if symbol_count > MAX_SYMBOL_COUNT or depth > MAX_NESTING_DEPTH:
            raise ValueError(
                f"formula: y is too large to read, with over {MAX_SYMBOL_COUNT:,} symbols or "
                f"{MAX_NESTING_DEPTH} levels: pass an intermediate node, or use draw(y)"
            )
        operand_depth = depth if node.op in ("+", "-") else depth + 1
        queue += [(operand, operand_depth) for operand in node.inputs]


class TextSymbol(sp.Symbol):
    """A symbol whose name, such as `ws[0]` or `50% off`, must not be parsed as LaTeX."""

    def _latex(self, printer: object) -> str:
        return "{" + escape_tex(self.name) + "}"
