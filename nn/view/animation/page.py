"""The HTML of a timeline: a static image, and a player that replaces it if scripts are enabled."""

import base64
import html
import io
import json
import zlib
from collections.abc import Sequence
from itertools import zip_longest

from autograd_core.view.gif import quantize_image
from autograd_core.view.html_player import PLAYER_COLORS, bundle_script, render_document

from .rasterizer import rasterize_frame
from .shapes import PANEL_WIDTH, Heatmap, Markers, Panel, Polylines, Text
from .timeline import FRAME_DURATION, Timeline

TAG_NAME = "autograd-animation"
SCRIPTS = ("canvas.js", "animation.js")
FALLBACK_IMAGE_SCALE = 1.5
FIELD_NAMES = {
    shape_type.__name__: shape_type._fields for shape_type in (Text, Polylines, Markers, Heatmap)
}


def render_page(timeline: Timeline) -> str:
    """Return an HTML document that contains only the player of `timeline`."""
    return render_document("Training animation", render_player(timeline, is_standalone=True))


def render_player(timeline: Timeline, is_standalone: bool = False) -> str:
    """Return an HTML fragment that plays `timeline`.

    If `is_standalone`, the player fills the window, and handles key presses regardless of focus.
    """
    fallback_image = render_last_frame(timeline, FALLBACK_IMAGE_SCALE)
    attributes = f'data-timeline="{_encode_timeline(timeline)}"'
    if is_standalone:
        attributes += " standalone"
    script = bundle_script(TAG_NAME, __package__, "animation.css", SCRIPTS)
    return f"<div>{fallback_image}<{TAG_NAME} {attributes}></{TAG_NAME}>{script}</div>"


def render_last_frame(timeline: Timeline, scale: float) -> str:
    """Return the last frame of `timeline` as an <img> with `scale` pixels per panel unit.

    Unlike the player, an <img> element is also displayed in an untrusted notebook.
    """
    frame_index = timeline.last_frame_index
    image = quantize_image(rasterize_frame(timeline, frame_index, scale))  # a third of the bytes
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return (
        f'<img alt="{html.escape(timeline.format_heading(frame_index))}" '
        f'width="{image.width / scale:.0f}" height="{image.height / scale:.0f}" '
        'style="max-width:100%;height:auto" '
        f'src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
    )


def _encode_timeline(timeline: Timeline) -> str:
    """Return `timeline` as zlib-compressed, base64-encoded JSON for animation.js.

    The base64 encoding prevents user-defined names from being parsed as markup.
    """
    frames = [timeline.create_panels(i) for i in range(len(timeline))]
    timeline_data = {
        "panelWidth": PANEL_WIDTH,
        "frameDuration": FRAME_DURATION,
        "colors": PLAYER_COLORS,
        "fieldNames": FIELD_NAMES,
        "headings": [timeline.format_heading(i) for i in range(len(timeline))],
        "panels": [_serialize_panel(panel_frames) for panel_frames in zip(*frames, strict=True)],
    }
    data_json = json.dumps(timeline_data, separators=(",", ":"))
    return base64.b64encode(zlib.compress(data_json.encode())).decode()


def _serialize_panel(panel_frames: Sequence[Panel]) -> dict[str, object]:
    """Return the height and the shapes of `panel_frames`, with each shape as a list of tracks.

    A track holds one field's value for each frame, or a single value if the field is constant. The
    first track is the name of the shape's type, which is None in a frame with fewer shapes.
    """
    shapes = []
    for shape_frames in zip_longest(*(panel.shapes for panel in panel_frames)):
        records = [(type(shape).__name__, *shape) if shape else () for shape in shape_frames]
        tracks = zip_longest(*records)
        shapes.append([track[:1] if _is_constant(track) else track for track in tracks])
    return {"height": panel_frames[0].height, "shapes": shapes}


def _is_constant(track: tuple[object, ...]) -> bool:
    return track.count(track[0]) == len(track)
