"""The positions that loops, windows and look-ups run over."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def tiles_of(whole: range, size: int) -> Iterator[range]:
    """The last may be short."""
    for start in whole[::size]:
        yield range(start, min(start + size, whole.stop))


def counted_from(origin: range, part: range) -> range:
    return range(part.start - origin.start, part.stop - origin.start)


def cut(part: range, origin: int = 0) -> slice:
    return slice(part.start - origin, part.stop - origin)


def positions_in(part: range) -> Any:
    return np.arange(part.start, part.stop)


def coords_of(part: range) -> Any:
    return np.arange(part.start, part.stop, dtype=np.int32)


def overlap(wanted: range, low: int, high: int) -> range:
    start = max(wanted.start, low)
    return range(start, max(min(wanted.stop, high), start))


def margins(wanted: range, real: range) -> tuple[int, int]:
    """How many of the wanted cells come before the real ones, and how many after."""
    before = min(real.start - wanted.start, len(wanted))
    return before, len(wanted) - len(real) - before


def checked_positions(positions: Any, tile: range, axis: str) -> Any:
    outside = np.asarray((positions < tile.start) | (positions >= tile.stop))
    if outside.any():
        raise IndexError(
            f"Position {np.asarray(positions)[outside][0]} is outside the tile on axis {axis}, "
            f"which has {tile.start} to {tile.stop - 1}."
        )
    return positions


def spread_over(offsets: Any, *coords: Any) -> Any:
    return np.broadcast_to(offsets, np.broadcast_shapes(*map(np.shape, coords)))
