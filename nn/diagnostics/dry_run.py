"""Model calls without persistent side effects, and error messages for calls that fail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from autograd_core import Value
from autograd_core.compiler import CapturedState, SideEffects, Snapshot, use_compiled_semantics
from autograd_core.value import creation_counter

from ..data import Array, Outputs
from ..models.module import Module, get_trainable_parameters


class DryRun:
    """A snapshot of a model, and of other named objects, taken before the model is called.

    Traversing a large model is slow, so its parameters and captured state are collected again
    only if a call has modified the state in the snapshot.
    """

    def __init__(self, model: Module, other_roots: dict[str, object]) -> None:
        self.model = model
        self.roots = [("model", model), *other_roots.items()]
        # A Value with a higher creation index was created during the dry run.
        self.start_index = next(creation_counter)
        self.initial_parameters = get_trainable_parameters(model)
        self.side_effects = SideEffects(Snapshot(*self.roots))

    def get_parameters(self) -> list[Value]:
        """Return the model's trainable parameters, including any that a call has created."""
        if self.side_effects.changed():
            return get_trainable_parameters(self.model)
        return self.initial_parameters

    def get_captured_state(self) -> CapturedState:
        """Return the objects and `Value`s that are currently reachable from the roots."""
        if self.side_effects.changed():
            return CapturedState(self.roots)
        return self.side_effects.snapshot.reach


@contextmanager
def start_dry_run(model: Module, **other_roots: object) -> Iterator[DryRun]:
    """Yield a `DryRun`, and on exit undo the block's changes to `model` and `other_roots`.

    The changes remain if the model has created its parameters lazily in the block.
    """
    dry_run = DryRun(model, other_roots)
    try:
        with use_compiled_semantics():
            yield dry_run
    finally:
        if len(dry_run.get_parameters()) == len(dry_run.initial_parameters):
            dry_run.side_effects.undo()


def call_model(model: Module, x: Array, table_shape: tuple[int, ...] = ()) -> Outputs:
    """Return `model(x)`, where `x` is a row of a table whose shape is `table_shape`.

    If the call fails, raise an error that names the likely cause.
    """
    try:
        return model(x)
    except (IndexError, TypeError, ValueError) as error:
        diagnose_float_index("model", model, x, error)
        if isinstance(error, TypeError):
            raise
        shape_text = f" of shape {table_shape}" if table_shape else ""
        message = f"the model failed on X{shape_text}: {error}"
        if len(x) == 1:
            message += ". A 1-D X is one column: for a single example, write [[x1, x2, ...]]"
        raise ValueError(message) from error


def call_model_on_row(model: Module, X: Array, row: int) -> Outputs:
    """Return the output of `model` for a float64 copy of `X[row]`."""
    return call_model(model, X[row].astype(float), X.shape)


def diagnose_float_index(
    name: str, function: Callable[[Array], object], x: Array, error: Exception
) -> None:
    """Raise TypeError if `function(x)` raised `error` because it indexes with a float from `x`.

    The test is whether the same call succeeds on integers. `name`, "model" or "loss", identifies
    `function` in the error message.
    """
    if x.dtype != float or isinstance(error, ValueError):
        return
    side_effects = SideEffects(Snapshot((name, function)))
    try:
        function(x.astype(int))
    except Exception:
        return
    finally:
        side_effects.undo()
    raise TypeError(
        f"the {name} needs an int index, but the elements of a row are floats ({error}): "
        "replace table[i] with autograd_core.take(table, i)"
    ) from error
