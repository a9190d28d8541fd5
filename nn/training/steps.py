"""Optimizer steps, run as one loop in machine code where possible.

A step calls up to three row functions: the loss and its gradient on a batch, the penalty, and the
optimizer's update rule. The update rule treats each weight as a row, so it is traced only once.
"""

import copy
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd_core import Scalar, Value, dot, gradients
from autograd_core.compiler import Batches, Kernel, prepare_loop

from ..data import Array
from ..optim.optimizers import Optimizer
from ..penalties import Penalty, is_builtin_penalty
from .inference import NO_WEIGHTS
from .objective import Objective
from .rows import RowCallable, RowFunction, SourceFunction, get_weights, set_weights
from .trainer import ChunkSizer, DivergenceError

# A schedule is an array with one row for each step, and these columns. The two factors multiply
# the gradients of the batch's summed loss and of the penalty.
LR_COLUMN, STEP_COLUMN, LOSS_FACTOR_COLUMN, PENALTY_FACTOR_COLUMN = range(4)
SCHEDULE_WIDTH = 4

# The attributes of an optimizer that are not hyperparameters.
OPTIMIZER_STATE_ATTRIBUTES = ("params", "state", "steps", "_moves")


class _CompiledLoop(NamedTuple):
    """A fixed number of steps in machine code, with the buffers that they read and write."""

    cache_key: object
    run: Callable[[], None]
    schedule: Array
    row_order: Array
    losses: Array
    guard_failures: list[Array]  # for each term, the count of rows that no traced path covers


class StepRunner:
    """An executor of steps of `optimizer` on batches of up to `batch_size` rows.

    It updates `state`, an array whose first row is the weights and whose other rows are the
    optimizer's state. Only `store_state` copies `state` to the model and the optimizer.
    """

    def __init__(
        self, objective: Objective, optimizer: Optimizer, batch_size: int, expected_steps: int
    ) -> None:
        self.objective = objective
        self.optimizer = optimizer
        params, row_count = objective.params, objective.row_count
        self._optimizer_indices = _find_optimizer_indices(optimizer, params)
        self.state = np.zeros((1 + optimizer.memory, len(params)))
        self.weights = self.state[0]
        self.load_state()
        # At least the estimate for the loss, so that the entire step is compiled if the loss is.
        expected_rows = expected_steps * max(len(params), row_count)

        # The terms of the objective: the loss, and then the penalty if there is one.
        self._terms = [
            objective.get_loss_gradient_function(
                rows=min(batch_size, row_count), batched=batch_size < row_count
            )
        ]
        # A built-in penalty is a sum of one function of each weight. It is traced for a single
        # weight, and the update rule computes its derivative.
        elementwise_penalty = None
        gradient_count = 1
        self._penalty_inputs: list[Array] = [self.weights]
        if is_builtin_penalty(objective.penalty) and objective.penalized_params == params:
            elementwise_penalty = objective.penalty
        if elementwise_penalty:
            self._penalty_inputs = [NO_WEIGHTS, self.weights[:, None]]
            self._terms.append(self._create_penalty_sum(elementwise_penalty, expected_rows))
        elif objective.penalty:
            self._terms.append(objective.create_penalty_gradient_function(expected_steps))
            gradient_count = 2
        self._gradients = np.zeros((gradient_count, len(params)))
        self._update_tables = [vector[:, None] for vector in (*self._gradients, *self.state)]

        # The state changes at every step, which would invalidate the trace. So a copy of the
        # optimizer that has only the hyperparameters is traced.
        self._traced_optimizer = copy.copy(optimizer)
        for name in OPTIMIZER_STATE_ATTRIBUTES:
            vars(self._traced_optimizer).pop(name, None)
        self._update_function = self._create_update_function(elementwise_penalty, expected_rows)

        self._chunk_sizer = ChunkSizer()
        self._compiled_loop: _CompiledLoop | None = None

    def _create_penalty_sum(self, penalty: Penalty, expected_rows: int) -> RowFunction:
        """Return a function that evaluates `penalty` on each weight, and sums the results.

        `expected_rows` estimates the number of evaluations, for the decision to compile.
        """

        def compute_penalty(weight: Array) -> list[Scalar]:
            return [penalty(weight.tolist())]

        dispatcher = self.objective.dispatchers.get_dispatcher(compute_penalty)
        source = SourceFunction(
            compute_penalty, dispatcher, expected_rows, tables=[self.weights[:, None]]
        )
        return RowFunction(source, summed=True)

    def _create_update_function(
        self, elementwise_penalty: Penalty | None, expected_rows: int
    ) -> RowFunction:
        """Return a function that computes the new `state`, by the update rule for each weight.

        The rule adds the derivative of `elementwise_penalty`, if any. `expected_rows` estimates the
        number of evaluations, for the decision to compile.
        """
        gradient_count = len(self._gradients)
        eager_rule = _make_update_rule(self.optimizer, gradient_count, elementwise_penalty)
        traced_rule = _make_update_rule(self._traced_optimizer, gradient_count, elementwise_penalty)
        dispatcher = self.objective.dispatchers.get_dispatcher(traced_rule)
        example_schedule_row = np.ones(SCHEDULE_WIDTH)
        source = SourceFunction(
            eager_rule, dispatcher, expected_rows, [example_schedule_row], self._update_tables
        )
        # Each output is a separate array, so that the kernel can write it to its row of `state`.
        return RowFunction(
            source,
            lambda engine, outputs, params: [[output] for output in outputs],
            rows=len(self.weights),
        )

    def load_state(self) -> None:
        """Read `state` from the model and the optimizer."""
        self.weights[:] = get_weights(self.objective.params)
        self.state[1:] = self.optimizer.state[self._optimizer_indices].T

    def store_state(self) -> None:
        """Write `state` to the model and the optimizer."""
        set_weights(self.objective.params, self.weights)
        self.optimizer.state[self._optimizer_indices] = self.state[1:].T

    def refresh_hyperparameters(self) -> None:
        """Retrace the update rule if the optimizer's hyperparameters have changed."""
        for name, value in vars(self.optimizer).items():
            if name not in OPTIMIZER_STATE_ATTRIBUTES:
                vars(self._traced_optimizer)[name] = value
        self._update_function.source.refresh()

    def is_objective_traced(self) -> bool:
        """Return whether the loss and the penalty are traced, and so have no side effects."""
        return all(term.source.trace for term in self._terms)

    def run_steps(self, schedule: Array, losses: Array, batches: Batches | None) -> None:
        """Take one step for each row of `schedule`, on `batches`, or on all rows if that is None.

        Write each step's summed loss to `losses[0]` and its penalty to `losses[1]`. Raise
        DivergenceError, leaving the last finite state, if a loss or a weight is not finite.
        """
        start = 0
        while start < len(schedule):
            start_time = time.perf_counter()
            end = min(start + self._chunk_sizer.chunk_size, len(schedule))
            chunk_batches = batches and Batches(batches.order, batches.bounds[start : end + 1])
            chunk = schedule[start:end], losses[:, start:end], chunk_batches
            if not self._try_compiled_loop(*chunk):
                self._run_python_loop(*chunk)
            self._chunk_sizer.record_chunk(end - start, start_time)
            start = end

    def _try_compiled_loop(self, schedule: Array, losses: Array, batches: Batches | None) -> bool:
        """Run `schedule` on `batches` in one compiled call, and return whether it succeeded.

        On success, write each step's loss and penalty to `losses`. If a result is not finite, or a
        row takes a path that has not been traced, roll back all the steps.
        """
        functions = (*self._terms, self._update_function)
        kernels = [kernel for function in functions if (kernel := function.kernel)]
        if len(kernels) < len(functions):
            return False
        # A kernel's last output counts guard failures. The update rule's would be overwritten at
        # every step, so a rule that branches cannot run in the loop.
        update_has_guards = bool(kernels[-1].graph.outputs[-1])
        if update_has_guards:
            return False

        if batches:
            start, end = batches.bounds[[0, -1]]
            batches = Batches(batches.order[start:end], batches.bounds - start)
        cache_key = kernels, len(schedule), batches and batches.bounds.tobytes()
        loop = self._compiled_loop
        if loop is None or loop.cache_key != cache_key:
            loop = self._build_loop(cache_key, kernels, len(schedule), batches)
            self._compiled_loop = loop

        initial_state = self.state.copy()
        loop.schedule[:] = schedule
        if batches:
            loop.row_order[:] = batches.order
        loop.run()
        is_finite = np.isfinite(self.weights).all() and np.isfinite(loop.losses).all()
        if not is_finite or any(counts.any() for counts in loop.guard_failures if counts.size):
            self.state[:] = initial_state
            return False
        losses[:] = loop.losses
        self.optimizer.steps += len(schedule)
        return True

    def _build_loop(
        self, cache_key: object, kernels: list[Kernel], step_count: int, batches: Batches | None
    ) -> _CompiledLoop:
        """Return a compiled loop of `step_count` steps on `batches`, identified by `cache_key`.

        `kernels` contains the kernel of each term, followed by the kernel of the update rule.
        """
        *term_kernels, update_kernel = kernels
        schedule = np.zeros((step_count, SCHEDULE_WIDTH))
        losses = np.zeros((2, step_count, 1))
        guard_failures = [
            np.zeros((step_count, len(kernel.graph.outputs[-1]))) for kernel in term_kernels
        ]
        row_order = np.zeros(0)
        if batches:
            row_order = batches.order.astype(np.int64)  # a copy, which the loop owns
            batches = Batches(row_order, batches.bounds)

        # Each kernel takes its input buffers, followed by its output buffers.
        loss_inputs = [self.weights, *self.objective.data.tables]
        loss_outputs = [losses[0], self._gradients[0], guard_failures[0]]
        body = [term_kernels[0].calls(step_count, loss_inputs + loss_outputs, batches)]
        if len(term_kernels) > 1:
            penalty_outputs = [losses[1], *self._gradients[1:], guard_failures[1]]
            body.append(term_kernels[1].calls(step_count, self._penalty_inputs + penalty_outputs))
        update_inputs = [NO_WEIGHTS, schedule, *self._update_tables]
        state_tables = self._update_tables[len(self._gradients) :]  # updated in place
        no_guard_failures = np.zeros((len(self.weights), 0))
        update_outputs = [*state_tables, no_guard_failures]
        body.append(update_kernel.calls(step_count, update_inputs + update_outputs))

        run = prepare_loop(*body)
        return _CompiledLoop(cache_key, run, schedule, row_order, losses[:, :, 0], guard_failures)

    def _run_python_loop(self, schedule: Array, losses: Array, batches: Batches | None) -> None:
        """Run `schedule` on `batches` one step at a time, and write the results to `losses`.

        New paths are traced as they occur. Raise DivergenceError if a loss or a weight is not
        finite.
        """
        initial_kernels = [term.kernel for term in self._terms]
        loss_function, *penalty_functions = self._terms
        for step, schedule_row in enumerate(schedule):
            batch = self.objective.data
            if batches:
                start, end = batches.bounds[step : step + 2]
                batch = batch.select_rows(batches.order[start:end])
            (losses[0, step],), self._gradients[0] = loss_function(self.weights, *batch.tables)
            losses[1, step] = 0.0
            for penalty_function in penalty_functions:
                (losses[1, step],), *penalty_gradient = penalty_function(*self._penalty_inputs)
                if penalty_gradient:  # an elementwise penalty returns none
                    self._gradients[1:] = penalty_gradient

            new_tables = self._update_function(NO_WEIGHTS, schedule_row, *self._update_tables)
            new_state = np.array(new_tables)[:, :, 0]
            if not (np.isfinite(losses[:, step]).all() and np.isfinite(new_state[0]).all()):
                raise DivergenceError(
                    f"training diverged at step {self.optimizer.steps}: the loss or its gradient "
                    "is not finite (inf or nan)"
                )
            self.state[:] = new_state
            self.optimizer.steps += 1

        # If the compiled loop failed although these steps succeeded with no new path, then a
        # branch that was not taken produced nan. The masked kernels avoid that.
        if all(initial_kernels) and initial_kernels == [term.kernel for term in self._terms]:
            for term in self._terms:
                term.uses_masked_kernel = True


def _find_optimizer_indices(optimizer: Optimizer, params: list[Value]) -> slice | list[int]:
    """Return the indices of `params` in `optimizer.params`."""
    if params == optimizer.params:
        return slice(None)
    indices = {param: index for index, param in enumerate(optimizer.params)}
    return [indices[param] for param in params]


def _make_update_rule(
    optimizer: Optimizer, gradient_count: int, penalty: Penalty | None
) -> RowCallable:
    """Return scalar code for one step of `optimizer` on one weight.

    The rule's arguments are a row of the schedule, and then one-element arrays: `gradient_count`
    gradients, the weight, and its optimizer state. The rule returns the new weight and state.
    `penalty` is an elementwise penalty whose derivative is added to the gradient.
    """

    def update_weight(schedule_row: Array, *cells: Array) -> list[Scalar]:
        lr, step, *factors = schedule_row.tolist()
        values = [cell.item() for cell in cells]
        term_gradients = values[:gradient_count]
        weight, *state = values[gradient_count:]
        if penalty:
            leaf = Value(weight)
            term_gradients += gradients(penalty([leaf]), [leaf])
        gradient = dot(factors[: len(term_gradients)], term_gradients)
        new_weight, new_state = optimizer.update(weight, gradient, state, lr, step)
        return [new_weight, *new_state]

    return update_weight
