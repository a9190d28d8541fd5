import numpy as np
import pytest

import nn


def test_autosize_returns_small_model_for_unscaled_data():
    x = np.linspace(700, 1300, 90)
    y = 50 + np.sin(x / 50)
    model, log = nn.autosize(x[::2], y[::2], (x[1::2], y[1::2]), target_error=1e-2, seed=0)
    assert np.mean((model.predict(x) - y) ** 2) <= 1e-2
    assert len(model.parameters()) <= 25
    assert [trial.action for trial in log] == ["grow"] * (len(log) - 1) + ["done"]


def test_autosize_shrinks_on_noise_and_warns_if_target_is_unreachable():
    x, y = np.random.default_rng(1).normal(size=(2, 20))
    with pytest.warns(UserWarning, match="no size"):
        _, log = nn.autosize(x[:10], y[:10], (x[10:], y[10:]), target_error=0.05, seed=0)
    assert "shrink" in [trial.action for trial in log]
    assert log[-1].action == "give up"
