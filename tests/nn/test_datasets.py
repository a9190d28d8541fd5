import numpy as np

import nn


def test_datasets_are_balanced_and_seeded():
    for generate_dataset in (nn.datasets.moons, nn.datasets.spirals):
        X, y = generate_dataset(60)
        assert X.shape == (60, 2)
        assert y.sum() == 30
        assert np.array_equal(X, generate_dataset(60)[0])
        assert not np.array_equal(X, generate_dataset(60, seed=1)[0])
