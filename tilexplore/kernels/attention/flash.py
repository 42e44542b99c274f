"""Flash attention: each block keeps a tile of queries, and streams the keys past it."""

import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.errors import Error
from tilexplore.kernels.attention import reference
from tilexplore.kernels.attention.masking import Masking
from tilexplore.kernels.types import DType, floating
from tilexplore.language.softmax_state import SoftmaxState, like
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import dot, parallel, when

# Each of the h key heads serves g query heads.
INPUTS = "... q (h g) d, ... k h d, ... k h e, ... (h g) q k?"
OUT, ROWS = "... q (h g) e", "... q (h g)"


def exact(dtype: DType) -> DType:
    """The type that scores and sums are kept in."""
    return dtype if dtype == jnp.float64 else jnp.dtype("float32")


def result_type(query: DType, *others: DType) -> DType:
    if any(jnp.issubdtype(dtype, jnp.complexfloating) for dtype in (query, *others)):
        raise Error("Attention takes real numbers, but an operand is complex. Take its real part.")
    return floating(query)


def products(queries: Tile, keys: Tile) -> Tile:
    return dot(queries, keys, over="d", dtype=exact(queries.dtype))


@kernel(
    f"{INPUTS}, ... (h g) q k?, ...?, ...? -> {OUT}, {ROWS}?",
    reference=reference.attention,
    dtype=lambda query, *rest: (result_type(query, *rest), exact(query)),
)
def attention(
    query: Tile,
    key: Tile,
    value: Tile,
    mask: Tile | None,
    bias: Tile | None,
    query_seq_lengths: Tile | None,
    key_value_seq_lengths: Tile | None,
    out: Tile,
    lse: Tile | None,
    *,
    causal: bool | str = False,
    scale: float | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    bq: int = 128,
    bk: int = 128,
    depth: int = 1,
) -> None:
    """On [batch, length, heads, dim], as `jax.nn.dot_product_attention`. True in `mask` attends."""
    lengths = query_seq_lengths, key_value_seq_lengths
    rule = Masking(mask, causal, scale, bias, local_window_size, lengths, prescale=query.dtype)
    for block in parallel("h g", q=bq):
        queries = rule.queries(query[block], block).stage()
        state = SoftmaxState.start(block, "q", "e", exact(query.dtype))
        for step in block.walk(k=bk):
            with when(rule.reaches(step), shortcut=True), when(rule.is_real(step), shortcut=True):
                keys = rule.real(key[step], step, "k").stage(depth=depth)
                values = rule.real(value[step], step, "k").stage(depth=depth)
                scores = rule.scores(products(queries, keys), step)
                top = state.row_max(scores, over="k")
                weights = state.exp_diff(scores, top)
                state.rescale(top)
                state.row_sum(weights, over="k")
                state.acc += dot(like(weights, values), values, over="k")
        out[block] = state.finish()
        if lse is not None:
            lse[block] = state.lse()
