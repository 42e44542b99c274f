"""Triton's and Gluon's text, by formula. tests/on_triton/test_layouts.py asks Triton itself."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilexplore as tx

POWERS = st.sampled_from([1, 2, 4, 8, 16])
NVMMA = "#ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = %s, elementBitWidth = 16}>"
MMA = "#ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [1, 1], instrShape = [16, 8]}>"
TMEM = "#ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>"
BLOCKED = "gl.BlockedLayout([2, 1], [8, 4], [1, 2], [1, 0])"


def memdesc(shape, attribute):
    return f"!ttg.memdesc<{shape}, {attribute}, #ttg.shared_memory, mutable>"


def test_a_tile_past_256_is_several_boxes():
    m = tx.layout(memdesc("128x512xbf16", NVMMA % "true"))
    assert (m(64, 0), m(0, 256)) == (16_384, 32_768)
    m = tx.layout(memdesc("512x128xbf16", NVMMA % "false"))
    assert (m(256, 0), m(0, 64)) == (16_384, 32_768)


def test_registers_that_hold_copies_stay_where_triton_keeps_them():
    assert tx.layout(f"tensor<16x1xf32, {MMA}>").inputs["register"] == 4
    sliced = f"tensor<16xf32, #ttg.slice<{{dim = 1, parent = {MMA}}}>>"
    assert tx.layout(sliced).inputs["register"] == 2
    m = tx.layout(f"tensor<16x1xf32, {MMA}>")
    assert tx.layout(str(m)) == m


@given(POWERS, POWERS, POWERS, st.sampled_from([4, 16, 128]), st.sampled_from([4, 32]))
def test_amd_rotating_shared_follows_its_formula(vec, per_phase, max_phase, rows, cols):
    fields = f"vec = {vec}, perPhase = {per_phase}, maxPhase = {max_phase}, order = [1, 0]"
    m = tx.layout(memdesc(f"3x{rows}x{cols}xf16", f"#ttg.amd_rotating_shared<{{{fields}}}>"))
    buffer, r, c = np.indices((3, rows, cols))
    phase = (r // per_phase % max_phase) ^ (r // per_phase // max_phase % max_phase)
    expected = (buffer * rows + r) * cols + (c ^ vec * phase % cols)
    np.testing.assert_array_equal(m.offsets(), expected)


@given(st.dictionaries(st.sampled_from([1, 4, 16, 64]), POWERS, min_size=1), st.integers(1, 3))
def test_padding_runs_on_through_buffers_and_leaves_gaps_in_each_block(gaps, buffers):
    written = ", ".join(f"{interval}:+{padding}" for interval, padding in gaps.items())
    index = np.arange(buffers * 32)
    slots = index + sum(index // interval * padding for interval, padding in gaps.items())
    attribute = f"#ttg.padded_shared<[{written}] {{order = [1, 0], shape = [4, 8]}}>"
    m = tx.layout(memdesc(f"{buffers}x4x8xf16", attribute))
    np.testing.assert_array_equal(m.offsets().ravel(), slots)

    listed = "offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0]], block = [[4, 0]]"
    m = tx.layout(memdesc(f"{buffers}x8x8xf16", f"#ttg.padded_shared<[{written}] {{{listed}}}>"))
    assert m.inputs == {"offset": slots[-1] + 1, "block": 2} and m.target == (buffers, 8, 8)
    held = {slot: (n // 32, 4 + n // 8 % 4, n % 8) for n, slot in enumerate(slots.tolist())}
    found = np.ma.stack(m(offset=np.arange(slots[-1] + 1), block=1), axis=1).tolist()
    assert found == [list(held.get(slot, [None] * 3)) for slot in range(slots[-1] + 1)]


def test_buffers_of_tensor_memory_lie_side_by_side():
    m = tx.layout(f"!ttg.memdesc<3x128x64xf32, {TMEM}, #ttng.tensor_memory, mutable>")
    assert m.inputs == {"row": 128, "col": 192}
    assert m(row=5, col=130) == (2, 5, 2)


@pytest.mark.parametrize(
    "old, new",
    [
        (
            "tensor<64x64xf32, #triton_gpu.amd_mfma<{versionMajor = 3, versionMinor = 0, "
            "warpsPerCTA = [2, 2], instrShape = [32, 32], isTransposed = true}>>",
            "tensor<64x64xf32, #ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], "
            "instrShape = [32, 32, 8], isTransposed = true}>>",
        ),
        (
            "tensor<64x64xf32, #ttg.amd_wmma<{version = 2, warpsPerCTA = [2, 2]}>>",
            "tensor<64x64xf32, #ttg.amd_wmma<{version = 2, isTranspose = false, "
            "ctaLayout = {warp = [[0, 1], [1, 0]]}}>>",
        ),
        (
            memdesc(
                "128x128xf16",
                "#triton_gpu.shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0], "
                "hasLeadingOffset = true}>",
            ),
            memdesc("128x128xf16", NVMMA % "false"),
        ),
        (
            memdesc("128x64xf16", TMEM.replace("colStride = 1", "unpacked = true")),
            memdesc("128x64xf16", TMEM.replace("colStride = 1", "colStride = 2")),
        ),
        (
            f"!tt.tensordesc<tensor<128x64xf16, {NVMMA % 'false'}>>",
            f"!tt.tensordesc<128x64xf16, {NVMMA % 'false'}>",
        ),
    ],
)
def test_earlier_spellings_mean_the_same(old, new):
    assert tx.equivalent(old, new)


@pytest.mark.parametrize("op", ["ttng.tc_gen5_mma", "%t = ttng.tc_gen5_mma_scaled"])
def test_a_product_on_blackwell_opens_its_accumulator_and_not_its_barrier(op):
    plain = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
    types = [memdesc("128x64xf16", NVMMA % "false")] * 2 + [memdesc("128x64xf32", TMEM)]
    m = tx.layout(f"{op} %a, %b, %d, %bar : {', '.join(types)}, {memdesc('1xi64', plain)}")
    assert m.inputs == {"row": 128, "col": 64}


@pytest.mark.parametrize(
    "text, values",
    [
        (f"layout: gl.constexpr = {BLOCKED}  # one warp a half", None),
        (f"constexpr[{BLOCKED[3:]}]", None),
        (
            "ttgl.BlockedLayout(order=(1, 0), size_per_thread=[2, 1],\r\n"
            "    threads_per_warp=[WARP // 4, 4], warps_per_cta=[1, num_warps],)",
            {"WARP": 32, "num_warps": 2},
        ),
        (
            "whole = gl.BlockedLayout([2, 1, 1], [8, 1, 4], [1, 1, 2], [2, 1, 0])\n"
            "x = gl.arange(0, 16, layout=gl.SliceLayout(dim=1, parent=whole))",
            None,
        ),
    ],
)
def test_gluon_as_people_write_it(text, values):
    assert tx.layout(text, shape=(16, 8), values=values) == tx.layout(BLOCKED, shape=(16, 8))


@pytest.mark.parametrize(
    "text, message",
    [
        (BLOCKED.replace("8,", "LANES,"), r'LANES has no value.*values=\{"LANES": 64\}'),
        (BLOCKED.replace("[1, 0]", "ordre=[1, 0]"), "takes size_per_thread, .* not ordre"),
        (BLOCKED[:-1], "This notation looks like gl.BlockedLayout"),
        ("gl.NVMMASharedLayout.get_default_for([64, 64], 2)", "not evaluated"),
        ("gl.AutoLayout()", "the compiler will choose"),
        (" - register=1 -> (0, 1)\n register=4 -> (1, 0)", "next basis of register is 2"),
        (" - register=1 -> (0, 1\n", "This notation looks like - register=1"),
    ],
)
def test_refusals_name_their_own_notation(text, message):
    with pytest.raises(tx.Error, match=message):
        tx.layout(text, shape=(16, 8))


SAMPLES = [
    BLOCKED,
    "gl.amd.AMDWMMALayout(3, True, [[0, 1]], [[1, 0]], [16, 16, 32], [[1, 0]])",
    "gl.PaddedSharedLayout([[16, 2]], [[0, 1], [0, 2], [1, 0], [2, 0]], [[1, 0]], [8, 4])",
    "gl.PartitionedSharedLayout(2, 2, 0, gl.SwizzledSharedLayout(2, 1, 4, [1, 0]))",
    "TensorMemoryLayout((64, 32), 1, [[1, 0]], True)",
    "#ttg.dot_op<{opIdx = 1, parent = #ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], "
    "instrShape = [32, 32, 8], isTransposed = true, tilesPerWarp = [1, 2]}>, kWidth = 4}>",
    "#ttg.padded_shared<[32:+8, 64:+2] {order = [1, 0], shape = [128, 64]}>",
    "#ttg.amd_rotating_shared<{vec = 2, perPhase = 2, maxPhase = 4, order = [1, 0]}>",
    "#ttng.tensor_memory_scales_encoding<CGALayout = [[1, 0]]>",
    NVMMA % "true",
    " - register=1 -> (0, 1)\n - lane is a size 1 dimension\n"
    "where out dims are: [dim0 (size 128), dim1 (size 64)]",
]


@settings(max_examples=600)
@given(st.sampled_from(SAMPLES), st.data())
def test_damaged_text_is_read_or_refused(text, data):
    shape = (8, 4) if "PaddedShared" in text else (128, 64)
    assert tx.layout(text, shape=shape).size
    start = data.draw(st.integers(0, len(text)))
    piece = data.draw(st.sampled_from([*"03<>[](),#-", "", "true", "[1]", "[[0]]", "None", "512"]))
    with contextlib.suppress(tx.Error):
        damaged = text[:start] + piece + text[start + data.draw(st.integers(0, 6)) :]
        assert tx.layout(damaged, shape=shape).size
