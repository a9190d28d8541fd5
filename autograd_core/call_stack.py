"""Functions that identify the module and the package of a stack frame."""

from types import FrameType


def get_module_name(frame: FrameType) -> str:
    """Return the name of the module that `frame` runs in, or "" if `__name__` is not set."""
    return str(frame.f_globals.get("__name__", ""))


def get_package_name(frame: FrameType) -> str:
    """Return the name of the top-level package that `frame` runs in, such as "numpy"."""
    return get_module_name(frame).partition(".")[0]
