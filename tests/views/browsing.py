"""Real JupyterLab in real Chromium, for the tests and the README's screenshot."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import nbformat
from playwright.sync_api import sync_playwright

import workbench

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
PATIENCE = 180  # seconds; only a failure waits this long


@contextlib.contextmanager
def chromium():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
        yield browser
        browser.close()


@contextlib.contextmanager
def watched(browser, home, **options):
    """A page, and a list of its errors and of its requests to anywhere but `home`, all refused."""
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 1400}} | options)
    context.set_default_timeout(PATIENCE * 1000)
    page, faults = context.new_page(), []

    def refuse(route):
        faults.append(f"request to {route.request.url}")
        route.abort()

    context.route(lambda url: not url.startswith(home), refuse)
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    try:
        yield page, faults
    finally:
        context.close()


class Lab:
    def __init__(self, folder, home, token):
        self.folder, self.home, self.token = folder, home, token

    def run(self, page, name, code):
        """Open a notebook of one cell, and run it."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        page.goto(f"{self.home}/lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        page.evaluate("jupyterapp.shell.collapseLeft()")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")

    @staticmethod
    def theme(page, name):
        command = "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})"
        page.evaluate(command, f"JupyterLab {name}")
        page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        page.wait_for_selector("#jupyterlab-splash", state="detached")


@contextlib.contextmanager
def jupyterlab(folder):
    """A server of its own on the loopback, with none of the user's configuration."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token, private = secrets.token_hex(16), folder / ".jupyter"
    settings = private / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps({"fetchNews": "false"}))
    environment = os.environ | {
        "JUPYTER_CONFIG_DIR": str(private / "config"),
        "JUPYTER_DATA_DIR": str(private / "data"),
        "JUPYTER_RUNTIME_DIR": str(private / "runtime"),
        "IPYTHONDIR": str(private / "ipython"),
        "JUPYTER_TOKEN": token,
        "PYTHONPATH": str(Path(workbench.__file__).parents[1]),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", f"--port={port}", "--port-retries=0", "--expose-app-in-browser"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    home, log = f"http://127.0.0.1:{port}", private / "log"
    with log.open("w") as stream:
        server = subprocess.Popen(command, cwd=folder, env=environment, stderr=stream)
    try:
        deadline = time.monotonic() + PATIENCE
        while "is running at" not in log.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
            time.sleep(0.2)
        httpx.get(f"{home}/api", trust_env=False, timeout=PATIENCE).raise_for_status()
        yield Lab(folder, home, token)
    finally:
        server.terminate()
        server.wait(PATIENCE)
