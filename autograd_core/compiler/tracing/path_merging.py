"""Merging of a traced function's control-flow paths into one branch-free tape."""

import functools
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from ...ops import WHERE
from ...value import Value
from ..ir.tape import Tape


class CodePath[Result = Any](NamedTuple):
    """One path through the branches of a function."""

    guards: dict[int, bool]  # the outcome on this path of each condition, by instruction
    outputs: list[int]  # the instruction of each scalar in the result
    flat_result: Result  # the structure of the result, which only the callers of tracing read


class MergedPaths[Result]:
    """All `paths` on a copy of their tape, with outputs that `where` selects by the paths' guards.

    `argument_nodes` has the leaves of the tape for each argument, and `mapped_indices` are the
    arguments that differ by row. These attributes are instructions of the new tape:

        outputs       the outputs of the path that is taken, zero-padded to the maximum output count
        path_index    the index of that path, or -1 if the guards of every path fail
        miss_flag     1 if the guards of every path fail, and otherwise 0
    """

    def __init__(
        self,
        source_tape: Tape,
        paths: list[CodePath[Result]],
        argument_nodes: list[list[Value]],
        mapped_indices: Sequence[int],
    ) -> None:
        self.paths = paths
        self.tape = source_tape.copy()
        # Threads may share the tape after this constructor, so no leaf can be added on demand.
        for nodes in argument_nodes:
            self.tape.add_leaves(nodes)
        self.mapped_nodes = [argument_nodes[index] for index in mapped_indices]
        self.unmapped_nodes = [
            nodes for index, nodes in enumerate(argument_nodes) if index not in mapped_indices
        ]

        self._zero = self.tape.add_constant(0.0)
        self._one = self.tape.add_constant(1.0)
        self.outputs: list[int] = []
        self.path_index = self.tape.add_constant(-1.0)
        self.miss_flag = self._one
        output_count = max(len(path.outputs) for path in paths)
        for index, path in enumerate(paths):
            padding = [self._zero] * (output_count - len(path.outputs))
            self._merge_path(index, path.guards, path.outputs + padding)

    def _merge_path(self, index: int, guards: dict[int, bool], outputs: list[int]) -> None:
        """Select `outputs` and `index` where `guards` pass, and the earlier paths elsewhere."""
        tape = self.tape
        is_taken = self._one
        for condition, outcome in guards.items():
            choices = (is_taken, self._zero) if outcome else (self._zero, is_taken)
            is_taken = tape.add(WHERE, (condition, *choices))
        self.outputs = [
            output if output == previous else tape.add(WHERE, (is_taken, output, previous))
            for output, previous in zip(outputs, self.outputs or outputs, strict=True)
        ]
        self.path_index = tape.add(
            WHERE, (is_taken, tape.add_constant(float(index)), self.path_index)
        )
        self.miss_flag = tape.add(WHERE, (is_taken, self._zero, self.miss_flag))

    @functools.cached_property
    def captured_values(self) -> list[Value]:
        """Return the `Value`s that the outputs or the guards depend on, except the arguments."""
        tape = self.tape
        roots = [*self.outputs, self.path_index]
        operands = tape.iter_operands(tape.find_dependencies(roots))
        used_leaves = tape.leaves.keys() & chain(roots, operands)
        argument_leaves = map(tape.add_leaves, [*self.unmapped_nodes, *self.mapped_nodes])
        return [*map(tape.leaves.__getitem__, sorted(used_leaves.difference(*argument_leaves)))]

    @property
    def shared_nodes(self) -> list[Value]:
        """Return the leaves that all rows share: unmapped arguments, then captured `Value`s."""
        return [*chain(*self.unmapped_nodes), *self.captured_values]
