"""A grouped matrix product, as in a mixture of experts: each run of rows has its own matrix."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from tilexplore.api.decorator import kernel
from tilexplore.kernels.matmul import wide
from tilexplore.kernels.types import FAR, clipped
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel, when


def _reference(a: jax.Array, b: jax.Array, group_sizes: ArrayLike) -> jax.Array:
    out, start = jnp.zeros((len(a), b.shape[2]), jnp.result_type(a, b)), 0
    for matrix, count in zip(b, jnp.asarray(group_sizes).tolist(), strict=True):
        rows = slice(start, start := start + max(count, 0))
        out = out.at[rows].set(jnp.matmul(a[rows], matrix))
    return out


@kernel("m k, g k n, g -> m n", reference=_reference, dtype=lambda a, b, _: jnp.result_type(a, b))
def grouped_matmul(
    a: Tile, b: Tile, group_sizes: Tile, c: Tile, *, bm: int = 32, bn: int = 128, bk: int = 64
) -> None:
    """As `jax.lax.ragged_dot`: the first `group_sizes[0]` rows of `a` meet `b[0]`, and so on.

    A block multiplies its rows by the matrix of each group that has any of them, and skips the
    other groups. Rows past the last group give zeros.

    >>> grouped_matmul([[1], [2], [3], [4]], [[[10]], [[20]], [[30]]], [2, 0, 1]).ravel().tolist()
    [10, 20, 90, 0]
    """
    counts = clipped(group_sizes, "Group sizes", least=0)
    stops = counts.scan("g", lambda stop, count: jnp.minimum(stop + count, FAR))
    for block in parallel(m=bm, n=bn):
        # A row belongs to the first group that stops after it.
        owner = (stops <= block.coords("m")).astype("i32").sum("g")
        first, last = owner.min("m"), owner.max("m")
        result = block.zeros("m n", wide(a, b))
        for group in block.walk("g"):
            g = group.index("g")
            with when((g >= first) & (g <= last)), when(group_sizes[group] > 0):
                acc = group.zeros("m n", wide(a, b))
                for step in group.walk(k=bk):
                    acc += dot(a[step].stage(), b[step].stage(), over="k")
                result[...] = apply(jnp.where, owner == g, acc, result)
        c[block] = result
