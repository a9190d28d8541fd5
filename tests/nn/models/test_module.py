import copy
import pickle
import sys
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import nn
from autograd_core import Value
from nn.models.leaves import find_leaves
from tests.counting import count_calls
from tests.nn.small_models import get_parameter_data


@dataclass
class Pair:
    first: object
    second: object


class ValueSubclass(Value):
    pass


def list_paths_and_data(model):
    """Return the `(path, data)` pair of each parameter of `model`.

    Also assert that `parameters()` and `named_parameters()` list the same parameters.
    """
    named_parameters = model.named_parameters()
    assert model.parameters() == [parameter for _, parameter in named_parameters]
    return [(path, parameter.data) for path, parameter in named_parameters]


def test_parameters_are_distinct_unfrozen_leaves():
    model = nn.Module()
    model.w = Value(1)
    model.constant = Value(2)
    model.self_reference = model
    model.table = {"alias": (model.w,), "grid": np.array([[Value(3)]]), "result": model.w * 2}
    model.namespace = SimpleNamespace(neuron=nn.Neuron(1))
    model.freeze(model.constant)
    model.namespace.neuron.freeze(model.namespace.neuron.b)
    paths = [path for path, _ in model.named_parameters()]
    assert paths == ["w", "table['grid'][0, 0]", "namespace.neuron.w[0]"]
    with pytest.raises(ValueError, match="not part"):
        model.freeze(Value(0))


def test_deep_copy_and_pickle_are_complete_and_independent():
    model = nn.MLP(2, [3, 1], activation=nn.Sigmoid(2), seed=0)
    X, y = nn.datasets.xor()
    model.freeze(model.parameters()[0])
    nn.fit(model, X, y, epochs=2, penalty=lambda parameters: parameters[0] ** 2)
    for model_copy in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert get_parameter_data(model_copy) == get_parameter_data(model)
        assert model_copy.classify(X).tolist() == model.classify(X).tolist()
        assert not set(model_copy.parameters()) & set(model.parameters())


@pytest.mark.parametrize(
    ("make_container", "first_path", "second_path"),
    [
        (lambda a, b: [a, b, a], "[0]", "[1]"),
        (lambda a, b: [a, a * b, 0.5, "text", None, np.tanh, [b]], "[0]", "[6][0]"),
        (lambda a, b: [(a,), b], "[0][0]", "[1]"),
        (lambda a, b: deque([a, b]), "[0]", "[1]"),
        (lambda a, b: {b, a, 3}, "[0]", "[1]"),
        (lambda a, b: {"{a}": a, np.int64(7): [b]}, "['{a}']", "[7][0]"),
        (lambda a, b: np.array([[a], [b]]), "[0, 0]", "[1, 0]"),
        (lambda a, b: Pair([a], b), ".first[0]", ".second"),
        (lambda a, b: SimpleNamespace(a=a, cls=Pair, b=b), ".a", ".b"),
    ],
)
@pytest.mark.parametrize("value_type", [Value, ValueSubclass])
def test_leaves_in_container_keep_their_order(make_container, first_path, second_path, value_type):
    model = nn.Module()
    model.container = make_container(Value(1), value_type(2))
    expected = [(f"container{first_path}", 1), (f"container{second_path}", 2)]
    assert list_paths_and_data(model) == expected


def test_parameters_reflect_mutation_of_builtin_module():
    model = nn.MLP(1, [2])
    first_neuron, second_neuron = model.layers[0].neurons
    assert len(list_paths_and_data(model)) == 4
    first_neuron.w = [Value(1)]
    first_neuron.gain = Value(2)
    second_neuron.w[0] = Value(3)
    second_neuron.b = first_neuron.b
    model.layers.append([Value(4)])
    assert list_paths_and_data(model) == [
        ("layers[0].neurons[0].w[0]", 1),
        ("layers[0].neurons[0].b", first_neuron.b.data),
        ("layers[0].neurons[0].gain", 2),
        ("layers[0].neurons[1].w[0]", 3),
        ("layers[1][0]", 4),
    ]


def test_self_referential_list_is_searched_once():
    model = nn.Module()
    model.cycle = [Value(1)]
    model.cycle += [model.cycle, {"parent": model.cycle, "root": model}, Value(2)]
    assert list_paths_and_data(model) == [("cycle[0]", 1), ("cycle[3]", 2)]


@pytest.mark.parametrize("wrap_child", [nn.Sequential, lambda x: [x], lambda x: {0: x}])
def test_search_depth_may_exceed_recursion_limit(wrap_child):
    model = nn.Module()
    model.child = neuron = nn.Neuron(1)
    for _ in range(2 * sys.getrecursionlimit()):
        model.child = wrap_child(model.child)
    assert len(list_paths_and_data(model)) == 2
    assert model.parameters() == [*neuron.w, neuron.b]


def test_parameters_and_freeze_do_not_format_paths():
    class UnformattableKey:
        def __repr__(self):
            raise AssertionError("a path was formatted")

    model = nn.Module()
    weight = Value(1)
    model.table = {UnformattableKey(): weight}
    assert model.parameters() == [weight]
    model.freeze(weight)


def test_shared_weight_frozen_by_submodule_is_frozen_in_parent():
    model = nn.Layer(1, 2)
    first_neuron, second_neuron = model.neurons
    second_neuron.w = first_neuron.w
    second_neuron.freeze(*second_neuron.w)
    assert len(list_paths_and_data(model)) == 2
    assert model.parameters() == [first_neuron.b, second_neuron.b]


def test_repeated_freeze_searches_model_once():
    model = nn.MLP(3, [4, 1])
    parameters = model.parameters()
    assert count_calls(find_leaves, lambda: [model.freeze(p) for p in parameters[1:]]) == 1
    model.new_weight = Value(0)
    model.freeze(model.new_weight)
    assert model.parameters() == parameters[:1]


def test_freeze_on_copy_does_not_affect_original():
    neuron = nn.Neuron(2)
    neuron.freeze(neuron.b)
    copy.copy(neuron).freeze(neuron.w[0])
    assert neuron.parameters() == neuron.w
    with pytest.raises(ValueError, match="not part"):
        copy.deepcopy(neuron).freeze(neuron.w[0])


def test_parameters_exclude_values_in_penalty_of_last_fit():
    @dataclass
    class TrainablePenalty:
        strength: Value

        def __call__(self, parameters):
            return self.strength * parameters[0] ** 2

    neuron = nn.Neuron(2, nonlin=False)
    penalty = TrainablePenalty(Value(0.1))
    optimizer = nn.SGD([*neuron.parameters(), penalty.strength])
    nn.fit(neuron, *nn.datasets.xor(), optimizer=optimizer, epochs=1, penalty=penalty)
    assert len(list_paths_and_data(neuron)) == 3


def test_zero_grad_skips_frozen_values():
    neuron = nn.Neuron(2, nonlin=False)
    neuron.freeze(neuron.b)
    neuron([2, 3]).backward()
    neuron.zero_grad()
    assert [leaf.grad for leaf in (*neuron.w, neuron.b)] == [0, 0, 1]


def test_parameters_use_overridden_named_parameters():
    class BiasOnlyNeuron(nn.Neuron):
        def named_parameters(self):
            return [("b", self.b)]

    assert list_paths_and_data(BiasOnlyNeuron(2, init="uniform")) == [("b", 0)]
