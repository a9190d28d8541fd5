"""Functions that split a pytree container into its children, and rebuild it from children."""

import builtins
import dataclasses
from collections import OrderedDict, UserList, defaultdict, deque
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

# frozendict is a builtin from Python 3.15 on.
BUILTIN_MAPPING_TYPES = frozenset({dict, OrderedDict, getattr(builtins, "frozendict", dict)})


def split_container(x: Any) -> tuple[Any, Collection[Any]] | None:
    """Return the metadata and the children of the container `x`, or None if `x` is a leaf.

    The metadata is hashable. `build_container` rebuilds `x` from its type, metadata and children.
    """
    if isinstance(x, defaultdict):
        return (tuple(x), x.default_factory), x.values()
    if isinstance(x, Mapping):
        is_sparse_matrix = hasattr(x, "toarray")  # SciPy's dok_array subclasses dict
        return None if is_sparse_matrix else (tuple(x), [*x.values()])
    if isinstance(x, deque):
        return x.maxlen, x
    if isinstance(x, list | tuple | UserList):
        return None, x
    if isinstance(x, SimpleNamespace):
        return tuple(vars(x)), vars(x).values()
    if (field_names := _get_field_names(x)) is not None:
        return field_names, [getattr(x, name) for name in field_names]
    return None


def build_container(container_type: Any, metadata: Any, children: list[Any]) -> Any:
    """Return a `container_type` built from the `metadata` and `children` of `split_container`.

    Raise TypeError for a subclass whose constructor does not accept its contents.
    """
    if container_type is tuple or container_type is list:
        return container_type(children)
    if container_type in BUILTIN_MAPPING_TYPES:
        return container_type(zip(metadata, children, strict=True))
    if issubclass(container_type, tuple) and hasattr(container_type, "_make"):
        return container_type._make(children)
    try:
        container = _construct_container(container_type, metadata, children)
    except TypeError as error:
        raise _make_constructor_error(container_type) from error
    # A constructor with other parameters may accept the contents, and misinterpret them.
    if (decomposition := split_container(container)) is not None:
        actual_metadata, actual_children = decomposition
        if actual_metadata == metadata and len(actual_children) == len(children):
            return container
    raise _make_constructor_error(container_type)


def is_named_tuple(x: object) -> bool:
    """Return whether `x` is an instance of a named tuple class."""
    return isinstance(x, tuple) and hasattr(x, "_make")


def _construct_container(container_type: Any, metadata: Any, children: list[Any]) -> Any:
    """Return a `container_type` built from `metadata` and `children`.

    A subclass is assumed to have the constructor signature of its base class.
    """
    if issubclass(container_type, defaultdict):
        keys, default_factory = metadata
        return container_type(default_factory, zip(keys, children, strict=True))
    if issubclass(container_type, Mapping):
        return container_type(dict(zip(metadata, children, strict=True)))
    if issubclass(container_type, deque):
        return container_type(children, metadata)
    if issubclass(container_type, list | tuple | UserList):
        return container_type(children)
    # __init__ is skipped, because a gradient need not pass the checks that a parameter does.
    instance = container_type.__new__(container_type)
    for name, child in zip(metadata, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance


def _get_field_names(x: object) -> tuple[str, ...] | None:
    """Return the field names of `x`, or None if `x` is not a dataclass instance.

    Also return None if the constructor of `x` derives additional state. Replacing a field would
    leave that state stale and lose the gradient through it, so `x` is treated as a leaf.
    """
    if not dataclasses.is_dataclass(x) or isinstance(x, type):
        return None
    fields = dataclasses.fields(x)
    field_names = tuple(field.name for field in fields)
    has_extra_attributes = not getattr(x, "__dict__", {}).keys() <= set(field_names)
    if has_extra_attributes or not all(field.init for field in fields):
        return None
    return field_names


def _make_constructor_error(container_type: type) -> TypeError:
    return TypeError(
        f"cannot rebuild a {container_type.__name__} from its contents, because its constructor "
        "takes other arguments: convert it to a dict or a list"
    )
