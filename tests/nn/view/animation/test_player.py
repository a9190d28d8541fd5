"""Browser tests of the training animation player, as a standalone page and in JupyterLab."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nn
from autograd_core import Value, explain
from nn.view.animation.rasterizer import HEADING_HEIGHT

X, Y = nn.datasets.spirals(90, classes=3)
SCREEN_SIZES = {"phone": (390, 844), "laptop": (1366, 768), "projector": (1920, 1080)}

# Logs the bounding box and the font size of each `fillText` call, in canvas pixels.
# The player calls `scale` once per frame, which resets the log.
TEXT_LOG_SCRIPT = """{
  const prototype = CanvasRenderingContext2D.prototype;
  const { fillText, scale } = prototype;
  prototype.scale = function (...factors) {
    this.canvas.textLog = [];
    scale.apply(this, factors);
  };
  prototype.fillText = function (text, x, y) {
    const metrics = this.measureText(text);
    const pixelScale = this.getTransform().a;
    const box = [
      x - metrics.actualBoundingBoxLeft, y - metrics.actualBoundingBoxAscent,
      x + metrics.actualBoundingBoxRight, y + metrics.actualBoundingBoxDescent,
    ].map(coordinate => coordinate * pixelScale);
    const fontSize = pixelScale * this.font.match(/(\\d+)px/)[1];
    this.canvas.textLog.push({ text, box, fontSize });
    fillText.call(this, text, x, y);
  };
}"""

SETUP_SOURCE = "import time, nn\nX, y = nn.datasets.moons()\nmodel = nn.MLP(2, [4, 1], seed=0)\n"


@pytest.fixture(scope="module")
def animation():
    model = nn.MLP(2, [5, 4, 3], activation="tanh", seed=0)
    return nn.watch(model, X, Y, "cross_entropy", epochs=12, validation=(X[:9] + 0.05, Y[:9]))


@pytest.fixture
def open_player(browser, tmp_path):
    """Yield a function that saves `animation` in `tmp_path` and returns its page in `browser`.

    Teardown asserts that no page raised an error, logged a message or sent an HTTP request.
    """
    pages = []
    errors = []

    def record_http_request(request):
        if request.url.startswith("http"):
            errors.append(request.url)

    def save_and_open(animation, screen_name="laptop", **options):
        width, height = SCREEN_SIZES[screen_name]
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", record_http_request)
        page.add_init_script(TEXT_LOG_SCRIPT)
        animation.save(tmp_path / "animation.html")
        page.goto((tmp_path / "animation.html").as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_selector("canvas")
        return page

    yield save_and_open
    for page in pages:
        page.close()
    assert not errors


def has_overlap(a, b):
    """Return whether the boxes `a` and `b`, each `(left, top, right, bottom)`, intersect."""
    return min(a[2], b[2]) > max(a[0], b[0]) and min(a[3], b[3]) > max(a[1], b[1])


def assert_text_is_readable(page):
    """Assert that each canvas label on `page` is inside its canvas and overlaps no other label.

    Also assert that the font size is at least 11 px.
    """
    script = "canvases => canvases.map(({ width, height, textLog }) => [width, height, textLog])"
    for width, height, labels in page.locator("canvas").evaluate_all(script):
        assert labels
        for label in labels:
            left, top, right, bottom = label["box"]
            assert 0 <= left < right <= width and 0 <= top < bottom <= height, label
            assert label["fontSize"] >= 11, label
        assert [(a, b) for a, b in combinations(labels, 2) if has_overlap(a["box"], b["box"])] == []


@pytest.mark.parametrize("screen_name", SCREEN_SIZES)
def test_every_frame_fits_screen_with_readable_text(open_player, animation, screen_name):
    page = open_player(animation, screen_name)
    width, height = SCREEN_SIZES[screen_name]
    for epoch in range(13):
        page.keyboard.press("PageDown" if epoch else "Home")
        assert page.inner_text("#status") == f"Epoch {epoch} of 12"
        assert_text_is_readable(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if screen_name == "phone":  # the panels form one column, and the controls stay visible
        page.locator("canvas").last.scroll_into_view_if_needed()
        button_box = page.locator("#play").bounding_box()
        assert button_box["y"] >= 0
        assert button_box["height"] >= 40
    else:
        assert 0.9 * height < page.locator("main").bounding_box()["height"] <= height


@pytest.mark.filterwarnings("ignore:training diverged")
@pytest.mark.parametrize(
    ("input_count", "layer_sizes", "options"),
    [
        (2, [2] * 11 + [1], {"epochs": 3}),
        (2, [2] * 20 + [1], {"epochs": 3}),
        (1, [30, 1], {"epochs": 3}),
        (2, [3, 1], {"optimizer": "sgd", "lr": 50}),
    ],
)
def test_text_is_readable_for_deep_wide_or_diverged_networks_with_long_names(
    open_player, input_count, layer_sizes, options
):
    column_names = ["the length of the petal, in centimeters", "its width, also in centimeters"]
    table = pd.DataFrame(X[:, :input_count], columns=column_names[:input_count])
    model = nn.MLP(input_count, layer_sizes, activation="sigmoid", seed=0)
    page = open_player(nn.watch(model, table, X[:, 1] * 1e5, **options), "phone")
    assert_text_is_readable(page)


def test_canvas_matches_saved_png(open_player, animation, tmp_path):
    def downsample_image(image):
        return np.asarray(image.convert("RGB").resize((42, 29)), float)

    animation.save(tmp_path / "last_frame.png")
    png = Image.open(tmp_path / "last_frame.png")
    expected = downsample_image(png.crop((0, 2 * HEADING_HEIGHT, *png.size)))
    screenshot = open_player(animation).locator("#panels").screenshot()
    actual = downsample_image(Image.open(io.BytesIO(screenshot)))
    assert abs(expected - actual).mean() < 2
    assert expected.std() > 10


def test_playback_restarts_pauses_and_stops_at_last_frame(open_player, animation):
    page = open_player(animation)
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.click("#play")
    page.clock.run_for(400)
    page.click("#next")
    page.clock.run_for(5000)
    assert (page.inner_text("#status"), page.inner_text("#play")) == ("Epoch 4 of 12", "Play")
    page.keyboard.press("Space")  # toggles playback, although Next was the last button clicked
    assert page.inner_text("#play") == "Pause"
    page.clock.run_for(5000)
    assert (page.inner_text("#status"), page.inner_text("#play")) == ("Epoch 12 of 12", "Play")
    page.locator("#slider").fill("7")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#status") == "Epoch 6 of 12"


def test_unbound_keys_propagate_to_page(open_player, animation):
    page = open_player(animation)
    page.click("#back")
    page.evaluate("""() => {
        window.propagatedKeys = [];
        window.onkeydown = event => {
            if (!event.defaultPrevented) propagatedKeys.push(event.key);
        };
    }""")
    for key in ("ArrowLeft", "Escape", "Shift+Enter", "Alt+End", "Space", "ArrowDown"):
        page.keyboard.press(key)
    expected_keys = ["Escape", "Shift", "Enter", "Alt", "End", "ArrowDown"]
    assert page.evaluate("propagatedKeys") == expected_keys


def test_tap_on_thumbnail_enlarges_it_in_output_panel(open_player, animation):
    page = open_player(animation, "phone", has_touch=True)
    network_canvas, output_canvas = page.locator("canvas").all()[:2]
    box = network_canvas.bounding_box()
    initial_screenshot = output_canvas.screenshot()
    network_canvas.tap(position={"x": box["width"] * 153 / 420, "y": box["height"] * 211 / 400})
    assert output_canvas.get_attribute("aria-label").startswith("Activation of h1_3;")
    assert output_canvas.screenshot() != initial_screenshot
    output_canvas.tap()
    assert output_canvas.get_attribute("aria-label").startswith("Output")


def test_markup_in_column_name_is_escaped(open_player):
    name = "'\"</script><i id=x>&amp;$∂$"
    table = pd.DataFrame({name: [0, 1]})
    page = open_player(nn.watch(nn.Neuron(1, seed=0), table, [0, 2], epochs=1))
    assert name in page.locator("canvas").nth(1).get_attribute("aria-label")
    assert page.locator("#x").count() == 0


def test_last_frame_is_displayed_without_scripts(open_player, animation):
    page = open_player(animation, "phone", java_script_enabled=False)
    assert page.get_by_alt_text("Epoch 12 of 12").bounding_box()["width"] == 390


def test_two_players_on_one_page_are_independent(open_player, animation):
    page = open_player(animation)
    page.set_content(animation._repr_mimebundle_()["text/html"] * 2)
    page.locator("#back").nth(1).click()
    page.keyboard.press("ArrowLeft")
    assert page.locator("#status").all_inner_texts() == ["Epoch 12 of 12", "Epoch 10 of 12"]


def test_animation_and_explanation_on_one_page_have_independent_controls(open_player, animation):
    page = open_player(animation)
    explanation_html = explain(Value(2) * 3)._repr_html_()
    page.set_content(explanation_html + animation._repr_mimebundle_()["text/html"])
    page.click("autograd-animation #back")
    page.click("autograd-explanation #next")
    page.keyboard.press("ArrowRight")
    assert page.locator("#status").all_inner_texts() == ["2 / 4", "Epoch 11 of 12"]


def test_jupyterlab_updates_one_preview_and_replaces_it_with_player(open_notebook):
    slow_run_source = "nn.watch(model, X, y, epochs=60, callback=lambda _: time.sleep(0.1))"
    page = open_notebook(SETUP_SOURCE + slow_run_source, "print('the next', 'cell')")
    page.keyboard.press("Shift+Enter")
    preview = page.locator(".jp-OutputArea img[alt*=training]")
    first_heading = preview.get_attribute("alt")
    page.wait_for_selector(f".jp-OutputArea img[alt*=training]:not([alt='{first_heading}'])")
    assert preview.count() == 1
    page.wait_for_selector("autograd-animation canvas")
    page.get_by_text("[1]:").first.wait_for()
    assert page.locator(".jp-OutputArea-child").count() == 1
    assert preview.count() == 0

    page.click("autograd-animation #back")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("autograd-animation #status") == "Epoch 1 of 60"
    page.keyboard.press("Control+s")
    page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty")
    page.keyboard.press("Shift+Enter")
    page.get_by_text("[2]:").first.wait_for()


def test_jupyterlab_displays_stored_animation_and_player_of_interrupted_run(open_notebook):
    page = open_notebook(
        SETUP_SOURCE + "animation = nn.watch(model, X, y, epochs=2, progress=False)",
        "animation",
        "nn.watch(model, X, y, epochs=10**9)",
    )
    for _ in range(3):
        page.keyboard.press("Shift+Enter")
    page.wait_for_selector("img[alt*=training]", state="attached")
    page.evaluate("jupyterapp.commands.execute('notebook:interrupt-kernel')")
    page.locator("#status", has_text="interrupted").wait_for(state="attached")

    cells_expression = "jupyterapp.shell.currentWidget.content.model.toJSON().cells"
    page.wait_for_function(f"{cells_expression}[2].outputs.length == 2")
    outputs_by_cell = page.evaluate(f"{cells_expression}.map(cell => cell.outputs)")
    assignment_outputs, (display_output,), (_, error_output), *_ = outputs_by_cell
    assert not assignment_outputs
    assert "<autograd-animation" in display_output["data"]["text/html"]
    assert error_output["ename"] == "KeyboardInterrupt"
