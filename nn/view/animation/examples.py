"""The examples that an animation plots, and the interpretation of outputs as classes."""

import numpy as np

from ...data import Array, Dataset
from ...losses import bce, cross_entropy, hinge
from ...models.module import get_fit_record
from ...training.objective import Objective
from ..boundary import compute_padded_range

MAX_EVALUATED_ROWS = 2000  # on which the gradient and the accuracy are measured
MAX_PLOTTED_ROWS = 500  # from each of the training and the validation set
CONFIDENT_MARGIN = 4  # a difference of two logits that gives a probability near 1


def sample_rows(data: Dataset, max_rows: int = MAX_EVALUATED_ROWS) -> Dataset:
    """Return a deterministic sample of at most `max_rows` rows of `data`, with `X` as floats."""
    row_indices = np.sort(np.random.default_rng(0).permutation(len(data.X))[:max_rows])
    subset = data.select_rows(row_indices)
    return subset._replace(X=subset.X.astype(float))


def compute_grid_bounds(X: Array) -> tuple[Array, Array]:
    """Return the lower and the upper plot bounds for the first two columns of `X`."""
    padding_fraction = 0.1 if X.shape[1] == 2 else 0.04
    return compute_padded_range(X[:, :2].astype(float), padding_fraction)


class PlottedExamples:
    """Samples of the training and the validation set, and the class labels of their targets."""

    def __init__(
        self, objective: Objective, validation_objective: Objective | None, input_names: list[str]
    ) -> None:
        self.input_names = input_names
        self.loss = objective.loss
        self.grid_bounds = compute_grid_bounds(objective.data.X)
        self.evaluated_targets = sample_rows(objective.data).y  # the rows that `ModelProbe` uses
        self.datasets = [sample_rows(objective.data, MAX_PLOTTED_ROWS)]
        if validation_objective:
            self.datasets.append(sample_rows(validation_objective.data, MAX_PLOTTED_ROWS))
        fit_record = get_fit_record(objective.model)
        assert fit_record  # set by the `fit` that is in progress
        self.threshold = fit_record.threshold
        self.binary_labels = fit_record.label_pair

    @property
    def outputs_are_logits(self) -> bool:
        return self.loss in (bce, cross_entropy)

    def get_class_names(self, output_count: int) -> list[str]:
        """Return the class names of a model with `output_count` outputs, or [] for regression."""
        y = self.evaluated_targets
        is_binary = np.isin(y, self.binary_labels).all()
        if output_count == 1:
            is_classifier = self.threshold is not None and (is_binary or self.loss is bce)
            return [f"{label:g}" for label in self.binary_labels] if is_classifier else []
        is_one_hot = is_binary and ((y == self.binary_labels[1]).sum(axis=1) == 1).all()
        is_class_index = y.shape[1] == 1 and np.isin(y, range(output_count)).all()
        is_classifier = self.loss is cross_entropy or is_one_hot or is_class_index
        return [str(k) for k in range(output_count)] if is_classifier else []

    def get_class_indices(self, y: Array, output_count: int) -> Array:
        """Return the class index of each row of the targets `y`, for `output_count` outputs."""
        if output_count == 1:
            return (y[:, 0] > np.mean(self.binary_labels)).astype(int)
        return y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0].astype(int)

    def compute_class_scores(self, outputs: Array) -> Array:
        """Convert `outputs` to class scores on the scale of logits, indexed first by class.

        The class with the highest score is the prediction. `outputs` is indexed first by output. A
        single output is compared with `threshold`.
        """
        if len(outputs) == 1:
            outputs = np.array([np.full_like(outputs[0], self.threshold), outputs[0]])
        if self.outputs_are_logits:
            return outputs
        # An output that equals its label is half of `label_distance` from the threshold.
        label_distance = 2 if self.loss is hinge else self.binary_labels[1] - self.binary_labels[0]
        return outputs * (2 * CONFIDENT_MARGIN) / label_distance
