"""Kernels at the edges of types, nesting and memory."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.core.kernel_helpers import agrees, normal
from tilexplore.backends.xla import loops


def test_tf32_rounds_and_is_priced_as_tf32():
    @tx.kernel("m k, k n -> m n")
    def product(a, b, c, *, dtype):
        c[...] = tx.dot(a.astype(dtype).stage(), b.astype(dtype), over="k")

    a = np.float32([[1 + 2**-12, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-10]])
    rounded = [[1, 1, 1 + 2**-9, 1 + 2**-10]]
    np.testing.assert_array_equal(product(a, np.eye(4, dtype="f4"), dtype="tf32"), rounded)
    replay = product.trace(a, np.eye(4, dtype="f4"), dtype="tf32").replay()
    np.testing.assert_array_equal(replay.outputs["c"], rounded)
    costs = [product.trace((64, 64), (64, 64), dtype=each).cost() for each in ("f32", "tf32")]
    rates = tx.machine("H100").peak_flops
    assert costs[0].seconds_for["compute"] / costs[1].seconds_for["compute"] == pytest.approx(
        rates["tf32"] / rates["f32"]
    )


@pytest.mark.parametrize(
    ("dtype", "seen"),
    [(jnp.bfloat16, "xbf16>) -> "), (jnp.int8, "xi8>) -> "), (jnp.float32, "HIGHEST")],
)
def test_products_reach_xla_in_their_own_type(dtype, seen):
    a = jnp.ones((8, 8), dtype)
    lines = jax.jit(tx.kernels.matmul).lower(a, a).as_text().splitlines()
    (product,) = [line for line in lines if "dot_general" in line]
    assert seen in product


def test_a_large_constant_beside_a_u32_tile():
    @tx.kernel("n -> n")
    def kernel(x, out):
        out[...] = (x * 0x85EBCA6B) ^ 0xFFFFFFFF

    x = np.uint32([0, 1, 2**31 + 5])
    np.testing.assert_array_equal(kernel(x), ~(x * np.uint32(0x85EBCA6B)))


def test_a_stage_under_a_function_of_the_users():
    @tx.kernel("m n -> m n")
    def kernel(x, out):
        for block in tx.parallel(m=2, n=4):
            out[block] = x[block].stage(lambda shape: tx.FunctionMap(lambda m, n: 2 * n + m, shape))

    agrees(kernel, x := normal(3, 7), wanted=x)


def test_loops_nest_as_deep_as_documented():
    @tx.kernel("n -> n")
    def kernel(x, out, *, depth):
        def descend(region, left):
            if not left:
                out[region] = x[region]
            else:
                for inner in region.walk(n=2):
                    descend(inner, left - 1)

        for block in tx.parallel(n=2):
            descend(block, depth - 1)

    agrees(kernel, x := normal(5), depth=32, wanted=x)
    with pytest.raises(tx.Error, match="32 deep"):
        kernel.trace(x, depth=33)


def test_one_block_of_a_huge_output_is_replayed_and_explored():
    a = np.ones((400_000, 2), "f4")
    replay = tx.kernels.matmul.trace(a, a.T).replay(m=3, n=5)
    assert (replay.tiles["acc"] == 2).all()
    with pytest.raises(tx.Error, match="Read the block's own from `tiles`"):
        _ = replay.outputs


@pytest.mark.parametrize(
    ("old", "less"),
    [
        (np.float32([9]), np.uint8([2])),
        (np.int32([9]), np.int8([-128])),
        (np.int32([9]), np.array([True])),
        (np.uint32([9]), np.float32([2])),
        (np.uint32([2**32 - 1]), 0xC2B2AE36),
        (np.float32([0]), 2**40),
    ],
)
def test_a_subtraction_in_place_is_in_the_buffers_type(old, less):
    @tx.kernel("n? -> n!")
    def kernel(x, out):
        out -= less if x is None else x

    wanted = old.astype("f8") - less
    agrees(kernel, None if isinstance(less, int) else less, old, wanted=wanted)


def test_a_min_plus_product_is_replayed_in_little_memory():
    @tx.kernel("m k, k n -> m n")
    def kernel(a, b, c):
        c[...] = tx.dot(a, b, over="k", semiring="min,+")

    a = normal(1024, 128)  # all its sums are 512 MiB
    traced = kernel.trace(a, a.T)
    tracemalloc.start()
    try:
        got, (_, peak) = traced.replay().outputs["c"], tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**26
    np.testing.assert_array_equal(got[7], (a[7] + a).min(1))


@pytest.mark.parametrize("transform", ["grad", "jvp", "hessian", "vmap of grad", "grad of vmap"])
def test_derivatives_through_tokens_are_those_of_plain_slices(transform, monkeypatch):
    def derived(cells):
        monkeypatch.setattr(loops, "TOKEN_CELLS", cells)

        @tx.kernel("q, k -> q")
        def kernel(x, y, out):
            for block in tx.parallel(q=2):
                out[block] = x.within("q", 1)[block] ** 3
            for block in tx.parallel(q=2):
                for step in block.walk(k=2):
                    with tx.when(step.index("k") >= block.index("q") - 1):
                        out[block] += (x[block] * y[step] ** 2).sum("k")

        def loss(x, y):
            return (kernel(x, y) ** 2).sum()

        x, y, grad = normal(5), normal(7), jax.grad(loss, (0, 1))
        return {
            "grad": lambda: grad(x, y),
            "jvp": lambda: jax.jvp(kernel, (x, y), (x + 1, y + 1)),
            "hessian": lambda: jax.hessian(loss, (0, 1))(x, y),
            "vmap of grad": lambda: jax.vmap(grad, (0, None))(normal(3, 5), y),
            "grad of vmap": lambda: jax.grad(
                lambda x, y: jax.vmap(loss, (0, None))(x, y).sum(), (0, 1)
            )(normal(3, 5), y),
        }[transform]()

    for ours, theirs in zip(*(jax.tree.leaves(derived(n)) for n in (1, 2**30)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
