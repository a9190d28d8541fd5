"""A network of neurons in any acyclic topology."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from autograd_core import Value
from autograd_core.inputs import as_tuple
from autograd_core.terminal import escape_for_stdout

from ..data import Outputs, Scalars
from .activations import Activation
from .layers import Neuron, Seed, make_generator, unwrap_single_output, validate_inputs
from .module import Module

SourcesByNeuron = dict[Hashable, list[Hashable]]


class Network(Module):
    """An acyclic network of named neurons, defined by `edges` of the form `(source, target)`.

    `inputs` and `outputs` are lists of names. `activation` applies to every neuron, or is a dict
    by name. The default is tanh for hidden neurons, and linear for outputs.

    >>> network = Network([("x", "h"), ("h", "y"), ("x", "y")], inputs=["x"], outputs=["y"])
    >>> network.weight("x", "y").label
    'x→y'
    """

    def __init__(
        self,
        edges: Iterable[tuple[Hashable, Hashable]],
        inputs: Sequence[Hashable],
        outputs: Sequence[Hashable],
        activation: Activation | Mapping[Any, Activation] | None = None,
        seed: Seed = None,
    ) -> None:
        self.inputs = _as_names(inputs, "inputs")
        self.outputs = _as_names(outputs, "outputs")
        self.sources = _build_topology(edges, self.inputs, self.outputs)
        activations = _resolve_activations(activation, self.sources, self.outputs)
        generator = make_generator(seed)
        self.neurons: dict[Hashable, Neuron] = {}
        for name, sources in self.sources.items():
            neuron = Neuron(
                len(sources), activation=activations[name], seed=generator, name=str(name)
            )
            for source, weight in zip(sources, neuron.w, strict=True):
                weight.label = f"{source}→{name}"
            self.neurons[name] = neuron

    def weight(self, source: Hashable, target: Hashable) -> Value:
        """Return the weight from `source` to `target`. Raise ValueError if there is none."""
        if source not in self.sources.get(target, ()):
            raise ValueError(f"Network.weight: there is no edge from {source!r} to {target!r}")
        return self.neurons[target].w[self.sources[target].index(source)]

    def bias(self, name: Hashable) -> Value:
        """Return the bias of the neuron `name`. Raise ValueError if it is absent."""
        if name not in self.neurons:
            raise ValueError(f"Network.bias: there is no neuron named {name!r}")
        return self.neurons[name].b

    def __call__(self, x: Scalars) -> Outputs:
        values = dict(zip(self.inputs, validate_inputs(self, x, len(self.inputs)), strict=True))
        for name, neuron in self.neurons.items():
            values[name] = neuron([values[source] for source in self.sources[name]])
        return unwrap_single_output([values[name] for name in self.outputs])

    def __repr__(self) -> str:
        endpoints = escape_for_stdout(f"from {self.inputs} to {self.outputs}")
        return f"Network of {len(self.neurons)} neurons, {endpoints}"


def _as_names(names: Sequence[Hashable], argument_name: str) -> list[Hashable]:
    """Return `names` as a list. A string is a single name."""
    return [names] if isinstance(names, str) else list(as_tuple(names, argument_name))


def _build_topology(
    edges: Iterable[tuple[Hashable, Hashable]], inputs: list[Hashable], outputs: list[Hashable]
) -> SourcesByNeuron:
    """Return each neuron's sources, with the neurons in topological order.

    Raise ValueError unless `edges` form an acyclic graph from `inputs` to `outputs`.
    """
    sources = _group_sources_by_target(edges)
    try:
        sorted_names = list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        cycle = " → ".join(map(str, error.args[1]))
        raise ValueError(f"Network: edges must not form a cycle, got {cycle}") from None
    input_set = set(inputs)
    if not inputs or not outputs or len(input_set) < len(inputs):
        raise ValueError(
            "Network: inputs and outputs must not be empty, and inputs must be distinct, "
            f"got {inputs} and {outputs}"
        )
    for name in sorted_names:
        if name in input_set and name in sources:
            raise ValueError(f"Network: {name!r} is an input, so it must have no incoming edge")
        if name not in input_set and name not in sources:
            raise ValueError(f"Network: {name!r} is not an input, so it needs an incoming edge")
    for name in outputs:
        if name not in sources:
            raise ValueError(f"Network: {name!r} is an output, so it needs an incoming edge")
    return {name: sources[name] for name in sorted_names if name in sources}


def _group_sources_by_target(edges: Iterable[tuple[Hashable, Hashable]]) -> SourcesByNeuron:
    """Return the sources of each target in `edges`. Raise ValueError for an invalid edge."""
    source_sets: dict[Hashable, dict[Hashable, None]] = {}  # each inner dict is an ordered set
    for edge in as_tuple(edges, "edges", ordered=False):
        if isinstance(edge, str) or not isinstance(edge, Sequence) or len(edge) != 2:
            raise ValueError(f"Network: an edge must be a pair (source, target), got {edge!r}")
        source, target = edge
        source_set = source_sets.setdefault(target, {})
        if source in source_set:
            raise ValueError(f"Network: edges contains {edge!r} twice")
        source_set[source] = None
    return {target: list(source_set) for target, source_set in source_sets.items()}


def _resolve_activations(
    activation: Activation | Mapping[Any, Activation] | None,
    sources: SourcesByNeuron,
    outputs: list[Hashable],
) -> dict[Hashable, Activation]:
    """Return the activation of each neuron in `sources`, as specified by `activation`.

    The default is linear for `outputs`, and tanh for the other neurons.
    """
    defaults: dict[Hashable, Activation] = dict.fromkeys(sources, "tanh")
    defaults.update(dict.fromkeys(outputs, "linear"))
    if activation is None:
        return defaults
    if not isinstance(activation, Mapping):
        return dict.fromkeys(sources, activation)
    for name in activation:
        if name not in sources:
            raise ValueError(f"Network: activation has the key {name!r}, which is not a neuron")
    return {**defaults, **activation}
