"""Tracing of the primitives' rules, from which the IR builds its formulas."""

from ..ir.formulas import RuleFunction, RuleTrace
from ..ir.tape import Tape
from .context import TraceContext
from .patches import run_traced
from .tracers import Tracer


def trace_rule(rule: RuleFunction, operand_count: int) -> RuleTrace:
    """Return the trace of `rule` on a new tape, with `operand_count` tracers as its operands."""
    # Built-in rules select with `where` and never branch, so any example value gives one trace.
    operands = [Tracer(1.0) for _ in range(operand_count)]
    tape = Tape()
    context = TraceContext(tape)
    context.uses_numpy = False

    def record_results() -> list[int | None]:
        results = rule(operands)
        return [None if result is None else context.get_instruction(result) for result in results]

    outputs = run_traced(record_results, context)
    return RuleTrace(tape, tape.add_leaves(operands), outputs)
