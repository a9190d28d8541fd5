"""Fixtures that force compilation, launch Chromium, and start JupyterLab on localhost."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
LAPTOP_VIEWPORT = {"width": 1366, "height": 768}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects tests
def pytest_collection_modifyitems(items):
    """Add the `browser` marker to each test in `items` that depends on a browser fixture."""
    for item in items:
        if {"playwright", "firefox"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.browser)


@pytest.fixture
def always_compile(monkeypatch):
    """Set `MIN_COST_TO_COMPILE` to 0, so that any workload of at least 8 rows is compiled."""
    monkeypatch.setattr("autograd_core.compiler.dispatcher.MIN_COST_TO_COMPILE", 0)


@pytest.fixture(scope="module")
def playwright():
    """Yield a Playwright instance per module, because its event loop conflicts with nbclient's."""
    sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with sync_api.sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable_path:
        pytest.skip("chromium is not on the PATH")
    return playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    """Start an isolated JupyterLab server, and yield a dict with `url`, `token` and `root_dir`."""
    pytest.importorskip("jupyterlab", reason="JupyterLab is not installed")
    config_directory, notebook_directory = (
        tmp_path_factory.mktemp("jupyter"),
        tmp_path_factory.mktemp("notebooks"),
    )
    directory_variables = [
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    ]
    env = os.environ | {name: str(config_directory / name) for name in directory_variables}
    env |= {"PYTHONPATH": str(ROOT), "JUPYTER_TOKEN": secrets.token_hex()}
    settings_directory = (
        config_directory / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    )
    settings_directory.mkdir(parents=True)
    (settings_directory / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    (settings_directory / "themes.jupyterlab-settings").write_text('{"adaptive-theme": true}')
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    with open(config_directory / "log", "w") as log_file:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(
            command, cwd=notebook_directory, env=env, stdout=log_file, stderr=log_file
        )
    try:
        deadline = time.monotonic() + 60
        while "is running at" not in (log_text := (config_directory / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, log_text
            time.sleep(0.1)
        (server_info_path,) = (config_directory / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
        yield json.loads(server_info_path.read_text())
    finally:
        server.terminate()
        server.wait(30)


@pytest.fixture
def open_notebook(browser, lab_server):
    """Yield a function that opens a notebook of `cells` on `lab_server` in `browser`.

    The function returns the page once the kernel is idle. Each of `cells` is a source string or an
    nbformat cell, and `dark` selects the dark theme. The notebook is untrusted and unexecuted.
    The first cell is selected, so `page.keyboard.press("Shift+Enter")` runs the cells in order.
    """
    pages = []

    def create_and_open(*cells, dark=False):
        notebook_name = secrets.token_hex(4)
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(x) if isinstance(x, str) else x for x in cells],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, Path(lab_server["root_dir"], f"{notebook_name}.ipynb"))
        page = browser.new_page(viewport=LAPTOP_VIEWPORT, color_scheme="dark" if dark else "light")
        pages.append(page)
        page.set_default_timeout(60_000)
        url, token = lab_server["url"], lab_server["token"]
        page.goto(f"{url}lab/workspaces/{notebook_name}/tree/{notebook_name}.ipynb?token={token}")
        page.wait_for_function(
            """() => window.jupyterapp?.shell.currentWidget?.sessionContext
                ?.kernelDisplayStatus === "idle" && !document.querySelector("#jupyterlab-splash")"""
        )
        page.locator(".jp-Cell .jp-InputPrompt").first.click()
        return page

    yield create_and_open
    for page in pages:
        page.close()
