"""The neurons and layers of a computation graph.

`nn.Neuron` marks its net input, a `dot` node, by setting the node's `neuron_name`. The weights,
inputs and bias are that node's operands. If the node's only consumer is a unary function, that
consumer is the activation.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...operation import get_operands
from ...value import Scalar, Value
from .layering import assign_layers, group_by_layer

# After a linear neuron, these operations are part of the loss or of the surrounding model.
_ARITHMETIC_OPS = {"+", "-", "*", "/", "**", "%", "//", "neg", "where"}
_REDUCTION_OPS = {"dot", "total", "mean", "logsumexp", "max", "min", "norm"}
_NON_ACTIVATION_OPS = _ARITHMETIC_OPS | _REDUCTION_OPS


class NeuronEvaluation(NamedTuple):
    """The nodes that a neuron computed for one example. In a linear neuron, `output` is `net`."""

    net: Value
    output: Value

    @property
    def inputs(self) -> tuple[Scalar, ...]:
        """The inputs of the neuron. The operands of `net` are the weights, inputs and bias."""
        operands = get_operands(self.net)
        return operands[len(operands) // 2 : -1]


@dataclass(eq=False)
class GraphNeuron:
    """A neuron's parameters, and each of its evaluations in one graph."""

    name: str
    weights: tuple[Value, ...]
    bias: Value
    evaluations: list[NeuronEvaluation] = field(default_factory=list)

    @property
    def activation(self) -> str:
        """The name of the activation function."""
        net, output = self.evaluations[0]
        return "linear" if output is net else output.op

    def get_input_name(self, input_index: int) -> str:
        """Return the display name of input `input_index`, for use if its node is unnamed.

        `nn.Network` labels each weight "source→target", and the source is the input's name. The
        default names are x1, x2, ...
        """
        source_name, arrow, _ = str(self.weights[input_index].label).partition("→")
        return source_name if arrow else f"x{input_index + 1}"


class NeuronRole(NamedTuple):
    """The role of a node in a neuron: the net input or the activation, for one example."""

    neuron: GraphNeuron
    example_index: int
    is_net: bool

    def format_name(self, quantity: str = "") -> str:
        """Return a name such as h1.net, or h1.a#2 for the second of several examples.

        If `quantity` is not empty, it replaces "net" or "a".
        """
        quantity = quantity or ("net" if self.is_net else "a")
        suffix = f"#{self.example_index + 1}" if len(self.neuron.evaluations) > 1 else ""
        return f"{self.neuron.name}.{quantity}{suffix}"


def find_neuron_roles(nodes: Sequence[Value]) -> dict[Value, NeuronRole]:
    """Return the role of each net input and activation in `nodes`, which are in forward order."""
    declarations = {
        node: declaration
        for node in nodes
        if node.op == "dot" and (declaration := _read_declaration(node))
    }
    if not declarations:
        return {}

    consumers: dict[Any, list[Value]] = defaultdict(list)
    for node in nodes:
        for net in filter(declarations.__contains__, node.operands()):
            consumers[net].append(node)

    neurons: dict[tuple[Value, ...], GraphNeuron] = {}
    name_counts: Counter[str] = Counter()
    roles = {}
    for net, (name, parameters) in declarations.items():
        # The parameters identify a neuron. Separately constructed layers can have equal names.
        neuron = neurons.get(parameters)
        if neuron is None:
            name_counts[name] += 1
            if name_counts[name] > 1:
                name = f"{name} ({name_counts[name]})"
            neuron = neurons[parameters] = GraphNeuron(name, parameters[:-1], parameters[-1])
        output = _find_output(net, consumers[net])
        example_index = len(neuron.evaluations)
        roles[output] = NeuronRole(neuron, example_index, is_net=False)
        roles[net] = NeuronRole(neuron, example_index, is_net=True)
        neuron.evaluations.append(NeuronEvaluation(net, output))
    return roles


def find_neuron_layers(
    nodes: Sequence[Value], roles: Mapping[Value, NeuronRole]
) -> list[list[GraphNeuron]]:
    """Return the neurons in `roles`, grouped by layer. `nodes` is the graph in forward order.

    Return an empty list if a neuron is evaluated at several depths, as in a recurrent network.
    """
    if not roles:
        return []
    neurons_by_net = {node: role.neuron for node, role in roles.items() if role.is_net}
    node_layers = assign_layers(
        nodes,
        get_sources=lambda node: [x for x in node.operands() if isinstance(x, Value)],
        starts_layer=neurons_by_net.__contains__,
    )
    neuron_layers: dict[GraphNeuron, int] = {}
    for net, neuron in neurons_by_net.items():
        if neuron_layers.setdefault(neuron, node_layers[net]) != node_layers[net]:
            return []
    return group_by_layer(neuron_layers)


def _read_declaration(dot_node: Value) -> tuple[str, tuple[Any, ...]] | None:
    """Return the name and the parameters (weights, then bias) of the neuron of `dot_node`.

    Return None if `dot_node` has no `neuron_name`. Also return None if a parameter is not a leaf,
    because a network diagram cannot show the graph that computes a weight.
    """
    name = getattr(dot_node, "neuron_name", None)
    if name is None:
        return None
    operands = get_operands(dot_node)
    parameters = (*operands[: len(operands) // 2], operands[-1])
    if all(isinstance(parameter, Value) and not parameter.op for parameter in parameters):
        return str(name), parameters
    return None


def _find_output(net: Value, consumers: list[Value]) -> Value:
    """Return the activation node among the `consumers` of `net`, or `net` if there is none."""
    if len(consumers) != 1 or consumers[0].op in _NON_ACTIVATION_OPS:
        return net
    is_unary = sum(isinstance(operand, Value) for operand in consumers[0].operands()) == 1
    return consumers[0] if is_unary else net
