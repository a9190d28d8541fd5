"""Regularization penalties. A penalty is any function from the parameter list to a scalar."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import autograd_core as ag
from autograd_core import Scalar
from autograd_core.inputs import as_tuple

Penalty = Callable[[list[ag.Value]], Scalar]


@dataclass(frozen=True)
class weight_decay:
    """The L2 penalty s·Σw², with strength `s`. Its gradient is proportional to each weight.

    >>> weight_decay(0.5)([1, 3])
    5.0
    """

    s: Scalar

    def __post_init__(self) -> None:
        _validate_strength(self.s, "weight_decay")

    def __call__(self, weights: Sequence[Scalar]) -> Scalar:
        return self.s * ag.dot(weights, weights)


@dataclass(frozen=True)
class weight_elimination:
    """The penalty s·Σ(w/scale)²/(1 + (w/scale)²), with strength `s`.

    It shrinks weights below `scale` toward 0, and saturates at `s` per weight for |w| ≫ `scale`.

    >>> weight_elimination(1)([0, 1])
    0.5
    """

    s: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        _validate_strength(self.s, "weight_elimination")
        if not self.scale > 0:
            raise ValueError(f"weight_elimination: scale must be above 0, got {self.scale!r}")

    def __call__(self, weights: Sequence[Scalar]) -> Scalar:
        squares = [(w / self.scale) ** 2 for w in as_tuple(weights, "weights", ordered=False)]
        return self.s * ag.total([square / (1 + square) for square in squares])


BUILTIN_PENALTY_TYPES = (weight_decay, weight_elimination)


def lost_penalty(weights: Sequence[Scalar]) -> Scalar:
    """Raise ValueError. This placeholder replaces a custom penalty in a saved or pickled model.

    Pickles refer to it by this name.
    """
    raise ValueError("the custom penalty of this model's last fit was not saved: pass penalty=")


def is_builtin_penalty(penalty: Penalty | None) -> bool:
    return type(penalty) in BUILTIN_PENALTY_TYPES


def as_picklable_penalty(penalty: Penalty | None) -> Penalty | None:
    """Return `penalty`, or the placeholder `lost_penalty` if it is a custom function."""
    return penalty if penalty is None or is_builtin_penalty(penalty) else lost_penalty


def check_penalty(penalty: object) -> None:
    """Raise ValueError unless `penalty` is None, or a callable other than a class."""
    if penalty is not None and (not callable(penalty) or isinstance(penalty, type)):
        raise ValueError(f"penalty must be a function, such as weight_decay(1e-4), got {penalty!r}")


def _validate_strength(strength: Scalar, penalty_name: str) -> None:
    if not 0 <= strength < math.inf:
        raise ValueError(
            f"{penalty_name}: the strength s must be finite and at least 0, got {strength!r}"
        )
