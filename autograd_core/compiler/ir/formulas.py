"""The engine's value and derivative rules as templates of instructions.

The compiler has no rules of its own. It traces a rule from ops.py once, and inlines the resulting
formula wherever the rule is needed. The IR does not depend on the tracer, so the tracing package
supplies the function that traces a rule, through `register_rule_tracer`.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ...autodiff.chain_rule import apply_rule
from ...operation import Op, Reduction
from ...value import Scalar
from .tape import Tape

# A reduction has one formula for each operand count. To bound memory, larger counts are not cached.
MAX_CACHED_OPERAND_COUNT = 1000
FORMULA_CACHE_SIZE = 512

# A function from an operation's operands to its results. None is a result that is not needed.
type RuleFunction = Callable[[Sequence[Scalar]], Sequence[Scalar | None]]


class RuleTrace(NamedTuple):
    """The trace of a `RuleFunction`: a tape, and the indices of its inputs and outputs."""

    tape: Tape
    inputs: list[int]
    outputs: list[int | None]


class Formula(NamedTuple):
    """A sequence of instructions that is independent of any instruction list.

    `steps` holds (op, operand slots) pairs. The slots are numbered consecutively: first the
    formula's operands, then `constants`, then the result of each step.
    """

    constants: list[float]
    steps: list[tuple[Hashable, list[int]]]
    result_slots: list[int | None]

    def inline_steps(
        self,
        args: Sequence[int],
        add_constant: Callable[[float], int],
        add_instruction: Callable[[Hashable, tuple[int, ...]], int],
    ) -> list[int | None]:
        """Add the steps for the operands `args`, and return the indices of the results.

        `add_constant` and `add_instruction` each add to the target instruction list, and return an
        index.
        """
        indices = [*args, *map(add_constant, self.constants)]
        for op, operand_slots in self.steps:
            indices.append(add_instruction(op, tuple([indices[slot] for slot in operand_slots])))
        return [None if slot is None else indices[slot] for slot in self.result_slots]


_trace_rule: Callable[[RuleFunction, int], RuleTrace]


def register_rule_tracer(trace_rule: Callable[[RuleFunction, int], RuleTrace]) -> None:
    """Register `trace_rule(rule, operand_count)` as the function that traces formulas."""
    global _trace_rule
    _trace_rule = trace_rule


def get_value_formula(op: Op | Reduction, operand_count: int) -> Formula:
    """Return the single-result formula that computes `op` on `operand_count` operands."""
    if operand_count > MAX_CACHED_OPERAND_COUNT:
        return _build_value_formula(op, operand_count)
    return _get_cached_value_formula(op, operand_count)


def get_derivative_formula(
    op: Op | Reduction, needs_gradient: tuple[bool, ...], constant_operand: float | None
) -> Formula:
    """Return the formula for the partial derivatives of `op`, with one result for each operand.

    A result is None if its flag in `needs_gradient` is false, or if no gradient flows to that
    operand. Unless `constant_operand` is None, the rule is specialized for that last operand.
    """
    if len(needs_gradient) > MAX_CACHED_OPERAND_COUNT:
        return _build_derivative_formula(op, needs_gradient, constant_operand)
    return _get_cached_derivative_formula(op, needs_gradient, constant_operand)


def _build_value_formula(op: Op | Reduction, operand_count: int) -> Formula:
    def compute_value(operands: Sequence[Scalar]) -> list[Scalar]:
        return [op.f(operands) if isinstance(op, Reduction) else apply_rule(op.f, operands)]

    return _extract_formula(_trace_rule(compute_value, operand_count))


def _build_derivative_formula(
    op: Op | Reduction, needs_gradient: tuple[bool, ...], constant_operand: float | None
) -> Formula:
    def compute_partials(operands: Sequence[Scalar]) -> list[Scalar | None]:
        if constant_operand is not None:
            operands = [*operands[:-1], constant_operand]
        if isinstance(op, Reduction):
            partials = zip(op.partials(operands), needs_gradient, strict=True)
            return [partial if is_needed else None for partial, is_needed in partials]
        rules = zip(op.partials, needs_gradient, strict=True)
        return [apply_rule(rule, operands) if is_needed else None for rule, is_needed in rules]

    return _extract_formula(_trace_rule(compute_partials, len(needs_gradient)))


_get_cached_value_formula = functools.lru_cache(FORMULA_CACHE_SIZE)(_build_value_formula)
_get_cached_derivative_formula = functools.lru_cache(FORMULA_CACHE_SIZE)(_build_derivative_formula)


def _extract_formula(trace: RuleTrace) -> Formula:
    """Return the instructions that the outputs of `trace` depend on, renumbered as slots."""
    tape, inputs, outputs = trace
    roots = [index for index in outputs if index is not None]
    producers = tape.find_dependencies(roots)
    constants = sorted(tape.constants.keys() & {*tape.iter_operands(producers), *roots})
    slots = {index: slot for slot, index in enumerate([*inputs, *constants, *producers])}
    return Formula(
        constants=[tape.constants[index] for index in constants],
        steps=[(tape.ops[index], [slots[arg] for arg in tape.args[index]]) for index in producers],
        result_slots=[None if index is None else slots[index] for index in outputs],
    )
