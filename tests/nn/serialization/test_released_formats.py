"""Backward-compatibility tests for model files and pickles written by earlier releases."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import nn
from tests.nn.container_models import SeriesModel
from tests.nn.pickled_objects import compute_outputs

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"


def test_pickles_of_model_optimizer_and_estimators_load():
    objects = pickle.loads((SAVED_DIRECTORY / "version-3.pickle").read_bytes())
    expected = json.loads((SAVED_DIRECTORY / "version-3-pickle-outputs.json").read_text())
    model, optimizer, X = objects["model"], objects["optimizer"], expected["X"]
    assert_allclose(model.predict(X), expected["predict"])
    assert model.classify(X).tolist() == expected["classify"]
    assert_allclose(objects["classifier"].predict_proba(X), expected["predict_proba"])
    assert_allclose(objects["regressor"].predict(X), expected["regressor"])
    optimizer.zero_grad()
    model(X[0]).backward()
    optimizer.step()
    assert_allclose([p.data for p in optimizer.params], expected["weights_after_step"])


def test_file_from_basic_leaf_search_loads():
    model = nn.load(SAVED_DIRECTORY / "version-3-basic-search.json", into=SeriesModel())
    assert model([10]).data == 8 * (5 * 10 + 6) + 7


def test_current_file_must_contain_every_leaf(tmp_path):
    model = SeriesModel()
    model.coefficients = model.coefficients.drop("b")
    model.save(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"only the model has coefficients\['b'\]"):
        nn.load(tmp_path / "model.json", into=SeriesModel())


@pytest.mark.parametrize("name", ["network", "whitened", "embedding", "transformed"])
def test_pickled_model_and_optimizer_predict_and_resume_training(name):
    objects = pickle.loads((SAVED_DIRECTORY / "version-3-models.pickle").read_bytes())
    expected = json.loads((SAVED_DIRECTORY / "version-3-models-outputs.json").read_text())
    assert_allclose(compute_outputs(**objects[name]), expected[name])


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_pickled_estimator_can_be_refitted(name):
    estimator = pickle.loads((SAVED_DIRECTORY / "version-3.pickle").read_bytes())[name]
    X, y = [[-2.0], [-1.0], [1.0], [2.0]] * 5, [0, 0, 1, 1] * 5
    expected = type(estimator)(**estimator.get_params()).fit(X, y).predict(X)
    assert_allclose(estimator.fit(X, y).predict(X), expected)


def test_pickled_references_to_public_api_resolve_in_new_process():
    """A model may hold any public function as an attribute, or the result of `signals`."""
    source = """
import pickle, sys
with open(sys.argv[1], "rb") as file:
    objects = pickle.load(file)
import autograd_core as ag, nn
assert len(objects["api"]) > 90
assert [name for name, member in objects["api"].items() if member is not eval(name)] == []
assert repr(objects["signals"]) == repr(objects["model"].signals([1, 2], 1))
"""
    command = [sys.executable, "-c", source, SAVED_DIRECTORY / "version-3-api.pickle"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
