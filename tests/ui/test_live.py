"""A live site in Chromium, from a static server, with no other network."""

import contextlib
import os
import shutil
import zipfile
from urllib.parse import urlencode

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import cell_centre, static_server
from tests.notebooks import NOTEBOOKS
from tilexplore import cli
from tilexplore.site import front, verdicts

pytestmark = pytest.mark.browser
OWN = [
    "import tilexplore as tx\ntx.exercise('column-major').check(...)",
    "tx.exercise('share-a-matmul').check(...)",
    "tx.explore(tx.kernels.copy, (4,), bn=2)",
]


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    if not shutil.which("npm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("a live site is fetched with npm")
    home = tmp_path_factory.mktemp("live")
    nbformat.write(new_notebook(cells=list(map(new_code_cell, OWN))), own := home / "own.ipynb")
    assert cli.main(["site", str(home / "site"), str(NOTEBOOKS[4]), str(own), "--live"]) == 0
    with static_server(home / "site") as server:
        server.folder = home / "site"
        yield server


@contextlib.contextmanager
def opened(browser, site, name, width=1366):
    page, requests, errors = browser.new_page(viewport={"width": width, "height": 700}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.goto(f"{site.url}/{name}")
    yield page
    page.close()
    assert not errors and all(url.startswith((site.url, "blob:", "data:")) for url in requests)


def until_live(page):
    page.wait_for_selector("body[data-python=ready]", timeout=120_000)


def run(cell, code):
    cell.get_by_role("textbox", name="code").fill(code)
    cell.get_by_role("button", name="Run", exact=True).click()
    return cell.locator(".outputs")


def test_the_front_page_opens_any_text_and_its_address_shares_it(browser, site):
    link = urlencode({"text": "(8,32):(32,1)", "color": "bank", "pin": "1,2"})
    with opened(browser, site, f"#{link}") as page:
        until_live(page)
        box, readout = page.locator(".tx textarea").first, page.locator(".tx-readout")
        expect(box).to_have_value("(8,32):(32,1)")
        expect(readout).to_contain_text("1×32 + 2×1 = 34")
        # Past 32 bits, which is all that NumPy's usual integer has here.
        box.fill(huge := "(4,4):(4000000000,1000000000)")
        box.press("Enter")
        page.wait_for_url(lambda url: urlencode({"text": huge}) in url)
        page.mouse.move(*cell_centre(page.locator(".tx-panel").first, 3, 1))
        expect(readout).to_contain_text("13000000000")
        for name, text in front.EXAMPLES.items():
            page.get_by_role("link", name=name, exact=True).click()
            expect(box).to_have_value(text)
            expect(page.locator(".tx-error:visible")).to_have_count(0)
        for text in ("<img src=x onerror=alert(1)>", "__import__('js').alert(1)", "/lib/a.txt"):
            page.evaluate("(hash) => (location.hash = hash)", urlencode({"text": text}))
            expect(box).to_have_value(text)
            expect(page.locator(".tx-error:visible")).to_have_count(1)


def test_a_lesson_comes_alive_with_what_was_chosen_and_fits_a_phone(browser, site):
    with opened(browser, site, f"{NOTEBOOKS[4].stem}.html", width=390) as page:
        figure = page.locator("figure").nth(2)
        figure.locator("[data-control=fix] button").click()
        expect(figure.locator("figcaption")).to_contain_text("Sw<3,4,3>")
        until_live(page)
        expect(figure.locator("[data-picture=live]")).to_contain_text("no conflict")
        expect(figure.locator("figcaption")).to_contain_text("Sw<3,4,3>")
        assert page.locator("[data-picture=stored]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_answers_are_checked_and_what_needs_jax_says_so(browser, site):
    with opened(browser, site, "own.html") as page:
        until_live(page)
        layout, shares, kernel = page.locator("[data-cell]").all()
        for answer, words in [
            ("'(4,6):(6,1)'", "At (1, 0) yours gives 6"),
            ("(4,6):(1,4)", "SyntaxError"),
            ("'f32[4,6]{0,1}'", "Right."),
        ]:
            expect(run(layout, f"tx.exercise('column-major').check({answer})")).to_contain_text(
                words
            )
        for answer, words in [
            ({"m": "x", "k": "y"}, "sends"),
            ({"n": "x", "m": ["y"]}, "Right."),
            ({"m": "z"}, "can check only"),
        ]:
            outputs = run(shares, f"tx.exercise('share-a-matmul').check({answer})")
            expect(outputs).to_contain_text(words)
        expect(kernel).to_contain_text("Needs JAX")
        expect(kernel.locator("[data-picture=stored] .tx[data-frames]")).to_be_visible()


def test_from_a_file_its_pages_are_stored_ones(browser, site):
    page = browser.new_page(offline=True)
    page.goto((site.folder / "own.html").as_uri())
    expect(page.locator("[data-picture=stored]")).to_have_count(3)
    expect(page.locator("[data-status]")).to_contain_text("from a web server")


@pytest.mark.parametrize("name", verdicts.TRIED)
def test_an_exercises_solution_is_among_the_answers_judged_in_advance(name):
    tried = set(map(verdicts._key, verdicts.TRIED[name][0]()))
    assert verdicts._key(tx.exercise(name).solution) in tried and len(tried) >= 16


def test_what_a_page_starts_with_is_compiled_and_the_rest_is_still_there(site):
    archives = [*site.folder.rglob("*.zip"), *site.folder.rglob("*.whl")]
    names = set()
    for each in archives:
        with zipfile.ZipFile(each) as archive:
            names.update(archive.namelist())
    compiled = {"typing", "numpy/__init__", "lark/lark", "tilexplore/site/in_page"}
    assert {f"{name}.pyc" for name in compiled} | {"tomllib/__init__.pyc", "csv.py"} <= names
