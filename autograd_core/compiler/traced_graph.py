"""The public constructor of a graph, which traces a Python function."""

from collections.abc import Callable, Sequence

from ..value import Scalar
from .guards.side_effects import SideEffects, make_randomness_error
from .guards.snapshot import Snapshot
from .ir.graph import Graph, LeafGroups, get_leaf_instructions
from .ir.tape import Tape
from .tracing.context import TraceContext
from .tracing.patches import run_traced


class TracedGraph(Graph):
    """The graph of one trace of `f()`, which returns groups of outputs.

    The package exports this class as `Graph`. The leaf `Value`s in `shared` become inputs that all
    rows share, and those in `per_row` become inputs that vary by row. Any other `Value` that `f`
    uses is captured, and its data is read on each call.

    Unlike `jit`, a graph has no guards and is never retraced. The constructor raises `TraceError`
    if `f` branches on an input, calls `take` with one, or draws random numbers.

    >>> from autograd_core.compiler import Argument, Graph, Kernel
    >>> x = Argument(0)
    >>> Kernel(Graph(lambda: [[x * x]], shared=[[x]]))([3])
    [array([9.])]
    """

    def __init__(
        self,
        f: Callable[[], Sequence[Sequence[Scalar]]],
        shared: LeafGroups,
        per_row: LeafGroups = (),
    ) -> None:
        side_effects = SideEffects(Snapshot(("f", f)))
        tape = Tape()
        context = TraceContext(tape)
        context.referenced_names = side_effects.snapshot.reach.names

        def record_outputs() -> list[list[int]]:
            return [list(map(context.get_instruction, group)) for group in f()]

        outputs = run_traced(record_outputs, context)
        if generator_name := side_effects.drawn_from():
            raise make_randomness_error(generator_name)
        super().__init__(
            tape, get_leaf_instructions(tape, shared), get_leaf_instructions(tape, per_row), outputs
        )
