"""The methods of `Module` that predict, save and draw.

The implementations depend on `Module`, so each method imports its implementation lazily. That
avoids an import cycle, and keeps the plotting libraries out of `import nn`.
"""

# `inspect.signature` would otherwise evaluate the names that only the type checker imports.
from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from numpy.typing import ArrayLike

from ..data import Array, Scalars
from ..losses import Loss

if TYPE_CHECKING:
    from autograd_core.view import Diagram

    from ..view.signals import Signals
    from .module import Module


class ModuleShortcuts:
    """The mixin that provides the inference, serialization and diagram methods of `Module`."""

    def predict(self, X: ArrayLike) -> Array:
        """Return the model's outputs for each row of `X`.

        The array is 1-D for one output, 2-D for several, and 3-D for a sequence.

        >>> from nn import MLP
        >>> MLP(2, [4, 3]).predict([[0, 1], [1, 1]]).shape
        (2, 3)
        """
        from ..training.inference import predict

        return predict(cast("Module", self), X)

    def classify(self, X: ArrayLike, threshold: float | None = None) -> Array:
        """Return a label for each row of `X`, or for each position of a sequence.

        With one output per class, the label is the index of the largest output. Otherwise each
        output is compared with `threshold`, which defaults to that of the last `fit`.
        Raise ValueError if a threshold is needed and cannot be inferred.

        >>> from nn import Neuron
        >>> neuron = Neuron(1, activation="linear")
        >>> neuron.w[0].data, neuron.b.data = 1, 0
        >>> neuron.classify([-2, 3], threshold=0)
        array([0, 1])
        """
        from ..training.labels import classify

        return classify(cast("Module", self), X, threshold)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path` as JSON, for `nn.load`.

        Raise ValueError if an attribute cannot be serialized, and OSError if the write fails.
        In both cases an existing file at `path` is unchanged.
        """
        from ..serialization.storage import save_model

        save_model(cast("Module", self), path)

    def signals(self, x: Scalars, target: Scalars, loss: str | Loss | None = None) -> Signals:
        """Return each neuron's net input, activation and δ = ∂loss/∂net for the example `x`.

        `loss` compares the output with `target`. It defaults to the loss of the last `fit`, or
        else to half the squared error.
        """
        from ..view.signals import signals

        return signals(cast("Module", self), x, target, loss)

    def draw(
        self,
        x: Scalars | None = None,
        target: Scalars | None = None,
        loss: str | Loss | None = None,
    ) -> Diagram:
        """Return a diagram of the network.

        With an example `x`, the diagram shows each neuron's net input and activation. With a
        `target` too, it shows each δ = ∂loss/∂net for `loss`, which has the same default as in
        `signals`.
        """
        from ..view.diagram import draw

        return draw(cast("Module", self), x, target, loss)
