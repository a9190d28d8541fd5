"""An optional log of each neuron evaluation, for diagrams and animations."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from autograd_core import Scalar, Value

from .activations import Activation


class ActivationRecord(NamedTuple):
    """One evaluation of a neuron: net = w·inputs + b, and output = activation(net)."""

    name: str
    activation: Activation
    w: list[Value]
    b: Value
    inputs: list[Scalar]
    net: Value
    output: Scalar


class Signal(NamedTuple):
    """A neuron's net input, activation and δ = ∂loss/∂net for one example, as floats."""

    name: str
    net: float
    activation: float
    delta: float  # ∂loss/∂net


_ACTIVE_LOG: ContextVar[list[ActivationRecord] | None] = ContextVar("activation_log", default=None)

# Returns None outside `record_activations`. A bound method minimizes the overhead per neuron.
get_activation_log = _ACTIVE_LOG.get


@contextmanager
def record_activations() -> Iterator[list[ActivationRecord]]:
    """Yield a list that receives a record of each neuron evaluated in the `with` block."""
    log: list[ActivationRecord] = []
    token = _ACTIVE_LOG.set(log)
    try:
        yield log
    finally:
        _ACTIVE_LOG.reset(token)
