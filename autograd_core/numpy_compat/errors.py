"""Errors that name the NumPy or SciPy function that does not support `Value`s."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ..call_stack import get_module_name
from ..value import Value

DEFAULT_HINT = (
    "write it with arithmetic and autograd_core's functions, "
    "or pass autograd_core.data(x) if it needs no gradient"
)


class UnsupportedFunctionError(TypeError):
    """The error for a call of a NumPy or SciPy function that does not support `Value`s.

    `hint` suggests a replacement. `function_name` is None until the protocol handler supplies it.
    """

    def __init__(self, hint: str = DEFAULT_HINT, function_name: str | None = None) -> None:
        prefix = f"{function_name} does not support Values: " if function_name else ""
        super().__init__(prefix + hint)
        self.hint = hint


class Caller(NamedTuple):
    module_name: str
    function_name: str


@contextmanager
def explain_scipy_errors() -> Iterator[None]:
    """Convert an error that SciPy raises on `Value`s to an `UnsupportedFunctionError`.

    The new error names the SciPy function. SciPy converts its arguments to object ndarrays, so no
    dispatch protocol intercepts such a call.
    """
    try:
        yield
    except UnsupportedFunctionError:
        raise
    except (AttributeError, TypeError, ValueError) as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        callers = [*takewhile(_is_in_scipy, _describe_frames(reversed(frames)))]
        scipy_frames = (frame for frame in frames if get_module_name(frame).startswith("scipy"))
        local_values = (x for frame in scipy_frames for x in frame.f_locals.values())
        if not (callers and any(map(_has_values, local_values))):
            raise
        function_name = _get_public_name(callers, "a SciPy function")
        raise UnsupportedFunctionError(function_name=function_name) from error


def get_called_name(function: Any) -> str:
    """Return the qualified name of `function`, or of the SciPy function that called it."""
    name = f"{getattr(function, '__module__', 'scipy.special')}.{function.__name__}"
    scipy_callers = takewhile(_is_in_scipy, _iter_callers())
    return _get_public_name(scipy_callers, name).replace("numpy", "np", 1)


def is_called_by_pandas() -> bool:
    """Return whether the innermost caller outside NumPy and this package is in pandas."""
    if "pandas" not in sys.modules:
        return False
    caller = next(_iter_callers(), None)
    return caller is not None and caller.module_name.startswith("pandas")


def _has_values(x: object) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype == object and any(isinstance(item, Value) for item in x.flat)
    return isinstance(x, Value)


def _is_in_scipy(caller: Caller) -> bool:
    return caller.module_name.startswith("scipy")


def _get_public_name(callers: Iterable[Caller], default: str) -> str:
    """Return the qualified name of the outermost public function in `callers`, or `default`.

    `callers` is ordered from innermost to outermost.
    """
    name = default
    for module_name, function_name in callers:
        if not function_name.startswith(("_", "<", "wrap")):
            name = f"{module_name.partition('._')[0]}.{function_name}"
    return name


def _iter_callers() -> Iterator[Caller]:
    return _describe_frames(frame for frame, _ in traceback.walk_stack(sys._getframe()))


def _describe_frames(frames: Iterable[FrameType]) -> Iterator[Caller]:
    """Yield a `Caller` for each of `frames` that is outside NumPy and this package."""
    for frame in frames:
        module_name = get_module_name(frame)
        if not module_name.startswith(("numpy", "autograd_core")):
            yield Caller(module_name, frame.f_code.co_name)
