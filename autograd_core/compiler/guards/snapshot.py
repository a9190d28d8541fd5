"""A shallow copy of all that a function can reach.

Compared before a call, it shows whether a recording is stale. Compared after a run, it shows the
function's side effects, and can undo them.
"""

import array
import contextlib
import functools
import gc
import io
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from itertools import chain
from operator import is_, length_hint
from types import CellType, FunctionType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, mtrand

from ...value import Value
from .captured_state import CapturedState, attributes, is_foreign_array

_UNBOUND = object()
_END = (object(),)  # follows each container's items, so that a change of length shows
_ARRAYS = (np.ndarray, array.array, bytearray)
_GENERATORS = (random.Random, RandomState, Generator, BitGenerator)
_GLOBAL_GENERATORS = ("random", vars(random)["_inst"]), ("numpy.random", vars(mtrand)["_rand"])


class _Copy(NamedTuple):
    name: str | Callable[[], str]  # or how to find it, once something has changed
    same: Callable[[], bool]
    restore: Callable[[], object] = lambda: None


class Snapshot:
    """The state behind some roots, each given with a name for messages."""

    def __init__(self, *roots: tuple[str, object]) -> None:
        self.reach = CapturedState(roots)
        self.iterator = ""  # the name of one, if there is any: what it gave cannot be put back
        self._copies: list[_Copy] = []

        # `is_stale` runs before each call. So it does not go copy by copy, but through these.
        self._variables = [(d, k, d.get(k, _UNBOUND)) for d, k in self.reach.variables.values()]
        self._functions: list[tuple[FunctionType, object, object, dict[str, object]]] = []
        self._containers: list[Iterable[object]] = []
        self._holders: list[object] = []
        self._tests: list[Callable[[], bool]] = []

        self._copies += [_variable(*variable) for variable in self._variables]
        for path, x in self.reach.objects:
            self._watch(path, x)
        self._items = list(chain.from_iterable(self._containers))
        self._held = gc.get_referents(*self._holders)
        self.generators = [pair for pair in self.reach.objects if isinstance(pair[1], _GENERATORS)]

    def is_stale(self) -> bool:
        """Whether anything has changed, apart from generators: a recording draws from none."""
        for namespace, name, then in self._variables:
            if namespace.get(name, _UNBOUND) is not then:
                return True
        for f, code, defaults, own in self._functions:
            if f.__code__ is not code or f.__defaults__ is not defaults or own:
                return True
        for same in self._tests:
            if not same():
                return True
        if self._holders and not identical(gc.get_referents(*self._holders), self._held):
            return True
        return bool(self._items) and not all(
            map(is_, chain.from_iterable(self._containers), self._items, strict=False)
        )

    def changed(self) -> str:
        """The name of something that has changed, or ""."""
        copies = self._copies if self.is_stale() else []
        return _first_change(copies)

    def restore(self) -> None:
        for copy in self._copies if self.is_stale() else ():
            if not copy.same():
                copy.restore()

    def add_fields(self, fields: Iterable[tuple[Value, str]]) -> None:
        """Watch these attributes of `Value`s too."""
        for x, name in dict.fromkeys(fields):
            self._by_value(f"a Value's .{name}", partial(getattr, x, name))

    def _watch(self, path: str, x: Any) -> None:
        if isinstance(x, _GENERATORS):
            return
        if type(x) is FunctionType and not (vars(x) or x.__kwdefaults__):
            return self._function(path, x)
        if isinstance(x, _ARRAYS):
            self._array(path, x)
        elif is_foreign_array(x):
            return self._by_value(path, partial(_pickled, x))
        elif isinstance(x, ContextVar):
            held = x.get(None)
            return self._by_value(path, lambda: x.get(None) is held)
        elif isinstance(x, type):
            return self._dict(
                lambda key: f"{x.__name__}.{key}", vars(x), partial(_restore_class, x)
            )
        elif isinstance(x, dict):
            self._dict(lambda key: f"{path}[{key!r:.20}]", x, partial(_refill, x, x.update))
        elif isinstance(x, (list, deque, set)):
            then = list(x)
            self._containers += x, _END
            refill = partial(_refill, x, x.update if isinstance(x, set) else x.extend, then)
            self._copies.append(_Copy(path, lambda: identical(list(x), then), refill))
        elif not isinstance(x, (tuple, frozenset, MethodType, Value)):
            self._holder(path, x)
        if (own := attributes(x)) is not None:
            self._dict(lambda key: f"{path}.{key}", own, partial(_refill, own, own.update))

    def _function(self, path: str, f: FunctionType) -> None:
        """The commonest holder, with a check of its own that is quicker."""
        self._functions.append((f, code := f.__code__, defaults := f.__defaults__, own := vars(f)))

        def same() -> bool:
            return f.__code__ is code and f.__defaults__ is defaults and not own

        self._copies.append(_Copy(path, same, own.clear))

    def _dict(
        self, name: Callable[[object], str], x: Any, restore: Callable[[Any], object]
    ) -> None:
        then = dict(x)
        self._containers += x.keys(), x.values(), _END

        def same() -> bool:
            return identical([*x, *x.values()], [*then, *then.values()])

        def culprit() -> str:
            keys = [k for k in (*x, *then) if x.get(k, _UNBOUND) is not then.get(k, _UNBOUND)]
            return name([*keys, *x][0])

        self._copies.append(_Copy(culprit, same, partial(restore, then)))

    def _holder(self, path: str, x: Any) -> None:
        """A cell, a function, or any other object: whatever the cycle collector sees in it."""
        attributes(x)  # which may change how they are stored, so it comes first
        kind: Any = type(x)
        held, slots = gc.get_referents(x), {slot: _slot(slot, x) for slot in _slots(kind)}
        self._holders.append(x)

        def restore() -> None:
            for slot, then in slots.items():
                with contextlib.suppress(AttributeError, TypeError):  # it is read-only
                    slot.__delete__(x) if then is _UNBOUND else slot.__set__(x, then)

        self._copies.append(_Copy(path, lambda: identical(gc.get_referents(x), held), restore))
        if hasattr(type(x), "__next__"):
            self.iterator = path
            self._by_value(path, lambda: (length_hint(x), repr(x)))

    def _array(self, path: str, x: Any) -> None:
        def now() -> np.ndarray:
            return x if type(x) is np.ndarray else np.asarray(x)

        shape, dtype = now().shape, now().dtype
        objects = now().copy() if dtype.hasobject else None  # the bytes are their addresses
        in_place = now().flags.c_contiguous and dtype.kind in "biuf"
        then = bytearray(now().data if in_place else now().tobytes())  # which compares in place

        def same() -> bool:
            found = now()
            if found.shape != shape or found.dtype is not dtype and found.dtype != dtype:
                return False
            return then.__eq__(found if in_place else found.tobytes()) is True

        def restore() -> None:
            if now().shape == shape:
                now()[...] = np.ndarray(shape, dtype, then) if objects is None else objects

        self._tests.append(same)
        self._copies.append(_Copy(path, same, restore))

    def _by_value(self, name: str, read: Callable[[], object]) -> None:
        then = read()
        self._tests.append(lambda: (now := read()) is then or now == then)
        self._copies.append(_Copy(name, self._tests[-1]))


class Generators:
    """The state of some random generators. By default, those that any library may draw from."""

    def __init__(self, named: Iterable[tuple[str, object]] = _GLOBAL_GENERATORS) -> None:
        self._copies = [
            _generator(name, x) for name, x in named if not isinstance(x, random.SystemRandom)
        ]

    def drawn_from(self) -> str:
        """The name of one that has been used, or ""."""
        return _first_change(self._copies)

    def restore(self) -> None:
        for copy in self._copies:
            if not copy.same():
                copy.restore()


def identical(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(a) == len(b) and all(map(is_, a, b, strict=True))


def _first_change(copies: list[_Copy]) -> str:
    name = next((copy.name for copy in copies if not copy.same()), "")
    return name if isinstance(name, str) else name()


def _variable(namespace: Any, name: str, then: object) -> _Copy:
    def restore() -> None:
        if isinstance(namespace, dict):
            namespace.pop(name) if then is _UNBOUND else namespace.update({name: then})

    return _Copy(name, lambda: namespace.get(name, _UNBOUND) is then, restore)


def _generator(name: str, x: Any) -> _Copy:
    if isinstance(x, random.Random):
        then = x.getstate()
        return _Copy(name, lambda: x.getstate() == then, partial(x.setstate, then))
    x = getattr(x, "bit_generator", x)
    legacy = isinstance(x, RandomState)  # which also keeps a normal number in hand
    read: Any = partial(x.get_state, legacy=False) if legacy else partial(getattr, x, "state")
    write = x.set_state if legacy else partial(setattr, x, "state")
    saved = pickle.dumps(state := read())
    return _Copy(name, lambda: pickle.dumps(read()) == saved, partial(write, state))


class _IdentityPickler(pickle.Pickler):
    """Writes a `Value` as its identity, since compiled code reads its number at each call."""

    def reducer_override(self, x: object) -> Any:
        return (int, (x.creation_index,)) if isinstance(x, Value) else NotImplemented


def _pickled(x: object) -> object:
    try:
        _IdentityPickler(buffer := io.BytesIO()).dump(x)
        return buffer.getvalue()
    except Exception:  # whatever it holds that cannot be pickled may have changed
        return object()


def _refill(x: Any, fill: Callable[[Any], object], then: object) -> None:
    x.clear()
    fill(then)


def _restore_class(kind: type, then: dict[str, object]) -> None:
    for name in [*vars(kind), *then]:
        if vars(kind).get(name, _UNBOUND) is not then.get(name, _UNBOUND):
            setattr(kind, name, then[name]) if name in then else delattr(kind, name)


@functools.lru_cache(maxsize=256)
def _slots(kind: Any) -> list[Any]:
    if kind is CellType:
        return [vars(CellType)["cell_contents"]]
    members = [x for base in kind.__mro__ if "__slots__" in vars(base) for x in vars(base).values()]
    return [x for x in members if isinstance(x, MemberDescriptorType)]


def _slot(slot: Any, x: object) -> object:
    try:
        return slot.__get__(x)
    except AttributeError, ValueError:
        return _UNBOUND
