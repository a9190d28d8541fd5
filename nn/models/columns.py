"""Validation of column names. A model reads its inputs by index, so their order must not change."""

import numpy as np

from ..data import check_column_names, get_column_names, get_row_names
from .module import Module, get_fit_record, get_submodules


def check_columns(model: Module, X: object, allow_renaming: bool = False) -> None:
    """Raise ValueError if the columns of `X` differ from those of an earlier fit.

    The fit may be of `model`, or of a submodule such as a scaler. With `allow_renaming`, new
    names are allowed, but a known name must keep its index.
    """
    _validate_names(model, get_column_names(X), allow_renaming=allow_renaming)


def check_row(model: Module, x: object) -> None:
    """Raise ValueError if the field names of the example `x` differ from `model`'s columns."""
    if type(x) is not np.ndarray:
        # A named tuple replaces an invalid identifier such as "floor area", so only the order of
        # its fields can be checked.
        _validate_names(model, get_row_names(x), allow_renaming=isinstance(x, tuple))


def _validate_names(model: Module, names: tuple[str, ...], allow_renaming: bool) -> None:
    if not names:
        return
    for module in get_submodules(model):
        fitted = get_fit_record(module)
        expected_names = fitted.columns if fitted else ()
        if module is model:
            check_column_names(names, expected_names, "X", allow_renaming)
        elif len(names) == len(expected_names):
            # A submodule may receive a subset of the columns, or other inputs, so only the order
            # of the names is checked.
            check_column_names(names, expected_names, "X", True)
