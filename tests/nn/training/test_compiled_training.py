"""Tests that compiled training matches eager training and runs its steps in the compiled loop."""

import copy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from nn.training import steps
from tests.counting import count_calls
from tests.nn.small_models import FormulaModel, X, Y, get_parameter_data


def compute_recurrence(b, x):
    hidden_state = 0.0
    for element in x:
        hidden_state = ag.tanh(b[0] * hidden_state + b[1] * element + b[2])
    return hidden_state * b[3]


MODEL_FACTORIES = {
    "mlp": lambda: nn.MLP(5, [7, 5, 1], activation="leaky_relu", seed=0),
    "whitened": lambda: nn.Sequential(nn.Whiten().fit(X), nn.MLP(5, [4, 1], seed=0)),
    "builtin_sum": lambda: FormulaModel(lambda b, x: sum(w * v for w, v in zip(b, x, strict=True))),
    "numpy": lambda: FormulaModel(lambda b, x: np.sum(np.tanh(np.reshape(b, (4, 5)) @ x)), 20),
    "recurrent": lambda: FormulaModel(compute_recurrence),
    "nested_grad": lambda: FormulaModel(
        lambda b, x: ag.grad(lambda t: ag.sin(b[0] * t + b[1]))(x[0])
    ),
    "nan_in_unselected_branch": lambda: FormulaModel(
        lambda b, x: ag.where(x[0] > 0, ag.sqrt(x[0] * b[4]), b[1])
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("batch_size", [None, 1, 10])
@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_compiled_training_matches_eager_training(model_name, batch_size):
    def run_training(compile):
        model = MODEL_FACTORIES[model_name]()
        model.freeze(model.parameters()[2])
        options = {"penalty": nn.weight_elimination(0.01), "validation": (X[:9], Y[:9]), "seed": 0}
        history = nn.fit(model, X, Y, epochs=3, batch_size=batch_size, compile=compile, **options)
        return [
            *history.loss,
            *history.validation_loss,
            *get_parameter_data(model),
            *model.predict(X),
        ]

    assert_allclose(run_training(compile=True), run_training(compile=False), rtol=1e-8, atol=1e-12)


def test_model_with_too_many_paths_runs_eagerly_and_warns_once():
    inputs = np.random.default_rng(0).normal(size=(300, 9))
    targets = inputs[:, 0]
    model = FormulaModel(lambda b, x: sum(w * v for w, v in zip(b, x, strict=True) if v > 0), 9)
    eager_model = copy.deepcopy(model)
    with pytest.warns(UserWarning, match="running eagerly.*branches") as warning_records:
        nn.fit(model, inputs, targets, epochs=3, validation=(inputs, targets))
    nn.fit(eager_model, inputs, targets, epochs=3, compile=False)
    assert_allclose(get_parameter_data(model), get_parameter_data(eager_model))
    assert [record.filename for record in warning_records] == [__file__]


class BranchingOptimizer(nn.Optimizer):
    def update(self, w, g, state, lr, t):
        if g > 0:
            return w - lr, ()
        return (w + lr if t < 5 else w), ()


class StepCountOptimizer(nn.Optimizer):
    """An optimizer whose update rule reads `self.steps`, which a trace must not constant-fold."""

    def update(self, w, g, state, lr, t):
        return w - lr * g / (1 + self.steps), ()


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize(
    "optimizer", ["adam", "bfgs", "newton", BranchingOptimizer, StepCountOptimizer]
)
def test_paths_first_taken_during_training_are_compiled(optimizer):
    final_weights = {}

    def compute_loss(output, target):
        residual = output - target
        if abs(residual) < 0.5:
            return residual * residual
        return abs(residual) + 0.1 * residual * residual

    def run_training(compile):
        model = FormulaModel(lambda b, x: b[0] * x[0] + (b[1] if b[0] > -0.6 else max(b[2], x[1])))
        method = optimizer if isinstance(optimizer, str) else optimizer(model.parameters(), 0.2)
        lr = 0.2 if optimizer == "adam" else None
        epochs = 4 if optimizer in ("bfgs", "newton") else 30
        nn.fit(model, X, Y - 3 * X[:, 0], compute_loss, method, lr, epochs, compile=compile)
        final_weights[compile] = get_parameter_data(model)

    assert count_calls(compute_loss, lambda: run_training(compile=True)) < 40
    assert count_calls(compute_loss, lambda: run_training(compile=False)) > 40
    assert_allclose(final_weights[True], final_weights[False], rtol=1e-6)


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("optimizer", ["adam", "bfgs"])
def test_callback_causes_retrace_only_if_it_changes_captured_state(optimizer):
    gain = [1.0]

    def compute_output(b, x):
        return gain[0] * ag.tanh(ag.dot(b, x))

    def run_training(callback, compile=True):
        gain[0] = 1.0
        model = FormulaModel(compute_output)
        callback = partial(callback, model)
        nn.fit(model, X, Y, optimizer=optimizer, epochs=12, callback=callback, compile=compile)
        return get_parameter_data(model)

    def call_predict(model, epoch):
        model.predict(X)

    def increase_gain(model, epoch):
        gain[0] *= 1.1

    def set_unused_attribute(model, epoch):
        model.last_epoch = epoch

    assert count_calls(compute_output, lambda: run_training(call_predict)) < 15
    assert_allclose(
        run_training(increase_gain), run_training(increase_gain, compile=False), rtol=1e-6
    )
    assert run_training(set_unused_attribute) == run_training(lambda model, epoch: None)


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16, ">f8"])
def test_training_on_any_dtype_matches_float64(dtype):
    def fit_and_predict(inputs):
        model = FormulaModel(ag.dot)
        nn.fit(model, inputs, Y, epochs=2, batch_size=9, seed=0)
        return model.predict(inputs).tolist()

    inputs = (abs(X) * 60).astype(dtype)
    assert fit_and_predict(inputs) == fit_and_predict(inputs.astype(float))


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("penalty", [nn.weight_decay(0.1), nn.weight_elimination(0.1, scale=0.2)])
def test_built_in_penalty_matches_equivalent_user_defined_penalty(penalty):
    def run_training(penalty):
        model = nn.MLP(5, [9, 1], seed=0)
        history = nn.fit(model, X, Y, "sse", epochs=4, batch_size=10, seed=0, penalty=penalty)
        return history.loss + get_parameter_data(model)

    assert_allclose(run_training(penalty), run_training(lambda params: penalty(params)), rtol=1e-9)


@pytest.mark.parametrize("penalty", [None, nn.weight_decay(0.01), lambda params: params[0] ** 2])
@pytest.mark.parametrize(("batch_size", "expected_step_count"), [(None, 40), (10, 120)])
def test_fit_runs_every_step_in_compiled_loop(
    batch_size, expected_step_count, penalty, monkeypatch
):
    loop_bodies = []
    original_prepare_loop = steps.prepare_loop

    def record_loop(*body):
        loop_bodies.append(body)
        return original_prepare_loop(*body)

    monkeypatch.setattr(steps, "prepare_loop", record_loop)
    monkeypatch.setattr(
        steps.StepRunner, "_run_python_loop", lambda *_: pytest.fail("a step ran in Python")
    )
    model = nn.MLP(5, [16, 1], seed=0)
    adam = nn.Adam(model.parameters(), lr=0.01)
    options = {"batch_size": batch_size, "penalty": penalty, "seed": 0}
    history = nn.fit(model, X, Y, optimizer=adam, epochs=40, **options)
    assert loop_bodies
    assert adam.steps == expected_step_count
    assert history.loss[-1] < history.loss[0] / 2
