"""The columns of a model's network panel, and the layers of its gradient chart."""

import re

from autograd_core import Value

from ...data import Array
from ...models.embedding import Embedding
from ...models.module import Module, get_all_leaves, get_submodules
from ..signals import run_forward_pass
from ..topology import Unit, arrange_in_columns

# The end of a parameter's path: a neuron's weight or bias, or up to two subscripts.
_ELEMENT_SUFFIX = re.compile(r"\.neurons\[\d+\]\.(b|w\[\d+\])$|(\[[\d, ]+\]){1,2}$")


def get_columns(model: Module, x: Array, input_names: list[str]) -> list[list[Unit]]:
    """Return the units of `model` by column, from a forward pass on the example `x`.

    The input units are named by `input_names`. Return an empty list if the model has no neurons, or
    evaluates a neuron more than once.
    """
    try:
        forward_pass = run_forward_pass(model, x.astype(float), track_inputs=True)
    except Exception:  # the model has no neurons, or does not accept Values as inputs
        return []
    neuron_count = len({record.b for record in forward_pass.records})
    if neuron_count < len(forward_pass.records):
        return []
    return arrange_in_columns(forward_pass, input_names)


def get_column_titles(columns: list[list[Unit]]) -> list[str]:
    """Return a title for each of `columns`: "inputs", "hidden 1", ..., "output".

    An inner column without neurons has the title "computed".
    """
    if not columns:
        return []
    titles = ["inputs"]
    hidden_layer_count = 0
    for column in columns[1:-1]:
        if any(unit.is_neuron for unit in column):
            hidden_layer_count += 1
            titles.append(f"hidden {hidden_layer_count}")
        else:
            titles.append("computed")
    return [*titles, "output"]


def group_parameters_by_layer(
    model: Module, params: list[Value], columns: list[list[Unit]]
) -> dict[str, list[int]]:
    """Map each layer's name to the indices of its parameters in `params`.

    The neurons of each of `columns` form a layer. The remaining parameters are grouped by the
    attribute of `model` that contains them.
    """
    layer_names = _assign_layer_names(model, columns)
    is_complete = all(parameter in layer_names for parameter in params)
    attribute_paths = {} if is_complete else get_all_leaves(model)
    indices_by_layer: dict[str, list[int]] = {name: [] for name in layer_names.values()}
    for index, parameter in enumerate(params):
        if parameter in layer_names:
            name = layer_names[parameter]
        else:
            name = _get_container_path(attribute_paths.get(parameter, "others"))
        indices_by_layer.setdefault(name, []).append(index)
    return {name: indices for name, indices in indices_by_layer.items() if indices}


def _assign_layer_names(model: Module, columns: list[list[Unit]]) -> dict[Value, str]:
    """Map each parameter of the neurons in `columns` to the name of its layer.

    If `model` has exactly one `Embedding`, its parameters are mapped to "embedding".
    """
    layer_names: dict[Value, str] = {}
    embeddings = [module for module in get_submodules(model) if isinstance(module, Embedding)]
    if len(embeddings) == 1:
        layer_names |= {weight: "embedding" for row in embeddings[0].table for weight in row}
    for title, column in zip(get_column_titles(columns), columns, strict=True):
        for unit in column:
            if unit.is_neuron and unit.record:
                layer_names |= dict.fromkeys([unit.record.b, *unit.record.w], title)
    return layer_names


def _get_container_path(parameter_path: str) -> str:
    """Return the path of the layer, vector or matrix that contains `parameter_path`.

    >>> [_get_container_path(path) for path in ("head.neurons[3].w[0]", "W[1][4][0]", "rate")]
    ['head', 'W[1]', 'rate']
    """
    return _ELEMENT_SUFFIX.sub("", parameter_path)
