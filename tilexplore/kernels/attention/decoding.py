"""Attention for decoding: few queries, and a long cache of keys and values."""

import jax.numpy as jnp

from tilexplore.api.decorator import kernel
from tilexplore.errors import Error, integer
from tilexplore.kernels.attention import reference
from tilexplore.kernels.attention.flash import INPUTS, OUT, exact, products, result_type
from tilexplore.kernels.attention.masking import Band, Masking, length_of, scale_of
from tilexplore.language.softmax_state import SoftmaxState
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, parallel, size, when

_PARTIAL = "... splits h g q"


@kernel(
    f"{INPUTS}, ...? -> {OUT}, {_PARTIAL}, {_PARTIAL}, {_PARTIAL} e",
    reference=reference.attention,
    dtype=lambda query, *rest: (result_type(query, *rest), *[exact(query)] * 3),
)
def attention_split_kv(
    query: Tile,
    key: Tile,
    value: Tile,
    mask: Tile | None,
    key_value_seq_lengths: Tile | None,
    out: Tile,
    _top: Tile,
    _total: Tile,
    _acc: Tile,
    *,
    causal: bool | str = False,
    scale: float | None = None,
    splits: int = 4,
    bq: int = 4,
    bk: int = 128,
) -> None:
    """Blocks share out the keys, and a second pass merges their states."""
    rule = Masking(mask, causal, scale, lengths=(None, key_value_seq_lengths))
    partial = SoftmaxState(_top, _total, _acc)
    tiles_each = max(
        -(-size("k") // integer(bk, "bk", least=1) // integer(splits, "splits", least=1)), 1
    )
    for block in parallel("h splits", q=bq):
        queries = query[block].stage()
        state = SoftmaxState.start(block, "g q", "e", _acc.dtype)
        for step in block.walk(k=bk):
            # This test is an interval of the steps, so it becomes the bounds of the walk.
            is_mine = step.index("k") // tiles_each == block.index("splits")
            with (
                when(is_mine),
                when(rule.reaches(step), shortcut=True),
                when(rule.is_real(step), shortcut=True),
            ):
                keys = rule.real(key[step], step, "k").stage()
                values = rule.real(value[step], step, "k").stage()
                state.update(rule.scores(products(queries, keys), step), values, over="k")
        partial[block] = state
    for block in parallel("h", q=bq):
        state = SoftmaxState.start(block, "g q", "e", _acc.dtype)
        for split in block.walk("splits"):
            state[...] = state.merge(SoftmaxState(_top[split].load(), _total[split], _acc[split]))
        out[block] = state.finish()


@kernel(
    f"... q (h g) d, page slot h d, page slot h e, ... entry, ...? -> {OUT}",
    reference=reference.paged,
    dtype=result_type,
)
def attention_paged(
    query: Tile,
    key_pages: Tile,
    value_pages: Tile,
    table: Tile,
    key_value_seq_lengths: Tile | None,
    out: Tile,
    *,
    causal: bool | str = False,
    scale: float | None = None,
    bq: int = 4,
    pages: int = 4,
) -> None:
    """A sequence's keys are in the pages that its row of `table` lists. A step takes `pages`."""
    if table.dtype.kind not in "iu":
        raise Error(f"A table lists page numbers, but this one is {table.dtype}. Use .astype(int).")
    room = size("entry") * size("slot")
    length = length_of(key_value_seq_lengths, lambda: room)
    band = Band.of(causal, None, lambda: (size("q"), room), (None, length))
    for block in parallel("h", q=bq):
        queries = query[block].stage()
        state = SoftmaxState.start(block, "g q", "e", exact(query.dtype))
        for step in block.walk(entry=pages):
            with when(length is None or step.start("entry") * size("slot") < length, shortcut=True):
                first = step.coords("entry") * size("slot")
                position, end = first + step.coords("slot"), room if length is None else length
                # Entries and slots past the length may hold anything.
                listed = apply(jnp.where, first < end, table[step], 0)
                keys = apply(jnp.where, position < end, key_pages[step].take("page", listed), 0)
                values = apply(jnp.where, position < end, value_pages[step].take("page", listed), 0)
                raw = products(queries, keys.stage())
                visible = band.allows(step.coords("q"), position)
                scores = state.scale_and_mask(raw, scale_of(scale, lambda: size("d")), visible)
                state.update(scores, values.stage(), over="entry slot")
        out[block] = state.finish()
