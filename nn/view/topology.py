"""The inputs and neurons of a model, arranged in columns according to one forward pass."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from autograd_core import Scalar, Value
from autograd_core.view import assign_layers, group_by_layer

from ..models.activation_records import ActivationRecord
from .signals import ForwardPass


@dataclass(eq=False)
class Unit:
    """An input, a neuron, or an intermediate value such as an output of `Standardize`."""

    name: str
    value: Scalar  # in the forward pass
    # Each source unit with its weight, which is None unless this unit is a neuron.
    sources: list[tuple[Unit, Value | None]] = field(default_factory=list)
    # A neuron's own record. For an intermediate value, the record of its first consumer.
    record: ActivationRecord | None = None
    # The index in `record.inputs`, or in the model's inputs or outputs. It is None for a neuron.
    value_index: int | None = None
    column: int = 0

    @property
    def is_neuron(self) -> bool:
        return self.value_index is None


def arrange_in_columns(
    forward_pass: ForwardPass, input_names: Sequence[str], outputs: Iterable[Scalar] = ()
) -> list[list[Unit]]:
    """Return the units of `forward_pass` by column, and set the `column` index of each unit.

    The first column has the inputs, named by `input_names`. A unit is also created for each of
    `outputs` that is not the output of a neuron.
    """
    column_indices = assign_layers(
        _build_units(forward_pass, input_names, outputs),
        get_sources=lambda unit: (source for source, _ in unit.sources),
        starts_layer=lambda unit: bool(unit.sources),
    )
    for unit, column_index in column_indices.items():
        unit.column = column_index
    return group_by_layer(column_indices)


def _build_units(
    forward_pass: ForwardPass, input_names: Sequence[str], outputs: Iterable[Scalar]
) -> list[Unit]:
    """Return the units of `forward_pass` and of `outputs`, in topological order.

    The input units are named by `input_names`. Each other unit is linked to its sources.
    """
    units = [
        Unit(input_names[index], node, value_index=index)
        for index, node in enumerate(forward_pass.inputs)
    ]
    units_by_value = {unit.value: unit for unit in units}

    def add_unit(unit: Unit) -> None:
        units.append(unit)
        units_by_value[unit.value] = unit

    def ensure_unit(value: Scalar, consumer: ActivationRecord | None, index: int) -> Unit:
        if value not in units_by_value:
            name = "computed" if isinstance(value, Value) else "constant"
            ancestors = _find_nearest_ancestors(value, units_by_value)
            unit = Unit(name, value, record=consumer, value_index=index)
            unit.sources = [(units_by_value[ancestor], None) for ancestor in ancestors]
            add_unit(unit)
        return units_by_value[value]

    for name, record in zip(forward_pass.unique_names, forward_pass.records, strict=True):
        sources = [ensure_unit(x, record, index) for index, x in enumerate(record.inputs)]
        add_unit(Unit(name, record.output, list(zip(sources, record.w, strict=True)), record))
    for index, output in enumerate(outputs):
        ensure_unit(output, None, index)
    return units


def _find_nearest_ancestors(value: Scalar, candidates: Container[Scalar]) -> list[Value]:
    """Return the `candidates` that have a path to `value` with no other candidate on it."""
    ancestors: list[Value] = []
    visited = set()
    stack = [value] if isinstance(value, Value) else []
    while stack:
        for operand in stack.pop().inputs:
            if operand in visited:
                continue
            visited.add(operand)
            if operand in candidates:
                ancestors.append(operand)
            else:
                stack.append(operand)
    return ancestors
