"""Two earlier ways to compute attention, to compare traffic with."""

import jax.numpy as jnp

from tilexplore import online
from tilexplore.api.decorator import kernel
from tilexplore.kernels.attention import reference
from tilexplore.kernels.attention.flash import INPUTS, OUT, ROWS, exact, products, result_type
from tilexplore.kernels.attention.masking import Masking
from tilexplore.language.softmax_state import SoftmaxState
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel, when


@kernel(
    f"{INPUTS} -> {OUT}, ... (h g) q k, ... (h g) q k",
    reference=reference.attention,
    dtype=lambda query, *rest: (result_type(query, *rest), exact(query), result_type(query, *rest)),
)
def attention_naive(
    query: Tile,
    key: Tile,
    value: Tile,
    mask: Tile | None,
    out: Tile,
    _scores: Tile,
    _weights: Tile,
    *,
    causal: bool | str = False,
    scale: float | None = None,
    bq: int = 128,
    bk: int = 128,
) -> None:
    """Three passes, with the whole matrices of scores and weights in global memory."""
    rule = Masking(mask, causal, scale)
    for block in parallel("h g", q=bq, k=bk):
        raw = products(query[block].stage(), key[block].stage())
        _scores[block] = rule.scores(raw, block)
    for block in parallel("h g", q=1):
        row = _scores[block].load()
        weights = SoftmaxState.exp_diff(row, apply(online.larger, -jnp.inf, row.max("k")))
        _weights[block] = apply(online.ratio, weights, weights.sum("k"))
    for block in parallel("h g", q=bq):
        acc = block.zeros("q e", exact(query.dtype))
        for step in block.walk(k=bk):
            acc += dot(_weights[step].stage(), value[step].stage(), over="k")
        out[block] = acc


@kernel(
    f"{INPUTS} -> {OUT}, {ROWS}, {ROWS}",
    reference=reference.attention,
    dtype=lambda query, *rest: exact(result_type(query, *rest)),
)
def attention_keys_outer(
    query: Tile,
    key: Tile,
    value: Tile,
    mask: Tile | None,
    out: Tile,
    _top: Tile,
    _total: Tile,
    *,
    causal: bool | str = False,
    scale: float | None = None,
    bq: int = 64,
    bk: int = 128,
) -> None:
    """The first FlashAttention paper's order: for each key tile, revisit every row's result.

    That result is the running state, so it is kept, and returned, in f32.
    """
    rule = Masking(mask, causal, scale)
    for head in parallel("h g"):
        for columns in head.walk(k=bk):
            keys, values = key[columns].stage(), value[columns].stage()
            for step in columns.walk(q=bq):
                with when((columns.index("k") == 0) | rule.reaches(step), shortcut=True):
                    state = SoftmaxState.start(step, "q", "e", _top.dtype)
                    state.total[...] = _total[step]
                    state.top[...] = apply(online.masked, _top[step], state.total > 0)
                    state.acc[...] = out[step] * state.total
                    raw = products(query[step].stage(), keys)
                    state.update(rule.scores(raw, step), values, over="k")
                    out[step], _top[step], _total[step] = state.finish(), state.top, state.total
