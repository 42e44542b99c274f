"""XOR-linear maps, Triton's layouts, and fragments."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensor_layouts import atoms_amd, atoms_nv

import tilexplore as tx
from tests.strategies import coordinates, table

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [2, 2], threadsPerWarp = [8, 4], warpsPerCTA = [1, 2], order "
    "= [1, 0]}>"
)
MMA = (
    "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 1], instrShape = "
    "[16, 8]}>"
)
SHARED = "#ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>"
DUMP = f"""#blocked = {BLOCKED}
#loc = loc("/home/me/matmul.py":12:0)
#mma = {MMA}
#shared = {SHARED}
#smem = #ttg.shared_memory
#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 16>
"""


@st.composite
def linear_maps(draw):
    vectors = st.lists(st.integers(0, 15), max_size=3)
    return tx.LinearLayout({"a": draw(vectors), "b": draw(vectors)}, 16)


@given(linear_maps())
def test_a_linear_map_is_its_matrix(m):
    bits = np.arange(m.size) >> np.arange(m.matrix().shape[1])[:, None] & 1
    cells = ((m.matrix() @ bits % 2) << np.arange(4)[:, None]).sum(axis=0).tolist()
    assert table(m) == cells
    assert (m.is_injective, m.cosize) == (len(set(cells)) == m.size, max(cells) + 1)
    assert m.has_holes == (len(set(cells)) <= max(cells))
    for offset in range(17):
        assert m.coordinates(offset) == [at for at in coordinates(m) if m(*at) == offset]
    assert eval(repr(m), vars(tx)) == m


@given(linear_maps(), st.lists(st.integers(0, 15), min_size=4, max_size=4))
def test_compose_and_inverse(m, columns):
    after = tx.LinearLayout({"offset": columns}, 16)
    assert table(after.compose(m)) == [after(offset) for offset in table(m)]
    if m.is_injective or len(set(table(m))) == 16:
        assert [m.inverse()(offset) for offset in table(m)] == [
            m.coordinates(x)[0] for x in table(m)
        ]
    else:
        with pytest.raises(tx.Error, match="no inverse"):
            m.inverse()


def test_blocked_bases_and_jit():
    m = tx.layout(BLOCKED, shape=(32, 16))
    lanes = [(0, 2), (0, 4), (2, 0), (4, 0), (8, 0)]
    assert m.bases == {"register": [(0, 1), (1, 0), (16, 0)], "lane": lanes, "warp": [(0, 8)]}
    assert tuple(jax.jit(lambda lane: m(register=5, lane=lane, warp=1))(jnp.array(6))) == (18, 13)
    assert tx.layout(str(m)) == m
    assert tx.layout(BLOCKED, shape=(1, 8)).inputs == {"register": 2, "lane": 32, "warp": 2}


@pytest.mark.parametrize(
    "fields",
    [
        "CGALayout = [[0, 0], [1, 0]]",
        "CTAsPerCGA = [2, 2], CTASplitNum = [2, 1], CTAOrder = [1, 0]",
    ],
)
def test_a_cluster_splits_the_tile_among_blocks(fields):
    m = tx.layout(BLOCKED.replace("}>", f", {fields}}}>"), shape=(64, 16))
    assert m.bases == tx.layout(BLOCKED, shape=(32, 16)).bases | {"block": [(0, 0), (32, 0)]}


@pytest.mark.parametrize(
    "line, same",
    [
        ("tensor<32x16xf16, #blocked>", f"tensor<32x16xf16, {BLOCKED}>"),
        (
            "%3 = tt.load %2 : tensor<32x16x!tt.ptr<f16>, #blocked> loc(#loc4)",
            f"tensor<32x16xf16, {BLOCKED}>",
        ),
        (
            "%5 = ttg.convert_layout %4 : tensor<16x8xf32, #blocked> -> tensor<16x8xf32, #mma>",
            tx.fragment("m16n8k16"),
        ),
        (
            "tensor<16x16xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 2}>>",
            tx.fragment("m16n8k16", "a"),
        ),
        (
            "tensor<32x8xf8E4M3FN, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 4}>>",
            tx.fragment("m16n8k32", "b"),
        ),
        ("tensor<16x8xf32, #mma>", "((4,8),(2,2)):((32,1),(16,8))"),
        ("tensor<16xi32, #ttg.slice<{dim = 1, parent = #mma}>>", "((4,8),2):((0,1),8)"),
        ("!ttg.memdesc<8x64xf16, #shared, #smem>", "Sw<3,3,3> o 0 o (8,64):(64,1)"),
        (
            "!ttg.memdesc<3x8x64xbf16, #shared, #smem, mutable>",
            "Sw<3,3,3> o 0 o (3,8,64):(512,64,1)",
        ),
        (
            "!ttg.memdesc<8x128xf16, #shared, #smem, mutable, 3x16x128>",
            "Sw<3,3,3> o 0 o (8,(64,2)):(64,(1,1024))",
        ),
    ],
)
def test_lines_of_a_dump_and_their_equals_in_other_notations(line, same):
    text = DUMP + line
    for variant in (
        text,
        text.replace("\n", "\r\n"),
        f"```mlir\n{text}\n```",
        text.replace("#ttg.", "#triton_gpu."),
    ):
        assert tx.equivalent(variant, same)
        assert tx.equivalent(same, variant)


@given(st.tuples(*[st.sampled_from([1, 2, 4, 8, 16])] * 5), st.booleans())
def test_swizzled_shared_follows_its_formula_and_converts_back(sizes, flipped):
    vec, per_phase, max_phase, rows, cols = sizes
    fields = (
        f"vec = {vec}, perPhase = {per_phase}, maxPhase = {max_phase}, order = "
        f"{[0, 1] if flipped else [1, 0]}"
    )
    m = tx.layout(
        f"#ttg.swizzled_shared<{{{fields}}}>", shape=(cols, rows) if flipped else (rows, cols)
    )
    r, c = np.indices((rows, cols))
    expected = r * cols + (c ^ vec * (r // per_phase % max_phase) % cols)
    np.testing.assert_array_equal(m.offsets(), expected.T if flipped else expected)
    assert "swizzled_shared" in tx.convert(m, "triton")
    assert tx.equivalent(tx.convert(m, "triton"), m)


@given(st.permutations(range(6)), st.integers(0, 2), st.integers(0, 1))
def test_conversions_keep_the_function(bits, swizzled, base):
    layout = tx.Layout(
        ((2, 2, 2, 2), (2, 2)), (tuple(1 << b for b in bits[:4]), tuple(1 << b for b in bits[4:]))
    )
    m = tx.Swizzled(layout, tx.Swizzle(swizzled, base, 3))
    for shape in (None, (8, 8)):
        triton = tx.convert(m, "triton", shape=shape)
        assert tx.equivalent(triton, m)
        assert tx.equivalent(tx.convert(triton, "cute"), m)


def test_conversions_name_the_usual_attribute_or_say_why_not():
    assert SHARED in tx.convert("Sw<3,4,3> o smem_ptr[16b](unset) o (64,64):(64,1)", "triton")
    assert tx.convert("f32[4,8]{1,0:T(2,4)}", "cute") == "((2,2),(4,2)):((4,16),(1,8))"
    for m, to, why in [
        ("(8,8):(9,1)", "triton", r"at \(1, 1\) it gives 10"),
        ("(6,8):(8,1)", "triton", "power of two"),
        ("(8,8):(16,1)", "triton", "exactly once"),
        (tx.LinearLayout({"i": [1, 3, 7, 15]}, 16), "cute", "share bits"),
        ("f32[3,5]{1,0:T(2,2)}", "cute", "no CuTe form"),
    ]:
        with pytest.raises(tx.Error, match=why):
            tx.convert(m, to)


def test_lanes_are_compared_by_name():
    own = tx.FunctionMap(
        lambda lane, register: (lane // 4 + 8 * (register // 2), 2 * (lane % 4) + register % 2),
        (32, 4),
    )
    assert tx.equivalent(tx.fragment("m16n8k8"), own)
    assert tx.equivalent(own, tx.fragment("m16n8k8"))
    assert tx.equivalent(
        tx.fragment("m16n8k8", "a"), tx.fragment("m16n8k8.tf32", "a")
    ).coordinate == (1, 0, 0)


@pytest.mark.parametrize(
    "text, shape, message",
    [
        (BLOCKED, None, "needs the tensor's shape"),
        (BLOCKED, (24, 16), "power of two"),
        (DUMP + "tensor<256xf32>", (32, 16), "no layout attribute"),
        (DUMP + "!ttg.memdesc<128x64xf16, #shared, #smem, 64x64>", None, "does not fit"),
        (BLOCKED, (32,), "one per axis"),
        (BLOCKED.replace("order", "extra = 1, order"), (32, 16), "extra"),
        (BLOCKED.replace("[8, 4]", "[8 4]"), (32, 16), "column 59"),
        ("tensor<32x16xf16, #blocked>", None, "#blocked is not defined"),
        ("#a = #ttg.slice<{dim = 0, parent = #a}>", (8,), "itself"),
        ("#ttg.intel_dpas<{version = 1}>", (16, 16), "It reads blocked"),
        (DUMP + "tensor<32x16xf16, #mma>\ntensor<32x16xf16, #blocked>", None, "2 layouts"),
        (DUMP + "!ttg.memdesc<8x32xf16, #shared, #smem>", None, "8 rows of 64"),
        (f"tensor<32x16xf16, {BLOCKED}>", (16, 16), "Drop shape"),
    ],
)
def test_triton_refusals(text, shape, message):
    with pytest.raises(tx.Error, match=message):
        tx.layout(text, shape=shape)


@settings(max_examples=1000)
@given(
    st.sampled_from(
        ["#blocked", "#mma", "#shared", "#ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 2}>"]
    ),
    st.data(),
)
def test_a_damaged_dump_is_read_or_refused(encoding, data):
    text = f"{DUMP}tensor<16x64xf16, {encoding}>"
    start = data.draw(st.integers(0, len(text)))
    piece = data.draw(st.sampled_from([*"03<>[],#-", "", "true", "[1]", "#mma", "#smem"]))
    with contextlib.suppress(tx.Error):
        assert tx.layout(text[:start] + piece + text[start + data.draw(st.integers(0, 6)) :]).size


def column_major(m, lane, register):
    lanes = m.inputs["lane"]
    return m(register=register, lane=lane % lanes, warp=lane // lanes)


@pytest.mark.parametrize("operand", "abc")
@pytest.mark.parametrize(
    "name, dtype, atom",
    [
        ("m16n8k8", "f16", "SM80_16x8x8_F32F16F16F32_TN"),
        ("m16n8k8", "tf32", "SM80_16x8x8_F32TF32TF32F32_TN"),
        (
            "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32",
            None,
            "SM80_16x8x8_F32TF32TF32F32_TN",
        ),
        ("m16n8k16", "bf16", "SM80_16x8x16_F32BF16BF16F32_TN"),
        ("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32", None, "SM80_16x8x16_S32S8S8S32_TN"),
        ("m16n8k32", "i8", "SM80_16x8x32_S32S8S8S32_TN"),
    ],
)
def test_mma_matches_tensor_layouts(name, dtype, atom, operand):
    m, theirs = (
        tx.fragment(name, operand, dtype=dtype),
        getattr(getattr(atoms_nv, atom), f"{operand}_layout"),
    )
    for register, lane, _ in coordinates(m):
        row, col = column_major(m, lane, register)
        assert (col + 8 * row if operand == "b" else row + 16 * col) == theirs(lane, register)


@pytest.mark.parametrize(
    "name, types",
    [
        ("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16", ["f16", "f16", "f16"]),
        ("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32", ["i8", "u8", "i32"]),
        ("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32", ["f8e4m3", "f8e5m2", "f32"]),
        ("v_mfma_f32_32x32x8_bf16", ["bf16", "bf16", "f32"]),
    ],
)
def test_a_full_name_gives_each_operands_type(name, types):
    assert [tx.fragment(name, operand).dtype for operand in "abc"] == types


def test_an_array_of_barriers_needs_no_power_of_two():
    plain = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
    assert tx.equivalent(
        f"!ttg.memdesc<3xi64, {plain}, #smem, mutable>".replace("#smem", "#ttg.shared_memory"),
        "3:1",
    )


@pytest.mark.parametrize("n", [8, 24, 64, 256])
def test_wgmma_matches_tensor_layouts(n):
    m, theirs = tx.fragment(f"wgmma.m64n{n}k16"), atoms_nv.gmma_c_layout(n)
    assert m.inputs == {"register": n // 2, "lane": 32, "warp": 4}
    assert tx.equivalent(m, tx.fragment(tx.Layout(theirs.shape, theirs.stride), shape=(64, n)))
    assert tx.equivalent(tx.convert(m, "cute"), tx.Layout(theirs.shape, theirs.stride))


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("flip", ["", ".trans"])
def test_ldmatrix_matches_tensor_layouts(count, flip):
    atom = getattr(atoms_nv, f"SM75_U16x{2 * count}_LDSM_T" if flip else f"SM75_U32x{count}_LDSM_N")
    m = tx.fragment(f"ldmatrix.x{count}{flip}")
    for register, lane, _ in coordinates(m):
        # The atom counts bits of the matrices laid end to end, a row of eight at a time.
        source, column = divmod(atom.dst_layout_bits(lane, 16 * register) // 16, 8)
        assert column_major(m, lane, register) == (source % 16, column + source // 16 * 8)


@pytest.mark.parametrize("side, k", [(16, 16), (32, 8)])
def test_mfma(side, k):
    """tensor-layouts 0.3 nests each MFMA index slowest part first, so it is asked part by part.

    Its A and B repeat the first four k in every group of lanes; the rest follow AMD's formula.
    """
    atom = getattr(atoms_amd, f"CDNA_{side}x{side}x{k}_F32F16F16_MFMA")
    a, b, c = (tx.fragment(f"mfma_{side}x{side}x{k}", operand) for operand in "abc")
    for register, lane, _ in coordinates(c):
        row, col = column_major(c, lane, register)
        assert row + side * col == atom.c_layout(divmod(lane, side), divmod(register, 4))
    for register, lane, _ in coordinates(a):
        step, row = divmod(atom.a_layout(divmod(lane, side), register), side)
        assert column_major(a, lane, register) == (row, step + 4 * (lane // side))
        assert column_major(b, lane, register) == column_major(a, lane, register)[::-1]
    assert (a.is_contiguous, a.size, c.is_contiguous) == (True, side * k, True)


@pytest.mark.parametrize(
    "source, options",
    [
        ("m16n8k12", {}),
        ("m16n8k16", {"operand": "a", "dtype": "tf32"}),
        ("m16n8k16", {"operand": "x"}),
        ("mma.sp.sync.aligned.m16n8k32", {"operand": "a"}),
        ("wgmma.m64n12k16", {}),
        ("wgmma.m64n64k16", {"operand": "b"}),
        ("ldmatrix", {}),
        ("m16n8k32.f16", {"operand": "a"}),
        ("(32,4):(4,1)", {}),
        ("(32,4):(4,1)", {"shape": (8, 8)}),
    ],
)
def test_fragment_refusals(source, options):
    with pytest.raises(tx.Error):
        tx.fragment(source, **options)
