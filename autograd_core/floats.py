"""IEEE 754 results and warnings for operations that raise an exception on builtin floats."""

import os
import sys
import warnings
from contextvars import ContextVar
from math import copysign, inf, isfinite, isnan, nan

EXACT_INTEGER_LIMIT = 2**53  # a float represents every integer of smaller magnitude

OBJECT_ARRAY_HINT = (
    "create it with np.zeros_like(x) from an array x of Values, or with dtype=object"
)
DROP_NAN_HINT = "drop the missing values first, with .dropna(), or use np.nansum"

_WARNINGS_SUPPRESSED = ContextVar("float_warnings_suppressed", default=False)
_PACKAGE_DIRECTORY = os.path.dirname(__file__)


def get_ieee_result(op_name: str, x: float, y: float | None = None) -> float:
    """Return the IEEE 754 inf or nan for operands `x` and `y` on which `op_name` raises."""
    match op_name:
        case "/" if y is not None and x != 0 and not isnan(x):  # division by zero
            return copysign(inf, x) * copysign(1.0, y)
        case "**" if y is not None and (x >= 0 or y % 1 == 0):  # overflow, or a pole at 0
            is_odd_power = y % 2 == 1
            return copysign(inf, x) if is_odd_power else inf
        case "exp" | "expm1" | "cosh" | "lgamma":
            return inf
        case "sinh":
            return copysign(inf, x)
        case "atanh" if abs(x) == 1:
            return copysign(inf, x)
        case "log" | "log2" | "log10" if x == 0:
            return -inf
        case "log1p" if x == -1:
            return -inf
    return nan


def warn_if_not_finite(result: float, op_name: str, x: float, y: float | None = None) -> float:
    """Return `result`. If it is inf or nan, emit a RuntimeWarning with `op_name`, `x` and `y`."""
    if not _WARNINGS_SUPPRESSED.get() and not isfinite(result):
        message = _FloatWarningMessage(f"{_format_call(op_name, x, y)} is {result}")
        message.deduplication_key = op_name, isnan(result)
        warnings.warn(message, RuntimeWarning, stacklevel=_get_user_stack_level())
    return result


def _format_call(op_name: str, x: float, y: float | None) -> str:
    """Return `op_name` applied to `x` and `y` as source, such as "log(0.0)" or "(-4.0) ** 0.5"."""
    if y is None:
        return f"{op_name}({x})"
    if op_name.isidentifier():
        return f"{op_name}({x}, {y})"
    return f"({x}) {op_name} {y}" if x < 0 else f"{x} {op_name} {y}"


class _FloatWarningMessage(str):
    """A warning's text that compares by `deduplication_key`, which omits the operands.

    Python shows equal warnings from one line only once, so a diverging loop warns only once.
    """

    deduplication_key: tuple[str, bool]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _FloatWarningMessage)
            and self.deduplication_key == other.deduplication_key
        )

    def __hash__(self) -> int:
        return hash(self.deduplication_key)


def _get_user_stack_level() -> int:
    """Return the `stacklevel` that attributes the caller's warning to code outside the package."""
    frame = sys._getframe(1)
    stack_level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_DIRECTORY):
        frame = frame.f_back
        stack_level += 1
    return stack_level


class SuppressFloatWarnings:
    """A context manager that suppresses the warnings about inf and nan, in this thread only."""

    def __enter__(self) -> None:
        self.token = _WARNINGS_SUPPRESSED.set(True)

    def __exit__(self, *_: object) -> None:
        _WARNINGS_SUPPRESSED.reset(self.token)
