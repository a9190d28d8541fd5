"""Scheduling: the order of a graph's instructions, grouped to minimize the number of steps.

Vector instructions run in stages. In each stage, the instructions whose operands are ready are
grouped by op and size, one step for each group. Scalar instructions between stages become loops.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from itertools import chain, compress, filterfalse
from operator import not_
from typing import NamedTuple

from ..ir.graph import Graph
from ..ir.instructions import GATHER, INNER_PRODUCT, LINEAR_COMBINATION, SCATTER_ADD, VECTOR
from .loop_rerolling import LoopReroller, RerolledLoop

SUM_OVER_ROWS = "sum over rows"  # an op: the sum, over all rows, of its two operands' product

_VECTOR_OPS = {INNER_PRODUCT, LINEAR_COMBINATION, GATHER, SCATTER_ADD}

# These are not moved next to their consumer, because they may share subexpressions with adjacent
# instructions: tanh with exp, and sin with cos.
_PINNED_OPS = {"exp", "tanh", "sin", "cos"}


class InstructionGroup(NamedTuple):
    """Mutually independent vector instructions, with the same op and size."""

    op: Hashable
    instructions: list[int]


type ScheduledStep = InstructionGroup | RerolledLoop


class _ScheduleStage(NamedTuple):
    """Vector instructions that are ready together, and the scalar instructions that follow them.

    A tree lists its root last, after the single-use dependencies whose results need not be stored.
    """

    groups: dict[Hashable, InstructionGroup]
    trees: list[deque[int]]


class Schedule:
    """The steps that compute the outputs of `graph`, or their sums over the rows if `summed`.

    With `single_row`, the kernel processes one row at a time. Nothing then varies by row, and
    `uniform_steps` has all the work.

    Attributes:
        graph: A copy of the graph, with the instructions that scheduling adds.
        uniform_steps: The steps whose results are the same for all rows, which run first.
        row_steps: The steps whose results vary by row.
        reductions: The instructions whose results are summed over the rows, which run last.
        outputs: For each output array, the instructions that give its elements.
        use_counts: The number of uses of each instruction's results.
    """

    def __init__(self, graph: Graph, summed: bool, single_row: bool = False) -> None:
        self.graph = graph = graph.copy()
        self.outputs = graph.outputs
        self.reductions: list[int] = []
        has_row_lanes = bool(graph.per_row) and not single_row
        if single_row:
            graph.marked = [False] * len(graph)
        if has_row_lanes:
            self._broadcast_uniform_outputs()

        instructions = graph.find_dependencies(chain(*self.outputs))
        self.use_counts = Counter(graph.iter_producers(graph.iter_operands(instructions)))
        if has_row_lanes and summed:
            instructions = self._reduce_outputs(instructions)
        else:
            self.use_counts.update(set(graph.iter_producers(chain(*self.outputs))))

        self.uniform_steps: list[ScheduledStep] = []
        self.row_steps: list[ScheduledStep] = []
        reroller = LoopReroller(graph)
        for (per_row, _), stage in sorted(self._assign_stages(instructions).items()):
            steps = self.row_steps if per_row else self.uniform_steps
            steps += stage.groups.values()
            steps += reroller.find_loops(stage.trees, per_row)

    def _broadcast_uniform_outputs(self) -> None:
        """Replace each output that is the same for all rows by a copy for each row."""
        graph = self.graph
        uniform_outputs = filterfalse(graph.varying.__getitem__, chain(*self.outputs))
        self._replace_outputs({i: graph.add_broadcast(i) for i in dict.fromkeys(uniform_outputs)})

    def _replace_outputs(self, replacements: dict[int, int]) -> None:
        if replacements:
            self.outputs = [
                list(map(replacements.get, group, group, strict=True)) for group in self.outputs
            ]

    def _reduce_outputs(self, instructions: list[int]) -> list[int]:
        """Replace each output by its sum over the rows, and return the unfused `instructions`.

        A weight's gradient is a product, and summing products is faster if they are never stored.
        So an output's multiplication is fused into its reduction, unless it has another use.
        """
        graph, use_counts = self.graph, self.use_counts
        ops, args, varying = graph.ops, graph.args, graph.varying
        outputs = list(chain(*self.outputs))
        producers = list(map(graph.producer.__getitem__, outputs))

        # A linear combination or a scatter-add is fused with all its results at once.
        fused_indices = {
            i
            for i in graph.items.keys() & set(producers)
            if not use_counts[i] and ops[i] is not GATHER and varying[args[i][1]]
        }
        self.reductions += sorted(fused_indices)

        is_unfused = map(not_, map(fused_indices.__contains__, producers))
        scalar_outputs = dict.fromkeys(compress(outputs, is_unfused))
        ones = graph.add_broadcast(graph.add_constant(1.0))
        sums = {}
        for i in scalar_outputs:
            if ops[i] == "*" and not use_counts[i] and all(varying[j] for j in args[i]):
                sums[i] = graph.add(SUM_OVER_ROWS, args[i])
                fused_indices.add(i)
            else:
                sums[i] = graph.add(SUM_OVER_ROWS, (i, ones))
                use_counts.update(graph.iter_producers((i, ones)))
        self.reductions += dict.fromkeys(sums.values())
        self._replace_outputs(sums)
        return list(filterfalse(fused_indices.__contains__, sorted({*instructions, ones})))

    def _assign_stages(self, instructions: list[int]) -> dict[tuple[bool, int], _ScheduleStage]:
        """Return the stages of `instructions`, keyed by whether they vary by row and by depth."""
        graph, use_counts = self.graph, self.use_counts
        ops, args, varying = graph.ops, graph.args, graph.varying
        stages: dict[tuple[bool, int], _ScheduleStage] = defaultdict(lambda: _ScheduleStage({}, []))
        depths = [0] * len(graph)
        get_depth = depths.__getitem__
        # This exceeds every uniform depth, so that uniform operands never split a per-row stage.
        min_row_depth = len(graph)
        trees: dict[int, deque[int]] = {}  # by root, for trees that are not part of a larger tree
        for i in instructions:
            op, operands = ops[i], args[i]
            depths[i] = max(min_row_depth if varying[i] else 0, *map(get_depth, operands))
            if op in _VECTOR_OPS:
                depths[i] += 1
                if results := graph.items.get(i):
                    depths[results.start : results.stop] = [depths[i]] * len(results)
                groups = stages[varying[i], depths[i]].groups
                group = groups.setdefault(self._get_group_key(i), InstructionGroup(op, []))
                group.instructions.append(i)
            elif op is not VECTOR:
                tree: deque[int] | None = None
                for j in operands:
                    is_only_use = j in trees and use_counts[j] == 1
                    if is_only_use and varying[j] == varying[i] and ops[j] not in _PINNED_OPS:
                        subtree = trees.pop(j)
                        tree = _concatenate_trees(tree, subtree) if tree else subtree
                trees[i] = tree = tree or deque()
                tree.append(i)
        for root, tree in trees.items():
            stages[varying[root], depths[root]].trees.append(tree)
        return stages

    def _get_group_key(self, instruction: int) -> Hashable:
        """Return a key for `instruction`. One step can run all instructions with equal keys."""
        graph, varying = self.graph, self.graph.varying
        op, operands = graph.ops[instruction], graph.args[instruction]
        if op is GATHER:
            lookup_table = operands[1]
            return op, lookup_table, len(graph.items[instruction])
        if op is SCATTER_ADD:
            return instruction
        # With weights that all rows share, the group is a layer: one matrix multiplication.
        if op is INNER_PRODUCT and varying[instruction] and not varying[operands[0]]:
            _, inputs, bias = operands
            return op, "matmul", inputs, varying[bias]
        if op is LINEAR_COMBINATION and varying[instruction] and not varying[operands[1]]:
            weight_vectors = operands[1:]
            return op, "matmul", weight_vectors
        vector_length = len(graph.args[operands[1]])
        return op, len(operands), vector_length


def _concatenate_trees(first: deque[int], second: deque[int]) -> deque[int]:
    """Return `first + second`, extending the longer in place so that a chain takes linear time."""
    if len(first) < len(second):
        second.extendleft(reversed(first))
        return second
    first.extend(second)
    return first
