"""Real JupyterLab in Chromium, for the tests and the benchmarks."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import nbformat

NO_BROWSER = (
    "no Chromium found, so the browser tests were skipped. Install one (apt install chromium, or "
    ".venv/bin/playwright install chromium), or name one in TILEXPLORE_CHROMIUM."
)
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
NO_NEWS = {"apputils-extension/notification": {"fetchNews": "false"}}
NO_WINDOWING = {"notebook-extension/tracker": {"windowingMode": "none"}}
KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
SESSION = "jupyterapp.shell.currentWidget.sessionContext"


def find_chromium(playwright):
    names = ["chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path]
    if chosen := os.environ.get("TILEXPLORE_CHROMIUM"):
        names = [chosen]
    return next(filter(None, map(shutil.which, names)), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A program that serves pages on this machine, from entry to exit."""

    def __init__(self, home, command, port, env=()):
        self.url, self.log = f"http://127.0.0.1:{port}", Path(home) / "server.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | dict(env), cwd=home, stdout=log, stderr=log
            )

    def __enter__(self):
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.process.poll() is None:
            with contextlib.suppress(OSError), urllib.request.urlopen(self.url, timeout=2):
                return self
            time.sleep(0.2)
        self.process.kill()
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()}")

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:  # Jupyter can wait for ever on a kernel that is closing
            self.process.kill()


class Lab(Server):
    """`tilexplore lab` on a folder, with settings of its own; or JupyterLab as it comes."""

    def __init__(self, home, command=(sys.executable, "-m", "tilexplore"), env=(), plain=False):
        self.folder, self.token = Path(home) / "work", secrets.token_hex(8)
        port = free_port()
        folders = [
            "JUPYTER_CONFIG",
            "JUPYTER_DATA",
            "JUPYTER_RUNTIME",
            "JUPYTERLAB_SETTINGS",
            "JUPYTERLAB_WORKSPACES",
        ]
        env = {f"{name}_DIR": str(Path(home) / name) for name in folders} | dict(env)
        for name, values in (NO_NEWS if plain else NO_NEWS | NO_WINDOWING).items():
            file = Path(
                env["JUPYTERLAB_SETTINGS_DIR"], "@jupyterlab", f"{name}.jupyterlab-settings"
            )
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        program = [*command, "lab"]
        if plain:
            self.folder.mkdir()
            program = [sys.executable, "-m", "jupyterlab", "--allow-root"]
        options = [
            "--no-browser",
            "--ip=127.0.0.1",
            f"--port={port}",
            "--ServerApp.port_retries=0",
            "--expose-app-in-browser",
            "--LabApp.extension_manager=readonly",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        env["JUPYTER_TOKEN"] = self.token
        super().__init__(home, [*program, str(self.folder), *options], port, env)

    @contextlib.contextmanager
    def notebook(self, browser, cells=(), *, name=None, width=1400, height=1000):
        """A page with this notebook open. Errors in our browser code fail on the way out."""
        if name is None:
            name = f"{secrets.token_hex(4)}.ipynb"
            code = [nbformat.v4.new_code_cell(cell) for cell in cells]
            nbformat.write(
                nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": KERNEL}),
                self.folder / name,
            )
        page = browser.new_page(viewport={"width": width, "height": height})
        errors = watch_errors(page)
        page.goto(
            f"{self.url}/lab/workspaces/w{secrets.token_hex(4)}/tree/{name}?token={self.token}"
        )
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(
            f"{kernel}?.connectionStatus === 'connected' && {kernel}.status === 'idle'",
            timeout=90_000,
        )
        page.evaluate("jupyterapp.shell.collapseLeft()")
        try:
            yield page
        finally:
            page.evaluate(f"{SESSION}.shutdown()")
            page.close()
        assert not errors, errors


def watch_errors(page):
    errors = []

    def note(text):
        if any(word in text for word in ("tilexplore", "anywidget", "blob:", "file:")):
            errors.append(text)

    page.on("pageerror", lambda error: note(f"{error} {error.stack}"))
    page.on("console", lambda message: message.type == "error" and note(message.text))
    return errors


def command(page, name, **arguments):
    page.evaluate(
        "([n, a]) => jupyterapp.commands.execute(n, a).then(() => null)", [name, arguments]
    )


def run_all(page, widgets):
    command(page, "notebook:run-all-cells")
    page.wait_for_function(
        f"document.querySelectorAll('.tx[data-frames]').length >= {widgets}", timeout=90_000
    )


def python(page, code):
    """What the notebook's kernel prints for this code."""
    return page.evaluate(
        f"""async (code) => {{
          const future = {SESSION}.session.kernel.requestExecute({{code, store_history: false}});
          let printed = "";
          future.onIOPub = ({{content}}) => (printed += content.text ?? content.evalue ?? "");
          await future.done;
          return printed.trim();
        }}""",
        code,
    )


def cell_centre(panel, row, col):
    """Where a cell is on the page."""
    canvas = panel.locator(".tx-overlay")
    canvas.scroll_into_view_if_needed()
    left, top, wide, high = map(float, panel.get_attribute("data-geometry").split(","))
    box = canvas.bounding_box()
    return box["x"] + left + (col + 0.5) * wide, box["y"] + top + (row + 0.5) * high


def static_server(folder):
    port = free_port()
    command = [sys.executable, "-m", "http.server", str(port), "--bind", "127.0.0.1"]
    return Server(Path(folder).parent, [*command, "--directory", str(folder)], port)
