"""Tracing: running a function on tracers, and recording its operations on a tape.

tracers.py has the nodes that replace numeric arguments. patches.py makes the engine report each
operation to the `TraceContext` of context.py, which writes it with tape_writer.py.
"""

from ..ir.formulas import register_rule_tracer
from .rules import trace_rule

# The IR needs traces of the engine's rules, but is a lower layer and cannot import this package.
register_rule_tracer(trace_rule)
