"""Shardings, transfers and kernels on a mesh: what their pictures say, and editing them live."""

import jax
import numpy as np
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.core.test_mesh import MESH
from tests.lab import cell_centre, python, run_all
from tests.ui.test_tiling import words
from tilexplore.maps.text import fill


def said(widget, *coordinate):
    scene = widget._session.scene
    item = scene.item_at(coordinate)
    return {line.label: fill(line.text, item) for line in scene.lines if line.applies(item)}


def test_a_cell_is_followed_from_its_device_into_memory():
    sharding = jax.NamedSharding(MESH, jax.P("x", "y"))
    widget = tx.explore(
        jax.device_put(np.ones((8, 16), "f4"), sharding), device=1, within="(4,4):(1,4)"
    )
    lines = said(widget, 1, 2, 3)
    assert (lines["device"], lines["holds"]) == ("1 is at x = 1, y = 2", "[4:8, 8:12]")
    assert lines["cell"].endswith("(6, 11)") and lines["offset"].endswith("14")
    with pytest.raises(tx.Error, match="block has shape"):
        widget.update(spec="x")
    widget.update(spec="(x, y)", within="", mesh="x=32, y=32", shape="4096, 4096", device=1000)
    assert said(widget, 1000, 0, 0)["holds"] == "[4000:4004, 0:4096]"


def test_a_device_is_named_and_marked_and_points_at_none_of_its_cells():
    widget = tx.explore("f32[8,16] Mesh(x=2, y=4) P(None, y)", device=5)
    scene = widget._session.scene
    tensor, mesh = scene.panels[:2]
    assert [fill(scene.name, n) for n in np.flatnonzero(tensor.cells == 1)] == [
        "device 1",
        "device 5",
    ]
    assert np.flatnonzero(mesh.cells == 5).tolist() == np.flatnonzero(mesh.marks).tolist() == [5]


def test_a_sharding_has_a_box_for_its_whole_text():
    widget = tx.explore("f32[8,16] Mesh(x=2, y=4) P(None, y)", device=5)
    widget.update(text="Mesh(x=4) P(x)")
    assert widget.value == tx.layout("f32[8,16] Mesh(x=4) P(x)") and widget.controls["device"] == 3
    widget.update(shape="4, 4")
    assert tx.layout(widget.controls["text"]) == widget.value
    with pytest.raises(tx.Error, match="no sharding"):
        widget.update(text="(4,4):(1,4)")


def test_a_kernel_on_a_mesh_says_when_its_cost_is_a_bound():
    sharded = tx.mesh.shard(tx.kernels.grouped_matmul, {"x": 2}, n="x")
    widget = tx.explore(sharded, (8, 4), (2, 4, 4), jax.ShapeDtypeStruct((2,), "int32"), bn=2)
    for view in ("mesh", "one device"):
        widget.update(view=view)
        assert any(each.text.startswith("at most") for each in widget._session.scene.headline)


@pytest.mark.parametrize("shape", ["10", "1,1", "3,5,7", "1048576,1048576"])
@pytest.mark.parametrize("mesh", ["x=1", "x=4", "z=2,x=3,y=5", "x=1024"])
def test_any_sharding_and_transfer_draws(shape, mesh):
    source = f"[{shape}] Mesh({mesh}) P(x)"
    for widget in (tx.explore(source), tx.explore(source, f"Mesh({mesh}) P()")):
        widget.update(device=tx.layout(source).shape[0] - 1)
        assert all(panel.exists.any() for panel in widget._session.scene.panels)


def test_a_transfer_says_what_each_device_sends():
    widget = tx.explore("f32[8,8] Mesh(x=4) P(x)", "Mesh(x=4) P(None, x)", device=1)
    assert said(widget, 3)["sends to 1"] == "[6:8, 2:4], 16 bytes"
    widget.update(to="x")
    assert widget.value.total_bytes == 0
    assert tx.draw(widget.value).axes


def test_a_kernel_shows_its_links_and_can_be_placed_again():
    widget = tx.explore(tx.mesh.shard(tx.kernels.matmul, {"x": 4}, m="x"), (512, 512), (512, 512))
    assert "It sends nothing" in words(widget)
    widget.update(mesh="x=2, y=4", axes="k=(x, y)", link=3, bk=32)
    assert "sum of c over k" in words(widget) and "interconnect-bound" in words(widget)
    widget.update(view="one device")
    assert "k=64" in widget._session.scene.facts[1] and widget.value.keywords["bk"] == 32
    shape = (64, 1, 8)
    ring = tx.explore(tx.mesh.ring_attention({"x": 8}, "x"), shape, shape, shape, causal=True)
    ring.update(device=2, step=3)
    assert "device 2 skips key block 7" in words(ring)
    with pytest.raises(tx.Error, match="cannot share equally"):
        ring.update(mesh="x=7")


@pytest.mark.browser
def test_type_a_spec_and_point_at_a_replicated_block(lab, browser):
    cell = 'import tilexplore as tx\ne = tx.explore("f32[8,8] Mesh(x=2, y=4) P(x, y)")\ne'
    with lab.notebook(browser, [cell]) as page:
        run_all(page, 1)
        spec = page.locator("[data-control=spec] textarea")
        spec.fill("None, z")
        expect(page.locator(".tx-error")).to_contain_text("no axis 'z'")
        spec.fill("None, y")
        expect(page.locator(".tx")).to_contain_text("2 copies, along x")
        expect(spec).to_have_value("None, y")
        page.mouse.move(*cell_centre(page.locator(".tx-panel").nth(1), 1, 2))
        expect(page.locator(".tx")).to_contain_text("[0:8, 4:6]")
        assert python(page, "print(e.value.block)") == "(8, 2)"
