"""One entry of the trace cache: a function's paths for one set of argument specs."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from ..autodiff.transformed_function import UserFunction
from ..operation import get_data
from ..value import Scalar, Value, creation_counter, topological_order
from .arguments import Arguments, LeafSpec, get_leaf_scalars, needs_guard
from .errors import TraceError, get_user_source_line
from .guards.attempt import Attempt
from .guards.snapshot import Snapshot
from .ir.graph import Graph, get_leaf_instructions
from .ir.reverse_mode import TapeAutodiff
from .ir.tape import Tape
from .program import Program
from .results import FlatResult
from .tracing.context import TraceContext
from .tracing.path_merging import CodePath, MergedPaths
from .tracing.tracers import BoolTracer, Tracer

# `derive(autodiff, outputs, params, *extra_inputs)` returns groups of results, such as
# [[loss], gradient]. `autodiff` provides `gradients` and `dot`. It is a `TapeAutodiff` if the other
# arguments are instructions, and the `autograd_core` package if they are `Value`s.
DeriveFunction = Callable[..., Sequence[Sequence[Any]]]

# The compile time of one guard, in operands. Guards make irregular code, which compiles slowly.
GUARD_COMPILE_COST = 200


class TracedFunction:
    """The `paths` of `f` that have been traced for arguments that match `specs`, on one tape.

    It is valid until `snapshot`, a copy of the state that `f` captures, is stale. With
    `avoids_branches`, `max`, `min` and NumPy's comparisons are traced as `where`, not as branches.
    """

    def __init__(
        self, f: UserFunction, arguments: Arguments, specs: list[LeafSpec], avoids_branches: bool
    ) -> None:
        self.f = f
        self.specs = specs
        self.mapped_indices = arguments.mapped_indices
        self.avoids_branches = avoids_branches
        leaves_and_specs = [*zip(arguments.leaves, specs, strict=True)]
        # A spec may contain the id of a leaf, which is unique only while the leaf is alive.
        self._static_leaves = [leaf for leaf, spec in leaves_and_specs if spec.is_static]
        guarded_arguments = [
            (f"an argument, the {type(leaf).__name__}", leaf)
            for leaf, spec in leaves_and_specs
            if needs_guard(leaf, spec)
        ]
        root_name = "self" if hasattr(f, "__self__") else getattr(f, "__name__", "self")
        self.snapshot = Snapshot((root_name, f), *guarded_arguments)

        self.tape = Tape()
        self.paths: list[CodePath[FlatResult]] = []
        self.branch_counts: Counter[str] = Counter()  # by source line
        self.fields_read: list[tuple[Value, str]] = []
        self.has_avoided_branch = False
        self.fallback_reason = ""  # if it is not empty, calls must run eagerly
        self._artifacts: dict[Hashable, Any] = {}

        first_index = next(creation_counter)
        self.argument_nodes = [_make_argument_nodes(spec) for spec in specs]
        self._argument_creation_indices = range(first_index, next(creation_counter))

    def create_attempt(self, arguments: Arguments, row_index: int) -> Attempt:
        """Return a revertible attempt to call `f` on row `row_index` of `arguments`."""
        return Attempt(self.f, arguments, row_index, self.specs, self.snapshot)

    def add_path(self, arguments: Arguments, row_index: int) -> None:
        """Trace `f` on row `row_index` of `arguments`, and add the path to `paths` if it is new."""
        context = self._create_context()
        try:
            path = self.create_attempt(arguments, row_index).path(context, self.argument_nodes)
        finally:
            self.has_avoided_branch |= context.avoided_branch
        if any(path.guards == known_path.guards for known_path in self.paths):
            return
        self.snapshot.add_fields(context.fields_read)
        self.fields_read += context.fields_read
        for location, count in context.branch_lines.most_common(1):
            self.branch_counts[get_user_source_line([location])] += count
        # Both are replaced rather than mutated, because other threads may be reading them.
        self.paths = [*self.paths, path]
        self._artifacts = {}
        vars(self).pop("operand_count", None)

    def _create_context(self) -> TraceContext:
        """Return a trace context that describes the arguments and the captured state of `f`."""
        captured_state = self.snapshot.reach
        scalar_types = {cls for spec in self.specs for cls in spec.distinct_types}
        context = TraceContext(self.tape, may_branch=True)
        context.referenced_names = captured_state.names
        context.argument_indices = self._argument_creation_indices
        context.value_argument_indices = {
            node.creation_index
            for spec, nodes in zip(self.specs, self.argument_nodes, strict=True)
            if spec.has_values
            for node in nodes
            if type(node) is Value
        }
        has_numpy_arguments = not scalar_types <= {Value, float, int, bool}
        context.uses_numpy = captured_state.has_numpy or has_numpy_arguments
        number_types = scalar_types - {Value, bool, np.bool}
        context.number_examples = [number_type(0) for number_type in number_types] + [0.0]
        context.avoids_branches = self.avoids_branches
        context.preserves_row_sums = not self.mapped_indices
        return context

    @functools.cached_property
    def operand_count(self) -> int:
        """Return the number of operands on the tape, which measures the cost of one row."""
        return self.tape.count_operands()

    @property
    def compile_cost(self) -> int:
        """Return the estimated time to trace and compile the function, in operands."""
        guard_count = len(self.paths[0].guards) if self.paths and self.branch_counts else 0
        return self.operand_count + GUARD_COMPILE_COST * guard_count

    @property
    def has_guards(self) -> bool:
        """Return whether a row can miss every path, by a branch or an invalid index for `take`."""
        return bool(self.paths[0].guards)

    def get_artifact[Artifact](
        self, key: Hashable, build: Callable[[TracedFunction], Artifact]
    ) -> Artifact:
        """Return `build(self)`, such as a kernel, cached under `key` until a path is added."""
        artifacts = self._artifacts
        if key not in artifacts:
            artifacts[key] = build(self)
        return artifacts[key]

    def reuse_artifacts(self, previous: TracedFunction) -> None:
        """Share the artifacts of the `previous` trace, if it has the same tape and paths."""
        if previous.paths and self.paths and _get_fingerprint(self) == _get_fingerprint(previous):
            self._artifacts = previous._artifacts  # noqa: SLF001

    @property
    def merged_paths(self) -> MergedPaths[FlatResult]:
        """Return all of `paths`, merged into one branch-free tape."""
        return self.get_artifact(MergedPaths, _merge_paths)

    def get_shared_inputs(self, arguments: Arguments) -> list[Scalar]:
        """Return the scalar for each of `merged_paths.shared_nodes` in a call with `arguments`."""
        scalars = []
        for index, spec in enumerate(self.specs):
            if not spec.is_static and index not in arguments.mapped_indices:
                scalars += get_leaf_scalars(arguments.leaves[index], spec)
        return [*scalars, *self.merged_paths.captured_values]

    def find_missed_rows(self, arguments: Arguments) -> np.ndarray:
        """Return the indices of the rows of `arguments` that fail the guards of every path."""
        program = self.get_artifact(_build_miss_program, _build_miss_program)
        shared_data = np.array([*map(get_data, self.get_shared_inputs(arguments))])
        return np.flatnonzero(program(shared_data, arguments.get_float_tables()))

    @property
    def has_checked_rows(self) -> bool:
        """Return whether `find_missed_rows` has run since the last path was added."""
        return _build_miss_program in self._artifacts

    def build_graph(
        self, derive: DeriveFunction, params: Sequence[Value], extra_sizes: Sequence[int]
    ) -> Graph:
        """Return the graph of `derive`, with an extra input array for each of `extra_sizes`.

        Its shared inputs are `params`, the extra inputs, and the unmapped arguments of `f`. After
        the output groups of `derive` comes one with the miss flag, which is empty without guards.

        `derive` appends to the merged tape, so only one thread at a time may build a derivative.
        Raise TraceError if `f` captures a node that was computed from `params`.
        """
        merged = self.merged_paths
        tape = merged.tape
        _reject_precomputed_nodes(tape, params)
        extra_nodes = [[Tracer(1.0) for _ in range(size)] for size in extra_sizes]
        derive_inputs = get_leaf_instructions(tape, [params, *extra_nodes])
        output_groups = derive(TapeAutodiff(tape), merged.outputs, *derive_inputs)
        shared_inputs = derive_inputs + get_leaf_instructions(tape, merged.unmapped_nodes)
        row_inputs = get_leaf_instructions(tape, merged.mapped_nodes)
        miss_group = [merged.miss_flag] if self.has_guards else []
        return Graph(tape, shared_inputs, row_inputs, [*output_groups, miss_group])


def build_program(
    merged: MergedPaths[FlatResult], outputs: list[int], reduce: str | None = None
) -> Program:
    """Return the program that computes `outputs` on the tape of `merged`.

    Its inputs are `merged.shared_nodes` and the mapped arguments. `reduce` is "sum" or "mean" to
    reduce the outputs over the rows, or None.
    """
    return Program(merged.tape, merged.shared_nodes, merged.mapped_nodes, outputs, reduce)


def _build_miss_program(trace: TracedFunction) -> Program:
    merged = trace.merged_paths
    return build_program(merged, [merged.miss_flag])


def _merge_paths(trace: TracedFunction) -> MergedPaths[FlatResult]:
    return MergedPaths(trace.tape, trace.paths, trace.argument_nodes, trace.mapped_indices)


def _make_argument_nodes(spec: LeafSpec) -> list[Value]:
    """Return one input node for each scalar of the argument leaf that `spec` describes."""
    return [] if spec.is_static else [*map(_make_argument_node, spec.scalar_types)]


def _make_argument_node(scalar_type: type) -> Value:
    if scalar_type is Value:
        return Value(0.0)
    if scalar_type is not bool and scalar_type is not np.bool:
        return Tracer(0.0)
    tracer = BoolTracer(0.0)
    tracer.may_be_numpy = scalar_type is np.bool
    tracer.is_negative = False
    return tracer


def _get_fingerprint(trace: TracedFunction) -> object:
    """Return a key for `trace` that is equal for traces that compile to the same code.

    An argument node is identified by its position, and a captured `Value` by its creation index.
    """
    tape = trace.tape
    argument_nodes = chain.from_iterable(trace.argument_nodes)
    positions = {node.creation_index: position for position, node in enumerate(argument_nodes)}
    leaf_indices = map(attrgetter("creation_index"), tape.leaves.values())
    leaves = [(index in positions, positions.get(index, index)) for index in leaf_indices]
    # Unlike `==` on floats, `hex` distinguishes -0.0 from 0.0 and matches a nan.
    constants = [(instruction, x.hex()) for instruction, x in tape.constants.items()]
    paths = [
        (path.guards, path.outputs, path.flat_result.treedef, path.flat_result.leaf_specs)
        for path in trace.paths
    ]
    return tape.ops, tape.args, leaves, constants, paths


def _reject_precomputed_nodes(tape: Tape, params: Sequence[Value]) -> None:
    """Raise TraceError if a leaf of `tape` was computed from `params` before tracing began.

    The tape does not contain that computation, so the gradient through it would be lost.
    """
    upstream_nodes = topological_order(filter(attrgetter("op"), tape.leaves.values()))
    if not upstream_nodes:
        return
    param_set = set(params)
    for node in upstream_nodes:
        if not param_set.isdisjoint(node.operands()):
            raise TraceError(
                f"cannot differentiate through a {node.op!r} node that was created before the "
                "call: compute that value inside the function"
            )
