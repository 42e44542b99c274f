"""Flash attention with nothing else in the way. Read this one first."""

import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.errors import flag
from tilexplore.kernels.attention import reference
from tilexplore.kernels.types import floating
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel, size, when


@kernel(
    "... q h d, ... k h d, ... k h e -> ... q h e", reference=reference.attention, dtype=floating
)
def attention_simple(
    query: Tile,
    key: Tile,
    value: Tile,
    out: Tile,
    *,
    causal: bool = False,
    bq: int = 64,
    bk: int = 64,
) -> None:
    """A block keeps a tile of queries, and streams the keys past it. No score is ever stored.

    >>> keys, values = jnp.zeros((2, 1, 1)), jnp.array([2.0, 6.0]).reshape(2, 1, 1)
    >>> attention_simple(keys, keys, values, causal=True).ravel().tolist()
    [2.0, 4.0]
    """
    causal, scale = flag(causal, "causal"), max(size("d"), 1) ** -0.5
    for block in parallel("h", q=bq):
        queries = query[block].stage()
        top, total, acc = block.full("q", -jnp.inf), block.zeros("q"), block.zeros("q e")
        for step in block.walk(k=bk):
            with when(step.start("k") < step.stop("q") if causal else True, shortcut=True):
                scores = dot(queries, key[step].stage(), over="d") * scale
                if causal:
                    is_past = step.coords("k") <= step.coords("q")
                    scores = apply(jnp.where, is_past, scores, -jnp.inf)
                # Weights are relative to the running max, so the sums shrink when it rises.
                new_top = apply(jnp.maximum, top, scores.max("k"))
                weights, shrink = apply(jnp.exp, scores - new_top), apply(jnp.exp, top - new_top)
                added = dot(weights.astype(out.dtype), value[step].stage(), over="k")
                acc[...] = acc * shrink + added
                total[...] = total * shrink + weights.sum("k")
                top[...] = new_top
        out[block] = acc / apply(jnp.where, total == 0, 1, total)
