"""The options of `fit`, and the optimizer, parameters and random generator that they select."""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd_core import Value

from ..data import validate_integer
from ..losses import Loss, mse, sse
from ..models.module import Module, get_trainable_parameters
from ..optim.descent import LINE_SEARCH_METHODS, validate_matrix_size
from ..optim.optimizers import OPTIMIZERS, LearningRate, Optimizer
from ..penalties import Penalty
from .monitors import Observer

DEFAULT_MAX_EPOCHS = 5000
DEFAULT_LR = 0.01

TrainingMethod = Optimizer | str  # a string is the name of a full-batch method


class FitOptions(NamedTuple):
    """The arguments of `fit` other than the model and the data. See docs/training.md."""

    loss: Loss
    optimizer: str | Optimizer = "adam"
    lr: LearningRate | None = None
    epochs: int | None = None
    batch_size: int | None = None
    penalty: Penalty | None = None
    max_stale_epochs: int | None = None  # fit's `patience`
    callback: Callable[[int], object] | None = None
    seed: int | None = None
    progress: bool = True
    compile: bool = True
    observer: Observer | None = None

    @property
    def max_epochs(self) -> int:
        """The number of epochs after which training stops, even if it has not converged."""
        return DEFAULT_MAX_EPOCHS if self.epochs is None else self.epochs

    def uses_minibatches(self, row_count: int) -> bool:
        """Return whether a batch is smaller than a dataset of `row_count` rows."""
        return self.batch_size is not None and self.batch_size < row_count


def create_method(options: FitOptions, params: list[Value], row_count: int) -> TrainingMethod:
    """Return the method that `options.optimizer` selects, for `params` and `row_count` rows.

    Raise ValueError if the name is unknown, or if the method does not support the other options.
    """
    optimizer, lr = options.optimizer, options.lr
    if isinstance(optimizer, Optimizer):
        if lr is not None:
            raise ValueError(
                f"fit: lr={lr!r} conflicts with the {type(optimizer).__name__} instance, which has "
                "its own learning rate: pass lr to its constructor, or select the optimizer by "
                "name, as in optimizer='adam'"
            )
        return optimizer

    name = str(optimizer).lower()
    if name in OPTIMIZERS:
        return OPTIMIZERS[name](params, lr=DEFAULT_LR if lr is None else lr)
    full_batch_names = [*LINE_SEARCH_METHODS, "lm"]
    if name not in full_batch_names:
        raise ValueError(
            f"fit: unknown optimizer {optimizer!r}: use one of "
            f"{', '.join([*OPTIMIZERS, *full_batch_names])}, or an instance such as "
            "nn.Adam(model.parameters())"
        )
    if lr is not None or options.uses_minibatches(row_count):
        argument = f"batch_size={options.batch_size}" if lr is None else f"lr={lr!r}"
        raise ValueError(
            f"fit: optimizer={name!r} is a full-batch method, which uses all rows at every step "
            f"and chooses its own step size, got {argument}: omit lr and batch_size"
        )
    if name == "lm" and options.loss not in (mse, sse):
        loss_name = getattr(options.loss, "__name__", options.loss)
        raise ValueError(
            f"fit: optimizer='lm' requires loss='mse' or loss='sse', got {loss_name!r:.60}: "
            "for any other loss, use 'bfgs'"
        )
    validate_matrix_size(name, len(params), "'cg' or 'adam', which need none")
    return name


def require_parameters(model: Module, params: list[Value]) -> None:
    """Raise ValueError if `params`, the trainable parameters of `model`, is empty."""
    if not params:
        raise ValueError(
            f"fit: {type(model).__name__} has no parameters to train: store at least one Value "
            "in an attribute of the model, and do not freeze it"
        )


def select_trained_parameters(
    model: Module, model_params: list[Value], method: TrainingMethod
) -> list[Value]:
    """Return the `Value`s of `model` that `method` updates.

    These are an optimizer's unfrozen parameters, or `model_params` for a full-batch method. Raise
    ValueError if an optimizer has none of `model_params`.
    """
    if isinstance(method, str) or method.params == model_params:
        return model_params
    if set(model_params).isdisjoint(method.params):
        raise ValueError(
            "fit: the optimizer has none of this model's parameters: make a new one, as in "
            f"{type(method).__name__}(model.parameters())"
        )
    return get_trainable_parameters(model, method.params)


def create_shuffle_rng(seed: int | None) -> np.random.Generator:
    """Return the random generator that shuffles the batches, initialized from `seed`.

    If `seed` is None, a seed is drawn from the `random` module, so that `random.seed` reproduces a
    run.
    """
    if seed is None:
        return np.random.default_rng(random.getrandbits(64))
    return np.random.default_rng(validate_integer(seed, "seed", minimum=0))
