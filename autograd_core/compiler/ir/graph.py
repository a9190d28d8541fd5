"""The graph: the dependencies of selected outputs of a tape, lowered to native instructions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from ...ops import MULTIPLY
from ...value import Value
from .instructions import INNER_PRODUCT, LINEAR_COMBINATION, SCATTER_ADD, VECTOR
from .lowering import BROADCAST, NativeInstructionList
from .masking import mask_gradients
from .tape import (
    BRANCH_PARTIAL,
    DETACHED_GRADIENT,
    FINAL_GRADIENT,
    FINAL_GRADIENT_VECTOR,
    STOP_GRADIENT,
    Tape,
)

# Each group corresponds to one array that a kernel reads or writes.
type IndexGroups = Sequence[Sequence[int]]
type LeafGroups = Sequence[Sequence[Value]]

_SCALAR_MARKERS = {STOP_GRADIENT, BRANCH_PARTIAL, FINAL_GRADIENT, DETACHED_GRADIENT}

# A NaN in any operand of these ops causes a NaN in at least one result.
_NAN_PROPAGATING_OPS = {
    *("+", "-", "*", "/", "neg", "square"),
    *(BROADCAST, VECTOR, INNER_PRODUCT, LINEAR_COMBINATION),
}


class _TapeSlice(NamedTuple):
    """The instructions of `tape` that compute `outputs` from the inputs `shared` and `per_row`."""

    tape: Tape
    shared: IndexGroups
    per_row: IndexGroups
    outputs: IndexGroups

    def apply_masking(self) -> _TapeSlice:
        """Return the equivalent slice in which no gradient flows along a branch not taken."""
        masked_tape, flat_outputs = mask_gradients(self.tape, list(chain(*self.outputs)))
        remaining_outputs = iter(flat_outputs)
        outputs = [list(islice(remaining_outputs, len(group))) for group in self.outputs]
        return self._replace(tape=masked_tape, outputs=outputs)


class Graph(NativeInstructionList):
    """The native instructions that compute `outputs` from `shared` and `per_row`.

    The arguments are groups of indices on `tape`, and the attributes of the same names are the
    corresponding indices in the graph. All rows have the same `shared` inputs, and their own
    `per_row` inputs. Any other `Value` that the outputs depend on is listed in `captured`, and its
    index in `captured_leaves`.

    If `needs_mask_after_nan` is true, a NaN in an output may be an artifact of a branch not taken,
    and the caller must repeat the call with the masked variant. See masking.py.
    """

    def __init__(
        self, tape: Tape, shared: IndexGroups, per_row: IndexGroups, outputs: IndexGroups
    ) -> None:
        source = _TapeSlice(tape, shared, per_row, outputs)
        unmasked_gradients = self._build_from(source)
        if unmasked_gradients and not self._propagates_nan_to_outputs(unmasked_gradients):
            # A comparison, for example, could hide the NaN that triggers the retry.
            unmasked_gradients = self._build_from(source.apply_masking())
        self.needs_mask_after_nan = bool(unmasked_gradients)

    def build_masked_variant(self) -> Graph:
        """Return a slower copy of this graph in which a branch not taken contributes 0, not NaN."""
        return Graph(*self._source.apply_masking())

    def _build_from(self, source: _TapeSlice) -> set[int]:
        """Replace the graph's contents with `source`, and return its unmasked gradients."""
        super().__init__()
        self._source = source
        tape, shared, per_row, outputs = source
        self.shared = [self._append_leaves([False] * len(group)) for group in shared]
        self.per_row = [self._append_leaves([True] * len(group)) for group in per_row]

        inputs = list(chain(*shared, *per_row))
        # An input is not always a leaf of the tape: an earlier kernel may have computed it.
        computed_inputs = set(compress(inputs, map(tape.producer.__getitem__, inputs)))
        producers = tape.find_dependencies(chain(*outputs), computed_inputs)
        index_map = self._map_leaves(tape, inputs, chain(*outputs, tape.iter_operands(producers)))
        unmasked_gradients = self._lower_producers(tape, producers, index_map)
        self.outputs = [list(map(index_map.__getitem__, group)) for group in outputs]
        return unmasked_gradients

    def _map_leaves(self, tape: Tape, inputs: list[int], used_indices: Iterable[int]) -> list[int]:
        """Add the captured `Value`s and the constants of `tape` among `used_indices` as leaves.

        The graph must hold only the leaves for `inputs` so far. Return a list that maps each index
        on `tape` to its index in the graph, or to 0 if it is not mapped yet.
        """
        index_map = np.zeros(len(tape), int)
        index_map[inputs] = np.arange(1, len(self))
        is_used = np.zeros(len(tape), bool)
        is_used[list(used_indices)] = True
        unmapped_indices = np.flatnonzero(is_used & (index_map == 0)).tolist()

        captured_indices = list(filter(tape.leaves.__contains__, unmapped_indices))
        self.captured = list(map(tape.leaves.__getitem__, captured_indices))
        self.captured_leaves = self._append_leaves([False] * len(captured_indices))
        index_map[captured_indices] = np.arange(self.captured_leaves.start, len(self))

        for index in filter(tape.constants.__contains__, unmapped_indices):
            index_map[index] = self.add_constant(tape.constants[index])
        return index_map.tolist()

    def _lower_producers(self, tape: Tape, producers: list[int], index_map: list[int]) -> set[int]:
        """Lower `producers` of `tape`, and store the indices of their results in `index_map`.

        Return the indices of the final gradients that a branch not taken could turn into NaN.
        """
        ops = tape.ops
        get_graph_index = index_map.__getitem__
        inner_products = [tape.args[index] for index in producers if ops[index] is INNER_PRODUCT]
        vector_use_counts = Counter([vector for args in inner_products for vector in args[:2]])
        final_gradients: set[int] = set()
        has_branches = False

        for index in producers:
            op = ops[index]
            tape_args = tape.args[index]
            args = tuple(map(get_graph_index, tape_args))
            if op is MULTIPLY and ops[tape_args[1]] is BRANCH_PARTIAL:
                index_map[index] = self._lower_branch_product(*args)
            elif op in _SCALAR_MARKERS:
                index_map[index] = args[0]
                if op is BRANCH_PARTIAL:
                    has_branches = True
                elif op is not STOP_GRADIENT:
                    final_gradients.add(args[0])
            elif op is FINAL_GRADIENT_VECTOR:
                items = tape.items[index]
                elements = self.args[args[0]]
                index_map[items.start : items.stop] = elements
                final_gradients.update(elements)
            elif op is INNER_PRODUCT:
                use_counts = [vector_use_counts[vector] for vector in tape_args[:2]]
                index_map[index] = self._lower_inner_product(args, use_counts)
            elif index in tape.items:
                items = tape.items[index]
                index_map[items.start : items.stop] = self._lower_multi_result(op, args, len(items))
                if op is SCATTER_ADD:
                    has_branches = True
            else:
                index_map[index] = self._lower_single_result(op, args)
        return final_gradients if has_branches else set()

    def _propagates_nan_to_outputs(self, gradients: set[int]) -> bool:
        """Return whether a NaN in any of `gradients` is certain to cause a NaN in an output."""
        observable = set(chain(*self.outputs))
        if gradients <= observable:
            return True
        producers = self.find_dependencies(observable)
        for index in reversed(producers):
            results = self.items.get(index, (index,))
            if self.ops[index] in _NAN_PROPAGATING_OPS and observable.issuperset(results):
                observable.update(self.args[index])
        return gradients.intersection(self.iter_operands(producers)) <= observable


def get_leaf_instructions(tape: Tape, groups: LeafGroups) -> list[list[int]]:
    """Return the index on `tape` of each `Value` in `groups`, adding the leaves that are new."""
    return list(map(tape.add_leaves, groups))
