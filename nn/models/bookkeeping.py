"""The metadata that `nn` stores on a module. The parameter search skips these classes.

Pickles refer to the classes by module and name, and the fields of `Fitted` are keys of saved files.
"""

from dataclasses import dataclass, field
from typing import Self

from autograd_core import Value
from autograd_core.compiler import Dispatcher, Unguarded

from ..penalties import Penalty, as_picklable_penalty


class Frozen(dict[Value, None]):
    """The ordered set of the `Value`s that one module has frozen."""


@dataclass(frozen=True)
class Fitted:
    """The record of a module's last `fit`, for `classify`, `prune` and the diagrams."""

    threshold: float | None = None  # the output that separates the two labels, if known
    labels: tuple[float, ...] = ()  # the distinct targets so far: two, one, or none if not binary
    separate: bool = False  # true for multilabel outputs; if false, the label is the argmax
    loss: str = ""  # the loss's name; "own" for a custom function; "" if a saved file omits it
    penalty: Penalty | None = None
    columns: tuple[str, ...] = ()  # the column names of X, if it was a DataFrame
    targets: tuple[str, ...] = ()  # the column names of y, if it was a DataFrame
    # The checksum of the weights that `threshold` applies to. It is None while `fit` runs.
    weights_checksum: int | None = field(default=None, compare=False)

    @property
    def label_pair(self) -> tuple[float, ...]:
        """The labels for an output below the threshold and above the threshold, respectively."""
        return self.labels if len(self.labels) == 2 else (0, 1)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"penalty": as_picklable_penalty(self.penalty)}

    def __deepcopy__(self, memo: object) -> Self:
        # The record is immutable, and a copy through `__getstate__` would drop a custom penalty.
        return self


class Memo(Unguarded):
    """A module's cache between calls. A copied or unpickled cache is empty."""

    def __init__(self, model: object = None) -> None:
        self.model = model
        self.is_used = False  # whether it has an entry; the module discards an empty cache
        self.dispatcher: Dispatcher | None = None  # the trace cache of `predict`
        self.leaves: dict[Value, str] = {}  # the result of the last leaf search by `freeze`

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()
