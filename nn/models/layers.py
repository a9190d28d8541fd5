"""Neurons, fully connected layers and containers of layers, written as scalar code."""

import math
import random
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from autograd_core import Scalar, Value, dot
from autograd_core.inputs import as_tuple
from autograd_core.terminal import escape_for_stdout

from ..data import Outputs, Scalars, as_list, validate_integer
from .activation_records import ActivationRecord, get_activation_log
from .activations import ACTIVATIONS, Activation, get_activation_name, validate_activation
from .columns import check_row
from .module import Module

Seed = int | random.Random | None


class Neuron(Module):
    """A neuron of `nin` inputs, which computes activation(w·x + b).

    `nonlin=False` makes it linear, as in micrograd. `init="scaled"` draws the parameters from a
    range that depends on `nin`; `init="uniform"` draws the weights from [-1, 1] and sets the bias
    to 0. `name` identifies it in diagrams.

    >>> gate = Neuron(2, activation="step")
    >>> gate.w[0].data, gate.w[1].data, gate.b.data = 1, 1, -2
    >>> gate.predict([[0, 1], [1, 1]])
    array([0., 1.])
    """

    def __init__(
        self,
        nin: int,
        nonlin: bool = True,
        *,
        activation: Activation = "relu",
        seed: Seed = None,
        init: str = "scaled",
        name: str = "n",
    ) -> None:
        nin = validate_integer(nin, "the number of inputs")
        if init not in ("scaled", "uniform"):
            raise ValueError(f"Neuron: init must be 'scaled' or 'uniform', got {init!r}")
        if isinstance(nonlin, str) or callable(nonlin):
            raise TypeError(
                f"Neuron: nonlin must be True or False: did you mean activation={nonlin!r}?"
            )
        self.activation = validate_activation(activation) if nonlin else "linear"
        self.name = name

        limit = _compute_init_limit(nin, self.activation) if init == "scaled" else 1.0
        uniform = (make_generator(seed) or random).uniform
        self.w = [Value(uniform(-limit, limit), f"{name}.w{i + 1}") for i in range(nin)]
        # With zero biases, as in micrograd, every relu of a layer has its kink at the origin.
        self.b = Value(uniform(-limit, limit) if init == "scaled" else 0.0, f"{name}.b")

    @property
    def nonlin(self) -> bool:
        """Whether the activation is nonlinear."""
        return self.activation != "linear"

    def __call__(self, x: Scalars) -> Outputs:
        if type(x) is not list or len(x) != len(self.w):  # a layer passes a validated list
            x = validate_inputs(self, x, len(self.w))
        net: Any = dot(self.w, x, self.b)
        try:  # noqa: SIM105 (contextlib.suppress would slow every call)
            net.neuron_name = self.name  # declares the neuron to `draw` and `explain`
        except AttributeError:  # net is a float, because all its operands are
            pass
        activation = self.activation
        output = (ACTIVATIONS[activation] if isinstance(activation, str) else activation)(net)
        if (log := get_activation_log()) is not None:
            log.append(ActivationRecord(self.name, activation, self.w, self.b, x, net, output))
        return output

    def __repr__(self) -> str:
        return escape_for_stdout(f"Neuron({len(self.w)}, {get_activation_name(self.activation)})")


class Layer(Module):
    """A fully connected layer of `nout` neurons with `nin` inputs.

    `options` are passed to each `Neuron`.

    >>> Layer(2, 3, activation="tanh")
    Layer(2, 3, tanh)
    """

    def __init__(
        self, nin: int, nout: int, *, seed: Seed = None, name: str = "n", **options: Any
    ) -> None:
        generator = make_generator(seed)
        self.neurons = [
            Neuron(nin, seed=generator, name=f"{name}{i + 1}", **options)
            for i in range(validate_integer(nout, "the number of neurons"))
        ]

    def __call__(self, x: Scalars) -> Outputs:
        x = validate_inputs(self, x, len(self.neurons[0].w))
        return unwrap_single_output([neuron(x) for neuron in self.neurons])

    def __repr__(self) -> str:
        first_neuron = self.neurons[0]
        activation_name = escape_for_stdout(get_activation_name(first_neuron.activation))
        return f"Layer({len(first_neuron.w)}, {len(self.neurons)}, {activation_name})"


class MLP(Module):
    """A multilayer perceptron with `nin` inputs, and a layer for each size in `nouts`.

    The hidden layers use `activation`, and the last layer uses the activation `output`.

    >>> MLP(2, [4, 1], activation="tanh")
    MLP of [Layer(2, 4, tanh), Layer(4, 1, linear)]
    """

    def __init__(
        self,
        nin: int,
        nouts: Iterable[int],
        *,
        activation: Activation = "relu",
        output: Activation = "linear",
        seed: Seed = None,
        init: str = "scaled",
    ) -> None:
        layer_sizes = as_tuple(nouts, "nouts") if isinstance(nouts, Iterable) else ()
        if not layer_sizes:
            raise ValueError(
                f"MLP: nouts must list the layer sizes, as in MLP(2, [4, 1]), got {nouts!r}"
            )
        activation = validate_activation(activation)
        generator = make_generator(seed)
        *hidden_shapes, output_shape = pairwise([nin, *layer_sizes])
        self.layers = [
            Layer(*shape, activation=activation, seed=generator, init=init, name=f"h{i + 1}_")
            for i, shape in enumerate(hidden_shapes)
        ]
        output_layer = Layer(*output_shape, activation=output, seed=generator, init=init, name="o")
        self.layers.append(output_layer)

    def __call__(self, x: Scalars) -> Outputs:
        x = validate_inputs(self, x, len(self.layers[0].neurons[0].w))
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        return f"MLP of {self.layers}"


class Sequential(Module):
    """A composition of `modules`, in which each one receives the outputs of the previous one.

    >>> Sequential(Layer(2, 3), Neuron(3, activation="sigmoid"))
    Sequential(Layer(2, 3, relu), Neuron(3, sigmoid))
    """

    def __init__(self, *modules: Module) -> None:
        if not modules or not all(map(callable, modules)):
            raise TypeError(
                "Sequential expected one or more modules, as in Sequential(a, b), "
                f"got {modules!r:.80}"
            )
        self.modules = list(modules)

    def __call__(self, x: Scalars) -> Outputs:
        check_row(self, x)
        for module in self.modules:
            x = module([x] if isinstance(x, Value | float) else x)
        return x

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self.modules))})"


def validate_inputs(module: Module, x: Scalars, input_count: int) -> list[Scalar]:
    """Return the example `x`, an input of `module`, as a list.

    Raise ValueError unless `x` has `input_count` elements.
    """
    if type(x) is not list:
        check_row(module, x)
        x = as_list(x)
    if len(x) != input_count:
        raise ValueError(f"{type(module).__name__} expected {input_count} inputs, got {len(x)}")
    return x


def unwrap_single_output(outputs: list[Scalar]) -> Scalars:
    """Return the only item of `outputs`, as micrograd does, or the list if it has several."""
    return outputs[0] if len(outputs) == 1 else outputs


def make_generator(seed: Seed) -> random.Random | None:
    """Return the random generator for `seed`, which is an integer, a generator or None.

    A result of None selects Python's global generator, so that `random.seed` reproduces a run.
    """
    if seed is None or seed is random:
        return None
    if isinstance(seed, random.Random):
        return seed
    return random.Random(validate_integer(seed, "seed", minimum=0))


def _compute_init_limit(input_count: int, activation: Activation) -> float:
    """Return the bound of the uniform weight distribution that preserves activation variance.

    The neuron has `input_count` inputs and uses `activation`.
    """
    gain = 2 if activation in ("relu", "leaky_relu") else 1  # a relu zeroes half of its inputs
    variance = gain / input_count
    return math.sqrt(3 * variance)  # the variance of uniform(-limit, limit) is limit² / 3
