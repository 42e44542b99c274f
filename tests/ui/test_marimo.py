"""Explorers and exercises in marimo's editor, with its dark theme."""

import sys

import pytest
from playwright.sync_api import expect

from tests.lab import Server, cell_centre, free_port, watch_errors

pytestmark = pytest.mark.browser
NOTEBOOK = """
import marimo

app = marimo.App(width="full")

@app.cell
def _():
    import tilexplore as tx
    tx.explore("(4,8):(8,1)")
    return (tx,)

@app.cell
def _(tx):
    tx.layout("(3,5):(1,3)")

@app.cell
def _(tx):
    tx.Exercise("Is `<b>` text?", "(2,3):(1,2)", hints="Columns first.")

@app.cell
def _(tx):
    tx.Exercise("Again.", "(2,3):(1,2)").check("(2,3):(3,1)")
"""
SETTINGS = '[display]\ntheme = "dark"\n[runtime]\nauto_instantiate = true\n'


def test_explorers_and_exercises_work_in_the_dark(browser, tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    (tmp_path / ".marimo.toml").write_text(SETTINGS)
    port = free_port()
    options = ["--headless", "--no-token", "--skip-update-check", f"--port={port}"]
    command = [sys.executable, "-m", "marimo", "edit", "notebook.py", *options]
    folders = {f"XDG_{name}_HOME": str(tmp_path) for name in ("CONFIG", "CACHE", "STATE")}
    with Server(tmp_path, command, port, folders) as server, browser.new_page() as page:
        errors = watch_errors(page)
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page.goto(server.url)
        widgets = page.locator(".tx[data-theme=dark]")
        expect(widgets).to_have_count(4, timeout=90_000)
        for widget, cells in ((widgets.nth(0), "32 cells"), (widgets.nth(1), "15 cells")):
            box = widget.locator("[data-control=text] textarea")
            box.fill("(2,9):(1,2)")
            expect(widget).to_contain_text("18 cells")
            box.press("Control+z")
            expect(widget).to_contain_text(cells)
            page.mouse.click(*cell_centre(widget.locator(".tx-panel").first, 1, 1))
            expect(widget.locator(".tx-pinned")).to_contain_text("(1, 1)")

        boxes = page.locator(".tx-exercise")
        expect(boxes.first).to_contain_text("Is <b> text?")
        boxes.first.get_by_text("Hint").click()
        expect(boxes.first.get_by_text("Columns first.")).to_be_visible()
        expect(boxes.last).to_contain_text("Not yet. At (1, 0) yours gives 3")
        expect(widgets.last).to_contain_text("The target")
        assert not errors
