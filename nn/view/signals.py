"""Each neuron's net input, activation and δ = ∂loss/∂net for one example."""

from collections import Counter
from typing import NamedTuple, Protocol

import numpy as np

from autograd_core import Value, gradients
from autograd_core.compiler import use_compiled_semantics
from autograd_core.view import format_number, format_table, get_operand_data, sanitize_text

from ..data import Scalars, as_list
from ..losses import Loss, compute_row_loss
from ..models.activation_records import ActivationRecord, Signal, record_activations
from ..models.columns import check_row
from ..models.module import Module
from ..training.labels import get_last_fit


class _PrettyPrinter(Protocol):
    """The part of IPython's pretty printer that `Signals` uses."""

    def text(self, text: str, /) -> None: ...


class Signals(list[Signal]):
    """A list with a `Signal` for each neuron, in forward order, that prints as a table."""

    def __repr__(self) -> str:
        header = ["neuron", "net", "activation", "δ = ∂loss/∂net"]
        rows = [[sanitize_text(name), *map(format_number, numbers)] for name, *numbers in self]
        return format_table([header, *rows], "<>>>")

    def _repr_pretty_(self, printer: _PrettyPrinter, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would otherwise use its formatter for lists


class ForwardPass(NamedTuple):
    """The inputs, neuron evaluations and output of a model for one example."""

    inputs: list[Value]
    records: list[ActivationRecord]
    output: Scalars

    @property
    def unique_names(self) -> list[str]:
        """The name of each record. Separate layers can reuse names, so duplicates are numbered."""
        name_counts: Counter[str] = Counter()
        names = []
        for record in self.records:
            name_counts[record.name] += 1
            occurrence = name_counts[record.name]
            names.append(record.name if occurrence == 1 else f"{record.name} #{occurrence}")
        return names

    def compute_deltas(self, target: Scalars, loss: str | Loss) -> list[float]:
        """Return δ = ∂loss/∂net for each record, where `loss` compares the output to `target`."""
        loss_value = compute_row_loss(loss, self.output, target)
        return gradients(loss_value, [record.net for record in self.records])


def run_forward_pass(model: Module, x: Scalars, track_inputs: bool) -> ForwardPass:
    """Evaluate `model` on the example `x`, and return a `ForwardPass` with its neuron records.

    If `track_inputs`, the model receives `Value`s and not floats, so that the graph shows where
    each input is used. Raise `ValueError` if `x` is not one example, or the model has no neurons.
    """
    check_row(model, x)
    features = as_list(x)
    if any(hasattr(feature, "__len__") for feature in features):
        raise ValueError(f"x must be one example, such as X[0], got {x!r:.60}")
    inputs = [Value(get_operand_data(feature)) for feature in features]
    # Under compiled semantics `jit(f)` calls f directly, so the neurons inside it are recorded.
    with use_compiled_semantics(), record_activations() as records:
        output = model(np.array(inputs if track_inputs else [node.data for node in inputs]))
    if not records:
        raise ValueError(
            f"{type(model).__name__} has no neurons to show: "
            "use autograd_core.draw(model(x)) to draw its graph"
        )
    return ForwardPass(inputs, records, output)


def get_default_loss(model: Module) -> str:
    """Return the name of the loss of the last `fit` of `model`, or "sse" if it has none.

    Raise `ValueError` if that loss was a user-defined function, which the model does not store.
    """
    last_fit = get_last_fit(model)
    loss_name = last_fit.loss if last_fit else ""
    if loss_name == "own":
        raise ValueError("the model was fitted with a user-defined loss: pass it as loss=")
    return loss_name or "sse"


def signals(model: Module, x: Scalars, target: Scalars, loss: str | Loss | None = None) -> Signals:
    """Return the net input, activation and δ = ∂loss/∂net of each neuron of `model`.

    `x` is one example, and `target` is its expected output. `loss` defaults to the loss of the last
    `fit`, or to half the squared error. No `.grad` is modified.

    >>> from nn import Neuron
    >>> neuron = Neuron(1)
    >>> neuron.w[0].data, neuron.b.data = 2, 0
    >>> signals(neuron, [3], target=1)
    neuron  net  activation  δ = ∂loss/∂net
    ------  ---  ----------  --------------
    n         6           6               5
    """
    forward_pass = run_forward_pass(model, x, track_inputs=False)
    deltas = forward_pass.compute_deltas(target, loss or get_default_loss(model))
    rows = zip(forward_pass.unique_names, forward_pass.records, deltas, strict=True)
    return Signals(
        Signal(name, record.net.data, get_operand_data(record.output), delta)
        for name, record, delta in rows
    )
