"""A transpose through shared memory."""

import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import parallel


@kernel("... m n -> ... n m", reference=lambda x: jnp.swapaxes(x, -1, -2))
def transpose(x: Tile, out: Tile, *, bm: int = 32, bn: int = 32, pad: int = 1) -> None:
    """Rows go into shared memory and columns come out. With `pad=0` the columns conflict."""
    for block in parallel(m=bm, n=bn):
        staged = x[block].stage(pad=pad, lanes="rows")
        out[block] = staged.load(lanes="columns")
