"""The patches that make the engine report each operation to a trace context.

The engine has no hooks. While any thread is tracing, some of the engine's functions, and some of
Python's, are patched with the wrappers in patch_wrappers.py. A wrapper looks up the current
thread's trace context, and calls the original in a thread that has none.
"""

import builtins
import os
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ... import lookup, value
from ...autodiff import chain_rule
from ...floats import SuppressFloatWarnings
from ...operation import NaryValue
from ...value import Value
from ..ir.tape import COMPARISONS
from . import patch_wrappers as wrappers
from .context import TraceContext
from .lookups import trace_lookup
from .patch_wrappers import active_contexts
from .tracers import ACTIVE_TRACE_CONTEXT, get_trace_context

# Whether a call of `jit(f)` runs `f` directly, as part of an enclosing trace or check.
_IS_INLINE = ContextVar("is_inline", default=False)
is_inline = _IS_INLINE.get


@contextmanager
def use_compiled_semantics() -> Iterator[None]:
    """Run the enclosed eager code without warnings for inf and nan, as in compiled code."""
    fall_back_if_tracing()
    with use_trace_context(None):
        yield


def fall_back_if_tracing() -> None:
    """Make the current trace, if there is one, fall back to eager execution.

    Code that reads `Value`s in bulk calls this, since a trace would treat the data as constant.
    """
    if context := get_trace_context():
        context.fall_back("runs a model over rows: call the model itself, or use vmap")


@contextmanager
def use_trace_context(context: TraceContext | None) -> Iterator[None]:
    """Report operations only to `context`, inline `jit` functions, and suppress float warnings."""
    inline_token = _IS_INLINE.set(True)
    context_token = ACTIVE_TRACE_CONTEXT.set(context)
    try:
        with SuppressFloatWarnings(), np.errstate(all="ignore"):
            yield
    finally:
        _IS_INLINE.reset(inline_token)
        ACTIVE_TRACE_CONTEXT.reset(context_token)


def run_traced[Result](f: Callable[[], Result], context: TraceContext) -> Result:
    """Return `f()`, with its operations written to the tape of `context`.

    Raise `context.failure` if tracing failed, even if `f` caught that exception and continued.
    """
    try:
        with _apply_patches(context), use_trace_context(context):
            result = f()
    except Exception:
        if not context.failure:
            raise
    if context.failure:
        raise context.failure
    return result


# A class or module, and the name of one of its attributes.
PatchTarget = tuple[object, str]

# For each target, a function that takes the original attribute and returns its replacement.
_PATCHES: dict[PatchTarget, Callable[[Any], Any]] = {
    (value, "make_node"): wrappers.wrap_make_node,
    (NaryValue, "__init__"): wrappers.wrap_nary_init,
    (lookup, "look_up_item"): wrappers.redirect_to(trace_lookup),
    (Value, "__init__"): wrappers.wrap_leaf_init,
    (Value, "data"): wrappers.wrap_data_property,
    (Value, "grad"): wrappers.wrap_slot,
    (Value, "label"): wrappers.wrap_slot,
    (Value, "backward"): wrappers.reject_call(
        "calls backward()", "call it on the result, or use grad(f)"
    ),
    (Value, "local_grads"): wrappers.wrap_local_grads_property,
    (Value, "detach"): wrappers.redirect_to(TraceContext.record_detach),
    **{
        (Value, f"__{name}__"): wrappers.trace_comparison(predicate)
        for name, predicate in COMPARISONS.items()
    },
    (Value, "__reduce__"): wrappers.wrap_reduce,
    (Value, "__float__"): wrappers.wrap_float_conversion,
    (Value, "__repr__"): wrappers.wrap_text_conversion,
    (Value, "__format__"): wrappers.wrap_text_conversion,
    (Value, "__array_ufunc__"): wrappers.wrap_array_ufunc,
    (chain_rule.Linearization, "from_graph"): wrappers.wrap_linearization_factory,
    (chain_rule, "find_external_dependents"): wrappers.wrap_dependency_search,
    (builtins, "max"): wrappers.wrap_extremum,
    (builtins, "min"): wrappers.wrap_extremum,
    (builtins, "isinstance"): wrappers.wrap_isinstance,
    (os, "urandom"): wrappers.wrap_entropy_source,
    (random, "_urandom"): wrappers.wrap_entropy_source,  # it also seeds NumPy's generators
    (random.Random, "seed"): wrappers.wrap_entropy_source,
}

# These patches slow down all code, so each is applied only if the traced code has a trigger name.
_TRIGGER_NAMES = {
    "max": {"max"},
    "min": {"min"},
    "isinstance": {"isinstance"},
    "label": {"label"},
    "grad": {"grad", "zero_grad"},
}

_patch_lock = threading.Lock()

# For each patched target, the class or module that defines the attribute, and the original.
_originals: dict[PatchTarget, tuple[object, Any]] = {}


@contextmanager
def _apply_patches(context: TraceContext) -> Iterator[None]:
    """Apply the patches that `context` needs. The last trace to finish restores the originals."""
    try:
        with _patch_lock:
            active_contexts.add(context)
            _install_missing_patches(context.referenced_names)
        yield
    finally:
        with _patch_lock:
            active_contexts.discard(context)
            if not active_contexts:
                _restore_originals()


def _install_missing_patches(used_names: set[str]) -> None:
    """Install each patch that code with `used_names` needs, unless it is installed already."""
    for (namespace, name), make_wrapper in _PATCHES.items():
        is_needed = name not in _TRIGGER_NAMES or not _TRIGGER_NAMES[name].isdisjoint(used_names)
        if is_needed and (namespace, name) not in _originals:
            defining_namespace = _find_defining_namespace(namespace, name)
            original = vars(defining_namespace)[name]
            _originals[namespace, name] = defining_namespace, original
            setattr(defining_namespace, name, make_wrapper(original))


def _restore_originals() -> None:
    while _originals:
        (_, name), (defining_namespace, original) = _originals.popitem()
        setattr(defining_namespace, name, original)


def _find_defining_namespace(namespace: Any, name: str) -> object:
    """Return `namespace` if it defines `name`, and otherwise the base class that does.

    An inherited method is patched in its base class, so that restoring it adds no attribute to the
    subclass. A method that a user assigned to `Value` itself is patched there.
    """
    if name in vars(namespace):
        return namespace
    return next(base for base in namespace.__mro__ if name in vars(base))
