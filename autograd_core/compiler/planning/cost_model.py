"""An estimate of a kernel's running time, which decides whether its rows are split into shards.

The unit of cost is one multiply-add of a matrix multiplication.
"""

from ..ir.graph import Graph
from ..ir.instructions import GATHER, INNER_PRODUCT, LINEAR_COMBINATION, SCATTER_ADD
from .schedule import SUM_OVER_ROWS, Schedule

MIN_COST_TO_SHARD = 250_000  # a call of at least this cost is split into two shards

_CHEAP_OPS = {"+", "-", "*", "neg", "abs", "square", "relu", "where", "lt", "le", "gt", "ge", "eq"}
_CHEAP_OP_COST = 2
_EXPENSIVE_OP_COST = 20  # any other scalar op, such as division or exp
_INDEXED_ELEMENT_COST = 8  # one element of a gather or a scatter-add


def estimate_row_cost(schedule: Schedule, single_row: bool) -> int:
    """Return the cost, in multiply-adds, that each row adds to a call of `schedule`.

    `single_row` indicates that the kernel processes one row at a time.
    """
    instructions = [i for step in schedule.row_steps for i in step.instructions]
    instructions += schedule.reductions
    graph = schedule.graph
    cost = sum([_estimate_instruction_cost(graph, i) for i in instructions])
    writes_each_row = not schedule.reductions and not single_row
    if writes_each_row:
        cost += sum(map(len, schedule.outputs))
    return cost


def _estimate_instruction_cost(graph: Graph, instruction: int) -> int:
    op = graph.ops[instruction]
    if op in _CHEAP_OPS:
        return _CHEAP_OP_COST
    if op is SUM_OVER_ROWS:
        return 1
    if op is GATHER:
        return _INDEXED_ELEMENT_COST * len(graph.items[instruction])
    if op is INNER_PRODUCT or op is LINEAR_COMBINATION or op is SCATTER_ADD:
        operands = graph.args[instruction]
        vector_length = len(graph.args[operands[1]])
        vector_count = 1 if op is INNER_PRODUCT else len(operands) - 1
        element_cost = _INDEXED_ELEMENT_COST if op is SCATTER_ADD else 1
        return vector_count * vector_length * element_cost
    return _EXPENSIVE_OP_COST
