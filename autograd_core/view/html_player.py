"""The HTML that all players share. A player is a custom element with an inline script."""

import functools
import html
import json
from importlib.resources import files

from . import palette

# static/playback.js defines a CSS custom property for each key.
PLAYER_COLORS = {
    "foreground": palette.INK,
    "background": palette.PAPER,
    "muted": palette.GREY,
    "forward": palette.FORWARD,
    "backward": palette.BACKWARD,
    "highlight": palette.HIGHLIGHT,
}


def render_document(title: str, body: str) -> str:
    """Return a complete HTML document with the unescaped text `title` and the markup `body`."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,"><title>{html.escape(title)}</title>\n'
        f'</head><body style="margin:0">\n{body}\n</body></html>\n'
    )


@functools.cache
def bundle_script(tag_name: str, package: str, stylesheet: str, scripts: tuple[str, ...]) -> str:
    """Return a <script> element that defines the custom element `tag_name`.

    `stylesheet` and `scripts` are paths of files in `package`. Their contents are appended to the
    shared playback controls, in one block that defines no globals and runs only if `tag_name` is
    not yet defined.
    """
    css = _read_file(__package__, "static/playback.css") + _read_file(package, stylesheet)
    source = "".join(
        [
            _read_file(__package__, "static/utilities.js"),
            _read_file(__package__, "static/playback.js"),
            *(_read_file(package, script) for script in scripts),
        ]
    )
    # A notebook stores one copy for each player, so indentation and comment lines are removed.
    lines = [line.strip() for line in source.splitlines()]
    code = "\n".join(line for line in lines if line and not line.startswith("//"))
    return (
        f'<script>"use strict"; if (!customElements.get("{tag_name}")) {{\n'
        f"const STYLESHEET = {json.dumps(' '.join(css.split()))};\n{code}\n}}</script>"
    )


def _read_file(package: str, path: str) -> str:
    return files(package).joinpath(path).read_text(encoding="utf-8")
