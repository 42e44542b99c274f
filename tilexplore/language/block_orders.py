"""From what `grouped` and `ordered` are given to the order of a loop's tiles."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error, TooLarge, brief, integer
from tilexplore.ir.expressions import Level
from tilexplore.ir.orders import Grouped, Listed
from tilexplore.language.recorder import current
from tilexplore.maps import tree
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.function import FunctionMap
from tilexplore.notation.read import as_map

# A map, its text, or a function from a block's number to its tile.
GivenOrder: TypeAlias = Map | str | Callable[..., object]


def grouped(levels: Sequence[Level], size: Mapping[str, object]) -> Grouped:
    tiled = {level.axis: n for n, level in enumerate(levels) if not level.single}
    if len(size) != 1 or not size.keys() <= tiled.keys():
        raise Error(
            f"grouped takes one of the axes that this loop cuts into tiles ({' '.join(tiled)}), as "
            f"in grouped({next(iter(tiled), 'm')}=8), but got {brief(dict(size))}."
        )
    ((axis, count),) = size.items()
    count = min(integer(count, f"The tiles in a group of {axis}", least=1), limits.TILE)
    return Grouped(tiled[axis], count, len(levels) - len(tiled))


def listed(levels: Sequence[Level], given: GivenOrder) -> Listed:
    """The map gives a loop index for each level, or the tile's number with the last fastest."""
    counts, recorder = [level.count for level in levels], current()
    if (blocks := math.prod(counts)) > limits.ORDERED_BLOCKS:
        raise TooLarge(
            f"ordered lists each of these {blocks:,} blocks, and the limit is "
            f"{limits.ORDERED_BLOCKS:,}. Use larger tiles, or grouped."
        )
    if recorder.size_uses:
        recorder.size_uses.fixed.update(levels)
    if not blocks:
        return Listed(())
    if callable(given) and not isinstance(given, Map):
        given = FunctionMap(given, (blocks,))
    m = as_map(given)
    grid = f"This loop has {'×'.join(map(str, counts))} tiles"
    if m.size != blocks or len(m.outputs) not in (1, len(levels)):
        raise Error(
            f"{grid}, so its order is a map from {blocks:,} block numbers to a tile's number or "
            f"its {len(levels)} indices. {m} has {m.size:,} cells and {len(m.outputs)} outputs."
        )
    outputs, status = m.apply(tree.split(np.arange(blocks), m.extents))
    *indices, status = np.broadcast_arrays(*outputs, status, np.arange(blocks))[:-1]
    shape = counts if len(indices) == len(counts) else [blocks]
    is_inside = (status == LIVE) & np.all(
        [(at >= 0) & (at < n) for at, n in zip(indices, shape, strict=True)], axis=0
    )
    tiles = np.where(is_inside, np.ravel_multi_index(tuple(indices), shape, mode="clip"), -1)
    if len(missed := np.flatnonzero(np.bincount(tiles + 1, minlength=blocks + 1)[1:] == 0)):
        first = tuple(map(int, np.unravel_index(missed[0], counts)))
        raise Error(
            f"{grid}, and this order leaves out {len(missed):,} of them, first {first}. It must "
            "give each tile to one block."
        )
    return Listed(tuple(tiles.tolist()))
