"""Schemes and formats against gguf, ml_dtypes and their published rules."""

import dataclasses

import gguf
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax.experimental import checkify

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, normal
from tilexplore.quant import slabs
from tilexplore.quant.scheme import FLOATS, FORMATS, INTEGERS, RULES, SCALES

GGUF = ("q4_0", "q4_1", "q8_0", "iq4_nl", "mxfp4")
E2M1, E4M3 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn


def kind(name):
    return gguf.GGMLQuantizationType[name.upper()]


def awkward():
    """Blocks of many sizes, with ties, zeros, and extremes of both signs."""
    x = normal(3000, 64) * 10.0 ** np.linspace(-12, 3, 3000, dtype="f4")[:, None]
    x[::3] = np.round(4 * normal(1000, 64)) / 2
    x[1], x[4] = 0, -0.0
    return x


@pytest.mark.parametrize("name", GGUF[:3])
def test_bytes_are_those_of_gguf_eagerly_and_under_jit(name):
    wanted = gguf.quants.quantize(awkward(), kind(name)).tobytes()
    assert tx.quantize(awkward(), name).tobytes() == wanted
    assert jax.jit(lambda x: tx.quantize(x, name))(awkward()).tobytes() == wanted
    assert tx.quantize(awkward().T, name, axis=0).tobytes() == wanted


@pytest.mark.parametrize("name", GGUF)
def test_any_bytes_decode_as_in_gguf(name):
    data = np.random.default_rng(0).integers(
        0, 255, (600, gguf.GGML_QUANT_SIZES[kind(name)][1]), np.uint8
    )
    with np.errstate(all="ignore"):
        wanted = gguf.quants.dequantize(data, kind(name))
    q = tx.Quantized.frombytes(data.tobytes(), name, (600, 32))
    np.testing.assert_array_equal(q.dequantize(), wanted)
    normal_only = np.where(abs(wanted) < 2**-126, 0, wanted)
    np.testing.assert_array_equal(jax.jit(tx.Quantized.dequantize)(q), normal_only)
    assert q.tobytes() == data.tobytes()


@pytest.mark.parametrize(
    ("scheme", "axis"),
    [
        ("q4_0", 0),
        ("q4_1", 1),
        ("q8_0", 1),
        ("nf4", 1),
        ("fp8", 0),
        (tx.Scheme("i2", block=(6, 5)), 0),
    ],
)
def test_a_tensor_encoded_in_slabs_has_the_same_bytes(monkeypatch, scheme, axis):
    wanted = tx.quantize(normal(70, 64), scheme, axis).tobytes()
    monkeypatch.setattr(slabs, "HOST_CELLS", 1000)
    assert tx.quantize(normal(70, 64), scheme, axis).tobytes() == wanted


def test_known_bytes():
    ramp = np.arange(-16, 16)
    assert tx.quantize(ramp, "q4_1").tobytes().hex() == "224000cc80809191a2a2b3b3c4c4d5d5e6e6f7f7"
    assert tx.quantize(0 * ramp, "q4_0").tobytes().hex() == "0080" + "88" * 16
    packed = tx.quantize([1, -1, 7, -8, 0, 2, -2, 3], tx.Scheme("i4", word="u32"))
    assert packed.values.tolist() == [0x3E2087F1]
    assert tx.quantize([-1, 1, 0], "nf4").tobytes().hex() == "0f70" + "0000803f"


def test_mx_takes_the_floor_and_rounds_ties_to_even():
    q = tx.quantize([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 7.9], "mxfp4")
    assert q.dequantize().tolist() == [0, 1, 1, 2, 2, 4, 4, 6]
    x = normal(50, 32)
    assert (
        tx.quantize(x, "mxfp4").dequantize()
        == gguf.quants.dequantize(gguf.quants.quantize(x, kind("mxfp4")), kind("mxfp4"))
    ).all()
    scale = 2 ** (np.floor(np.log2(abs(x).max(1, keepdims=True))) - 8)
    assert (
        tx.quantize(x, "mxfp8").dequantize()
        == np.clip(x / scale, -448, 448).astype(E4M3).astype("f4") * scale
    ).all()


def test_nvfp4_and_nf4_follow_their_recipes():
    x = normal(40, 16) * np.logspace(-6, 0, 40, dtype="f4")[:, None]
    whole = abs(x).max() / np.float32(448 * 6)
    scales = np.clip(abs(x).max(1, keepdims=True) / 6 / whole, 2**-6, 448).astype(E4M3)
    codes = np.clip(x / (whole * scales.astype("f4")), -6, 6).astype(E2M1).view("u1")
    wanted = (codes[:, ::2] | codes[:, 1::2] << 4).tobytes() + scales.tobytes() + whole.tobytes()
    assert tx.quantize(x, "nvfp4").tobytes() == wanted
    x, table = normal(8, 24), np.array(FORMATS["nf4"].table, "f4")
    blocks = x.reshape(3, 64)
    sizes = abs(blocks).max(1, keepdims=True)
    nearest = table[abs((blocks / sizes)[..., None] - table).argmin(-1)] * sizes
    assert (tx.quantize(x, "nf4").dequantize() == nearest.reshape(8, 24)).all()


def test_the_search_of_iq4_nl_beats_a_plain_scale():
    x, plain = normal(200, 32), dataclasses.replace(FORMATS["iq4_nl"], rule="nearest")
    searched, unsearched = (((tx.fake_quantize(x, s) - x) ** 2).mean() for s in ("iq4_nl", plain))
    assert searched < 0.85 * unsearched


@st.composite
def schemes(draw):
    value, rarely = draw(st.sampled_from(INTEGERS + FLOATS)), st.sampled_from([False, False, True])
    options = {
        "block": draw(st.sampled_from(["tensor", "channel", 3, 16, 16, (2, 3), (None, 2)])),
        "scale": draw(st.sampled_from(SCALES)),
        "word": draw(st.sampled_from(["u8", "u32"])),
    }
    extras = {
        "rule": st.sampled_from(RULES),
        "order": st.sampled_from(["high", "split"]),
        "table": st.just(np.sin(2 * np.arange(2 ** int(value[1])))),
        **dict.fromkeys(["symmetric", "offset", "two_level", "inline", "flat"], rarely),
    }
    scheme = tx.Scheme(value, **options)
    for name, setting in extras.items():
        if draw(st.booleans()):
            try:
                scheme = dataclasses.replace(scheme, **{name: draw(setting)})
            except tx.Error:
                continue
    return scheme


any_scheme = st.one_of(st.sampled_from(list(FORMATS.values())), schemes(), schemes())
shapes = st.lists(st.sampled_from([0, 1, 2, 5, 5, 19, 40]), min_size=2, max_size=3)


@given(any_scheme, shapes, st.integers(-2, 1))
def test_bytes_parts_and_single_cells_all_agree(scheme, shape, axis):
    q = tx.quantize(normal(*shape), scheme, axis)
    decoded, data = np.asarray(q.dequantize()), q.tobytes()
    assert (decoded.shape, len(data)) == (tuple(shape), q.nbytes)
    rest = {"shape": shape, "axis": axis, "offsets": q.offsets, "tensor_scale": q.tensor_scale}
    for again in (
        tx.Quantized.frombytes(data, scheme, shape, axis=axis),
        tx.Quantized(q.values, q.scales, scheme, **rest),
    ):
        assert again.tobytes() == data
        assert (np.asarray(again.dequantize()) == decoded).all()
    if decoded.size:
        assert (q.buffer.at(np.indices(shape), np) == decoded).all()


@given(schemes(), st.floats(-3, 1))
def test_with_scales_rounded_up_each_value_gets_its_nearest_level(scheme, power):
    assume(scheme.rule == "up" and not scheme.flat)
    x = normal(4, 19) * np.float32(10**power)
    q = tx.quantize(x, scheme)
    host, place = q.buffer.on_host(), q.buffer.grid.locate(np.indices(x.shape)).scale
    levels = np.sort(
        scheme.levels[(scheme.levels >= scheme.ends[0]) & (scheme.levels <= scheme.ends[1])]
    )
    reachable = host.scaled(levels[:, None, None], lambda blocks: blocks[place], np)
    slack = 1e-5 * abs(x).max()
    assert (abs(np.asarray(q.dequantize()) - x) <= abs(reachable - x).min(0) + slack).all()
    assert ((reachable[0] - slack <= x) & (x <= reachable[-1] + slack)).all()


@given(any_scheme, st.sampled_from([1e-45, 1e-39, 1e-30, 1e-9, 3e4, 1e7, 1e30, 3.4e38]))
def test_finite_values_give_finite_values_or_a_refusal_and_zeros_stay_zero(scheme, size):
    x = np.clip(normal(2, 64), -1, 1) * np.float32(size)
    assert not np.asarray(tx.quantize(0 * x, scheme).dequantize()).any()
    try:
        decoded = np.asarray(tx.quantize(x, scheme).dequantize())
    except tx.Error as error:
        assert size > 1e3
        assert "too large" in str(error)
    else:
        assert np.isfinite(decoded).all()
        assert float(abs(decoded).max()) <= 2.1 * size + 1e-44 or scheme.scale in (
            "f16",
            "f8e4m3",
            "f8e8m0",
        )


@settings(max_examples=16)
@given(any_scheme)
def test_jit_encodes_to_the_same_bits(scheme):
    assume(scheme.table is None or scheme.rule != "ggml")  # its sums have no fixed order
    x = normal(70, 41)
    assert (
        jax.jit(lambda x: tx.quantize(x, scheme, 0))(x).tobytes()
        == tx.quantize(x, scheme, 0).tobytes()
    )


def test_fp4_rounds_as_ml_dtypes_does_at_and_beside_each_tie():
    ties = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], "f4")
    sizes = np.concatenate([ties, ties * 0.9998, ties * 1.0002, [0] * 10, [6]], dtype="f4")
    x = np.concatenate([sizes, -sizes])
    wanted = x.astype("float4_e2m1fn").astype("f4")
    scheme = tx.Scheme("f4e2m1", block=32, scale="f8e8m0", rule="mx")
    for run in (lambda f: f, jax.jit):
        np.testing.assert_array_equal(run(lambda x: tx.quantize(x, scheme).dequantize())(x), wanted)


def test_bad_values_are_refused_by_position_or_reported():
    x = np.ones((3, 64), "f4")
    x[2, 40] = 1e7
    with pytest.raises(tx.Error, match=r"Block \(2, 1\) holds a value of size 1e\+07.*6.55e\+04"):
        tx.quantize(x, "q4_0")
    x[1, 7] = np.nan
    with pytest.raises(tx.Error, match=r"at \(1, 7\) is nan"):
        tx.quantize(x, "nvfp4")
    for name in ("q4_0", "mxfp4", "nvfp4"):
        error, got = checkify.checkify(
            jax.jit(lambda x, name=name: tx.quantize(x, name).dequantize())
        )(x)
        assert "NaN or infinite" in error.get()
        assert np.isnan(got[1, :16]).all()
        assert np.isfinite(got[::2]).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"value": "i16"}, "one of"),
        ({"value": "u4", "table": [0, 1]}, "exactly 16"),
        ({"value": "i2", "table": [0, 1, 2, 3]}, "indexed by"),
        ({"two_level": True}, "second level"),
        ({"value": "e2m1", "offset": True}, "only integers"),
        ({"value": "i4", "block": 5, "order": "split"}, "multiple of 2"),
        ({"block": 0}, "at least 1"),
    ],
)
def test_bad_schemes_are_refused(options, words):
    with pytest.raises(tx.Error, match=words):
        tx.Scheme(**options)


def test_a_view_decodes_only_what_it_reads():
    q = tx.quantize(normal(64, 96), "nvfp4")
    decoded = np.asarray(q.dequantize())
    assert (q.T[5:70:3, ::-1].dequantize() == decoded.T[5:70:3, ::-1]).all()
    assert (q.reshape(96, 64)[7].read() == decoded.reshape(96, 64)[7]).all()
    assert q.load(([3, 64], 5), checked=True, fill=9).tolist() == [decoded[3, 5], 9]

    def tile(q, row):
        return q.T.tile((40, 8))[2, row].read()

    assert (jax.jit(tile)(q, 3) == np.pad(decoded.T[80:, 24:32], [(0, 24), (0, 0)])).all()
    assert "f32[64,96]" not in str(jax.make_jaxpr(tile)(q, 3))
    batch = jax.vmap(lambda x: tx.quantize(x, "q8_0"))(decoded.reshape(2, 32, 96))
    assert_close(
        jax.vmap(tx.Quantized.dequantize)(batch).reshape(64, 96), tx.fake_quantize(decoded, "q8_0")
    )


def test_writes_tensor_maps_and_the_bytes_of_a_slice_are_refused():
    q = tx.quantize(normal(8, 32), "q8_0")
    for call, words in [
        (lambda: q[0].write(1), "read-only"),
        (lambda: tx.View(q).store((0, 0), 1), "read-only"),
        (lambda: tx.kernels.copy(normal(8, 32), out=q), "read-only"),
        (lambda: tx.TensorMap(q, box=(8, 8)), "cannot decode"),
        (lambda: q[:4].tobytes(), "no bytes of its own"),
        (lambda: tx.Quantized.frombytes(b"abc", "q4_0", (32,)), "takes 18 bytes"),
        (lambda: tx.Quantized(np.ones((2, 2), "i1"), np.ones((1, 2)), "int8"), "scales of shape"),
        (lambda: tx.Quantized(np.ones(2, "i1"), 1.0, tx.Scheme("i4")), "Say which"),
        (lambda: jax.vmap(lambda x: tx.quantize(x, "int8"))(normal(3, 4, 8)).tobytes(), "batch"),
        (lambda: tx.quantize(np.full(2**18 + 32, 1e38), "iq4_nl"), "too large"),
        (lambda: tx.quantize([1.0], "q40"), "Did you mean q4_0"),
        (lambda: tx.Quantized(q.values, q.scales[:3], "q8_0"), r"scales of shape \(8, 1\)"),
        (lambda: tx.Quantized(q.values, q.scales, "q8_0", tensor_scale=2.0), "lost or invented"),
    ]:
        with pytest.raises(tx.Error, match=words):
            call()


def test_parts_may_each_have_their_own_layout():
    values = np.arange(-6, 6).reshape(2, 6).astype(ml_dtypes.int4)
    column_major = tx.View(np.array([1, 10, 2, 20], "f2"), "(2,2):(1,2)")
    q = tx.Quantized(values, column_major, tx.Scheme("i4", block=3, scale="f16", word="u32"))
    assert q.dequantize().tolist() == [[-6, -5, -4, -6, -4, -2], [0, 10, 20, 60, 80, 100]]


def test_parts_are_copied():
    scales = slabs.aligned_empty((64,), np.dtype("f4"))
    scales[:] = 1
    q = tx.Quantized(np.ones((64, 4), "i1"), scales, "int8")
    scales *= 2
    assert (q.dequantize() == 1).all()


def test_fake_quantize_passes_gradients_straight_through():
    x = normal(4, 32)
    value, gradient = jax.jit(
        jax.value_and_grad(lambda x: (tx.fake_quantize(x, "q4_0") ** 2).sum())
    )(x)
    rounded = tx.quantize(x, "q4_0").dequantize()
    assert_close(value, (rounded**2).sum())
    assert (gradient == 2 * rounded).all()
    assert np.isfinite(tx.fake_quantize(jnp.full(4, 65504, "float16"), "int4")).all()
