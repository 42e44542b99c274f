"""Every explorer in one notebook: narrow and wide, and by keyboard."""

import contextlib

import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import command
from tests.ui import gallery
from tilexplore.ui.render import frames

# A listing scrolls what is inside it.
OVERFLOWING = """() => [...document.querySelectorAll(".tx, .tx *")].filter((each) => {
  const [own, outer] = [each, each.closest(".tx")].map((e) => e.getBoundingClientRect());
  return own.width && own.right > outer.right + 1 && !each.closest("svg, .tx-listing > *");
}).map((each) => each.className + " " + each.textContent.slice(0, 40))"""
UNNAMED = """() => [...document.querySelectorAll(".tx :is(input, select, textarea, button)")]
  .filter((each) => !each.ariaLabel && !each.textContent).map((each) => each.outerHTML)"""


@pytest.fixture(scope="module")
def page(lab, browser):
    with lab.notebook(browser, gallery.CELLS) as opened:
        for shown in range(-1, len(gallery.PICTURES) + 1):
            command(opened, "notebook:run-cell-and-select-next")
            expect(opened.locator(".tx[data-frames]")).to_have_count(max(shown, 0))
        yield opened


@pytest.mark.browser
@pytest.mark.parametrize(("width", "theme"), [(800, "Dark"), (1600, "Light")])
def test_nothing_overflows_and_every_control_has_a_name(page, width, theme):
    page.set_viewport_size({"width": width, "height": 1000})
    command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
    page.evaluate(
        "() => new Promise((done) => setTimeout(() => requestAnimationFrame(done), 1000))"
    )
    assert page.evaluate(OVERFLOWING) == page.evaluate(UNNAMED) == []


@pytest.mark.browser
def test_every_explorer_answers_the_keyboard(page):
    for root in page.locator(".tx[data-frames]").all():
        if (grids := root.locator(".tx-overlay")).count():
            grids.first.press("ArrowDown")
            expect(root.locator(".tx-readout")).not_to_contain_text("Point at a cell")
        if (sliders := root.locator("input[type=range]:enabled")).count():
            before, slider = root.get_attribute("data-frames"), sliders.last
            at_end = slider.input_value() == slider.get_attribute("max")
            slider.press("ArrowLeft" if at_end else "ArrowRight")
            expect(root).not_to_have_attribute("data-frames", before)


@pytest.mark.browser
def test_plain_keys_are_claimed_before_notebook_7_sees_them(page):
    grid, box = page.locator(".tx-overlay").first, page.locator(".tx textarea").first
    for target, key, is_claimed in (
        (grid, "x", True),
        (grid, "Control+ArrowRight", False),
        (grid, "Control+z", True),
        (box, "Control+ArrowRight", True),
    ):
        target.press(key)
        assert (target.get_attribute("data-lm-suppress-shortcuts") is not None) == is_claimed


@pytest.mark.parametrize("name", gallery.PICTURES)
def test_no_setting_of_a_switch_or_end_of_a_slider_breaks_an_explorer(name):
    names = {}
    exec(gallery.SETUP, names)
    explorer = eval(f"tx.explore({gallery.PICTURES[name]})", names)._session.explorer
    tried, accepted = 0, 0
    for control in explorer.controls({}):
        for setting in frames.thinned(control, 2) if control.kind != "text" else ():
            tried += 1
            with contextlib.suppress(tx.Error):
                changed = explorer.changed({control.name: setting})
                assert changed.scene().title and changed.controls({})
                accepted += 1
    assert accepted >= 0.6 * tried
