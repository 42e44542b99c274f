"""Work in a plain JupyterLab is not lost: to undo, to a restart, or to a kernel that fills up."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from tests.lab import SESSION, Lab, cell_centre, command, python, run_all

pytestmark = pytest.mark.browser
SCREEN = {"width": 1366, "height": 700}
NOTEBOOK = "jupyterapp.shell.currentWidget.content"
TEXT = "[data-control=text] textarea"
COUNT = """
import gc
explorers = sum(type(each).__name__ == "Widget" for each in gc.get_objects())
history = get_ipython().history_manager.outputs
kept = [each.bundle for outputs in history.values() for each in outputs]
print(explorers, sum("image/png" in each for each in kept))
"""


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("plain"), plain=True) as running:
        yield running


def run_cell(page, index):
    page.evaluate(f"{NOTEBOOK}.activeCellIndex = {index}")
    command(page, "notebook:run-cell")


def retype(widget, text, fact):
    widget.locator(TEXT).fill(text)
    expect(widget).to_contain_text(fact)


def expect_gone(widget, text):
    expect(widget.locator(".tx-gone")).to_contain_text("Run its cell again")
    expect(widget.locator(TEXT)).to_have_value(text)
    expect(widget.locator(TEXT)).not_to_be_editable()
    assert widget.locator(".tx-form :is(input, select, button):enabled").count() == 0


def test_editing_keys_act_on_the_typing_and_never_on_the_cell(lab, browser):
    source = "import tilexplore as tx; tx.explore('(4,8):(8,1)')"
    with lab.notebook(browser, [""], **SCREEN) as page:
        page.locator(".jp-Cell .cm-content").press_sequentially(source)
        run_all(page, 1)
        widget, box = page.locator(".tx"), page.locator(TEXT)
        for held in ("Control", "Meta"):
            box.press("ControlOrMeta+a")
            box.press_sequentially("(3,5):(1,3)")
            expect(widget).to_contain_text("15 cells")
            box.press(f"{held}+z")
            expect(widget).to_contain_text("32 cells")
            box.press(f"{held}+Shift+z")
            expect(widget).to_contain_text("15 cells")
            for _ in range(3):
                box.press(f"{held}+z")
            expect(box).to_have_value("(4,8):(8,1)")
        box.press("Control+y")
        expect(box).to_have_value("(3,5):(1,3)")
        for other in ("input[type=range]:enabled", "input[type=number]:enabled", ".tx-overlay"):
            widget.locator(other).first.press("Control+z")
        expect(widget).to_contain_text("15 cells")
        assert page.evaluate(f"{NOTEBOOK}.model.cells.get(0).sharedModel.source") == source
        box.press("Shift+Enter")
        expect(box).to_have_value("(4,8):(8,1)")


def test_undo_stays_in_the_explorer_wherever_its_focus_goes(lab, browser):
    source = "import tilexplore as tx; tx.bank_conflicts('f16[64,64]', 'ldmatrix.x4')"
    cells = ["", "tx.explore('(4,8):(8,1)')", "tx.explore(tx.kernels.matmul, (64, 64), (64, 64))"]
    with lab.notebook(browser, cells, width=1366, height=2200) as page:
        page.locator(".jp-Cell .cm-content").first.press_sequentially(source)
        run_all(page, 3)
        banks, layout, tiling = page.locator(".tx").all()

        def expect_focus_in(widget):
            page.keyboard.press("Control+z")
            assert widget.evaluate("(root) => root.contains(document.activeElement)")
            assert page.evaluate(f"{NOTEBOOK}.model.cells.get(0).sharedModel.source") == source

        banks.locator(".tx-facts li").first.click()
        expect_focus_in(banks)
        banks.get_by_role("button", name="Apply").click()
        expect(banks.locator(TEXT)).to_have_value(re.compile("Sw<"))
        expect_focus_in(banks)
        tiling.get_by_role("button", name="Sweep").click()
        tiling.get_by_role("button", name="Stop").click()
        expect(tiling.get_by_role("button", name="Stop")).to_have_count(0)
        expect_focus_in(tiling)

        bits = layout.locator("[data-control=bits] input[type=number]")
        for key in ("ControlOrMeta+a", "2", "Enter"):
            bits.press(key)
        expect(layout.locator(TEXT)).to_have_value(re.compile("Sw<2"))
        bits.press("Control+z")
        expect(layout.locator(TEXT)).to_have_value("(4,8):(8,1)")

        layout.locator(TEXT).fill("f32[8,16] Mesh(x=2, y=4) P(None, y)")
        expect(layout).to_contain_text("8 devices")
        page.keyboard.press("Control+z")
        expect(layout).to_contain_text("32 cells")


def test_a_deleted_cell_comes_back_live(lab, browser):
    cells = ["import gc, tilexplore as tx", "display(tx.layout('2:1'))", "gc.collect();"]
    with lab.notebook(browser, cells, **SCREEN) as page:
        run_all(page, 1)
        page.evaluate(f"{NOTEBOOK}.activeCellIndex = 1")
        command(page, "notebook:delete-cell")
        expect(page.locator(".tx")).to_have_count(0)
        run_cell(page, 1)
        command(page, "notebook:undo-cell-action")
        retype(page.locator(".tx"), "(3,5):(1,3)", "15 cells")


def test_pictures_outlast_their_kernel_and_say_that_it_is_gone(lab, browser):
    cells = [
        "import ipywidgets, tilexplore as tx\ntx.layout('(4,8):(8,1)')",
        "ipywidgets.VBox([ipywidgets.Label('boxed'), tx.explore('7:1')])",
        "tx.exercise('broadcast')",
    ]
    with lab.notebook(browser, cells, **SCREEN) as page:
        name = page.evaluate(f"{SESSION}.path")
        run_all(page, 2)
        first = page.locator(".tx").first
        retype(first, "(3,5):(1,3)", "15 cells")
        assert page.locator(".tx-gone").count() == 0
        page.evaluate(f"{SESSION}.restartKernel()")
        expect_gone(first, "(3,5):(1,3)")
        command(page, "docmanager:save")
    nbformat.validate(nbformat.read(lab.folder / name, as_version=4))

    with lab.notebook(browser, name=name, **SCREEN) as page:
        first = page.locator(".tx").first
        expect_gone(first, "(3,5):(1,3)")
        page.mouse.click(*cell_centre(first.locator(".tx-panel").first, 2, 1))
        expect(first).to_contain_text("2×1 + 1×3 = 5")
        page.locator(".jp-Cell").last.scroll_into_view_if_needed()
        expect(page.locator(".tx-gone")).to_have_count(3)
        expect(page.locator(".jp-Notebook")).not_to_contain_text("model not found")

        run_cell(page, 0)
        expect(first).to_contain_text("32 cells")
        retype(first, "(2,9):(9,1)", "18 cells")
        command(page, "docmanager:save")
        stored = (lab.folder / name).read_text()
        assert stored.count('"AnyModel"') == 2 * 3 and "(3,5):(1,3)" not in stored
        page.evaluate(f"{SESSION}.shutdown()")
        expect_gone(first, "(2,9):(9,1)")

        command(page, "notebook:clear-all-cell-outputs")
        command(page, "docmanager:save")
        assert "widgets" not in nbformat.read(lab.folder / name, as_version=4).metadata


def test_a_cell_that_runs_again_releases_its_pictures_and_no_others(lab, browser):
    cells = [
        "import ipywidgets, tilexplore as tx\ntx.layout('2:1')",
        "tx.explore('3:1')",
        "display(tx.exercise('broadcast'), tx.layout('4:1'))\ntx.explore('5:1')",
        "n = ipywidgets.IntSlider(1)\nipywidgets.interact(lambda n: tx.layout(f'{n}:1'), n=n);",
    ]
    with lab.notebook(browser, cells, width=1366, height=3000) as page:
        run_all(page, 6)
        for _ in range(6):
            run_cell(page, 2)
        expect(page.locator(".tx")).to_have_count(6)
        # IPython keeps three results as _, __ and ___, and a PNG for each result on show.
        assert python(page, COUNT) == "8 3"
        for size in range(2, 12):
            page.locator(".noUi-handle").press("ArrowRight")
            expect(page.locator(TEXT).last).to_have_value(f"{size}:1")
        assert python(page, COUNT) == "12 3"

        command(page, "docmanager:save")
        page.reload()
        expect(page.locator(".tx")).to_have_count(6, timeout=90_000)
        for n in (0, 1, 3, 4, 5):
            retype(page.locator(".tx").nth(n), "(3,5):(1,3)", "15 cells")
