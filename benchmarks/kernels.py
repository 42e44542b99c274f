"""The kernel language: running, compiling and counting."""

import itertools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas

import tilexplore as tx
from benchmarks.measure import Result, medians, once

SIDE, TILE = 2048, 128


def _pallas_matmul(a: jax.Array, b: jax.Array) -> object:
    def step(a: jax.Ref, b: jax.Ref, c: jax.Ref) -> None:
        @pallas.when(pallas.program_id(2) == 0)
        def _() -> None:
            c[...] = jnp.zeros_like(c)

        c[...] += a[...] @ b[...]

    def tile(index: Callable[..., object]) -> pallas.BlockSpec:
        return pallas.BlockSpec((TILE, TILE), index)

    return pallas.pallas_call(
        step,
        jax.ShapeDtypeStruct((SIDE, SIDE), a.dtype),
        grid=(SIDE // TILE,) * 3,
        in_specs=[tile(lambda m, n, k: (m, k)), tile(lambda m, n, k: (k, n))],
        out_specs=tile(lambda m, n, k: (m, n)),
        interpret=True,
    )(a, b)


def matmul() -> Iterator[Result]:
    a, b = jnp.asarray(np.random.default_rng(0).normal(size=(2, SIDE, SIDE)), "float32")
    interpreted = jax.jit(_pallas_matmul).lower(a, b).compile()
    assert tx.kernels.matmul.check(a, b)
    ours, theirs = medians(
        lambda: tx.kernels.matmul(a, b).block_until_ready(),
        lambda: jnp.matmul(a, b).block_until_ready(),
        rounds=15,
    )
    yield Result("matmul, 2048³ f32", ours, theirs, "jnp.matmul", 1.4)
    slow = once(lambda: interpreted(a, b).block_until_ready())
    yield Result("matmul, 2048³ f32", ours, slow, "Pallas interpreter", 50, True)


def compiling() -> Iterator[Result]:
    def afresh(side: int) -> None:
        jax.clear_caches()
        tx.kernels.matmul._plans.clear()
        shape = jax.ShapeDtypeStruct((side, side), "float32")
        jax.jit(tx.kernels.matmul).lower(shape, shape).compile()

    many, few = medians(lambda: afresh(64 * TILE), lambda: afresh(2 * TILE), rounds=5)
    yield Result("Trace and compile, 262,144 tiles", many, 1500, "the limit", 1)
    yield Result("Trace and compile, 262,144 tiles", many, few, "8 tiles", 2)


def cost() -> Iterator[Result]:
    sizes = itertools.count(8191, -2)
    (time,) = medians(lambda: tx.kernels.matmul.trace((next(sizes), 8190), (8190, 8189)).cost())
    yield Result("Trace and `cost()`, ragged 8192³", time, 10, "the limit", 1)
