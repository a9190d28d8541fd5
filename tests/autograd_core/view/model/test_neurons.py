"""`find_neuron_layers` identifies neurons by their `neuron_name`, independently of labels."""

import copy
import gc
import pickle
from pathlib import Path

import numpy as np
import pytest

import nn
from autograd_core import Value, dot, draw, explain
from autograd_core.view.model.graph import NamedGraph
from autograd_core.view.model.neurons import find_neuron_layers
from nn.view.animation.layers import get_columns

SAVED_DIRECTORY = Path(__file__).parents[3] / "nn" / "saved"
MLP_LAYERS = [["h1_1", "h1_2"], ["o1"]]
NETWORK_LEGEND = "Each edge ends at its weight"


def find_layer_names(output):
    """Return the names of the neurons in each layer of the graph of `output`."""
    graph = NamedGraph([output], names={})
    layers = find_neuron_layers(graph.nodes, graph.roles)
    return [[neuron.name for neuron in layer] for layer in layers]


@pytest.fixture
def model():
    return nn.MLP(2, [2, 1], activation="tanh", seed=0)


def test_label_ending_in_b_does_not_declare_neuron():
    y = dot([Value(2, "line.a")], [Value(3, "x")], Value(1, "line.b")).tanh()
    assert find_layer_names(y) == []
    source = draw(y).source
    assert "v1 = dot(…)" in source and NETWORK_LEGEND not in source
    assert "δ" not in str(explain(y))


@pytest.mark.parametrize("label", ["", "theta", "other.b"])
def test_relabeled_parameters_remain_neurons(model, label):
    expected_source = draw(model([0.5, -1])).source
    for parameter in model.parameters():
        parameter.label = label
    assert find_layer_names(model([0.5, -1])) == MLP_LAYERS
    assert draw(model([0.5, -1])).source == expected_source
    assert NETWORK_LEGEND in expected_source


def test_labeled_output_remains_neuron(model):
    y = model([0.5, -1])
    y.label = "prediction"
    assert find_layer_names(y) == MLP_LAYERS


def test_replaced_parameters_remain_neuron():
    neuron = nn.Neuron(1, name="unit")
    neuron.w, neuron.b = [Value(2)], Value(1)
    assert find_layer_names(neuron([3])) == [["unit"]]


def test_neuron_with_computed_weight_uses_graph_style():
    neuron = nn.Neuron(1)
    neuron.w = [Value(2, "log_weight").exp()]
    assert "exp(log_weight)" in draw(neuron([3])).source


def test_neuron_with_constant_parameters_returns_float():
    neuron = nn.Neuron(1, activation="linear")
    neuron.w, neuron.b = [2.0], 1.0
    assert neuron([3.0]) == 7.0


def test_neuron_name_declares_user_defined_neuron():
    net = dot([Value(2)], [3.0], Value(1))
    net.neuron_name = "h"
    assert find_layer_names(net.tanh()) == [["h"]]


def test_declaration_outlives_model():
    y = nn.MLP(2, [2, 1])([0.5, -1])
    gc.collect()
    assert find_layer_names(y) == MLP_LAYERS


def test_copied_and_loaded_models_declare_neurons(model, tmp_path):
    model.save(tmp_path / "model.json")
    expected_source = draw(model([0.5, -1])).source
    for restored in (
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        nn.load(tmp_path / "model.json"),
    ):
        assert find_layer_names(restored([0.5, -1])) == MLP_LAYERS
        assert draw(restored([0.5, -1])).source == expected_source


@pytest.mark.parametrize(
    ("name", "expected"),
    [("network", [["h"], ["y"]]), ("whitened", [["h1_1", "h1_2", "h1_3"], ["o1"]])],
)
def test_released_pickle_declares_neurons(name, expected):
    objects = pickle.loads((SAVED_DIRECTORY / "version-3-models.pickle").read_bytes())
    assert find_layer_names(objects[name]["model"]([0.5, -1])) == expected


def test_graph_and_model_views_have_same_layers():
    edges = [("x", "a"), ("x", "b"), ("a", "c"), ("c", "y"), ("b", "y"), ("x", "y")]
    network = nn.Network(edges, ["x"], ["y"], seed=0)
    _, *columns = get_columns(network, np.ones(1), ["x"])
    expected = [["a", "b"], ["c"], ["y"]]
    assert [[unit.name for unit in column] for column in columns] == expected
    assert find_layer_names(network([1.0])) == expected
