"""The HTML of the explanation player, as a standalone page or as the output of a notebook cell."""

import html
import json

from ..diagrams.diagram import make_image_tag
from ..html_player import PLAYER_COLORS, bundle_script, render_document
from .captions import format_title
from .frames import Playback, build_playback
from .sweep import Sweep

TAG_NAME = "autograd-explanation"
SCRIPTS = (
    "static/geometry.js",
    "static/layout.js",
    "static/dock.js",
    "static/viewport.js",
    "static/overview.js",
    "static/player.js",
)


def render_page(sweep: Sweep) -> str:
    """Return an HTML document that plays `sweep`, or shows its result if scripts are disabled."""
    playback = build_playback(sweep)
    player = _render_player(playback, is_standalone=True)
    return render_document(format_title(sweep), f"{playback.svg}\n{player}")


def render_cell_output(sweep: Sweep) -> str:
    """Return an HTML fragment that plays `sweep` in a notebook."""
    playback = build_playback(sweep)
    # The static fallback is an <img>, because sanitizers that remove scripts also remove <svg>.
    fallback = make_image_tag(playback.svg)
    return f"<div>{fallback}{_render_player(playback, is_standalone=False)}</div>"


def _render_player(playback: Playback, is_standalone: bool) -> str:
    """Return the HTML of the custom element that plays `playback`, followed by its script.

    The static diagram must directly precede this HTML. `is_standalone` is True for a full page, and
    False for a notebook cell.
    """
    playback_data = {"frames": playback.frames, "notice": playback.notice, "colors": PLAYER_COLORS}
    data_json = json.dumps(playback_data, ensure_ascii=False, separators=(",", ":"))
    # In a single-quoted attribute, the many double quotes of JSON need no escaping.
    escaped_json = html.escape(data_json, quote=False).replace("'", "&#39;")
    attributes = f"data-playback='{escaped_json}'" + (" standalone" if is_standalone else "")
    script = bundle_script(TAG_NAME, "autograd_core.view", "static/player.css", SCRIPTS)
    return f"<{TAG_NAME} {attributes}></{TAG_NAME}>{script}"
