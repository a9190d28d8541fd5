"""Tests of the methods that `Value` inherits from `ValueMethods`."""

import ast
import copy
import inspect
import math
import operator
import pickle

import numpy as np
import pytest

import autograd_core as ag
from autograd_core import Value
from autograd_core.cli.expression_parser import ELEMENTWISE_FUNCTIONS
from autograd_core.methods import ValueMethods


@pytest.mark.parametrize(
    ("invalid_call", "hint"),
    [(math.sin, r"v\.data"), (lambda v: v ^ 2, r"\*\*"), (lambda v: Value(1, 2), "label")],
)
def test_invalid_call_raises_with_hint(invalid_call, hint):
    with pytest.raises(TypeError, match=hint):
        invalid_call(Value(1))


def test_comparisons_use_data_but_equality_of_values_uses_identity():
    a, b = Value(1), Value(1)
    assert (a == 1, a != 1, a == b, a != b, a <= b, a < b, a > 0) == (1, 0, 0, 1, 1, 0, 1)
    assert a not in [b] and not Value(0) and f"{a / 3:.2f}" == "0.33"


def test_copy_accepts_leaf_and_rejects_interior_node():
    a = Value(2, "a")
    y = a * 3
    y.backward()
    for copied in (copy.deepcopy(a), pickle.loads(pickle.dumps(a))):
        assert (copied.data, copied.grad, copied.label) == (2, 3, "a")
    with pytest.raises(TypeError, match="detach"):
        copy.deepcopy(y)
    assert (y.detach().data, y.detach().inputs) == (6, ())


def test_numpy_functions_propagate_gradient():
    v = Value(0.5)
    row = v * np.array([1.0, 2.0])
    y = np.mean(np.tanh(np.eye(2) @ row)) + np.arctan2(1.0, v) + np.maximum(v, 0.5) + np.sin(v)
    y.backward()
    expected = (1 / math.cosh(0.5) ** 2 + 2 / math.cosh(1) ** 2) / 2 - 0.8 + 0.5 + math.cos(0.5)
    assert v.grad == pytest.approx(expected)


MASKED_ARRAY = np.ma.masked_equal([2.0, -999.0, 5.0], -999)


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: Value(3) * MASKED_ARRAY,
        lambda: MASKED_ARRAY / Value(3),
        lambda: Value(3) + MASKED_ARRAY[1],
        lambda: np.maximum(Value(3), MASKED_ARRAY),
        lambda: ag.dot([Value(3)] * 3, MASKED_ARRAY),
        lambda: ag.grad(lambda p: np.sum(p * MASKED_ARRAY))([1, 2, 3]),
        lambda: ag.grad(lambda p: np.sum((MASKED_ARRAY - p) ** 2))([1, 2, 3]),
        lambda: ag.grad(np.sum)(MASKED_ARRAY),
        lambda: ag.jit(np.sum)(MASKED_ARRAY),
        lambda: ag.vmap(ag.sin)(MASKED_ARRAY),
    ],
)
def test_masked_array_is_rejected_with_hint(invalid_call):
    with pytest.raises((TypeError, ValueError), match=r"masked.*compressed"):
        invalid_call()


def test_micrograd_prev_and_op_expose_every_node():
    def collect_nodes(node):
        return {(node, node._op)}.union(*map(collect_nodes, node._prev))

    a, b = Value(2), Value(-3)
    product, activation = a * b, a.tanh()
    y = ag.total([product, activation, 1])
    assert collect_nodes(y) == {
        (y, "total"),
        (product, "*"),
        (activation, "tanh"),
        (a, ""),
        (b, ""),
    }


class ValueSubclass(Value):
    pass


@pytest.mark.parametrize("cls", [Value, ValueSubclass])
@pytest.mark.parametrize(
    "build_node",
    [
        lambda cls, x: cls(6, (x, x), "*"),
        lambda cls, x: cls(6, (x,)),
        lambda cls, x: cls(6, _children=(x,), _op="exp"),
        lambda cls, x: setattr(cls(6), "_backward", lambda: None),
        lambda cls, x: setattr(cls(6), "_prev", {x}),
        lambda cls, x: setattr(cls(6), "_op", "exp"),
        lambda cls, x: (cls(6) * x)._backward(),
    ],
)
def test_micrograd_node_construction_raises_and_suggests_primitive(cls, build_node):
    with pytest.raises((TypeError, AttributeError), match="primitive"):
        build_node(cls, Value(2))


def test_primitive_binds_as_method_only_to_value():
    class UnrelatedClass:
        scale = ag.primitive("scale", lambda x, k: k * x, lambda x, k: k, lambda x, k: x)

    class ScalableValue(Value):
        scale = UnrelatedClass.scale

    x = ScalableValue(2)
    x.scale(5).backward()
    assert (x.grad, UnrelatedClass().scale(2, 5)) == (5, 10)


def test_getmembers_succeeds_on_value():
    assert dict(inspect.getmembers(Value(2) * 3))["data"] == 6


def test_every_public_attribute_is_defined_in_a_class_body():
    """Check that the class bodies of `Value` and `ValueMethods` declare every public attribute.

    Editors and type checkers cannot resolve attributes that are added with `setattr`.
    """
    declared_names = set(Value.__slots__)
    for cls in (Value, ValueMethods):
        (class_definition,) = ast.parse(inspect.getsource(cls)).body
        for statement in class_definition.body:
            match statement:
                case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]):
                    declared_names.add(name)
    public_names = {name for name in dir(Value) if not name.startswith("_")}
    assert public_names <= declared_names <= set(dir(Value))


@pytest.mark.parametrize("name", ELEMENTWISE_FUNCTIONS)
def test_method_matches_function_of_same_name(name):
    x = Value(1.25 if name == "acosh" else 0.25)
    actual, expected = getattr(x, name)(), getattr(ag, name)(x)
    assert (actual.op, actual.data) == (expected.op, expected.data)
    assert actual.local_grads == expected.local_grads


@pytest.mark.parametrize(
    "binary_operator",
    [operator.truediv, operator.pow, operator.mod, operator.floordiv, divmod, operator.lt],
)
def test_operator_matches_float_with_constant_on_either_side(binary_operator):
    for a, b in (Value(7), Value(2)), (Value(7), 2), (7, Value(2)):
        assert ag.data(binary_operator(a, b)) == binary_operator(7.0, 2.0)


@pytest.mark.parametrize("is_overridden", [False, True])
def test_tracing_patches_and_restores_inherited_or_overridden_method(is_overridden, monkeypatch):
    if is_overridden:
        monkeypatch.setattr(Value, "__lt__", lambda a, b: ValueMethods.__lt__(a, b))
    original_attributes = dict(vars(Value)), dict(vars(ValueMethods))
    compiled = ag.jit(lambda x: ag.where(x < 0, -x, 2 * x))
    assert [compiled(x) for x in (1.0, -3.0, 2.0)] == [2, 3, 4]
    assert (dict(vars(Value)), dict(vars(ValueMethods))) == original_attributes
