"""The gradient of an embedding table: a scatter that adds."""

import jax
import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.kernels.types import wide_float
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import parallel


def _reference(rows: jax.Array, ids: jax.Array, vocabulary: int) -> jax.Array:
    return jnp.zeros((vocabulary, rows.shape[1]), wide_float(rows)).at[ids].add(rows)


@kernel("t d, t -> vocabulary d", reference=_reference, dtype=wide_float)
def embedding_gradient(
    rows: Tile, ids: Tile, table: Tile, *, vocabulary: int, bt: int = 32, bd: int = 256
) -> None:
    """Row t is added to row `ids[t]` of a table of zeros. The sums are kept, and given, in f32.

    >>> embedding_gradient([[1.0], [2.0], [4.0]], [2, 0, 2], vocabulary=3).ravel().tolist()
    [2.0, 0.0, 5.0]
    """
    for block in parallel(t=bt, d=bd):
        table[block].take("vocabulary", ids[block])[...] += rows[block]
