"""Tests of `formula`, which converts a graph or its derivative to a SymPy expression."""

import math

import numpy as np
import pytest
import sympy as sp

import autograd_core as ag
import nn
from autograd_core import Value, formula
from autograd_core.operation import PRIMITIVES, define_unary


@pytest.mark.parametrize(
    ("source", "expected_value", "expected_derivative"),
    [
        ("a * x + ag.tanh(x)**2", "a*x + tanh(x)**2", "a + 2*tanh(x)*(1 - tanh(x)**2)"),
        ("x**3 / 2 - 0.37 * x", "x**3/2 - 0.37*x", "3*x**2/2 - 0.37"),
        ("(a * x)**0.5", "sqrt(a*x)", "a/(2*sqrt(a*x))"),
        ("x**a", "x**a", "a*x**(a - 1)"),
        ("ag.sin(2 * math.pi * x)", "sin(2*pi*x)", "2*pi*cos(2*pi*x)"),
        ("ag.sigmoid(x)", "1/(1 + exp(-x))", "exp(-x)/(1 + exp(-x))**2"),
        ("ag.relu(x)", "Max(0, x)", "Piecewise((1, x > 0), (0, True))"),
        ("abs(x) + ag.floor(x)", "Abs(x) + floor(x)", "sign(x)"),
        ("ag.where(x > 0, x * x, a)", "x**2", "2*x"),
        ("ag.logsumexp([x, a])", "log(exp(x) + exp(a))", "exp(x)/(exp(x) + exp(a))"),
        ("ag.lgamma(x)", "loggamma(x)", "polygamma(0, x)"),
        ("a + 1", "a + 1", "0"),
        ("x", "x", "1"),
    ],
)
def test_formula_has_textbook_form(source, expected_value, expected_derivative):
    x, a = Value(0.7), Value(1.3)
    y = eval(source, {"ag": ag, "math": math, "x": x, "a": a})
    assert formula(y) == sp.sympify(expected_value)
    assert formula(y, wrt=x) == sp.sympify(expected_derivative)


COMPOSITE_FUNCTIONS = [
    lambda x, a, b: round(x * a, 1) * b,
    lambda *xs: ag.dot(xs[:1], xs[1:2], xs[2]),
    *(lambda *xs, f=f: f(xs) for f in (ag.total, ag.mean, ag.logsumexp)),
    *(lambda *xs, f=f: f(np.stack(xs)) for f in (np.max, np.min, np.linalg.norm)),
    lambda x, a, b: ag.gradients(ag.digamma(x * a).tanh(), [x], create_graph=True)[0],
    ag.primitive(
        "user_op",
        lambda x, a, b: x * ag.sin(a),
        lambda x, a, b: ag.sin(a),
        lambda x, a, b: x * ag.cos(a),
        lambda *_: 0,
    ),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "f", [*(op for op in PRIMITIVES.values() if op.name != "round_to"), *COMPOSITE_FUNCTIONS]
)
def test_formula_evaluates_to_engine_value_and_gradient(f):
    comparison_count = 0
    for point in ([0.3, 0.7, -1.5], [-0.6, 0.7, 2.0], [2.6, 0.7, 1.0]):
        xs = [Value(x, name) for x, name in zip(point, "abc", strict=True)]
        operand_count = len(getattr(f, "partials", xs))
        y = f(*xs[:operand_count])
        substitutions = dict(zip("abc", point, strict=True))
        expressions = [formula(y), *(formula(y, x) for x in xs)]
        expected_numbers = [y.data, *ag.gradients(y, xs)]
        for expression, expected in zip(expressions, expected_numbers, strict=True):
            if math.isfinite(y.data + expected):
                assert float(expression.subs(substitutions)) == pytest.approx(expected)
                comparison_count += 1
    assert comparison_count > 0


def test_formula_uses_sympy_form_of_new_table_entry():
    cube = define_unary(
        "cube",
        lambda x: x * x * x,
        lambda x: 3 * x * x,
        sympy_form=lambda sp, x: sp.Function("c")(x),
    )
    try:
        assert formula(cube(Value(2, "x"))) == sp.Function("c")(sp.Symbol("x"))
    finally:
        del PRIMITIVES["cube"]


def test_formula_differentiates_with_respect_to_interior_node():
    x = Value(2)
    inner = x * x
    y = inner.sin() * x
    assert formula(y, inner) == sp.sympify("x*cos(x**2)")


def test_primitive_using_math_becomes_undefined_function():
    x = Value(2)
    y = ag.primitive("tanh", math.sin, math.cos)(x)
    assert formula(y) == sp.Function("tanh")(sp.Symbol("x")) and formula(y, x) == formula(y).diff()


def test_symbols_are_unique_and_escaped_for_latex():
    difference = Value(1, "w") - Value(2, "w")
    assert len(formula(difference).free_symbols) == 2
    assert formula(Value(1, "theta"))._repr_latex_() == r"$\displaystyle \theta$"
    assert (
        sp.latex(formula(Value(1, r"5% $x_1 \to")))
        == r"{\text{5}\%\text{ }\$\text{x}\_\text{1 }\backslash \text{to}}"
    )


def test_formula_differentiates_max_of_many_operands():
    x = Value(0.5)
    y = np.max(np.stack([ag.sin(k * x) for k in range(1, 21)]))
    assert float(formula(y, x).subs("x", 0.5)) == pytest.approx(3 * math.cos(1.5))


def test_formula_differentiates_deeply_nested_tanh():
    y = x = Value(0.5)
    for _ in range(15):
        y = (y * 1.25).tanh()
    assert sp.lambdify("x", formula(y, x))(0.5) == pytest.approx(ag.gradients(y, [x])[0])


@pytest.mark.parametrize("extend_graph", [lambda y: y * y, lambda y: y + 1, ag.sin])
def test_formula_rejects_oversized_graph(extend_graph):
    y = Value(0.5)
    for _ in range(2000):
        y = extend_graph(y)
    with pytest.raises(ValueError, match="too large to read"):
        formula(y)


def test_formula_accepts_mlp_and_rejects_compiled_call_and_string_wrt():
    model = nn.MLP(2, [2, 1], activation="tanh")
    assert len(formula(model([1, 2])).free_symbols) == 9
    with pytest.raises(ValueError, match="inside jit"):
        formula(ag.jit(model)([1.0, 2.0]))
    with pytest.raises(TypeError, match="wrt must be a Value"):
        formula(model([1, 2]), "x")
