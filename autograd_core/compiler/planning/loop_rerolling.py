"""Rerolling of scalar instructions into loops, because compile time grows with code size.

The loops that tracing unrolled are preferred, since their iterations keep intermediate results in
registers. If their code would exceed `MAX_CODE_SIZE`, the instructions are instead sorted by the
shape of their expression trees, so that one loop runs many trees of the same shape.

Repetition is found by string search. A *signature* is a string with one character for each
instruction, which encodes its op and which of its operands vary by row.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ..ir.graph import Graph

MAX_BODY_LENGTH = 400  # instructions in one function, since long functions compile slowly
MAX_CODE_SIZE = 600  # instructions in all of a kernel's loop bodies, before sorting is tried

# A sequence becomes a loop only if this many instructions repeat.
MIN_ROW_REPEAT_LENGTH = 12
MIN_SCALAR_REPEAT_LENGTH = 48

# With fewer instructions per loop on average, sorted scalar code is dominated by call overhead.
MIN_INSTRUCTIONS_PER_LOOP = 4

# When sorting, trees of one shape form their own loop if they are within these three limits.
MIN_TREE_COUNT = 8
MIN_TOTAL_TREE_LENGTH = 256
MAX_TREE_LENGTH = 32
# Any other tree is split into fragments of the first length, and rare fragments into the second.
FRAGMENT_LENGTHS = (6, 1)

# The size of an op in vector code, where each of these is a polynomial or one call for each lane.
_VECTOR_CODE_SIZES: dict[Hashable, int] = dict.fromkeys(
    ("exp", "log", "log1p", "tanh", "sin", "cos", "pow", "erf"), 16
)

type _Fragment = tuple[list[int], str]  # the instructions of a tree or part of one, and a signature


class RerolledLoop(NamedTuple):
    """A sequence of `instructions` that repeats the same `period` ops on different operands."""

    instructions: list[int]
    period: int
    is_straight_line: bool = False  # whether it does not repeat, and so has a single iteration


class LoopReroller:
    """The search for one kernel's loops, which share a budget of MAX_CODE_SIZE."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._characters: dict[Hashable, str] = defaultdict(lambda: chr(len(self._characters)))
        self._body_signatures: set[str] = set()  # of the loops so far, whose code can be reused
        self._remaining_code_size = MAX_CODE_SIZE
        self._fragment_counts: Counter[str] = Counter()  # by signature

    def find_loops(self, trees: Sequence[Collection[int]], per_row: bool) -> list[RerolledLoop]:
        """Return loops that run the instructions of `trees`, each after its operands.

        `per_row` is whether the instructions vary by row, and so become vector code.
        """
        instructions = list(chain.from_iterable(trees))
        signature = self._compute_signature(instructions)
        min_repeat_length = MIN_ROW_REPEAT_LENGTH if per_row else MIN_SCALAR_REPEAT_LENGTH
        candidates = _iter_loops_in_order(instructions, signature, min_repeat_length)
        loops: list[RerolledLoop] = []
        new_bodies: set[str] = set()
        code_size = 0
        for loop, body in candidates:
            loops.append(loop)
            is_new = body not in new_bodies and body not in self._body_signatures
            has_inlined_offsets = loop.is_straight_line and not per_row  # so it is never reused
            if is_new or has_inlined_offsets:
                new_bodies.add(body)
                code_size += self._estimate_code_size(loop, per_row)
            if code_size > self._remaining_code_size:
                sorted_loops = self._sort_into_loops(trees, signature)
                if per_row or len(sorted_loops) * MIN_INSTRUCTIONS_PER_LOOP <= len(instructions):
                    return sorted_loops
                return loops + [remaining_loop for remaining_loop, _ in candidates]
        self._body_signatures |= new_bodies
        self._remaining_code_size -= code_size
        return loops

    def _compute_signature(self, instructions: Sequence[int]) -> str:
        ops, args, characters = self._graph.ops, self._graph.args, self._characters
        is_varying = self._graph.varying.__getitem__
        return "".join([characters[ops[i], *map(is_varying, args[i])] for i in instructions])

    def _estimate_code_size(self, loop: RerolledLoop, per_row: bool) -> int:
        if not per_row:
            return loop.period
        ops = self._graph.ops
        return sum([_VECTOR_CODE_SIZES.get(ops[i], 1) for i in loop.instructions[: loop.period]])

    def _sort_into_loops(
        self, trees: Sequence[Collection[int]], signature: str
    ) -> list[RerolledLoop]:
        """Return loops that run `trees`, sorted by dependency depth and by fragment signature.

        `signature` has one character for each instruction of `trees`.
        """
        args = self._graph.args
        depths: dict[int, int] = defaultdict(int)  # by instruction
        groups: dict[tuple[int, str], list[int]] = defaultdict(list)
        for instructions, body in self._split_into_fragments(trees, signature):
            depth = 1 + max([depths[operand] for i in instructions for operand in args[i]])
            for i in instructions:
                depths[i] = depth
            groups[depth, body] += instructions

        loops: list[RerolledLoop] = []
        previous_body = ""
        for (_, body), instructions in sorted(groups.items()):
            if body == previous_body:
                loops[-1].instructions.extend(instructions)
            else:
                loops.append(RerolledLoop(instructions, period=len(body)))
                previous_body = body
        return loops

    def _split_into_fragments(
        self, trees: Sequence[Collection[int]], signature: str
    ) -> list[_Fragment]:
        """Return `trees` as fragments, in order, each paired with its substring of `signature`.

        A tree is split unless it is within `MIN_TREE_COUNT`, `MIN_TOTAL_TREE_LENGTH` and
        `MAX_TREE_LENGTH`.
        """
        fragments = []
        start = 0
        for tree in trees:
            stop = start + len(tree)
            fragments.append((list(tree), signature[start:stop]))
            start = stop
        for length in FRAGMENT_LENGTHS:
            self._fragment_counts.update(body for _, body in fragments if len(body) > length)
            fragments = [
                part for fragment in fragments for part in self._split_if_rare(fragment, length)
            ]
        return fragments

    def _split_if_rare(self, fragment: _Fragment, part_length: int) -> list[_Fragment]:
        instructions, body = fragment
        count, length = self._fragment_counts[body], len(body)
        is_common = count >= MIN_TREE_COUNT and count * length >= MIN_TOTAL_TREE_LENGTH
        if length <= part_length or (is_common and length <= MAX_TREE_LENGTH):
            return [fragment]
        return [
            (instructions[start : start + part_length], body[start : start + part_length])
            for start in range(0, length, part_length)
        ]


def _iter_loops_in_order(
    instructions: list[int], signature: str, min_repeat_length: int
) -> Iterator[tuple[RerolledLoop, str]]:
    """Partition `instructions` into loops in order, and yield each with its body's signature.

    A loop is a repetition of at least `min_repeat_length` characters in `signature`. The
    instructions between two repetitions become straight-line code.
    """
    start = position = 0  # the instructions from `start` to `position` do not repeat
    while start < len(signature):
        period, stop = _find_repetition(signature, position, min_repeat_length)
        length = position - start
        if period or position == len(signature) or length == MAX_BODY_LENGTH:
            if length:
                loop = RerolledLoop(instructions[start:position], length, is_straight_line=True)
                yield loop, signature[start:position]
            if period:
                loop = RerolledLoop(instructions[position:stop], period)
                yield loop, signature[position : position + period]
            start = position = stop
        else:
            position += 1


def _find_repetition(signature: str, start: int, min_repeat_length: int) -> tuple[int, int]:
    """Return `(period, stop)` for the repetition in `signature` that begins at `start`.

    `period` is the shortest period, and `stop` is the index after the last complete iteration.
    Return `(0, start)` if `signature` does not repeat for at least `min_repeat_length` characters.
    """
    prefix = signature[start : start + min_repeat_length]
    if len(prefix) < min_repeat_length:
        return 0, start
    search_stop = start + MAX_BODY_LENGTH + min_repeat_length
    recurrence = start
    while (recurrence := signature.find(prefix, recurrence + 1, search_stop)) >= 0:
        body = signature[start:recurrence]
        stop = recurrence
        while signature.startswith(body, stop):
            stop += len(body)
        if stop > recurrence:
            return len(body), stop
    return 0, start
