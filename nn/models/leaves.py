"""The search for a model's leaf `Value`s and submodules, through containers of any type."""

import array
from collections import UserString, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from types import MemberDescriptorType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

from autograd_core import Value
from autograd_core.inputs import is_pandas, iter_object_columns, may_hold_objects

from .bookkeeping import Fitted, Frozen, Memo

# The format string that turns a key into a path segment, and a container's (key, child) pairs.
Children = tuple[str, Iterable[tuple[object, object]]]

_NO_CHILDREN: Children = ("", ())
_SKIPPED_TYPES = frozenset({str, float, int, bool, NoneType, Fitted, Frozen, Memo})
_PRIMITIVE_SEQUENCES = (str, UserString, bytes, bytearray, memoryview, range, array.array)

_IS_BASIC_SEARCH = ContextVar("is_basic_search", default=False)


@contextmanager
def use_basic_search() -> Iterator[None]:
    """Search only built-in containers, mappings, object arrays, dataclasses and `__dict__`s.

    The restriction applies inside the `with` block. It reproduces the paths in a saved file
    without the key `leaf_search`.
    """
    token = _IS_BASIC_SEARCH.set(True)
    try:
        yield
    finally:
        _IS_BASIC_SEARCH.reset(token)


def find_leaves[M](
    model: M, module_type: type[M], with_paths: bool = False
) -> tuple[dict[Value, str], list[M]]:
    """Return the distinct leaves and the distinct modules of `model`, in depth-first order.

    Each leaf maps to its path if `with_paths` is true, and otherwise to "". `module_type` is
    `Module`, which cannot be imported because it depends on this function. The search uses an
    explicit stack, so Python's recursion limit does not apply.
    """
    leaves: dict[Value, str] = {}
    modules: list[M] = []
    visited: dict[int, object] = {}  # by id; the reference prevents reuse of a temporary's id
    path = ""  # of the current item

    def iter_children(container: object, container_path: str) -> Iterator[object]:
        """Yield the children of `container`, and set `path` before each if `with_paths` is true."""
        nonlocal path
        segment_format, pairs = _get_children(container, module_type)
        for key, child in pairs:
            if with_paths:
                path = container_path + segment_format.format(key)
            yield child

    # The loop body runs once per weight, so its common cases are inline and call no function.
    stack: list[Iterator[Any]] = []
    siblings: Iterator[Any] = iter((model,))
    while True:
        for item in siblings:
            item_type = type(item)
            if item_type in _SKIPPED_TYPES:
                continue
            if item_type is Value:
                if not item.op and item not in leaves:
                    leaves[item] = path
                continue
            if item_type is list and not with_paths:
                # Most lists contain only leaves, and need no entry in `stack` or `visited`.
                for element in item:
                    if type(element) is not Value or element.op:
                        break
                    leaves[element] = ""
                else:
                    continue
            if (item_id := id(item)) in visited:
                continue
            visited[item_id] = item
            if isinstance(item, module_type):
                modules.append(item)
                if with_paths or hasattr(item, "__slots__"):
                    children = iter_children(item, path)
                else:
                    children = iter(item.__dict__.values())
            elif item_type is list and not with_paths:
                children = iter(item)
            elif isinstance(item, Value):  # an instance of a subclass
                if not item.op:
                    leaves.setdefault(item, path)
                continue
            else:
                children = iter_children(item, path)
            # Descend into the children, and resume the siblings afterward.
            stack.append(siblings)
            siblings = children
            break
        else:
            if not stack:
                break
            siblings = stack.pop()
    if with_paths:
        leaves = {leaf: leaf_path.removeprefix(".") for leaf, leaf_path in leaves.items()}
    return leaves, modules


def _get_children(item: object, module_type: type) -> Children:
    """Return the path format and the (key, child) pairs of `item`, empty for a non-container."""
    if isinstance(item, (module_type, SimpleNamespace)):
        return ".{}", [*vars(item).items(), *_get_slots(item)]
    if isinstance(item, set | frozenset):
        item = _sort_members(item, module_type)
    if isinstance(item, list | tuple | deque):
        return "[{}]", ((i, child) for i, child in enumerate(item) if type(child) is not float)
    if isinstance(item, Mapping):
        return _get_labeled_children(item.items())
    if isinstance(item, np.ndarray) and item.dtype == object:
        return "{}", ((list(index), child) for index, child in np.ndenumerate(item))
    if is_dataclass(item) and not isinstance(item, type):
        return ".{}", ((field.name, getattr(item, field.name, None)) for field in fields(item))
    return _NO_CHILDREN if _IS_BASIC_SEARCH.get() else _get_extended_children(item, module_type)


def _get_extended_children(item: Any, module_type: type) -> Children:
    """Return the path format and the children of `item`, a container the basic search skips."""
    if is_pandas(item):
        return _get_pandas_children(item)
    if may_hold_objects(item):
        elements = np.asarray(item)
        if field_names := elements.dtype.names:
            return _get_labeled_children((name, elements[name]) for name in field_names)
        return _get_children(elements, module_type) if elements.dtype == object else _NO_CHILDREN
    if isinstance(item, Sequence | Set | ValuesView) and not isinstance(item, _PRIMITIVE_SEQUENCES):
        return "[{}]", enumerate(item)
    return _NO_CHILDREN


def _get_pandas_children(table: Any) -> Children:
    """Return the children of `table`: a DataFrame's object columns or an object Series' elements.

    The keys are the labels if they are unique, and otherwise indices.
    """
    pairs = [*iter_object_columns(table)]
    if table.ndim == 1 and pairs:
        pairs = [*table.items()]
    if len({label for label, _ in pairs}) == len(pairs):
        return _get_labeled_children(pairs)
    return _get_labeled_children(enumerate(child for _, child in pairs))


def _get_labeled_children(pairs: Iterable[tuple[object, object]]) -> Children:
    """Return the path format `[key]` and `pairs`, with NumPy keys converted to built-in types."""
    return "[{!r}]", (
        (key.item() if isinstance(key, np.generic) else key, child) for key, child in pairs
    )


def _get_slots(item: object) -> list[tuple[str, object]]:
    """Return the name and the value of each of the `__slots__` of `item`."""
    if _IS_BASIC_SEARCH.get():
        return []
    classes = [base for base in type(item).__mro__ if "__slots__" in vars(base)]
    members = [member for base in classes for member in vars(base).items()]
    names = [name for name, member in members if isinstance(member, MemberDescriptorType)]
    return [(name, getattr(item, name, None)) for name in names]


def _sort_members(members: Set[object], module_type: type) -> list[object]:
    """Return the `members` of a set as a list, in an order that is deterministic across runs."""
    values = [member for member in members if isinstance(member, Value)]
    values.sort(key=lambda value: repr(value.detach()))
    if _IS_BASIC_SEARCH.get():
        return [*values]

    def get_creation_indices(container: object) -> list[int]:
        leaves, _ = find_leaves(container, module_type)
        return [leaf.creation_index for leaf in leaves]

    containers = [x for x in members if type(x) not in _SKIPPED_TYPES and not isinstance(x, Value)]
    # The basic search cannot recurse infinitely if a member refers back to this set.
    with use_basic_search():
        containers.sort(key=get_creation_indices)
    return [*values, *containers]
