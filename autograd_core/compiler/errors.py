"""The exceptions that tracing raises, and the location in user code that they report."""

import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from ..call_stack import get_package_name

_INTERNAL_PACKAGES = ("autograd_core", "nn", "numpy")


class TraceError(TypeError):
    """An error for a function whose behavior compiled code cannot reproduce."""


class FallbackError(TraceError):
    """An error for a function that is valid, but must run eagerly to give correct results."""


def is_internal_frame(frame: FrameType) -> bool:
    """Return whether `frame` runs code of this project or of NumPy, rather than user code."""
    return get_package_name(frame) in _INTERNAL_PACKAGES


def get_user_source_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """Return a description of the innermost user frame in `frames`.

    An example is "line 3 of loss in train.py (return x * x)".

    `frames` holds (frame, line number) pairs, outermost first. If none of them is in user code,
    the result is "the function".
    """
    user_frames = [
        (frame, line_number) for frame, line_number in frames if not is_internal_frame(frame)
    ]
    if not user_frames:
        return "the function"
    (summary,) = traceback.StackSummary.extract(user_frames[-1:])
    description = f"line {summary.lineno} of {summary.name}"
    file_name = os.path.basename(summary.filename)
    is_notebook_cell = file_name[:1].isdigit()  # IPython names a cell's file with a number
    if not is_notebook_cell:
        description += f" in {file_name}"
    if summary.line:
        description += f" ({summary.line})"
    return description


def get_user_frame() -> tuple[FrameType, int]:
    """Return the innermost frame of user code, and its `stacklevel` relative to the caller."""
    frame = sys._getframe(1)
    stack_level = 1
    while frame.f_back and is_internal_frame(frame):
        frame = frame.f_back
        stack_level += 1
    return frame, stack_level


def get_current_source_line() -> str:
    """Return a description of the executing line of user code, for an error message."""
    frame, _ = get_user_frame()
    return get_user_source_line([(frame, frame.f_lineno)])
