"""Block-sparse attention: each tile of queries has a list of the key tiles that it attends to."""

import numpy as np
from numpy.typing import ArrayLike

from tilexplore.api.decorator import kernel
from tilexplore.errors import Error, flag
from tilexplore.kernels.attention import reference
from tilexplore.kernels.types import clipped, floating, wide_float
from tilexplore.language.softmax_state import SoftmaxState
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import dot, parallel, size, when


def _reference(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    indices: ArrayLike,
    causal: bool,
    bq: int,
    bk: int,
) -> reference.Floats | tuple[reference.Floats, reference.Floats]:
    rows, columns = np.arange(np.shape(query)[-3]) // bq, np.arange(np.shape(key)[-3]) // bk
    listed = (np.asarray(indices)[..., None] == columns).sum(-2)[..., None, rows, :]
    with np.errstate(divide="ignore"):
        return reference.attention(query, key, value, bias=np.log(listed), causal=causal)


@kernel(
    "... q h d, ... k h d, ... k h e, ... row entry -> ... q h e",
    reference=_reference,
    dtype=floating,
)
def attention_block_sparse(
    query: Tile,
    key: Tile,
    value: Tile,
    indices: Tile,
    out: Tile,
    *,
    causal: bool = False,
    bq: int = 64,
    bk: int = 64,
) -> None:
    """Row i of `indices` lists the key tiles of query tile i, in any order. Pad a row with -1.

    >>> keys, values = np.zeros((3, 1, 1)), np.array([2.0, 4.0, 8.0]).reshape(3, 1, 1)
    >>> indices = [[2, 0], [1, -1], [-1, -1]]
    >>> attention_block_sparse(keys, keys, values, indices, bq=1, bk=1).ravel().tolist()
    [5.0, 4.0, 0.0]
    """
    causal, scale = flag(causal, "causal"), max(size("d"), 1) ** -0.5
    for block in parallel("h", q=bq):
        if size("row") != (rows := -(-size("q") // bq)):
            raise Error(
                f"indices has {size('row')} rows, but {size('q')} queries make {rows} tiles of "
                f"{bq}. Give it a row for each tile, or pass the bq that it was made for."
            )
        queries = query[block].stage()
        state = SoftmaxState.start(block, "q", "e", wide_float(query.dtype))
        for step in block.walk("entry", k=bk):
            # Only the first tile of k is used: a window moves it to the tile that is listed.
            with when(step.index("k") == 0):
                listed = indices[step].take("row", block.index("q"), fill=0)
                start = clipped(listed, "Indices", -1, size("k") // bk + 1) * bk
                with when((start >= 0) & (start < size("k"))):
                    keys, values = (each.within("k", start)[step].stage() for each in (key, value))
                    position = start + step.coords("k")
                    visible = position < size("k")
                    if causal:
                        visible = visible & (position <= step.coords("q"))
                    scores = state.scale_and_mask(dot(queries, keys, over="d"), scale, visible)
                    state.update(scores, values, over="k")
        out[block] = state.finish()
