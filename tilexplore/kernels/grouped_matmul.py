"""A grouped matrix product, as in a mixture of experts: each run of rows has its own matrix."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from tilexplore.api.decorator import kernel
from tilexplore.kernels.matmul import wide
from tilexplore.kernels.types import clipped
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel, size, when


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
    for block in parallel(m=bm, n=bn):
        rows, result = block.coords("m"), block.zeros("m n", wide(a, b))
        start = block.zeros("", "i32")
        for group in block.walk("g"):
            count = clipped(group_sizes[group], 0, size("m"), "Group sizes")
            stop = start + apply(jnp.minimum, count, size("m") - start)
            with when((start < stop) & (start < block.stop("m")) & (stop > block.start("m"))):
                acc = group.zeros("m n", wide(a, b))
                for step in group.walk(k=bk):
                    acc += dot(a[step].stage(), b[step].stage(), over="k")
                result[...] = apply(jnp.where, (start <= rows) & (rows < stop), acc, result)
            start[...] = stop
        c[block] = result
