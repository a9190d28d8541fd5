"""The base class of the functions that `jit`, `vmap` and the derivative transforms return."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

UserFunction = Callable[..., Any]  # its arguments and its result are pytrees of numbers


class Transformed:
    """The result of `transform(f, *options)`. Subclasses define `__call__`.

    It is pickled as that expression, so caches and machine code are never stored.
    """

    def __init__(self, transform: UserFunction, f: UserFunction, *options: object) -> None:
        if not callable(f):
            hint = ": for a Value, use gradients(y, xs)" if hasattr(f, "local_grads") else ""
            raise TypeError(f"{transform.__name__} takes a function, got {f!r:.60}{hint}")
        self.transform = transform
        self.f = f
        self.options = options
        functools.update_wrapper(self, f, updated=())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, cls: type | None = None) -> UserFunction:
        """Return this function bound to `instance`, so that a transform can decorate a method."""
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[UserFunction, tuple[object, ...]]:
        innermost: object = self
        while isinstance(innermost, Transformed):
            innermost = innermost.f
        if isinstance(innermost, FunctionType):
            _update_qualified_name(innermost)
        return self.transform, (self.f, *self.options)

    def __repr__(self) -> str:
        return f"{self.transform.__name__}({self.f!r})"


def _update_qualified_name(function: FunctionType) -> None:
    """Make `function.__qualname__` resolve to `function`, if transforms decorate it.

    pickle finds a function by its qualified name. After `@jit def g`, the name `g` refers to the
    transformed function, and the original is `g.f`.
    """
    qualified_name = function.__qualname__
    target = sys.modules.get(function.__module__)
    for attribute in qualified_name.split("."):
        target = getattr(target, attribute, None)
    while isinstance(target, Transformed):
        qualified_name += ".f"
        target = target.f
    if target is function:
        function.__qualname__ = qualified_name


def get_function_name(f: UserFunction) -> str:
    """Return the name of `f` for an error message."""
    return getattr(f, "__name__", type(f).__name__).replace("<lambda>", "the function")
