"""End-to-end tests of diagrams and the explanation player in JupyterLab."""

from pathlib import Path

import nbformat

from autograd_core import Value, draw, explain

VISIBILITY_SCRIPT = Path(__file__).with_name("visibility.js").read_text(encoding="utf-8")
NETWORK_CELL = """import nn
from autograd_core import explain
explain((nn.MLP(2, [4, 4, 1], seed=0)([0.5, -1]) - 1) ** 2)"""

# JupyterLab binds Escape only in edit mode. An extra binding shows that the key propagates.
COMMAND_LOG_SCRIPT = """() => {
    jupyterapp.commands.addKeyBinding(
        { keys: ["Escape"], selector: ".jp-Notebook", command: "notebook:enter-command-mode" });
    window.commandLog = [];
    jupyterapp.commands.commandExecuted.connect((_, { id }) => commandLog.push(id));
}"""


def test_player_handles_its_keys_and_propagates_others_to_jupyterlab(open_notebook):
    page = open_notebook(NETWORK_CELL, "6 * 7")
    page.emulate_media(reduced_motion="reduce")
    page.keyboard.press("Shift+Enter")
    page.click("autograd-explanation #next")
    for key in ["ArrowRight", "PageDown", "ArrowLeft"]:
        page.keyboard.press(key)
    assert page.input_value("#slider") == "2"
    for label in ["Pause", "Play"]:
        page.keyboard.press("Space")
        assert page.inner_text("#play") == label

    player = page.locator("autograd-explanation")
    player.evaluate("player => player.scrollIntoView()")
    assert player.evaluate(VISIBILITY_SCRIPT, {"minFontSize": 10})["failures"] == []

    page.evaluate(COMMAND_LOG_SCRIPT)
    for key, command in [
        ("Control+s", "docmanager:save"),
        ("Escape", "notebook:enter-command-mode"),
        ("Shift+Enter", "notebook:run-cell-and-select-next"),
    ]:
        page.click("autograd-explanation #back")
        page.evaluate("commandLog.length = 0")
        page.keyboard.press(key)
        page.wait_for_function("id => commandLog.includes(id)", arg=command, timeout=10_000)

    page.wait_for_selector(".jp-InputPrompt:text('[2]:')")
    page.click(".jp-Cell:nth-child(2) .cm-content")
    page.keyboard.type(" + 1")
    assert page.inner_text(".jp-Cell:nth-child(2) .cm-content") == "6 * 7 + 1"


def test_untrusted_notebook_displays_static_diagrams(open_notebook):
    y = Value(2) * 3
    bundles = [draw(y)._repr_mimebundle_(), {"text/html": explain(y)._repr_html_()}]
    outputs = [nbformat.v4.new_output("display_data", bundle) for bundle in bundles]
    page = open_notebook(nbformat.v4.new_code_cell("y", outputs=outputs))
    assert page.locator("autograd-explanation").count() == 0  # JupyterLab sanitized the output
    images = page.locator(".jp-OutputArea-output img:visible")
    is_loaded = images.evaluate_all("images => images.map(image => image.naturalWidth > 100)")
    assert is_loaded == [True, True]
