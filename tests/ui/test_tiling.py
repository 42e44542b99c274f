"""The tiling explorer: what its pictures say, and its controls in real JupyterLab."""

import ast
from pathlib import Path

import jax
import numpy as np
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.core.kernel_helpers import normal
from tests.core.test_language import embed, nested, shifted
from tests.lab import python, run_all, watch_errors
from tilexplore.api import timing, tuning
from tilexplore.api.traced import Traced
from tilexplore.backends.numpy.runner import Runner
from tilexplore.ir import program
from tilexplore.ui.charts import READ
from tilexplore.ui.drawing import Boxes, Code, Label
from tilexplore.ui.explorers.tiling.tensors import TINT

matmul = tx.kernels.matmul
LEVELS = (("m", 4, ""), ("n", 4, "walk"), ("m", 2, "parallel"), ("n", 2, "walk"))
CASES = [
    (matmul, [normal(5, 7), normal(7, 3)], {"bm": 2, "bk": 3}),
    (matmul, [(0, 4), (4, 3)], {}),
    (matmul, [(2, 3, 4, 0), (0, 3)], {}),
    (tx.kernels.matmul_two_level, [(10**6, 100), (100, 10**6)], {}),
    (tx.kernels.matmul_split_k, [normal(5, 7), normal(7, 3)], {"bk": 2, "part": 4}),
    (tx.kernels.copy, [np.arange(5)], {}),
    (tx.kernels.layer_norm, [normal(2, 5, 3), normal(3)], {}),
    (tx.kernels.convolution, [normal(1, 4, 4, 2), normal(2, 1, 2, 3)], {"stride": 2}),
    (nested, [normal(7, 9)], {"levels": LEVELS, "limit": 0}),
    (embed, [normal(6, 4), np.array([[5, 9, 2]])], {}),
    (shifted, [normal(7)], {"tile": 2, "start": -1, "until": 5, "again": 0}),
]


def cards(widget):
    return [card for section in widget._session.scene.sections for card in section.cards]


def words(widget):
    labels = [s.text for card in cards(widget) for s in card.shapes if isinstance(s, Label)]
    code = [s for card in cards(widget) for s in card.shapes if isinstance(s, Code)]
    labels += [line for each in code for line in each.lines]
    return " ".join([*labels, *(card.caption for card in cards(widget))])


@pytest.mark.parametrize(("kernel", "operands", "keywords"), CASES)
def test_any_kernel_shows_at_every_moment_and_nothing_compiles(kernel, operands, keywords, caplog):
    widget = tx.explore(kernel, *operands, **keywords)
    with jax.log_compiles():
        widget.update(**{name: 99 for name in widget.controls if name.startswith("at_")})
        for moment in range(min(widget._session.explorer.length, 40)):
            widget.update(moment=moment)
            assert widget.controls["moment"] == moment
        for name in widget._session.explorer.knobs.stops:
            widget.update(**{name: 2 * widget.controls[name]})
    assert "Compiling" not in caplog.text
    assert "Traffic" in [card.title for card in cards(widget)]


@pytest.mark.parametrize(("kernel", "operands", "keywords"), CASES)
def test_any_kernel_shows_its_exported_code(kernel, operands, keywords):
    widget = tx.explore(kernel, *operands, **keywords, view="exported code")
    assert "The entry point, after its checks" in [card.title for card in cards(widget)]


def test_no_explorer_reaches_under_the_surface_of_a_traced_kernel():
    names = {*dir(Traced), *Traced.__annotations__}
    private = {name for name in names if name[0] == "_" and name[1] != "_"}
    explorers = Path(tx.__file__).parent / "ui" / "explorers"
    files = [*explorers.glob("tiling/*.py"), *explorers.glob("attention/*.py")]
    found = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute | ast.keyword)
        and (node.attr if isinstance(node, ast.Attribute) else node.arg) in private
        and not ast.unparse(node).startswith("self._")
    ]
    assert "_plan" in private and len(files) > 10 and not found


def test_the_exported_code_follows_the_sliders_and_the_timeline():
    def marked():
        (code,) = cards(widget)[1].shapes
        return " ".join(code.lines[n] for n, _, _ in code.running)

    widget = tx.explore(matmul, (8, 8), (8, 8), view="exported code")
    widget.update(bk=4, moment=1)
    assert "bk=4" in words(widget) and "Strided(a," in marked()
    widget.update(moment=99)
    assert "Strided(c," in marked() and "Strided(a," not in marked()


def test_the_timeline_is_the_order_in_which_replay_runs():
    x = normal(7, 9)
    widget = tx.explore(nested, x, levels=LEVELS, limit=0)
    widget.update(at_m=1, at_m_2=1)
    timeline = widget._session.explorer.timeline
    runner = Runner(timeline.program, [x], timeline.chosen)
    ran = [(id(op), dict(runner.memory.at)) for op in runner if op.is_a_step]
    ran = [each for each in ran if all(timeline.chosen.get(k, n) == n for k, n in each[1].items())]
    moments = [timeline[n] for n in range(len(timeline))]
    assert any(each.skipped for each in moments)
    assert ran == [
        (id(each.op), {level: each.at[level] for level in program.levels_on(each.path)})
        for each in moments
        if each.runs
    ]


def test_an_output_tile_of_split_k_reads_its_whole_band():
    widget = tx.explore(tx.kernels.matmul_split_k, (64, 64), (64, 64), bm=16, bk=8, part=16)
    widget.update(at_m=2, at_k=1)
    boxes = [shape for shape in cards(widget)[0].shapes if isinstance(shape, Boxes)]
    ((left, top, width, height),) = boxes[0].boxes
    (band,) = [shape.boxes for shape in boxes if (shape.fill, shape.opacity) == (READ, TINT)]
    assert band == [(left, top + height / 2, width, height / 4)]


def test_only_tile_sizes_get_tile_sliders_and_a_bad_one_changes_nothing():
    widget = tx.explore(tx.kernels.transpose, (100, 100))
    assert list(widget._session.explorer.knobs.stops) == ["bm", "bn"]
    widget.update(pad=0)
    assert "32-way bank conflict" in words(widget)
    with pytest.raises(tx.Error, match="at least 1"):
        widget.update(bm=0, pad=1)
    assert widget.value.keywords == {"bm": 32, "bn": 32, "pad": 0}
    assert tx.explore(widget.value, bn=8).value.keywords == {"bm": 32, "bn": 8, "pad": 0}


def test_a_sweep_picks_the_fastest_that_fits(monkeypatch):
    monkeypatch.setattr(tuning, "MEASURED", 2)
    widget = tx.explore(tx.kernels.softmax, (64, 30_000), bm=4)
    assert not widget.value.cost().fits
    widget.update(sweep=True)
    assert widget.value.cost().fits
    assert f"Measured best on {timing.device()}: bm={widget.value.keywords['bm']}" in words(widget)


def test_a_problem_too_large_to_run_is_only_modelled():
    widget = tx.explore(matmul, (2**16, 2**16), (2**16, 2**16), bm=32, bn=32)
    widget.update(run=True)
    assert "smaller shapes" in words(widget)
    widget.update(sweep=True)
    assert widget.value.cost().bound == "compute"


CELL = """import numpy as np, tilexplore as tx
@tx.kernel("m k, k n -> m n", reference=np.matmul)
def mine(a, b, c, *, bm=4, bn=4, bk=2):
    for block in tx.parallel(m=bm, n=bn):  # <b>bold</b>
        for step in block.walk(k=bk):
            c[block] += tx.dot(a[step].stage(), b[step].stage(), over="k")
e = tx.explore(mine, np.ones((16, 8)), np.ones((8, 16)))
e"""


@pytest.mark.browser
def test_slide_click_play_and_run_in_the_page(lab, browser):
    with lab.notebook(browser, [CELL], height=1400) as page:
        run_all(page, 1)
        source, count = page.locator("[data-card=mine]"), page.locator(".tx-count")
        expect(source).to_contain_text("# <b>bold</b>")
        page.locator("[data-control=bm] [type=range]").press("ArrowRight")
        expect(page.locator("[data-card^=c]").first).to_contain_text("2×4 tiles")
        box = page.locator(".tx-target").bounding_box()
        page.mouse.click(box["x"] + 0.8 * box["width"], box["y"] + 0.8 * box["height"])
        expect(source).to_contain_text("m=1, n=3, k=0")
        page.get_by_role("button", name="Play").click()
        expect(source).to_contain_text("k=1")
        page.get_by_role("button", name="Pause").click()
        page.wait_for_timeout(600)
        paused = count.inner_text()
        page.wait_for_timeout(1000)
        assert count.inner_text() == paused
        page.locator("[data-control=bk] [type=number]").fill("0")
        page.keyboard.press("Enter")
        expect(page.locator(".tx-error")).to_contain_text("at least 1")
        expect(source).to_contain_text("m=1, n=3")
        page.locator("[data-control=bk] [type=number]").fill("3")
        page.keyboard.press("Enter")
        page.locator("[data-control=run] button").click()
        expect(page.locator("[data-card=Run]")).to_contain_text("A call takes", timeout=30_000)
        expect(page.locator("[data-card=Run]")).to_contain_text("agrees with its reference")
        assert python(page, "print(e.value.keywords)") == "{'bm': 8, 'bn': 4, 'bk': 3}"


@pytest.mark.browser
def test_a_saved_page_keeps_its_timeline(browser, tmp_path):
    tx.explore(matmul, normal(4, 4), normal(4, 4), bk=2).save(tmp_path / "page.html")
    page = browser.new_page(offline=True)
    errors = watch_errors(page)
    page.goto((tmp_path / "page.html").as_uri())
    page.get_by_label("timeline").press("End")
    expect(page.locator("[data-card=matmul]")).to_contain_text("store in tile")
    assert not errors
