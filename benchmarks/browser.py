"""From input to paint, timed inside a real JupyterLab page."""

import contextlib
import statistics
import tempfile
from collections.abc import Iterator

from playwright.sync_api import Locator, Page, sync_playwright

from benchmarks.measure import Result
from tests.lab import FLAGS, NO_BROWSER, Lab, cell_centre, command, find_chromium, python, run_all
from tests.ui import gallery

FRAME_MS = 1000 / 60
OURS = 'import tilexplore as tx\ntx.explore("Sw<3,0,5> o 0 o (32,32):(32,1)", dtype="f32")'
JOURNEY = """
import tilexplore as tx
tensor = tx.TensorMap((1024, 512), dtype="bf16", box=(128, 64), swizzle=128)
tx.explore(tensor, tx.fragment("ldmatrix.x4"), at=(128, 64))
"""
REDRAW = """
import io, ipywidgets, numpy as np
from matplotlib.figure import Figure

def redraw(change):
    plain = np.arange(1024).reshape(32, 32)
    offsets = plain ^ (plain >> 5 & (1 << change["new"]) - 1)
    figure, png = Figure(figsize=(10, 10)), io.BytesIO()
    axes = figure.add_subplot()
    axes.imshow(offsets % 32)
    for (row, col), offset in np.ndenumerate(offsets):
        axes.text(col, row, offset, ha="center", va="center", size=6)
    figure.savefig(png, format="png")
    image.value = png.getvalue()

slider, image = ipywidgets.IntSlider(3, max=5), ipywidgets.Image()
slider.observe(redraw, "value")
redraw({"new": 3})
ipywidgets.VBox([slider, image])
"""
# From the input event to the task after the animation frame that follows the change. Chromium holds
# pointer moves back until a frame begins, so those count from when the page is given them.
WATCH = """([target, event, attribute]) => {
  window.timed = new Promise((resolve) => {
    let start;
    const begin = (input) => (start = event === "keydown" ? input.timeStamp : performance.now());
    addEventListener(event, begin, { capture: true, once: true });
    const observer = new MutationObserver(async () => {
      if (start === undefined) return;
      observer.disconnect();
      await target.decode?.();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(target, { attributeFilter: [attribute] });
  });
}"""

MOVES = """async ([root, count]) => {
  const slider = root.querySelector("[data-control=bits] input[type=range]");
  for (let n = 0; n < count; n++) {
    const before = root.dataset.frames;
    slider.value = (Number(slider.value) + 1) % 4;
    slider.dispatchEvent(new Event("input"));
    while (root.dataset.frames === before) await new Promise((done) => setTimeout(done, 1));
  }
}"""


def slide(page: Page, handle: Locator, target: Locator, attribute: str, rounds: int) -> list[float]:
    times = []
    for step in range(rounds + 2):
        handle.focus()
        page.evaluate(WATCH, [target.element_handle(), "keydown", attribute])
        page.keyboard.press(["ArrowRight", "ArrowLeft"][step % 2])
        times.append(page.evaluate("timed"))
        page.wait_for_timeout(150)
    return times[2:]


def hover(page: Page, first: Locator, last: Locator) -> float:
    times = []
    for step in range(27):
        centre = cell_centre(first, step, step // 2)
        page.evaluate(WATCH, [last.element_handle(), "pointermove", "data-lit"])
        page.mouse.move(*centre)
        times.append(page.evaluate("timed"))
    return statistics.median(times[2:])


@contextlib.contextmanager
def opened(cells: list[str], widgets: int) -> Iterator[Page]:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as home, Lab(home) as lab:
        if (chromium := find_chromium(playwright)) is None:
            raise SystemExit(NO_BROWSER)
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        with lab.notebook(browser, cells, width=1920, height=1080) as page:
            run_all(page, widgets)
            page.wait_for_timeout(4000)
            yield page
            assert not page.locator(".tx-error:visible").count()


def latency() -> Iterator[Result]:
    with opened([OURS, REDRAW], 1) as page:
        image, panels = page.locator("img.widget-image"), page.locator(".tx-panel")
        assert page.locator(".tx-panel[data-labelled=true]").count() == 2
        slider, ours, theirs = page.locator("[data-control=bits] [type=range]"), [], []
        pointed = hover(page, panels.first, panels.last)
        for _ in range(3):  # taking turns, so that a busy spell hits both alike
            ours += slide(page, slider, page.locator(".tx"), "data-frames", 14)
            theirs += slide(page, page.locator(".noUi-handle"), image, "src", 2)
    times = statistics.median(ours), statistics.median(theirs)
    yield Result("Slider to paint, 32×32 labelled", *times, "matplotlib", 30, True)
    yield Result("Hover to paint", pointed, FRAME_MS, "one frame", 1)


def journey() -> Iterator[Result]:
    with opened([JOURNEY, "tx.explore(tensor.shared_layout())"], 2) as page:
        roots, times = page.locator(".tx").all(), [[], []]
        panels = roots[0].locator(".tx-panel")
        pointed = hover(page, panels.nth(1), panels.last)
        for _ in range(3):
            for root, name, own in zip(roots, ("at0", "base"), times, strict=True):
                slider = root.locator(f"[data-control={name}] [type=range]")
                own += slide(page, slider, root, "data-frames", 10)
    yield Result(
        "Journey, 128×64: slider to paint",
        *map(statistics.median, times),
        "its layout's explorer",
        1.5,
    )
    yield Result("Journey, 128×64: hover to paint", pointed, FRAME_MS, "one frame", 1)


def tiling() -> Iterator[Result]:
    kernel = "tx.explore(tx.kernels.matmul, (8192, 8192), (8192, 8192))"
    with opened([OURS, kernel], 2) as page:
        roots, times = page.locator(".tx").all()[::-1], [[], []]
        for turn in range(3):
            for root, name, own in zip(
                roots, (("bm", "bn", "bk")[turn], "bits"), times, strict=True
            ):
                slider = root.locator(f"[data-control={name}] [type=range]")
                own += slide(page, slider, root, "data-frames", 10)
    medians = map(statistics.median, times)
    yield Result("Tile slider to paint, 8192³", *medians, "the layout explorer", 2)


def crowd() -> Iterator[Result]:
    """One explorer among the rest, against itself alone; and a thousand moves of its slider."""

    def moved(page: Page) -> float:
        root = page.locator(".tx").first
        slider = root.locator("[data-control=bits] [type=range]")
        return statistics.median(slide(page, slider, root, "data-frames", 30))

    def held_after(page: Page, moves: int) -> tuple[float, float]:
        page.evaluate(MOVES, [page.locator(".tx").first.element_handle(), moves])
        devtools = page.context.new_cdp_session(page)
        devtools.send("HeapProfiler.collectGarbage")
        blocks = python(page, "import gc, sys; gc.collect(); print(sys.getallocatedblocks())")
        return int(blocks) / 1000, devtools.send("Runtime.getHeapUsage")["usedSize"] / 2**20

    with opened(gallery.CELLS[:3], 1) as page:
        alone = moved(page)
    with opened(gallery.CELLS, len(gallery.PICTURES)) as page:
        command(page, "docmanager:toggle-autosave")  # a save holds a copy of every picture
        yield Result("Slider to paint, among all explorers", moved(page), alone, "alone", 1.5)
        before, after = held_after(page, 100), held_after(page, 1000)
    work = "After 1,000 slider moves"
    yield Result(f"{work}: the kernel", after[0], before[0], "before", 1.01, unit="k blocks")
    yield Result(f"{work}: the page", after[1], before[1], "before", 1.02, unit="MiB")
