"""End-to-end tests of `fit`: published results, callbacks, invalid arguments and interrupts."""

import _thread
import random
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split

import autograd_core as ag
import nn
from autograd_core import Value
from nn.models.leaves import find_leaves
from nn.training import monitors
from tests.counting import count_calls
from tests.nn.small_models import XOR, FormulaModel, X, Y, get_parameter_data


def test_sgd_step_matches_mazur_example():
    """Compare the loss and weights with Matt Mazur's "A Step by Step Backpropagation Example"."""
    model = nn.MLP(2, [2, 2], activation="sigmoid", output="sigmoid")
    initial_weights = [0.15, 0.2, 0.35, 0.25, 0.3, 0.35, 0.4, 0.45, 0.6, 0.5, 0.55, 0.6]
    for parameter, weight in zip(model.parameters(), initial_weights, strict=True):
        parameter.data = weight
    biases = model.parameters()[2::3]
    model.freeze(*biases)
    history = nn.fit(model, [[0.05, 0.1]], [[0.01, 0.99]], "sse", "sgd", lr=0.5, epochs=1)
    assert history.loss == pytest.approx([0.298371109], abs=1e-9)
    hidden_weights = [0.149780716, 0.19956143, 0.24975114, 0.29950229]
    output_weights = [0.35891648, 0.408666186, 0.51130127, 0.56137012]
    assert get_parameter_data(model) == pytest.approx(hidden_weights + output_weights, abs=5e-9)


def test_losses_match_micrograd_demo():
    random.seed(1337)
    model = nn.MLP(2, [16, 16, 1], init="uniform")
    sgd = nn.SGD(model.parameters(), lr=lambda step: 1 - 0.009 * step)
    dataset = make_moons(100, noise=0.1, random_state=1337)
    history = nn.fit(model, *dataset, "hinge", sgd, epochs=100, penalty=nn.weight_decay(1e-4))
    assert history.loss[::99] == pytest.approx([0.8958441028683222, 0.010978370135492717], 1e-8)


def test_fit_learns_to_classify_handwritten_digits():
    images, labels = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(images / 16, labels, random_state=0, stratify=labels)
    model = nn.MLP(64, [32, 10], seed=0)
    nn.fit(model, X, y, "cross_entropy", epochs=30, batch_size=32, seed=0)
    assert np.mean(model.classify(X_test) == y_test) >= 0.95


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("optimizer", ["adam", "bfgs"])
def test_callback_can_change_weights_captured_state_and_parameter_list(optimizer):
    def run_training(compile):
        settings = {"gain": 1.0}
        model = FormulaModel(lambda b, x: settings["gain"] * ag.dot(b, x))

        def modify_model(epoch):
            model.b[0].data = min(model.b[0].data, 0)
            if epoch == 1:
                settings["gain"] += 1
            if epoch == 2:
                model.freeze(model.b[3])

        nn.fit(model, X, Y, optimizer=optimizer, epochs=5, callback=modify_model, compile=compile)
        return [coefficient.data for coefficient in model.b]

    assert_allclose(run_training(compile=True), run_training(compile=False), rtol=1e-6)


def test_status_distinguishes_convergence_from_slow_progress():
    assert nn.fit(FormulaModel(ag.dot), X, Y).status == "converged"
    with pytest.warns(UserWarning, match="because y ranges from"):
        history = nn.fit(FormulaModel(ag.dot), X, Y * 1e9)
    assert history.status == "epoch limit"
    assert len(history.loss) == 5000


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"y": [0, 1, 1]}, "4 rows, but y has 3"),
        ({"X": XOR[0][:, :1]}, "2 inputs, got 1"),
        ({"X": XOR[0] * [1, np.nan]}, "nan at row 0, column 1"),
        ({"X": [["1", "2"]] * 4}, "only real numbers"),
        ({"X": [], "y": []}, "empty"),
        ({"y": [0, 1, 2, 0], "loss": "bce"}, "row 2"),
        ({"y": [0, 1, -1, 0], "loss": "hinge"}, "row 0"),
        ({"loss": "cross_entropy"}, "use 'bce'"),
        ({"loss": "nope"}, "unknown loss"),
        ({"loss": "bce", "output": "sigmoid"}, "logits"),
        ({"output": "step"}, "derivative is 0"),
        ({"optimizer": nn.Adam([Value(0)])}, "none of"),
        ({"optimizer": "bfgs", "batch_size": 2}, "full-batch.*got batch_size=2"),
        ({"optimizer": "bfgs", "lr": 0.5}, "full-batch.*got lr=0.5"),
        ({"optimizer": nn.Adam([Value(0)]), "lr": 0.5}, "lr=0.5 conflicts with the Adam instance"),
        ({"optimizer": "nope"}, "unknown optimizer 'nope'.*adam.*bfgs"),
        ({"optimizer": "lm", "loss": "bce"}, "got 'bce'.*use 'bfgs'"),
        ({"lr": -1}, "lr"),
        ({"epochs": 2.5}, "epochs"),
        ({"patience": 3}, "patience=3.*pass validation="),
        ({"validation": (XOR[0], [1])}, "validation y"),
        ({"validation": (XOR[0], XOR[0])}, "validation y"),
        ({"validation": (XOR[1], XOR[1])}, "X has 2 columns, but validation X has 1"),
        ({"penalty": 0.1}, "weight_decay"),
        ({"penalty": lambda params: params[0].data ** 2}, "penalty .* no gradient"),
        ({"loss": lambda output, target: (output.data - target) ** 2}, "loss .* no gradient"),
    ],
)
def test_fit_rejects_invalid_argument_before_changing_weights(overrides, message):
    options = {"X": XOR[0], "y": XOR[1], **overrides}
    model = nn.MLP(2, [3, 1], output=options.pop("output", "linear"), seed=0)
    initial_weights = get_parameter_data(model)
    with pytest.raises(ValueError, match=message):
        nn.fit(model, **options)
    assert get_parameter_data(model) == initial_weights


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("epochs", [20, 500])
def test_divergence_raises_and_leaves_last_finite_weights(epochs):
    compiled_model, eager_model = FormulaModel(ag.dot), FormulaModel(ag.dot)
    for model, compile in [(compiled_model, True), (eager_model, False)]:
        with pytest.raises(FloatingPointError, match="lower lr"):
            nn.fit(model, X, Y, optimizer="sgd", lr=1e3, epochs=epochs, compile=compile)
    assert np.isfinite(get_parameter_data(compiled_model)).all()
    assert_allclose(get_parameter_data(compiled_model), get_parameter_data(eager_model))


@pytest.fixture
def default_sigint_handler():
    """Install Python's default SIGINT handler, because a background job inherits `SIG_IGN`."""
    inherited_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited_handler)


@pytest.mark.usefixtures("default_sigint_handler")
def test_keyboard_interrupt_leaves_partially_trained_weights(monkeypatch):
    interrupt_timer = threading.Timer(0.05, _thread.interrupt_main)

    def start_timer_once(progress_bar, losses):
        if interrupt_timer.ident is None:
            interrupt_timer.start()

    # The progress bar is first updated after an epoch, so the interrupt arrives during training.
    monkeypatch.setattr(monitors.ProgressBar, "show_losses", start_timer_once)
    model = FormulaModel(ag.dot)
    with pytest.raises(KeyboardInterrupt):
        nn.fit(model, X, Y, epochs=10**9)
    initial_mse = np.mean((FormulaModel(ag.dot).predict(X) - Y) ** 2)
    assert np.mean((model.predict(X) - Y) ** 2) < initial_mse


def test_progress_bar_appears_only_after_delay(monkeypatch, capsys):
    nn.fit(FormulaModel(ag.dot), X, Y, epochs=1)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(monitors, "PROGRESS_BAR_DELAY_SECONDS", 0)
    nn.fit(FormulaModel(ag.dot), X, Y, epochs=3)
    assert "3/3" in capsys.readouterr().err


def test_model_checks_share_one_call_and_one_traversal_of_model():
    options = {"validation": (X, Y), "epochs": 0, "compile": False}
    for expensive_function in (FormulaModel.__call__, find_leaves):
        assert (
            count_calls(expensive_function, lambda: nn.fit(FormulaModel(ag.dot), X, Y, **options))
            == 1
        )
