"""The body of a rerolled loop, with explicit loads and stores.

A *column* lists, for one position in the body, the graph instruction at that position in each
iteration. The loop's table has the offsets of the columns that are loaded or stored.
"""

from collections import Counter
from itertools import chain
from typing import NamedTuple

from ..microkernels.elementwise import LOAD, LOAD_BROADCAST, LOAD_CARRIED, STORE, BodyInstruction
from .loop_rerolling import RerolledLoop
from .schedule import Schedule

type Column = tuple[int, ...]


class LoopBody(NamedTuple):
    """The instructions of one iteration, and the columns that they load and store."""

    instructions: tuple[BodyInstruction, ...]
    columns: list[Column]  # the columns whose offsets are in the loop's table
    stored_results: list[int]  # the graph instructions whose results need an offset in memory


def build_loop_body(loop: RerolledLoop, schedule: Schedule) -> LoopBody:
    """Return the body of `loop`, a step of `schedule`, with explicit loads and stores.

    A result that the same iteration uses stays in a register. It is stored only if it also has a
    use elsewhere.
    """
    ops, args, varying = schedule.graph.ops, schedule.graph.args, schedule.graph.varying
    get_use_count = schedule.use_counts.__getitem__
    result_columns = [tuple(loop.instructions[i :: loop.period]) for i in range(loop.period)]
    operand_columns = [
        list(zip(*[args[i] for i in results], strict=True)) for results in result_columns
    ]
    local_use_counts = Counter(chain(*operand_columns))

    body: list[BodyInstruction] = []
    body_indices: dict[Column, int] = {}  # of the body instruction that gives each column
    table_columns: list[Column] = []
    stored_columns: list[Column] = []
    for results, operands in zip(result_columns, operand_columns, strict=True):
        for column in operands:
            if column not in body_indices:
                needs_broadcast = varying[results[0]] and not varying[column[0]]
                load_op = LOAD_BROADCAST if needs_broadcast else LOAD
                body_indices[column] = len(body)
                body.append(BodyInstruction(load_op, (), len(table_columns)))
                table_columns.append(column)
        operand_indices = tuple([body_indices[column] for column in operands])
        body_indices[results] = result_index = len(body)
        body.append(BodyInstruction(str(ops[results[0]]), operand_indices))
        if max(map(get_use_count, results)) > local_use_counts[results]:
            body.append(BodyInstruction(STORE, (result_index,), len(table_columns)))
            table_columns.append(results)
            stored_columns.append(results)
    stored_results = list(chain(*zip(*stored_columns, strict=True)))  # in order of execution
    return LoopBody(tuple(body), table_columns, stored_results)


def promote_carried_loads(body: LoopBody) -> tuple[BodyInstruction, ...]:
    """Return the instructions of `body`, with LOAD_CARRIED for each load of a loop-carried value.

    A value is loop-carried if the previous iteration stored it, as for the state of a simulation.
    """
    columns = body.columns
    stores = [instruction for instruction in body.instructions if instruction.op == STORE]
    # A load is carried if its column equals a stored column shifted by one iteration.
    store_operands = {columns[store.column][:-1]: store.operand_indices for store in stores}
    first_iteration_results = {columns[store.column][0] for store in stores}

    instructions = list(body.instructions)
    for index, instruction in enumerate(instructions):
        if instruction.op == LOAD:
            column = columns[instruction.column]
            operand_indices = store_operands.get(column[1:])
            # The first iteration's value is loaded before the loop, so it must exist by then.
            if operand_indices and column[0] not in first_iteration_results:
                carried_load = BodyInstruction(LOAD_CARRIED, operand_indices, instruction.column)
                instructions[index] = carried_load
    return tuple(instructions)
