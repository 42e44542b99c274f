"""The positions that loops, windows and look-ups run over."""

from collections.abc import Iterable, Iterator

import numpy as np


def tiles_of(whole: range, size: int, *, reverse: bool = False) -> Iterator[range]:
    """The tile at the far end may be short."""
    for start in reversed(whole[::size]) if reverse else whole[::size]:
        yield range(start, min(start + size, whole.stop))


def listed(numbers: str) -> np.ndarray:
    return np.array(numbers.split(), np.int64)


def in_order(
    numbers: np.ndarray, counts: tuple[int, ...], *axes: Iterable[int | range]
) -> Iterator[tuple[int | range, ...]]:
    """The tiles with these row-major numbers, in a grid of `counts`. At an edge it lacks some."""
    tiles = [list(axis) for axis in axes]
    for indices in zip(*np.unravel_index(numbers, counts), strict=True):
        if all(n < len(own) for own, n in zip(tiles, indices, strict=True)):
            yield tuple(own[n] for own, n in zip(tiles, indices, strict=True))


def as_position(cell: np.ndarray) -> int:
    """An integer from data saturates, so that sums of a few fit 32 bits."""
    return min(max(int(cell), -(2**28)), 2**28)


def counted_from(origin: range, part: range) -> range:
    return range(part.start - origin.start, part.stop - origin.start)


def cut(part: range, origin: int = 0) -> slice:
    return slice(part.start - origin, part.stop - origin)


def positions_in(part: range) -> np.ndarray:
    return np.arange(part.start, part.stop)


def coords_of(part: range) -> np.ndarray:
    return np.arange(part.start, part.stop, dtype=np.int32)


def overlap(wanted: range, low: int, high: int) -> range:
    start = max(wanted.start, low)
    return range(start, max(min(wanted.stop, high), start))


def margins(wanted: range, real: range) -> tuple[int, int]:
    """How many of the wanted cells come before the real ones, and how many after."""
    before = min(real.start - wanted.start, len(wanted))
    return before, len(wanted) - len(real) - before


def check_positions(positions: np.ndarray, tile: range, axis: str) -> None:
    outside = np.asarray((positions < tile.start) | (positions >= tile.stop))
    if outside.any():
        raise IndexError(
            f"Position {np.asarray(positions)[outside][0]} is outside the tile on axis {axis}, "
            f"which has {tile.start} to {tile.stop - 1}, and nothing wraps round."
        )


def spread_over(offsets: np.ndarray, *coords: np.ndarray) -> np.ndarray:
    return np.broadcast_to(offsets, np.broadcast_shapes(*map(np.shape, (offsets, *coords))))
