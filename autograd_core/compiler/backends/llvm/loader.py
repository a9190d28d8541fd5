"""Compilation of LLVM IR to machine code, with an LRU cache of the compiled functions.

llvmlite is imported inside the functions, because it is slow to import and may be missing.
"""

import ctypes
import functools
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from ...errors import TraceError
from ..protocol import FunctionCode
from .builder import DEFINITION_PREFIX, FUNCTION_NAME

# Limits of the cache. An evicted function stays loaded for as long as a kernel refers to it.
MAX_CACHED_CHARACTERS = 2_000_000
MAX_CACHED_FUNCTIONS = 128

# This bounds LLVM's memory use, and the delay before Ctrl-C takes effect.
MAX_FUNCTIONS_PER_MODULE = 32

# Windows has two C libraries, which round differently. Python uses ucrtbase; LLVM loads the other.
_C_LIBRARY = ctypes.CDLL("ucrtbase") if sys.platform == "win32" else None


class TargetProcessor(NamedTuple):
    """A processor for which LLVM generates code."""

    triple: str
    cpu_name: str
    features: str  # comma-separated, such as "+avx,-avx512f"

    @property
    def vector_width(self) -> int:
        """Return the number of float64s in a vector register: 2, 4 or 8."""
        features = self.features.split(",")
        if "+avx512f" in features:
            return 8
        return 4 if "+avx" in features else 2


class _EngineHandle:
    """A reference to an execution engine, whose machine code is freed along with this object."""


class CompiledFunction(NamedTuple):
    """The address of a function's machine code, and the handle that keeps that code loaded."""

    address: int
    engine_handle: _EngineHandle


_function_cache: OrderedDict[tuple[TargetProcessor, FunctionCode], CompiledFunction] = OrderedDict()
_cache_lock = threading.Lock()


@functools.cache
def get_llvm_error() -> str:
    """Return a message with the cause and fix of a failed llvmlite import, or "" on success."""
    try:
        import llvmlite.binding  # noqa: F401
    except Exception as error:  # an OSError from its library, or a RuntimeError from its checks
        cause = str(error).strip().partition("\n")[0]
        return (
            f"llvmlite did not load ({cause}): install or reinstall it, with pip or from "
            "conda-forge (see docs/platforms.md)"
        )
    return ""


@functools.cache
def get_host_processor() -> TargetProcessor:
    """Initialize LLVM and return this machine's processor. Raise `TraceError` without llvmlite."""
    if reason := get_llvm_error():
        raise TraceError(reason)
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return TargetProcessor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def load_functions(codes: Iterable[FunctionCode]) -> dict[FunctionCode, CompiledFunction]:
    """Return a dict from each of `codes` to its machine code, compiling on a cache miss."""
    processor = get_host_processor()
    unique_codes = dict.fromkeys(codes)
    with _cache_lock:
        uncached_codes = [code for code in unique_codes if (processor, code) not in _function_cache]
        for start in range(0, len(uncached_codes), MAX_FUNCTIONS_PER_MODULE):
            _compile_into_cache(processor, uncached_codes[start : start + MAX_FUNCTIONS_PER_MODULE])
        functions = {}
        for code in unique_codes:
            _function_cache.move_to_end((processor, code))
            functions[code] = _function_cache[processor, code]
        _trim_cache()
    return functions


def parse_module(codes: Sequence[FunctionCode], context: Any) -> Any:
    """Return an LLVM module in `context` that defines `codes` as @step0, @step1 and so on."""
    import llvmlite.binding as llvm

    declarations: set[str] = set()
    definitions = []
    for index, code in enumerate(codes):
        preamble, _, definition = str(code).partition(DEFINITION_PREFIX)
        declarations.update(preamble.splitlines())
        definitions.append(f"{DEFINITION_PREFIX}{index}{definition}")
    return llvm.parse_assembly("\n".join([*declarations, *definitions]), context)


def create_target_machine(processor: TargetProcessor) -> Any:
    """Return LLVM's code generator for `processor`."""
    import llvmlite.binding as llvm

    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.cpu_name, processor.features, opt=1, jit=True)


def _compile_into_cache(processor: TargetProcessor, codes: Sequence[FunctionCode]) -> None:
    """Compile `codes` for `processor` as one module, and add each function to the cache."""
    import llvmlite.binding as llvm

    # The engine must be closed before its context, and the garbage collector would close them in
    # any order. An ExitStack fixes the order.
    engine_handle, resources = _EngineHandle(), ExitStack()
    weakref.finalize(engine_handle, resources.close).atexit = False
    # Each module has its own context, because a shared one would never free its constants.
    context = resources.enter_context(llvm.create_context())
    module = resources.enter_context(parse_module(codes, context))
    target_machine = create_target_machine(processor)
    engine = resources.enter_context(llvm.create_mcjit_compiler(module, target_machine))
    # These mappings apply to this engine only. `add_symbol` would also affect numba.
    for function in module.functions:
        if c_function := getattr(_C_LIBRARY, function.name, None):
            engine.add_global_mapping(function, ctypes.cast(c_function, ctypes.c_void_p).value)
    engine.finalize_object()
    for index, code in enumerate(codes):
        address = engine.get_function_address(f"{FUNCTION_NAME}{index}")
        _function_cache[processor, code] = CompiledFunction(address, engine_handle)


def _trim_cache() -> None:
    """Evict the least recently used functions until the cache is within its limits.

    The limits are `MAX_CACHED_CHARACTERS` and `MAX_CACHED_FUNCTIONS`.
    """
    character_count = sum(len(code) for _, code in _function_cache)
    while character_count > MAX_CACHED_CHARACTERS or len(_function_cache) > MAX_CACHED_FUNCTIONS:
        (_, code), _ = _function_cache.popitem(last=False)
        character_count -= len(code)
