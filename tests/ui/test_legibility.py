"""What a picture says in words: its headline, legend, readout and texts to copy."""

import itertools

import numpy as np
import pytest

import tilexplore as tx
from tests.ui import gallery
from tilexplore.maps.text import fill
from tilexplore.notation.triton import shared
from tilexplore.ui import charts
from tilexplore.ui.drawing import Boxes, Card, Dot, Label, Target
from tilexplore.ui.render import glyphs
from tilexplore.ui.scene import Mark

ON_BYTES = "Sw<3,4,3> o smem_ptr[16b](unset) o (16,64):(64,1)"


def scene(widget):
    return widget._session.scene


def shapes(widget, title, kind):
    cards = (card for section in scene(widget).sections for card in section.cards)
    card = next(card for card in cards if card.title.startswith(title))
    return [shape for shape in card.shapes if isinstance(shape, kind)]


def shown(name):
    names = {}
    exec(gallery.SETUP, names)
    return eval(f"tx.explore({gallery.PICTURES[name]})", names)


@pytest.mark.parametrize(
    "name", ["layout", "view", "operation", "fragment", "tensor map", "banks", "journey", "mapping"]
)
def test_every_layout_explorer_offers_three_notations(name):
    offered = scene(shown(name)).copies
    assert [each.label.split()[-1] for each in offered] == ["CuTe", "C++", "Triton"]
    for each in offered:
        assert tx.layout(each.text).size if each.exists else " has no " in each.text


def test_a_swizzle_on_bytes_is_also_given_on_elements():
    for widget in (tx.explore(ON_BYTES), tx.explore(tx.bank_conflicts(ON_BYTES, "ldmatrix.x4"))):
        assert "Sw<3,4,3> on bytes is Swizzle<3,3,3> on elements" in scene(widget).facts
        assert "Swizzle<3, 3, 3>" in scene(widget).copies[1].text


def test_a_form_that_is_slow_to_find_is_left_to_convert():
    table = tx.FunctionMap(lambda row, col: row ^ col, (256, 256))
    assert all("tx.convert" in each.text for each in scene(tx.explore(table)).copies)


def test_the_triton_text_names_a_swizzle_mode_at_the_first_try(monkeypatch):
    built, build = [], shared.build
    monkeypatch.setattr(shared, "build", lambda *given: built.append(1) or build(*given))
    for span, transposed, (dtype, bits) in itertools.product(
        (32, 64, 128), ("false", "true"), (("i8", 8), ("f16", 16), ("f32", 32))
    ):
        fields = f"swizzlingByteWidth = {span}, transposed = {transposed}, elementBitWidth = {bits}"
        text = f"!ttg.memdesc<128x256x{dtype}, #ttg.nvmma_shared<{{{fields}}}>, #ttg.shared_memory>"
        m = tx.layout(text)
        built.clear()
        assert (tx.convert(m, "triton"), len(built)) == (text, 1)


def test_numbers_in_a_heat_map_keep_apart_and_stay_true():
    values = np.random.default_rng(0).normal(size=(16, 16)) * np.logspace(-2, 1.3, 16)
    labels = charts.heat(values, (0, 0, 16 * 26, 16 * 13))[1:]
    assert max(glyphs.width(label.text, label.size) for label in labels) <= 26 - 5
    written = [float(label.text) for label in labels]
    np.testing.assert_allclose(written, values.ravel(), rtol=0.05, atol=0.05)


@pytest.mark.parametrize("caption", ["8×16, 512 B", "128×128, 64 KiB", "passing through"])
def test_a_card_is_as_wide_as_its_caption(caption):
    assert 0 <= Card("a", caption, 20, 20, []).width - glyphs.width(caption, 11) < 8


@pytest.mark.parametrize("name", ["q4_0", "nvfp4", "nf4"])
def test_the_chosen_format_is_drawn_over_those_at_the_same_spot(name):
    widget = tx.explore(np.random.default_rng(0).normal(size=(16, 128)), name)
    dots = [each for each in scene(widget).sections[-1].cards[0].shapes if isinstance(each, Dot)]
    assert dots[-1].sets == {"format": name}
    squares = [dot for dot in dots if dot.square]
    assert {dot.sets["format"] for dot in squares} == {dot.sets["format"] for dot in dots}
    assert (
        min(np.hypot(*np.subtract(a.at, b.at)) for a, b in itertools.combinations(squares, 2)) > 10
    )


def test_each_lane_is_numbered_once_and_names_those_that_it_collides_with():
    banks = scene(shown("banks"))
    for panel, span in zip(banks.panels, (8, 4), strict=True):
        assert sorted(panel.label[0].values[panel.labelled]) == list(range(32))
        assert (panel.span, np.count_nonzero(panel.marks == Mark.FLAG)) == (span, 32)
    item = banks.item_at((9, 0))
    said = [fill(n.text, item) for n in banks.lines if n.label == "collides" and n.applies(item)]
    assert said == ["lanes 8–15"]


def test_a_window_says_so_and_a_whole_panel_does_not():
    logical, memory = scene(tx.explore("(4096,64):(64,1)")).panels
    assert (logical.rows.heading, logical.cols.heading) == ("dim0 (128 of 4,096 shown)", "dim1")
    assert " of " in memory.rows.heading
    assert scene(shown("quantization")).panels[0].cols.heading == "dim1 (40 of 128 shown)"


def test_the_warp_view_keeps_the_followed_row():
    widget = shown("attention")
    widget.update(row=21)
    widget.update(view="warp")
    assert (widget.controls["row"], widget.controls["lane"]) == (21, 10)
    assert [label.text for label in shapes(widget, "cmma", Label) if label.bold] == ["21"]
    widget.update(lane=3, row=4)
    assert [label.text for label in shapes(widget, "fragment", Label) if label.bold] == ["8", "9"]
    assert widget.controls["lane"] == 3


def test_a_kernels_headline_has_its_cost_and_its_verdict_in_every_tab():
    widget = tx.explore(tx.kernels.matmul, (8, 8), (8, 8), bm=4, bn=4, bk=4)
    widget.update(run=True)
    for view in ("exported code", "tiles"):
        widget.update(view=view)
        figures = {each.label: each.text for each in scene(widget).headline}
        assert list(figures) == ["traffic", "footprint", "modelled time", "Run"]
        assert figures["traffic"] == "1.28 kB"
        assert figures["Run"].startswith("agrees with its reference")


@pytest.mark.parametrize("cell", [1.0, -np.inf])
def test_cells_that_are_not_finite_have_a_key(cell):
    widget = tx.explore(tx.kernels.matmul, np.full((4, 4), cell), np.ones((4, 4)))
    widget.update(moment=3)
    fills = [getattr(card.shapes[0], "fill", "") for card in scene(widget).keys]
    assert (charts.NOT_FINITE in fills) == np.isinf(cell)


def test_the_bar_for_the_links_is_the_sum_of_its_lines():
    texts = [label.text for label in shapes(shown("mesh"), "Traffic", Label)]
    assert texts[:2] == ["interconnect, sent", "1.79 kB"]
    assert sum("It sends 896 B" in text for text in texts) == 2


@tx.kernel("m -> m, m")
def two_passes(x, early, late, *, one=8, two=64):
    for block in tx.parallel(m=one):
        early[block] = x[block].load()
    for block in tx.parallel(m=two):
        late[block] = x[block].load()


@pytest.mark.parametrize("tiles", [(8, 64), (64, 8), (24, 50)])
def test_a_click_marks_the_tile_under_it_in_passes_that_tile_differently(tiles):
    widget = tx.explore(two_passes, (128,), one=tiles[0], two=tiles[1])
    for name in ("early", "late"):
        for fraction in (0.01, 0.3, 0.39, 0.55, 0.8, 0.99):
            (target,) = shapes(widget, name, Target)
            control, count = target.across
            widget.update(**{control: int(fraction * count)})
            marks = (s for s in shapes(widget, name, Boxes) if s.stroke == charts.WRITTEN)
            ((left, _, width, _),) = next(marks).boxes
            assert left <= target.box[0] + fraction * target.box[2] <= left + width
