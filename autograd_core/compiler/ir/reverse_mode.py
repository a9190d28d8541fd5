"""Reverse mode on a tape: a backward pass that appends the instructions of a gradient.

The traced function is not run a second time, since it may have changed. Local derivatives come from
the primitives' rules, through formulas.py. The rule of `dot` is applied to entire vectors: the
derivative with respect to one vector is the other, so all of a neuron's weights take one step.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Protocol, cast

from ...operation import Op, Reduction
from ...ops import ADD, MULTIPLY, POWER
from .formulas import get_derivative_formula
from .instructions import GATHER, INNER_PRODUCT, LINEAR_COMBINATION, SCATTER_ADD, VECTOR
from .tape import BRANCH_PARTIAL, FINAL_GRADIENT, FINAL_GRADIENT_VECTOR, GATED_GRADIENT_VECTOR, Tape

# Maps a vector to the terms of its cotangent. Each term is a (scalar, vector) pair of indices.
type VectorTerms = dict[int, list[tuple[int, int]]]


class CustomGradientOp(Protocol):
    """A multi-result op that adds its own derivatives to a tape, such as a sum over rows."""

    def add_partials(
        self, tape: Tape, args: tuple[int, ...], output_index: int
    ) -> tuple[Sequence[int], Sequence[int]]:
        """Add the partial derivatives of output `output_index` of `op(*args)` to `tape`.

        Return the differentiable operands among `args`, and the index of the partial for each.
        """


class TapeAutodiff:
    """The engine's `gradients` and `dot`, for indices on `tape` instead of `Value`s.

    Code that calls only these two functions can run eagerly or add instructions to a tape.
    """

    def __init__(self, tape: Tape) -> None:
        self.tape = tape

    def gradients(self, y: int, xs: Sequence[int], create_graph: bool = True) -> list[int]:
        """Add the derivative of `y` with respect to each leaf in `xs`, and return their indices.

        `create_graph` is ignored, because the results are always differentiable.
        """
        return add_vjp(self.tape, [(y, self.tape.add_constant(1.0))], xs)

    def dot(self, xs: Sequence[int], ys: Sequence[int]) -> int:
        """Add Σ `xs[k]`·`ys[k]` to the tape, and return its index."""
        return self.tape.add_dot(xs, ys, self.tape.add_constant(0.0))


def add_vjp(tape: Tape, seeds: Sequence[tuple[int, int]], xs: Sequence[int]) -> list[int]:
    """Add a vector-Jacobian product to `tape`, and return its index for each leaf in `xs`.

    `seeds` holds (y, cotangent) pairs, and the result for x is Σ cotangent × dy/dx.
    """
    backward_pass = _BackwardPass(tape, xs, [y for y, _ in seeds])
    for y, cotangent in seeds:
        backward_pass.accumulate_cotangent(y, cotangent)
    backward_pass.propagate_cotangents()
    gradient = list(map(backward_pass.cotangents.get, xs, repeat(backward_pass.zero)))
    if gradient and tape.has_branches():
        vector = tape.add_vector(gradient)
        return list(tape.add_multi_result(FINAL_GRADIENT_VECTOR, (vector,), len(gradient)))
    return gradient


class _BackwardPass:
    """The state of one backward pass from the instructions `ys` to the leaves `xs`."""

    def __init__(self, tape: Tape, xs: Sequence[int], ys: Sequence[int]) -> None:
        self.tape = tape
        self.zero = tape.add_constant(0.0)
        self.one = tape.add_constant(1.0)
        # The sum of the contributions so far, for each scalar instruction.
        self.cotangents: dict[int, int] = {}
        # A vector's contributions are collected, so that one instruction can sum them all.
        self.scaled_terms: VectorTerms = defaultdict(list)  # (coefficient, vector) pairs
        self.scattered_terms: VectorTerms = defaultdict(list)  # (row index, vector) pairs

        # An instruction is active if it is a differentiable function of `xs`.
        self.active = set(xs)
        self.active_producers: list[int] = []
        for index in tape.find_dependencies(ys):
            has_active_operand = not self.active.isdisjoint(tape.args[index])
            if has_active_operand and tape.ops[index] not in tape.unmarked_ops:
                self.active_producers.append(index)
                self.active.update(tape.items.get(index) or (index,))

    def propagate_cotangents(self) -> None:
        """Pass each active producer's cotangent to its operands, in reverse topological order."""
        tape = self.tape
        cotangents = self.cotangents
        for index in reversed(self.active_producers):
            op = tape.ops[index]
            args = tape.args[index]
            if cotangent := cotangents.get(index):
                if isinstance(op, Op | Reduction):
                    self._apply_derivative_rule(op, args, cotangent)
                elif op is INNER_PRODUCT:
                    left, right, bias = args
                    self.scaled_terms[left].append((cotangent, right))
                    self.scaled_terms[right].append((cotangent, left))
                    self.accumulate_cotangent(bias, cotangent)
                else:
                    assert op is FINAL_GRADIENT
                    self.accumulate_cotangent(args[0], cotangent)
            elif op is VECTOR:
                self._propagate_to_elements(index)
            elif not cotangents.keys().isdisjoint(items := tape.items.get(index, ())):
                item_cotangents = list(map(cotangents.get, items))
                if isinstance(op, str):
                    self._propagate_from_items(op, args, item_cotangents)
                else:
                    self._apply_custom_gradient(cast(CustomGradientOp, op), args, item_cotangents)

    def accumulate_cotangent(self, index: int, term: int) -> None:
        """Add the instruction `term` to the cotangent of `index`, if `index` is active."""
        if index in self.active:
            if index in self.cotangents:
                term = self.tape.add(ADD, (self.cotangents[index], term))
            self.cotangents[index] = term

    def _accumulate_cotangents(self, indices: Sequence[int], terms: Sequence[int]) -> None:
        """Add each of `terms` to the cotangent of the corresponding instruction in `indices`."""
        if self.cotangents.keys().isdisjoint(indices) and len(set(indices)) == len(indices):
            # Each term is the first contribution, as for weights that one neuron uses.
            self.cotangents.update(zip(indices, terms, strict=True))
        else:
            for index, term in zip(indices, terms, strict=True):
                self.accumulate_cotangent(index, term)

    def _apply_derivative_rule(
        self, op: Op | Reduction, args: tuple[int, ...], cotangent: int
    ) -> None:
        """Apply the chain rule to `op(*args)`: each operand receives `cotangent` × its partial."""
        tape = self.tape
        # The power rule is simpler for a constant exponent.
        exponent = tape.constants.get(args[1]) if op is POWER else None
        formula = get_derivative_formula(op, tuple(map(self.active.__contains__, args)), exponent)
        partials = formula.inline_steps(args, tape.add_constant, tape.add)
        for operand, partial in zip(args, partials, strict=True):
            if partial is None or (op.branches and partial == self.zero):
                continue
            if op.branches and partial not in tape.constants:
                partial = tape.add(BRANCH_PARTIAL, (partial,))
            if partial == self.one:
                term = cotangent
            elif cotangent == self.one:
                term = partial
            else:
                term = tape.add(MULTIPLY, (cotangent, partial))
            self.accumulate_cotangent(operand, term)

    def _propagate_to_elements(self, vector: int) -> None:
        """Sum the terms that were collected for `vector`, and pass the sum to its elements."""
        tape = self.tape
        elements = tape.args[vector]
        for op, terms in (
            (LINEAR_COMBINATION, self.scaled_terms),
            (SCATTER_ADD, self.scattered_terms),
        ):
            if vector in terms:
                # The terms were collected backward. Reversing restores the order on the tape.
                scalars, vectors = zip(*reversed(terms.pop(vector)), strict=True)
                args = (tape.add_vector(scalars), *vectors)
                sums = tape.add_multi_result(op, args, len(elements))
                self._accumulate_cotangents(elements, sums)

    def _propagate_from_items(
        self, op: Hashable, args: tuple[int, ...], item_cotangents: list[int | None]
    ) -> None:
        """Propagate `item_cotangents` to the operands `args` of the built-in multi-result `op`.

        The cotangent of an item that no path reaches is None.
        """
        tape = self.tape
        if None in item_cotangents:
            inactive_zero = tape.add(BRANCH_PARTIAL, (self.zero,))
            item_cotangents = [cotangent or inactive_zero for cotangent in item_cotangents]
        cotangents = cast("list[int]", item_cotangents)
        if op is FINAL_GRADIENT_VECTOR or op is GATED_GRADIENT_VECTOR:
            self._accumulate_cotangents(tape.args[args[0]], cotangents)
            return

        cotangent_vector = tape.add_vector(cotangents)
        if op is GATHER:
            row_index, table = args
            self.scattered_terms[table].append((row_index, cotangent_vector))
        elif op is LINEAR_COMBINATION:
            for coefficient, vector in zip(tape.args[args[0]], args[1:], strict=True):
                self.scaled_terms[vector].append((coefficient, cotangent_vector))
                term = tape.add(INNER_PRODUCT, (cotangent_vector, vector, self.zero))
                self.accumulate_cotangent(coefficient, term)
        else:
            assert op is SCATTER_ADD
            for row_index, vector in zip(tape.args[args[0]], args[1:], strict=True):
                if vector in self.active:
                    elements = tape.args[vector]
                    row = tape.add_multi_result(
                        GATHER, (row_index, cotangent_vector), len(elements)
                    )
                    self._accumulate_cotangents(elements, row)

    def _apply_custom_gradient(
        self, op: CustomGradientOp, args: tuple[int, ...], item_cotangents: list[int | None]
    ) -> None:
        """Propagate each of `item_cotangents` that is not None to the operands `args` of `op`."""
        tape = self.tape
        for output_index, cotangent in enumerate(item_cotangents):
            if cotangent is None:
                continue
            operands, partials = op.add_partials(tape, args, output_index)
            if operands:
                factors = (tape.add_vector([cotangent]), tape.add_vector(partials))
                terms = tape.add_multi_result(LINEAR_COMBINATION, factors, len(partials))
                self._accumulate_cotangents(operands, terms)
