"""`fit`, which converts its arguments, checks the model in a dry run, and trains it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from numpy.typing import ArrayLike

from autograd_core import Value

from ..data import (
    ColumnNames,
    Dataset,
    as_dataset,
    as_outputs,
    check_column_names,
    convert_validation_data,
    get_column_names,
    validate_integer,
)
from ..diagnostics.dry_run import call_model_on_row, start_dry_run
from ..diagnostics.model_checks import (
    check_loss_gradient,
    check_outputs,
    check_penalty_gradient,
    check_unregistered_values,
)
from ..intervals import compute_bounds
from ..losses import Loss, check_targets, find_loss
from ..models.bookkeeping import Fitted
from ..models.columns import check_columns
from ..models.module import Module, get_fit_record
from ..optim.optimizers import LearningRate, Optimizer
from ..penalties import Penalty, check_penalty
from .history import History
from .labels import get_last_fit, get_output_modules, infer_fitted, record_checksums, record_fit
from .monitors import Observer
from .options import (
    FitOptions,
    TrainingMethod,
    create_method,
    create_shuffle_rng,
    require_parameters,
    select_trained_parameters,
)
from .run import TrainingRun

NO_COLUMN_NAMES = ColumnNames()


def fit(
    model: Module,
    X: ArrayLike,
    y: ArrayLike,
    loss: str | Loss = "mse",
    optimizer: str | Optimizer = "adam",
    lr: LearningRate | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    penalty: Penalty | None = None,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    patience: int | None = None,
    callback: Callable[[int], object] | None = None,
    seed: int | None = None,
    progress: bool = True,
    compile: bool = True,
    *,
    sample_weight: ArrayLike | None = None,
    _observer: Observer | None = None,
) -> History:
    """Train `model` in place on the rows of `X` and the targets `y`, and return the `History`.

    By default, Adam minimizes the mean squared error on all rows until it converges.
    docs/training.md describes each option.

    Raise ValueError, before any weight changes, if the data, the model or an option is invalid.
    Raise FloatingPointError if training diverges.

    >>> from nn import MLP, datasets
    >>> model, (X, y) = MLP(2, [4, 1], activation="tanh", seed=0), datasets.xor()
    >>> fit(model, X, y, optimizer="bfgs").status
    'converged'
    >>> model.classify(X)
    array([0, 1, 1, 0])
    """
    if not isinstance(model, Module):
        raise TypeError(f"fit: model must be an instance of nn.Module, got {model!r:.60}")
    options = FitOptions(
        loss=find_loss(loss),
        optimizer=optimizer,
        lr=lr,
        epochs=_validate_optional_integer(epochs, "epochs", minimum=0),
        batch_size=_validate_optional_integer(batch_size, "batch_size", minimum=1),
        penalty=penalty,
        max_stale_epochs=_validate_optional_integer(patience, "patience", minimum=0),
        callback=callback,
        seed=seed,
        progress=progress,
        compile=compile,
        observer=_observer,
    )
    if patience is not None and validation is None:
        raise ValueError(
            f"fit: patience={patience} stops training when the validation loss stops improving, "
            "so it requires validation data: pass validation=(X_validation, y_validation)"
        )
    if callback is not None and not callable(callback):
        raise ValueError(f"fit: callback must be a function of the epoch number, got {callback!r}")
    check_penalty(penalty)

    # A new fit may rename the columns of an earlier one, but not reorder them.
    column_names = ColumnNames(get_column_names(X), get_column_names(y))
    check_columns(model, X, allow_renaming=True)
    check_column_names(
        column_names.y, (get_fit_record(model) or Fitted()).targets, "y", allow_renaming=True
    )

    data = as_dataset(X, y, sample_weight)
    validation_data = None
    if validation is not None:
        validation_data = convert_validation_data(validation, column_names, data.X.shape[1])
    return fit_dataset(model, data, options, validation_data, column_names)


def _validate_optional_integer(value: object, name: str, minimum: int) -> int | None:
    return None if value is None else validate_integer(value, name, minimum)


def fit_dataset(
    model: Module,
    data: Dataset,
    options: FitOptions,
    validation_data: Dataset | None = None,
    column_names: ColumnNames = NO_COLUMN_NAMES,
) -> History:
    """Train `model` as `fit` does, on validated `data` and `options`, and return the `History`.

    `validation_data` provides the validation loss, and `column_names` are recorded in `model`.
    """
    previous_fit = get_fit_record(model) or Fitted()
    method, params, fitted = _check_model(model, data, validation_data, options)
    rng = create_shuffle_rng(options.seed) if options.uses_minibatches(len(data.X)) else None

    # This precedes tracing, because changing an attribute of the model invalidates its traces.
    # With epochs=0 the weights do not change, so an earlier fit's metadata remains valid.
    if options.max_epochs > 0 or not get_last_fit(model):
        fitted = replace(
            fitted,
            columns=column_names.X or previous_fit.columns,
            targets=column_names.y or previous_fit.targets,
            penalty=options.penalty,
        )
        record_fit(model, fitted)

    run = TrainingRun(model, params, method, data, validation_data, options, rng, column_names.X)
    try:
        return run.train_model()
    finally:
        record_checksums(get_output_modules(model))


class _TrainingSetup(NamedTuple):
    """The results of a dry run that training needs."""

    method: TrainingMethod
    params: list[Value]  # the parameters that `method` updates
    fitted: Fitted


def _check_model(
    model: Module, data: Dataset, validation_data: Dataset | None, options: FitOptions
) -> _TrainingSetup:
    """Check `model` against `data`, `validation_data` and `options` in a dry run.

    Return the training method, the parameters that it updates, and the fit record.
    """
    loss, penalty = options.loss, options.penalty
    with start_dry_run(model, loss=loss, penalty=penalty) as dry_run:
        # An eager call of a large model is slow, so the checks share this output.
        first_output = call_model_on_row(model, data.X, 0)
        output_array = as_outputs(first_output)
        check_targets(loss, data.y, output_array.shape, "y")
        check_outputs(dry_run, data.X, output_array, loss)
        if validation_data:
            check_targets(loss, validation_data.y, output_array.shape, "validation y")

        model_params = dry_run.get_parameters()  # after the call, which may have created them
        require_parameters(model, model_params)
        method = create_method(options, model_params, len(data.X))
        trained_params = select_trained_parameters(model, model_params, method)

        check_loss_gradient(model, data, loss, first_output)
        check_penalty_gradient(penalty, model_params)
        check_unregistered_values(dry_run, data, loss, penalty, model_params + trained_params)

        output_bounds = compute_bounds(output_array.flat[0], dry_run.start_index)
        fitted = infer_fitted(data.y, loss, get_last_fit(model), output_bounds)
    return _TrainingSetup(method, trained_params, fitted)
