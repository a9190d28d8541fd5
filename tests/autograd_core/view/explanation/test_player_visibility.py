"""Each step of the explanation player is fully visible on a phone, a laptop and a projector."""

import json
import shutil
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

import autograd_core as ag
import nn
from autograd_core import Value, explain
from tests.autograd_core.view.explanation.firefox import launch_firefox

VISIBILITY_SCRIPT = Path(__file__).with_name("visibility.js").read_text(encoding="utf-8")
PLAYER_EXPRESSION = "document.querySelector('autograd-explanation')"
WEBDRIVER_PAGE_DOWN = "\ue00f"


class Screen(NamedTuple):
    """The width and height of a browser window and its minimum legible font size, in pixels."""

    width: int
    height: int
    min_font_size: int


SCREENS = {
    "phone": Screen(390, 844, 9),
    "laptop": Screen(1366, 768, 11),
    "projector": Screen(1920, 1080, 15),
}


def build_small_expression():
    a, b = Value(2, label="a"), Value(-3, label="b")
    return a * b + a.tanh()


def build_long_expression():
    w, x = Value(0.5, label="w"), Value(2, label="x")
    return (((w * x + 1).tanh() * 2 - 0.5) ** 2 + 1).log() * x + w


def build_network_loss():
    return (nn.MLP(2, [4, 4, 1], seed=0)([0.5, -1]) - 1) ** 2


def build_xor_loss():
    model = nn.MLP(2, [3, 1], activation="tanh", seed=0)
    return sum((model([a, b]) - (a ^ b)) ** 2 for a in (0, 1) for b in (0, 1))


GRAPH_BUILDERS = {
    "small": build_small_expression,
    "long": build_long_expression,
    "network": build_network_loss,
    "xor": build_xor_loss,
}


@pytest.fixture(scope="module")
def player_urls(tmp_path_factory):
    """Save a player for each entry of `GRAPH_BUILDERS`, and return a dict from name to file URL."""
    directory = tmp_path_factory.mktemp("players")
    for name, build_graph in GRAPH_BUILDERS.items():
        explain(build_graph()).save(directory / f"{name}.html")
    return {name: (directory / f"{name}.html").as_uri() for name in GRAPH_BUILDERS}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    executable = shutil.which("firefox") or shutil.which("firefox-esr")
    if not executable:
        pytest.skip("firefox is not on the PATH")
    with launch_firefox(executable, tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture
def open_player(browser, player_urls):
    """Yield a function that opens one of `player_urls` in `browser`; fail on any page error."""
    pages = []
    errors = []

    def open_page(graph_name, screen_name, **options):
        width, height, _ = SCREENS[screen_name]
        options.setdefault("reduced_motion", "reduce")
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(player_urls[graph_name])
        page.wait_for_function(f"!!{PLAYER_EXPRESSION}.viewport")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


def check_visibility(page, screen_name, current_step=None):
    """Run visibility.js on `page` with the minimum font size of `screen_name`; return its report.

    Check every step if `current_step` is None. Otherwise, check only the displayed step, whose
    index is `current_step`.
    """
    options = {"minFontSize": SCREENS[screen_name].min_font_size}
    if current_step is not None:
        options["currentStep"] = current_step
    return page.locator("autograd-explanation").evaluate(VISIBILITY_SCRIPT, options)


def get_view_box(page):
    return [float(x) for x in page.get_attribute("#viewport > svg", "viewBox").split()]


@pytest.mark.parametrize("graph_name", GRAPH_BUILDERS)
@pytest.mark.parametrize("screen_name", SCREENS)
def test_every_step_is_visible_in_chromium(open_player, screen_name, graph_name):
    report = check_visibility(open_player(graph_name, screen_name), screen_name)
    assert report["failures"] == []
    assert report["edgeCount"] >= 10
    if graph_name == "long":
        assert report["dockedNodeCount"] > 0


@pytest.mark.parametrize("graph_name", GRAPH_BUILDERS)
@pytest.mark.parametrize("screen_name", SCREENS)
def test_every_step_is_visible_in_firefox(firefox, player_urls, screen_name, graph_name):
    width, height, min_font_size = SCREENS[screen_name]
    firefox.load_page(player_urls[graph_name], width, height)
    options = json.dumps({"minFontSize": min_font_size})
    report = firefox.evaluate_script(f"({VISIBILITY_SCRIPT})({PLAYER_EXPRESSION}, {options})")
    assert report["failures"] == []
    assert report["edgeCount"] >= 10


def test_player_handles_clicks_keys_and_drags_in_firefox(firefox, player_urls):
    def read_property(element_id, expression):
        element = f"{PLAYER_EXPRESSION}.shadowRoot.getElementById('{element_id}')"
        return firefox.evaluate_script(f"{element}.{expression}")

    firefox.load_page(player_urls["long"], 1366, 768)
    button_box = read_property("next", "getBoundingClientRect()")
    firefox.click_point(button_box["x"] + 9, button_box["y"] + 9)
    firefox.press_key(WEBDRIVER_PAGE_DOWN)
    assert read_property("slider", "value") == "2"
    for label in ["Pause", "Play"]:
        firefox.press_key(" ")
        assert read_property("play", "textContent") == label
    initial_x = read_property("v0", "getBoundingClientRect().x")
    firefox.drag_pointer((700, 500), (600, 500))
    assert read_property("v0", "getBoundingClientRect().x") == pytest.approx(initial_x - 100, abs=1)


def test_dock_covers_column_of_node_below_viewport(open_player):
    page = open_player("network", "laptop")
    page.set_viewport_size({"width": 1366, "height": 580})
    page.locator("#slider").fill("9")  # a neuron sums all four outputs of the previous layer
    docked_nodes = f"{PLAYER_EXPRESSION}.shadowRoot.querySelectorAll('#dock > .node')"
    page.wait_for_function(f"{docked_nodes}.length === 4")
    dock_box = page.locator("#dock > rect").bounding_box()
    node_box = page.locator("#n2").bounding_box()
    assert node_box["x"] + node_box["width"] < dock_box["x"] + dock_box["width"]


def test_visibility_check_detects_off_screen_node(open_player):
    page = open_player("long", "phone")
    page.locator("#slider").fill("5")
    page.mouse.move(380, 500)
    page.mouse.down()
    page.mouse.move(10, 500)
    failures = check_visibility(page, "phone", current_step=5)["failures"]
    assert any("unreadable node" in failure for failure in failures)


@pytest.mark.parametrize("graph_name", ["long", "network"])
def test_zoom_centers_on_highlighted_edge_and_persists_across_steps(open_player, graph_name):
    page = open_player(graph_name, "laptop")
    page.locator("#slider").fill("12")
    initial_width = get_view_box(page)[2]
    for _ in range(2):
        page.click("#zoom-in")
        assert check_visibility(page, "laptop", current_step=12)["failures"] == []
    assert check_visibility(page, "laptop")["failures"] == []
    assert get_view_box(page)[2] < initial_width / 1.5


def test_fit_shows_all_nodes_and_next_step_restores_readable_scale(open_player):
    page = open_player("long", "phone")
    assert page.locator("#visible-region").is_visible()
    page.click("#zoom-to-fit")
    boxes = [node.bounding_box() for node in page.locator("#viewport .node").all()]
    assert all(0 <= box["x"] <= SCREENS["phone"].width - box["width"] for box in boxes)
    assert not page.locator("#visible-region").is_visible()
    page.click("#next")
    assert check_visibility(page, "phone", current_step=1)["failures"] == []


def test_click_on_overview_pans_viewport(open_player):
    page = open_player("long", "phone")
    thumbnail_box = page.locator("#thumbnail > rect:not(#visible-region)").last.bounding_box()
    page.mouse.click(
        thumbnail_box["x"] + thumbnail_box["width"] / 2,
        thumbnail_box["y"] + thumbnail_box["height"] / 2,
    )
    node_box = page.locator("#viewport .node").last.bounding_box()
    assert 0 < node_box["x"] < SCREENS["phone"].width - node_box["width"]


@pytest.mark.parametrize("reduced_motion", ["no-preference", "reduce"])
def test_viewport_transition_is_animated_unless_motion_is_reduced(open_player, reduced_motion):
    page = open_player("long", "phone", reduced_motion=reduced_motion)
    page.clock.install(time=0)
    page.clock.pause_at(60)
    positions = [get_view_box(page)[0]]
    page.locator("#slider").fill("9")
    for _ in range(20):
        page.clock.run_for(50)
        positions.append(get_view_box(page)[0])
    max_increment = max(b - a for a, b in pairwise(positions))
    total_distance = positions[-1] - positions[0]
    assert total_distance > 500
    assert check_visibility(page, "phone", current_step=9)["failures"] == []
    if reduced_motion == "reduce":
        assert max_increment == total_distance
    else:
        assert max_increment < total_distance / 5


def test_touch_drag_pans_and_pinch_zooms(open_player):
    page = open_player("long", "phone", has_touch=True, is_mobile=True)
    devtools_session = page.context.new_cdp_session(page)

    def dispatch_touch(event_type, xs):
        points = [{"x": x, "y": 450, "id": touch_id} for touch_id, x in enumerate(xs)]
        parameters = {"type": event_type, "touchPoints": points}
        devtools_session.send("Input.dispatchTouchEvent", parameters)

    def simulate_gesture(start_xs, *later_xs):
        dispatch_touch("touchStart", start_xs)
        for xs in later_xs:
            dispatch_touch("touchMove", xs)
        dispatch_touch("touchEnd", [])

    left, _, width, _ = get_view_box(page)
    simulate_gesture([350], [250], [155])
    assert get_view_box(page)[0] == pytest.approx(left + width / 2)
    simulate_gesture([145, 245], [120, 270], [95, 295])
    assert get_view_box(page)[2] == pytest.approx(width / 2)
    assert page.evaluate("visualViewport.scale") == 1


def test_standalone_player_fills_window_and_handles_page_keys_with_any_focus(open_player):
    page = open_player("small", "projector")
    assert page.locator("main").bounding_box() == {"x": 0, "y": 0, "width": 1920, "height": 1080}
    assert page.locator("#v0").bounding_box()["height"] > 150
    for step, selector in enumerate(["#captions", "#viewport", "#status", "#zoom-to-fit"], 1):
        page.click(selector)
        page.keyboard.press("PageDown")
        assert page.input_value("#slider") == str(step)
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("PageUp")
    assert page.input_value("#slider") == "3"


def test_dock_reports_count_when_not_all_nodes_fit(open_player, tmp_path):
    page = open_player("small", "phone")
    explain(ag.logsumexp([Value(i) for i in range(40)])).save(tmp_path / "many_operands.html")
    page.goto((tmp_path / "many_operands.html").as_uri())
    page.click("#next")
    docked_count = page.locator("#dock > .node").count()
    assert docked_count > 3
    assert f"({docked_count} of " in page.text_content("#dock > text")
