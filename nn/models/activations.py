"""The activation functions that can be selected by name, and a sigmoid with a gain parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import autograd_core as ag
from autograd_core import Scalar

Activation = str | Callable[[Any], Scalar]  # a custom function may accept only Values

ACTIVATIONS: dict[str, Callable[[Scalar], Scalar]] = {
    "relu": ag.relu,
    "leaky_relu": ag.leaky_relu,
    "softplus": ag.softplus,
    "tanh": ag.tanh,
    "sigmoid": ag.sigmoid,
    "linear": lambda x: x,
    # The threshold function of the McCulloch-Pitts neuron.
    "step": ag.primitive("step", lambda x: ag.where(x >= 0, 1.0, 0.0), lambda x: 0.0),
}


@dataclass(frozen=True)
class Sigmoid:
    """The activation sigmoid(alpha·x). Unlike a lambda, it can be saved with a model.

    >>> round(Sigmoid(alpha=2)(1.0), 3)
    0.881
    """

    alpha: float = 1.0

    def __call__(self, x: Scalar) -> Scalar:
        return ag.sigmoid(x, self.alpha)


def validate_activation(activation: Activation) -> Activation:
    """Return the name of a built-in `activation`, or a custom function unchanged.

    Raise ValueError if `activation` is neither a built-in name nor callable.
    """
    for name, function in ACTIVATIONS.items():
        method = getattr(ag.Value, name, function)  # such as Value.tanh
        if activation is function or activation is method or activation == name:
            return name
    if not callable(activation):
        raise ValueError(
            f"unknown activation {activation!r}: use a function or one of {', '.join(ACTIVATIONS)}"
        )
    return activation


def get_activation_name(activation: Activation) -> str:
    """Return a short name of `activation`, for messages and diagrams."""
    if isinstance(activation, str):
        return activation
    return getattr(activation, "__name__", None) or repr(activation)
