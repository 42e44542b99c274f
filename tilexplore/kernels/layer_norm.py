"""Layer normalization. A block holds whole rows, so that each cell is read once."""

import jax
import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.kernels.types import floating, widened
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, parallel, size


def _layer_norm(
    x: jax.Array, weight: jax.Array | None, bias: jax.Array | None, epsilon: float
) -> jax.Array:
    wide = x.astype(jnp.promote_types(x.dtype, "float32"))
    normal = jax.nn.standardize(wide, variance=wide.var(-1, keepdims=True), epsilon=epsilon)
    return normal * (1 if weight is None else weight) + (0 if bias is None else bias)


@kernel("... m n, n?, n? -> ... m n", reference=_layer_norm, dtype=floating)
def layer_norm(
    x: Tile,
    weight: Tile | None,
    bias: Tile | None,
    out: Tile,
    *,
    epsilon: float = 1e-5,
    bm: int = 4,
) -> None:
    """Each row gets mean 0 and variance 1, and then a `weight` and a `bias` per column."""
    for block in parallel(m=bm):
        rows = widened(x[block])
        centred = rows - rows.sum("n") / size("n")
        variance = (centred * centred).sum("n") / size("n")
        normal = centred * apply(jax.lax.rsqrt, variance + epsilon)
        if weight is not None:
            normal = normal * weight
        out[block] = normal if bias is None else normal + bias
