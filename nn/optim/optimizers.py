"""Optimizers that update each weight from its own gradient, with PyTorch's arithmetic and defaults.

Each optimizer is one scalar formula, its `update` method. `step()` calls `update` on floats, and
`fit` traces and compiles it.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from numbers import Real
from typing import Self, cast
from weakref import WeakValueDictionary

import numpy as np

from autograd_core import Scalar, Value, sqrt, where
from autograd_core.inputs import as_tuple

LearningRate = float | Callable[[int], float]  # a constant learning rate, or a schedule
WeightState = Sequence[Scalar]  # an optimizer's state variables for one weight

_OPTIMIZERS_BY_ID: WeakValueDictionary[int, Optimizer] = WeakValueDictionary()


class Optimizer:
    """The base class of optimizers. A subclass sets `memory` and defines `update`.

    `params` are the leaf `Value`s to train. `lr` is the learning rate, or a function that returns
    it for a step index, counted from 0.
    """

    memory = 0  # the number of state variables per weight, each initialized to 0

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # Registering in `__init__` would miss copied and unpickled optimizers.
        self = super().__new__(cls)
        _OPTIMIZERS_BY_ID[id(self)] = self
        return self

    def __init__(self, params: Iterable[Value], lr: LearningRate = 1e-3) -> None:
        self.params = _as_parameter_list(params, type(self).__name__)
        self.lr = lr
        self.steps = 0
        self.state = np.zeros((len(self.params), self.memory))
        if not callable(lr):
            self.get_learning_rate(0)  # raises for an invalid constant

    @cached_property
    def _moves(self) -> dict[Value, bool]:
        """A flag for each parameter, false if it was frozen after this optimizer was created.

        `step` skips a parameter whose flag is false. Pickles refer to this attribute by name.
        """
        return dict.fromkeys(self.params, True)

    def update(
        self, w: Scalar, g: Scalar, state: WeightState, lr: Scalar, t: Scalar
    ) -> tuple[Scalar, WeightState]:
        """Return the new value and the new `state` of the weight `w`, whose gradient is `g`.

        `lr` is the learning rate, and `t` is the step index, counted from 0.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def get_learning_rate(self, step_index: int) -> float:
        """Return the learning rate at `step_index`.

        Raise ValueError if the learning rate is negative or not a finite number.
        """
        lr = self.lr(step_index) if callable(self.lr) else self.lr
        if not (isinstance(lr, float | Real) and 0 <= float(lr) < math.inf):
            raise ValueError(
                f"lr must be a finite number of at least 0, got {lr!r} at step {step_index}"
            )
        return float(lr)

    def step(self) -> None:
        """Update each parameter from its `.grad`, except any frozen or pruned since `__init__`."""
        t = self.steps
        lr = self.get_learning_rate(t)
        is_trainable = self._moves
        if not any(is_trainable.values()):
            raise ValueError(
                f"{type(self).__name__}.step: every parameter was frozen after this optimizer was "
                "created: to update frozen parameters, create a new optimizer"
            )
        states: list[WeightState] = [*self.state.tolist()]
        for index, (parameter, state) in enumerate(zip(self.params, states, strict=True)):
            if is_trainable.get(parameter, True):
                w, states[index] = self.update(parameter.data, parameter.grad, state, lr, t)
                parameter.data = cast(float, w)  # `update` returns floats for float arguments
        self.state[:] = states
        self.steps += 1

    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to 0."""
        for parameter in self.params:
            parameter.grad = 0.0


class SGD(Optimizer):
    """Gradient descent. Each step retains the fraction `momentum` of the previous velocity.

    >>> w = Value(1)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.1).step()
    >>> w.data
    0.8
    """

    memory = 1

    def __init__(
        self, params: Iterable[Value], lr: LearningRate = 1e-3, momentum: float = 0
    ) -> None:
        super().__init__(params, lr)
        self.momentum = _validate_decay_rate(momentum, "SGD: momentum")

    def update(
        self, w: Scalar, g: Scalar, state: WeightState, lr: Scalar, t: Scalar
    ) -> tuple[Scalar, WeightState]:
        velocity = self.momentum * state[0] + g if self.momentum else g
        return w - lr * velocity, (velocity,)


class Adam(Optimizer):
    """Adaptive moment estimation: w ← w - lr·m / (√v + eps).

    m and v are bias-corrected moving averages of the gradient and of its square, with the decay
    rates `betas`.

    >>> w = Value(1)
    >>> (w * w).backward()
    >>> Adam([w], lr=0.1).step()
    >>> round(w.data, 6)
    0.9
    """

    memory = 2

    def __init__(
        self,
        params: Iterable[Value],
        lr: LearningRate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, lr)
        self.betas = [
            _validate_decay_rate(beta, "Adam: each of betas") for beta in as_tuple(betas, "betas")
        ]
        self.eps = float(eps)

    def update(
        self, w: Scalar, g: Scalar, state: WeightState, lr: Scalar, t: Scalar
    ) -> tuple[Scalar, WeightState]:
        m, v = state
        beta1, beta2 = self.betas
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * (g * g)
        # Both averages start at 0, so they are biased toward 0 in the first steps.
        m_correction = 1 / (1 - beta1 ** (t + 1))
        v_correction = 1 / (1 - beta2 ** (t + 1))
        return w - lr * m_correction * m / (sqrt(v_correction * v) + self.eps), (m, v)


class Rprop(Optimizer):
    """Resilient backpropagation: w ← w - step_size·sign(g), with a step size for each weight.

    A step size starts at `lr`. It is multiplied by `etas[0]` when the gradient changes sign and by
    `etas[1]` when it does not, and is clipped to the range `step_sizes`.

    >>> w = Value(1)
    >>> (w * w).backward()
    >>> Rprop([w], lr=0.25).step()
    >>> w.data
    0.75
    """

    memory = 2

    def __init__(
        self,
        params: Iterable[Value],
        lr: LearningRate = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
    ) -> None:
        super().__init__(params, lr)
        self.etas = tuple(map(float, as_tuple(etas, "etas")))
        self.step_sizes = tuple(map(float, as_tuple(step_sizes, "step_sizes")))

    def update(
        self, w: Scalar, g: Scalar, state: WeightState, lr: Scalar, t: Scalar
    ) -> tuple[Scalar, WeightState]:
        previous_g, step = state
        eta_minus, eta_plus = self.etas
        min_step, max_step = self.step_sizes
        sign_agreement = g * previous_g
        step = where(t == 0, lr, step)
        step = step * where(sign_agreement > 0, eta_plus, where(sign_agreement < 0, eta_minus, 1.0))
        step = where(step < min_step, min_step, where(step > max_step, max_step, step))
        g = where(sign_agreement < 0, 0.0, g)  # the previous step overshot, so skip this update
        return w - where(g > 0, step, where(g < 0, -step, g)), (g, step)


OPTIMIZERS = {"sgd": SGD, "adam": Adam, "rprop": Rprop}


def notify_optimizers(frozen: Collection[Value], unfrozen: Collection[Value] = ()) -> None:
    """Make every existing optimizer skip the `frozen` values, and resume updating `unfrozen`.

    A value in both collections is skipped. An optimizer has no reference to a model, so it cannot
    look up the frozen parameters itself.
    """
    for reference in _OPTIMIZERS_BY_ID.valuerefs():
        optimizer = reference()
        if optimizer is None or not hasattr(optimizer, "params"):  # collected, or uninitialized
            continue
        is_trainable = optimizer._moves  # noqa: SLF001
        is_trainable.update({value: True for value in unfrozen if value in is_trainable})
        is_trainable.update({value: False for value in frozen if value in is_trainable})


def _as_parameter_list(params: Iterable[Value], optimizer_name: str) -> list[Value]:
    """Return `params` as a list without duplicates.

    Raise TypeError unless `params` contains only leaf `Value`s, and ValueError if it is empty.
    `optimizer_name` is the prefix of the error messages.
    """
    if not isinstance(params, Iterable):
        raise TypeError(
            f"{optimizer_name}: params must be a list of Values, such as model.parameters(), "
            f"got {params!r}"
        )
    parameters = list(as_tuple(params, "params", ordered=False))
    for parameter in parameters:
        if not isinstance(parameter, Value) or parameter.op:
            raise TypeError(
                f"{optimizer_name}: params must be leaf Values, not numbers or results of "
                f"operations, got {parameter!r}"
            )
    if not parameters:
        raise ValueError(f"{optimizer_name}: params must contain at least one Value, got none")
    has_duplicates = len(set(parameters)) < len(parameters)  # faster than building the dict
    return list(dict.fromkeys(parameters)) if has_duplicates else parameters


def _validate_decay_rate(decay_rate: float, argument_name: str) -> float:
    if not 0 <= decay_rate < 1:
        raise ValueError(f"{argument_name} must be at least 0 and below 1, got {decay_rate!r}")
    return float(decay_rate)
