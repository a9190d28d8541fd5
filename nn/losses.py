"""Loss functions of one example, `loss(output, target)`, and the validation of their targets.

`fit` takes the mean of a loss over the examples, except that it takes the sum of `sse`.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

import autograd_core as ag
from autograd_core import Scalar

from .data import PADDING, Array, Outputs, Scalars, as_list, as_outputs, is_row
from .intervals import OUTPUT_RANGES, compute_bounds

Loss = Callable[[Any, Any], Scalar]  # a custom loss takes any type of output and target

PROBABILITY_SUM_TOLERANCE = 1e-6

_SEQUENCE_LOSS_HINT = (
    "use 'cross_entropy' with a logit for each class, return one flat list, or pass a custom loss"
)
_SEQUENCE_TARGET_HINT = f"pass a class number for each position, with {PADDING} for padding"


def mse(output: Scalars, target: Scalars) -> Scalar:
    """Return the mean squared error between `output` and `target`.

    >>> mse([1, 2], [1, 0])
    2.0
    """
    return ag.mean([(y - t) ** 2 for y, t in _zip_with_targets("mse", output, target)])


def sse(output: Scalars, target: Scalars) -> Scalar:
    """Return half the sum of squared errors, whose derivative is `output - target`.

    >>> sse([1, 2], [0, 0])
    2.5
    """
    return ag.total([(y - t) ** 2 for y, t in _zip_with_targets("sse", output, target)]) / 2


def hinge(output: Scalars, target: Scalars) -> Scalar:
    """Return the mean of max(0, 1 - sign·y) over the logits y in `output`.

    The sign is 1 for a `target` of 1, and -1 for a `target` of 0 or -1.

    >>> hinge(0.25, 1), hinge(-3, 0)
    (0.75, 0.0)
    """
    pairs = _zip_with_targets("hinge", output, target)
    _validate_logits("hinge", [y for y, _ in pairs])
    return ag.mean([ag.relu(1 - ag.where(t > 0, 1, -1) * y) for y, t in pairs])


def bce(output: Scalars, target: Scalars) -> Scalar:
    """Return the mean binary cross-entropy, -t·log σ(y) - (1 - t)·log σ(-y), over `output`.

    Each y is a logit in `output`, and each t a probability in `target`.

    >>> round(bce(0, 1), 3)
    0.693
    """
    pairs = _zip_with_targets("bce", output, target)
    _validate_logits("bce", [y for y, _ in pairs])
    return ag.mean([t * ag.softplus(-y) + (1 - t) * ag.softplus(y) for y, t in pairs])


def cross_entropy(output: Outputs, target: Scalars) -> Scalar:
    """Return -log softmax(output)[target]. `target` is a class number, or a probability per class.

    For a sequence, each position has a list of logits and a class number, which is -1 for padding.
    The loss is the mean over the unpadded positions, or 0 if there are none.

    >>> cross_entropy([[0, 0], [5, 1]], [1, -1]) == cross_entropy([0, 0], 1)
    True
    """
    logits = as_list(output)
    targets = as_list(target)
    if any(map(is_row, logits)):
        return _compute_sequence_loss(as_outputs(logits).tolist(), targets)
    if len(targets) > 1:
        _validate_logits("cross_entropy", logits)
        log_normalizer = ag.logsumexp(logits)
        pairs = _zip_with_targets("cross_entropy", logits, targets)
        return log_normalizer - ag.total([t * y for y, t in pairs])
    return _compute_class_loss(logits, targets[0])


def _compute_sequence_loss(logits_by_position: list[list[Scalar]], targets: list[Scalar]) -> Scalar:
    """Return the mean cross-entropy of `logits_by_position` and `targets`, excluding padding."""
    if len(logits_by_position) != len(targets):
        raise ValueError(
            f"cross_entropy got {len(logits_by_position)} positions, but {len(targets)} targets: "
            f"{_SEQUENCE_TARGET_HINT}"
        )
    # With `where`, one trace handles every sequence length, and padding receives no gradient.
    losses, mask = [], []
    for logits, target in zip(logits_by_position, targets, strict=True):
        is_padding = target == PADDING
        loss = _compute_class_loss(logits, target, min_class=PADDING)
        losses.append(ag.where(is_padding, 0.0, loss))
        mask.append(ag.where(is_padding, 0.0, 1.0))
    return ag.total(losses) / ag.maximum(ag.total(mask), 1.0)


def _compute_class_loss(logits: list[Scalar], target: Scalar, min_class: int = 0) -> Scalar:
    """Return -log softmax(`logits`)[`target`], for a class number `target` >= `min_class`."""
    if not isinstance(target, ag.Value) and target not in range(min_class, len(logits)):
        raise ValueError(
            f"cross_entropy: target must be a class number from {min_class} to {len(logits) - 1}, "
            f"got {target}"
        )
    _validate_logits("cross_entropy", logits)
    # A one-hot mask selects the logit without indexing, so that one trace handles every class.
    one_hot = [target == k for k in range(len(logits))]
    target_logit = ag.total(
        [ag.where(is_target, y, 0.0) for is_target, y in zip(one_hot, logits, strict=True)]
    )
    # Subtracting before logsumexp, and not after, preserves the precision of a very small loss.
    shifted_logits = [
        ag.where(is_target, 0.0, y - target_logit)
        for is_target, y in zip(one_hot, logits, strict=True)
    ]
    return ag.logsumexp(shifted_logits)


def _zip_with_targets(
    loss_name: str, output: Scalars, target: Scalars
) -> list[tuple[Scalar, Scalar]]:
    """Return a pair for each element of `output` and the corresponding element of `target`.

    Raise ValueError, naming `loss_name`, if `output` is a sequence or the lengths differ.
    """
    outputs = as_list(output)
    targets = as_list(target)
    if any(map(is_row, outputs)):
        raise ValueError(f"{loss_name} cannot score a sequence: {_SEQUENCE_LOSS_HINT}")
    if len(outputs) != len(targets):
        raise ValueError(
            f"{loss_name} got {len(outputs)} outputs, but {len(targets)} targets: "
            "pass one target for each output"
        )
    return list(zip(outputs, targets, strict=True))


# Lookup by name

BUILTIN_LOSSES: dict[str, Loss] = {
    loss.__name__: loss for loss in (mse, sse, hinge, bce, cross_entropy)
}


def find_loss(loss: str | Loss) -> Loss:
    """Return the built-in loss with the name `loss`, or `loss` itself if it is a function."""
    if callable(loss):
        return loss
    if not isinstance(loss, str) or loss not in BUILTIN_LOSSES:
        raise ValueError(
            f"unknown loss {loss!r}: use a function or one of {', '.join(BUILTIN_LOSSES)}"
        )
    return BUILTIN_LOSSES[loss]


def get_loss_name(loss: str | Loss) -> str:
    """Return the name of a built-in `loss`, or "own", which marks a custom one in saved files."""
    function = find_loss(loss)
    return next((name for name, builtin in BUILTIN_LOSSES.items() if builtin is function), "own")


def compute_row_loss(loss: str | Loss, output: Scalars, target: Scalars) -> Scalar:
    """Return `loss(output, target)` for one example, with a `target` of length 1 as a scalar."""
    targets = as_list(target)
    result = find_loss(loss)(output, targets[0] if len(targets) == 1 else target)
    if not isinstance(result, ag.Value | Real):
        raise ValueError(f"loss must return one number for a row, got {result!r:.60}")
    return result


# Validation


def make_logits_error(loss_name: str, violation: str) -> ValueError:
    """Return the ValueError for outputs that are not the logits that `loss_name` requires.

    `violation` describes the bound on the outputs, as in "cannot be negative".
    """
    return ValueError(
        f"{loss_name} expects unbounded logits, but the model's output {violation}: end the "
        "model with a linear neuron (output='linear', or nonlin=False), or use loss='mse'"
    )


def _validate_logits(loss_name: str, outputs: list[Scalar]) -> None:
    """Raise ValueError if each of `outputs` is the result of a nonnegative operation.

    Upstream operations are ignored, since a constant in one example's graph may be an input.
    `loss_name` identifies the loss in the error message.
    """
    for y in outputs:
        if not isinstance(y, ag.Value) or not (y.op in OUTPUT_RANGES or y.op == "/"):
            return
        low, high = compute_bounds(y)
        if low != 0:
            return
        # A quotient must be a softmax, which divides two nodes, or a sigmoid, which is at most 1.
        if y.op == "/" and len(y.inputs) < 2 and high != 1:
            return
        description = "a probability" if y.op == "/" else y.op
    if outputs:
        raise make_logits_error(loss_name, f"cannot be negative ({description})")


def check_targets(loss: Loss, y: Array, output_shape: tuple[int, ...], argument_name: str) -> None:
    """Raise ValueError if the targets `y` are invalid for a built-in `loss`.

    `output_shape` is the shape of the model's outputs for one example, and `argument_name` is the
    name of `y` in error messages.
    """
    if loss not in BUILTIN_LOSSES.values():
        return
    if len(output_shape) > 1:
        _validate_sequence_targets(loss, y, output_shape, argument_name)
        return
    (output_count,) = output_shape
    _validate_target_count(loss, y.shape[1], output_count, argument_name)
    if loss is cross_entropy and y.shape[1] == 1:
        is_invalid = _find_invalid_classes(y, 0, output_count)
        expected = f"class numbers from 0 to {output_count - 1}"
    elif loss is cross_entropy:
        is_invalid = (y < 0) | (abs(y.sum(axis=1, keepdims=True) - 1) > PROBABILITY_SUM_TOLERANCE)
        expected = "class numbers, or rows of probabilities that sum to 1"
    elif loss is bce:
        is_invalid = (y < 0) | (y > 1)
        expected = "labels from 0 to 1"
    elif loss is hinge:
        negative_label = -1 if y.min() < 0 else 0
        is_invalid = ~np.isin(y, (negative_label, 1))
        expected = "labels 0 and 1, or -1 and 1"
    else:
        return
    _reject_invalid_rows(is_invalid, y, argument_name, f"{loss.__name__} expects {expected}")


def _validate_target_count(
    loss: Loss, target_count: int, output_count: int, argument_name: str
) -> None:
    """Raise ValueError unless `target_count` per row is valid for `output_count` and `loss`.

    The counts must be equal, except that `cross_entropy` also accepts one class number, and
    requires at least 2 outputs. `argument_name` is the name of the targets in error messages.
    """
    if loss is cross_entropy and output_count == 1:
        raise ValueError("cross_entropy needs an output for each class: for one output, use 'bce'")
    is_class_number = loss is cross_entropy and target_count == 1
    if target_count != output_count and not is_class_number:
        hint = ": for class numbers, use loss='cross_entropy'" if target_count == 1 else ""
        raise ValueError(
            f"the model has {output_count} outputs, "
            f"but {argument_name} has {target_count} per row{hint}"
        )


def _validate_sequence_targets(
    loss: Loss, y: Array, output_shape: tuple[int, ...], argument_name: str
) -> None:
    """Raise ValueError unless `y` has a class number or padding for each output position.

    `output_shape` is (positions, classes), and `loss` must be `cross_entropy`. `argument_name` is
    the name of `y` in error messages.
    """
    position_count, class_count = output_shape
    if loss is not cross_entropy or class_count == 1:
        raise ValueError(
            f"{loss.__name__} cannot score a sequence of {position_count} positions with "
            f"{class_count} outputs each: {_SEQUENCE_LOSS_HINT}"
        )
    if y.shape[1] != position_count:
        raise ValueError(
            f"the model returns {position_count} positions, but {argument_name} has {y.shape[1]} "
            f"per row: {_SEQUENCE_TARGET_HINT}"
        )
    if (y == PADDING).all():
        raise ValueError(
            f"{argument_name} is all padding: at least one position needs a class number"
        )
    requirement = (
        f"cross_entropy expects class numbers from 0 to {class_count - 1}, or {PADDING} for padding"
    )
    is_invalid = _find_invalid_classes(y, PADDING, class_count)
    _reject_invalid_rows(is_invalid, y, argument_name, requirement)


def _find_invalid_classes(y: Array, min_class: int, class_count: int) -> Array:
    """Return a mask of the elements of `y` that are not in `range(min_class, class_count)`."""
    return (y < min_class) | (y >= class_count) | (y % 1 != 0)


def _reject_invalid_rows(is_invalid: Array, y: Array, argument_name: str, requirement: str) -> None:
    """Raise ValueError for the first row of `y` in which the mask `is_invalid` is true.

    The message states `requirement`, and refers to `y` as `argument_name`.
    """
    if is_invalid.any():
        row_index = int(is_invalid.any(axis=1).argmax())
        raise ValueError(f"{requirement}, but row {row_index} of {argument_name} is {y[row_index]}")
