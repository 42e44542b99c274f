"""Cross-entropy from logits. A block streams its rows, so no probability is ever stored."""

import jax
import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.kernels.types import clipped, wide_float, widened
from tilexplore.language.softmax_state import SoftmaxState
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, parallel


def _reference(logits: jax.Array, labels: jax.Array) -> jax.Array:
    losses = -jax.nn.log_softmax(jnp.asarray(logits, wide_float(logits)))
    is_label = jnp.asarray(labels)[..., None] == jnp.arange(logits.shape[-1])
    return jnp.where(is_label, losses, 0).sum(-1)


@kernel("... m n, ... m -> ... m", reference=_reference, dtype=wide_float)
def cross_entropy(logits: Tile, labels: Tile, loss: Tile, *, bm: int = 4, bn: int = 1024) -> None:
    """For each row, minus the log of its label's probability. A negative label has no loss.

    >>> [round(x, 3) for x in cross_entropy([[0.0, 0.0], [1.0, 5.0]], [1, -100]).tolist()]
    [0.693, 0.0]
    """
    for block in parallel(m=bm):
        state = SoftmaxState.start(block, "m", "", loss.dtype)
        for step in block.walk(n=bn):
            scores = widened(logits[step])
            top = state.row_max(scores, over="n")
            state.rescale(top)
            state.row_sum(state.exp_diff(scores, top), over="n")
        label = clipped(labels[block], "Labels")
        chosen = logits[block].take("n", apply(jnp.maximum, label, 0))
        loss[block] = apply(jnp.where, label < 0, 0, state.lse() - chosen)
