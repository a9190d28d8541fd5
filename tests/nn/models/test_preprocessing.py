import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn


@pytest.mark.parametrize("scaler_type", [nn.Standardize, nn.Whiten])
def test_scaler_handles_constant_and_badly_scaled_columns(scaler_type):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)) * [1e-8, 1, 1e8], [0.1] * 200]
    scaler = scaler_type().fit(X)
    Z = scaler.transform(X)
    assert_allclose([Z.mean(axis=0), Z.std(axis=0)], [[0] * 4, [1, 1, 1, 0]], atol=1e-9)
    assert np.allclose(np.corrcoef(Z[:, :3].T), np.eye(3)) == (scaler_type is nn.Whiten)
    assert_allclose(scaler.inverse_transform(Z), X, rtol=1e-8)
    with pytest.raises(ValueError, match=r"call \.fit"):
        scaler_type()([1.0])


@pytest.mark.parametrize("scaler_type", [nn.Standardize, nn.Whiten])
@pytest.mark.parametrize(
    "column",
    [
        np.array([0.1 + 0.2, 0.3, 0.3, 0.3]),
        np.random.default_rng(0).dirichlet(np.ones(300), 50).cumsum(axis=1)[:, -1],
        np.array([0.3, np.nextafter(np.float32(0.3), 1)], np.float32),
        np.array([0.3, np.nextafter(np.float32(0.3), 1)], np.float32).astype(float),
        np.array([(a + 0.7) - a - 0.7 for a in np.arange(30) / 7]),
    ],
)
def test_column_that_varies_only_by_rounding_error_is_not_rescaled(scaler_type, column):
    assert np.ptp(column) > 0
    assert_allclose(scaler_type().fit(column).transform([float(column[0]) + 0.01]), 0.01)


def test_column_with_small_range_and_large_offset_is_rescaled():
    microseconds = 1.7e15 + np.array([0, 100])
    assert_allclose(nn.Standardize().fit(microseconds).transform(microseconds), [-1, 1])


def test_whiten_does_not_amplify_rounding_error_between_collinear_columns():
    x = np.random.default_rng(0).normal(size=100)
    scaler = nn.Whiten().fit(np.c_[x, x + 1e9])
    assert abs(scaler.transform([[0, 1e9 + 0.01]])).max() < 1
