"""The NPU explorers' figures, and their clicks in real JupyterLab."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import cell_centre, python, run_all
from tests.ui.test_quantization_explorer import readout
from tests.ui.test_tiling import words

PLACED = """
hbm = tx.npu.Tensor(None, "hbm", dtype="bf16", element="P, Q", P=6, Q=20)
dm = hbm.to("dm", cluster="P / 3", slice="P % 3 # 64", element="Q # 24")
"""


def test_a_mapping_explains_a_position_and_tells_paddings_apart():
    widget = tx.explore("axes![A = 3, B = 5]; m![A #{!} 4, B #{0} 6 # 8]")
    assert readout(widget, 10)["cell"] == "A = 1, B = 2"
    assert [readout(widget, n)["cell"].split()[0] for n in (5, 6, 24)] == ["zero", "top", "bottom"]
    assert len(set(np.ravel(widget._session.scene.panels[0].marks).tolist())) == 4
    widget.update(text="B, A")
    assert widget.value(1) == {"A": 1, "B": 0}
    with pytest.raises(tx.Error, match="does not divide"):
        widget.update(text="B / 2")


@pytest.mark.parametrize("text", ["1", "4", "$(A % 4:2, B:1)", "A, B # 8", "B, A / 1024, A % 1024"])
def test_any_mapping_opens_and_saves(text, tmp_path):
    m = tx.mapping(text, A=2**30, B=5)
    widget = tx.explore(m)
    assert widget.value is m
    for suffix in ("png", "html"):
        widget.save(tmp_path / f"a.{suffix}")


def test_an_element_has_a_home_in_each_tier():
    hbm = tx.npu.Tensor(None, "hbm", dtype="bf16", element="P, Q", P=6, Q=20)
    memory = tx.npu.Allocator()
    dm = memory.place(
        hbm.to("dm", cluster="P / 3", slice="P % 3 # 64", element="Q"), "x", address=64
    )
    shown = " ".join(words(tx.explore(dm, memory, at=(4, 7))).split())
    assert "element 87 byte 174" in shown
    assert "cluster 1 slice 1" in shown
    assert "x: 0x40 up to" in shown


def test_a_refused_dma_opens_on_its_packet_and_is_mended():
    with pytest.raises(tx.Error) as caught:
        tx.npu.check_dma(tx.mapping("P, Q", P=6, Q=20), "P, Q #{0} 22")
    widget = tx.explore(caught.value)
    assert widget.controls["packet"] == 1
    assert "bytes 44 to 84" in words(widget)
    widget.update(fix=True, packet=5)
    assert widget.value.tail == 24
    assert "bytes 240 to 288" in words(widget)


@pytest.mark.browser
def test_hover_a_position_and_drill_into_a_slice(lab, browser):
    cells = [
        'import tilexplore as tx\ntx.explore(tx.mapping("B, A", A=4, B=2))',
        PLACED + "e = tx.explore(dm)\ne",
    ]
    with lab.notebook(browser, cells, height=1400) as page:
        run_all(page, 2)
        page.mouse.move(*cell_centre(page.locator(".tx-panel").last, 3, 1))
        expect(page.locator(".tx-readout").first).to_contain_text("A = 3, B = 1")
        page.get_by_label("timeline").press("End")
        page.locator("path", has_text="cluster 1,").click()
        expect(page.locator(".tx").last).to_contain_text("The homes of P = 3")
        page.locator("path", has_text="slice 2,").click()
        expect(page.locator(".tx").last).to_contain_text("The homes of P = 5")
        assert python(page, "print(e.controls['P'])") == "5"


@pytest.mark.parametrize(
    "element",
    [
        *("P, Q = 20", "P # 100000, Q # 24", "P, Q", "Q, P", "P, Q # 24", "[P, Q] # 136", "Q"),
        *("P # 100, Q", "P # 12400, Q", "P # 12400, Q #{0} 21"),
    ],
)
def test_the_dma_explorer_gives_the_verdict_of_the_move(element):
    rows = tx.npu.Tensor(np.ones((6, 21), jnp.bfloat16), "hbm", element="P, Q # 32", P=6, Q=21)

    def refusal(element):
        try:
            rows.to("dm", slice="1 # 64", element=element)
        except tx.Error as error:
            return error
        return None

    e, expected = tx.explore(refusal("P, Q #{0} 22")), refusal(element)
    if element == "[P, Q] # 136":  # which has no loops to draw
        with pytest.raises(tx.Error, match=re.escape(expected.dma._verdict())):
            e.update(text=element)
        return
    if expected and not hasattr(expected, "dma"):
        with pytest.raises(tx.Error) as caught:
            e.update(text=element)
        assert str(caught.value) == str(expected)
        return
    e.update(text=element)
    assert ("refused" in repr(e.value)) == bool(expected)
    e.update(fix=True)
    assert "refused" not in repr(e.value) and refusal(e.controls["text"]) is None


def refused(shape, element):
    sizes = dict(zip("PQ", shape, strict=True))
    rows = tx.npu.Tensor(np.ones(shape, jnp.bfloat16), "hbm", element="P, Q # 32", **sizes)
    with pytest.raises(tx.Error) as caught:
        rows.to("dm", slice="1 # 64", element=element)
    return caught.value


@pytest.mark.parametrize(
    ("rows", "fix"), [("P # 100", "P # 100, Q # 24"), ("P # 12400", "P, Q # 24")]
)
def test_a_fix_gives_up_outer_padding_only_to_fit_the_memory(rows, fix):
    error = refused((6, 21), f"{rows}, Q")
    assert f"m![{fix}] passes" in str(error)
    e = tx.explore(error)
    e.update(fix=True)
    assert e.controls["text"] == fix


def test_no_fix_is_offered_where_padded_rows_would_not_fit():
    error = refused((12400, 21), "P, Q")
    assert "595,200 bytes" in str(error) and "passes" not in str(error)
    e = tx.explore(error)
    assert next(each for each in e._session.controls() if each.name == "fix").disabled
    with pytest.raises(tx.Error, match="No padding mends"):
        e.update(fix=True)
