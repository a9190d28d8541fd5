"""Inference of a binary classifier's labels and decision threshold from its targets and loss."""

import math

import numpy as np

from autograd_core import Scalar, Value
from autograd_core.compiler import use_compiled_semantics
from autograd_core.floats import SuppressFloatWarnings
from autograd_core.operation import get_data

from ..data import Array
from ..intervals import PROBABILITY, Interval
from ..losses import Loss, bce, compute_row_loss, hinge, mse, sse
from ..models.layers import unwrap_single_output

Labels = tuple[float, ...]  # up to two, in ascending order

# The sample offsets from a candidate threshold, in units of the distance between the labels.
SYMMETRY_TEST_OFFSETS = (-0.45, -0.2, 0.1, 0.3, 0.45)
SYMMETRY_TOLERANCE = 1e-6


def infer_labels(y: Array, loss: Loss, previous_labels: Labels) -> Labels:
    """Return the labels of the targets `y`, or () if they are regression targets.

    The `previous_labels` remain unless `y` contradicts them, so that a batch with only one class
    changes nothing.
    """
    min_target, max_target = float(y.min()), float(y.max())
    has_intermediate_values = ((min_target < y) & (y < max_target)).any()
    if has_intermediate_values:
        are_probabilities = 0 <= min_target < max_target <= 1
        return (0, 1) if are_probabilities else ()

    labels = {min_target, max_target}
    is_binary_loss = loss in (bce, hinge)
    if is_binary_loss and previous_labels[1:] != (1,):  # its positive label is always 1
        previous_labels = ()
    if labels <= set(previous_labels) or (loss is bce and previous_labels == (0, 1)):
        return previous_labels
    if len(labels) == 1 and is_binary_loss:
        labels = {-1.0 if min_target < 0 else 0.0, 1.0}
    elif len(labels) == len(previous_labels) == 1:
        labels.update(previous_labels)
    are_integers = all(label % 1 == 0 for label in labels)
    return tuple(int(label) if are_integers else label for label in sorted(labels))


def infer_threshold(
    loss: Loss, labels: Labels, output_bounds: Interval, output_count: int
) -> float | None:
    """Return the decision threshold that `loss` implies for the two `labels`, or None if unknown.

    The model has `output_count` outputs, which lie within `output_bounds`.
    """
    if loss is bce and labels[0] >= 0:
        probability = sum(labels) / 2
        return math.log(probability / (1 - probability))
    if loss in (bce, hinge):
        return 0.0
    midpoint = float(np.clip(labels, *output_bounds).mean())
    if loss in (mse, sse) or output_bounds == PROBABILITY:
        return midpoint

    # A user-defined loss determines a threshold only if it is symmetric about exactly one
    # candidate. Symmetry with equal class weights takes precedence.
    lower_bound, _ = output_bounds
    ratios = {
        candidate: _compute_symmetry_ratio(loss, labels, candidate, output_count)
        for candidate in (midpoint, 0.0)
        if candidate > lower_bound
    }
    thresholds = [candidate for candidate, ratio in ratios.items() if math.isclose(ratio, 1)]
    if not thresholds:
        thresholds = [candidate for candidate, ratio in ratios.items() if ratio]
    return thresholds[0] if len(thresholds) == 1 else None


def _compute_symmetry_ratio(loss: Loss, labels: Labels, center: float, output_count: int) -> float:
    """Return the ratio of the class weights if `loss` is symmetric about `center`, or else 0.

    Symmetric means that, up to a constant, loss(center + d, upper label) is equal to
    ratio * loss(center - d, lower label) for each d. The two `labels` are in ascending order, and
    the model has `output_count` outputs.
    """
    lower_label, upper_label = labels
    offsets = (upper_label - lower_label) * np.array(SYMMETRY_TEST_OFFSETS)

    def compute_loss(output: float, label: float) -> float:
        outputs: list[Scalar] = [Value(output) for _ in range(output_count)]
        targets = np.full(output_count, float(label))
        return get_data(compute_row_loss(loss, unwrap_single_output(outputs), targets))

    try:
        with SuppressFloatWarnings(), use_compiled_semantics():
            lower_losses = np.array([compute_loss(center - d, lower_label) for d in offsets])
            upper_losses = np.array([compute_loss(center + d, upper_label) for d in offsets])
    except Exception:  # the loss works only on the model's actual outputs
        return 0.0
    if not (np.isfinite(lower_losses).all() and np.isfinite(upper_losses).all()):
        return 0.0

    # Each loss must decrease as the output moves toward its label.
    lower_decreases = lower_losses[0] - lower_losses
    upper_decreases = upper_losses[0] - upper_losses
    if not (lower_decreases[-1] > 0 and upper_decreases[-1] > 0):
        return 0.0
    ratio = upper_decreases[-1] / lower_decreases[-1]
    is_symmetric = np.allclose(
        upper_decreases, ratio * lower_decreases, rtol=SYMMETRY_TOLERANCE, atol=0
    )
    return ratio if is_symmetric else 0.0
