"""JSON encoding of numbers, NumPy arrays and built-in containers, with their types preserved.

A JSON list is an array of floats. Every other container is an object with one key, its type tag.
"""

import math
from types import NoneType
from typing import Any

import numpy as np

from autograd_core import Value

Json = Any  # any value that `json.loads` can return
JsonObject = dict[str, Json]

EXTERNAL_ARRAY_TAG = "foreign"
COLLECTION_TYPES = (list, tuple, set, frozenset)
MAX_NESTING_DEPTH = 50  # also bounds the recursion into a container that contains itself

_COLLECTION_TYPES_BY_TAG: dict[str, type] = {cls.__name__: cls for cls in COLLECTION_TYPES}
_ENCODABLE_DTYPE_KINDS = "biufU"  # bool, signed and unsigned integer, float, Unicode string
_NONFINITE_FLOAT_STRINGS = ("inf", "-inf", "nan")


def is_external_array(value: object) -> bool:
    """Return whether `value` is another library's array, such as a DataFrame or a tensor.

    Its numbers can be encoded, but decoding yields a NumPy array.
    """
    is_array = hasattr(type(value), "__array__")
    return is_array and type(value) is not np.ndarray and not np.isscalar(value)


def is_encodable(value: Any, depth: int = 0) -> bool:
    """Return whether `encode_value` supports `value`, which is nested in `depth` containers.

    A leaf `Value` or an external array is supported only outside a container.
    """
    if type(value) in COLLECTION_TYPES or type(value) is dict:
        elements = [*value, *value.values()] if type(value) is dict else value
        return depth < MAX_NESTING_DEPTH and all(
            not isinstance(element, Value) and is_encodable(element, depth + 1)
            for element in elements
        )
    is_numpy = type(value) is np.ndarray or isinstance(value, np.generic)
    if is_numpy or (depth == 0 and is_external_array(value)):
        return np.asarray(value).dtype.kind in _ENCODABLE_DTYPE_KINDS
    if isinstance(value, Value):
        return not value.op
    return type(value) in (NoneType, bool, int, float, str)


def encode_value(value: Any) -> Json:
    """Return the JSON form of an encodable `value`.

    >>> encode_value((1, np.array([0.5, np.inf])))
    {'tuple': [1, [0.5, 'inf']]}
    """
    if isinstance(value, Value):
        return encode_floats(value.data)
    if is_external_array(value):
        return {EXTERNAL_ARRAY_TAG: encode_value(np.asarray(value))}
    if isinstance(value, np.ndarray):
        if value.dtype == float and value.ndim and value.size:
            return encode_floats(value.tolist())
        elements = encode_floats(value.ravel().tolist())
        return {"array": [elements, value.dtype.str, list(value.shape)]}
    if isinstance(value, np.generic):
        return {"scalar": [encode_floats(value.ravel().tolist()), value.dtype.str]}
    if isinstance(value, dict):
        return {"dict": [[encode_value(key), encode_value(item)] for key, item in value.items()]}
    if isinstance(value, COLLECTION_TYPES):
        return {type(value).__name__: [encode_value(element) for element in value]}
    return {"text": value} if isinstance(value, str) else encode_floats(value)


def decode_value(encoded: Json, current_value: object = None) -> Any:
    """Return the value that `encode_value` turned into `encoded`.

    Before format version 3, a JSON list may also encode a Python list. It is decoded as a list if
    `current_value`, which the result will replace, is a list.
    """
    if isinstance(encoded, list):
        array = np.array(encoded, float)
        return array.tolist() if isinstance(current_value, list) else array
    if isinstance(encoded, str):
        return decode_float(encoded)
    if not isinstance(encoded, dict):
        return encoded
    ((tag, payload),) = encoded.items()
    if tag in ("array", "scalar"):
        return _decode_numpy_value(payload)
    if tag == "dict":
        return {decode_value(key): decode_value(item) for key, item in payload}
    if tag == EXTERNAL_ARRAY_TAG:
        return decode_value(payload)
    if tag == "text":
        return str(payload)
    return _COLLECTION_TYPES_BY_TAG[tag](map(decode_value, payload))


def encode_floats(value: Any) -> Json:
    """Return `value`, a number or a nested list, with inf and nan as strings, as JSON requires."""
    if isinstance(value, list):
        return [encode_floats(element) for element in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode_float(encoded: Json) -> float:
    """Return `encoded`, a number, "inf", "-inf" or "nan", as a float, or else raise TypeError."""
    if type(encoded) not in (int, float) and encoded not in _NONFINITE_FLOAT_STRINGS:
        raise TypeError(f"expected a number, got {encoded!r:.40}")
    return float(encoded)


def _decode_numpy_value(payload: list[Json]) -> Any:
    """Return the array for `payload` [elements, dtype, shape], or a scalar if shape is absent."""
    elements, dtype, *optional_shape = payload
    dtype_kind = np.dtype(dtype).kind
    if dtype_kind not in _ENCODABLE_DTYPE_KINDS:
        raise TypeError(f"expected a numeric or string dtype, got {dtype!r:.20}")
    # The string length in the file is ignored, so that it cannot force a large allocation.
    array = np.array(elements, str if dtype_kind == "U" else dtype)
    return array.reshape(*optional_shape) if optional_shape else array[0]
