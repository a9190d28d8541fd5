"""Tests of exporting the steps of an explanation as PDF pages and GIF frames."""

import numpy as np
import pytest
from PIL import Image, ImageSequence
from pypdf import PdfReader

from autograd_core import Value, explain
from autograd_core.view import Diagram, format_markup
from autograd_core.view.explanation.slides import save_slides


@pytest.fixture
def diagrams(diamond):
    return [step.draw() for step in explain(diamond["y"], names=diamond)]


def create_red_node_diagram(caption_lines):
    diagram = Diagram.create_empty()
    diagram.node("red", "", shape="box", style="filled", color="#ff0000")
    diagram.set_caption([format_markup(line) for line in caption_lines])
    return diagram


def test_pdf_has_one_equally_sized_vector_page_per_step(diagrams, tmp_path):
    save_slides(diagrams, tmp_path / "steps.PDF")
    pages = PdfReader(tmp_path / "steps.PDF").pages
    assert len(pages) == 4
    assert len({tuple(page.mediabox) for page in pages}) == 1
    assert not any(page.images for page in pages)
    page_texts = ["".join(page.extract_text().split()) for page in pages]
    assert ["2of2" in text for text in page_texts] == [False, False, False, True]


def test_gif_has_one_frame_per_step_and_longer_last_frame(diagrams, tmp_path):
    save_slides(diagrams, tmp_path / "steps.gif")
    with Image.open(tmp_path / "steps.gif") as gif:
        *durations, last_duration = [
            frame.info["duration"] for frame in ImageSequence.Iterator(gif)
        ]
        assert gif.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    assert len(durations) == 3
    assert 1000 <= max(durations) < last_duration


def test_graph_position_is_independent_of_caption(tmp_path):
    captions = [["short"], ["much longer than the graph is wide " * 2], ["one", "two", "three"]]
    save_slides([create_red_node_diagram(lines) for lines in captions], tmp_path / "steps.gif")
    with Image.open(tmp_path / "steps.gif") as gif:
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    red_masks = [(frame[..., 0] > 240) & (frame[..., 1] < 15) for frame in frames]
    assert len(red_masks) == 3
    assert red_masks[0].sum() > 1000
    assert all((mask == red_masks[0]).all() for mask in red_masks)
    for frame in frames:  # a white border shows that nothing is cropped
        assert frame[[0, -1]].min() == frame[:, [0, -1]].min() == 255


@pytest.mark.parametrize("extension", ["pdf", "gif"])
def test_slides_are_deterministic(diagrams, tmp_path, extension):
    paths = [tmp_path / f"{name}.{extension}" for name in "ab"]
    for path in paths:
        save_slides(diagrams, path)
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_save_rejects_too_many_steps_and_preserves_existing_pdf(tmp_path):
    path = tmp_path / "steps.pdf"
    explain(Value(2) * Value(3)).save(path)
    with pytest.raises(ValueError, match="too many"):
        explain(sum([Value(1)] * 200)).save(path)
    assert len(PdfReader(path).pages) == 2


def test_save_slides_rejects_unknown_extension_and_empty_sequence(diagrams, tmp_path):
    with pytest.raises(ValueError, match=r"\.pdf or \.gif"):
        save_slides(diagrams, tmp_path / "steps.pptx")
    with pytest.raises(ValueError, match="no steps"):
        save_slides([step.draw() for step in explain(Value(1))], tmp_path / "steps.pdf")
