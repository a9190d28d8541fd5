"""The wrappers that patches.py installs during tracing.

Each `wrap_*` function takes an original attribute, and returns its replacement. The replacement
behaves like the original in a thread that is not tracing.
"""

import operator
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ...autodiff.pytree import is_flat
from ...call_stack import get_package_name
from ...methods import REDUCE_TO_SELF
from ...operation import NaryValue, get_data
from ...ops import where
from ...value import UNSET_GRAD, Value
from ..errors import TraceError, get_current_source_line, is_internal_frame
from ..ir.tape import STOP_GRADIENT
from .context import TraceContext
from .derivatives import TracedLinearization
from .tape_writer import OTHER_THREADS_MESSAGE
from .tracers import TRACER_TYPES, BoolTracer, Tracer, get_trace_context

AnyFunction = Callable[..., Any]
Decorator = Callable[[AnyFunction], AnyFunction]

# The contexts of the traces that are running, in all threads.
active_contexts: set[TraceContext] = set()

_PROJECT_PACKAGES = ("autograd_core", "nn")
_COMPARISON_UFUNC_NAMES = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


# Wrappers that replace a call entirely


def redirect_to(replacement: AnyFunction) -> Decorator:
    """Return a decorator that redirects a call during tracing to `replacement(context, ...)`."""

    def wrap_function(original: AnyFunction) -> AnyFunction:
        def dispatch_call(*args: Any, **kwargs: Any) -> Any:
            if context := get_trace_context():
                return replacement(context, *args, **kwargs)
            _detect_cross_thread_use(args)
            return original(*args, **kwargs)

        return dispatch_call

    return wrap_function


def _detect_cross_thread_use(args: tuple[Any, ...]) -> None:
    """Set `failure` on each trace of another thread that owns a node in `args`.

    Such a trace would treat the results that this thread computes from the node as constants.
    """
    creation_indices = [x.creation_index for x in args if isinstance(x, Value)]
    for context in tuple(active_contexts):
        if context.thread_id != threading.get_ident() and any(
            map(context.owns_node, creation_indices)
        ):
            context.failure = TraceError(OTHER_THREADS_MESSAGE)


def reject_call(action: str, hint: str) -> Decorator:
    """Return a decorator that makes a call during tracing raise TraceError.

    The error message reports the unsupported `action` and suggests `hint`.
    """
    return redirect_to(lambda context, *_: context.reject(action, hint))


def trace_comparison(predicate: Callable[[float, float], bool]) -> Decorator:
    """Return a decorator that makes a comparison method write `predicate` to the tape."""
    return redirect_to(lambda context, a, b: context.record_comparison(predicate, a, b))


# Node creation


def wrap_make_node(make_node: AnyFunction) -> AnyFunction:
    """Return a wrapper of `make_node` that reports each new node to the trace context."""

    def make_traced_node(op: str, result: float, a: Any, da: Any, b: Any, db: Any) -> Value:
        node = make_node(op, result, a, da, b, db)
        if context := get_trace_context():
            if op == "*" or op == "+":  # deferred, because it may be part of a weighted sum
                context.defer_node(node, a, b)
            else:
                context.record_node(node, (a,) if b is None else (a, b))
        return node

    return make_traced_node


def wrap_nary_init(original_init: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original_init` that reports each `NaryValue` to the trace context."""

    def initialize_traced_node(node: NaryValue, *args: Any) -> None:
        original_init(node, *args)
        if context := get_trace_context():
            context.record_node(node, node.operands())

    return initialize_traced_node


def wrap_leaf_init(original_init: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original_init` with which `Value(x)` accepts a tracer as `x`.

    As for a float, no gradient flows to the tracer.
    """

    def initialize_leaf(leaf: Value, data: Any, *args: Any, **kwargs: Any) -> None:
        if type(data) in TRACER_TYPES and (context := get_trace_context()):
            original_init(leaf, get_data(data), *args, **kwargs)
            context.record_instruction(leaf, STOP_GRADIENT, (data,))
        else:
            original_init(leaf, data, *args, **kwargs)

    return initialize_leaf


# Attributes of a `Value`


def wrap_data_property(original: property) -> property:
    """Return a wrapper of the `.data` property `original`.

    During tracing, a read returns a tracer, and an assignment raises TraceError.
    """
    wrap_getter = redirect_to(TraceContext.record_data_read)
    wrap_setter = reject_call("assigns to .data", "assign to it outside the function")
    return property(wrap_getter(original.__get__), wrap_setter(original.__set__))


def wrap_local_grads_property(original: property) -> property:
    """Return a wrapper of the `.local_grads` property `original`.

    During tracing, a read causes a fallback to eager execution.
    """
    wrap_getter = redirect_to(lambda context, *_: context.fall_back("reads .local_grads"))
    return property(wrap_getter(original.__get__))


def wrap_slot(slot: Any) -> property:
    """Return a property that reports reads of `slot`, which is `.grad` or `.label`.

    During tracing, an assignment to the `.grad` of a captured `Value` raises TraceError.
    """

    def read_slot(node: Value) -> object:
        if context := get_trace_context():
            context.record_field_read(node, slot.__name__)
        return slot.__get__(node)

    def write_grad(node: Value, grad: float) -> None:
        if grad is not UNSET_GRAD:  # the initial `.grad` of every new node
            context = get_trace_context()
            if context and node.creation_index < context.start_index:
                context.reject("assigns to .grad", "call zero_grad() outside the function")
        slot.__set__(node, grad)

    return property(read_slot, write_grad if slot.__name__ == "grad" else slot.__set__)


# Conversions of a `Value`


def wrap_text_conversion(original: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original`, which is `__repr__` or `__format__`.

    During tracing, it records the first source line that calls it, and formats a tracer as a float.
    """

    def convert_to_text(node: Value, *format_spec: str) -> str:
        context = get_trace_context()
        # This project's own calls only write error messages, or sort by name.
        if context and get_package_name(sys._getframe(1)) not in _PROJECT_PACKAGES:
            context.text_conversion_line = context.text_conversion_line or get_current_source_line()
            if type(node) in TRACER_TYPES:
                return format(get_data(node), *format_spec)
        return original(node, *format_spec)

    return convert_to_text


def wrap_reduce(original_reduce: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original_reduce` with which copying a tracer returns that tracer.

    A float behaves the same way. Copying a leaf during tracing causes a fallback to eager
    execution.
    """

    def reduce_node(node: Value) -> object:
        context = get_trace_context()
        if context and type(node) in TRACER_TYPES:
            return REDUCE_TO_SELF
        reduce_value = original_reduce(node)
        if context and reduce_value is not REDUCE_TO_SELF:
            context.fall_back("copies a Value")
        return reduce_value

    return reduce_node


def wrap_float_conversion(original: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original`, which is `__float__`, that records the failed conversion.

    The trace needs that record because the traced function may catch the TypeError.
    """

    def convert_to_float(node: Value) -> object:
        if context := get_trace_context():
            context.record_failed_conversion()
        return original(node)

    return convert_to_float


def wrap_array_ufunc(original: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original`, which is `__array_ufunc__`.

    During tracing, it keeps the results of NumPy's comparisons as tracers, and records the running
    ufunc method.
    """

    def apply_ufunc(
        self: object, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        context = get_trace_context()
        if not context:
            return original(self, ufunc, method, *inputs, **options)
        if ufunc.__name__ in _COMPARISON_UFUNC_NAMES and context.avoids_branches:
            context.avoided_branch = True
            options["dtype"] = object  # a conversion to bool would branch on each comparison
        outer_method = context.ufunc_method
        context.ufunc_method = method
        try:
            return context.normalize_bool_array(original(self, ufunc, method, *inputs, **options))
        finally:
            context.ufunc_method = outer_method

    return apply_ufunc


# The derivative transforms


def wrap_linearization_factory(original: AnyFunction) -> staticmethod:
    """Return a wrapper of the factory `original` that creates a `TracedLinearization` in a trace.

    A derivative transform inside the traced function then writes its derivatives to the tape.
    """
    return staticmethod(redirect_to(TracedLinearization)(original))


def wrap_dependency_search(original: AnyFunction) -> AnyFunction:
    """Return a wrapper of the dependency search `original` that ignores tracers in a trace.

    Tracers represent floats, so they are not dependencies on earlier nodes.
    """

    def find_dependencies(*args: Any) -> Any:
        ignored_types = Tracer if get_trace_context() else ()
        return original(*args, ignored_types)

    return find_dependencies


# Python's builtins and standard library


def wrap_extremum(original: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original`, the builtin `max` or `min`, that selects with `where`.

    The wrapper therefore does not branch. Like the builtin, it returns the first of several equal
    items.
    """
    is_more_extreme = operator.gt if original.__name__ == "max" else operator.lt

    def select_extremum(*args: Any, **options: Any) -> Any:
        context = get_trace_context()
        if not (context and context.avoids_branches and args) or options.get("key"):
            return original(*args, **options)
        items = list(args[0]) if len(args) == 1 else args
        if not (any(isinstance(item, Value) for item in items) and is_flat(items)):
            return original(items, **options)
        context.avoided_branch = True
        extremum = items[0]
        for item in items[1:]:
            condition = is_more_extreme(item, extremum)
            if isinstance(condition, BoolTracer):
                extremum = where(condition, item, extremum)
            elif condition:
                extremum = item
        return extremum

    return select_extremum


def wrap_isinstance(original: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original`, the builtin `isinstance`, for use during tracing.

    In user code, it treats a tracer as the number or bool that the tracer represents.
    """

    def check_instance(x: object, class_info: Any) -> bool:
        if (
            type(x) in TRACER_TYPES
            and (context := get_trace_context())
            and not is_internal_frame(sys._getframe(1))
        ):
            examples = (True, np.True_) if type(x) is BoolTracer else context.number_examples
            results = {original(example, class_info) for example in examples}
            if len(results) > 1:  # the tracer may represent several types, and they differ here
                context.fall_back("inspects the type of a traced number")
            return results.pop()
        return original(x, class_info)

    return check_instance


def wrap_entropy_source(original: AnyFunction) -> AnyFunction:
    """Return a wrapper of `original` that sets `used_entropy` on the trace context.

    `original` is `urandom` or `Random.seed`. A call of `Random.seed` with a seed is not recorded.
    """

    def read_entropy(*args: Any, **kwargs: Any) -> Any:
        has_seed = False
        if original.__name__ == "seed":  # Random.seed(self, a=None, version=2)
            seed = args[1] if len(args) > 1 else kwargs.get("a")
            has_seed = seed is not None
        if not has_seed and (context := get_trace_context()):
            context.used_entropy = True
        return original(*args, **kwargs)

    return read_entropy
