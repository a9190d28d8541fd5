"""Detection of badly scaled columns, the most common cause of training that fails."""

import numpy as np

from ..data import Array, Dataset, find_varying_columns
from ..losses import Loss, mse, sse
from ..models.embedding import Embedding
from ..models.module import Module, get_submodules
from ..models.preprocessing import Standardize

# A column is badly scaled if it violates one of these limits.
MAX_MAGNITUDE = 30
MAX_MAGNITUDE_TO_RANGE_RATIO = 5  # exceeded by a column with a large offset from 0
MIN_RANGE = 0.02

_RECOMMENDED_RANGE = "but training works best on values from about -3 to 3"


def diagnose_scaling(
    model: Module, data: Dataset, loss: Loss, column_names: tuple[str, ...] = ()
) -> str | None:
    """Return a message that names a badly scaled column of `data` and the fix, or else None.

    X is exempt if `model` standardizes or embeds its inputs, and y unless `loss` is a squared
    error. `column_names` are the names of X's columns, if it has any.
    """
    preprocesses_inputs = any(
        isinstance(module, Standardize | Embedding) for module in get_submodules(model)
    )
    if not preprocesses_inputs and (index := _find_badly_scaled_column(data.X)) is not None:
        name = repr(column_names[index]) if column_names else index
        return (
            f"column {name} of X {_describe_range(data.X[:, index])}, {_RECOMMENDED_RANGE}. "
            "Standardize the inputs with nn.Sequential(nn.Standardize().fit(X), model)"
        )
    if loss in (mse, sse) and (index := _find_badly_scaled_column(data.y)) is not None:
        return (
            f"y {_describe_range(data.y[:, index])}, {_RECOMMENDED_RANGE}. "
            "Standardize y with nn.Standardize, or use nn.Regressor, which does so automatically"
        )
    return None


def _find_badly_scaled_column(table: Array) -> int | None:
    """Return the index of the column of `table` that most exceeds a scaling limit, or None."""
    minimums = table.min(axis=0).astype(float)
    maximums = table.max(axis=0).astype(float)
    magnitudes = np.maximum(abs(minimums), abs(maximums))
    # An infinite range exempts a constant column from the two limits that depend on the range.
    ranges = np.where(find_varying_columns(table), maximums - minimums, np.inf)
    violation_factors = np.max(
        [
            magnitudes / MAX_MAGNITUDE,
            magnitudes / ranges / MAX_MAGNITUDE_TO_RANGE_RATIO,
            MIN_RANGE / ranges,
        ],
        axis=0,
    )
    index = int(violation_factors.argmax())
    return index if violation_factors[index] > 1 else None


def _describe_range(column: Array) -> str:
    return f"ranges from {float(column.min()):.10g} to {float(column.max()):.10g}"
