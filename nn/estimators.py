"""scikit-learn estimators that standardize their data and choose their own hyperparameters."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

try:
    from sklearn import config_context
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "nn.Classifier and nn.Regressor need scikit-learn 1.10 or later: "
        "pip install -U scikit-learn"
    ) from error

from autograd_core.inputs import reject_masked

from .data import (
    Array,
    Dataset,
    as_table,
    attach_sample_weight,
    find_varying_columns,
    get_column_names,
    normalize_sample_weight,
    validate_integer,
    validate_table,
)
from .losses import Loss, cross_entropy, mse
from .models.bookkeeping import Fitted
from .models.columns import check_columns
from .models.layers import MLP, Sequential
from .models.module import set_fit_record
from .models.preprocessing import Standardize, fold_target_scaler
from .training.defaults import apply_integer_weights, sort_rows, train_with_defaults
from .training.inference import predict_table
from .training.labels import infer_fitted, record_checksums, record_fit

# The size of the hidden layer for hidden=None.
ROWS_PER_HIDDEN_NEURON = 10
MIN_HIDDEN_SIZE = 32
MAX_HIDDEN_SIZE = 100

MAX_SEED = np.iinfo(np.int32).max


class _MLPEstimator(BaseEstimator):
    """The hyperparameters and the training code that both estimators share."""

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        random_state: int | np.random.RandomState | None = None,
        *,
        decay: float | None = None,
        epochs: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.random_state = random_state
        self.decay = decay
        self.epochs = epochs

    def _convert_inputs(self, X: ArrayLike, *y: ArrayLike, **options: Any) -> Any:
        """Return `X` as a table, or (X, y) if `y` is passed, validated by scikit-learn.

        `options` are passed to `validate_data`.
        """
        validate_table(X, "X")  # scikit-learn would silently convert masks and dates
        with config_context(assume_finite=False):  # this is the only check for nan
            return validate_data(self, X, *y, dtype=(np.float64, np.float32), order="C", **options)

    def _get_hidden_sizes(self, row_count: int) -> list[int]:
        """Return the sizes of the hidden layers for a dataset of `row_count` rows."""
        if self.hidden is None:
            size = row_count // ROWS_PER_HIDDEN_NEURON
            return [min(max(size, MIN_HIDDEN_SIZE), MAX_HIDDEN_SIZE)]
        is_one_size = isinstance(self.hidden, Integral) or np.ndim(self.hidden) != 1
        sizes: Any = [self.hidden] if is_one_size else self.hidden
        return [validate_integer(size, "each size in hidden") for size in sizes]

    def _fit_network(
        self, data: Dataset, column_names: tuple[str, ...], output_count: int, loss: Loss
    ) -> MLP:
        """Return a new MLP with `output_count` outputs, trained on `data` to minimize `loss`.

        Also set `model_`, `decay_` and `history_`. The input scaler records `column_names`.
        """
        row_count, input_count = data.X.shape
        layer_sizes = [*self._get_hidden_sizes(row_count), output_count]
        seed = int(check_random_state(self.random_state).randint(MAX_SEED))
        network = MLP(input_count, layer_sizes, seed=seed)
        scaler = _fit_scaler(data.X, data.sample_weight)
        set_fit_record(scaler, Fitted(columns=column_names))
        data = data._replace(X=_apply_scaler(scaler, data.X))
        self.decay_, self.history_ = train_with_defaults(
            network, data, loss, self.decay, self.epochs, seed
        )
        self.model_ = Sequential(scaler, network)
        return network

    def _predict_outputs(self, X: ArrayLike) -> Array:
        """Validate `X`, and return the outputs of `model_` for each row."""
        check_is_fitted(self, "model_")
        table = self._convert_inputs(X, reset=False)
        check_columns(self.model_, X)  # scikit-learn does not check the order of numbered columns
        return predict_table(self.model_, table)


class Classifier(ClassifierMixin, _MLPEstimator):
    """A relu MLP on standardized inputs, for numeric or string labels. See docs/estimators.md.

    >>> sizes, names = [[1], [2], [3], [70], [80], [90]], ["cat"] * 3 + ["cow"] * 3
    >>> Classifier(random_state=0).fit(sizes, names).predict([[4], [60]]).tolist()
    ['cat', 'cow']
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new network on the rows of `X` and the labels `y`, and return the estimator.

        Raise ValueError if the rows with a positive `sample_weight` have fewer than two classes.
        """
        reject_masked(y, "y")
        column_names = get_column_names(X)
        X, y = self._convert_inputs(X, y)
        check_classification_targets(y)
        classes, class_indices = np.unique(y, return_inverse=True)
        data = _create_dataset(X, class_indices, sample_weight)

        # A class whose rows all have weight 0 is absent from `data`, so the rest are renumbered.
        remaining_indices, class_indices = np.unique(data.y, return_inverse=True)
        classes = classes[remaining_indices.astype(int)]
        if len(classes) < 2:
            raise ValueError(
                f"Classifier.fit: y must have at least two classes, got one class: {classes[0]}"
            )
        data = sort_rows(data._replace(y=class_indices.astype(float)))
        self._fit_network(data, column_names, len(classes), cross_entropy)
        self.classes_ = classes
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable label for each row of `X`."""
        class_indices = self._predict_outputs(X).argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probability of each of `classes_`, for each row of `X`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the log of `predict_proba(X)`, finite even if a probability underflows to 0."""
        logits = self._predict_outputs(X)
        logits = logits - logits.max(axis=1, keepdims=True)
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


class Regressor(RegressorMixin, _MLPEstimator):
    """A relu MLP on standardized data, for one or more numeric targets. See docs/estimators.md.

    >>> years = np.arange(1990, 2021)[:, None]
    >>> Regressor(random_state=0).fit(years, 1000 * years[:, 0]).predict([[2000]]).round(-3)
    array([2000000.])
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new network on the rows of `X` and the targets `y`, and return the estimator."""
        validate_table(y, "y")
        column_names = get_column_names(X)
        X, y = self._convert_inputs(X, y, multi_output=True, y_numeric=True)
        data = sort_rows(_create_dataset(X, y, sample_weight))
        target_scaler = _fit_scaler(data.y, data.sample_weight)
        standardized_data = data._replace(y=_apply_scaler(target_scaler, data.y))
        network = self._fit_network(standardized_data, column_names, data.y.shape[1], mse)

        # Fold the inverse scaling into the last layer. A scale of 0 makes it predict a constant
        # target exactly.
        target_scaler.scale *= find_varying_columns(data.y)
        fold_target_scaler(network.layers[-1], target_scaler)
        # The recorded labels and penalty applied to the standardized targets.
        record_fit(network, infer_fitted(data.y, mse))
        record_checksums([network])
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the predicted target, or targets, for each row of `X`."""
        return self._predict_outputs(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _create_dataset(X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Dataset:
    """Return a `Dataset` of the validated `X` and `y`, with `sample_weight` applied."""
    data = attach_sample_weight(Dataset(X, as_table(y, "y")), sample_weight)
    return apply_integer_weights(data)


def _fit_scaler(table: Array, sample_weight: Array | None) -> Standardize:
    """Return a scaler that gives each column of `table` mean 0 and variance 1.

    Both moments are weighted by `sample_weight`, unless it is None.
    """
    scaler = Standardize().fit(table)
    if sample_weight is None:
        return scaler
    # The weighted moments are computed after standardizing, since raw squares could overflow.
    weights = normalize_sample_weight(sample_weight)
    standardized = _apply_scaler(scaler, table)
    mean = np.mean(weights * standardized, axis=0)
    deviation = np.sqrt(np.mean(weights * (standardized - mean) ** 2, axis=0))
    is_varying = find_varying_columns(table) & (deviation > 0)
    scaler.mean = scaler.mean + mean * scaler.scale
    scaler.scale = scaler.scale * np.where(is_varying, deviation, 1.0)
    return scaler


def _apply_scaler(scaler: Standardize, table: Array) -> Array:
    """Return `table` standardized by `scaler`, without the compilation that `transform` needs."""
    return (table - scaler.mean) / scaler.scale
