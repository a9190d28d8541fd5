"""Scalar automatic differentiation, with graph diagrams and a tracing compiler."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import methods
from .autodiff.chain_rule import gradients
from .lookup import take
from .ops import (
    acos,
    asin,
    atan,
    atan2,
    clip,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    hypot,
    leaky_relu,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    primitive,
    relu,
    sigmoid,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)
from .pickle_migration import FORMER_MODULES, register_module_aliases
from .reductions import dot, logsumexp, mean, softmax, total
from .special import acosh, asinh, atanh, ceil, digamma, erfc, floor, lgamma, log_ndtr, sign
from .special import round as round
from .value import Scalar, Value

if TYPE_CHECKING:
    from .autodiff.gradcheck import gradcheck
    from .autodiff.pytree import data
    from .autodiff.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad
    from .compiler import TraceError, jit, vmap
    from .engine_check import check_engine
    from .view import draw, explain, paths
    from .view.explanation.symbolic import formula

# `round` is omitted, so that `from autograd_core import *` does not shadow the builtin.
__all__ = [
    "Scalar", "TraceError", "Value", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh",
    "ceil", "check_engine", "clip", "cos", "cosh", "data", "digamma", "dot", "draw", "erf", "erfc",
    "exp", "explain", "expm1", "floor", "formula", "grad", "gradcheck", "gradients", "hessian",
    "hvp", "hypot", "jacobian", "jit", "jvp", "leaky_relu", "lgamma", "log", "log10", "log1p",
    "log2", "log_ndtr", "logsumexp", "maximum", "mean", "minimum", "paths", "primitive", "relu",
    "sigmoid", "sign", "sin", "sinh", "softmax", "softplus", "sqrt", "take", "tan", "tanh", "total",
    "value_and_grad", "vmap", "where",
]  # fmt: skip

# For each module, the names that are imported from it on first use. Importing the package
# therefore needs only the standard library.
_LAZY_EXPORTS = {
    "autodiff.gradcheck": ("gradcheck",),
    "autodiff.pytree": ("data",),
    "compiler": ("TraceError", "jit", "vmap"),
    "autodiff.transforms": ("grad", "hessian", "hvp", "jacobian", "jvp", "value_and_grad"),
    "view": ("draw", "explain", "paths"),
    "engine_check": ("check_engine",),
    "view.explanation.symbolic": ("formula",),
}

methods.import_dependencies()
register_module_aliases(FORMER_MODULES, sys.modules[__name__])


def __getattr__(name: str) -> Any:
    for module_name, exported_names in _LAZY_EXPORTS.items():
        if name in exported_names:
            globals()[name] = getattr(import_module(f"{__name__}.{module_name}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "round"]
