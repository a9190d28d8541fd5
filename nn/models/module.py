"""The base class of every model.

A subclass may use any public attribute name. The metadata that `nn` stores on a module is therefore
private, and other files access it through the functions at the end of this file.
"""
# ruff: noqa: SLF001

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from autograd_core import Value

from ..optim.optimizers import notify_optimizers
from .bookkeeping import Fitted, Frozen, Memo
from .leaves import find_leaves
from .shortcuts import ModuleShortcuts

METADATA_ATTRIBUTES = ("_frozen", "_fitted", "_memo")


class Module(ModuleShortcuts):
    """The base class of models.

    A subclass stores its `Value`s in attributes, and defines `__call__` for one example.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.weight, self.bias = Value(2), Value(1)
    ...
    ...     def __call__(self, x):
    ...         return self.weight * x[0] + self.bias
    >>> Line().predict([0, 1, 2])
    array([1., 3., 5.])
    """

    # Class-level defaults, so that a subclass need not call `super().__init__()`.
    _frozen = Frozen()
    _fitted: Fitted | None = None

    def __call__(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, x)")

    def parameters(self) -> list[Value]:
        """Return the trainable leaf `Value`s of this module and its submodules, each once."""
        if type(self).named_parameters is not Module.named_parameters:  # a subclass overrides it
            return [parameter for _, parameter in self.named_parameters()]
        leaves, modules = find_leaves(self, Module)
        return _exclude_frozen(leaves, modules)

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Return a (path, parameter) pair for each parameter.

        >>> from nn import Layer
        >>> [path for path, _ in Layer(1, 1).named_parameters()]
        ['neurons[0].w[0]', 'neurons[0].b']
        """
        paths, modules = find_leaves(self, Module, with_paths=True)
        return [(paths[parameter], parameter) for parameter in _exclude_frozen(paths, modules)]

    def freeze(self, *values: Value) -> None:
        """Exclude `values` from `parameters()`, and from the updates of existing optimizers.

        Raise ValueError if any of `values` is not a leaf of this module.

        >>> from nn import Neuron
        >>> neuron = Neuron(2)
        >>> neuron.freeze(neuron.b)
        >>> neuron.parameters() == neuron.w
        True
        """
        for value in values:
            if not isinstance(value, Value):
                raise TypeError(
                    f"freeze expected Values, got {value!r:.60}: "
                    "to pass a list, call freeze(*values)"
                )
        # The leaves are cached, so that freezing the weights one at a time needs only one search.
        with use_module_cache(self) as cache:
            if not cache.leaves.keys() >= set(values):
                cache.leaves = get_all_leaves(self, with_paths=False)
                cache.is_used = True
                # The set may be shared with the class, or with the original of a shallow copy.
                self._frozen = Frozen(self._frozen)
            for value in values:
                if value not in cache.leaves:
                    raise ValueError(f"cannot freeze {value!r}: it is not part of this model")
        self._frozen.update(dict.fromkeys(values))
        notify_optimizers(frozen=values)

    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to 0. A training loop calls this before `backward()`."""
        for parameter in self.parameters():
            parameter.grad = 0.0


def get_all_leaves(model: Module, with_paths: bool = True) -> dict[Value, str]:
    """Return every leaf of `model`, including frozen leaves, mapped to its path if `with_paths`.

    If `model` overrides `parameters()`, the result includes every `Value` that it returns.
    """
    leaves, _ = find_leaves(model, Module, with_paths=with_paths)
    if type(model).parameters is not Module.parameters:
        for index, parameter in enumerate(model.parameters()):
            leaves.setdefault(parameter, f"parameters()[{index}]")
    return leaves


def get_trainable_parameters(
    model: Module, candidates: Iterable[Value] | None = None
) -> list[Value]:
    """Return the distinct `candidates` that `model` has not frozen.

    `candidates` defaults to `model.parameters()`.
    """
    if candidates is None and type(model).parameters is Module.parameters:
        return model.parameters()
    return _exclude_frozen(dict.fromkeys(candidates or model.parameters()), get_submodules(model))


def get_submodules(model: Module) -> list[Module]:
    """Return `model` and every module nested in it, in depth-first order."""
    _, modules = find_leaves(model, Module)
    return modules


def get_frozen_values(module: Module) -> Frozen:
    """Return the `Value`s that `module` itself has frozen, without those of its submodules."""
    return module._frozen


def set_frozen_values(module: Module, values: Iterable[Value]) -> None:
    """Replace the frozen set of `module` with `values`."""
    previously_frozen = module._frozen
    module._frozen = Frozen(dict.fromkeys(values))
    notify_optimizers(frozen=module._frozen, unfrozen=previously_frozen)


def get_fit_record(module: object) -> Fitted | None:
    """Return the record of the last `fit` of `module`, or None if it is not a fitted `Module`."""
    return getattr(module, "_fitted", None)


def set_fit_record(module: Module, fitted: Fitted | None) -> None:
    module._fitted = fitted


@contextmanager
def use_module_cache(module: Module) -> Iterator[Memo]:
    """Yield the cache of `module`, and discard it afterward unless it is marked as used."""
    cache = vars(module).get("_memo")
    if not cache or cache.model is not module:  # a shallow copy shares its original's cache
        cache = vars(module)["_memo"] = Memo(module)
    try:
        yield cache
    finally:
        if not cache.is_used:
            vars(module).pop("_memo", None)


def _exclude_frozen(values: Iterable[Value], modules: list[Module]) -> list[Value]:
    """Return the `values` that none of `modules` has frozen."""
    frozen: set[Value] = set()
    for module in modules:
        if module._frozen:
            frozen.update(module._frozen)
    return [value for value in values if value not in frozen] if frozen else list(values)
