"""Kernels whose work depends on data, in f32."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians, normal, ready


def grouped() -> Iterator[Result]:
    rows, groups, side = 4096, 64, 512
    random = np.random.default_rng(0)
    sizes = jnp.asarray(random.multinomial(rows, random.dirichlet(np.ones(groups))), "int32")
    operands = normal(rows, side), normal(groups, side, side), sizes
    ours = partial(tx.kernels.grouped_matmul, *operands)
    theirs = partial(jax.jit(jax.lax.ragged_dot), *operands)
    np.testing.assert_allclose(ours(), theirs(), atol=1e-3)
    name = "Grouped matmul, 64 uneven groups"
    flops = tx.kernels.grouped_matmul.trace(*operands).cost().flops, 2 * rows * side**2
    yield Result(f"{name}: FLOPs", flops[0] / 1e9, flops[1] / 1e9, "useful", 1.5, unit="GFLOP")
    yield Result(name, *medians(ready(ours), ready(theirs), rounds=3), "ragged_dot", 1)


def lengths() -> Iterator[Result]:
    keys, real = 4096, 512
    query, key, value = normal(1, 1024, 8, 64), *normal(2, 1, keys, 8, 64)
    short, full = (
        partial(tx.kernels.attention, query, key, value, key_value_seq_lengths=jnp.array([length]))
        for length in (real, keys)
    )
    wanted = jax.nn.dot_product_attention(query, key[:, :real], value[:, :real])
    np.testing.assert_allclose(short(), wanted, atol=1e-4)
    times = medians(ready(short), ready(full))
    yield Result("Attention, 512 real keys of 4,096", *times, "all real", 4, True)


def embedding() -> Iterator[Result]:
    tokens, width, vocabulary = 8192, 1024, 32000
    rows = normal(tokens, width)
    ids = jnp.asarray(np.random.default_rng(0).integers(vocabulary, size=tokens), "int32")

    @jax.jit
    def scatter(rows: jax.Array, ids: jax.Array) -> jax.Array:
        return jnp.zeros((vocabulary, width)).at[ids].add(rows)

    ours = partial(tx.kernels.embedding_gradient, rows, ids, vocabulary=vocabulary)
    theirs = partial(scatter, rows, ids)
    np.testing.assert_allclose(ours(), theirs(), atol=1e-5)
    times = medians(ready(ours), ready(theirs))
    yield Result("Embedding gradient, 8,192 rows into 32,000", *times, "`.at[].add`", 2)
