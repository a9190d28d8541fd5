"""Comparison of an engine's result with the reference result, and descriptions of mismatches."""

import traceback
from functools import cache
from math import isclose
from pathlib import Path
from typing import NamedTuple

from ..value import Value
from ..view.model.external_engine import as_number
from ..view.model.text import format_number, sanitize_text
from . import faults
from .cases import Case
from .faults import FaultKind
from .runner import CaseResult, StepLimitExceeded, run_case, run_engine_backward

RELATIVE_TOLERANCE = 1e-5  # accepts float32, or an epsilon added inside a log
ABSOLUTE_TOLERANCE = 1e-9
MAX_ERROR_LENGTH = 200
BACKWARD_CALL = "; y.backward()"


class Failure(NamedTuple):
    """An incorrect test result, with its description and the diagnosed fault."""

    result: CaseResult
    description: str
    fault: FaultKind


@cache
def compute_reference(case: Case) -> CaseResult:
    return run_case(Value, case, run_engine_backward)


def is_close(actual: object, expected: float) -> bool:
    """Return whether `actual` is a number that is within tolerance of `expected`."""
    number = as_number(actual)
    if number is None:
        return False
    return isclose(number, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)


def find_value_failure(cls: type, result: CaseResult) -> Failure | None:
    """Return the failure of the forward pass of `cls` in `result`, or None if it is correct."""
    statement = _describe_case(cls, result.case)
    if result.error:
        return _describe_exception(statement, result, result.error)
    if not isinstance(result.y, cls) and not hasattr(result.y, "data"):
        description = f"{statement} gives y = {_format_object(result.y)}."
        return Failure(result, description, faults.MISSING_RETURN)
    expected_data = compute_reference(result.case).data
    for name, actual in result.data.items():
        if is_close(actual, expected_data[name]):
            continue
        if isinstance(actual, cls):
            fault = faults.NESTED_NODE
        else:
            fault = faults.WRONG_VALUE if name == "y" else faults.MUTATED_OPERAND
        mismatch = _describe_mismatch(f"{name}.data", actual, expected_data[name])
        return Failure(result, f"{statement} gives {mismatch}", fault)
    return None


def find_gradient_failure(cls: type, result: CaseResult, fault: FaultKind) -> Failure | None:
    """Return the failure of the backward pass of `cls` in `result`, or None if it is correct.

    A wrong gradient is attributed to `fault`, unless the result shows a more specific cause.
    """
    statement = _describe_case(cls, result.case, BACKWARD_CALL)
    if result.error:
        return _describe_exception(statement, result, result.error)
    for name, expected in compute_reference(result.case).grads.items():
        actual = result.grads[name]
        if is_close(0.0 if actual is None else actual, expected):
            continue
        if isinstance(actual, cls):
            fault = faults.NESTED_NODE
        elif fault is faults.WRONG_DERIVATIVE and is_close(actual, -expected):
            fault = faults.WRONG_SIGN
        mismatch = _describe_mismatch(f"{name}.grad", actual, expected)
        return Failure(result, f"{statement} gives {mismatch}", fault)
    return None


def join_with_and(items: list[str]) -> str:
    """Return `items` joined by commas, with "and" before the last item.

    >>> join_with_and(["a", "b", "c"])
    'a, b and c'
    """
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _describe_exception(statement: str, result: CaseResult, error: BaseException) -> Failure:
    if isinstance(error, StepLimitExceeded | RecursionError):
        return Failure(result, f"{statement} does not terminate.", faults.FORWARD_TIMEOUT)
    summary = traceback.format_exception_only(error)[0].strip().rstrip(".")
    message = sanitize_text(summary, MAX_ERROR_LENGTH)
    if "object is not iterable" in message or "needs a trailing comma" in message:
        fault = faults.MISSING_COMMA
    elif isinstance(error, AttributeError) and type(error.obj) is int:  # inputs are never ints
        fault = faults.UNWRAPPED_CONSTANT
    else:
        fault = FaultKind(f"raises {type(error).__name__}", _locate_exception(error))
    return Failure(result, f"{statement} raises {message}.", fault)


def _locate_exception(error: BaseException) -> str:
    """Return advice that quotes the innermost line of learner code in the traceback of `error`."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and Path(frame.filename).parent != Path(__file__).parent:
            return f"the error comes from the line `{sanitize_text(frame.line)}`"
    return "run the expression to get the traceback"


def _describe_case(cls: type, case: Case, suffix: str = "") -> str:
    class_name = sanitize_text(cls.__name__)
    assignments = [f"{name} = {class_name}({x})" for name, x in case.inputs.items()]
    return f"With {join_with_and(assignments)}, `{case.code}{suffix}`"


def _describe_mismatch(name: str, actual: object, expected: float) -> str:
    actual_text, expected_text = _format_object(actual), format_number(expected)
    if actual_text == expected_text:  # they differ only after the fourth digit
        actual_text, expected_text = f"{as_number(actual):.8g}", f"{expected:.8g}"
    return f"{name} = {actual_text}, but it should be {expected_text}."


def _format_object(x: object) -> str:
    """Return a description of `x` without calling its `__repr__`, which may be incomplete."""
    number = as_number(x)
    if number is not None:
        return format_number(number)
    return "None" if x is None else f"a {sanitize_text(type(x).__name__)} object"
