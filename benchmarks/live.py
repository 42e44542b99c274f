"""Starting with nothing loaded: the first import, and a live site's front page."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Page

from benchmarks import browser
from benchmarks.measure import Result, medians, once
from tests.lab import static_server
from tilexplore.site.build import write_site

FIRST_LAYOUT = "import tilexplore as tx; tx.layout('(4,6):(6,1)')"
EVERYTHING = "; [getattr(tx, name) for name in tx.__all__]"
LINK = urlencode({"text": "Sw<3,0,5> o 0 o (32,32):(32,1)", "dtype": "f32"})


def importing() -> Iterator[Result]:
    def python(code: str) -> None:
        subprocess.run([sys.executable, "-c", code], check=True)

    times = medians(lambda: python(FIRST_LAYOUT), lambda: python(FIRST_LAYOUT + EVERYTHING))
    yield Result("`import tilexplore` and a first layout", *times, "with JAX and all", 3, True)


@contextlib.contextmanager
def _visit(lab: Page, url: str) -> Iterator[tuple[Page, float]]:
    """A first visit, with an empty cache, and how long it takes to come alive."""
    chromium = lab.context.browser
    assert chromium
    page = chromium.new_page(viewport={"width": 1920, "height": 1080})
    alive = "body[data-python=ready] .tx[data-frames]"
    yield page, once(lambda: (page.goto(url), page.wait_for_selector(alive)))
    page.close()


def _slid(page: Page) -> list[float]:
    slider = page.locator("[data-control=bits] [type=range]")
    return browser.slide(page, slider, page.locator(".tx"), "data-frames", 14)


def live() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as home:
        write_site(folder := Path(home, "site"), [], live=True)
        with static_server(folder) as server, browser.opened([browser.OURS], 1) as lab:
            starts, ours, theirs = [], [], []
            for _ in range(3):
                with _visit(lab, f"{server.url}/#{LINK}") as (page, start):
                    starts.append(start)
                    ours += _slid(page)
                theirs += _slid(lab)
    yield Result("A live page: until Python runs", statistics.median(starts), 8000, "the limit", 1)
    times = map(statistics.median, (ours, theirs))
    yield Result("A live page: slider to paint", *times, "JupyterLab", 2)
