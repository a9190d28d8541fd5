"""Conversion of a model's architecture to and from JSON. No code from the file is executed."""

import functools
from typing import Any, NamedTuple

import autograd_core as ag

from ..data import validate_integer
from ..models.activations import Activation, Sigmoid
from ..models.embedding import Embedding
from ..models.layers import MLP, Layer, Neuron, Sequential
from ..models.module import Module, get_submodules
from ..models.network import Network
from ..models.preprocessing import Standardize, Whiten
from .encoding import Json, JsonObject

CUSTOM_TAG = "own"  # marks a user-defined module, activation or penalty, which cannot be rebuilt


class _ContainerSpec(NamedTuple):
    """A module type that consists only of a list of submodules."""

    module_type: type[Module]
    attribute_name: str
    submodule_type: type[Module]


_CONTAINER_SPECS = {
    "Layer": _ContainerSpec(Layer, "neurons", Neuron),
    "MLP": _ContainerSpec(MLP, "layers", Layer),
    "Sequential": _ContainerSpec(Sequential, "modules", Module),
}


def describe_architecture(module: Module) -> JsonObject:
    """Return the structure of `module`, without its weights.

    A subclass of a built-in module is described as a custom module.

    >>> describe_architecture(Embedding(5, 3))
    {'type': 'Embedding', 'count': 5, 'size': 3}
    """
    type_name = type(module).__name__
    if type(module) is Neuron:
        return {
            "type": type_name,
            "name": module.name,
            "inputs": len(module.w),
            "activation": _describe_activation(module.activation),
        }
    if type(module) is Embedding:
        return {"type": type_name, "count": len(module.table), "size": len(module.table[0])}
    if type(module) in (Layer, MLP, Sequential):
        submodules = getattr(module, _CONTAINER_SPECS[type_name].attribute_name)
        return {"type": type_name, "parts": list(map(describe_architecture, submodules))}
    if type(module) is Network:
        edges = [
            [source, target] for target, sources in module.sources.items() for source in sources
        ]
        return {
            "type": type_name,
            "inputs": module.inputs,
            "outputs": module.outputs,
            "edges": edges,
            "parts": list(map(describe_architecture, module.neurons.values())),
        }
    if type(module) in (Standardize, Whiten):
        return {"type": type_name}
    neurons = [submodule for submodule in get_submodules(module) if isinstance(submodule, Neuron)]
    activations = [_describe_activation(neuron.activation) for neuron in neurons]
    return {"type": CUSTOM_TAG, "activations": activations}


def _describe_activation(activation: Activation) -> str | JsonObject:
    """Return the name of `activation`, `{"sigmoid": alpha}`, or the tag for a custom function."""
    if (
        isinstance(activation, functools.partial)
        and activation.func is ag.sigmoid
        and not activation.args
    ):
        activation = Sigmoid(**activation.keywords)
    if type(activation) is Sigmoid and not isinstance(activation.alpha, ag.Value):
        return {"sigmoid": float(activation.alpha)}
    return activation if isinstance(activation, str) else CUSTOM_TAG


def build_model(architecture: JsonObject, max_weight_count: int) -> Module:
    """Return a model with the structure `architecture`, whose weights the caller must set.

    Raise ValueError if `architecture` has a custom part, or more than `max_weight_count` weights.
    That limit prevents a corrupt file from causing a large allocation.
    """
    return _ModelBuilder(max_weight_count).build_module(architecture)


class _ModelBuilder:
    """A factory of modules that counts their weights against a limit."""

    def __init__(self, max_weight_count: int) -> None:
        self.remaining_weight_count = max_weight_count

    def build_module(self, description: JsonObject) -> Module:
        type_name = description["type"]
        submodules = [self.build_module(part) for part in description.get("parts", ())]
        if CUSTOM_TAG in (type_name, description.get("activation")):
            component = "module" if type_name == CUSTOM_TAG else "activation"
            raise ValueError(f"the model has a custom {component}: call load(path, into=model)")
        match type_name:
            case "Neuron":
                return self.build_neuron(description)
            case "Embedding":
                return self.build_embedding(description)
            case "Network":
                return _build_network(description, submodules)
            case "Standardize":
                return Standardize()
            case "Whiten":
                return Whiten()
        return _build_container(_CONTAINER_SPECS[type_name], submodules)

    def build_neuron(self, description: JsonObject) -> Neuron:
        input_count = description["inputs"]
        self.reserve_weights(input_count + 1)
        activation = description["activation"]
        if not isinstance(activation, str):
            activation = Sigmoid(float(activation["sigmoid"]))
        # The fixed seed leaves the state of Python's global random generator unchanged.
        return Neuron(input_count, activation=activation, seed=0, name=str(description["name"]))

    def build_embedding(self, description: JsonObject) -> Embedding:
        token_count = validate_integer(description["count"], "an Embedding's count")
        vector_size = validate_integer(description["size"], "an Embedding's size")
        self.reserve_weights(token_count * vector_size)
        return Embedding(token_count, vector_size, seed=0)

    def reserve_weights(self, weight_count: int) -> None:
        self.remaining_weight_count -= weight_count
        if self.remaining_weight_count < 0:
            raise ValueError(
                "the file has fewer weights than its architecture needs: "
                "if the model shares weights, call load(path, into=model)"
            )


def _build_network(description: JsonObject, neurons: list[Any]) -> Network:
    """Return the `Network` of `description`, with `neurons` in their saved order."""
    edges = _convert_lists_to_tuples(description["edges"])
    inputs = _convert_lists_to_tuples(description["inputs"])
    outputs = _convert_lists_to_tuples(description["outputs"])
    network = Network(edges, inputs, outputs, seed=0)
    neuron_names = dict.fromkeys(target for _, target in edges)
    network.sources = {name: network.sources[name] for name in neuron_names}
    network.neurons = dict(zip(neuron_names, neurons, strict=True))
    return network


def _build_container(spec: _ContainerSpec, submodules: list[Module]) -> Module:
    """Return a module of the type in `spec` that contains `submodules`.

    The constructor is not called, because it would create new submodules.
    """
    if not submodules or not all(isinstance(module, spec.submodule_type) for module in submodules):
        raise ValueError(
            f"the parts of a saved {spec.module_type.__name__} must be one or more "
            f"{spec.submodule_type.__name__}s"
        )
    container = spec.module_type.__new__(spec.module_type)
    setattr(container, spec.attribute_name, submodules)
    return container


def _convert_lists_to_tuples(value: Json) -> Any:
    """Return `value` with each nested list as a tuple, since a neuron's name must be hashable."""
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value
