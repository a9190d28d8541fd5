import io
import pickle

import pytest

import autograd_core as ag
import nn
from tests.nn.small_models import build_mazur_network


def test_signals_match_mazur_example_and_leave_grads_unchanged():
    net, x = build_mazur_network(), [ag.Value(0.05), 0.1]
    h1, _, o1, _ = rows = net.signals(x, [0.01, 0.99])
    actual = [h1.net, h1.activation, o1.net, o1.activation, o1.delta]
    assert actual == pytest.approx([0.3775, 0.593269992, 1.105905967, 0.75136507, 0.138498562])
    assert str(rows).splitlines()[4].split() == ["o1", "1.106", "0.7514", "0.1385"]
    assert not any(p.grad for p in [*net.parameters(), x[0]])


def test_signals_accepts_loss_argument():
    layer = nn.Layer(1, 2, activation="linear", init="uniform")
    assert [row.delta for row in layer.signals(0, 1, loss="cross_entropy")] == [0.5, -0.5]


@pytest.mark.parametrize(
    ("loss", "output_count", "loss_description"),
    [("bce", 1, "binary cross"), ("cross_entropy", 2, "the cross"), ("mse", 1, "mean squared")],
)
def test_delta_uses_last_fit_loss_after_save_and_pickle(
    loss, output_count, loss_description, tmp_path
):
    model = nn.MLP(2, [3, output_count], activation="tanh", seed=0)
    X, y = nn.datasets.xor()
    nn.fit(model, X, y, loss, epochs=3)
    model.save(tmp_path / "net.json")
    getattr(nn, loss)(model(X[1]), y[1]).backward()
    expected_delta = model.layers[-1].neurons[-1].b.grad
    for model_variant in (model, nn.load(tmp_path / "net.json"), pickle.loads(pickle.dumps(model))):
        assert model_variant.signals(X[1], y[1])[-1].delta == pytest.approx(expected_delta)
        source = model_variant.draw(X[1], y[1]).source
        assert f"δ {expected_delta:.4g}" in source and loss_description in source


def test_user_defined_loss_must_be_passed_explicitly():
    def compute_cubed_error(output, target):
        return abs(output - target) ** 3

    model = nn.Neuron(1, activation="linear", init="uniform")
    nn.fit(model, [0], [2], compute_cubed_error, epochs=0)
    for method in (model.signals, model.draw):
        with pytest.raises(ValueError, match="pass it as loss="):
            method([0], 2)
    assert "δ -12" in model.draw([0], 2, loss=compute_cubed_error).source
    assert "net 0" in model.draw([0]).source


def test_signals_table_is_aligned_in_cp1252(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", stream)
    print(nn.Neuron(1, name="θ").signals([1], 0), flush=True)
    heading, separator, row = stream.buffer.getvalue().decode("cp1252").splitlines()
    assert heading.endswith("delta = dloss/dnet") and row.startswith(r"\u03b8")
    assert len(heading) == len(separator) == len(row)
