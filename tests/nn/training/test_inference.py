"""Tests of `predict`: equivalence with eager calls, trace caching and error messages."""

import copy
import functools
import gc
import itertools
import random
import weakref

import numpy as np
import pandas as pd
import pytest

import autograd_core as ag
import nn
from tests.counting import count_calls
from tests.nn.small_models import XOR, FormulaModel, X, Y


@pytest.mark.parametrize(
    "sample_noise",
    [
        lambda: random.random() < 0.001,
        lambda rng=np.random.default_rng(0): rng.random() < 0.001,  # noqa: B008
        lambda: np.random.default_rng().random(),
        itertools.count().__next__,
    ],
)
def test_predict_does_not_trace_random_or_stateful_call_as_constant(sample_noise):
    with pytest.warns(UserWarning, match="running eagerly"):
        outputs = FormulaModel(lambda b, x: b[0] * x[0] + sample_noise()).predict(np.ones(12_000))
    assert np.ptp(outputs) > 0


class StatefulModel(FormulaModel):
    previous_input = 0.0

    def __init__(self):
        super().__init__(None)

    def __call__(self, x):
        self.last_row = x
        output = self.b[0] * x[0] + self.previous_input
        self.previous_input = x[0]
        return output


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize(
    "model",
    [
        FormulaModel(lambda b, x: b[0] * x[1] + {1: 10}.get(x[0], 0)),
        FormulaModel(lambda b, x: b[0] * x[1] + (type(x[0]) is np.float64)),
        FormulaModel(lambda b, x: b[0] * x[1].item()),
        StatefulModel(),
    ],
)
def test_predict_runs_eagerly_if_model_requires_concrete_values(model):
    inputs = np.c_[np.arange(23) % 5, Y]
    with pytest.warns(UserWarning, match="running eagerly"):
        predictions = model.predict(inputs)
    # The stateful model's first output depends on the previous call.
    assert predictions[1:].tolist() == [model(x).data for x in inputs][1:]


def test_failed_tracing_leaves_stateful_model_unchanged():
    inputs = np.arange(1.0, 2001)
    with pytest.warns(UserWarning, match="changes model"):
        assert StatefulModel().predict(inputs)[0] == StatefulModel()([1.0]).data
    model, eager_model = StatefulModel(), StatefulModel()
    with pytest.warns(UserWarning, match="changes model"):
        history = nn.fit(model, inputs, inputs, epochs=1)
    expected_loss = np.mean([(eager_model([x]).data - x) ** 2 for x in inputs])
    assert history.loss == [pytest.approx(expected_loss)]
    assert len(model.parameters()) == 5


def test_fit_trains_lazily_created_parameters():
    class LazyModel(nn.Module):
        def __call__(self, x):
            if not vars(self).get("neuron"):
                self.neuron = nn.Neuron(len(x), nonlin=False, seed=0)
            return self.neuron(x)

    assert nn.fit(LazyModel(), X, X[:, 0], optimizer="bfgs").loss[-1] < 1e-9


@pytest.mark.usefixtures("always_compile")
def test_predict_caches_trace_per_model_without_leaking_model():
    def compute_output(b, x):
        return ag.dot(b, x)

    model = FormulaModel(compute_output)
    initial_predictions = model.predict(X)
    model.b[0].data += 1
    assert count_calls(compute_output, functools.partial(model.predict, X[:9])) == 0
    assert np.allclose(model.predict(X), initial_predictions + X[:, 0])

    model_copy = copy.copy(model)
    model_copy.b = [ag.Value(0)] * 5
    assert not model_copy.predict(X).any()
    assert not copy.deepcopy(model_copy).predict(X).any()

    model_reference = weakref.ref(model)
    del model, model_copy
    gc.collect()
    assert model_reference() is None


def test_classify_and_predict_use_metadata_of_last_fit():
    def compute_weighted_loss(output, target):
        return (1 + 9 * target) * (output - target) ** 2

    model = nn.Neuron(5, nonlin=False)
    data_frame = pd.DataFrame(X, columns=list("abcde"))
    nn.fit(model, data_frame, 1 * (Y > 0), compute_weighted_loss, "bfgs")
    assert np.array_equal(nn.Sequential(model).classify(X), model.predict(X) > 0.5)
    with pytest.raises(ValueError, match="columns"):
        model.predict(data_frame[list("edcba")])
    nn.fit(model, X, np.arange(23) % 3, epochs=1)
    with pytest.raises(ValueError, match="more than two"):
        model.classify(X)


@pytest.mark.parametrize("row_count", [2, 2000])
@pytest.mark.parametrize("container_type", [list, tuple, np.array])
def test_float_index_in_model_suggests_take(container_type, row_count):
    model = FormulaModel(lambda b, x: container_type(b)[x[0]] * x[1])
    inputs = np.tile([3, 0.5], (row_count, 1))
    with pytest.raises(TypeError, match=r"take\(table, i\)"):
        model.predict(inputs)
    with pytest.raises(TypeError, match=r"take\(table, i\)"):
        nn.fit(model, inputs, np.ones(row_count))


def test_float_index_in_loss_suggests_take():
    with pytest.raises(TypeError, match="the loss needs an int.*take"):
        nn.fit(nn.Layer(2, 2), *XOR, lambda output, target: -output[target])


@pytest.mark.parametrize("invalid_formula", [lambda b, x: b[0] + "1", lambda b, x: b[0] * x[9]])
def test_unrelated_error_does_not_suggest_take(invalid_formula):
    with pytest.raises((TypeError, ValueError)) as error_info:
        FormulaModel(invalid_formula).predict(X)
    assert "take" not in str(error_info.value)
