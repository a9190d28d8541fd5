"""`Diagram`: a `graphviz.Digraph` that renders with or without the `dot` executable."""

import base64
import functools
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr, suppress
from pathlib import Path
from typing import Any, Self

import graphviz

from ..palette import GREY, INK, PAPER
from .markup import BODY_FONT, make_label, make_table

FilePath = str | os.PathLike[str]

FILE_FORMATS = ("svg", "png", "pdf")
RANK_DIRECTIONS = ("LR", "RL", "TB", "BT")
PNG_DPI = 144
MIN_IMAGE_SCALE = 0.7  # text is too small to read below this scale
STDERR_DESCRIPTOR = 2


class NoGraphvizError(ImportError):
    """The error raised when neither the `dot` executable nor pygraphviz can be loaded."""

    def _render_traceback_(self) -> list[str]:
        """Return only the error message, which IPython displays instead of a traceback."""
        return [str(self)]


class Diagram(graphviz.Digraph):
    """A Graphviz graph with an opaque white background, so that it is legible on a dark page."""

    @classmethod
    def create_empty(cls, rankdir: str = "LR", format: str = "svg") -> Self:
        """Return an empty diagram with the layout direction `rankdir` and the output `format`.

        It has the default fonts, colors and spacing. Raise `ValueError` unless `rankdir` is in
        `RANK_DIRECTIONS`.
        """
        if rankdir not in RANK_DIRECTIONS:
            raise ValueError(f'draw: rankdir must be "LR", "RL", "TB" or "BT", got {rankdir!r}')
        font_attributes = {
            "fontname": "Arial,Helvetica,sans-serif",
            "fontsize": str(BODY_FONT),
            "fontcolor": INK,
        }
        page_attributes = {"bgcolor": PAPER, "pad": "0.15", "nodesep": "0.22", "ranksep": "0.4"}
        return cls(
            "picture",  # determines the default filename of `render`, which users rely on
            format=format,
            graph_attr={"rankdir": rankdir, "labeljust": "l", **font_attributes, **page_attributes},
            node_attr={"shape": "plain", "color": GREY, **font_attributes},
            edge_attr={"color": GREY, "arrowsize": "0.7", **font_attributes},
        )

    def set_caption(self, lines: list[str]) -> None:
        """Set the graph's label to the markup `lines`, unless `lines` is empty."""
        if lines:
            spacer_row = '<tr><td height="6"></td></tr>'
            rows = [spacer_row, *(f'<tr><td align="left">{line}</td></tr>' for line in lines)]
            self.graph_attr["label"] = make_label(make_table(rows, 'border="0" cellpadding="0"'))

    def write(self, path: FilePath | None) -> Self:
        """Render to `path` in the format of its extension, unless `path` is None. Return `self`.

        Raise `ValueError` unless the extension is .svg, .png or .pdf.
        """
        if path is not None:
            format = Path(path).suffix.removeprefix(".").lower()
            if format not in FILE_FORMATS:
                raise ValueError(
                    f"cannot write a diagram to {str(path)!r}: path must end in .svg, .png or .pdf"
                )
            Path(path).write_bytes(self.pipe(format=format))
        return self

    def pipe(
        self, format: str | None = None, *, encoding: str | None = None, **options: Any
    ) -> Any:
        """Render in `format`, and return bytes, or a string if `encoding` is not None.

        `options` are forwarded to `graphviz.Digraph.pipe`. Raise `NoGraphvizError` if neither `dot`
        nor pygraphviz can be loaded.
        """
        format = (format or self.format).lower()
        diagram = self.copy()
        if format == "png":  # setting dpi would crop an SVG
            diagram.graph_attr.setdefault("dpi", str(PNG_DPI))
        options["quiet"] = options.get("quiet") or sys.stderr is None  # pythonw has no stderr
        try:
            output = graphviz.Digraph.pipe(diagram, format=format, **options)
        except graphviz.ExecutableNotFound, OSError:  # dot is missing, or fails to start
            output = diagram._pipe_with_pygraphviz(format, **options)  # noqa: SLF001
        if format == "pdf":
            output = _remove_creation_date(output)
        return output.decode(encoding) if encoding else output

    def _pipe_with_pygraphviz(
        self,
        format: str,
        engine: str | None = None,
        renderer: str | None = None,
        formatter: str | None = None,
        neato_no_op: bool | int | None = None,
        quiet: bool = False,
    ) -> bytes:
        """Render the diagram in `format` in this process, and return the output bytes.

        `engine`, `renderer`, `formatter`, `neato_no_op` and `quiet` have the same meaning as in
        `graphviz.Digraph.pipe`.
        """
        plugin_parts = [format, renderer or self.renderer, formatter or self.formatter]
        plugin = ":".join(filter(None, plugin_parts))
        program = engine or self.engine
        if neato_no_op and program == "neato":
            program = "nop2" if neato_no_op == 2 else "nop"
        graph = _import_pygraphviz().AGraph(string=self.source)
        try:
            with _silence_stderr() if quiet else nullcontext():
                return graph.draw(format=plugin, prog=program)
        except (TypeError, ValueError) as error:  # pygraphviz raises TypeError for a missing plugin
            raise ValueError(f"cannot render as {plugin} with the engine {program}") from error

    def _render(
        self,
        engine: str,
        format: str,
        source_path: str,
        *,
        outfile: Path | None,
        raise_if_result_exists: bool,
        overwrite_filepath: bool,
        **pipe_options: Any,
    ) -> str:
        """Render to `outfile` with the layout `engine` in `format`, and return the file's path.

        `outfile` defaults to `source_path` plus the format's extension. This overrides the backend
        of the inherited `render` and `view`, which would require `dot`.
        """
        if raise_if_result_exists and overwrite_filepath:
            raise ValueError("overwrite_source cannot be combined with raise_if_result_exists")
        if outfile is None:
            suffixes = [pipe_options["formatter"], pipe_options["renderer"], format]
            outfile = Path(".".join([source_path, *filter(None, suffixes)]))
        elif not overwrite_filepath and outfile.resolve() == Path(source_path).resolve():
            raise ValueError(
                f"outfile {str(outfile)!r} is also the source file: "
                "change one of them, or pass overwrite_source=True"
            )
        if raise_if_result_exists and outfile.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(outfile)!r}")
        outfile.write_bytes(self.pipe(format=format, engine=engine, **pipe_options))
        return str(outfile)

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> dict[str, Any]:
        """Return the inherited MIME bundle, with the SVG also embedded in an HTML <img>.

        JupyterLab clips a wide SVG output, and hides all SVG outputs in an untrusted notebook.
        """
        bundle = super()._repr_mimebundle_(*args, **options)
        if svg := bundle.get("image/svg+xml"):
            bundle["text/html"] = make_image_tag(svg)
        return bundle

    def __repr__(self) -> str:
        return "<Diagram: display it in a notebook cell, or call .write('diagram.svg')>"


def make_image_tag(svg: str) -> str:
    """Return an <img> element of `svg` that scales down to fit the page width.

    The minimum scale is `MIN_IMAGE_SCALE`. An image that still exceeds the page width scrolls.
    """
    data_url = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    width = float(re.findall(r'<svg width="([\d.]+)pt"', svg)[0])
    style = f"max-width:100%;min-width:{MIN_IMAGE_SCALE * width:.0f}pt"
    return f'<img alt="A diagram" style="{style}" src="{data_url}">'


def _remove_creation_date(pdf: bytes) -> bytes:
    """Return `pdf` without its creation date, so that the output is reproducible.

    The date is overwritten with spaces, because a PDF stores byte offsets.
    """
    return re.sub(rb"/CreationDate \(.*?\)", lambda match: b" " * len(match[0]), pdf)


@functools.cache
def _import_pygraphviz() -> Any:
    """Import and initialize pygraphviz, and return the module or raise `NoGraphvizError`."""
    try:
        import pygraphviz
    except (ImportError, OSError) as error:
        raise NoGraphvizError(
            "rendering a diagram requires Graphviz: install it (apt install graphviz, brew install "
            "graphviz or winget install graphviz) and add dot to the PATH. "
            f"The fallback, pygraphviz, failed to load ({error})"
        ) from None

    # The wheel's Fontconfig can be older than the system's font configuration. The first text
    # layout then prints a harmless warning, which a notebook would display in red.
    with _silence_stderr():
        pygraphviz.AGraph(string="digraph { text }").layout("dot")
    return pygraphviz


@contextmanager
def _silence_stderr() -> Iterator[None]:
    """Discard all output to stderr, from Python code and C libraries, within the context."""
    with ExitStack() as cleanup:
        cleanup.enter_context(redirect_stderr(io.StringIO()))
        with suppress(OSError):  # a program without a console may have no such descriptor
            original_descriptor = os.dup(STDERR_DESCRIPTOR)
            cleanup.callback(os.close, original_descriptor)
            cleanup.callback(os.dup2, original_descriptor, STDERR_DESCRIPTOR)
            null_file = cleanup.enter_context(open(os.devnull, "wb"))
            os.dup2(null_file.fileno(), STDERR_DESCRIPTOR)
        yield
