"""A tracing compiler: it traces scalar Python code once, and then runs it as machine code.

The public API is `jit`, `vmap` and `TraceError`, and at a lower level `Argument`, `Graph`, `Kernel`
and `loop`. The other exported names are for the `nn` package.

The modules at this level turn a Python call into a run of compiled code:

    jit_transform.py     `jit`
    vmap_transform.py    `vmap`
    batching.py          `vmap`'s arguments, as tables with one row per call
    arguments.py         a call's flattened arguments, and the specs that select its trace
    results.py           a flattened result, and its reconstruction from a kernel's outputs
    dispatcher.py        the trace cache, and the loop that runs, retraces or falls back to eager
    specialization.py    the search for tracing options under which a function can be traced
    traced_function.py   one cache entry: the traced paths, and the state that they depend on
    traced_graph.py      the public `Graph`: one trace of a function without arguments
    program.py           a runnable, differentiable part of a tape
    stages.py            a program split at its sums over rows
    compiled_nodes.py    compiled results as nodes of the eager graph
    errors.py            `TraceError`, and the user's source line for its message

The subpackages are the pipeline from Python code to machine code:

    guards/              the state that a function captures, its changes, and side effects
    tracing/             tracers, the trace context, patches and path merging
    ir/                  the tape, reverse mode on the tape, and lowering to a graph
    planning/            scheduling, loop rerolling and memory layout
    microkernels/        matmul, elementwise, gather and scatter
    backends/            code generation and loading
    runtime/             `Kernel`, `loop` and threads
"""

from .arguments import Arguments
from .dispatcher import Bailout, Dispatcher, FallbackWarner, dispatch_call
from .errors import TraceError, get_user_frame
from .guards.captured_state import CapturedState, Unguarded, is_library
from .guards.side_effects import SideEffects
from .guards.snapshot import Snapshot
from .jit_transform import JitFunction, jit
from .microkernels.data_movement import ELEMENT_TYPES
from .runtime.kernel import Batches, Kernel, loop, prepare_loop
from .traced_function import DeriveFunction, TracedFunction
from .traced_graph import TracedGraph as Graph
from .tracing.patches import use_compiled_semantics
from .tracing.tracers import Tracer as Argument  # the user manual's name for a Tracer
from .vmap_transform import vmap

__all__ = [
    "ELEMENT_TYPES", "Argument", "Arguments", "Bailout", "Batches", "CapturedState",
    "DeriveFunction", "Dispatcher", "FallbackWarner", "Graph", "JitFunction", "Kernel",
    "SideEffects", "Snapshot", "TraceError", "TracedFunction", "Unguarded", "dispatch_call",
    "get_user_frame", "is_library", "jit", "loop", "prepare_loop", "use_compiled_semantics", "vmap",
]  # fmt: skip
