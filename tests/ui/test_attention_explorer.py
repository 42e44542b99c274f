"""The attention and bounce explorers show what the kernel computes."""

import jax
import numpy as np
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, normal
from tests.lab import run_all
from tests.ui.test_tiling import words
from tilexplore.ui.explorers.attention import head

attention = tx.kernels.attention
OPERANDS = normal(2, 21, 4, 3), normal(2, 30, 2, 3), normal(2, 30, 2, 5)
OPTIONS = [
    {},
    {"causal": "bottom_right", "local_window_size": 6, "mask": normal(21, 30) > -1},
    {"causal": "bottom_right", "key_value_seq_lengths": [9, 25], "bias": normal(4, 1, 30)},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_each_step_and_each_skip_is_the_kernels_own(options):
    widget = tx.explore(attention, *OPERANDS, bq=4, bk=7, **options)
    widget.update(batch=1, head=3, row=13, column=2)
    traced, shown = widget.value, widget._session.explorer.head
    (scores,) = shown.scores(traced.keywords, [13], np.arange(30))
    steps = head.walk(scores, shown.value[:, 2], 7, rescales=True, subtracts=True)
    for step in range(5):
        tiles = traced.replay(batch0=1, h=1, g=1, q=3, k=step).tiles
        ours = [tiles["state.top"][1], tiles["state.total"][1], tiles["state.acc"][1, 2]]
        assert_close([steps.top[step + 1], steps.total[step + 1], steps.acc[step + 1]], ours)
    skipped = shown.skipped_tiles(widget._session.explorer.tiling.parts, np.arange(6))
    ran = {
        (event.at["q"], event.at["k"])
        for event in traced.replay(batch0=1, h=1, g=1)
        if "k" in event.at and "dot(" in event.statement
    }
    assert ran == set(map(tuple, np.argwhere(~skipped).tolist()))


def test_it_goes_wrong_without_the_rescale_or_the_subtraction():
    keys = np.array([1.0, 2, 4, 0]).reshape(4, 1, 1)
    widget = tx.explore(
        attention, np.ones((1, 1, 1)), keys, 10 + 10 * np.arange(4.0).reshape(4, 1, 1), bk=2
    )
    widget.update(step=1)
    assert "= 0.1353 × 23.68 + 30.73 = 33.94" in words(widget)
    assert "leaves 28.2, the exact answer" in words(widget)
    widget.update(rescale=False)
    assert "Wrong: it ends on 22.8, not 28.2" in words(widget)
    widget.update(rescale=True, subtract_max=False)
    assert "the exact answer" in words(widget)
    widget.update(gain=32)
    assert "Wrong: it ends on NaN, not 30" in words(widget)
    assert widget.value.keywords["scale"] == 32


@pytest.mark.parametrize("view", ["softmax", "warp", "tiles", "exported code"])
def test_every_control_of_every_view_works_and_nothing_compiles(view, caplog, tmp_path):
    widget = tx.explore(attention, *OPERANDS, bq=4, bk=7, view=view, **OPTIONS[1])
    with jax.log_compiles():
        for name in widget.controls.keys() - {"view", "run", "sweep"}:
            for end in (0, -1):
                (control,) = [each for each in widget._session.controls() if each.name == name] or [
                    None
                ]
                if control:
                    widget.update(**{name: control.settings[end]})
    assert "Compiling" not in caplog.text
    widget.save(tmp_path / "a.png")
    assert (tmp_path / "a.png").stat().st_size > 10_000


@pytest.mark.parametrize("layout", ["contiguous", "split_rows"])
def test_a_bounce_tile_shows_each_phase(layout):
    widget = tx.explore(tx.BounceTile(normal(16, 16), layout).cmma_to_fragment().rowwise_scale(2))
    titles = []
    for phase in widget._session.controls()[-1].settings:
        widget.update(phase=phase)
        titles.append(widget._session.scene.sections[0].title)
    assert sum("shuffle" in title for title in titles) == {"contiguous": 2, "split_rows": 4}[layout]
    assert titles[-1].startswith("fragment_to_cmma: cmma is loaded")


@pytest.mark.parametrize("shape", [(1, 0, 2, 8), (1, 2**20, 1, 64)])
def test_a_head_that_is_empty_or_huge_opens_on_its_tiling(shape):
    assert tx.explore(attention, shape, shape, shape).controls["view"] == "tiles"


@pytest.mark.browser
def test_click_scrub_and_switch_views_in_the_page(lab, browser):
    cell = "import tilexplore as tx\ntx.explore(tx.kernels.attention, *[(512,1,4)]*3, causal=True)"
    with lab.notebook(browser, [cell], height=1200) as page:
        run_all(page, 1)
        root, box = page.locator(".tx"), page.locator("rect.tx-target").bounding_box()
        page.mouse.click(box["x"] + 0.9 * box["width"], box["y"] + 0.3 * box["height"])
        expect(root).to_contain_text("key tile 3 is skipped")
        page.get_by_label("timeline").press("Home")
        expect(root).to_contain_text("key tile 0 has scores")
        page.get_by_role("button", name="warp").click()
        expect(root).to_contain_text("8-way conflict")
        page.get_by_role("button", name="split_rows").click()
        expect(root).to_contain_text("4-way conflict")
