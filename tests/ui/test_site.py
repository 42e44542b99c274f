"""Lessons as web pages, in Chromium with no network; and timelines as GIFs."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import cell_centre, watch_errors
from tests.notebooks import NOTEBOOKS
from tilexplore import cli

TILING = "import tilexplore as tx\ntx.explore(tx.kernels.matmul, (8, 8), (8, 8), bm=4, bn=4, bk=4)"


def lesson(path, *cells):
    text = new_markdown_cell("# Mine <script>alert(1)</script>")
    nbformat.write(new_notebook(cells=[text, *map(new_code_cell, cells)]), path)
    return str(path)


@pytest.mark.browser
def test_hover_timelines_sliders_and_hints_work_offline(browser, tmp_path):
    own = lesson(
        tmp_path / "my lesson #2.ipynb", TILING, "print('<b>')", "tx.exercise('load-a-halo')"
    )
    assert cli.main(["site", str(tmp_path / "site"), str(NOTEBOOKS[0]), own]) == 0
    page, requests = browser.new_context(offline=True, color_scheme="dark").new_page(), []
    errors = watch_errors(page)
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "site" / "index.html").as_uri())
    page.get_by_text("1. What is a stride").click()
    expect(page.locator(".tx[data-frames]")).to_have_count(6)
    page.mouse.move(*cell_centre(page.locator(".tx-panel").first, 1, 4))
    expect(page.locator(".tx").first).to_contain_text("1×6 + 4×1 = 10")
    solution = page.locator("details", has_text="A solution").first
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre")).to_contain_text("(4,6):(1,4)")
    page.locator("nav a").last.click()
    expect(page.locator("h1")).to_have_text("Mine <script>alert(1)</script>")
    expect(page.locator(".output")).to_have_text("<b>")
    page.locator(".tx-timeline input").fill("0")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".tx-count")).to_have_text("9 / 9")
    expect(page.locator("h1")).to_have_css("color", "rgb(255, 255, 255)")
    expect(page.locator("[data-card=wanted]")).to_be_visible()
    for name, blocks in (("bm", 16), ("bn", 64)):
        page.locator(f"[data-control={name}] input[type=range]").press("Home")
        expect(page.locator(f"[data-control={name}] input[type=number]")).to_have_value("1")
        expect(page.locator(".tx-facts").first).to_contain_text(f"{blocks} blocks")
    assert not errors and all(url.startswith(("file:", "blob:", "data:")) for url in requests)


@pytest.mark.slow
def test_a_site_is_refused_whole_and_keeps_the_users_files(tmp_path, capsys):
    site, broken = tmp_path / "site", lesson(tmp_path / "broken.ipynb", "1 / 0")
    (tmp_path / "text.ipynb").write_text("[]")
    for notebooks, words in [
        ([broken], "ZeroDivisionError: division by zero\nMend its code cell 1"),
        ([broken, broken], "clash"),
        ([str(tmp_path / "text.ipynb")], "not a valid notebook"),
        (["nowhere.ipynb"], "No such file"),
    ]:
        assert cli.main(["site", str(site), *notebooks]) == 1
        assert words in capsys.readouterr().err and not list(site.iterdir())
    (site / "index.html").write_text("mine")
    assert cli.main(["site", str(site)]) == 1
    assert (site / "index.html").read_text() == "mine"


def test_a_timeline_saves_as_a_gif(tmp_path):
    widget = tx.explore(tx.kernels.copy, (4,), bn=2)
    for _ in range(2):
        widget.save(tmp_path / "a.gif", theme="dark")
    with Image.open(tmp_path / "a.gif") as image:
        assert image.n_frames == widget._session.explorer.length > 1
        assert max(image.convert("RGB").getpixel((0, 0))) < 64
    with pytest.raises(tx.Error, match="no timeline"):
        tx.explore("4:1").save(tmp_path / "b.gif")
