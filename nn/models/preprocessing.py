"""Scalers: modules without parameters that normalize a model's inputs."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from autograd_core import Scalar, dot

from ..data import (
    Array,
    Scalars,
    as_list,
    as_table,
    estimate_rounding_error,
    find_varying_columns,
    get_column_names,
)
from .bookkeeping import Fitted
from .columns import check_columns, check_row
from .layers import Layer
from .module import Module, set_fit_record

MIN_STANDARD_DEVIATION = 1e-9  # along a principal axis; `Whiten` does not rescale below it


class Standardize(Module):
    """A scaler that gives each column mean 0 and standard deviation 1.

    A column that is constant, up to rounding error, is centered but not rescaled.

    >>> Standardize().fit([[0, 7], [4, 7]]).transform([[4, 7]])
    array([[1., 0.]])
    """

    mean: Array
    scale: Array

    @property
    def nin(self) -> int:
        """The number of inputs. Reading it before `fit` raises ValueError."""
        if "mean" not in vars(self):
            raise ValueError(f"{type(self).__name__} is not fitted: call .fit(X) first")
        return len(self.mean)

    def fit(self, X: ArrayLike) -> Self:
        """Compute the mean and the standard deviation of each column of `X`, and return self."""
        table = as_table(X, "X")
        is_varying = find_varying_columns(table)
        self.mean = np.where(is_varying, table.mean(axis=0), table[0])
        # Dividing by the range first prevents overflow when `std` squares the data.
        column_ranges = np.where(is_varying, np.ptp(table, axis=0), 1.0)
        deviations = column_ranges * ((table - self.mean) / column_ranges).std(axis=0)
        self.scale = np.where(is_varying, deviations, 1.0)
        set_fit_record(self, Fitted(columns=get_column_names(X)))
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the normalized rows of `X`, in the shape of `X`."""
        return self.predict(X).reshape(np.shape(X))

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return the rows that `transform` maps to `X`."""
        check_columns(self, X)
        table = as_table(X, "X")
        self._validate_input_count(table.shape[1])
        return (self._invert_mixing(table) * self.scale + self.mean).reshape(np.shape(X))

    def __call__(self, x: Scalars) -> list[Scalar]:
        check_row(self, x)
        inputs = as_list(x)
        self._validate_input_count(len(inputs))
        return [
            (value - mean) / scale
            for value, mean, scale in zip(inputs, self.mean, self.scale, strict=True)
        ]

    def _invert_mixing(self, table: Array) -> Array:
        """Return `table` unchanged. `Whiten` overrides this to invert its decorrelation."""
        return table

    def _validate_input_count(self, input_count: int) -> None:
        if input_count != self.nin:
            raise ValueError(f"{type(self).__name__} expected {self.nin} inputs, got {input_count}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Whiten(Standardize):
    """A scaler that standardizes the columns, and then decorrelates them (ZCA whitening).

    >>> X = [[0, 0], [1, 2], [2, 1], [3, 3]]
    >>> np.allclose(np.corrcoef(Whiten().fit(X).transform(X).T), np.eye(2))
    True
    """

    mixing: Array  # the symmetric matrix that decorrelates the standardized columns

    def fit(self, X: ArrayLike) -> Self:
        """Compute the column statistics and the mixing matrix of `X`, and return self."""
        super().fit(X)
        table = as_table(X, "X")
        is_varying = find_varying_columns(table)
        standardized = is_varying * (table - self.mean) / self.scale
        _, singular_values, axes = np.linalg.svd(standardized, full_matrices=False)
        deviations = singular_values / np.sqrt(len(table))
        rounding_errors = abs(axes) @ (is_varying * estimate_rounding_error(table) / self.scale)
        # Each principal axis is scaled to unit variance, unless its variance is rounding error.
        is_significant = deviations > MIN_STANDARD_DEVIATION + rounding_errors
        factors = 1 / np.where(is_significant, deviations, 1.0)
        self.mixing = np.eye(self.nin) + axes.T * (factors - 1) @ axes
        return self

    def __call__(self, x: Scalars) -> list[Scalar]:
        standardized = super().__call__(x)
        return [dot(row, standardized) for row in self.mixing.tolist()]

    def _invert_mixing(self, table: Array) -> Array:
        return np.linalg.solve(self.mixing, table.T).T


def fold_input_scaler(layer: Layer, scaler: Standardize) -> None:
    """Fold `scaler` into the weights of `layer`, so that the layer takes unscaled inputs."""
    for neuron in layer.neurons:
        for weight, mean, scale in zip(neuron.w, scaler.mean, scaler.scale, strict=True):
            weight.data /= scale
            neuron.b.data -= weight.data * mean


def fold_target_scaler(layer: Layer, scaler: Standardize) -> None:
    """Fold the inverse of `scaler` into a linear `layer`, so that it returns unscaled targets."""
    for neuron, mean, scale in zip(layer.neurons, scaler.mean, scaler.scale, strict=True):
        for weight in neuron.w:
            weight.data *= scale
        neuron.b.data = neuron.b.data * scale + mean
