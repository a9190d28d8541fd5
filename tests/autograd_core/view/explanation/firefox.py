"""A WebDriver BiDi client for stock Firefox, since Playwright requires its own patched build."""

import json
import re
import subprocess
import time
from contextlib import closing, contextmanager

import websocket

TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.1


class FirefoxTab:
    """A Firefox tab that is controlled by WebDriver BiDi commands sent over `socket`."""

    def __init__(self, socket):
        self.socket = socket
        self.send_command("session.new", capabilities={})
        self.context = self.send_command("browsingContext.create", type="tab")["context"]

    def send_command(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        response = json.loads(self.socket.recv())
        assert response["type"] == "success", response
        return response["result"]

    def load_page(self, url, width, height):
        """Open `url` in a viewport of `width` by `height` pixels, and wait until it is rendered."""
        viewport = {"width": width, "height": height}
        self.send_command("browsingContext.setViewport", context=self.context, viewport=viewport)
        self.send_command(
            "browsingContext.navigate", context=self.context, url=url, wait="complete"
        )
        self.evaluate_script(
            "new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))"
        )

    def evaluate_script(self, expression):
        """Return the awaited value of the JavaScript `expression`, converted through JSON."""
        response = self.send_command(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then(JSON.stringify)",
            target={"context": self.context},
            awaitPromise=True,
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def perform_actions(self, device_type, *actions):
        sources = [{"type": device_type, "id": device_type, "actions": actions}]
        self.send_command("input.performActions", context=self.context, actions=sources)

    def press_key(self, key):
        actions = [{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}]
        self.perform_actions("key", *actions)

    def drag_pointer(self, *points):
        """Press the primary button at the first of `points`, and release it at the last."""
        first_move, *moves = ({"type": "pointerMove", "x": int(x), "y": int(y)} for x, y in points)
        press_action = {"type": "pointerDown", "button": 0}
        release_action = {"type": "pointerUp", "button": 0}
        self.perform_actions("pointer", first_move, press_action, *moves, release_action)

    def click_point(self, x, y):
        self.drag_pointer((x, y))


@contextmanager
def launch_firefox(executable, profile_directory):
    """Start the Firefox `executable` with the profile `profile_directory`; yield a `FirefoxTab`.

    The browser is headless and has the reduced-motion preference enabled.
    """
    (profile_directory / "user.js").write_text('user_pref("ui.prefersReducedMotion", 1);')
    options = ["--headless", "--profile", profile_directory, "--remote-debugging-port", "0"]
    log_path = profile_directory / "log"
    with open(log_path, "w") as log_file:
        process = subprocess.Popen([executable, *options], stdout=log_file, stderr=log_file)
    try:
        url = f"{wait_for_address(process, log_path)}/session"
        with closing(
            websocket.create_connection(url, TIMEOUT_SECONDS, suppress_origin=True)
        ) as socket:
            yield FirefoxTab(socket)
    finally:
        process.terminate()
        process.wait(TIMEOUT_SECONDS)


def wait_for_address(process, log_path):
    """Return the WebSocket address that `process` writes to `log_path` at startup."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        log = log_path.read_text()
        if match := re.search(r"(ws://\S+)\n", log):
            return match[1]
        assert process.poll() is None and time.monotonic() < deadline, log
        time.sleep(POLL_INTERVAL_SECONDS)
