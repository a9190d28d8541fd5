"""Neural networks, written as scalar code that autograd_core compiles to machine code."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from . import datasets
from .losses import bce, cross_entropy, hinge, mse, sse
from .models.activations import Sigmoid
from .models.embedding import Embedding
from .models.layers import MLP, Layer, Neuron, Sequential
from .models.module import Module
from .models.network import Network
from .models.preprocessing import Standardize, Whiten
from .optim.minimization import minimize
from .optim.optimizers import SGD, Adam, Optimizer, Rprop
from .penalties import weight_decay, weight_elimination
from .pickle_migration import register_former_modules
from .pruning import prune
from .serialization.storage import load
from .sizing import autosize
from .training.fitting import fit
from .training.history import History

if TYPE_CHECKING:
    from .estimators import Classifier, Regressor  # noqa: F401
    from .view.animation.watch import watch
    from .view.boundary import plot_boundary

__all__ = [
    "MLP", "SGD", "Adam", "Embedding", "History", "Layer", "Module", "Network", "Neuron",
    "Optimizer", "Rprop", "Sequential", "Sigmoid", "Standardize", "Whiten", "autosize", "bce",
    "cross_entropy", "datasets", "fit", "hinge", "load", "minimize", "mse", "plot_boundary",
    "prune", "sse", "watch", "weight_decay", "weight_elimination",
]  # fmt: skip

# These names are imported on first use, because their dependencies are slow to import. The
# estimators are not in __all__, so that `from nn import *` works without scikit-learn.
_MODULE_BY_LAZY_NAME = {
    "plot_boundary": "view.boundary",
    "watch": "view.animation.watch",
    "Classifier": "estimators",
    "Regressor": "estimators",
}

register_former_modules(sys.modules[__name__])


def __getattr__(name: str) -> object:
    if name in _MODULE_BY_LAZY_NAME:
        return getattr(import_module(f"{__name__}.{_MODULE_BY_LAZY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
