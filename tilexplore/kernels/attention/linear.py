"""Causal linear attention, in chunks: quadratic within a chunk, and a recurrence between them."""

import jax
import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.kernels.types import floating, wide_float
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel


def _reference(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    query, key, value = (jnp.asarray(each, wide_float(query)) for each in (query, key, value))
    scores = jnp.tril(jnp.einsum("...thd,...shd->...hts", query, key))
    return jnp.einsum("...hts,...she->...the", scores, value)


@kernel("... t h d, ... t h d, ... t h e -> ... t h e", reference=_reference, dtype=floating)
def attention_linear(
    query: Tile, key: Tile, value: Tile, out: Tile, *, chunk: int = 64, be: int = 32
) -> None:
    """out[t] is the sum of (query[t] · key[s]) value[s] over s ≤ t, with no softmax and no scale.

    `chunk=1` is a recurrent network, and a chunk of the whole length is masked attention.

    >>> ones, values = jnp.ones((3, 1, 1)), jnp.array([1.0, 2.0, 4.0]).reshape(3, 1, 1)
    >>> attention_linear(ones, ones, values, chunk=2).ravel().tolist()
    [1.0, 3.0, 7.0]
    """
    for block in parallel("h", e=be):
        # The sum of key ⊗ value over all earlier chunks.
        state = block.zeros("d e", wide_float(query.dtype))
        for step in block.walk(t=chunk):
            queries, keys, values = query[step].stage(), key[step].stage(), value[step].stage()
            scores = dot(queries, keys.rename(t="s"), over="d")
            is_past = step.coords("t").rename(t="s") <= step.coords("t")
            weights = apply(jnp.where, is_past, scores, 0).astype(out.dtype)
            earlier = dot(queries, state, over="d")
            out[step] = earlier + dot(weights, values.rename(t="s"), over="s")
            state += dot(keys, values, over="t")
