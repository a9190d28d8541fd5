"""Execution of one test case, with call counting, output suppression and a step limit."""

import inspect
import io
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from ..inputs import is_real
from ..view.model.external_engine import get_children, get_local_grads, sort_topologically
from .cases import Case

# A test case takes a few thousand bytecode steps, a few calls deep.
MAX_STEP_COUNT = 200_000
MAX_CALL_DEPTH = 150

type BackwardPass = Callable[[Any], object]
# The number of calls of each function, by whether its second argument was a number
type CallCounts = Counter[tuple[CodeType, bool]]


class StepLimitExceeded(BaseException):
    """Raised in learner code that exceeds `MAX_STEP_COUNT` or `MAX_CALL_DEPTH`.

    It derives from `BaseException`, so that `except Exception` in that code does not catch it.
    """


@dataclass
class CaseResult:
    """An engine's result for one test case. `data` and `grads` may hold non-numbers."""

    case: Case
    y: Any = None
    data: dict[str, Any] = field(default_factory=dict)  # of y and the inputs
    grads: dict[str, Any] = field(default_factory=dict)  # of the inputs
    error: BaseException | None = None
    forward_calls: CallCounts = field(default_factory=Counter)
    backward_calls: CallCounts = field(default_factory=Counter)


def run_case(cls: type, case: Case, backward_pass: BackwardPass | None = None) -> CaseResult:
    """Run `case` on nodes of class `cls`, then `backward_pass` if given, and return the result.

    An exception is stored in the result's `error` instead of being raised.
    """
    result = CaseResult(case)
    try:
        with _monitor_execution(cls, result.forward_calls):
            nodes = {name: cls(x) for name, x in case.inputs.items()}
            variables = dict(nodes)
            exec(case.code, {}, variables)
            result.y = nodes["y"] = variables["y"]
            result.data = {name: getattr(x, "data", None) for name, x in nodes.items()}
        with _monitor_execution(cls, result.backward_calls):
            if backward_pass:
                backward_pass(result.y)
            result.grads = {name: getattr(nodes[name], "grad", None) for name in case.inputs}
    except (Exception, StepLimitExceeded, SystemExit) as error:
        result.error = error
    return result


def run_engine_backward(y: Any) -> None:
    y.backward()


def run_seeded_backward(y: Any) -> None:
    y.grad = 1.0
    y.backward()


def run_substitute_backward(y: Any) -> None:
    """Backpropagate from `y` with the learner's derivative rules, without their `backward()`."""
    y.grad = 1.0
    for node in reversed(sort_topologically([y])):
        if local_grads := get_local_grads(node):
            for child, local_grad in zip(get_children(node), local_grads, strict=True):
                if not is_real(child):
                    child.grad += local_grad * node.grad
        elif (rule := getattr(node, "_backward", None)) is not None:
            rule()


@contextmanager
def keep_tracing_enabled() -> Iterator[None]:
    """Keep a trace function installed between calls of `run_case`, for speed.

    Python instruments all running code again whenever tracing is switched on or off.
    """
    previous_trace_function = sys.gettrace()
    sys.settrace(previous_trace_function or (lambda *_: None))
    try:
        yield
    finally:
        sys.settrace(previous_trace_function)


@contextmanager
def _monitor_execution(cls: type, calls: CallCounts) -> Iterator[None]:
    """Count the calls into the modules of `cls` in `calls`, and enforce the step limit.

    Output and warnings are suppressed inside the context.
    """
    methods = [x for base in cls.__mro__ for x in vars(base).values() if inspect.isfunction(x)]
    namespace_ids = {id(inspect.unwrap(method).__globals__) for method in methods}
    step_count = depth = 0

    def handle_event(frame: FrameType, event: str, _: object) -> Any:
        nonlocal step_count, depth
        if event == "call":
            if id(frame.f_globals) not in namespace_ids:  # library code is not counted
                return None
            frame.f_trace_opcodes = True  # a one-line loop emits no line events
            code = frame.f_code
            operand = frame.f_locals.get(code.co_varnames[1]) if code.co_argcount > 1 else None
            calls[code, is_real(operand)] += 1
        step_count += 1
        depth += (event == "call") - (event == "return")
        if step_count > MAX_STEP_COUNT or depth > MAX_CALL_DEPTH:
            raise StepLimitExceeded
        return handle_event

    previous_trace_function = sys.gettrace()
    discarded_output = io.StringIO()
    with (
        redirect_stdout(discarded_output),
        redirect_stderr(discarded_output),
        warnings.catch_warnings(action="ignore"),
    ):
        sys.settrace(handle_event)
        try:
            yield
        finally:
            sys.settrace(previous_trace_function)
