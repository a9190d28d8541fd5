"""Small two-dimensional classification datasets. Each is a pair `(X, y)`, with labels from 0."""

import numpy as np

from .data import Array, validate_integer

SPIRAL_TURN_COUNT = 1.5


def xor() -> tuple[Array, Array]:
    """Return the truth table of exclusive or, which is not linearly separable.

    >>> xor()[1]
    array([0, 1, 1, 0])
    """
    return np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]), np.array([0, 1, 1, 0])


def moons(n: int = 100, noise: float = 0.1, seed: int | None = 0) -> tuple[Array, Array]:
    """Return `n` points on two interleaved half circles.

    `noise` is the standard deviation of the Gaussian noise, which is generated from `seed`.

    >>> X, y = moons(10)
    >>> X.shape, int(y.sum())
    ((10, 2), 5)
    """
    labels, positions = _assign_labels_and_positions(n, class_count=2)
    upper_arc = np.c_[np.cos(np.pi * positions), np.sin(np.pi * positions)]
    lower_arc = (1, 0.5) - upper_arc
    points = np.where(labels[:, None] == 0, upper_arc, lower_arc)
    return _add_noise(points, noise, seed), labels


def spirals(
    n: int = 200, noise: float = 0.03, seed: int | None = 0, classes: int = 2
) -> tuple[Array, Array]:
    """Return `n` points on `classes` spiral arms, each with 1.5 turns around the origin.

    `noise` is the standard deviation of the Gaussian noise, which is generated from `seed`.

    >>> np.bincount(spirals(30, classes=3)[1])
    array([10, 10, 10])
    """
    class_count = validate_integer(classes, "classes", minimum=2)
    labels, positions = _assign_labels_and_positions(n, class_count)
    radius = 0.15 + 0.85 * positions
    angle = 2 * np.pi * (SPIRAL_TURN_COUNT * positions + labels / class_count)
    points = np.c_[radius * np.cos(angle), radius * np.sin(angle)]
    return _add_noise(points, noise, seed), labels


def _assign_labels_and_positions(row_count: int, class_count: int) -> tuple[Array, Array]:
    """Return the labels of `row_count` rows in `class_count` classes, and their curve positions.

    A position is the parameter, from 0 to 1, of the curve of the row's class. The rows are
    shuffled, so that any slice of them samples every part of every curve.
    """
    row_count = validate_integer(row_count, "n")
    indices = np.random.default_rng(0).permutation(row_count)
    return indices % class_count, indices / max(row_count - 1, 1)


def _add_noise(points: Array, standard_deviation: float, seed: int | None) -> Array:
    return points + np.random.default_rng(seed).normal(0, standard_deviation, points.shape)
