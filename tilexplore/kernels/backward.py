"""The backward kernels of matmul and attention. Triton runs them; XLA derives its own."""

from typing import Any

import jax
import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.kernels.attention.flash import INPUTS, OUT, ROWS, attention, exact, products
from tilexplore.kernels.attention.masking import Masking
from tilexplore.kernels.matmul import matmul, wide
from tilexplore.language.softmax_state import SoftmaxState, like
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel, when


def _summed_to(gradient: jax.Array, operand: jax.Array) -> jax.Array:
    """An operand that was broadcast gets the gradients of all its copies."""
    shape = (1,) * (gradient.ndim - operand.ndim) + operand.shape
    copies = tuple(n for n, extent in enumerate(shape) if extent != gradient.shape[n])
    return gradient.sum(copies).reshape(operand.shape)


@kernel("... m n, ... m k, ... k n -> ... m k, ... k n")
def matmul_backward(
    dc: Tile,
    a: Tile,
    b: Tile,
    da: Tile,
    db: Tile,
    *,
    bm: int,
    bn: int,
    bk: int,
    depth: int,
    group: int,
) -> None:
    """Two more products, each tiled as the first: da = dc bᵀ, and db = aᵀ dc."""
    for block in parallel(m=bm, k=bn).grouped(m=group):
        acc = block.zeros("m k", wide(dc, b))
        for step in block.walk(n=bk):
            acc += dot(dc[step].stage(depth=depth), b[step].stage(depth=depth), over="n")
        da[block] = acc
    for block in parallel(k=bm, n=bn).grouped(k=group):
        acc = block.zeros("k n", wide(dc, a))
        for step in block.walk(m=bk):
            acc += dot(a[step].stage(depth=depth), dc[step].stage(depth=depth), over="m")
        db[block] = acc


@matmul.backward
def _matmul(dc: jax.Array, c: jax.Array, a: jax.Array, b: jax.Array, **tiling: int) -> object:
    if jnp.iscomplexobj(dc):
        return NotImplemented
    return tuple(map(_summed_to, matmul_backward(dc, a, b, **tiling), (a, b)))


@kernel(
    f"{OUT}, {OUT}, {ROWS}?, {INPUTS}, ...?, ...? -> "
    f"... q (h g) d, ... k h d, ... k h e, {ROWS}, {ROWS}",
    dtype=lambda d_out, *_: (*[d_out] * 3, *[exact(d_out)] * 2),
)
def attention_backward(
    d_out: Tile,
    out: Tile,
    d_lse: Tile | None,
    query: Tile,
    key: Tile,
    value: Tile,
    mask: Tile | None,
    query_seq_lengths: Tile | None,
    key_value_seq_lengths: Tile | None,
    d_query: Tile,
    d_key: Tile,
    d_value: Tile,
    _lse: Tile,
    _mean: Tile,
    *,
    causal: bool | str = False,
    scale: float | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    held: int = 128,
    streamed: int = 32,
    depth: int = 1,
) -> None:
    """The weights are made again, tile by tile, so that none is ever stored.

    A score's gradient is its weight, times how far that weight's gradient is above the row's
    weighted `_mean`. A block keeps `held` rows and walks over the others, `streamed` at a time:
    first it keeps queries, and then keys. So no two blocks add to one cell.
    """
    lengths, wide = (query_seq_lengths, key_value_seq_lengths), _lse.dtype
    rule = Masking(mask, causal, scale, None, local_window_size, lengths)
    for block in parallel("h g", q=held):
        queries = rule.real(query[block], block, "q").stage()
        d_rows = rule.real(d_out[block], block, "q").stage()
        state = SoftmaxState.start(block, "q", "", wide)
        for step in block.walk(k=streamed):
            with when(rule.reaches(step), shortcut=True), when(rule.is_real(step), shortcut=True):
                keys = rule.real(key[step], step, "k").stage(depth=depth)
                scores = rule.scores(products(queries, keys), step)
                top = state.row_max(scores, over="k")
                state.rescale(top)
                state.row_sum(state.exp_diff(scores, top), over="k")
        lse, mean = state.lse(), (d_rows.astype(wide) * out[block]).sum("e")
        mean = mean if d_lse is None else apply(jnp.where, state.total > 0, mean - d_lse[block], 0)
        acc = block.zeros("q d", wide)
        for step in block.walk(k=streamed):
            with when(rule.reaches(step), shortcut=True), when(rule.is_real(step), shortcut=True):
                keys = rule.real(key[step], step, "k").stage(depth=depth)
                values = rule.real(value[step], step, "k").stage(depth=depth)
                weights = state.exp_diff(rule.scores(products(queries, keys), step), lse)
                d_scores = weights * (dot(d_rows, values, over="e") - mean)
                acc += dot(like(d_scores, keys), keys, over="k")
        d_query[block], _lse[block], _mean[block] = acc * rule.scale, lse, mean
    for block in parallel("h", k=held):
        keys = rule.real(key[block], block, "k").stage()
        values = rule.real(value[block], block, "k").stage()
        d_keys, d_values = block.zeros("k d", wide), block.zeros("k e", wide)
        for step in block.walk("g", q=streamed):
            with when(rule.reaches(step), shortcut=True), when(rule.is_real(step), shortcut=True):
                queries = rule.real(query[step], step, "q").stage(depth=depth)
                d_rows = rule.real(d_out[step], step, "q").stage(depth=depth)
                scores = rule.scores(dot(keys, queries, over="d", dtype=wide), step)
                weights = SoftmaxState.exp_diff(scores, _lse[step])
                d_values += dot(like(weights, d_rows), d_rows, over="q")
                d_scores = weights * (dot(values, d_rows, over="e") - _mean[step])
                d_keys += dot(like(d_scores, queries), queries, over="q")
        d_key[block], d_value[block] = d_keys * rule.scale, d_values


@attention.backward
def _attention(
    gradient: jax.Array | tuple[jax.Array, jax.Array],
    output: jax.Array | tuple[jax.Array, jax.Array],
    *inputs: jax.Array,
    bq: int,
    bk: int,
    **options: Any,
) -> object:
    """A bias would need a gradient as large as the scores, so that is left to XLA."""
    query, key, value, mask, bias, *lengths = inputs
    if bias is not None:
        return NotImplemented
    d_out, d_lse = gradient if isinstance(gradient, tuple) else (gradient, None)
    out = output[0] if isinstance(output, tuple) else output
    operands = d_out, out, d_lse, query, key, value, mask, *lengths
    found = attention_backward(*operands, held=min(bq, 128), streamed=min(bk, 32), **options)
    return tuple(map(_summed_to, found, (query, key, value)))
