"""The LLVM backend, which generates native code through llvmlite."""

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from ..protocol import FunctionCode, KernelBuilder, LoadedFunction
from . import loader
from .builder import LLVMBuilder

# The prototype declares no argument types, so that ctypes does not convert arguments on every call.
_NativeFunction = ctypes.CFUNCTYPE(None)


class LLVMBackend:
    """The implementation of `Backend` for the host processor. The protocol documents it."""

    supports_threads = True

    def get_unavailable_reason(self) -> str:
        return loader.get_llvm_error()

    def get_vector_width(self) -> int:
        return loader.get_host_processor().vector_width

    def create_builder(self, lane_count: int = 1, optimize: bool = False) -> KernelBuilder:
        return LLVMBuilder(lane_count, optimize)

    def load_functions(
        self, codes: Iterable[FunctionCode]
    ) -> Mapping[FunctionCode, LoadedFunction]:
        return loader.load_functions(codes)

    def bind_function(
        self, function: LoadedFunction, arguments: Sequence[int]
    ) -> Callable[[], None]:
        # A pointer and an int64 are passed in the same way, so c_void_p represents both.
        return partial(_NativeFunction(function.address), *map(ctypes.c_void_p, arguments))
