"""Whole dumps: finding their layouts, judging their lines, and moving about in them."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import tilexplore as tx
from tests.core.test_cute_calls import LDMATRIX, MMA
from tests.core.test_xla_text import LINE, REPORT, TUPLE
from tests.lab import run_all
from tests.ui.test_state import pictured
from tilexplore import limits
from tilexplore.gpu import conversions
from tilexplore.machines import DATA
from tilexplore.maps.text import fill
from tilexplore.ui.drawing import Label
from tilexplore.ui.explorers.conversion import ConversionExplorer

FILE = DATA / "examples/transpose.ttgir"
TTGIR = FILE.read_text()
STORE, LOAD, CONVERT = 20, 21, 23


def findings(e):
    return [
        " ".join(line.split()) for line in e._session.scene.sections[0].cards[1].shapes[0].lines
    ]


def words(e):
    cards = (card for section in e._session.scene.sections for card in section.cards)
    return " ".join(s.text for card in cards for s in card.shapes if isinstance(s, Label))


def test_a_dump_opens_on_its_worst_conflict_and_each_line_shows_its_own():
    e = tx.explore(FILE)
    assert findings(e)[:2] == [
        "21 32-way conflict in a load",
        "23 conversion goes through shared memory",
    ]
    assert (e.controls["line"], e.controls["show"]) == (LOAD, "banks")
    e.update(fix=True)
    assert "no conflict" in e._session.scene.facts and repr(e).endswith("as printed>")
    e.update(show="from")
    assert str(e.value) == "(32,32):(32,1)"
    e.update(finding=1)
    assert [panel.title for panel in e._session.scene.panels] == ["From", "To"]
    e.update(line=1)
    assert e.controls["line"] == 8 and e.value.target == (32, 1)
    for entries in ({"line": 0}, {"line": "x"}, {"show": "banks"}, {"finding": 99}):
        with pytest.raises(tx.Error):
            e.update(**entries)


def test_a_line_is_the_same_however_it_is_reached():
    e = tx.explore(TTGIR)
    for line, entries in [
        (CONVERT, {"color": "distance"}),
        (LOAD, {"request": 3}),
        (STORE, {}),
    ] * 2:
        e.update(line=line)
        assert pictured(e._session.scene) == pictured(tx.explore(TTGIR, line=line)._session.scene)
        e.update(**entries)


def test_one_operation_still_takes_the_controls_of_its_result():
    lines = TTGIR.splitlines()
    e = tx.explore("\n".join([*lines[:5], lines[LOAD - 1]]))
    assert "32-way" in repr(e) and e.value.inputs["warp"] == 4
    e.update(color="warp")
    assert e.controls["show"] == "to"


@pytest.mark.parametrize(
    "saved",
    [
        TTGIR.replace("\n", "\r\n").encode("utf-8-sig"),
        TTGIR.encode("utf-16"),
        TTGIR.replace("  ", "\xa0 ").encode("cp1252"),
        TTGIR.replace("    ", "\t").replace("tensor", "\x1b[1mtensor\x1b[0m").encode(),
    ],
)
def test_a_file_as_it_is_saved(saved, tmp_path):
    (file := tmp_path / "kernel.ttgir").write_bytes(saved)
    for source in (file, str(file)):
        assert [(e.text, e.lines) for e in tx.layouts(source)] == [
            (e.text, e.lines) for e in tx.layouts(TTGIR)
        ]


def test_what_cannot_be_read_is_listed_and_stops_nothing_else():
    text = TTGIR.replace("#blocked2 = #ttg.blocked", "#blocked2 = #ttg.future")
    (unread,) = [each for each in tx.layouts(text) if each.layout is None]
    assert unread.lines == [22, 23] and unread.reason.startswith("future is not a layout")
    e = tx.explore(text)
    assert "32-way" in findings(e)[0] and unread.reason in findings(e)[1]
    e.update(line=CONVERT)
    assert "future is not a layout" in words(e)
    e.update(show="to")
    assert e._session.scene.panels


def test_each_module_has_its_own_aliases_and_its_own_gpu():
    later = TTGIR.replace("maxPhase = 1", "maxPhase = 32")
    e = tx.explore(f"{TTGIR}// -----// IR Dump After x //----- //\n{later}")
    assert sum(
        "32-way" in each for each in findings(e)
    ) == 1 and "51 load with no conflict" in findings(e)
    wide = (
        TTGIR.replace("[32, 1]", "[32, 2]")
        .replace("[4, 8]", "[8, 8]")
        .replace("[1, 32]", "[2, 32]")
    )
    for target, machine in (("hip:gfx942", "MI300X"), ("hip:gfx950", "MI355X")):
        assert tx.explore(wide.replace("cuda:90", target)).controls["machine"] == machine
    assert (
        "gfx1201 are not modelled"
        in findings(tx.explore(TTGIR.replace("cuda:90", "hip:gfx1201")))[0]
    )


LOG = f"""12:30:45 [rank 0] started on cuda:0
mA:\tgmem_ptr[16b](0x7f00) o (512,256):(256,_1)
sA : Sw<3,3,3> o _0 o (_8,_64):(_64,_1), stages: 3:1
{MMA}{LDMATRIX}tCtC = tensor<ptr<f32, tmem, align<16>> o (128,64):(65536,1)>
{MMA}>?? gB: (?,4):(1,?)
"""


def test_a_log_of_cutes_prints():
    found = tx.layouts(LOG)
    assert [each.name for each in found] == [
        "mA",
        "sA",
        "stages",
        "TiledMMA",
        "TiledCopy",
        "tCtC",
        "gB",
    ]
    assert found[3].lines == [5, 24] and found[3].layout == tx.layout(MMA)
    assert found[5].layout.outputs == ("lane", "column")
    e = tx.explore(LOG, line=8)
    assert [panel.title for panel in e._session.scene.panels] == ["A", "B", "C", "Threads"]
    e.update(line=found[-1].lines[0])
    e.update(values="8, 8")
    assert str(e.value) == "(8,4):(1,8)"


def test_a_dump_pasted_into_a_layouts_box_and_undone():
    e = tx.explore("(4,8):(8,1)")
    for text, shown in (
        (TTGIR, "32-way"),
        (cute_dump(), "TMA"),
        (MMA, "TiledMMA"),
        ("(2,2):(1,2)", "(2,2)"),
    ):
        e.update(text=text)
        assert shown in repr(e) and e.controls["text"] == text
    with pytest.raises(tx.Error):
        e.update(text=str(FILE))


@pytest.mark.parametrize(
    "source, message",
    [
        ("missing.ttgir", "Cannot read missing.ttgir"),
        ("tt.func @f(%a: tensor<4xf32>) {\n}", "not yet in the TTIR"),
        ("x" * (limits.DUMP_LENGTH + 1), "the limit is"),
        ("#a = #ttg.blocked<{sizePerThread = [1 1]}>\ntensor<4xf32, #a>", "looks like tensor<"),
        ("using A = Layout<Shape<_4,_8>;\n", "looks like Layout<"),
    ],
    ids=range(5),
)
def test_refusals(source, message):
    with pytest.raises(tx.Error, match=message):
        tx.explore(source)


@settings(max_examples=100)
@given(st.sampled_from([TTGIR, LOG]), st.data())
def test_a_damaged_dump_still_opens(text, data):
    start = data.draw(st.integers(0, len(text)))
    piece = data.draw(st.sampled_from([*"03<>[](),#:\n", "", "#smem", "#blocked", "//"]))
    damaged = text[:start] + piece + text[start + data.draw(st.integers(0, 9)) :]
    e = tx.explore(damaged, line=damaged.count("\n", 0, start) + 1)
    assert len(findings(e)) > 3


@given(st.permutations(range(6)), st.permutations(range(6)), st.integers(0, 63), st.integers(0, 63))
def test_a_conversion_reaches_as_far_as_its_cells_must(first, second, copies, others):
    def held(order, mask):
        bases = [(1 << bit,) for bit in order]
        extra = [(bases[n][0] * (mask >> n & 1) * (mask >> 3 + n & 1),) for n in range(3)]
        names = {"register": bases[:2] + extra[:1], "lane": bases[2:4] + extra[1:2]}
        return tx.LinearLayout(names | {"warp": bases[4:] + extra[2:]}, (64,))

    source, target = held(first, copies), held(second, others)
    has, wants = (m(*np.indices(m.extents)) for m in (source, target))
    threads = itertools.product(range(8), repeat=2)
    in_thread = all(set(wants[:, lane, warp]) <= set(has[:, lane, warp]) for lane, warp in threads)
    in_warp = all(set(wants[..., warp].flat) <= set(has[..., warp].flat) for warp in range(8))
    assert conversions.reach(source, target) == 2 - in_thread - in_warp
    cell, *sides = ConversionExplorer.of(source, target).scene().lines[:3]
    for m, line in zip((source, target), sides, strict=True):
        warp, lane, register = (part.values for part in line.text[1::2])
        np.testing.assert_array_equal(m(register, lane, warp), cell.text[0].values)


def lit(scene, panel, cell, other):
    """The cells of the `other` panel that light with this one."""
    first, second = scene.panels[panel], scene.panels[other]
    cells = second.cells[first.cells == np.ravel_multi_index(cell, first.shape)]
    return sorted({divmod(each, second.shape[1]) for each in cells.tolist() if each >= 0})


def test_a_cell_of_c_lights_what_feeds_it():
    scene = tx.explore(MMA)._session.scene
    assert lit(scene, 2, (9, 12), 0) == [(9, k) for k in range(16)]
    assert lit(scene, 2, (9, 12), 1) == [(k, 12) for k in range(16)]
    # Rows of threads: four warps for C, then for A, then for B. All are in warp 2.
    assert lit(scene, 2, (9, 12), 3) == [
        (2, 6),
        *((6, n) for n in range(4, 8)),
        *((10, n) for n in range(16, 20)),
    ]
    assert lit(tx.explore(LDMATRIX)._session.scene, 0, (5, 9), 2) == [(0, 21), (1, 20)]
    shared = tx.explore("make_tiled_mma(SM90_64x128x16_F32F16F16_SS<>{})")
    shared.update(k=5)
    assert lit(shared._session.scene, 2, (1, 2), 0) == [(1, k) for k in range(5, 9)]


TMEM = "#ttng.tensor_memory_encoding<blockM = 64, blockN = 32, colStride = 1>, #ttng.tensor_memory"


@pytest.mark.parametrize(
    "end, place",
    [
        (f"!ttg.memdesc<64x32xf16, {TMEM}>", "lane 33, column 2, part 1"),
        (
            "tmem_[16b](0x0020.0010) o ((_64,_32),_1,_1):((_131072,_1),_0,_0)",
            "lane 49, column 18, part 1",
        ),
        (tx.fragment("tcgen05.mma.m64n32k16"), "lane 33, column 5"),
    ],
)
def test_tensor_memory_is_lanes_by_columns_and_a_journey_may_end_there(end, place):
    assert tx.explore(end)._session.scene.panels[1].shape[0] == 128
    scene = tx.explore(tx.TensorMap((64, 64), dtype="f16", box=(64, 32)), end)._session.scene
    assert scene.panels[-1].title == "Tensor memory"
    assert fill(scene.lines[-1].text, scene.item_at((17, 5))) == place


def cute_dump(kind=9, dim=4, shape="0,1,1,4096,1", strides="2,0,0,1024,0", box="64,64,1,1,1"):
    return (
        f"TMA Desc Addr:   0x7ffc00000000\nformat         {kind}\ndim            {dim}\n"
        f"gmem_address   0x7f0000000000\nglobalDim      ({shape})\nglobalStrides  ({strides})\n"
        f"boxDim         ({box})\nelementStrides (1,1,1,1,1)\ninterleave     0\nswizzle        3\n"
        "l2Promotion    2\noobFill        0\nError: Failed to initialize the TMA descriptor 1\n"
    )


def flashinfer_dump(shape, strides, box):
    return (
        f"tmaFormat: 9 dim: 4 gmem: 0x7f0000000000\nShape: {shape} 77\nStride: {strides} 55\n"
        f"tileShapes: {box} 33\ntileStrides: 1 1 1 1 11\nswizzleType: 3"
    )


@pytest.mark.parametrize(
    "text, entry, rule",
    [
        (cute_dump(), "globalDim[0] = 0", "must be 1 to"),
        (
            "".join(f"09:10:11 | {n}\r\n" for n in cute_dump().splitlines()) * 2,
            "globalDim[0] = 0",
            "1 to",
        ),
        (
            cute_dump(shape="64,1,1,8,1", box="128,8,1,1,1"),
            "boxDim[0] = 128",
            "the 128-byte swizzle",
        ),
        (
            flashinfer_dump("64 16 1 1000", "128 2 4096", "64 16 1 1"),
            "Stride[1] = 2",
            "multiple of 16",
        ),
        (
            flashinfer_dump("192 131072 128 1", "49152 384 2305843007066210304", "64 128 1 1"),
            "Stride[2] = 2305843007066210304",
            "2**40",
        ),
    ],
)
def test_a_failed_descriptor_is_told_in_its_own_words(text, entry, rule):
    e = tx.explore(text)
    assert e._session.scene.headline[0].text == entry and rule in words(e)
    with pytest.raises(tx.Error, match="breaks a hardware rule") as refusal:
        tx.TensorMap(text)
    assert f"- {entry}: " in str(refusal.value)
    with pytest.raises(tx.Error, match="TMA descriptor, and no layout"):
        tx.layout(text)


def test_a_descriptor_is_mended_in_place():
    e = tx.explore(cute_dump())
    assert "bf16" in words(e) and "128 bytes" in words(e) and not e._session.scene.panels
    with pytest.raises(tx.Error, match="whole numbers"):
        e.update(globalDim="5l2")
    e.update(globalDim="512, 1, 1, 4096")
    assert repr(e.value) == "<TensorMap bf16[4096, 1, 1, 512], box=(1, 1, 64, 64), swizzle=128>"
    assert e._session.scene.panels


def test_heads_that_overlap_warn():
    fields = {"kind": 6, "dim": 3, "shape": "192,2048,32,1,1", "box": "64,128,1,1,1"}
    with pytest.warns(match=r"globalStrides\[2\] = 256: .*rows overlap.*256 against 384"):
        tx.TensorMap(cute_dump(strides="2,8192,256,0,0", **fields))
    with warnings.catch_warnings(action="error"):
        tx.TensorMap(cute_dump(strides="2,12288,384,0,0", **fields))


@given(st.data())
def test_a_damaged_descriptor_opens_or_is_refused(data):
    text = cute_dump(shape="64,2,2,64,1", strides="2,128,256,1024,0")
    start = data.draw(st.integers(0, len(text)))
    piece = data.draw(st.sampled_from([*"0179,) ", "", "15", "99999999999"]))
    assert tx.explore(text)._session.scene.panels
    with contextlib.suppress(tx.Error):
        assert repr(tx.explore(text[:start] + piece + text[start + data.draw(st.integers(0, 3)) :]))


@pytest.mark.browser
def test_a_click_on_a_line_or_a_finding_opens_it(lab, browser):
    hostile = TTGIR.replace("tt.return", "// <img src=x onerror=alert(1)>")
    with lab.notebook(browser, [f"import tilexplore as tx\ntx.explore({hostile!r})"]) as page:
        run_all(page, 1)
        page.locator(f"[data-card=Dump] [data-line='{CONVERT}']").click(position={"x": 99, "y": 9})
        expect(page.locator(".tx-headline")).to_contain_text("goes through shared memory")
        page.locator("[data-card=Findings] [data-line='0']").click()
        expect(page.locator(".tx-headline")).to_contain_text("32-way")
        expect(page.locator(".tx-listing img")).to_have_count(0)


def test_what_jax_and_pytorch_print_opens_on_its_readers_question():
    line, members, report = map(tx.explore, (LINE, TUPLE, REPORT))
    assert line.value(device=3) == (8, 0, 4)
    members.update(show="2")
    assert (members.value.dtype, members.value(1, 2, 3)) == ("f32", 147)
    assert [each.text for each in report._session.scene.headline] == [
        "4 GiB for 1 GiB of data",
        "axis 1 is padded from 1 to 4",
    ]
    assert "x.transpose(2, 1, 3, 0)" in words(report)
    two = tx.explore(f"2. Size: 4K\n Shape: f32[1,128]{{1,0:T(8,128)}}\n{REPORT}")
    assert [each.split(" of")[0] for each in findings(two)] == ["4 3 GiB", "2 3.5 KiB"]
    warning = tx.explore("cannot go from sharding {devices=[4,1]<=[4]} to {devices=[2,2]<=[4]}")
    assert warning.value.total_bytes == 4 * 2 * 4 and warning.controls["mesh"] == "x=2, y=2"


def test_a_text_with_no_mesh_or_no_sizes_asks_for_them():
    e = tx.explore("float32[8@x,16]")
    assert "what its mesh is" in e._session.error
    e.update(values="x=2, y=4")
    assert e.value(device=4) == (4, 0)
    e.update(text="f32[s0, 6][6, 1]cuda:0", values="s0=3")
    assert str(e.value) == "(3,6):(6,1)"


def test_a_transfer_between_two_meshes_has_a_box_for_each():
    e = tx.explore("f32[8,8] Mesh(x=4) P(x)", "Mesh(a=2, b=2) P(b)")
    e.update(to_mesh="a=1, b=4")
    assert e.value.total_bytes == 0 and "Mesh('a': 1, 'b': 4)" in repr(e)
