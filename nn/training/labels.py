"""Classification: converting outputs to labels, using the metadata that `fit` records.

The metadata is a `Fitted`. It includes a checksum of the weights, because its threshold may be
wrong once other code has trained the model further.
"""

import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from autograd_core.compiler import ELEMENT_TYPES
from autograd_core.operation import gather_data

from ..data import Array, as_table
from ..intervals import PROBABILITY, UNBOUNDED, Interval, compute_bounds
from ..losses import Loss, cross_entropy, get_loss_name
from ..models.bookkeeping import Fitted
from ..models.layers import Sequential
from ..models.module import Module, get_all_leaves, get_fit_record, set_fit_record
from .inference import compute_first_outputs
from .thresholds import infer_labels, infer_threshold

LOGIT_THRESHOLD = 0.0
PROBABILITY_THRESHOLD = 0.5


def classify(model: Module, X: ArrayLike, threshold: float | None) -> Array:
    """Return the label that `model` predicts for each row of `X`. Implements `Module.classify`.

    Raise ValueError if a threshold is needed, `threshold` is None, and none can be inferred.
    Raise FloatingPointError if an output is nan.
    """
    if threshold is not None:
        check_threshold(threshold)
    outputs = model.predict(X)
    if np.isnan(outputs).any():
        row = np.argwhere(np.isnan(outputs))[0, 0]
        raise FloatingPointError(
            f"classify: the model's output for row {row} of X is nan: "
            "check that the weights are finite and that the model is defined for that row"
        )
    fitted = get_last_fit(model) or Fitted()
    if threshold is None:
        has_several_outputs = outputs.ndim > 1 and outputs.shape[-1] > 1
        if has_several_outputs and not fitted.separate:
            return outputs.argmax(axis=-1)
        threshold = get_threshold(model, X, outputs)
    if threshold is None:
        raise ValueError(
            f"classify cannot infer a decision threshold, because {_explain_no_threshold(fitted)}: "
            "pass threshold=0 for a logit or for labels of -1 and 1, or threshold=0.5 for a "
            "probability"
        )
    lower_label, upper_label = fitted.label_pair
    return np.where(outputs > threshold, upper_label, lower_label)


def check_threshold(threshold: object) -> None:
    """Raise ValueError unless `threshold` is a finite real number."""
    if not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise ValueError(f"threshold must be a finite number, got {threshold!r:.60}")


def get_threshold(model: Module, X: ArrayLike, outputs: Array) -> float | None:
    """Return the decision threshold for the `outputs` of `model` on `X`, or None if it is unknown.

    The result is the threshold of the last fit, or without a fit, 0.5 for a probability output.
    """
    fitted = get_last_fit(model)
    if not fitted:
        return PROBABILITY_THRESHOLD if _compute_output_bounds(model, X) == PROBABILITY else None
    if fitted.threshold is None or not _has_changed_since_fit(model):
        return fitted.threshold

    # Other code has continued training with an unknown loss, which may imply any of these
    # thresholds. The recorded threshold is valid only if all candidates give the same labels.
    candidates = (LOGIT_THRESHOLD, PROBABILITY_THRESHOLD, sum(fitted.label_pair) / 2)
    lower_bound, upper_bound = _compute_output_bounds(model, X)
    is_upper_label = outputs > fitted.threshold
    candidates_agree = all(
        np.array_equal(outputs > candidate, is_upper_label)
        for candidate in candidates
        if lower_bound < candidate < upper_bound
    )
    return fitted.threshold if candidates_agree else None


def _compute_output_bounds(model: Module, X: ArrayLike) -> Interval:
    """Return an interval that contains the first output of `model` on `X[0]`, for any weights."""
    return compute_bounds(compute_first_outputs(model, as_table(X, "X", ELEMENT_TYPES)).flat[0])


def _explain_no_threshold(fitted: Fitted) -> str:
    """Return the reason why `get_threshold` returned None for a model with the record `fitted`."""
    if fitted.threshold is not None:
        return (
            f"the weights have changed since the fit that set threshold={fitted.threshold:g}, "
            "possibly under another loss"
        )
    if fitted == Fitted():
        return "the model was not trained by fit"
    if len(fitted.labels) == 1:
        return f"the model's only target so far is {fitted.labels[0]:g}"
    if fitted.loss == "own" and fitted.labels:
        return "the model's user-defined loss does not imply one"
    return (
        "the model was fitted to more than two target values (for classes, use one output per "
        "class)"
    )


def infer_fitted(
    y: Array,
    loss: Loss,
    previous_fit: Fitted | None = None,
    output_bounds: Interval = UNBOUNDED,
) -> Fitted:
    """Return the metadata for a model that `loss` trains on the targets `y`.

    The model's outputs lie within `output_bounds`. The labels of `previous_fit` remain unless `y`
    contradicts them.
    """
    previous_fit = previous_fit or Fitted()
    loss_name = get_loss_name(loss)
    if loss is cross_entropy:
        return Fitted(loss=loss_name)
    labels = infer_labels(y, loss, previous_fit.labels)
    output_count = y.shape[1]

    is_multilabel = False
    if output_count > 1 and labels and np.isin(y, labels).all():
        is_one_hot = len(labels) == 2 and ((y == labels[1]).sum(axis=1) == 1).all()
        was_multilabel = previous_fit.separate and labels == previous_fit.labels
        is_multilabel = not is_one_hot or was_multilabel

    threshold = None
    if len(labels) == 2:
        threshold = infer_threshold(loss, labels, output_bounds, output_count)
    return Fitted(loss=loss_name, threshold=threshold, labels=labels, separate=is_multilabel)


def get_output_modules(model: Module) -> list[Module]:
    """Return `model` and, recursively, the last module of each `Sequential`.

    All of these modules return the model's outputs, so they share its labels and threshold.
    """
    modules = [model]
    while isinstance(model, Sequential) and isinstance(model.modules[-1], Module):
        model = model.modules[-1]
        modules.append(model)
    return modules


def get_last_fit(model: Module) -> Fitted | None:
    """Return the metadata of the innermost output module of `model` that has been fitted."""
    for module in reversed(get_output_modules(model)):
        fitted = get_fit_record(module)
        # A scaler, or a model from a file that does not name its loss, may have only column names.
        if fitted and fitted != Fitted(columns=fitted.columns):
            return fitted
    return None


def record_fit(model: Module, fitted: Fitted) -> None:
    """Store `fitted` in `model` and in its output modules, without a checksum.

    An inner module keeps its own penalty and column names.
    """
    fitted = replace(fitted, weights_checksum=None)
    for module in get_output_modules(model)[1:]:
        previous_fit = get_fit_record(module) or Fitted()
        set_fit_record(
            module, replace(fitted, penalty=previous_fit.penalty, columns=previous_fit.columns)
        )
    set_fit_record(model, fitted)


def record_checksums(modules: Iterable[Module]) -> None:
    """Store a checksum of the weights in each of `modules` that has a threshold but no checksum."""
    for module in modules:
        fitted = get_fit_record(module)
        if fitted and fitted.threshold is not None and fitted.weights_checksum is None:
            set_fit_record(module, replace(fitted, weights_checksum=_compute_checksum(module)))


@contextmanager
def preserve_threshold(model: Module) -> Iterator[None]:
    """Update the checksums of `model` after the block, so that its threshold remains valid.

    If the weights had already changed since the last fit, the checksums are not updated.
    """
    modules = [] if _has_changed_since_fit(model) else get_output_modules(model)
    yield
    for module in modules:
        if fitted := get_fit_record(module):
            set_fit_record(module, replace(fitted, weights_checksum=None))
    record_checksums(modules)


def _has_changed_since_fit(model: Module) -> bool:
    """Return whether the weights differ from the innermost checksum that `model` has stored."""
    for module in reversed(get_output_modules(model)):
        fitted = get_fit_record(module)
        if fitted and fitted.weights_checksum is not None:
            return fitted.weights_checksum != _compute_checksum(module)
    return False


def _compute_checksum(module: Module) -> int | None:
    """Return an order-independent checksum of the weights of `module`, or None if it has none."""
    weights = np.sort(gather_data(get_all_leaves(module, with_paths=False))).astype("<f8")
    return zlib.crc32(weights.tobytes()) if len(weights) else None
