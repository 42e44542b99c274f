"""Lessons as web pages, in Chromium with no network; and timelines as GIFs."""

import base64
import json
import unicodedata
import zlib

import bs4
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import cell_centre, watch_errors
from tests.notebooks import NOTEBOOKS
from tests.ui import gallery
from tilexplore import cli
from tilexplore.site.maths import Maths
from tilexplore.site.prose import Prose
from tilexplore.ui.render import frames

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
    expect(page.locator(".tx[data-frames]")).to_have_count(5)
    page.mouse.move(*cell_centre(page.locator(".tx-panel").first, 1, 4))
    expect(page.locator(".tx").first).to_contain_text("1×6 + 4×1 = 10")
    solution = page.locator("details", has_text="A solution").first
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre")).to_contain_text("(4,6):(1,4)")
    page.locator("nav a").last.click()
    expect(page.locator("h1")).to_have_text("Mine <script>alert(1)</script>¶")
    expect(page.locator(".output")).to_have_text("<b>")
    page.locator(".tx-timeline input").fill("0")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".tx-count")).to_have_text("9 / 9")
    expect(page.locator("h1")).to_have_css("color", "rgb(255, 255, 255)")
    expect(page.locator("[data-card='the target']")).to_be_visible()
    page.get_by_role("button", name="Back to the start").first.click()
    expect(page.locator("[data-control=bm] input[type=range]")).to_be_enabled()
    for name, blocks in (("bm", 16), ("bn", 64)):
        page.locator(f"[data-control={name}] input[type=range]").press("Home")
        expect(page.locator(f"[data-control={name}] input[type=number]")).to_have_value("1")
        expect(page.locator(".tx-facts").first).to_contain_text(f"{blocks} blocks")
    expect(page.locator("figcaption").first).to_contain_text("bm=1, bn=1")
    expect(page.locator(".tx-timeline input")).to_be_disabled()
    expect(page.locator(".tx-stored").first).to_contain_text("not stored in this page together")
    assert not errors and all(url.startswith(("file:", "blob:", "data:")) for url in requests)


def unpacked(text):
    return json.loads(zlib.decompress(base64.b64decode(text)))


@pytest.mark.parametrize("name", ["layout", "banks", "attention"])
def test_no_move_among_stored_frames_undoes_another_choice(name):
    names = {}
    exec(gallery.SETUP, names)
    explorer = eval(f"tx.explore({gallery.PICTURES[name]})", names)._session.explorer
    stored, pairs = list(map(unpacked, frames.stored(explorer, None)["frames"])), 0

    def moves(frame):
        for control in frame["controls"]:
            for _, target in control["moves"] if control["kind"] != "button" else ():
                if isinstance(target, int):
                    yield control["name"], stored[target]

    def setting(frame, name):
        return [c.get("moment", c["value"]) for c in frame["controls"] if c["name"] == name]

    for first, frame in moves(stored[0]):
        for second, after in moves(frame):
            if second != first and setting(frame, first) != setting(stored[0], first):
                pairs += 1
                if setting(after, first) != setting(frame, first):
                    # Only Python's own rules may move it, as when bits push the shift up.
                    live = explorer.changed({first: setting(frame, first)[0]})
                    live = live.changed({second: setting(after, second)[0]})
                    assert [c.value for c in live.controls({}) if c.name == first] == setting(
                        after, first
                    )
    assert pairs >= 100


PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
SHOWING = """import ipywidgets, tilexplore as tx
from IPython.display import SVG, Markdown, Math, display
display(Markdown("**made** in code"), Math(r"\\sqrt{y}"))
display(SVG('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"></svg>'))
ipywidgets.HBox([tx.explore("4:1"), tx.explore("4:2"), ipywidgets.IntSlider()])"""


@pytest.mark.browser
def test_a_teachers_notebook_is_shown_as_jupyter_shows_it_or_warned_of(browser, tmp_path, capsys):
    prose = (
        "Week *one*\n===\n\n$a_1 * b_2 * c$ and\n\n$$\\frac{x}{2}$$\n\n<!-- secret one -->\n"
        "![pasted](attachment:image.png) ![lost](lost.png) $\\nosuch$ [on](#Part-two)\n\n"
        "## Part two\n\nH<sub>2</sub>O\n\n<details><summary>Why</summary>\n\nFolded.\n\n</details>"
    )
    cells = [
        new_markdown_cell(prose, attachments={"image.png": {"image/png": PIXEL}}),
        new_code_cell("print(6 * 7)  # secret two", metadata={"tags": ["remove-input"]}),
        new_code_cell("print('secret three')", metadata={"tags": ["remove_cell"]}),
        new_code_cell(SHOWING),
    ]
    nbformat.write(new_notebook(cells=cells), own := tmp_path / "week1.ipynb")
    assert cli.main(["site", str(tmp_path / "site"), "--overwrite", str(own)]) == 0
    warnings = [line for line in capsys.readouterr().err.split("\n") if "warning" in line]
    for words, line in zip(
        ("cell 4, an output is a widget", "nosuch", "lost.png"), warnings, strict=True
    ):
        assert words in line
    file = tmp_path / "site" / "week1.html"
    assert "secret" not in file.read_text("utf-8")
    page = browser.new_page(offline=True, viewport={"width": 390, "height": 700})
    page.goto(file.as_uri())
    expect(page).to_have_title("Week one")
    expect(page.locator(".tx[data-frames]")).to_have_count(2)
    for shown in ("math msub", "math mfrac", "math msqrt", "strong:text('made')", "#Part-two"):
        expect(page.locator(shown).first).to_be_visible()
    expect(page.locator(".output")).to_have_text("42")
    expect(page.locator("sub")).to_have_text("2")
    expect(page.locator("details p")).to_have_text("Folded.")
    expect(page.locator("details p")).to_be_hidden()
    widths = page.eval_on_selector_all("main img", "all => all.map((each) => each.naturalWidth)")
    assert widths == [1, 0, 9]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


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


@pytest.mark.parametrize(
    "source, selector, text",
    [
        ("Q? <!-- secret\n\n- secret\n--> end", "p", "Q? end"),
        ("<div>\n<!-- a\n\nsecret\n-->\nb</div>", "div", "b"),
        ("`<!-- kept -->` `$HOME` `$PATH`", "code", "<!-- kept -->"),
        ("Q <details><summary>Hint</summary>\n\nFolded\n\n</details>", "details p", "Folded"),
        (r"$$\begin{aligned} a &= b \\ c &= d \end{aligned}$$", "mtr + mtr", "c=d"),
        (r"\begin{equation} E \label{e} \end{equation}", "math[display=block]", "E"),
        ("# Cost $n^2$", "h1[id='Cost-$n^2$'] msup", "n2"),
        ("<center>$$a^2$$</center>", "center msup", "a2"),
        ("Text $$\na = b\n+ c\n$$", "math", "a=b+c"),
        ("| a | b |\n|---|---|\n| $|x|$ | 1 |", "td math", "|x|"),
        (r"$\newcommand{\R}{\mathbb{R}}$ $x\in\R$", "math", "x∈\u211d"),
        (r"$\texttt{a\_b}$, \$3 and \$4", "p", "a_b, $3 and $4"),
    ],
)
def test_markdown_as_teachers_write_it(source, selector, text):
    warnings = []
    made = Prose(".", {}, {}, Maths(), warnings.append).markdown(source)
    found = bs4.BeautifulSoup(made, "html.parser").select_one(selector).get_text()
    assert unicodedata.normalize("NFKC", " ".join(found.split())) == unicodedata.normalize(
        "NFKC", text
    )
    assert "secret" not in made and not warnings


def test_nothing_hidden_shows_through_an_output(tmp_path, capsys):
    hidden = (
        "import numpy, ipywidgets as w, IPython\nnumpy.ones(1) / 0  # secret\n"
        "display(IPython.display.HTML('$y^2$<!-- secret --><a href=#nowhere>a</a>'))\n"
        "w.Accordion([w.HTML('42')], titles=['Solution'])"
    )
    cell = new_code_cell(hidden, metadata={"tags": ["remove-input"]})
    nbformat.write(new_notebook(cells=[cell]), own := tmp_path / "a.ipynb")
    assert cli.main(["site", str(tmp_path), str(own)]) == 0
    said, text = capsys.readouterr().err, (tmp_path / "a.html").read_text("utf-8")
    assert "stderr is left out" in said and "#nowhere" in said and "secret" not in text
    soup = bs4.BeautifulSoup(text, "html.parser")
    assert soup.select_one("details:not([open]) p").get_text() == "42" and soup.msup
