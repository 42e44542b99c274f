"""What a laptop's screen shows of each explorer, with JupyterLab's file browser open."""

import numpy as np
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import cell_centre, run_all, watch_errors
from tests.ui import gallery

pytestmark = pytest.mark.browser
SETTLE = """async () => {
  for (let n = 0; n < 8; n++) await new Promise(requestAnimationFrame);
}"""
# Whatever is cut by the notebook's edge or by the stage's, once the explorer is scrolled to.
FAULTS = """(root) => {
  const box = (each) => each.getBoundingClientRect();
  const all = (selector) => [...root.querySelectorAll(selector)].filter((each) => box(each).height);
  const isIn = (inner, outer) => {
    const [a, b] = [inner, outer].map(box);
    return a.top >= b.top - 1 && a.bottom <= b.bottom + 1 && a.right <= b.right + 1;
  };
  const notebook = root.closest(".jp-WindowedPanel-outer"), stage = root.querySelector(".tx-stage");
  const fixed = all("[data-control], .tx-headline, .tx-facts, .tx-stage, .tx-foot, .tx-readout");
  const figures = all(".tx-panel, .tx-stage .tx-card");
  const clipped = all(".tx-caption, .tx-card b").filter((e) => e.scrollWidth > e.clientWidth + 1);
  const edge = Math.max(...all(".tx-panel").map((each) => box(each).right));
  const isNarrow = all(".tx-panel").length && edge < box(stage).right - box(stage).width / 5;
  return [
    ...fixed.filter((each) => !isIn(each, notebook) || !isIn(each, root)),
    ...figures.filter((each) => !isIn(each, stage)),
    ...all(".tx-below button"),
    ...clipped,
    ...(isNarrow ? all(".tx-panels") : []),
  ].map((each) => `${each.className}: ${each.textContent.slice(0, 50)}`);
}"""


def test_controls_figure_and_readout_are_on_screen_together(lab, browser):
    def faults(root):
        root.evaluate("(root) => root.scrollIntoView({block: 'start'})")
        if (grids := root.locator(".tx-overlay")).count():
            grids.first.evaluate("(grid) => grid.focus({preventScroll: true})")
            expect(root.locator(".tx-readout dl").first).to_be_visible()
        page.evaluate(SETTLE)
        return root.evaluate(FAULTS)

    found = {}
    with lab.notebook(browser, gallery.CELLS, width=1366, height=700) as page:
        page.evaluate("jupyterapp.shell.expandLeft()")
        run_all(page, len(gallery.PICTURES))
        expect(page.locator(".jp-FileBrowser")).to_be_visible()
        for name, root in zip(gallery.PICTURES, page.locator(".tx").all(), strict=True):
            found[name] = faults(root)
            for tab in root.locator("[data-control=view] button").all()[1:]:
                tab.click()
                expect(tab).to_have_attribute("aria-pressed", "true")
                found[f"{name}, {tab.text_content()}"] = faults(root)
    assert len(found) > len(gallery.PICTURES)
    assert {name: listed for name, listed in found.items() if listed} == {}


@pytest.fixture
def saved(browser, tmp_path):
    """Opens an explorer as a saved page, which needs no kernel."""
    context = browser.new_context(viewport={"width": 1000, "height": 700})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = context.new_page()
    errors = watch_errors(page)

    def show(explorer):
        explorer.save(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator(".tx[data-frames]")).to_be_visible()
        page.evaluate(SETTLE)
        return page

    yield show
    context.close()
    assert not errors


def test_a_button_copies_the_layout_or_says_why_it_cannot(saved):
    page = saved(tx.explore("(3,4):(4,1)", "(2,4):(0,1)"))
    page.get_by_role("button", name="A as C++").click()
    expect(page.locator(".tx-copied")).to_contain_text("copied")
    assert page.evaluate("navigator.clipboard.readText()") == tx.convert("(3,4):(4,1)", "c++")
    page.get_by_role("button", name="A as Triton").click()
    expect(page.locator(".tx-copied")).to_contain_text("has no Triton form")
    assert page.evaluate("navigator.clipboard.readText()").startswith("Layout<")
    page.mouse.move(*cell_centre(page.locator(".tx-panel").last, 1, 2))
    expect(page.locator(".tx-readout")).to_contain_text("B: offset")


def test_a_narrow_listing_follows_the_running_stretch_sideways(saved):
    page = saved(tx.explore(tx.kernels.matmul, (2, 2), (2, 2)))
    page.set_viewport_size({"width": 420, "height": 2000})
    for _ in range(2):
        page.get_by_label("timeline").press("ArrowRight")
    expect(page.locator(".tx-card:has(.tx-listing)")).to_contain_text("stage")
    expect(page.locator(".tx-listing mark span")).to_be_in_viewport(ratio=1)
    assert page.locator(".tx-listing").evaluate("(box) => box.scrollLeft") > 0


def test_cards_that_cannot_fit_are_linked_and_no_text_in_them_overlaps(saved):
    page = saved(tx.explore(tx.BounceTile(np.arange(512).reshape(32, 16) % 9), phase=2))
    page.get_by_role("button", name="↓ Banks").click()
    expect(page.locator(".tx-stage .tx-card").last).to_be_in_viewport(ratio=0.97)
    column = page.locator("[data-card=cmma] text").all()[:32:16]
    upper, lower = (each.bounding_box() for each in column)
    assert upper["x"] == pytest.approx(lower["x"], abs=1) and lower["y"] - upper["y"] >= 9.5


# The mean x of the dark pixels in each of a panel's first rows, in cells.
LABELS = """(panel) => {
  const [left, top, wide, high] = panel.dataset.geometry.split(",").map(Number);
  const context = panel.querySelector("canvas").getContext("2d"), width = Math.floor(4 * wide);
  return [1, 2, 3, 4].map((row) => {
    const { data } = context.getImageData(left, top + (row + 0.25) * high, width, high / 2);
    const xs = [];
    for (let n = 0; 4 * n < data.length; n++) {
      if (data[4 * n] < 80 && data[4 * n + 2] < 130) xs.push((n % width) / wide);
    }
    return xs.reduce((a, b) => a + b, 0) / xs.length;
  });
}"""


def test_lane_numbers_in_low_rows_stand_left_and_right_by_turns(saved):
    page = saved(tx.explore(tx.bank_conflicts("f16[16,64]", "ldmatrix.x4")))
    banks = page.locator(".tx-panel").last
    for height in range(800, 600, -10):
        page.set_viewport_size({"width": 1000, "height": height})
        page.evaluate(SETTLE)
        if float(banks.get_attribute("data-geometry").split(",")[-1]) < 11:
            break
    assert [round(x) for x in banks.evaluate(LABELS)] == [3, 1, 3, 1]


def test_code_scrolls_and_follows_the_running_line(saved):
    page = saved(tx.explore(tx.kernels.softmax, (2, 2), view="exported code"))
    listing = page.locator(".tx-listing").last
    first = listing.locator("[data-line='1']")
    page.get_by_label("timeline").press("End")
    expect(listing.locator("mark").last).to_be_in_viewport(ratio=0.5)
    expect(first).not_to_be_in_viewport()
    listing.press("Home")
    expect(first).to_be_in_viewport()
