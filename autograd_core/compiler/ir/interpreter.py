"""An interpreter that evaluates a tape with the primitives, on `Value`s and floats."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ...autodiff.pytree import data
from ...operation import Op, Reduction
from ...reductions import apply_reduction, dot
from ...value import Scalar
from .instructions import GATHER, INNER_PRODUCT, LINEAR_COMBINATION, SCATTER_ADD, VECTOR
from .tape import COMPARISONS, Tape


def interpret_tape(
    tape: Tape,
    outputs: Sequence[int],
    inputs: Mapping[int, Scalar],
    evaluate_row_sum: Callable[[Any, Sequence[Scalar]], list[Scalar]],
) -> list[Scalar]:
    """Return the values of the instructions `outputs` of `tape`, a result of `mask_gradients`.

    `inputs` overrides the values of leaves, by index. `evaluate_row_sum(op, operands)` returns the
    results of a sum over rows.
    """
    # The value of a VECTOR is a tuple of scalars, and that of any other instruction a scalar.
    values: dict[int, Any] = {**tape.constants, **tape.leaves, **inputs}
    for index in tape.find_dependencies(outputs):
        op = tape.ops[index]
        operands = tuple(map(values.__getitem__, tape.args[index]))
        items = tape.items.get(index)
        if not items:
            values[index] = _evaluate_single_result(op, operands)
            continue
        if op in (LINEAR_COMBINATION, GATHER, SCATTER_ADD):
            results = _evaluate_multi_result(op, operands, len(items))
        else:
            results = evaluate_row_sum(op, operands)
        values.update(zip(items, results, strict=True))
    return [values[index] for index in outputs]


def _evaluate_single_result(op: Hashable, operands: tuple[Any, ...]) -> Scalar | tuple[Scalar, ...]:
    if isinstance(op, Op):
        return op(*operands)
    if isinstance(op, Reduction):
        return apply_reduction(op, operands)
    if op is VECTOR:
        return operands
    if op is INNER_PRODUCT:
        return dot(*operands)
    if isinstance(op, str) and op in COMPARISONS:
        return float(COMPARISONS[op](*map(data, operands)))
    return data(operands[0])  # the only marker op that masking leaves is the gradient stop


def _evaluate_multi_result(
    op: Hashable, operands: tuple[Any, ...], result_count: int
) -> Sequence[Scalar]:
    if op is LINEAR_COMBINATION:
        coefficients, *vectors = operands
        return [dot(coefficients, column) for column in zip(*vectors, strict=True)]
    if op is GATHER:
        row_index, table = operands
        offset = int(row_index) * result_count
        return table[offset : offset + result_count]
    row_indices, *rows = operands
    sums: list[Scalar] = [0.0] * result_count
    for row_index, row in zip(row_indices, rows, strict=True):
        for offset, element in enumerate(row, start=int(row_index) * len(row)):
            sums[offset] += element
    return sums
