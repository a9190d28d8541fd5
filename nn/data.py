"""Conversion and validation of arguments at the API boundary: examples, tables and integers.

An example is one input of a model. A table is a 2-D array with one row for each example. Internal
functions receive tables or a `Dataset`, and do not validate them again.
"""

from collections.abc import Collection, Iterable, Sequence, Sized
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autograd_core import Scalar, Value
from autograd_core.compiler import ELEMENT_TYPES
from autograd_core.inputs import as_tuple, is_pandas, is_real, validate_array

Array = NDArray[Any]  # usually float64, but also labels, narrower numeric types or Values
Scalars = Scalar | Iterable[Scalar]  # one example's inputs, outputs or targets
Outputs = Any  # a Value or a list of them, depending on layer sizes that a type checker cannot see

PADDING = -1  # the token and the class index of a position past the end of a short sequence

NUMERIC_DTYPE_KINDS = "biuf"  # bool, signed integer, unsigned integer and float

# The relative rounding error that a few dozen operations accumulate.
FLOAT64_ROUNDING_ERROR = 1e-14
FLOAT32_ROUNDING_ERROR = 5e-7
# Larger values are not assumed to come from float32, which also represents large integers exactly.
MAX_FLOAT32_MAGNITUDE = 1e6
# Subtracting nearly equal numbers leaves a residue near 0 with few significant bits.
MAX_RESIDUE_MAGNITUDE = 1e-5
MAX_RESIDUE_BITS = 10


# Single examples


def as_list(x: Scalars) -> list[Scalar]:
    """Return `x`, one example's inputs or outputs, as a new list, of length 1 for a scalar."""
    if type(x) is list:
        return x.copy()
    if isinstance(x, np.ndarray):
        # This runs for every neuron, so a float ndarray, which is always valid, skips the check.
        if type(x) is not np.ndarray or x.dtype.kind != "f":
            validate_array(x, "the example")
        x = x.tolist()
    return list(as_tuple(x, "the example")) if isinstance(x, Iterable) else [x]


def is_row(x: object) -> bool:
    """Return whether `x` is a list, a tuple or an array, as opposed to a scalar."""
    return isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0


def as_outputs(output: Outputs) -> Array:
    """Convert a model's `output` for one example to an object array.

    The array is 1-D, or 2-D with one row for each position if the output is a sequence. Raise
    ValueError if the positions differ in length, and TypeError for any other structure.
    """
    elements: list[Any] = as_list(output)
    shape: tuple[int, ...] = (len(elements),)
    if elements and all(map(is_row, elements)):
        if mismatch := _describe_length_mismatch(elements, "position"):
            raise ValueError(
                f"the model must return the same number of outputs at each position, but {mismatch}"
            )
        shape = (len(elements), len(elements[0]))
        elements = [y for position in elements for y in position]
    if not elements or not all(isinstance(y, Value) or is_real(y) for y in elements):
        raise TypeError(
            "a model must return a Value, a list of Values, or one such list for each position "
            f"of a sequence, got {output!r:.60}"
        )
    return np.fromiter(elements, object).reshape(shape)


def _describe_length_mismatch(rows: Sequence[Sized], row_noun: str) -> str | None:
    """Return a description of the first of `rows` whose length differs from row 0's, or None.

    `row_noun` is the term for a row in the description, such as "position".
    """
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            return f"{row_noun} 0 has {len(rows[0])} and {row_noun} {index} has {len(row)}"
    return None


# Tables


def as_table(data: ArrayLike, name: str, preserved_dtypes: Collection[str] = ()) -> Array:
    """Convert `data` to a C-contiguous 2-D array of finite floats. 1-D data becomes one column.

    An array whose dtype is in `preserved_dtypes` keeps that dtype, which avoids a copy. Raise
    ValueError, naming the argument `name`, if `data` is empty, ragged, not numeric or not finite.
    """
    validate_table(data, name)
    table = _as_numeric_array(data, name, preserved_dtypes)
    if table.ndim not in (1, 2):
        message = f"{name} must have one row for each example, but its shape is {table.shape}"
        if table.ndim > 2:
            message += ": flatten each example, or for a sequence pass one number per position"
        raise ValueError(message)
    if not table.size:
        raise ValueError(f"{name} is empty: pass at least one row and one column")
    table = table.reshape(len(table), -1)
    # Unlike np.isfinite(table), min and max allocate no mask as large as the data.
    if not (np.isfinite(table.min()) and np.isfinite(table.max())):
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(
            f"{name} contains {table[row, column]} at row {row}, column {column}: "
            "drop the row, or replace the value with a finite number"
        )
    return table


def _as_numeric_array(data: ArrayLike, name: str, preserved_dtypes: Collection[str]) -> Array:
    """Convert `data` to a C-contiguous array: float64 unless its dtype is in `preserved_dtypes`.

    Raise ValueError, naming the argument `name`, if `data` is ragged or not numeric.
    """
    try:
        array = np.asarray(data)
        if array.dtype.kind not in NUMERIC_DTYPE_KINDS:
            # NumPy would silently parse numeric strings, and convert None to nan.
            for index, element in np.ndenumerate(np.asarray(data, object)):
                if not is_real(element):
                    raise ValueError(f"{name}{list(index) or ''} is {element!r:.60}")
        dtype = array.dtype.name if array.dtype.name in preserved_dtypes else float
        return np.asarray(array, dtype, order="C")
    except ValueError as error:
        rows: list[Any] = list(data) if isinstance(data, Iterable) else []
        if all(map(is_row, rows)) and (mismatch := _describe_length_mismatch(rows, "row")):
            raise ValueError(
                f"{name} must have rows of equal length, but {mismatch}: "
                f"if the rows are sequences, pad the short ones with {PADDING}"
            ) from None
        raise ValueError(
            f"{name} must contain only real numbers, in rows of equal length: {error}"
        ) from None


def validate_table(data: object, name: str) -> None:
    """Raise ValueError, naming the argument `name`, if NumPy would convert `data` incorrectly.

    Examples are dates, masked arrays and mappings.
    """
    try:
        validate_array(data, name)
    except TypeError as error:
        raise ValueError(str(error)) from None


def as_labels(y: ArrayLike, name: str) -> Array:
    """Return the class label, a string or an integer, of each row of `y`.

    The label of a one-hot row is the index of its maximum. Raise ValueError, naming the argument
    `name`, for a non-integer numeric label.
    """
    validate_table(y, name)
    elements = np.asarray(y, object)
    is_column = elements.ndim == 1 or elements.shape[1:] == (1,)
    if is_column and elements.size and all(isinstance(label, str) for label in elements.flat):
        return elements.ravel()
    table = as_table(y, name)
    labels = table[:, 0] if is_column else table.argmax(axis=1)
    non_integers = labels[labels % 1 != 0]
    if non_integers.size:
        raise ValueError(
            f"{name} must contain class labels, got {non_integers[0]}: use integers or strings"
        )
    return labels


def find_varying_columns(table: Array) -> Array:
    """Return a mask of the columns of `table` whose range exceeds their rounding error."""
    ranges = table.max(axis=0).astype(float) - table.min(axis=0)
    return ranges > estimate_rounding_error(table)


def estimate_rounding_error(table: Array) -> Array:
    """Return, for each column of `table`, an upper bound on max - min due to rounding error."""
    minimums = table.min(axis=0).astype(float)
    maximums = table.max(axis=0).astype(float)
    magnitudes = np.maximum(abs(minimums), abs(maximums))
    errors = FLOAT64_ROUNDING_ERROR * magnitudes

    # A larger error is possible only if a column is nearly constant or near 0, so only those
    # columns are scanned.
    is_nearly_constant = maximums - minimums <= FLOAT32_ROUNDING_ERROR * magnitudes
    is_near_zero = magnitudes < MAX_RESIDUE_MAGNITUDE
    for index in np.flatnonzero((minimums < maximums) & (is_nearly_constant | is_near_zero)):
        column, magnitude = table[:, index].astype(float), magnitudes[index]
        if is_near_zero[index] and _has_few_significant_bits(column, magnitude):
            errors[index] = 2 * magnitude  # covers the column's entire range
        elif magnitude < MAX_FLOAT32_MAGNITUDE and (column == column.astype(np.float32)).all():
            errors[index] = FLOAT32_ROUNDING_ERROR * magnitude  # the source dtype was float32
    return errors


def _has_few_significant_bits(column: Array, magnitude: float) -> bool:
    """Return whether `column` uses only the top `MAX_RESIDUE_BITS` bits of its `magnitude`."""
    _, exponent = np.frexp(magnitude)
    return not (np.ldexp(column, MAX_RESIDUE_BITS - exponent) % 1).any()


# Column names


class ColumnNames(NamedTuple):
    """The column names of the arguments X and y. An argument that is not a DataFrame has none."""

    X: tuple[str, ...] = ()
    y: tuple[str, ...] = ()


def get_column_names(X: object) -> tuple[str, ...]:
    """Return the column names of `X`, a DataFrame or a list of its rows, as strings."""
    if isinstance(X, list) and X:
        return get_row_names(X[0])
    return tuple(map(str, getattr(X, "columns", ())))


def get_row_names(row: Any) -> tuple[str, ...]:
    """Return the column names of one `row`, a Series or a named tuple, as strings."""
    return tuple(map(str, row.index if is_pandas(row) else getattr(row, "_fields", ())))


def filter_text_names(names: tuple[str, ...]) -> list[str]:
    """Return the non-numeric `names`. pandas assigns numeric names to unnamed columns."""
    return [name for name in names if not name.isdigit()]


def check_column_names(
    actual: tuple[str, ...],
    expected: tuple[str, ...],
    table_name: str,
    allow_renaming: bool = False,
) -> None:
    """Raise ValueError if the `actual` column names are a permutation of the `expected` names.

    Different names are an error too, unless `allow_renaming` is true and no expected name has moved
    to another index. `table_name` identifies the table in the error message.
    """
    if actual == expected:
        return
    expected_indices = {name: index for index, name in enumerate(expected)}
    has_moved = any(expected_indices.get(name, index) != index for index, name in enumerate(actual))
    actual_text, expected_text = filter_text_names(actual), filter_text_names(expected)
    is_renamed = bool(actual_text and expected_text) and actual_text != expected_text
    is_reordered = has_moved and (is_renamed or set(actual) == set(expected))
    if is_reordered or (is_renamed and not allow_renaming):
        raise ValueError(
            f"{table_name} has the columns {actual}, but the training data has {expected}: "
            "put them in that order, or pass .to_numpy() to match the columns by position"
        )


# Datasets


class Dataset(NamedTuple):
    """Validated examples. Each table has one row for each example."""

    X: Array
    y: Array
    sample_weight: Array | None = None  # one column of positive numbers

    @property
    def tables(self) -> list[Array]:
        """The tables X and y, followed by the sample weight column unless it is None."""
        return [table for table in self if table is not None]

    def select_rows(self, rows: Array | slice) -> Dataset:
        """Return the subset that `rows` selects: an index array, a boolean mask or a slice."""
        return Dataset(*(table[rows] for table in self.tables))


def as_dataset(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, name_prefix: str = ""
) -> Dataset:
    """Return a `Dataset` of `X`, `y` and `sample_weight`, without the rows whose weight is 0.

    `name_prefix` precedes the arguments' names in error messages.
    """
    X = as_table(X, f"{name_prefix}X", ELEMENT_TYPES)
    y = as_table(y, f"{name_prefix}y")
    if len(X) != len(y):
        raise ValueError(
            f"{name_prefix}X has {len(X)} rows, but {name_prefix}y has {len(y)}: "
            "pass one target for each row"
        )
    return attach_sample_weight(Dataset(X, y), sample_weight, f"{name_prefix}sample_weight")


def attach_sample_weight(
    data: Dataset, sample_weight: ArrayLike | None, name: str = "sample_weight"
) -> Dataset:
    """Return `data` with `sample_weight`, and without the rows whose weight is 0.

    A single number applies to every row. Raise ValueError unless the weights are finite and
    non-negative, and at least one is positive.
    """
    if sample_weight is None:
        return data
    row_count = len(data.X)
    column = as_table(
        [sample_weight] * row_count if is_real(sample_weight) else sample_weight, name
    )
    if column.shape != (row_count, 1):
        raise ValueError(
            f"{name} must have one number for each of the {row_count} rows, "
            f"but its shape is {np.shape(sample_weight)}"
        )
    weights = column[:, 0]
    if weights.min() < 0:
        row = int(weights.argmin())
        raise ValueError(f"{name} must not be negative, but row {row} is {weights[row]}")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row: at least one weight must be positive")
    data = data._replace(sample_weight=column)
    return data if weights.all() else data.select_rows(weights > 0)


def normalize_sample_weight(sample_weight: Array) -> Array:
    """Return `sample_weight` scaled to a mean of 1."""
    relative_weights = sample_weight / sample_weight.max()  # so that the sum cannot overflow
    return relative_weights / relative_weights.mean()


def convert_validation_data(
    validation: object, column_names: ColumnNames, input_count: int
) -> Dataset:
    """Return `validation`, which is (X, y) or (X, y, sample_weight), as a `Dataset`.

    Raise ValueError unless its columns match those of the training data, whose names are
    `column_names` and whose X has `input_count` columns.
    """
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError(
            f"validation must be a pair (X, y), or (X, y, sample_weight), got {validation!r:.60}"
        )
    X, y = validation[:2]
    sample_weight = validation[2] if len(validation) == 3 else None
    check_column_names(get_column_names(X), column_names.X, "validation X")
    check_column_names(get_column_names(y), column_names.y, "validation y")
    data = as_dataset(X, y, sample_weight, name_prefix="validation ")
    if data.X.shape[1] != input_count:
        raise ValueError(
            f"X has {input_count} columns, but validation X has {data.X.shape[1]}: "
            "pass the same columns in both"
        )
    return data


# Integers


def validate_integer(value: object, name: str, minimum: int = 1) -> int:
    """Return `value` as an int.

    Raise ValueError, naming the argument `name`, unless `value` is an integer >= `minimum`.
    """
    if not (isinstance(value, Integral) and is_real(value)) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)
