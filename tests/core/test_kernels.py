"""The shipped kernels against JAX, and how kernels compose with it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tilexplore as tx
from tests.core.kernel_helpers import (
    assert_back_ends_give,
    assert_close,
    assert_cost_is_what_replay_counts,
    assert_same_function,
    compiling,
    normal,
)
from tilexplore.backends.xla import lowering

sizes, tiles = st.integers(0, 21), st.integers(1, 9)
matmul = tx.kernels.matmul


def tiling(name, bm, bn, bk):
    if name == "matmul_two_level":
        return {"bm": 3 * bm, "wm": bm, "bn": 2 * bn, "wn": bn, "bk": bk}
    return {"bm": bm, "bn": bn, "bk": bk} | ({"part": 3 * bk} if "split" in name else {})


@pytest.mark.parametrize("name", ["matmul", "matmul_two_level", "matmul_split_k"])
@compiling
@given(st.tuples(sizes, sizes, sizes), st.tuples(tiles, tiles, tiles))
@example((1, 1, 1), (4, 4, 4))
@example((5, 0, 3), (2, 2, 2))
@example((13, 14, 9), (2, 2, 2))
def test_matmul_matches_jax(name, shape, tile):
    (m, k, n), kernel = shape, getattr(tx.kernels, name)
    ours = partial(kernel, **tiling(name, *tile))
    assert_same_function(ours, jnp.matmul, normal(m, k), normal(k, n, seed=1))


@given(
    st.sampled_from(["matmul", "matmul_two_level", "matmul_split_k"]),
    st.tuples(*[st.integers(0, 12)] * 3),
    st.tuples(*[st.integers(2, 7)] * 3),
)
def test_replay_matches_numpy_and_counts_the_cost(name, shape, tile):
    a, b = normal(*shape[:2]), normal(*shape[1:], seed=1)
    traced = getattr(tx.kernels, name).trace(a, b, **tiling(name, *tile))
    assert_close(assert_cost_is_what_replay_counts(traced).outputs["c"], a @ b)


def layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * weight + bias


@compiling
@given(sizes, sizes, tiles)
@example(1, 1, 3)
@example(0, 4, 3)
@example(4, 0, 3)
def test_row_and_moving_kernels_match_jax(m, n, tile):
    def ours(x, weight, bias):
        kernels = tx.kernels
        moved = kernels.copy(x, bn=tile), kernels.transpose(x, bm=tile, bn=tile + 1)
        return *moved, kernels.softmax(x, bm=tile), kernels.layer_norm(x, weight, bias, bm=tile)

    def theirs(x, weight, bias):
        return x, x.T, jax.nn.softmax(x), layer_norm(x, weight, bias)

    assert_same_function(ours, theirs, normal(m, n), normal(n), normal(n, seed=1), tolerance=2e-3)


@compiling
@given(
    st.tuples(st.integers(0, 2), st.integers(1, 7), st.integers(1, 7), st.integers(0, 5)),
    st.tuples(st.integers(1, 3), st.integers(1, 3)),
    st.integers(1, 2),
    st.integers(1, 2),
    st.sampled_from(["SAME", "VALID", ((2, 0), (1, 3))]),
)
@example((2, 7, 6, 5), (3, 2), 2, 2, ((-1, 2), (1, 0)))
@example((1, 1, 1, 1), (1, 1), 1, 1, "VALID")
def test_convolution_matches_lax(shape, taps, stride, dilation, padding):
    geometry = {"stride": stride, "dilation": dilation, "padding": padding}

    def theirs(x, w):
        axes = ("NHWC", "HWIO", "NHWC")
        if not x.shape[-1]:  # lax wants a channel
            x, w = jnp.pad(x, [(0, 0)] * 3 + [(0, 1)]), jnp.pad(w, [(0, 0), (0, 0), (0, 1), (0, 0)])
        return jax.lax.conv_general_dilated(
            x, w, (stride,) * 2, padding, None, (dilation,) * 2, axes
        )

    ours = partial(tx.kernels.convolution, **geometry, bp=5, bf=2, bc=3)
    assert_same_function(ours, theirs, normal(*shape), normal(*taps, shape[-1], 3))


@pytest.mark.parametrize("unfolded", [0, 2**24])
def test_convolution_reads_an_im2col_map(monkeypatch, unfolded):
    monkeypatch.setattr(lowering, "UNFOLDED_CELLS", unfolded)
    x, w = normal(2, 6, 5, 8), normal(3, 3, 8, 4)

    def ours(x, w):
        image = tx.Im2colMap.from_convolution(x, 3, stride=2, padding="SAME")
        return tx.kernels.convolution(image, w, bp=7 + bool(unfolded))

    def theirs(x, w):
        return jax.lax.conv_general_dilated(
            x, w, (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )

    assert_same_function(ours, theirs, x, w)
    traced = tx.kernels.convolution.trace(tx.Im2colMap.from_convolution(x, 3, padding=1), w)
    assert traced.check()
    assert_cost_is_what_replay_counts(traced)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "int32"])
def test_narrow_types_add_up_in_32_bits(dtype):
    a, b = np.ones((3, 4100), int), np.ones((4100, 2), int)
    a[0, 0] = 2**25 + 1 if dtype == "int32" else 1
    got = matmul(jnp.asarray(a, dtype), jnp.asarray(b, dtype), bk=7)
    assert got.dtype == dtype
    assert got.tolist() == jnp.asarray(a @ b).astype(dtype).tolist()


def test_batch_axes_broadcast_and_vmap_agrees():
    a, b = normal(2, 1, 5, 4), normal(3, 4, 6)
    assert_back_ends_give(a @ b, matmul, a, b, bm=2, bn=4, bk=3)
    mapped = jax.vmap(partial(matmul, bm=2), (None, 0))(a[0, 0], b)
    assert_close(mapped, a[0, 0] @ b)


def test_an_eager_call_does_not_compile_again(caplog):
    a, b = jnp.ones((5, 7)), jnp.ones((7, 3))
    with jax.log_compiles():
        matmul(a, b, bm=3)
        assert "Compiling" in caplog.text
        caplog.clear()
        matmul(a, b, bm=3)
        matmul.trace(a, b, bm=4).cost()
    assert "Compiling" not in caplog.text


def test_the_program_does_not_grow_with_the_tiles():
    def length(side):
        shape = jax.ShapeDtypeStruct((side, side), "float32")
        return str(jax.make_jaxpr(matmul)(shape, shape)).count(" = ")

    assert length(65536) <= length(4096)


def test_jit_takes_the_kernel_itself():
    assert_close(
        jax.jit(matmul, static_argnames="bm")(normal(3, 4), normal(4, 5), bm=2),
        normal(3, 4) @ normal(4, 5),
    )


def test_operands_may_be_views_and_tensor_maps():
    a, b = normal(8, 12), normal(8, 16)
    left, right = tx.View(a).T, tx.TensorMap(b, box=(8, 8), swizzle=32)
    assert_back_ends_give(a.T @ b, matmul, left, right, bm=5, bn=8, bk=8)
    assert "swizzle 32" in str(matmul.trace(left, right))
    assert (
        matmul.trace((12, 8), tx.TensorMap((8, 16), box=(8, 8), dtype="f16")).cost().read_from["b"]
        == 256
    )


def test_an_output_may_be_a_view_unless_it_is_read_only():
    canvas = np.full((4, 4), 7, np.float32)
    written = tx.kernels.copy(np.ones((2, 4), np.float32), out=tx.View(canvas)[::2])
    assert written[:, 0].tolist() == [1, 7, 1, 7]
    with pytest.raises(tx.Error, match="same element"):
        tx.kernels.copy(np.ones((2, 4)), out=tx.View(canvas)[0].broadcast_to((2, 4)))
    with pytest.raises(tx.Error, match="read-only"):
        tx.kernels.copy((9, 1, 8), out=tx.Im2colMap.from_convolution(normal(1, 3, 3, 8), 1))
