"""`data`, the derivative transforms, `jit` and `vmap` traverse every type of container."""

import dataclasses
import warnings
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, defaultdict, deque
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import autograd_core as ag
from autograd_core import Value
from autograd_core.autodiff.pytree import tree_flatten, tree_map, tree_unflatten
from tests.counting import count_calls


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    a: object
    b: object

    def __post_init__(self):
        assert np.all(ag.data(self.a) != 3)  # an invariant that the gradient violates


class DictSubclass(dict):
    pass


MAPPING_TYPES = [
    frozendict,
    OrderedDict,
    UserDict,
    ChainMap,
    MappingProxyType,
    Counter,
    DictSubclass,
]
CONSTRUCTORS = {
    **{cls.__name__: lambda a, b, cls=cls: cls({"a": a, "b": b}) for cls in MAPPING_TYPES},
    "defaultdict": lambda a, b: defaultdict(float, a=a, b=b),
    "SimpleNamespace": lambda a, b: SimpleNamespace(a=a, b=b),
    "dataclass": Pair,
    "deque": lambda a, b: deque([{"a": a}, b], maxlen=5),
    "UserList": lambda a, b: UserList([{"a": a}, b]),
}


def get_fields(container):
    if isinstance(container, deque | UserList):
        return container[0]["a"], container[1]
    if isinstance(container, Pair | SimpleNamespace):
        return container.a, container.b
    return container["a"], container["b"]


def multiply_fields(container):
    a, b = get_fields(container)
    return a * b


@pytest.mark.parametrize("container_name", CONSTRUCTORS)
def test_container_is_traversed_and_keeps_its_type(container_name):
    make_container = CONSTRUCTORS[container_name]
    results = [
        (ag.data(make_container(Value(2), Value(3))), (2, 3)),
        (ag.grad(multiply_fields)(make_container(2.0, 3.0)), (3, 2)),
        (ag.jit(ag.grad(multiply_fields))(make_container(2.0, 3.0)), (3, 2)),
        (ag.jit(lambda x: make_container(2 * x, 5 * x))(1.0), (2, 5)),
        (ag.grad(lambda x: (x, make_container(2 * x, 5 * x)), has_aux=True)(1.0)[1], (2, 5)),
    ]
    for result, expected in results:
        assert type(result) is type(make_container(0, 0))
        assert get_fields(result) == expected
        assert {*map(type, get_fields(result))} == {float}
    rows = make_container(np.array([1.0, 2]), np.array([4.0, 5]))
    if container_name not in ("deque", "UserList"):  # `vmap` treats a sequence as a list of rows
        assert ag.vmap(multiply_fields)(rows).tolist() == [4, 10]


@pytest.mark.parametrize("container_name", CONSTRUCTORS)
def test_tree_map_matches_flatten_and_unflatten(container_name):
    make_container = CONSTRUCTORS[container_name]
    leaves, treedef = tree_flatten(make_container(-1.0, -2.0))
    assert leaves == [-1, -2]
    assert tree_unflatten(treedef, map(abs, leaves)) == make_container(1.0, 2.0)
    assert tree_map(abs, make_container(-1.0, -2.0)) == make_container(1.0, 2.0)


def test_data_preserves_default_factory_and_maxlen():
    assert ag.data(defaultdict(list, a=Value(1)))["missing"] == []
    assert ag.data(deque([Value(1)], maxlen=4)).maxlen == 4


def test_data_traverses_sets_views_and_nested_object_arrays():
    assert ag.data({Value(1), 2}) == {1, 2}
    assert [*map(type, ag.data({"a": Value(1)}.values()))] == [float]
    assert type(ag.data({"a": Value(1)}.items())[0][1]) is float
    assert ag.data(pd.Series([Value(1)]).array).dtype == float
    ragged = ag.data(np.array([[Value(1)], [Value(2), 3], None], object))
    assert type(ragged[0][0]) is float
    assert ragged.tolist() == [[1], [2, 3], None]


def test_data_traverses_pandas_objects():
    frame = pd.DataFrame({"w": [Value(1), Value(2)], "name": ["a", "b"]}, index=[7, 5])
    expected = pd.DataFrame({"w": [1.0, 2.0], "name": ["a", "b"]}, index=[7, 5])
    pd.testing.assert_frame_equal(ag.data(frame), expected)
    pd.testing.assert_series_equal(ag.data(frame["w"]), expected["w"])
    assert isinstance(frame.loc[7, "w"], Value)


def test_container_with_custom_constructor_is_rejected_only_if_it_must_be_rebuilt():
    class Named(dict):
        def __init__(self, name, **items):
            super().__init__(items)

    assert ag.data(constants := Named("n", a=1.0)) is constants
    with pytest.raises(TypeError, match="cannot rebuild a Named"):
        ag.data(Named("n", a=Value(1)))


def test_grad_rejects_dataclass_with_derived_state():
    @dataclasses.dataclass
    class Normal:
        sigma: float

        def __post_init__(self):
            self.variance = self.sigma**2

    with pytest.raises(TypeError, match="got Normal"):
        ag.grad(lambda normal: normal.variance)(Normal(2.0))


def test_jit_takes_frozendict_entries_as_inputs():
    compiled = ag.jit(multiply_fields)
    compiled(frozendict(a=1.0, b=1.0))
    assert count_calls(multiply_fields, lambda: compiled(frozendict(a=2.0, b=3.0))) == 0
    assert compiled(frozendict(a=2.0, b=3.0)) == 6


def test_jit_tracks_values_in_captured_series():
    weights = pd.Series({"a": Value(2)})

    def scale_input(x):
        return weights["a"] * x

    compiled = ag.jit(scale_input)
    with warnings.catch_warnings(action="error"):
        compiled(1.0)
        weights["a"].data = 5
        assert count_calls(scale_input, lambda: compiled(1.0)) == 0
        assert compiled(1.0).data == 5
        weights["a"] = Value(5)  # a different leaf with equal `data`
        compiled(3.0).backward()
    assert weights["a"].grad == 3
