"""Rendering of frames with Pillow, for PNG and GIF files. canvas.js draws the same shapes."""

import functools
import math
from itertools import batched
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from autograd_core.view import palette
from autograd_core.view.gif import encode_gif

from .shapes import PANEL_WIDTH, Heatmap, Markers, Polylines, Shape, Text
from .timeline import FRAME_DURATION, PANELS_PER_ROW, Timeline

FRAME_WIDTH = PANELS_PER_ROW * PANEL_WIDTH
HEADING_HEIGHT = 32
SUPERSAMPLING_FACTOR = 2  # Pillow does not antialias lines
LAST_FRAME_DURATION = 2500  # milliseconds
TEXT_ANCHORS = {"left": "lm", "center": "mm", "right": "rm"}  # Pillow's code for each alignment


def rasterize_frame(timeline: Timeline, frame_index: int, scale: float = 1) -> Image.Image:
    """Return frame `frame_index` of `timeline` as an RGB image, with `scale` pixels per unit."""
    scale *= SUPERSAMPLING_FACTOR
    rows = list(batched(timeline.create_panels(frame_index), PANELS_PER_ROW, strict=False))
    height = HEADING_HEIGHT + sum(row[0].height for row in rows)
    heading_text = timeline.format_heading(frame_index)
    heading = Text(FRAME_WIDTH / 2, 17, heading_text, "center", palette.INK, size=16, bold=True)
    image = _rasterize_shapes([heading], FRAME_WIDTH, height, scale)

    top = HEADING_HEIGHT
    for row in rows:
        left = (FRAME_WIDTH - len(row) * PANEL_WIDTH) / 2  # an incomplete row is centered
        for panel in row:
            panel_image = _rasterize_shapes(panel.shapes, PANEL_WIDTH, panel.height, scale)
            image.paste(panel_image, (round(left * scale), round(top * scale)))
            left += PANEL_WIDTH
        top += row[0].height
    return image.reduce(SUPERSAMPLING_FACTOR)


def render_gif(timeline: Timeline) -> bytes:
    """Return a looping GIF of all frames of `timeline`, with a pause on the last frame."""
    sample_indices = (0, len(timeline) // 2, timeline.last_frame_index)
    samples = [np.asarray(rasterize_frame(timeline, i)) for i in sample_indices]
    palette_source = Image.fromarray(np.vstack(samples))
    frames = (rasterize_frame(timeline, i) for i in range(len(timeline)))
    return encode_gif(frames, FRAME_DURATION, LAST_FRAME_DURATION, palette_source)


def _rasterize_shapes(
    shapes: list[Shape], width: float, height: float, scale: float
) -> Image.Image:
    """Return an image of `shapes`, `width` × `height` panel units at `scale` pixels per unit."""
    image = Image.new("RGB", (round(width * scale), round(height * scale)), palette.PAPER)
    canvas = ImageDraw.Draw(image)
    for shape in shapes:
        match shape:
            case Text(x, y, text, align, color, size, bold):
                font = _load_font(size * scale, bold)
                canvas.text((x * scale, y * scale), text, color, font, TEXT_ANCHORS[align])
            case Polylines(paths, color, line_width):
                for path in paths:
                    if len(path) > 2:  # at least two points
                        points = [coordinate * scale for coordinate in path]
                        canvas.line(points, color, round(line_width * scale))
            case Markers(centers, fill, stroke, radius):
                for x, y in batched(centers, 2, strict=True):
                    box = x - radius, y - radius, x + radius, y + radius
                    canvas.ellipse([side * scale for side in box], fill, stroke, round(scale))
            case Heatmap():
                _draw_heatmap(image, shape, scale)
    return image


def _draw_heatmap(image: Image.Image, heatmap: Heatmap, scale: float) -> None:
    resolution = math.isqrt(len(heatmap.pixels))
    cells = Image.frombytes("P", (resolution, resolution), heatmap.pixels.encode("latin-1"))
    cells.putpalette(bytes.fromhex("".join(color[1:] for color in heatmap.colors)))
    left, top, right, bottom = (round(side * scale) for side in heatmap.box)
    resized = cells.convert("RGB").resize((right - left, bottom - top), Image.Resampling.BILINEAR)
    image.paste(resized, (left, top))


@functools.lru_cache(maxsize=32)
def _load_font(size: float, bold: bool) -> ImageFont.FreeTypeFont:
    """Return the DejaVu Sans font at `size` pixels, in its bold variant if `bold`.

    Matplotlib bundles this font, so it is available on every platform.
    """
    file_name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", file_name), size)
