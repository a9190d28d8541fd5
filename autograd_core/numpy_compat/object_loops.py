"""Detection of `Value` comparisons that NumPy or SciPy performs on an object ndarray.

NumPy converts a list of `Value`s to an object ndarray without using the array protocols, and SciPy
does so for any argument. Only the call stack shows that such a function is running. The stack is
inspected only for a tie or a nan, the two cases in which a `Value` compares differently from a
float.
"""

import sys
from types import FrameType

from ..call_stack import get_module_name, get_package_name

_ORDERING_SUFFIXES = ("max", "min", "ptp", "clip", "sort", "partition", "searchsorted", "top_k")


def is_called_by_library() -> bool:
    """Return whether the current comparison was called by a NumPy or SciPy function."""
    return bool(_get_library_callers())


def reject_nan_in_object_loop() -> None:
    """Raise TypeError if the caller assumes a total order, and would drop or misplace a nan."""
    for package, function_name in reversed(_get_library_callers()):
        if package == "scipy":
            raise TypeError("SciPy cannot order a nan in a Value: remove the nan, or pass data(x)")
        if function_name.endswith(_ORDERING_SUFFIXES):
            raise TypeError(
                f"np.{function_name.lstrip('_')} cannot order a nan in a list of Values: "
                "pass np.stack(values), or remove the nan"
            )


def _get_library_callers() -> list[tuple[str, str]]:
    """Return the package and name of each NumPy or SciPy caller of the current `Value` method."""
    frame: FrameType | None = sys._getframe(1)
    while frame and get_module_name(frame) in (__name__, "autograd_core.methods"):
        frame = frame.f_back
    callers = []
    while frame and (package := get_package_name(frame)) in ("numpy", "scipy"):
        callers.append((package, frame.f_code.co_name))
        frame = frame.f_back
    return callers
