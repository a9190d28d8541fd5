"""Tests of the controls and the content of the explanation player in Chromium."""

import pytest

import autograd_core as ag
from autograd_core import Value, explain
from autograd_core.view import format_number

PAGE_WIDTH = 900


@pytest.fixture
def page(browser):
    """Yield a new page of `browser`; fail on any page error, console message or network request."""
    page = browser.new_page(viewport={"width": PAGE_WIDTH, "height": 800}, reduced_motion="reduce")
    page.set_default_timeout(10_000)
    errors = []

    def check_request(request):
        if not request.url.startswith(("file:", "data:")):
            errors.append(request.url)

    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", check_request)
    yield page
    page.close()
    assert not errors


@pytest.fixture
def open_player(page, tmp_path):
    def save_and_open(explanation):
        explanation.save(tmp_path / "steps.html")
        page.goto((tmp_path / "steps.html").as_uri())

    return save_and_open


def read_node_texts(page):
    """Return a dict from node name to the (data, gradient) text that is visible on `page`."""
    texts_by_node = page.locator(".node[id^=v]").evaluate_all(
        """nodes => nodes.map(node => [...node.querySelectorAll("text")].map(
            text => getComputedStyle(text).visibility === "visible" ? text.textContent : ""))"""
    )
    return {texts[0].split(" = ")[0]: (texts[2], texts[4]) for texts in texts_by_node}


def get_view_box(page):
    return [float(x) for x in page.get_attribute("#viewport > svg", "viewBox").split()]


def build_sine_chain(length):
    y = Value(1)
    for _ in range(length):
        y = y.sin()
    return y


def test_controls_step_through_both_passes_and_gradient_accumulates(page, open_player, diamond):
    open_player(explain(diamond["y"], diamond))
    blank_texts = ("", "")
    assert read_node_texts(page) == {
        "x": ("3", ""),
        "double": blank_texts,
        "shifted": blank_texts,
        "y": blank_texts,
    }
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#caption .equation") == "double = x * 2 = 3 * 2 = 6"
    assert page.inner_text("#caption .definitions").startswith("A local derivative is")

    for _ in range(6):
        page.click("#next")
    assert page.inner_text("#caption .equation") == "x.grad += local × upstream = 1 × 6 = 6"
    assert read_node_texts(page)["x"] == ("3", "6")

    page.keyboard.press("ArrowRight")
    assert "x.grad = 6 + 14 = 20" in page.inner_text("#caption .running-sum")
    assert read_node_texts(page)["x"] == ("3", "20")
    assert page.locator(".edge.highlighted text").all_text_contents() == ["2"]

    page.click("#back")
    page.keyboard.press("ArrowLeft")
    assert read_node_texts(page)["x"] == ("3", "")
    assert read_node_texts(page)["shifted"] == ("7", "6")
    page.locator("#slider").fill("3")
    assert read_node_texts(page)["y"] == ("42", "")


def test_last_frame_matches_backward(page, open_player):
    a, b = Value(0.7), Value(-1.3)
    net_input = ag.dot([a, b], [b, 2.0], a)
    inactive = b.relu()
    activation = net_input.tanh()
    y = ag.logsumexp([activation, inactive, a])
    nodes = {name: x for name, x in locals().items() if isinstance(x, Value)}
    open_player(explain(y, nodes))
    page.keyboard.press("End")
    y.backward()
    assert read_node_texts(page) == {
        name: (format_number(x.data), format_number(x.grad)) for name, x in nodes.items()
    }


def test_last_frame_shows_forward_mode_derivatives(page, open_player, diamond):
    open_player(explain(diamond["y"], diamond, wrt=diamond["x"]))
    page.keyboard.press("End")
    assert page.inner_text("#caption .equation") == "∂y/∂x = 20"
    assert [derivative for _, derivative in read_node_texts(page).values()] == ["1", "2", "1", "20"]


def test_playback_starts_pauses_and_stops_at_last_frame(page, open_player, diamond):
    page.clock.install()
    open_player(explain(diamond["y"]))
    page.click("#play")
    page.clock.run_for(1500)
    page.click("#play")
    paused_status = page.inner_text("#status")
    page.clock.run_for(5000)
    assert page.inner_text("#status") == paused_status != "0 / 9"
    page.click("#play")
    page.clock.run_for(60_000)
    assert (page.inner_text("#status"), page.inner_text("#play")) == ("9 / 9", "Play")


def test_viewport_follows_step_pans_and_zooms_on_large_graph(page, open_player):
    open_player(explain(build_sine_chain(40)))
    page.wait_for_function("!!document.querySelector('autograd-explanation').viewport")
    page.locator("#slider").fill("20")
    assert 0 < page.locator(".node.highlighted").bounding_box()["x"] < PAGE_WIDTH

    left, _, width, _ = get_view_box(page)
    page.mouse.move(500, 500)
    page.mouse.down()
    page.mouse.move(400, 500)
    page.mouse.up()
    assert get_view_box(page)[0] == pytest.approx(left + 100 * width / PAGE_WIDTH)
    page.click("#zoom-in")
    assert get_view_box(page)[2] == pytest.approx(width / 1.4)
    page.click("#zoom-to-fit")
    assert get_view_box(page)[2] > 4 * width


def test_two_players_on_one_page_are_independent(page, diamond):
    page.set_content(explain(diamond["y"])._repr_html_() * 2)
    page.locator("#next").nth(1).click()
    page.keyboard.press("ArrowRight")
    assert page.locator("#status").all_inner_texts() == ["0 / 9", "2 / 9"]
    assert not page.locator("img").first.is_visible()


def test_static_diagram_is_displayed_without_scripts(browser, diamond, tmp_path):
    steps = explain(diamond["y"])
    page = browser.new_page(java_script_enabled=False)
    page.set_content(steps._repr_html_())
    assert page.locator("img").bounding_box()["height"] > 100
    steps.save(tmp_path / "steps.html")
    page.goto((tmp_path / "steps.html").as_uri())
    assert "20" in page.locator("svg text").all_text_contents()
    page.close()


def test_markup_in_label_is_escaped(page, open_player):
    label = "'\"</script><i id=x>&amp;∂"
    open_player(explain(Value(1, label=label) * 2))
    assert page.inner_text("#caption .equation") == f"{label} = 1"
    assert label in read_node_texts(page)
    assert page.locator("#x").count() == 0


def test_diagram_scales_to_cell_width_down_to_70_percent(page):
    y = build_sine_chain(4)
    page.set_content(ag.draw(y)._repr_mimebundle_()["text/html"])
    assert page.locator("img").bounding_box()["width"] == pytest.approx(PAGE_WIDTH, abs=20)
    y = build_sine_chain(9)
    page.set_content(ag.draw(y)._repr_mimebundle_()["text/html"])
    scale = page.locator("img").evaluate("image => image.width / image.naturalWidth")
    assert scale == pytest.approx(0.7, abs=0.01)
