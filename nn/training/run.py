"""The epoch loop of `fit`, and the selection of the final weights and status."""

import time
import warnings
from collections.abc import Callable
from numbers import Real

import numpy as np

from autograd_core import Value
from autograd_core.compiler import get_user_frame

from ..data import Dataset
from ..diagnostics.convergence import ConvergenceCheck
from ..diagnostics.scaling import diagnose_scaling
from ..models.module import Module, get_trainable_parameters
from .full_batch import FullBatchTrainer
from .history import History
from .minibatch import PLATEAU_WINDOW, MinibatchTrainer
from .monitors import EarlyStopping, ProgressBar
from .objective import DispatcherPool, Objective
from .options import FitOptions, TrainingMethod, require_parameters, select_trained_parameters
from .rows import get_weights, set_weights
from .trainer import ChunkSizer, DivergenceError, Trainer

FULL_BATCH_EVALUATIONS_PER_EPOCH = 4  # an estimate, for the line search
DIVERGENCE_FACTOR = 1e12  # a finite loss that grows by this factor has diverged
# After a convergence check fails, the epoch count must grow by this factor before a retry.
CONVERGENCE_CHECK_BACKOFF = 1.5


class TrainingRun:
    """One run that trains `params` of `model` on `data` with `method`.

    `rng` shuffles the batches, and `column_names` are X's, for warnings and errors.
    """

    trainer: Trainer
    validation_objective: Objective | None

    def __init__(
        self,
        model: Module,
        params: list[Value],
        method: TrainingMethod,
        data: Dataset,
        validation_data: Dataset | None,
        options: FitOptions,
        rng: np.random.Generator | None,
        column_names: tuple[str, ...],
    ) -> None:
        self.model = model
        self.method = method
        self.data = data
        self.validation_data = validation_data
        self.options = options
        self.rng = rng
        self.column_names = column_names
        self.history = History(penalised=bool(options.penalty))
        self.dispatchers = DispatcherPool(options.compile)
        self.progress_bar = ProgressBar(options.max_epochs if options.progress else None)
        self.early_stopping = None
        if options.max_stale_epochs is not None:
            self.early_stopping = EarlyStopping(options.max_stale_epochs)
        self._initialize_trainer(params)

    def _initialize_trainer(self, params: list[Value]) -> None:
        """Create `trainer` and `validation_objective` for `params`."""
        model, method, options = self.model, self.method, self.options
        evaluation_count = options.max_epochs
        if isinstance(method, str):
            evaluation_count *= FULL_BATCH_EVALUATIONS_PER_EPOCH
        loss, dispatchers = options.loss, self.dispatchers
        objective = Objective(
            model, params, self.data, loss, options.penalty, dispatchers, evaluation_count
        )
        if isinstance(method, str):
            self.trainer = FullBatchTrainer(objective, method, self.history.damping)
        else:
            self.trainer = MinibatchTrainer(
                objective,
                method,
                options.batch_size or objective.row_count,
                self.rng,
                track_best=options.epochs is None and self.early_stopping is None,
                completed_epochs=len(self.history.loss),
            )
        self.validation_objective = None
        if self.validation_data:
            self.validation_objective = Objective(
                model, params, self.validation_data, loss, None, dispatchers, options.max_epochs
            )

    def train_model(self) -> History:
        """Run the epochs, store the final weights in the model, and return the `History`.

        Raise DivergenceError if the loss diverges. Warn if badly scaled data slowed convergence.
        """
        try:
            try:
                self._run_epochs()
            finally:  # after Ctrl-C too, the model receives the weights trained so far
                self.trainer.store_state()
            self._check_loss_growth()
            self._finalize_weights()
            self.progress_bar.show_final_status(self.history)
        except DivergenceError as error:
            self._restore_best_weights()
            raise DivergenceError(f"{error}. {self._describe_divergence_fix()}") from None
        finally:
            self.progress_bar.close()
        self._warn_about_scaling()
        return self.history

    # The epoch loop

    def _run_epochs(self) -> None:
        """Train until the epoch limit, or until another condition sets `history.status`."""
        history, early_stopping = self.history, self.early_stopping
        callback, observer = self.options.callback, self.options.observer
        max_epochs = self.options.max_epochs
        until_converged = self.options.epochs is None
        chunk_sizer = ChunkSizer()
        next_check_epoch = 0.0

        if observer:
            observer.observe_epoch(self.trainer, self.validation_objective, history)
        while (epoch := len(history.loss)) < max_epochs:
            start_time = time.perf_counter()
            # A chunk of epochs runs uninterrupted, so it must end at the next plateau test,
            # observer notification, validation or callback.
            epoch_count = min(chunk_sizer.chunk_size, max_epochs - epoch)
            if until_converged:
                epoch_count = min(epoch_count, PLATEAU_WINDOW - epoch % PLATEAU_WINDOW)
            if observer:
                epoch_count = min(epoch_count, observer.next_required_epoch - epoch)
            if self.validation_objective or callback:
                epoch_count = 1

            with np.errstate(all="ignore"):
                losses = self.trainer.run_epochs(epoch_count)
            if not losses:
                history.status = self._verify_termination_status()
                return
            history.loss += losses
            chunk_sizer.record_chunk(len(losses), start_time)

            if self.validation_objective:
                validation_loss = self.validation_objective.compute_loss(self.trainer.weights)
                history.validation_loss.append(validation_loss)
                if early_stopping:
                    early_stopping.record_epoch(history, self.trainer)
            self.progress_bar.show_losses(history.loss)
            if callback:
                self._run_callback(callback, epoch)
            if observer:
                observer.observe_epoch(self.trainer, self.validation_objective, history)

            if early_stopping and early_stopping.should_stop:
                history.status = "stopped early"
                return
            may_check = until_converged and epoch >= next_check_epoch
            if may_check and self.trainer.has_plateaued(history.loss):
                if status := self._check_convergence():
                    history.status = status
                    return
                next_check_epoch = CONVERGENCE_CHECK_BACKOFF * epoch

    def _run_callback(self, callback: Callable[[int], object], epoch: int) -> None:
        """Call `callback(epoch)`, and apply its changes to the weights, model and optimizer."""
        self.trainer.store_state()
        try:
            callback(epoch)
        finally:
            self.trainer.load_state()
        self._refresh_parameters()
        self.trainer.refresh_hyperparameters()
        if self.validation_objective:
            self.validation_objective.refresh()

    def _refresh_parameters(self) -> None:
        """Refresh the objective, and replace the trainer if the set of parameters has changed."""
        objective, method = self.trainer.objective, self.method
        may_have_changed = objective.refresh()
        if not may_have_changed and (isinstance(method, str) or method.params == objective.params):
            return
        model_params = get_trainable_parameters(self.model)
        require_parameters(self.model, model_params)
        trained_params = select_trained_parameters(self.model, model_params, method)
        penalized_params = model_params if objective.penalty else []
        if trained_params != objective.params or penalized_params != objective.penalized_params:
            self._initialize_trainer(trained_params)

    # The final weights

    def _has_validation_checkpoint(self) -> bool:
        return self.early_stopping is not None and self.early_stopping.has_checkpoint

    def _check_loss_growth(self) -> None:
        """Raise DivergenceError if the loss has grown by more than `DIVERGENCE_FACTOR`.

        The check is skipped if early stopping has a checkpoint to restore.
        """
        losses = self.history.loss
        if not losses or self._has_validation_checkpoint():
            return
        if losses[-1] > DIVERGENCE_FACTOR * (1 + abs(losses[0])):
            raise DivergenceError(
                f"training diverged: the loss increased from {losses[0]:.3g} to {losses[-1]:.3g}"
            )

    def _finalize_weights(self) -> None:
        """Restore the lowest-loss weights. If that changes them, recheck a "converged" status."""
        has_changed = self._restore_best_weights()
        if has_changed and self.history.status == "converged":
            fallback_status = "stopped early" if self._has_validation_checkpoint() else "stalled"
            self.history.status = self._check_convergence() or fallback_status

    def _restore_best_weights(self) -> bool:
        """Write the saved weights with the lowest loss, if any, to the model.

        Early stopping compares validation losses. Return whether the model's weights now differ
        from those of the last epoch.
        """
        objective = self.trainer.objective
        last_weights = self.trainer.weights.copy()
        with np.errstate(all="ignore"):
            if self.early_stopping and self.early_stopping.has_checkpoint:
                self.early_stopping.restore_weights()
            elif checkpoint := self.trainer.recover_best_epoch():
                # An epoch's loss precedes its updates, so the last weights are not yet evaluated.
                best_epoch, best_weights = checkpoint
                with objective.isolate_side_effects():
                    best_loss, _ = objective.value_and_grad(best_weights)
                    last_loss, _ = objective.value_and_grad(last_weights)
                is_last_best = last_loss <= best_loss  # false for nan
                self.history.kept = None if is_last_best else best_epoch
                set_weights(objective.params, last_weights if is_last_best else best_weights)
        self.trainer.weights[:] = get_weights(objective.params)
        return not np.array_equal(self.trainer.weights, last_weights)

    # The status and the diagnostics

    def _create_convergence_check(self) -> ConvergenceCheck:
        trainer = self.trainer
        return ConvergenceCheck(trainer.objective, trainer.weights, trainer.relative_tolerance)

    def _check_convergence(self, has_method_stalled: bool = False) -> str | None:
        """Return "converged" or "stalled", or None if the loss can still be reduced.

        `has_method_stalled` indicates that a full-batch method found no step that reduces the loss.
        """
        initial_loss = self.history.loss[0] if self.history.loss else 0.0
        try:
            with np.errstate(all="ignore"):
                return self._create_convergence_check().get_status(has_method_stalled, initial_loss)
        finally:
            self.trainer.store_state()  # eager evaluation writes trial weights to the model

    def _verify_termination_status(self) -> str:
        """Return the status of a run whose full-batch method has terminated."""
        status = self.trainer.termination_status
        if status == "unbounded":
            return status
        return self._check_convergence(has_method_stalled=status == "stalled") or "stalled"

    def _diagnose_scaling(self) -> str | None:
        return diagnose_scaling(self.model, self.data, self.options.loss, self.column_names)

    def _describe_divergence_fix(self) -> str:
        """Return the advice that ends the message of a DivergenceError."""
        lr = getattr(self.method, "lr", None)
        lr_text = f", currently {float(lr):g}" if isinstance(lr, Real) else ""
        advice = f"Try a lower lr (the learning rate{lr_text})"
        if scaling_problem := self._diagnose_scaling():
            advice += f", but note that {scaling_problem}"
        return advice

    def _warn_about_scaling(self) -> None:
        """Warn if training has failed and a column of the data is badly scaled."""
        status = self.history.status
        if status == "epoch limit" and len(self.history.loss) < PLATEAU_WINDOW:
            return  # too few epochs to expect progress
        # Bad scaling can make the minimum itself a poor fit only through a penalty.
        if status == "converged" and not self.options.penalty:
            return
        scaling_problem = self._diagnose_scaling()
        if not scaling_problem:
            return

        reached_default_limit = status == "epoch limit" and self.options.epochs is None
        with np.errstate(all="ignore"):
            check = self._create_convergence_check()
            is_underfit = check.is_underfit()
            is_unfinished = reached_default_limit and check.is_far_from_minimum()
        # Eager evaluation writes trial weights to the model.
        set_weights(self.trainer.objective.params, self.trainer.weights)

        if is_underfit:
            symptom = "made little progress (the model is barely better than one that ignores X)"
        elif is_unfinished or status == "stalled":
            symptom = f"stopped before reaching a minimum of the loss (status {status!r})"
        else:
            return
        _, stack_level = get_user_frame()
        message = f"training {symptom}, most likely because {scaling_problem}"
        warnings.warn(message, stacklevel=stack_level)
