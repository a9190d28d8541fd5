"""The `watch` function and its result, `TrainingAnimation`, which displays in a notebook."""

import inspect
import os
import warnings
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ...data import filter_text_names, get_column_names
from ...models.module import Module
from ...models.network import Network
from ...training.fitting import fit
from ...training.history import History
from ...training.monitors import get_notebook_shell
from ...training.trainer import DivergenceError
from .page import render_last_frame, render_page, render_player
from .rasterizer import rasterize_frame, render_gif
from .sampler import SnapshotSampler
from .timeline import Timeline


class TrainingAnimation:
    """A recorded training run, which plays in a notebook. `history` is the result of `fit`."""

    def __init__(self, timeline: Timeline, execution_count: int | None = None) -> None:
        self.history: History = timeline.history
        self._timeline = timeline
        self._execution_count = execution_count  # of the notebook cell that already displays it

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the animation to `path`, in the format of its extension.

        An .html file has the player, a .gif has all frames, and a .png has the last frame. Raise
        ValueError for any other extension.
        """
        timeline = self._timeline
        match Path(path).suffix.lower():
            case ".html":
                Path(path).write_text(render_page(timeline), encoding="utf-8")
            case ".gif":
                Path(path).write_bytes(render_gif(timeline))
            case ".png":
                rasterize_frame(timeline, timeline.last_frame_index, scale=2).save(path, "PNG")
            case _:
                raise ValueError(
                    "TrainingAnimation.save: path must end in .html, .gif or .png, "
                    f"got {str(path)!r}"
                )

    def _repr_mimebundle_(self, *args: object, **options: object) -> dict[str, str]:
        return {"text/html": render_player(self._timeline), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        """Display the player, unless `watch` has already displayed it in the current cell."""
        shell = get_notebook_shell()
        if not shell or shell.execution_count != self._execution_count:
            _CellOutput().show_bundle(self._repr_mimebundle_())

    def __repr__(self) -> str:
        return (
            f"<TrainingAnimation of {self.history!r}: "
            "display it in a notebook, or call .save('training.html')>"
        )


class _CellOutput:
    """A notebook cell output that is updated in place."""

    def __init__(self) -> None:
        self.display_handle: Any = None

    def show_preview(self, timeline: Timeline) -> None:
        """Display the last frame of `timeline` as a static image."""
        heading = timeline.format_heading(timeline.last_frame_index)
        self.show_bundle({"text/html": render_last_frame(timeline, scale=1), "text/plain": heading})

    def show_bundle(self, mime_bundle: dict[str, str]) -> None:
        from IPython.display import display

        if self.display_handle:
            self.display_handle.update(mime_bundle, raw=True)
        else:
            self.display_handle = display(mime_bundle, raw=True, display_id=True)


def watch(
    model: Module, X: ArrayLike, y: ArrayLike, *args: Any, **options: Any
) -> TrainingAnimation:
    """Train `model` on `X` and `y` as `fit` does, and return an animation of the training run.

    `args` and `options` are forwarded to `fit`. If training diverges, `watch` emits a
    RuntimeWarning instead of raising `DivergenceError`, and returns the animation up to that epoch.
    See docs/watching.md.

    >>> from nn import MLP, datasets
    >>> model = MLP(2, [4, 1], activation="tanh", seed=0)
    >>> animation = watch(model, *datasets.xor(), optimizer="bfgs")
    >>> animation.history.status
    'converged'
    """
    fit_arguments = inspect.signature(fit).bind(model, X, y, *args, **options).arguments
    shell = get_notebook_shell() if fit_arguments.get("progress", True) else None
    if shell:
        fit_arguments["progress"] = False  # the preview replaces the progress bar
    cell_output = _CellOutput()
    sampler = SnapshotSampler(
        _get_input_names(model, X), cell_output.show_preview if shell else None
    )

    def finish_animation(failure_status: str | None = None) -> TrainingAnimation:
        if failure_status:
            sampler.history.status = failure_status
        timeline = sampler.build_timeline(is_complete=failure_status is None)
        animation = TrainingAnimation(timeline, shell.execution_count if shell else None)
        if shell:
            cell_output.show_bundle(animation._repr_mimebundle_())  # noqa: SLF001
        return animation

    try:
        fit(**fit_arguments, _observer=sampler)
    except DivergenceError as error:
        warnings.warn(str(error), RuntimeWarning, stacklevel=2)
        return finish_animation("diverged")
    except BaseException:
        if shell and sampler.snapshots:  # replace the preview with a player of the run so far
            finish_animation("interrupted")
        raise
    return finish_animation()


def _get_input_names(model: Module, X: ArrayLike) -> list[str]:
    """Return the column names of `X`, or else the inputs of `model` if it is a `Network`, or []."""
    model_names = model.inputs if isinstance(model, Network) else []
    return [str(name) for name in filter_text_names(get_column_names(X)) or model_names]
