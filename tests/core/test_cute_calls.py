"""CuTe beyond the algebra: tiled atoms, a block's tile, recasts, partitions, and pasted code."""

import contextlib
import math

import numpy as np
import pytest
import tensor_layouts as tl
from hypothesis import given, settings
from hypothesis import strategies as st

import tilexplore as tx
from tilexplore import algebra
from tilexplore.maps.text import fill

T = "(8,12):(12,1)"
CPP_T = "Layout<Shape<_8,_12>, Stride<_12,_1>>{}"
SIZES = st.sampled_from([1, 2, 3, 4])
MMA = """TiledMMA
  ThrLayoutVMNK:  (_32,_2,_2,_1):(_1,_32,_64,_0)
  PermutationMNK: (_32,_32,_16)
MMA_Atom
  ThrID:      _32:_1
  Shape_MNK:  (_16,_8,_16)
  LayoutA_TV: ((_4,_8),(_2,_2,_2)):((_32,_1),(_16,_8,_128))
  LayoutB_TV: ((_4,_8),(_2,_2)):((_16,_1),(_8,_64))
  LayoutC_TV: ((_4,_8),(_2,_2)):((_32,_1),(_16,_8))
"""
LDMATRIX = """TiledCopy
  Tiler_MN:       (_16,_16)
  TiledLayout_TV: ((_4,_8),(_2,_2,_2)):((_32,_1),(_16,_8,_128))
Copy_Atom
  ThrID:        _32:_1
  ValLayoutSrc: (_32,_8):(_8,_1)
  ValLayoutDst: (_32,(_2,_4)):(_2,(_1,_64))
  ValLayoutRef: (_32,(_2,_4)):(_2,(_1,_64))
  ValueType:    16b
"""


@pytest.mark.parametrize(
    "call, code, printed",
    [
        (
            lambda: algebra.make_ordered_layout((2, 3, 4), (2, 0, 1)),
            "cute.make_ordered_layout((2, 3, 4), order=(2, 0, 1))",
            "(2,3,4):(12,1,3)",
        ),
        (
            lambda: algebra.make_ordered_layout((2, 3), (0, 0)),
            "make_ordered_layout(Shape<_2,_3>{}, Step<_0,_0>{})",
            "(2,3):(1,1)",
        ),
        (
            lambda: algebra.tile_to_shape("(2,4):(4,1)", (6, 8), (1, 0)),
            "tile_to_shape(Layout<Shape<_2,_4>, Stride<_4,_1>>{}, make_shape(6, 8), Step<_2,_1>{})",
            "((2,3),(4,2)):((4,16),(1,8))",
        ),
        (
            lambda: algebra.local_tile(T, (4, 3), (1, 2)),
            f"local_tile({CPP_T}, Shape<_4,_3>{{}}, make_coord(1, 2))",
            "54 o (4,3):(12,1)",
        ),
        (
            lambda: algebra.local_tile(T, (4, 5, 3), (1, 0, None), proj=(1, None, 1)),
            f"local_tile({CPP_T}, Shape<_4,_5,_3>{{}}, make_coord(1, 0, _), Step<_1,X,_1>{{}})",
            "48 o (4,3,4):(12,1,3)",
        ),
        (
            lambda: algebra.local_partition(T, "(2,4):(4,1)", 6),
            f"local_partition({CPP_T}, make_layout(make_shape(2, 4), LayoutRight{{}}), 6)",
            "14 o (4,3):(24,4)",
        ),
        (
            lambda: algebra.downcast("(4,16):(16,1)", 2),
            "downcast<2>(Layout<Shape<_4,_16>, Stride<_16,_1>>{})",
            "(4,32):(32,1)",
        ),
        (
            lambda: algebra.recast_layout("(4,16):(16,1)", "u64", "f16"),
            "recast_layout<cutlass::half_t, uint64_t>(Layout<Shape<_4,_16>, Stride<_16,_1>>{})",
            "(4,4):(4,1)",
        ),
        (
            lambda: algebra.upcast("Sw<3,3,3> o 0 o (8,64):(64,1)", 8),
            "cute.recast_layout(128, 16, cute.make_composed_layout(cute.make_swizzle(3, 3, 3), 0,\n"
            "    cute.make_layout((8, 512 // 8), stride=(64, 1))))",
            "Sw<3,0,3> o 0 o (8,8):(8,1)",
        ),
        (
            lambda: algebra.zipped_divide(T, (4, 3)),
            f"zipped_divide({CPP_T}, Shape<_4,_3>{{}})",
            "((4,3),(2,4)):((12,1),(48,3))",
        ),
    ],
)
def test_a_call_and_its_pasted_code_give_what_cute_prints(call, code, printed):
    assert (str(call()), str(tx.layout(code))) == (printed, printed)


@given(st.tuples(SIZES, SIZES), st.tuples(SIZES, SIZES), st.booleans(), st.data())
def test_tiles_and_shares_are_numpys_slices(tile, counts, is_row_major, data):
    shape = tuple(a * b for a, b in zip(tile, counts, strict=True))
    whole = algebra.make_ordered_layout(shape, (1, 0) if is_row_major else (0, 1))
    table = np.arange(math.prod(shape)).reshape(shape, order="C" if is_row_major else "F")
    np.testing.assert_array_equal(whole.offsets(), table)
    i, j = (data.draw(st.integers(0, n - 1)) for n in counts)
    block = table[i * tile[0] : (i + 1) * tile[0], j * tile[1] : (j + 1) * tile[1]]
    np.testing.assert_array_equal(algebra.local_tile(whole, tile, (i, j)).offsets(), block)
    share = algebra.local_partition(whole, tx.Layout(counts, (counts[1], 1)), i * counts[1] + j)
    np.testing.assert_array_equal(share.offsets(), table[i :: counts[0], j :: counts[1]])

    atom = algebra.make_ordered_layout(tile, (1, 0))
    copies = np.arange(math.prod(counts)).reshape(counts, order="F") * atom.size
    expected = np.kron(copies, np.ones(tile, int)) + np.tile(atom.offsets(), counts)
    np.testing.assert_array_equal(algebra.tile_to_shape(atom, shape).offsets(), expected)

    tiler, values = algebra.make_layout_tv(tx.Layout(counts, (counts[1], 1)), atom)
    held = tx.fragment(values, shape=tiler, lanes=math.prod(counts))
    assert tiler == shape
    assert held(register=atom.size - 1, lane=i * counts[1] + j) == tuple(
        (n + 1) * size - 1 for n, size in zip((i, j), tile, strict=True)
    )


@given(st.sampled_from([2, 4, 8]), st.integers(1, 3), st.booleans())
def test_recasts_match_tensor_layouts(factor, rows, is_flipped):
    shape, stride = (rows, 16)[:: 1 - 2 * is_flipped], (32, 1)[:: 1 - 2 * is_flipped]
    for name in ("upcast", "downcast"):
        theirs = getattr(tl, name)(tl.Layout(shape, stride), factor)
        assert getattr(algebra, name)(tx.Layout(shape, stride), factor) == tx.layout(theirs)


KERNEL = """
    using Element = cutlass::half_t;
    static constexpr int kNWarps = kNThreads / 32;   // not needed, so never asked for
    static constexpr int kBlockKSmem = kHeadDim / 2;
    using SmemLayoutAtomQ = decltype(
        composition(Swizzle<3, 3, 3>{},
                    Layout<Shape<_8, Int<kBlockKSmem>>, Stride<Int<kBlockKSmem>, _1>>{}));
    using SmemLayoutQ = decltype(tile_to_shape(
        SmemLayoutAtomQ{},
        Shape<Int<Traits::kBlockM>, Int<kHeadDim>>{}));
"""


@pytest.mark.parametrize("text", [KERNEL, KERNEL.replace("\n", "\r\n"), f"```cpp{KERNEL}```"])
def test_a_kernels_definitions_with_named_constants(text):
    m = tx.layout(text, values={"kBlockM": 64, "kHeadDim": 128})
    assert str(m) == "Sw<3,3,3> o 0 o ((8,8),(64,2)):((64,512),(1,4096))"
    with pytest.raises(tx.Error, match=r'line \d+.*kHeadDim has no value.*"kHeadDim": 64'):
        tx.layout(text, values={"kBlockM": 64})
    e = tx.explore(text)
    e.update(values="kBlockM=64, kHeadDim=128")
    assert e.value == m


@pytest.mark.parametrize(
    "text, dtype, printed",
    [
        (
            "GMMA::Layout_K_SW128_Atom<half_t>",
            None,
            "Sw<3,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)",
        ),
        (
            "cute::UMMA::Layout_MN_SW128_32B_Atom<float>{}",
            None,
            "Sw<2,5,2> o smem_ptr[32b](unset) o (32,4):(1,32)",
        ),
        (
            "tile_to_shape(GMMA::Layout_MN_SW64_Atom<Element>{}, Shape<_64,_16,_2>{})",
            "bf16",
            "Sw<2,4,3> o smem_ptr[16b](unset) o ((32,2),(8,2),(1,2)):((1,256),(32,512),(0,1024))",
        ),
        (
            "warpgroup.make_smem_layout_atom(SmemLayoutAtomKind.K_SW32, cutlass.Float8E4M3FN)",
            None,
            "Sw<1,4,3> o smem_ptr[8b](unset) o (8,32):(32,1)",
        ),
    ],
)
def test_named_atoms(text, dtype, printed):
    assert str(tx.layout(text, dtype=dtype)) == printed


def test_swizzled_objects_of_other_libraries():
    theirs = tl.compose(tl.Swizzle(2, 1, 3), tl.Layout((8, 16), (16, 1)))
    expected = [[theirs(r, c) for c in range(16)] for r in range(8)]
    pycute = (
        "ComposedLayout(Swizzle(2,1,3),0,Layout((8, 16),(16, 1)))",
        "SW_2_1_3 o 0 o (8, 16):(16, 1)",
    )
    for given_as in (theirs, repr(theirs), str(theirs), *pycute):
        assert tx.layout(given_as).offsets().tolist() == expected


@pytest.mark.parametrize("address", ["ADDR_C", "SMEM_ADDR_A + offset", "0x....", "unset", "(nil)"])
def test_an_address_that_is_a_placeholder_counts_as_zero(address):
    m = tx.layout(f"Sw<3,4,3>_smem_ptr[16b]({address}) o (_8,_64):(_64,_1)")
    assert (m(1, 0), m.base_bytes) == (72, 0)


def test_a_pointer_to_tensor_memory_is_a_lane_and_a_column():
    m = tx.layout("tmem_[32b](0x0020.0010) o ((_128,_256),_1,_1):((_65536,_1),_0,_0)")
    assert m.outputs == ("lane", "column")
    assert (m((0, 0), 0, 0), m((1, 0), 0, 0), m((3, 7), 0, 0)) == ((32, 16), (33, 16), (35, 23))
    assert tx.layout(str(m)) == m
    with pytest.raises(tx.Error, match="tensor memory, which has no banks"):
        tx.bank_conflicts(m, "rows")
    halves = tx.layout("tensor<ptr<f16, tmem, align<16>> o (128,64):(131072,1)>")
    assert halves(2, 5) == (2, 2, 1)


def test_a_descriptors_strides_count_16_bytes():
    text = "GMMA::DescriptorIterator o (_1,_2,(_4,_2),(_1,_2)):(_0,_1024,(_2,_2048),(_0,_4096))"
    scene = tx.explore(text, axes=(1, 2))._session.scene
    assert fill(scene.lines[-1].text, scene.item_at((0, 1, 0, 0))) == "1024×16 = 16384"
    assert tx.layout(text).dtype == "b128"
    assert tx.layout(text, dtype="f16")(0, 1, 0, 0) * 2 == 16_384


def test_a_tiled_mma_gives_each_thread_what_cute_gives_it():
    assert tx.layout(MMA)(register=0, lane=6, warp=2) == (1, 12)
    permuted = MMA.replace("(_32,_32,_16)", "(_32,(_2,_4,_4):(_1,_8,_2),_16)")
    assert tx.layout(permuted)(register=0, lane=6, warp=2) == (1, 18)
    atom = "MMA_Atom<SM80_16x8x16_F32F16F16F32_TN>"
    code = f"TiledMMA<{atom}, Layout<Shape<_2,_2,_1>>, Tile<_32,_32,_16>>"
    atom = MMA[MMA.index("MMA_Atom") :]
    for operand in "abc":
        assert tx.equivalent(tx.fragment(MMA, operand), tx.fragment(code, operand))
        assert tx.equivalent(tx.fragment(atom, operand), tx.fragment("m16n8k16", operand))


@pytest.mark.parametrize("operand, parent", [("c", "%s"), ("a", 0), ("b", 1)])
def test_each_warp_of_a_tiled_mma_holds_what_its_product_needs(operand, parent):
    """Triton numbers warps across first, and CuTe as its thread layout says."""
    text = MMA.replace("(_1,_32,_64,_0)", "(_1,_64,_32,_0)")
    mma = "#ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [2, 2], instrShape = [16, 8]}>"
    if operand != "c":
        mma = f"#ttg.dot_op<{{opIdx = {parent}, parent = {mma}, kWidth = 2}}>"
    ours = tx.fragment(text, operand)
    assert tx.equivalent(ours, tx.layout(mma, shape=ours.target))


def test_a_tiled_copy_addresses_one_row_and_receives_others():
    without_reference = "\n".join(n for n in LDMATRIX.splitlines() if "Ref" not in n)
    for text in (LDMATRIX, without_reference):
        source, destination = (tx.fragment(text, side) for side in ("src", "destination"))
        assert [source(register=n, lane=21) for n in range(8)] == [(5, 8 + n) for n in range(8)]
        first = [destination(register=n, lane=21) for n in range(5)]
        assert first == [(5, 2), (5, 3), (13, 2), (13, 3), (5, 10)]


@pytest.mark.parametrize(
    "text, message",
    [
        (MMA.replace("  LayoutB_TV", "  B"), "has no LayoutB_TV line"),
        (MMA.replace("(_32,_32,_16)", "(_48,_32,_16)"), "permutation of M is 48:1"),
        (MMA + MMA, r"tx.explore\(text\) opens them all"),
        ("using A = decltype(coalesce(A{})); using B = decltype(coalesce(A{}));", "itself"),
        (f"local_tile({CPP_T}, Shape<_4,_3>{{}}, make_coord(2, 0))", r"not within \(2,4\)"),
        (f"local_tile({CPP_T})", r"local_tile takes \(input, tiler, coord, proj\)"),
        ("GMMA::Layout_K_SW128_Atom<Element>", 'dtype="f16"'),
        ("upcast<4>(Layout<Shape<_4,_4>, Stride<_1,_6>>{})", "steps into the middle"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(tx.Error, match=message):
        tx.layout(text)


SAMPLES = [
    MMA,
    LDMATRIX,
    KERNEL,
    f"local_partition({CPP_T}, Layout<Shape<_2,_4>>{{}}, 6, Step<_1,X>{{}})",
    "make_tiled_mma(SM90_64x64x16_F32F16F16_SS<K, K>{}, Layout<Shape<_2,_1,_1>>{})",
    "make_tiled_copy(Copy_Atom<UniversalCopy<uint128_t>, half_t>{}, Layout<Shape<_16,_8>>{}, "
    "Layout<Shape<_1,_8>>{})",
    "tmem_[16b](0x0020.0010) o (_128,_64):(_131072,_1)",
]


@settings(max_examples=500)
@given(st.sampled_from(SAMPLES), st.data())
def test_damaged_text_is_read_or_refused(text, data):
    values = {"kBlockM": 64, "kHeadDim": 128}
    assert tx.layout(text, values=values).size
    start = data.draw(st.integers(0, len(text)))
    piece = data.draw(st.sampled_from([*"03<>(),_:*X", "", "(2,2)", "Int<0>", "_8", "1@0"]))
    with contextlib.suppress(tx.Error):
        damaged = text[:start] + piece + text[start + data.draw(st.integers(0, 6)) :]
        m = tx.layout(damaged, values=values)
        assert not m.size or len(m.apply([n - 1 for n in m.extents]).outputs) == len(m.outputs)


@pytest.mark.parametrize(
    "code",
    [
        "n = 4\nb = n\nn = 16\ncute.make_layout((n, b))",
        "int n = 64; n /= 2;\nauto l = make_layout(make_shape(n, 4));",
        "n: int = 4\nn *= 2\ncute.make_layout((n, 4))",
        "if wide:\n    n = 8\nelse:\n    n = 4\ncute.make_layout((n, 4))",
        "#if A\nconstexpr int n = 8;\n#else\nconstexpr int n = 4;\n#endif\n"
        "int m = 4; make_layout(make_shape(n, m));",
    ],
)
def test_a_name_that_is_set_twice_is_refused_until_it_is_given(code):
    with pytest.raises(tx.Error, match="n is "):
        tx.layout(code)
    assert tx.layout(code, values={"n": 2}).extents[0] == 2
