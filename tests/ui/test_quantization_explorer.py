"""The quantization explorer's figures, and its hover in real JupyterLab."""

import numpy as np
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.core.kernel_helpers import normal
from tests.lab import cell_centre, python, run_all
from tests.ui.test_tiling import words
from tilexplore.maps.text import fill
from tilexplore.quant.scheme import FORMATS, SCALES
from tilexplore.ui.explorers.quantization import study


def readout(widget, *cell):
    scene = widget._session.scene
    item = scene.item_at(cell)
    return {line.label: fill(line.text, item) for line in scene.lines if line.applies(item)}


def test_a_value_shows_its_word_field_and_arithmetic():
    widget = tx.explore(np.arange(-16.0, 16), "q4_0")
    assert readout(widget, 19) == {
        "value": "x[19] = 3",
        "code": "values[3] = 1010 0010, bits 4–7: 10, less 8: 2",
        "scale": "scales[0] = 2",
        "decoded": "2 × 2 = 4, off by 1",
    }
    sqnr = 10 * np.log10((np.arange(-16, 16) ** 2).sum() / 16)
    assert widget._session.scene.facts[:3] == [
        "4.5 bits per value",
        f"SQNR {sqnr:.1f} dB",
        "3.12% clipped",
    ]
    widget.update(format="nvfp4")
    assert readout(widget, 19)["tensor's scale"] == "tensor_scale = 0.005952"


def test_an_outlier_flattens_its_block_and_a_smaller_block_helps():
    x = np.tile([0.01, -0.01], (2, 32))
    x[1, 40] = 1
    widget = tx.explore(x, "q4_0", at=(1, 40))
    assert "Of 32 values, 31 become 0" in words(widget)
    widget.update(block1=4)
    assert "Of 4 values, 3 become 0" in words(widget)
    assert widget._session.scene.facts[0] == "8 bits per value"


@pytest.mark.parametrize(("shape", "axis"), [((1,), 0), ((45, 70), 0), ((2, 3, 50), -1)])
def test_every_format_block_and_scale_shows_or_is_refused(shape, axis, tmp_path):
    widget, last = (
        tx.explore(normal(*shape), "q8_0", axis=axis, at=[n - 1 for n in shape]),
        len(shape) - 1,
    )
    for name in FORMATS:
        widget.update(format=name)
        assert widget.value.tobytes() == tx.quantize(normal(*shape), name, axis).tobytes()
        widget.update(**{f"block{last}": 3})
        for scale in SCALES[:3] if name in ("q4_1", "iq4_nl") else SCALES:
            widget.update(scale=scale)
            assert widget.value.scheme.scale == scale
    widget.update(format="q4_1")
    with pytest.raises(tx.Error, match="offset is stored like its scale"):
        widget.update(scale="f8e8m0")
    for suffix in ("png", "html"):
        widget.save(tmp_path / f"a.{suffix}")
    assert tx.explore(widget.value).value is widget.value


@pytest.mark.browser
def test_hover_a_value_and_a_scale_and_choose_a_format(lab, browser):
    made = 'tx.explore(np.arange(128).reshape(4, 32) / 3, "q8_0")'
    cell = f"import numpy as np, tilexplore as tx\ne = {made}\ne"
    with lab.notebook(browser, [cell], height=1200) as page:
        run_all(page, 1)
        panels, text = page.locator(".tx-panel"), page.locator(".tx-readout")
        page.mouse.move(*cell_centre(panels.first, 3, 31))
        expect(text).to_contain_text("x[3, 31] = 42.33")
        expect(text).to_contain_text("01111111")
        expect(panels.last).to_have_attribute("data-lit", "3")
        page.mouse.move(*cell_centre(panels.last, 1, 0))
        expect(text).to_contain_text("same scale as(1, 1), (1, 2) and 29 more")
        page.locator("circle", has_text="mxfp8").click()
        expect(page.locator(".tx-facts")).to_contain_text("8.25 bits")
        assert python(page, "print(e.value.scheme.name)") == "mxfp8"


@pytest.mark.parametrize("most", [2**20, 2**12])
def test_every_format_is_measured_on_the_same_values(most, monkeypatch):
    monkeypatch.setattr(study, "COMPARED", most)
    weights = np.random.default_rng(0).standard_t(3, (400, 256)).astype("f4")
    part = weights[: most // 256]
    for chosen in ("q4_0", "nvfp4"):
        explorer = tx.explore(weights, chosen)._session.explorer
        points = explorer.compared.beside(explorer.value.scheme)
        for name in ("q4_0", "nvfp4", "nf4"):
            error = np.asarray(tx.fake_quantize(part, name), float) - part
            assert points[name].sqnr == pytest.approx(
                10 * np.log10(np.sum(part.astype(float) ** 2) / np.sum(error**2))
            )
