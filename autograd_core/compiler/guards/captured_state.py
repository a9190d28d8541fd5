"""Everything that a function can reach, found by following references and reading its code."""

import builtins
import dis
import functools
import gc
import io
import logging
import re
import sys
import sysconfig
import threading
import weakref
from collections import deque
from collections.abc import Container, Iterable, Iterator
from contextvars import ContextVar
from itertools import filterfalse, pairwise, repeat
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from ...autodiff.transformed_function import Transformed
from ...inputs import is_pandas, iter_object_columns, may_hold_objects
from ...operation import NaryValue, Op
from ...value import Value
from ..tracing.tracers import TRACER_TYPES

_ATOMS = {float, int, bool, complex, str, bytes, range, NoneType, CodeType, FrameType}
_ATOMS |= {Value, NaryValue, *TRACER_TYPES}
_NUMPYS = {np.float64, np.int64}
_METHODS = vars(Value)
_is_value = Value.__instancecheck__
_TESTS, _NUMBER_TYPE = ("IS_OP", "COMPARE_OP", "BUILD_TUPLE"), "__is a number's type__"
_BOOL_ITSELF = "__is True or False__"
_ONE_OBJECT = "__is one object__"
_ANY_NAME = {"getattr", "setattr", "vars", "globals", "eval", "exec", "__dict__"}


class Unguarded:
    """A base for objects whose contents make no difference to any result, such as a cache."""

    __slots__ = ()


_OUTSIDE = (Unguarded, io.IOBase, logging.Logger, threading.Thread, np.generic, np.dtype, np.ufunc)


class CapturedState:
    """The `objects` that some roots lead to, each with its path, and the `variables` on the way.

    A variable is a name in a module. Only those that some code of the user's mentions are followed.
    """

    def __init__(self, roots: Iterable[tuple[str, object]]) -> None:
        self.objects: list[tuple[str, Any]] = []
        self.variables: dict[tuple[int, str], tuple[Any, str]] = {}  # each as (namespace, name)
        self.names: set[str] = set()  # all that the user's code mentions
        self.kinds: set[object] = set()  # the libraries' classes and functions that are met
        self.has_numpy = False
        self.tests_bools = False  # as in `(x > 0) is True`
        self.tests_identity = False  # as in `best is weights[0]`
        self.tests_types = False  # as in `type(x) is float`, which no stand-in can pass
        self._namespaces: list[dict[str, Any]] = []
        self._seen: dict[int, object] = {}
        self._waiting = deque(roots)
        while self._waiting:
            while self._waiting:
                self._visit(*self._waiting.popleft())
            for namespace in self._namespaces:
                if is_library(namespace.get("__name__")):
                    self._follow(namespace, self.names & namespace.keys())
                else:
                    self._follow(
                        namespace,
                        [*self.names, *namespace] if self.names & _ANY_NAME else self.names,
                    )
            # A method of the user's own, as after `Value.cube = cube`.
            self._follow(_METHODS, [name for name in self.names if _is_users(_METHODS.get(name))])

    def values(self, but: Container[Value]) -> dict[Value, str]:
        """The `Value`s on the way, `but` for some. Each has its path, or else its container's."""
        named = [(name, namespace.get(name)) for namespace, name in self.variables.values()]
        for path, x in self.objects:
            own = vars(x) if isinstance(x, type) else attributes(x) or {}
            named += [(f"{path}.{name}", v) for name, v in own.items() if isinstance(v, Value)]
            is_array = isinstance(x, np.ndarray) or is_foreign_array(x)
            held = _get_object_elements(x) if is_array else gc.get_referents(x)
            named += zip(repeat(path), filterfalse(but.__contains__, filter(_is_value, held)))
        return {v: name for name, v in reversed(named) if isinstance(v, Value) and v not in but}

    def _follow(self, namespace: Any, names: Iterable[str]) -> None:
        for name in [name for name in names if not name.startswith("__")]:
            if (id(namespace), name) not in self.variables:
                self.variables[id(namespace), name] = namespace, name
                self._waiting.append((name, namespace.get(name)))

    def _visit(self, path: str, x: Any) -> None:
        if type(x) in _ATOMS or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        self.has_numpy |= x is np or str(type(x).__module__).startswith(("numpy", "pandas"))
        if isinstance(x, _OUTSIDE):
            return
        if isinstance(x, ModuleType):
            self._namespaces.append(vars(x))
        elif isinstance(x, Transformed):
            self._waiting.append((path, x.f))
        elif _is_fixed(x):
            self.kinds.add(x)
        else:
            self.objects.append((path, x))
            self._waiting.extend(_parts(path, x))
            if isinstance(x, FunctionType) and not is_library(x.__globals__.get("__name__")):
                self._read_code(x)

    def _read_code(self, f: FunctionType) -> None:
        variables, imported, names = _names_in(f.__code__)
        self.names |= names
        self.tests_identity |= _ONE_OBJECT in names
        self.tests_bools |= _BOOL_ITSELF in names
        self.tests_types |= "type" in variables and _NUMBER_TYPE in names
        self._follow(f.__globals__, variables)
        self._waiting.extend((name, sys.modules.get(name)) for name in imported)
        if names & {"globals", "eval", "exec"}:
            self._namespaces.append(f.__globals__)


@functools.lru_cache(maxsize=1024)
def is_library(name: str) -> bool:
    """Whether a module is Python's, ours, or installed. Its code is taken to keep to itself."""
    package = str(name).partition(".")[0]
    if package in ("autograd_core", "nn", *sys.builtin_module_names):
        return True
    folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parents
    installed = any(folder.name in ("site-packages", "dist-packages") for folder in folders)
    return package != "__main__" and (installed or Path(sysconfig.get_path("stdlib")) in folders)


def is_foreign_array(x: object) -> bool:
    """A DataFrame, a tensor or the like, which has caches of its own and keeps its numbers in C."""
    return is_library(type(x).__module__) and hasattr(type(x), "__array__")


def attributes(x: object) -> Any:
    """An object's `__dict__`, or None. This runs none of the user's code."""
    try:
        return None if type(x) is list else object.__getattribute__(x, "__dict__")
    except AttributeError:
        return None


def _is_users(x: object) -> bool:
    return isinstance(x, Op) or (isinstance(x, FunctionType) and not is_library(x.__module__))


def _is_fixed(x: object) -> bool:
    if isinstance(x, type):
        return is_library(x.__module__) and not x.__module__.startswith("nn.")
    if isinstance(x, FunctionType):
        package = str(x.__globals__.get("__name__")).partition(".")[0]
        return package == "autograd_core" or (package == "nn" and not x.__closure__)
    if isinstance(x, BuiltinFunctionType):
        return isinstance(x.__self__, ModuleType | None)
    return type(x).__name__ == "_abc_data"


def _parts(path: str, x: Any) -> Iterator[tuple[str, object]]:
    """What x refers to, each with its path."""
    if isinstance(x, np.ndarray):
        yield from _items(path, _get_object_elements(x))
    elif is_foreign_array(x):
        yield from _items(path, _get_object_elements(x))
        return
    elif isinstance(x, type):
        yield from ((base.__name__, base) for base in x.__bases__)
        for name, item in vars(x).items():
            # The function that evaluates annotations leads to whole modules, and to no state of x.
            is_special_method = callable(item) and not name.startswith("__annotate")
            if not name.startswith("__") or is_special_method:
                yield f"{x.__name__}.{name}", item
        return
    elif isinstance(x, FunctionType):
        yield from zip(x.__code__.co_freevars, x.__closure__ or (), strict=True)
        yield from ((f"a default of {path}", d) for d in (x.__defaults__, x.__kwdefaults__))
    elif isinstance(x, dict):
        yield from ((f"a key of {path}", key) for key in x if type(key) not in _ATOMS)
        yield from ((f"{path}[{k!r:.20}]", v) for k, v in x.items() if type(v) not in _ATOMS)
    elif isinstance(x, (list, tuple, set, frozenset, deque)):
        yield from _items(path, x)
    elif isinstance(x, weakref.ref):
        yield path, x()
    elif isinstance(x, ContextVar):
        yield path, x.get(None)
    elif not isinstance(x, Value):  # a cell, a method, a partial, an object with slots, ...
        own = attributes(x)
        known = {id(item) for item in (own, *own.values())} if own is not None else ()
        yield from ((path, item) for item in gc.get_referents(x) if id(item) not in known)
    yield type(x).__name__, type(x)
    for name, item in (attributes(x) or {}).items():
        if type(item) not in _ATOMS:
            yield f"{path}.{name}", item


def _get_object_elements(array: Any) -> list[Any]:
    """Return the Python objects in an array or a DataFrame, which the cycle collector misses."""
    if is_pandas(array):
        return [cell for _, column in iter_object_columns(array) for cell in column]
    return np.asarray(array).ravel().tolist() if may_hold_objects(array) else []


def _items(path: str, items: Iterable[object]) -> Iterator[tuple[str, object]]:
    kinds = set(map(type, items)) - _ATOMS
    if not kinds <= _NUMPYS:
        yield from ((f"{path}[{i}]", item) for i, item in enumerate(items))
    elif kinds:
        yield path, np  # all there is to know of them


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The globals that some code uses, the modules that it imports, and all its names."""
    variables, imported, names = set(), set(), set(code.co_names)
    for instruction, following in pairwise(dis.get_instructions(code)):
        if instruction.argval in ("float", "int", "Value") and following.opname in _TESTS:
            names.add(_NUMBER_TYPE)
        if type(instruction.argval) is bool and following.opname == "IS_OP":
            names.add(_BOOL_ITSELF)
        if following.opname == "IS_OP" and not _loads_a_fixture(instruction):
            names.add(_ONE_OBJECT)
        if re.fullmatch("(LOAD|STORE|DELETE)_(GLOBAL|NAME)", instruction.opname):
            variables.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imported.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # an inner function, or a comprehension
            for whole, part in zip((variables, imported, names), _names_in(constant), strict=True):
                whole.update(part)
        elif isinstance(constant, str) and constant.isidentifier():  # as getattr may take
            names.add(constant)
    return frozenset(variables), frozenset(imported), frozenset(names)


def _loads_a_fixture(instruction: dis.Instruction) -> bool:
    """Whether it loads a constant, or a name such as `list` or `Mode.TRAIN`, and so no `Value`."""
    name = str(instruction.argval)
    if instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR"):
        return name.lstrip("_")[:1].isupper() or name in vars(builtins)
    return "CONST" in instruction.opname  # Python itself compares constants, as in list(generator)
