"""Prediction: a model's outputs for each row of a table."""

import numpy as np
from numpy.typing import ArrayLike

from autograd_core import Scalar
from autograd_core.compiler import ELEMENT_TYPES, Dispatcher, TracedFunction

from ..data import Array, as_outputs, as_table
from ..diagnostics.dry_run import call_model, call_model_on_row, start_dry_run
from ..models.columns import check_columns
from ..models.module import Module, use_module_cache
from .rows import RowFunction, SourceFunction

NO_WEIGHTS = np.empty(0)  # the first argument of a RowFunction that has no parameters


def predict(model: Module, X: ArrayLike) -> Array:
    """Validate `X`, and return the outputs of `model` for each row. Implements `Module.predict`."""
    check_columns(model, X)
    return predict_table(model, as_table(X, "X", ELEMENT_TYPES))


def predict_table(model: Module, X: Array) -> Array:
    """Return the outputs of `model` for each row of the validated table `X`.

    The result is 1-D for one output, 2-D for several, and 3-D for a sequence. Raise ValueError if
    the shape of the outputs differs between rows.
    """
    eager_shapes: set[tuple[int, ...]] = set()

    def predict_row_eagerly(x: Array) -> list[Scalar]:
        outputs = as_outputs(call_model(model, x, X.shape))
        eager_shapes.add(outputs.shape)
        if len(eager_shapes) > 1:
            raise ValueError(
                f"predict: the model's outputs have shape {min(eager_shapes)} for one row of X "
                f"and {max(eager_shapes)} for another: return the same number of outputs for "
                "every row, including padded positions"
            )
        return list(outputs.flat)

    # The model caches the dispatcher, so that later calls reuse its trace.
    with use_module_cache(model) as memo:
        if not memo.dispatcher:
            memo.dispatcher = Dispatcher(lambda x: as_outputs(call_model(model, x)), strict=False)
        source = SourceFunction(predict_row_eagerly, memo.dispatcher, len(X), tables=[X])
        memo.is_used |= source.trace is not None
    if len(_get_traced_shapes(source.trace)) > 1:
        # Compiled code would pad the shorter outputs with zeros.
        source.fall_back_to_eager("the model's branches return different numbers of outputs")

    (predictions,) = RowFunction(source, key=(predict_table, X.dtype))(NO_WEIGHTS, X)
    (shape,) = eager_shapes or _get_traced_shapes(source.trace)
    return predictions[:, 0] if shape == (1,) else predictions.reshape(len(X), *shape)


def _get_traced_shapes(trace: TracedFunction | None) -> set[tuple[int, ...]]:
    """Return the distinct shapes of the arrays that the paths of `trace` return."""
    paths = trace.paths if trace else []
    return {getattr(spec, "shape", ()) for path in paths for spec in path.flat_result.leaf_specs}


def compute_first_outputs(model: Module, X: Array) -> Array:
    """Return the outputs of `model` for `X[0]`, computed in a dry run to avoid side effects."""
    with start_dry_run(model):
        return as_outputs(call_model_on_row(model, X, 0))
