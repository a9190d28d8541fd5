"""Export of a sequence of diagrams as the pages of a PDF, or as the frames of a GIF."""

import io
import json
from collections.abc import Sequence
from math import ceil, sqrt
from pathlib import Path
from typing import NamedTuple

from ..diagrams.diagram import Diagram, FilePath

POINTS_PER_INCH = 72
MARGIN = 14  # points
MAX_PDF_SIDE = 14_400  # points; PDF readers reject larger pages

# The pixel count of a GIF frame is limited because all frames are in memory at once.
MAX_GIF_PIXEL_COUNT = 3_000_000
MAX_GIF_SIDE = 8_000  # pixels
MAX_PIXELS_PER_POINT = 2
FRAME_DURATION = 2_500  # milliseconds; the reading time for one equation
LAST_FRAME_DURATION = 6_000


class _DiagramExtent(NamedTuple):
    """A diagram's anchor, and the distance from it to each border, in points with y pointing up.

    The anchor is the top left corner of the bounding box of the node centers.
    """

    anchor_x: float
    anchor_y: float
    left: float
    bottom: float
    right: float
    top: float


def save_slides(diagrams: Sequence[Diagram], path: FilePath) -> None:
    """Write `diagrams` to `path` as slides of equal size, with the graph at a fixed position.

    Raises ValueError if `path` does not end in .pdf or .gif, or if `diagrams` is empty.
    """
    encoder = {".pdf": _encode_pdf_slides, ".gif": _encode_gif_slides}.get(
        Path(path).suffix.lower()
    )
    if encoder is None:
        raise ValueError(f"save_slides: path must end in .pdf or .gif, got {str(path)!r}")
    if not diagrams:
        raise ValueError(
            f"cannot save slides to {str(path)!r}: the explanation has no steps. "
            "Pass the result of an operation to explain"
        )
    Path(path).write_bytes(encoder(diagrams))


def _measure_extent(diagram: Diagram) -> _DiagramExtent:
    layout = json.loads(diagram.pipe(format="json0"), strict=False)
    left, bottom, right, top = map(float, layout["bb"].split(","))
    centers = [node["pos"].split(",") for node in layout.get("objects", ()) if "pos" in node]
    x = min((float(center[0]) for center in centers), default=left)
    y = max((float(center[1]) for center in centers), default=top)
    return _DiagramExtent(x, y, x - left, y - bottom, right - x, top - y)


def _align_diagrams(diagrams: Sequence[Diagram], max_side: float) -> tuple[list[Diagram], float]:
    """Return copies of `diagrams` with equal viewports around their anchors, and the viewport area.

    Graphviz centers a graph above its caption, so a longer caption would otherwise shift the
    graph. The copies are scaled down if a side would exceed `max_side` points.
    """
    extents = [_measure_extent(diagram) for diagram in diagrams]
    left = max(extent.left for extent in extents) + MARGIN
    bottom = max(extent.bottom for extent in extents) + MARGIN
    right = max(extent.right for extent in extents) + MARGIN
    top = max(extent.top for extent in extents) + MARGIN
    zoom = min(1, max_side / max(left + right, bottom + top))
    width = ceil(zoom * (left + right))
    height = ceil(zoom * (bottom + top))

    slides = []
    for diagram, extent in zip(diagrams, extents, strict=True):
        center_x = extent.anchor_x + (right - left) / 2
        center_y = extent.anchor_y + (top - bottom) / 2
        slide = diagram.copy()
        viewport = f"{width},{height},{zoom:f},{center_x:f},{center_y:f}"
        slide.graph_attr.update(viewport=viewport, margin="0")
        slides.append(slide)
    return slides, width * height


def _encode_pdf_slides(diagrams: Sequence[Diagram]) -> bytes:
    from pypdf import PdfReader, PdfWriter

    slides, _ = _align_diagrams(diagrams, MAX_PDF_SIDE)
    # The writer identifies readers by id(), so all of them must stay alive until it finishes.
    readers = [PdfReader(io.BytesIO(slide.pipe(format="pdf"))) for slide in slides]
    writer = PdfWriter()
    for reader in readers:
        writer.add_page(reader.pages[0])
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()


def _encode_gif_slides(diagrams: Sequence[Diagram]) -> bytes:
    from PIL import Image

    from ..gif import encode_gif

    slides, area = _align_diagrams(diagrams, MAX_GIF_SIDE / MAX_PIXELS_PER_POINT)
    pixels_per_point = min(MAX_PIXELS_PER_POINT, sqrt(MAX_GIF_PIXEL_COUNT / area))
    for slide in slides:
        slide.graph_attr["dpi"] = f"{POINTS_PER_INCH * pixels_per_point:f}"
    frames = (Image.open(io.BytesIO(slide.pipe(format="png"))).convert("RGB") for slide in slides)
    return encode_gif(frames, FRAME_DURATION, LAST_FRAME_DURATION)
