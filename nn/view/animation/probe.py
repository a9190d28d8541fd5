"""Measurement of a model's gradients, outputs and activations, without side effects on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from autograd_core import Scalar, Value
from autograd_core.compiler import Snapshot

from ...data import Array, as_list
from ...diagnostics.dry_run import start_dry_run
from ...models.activation_records import ActivationRecord, record_activations
from ...models.embedding import Embedding
from ...models.module import Module, get_all_leaves, get_submodules
from ...training.inference import compute_first_outputs
from ...training.objective import DispatcherPool, Objective
from ...training.rows import RowCallable, RowFunction, SourceFunction, get_weights, set_weights
from ..topology import Unit
from .examples import compute_grid_bounds, sample_rows
from .layers import get_columns, group_parameters_by_layer

MAX_COLUMN_COUNT = 13  # a deeper network is not drawn
MAX_UNITS_PER_COLUMN = 16
MAX_OUTPUT_COUNT = 40  # a model with more outputs is not evaluated on the grid
EXPECTED_SNAPSHOT_COUNT = 50  # the call count over which compile time is amortized

# The number of grid points along each axis, by the number of inputs.
COMPILED_GRID_RESOLUTIONS = {1: 216, 2: 72}
EAGER_GRID_RESOLUTIONS = {1: 72, 2: 15}
THUMBNAIL_SLICE = slice(1, None, 3)  # downsamples each axis of the compiled grid


@dataclass
class ModelSnapshot:
    """The measurements of a model after `epoch`. An unavailable measurement is empty or None."""

    epoch: int
    gradient_rms: dict[str, float] = field(default_factory=dict)  # root mean square, by layer
    grid_outputs: Array | None = None  # indexed [output, x2, x1], or [output, x] for one input
    example_outputs: Array | None = None  # indexed [output, example]
    columns: list[list[Unit]] = field(default_factory=list)
    activations: dict[Unit, Array] = field(default_factory=dict)  # of visible units, on the grid
    weights: dict[Value, float] = field(default_factory=dict)  # of the edges between those units


class ModelProbe:
    """A producer of snapshots of the model that `objective` trains.

    The probe has its own dispatchers, so that it does not affect the trace caches of `fit`.
    """

    def __init__(self, objective: Objective, input_names: list[str]) -> None:
        self.objective = objective
        self.model = objective.model
        self.params = objective.params
        dataset = sample_rows(objective.data)
        self.X = dataset.X
        self.grid_bounds = compute_grid_bounds(objective.data.X)
        self.has_grid = False
        # An iterator cannot be rewound, so a model or a loss that holds one is never called.
        self.can_call_model = not Snapshot(("model", self.model), ("loss", objective.loss)).iterator
        if not self.can_call_model:
            return

        dispatchers = DispatcherPool(objective.dispatchers.compile)
        dispatchers.warn.has_warned = True  # `fit` itself warns if the model cannot be compiled
        with self._use_weights(get_weights(self.params)):
            columns = get_columns(self.model, self.X[0], input_names)
            self.indices_by_layer = group_parameters_by_layer(self.model, self.params, columns)
            self.unpenalized_objective = Objective(
                self.model,
                self.params,
                dataset,
                objective.loss,
                None,
                dispatchers,
                EXPECTED_SNAPSHOT_COUNT,
            )
            self.columns = columns if len(columns) <= MAX_COLUMN_COUNT else []
            self.units = [unit for column in self.columns for unit in select_visible_units(column)]
            self.has_grid = self._supports_grid()
            if self.has_grid:
                self.grid_source = self._create_grid_source(dispatchers)
                self.grid_function = RowFunction(self.grid_source)

    def take_snapshot(self, epoch: int, weights: Array) -> ModelSnapshot:
        """Return a snapshot for `epoch`, with trainable parameters temporarily set to `weights`."""
        snapshot = ModelSnapshot(epoch)
        if not self.can_call_model:
            return snapshot
        with self._use_weights(weights):
            snapshot.gradient_rms = self._compute_gradient_rms(weights)
            if self.has_grid:
                try:
                    self._record_grid(snapshot)
                except Exception:  # the model accepts the examples, but not every grid point
                    self.has_grid = False
        return snapshot

    def _compute_gradient_rms(self, weights: Array) -> dict[str, float]:
        """Return the root mean square of the loss gradient in each layer, at `weights`."""
        self.unpenalized_objective.refresh()
        _, gradient = self.unpenalized_objective.value_and_grad(weights)
        return {
            name: np.hypot.reduce(gradient[indices], initial=0) / len(indices) ** 0.5
            for name, indices in self.indices_by_layer.items()
        }

    def _supports_grid(self) -> bool:
        """Return whether the model can be evaluated on a grid.

        This requires one or two continuous inputs, and a vector of at most `MAX_OUTPUT_COUNT`
        outputs.
        """
        takes_tokens = any(isinstance(module, Embedding) for module in get_submodules(self.model))
        if takes_tokens or self.X.shape[1] not in COMPILED_GRID_RESOLUTIONS:
            return False
        outputs = compute_first_outputs(self.model, self.X)
        return outputs.ndim == 1 and len(outputs) <= MAX_OUTPUT_COUNT

    def _create_grid(self, resolution: int) -> Array:
        """Return a row of inputs for the center of each cell, with `resolution` cells per axis."""
        low, high = self.grid_bounds
        centers = low + (high - low) * (np.arange(resolution)[:, None] + 0.5) / resolution
        return np.stack(np.meshgrid(*centers.T), axis=-1).reshape(-1, len(low))

    def _create_grid_source(self, dispatchers: DispatcherPool) -> SourceFunction:
        """Return a `SourceFunction` that computes the activations and outputs for one input row.

        A dispatcher from `dispatchers` traces the function on the grid, if the model is compilable.
        """
        row_function = _make_activation_function(self.model, self.units)
        grid = self._create_grid(COMPILED_GRID_RESOLUTIONS[self.X.shape[1]])
        expected_row_count = EXPECTED_SNAPSHOT_COUNT * len(grid)
        return SourceFunction(
            row_function,
            dispatchers.get_dispatcher(row_function),
            expected_row_count,
            tables=[grid],
        )

    def _record_grid(self, snapshot: ModelSnapshot) -> None:
        """Evaluate the model on the grid and the examples, and store the results in `snapshot`."""
        self.grid_source.refresh()
        is_compiled = bool(self.grid_source.trace)
        input_count = self.X.shape[1]
        resolutions = COMPILED_GRID_RESOLUTIONS if is_compiled else EAGER_GRID_RESOLUTIONS
        grid_shape = (resolutions[input_count],) * input_count
        grid = self._create_grid(resolutions[input_count])

        # The rows of `results` are grid points and then examples; its columns are units and then
        # outputs. The parts are copied, so that a snapshot does not keep the entire array alive.
        (results,) = self.grid_function(np.empty(0), np.vstack([grid, self.X]))
        unit_count = len(self.units)
        grid_results = results[: len(grid)].T.reshape(-1, *grid_shape)
        snapshot.grid_outputs = grid_results[unit_count:].copy()
        snapshot.example_outputs = results[len(grid) :, unit_count:].T.copy()

        thumbnail_index = (THUMBNAIL_SLICE if is_compiled else slice(None),) * input_count
        snapshot.columns = self.columns
        snapshot.activations = {
            unit: grid_results[i][thumbnail_index].copy() for i, unit in enumerate(self.units)
        }
        snapshot.weights = {
            parameter: parameter.data
            for unit in self.units
            for source, parameter in unit.sources
            if parameter is not None and source in snapshot.activations
        }

    @contextmanager
    def _use_weights(self, weights: Array) -> Iterator[None]:
        """Set the trainable parameters to `weights`, and restore the model's state on exit."""
        leaves = [*get_all_leaves(self.model, with_paths=False), *self.params]
        original_weights = get_weights(leaves)
        try:
            with start_dry_run(self.model, loss=self.objective.loss):
                set_weights(self.params, weights)
                yield
        finally:
            set_weights(leaves, original_weights)


def select_visible_units(column: list[Unit]) -> list[Unit]:
    """Return the units of `column` to draw, in at most `MAX_UNITS_PER_COLUMN` rows.

    If units are omitted, the last row is reserved for the omitted count.
    """
    return column if len(column) <= MAX_UNITS_PER_COLUMN else column[: MAX_UNITS_PER_COLUMN - 1]


def _make_activation_function(model: Module, units: list[Unit]) -> RowCallable:
    """Return a function from an input row to the activations of `units` and outputs of `model`."""

    def compute_activations(x: Array) -> list[Scalar]:
        with record_activations() as records:
            outputs = as_list(model(x.copy()))
        records_by_bias_id = {id(record.b): record for record in records}
        return [_get_activation(unit, x, records_by_bias_id) for unit in units] + outputs

    return compute_activations


def _get_activation(
    unit: Unit, x: Array, records_by_bias_id: dict[int, ActivationRecord]
) -> Scalar:
    """Return the value of `unit` in the forward pass on `x`, from `records_by_bias_id`."""
    if unit.record is None:  # an input of the model
        return x.tolist()[unit.value_index]
    record = records_by_bias_id.get(id(unit.record.b))
    if record is None:  # this forward pass took a branch without the unit
        return 0.0
    return record.output if unit.value_index is None else record.inputs[unit.value_index]
