"""Dropout. The mask follows from the seed, so it is never stored, and no tiling changes it."""

import jax
import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.errors import Error, brief
from tilexplore.kernels.types import floating, wide_float, widened
from tilexplore.language import randomness
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, parallel


def _reference(x: jax.Array, seed: jax.Array, rate: float) -> jax.Array:
    coordinates = jnp.indices(x.shape, sparse=True)
    draws = randomness.uniform(jnp.asarray(seed), coordinates, lambda f, *cells: f(*cells))
    return jnp.where(draws >= rate, jnp.asarray(x, wide_float(x)) / (1 - rate), 0)


@kernel("m n, -> m n", reference=_reference, dtype=floating)
def dropout(
    x: Tile, seed: Tile, out: Tile, *, rate: float = 0.5, bm: int = 8, bn: int = 256
) -> None:
    """Each cell becomes 0 with probability `rate`, and the rest grow to keep the mean.

    `seed` is data, so another one compiles nothing.

    >>> sorted(set(dropout(jnp.ones((4, 8)), 7, rate=0.75).ravel().tolist()))
    [0.0, 4.0]
    """
    if not isinstance(rate, int | float | jnp.floating) or not 0 <= rate < 1:
        raise Error(f"rate is a probability, from 0 up to but not 1, and is {brief(rate)}.")
    for block in parallel(m=bm, n=bn):
        is_kept = block.random("m n", seed) >= rate
        out[block] = apply(jnp.where, is_kept, widened(x[block]) / (1 - rate), 0)
