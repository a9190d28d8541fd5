"""The instruction list: a program in static single assignment form, with no duplicate instructions.

An instruction is identified by its index, and its operands are the indices of earlier instructions.
There are three kinds: a *leaf* is an input or a constant, a *producer* applies an op, and an
*item* is one result of a producer that has several.

A neuron's producer count is independent of its weight count: its weights and its inputs are one
VECTOR each, and the gradient of its weights is one LINEAR_COMBINATION. Compiler passes therefore
loop in Python over producers only, and leave the work for each weight to `map` and `zip`.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from typing import Self

LEAF = "leaf"
ITEM = "item"

# Packs its operands into one operand for the four vector ops below.
VECTOR = "vector"
# (a, b, bias) gives bias + Σ a[k]·b[k].
INNER_PRODUCT = "inner_product"

# Each of these ops has several results, which are the items that follow the instruction.
# (c, u, v, ...) gives c[0]·u + c[1]·v + ...
LINEAR_COMBINATION = "linear_combination"
# (i, table) gives row i of a table that is stored in row-major order.
GATHER = "gather"
# (i, u, v, ...) gives a table of zeros, with u added to row i[0], v to row i[1], and so on.
SCATTER_ADD = "scatter_add"


class InstructionList:
    """A list in which instruction i applies `ops[i]` to the earlier instructions `args[i]`.

    Each instruction also has one flag, `marked[i]`, whose meaning the subclass defines. The flag
    propagates from marked leaves to every instruction that depends on one, except through the ops
    in `unmarked_ops`.
    """

    unmarked_ops: Collection[Hashable] = ()

    def __init__(self) -> None:
        # Index 0 is a placeholder, so that the index of every real instruction is truthy.
        self.ops: list[Hashable] = [LEAF]
        self.args: list[tuple[int, ...]] = [()]
        self.marked = [False]
        self.constants: dict[int, float] = {}
        # The indices of the items, for each producer that has several results.
        self.items: dict[int, range] = {}
        # The producer of each instruction's value: itself, an item's parent, or 0 for a leaf.
        self.producer = [0]
        # Maps op, then operands, to an index. This eliminates common subexpressions.
        self._index_cache: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self.ops)

    def copy(self) -> Self:
        """Return a copy to which instructions can be added without changing this list."""
        clone = copy.copy(self)
        attributes = {name: copy.copy(value) for name, value in vars(self).items()}
        attributes["_index_cache"].update(
            {op: dict(indices) for op, indices in self._index_cache.items()}
        )
        vars(clone).update(attributes)
        return clone

    def add_constant(self, number: float) -> int:
        """Return the index of the leaf that holds `number`, adding it if it is new."""
        next_index = len(self.ops)
        # As a key, the hex string distinguishes 0.0 from -0.0, and matches NaN with NaN.
        index = self._index_cache[float].setdefault(number.hex(), next_index)
        if index == next_index:
            self._append_leaves([False])
            self.constants[index] = number
        return index

    def add(self, op: Hashable, args: tuple[int, ...]) -> int:
        """Return the index of the instruction `op(*args)`, adding it if it is new."""
        next_index = len(self.ops)
        index = self._index_cache[op].setdefault(args, next_index)
        if index == next_index:
            marked = self.marked
            self.ops.append(op)
            self.args.append(args)
            marked.append(True in map(marked.__getitem__, args) and op not in self.unmarked_ops)
            self.producer.append(index)
        return index

    def add_multi_result(self, op: Hashable, args: tuple[int, ...], result_count: int) -> range:
        """Add `op(*args)`, which has `result_count` results, and return the items' indices."""
        # The count is part of the cache key, because the operands do not always determine it.
        index = self.add((op, result_count), args)
        if index not in self.items:
            self.ops[index] = op
            self.items[index] = self._append_block(ITEM, index, [self.marked[index]] * result_count)
        return self.items[index]

    def add_vector(self, elements: Iterable[int]) -> int:
        """Return the index of the VECTOR of `elements`, adding it if it is new."""
        return self.add(VECTOR, tuple(elements))

    def substitute_operands(self, index: int, replacements: dict[int, int]) -> None:
        """Add a copy of producer `index` whose operands are mapped through `replacements`.

        The copy's results are stored in `replacements`, so that the substitution propagates to
        later instructions. Nothing is added if no operand has a replacement.
        """
        args = self.args[index]
        if replacements.keys().isdisjoint(args):
            return
        new_args = tuple(map(replacements.get, args, args, strict=True))
        if items := self.items.get(index):
            new_items = self.add_multi_result(self.ops[index], new_args, len(items))
            replacements.update(zip(items, new_items, strict=True))
        else:
            replacements[index] = self.add(self.ops[index], new_args)

    def find_dependencies(self, roots: Iterable[int], inputs: Collection[int] = ()) -> list[int]:
        """Return the producers that are needed to compute `roots`, in topological order.

        The search stops at leaves, and at `inputs`, whose values the caller supplies.
        """
        visited = {0}  # the producer of every leaf
        frontier = roots
        while True:
            if inputs:
                frontier = filterfalse(inputs.__contains__, frontier)
            new_producers = set(map(self.producer.__getitem__, frontier)) - visited
            if not new_producers:
                return sorted(visited)[1:]
            visited |= new_producers
            frontier = self.iter_operands(new_producers)

    def iter_operands(self, producers: Iterable[int]) -> Iterator[int]:
        """Return an iterator over the operands of all `producers`, including duplicates."""
        return chain.from_iterable(map(self.args.__getitem__, producers))

    def iter_producers(self, indices: Iterable[int]) -> Iterator[int]:
        """Return an iterator over the producer of each of `indices`, skipping leaves."""
        return filter(None, map(self.producer.__getitem__, indices))

    def _append_leaves(self, marks: Sequence[bool]) -> range:
        """Append one leaf for each flag in `marks`, and return their indices."""
        return self._append_block(LEAF, 0, marks)

    def _append_block(self, op: str, producer: int, marks: Sequence[bool]) -> range:
        """Append one `op` instruction for each flag in `marks`, and return their indices.

        `op` is LEAF or ITEM. `producer` is the index of the items' parent, or 0 for leaves.
        """
        start = len(self.ops)
        count = len(marks)
        self.ops += [op] * count
        self.args += [()] * count
        self.marked += marks
        self.producer += [producer] * count
        return range(start, start + count)
