"""Tests of `History.plot` and of the training progress bar."""

import pytest
from matplotlib.figure import Figure

import nn


def test_plot_shows_each_loss_by_epoch():
    history = nn.History(loss=[1, 0.1, 0.01], validation_loss=[2, 1, 3])
    axes = history.plot(Figure().subplots())
    assert [list(line.get_ydata()) for line in axes.lines] == [[1, 0.1, 0.01], [2, 1, 3]]
    assert list(axes.lines[0].get_xdata()) == [1, 2, 3]
    assert axes.get_yscale() == "log"


def test_early_stopping_fills_progress_bar_and_marks_best_epoch(monkeypatch, capsys):
    monkeypatch.setattr("nn.training.monitors.PROGRESS_BAR_DELAY_SECONDS", 0)
    model = nn.Neuron(1, activation="linear", seed=0)
    history = nn.fit(model, [0], [1], validation=([0], [0.1]), patience=5)
    best_epoch, best_loss = history.kept, min(history.validation_loss)
    assert history.validation_loss[best_epoch - 1] == best_loss
    assert (model([0]).data - 0.1) ** 2 == best_loss

    final_bar = capsys.readouterr().err.split("\r")[-1]
    assert final_bar.startswith("100%")
    assert f"{best_epoch + 5}/{best_epoch + 5}" in final_bar
    assert "stopped early" in final_bar

    marker_line = history.plot(Figure().subplots()).lines[-1]
    assert marker_line.get_xdata()[0] == best_epoch
    assert marker_line.get_label() == f"best: epoch {best_epoch}"


def test_progress_bar_writes_to_stdout_in_notebook(monkeypatch, capsys):
    monkeypatch.setattr("nn.training.monitors.PROGRESS_BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr("nn.training.monitors.get_notebook_shell", object)
    assert nn.fit(nn.Neuron(1, seed=0), [0], [1], epochs=2).kept is None
    captured = capsys.readouterr()
    assert "2/2" in captured.out
    assert not captured.err


@pytest.mark.parametrize("scale", ["log", "symlog"])
def test_plot_accepts_logarithmic_x_axis(scale):
    axes = Figure().subplots()
    axes.set_xscale(scale)
    nn.History([30.0, 2.0, 1.0]).plot(axes)
    assert list(axes.lines[0].get_ydata()) == [30, 2, 1]
    assert axes.get_xscale() == scale
