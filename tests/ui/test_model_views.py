"""The tiling explorer's time, waves and pipeline views."""

import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

import tilexplore as tx
from tests.core.test_language import embed
from tests.lab import python, run_all
from tests.net.cases import example
from tests.ui.test_tiling import CASES, cards, words
from tilexplore import figures, machines
from tilexplore.analysis.timing import Pipeline
from tilexplore.ui.charts import GOOD, READ
from tilexplore.ui.drawing import Boxes, Dot, Heat, Label, Lines
from tilexplore.ui.explorers.tiling import model_views, order, pipeline_view, time_view, wave_view

matmul = tx.kernels.matmul
LARGE = [jax.ShapeDtypeStruct((8192, 8192), "float16")] * 2
TILES = {"bm": 128, "bn": 256, "bk": 64, "depth": 3}


@tx.kernel("m k, k n -> m n")
def plain(a, b, c, *, arrange=lambda blocks: blocks):
    for block in arrange(tx.parallel(m=128, n=256)):
        acc = block.zeros("m n", "f32")
        for step in block.walk(k=64):
            acc += tx.dot(a[step].stage(depth=3), b[step].stage(depth=3), over="k")
        c[block] = acc


@tx.kernel("m n -> m n, m n")
def two_launches(x, y, z):
    for block in tx.parallel(m=64, n=64):
        y[block] = x[block]
    for block in tx.parallel(m=16, n=16):
        z[block] = x[block]


def card(widget, title):
    return next(each for each in cards(widget) if each.title == title)


def labels(shown):
    return [each.text for each in shown.shapes if isinstance(each, Label)]


def headline(widget):
    return {each.label: each.text for each in widget._session.scene.headline}


def headings(widget):
    return [each.title for each in widget._session.scene.sections]


@pytest.mark.parametrize(("kernel", "operands", "keywords"), CASES)
def test_any_kernel_has_every_view_in_every_order(kernel, operands, keywords):
    widget = tx.explore(kernel, *operands, **keywords)
    for entries in [
        *({"view": view} for view in ("time", "pipeline", "waves")),
        *({"block_order": kind, "wave": 10**9} for kind in ("grouped", "map", "rows")),
        {"wave_row": 10**30, "wave_column": 10**30},
        {"launch": 9, "machine": "TPU v5e"},
    ]:
        widget.update(**entries)
        assert cards(widget) and "nan" not in words(widget).split()


@pytest.mark.parametrize("view", ["tiles", "time", "waves"])
@pytest.mark.parametrize(
    ("keywords", "bound"), [(TILES, "compute"), ({"bk": 32}, "latency"), ({"bn": 8}, "l2")]
)
def test_the_one_cause_that_binds_is_marked(view, keywords, bound):
    widget = tx.explore(matmul, *LARGE, view=view, **keywords)
    shapes = [shape for each in cards(widget) for shape in each.shapes]
    (marked,) = (n for n, s in enumerate(shapes) if getattr(s, "fill", "") == time_view.BINDS)
    seconds = figures.seconds(widget.value.cost().seconds_for[bound])
    assert (shapes[marked - 2].text, shapes[marked + 1].text) == (bound, seconds)


def test_what_to_try_is_shown():
    shapes = [jax.ShapeDtypeStruct(shape, "float16") for shape in [(2432, 4096), (4096, 1792)]]
    widget = tx.explore(matmul, *shapes, **TILES)
    for view in ("tiles", "time", "pipeline"):
        widget.update(view=view)
        assert "133 blocks take 2 waves on 132 SMs" in words(widget)
    widget.update(view="waves", wave=1)
    assert "this wave has 1 of 132" in words(widget)


@pytest.mark.parametrize("name", ["A100", "H100", "H200", "L4", "MI300X"])
def test_the_kernel_stands_under_its_roofline(name):
    shown = card(tx.explore(matmul, *LARGE, machine=name, **TILES), "Roofline")
    (roof,) = next(s for s in shown.shapes if isinstance(s, Lines) and s.stroke == "ink").lines
    x, y = [s for s in shown.shapes if isinstance(s, Dot)][-1].at
    assert y >= np.interp(x, *zip(*roof, strict=True))


@pytest.mark.parametrize("view", ["tiles", *model_views.VIEWS])
def test_a_time_is_never_shown_without_its_machines_caveat(view):
    caveat, timed = "never compared with a measurement", 0
    widget = tx.explore(matmul, *LARGE, view=view, machine="H200", **TILES)
    for section in widget._session.scene.sections:
        for each in section.cards:
            texts = [each.title, each.caption, *labels(each)]
            if any(text.endswith((" ns", " µs", " ms", "FLOP/s")) for text in texts):
                timed += 1
                assert caveat in " ".join([section.title, *texts])
    assert timed and caveat in headline(widget)["modelled time"]
    widget.update(machine="H100")
    assert caveat not in " ".join([*headings(widget), words(widget), *headline(widget).values()])


@pytest.mark.parametrize(
    ("entries", "arrange", "code"),
    [
        ({"block_order": "rows"}, lambda blocks: blocks, "tx.parallel(...)"),
        ({"block_order": "grouped", "block_group": 12}, lambda b: b.grouped(m=12), "grouped(m=12)"),
        (
            {"block_order": "map", "block_map": "(16,32,4):(32,1,512)"},
            lambda blocks: blocks.ordered("(16,32,4):(32,1,512)"),
            'tx.parallel(...).ordered("(16,32,4):(32,1,512)")',
        ),
    ],
)
def test_a_tried_order_shows_what_writing_it_would(entries, arrange, code):
    tried = tx.explore(plain, *LARGE, view="waves", wave=3, **entries)
    written = tx.explore(plain, *LARGE, arrange=arrange, view="waves", wave=3)
    assert cards(tried)[:-1] == cards(written)[:-1] and headline(tried) == headline(written)
    assert headline(tried)["HBM"] == figures.traffic(written.value.cost().hbm_bytes)
    assert code in words(tried) and code not in words(written)


def test_a_kernels_own_group_lowers_hbm_traffic_and_rows_raise_it_again():
    widget = tx.explore(matmul, *LARGE, view="waves", **TILES)
    by_rows = headline(widget)["HBM"]
    widget.update(group=16)
    assert float(headline(widget)["HBM"].removesuffix("GB")) < 0.6 * float(by_rows[:-2])
    widget.update(block_order="rows")
    assert headline(widget)["HBM"] == by_rows and widget.value.keywords["group"] == 16


def in_groups(rows, columns, size):
    """The order of Triton's matmul tutorial."""
    firsts = range(0, rows, size)
    return [(m, n) for at in firsts for n in range(columns) for m in range(rows)[at : at + size]]


@pytest.mark.parametrize(("size", "wave"), [(1, 0), (8, 3), (12, 15), (64, 7)])
def test_a_wave_is_drawn_with_the_rows_and_columns_that_it_reads(size, wave):
    widget = tx.explore(matmul, *LARGE, view="waves", group=size, wave=wave, **TILES)
    listed = in_groups(64, 32, size)
    own = listed[132 * wave :][:132]
    for name, side, count, tile in (("a", 0, 64, 128), ("b", 1, 32, 256)):
        shown, wanted = card(widget, name), {block[side] for block in own}
        whole, read = shown.shapes[0].boxes[0], next(s for s in shown.shapes if s.fill == READ)
        starts = [(box[1 - side] - whole[1 - side]) / whole[3 - side] for box in read.boxes]
        assert {round(count * each) for each in starts} == wanted
        assert shown.caption == f"{figures.traffic(len(wanted) * tile * 8192 * 2)} of 134 MB"
    touched = (len({m for m, _ in own}) * 128 + len({n for _, n in own}) * 256) * 8192
    total = figures.traffic(2 * (touched + len(own) * 128 * 256))
    assert labels(card(widget, "Against L2"))[:4] == ["wave", total, "L2", "52.4 MB"]
    heat = next(s for s in card(widget, "Blocks").shapes if isinstance(s, Heat))
    colors = [{heat.rows[m][n] for m, n in listed[at : at + 132]} for at in range(0, 2048, 132)]
    assert all(len(each) == 1 for each in colors) and len(set().union(*colors)) == 16
    widget.update(wave_row=listed[1000][0], wave_column=listed[1000][1])
    assert widget.controls["wave"] == 1000 // 132


@given(
    st.lists(st.integers(1, 4), min_size=4, max_size=4), st.sampled_from("mnk"), st.integers(1, 6)
)
def test_a_blocks_number_is_the_inverse_of_its_place(shape, axis, size):
    @tx.kernel("b m n k -> b m n k")
    def copy(x, y):
        for block in tx.parallel("b", m=1, n=1, k=1).grouped(**{axis: size}):
            y[block] = x[block]

    (launch,) = copy.trace(tuple(shape)).cost()._launches
    (loop,), chart = launch.grid.loops, wave_view.Chart(launch.grid)
    for number in range(math.prod(shape)):
        place = chart.place(launch.grid.block(number))
        assert order.starts(loop)[tuple(loop.indices(number))] == number
        assert chart.samples[place[0], place[2]] == number


def test_the_picture_of_a_billion_blocks_is_no_larger_than_that_of_a_million():
    def size(side):
        widget = tx.explore(
            matmul, (side, 64), (64, side), bm=8, bn=8, view="waves", block_order="grouped", wave=9
        )
        shapes = [shape for each in cards(widget) for shape in each.shapes]
        return sum(len(s.boxes) for s in shapes if isinstance(s, Boxes)) + sum(
            len("".join(s.rows)) for s in shapes if isinstance(s, Heat)
        )

    assert size(2**18) <= size(2**13) < 10_000
    with pytest.raises(tx.Error, match="Use larger tiles"):
        size(2**40)


def test_a_part_that_data_chooses_is_pale():
    table, positions = np.ones((4096, 8), "f4"), np.arange(6).reshape(2, 3)
    widget = tx.explore(embed, table, positions, view="waves")
    shown = cards(widget)[1]
    assert shown.caption == "192 B of 131 kB" and "pale: only part of it" in labels(shown)


def test_the_order_of_a_random_kernel_changes_nothing_but_what_l2_saves():
    reordered = 0
    for seed in range(20):
        kernel, operands, keywords, _ = example(seed).case
        widget = tx.explore(kernel, *operands, **keywords, view="pipeline")
        asked = headline(widget)["traffic"]
        for kind in ("rows", "grouped", "map"):
            widget.update(view="waves", block_order=kind, block_group=2, launch=seed % 2 + 1)
            assert headline(widget)["traffic"] == asked, seed
            reordered += "write at line" in headings(widget)[-1]
    assert reordered >= 25


def test_an_order_that_does_not_suit_the_grid_says_why_and_leaves_the_sliders_free():
    widget = tx.explore(matmul, *LARGE, view="waves", **TILES)
    widget.update(block_order="map", block_map="(64,32):(32,1)")
    assert "write at line" in headings(widget)[-1]
    widget.update(bm=256)
    assert (
        "a map from 1,024 block numbers" in words(widget) and "as written" in headings(widget)[-1]
    )
    widget.update(block_map="1024:0")
    assert "leaves out 1,023" in words(widget)
    for entries in ({"block_map": "(8,:"}, {"block_map": abs}, {"block_group": 0}, {"launch": 0}):
        with pytest.raises(tx.Error):
            widget.update(**entries)
    rows = tx.explore(tx.kernels.softmax, (4096, 64), view="waves", block_order="grouped")
    assert "cuts two axes" in words(rows)


def test_each_launch_has_its_own_waves():
    widget = tx.explore(two_launches, (2048, 2048), view="waves", launch=2, wave=10**6)
    assert [each.title for each in cards(widget)[:3]] == ["Blocks", "x", "z"]
    last = widget.controls["wave"]
    widget.update(launch=1)
    assert cards(widget)[2].title == "y"
    assert last + widget.controls["wave"] + 2 == widget.value.cost().waves
    widget.update(view="time")
    assert labels(card(widget, "Launches"))[::2] == ["launch 1", "launch 2"]


def test_a_kernels_own_keyword_comes_before_an_option_of_the_same_name():
    @tx.kernel("m -> m")
    def scaled(x, y, *, wave=1):
        for block in tx.parallel(m=4):
            y[block] = x[block] * wave

    widget = tx.explore(scaled, (8,), wave=3, view="waves")
    assert widget.value.keywords["wave"] == 3
    widget.update(wave=5)
    assert widget.value.keywords["wave"] == widget.controls["wave"] == 5


SECONDS = st.integers(1, 50)


@given(SECONDS, SECONDS, SECONDS, st.integers(1, 5), st.integers(0, 3))
def test_no_step_of_a_pipeline_outruns_its_buffer_or_its_copy(latency, copy, work, depth, slack):
    interval = max(copy, work, (latency + copy + work) / depth) + slack
    pipeline = Pipeline(latency, copy, work, 8, depth, interval, 0)
    steps = pipeline_view.steps(pipeline, 8)
    for n, step in enumerate(steps):
        assert step.asked + latency <= step.copied <= step.worked - copy + 1e-9
        assert sum(e.asked <= step.asked < e.worked + work - 1e-9 for e in steps) <= depth
        assert all(e.copied + copy <= step.copied for e in steps[:n])
        assert all(e.worked + work <= step.worked + 1e-9 for e in steps[:n])
    assert steps[-1].worked + work == pytest.approx(pipeline.seconds)


def test_the_pipeline_shrinks_as_depth_grows_until_it_does_not_fit():
    widget, ends = tx.explore(matmul, *LARGE, view="pipeline", **TILES), []
    listed = labels(card(widget, "The whole kernel"))
    for depth in (1, 2, 3):
        widget.update(depth=depth)
        work = next(s for s in cards(widget)[0].shapes if isinstance(s, Boxes) and s.fill == GOOD)
        ends.append(work.boxes[-1][0])
        assert listed[2 * depth - 1] == figures.seconds(widget.value.cost().seconds)
    assert ends == sorted(set(ends), reverse=True)
    assert machines.machine("H100").shared_bytes_per_block < 5 * (128 + 256) * 64 * 2
    assert listed[-2:] == ["depth=5", "does not fit"]
    assert "stage(depth=depth)" in words(tx.explore(plain, *LARGE, view="pipeline"))


@pytest.mark.browser
def test_orders_and_waves_are_chosen_in_the_browser(lab, browser):
    cell = (
        "import tilexplore as tx\n"
        "e = tx.explore(tx.kernels.matmul, (8192, 8192), (8192, 8192), bk=32, view='waves')\ne"
    )
    with lab.notebook(browser, [cell]) as page:
        run_all(page, 1)
        page.get_by_role("button", name="grouped").click()
        expect(page.locator(".tx-stage")).to_contain_text("tx.parallel(...).grouped(m=8)")
        blocks = page.locator("rect.tx-target")
        box = blocks.bounding_box()
        blocks.click(position={"x": box["width"] - 1, "y": box["height"] - 1})
        expect(page.locator(".tx-stage")).to_contain_text("Wave 15,")
        assert python(page, "print(e.controls['wave'], e.value.cost().waves)") == "15 16"
        page.get_by_role("button", name="map", exact=True).click()
        page.locator("[data-control=block_map] textarea").fill("(8,64,8):(64,1,512)")
        expect(page.locator(".tx-stage")).to_contain_text('ordered("(8,64,8):(64,1,512)")')
