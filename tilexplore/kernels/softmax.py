"""Softmax. A block holds whole rows, so that each cell is read once."""

import jax
import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.kernels.types import floating, widened
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, parallel


@kernel(
    "... m n -> ... m n", reference=lambda x: jax.nn.softmax(x.astype(floating(x))), dtype=floating
)
def softmax(x: Tile, out: Tile, *, bm: int = 4) -> None:
    """Along the last axis. Taking the row's maximum away first keeps exp from overflowing."""
    for block in parallel(m=bm):
        rows = widened(x[block])
        weights = apply(jnp.exp, rows - rows.max("n"))
        out[block] = weights / weights.sum("n")
