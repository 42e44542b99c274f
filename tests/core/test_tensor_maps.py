"""Tensor maps against NumPy's padding, a pixel-by-pixel walk, and JAX's convolution patches."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax.experimental import checkify

import tilexplore as tx


def counting(*shape, dtype=np.float32):
    return np.arange(1, 1 + math.prod(shape)).reshape(shape).astype(dtype)


@st.composite
def copies(draw):
    outer = draw(st.lists(st.tuples(*[st.integers(1, 4)] * 2, st.integers(1, 3)), max_size=4))
    shape, box, steps = zip(
        *outer, (draw(st.integers(1, 9)), 4 * draw(st.integers(1, 2)), 1), strict=True
    )
    array = counting(*shape[:-1], 12)[..., : shape[-1]]
    assume(array.ndim == 1 or not array.flags.c_contiguous)
    at = [draw(st.integers(-2, n)) for n in shape[:-1]] + [4 * draw(st.integers(-1, 2))]
    key = tuple(slice(a + 4, a + 4 + n, step) for a, n, step in zip(at, box, steps, strict=True))
    return array, {"box": box, "element_strides": steps}, at, key


@settings(max_examples=40)
@given(copies(), st.sampled_from([0, np.nan]))
def test_a_load_is_a_slice_of_the_padded_tensor(copy, fill):
    array, options, at, key = copy
    t = tx.TensorMap(array, fill="zero" if fill == 0 else "nan", **options)
    expected = np.pad(array, [(4, 4)] * (array.ndim - 1) + [(4, 16)], constant_values=fill)[key]
    np.testing.assert_array_equal(jax.jit(tx.TensorMap.load)(t, at), expected)


@settings(max_examples=40)
@given(copies())
def test_a_store_is_clipped(copy):
    array, options, at, _ = copy
    t, at = tx.TensorMap(array, **options), list(map(abs, at))
    tile, expected = -counting(*t.tile_shape), array.copy()
    for cell in np.ndindex(*t.tile_shape):
        place = tuple(
            a + n * step for a, n, step in zip(at, cell, options["element_strides"], strict=True)
        )
        if all(p < n for p, n in zip(place, array.shape, strict=True)):
            expected[place] = tile[cell]
    np.testing.assert_array_equal(jax.jit(tx.TensorMap.store)(t, at, tile), expected)


def test_rank_five_under_vmap_and_grad():
    array = jnp.asarray(counting(2, 2, 2, 3, 8))

    def total(array, row):
        return tx.TensorMap(array, box=(1, 2, 1, 2, 4)).load((1, 0, 1, row, 4)).sum()

    expected = [array[1, :, 1, max(row, 0) : row + 2, 4:].sum() for row in (-1, 2)]
    np.testing.assert_array_equal(jax.vmap(total, (None, 0))(array, jnp.array([-1, 2])), expected)
    np.testing.assert_array_equal(
        jax.grad(total)(array, 2), jnp.zeros_like(array).at[1, :, 1, 2, 4:].set(1)
    )


def test_a_traced_copy_that_breaks_a_rule_moves_nothing_and_is_reported():
    t = tx.TensorMap(counting(4, 8), box=(2, 4))
    error, tile = checkify.checkify(jax.jit(t.load))((0, 1))
    assert "multiple of 4" in error.get()
    assert not tile.any()
    error, array = checkify.checkify(jax.jit(t.store))((-1, 0), jnp.zeros((2, 4)))
    assert "In a store" in error.get()
    assert array.all()
    for call, message in [
        (lambda: t.load((0, 1)), "Use 0 or 4"),
        (lambda: t.store((-1, 0), 0), "Use 0"),
    ]:
        with pytest.raises(tx.Error, match=message):
            call()


ADDRESSES = {
    None: (0, lambda a: a),
    32: (32, lambda a: a ^ (a >> 7 & 1) << 4),
    64: (64, lambda a: a ^ (a >> 7 & 3) << 4),
    128: (128, lambda a: a ^ (a >> 7 & 7) << 4),
    "128B_ATOM_32B": (128, lambda a: a ^ (a >> 7 & 3) << 5),
    "128B_ATOM_64B": (128, lambda a: a ^ (a >> 7 & 1) << 6),
    "128B_ATOM_32B_FLIP_8B": (128, lambda a: a ^ (a >> 7 & 3) << 5 ^ (a >> 7 & 1) << 3),
}


@pytest.mark.filterwarnings("ignore:At shared address")
@pytest.mark.parametrize("mode", ADDRESSES)
@pytest.mark.parametrize("base", [0, 128, 1024 + 640])
def test_shared_addresses(mode, base):
    span, swizzled = ADDRESSES[mode]
    m = tx.TensorMap((8, 64, 64), dtype="f16", box=(3, 9, 16), swizzle=mode).shared_layout(base)
    plain = base + np.arange(27).reshape(3, 9, 1) * max(span, 32) + 2 * np.arange(16)
    np.testing.assert_array_equal(base + 2 * m.offsets(), swizzled(plain))
    assert tx.equivalent(str(m), m)


def test_a_misaligned_swizzle_warns_where_the_first_element_lands():
    t = tx.TensorMap((64, 64), dtype="f16", box=(8, 64), swizzle=128)
    with pytest.warns(UserWarning, match=r"element \(0,0\) lands at byte 144.*1024 bytes"):
        t.shared_layout(base_bytes=128)
    with pytest.raises(tx.Error, match="Use 128"):
        t.shared_layout(base_bytes=64)


def test_a_refusal_lists_every_broken_rule():
    with pytest.raises(tx.Error) as refusal:
        tx.TensorMap(np.zeros((16, 12), np.int16), box=(300, 20), swizzle=32, fill="nan", address=8)
    assert str(refusal.value).count("\n- ") == 6
    for part in [
        "24-byte rows",
        "to 16 elements",
        "Use 256",
        "Use 16.",
        "swizzle=64",
        "fill='zero'",
        "Move it to 16",
    ]:
        assert part in str(refusal.value)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"shape": (1,) * 5 + (8,), "box": (1,) * 5 + (8,)}, "6 axes"),
        ({"shape": (2**33, 128)}, "Use 4294967296"),
        ({"shape": (0, 128)}, "Use 1"),
        ({"strides_bytes": (2**40,)}, r"2\*\*40"),
        ({"strides_bytes": (512, 4)}, "must be contiguous"),
        ({"strides_bytes": (3,)}, "does not fit"),
        ({"element_strides": (9, 1)}, "Use 8"),
        ({"swizzle": 48}, "Use one of"),
        ({"swizzle": [1]}, "Use one of"),
        ({"l2_promotion_bytes": 32}, "Use one of"),
        ({"interleave_bytes": 16}, "must have 3 to 5"),
        ({"shape": (2, 8, 16), "box": (1, 1, 16), "interleave_bytes": 32}, "swizzle=32"),
        ({"dtype": "i4", "box": (8, 32)}, "packing='16U4_ALIGN8B'"),
        ({"dtype": "i4", "packing": "16U4_ALIGN16B", "box": (8, 64)}, "Use 128"),
        (
            {"dtype": "f6e2m3", "packing": "16U6_ALIGN16B", "box": (8, 128), "swizzle": 64},
            "swizzle=128",
        ),
        ({"dtype": "f8e4m3", "box": (8, 16), "fill": "nan"}, "NaN fill"),
        ({"dtype": "f64", "box": (256, 256)}, "at most 113 rows"),
        ({"machine": "A100"}, "no tensor memory accelerator"),
        ({"shape": (2, 3, 12), "box": (1, 1, 8)}, r"(?s)to 16 elements.*axis 0.*to 48 elements"),
        ({"swizle": 32}, "no option swizle"),
        ({"box": (8,)}, "each axis"),
        ({"dtype": None}, "element width"),
    ],
)
def test_each_rule_of_a_descriptor(options, message):
    options = {"shape": (64, 128), "dtype": "f16", "box": (8, 8)} | options
    with pytest.raises(tx.Error, match=message):
        tx.TensorMap(options.pop("shape"), **options)


@pytest.mark.parametrize(
    "options",
    [{"strides_bytes": (16,)}, {"swizzle": 32, "address": 16}, {"element_strides": (1, 2)}],
)
def test_doubtful_descriptors_warn(options):
    with pytest.warns(UserWarning):
        assert tx.TensorMap((64, 64), dtype="f16", box=(8, 8), **options).tile_shape == (8, 8)


@pytest.mark.filterwarnings("error")
def test_outer_axes_come_in_any_order_and_warn_only_if_they_overlap():
    def heads(*strides, shape=(32, 2048, 192)):
        return tx.TensorMap(shape, dtype="f16", box=(1, 64, 64), strides_bytes=strides)

    assert heads(384, 12288).tile_shape == (1, 64, 64)
    assert heads(384, 0, shape=(32, 1, 192)).tile_shape == (1, 64, 64)
    for strides, words in [
        ((256, 8192), "axis 0 is 128 elements, less than the 192 of a row, so rows overlap"),
        ((384, 11904), "axis 1 is 5952 elements, less than the 6144"),
        ((0, 384), "rows overlap"),
    ]:
        with pytest.warns(UserWarning, match=words):
            heads(*strides)


def test_the_array_and_its_address_are_believed():
    array = counting(8, 32)
    for tensor in (array[:, 1:], tx.View(array)[:, 1:], "gmem_ptr[32b](0x7f04) o (8,32):(32,1)"):
        with pytest.raises(tx.Error, match="address"):
            tx.TensorMap(tensor, box=(2, 4))
    with pytest.raises(tx.Error, match="Cast the array"):
        tx.TensorMap(array, box=(2, 4), dtype="i32")
    t = tx.TensorMap(array[:1, :3], box=(2, 4))
    assert not jax.jit(t.load)(jnp.array([2**32 - 1, 0], jnp.uint32)).any()
    with pytest.warns(UserWarning, match="past the 233,472"):
        t.shared_layout(228 * 1024)


def test_a_view_reads_with_its_tensor_maps_fill():
    i = tx.Im2colMap.from_convolution(counting(1, 3, 3, 4), 2, padding=1, fill="nan")
    np.testing.assert_array_equal(tx.View(i)[0, :, 0].read(), [np.nan, np.nan, np.nan, 1])


def test_ways_to_give_padded_rows():
    padded = counting(16, 16, dtype=np.float16)
    expected = np.pad(padded[:2, 8:12], ((0, 0), (0, 4)))
    for tensor, options in [
        (padded[:, :12], {}),
        (tx.View(padded)[:, :12], {}),
        (jnp.asarray(padded[:, :12]), {"strides_bytes": (32,)}),
    ]:
        np.testing.assert_array_equal(
            tx.TensorMap(tensor, box=(2, 8), **options).load((0, 8)), expected
        )
    with pytest.raises(tx.Error, match="only describes"):
        tx.TensorMap("(16,12):(16,1)", dtype="f16", box=(2, 8)).load((0, 0))


def test_views_sit_on_a_tensor_map():
    array = counting(8, 16)
    tiles = tx.View(tx.TensorMap(array, box=(4, 8)))[2:].tile((4, 8))
    np.testing.assert_array_equal(tiles[0, 1].read(), array[2:6, 8:])
    loaded = jax.jit(lambda view, i: view.load_box((i, 1, 0, 0)))(tiles, 1)
    np.testing.assert_array_equal(loaded, np.pad(array[6:, 8:], ((0, 2), (0, 0))))
    assert np.count_nonzero(tiles.store_box((1, 0, 0, 0), jnp.zeros((4, 8))) == 0) == 16
    with pytest.raises(tx.Error, match="plain buffer"):
        tx.View(array).load_box((0, 0))


@st.composite
def convolutions(draw):
    axis = st.tuples(
        *(st.integers(1, n) for n in (5, 3, 3, 2)), st.tuples(*[st.integers(0, 2)] * 2)
    )
    sizes, kernel, stride, dilation, pads = zip(
        *draw(st.lists(axis, min_size=1, max_size=3)), strict=True
    )
    options = {
        "stride": stride,
        "dilation": dilation,
        "padding": draw(st.sampled_from([pads, "SAME"])),
    }
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    assume(all(n + sum(p) >= s for n, p, s in zip(sizes, pads, spans, strict=True)))
    return counting(2, *sizes, 4), kernel, options


@settings(max_examples=30)
@given(convolutions(), st.data())
def test_patches_equal_jaxs(convolution, data):
    array, kernel, options = convolution
    letters = "DHW"[-len(kernel) :]
    patches = jax.lax.conv_general_dilated_patches(
        array,
        kernel,
        options["stride"],
        options["padding"],
        rhs_dilation=options["dilation"],
        dimension_numbers=(f"N{letters}C", f"{letters}IO", f"N{letters}C"),
    )
    expected = np.asarray(patches).reshape(-1, 4, math.prod(kernel)).swapaxes(1, 2)
    i = tx.Im2colMap.from_convolution(array, kernel, pixels_per_column=7, **options)
    assert i.output_shape == patches.shape[:-1]
    view = tx.View(i)
    np.testing.assert_array_equal(jax.jit(tx.View.read)(view), expected)
    pixel, tap = (data.draw(st.integers(0, n - 1)) for n in expected.shape[:2])
    column = np.pad(expected[:, tap], ((0, 7), (0, 0)))[pixel : pixel + 7]
    np.testing.assert_array_equal(jax.jit(tx.View.load_box)(view, (pixel, tap, 0)), column)


@settings(max_examples=40)
@given(
    st.tuples(*[st.integers(-1, 2)] * 2),
    st.tuples(*[st.integers(1, 3)] * 2),
    st.tuples(*[st.integers(0, 2)] * 2),
)
def test_a_column_from_any_start_follows_the_walk(start, steps, offsets):
    array = counting(2, 4, 4, 4)
    corners = {"lower": (-1, -1), "upper": (-1, -1), "element_strides": (1, *steps, 1)}
    i = tx.Im2colMap(array, channels_per_pixel=4, pixels_per_column=12, **corners)
    padded, (n, h, w), expected = np.pad(array, ((0, 9), (1, 2), (1, 2), (0, 0))), (0, *start), []
    for _ in range(12):
        expected.append(padded[n, 1 + h + offsets[0], 1 + w + offsets[1]])
        if (w := w + steps[1]) > 2:
            w, h = -1, h + steps[0]
            n, h = (n + 1, -1) if h > 2 else (n, h)
    np.testing.assert_array_equal(i.load((0, *start, 0), offsets), expected)


def test_im2col_rules():
    array = counting(1, 4, 4, 4)
    with pytest.raises(
        tx.Error, match=r"(?s)4 hardware rules.*Use 8.*Use 1024.*Use -128.*upper\[1\] to -3"
    ):
        tx.Im2colMap(
            array, lower=(-129, 0), upper=(0, -4), channels_per_pixel=6, pixels_per_column=1025
        )
    i = tx.Im2colMap(array, lower=(0, 0), upper=(-2, -2), channels_per_pixel=4)
    with pytest.raises(tx.Error, match=r"(?s)3 hardware rules.*Use 0 or 4.*Use 255.*Use 1"):
        i.load((0, 0, 2, 1), (256, 0))
    for write in (lambda: i.store((0,) * 4, 0), lambda: tx.View(i)[0].write(0)):
        with pytest.raises(tx.Error, match="read-only"):
            write()
