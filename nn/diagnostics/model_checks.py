"""Checks that reject a model, loss or penalty that would silently train incorrectly.

Call each check inside a dry run of the model. Most of them need only the first row of the data.
"""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from autograd_core import Scalar, Value
from autograd_core.compiler import CapturedState
from autograd_core.operation import get_data
from autograd_core.value import creation_counter, topological_order

from ..data import Array, Dataset, Outputs, as_outputs
from ..intervals import compute_bounds
from ..losses import Loss, bce, compute_row_loss, cross_entropy, hinge, make_logits_error
from ..models.module import Module, get_all_leaves, get_frozen_values
from ..penalties import Penalty, is_builtin_penalty
from .dry_run import DryRun, call_model_on_row, diagnose_float_index

MAX_SAMPLED_ROWS = 100  # for a check that is inconclusive on the first row

NEGATIVE, POSITIVE = -1, 1


def check_outputs(dry_run: DryRun, X: Array, first_outputs: Array, loss: Loss) -> None:
    """Raise ValueError if `loss` cannot train the outputs of `dry_run.model` on `X`.

    The outputs must have a gradient, and for a loss on logits they must be able to take either
    sign. `first_outputs` are the outputs for `X[0]`.
    """
    if all(getattr(y, "op", "") == "step" for y in first_outputs.flat):
        raise ValueError(
            "fit: the model's output activation is 'step', whose derivative is 0, so no gradient "
            "reaches the weights: train with 'sigmoid'"
        )
    if loss not in (bce, hinge, cross_entropy):
        return
    # Log-probabilities are never positive, but they are valid logits for cross_entropy.
    required_signs = [NEGATIVE] if loss is cross_entropy else [NEGATIVE, POSITIVE]
    for sign in required_signs:
        if _can_have_sign(dry_run, X, 0, first_outputs, sign):
            continue
        for row in _sample_rows(X):
            outputs = as_outputs(call_model_on_row(dry_run.model, X, row))
            if _can_have_sign(dry_run, X, row, outputs, sign):
                break
        else:
            sign_name = "positive" if sign == POSITIVE else "negative"
            raise make_logits_error(loss.__name__, f"cannot be {sign_name}")


def _can_have_sign(dry_run: DryRun, X: Array, row: int, outputs: Array, sign: int) -> bool:
    """Return whether any of the `outputs` for `X[row]` has `sign` for some choice of weights."""
    if any(sign * get_data(y) > 0 for y in outputs.flat):
        return True
    for y in outputs.flat:
        lower_bound, upper_bound = compute_bounds(y, dry_run.start_index)
        bound = upper_bound if sign == POSITIVE else lower_bound
        if sign * bound > 0:
            return not _is_clamped_at_zero(dry_run.model, X, row, y, sign)
    return False


def _is_clamped_at_zero(model: Module, X: Array, row: int, output: Value, sign: int) -> bool:
    """Return whether a branch prevents `output`, a result for `X[row]`, from taking `sign`.

    Python's `max` and `if` add no node to the graph, so interval bounds cannot detect them. The
    test shifts the bias of `output`, if any, by 2·|output| + 1, and calls `model` again.
    """
    # The bias is the leaf at the end of the path along which each local derivative is 1.
    node: Any = output
    while node.op in ("dot", "+", "where"):
        addends = [operand for operand, local_grad in node.edges() if local_grad == 1]
        if not addends:
            return node.op == "where"  # it selected a constant
        node = addends[-1]
    if node.op:
        return False

    bias, original_bias = node, node.data
    try:
        bias.data += sign * (2 * abs(output.data) + 1)
        shifted_outputs = [get_data(y) for y in as_outputs(call_model_on_row(model, X, row)).flat]
    finally:
        bias.data = original_bias
    return 0 in shifted_outputs and not any(sign * y > 0 for y in shifted_outputs)


def check_loss_gradient(model: Module, data: Dataset, loss: Loss, first_output: Outputs) -> None:
    """Raise ValueError if `loss` is detached from the graph on every row of `data`.

    `first_output` is the model's output for the first row. A loss can be constant on some rows,
    so the check continues until it finds a `Value`.
    """
    total_loss: Scalar = 0.0
    for row, target in enumerate(data.y):
        output = call_model_on_row(model, data.X, row) if row else first_output
        compute_loss = partial(compute_row_loss, loss, output)
        try:
            total_loss += compute_loss(target.copy())
        except (IndexError, TypeError) as error:
            diagnose_float_index("loss", compute_loss, target, error)
            raise
        if isinstance(total_loss, Value):
            break
    _require_gradient("loss", total_loss)


def check_penalty_gradient(penalty: Penalty | None, params: list[Value]) -> None:
    """Raise ValueError if a user-defined `penalty` of `params` is detached from the graph."""
    if penalty and not is_builtin_penalty(penalty):
        _require_gradient("penalty", penalty(list(params)))


def _require_gradient(name: str, result: object) -> None:
    """Raise ValueError unless `result`, returned by the argument `name`, is a `Value` or 0."""
    is_zero = isinstance(result, Real) and result == 0
    if not (isinstance(result, Value) or is_zero):
        raise ValueError(
            f"fit: the {name} returned {result!r:.60}, which is not a Value and so has no "
            "gradient: compute it from the Values themselves, not from their .data"
        )


def check_unregistered_values(
    dry_run: DryRun, data: Dataset, loss: Loss, penalty: Penalty | None, params: list[Value]
) -> None:
    """Raise ValueError if `loss` on `data`, or `penalty`, depends on an unregistered `Value`.

    An unregistered `Value` exists before `dry_run.model` is called, and is neither in `params`, nor
    frozen, nor part of a separate model, so it would silently remain untrained.
    """
    model = dry_run.model
    unregistered_names = _find_unregistered_values(dry_run, params)
    if not unregistered_names:
        return

    # A stateful model holds Values from its previous call. One call replaces them.
    call_model_on_row(model, data.X, 0)
    for row in _sample_rows(data.X):
        start_index = next(creation_counter)
        terms = [compute_row_loss(loss, call_model_on_row(model, data.X, row), data.y[row].copy())]
        if penalty and row == 0:
            terms.append(penalty(list(dry_run.get_parameters())))
        for node in topological_order(term for term in terms if isinstance(term, Value)):
            if node.creation_index <= start_index:
                continue
            for operand in node.inputs:
                if operand in unregistered_names:
                    raise _make_unregistered_error(model, operand, unregistered_names[operand])


def _find_unregistered_values(dry_run: DryRun, params: list[Value]) -> dict[Value, str]:
    """Return the name of each `Value` that is reachable in `dry_run` but is not in `params`.

    Frozen values and the leaves of separate models are excluded.
    """
    captured_state = dry_run.get_captured_state()
    modules = [item for _, item in captured_state.objects if isinstance(item, Module)]
    frozen_values = [value for module in modules for value in get_frozen_values(module)]
    names = captured_state.values(but={*params, *frozen_values})
    if not names:
        return {}

    # The loss may use a separate model that is not being trained, such as a critic.
    model_object_ids = {id(item) for _, item in CapturedState([("model", dry_run.model)]).objects}
    other_model_leaves = {
        leaf
        for module in modules
        if id(module) not in model_object_ids
        for leaf in get_all_leaves(module, with_paths=False)
    }
    return {value: name for value, name in names.items() if value not in other_model_leaves}


def _make_unregistered_error(model: Module, value: Value, name: str) -> ValueError:
    """Return the error for `value`, called `name`, which is not a parameter of `model`."""
    if value.op:
        return ValueError(
            f"fit: {name} is the result of {value.op!r}, computed once outside __call__, so "
            "training cannot update it: make it a leaf, as in Value(10 * 0.1), compute it inside "
            "__call__, or use its .data"
        )
    if value in get_all_leaves(model, with_paths=False):
        fix = "to train it, add it to parameters(); to keep it constant, freeze it"
    else:
        fix = (
            "to train it, store it in an attribute of the model, directly or in a list, a dict or "
            "a Module; to keep it constant, use a float or freeze it"
        )
    return ValueError(f"fit: the loss depends on {name}, which is not in model.parameters(): {fix}")


def _sample_rows(X: Array) -> list[int]:
    """Return evenly spaced row indices of `X`, and the argmin and argmax of its columns."""
    rows_per_group = MAX_SAMPLED_ROWS // 2
    extreme_rows = np.unique([X.argmin(axis=0), X.argmax(axis=0)])[:rows_per_group]
    evenly_spaced_rows = np.linspace(0, len(X) - 1, rows_per_group, dtype=int)
    return np.union1d(extreme_rows, evenly_spaced_rows).tolist()
