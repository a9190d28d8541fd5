import functools
import json
import math
import os
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import autograd_core as ag
import nn
from autograd_core import Value
from nn.models.module import get_fit_record
from nn.serialization import storage
from nn.serialization.document import FORMAT_VERSION

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
X, Y = nn.datasets.moons(20)


class CustomModel(nn.Module):
    """A user-defined model with weights, a submodule, a float and an array."""

    def __init__(self, initial_weights, table):
        self.w = [Value(weight) for weight in initial_weights]
        self.scaler = nn.Standardize().fit(table)
        self.bias = float(table[0, 0])
        self.shift = table[1]

    def __call__(self, x):
        return ag.dot(self.w, self.scaler(x + self.shift), self.bias)


def build_composite_model():
    """Return a fitted and pruned model that has every built-in module type except `Embedding`."""
    edges = [("a", (0, 1)), ("b", (0, 1)), ((0, 1), 7), ("a", 7), ("b", "z")]
    activations = {(0, 1): functools.partial(ag.sigmoid, alpha=3), "z": ag.tanh}
    model = nn.Sequential(
        nn.Standardize().fit(X),
        nn.Whiten().fit(X),
        nn.Network(edges, ["a", "b"], [7, "z"], activations, seed=0),
        nn.Layer(2, 2, seed=0),
        nn.MLP(2, [2, 1], activation="softplus", seed=0),
    )
    nn.fit(model, X, 2 * Y - 1, epochs=30, penalty=nn.weight_elimination(0.01, 2))
    nn.prune(model, X, Y, "magnitude", keep=20)
    return model


def get_observable_state(model):
    """Return the parameters of `model`, its outputs and classes for `X`, and its fit record."""
    parameters = [(path, leaf.data, leaf.label) for path, leaf in model.named_parameters()]
    return (
        parameters,
        model.predict(X).tolist(),
        model.classify(X, 0).tolist(),
        get_fit_record(model),
    )


def is_json_superset(superset, subset):
    """Return whether the JSON value `superset` equals `subset`, ignoring its extra keys."""
    if isinstance(subset, dict):
        return all(
            key in superset and is_json_superset(superset[key], value)
            for key, value in subset.items()
        )
    if isinstance(subset, list):
        return len(superset) == len(subset) and all(
            map(is_json_superset, superset, subset, strict=True)
        )
    return superset == subset


def replace_threshold(text, replacement):
    return re.sub('"threshold": [^,]*', f'"threshold": {replacement}', text)


def test_round_trip_preserves_model_exactly(tmp_path):
    model = build_composite_model()
    model.save(tmp_path / "model.json")
    assert get_observable_state(nn.load(tmp_path / "model.json")) == get_observable_state(model)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_load_supports_every_format_version(version):
    model = nn.load(SAVED_DIRECTORY / f"version-{version}.json")
    expected = json.loads((SAVED_DIRECTORY / f"version-{version}-outputs.json").read_text())
    assert model.predict(expected["X"]) == pytest.approx(expected["predict"], rel=1e-12)
    assert model.classify(expected["X"]).tolist() == expected["classify"]
    assert len(model.parameters()) == 20
    assert get_fit_record(model).penalty == nn.weight_elimination(0.01, 2)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_resaving_file_of_any_version_loses_no_data(version, tmp_path):
    old_path = SAVED_DIRECTORY / f"version-{version}.json"
    new_path = tmp_path / "new.json"
    nn.load(old_path).save(new_path)
    expected = json.loads(old_path.read_text()) | {"version": FORMAT_VERSION}
    assert is_json_superset(json.loads(new_path.read_text()), expected)


def test_round_trip_preserves_embedding_exactly(tmp_path):
    path = tmp_path / "embedding.json"
    embedding = nn.Embedding(5, 3, seed=1)
    embedding.freeze(*embedding.table[2])
    embedding.save(path)
    loaded_embedding = nn.load(path)
    assert repr(loaded_embedding.table) == repr(embedding.table)
    assert len(loaded_embedding.parameters()) == 12
    with pytest.raises(ValueError, match="differ"):
        nn.load(path, into=nn.Embedding(3, 5))


@pytest.mark.parametrize(
    ("count", "size", "message"),
    [
        (10**9, 10**9, "fewer weights than its architecture needs"),
        (10**12, 0, "size must be an integer"),
        (-(10**9), -(10**9), "count must be an integer"),
        ("5", 10**12, "count must be an integer"),
        (3, 5, "only the"),
    ],
)
def test_load_rejects_embedding_size_that_mismatches_saved_weights(tmp_path, count, size, message):
    path = tmp_path / "invalid.json"
    nn.Embedding(5, 3).save(path)
    document = json.loads(path.read_text())
    document["architecture"] |= {"count": count, "size": size}
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"invalid.json.*{message}"):
        nn.load(path)


def test_custom_module_loads_only_into_matching_instance(tmp_path):
    path = tmp_path / "custom.json"
    model = CustomModel([0.1, -3], X)
    model.save(path)
    with pytest.raises(ValueError, match="custom.json.*into="):
        nn.load(path)
    loaded_model = nn.load(path, into=CustomModel([0, 0], X * 2))
    assert get_observable_state(loaded_model) == get_observable_state(model)
    larger_model = CustomModel([5, 5, 5], X)
    with pytest.raises(ValueError, match=r"w\[2\]"):
        nn.load(path, into=larger_model)
    assert [w.data for w in larger_model.w] == [5, 5, 5]


def test_save_warns_about_custom_activation(tmp_path):
    path = tmp_path / "model.json"
    model = nn.MLP(2, [2, 1], activation=ag.sin, seed=0)
    with pytest.warns(UserWarning, match="custom activation") as warning_records:
        model.save(path)
    assert warning_records[0].filename == __file__
    loaded_model = nn.load(path, into=nn.MLP(2, [2, 1], activation=ag.sin))
    assert get_observable_state(loaded_model) == get_observable_state(model)
    with pytest.raises(ValueError, match="activations differ"):
        nn.load(path, into=nn.MLP(2, [2, 1]))


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError("no space")

    path = tmp_path / "model.json"
    path.write_text("previous content")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        nn.Neuron(1).save(path)
    assert path.read_text() == "previous content"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("corrupt_document", "message"),
    [
        (lambda text: text[:200], "corrupt"),
        (lambda text: "[" * 100_000, "corrupt"),
        (lambda text: '{"weights": []}', "not a model"),
        (lambda text: text.replace('"version": 1', '"version": 4'), "upgrade"),
        (lambda text: replace_threshold(text, '"nan"'), "threshold=nan"),
        (lambda text: replace_threshold(text, "Infinity"), "threshold=inf"),
        (lambda text: text.replace('"labels": [-1', '"labels": [NaN'), r"labels=\(nan"),
        (lambda text: text.replace('"inputs": 2', '"inputs": 2000000000'), "fewer weights"),
        (lambda text: text.replace("softplus", "os.system"), "unknown activation"),
        (lambda text: text.replace('"scale": [', '"scale": [1, '), "scale is corrupt"),
        (lambda text: text + " " * 200_000, "exceeds the limit"),
    ],
)
def test_load_error_names_invalid_file(tmp_path, monkeypatch, corrupt_document, message):
    monkeypatch.setattr(storage, "MAX_FILE_SIZE", 200_000)
    path = tmp_path / "invalid.json"
    path.write_text(corrupt_document((SAVED_DIRECTORY / "version-1.json").read_text()))
    with pytest.raises(ValueError, match=f"invalid.json.*{message}"):
        nn.load(path)


def test_round_trip_preserves_weight_bits(tmp_path):
    neuron = nn.Neuron(4)
    expected = [-0.0, 5e-324, 0.1 + 0.2, -math.inf]
    for w, number in zip(neuron.w, expected, strict=True):
        w.data = number
    neuron.save(tmp_path / "neuron.json")
    actual = [w.data for w in nn.load(tmp_path / "neuron.json").w]
    assert np.array(actual).tobytes() == np.array(expected).tobytes()


def test_freeze_and_save_use_overridden_parameters(tmp_path):
    class ClosureModel(nn.Module):
        def __init__(self):
            weights = [Value(1), Value(2)]
            self.get_weights = lambda: weights

        def parameters(self):
            return self.get_weights()

        def __call__(self, x):
            return ag.dot(self.get_weights(), x)

    path = tmp_path / "custom.json"
    model = ClosureModel()
    model.freeze(model.get_weights()[0])
    nn.fit(model, X, Y, epochs=2)
    model.save(path)
    frozen_weight, trained_weight = nn.load(path, into=ClosureModel()).parameters()
    assert frozen_weight.data == 1
    assert trained_weight.data == model.get_weights()[1].data != 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this platform has no named pipes")
def test_save_writes_to_named_pipe_without_replacing_it(tmp_path):
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    neuron = nn.Neuron(2)
    threading.Thread(target=neuron.save, args=[pipe_path], daemon=True).start()
    assert repr(nn.load(pipe_path).w) == repr(neuron.w)
    assert pipe_path.is_fifo()


def test_version_1_sequential_uses_outermost_fit_record(tmp_path):
    path = tmp_path / "model.json"
    old_path = SAVED_DIRECTORY / "version-1.json"
    nn.load(old_path).save(path)
    module_states = json.loads(path.read_text())["modules"]
    output_module_index = max(
        index for index, state in enumerate(module_states) if "fitted" in state
    )
    assert output_module_index > 0

    document = json.loads(old_path.read_text())
    conflicting_record = document["modules"][0]["fitted"] | {"labels": [3, 7], "threshold": 5}
    document["modules"][output_module_index]["fitted"] = conflicting_record
    path.write_text(json.dumps(document))
    assert set(nn.load(path).classify(X)) <= {-1, 1}


def test_value_method_as_activation_is_saved_by_name(tmp_path):
    nn.MLP(1, [2, 1], activation=ag.Value.tanh, seed=0).save(tmp_path / "model.json")
    assert nn.load(tmp_path / "model.json").layers[0].neurons[0].activation == "tanh"
