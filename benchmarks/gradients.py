"""How the time of a gradient grows with the work."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians, normal, ready


@tx.kernel("n -> n")
def square(x: tx.Tile, y: tx.Tile) -> None:
    for block in tx.parallel(n=1024):
        y[block] = x[block] * x[block]


def _gradient(kernel: Callable[..., jax.Array], *operands: jax.Array) -> Callable[[], object]:
    """Of the sum of the result, for every operand."""
    return ready(partial(jax.jit(jax.grad(lambda given: kernel(*given).sum())), operands))


def _windowed(scale: int) -> Callable[[], object]:
    attention = partial(tx.kernels.attention, causal=True, local_window_size=256)
    return _gradient(attention, *normal(3, 1, 2048 * scale, 8, 64))


def _squares(scale: int) -> Callable[[], object]:
    """Ragged at both scales, and too large for the caches at both."""
    return _gradient(square, normal(4_000_001 * scale))


def _grouped(scale: int) -> Callable[[], object]:
    product = partial(tx.kernels.grouped_matmul, group_sizes=np.full(8 * scale, 63))
    return _gradient(product, normal(512 * scale, 512), normal(8 * scale, 512, 512))


def _appending(scale: int) -> Callable[[], object]:
    def cached(new: jax.Array, cache: jax.Array) -> jax.Array:
        keys, values = tx.kernels.kv_cache_append(new, new, 5, cache, cache)
        product: jax.Array = keys * values
        return product

    return _gradient(cached, normal(512 * scale, 8, 64), normal(1024 * scale, 8, 64))


def growth() -> Iterator[Result]:
    """Eight times the work would take 64 times as long if a tile's gradient cost a whole array."""
    for name, small, make in (
        ("windowed attention, 8x: length 16,384", "2,048", _windowed),
        ("grouped matmul, 8x: 64 groups", "8", _grouped),
        ("x·x, 8x: 32,000,008 cells", "4,000,001", _squares),
        ("cache append, 8x: 4,096 tokens", "512", _appending),
    ):
        yield Result(f"Gradient of {name}", *medians(make(8), make(1), rounds=5), small, 16)

    # 4,000,000 makes 3,907 tiles, which is a prime, and the last is ragged. The padded copies of x
    # and of the cotangent are a fixed factor.
    x = normal(4_000_000)
    uneven, even = _gradient(square, x), _gradient(square, normal(4_096_000))
    np.testing.assert_allclose(jax.tree.leaves(uneven())[0], 2 * x)
    yield Result("Gradient of x·x, 4,000,000 cells", *medians(uneven, even), "4,096,000", 4)
