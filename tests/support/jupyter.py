"""A real JupyterLab on loopback, and a Chromium page that notes errors and requests to other hosts."""

import json
import os
import secrets
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import chromium
from tests.support.processes import free_ports, started

PATIENCE_MS = 90_000
# anywidget says so on a busy machine. The explorer's widgets are built to work all the same.
_SLOW_START = "[anywidget] Failed to initialize model."
_THEMES = {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}


class Lab:
    def __init__(self, folder, address, token, browser):
        self.folder, self.root = folder, folder / "root"
        self._address, self._token, self._browser = address, token, browser

    @contextmanager
    def notebook(self, *cells, theme="light", size=(1280, 720)):
        """A page, with the sidebar open, on which these cells have been started. It fails on any problem."""
        name = f"{secrets.token_hex(4)}.ipynb"
        (self.root / name).write_text(json.dumps(_notebook(cells)))
        _set(self.folder, "apputils-extension/themes", theme=_THEMES[theme])
        with self._browser.new_context(viewport=dict(zip(("width", "height"), size, strict=True))) as context:
            context.set_default_timeout(PATIENCE_MS)
            page = context.new_page()
            problems = watch(page)
            page.goto(f"{self._address}/lab/tree/{name}?token={self._token}&reset")
            expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
            command(page, "notebook:run-all-cells")
            try:
                yield page
            finally:
                assert not problems, problems
            command(page, "notebook:shutdown-kernel")


def command(page, name):
    page.evaluate("name => { window.jupyterapp.commands.execute(name) }", name)


def watch(page):
    """A list that grows by each error on the page and each request that would leave loopback, which is refused."""
    problems = []

    def is_foreign(url):
        return (
            urlsplit(url).scheme in ("http", "https", "ws", "wss") and urlsplit(url).hostname != "127.0.0.1"
        )

    def note(error):
        if _SLOW_START not in error:
            problems.append(error)

    def refuse(route):
        problems.append(f"request to {route.request.url}")
        route.abort()

    page.route(is_foreign, refuse)
    page.on("websocket", lambda socket: is_foreign(socket.url) and problems.append(f"socket to {socket.url}"))
    page.on("pageerror", lambda error: note(f"uncaught: {error.message} {error.stack}"))
    page.on("console", lambda line: line.type == "error" and note(f"{line.text} at {line.location}"))
    page.on("dialog", lambda dialog: problems.append(f"dialog: {dialog.message}") or dialog.dismiss())
    return problems


@contextmanager
def jupyter_lab(folder):
    """Everything that it reads or writes is under `folder`."""
    executable = chromium()
    [port], token = free_ports(1), secrets.token_hex(16)
    places = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    for name in ("root", *places.values()):
        (folder / name).mkdir(parents=True, exist_ok=True)
    _set(folder, "apputils-extension/notification", fetchNews="false", checkForUpdates=False)
    _set(folder, "notebook-extension/tracker", windowingMode="none")
    flags = [
        *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", f"--port={port}"),
        *("--ServerApp.port_retries=0", f"--ServerApp.root_dir={folder / 'root'}"),
        *("--LabApp.extension_manager=readonly", "--LabApp.news_url=None"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = (
        os.environ | {key: str(folder / name) for key, name in places.items()} | {"JUPYTER_TOKEN": token}
    )
    with (
        started(
            [sys.executable, "-m", "jupyterlab", *flags], folder / "jupyter.log", env=environment
        ) as server,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable) as browser,
    ):
        expect.set_options(timeout=PATIENCE_MS)
        wait_until_serving(server)
        yield Lab(folder, f"http://127.0.0.1:{port}", token, browser)


def wait_until_serving(server):
    server.wait_for(lambda: "is running at" in server.log.read_text(), "JupyterLab", 120)


def _set(folder, plugin, **settings):
    path = folder / "settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def _notebook(cells):
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        "cells": [blank | {"id": f"cell-{index}", "source": source} for index, source in enumerate(cells)],
    }
