"""The four shape types that a frame consists of, and functions that create common shapes.

Coordinates are relative to a panel, which is `PANEL_WIDTH` units wide, with y pointing down.
"""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from autograd_core.view import palette

from ...data import Array

PANEL_WIDTH = 420
PANEL_PADDING = 12  # to the left of a title or a legend
TITLE_Y = 16
SUBTITLE_Y = 37
LEGEND_OFFSET = 13  # from the middle of a legend to the bottom of its panel

GRID_COLOR = palette.tint(palette.GREY, 0.15)
BORDER_COLOR = palette.tint(palette.GREY, 0.45)
SIGN_COLORS = (palette.ORANGE, palette.BLUE)  # for negative and for positive values
MAX_SIGN_INTENSITY = 0.85  # of a heatmap in `SIGN_COLORS`

MAX_INTENSITY_LEVELS = 24  # for each color of a heatmap
MAX_HEATMAP_COLORS = 255  # a pixel is one byte

type Box = tuple[float, float, float, float]  # left, top, right, bottom
type Coordinates = list[float]  # x0, y0, x1, y1, ...
type Alignment = Literal["left", "center", "right"]


class Text(NamedTuple):
    """One line of text, vertically centered on `y`."""

    x: float
    y: float
    text: str
    align: Alignment = "left"
    color: str = palette.GREY
    size: int = 12
    bold: bool = False


class Polylines(NamedTuple):
    """A group of polylines that share a color and a line width."""

    paths: list[Coordinates]
    color: str
    width: float = 1


class Markers(NamedTuple):
    """A group of circles that share a fill color, a stroke color and a radius."""

    centers: Coordinates
    fill: str
    stroke: str = palette.PAPER
    radius: float = 3.5


class Heatmap(NamedTuple):
    """A square palette image, interpolated to fill `box`."""

    box: Box
    pixels: str  # row-major from the top; each character's code is an index into `colors`
    colors: list[str]
    name: str = ""  # the player can enlarge a heatmap that has a name


type Shape = Text | Polylines | Markers | Heatmap


class Panel(NamedTuple):
    """One plot in a frame. Its `shapes` are in drawing order."""

    height: int
    shapes: list[Shape]


def create_title(text: str) -> Text:
    return Text(PANEL_PADDING, TITLE_Y, text, color=palette.INK, size=13, bold=True)


def create_border(box: Box) -> Polylines:
    left, top, right, bottom = box
    return Polylines(
        [[left, top, right, top, right, bottom, left, bottom, left, top]], BORDER_COLOR
    )


def interleave_coordinates(xs: ArrayLike, ys: ArrayLike) -> Coordinates:
    """Return `xs` and `ys` interleaved and rounded to 0.1, without the points that contain nan."""
    points = np.c_[xs, ys]
    return points[~np.isnan(points).any(axis=1)].round(1).ravel().tolist()


def create_heatmap(
    box: Box, color_indices: Array, intensities: Array, colors: Sequence[str], name: str = ""
) -> Heatmap:
    """Return a `Heatmap` named `name` that fills `box`.

    `color_indices` and `intensities` are square arrays, whose first rows are drawn at the bottom.
    `color_indices` selects one of `colors` for each cell, and `intensities` range from 0 for white
    to 1 for the full color.
    """
    level_count = min(MAX_INTENSITY_LEVELS, MAX_HEATMAP_COLORS // len(colors))
    levels = np.rint(np.clip(np.nan_to_num(intensities), 0, 1) * (level_count - 1))
    palette_indices = color_indices * level_count + levels
    pixels = palette_indices[::-1].astype(np.uint8).tobytes().decode("latin-1")
    return Heatmap(box, pixels, _build_palette(tuple(colors), level_count), name)


@functools.lru_cache(maxsize=16)
def _build_palette(colors: tuple[str, ...], level_count: int) -> list[str]:
    """Return `level_count` tints of each of `colors`, from white to the full color."""
    return [
        palette.tint(color, level / (level_count - 1))
        for color in colors
        for level in range(level_count)
    ]
