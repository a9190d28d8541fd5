"""Masking: rewriting a gradient so that a branch not taken contributes exactly 0.

A backward pass on a tape multiplies by 0 for a branch not taken. That is cheap, and the result is
either correct or NaN, from 0 × inf. The pass also marks each such local derivative as a
BRANCH_PARTIAL, and each complete derivative as a FINAL_GRADIENT.

Between those markers there are only products and sums, so the exact computation can be derived.
Each intermediate result gets a *mask*: an instruction that is 0 if the result is inactive, that is,
if it comes only from branches not taken. A product is active if both factors are, a sum if any term
is, and a row of a table if SCATTER_ADD adds to it. A result with no mask is always active.
"""

import math
from collections.abc import Sequence
from itertools import repeat

from ...ops import ADD, MULTIPLY, WHERE
from ...reductions import DOT, TOTAL
from .instructions import GATHER, INNER_PRODUCT, LINEAR_COMBINATION, SCATTER_ADD, VECTOR
from .tape import (
    BRANCH_OPS,
    BRANCH_PARTIAL,
    DETACHED_GRADIENT,
    FINAL_GRADIENT,
    FINAL_GRADIENT_VECTOR,
    GATED_GRADIENT_VECTOR,
    STOP_GRADIENT,
    Tape,
)


def mask_gradients(tape: Tape, outputs: Sequence[int]) -> tuple[Tape, list[int]]:
    """Return an extended copy of `tape`, and the indices of the masked `outputs` on it."""
    masking = _MaskingPass(tape, required_values=None)
    masking.rewrite_producers(tape.find_dependencies(outputs))
    return masking.tape, masking.get_replacements(outputs)


def compute_reachability(tape: Tape, gradient: Sequence[int]) -> tuple[Tape, list[int]]:
    """Return an extended copy of `tape`, and the mask on it of each derivative in `gradient`.

    A mask is 0 if no active path leads to the derivative.
    """
    producers = tape.find_dependencies(gradient)
    # The masks depend only on the values that select a branch.
    selectors = [tape.args[index][0] for index in producers if tape.ops[index] in BRANCH_OPS]
    masking = _MaskingPass(tape, required_values=set(tape.find_dependencies(selectors)))
    masking.rewrite_producers(producers)
    return masking.tape, list(map(masking.final_masks.get, gradient, repeat(masking.one)))


class _MaskingPass:
    """A pass that appends the masked form of each instruction to a copy of `tape`.

    If `required_values` is not None, the caller needs exact values only for those producers, and
    only masks for the others.
    """

    def __init__(self, tape: Tape, required_values: set[int] | None) -> None:
        self.tape = tape.copy()
        self.required_values = required_values
        self.zero = self.tape.add_constant(0.0)
        self.one = self.tape.add_constant(1.0)
        # The keys of these collections are indices on the original tape.
        self.replacements: dict[int, int] = {}
        self.masks: dict[int, int] = {}
        self.final_masks = {self.zero: self.zero}  # the masks of complete derivatives
        self.masked_vectors: set[int] = set()  # the vectors in which some element has a mask

    def get_replacements(self, indices: Sequence[int]) -> list[int]:
        """Return the masked form of each of `indices`, which may be the instruction itself."""
        return list(map(self.replacements.get, indices, indices, strict=True))

    def rewrite_producers(self, producers: list[int]) -> None:
        """Append the masked form of `producers`, which must be in topological order."""
        tape = self.tape
        for index in producers:
            op = tape.ops[index]
            args = tape.args[index]
            if op is BRANCH_PARTIAL or op is DETACHED_GRADIENT:
                detached = tape.add(STOP_GRADIENT, tuple(self.get_replacements(args)))
                self.replacements[index] = detached
                if op is BRANCH_PARTIAL:
                    self.masks[index] = tape.add(WHERE, (detached, self.one, self.zero))
            elif op is FINAL_GRADIENT:
                self._finalize_gradients([index], args)
            elif op is FINAL_GRADIENT_VECTOR:
                self._finalize_gradients(tape.items[index], tape.args[args[0]])
            elif op is GATED_GRADIENT_VECTOR:
                items = tape.items[index]
                derivatives, flags = (self.get_replacements(tape.args[vector]) for vector in args)
                self.replacements.update(zip(items, derivatives, strict=True))
                self.masks.update(zip(items, flags, strict=True))
            elif op is SCATTER_ADD:
                self._mask_table_op(index)
            elif self.masks.keys().isdisjoint(args) and self.masked_vectors.isdisjoint(args):
                tape.substitute_operands(index, self.replacements)
            else:
                self._propagate_masks(index)

    def _finalize_gradients(self, results: Sequence[int], sums: Sequence[int]) -> None:
        """Replace the marker `results` with their operands `sums`, and store the final masks."""
        self.replacements.update(zip(results, self.get_replacements(sums), strict=True))
        # A sum with no mask is active, unless it is the constant 0, which no path reaches.
        default_masks = map({self.zero: self.zero}.get, sums, repeat(self.one))
        masks = map(self.masks.get, sums, default_masks, strict=True)
        self.final_masks.update(zip(results, masks, strict=True))

    def _propagate_masks(self, index: int) -> None:
        """Rewrite producer `index`, of which at least one operand has a mask."""
        tape = self.tape
        op = tape.ops[index]
        args = tape.args[index]
        if op is MULTIPLY or op is DOT:
            length = len(args) // 2
            self._mask_sum_of_products(index, args[:length], args[length : 2 * length])
        elif op is INNER_PRODUCT:
            self._mask_sum_of_products(index, tape.args[args[0]], tape.args[args[1]])
        elif op is LINEAR_COMBINATION:
            self._mask_linear_combination(index, tape.args[args[0]], args[1:])
        elif op is GATHER:
            self._mask_table_op(index)
        else:
            tape.substitute_operands(index, self.replacements)
            if op is VECTOR:
                self.masked_vectors.add(index)
            elif op is ADD and args[0] in self.masks and args[1] in self.masks:
                self.masks[index] = self._add_logical_or([self.masks[arg] for arg in args])

    def _mask_table_op(self, index: int) -> None:
        """Rewrite producer `index`, a GATHER or a SCATTER_ADD, and compute its results' masks.

        The result masks are the same op applied to the operand masks.
        """
        tape = self.tape
        tape.substitute_operands(index, self.replacements)
        row_index, *vectors = tape.args[index]
        mask_vectors = [
            tape.add_vector(map(self.masks.get, tape.args[vector], repeat(self.one)))
            for vector in vectors
        ]
        items = tape.items[index]
        mask_args = (self.replacements.get(row_index, row_index), *mask_vectors)
        masks = tape.add_multi_result(tape.ops[index], mask_args, len(items))
        self.masks.update(zip(items, masks, strict=True))

    def _mask_linear_combination(
        self, index: int, coefficients: Sequence[int], vectors: Sequence[int]
    ) -> None:
        """Rewrite producer `index`, which is Σ `coefficients[k]`·`vectors[k]`, in masked form."""
        tape = self.tape
        masks = self.masks
        items = tape.items[index]
        first_coefficient = tape.constants.get(coefficients[0], math.nan)
        needs_values = self.required_values is None or index in self.required_values

        if len(coefficients) == 1 and math.isfinite(first_coefficient):
            # Scaling by a finite constant maps 0 to 0, so each element keeps its mask.
            tape.substitute_operands(index, self.replacements)
            item_masks = zip(items, map(masks.get, tape.args[vectors[0]]), strict=True)
            masks.update({item: mask for item, mask in item_masks if mask})
        elif needs_values or not self.masked_vectors.isdisjoint(vectors):
            columns = zip(*[tape.args[vector] for vector in vectors], strict=True)
            for item, column in zip(items, columns, strict=True):
                self._mask_sum_of_products(item, coefficients, column)
        elif all(map(masks.__contains__, coefficients)):
            # Only the coefficients have masks, so all results share one mask.
            shared_mask = self._add_logical_or([masks[arg] for arg in coefficients])
            masks.update(dict.fromkeys(items, shared_mask))

    def _mask_sum_of_products(self, index: int, xs: Sequence[int], ys: Sequence[int]) -> None:
        """Rewrite instruction `index`, Σ `xs[k]`·`ys[k]`, with 0 for each inactive product."""
        tape = self.tape
        masks = self.masks
        replacements = self.replacements
        terms = []
        term_masks = []
        for x, y in zip(xs, ys, strict=True):
            term = tape.add(MULTIPLY, (replacements.get(x, x), replacements.get(y, y)))
            if x in masks and y in masks:
                mask: int | None = tape.add(WHERE, (masks[x], masks[y], self.zero))
            else:
                mask = masks.get(x) or masks.get(y)
            if mask:
                term = tape.add(WHERE, (mask, term, self.zero))
                term_masks.append(mask)
            terms.append(term)
        replacements[index] = tape.add(TOTAL, tuple(terms)) if len(terms) > 1 else terms[0]
        if len(term_masks) == len(terms):
            masks[index] = self._add_logical_or(term_masks)

    def _add_logical_or(self, masks: Sequence[int]) -> int:
        """Add a mask that is nonzero if any of `masks` is, and return its index."""
        result, *other_masks = dict.fromkeys(masks)
        for mask in other_masks:
            result = self.tape.add(WHERE, (mask, self.one, result))
        return result
