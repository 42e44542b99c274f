"""The GPU explorers show what the models compute."""

import contextlib

import numpy as np
import pytest

import tilexplore as tx
from tests.ui.test_scenes import scene_of
from tilexplore.maps.text import fill
from tilexplore.ui.scene import Mark

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order "
    "= [1, 0]}>"
)


def places(scene, item):
    return [fill(panel.address, panel.cells[item]) for panel in scene.panels]


@pytest.mark.parametrize(
    "shape, box, at, options",
    [
        ((20, 24), (8, 16), (15, 12), {"swizzle": 64}),
        ((20, 24), (5, 8), (-2, -4), {"swizzle": 128, "element_strides": (2, 1)}),
        ((40,), (16,), (32,), {}),
        ((3, 900, 700), (2, 16, 32), (2, 500, 688), {"swizzle": 128}),
    ],
)
def test_a_tensor_map_shows_its_load(shape, box, at, options):
    t = tx.TensorMap(np.ones(shape, np.float32), box=box, **options)
    scene, tile, shared = scene_of(t, at=at), np.asarray(t.load(at)), t.shared_layout()
    tensor, memory = scene.panels
    for item, cell in enumerate(np.ndindex(*tile.shape)):
        assert fill(memory.address, memory.cells[item]) == f"slot {shared(*cell)}"
        assert (memory.marks[memory.cells[item]] == Mark.OVERHANG) == (tile[cell] == 0)
        assert (tensor.cells[item] >= 0) == (not any(cell[:-2]))
    assert places(scene, 0)[0] == str(at).replace(",)", ")").strip("()" * (len(at) == 1))
    assert tx.draw(t, at=at)._repr_png_()


@pytest.mark.parametrize(
    "objects",
    [
        ("Sw<2,3,3> o 0 o (8,32,2):(32,1,256)",),
        ("(4,4):(4,1)", "(4,4):(1,4)"),
        (tx.algebra.zipped_divide("(6,8):(8,1)", (4, 4)),),
        ("m16n8k16",),
        (tx.fragment("(32,4):(4,1)", shape=(16, 8)),),
        (tx.TensorMap((2, 20, 24), dtype="f32", box=(1, 8, 8)),),
        (tx.Im2colMap((1, 4, 4, 8), dtype="f16", lower=(-1, -1), upper=(-1, -1)),),
        (tx.bank_conflicts("f16[32,64]", "columns"),),
        (tx.bank_conflicts(range(0, 512, 32)),),
        (tx.TensorMap((64, 64), dtype="f16", box=(32, 16)), "ldmatrix.x4"),
    ],
    ids=lambda objects: repr(objects)[:40],
)
def test_every_control_of_every_explorer_works_or_is_refused(objects, tmp_path):
    tried, accepted = 0, 0
    for control in tx.explore(*objects)._session.controls():
        ends = [control.low, control.high] if control.kind == "slider" else control.options
        for setting in [control.value, *ends]:
            e, tried = tx.explore(*objects), tried + 1
            with contextlib.suppress(tx.Error):
                e.update(**{control.name: setting})
                assert e.controls.get(control.name, setting) == setting
                accepted += 1
    assert accepted >= 0.7 * tried > 0
    e.value = e.value
    tx.explore(e.value).save(tmp_path / "page.html")
    assert e._repr_mimebundle_()[0]["image/png"]


def test_tensor_map_controls():
    e = tx.explore(tx.TensorMap(np.ones((32, 64), np.float32), box=(8, 32)), at=(0, 4))
    e.update(swizzle="128", base_bytes=128)
    assert "lands at byte 144" in e._session.scene.facts[-1]
    e.update(dtype="f16", box1=64)
    assert (e.value.box, e.value.swizzle, e.value.dtype, e.controls["at1"]) == (
        (8, 64),
        128,
        "f16",
        0,
    )
    with pytest.raises(tx.Error, match="wider than the 64-byte swizzle"):
        e.update(swizzle=64)


@pytest.mark.parametrize("spatial", [(9,), (4, 5), (3, 3, 4), (300, 300)])
def test_im2col_shows_the_pixels_that_it_loads(spatial):
    numbers = 1 + np.arange(2 * np.prod(spatial), dtype=np.float32).reshape(2, *spatial, 1).repeat(
        4, -1
    )
    i = tx.Im2colMap.from_convolution(numbers, 3, stride=2, padding=1)
    scene = scene_of(i, tap=2, pixel=3)
    image, matrix = scene.panels
    for row, value in enumerate(tx.View(i).load_box((3, 2, 0))[:, 0].tolist()):
        item = scene.item_at((3 + row, 2))
        for panel in (image, matrix):
            cell = panel.cells[item]
            assert panel.marks[cell] == (Mark.NONE if value else Mark.OVERHANG)
            assert not value or fill(panel.label, cell) == str(int(value) - 1)


@pytest.mark.parametrize(
    "m",
    [
        *map(tx.fragment, ["m16n8k8", "m16n8k8.tf32", "m16n8k16", "m16n8k32", "wgmma.m64n64k16"]),
        *(tx.fragment(f"ldmatrix.x{n}{flip}") for n in (1, 2, 4) for flip in ("", ".trans")),
        *map(tx.fragment, ["mfma_16x16x16", "mfma_32x32x8"]),
        tx.fragment("((4,8,2),(2,2)):((32,1,0),(16,8))", shape=(16, 8)),
        tx.layout(BLOCKED, shape=(256, 256)),
        tx.layout(f"#ttg.slice<{{dim = 0, parent = {BLOCKED}}}>", shape=(64,)),
    ],
    ids=lambda m: repr(m)[:40],
)
def test_a_fragment_links_cells_and_registers(m):
    scene = scene_of(m)
    for item in range(0, len(scene.coords[0]), 37):
        at = tuple(int(axis[item]) for axis in scene.coords)
        assert places(scene, item) == [str(m(*at)), str(at)]


def test_fragment_controls_and_text_of_another_kind():
    e = tx.explore("m16n8k16")
    e.update(instruction="m16n8k8.tf32", operand="b")
    assert e.value == tx.fragment("m16n8k8", "b", dtype="tf32")
    e = tx.explore(tx.fragment("(32,4):(4,1)", shape=(16, 8)))
    e.update(text="(32,2):(1,32)", rows=8)
    assert e.value(register=1, lane=9) == (1, 5)
    e = tx.explore("(4,8):(8,1)")
    e.update(text=f"tensor<16x64xf16, {BLOCKED}>")
    assert e._session.scene.panels[-1].title == "Registers"
    e.update(text="8:1")
    assert e._session.scene.panels[-1].title == "Memory"


def test_banks_phase_by_phase():
    scene = scene_of(
        tx.bank_conflicts(
            [128 * (lane % 8 == 1) * lane + 16 * (lane % 8 // 2 * 2) for lane in range(32)]
        ),
        phase=1,
    )
    served = scene.panels[-1]
    assert {fill(served.label, cell) for cell in np.flatnonzero(served.marks == Mark.FLAG)} == {
        "8",
        "9",
    }
    assert served.shape == (8, 32)


@pytest.mark.parametrize(
    "tile, access",
    [
        ("f32[32,32]", "columns"),
        ("s8[64,128]", "columns"),
        ("f16[64,32]", "ldmatrix.x4"),
        ("f32[16,32]", tx.fragment("m16n8k8")),
    ],
)
def test_the_fix_removes_the_conflict(tile, access):
    e = tx.explore(tx.bank_conflicts(tile, access))
    before = e.value.ways
    e.update(fix=True)
    assert (before > 1, e.value.ways) == (True, 1)
    assert tx.equivalent(e.controls["text"], e.value.layout)
    e.update(access="rows")
    assert e.value.ways == 1


@pytest.mark.parametrize(
    "fragment", [tx.fragment("ldmatrix.x4"), tx.layout(BLOCKED, shape=(128, 64))]
)
def test_the_journey_of_one_element(fragment):
    t = tx.TensorMap((1024, 512), dtype="bf16", box=(128, 64), swizzle=128)
    scene = scene_of(t, fragment, at=(128, 64))
    assert all(len(set(scene.panels[n].cells.tolist()) - {-1}) == 128 * 64 for n in (0, 1, 2, 4))
    item = scene.item_at((1, 0))
    (register, lane, warp), *_ = fragment.coordinates(1, 0)
    assert places(scene, item) == [
        "(129, 64)",
        "(1, 0)",
        "slot 72",
        "(1, 0)",
        str((register, lane, warp)),
    ]
    told = [fill(line.text, item) for line in scene.lines if line.applies(item)]
    assert told[0].endswith(f"= {2 * (129 * 512 + 64)}")
    assert "no bank conflict" in scene.facts[-1]


@pytest.mark.parametrize(("dtype", "size"), [("u8", 1), ("f16", 2), ("f32", 4)])
def test_a_journey_deals_ldmatrix_out_by_bytes(dtype, size):
    """Lane 4r + n gets bytes 4n to 4n + 3 of row r, in each matrix of 8 rows by 16 bytes."""
    width = 128 // size
    tensor = tx.TensorMap((64, width), dtype=dtype, box=(16, width), swizzle=128)
    scene = tx.explore(tensor, "ldmatrix.x4")._session.scene
    (row, column), held = scene.coords, scene.lines[-1].text
    lane, place = held[3].values, held[5].values
    byte = column * size
    np.testing.assert_array_equal(lane, row % 8 * 4 + byte % 16 // 4)
    register = row // 8 + 2 * (byte // 16)
    np.testing.assert_array_equal(place, (4 * register + byte % 4) // size)
    assert held[4] == (", register " if size == 4 else ", element ")


def test_ldmatrix_trans_moves_pairs_of_bytes():
    bytewise, plain = (tx.fragment("ldmatrix.x2.trans", dtype=each) for each in ("u8", None))
    for register, lane in np.ndindex(8, 32):
        row, column = plain(register=register // 2, lane=lane)
        assert bytewise(register=register, lane=lane) == (row, 2 * column + register % 2)
    with pytest.raises(tx.Error, match="no lane gets a whole f32"):
        tx.fragment("ldmatrix.x2.trans", dtype="f32")
