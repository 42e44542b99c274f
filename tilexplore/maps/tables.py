"""Answers found by listing every cell: what any map falls back on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilexplore.maps.arrays import Index, Ints, Mask, ragged_range


class Preimage(NamedTuple):
    """The result of a reverse look-up.

    Coordinate n, with one array per input, reaches target number `which[n]`.
    """

    which: Ints
    coords: tuple[Ints, ...]

    def keep(self, chosen: Mask) -> "Preimage":
        return Preimage(self.which[chosen], tuple(at[chosen] for at in self.coords))


def masked(values: Index, live: Mask, shape: tuple[int, ...]) -> Ints:
    """A full array that the caller may change, masked only if some cell is padding."""
    whole = isinstance(values, np.ndarray) and values.shape == shape and values.flags.owndata
    full: Ints = values if whole else np.broadcast_to(values, shape).astype(np.int64)
    if np.all(live):
        return full
    return np.ma.MaskedArray(full, ~np.broadcast_to(live, shape))


def keys(columns: Sequence[Ints]) -> Ints:
    """One integer per row, equal exactly where the rows are."""
    key = columns[0]
    for column in columns[1:]:
        # Keys rise with the rows. Multiplying by the range is quick, if the product fits.
        if len(key) and (int(np.ptp(key)) + 1) * (span := int(np.ptp(column)) + 1) < 2**62:
            key = (key - key.min()) * span + (column - column.min())
            continue
        left, right = (np.unique(part, return_inverse=True)[1] for part in (key, column))
        key = left * len(column) + right
    return key


def count_distinct(columns: Sequence[Ints]) -> int:
    ordered = np.sort(keys(columns))
    return int(np.count_nonzero(np.diff(ordered))) + bool(len(ordered))


def match(rows: Sequence[Ints], targets: Sequence[Ints]) -> tuple[Ints, Ints]:
    """All pairs (target number, row number) that are equal."""
    both = keys([np.concatenate(pair) for pair in zip(rows, targets, strict=True)])
    have, want = both[: len(rows[0])], both[len(rows[0]) :]
    if len(have) and len(want) and np.ptp(both) < 4 * len(both):
        # Dense keys that name one row each can be looked up directly.
        table = np.full(np.ptp(both) + 1, -1)
        table[have - both.min()] = np.arange(len(have))
        if np.count_nonzero(table >= 0) == len(have):
            found = table[want - both.min()]
            return np.flatnonzero(found >= 0), found[found >= 0]
    candidates = np.flatnonzero(np.isin(have, want))
    order = candidates[np.argsort(have[candidates], kind="stable")]
    start, stop = np.searchsorted(have[order], want), np.searchsorted(have[order], want, "right")
    which, position = ragged_range(stop - start)
    return which, order[start[which] + position]


def vector_width(offsets: Ints, axis: int) -> int:
    """Double the width while each even run is aligned and the odd run after it continues it."""
    values = np.moveaxis(np.ma.getdata(offsets), axis, -1)
    dead = np.moveaxis(np.ma.getmaskarray(offsets), axis, -1)
    width = 1
    while values.shape[-1] % 2 == 0 and np.array_equal(dead[..., ::2], dead[..., 1::2]):
        even, odd, dead = values[..., ::2], values[..., 1::2], dead[..., ::2]
        if not np.all(dead | ((even % (2 * width) == 0) & (odd == even + width))):
            break
        values, width = even, 2 * width
    return width
