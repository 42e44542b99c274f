import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilexplore as tx
from tests.strategies import chains, layouts, swizzled, xla_texts

# Text, a coordinate, and the offset worked out by hand.
PASTES = [
    ("(_5,(_2,_3)):(_6,(_3,_1))", (2, 3), 16),
    ("_8:_-3", (2,), -6),
    ("Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)", (1, 0), 72),
    ("Sw<3,4,3>_smem_ptr[16b](0x7f3c00000400) o (_8,_64):(_64,_1)", (1, 0), 72),
    ("Sw<3,4,3>_smem_ptr[16b](0x7f3c00000480) o (_8,_64):(_64,_1)", (0, 0), 8),
    ("gmem_ptr[32b](0x7f0000000000) o (4,8):(8,_1)", (1, 2), 10),
    ("ptr[32b]((nil)) o (4,8):(8,_1)", (1, 2), 10),
    ("Sw<2,1,2> o _2 o (4,8):(8,1)", (3, 0), 28),
    ("ArithTuple(_1,7) o (3,7):(2@1,1@0)", (2, 5), (6, 11)),
    ("tmem_[32b](0x0000.0000) o (128,8):(65536,1)", (1, 2), (1, 2)),
    ("GMMA::DescriptorIterator o (4,2):(2,256)", (1, 1), 258),
    ("(6,10):(10,1) o 4:3", (2,), 1),
    ("((3, 5), (20, 4), dtype('float32'))", (2, 1), 11),
    ("torch.Size([3, 5]) (5, 1) torch.float32 device='cuda:0'", (2, 1), 11),
    ("S<2,4,3> o 0 o (16,32):(32,1)", (2, 0), 64),
    ("(4,2):(2,1) o 3 o 4:2", (3,), 4),
    ('!cute.layout<"(4,8):(1,4)">', (1, 2), 9),
    ('!cute.composed_layout<"S<1,4,3> o 0 o 256:1">', (129,), 145),
    ('!cute.memref<f16, smem, align<1024>, S<2,4,3>, "(16,32):(32,1)">', (2, 0), 72),
    ("tensor<ptr<f32, gmem> o (4,8):(8,1)>", (1, 2), 10),
    ("tensor<ptr<f16, smem, align<1024>, S<2,4,3>> o (16,32):(32,1)>", (2, 0), 72),
    ("tensor<(0,0) o (4,8):(1@1,1@0)>", (1, 2), (2, 1)),
    ("tensor(raw_ptr(0x00007f: f32, gmem, align<4>) o (2,2):(2,1), data=[[1., 2.]])", (1, 1), 3),
    ("Layout<Shape<_3,_5>>", (2, 4), 14),
    ("cute::Layout<cute::tuple<cute::C<8>, cute::C<4> >, cute::tuple<C<5>, C<-1> > >{}", (2, 3), 7),
    ("Layout<Shape<Int<3>,_5>, LayoutRight>", (1, 1), 6),
    ("Layout<Shape<_3,_5>, Stride<E<1>, ScaledBasis<_2,0>>>", (1, 2), (4, 1)),
    ("decltype(composition(Swizzle<3,3>{}, Layout<Shape<_8,_64>,Stride<_64,_1>>{}))", (1, 0), 72),
    ("ComposedLayout<Swizzle<2,1,2>, _2, Layout<_32,_1>>", (24,), 28),
    ("ComposedLayout<Swizzle<3,4,3>, smem_ptr_flag_bits<16>, Layout<_512>>", (64,), 72),
    ("ComposedLayout<Swizzle<3,4,3>, smem_ptr_flag, Layout<_8192>>", (1024,), 1152),
    ("make_layout(make_shape(4, Int<8>{}), make_stride(8, _1{}))", (1, 2), 10),
    ("cute.make_layout((4, 8), stride=(8, 1))", (1, 2), 10),
    ("bf16[16,256]{1,0:T(8,128)(2,1)}", (11, 130), 3333),
    ("F32[3,5]", (1, 2), 7),
    ("pred[3,5]{0,1:E(32)S(1)}", (1, 2), 7),
    ("f32[2,7,4]{2,1,0:T(*,2,2)}", (1, 2, 3), 39),
    ("f32[]{:T(256)}", (), 0),
    ("shape=(3, 5), strides=(4, 12), dtype=float32", (2, 1), 5),
    ("shape: (3, 4) strides: (-32, 8) dtype: dtype('float64')", (2, 3), -5),
    ("dtype=int16, a.shape=(5,), a.strides=(4,)", (3,), 6),
    ("torch.Size([3, 5]), stride=(1, 3)", (2, 1), 5),
    ("torch.Size([3, 5]) (1, 3) dtype=torch.float16 storage_offset=4", (2, 1), 9),
]
DRESSINGS = [
    "{};",
    "sA: {}",
    "sA : {} ;\r\n",
    "`{}`",
    "```cpp\r\n{}\r\n```",
    "\ufeff  {}\u00a0\u200b",
    "using SmemLayout = {}; // the A tile",
    ">>> tCrA(_,_,0): {}",
    "'{}'",
    "[rank0]: {}",
    "```python3\n{}\n```",
    "\x1b[32m{}\x1b[0m",
]


@pytest.mark.parametrize("text, at, offset", PASTES)
def test_pasted_text(text, at, offset):
    m = tx.layout(text)
    assert m(*at) == offset
    assert tx.equivalent(str(m), m)
    respelt = [text.replace(",", ",\r\n  "), text.replace(" ", "\u00a0"), text.replace("-", "−")]
    respelt += [text.replace(" o ", "\no\n"), text.replace("):(", "):\n(")]
    for variant in respelt + [dressing.format(text) for dressing in DRESSINGS]:
        assert tx.layout(variant) == m, variant


@pytest.mark.parametrize(
    "text",
    [
        "%copy.1 = f32[2,3]{1,0} copy(f32[2,3]{0,1} %p), metadata={op_name=a}",
        "ROOT %x = f32[2,3]{1,0} parameter(0)",
        "Shape: f32[2,3]{1,0}\n  Unpadded size: 24B",
        "%f = f32[2,3]{1,0} fusion(%p),\n  kind=kLoop",
        "sA (2,3):(3,1)",
        "the result\n(2,3):(3,1)",
        "A o B: (2,3):(3,1)",
        "layout 1: (2,3):(3,1)",
        "sA 6:1 o (2,3):(3,1)",
        "typedef Layout<Shape<_2,_3>, LayoutRight> Tile;",
        "ptr[32b](0x10) o (_2,_3):(_3,_1):\n  0.00e+00  1.00e+00  2.00e+00\n",
        "(2,3):(3,1)\n      0   1   2 \n    +---+---+---+\n 0  | 0 | 1 | 2 |\n",
    ],
)
def test_a_layout_inside_a_printout(text):
    assert tx.equivalent(text, "(2,3):(3,1)")


@given(st.one_of(layouts(negative=True), swizzled(), xla_texts().map(tx.layout), chains()))
def test_text_reads_back(m):
    assert tx.layout(str(m)) == m


@given(xla_texts())
def test_xla_matches_pad_reshape_transpose(text):
    m = tx.layout(text)
    cells = np.arange(m.size).reshape(m.shape).transpose(m.minor_to_major[::-1])
    for tile in m.tiles:
        if tile[0] is None:
            at, tile = cells.ndim - len(tile), tile[1:]
            cells = cells.reshape(*cells.shape[:at], -1, *cells.shape[at + 2 :])
        kept = cells.ndim - len(tile)
        widths = [(0, -n % t) for n, t in zip(cells.shape[kept:], tile, strict=True)]
        cells = np.pad(cells, [(0, 0)] * kept + widths, constant_values=-1)
        cut = [x for n, t in zip(cells.shape[kept:], tile, strict=True) for x in (n // t, t)]
        cells = cells.reshape(*cells.shape[:kept], *cut)
        rank = cells.ndim
        cells = cells.transpose(*range(kept), *range(kept, rank, 2), *range(kept + 1, rank, 2))
    np.testing.assert_array_equal(cells.ravel()[m.offsets()].ravel(), np.arange(m.size))


@given(st.tuples(st.slices(4), st.slices(5), st.slices(6)), st.permutations(range(3)))
def test_a_live_numpy_array(key, order):
    array = np.arange(120, dtype=np.int16).reshape(4, 5, 6)[key].transpose(order)
    first = array.flat[0] if array.size else 0
    np.testing.assert_array_equal(tx.layout(array).offsets(), array - first)


def test_other_live_arrays():
    class Tensor:
        shape, dtype = (3, 5), "torch.bfloat16"

        def stride(self):
            return (1, 3)

    assert repr(tx.layout(Tensor())) == "Layout((3, 5), (1, 3), dtype='bf16')"
    assert repr(tx.layout(jnp.ones((3, 5), jnp.int8))) == "Layout((3, 5), (5, 1), dtype='i8')"
    assert tx.layout(jax.ShapeDtypeStruct((3, 5), "float32")) == tx.Layout((3, 5), (5, 1))
    with pytest.raises(tx.Error, match="no multiple"):
        tx.layout(np.zeros(4, [("a", "<i4"), ("b", "<i1")])["a"])


def test_shape_and_dtype_supply_what_the_text_lacks():
    expected = tx.Layout((3, 5), (1, 3))
    assert tx.layout("(4, 12)", shape=(3, 5), dtype="f32") == expected
    assert tx.layout((4, 12), shape=(3, 5), dtype=np.float32) == expected
    assert tx.layout("(3, 5), (4, 12)", dtype=jnp.float32) == expected
    assert tx.layout("((3, 5), (4, 12))", dtype="i32") == expected
    atom = "ComposedLayout<Swizzle<3,4,3>, smem_ptr_flag, Layout<Shape<_8,_1024>,Stride<_1024,_1>>>"
    assert str(tx.layout(atom, dtype="f16")) == "Sw<3,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)"


def test_unknowns_ask_for_values():
    with pytest.raises(tx.Error, match=r"column 2.*values=\[8, 8\]"):
        tx.layout("(?,2):(1,?)")
    assert tx.layout("(?,2):(1,?{div=8})", shape=(5, 2), values=[16]) == tx.Layout((5, 2), (1, 16))
    assert tx.layout("(?,4):(?@1,1@0)", values=[3, 2])(2, 1) == (1, 4)
    assert tx.layout("Layout<Shape<int,_2>, Stride<_1,long>>", values=[3, 9])(1, 1) == 10
    assert tx.layout("f32[?,4]", shape=(3, 4))(2, 1) == 9
    with pytest.raises(tx.Error, match="multiple of 8, and 12"):
        tx.layout("?{i64 div=8}:1", values=[12])


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("(4,8):(1,x)", {}, r"column 10: .*'x'"),
        ("sA: (4,8):(1,4", {}, "column 15: .*the text ends"),
        ("(4,\r\n8):(1 4)", {}, "line 2, column 7"),
        ("Sw<3,4,2> o 0 o 8:1", {}, "column 1: .*overlap"),
        ("(4,8):(1,4,2)", {}, "nest differently"),
        ("Layout<Shape<_4,kN>>", {}, "column 17"),
        ("f32[4,8]{0,0}", {}, "each of the 2 dimensions once"),
        ("f32[4,8]{1,0:T(0,2)}", {}, "at least 1"),
        ("f33[4]", {}, "not a known dtype"),
        ("(3, 5), (4, 12)", {}, "could count bytes"),
        ("(4,8)", {}, "one shape and one tuple of strides"),
        ("shape=(3,5), strides=(5,1), dtype=float32", {}, "no multiple"),
        ("f32[4]", {"dtype": "f16"}, "text says f32"),
        ("4:1", {"shape": (5,)}, "has shape"),
        ("4:1", {"values": [5]}, r"no \? left"),
        ("(2²,4):(1,4)", {}, "column 3"),
        ("(6,2):(1,7) o (3,2):(2,3)", {}, r"coordinate \(2, 1\)"),
        ("(4,6,8):(2,3,5) o 6:3", {}, "coordinate 2"),
        ("[2:1] o 4:1", {}, "Before an 'o'"),
        ("1@0 o 4:1", {}, "Before an 'o'"),
        ("shape=(3,5), strides=(40,8), dtype='i8'", {}, "counts bytes"),
        ("", {}, "no layout"),
        ("__import__('os').getcwd()", {}, "column"),
        ("(" * 5000 + ")" * 5000, {}, "nest 32 deep"),
        ("1" * 5000 + ":1", {}, r"2\*\*62"),
        ("4:1 " * 30000, {}, "limit is 100,000"),
        (" o ".join(["4:1"] * 5000), {}, "stages"),
        (None, {}, "Cannot read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_say_where_and_why(text, options, message):
    with pytest.raises(tx.Error, match=message):
        tx.layout(text, **options)


@settings(max_examples=1500)
@given(st.sampled_from([text for text, _, _ in PASTES]), st.data())
def test_damaged_text_is_read_or_refused_and_never_crashes(text, data):
    start = data.draw(st.integers(0, len(text)))
    piece = data.draw(
        st.sampled_from([*"0()<>[],:_@?o-*;", "", " o ", "Sw<1,1,1>", "4:1", "(2,2)"])
    )
    with contextlib.suppress(tx.Error):
        m = tx.layout(text[:start] + piece + text[start + data.draw(st.integers(0, 6)) :])
        assert tx.equivalent(str(m), m)
