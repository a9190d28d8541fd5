"""A model's loss on a dataset, and its derivatives, as functions of an array of weights.

Each quantity is defined for one row, with the engine's scalar operators. A `RowFunction` compiles
it and sums it over the rows.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from autograd_core import Scalar, Value
from autograd_core.compiler import DeriveFunction, Dispatcher, FallbackWarner

from ..data import (
    Array,
    Dataset,
    as_list,
    normalize_sample_weight,
)
from ..diagnostics.dry_run import start_dry_run
from ..losses import Loss, compute_row_loss, sse
from ..models.module import Module, get_trainable_parameters
from ..penalties import Penalty
from .inference import compute_first_outputs
from .rows import RowCallable, RowFunction, SourceFunction, get_weights

MAX_JACOBIAN_ENTRIES = 2**22  # in memory at one time
DIAGONAL_TEST_TOLERANCE = 1e-12

# A RowFunction bound to its input buffers. The next call overwrites the arrays that it returns.
BoundRowFunction = Callable[[], list[Array]]


class DispatcherPool:
    """The dispatchers for one API call. Together they issue at most one fallback warning."""

    def __init__(self, compile: bool = True) -> None:
        self.compile = compile
        self.warn = FallbackWarner()
        self._shared_dispatchers: dict[str, Dispatcher] = {}

    def get_dispatcher(self, function: RowCallable, key: str | None = None) -> Dispatcher | None:
        """Return a dispatcher for `function`, or None if compilation is disabled.

        Functions with the same `key` must be equivalent, and share one dispatcher and its traces.
        """
        if not self.compile:
            return None
        dispatcher = Dispatcher(function, strict=False, warn=self.warn)
        return self._shared_dispatchers.setdefault(key, dispatcher) if key else dispatcher


class Objective:
    """The `loss` of `model` on `data`, plus `penalty`, as a function of the values of `params`.

    The loss is the mean over the rows, or for `sse` the sum, weighted by any sample weights.
    `expected_evaluations` estimates how many passes over the data will follow, which determines
    whether the cost of compilation is amortized.
    """

    def __init__(
        self,
        model: Module,
        params: list[Value],
        data: Dataset,
        loss: Loss,
        penalty: Penalty | None,
        dispatchers: DispatcherPool,
        expected_evaluations: int,
    ) -> None:
        if data.sample_weight is not None and loss is not sse:
            data = data._replace(sample_weight=normalize_sample_weight(data.sample_weight))
        self.model = model
        self.params = params
        self.data = data
        self.loss = loss
        self.penalty = penalty
        self.dispatchers = dispatchers
        self.expected_evaluations = expected_evaluations
        self.row_count = len(data.X)
        self.loss_scale = 1.0 if loss is sse else 1 / self.row_count
        # The penalty covers the model's parameters, even if an optimizer trains other `params`.
        self.penalized_params = penalized_params = (
            get_trainable_parameters(model) if penalty else []
        )

        # The input buffers of the bound row functions.
        self._weights = get_weights(params)
        self._tangent = np.zeros(len(params))

        # A trace is invalidated when any state that its function captures changes, so these
        # closures must not capture `self`.
        self._row_loss: RowCallable = lambda *row: _compute_weighted_loss(model, loss, *row)
        self._row_outputs: RowCallable = lambda x: as_list(model(x))
        self._penalty_term: RowCallable = lambda: [
            penalty(list(penalized_params)) if penalty else 0.0
        ]
        self._sources: dict[str, SourceFunction] = {}
        self._loss_gradient_function: RowFunction | None = None

    def refresh(self) -> bool:
        """Retrace if the model, loss or penalty has changed, and return whether any may have."""
        # A list, because any() would stop refreshing at the first change.
        changes = [source.refresh() for source in self._sources.values()]
        return any(changes)

    def isolate_side_effects(self) -> AbstractContextManager[object]:
        """Return a context in which evaluating the objective leaves the model's state unchanged."""
        if self.get_loss_gradient_function().source.trace:  # compiled code has no side effects
            return nullcontext()
        return start_dry_run(self.model, loss=self.loss, penalty=self.penalty)

    # Values and first derivatives

    def compute_loss(self, weights: Array) -> float:
        """Return the loss at `weights`, without the penalty."""
        self._weights[:] = weights
        (loss_sum,) = self._bound_loss()
        return float(loss_sum[0]) * self.loss_scale

    def value_and_grad(self, weights: Array) -> tuple[float, Array]:
        """Return the loss plus the penalty at `weights`, and its gradient."""
        self._weights[:] = weights
        loss_sum, gradient_sum = self._bound_loss_gradient()
        value = float(loss_sum[0]) * self.loss_scale
        gradient = gradient_sum * self.loss_scale
        if self.penalty:
            penalty_value, penalty_gradient = self._bound_penalty_gradient()
            return value + float(penalty_value[0]), gradient + penalty_gradient
        return value, gradient

    def sum_row_losses(self, weights: Array, data: Dataset) -> tuple[float, Array]:
        """Return the sum of the losses of the rows of `data` at `weights`, and its gradient."""
        loss_sum, gradient_sum = self.get_loss_gradient_function()(weights, *data.tables)
        return loss_sum[0], gradient_sum

    # Second derivatives

    def compute_hessian(self, weights: Array) -> Array:
        """Return the Hessian of the loss plus the penalty at `weights`."""
        self._weights[:] = weights
        loss_hessian = self._assemble_hessian(self._bound_loss_hvp)
        return loss_hessian * self.loss_scale + self._compute_penalty_hessian()

    def compute_gauss_newton(
        self, weights: Array, indices: Array | slice = slice(None), diagonal: bool = False
    ) -> Array:
        """Return the Gauss-Newton matrix of a squared error, plus the penalty's Hessian.

        It is the Hessian of the model linearized at `weights`, restricted to the weights at
        `indices`. If `diagonal` is set, return only its diagonal.
        """
        self._weights[:] = weights
        factor = 1.0 if self.loss is sse else 2 / (self.row_count * self.output_count)
        columns = np.arange(len(self.params))[indices]
        blocks = (J.take(columns, axis=1) for J in self._iter_jacobian_blocks())
        gram_matrix = sum((J * J).sum(axis=0) if diagonal else J.T @ J for J in blocks)
        return np.asarray(factor * gram_matrix + self._compute_penalty_hessian(indices, diagonal))

    def _iter_jacobian_blocks(self) -> Iterator[Array]:
        """Yield row blocks of the Jacobian of the outputs with respect to the weights.

        Each row is scaled by the square root of its sample weight.
        """
        block_size = max(MAX_JACOBIAN_ENTRIES // (len(self.params) * self.output_count), 1)
        for start in range(0, self.row_count, block_size):
            rows = slice(start, start + block_size)
            (J,) = self._jacobian_function(self._weights, self.data.X[rows])
            if self.data.sample_weight is not None:
                J = J * np.sqrt(self.data.sample_weight[rows])
            yield J.reshape(-1, len(self.params))

    def _compute_penalty_hessian(
        self, indices: Array | slice = slice(None), diagonal: bool = False
    ) -> Array | float:
        """Return the penalty's Hessian for the weights at `indices`, or only its `diagonal`."""
        if not self.penalty:
            return 0.0
        # Most penalties have a diagonal Hessian H. Then H·1 is the diagonal, and H·v = (H·1) * v
        # for any v, so two products can replace one product for each weight.
        row_sums = self._compute_hvp(self._bound_penalty_hvp, 1.0)
        test_vector = np.sqrt(np.arange(2.0, len(self.params) + 2))  # distinct components
        test_product = self._compute_hvp(self._bound_penalty_hvp, test_vector)
        if np.allclose(test_product, row_sums * test_vector, rtol=DIAGONAL_TEST_TOLERANCE, atol=0):
            return row_sums[indices] if diagonal else np.diag(row_sums[indices])
        hessian = self._assemble_hessian(self._bound_penalty_hvp)[indices][:, indices]
        return np.diag(hessian) if diagonal else hessian

    def _compute_hvp(self, bound_hvp: BoundRowFunction, tangent: Array | float) -> Array:
        """Return the Hessian-vector product (HVP) that `bound_hvp` computes for `tangent`."""
        self._tangent[:] = tangent
        return bound_hvp()[0].copy()

    def _assemble_hessian(self, bound_hvp: BoundRowFunction) -> Array:
        """Return the Hessian, assembled by applying `bound_hvp` to each basis vector."""
        basis = np.eye(len(self.params))
        return np.array([self._compute_hvp(bound_hvp, vector) for vector in basis])

    # Row functions. Each is created on first use, since most runs need only one or two.

    def get_loss_gradient_function(self, **kernel_options: Any) -> RowFunction:
        """Return the function that sums [loss] and its gradient over any rows.

        It is cached, so only the first caller's `kernel_options` take effect.
        """
        if self._loss_gradient_function is None:
            self._loss_gradient_function = self._create_loss_function(
                _derive_gradient, **kernel_options
            )
        return self._loss_gradient_function

    def create_penalty_gradient_function(self, step_count: int) -> RowFunction:
        """Return a function for [penalty] and its gradient, to be called `step_count` times."""
        return RowFunction(self._get_penalty_source(step_count), _derive_gradient, self.params)

    def _create_loss_function(
        self, derive: DeriveFunction, *extra_input_sizes: int, **kernel_options: Any
    ) -> RowFunction:
        """Return a function that applies `derive` to each row's loss, and sums the results.

        `extra_input_sizes` and `kernel_options` are passed to `RowFunction`.
        """
        source = self._get_source(
            "loss", self._row_loss, self.expected_evaluations, *self.data.tables
        )
        kernel_options = {"summed": True, "rows": self.row_count, **kernel_options}
        return RowFunction(source, derive, self.params, extra_input_sizes, **kernel_options)

    def _get_penalty_source(self, step_count: int) -> SourceFunction:
        return self._get_source("penalty", self._penalty_term, step_count)

    def _get_source(
        self, key: str, function: RowCallable, evaluation_count: int, *tables: Array
    ) -> SourceFunction:
        """Return the cached source for `key`, which traces `function` on the rows of `tables`.

        `evaluation_count` is the expected number of passes over the data.
        """
        if key not in self._sources:
            # The penalty has no tables. It captures this objective's parameter list, so its
            # dispatcher cannot be shared.
            dispatcher = self.dispatchers.get_dispatcher(function, key if tables else None)
            # The penalty uses the loss's row estimate: both run in one loop, so the penalty must
            # be compiled whenever the loss is.
            expected_rows = evaluation_count * self.row_count
            self._sources[key] = SourceFunction(function, dispatcher, expected_rows, tables=tables)
        return self._sources[key]

    @cached_property
    def output_count(self) -> int:
        """The number of outputs of the model."""
        return len(compute_first_outputs(self.model, self.data.X))

    @cached_property
    def _bound_loss(self) -> BoundRowFunction:
        return self._create_loss_function(_derive_value).bind(self._weights, *self.data.tables)

    @cached_property
    def _bound_loss_gradient(self) -> BoundRowFunction:
        return self.get_loss_gradient_function().bind(self._weights, *self.data.tables)

    @cached_property
    def _bound_penalty_gradient(self) -> BoundRowFunction:
        return self.create_penalty_gradient_function(self.expected_evaluations).bind(self._weights)

    @cached_property
    def _bound_loss_hvp(self) -> BoundRowFunction:
        function = self._create_loss_function(_derive_hvp, len(self.params))
        return function.bind(self._weights, self._tangent, *self.data.tables)

    @cached_property
    def _bound_penalty_hvp(self) -> BoundRowFunction:
        source = self._get_penalty_source(self.expected_evaluations)
        function = RowFunction(source, _derive_hvp, self.params, [len(self.params)])
        return function.bind(self._weights, self._tangent)

    @cached_property
    def _jacobian_function(self) -> RowFunction:
        source = self._get_source(
            "outputs", self._row_outputs, self.expected_evaluations, self.data.X
        )
        return RowFunction(source, _derive_jacobian, self.params, rows=self.row_count)


def _compute_weighted_loss(
    model: Module, loss: Loss, x: Array, target: Array, sample_weight: Array | None = None
) -> list[Scalar]:
    """Return [`loss` of `model(x)` and `target`], multiplied by `sample_weight` unless None."""
    row_loss = compute_row_loss(loss, model(x), target)
    return [row_loss if sample_weight is None else sample_weight.item() * row_loss]


# Each function below maps one row's `outputs` to the groups of results of a RowFunction. A `Node`
# is a `Value` in eager mode and an instruction under tracing, and `engine` provides `gradients`
# and `dot` for that type.


def _derive_value[Node](engine: Any, outputs: list[Node], params: list[Node]) -> list[list[Node]]:
    """Return `outputs` as the only group of results, without derivatives."""
    return [outputs]


def _derive_gradient[Node](
    engine: Any, outputs: list[Node], params: list[Node]
) -> list[list[Node]]:
    """Return `outputs`, which has one element, and its gradient with respect to `params`."""
    return [outputs, engine.gradients(outputs[0], params)]


def _derive_hvp[Node](
    engine: Any, outputs: list[Node], params: list[Node], tangent: list[Node]
) -> list[list[Node]]:
    """Return the Hessian of `outputs[0]` with respect to `params`, multiplied by `tangent`.

    The product is computed as the gradient of the directional derivative.
    """
    gradient = engine.gradients(outputs[0], params, create_graph=True)
    return [engine.gradients(engine.dot(gradient, tangent), params)]


def _derive_jacobian[Node](
    engine: Any, outputs: list[Node], params: list[Node]
) -> list[list[Node]]:
    """Return the Jacobian of `outputs` with respect to `params`, flattened in row-major order."""
    return [[partial for output in outputs for partial in engine.gradients(output, params)]]
