"""Attention as warps run it: on 16×16 fragments, with row reductions through shuffles."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp

from tilexplore import online
from tilexplore.api.decorator import kernel
from tilexplore.errors import Error, brief
from tilexplore.gpu.bounce import Whitebox
from tilexplore.kernels.attention import reference
from tilexplore.kernels.attention.flash import INPUTS, OUT, exact, products, result_type
from tilexplore.kernels.attention.masking import Masking
from tilexplore.language.regions import Region
from tilexplore.language.softmax_state import SoftmaxState, like
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel, when

SIDE = 16


@dataclass(frozen=True)
class Route:
    """How a fragment gets to lanes that know their cells. With no whitebox, it is there already."""

    whitebox: Whitebox | None

    @classmethod
    def of(cls, route: str, layout: str) -> "Route":
        if route not in ("mma", "bounce"):
            raise Error(f'route must be "mma" or "bounce", not {brief(route)}.')
        whitebox = Whitebox.of((SIDE, SIDE), layout)
        return cls(whitebox if route == "bounce" else None)

    def to_lanes(self, tile: Tile) -> Tile:
        return tile.stage(vector=1).load(lanes=self.whitebox.map) if self.whitebox else tile.load()

    def to_cmma(self, tile: Tile) -> Tile:
        return tile.stage(vector=1, lanes=self.whitebox.map) if self.whitebox else tile

    def across(
        self, combine: Callable[..., object], cells: Tile, tile: Region, identity: float
    ) -> Tile:
        """Fold each row into its first cell: within each lane, and then from lane to lane."""
        # In an m16n8 accumulator a lane has columns 2t, 2t + 1, and those plus 8.
        distances = [1, 8, 4, 2]
        if box := self.whitebox:
            local = [1 << n for n in range(box.width.bit_length() - 1)]
            distances = [*local, *(box.width * lanes for lanes in box.distances)]
        for distance in distances:
            cells = apply(
                combine, cells, cells.take("k", tile.coords("k") + distance, fill=identity)
            )
        return cells.take("k", tile.start("k"), fill=identity)


@kernel(f"{INPUTS} -> {OUT}", reference=reference.attention, dtype=result_type)
def attention_warps(
    query: Tile,
    key: Tile,
    value: Tile,
    mask: Tile | None,
    out: Tile,
    *,
    causal: bool | str = False,
    scale: float | None = None,
    route: str = "mma",
    layout: str = "contiguous",
    bq: int = 64,
    bk: int = 64,
) -> None:
    """By the known "mma" layout, or by a "bounce" through shared memory into lanes of `layout`."""
    rule, via = Masking(mask, causal, scale), Route.of(route, layout)
    for block in parallel("h g", q=bq):
        queries = query[block].stage()
        whole = SoftmaxState.start(block, "q", "e", exact(query.dtype))
        for step in block.walk(k=bk):
            with when(rule.reaches(step), shortcut=True):
                keys, values = key[step].stage(), value[step].stage()
                for warp in step.parallel(q=SIDE):
                    for tile in warp.walk(k=SIDE):
                        state = whole[tile]
                        raw = products(queries[tile], keys[tile])
                        scores = rule.scores(via.to_lanes(raw), tile)
                        largest = via.across(online.larger, scores, tile, -jnp.inf)
                        top = apply(online.larger, state.top, largest)
                        weights = state.exp_diff(scores, top)
                        factor = state.exp_diff(state.top, top)
                        added = via.across(jnp.add, weights, tile, 0)
                        state.top[...], state.total[...] = top, state.total * factor + added
                        for part in tile.walk(e=SIDE):
                            whole.acc[part] = via.to_cmma(via.to_lanes(whole.acc[part]) * factor)
                        whole.acc[tile] += dot(
                            via.to_cmma(like(weights, values)), values[tile], over="k"
                        )
        out[block] = whole.finish()
