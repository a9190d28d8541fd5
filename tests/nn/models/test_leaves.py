"""Tests that `parameters()` finds leaves in pandas, NumPy and standard-library containers."""

from collections import UserList, UserString

import numpy as np
import pandas as pd
import pytest

import nn
from autograd_core import Value
from tests.nn.container_models import SeriesModel

# Each value is (function that wraps a leaf in the container, function that unwraps the leaf).
CONTAINERS = {
    "Series": (lambda w: pd.Series({"weight": w}), lambda x: x["weight"]),
    "duplicate_labels": (lambda w: pd.Series([0.0, w], index=["a", "a"]), lambda x: x.iloc[1]),
    "DataFrame": (lambda w: pd.DataFrame({"name": ["a"], "w": [w]}), lambda x: x.loc[0, "w"]),
    "nested_Series": (lambda w: pd.Series([[w]]), lambda x: x[0][0]),
    "extension_array": (lambda w: pd.array([w], object), lambda x: x[0]),
    "structured_array": (lambda w: np.array([(w,)], [("w", object)]), lambda x: x["w"][0]),
    "frozendict": (lambda w: frozendict(w=w), lambda x: x["w"]),
    "UserList": (lambda w: UserList([w]), lambda x: x[0]),
    "dict_values": (lambda w: {"w": w}.values(), lambda x: next(iter(x))),
    "dict_items": (lambda w: {"w": w}.items(), lambda x: next(iter(x))[1]),
    "set_of_tuples": (lambda w: {("w", w)}, lambda x: next(iter(x))[1]),
}


def build_linear_model(container_name):
    wrap_leaf, unwrap_leaf = CONTAINERS[container_name]

    class LinearModel(nn.Module):
        def __init__(self):
            self.container = wrap_leaf(Value(1))
            self.bias = Value(0)
            self.title = UserString("line")

        def __call__(self, x):
            return unwrap_leaf(self.container) * x[0] + self.bias

    return LinearModel()


@pytest.mark.parametrize("container_name", CONTAINERS)
def test_leaf_in_container_is_trained_and_saved(container_name, tmp_path):
    model = build_linear_model(container_name)
    x = np.arange(3.0)
    nn.fit(model, x, 2 * x + 1, optimizer="lm")
    assert [p.data for p in model.parameters()] == pytest.approx([2, 1])
    model.save(tmp_path / "line.json")
    loaded_model = nn.load(tmp_path / "line.json", into=build_linear_model(container_name))
    assert loaded_model([10]).data == pytest.approx(21)


def test_paths_use_labels_and_slot_names():
    paths = [path for path, _ in SeriesModel().named_parameters()]
    assert paths == ["coefficients['a']", "coefficients['b']", "bias", "scale"]


def test_modules_in_set_are_sorted_by_creation_order():
    model = nn.Module()
    neurons = [nn.Neuron(1) for _ in range(20)]
    model.neurons = set(neurons)
    assert model.parameters() == [p for neuron in neurons for p in neuron.parameters()]


def test_fit_rejects_leaf_in_series_outside_the_model():
    coefficients = pd.Series({"weight": Value(1)})
    with pytest.raises(ValueError, match="depends on coefficients"):
        nn.fit(nn.Neuron(1), [1], [1], loss=lambda y, t: (coefficients["weight"] * y - t) ** 2)
