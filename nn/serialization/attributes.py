"""Serialization of a module's numeric attributes other than parameters, such as a scaler's mean.

Each attribute is identified by its path from the module, such as `scaler.mean_` or `limits['x']`.
"""

from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping
from enum import Enum
from functools import partial
from numbers import Number
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from autograd_core import Value
from autograd_core.compiler import is_library
from autograd_core.value import topological_order

from ..models.module import METADATA_ATTRIBUTES, Module
from ..models.network import Network
from .encoding import (
    COLLECTION_TYPES,
    EXTERNAL_ARRAY_TAG,
    JsonObject,
    decode_value,
    encode_value,
    is_encodable,
    is_external_array,
)

Assignment = Callable[[], object]  # deferred until the entire file has been validated
Setter = Callable[[object], object]

_NETWORK_TOPOLOGY_ATTRIBUTES = ("inputs", "outputs", "sources")  # saved with the architecture


class _AttributeReference(NamedTuple):
    """An attribute or element nested in a module, with a `setter` unless it is read-only."""

    value: object
    setter: Setter | None


def encode_attributes(module: Module, leaves: Container[Value]) -> JsonObject:
    """Return, by path, each outermost encodable value in `module` that contains a number.

    The model's `leaves` and the submodules of `module` are excluded, since they are saved
    separately. Raise ValueError for a number that cannot be encoded.
    """
    encoded_by_path = {}
    paths_by_node = {}
    for path, (value, _) in _iter_references(module):
        if isinstance(value, Value):
            if value.op:
                paths_by_node[value] = path
            elif value not in leaves:
                encoded_by_path[path] = encode_value(value)
        elif is_encodable(value) and _contains_number(value):
            encoded_by_path[path] = encode_value(value)
        elif isinstance(value, Number) and not isinstance(value, Enum):
            raise ValueError(f"{path} is a {type(value).__name__}: convert it to a float or an int")
    _reject_computed_constants(paths_by_node, leaves)
    return encoded_by_path


def plan_attribute_assignments(module: Module, encoded_by_path: JsonObject) -> list[Assignment]:
    """Return the assignments that set the attributes in `encoded_by_path` on `module`.

    Raise ValueError if an attribute cannot be set and does not already have the saved value.
    """
    if not encoded_by_path:
        return []
    references = dict(_iter_references(module))
    assignments: list[Assignment] = []
    for path, encoded in encoded_by_path.items():
        if path in references:
            current_value, setter = references[path]
        else:
            current_value, setter = None, _make_new_attribute_setter(module, references, path)
        saved_value = decode_value(encoded, current_value)
        was_external_array = isinstance(encoded, dict) and EXTERNAL_ARRAY_TAG in encoded
        if isinstance(current_value, Value) and type(saved_value) is float:
            assignments.append(partial(setattr, current_value, "data", saved_value))
        elif setter and is_encodable(current_value) and not was_external_array:
            assignments.append(partial(setter, saved_value))
        elif not (is_encodable(current_value) and encode_value(current_value) == encoded):
            raise ValueError(
                f"the saved value of {path!r} cannot be set in this model: construct the model "
                "with the same value, or store it in an attribute as a number, list or NumPy array"
            )
    return assignments


def _iter_references(module: Module) -> Iterator[tuple[str, _AttributeReference]]:
    """Yield a (path, reference) pair for each object nested in `module`, breadth-first.

    The search does not descend into submodules, `Value`s or encodable values.
    """
    queue = deque[tuple[str, object]]([("", module)])
    visited_ids = {id(module)}
    while queue:
        parent_path, parent = queue.popleft()
        for segment, reference in _iter_child_references(parent):
            path = (parent_path + segment).removeprefix(".")
            yield path, reference
            child = reference.value
            if id(child) in visited_ids or isinstance(child, Module | Value) or is_encodable(child):
                continue
            visited_ids.add(id(child))
            queue.append((path, child))


def _iter_child_references(parent: Any) -> Iterator[tuple[str, _AttributeReference]]:
    """Yield a (path segment, reference) pair for each element or attribute of `parent`."""
    is_array = type(parent) is np.ndarray and parent.ndim > 0
    if is_array or isinstance(parent, Mapping | list | tuple | deque):
        set_item = getattr(parent, "__setitem__", None)
        for key, child in parent.items() if isinstance(parent, Mapping) else enumerate(parent):
            setter = partial(set_item, key) if set_item else None
            yield f"[{key!r}]", _AttributeReference(child, setter)
    elif _may_affect_outputs(parent):
        is_read_only = getattr(getattr(parent, "__dataclass_params__", None), "frozen", False)
        for name in _list_attribute_names(parent):
            setter = None if is_read_only else partial(setattr, parent, name)
            yield f".{name}", _AttributeReference(getattr(parent, name, None), setter)


def _list_attribute_names(instance: object) -> list[str]:
    """Return the `__dict__` and slot names of `instance`, without metadata and dunder names.

    The topology attributes of a `Network` are excluded too.
    """
    names = list(getattr(instance, "__dict__", ()))
    for base in type(instance).__mro__:
        slots = vars(base).get("__slots__", ())
        names.extend([slots] if isinstance(slots, str) else slots)  # a string is a single name
    excluded_names: tuple[str, ...] = METADATA_ATTRIBUTES
    if isinstance(instance, Network):
        excluded_names += _NETWORK_TOPOLOGY_ATTRIBUTES
    return [name for name in names if name not in excluded_names and not name.startswith("__")]


def _may_affect_outputs(instance: object) -> bool:
    """Return whether the attributes of `instance` may affect a model's outputs.

    The result is true for a user-defined class or a fitted scaler, and false for an optimizer or a
    logger.
    """
    if isinstance(instance, type | Enum) or is_external_array(instance):
        return False
    cls = type(instance)
    is_estimator = hasattr(cls, "transform") or hasattr(cls, "predict")
    return is_estimator or isinstance(instance, SimpleNamespace) or not is_library(cls.__module__)


def _make_new_attribute_setter(
    module: Module, references: dict[str, _AttributeReference], path: str
) -> Setter | None:
    """Return a setter that creates the attribute at `path` in `module`, or None if not permitted.

    The attribute's parent object is looked up in `references`.
    """
    parent_path, _, name = path.rpartition(".")
    parent: object = module
    if parent_path:
        parent = references[parent_path].value if parent_path in references else None
    if not name.isidentifier() or name in METADATA_ATTRIBUTES or not _may_affect_outputs(parent):
        return None
    # A file may override a class attribute that is data, but not a method or a property.
    if not hasattr(parent, "__dict__") or not is_encodable(getattr(type(parent), name, None)):
        return None
    return partial(vars(parent).__setitem__, name)


def _reject_computed_constants(paths_by_node: dict[Value, str], leaves: Container[Value]) -> None:
    """Raise ValueError if a non-leaf node in `paths_by_node` depends on none of `leaves`.

    A node that depends on the weights is only the stored result of a forward pass. Any other node
    is part of the model, and the file format cannot represent its graph.
    """
    dependents: set[Value] = set()
    for node in topological_order(paths_by_node):
        if any(operand in leaves or operand in dependents for operand in node.inputs):
            dependents.add(node)
    for node, path in paths_by_node.items():
        if node not in dependents:
            raise ValueError(
                f"{path} is the result of {node.op!r}: convert it to a leaf with .detach(), "
                "or to a number"
            )


def _contains_number(value: Any) -> bool:
    """Return whether an encodable `value` contains a number or a nonempty array."""
    if type(value) is dict:
        return any(map(_contains_number, value.items()))
    if type(value) in COLLECTION_TYPES:
        return any(map(_contains_number, value))
    if isinstance(value, str | None):
        return False
    return isinstance(value, Number) or np.size(value) > 0
