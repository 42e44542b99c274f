"""What quantizing a tensor has cost it."""

import math
from typing import Any, NamedTuple

import numpy as np

from tilexplore.maps.arrays import Array
from tilexplore.quant.packed import Packed

# A value this little past the last level is there only because its scale was rounded.
SLACK = 2**-9


class Quality(NamedTuple):
    """A measure of what quantizing a tensor lost.

    `sqnr` is the signal over the error, in decibels. `clipped` marks values past the levels.
    """

    bits: float
    sqnr: float
    clipped: Any


def energy(values: Array) -> float:
    return float(np.einsum("i,i->", values.ravel(), values.ravel(), dtype=float))


def decibels(signal: float, noise: float) -> float:
    return 10 * math.log10(signal / noise) if noise else math.inf


def sqnr(original: Array, decoded: Array) -> float:
    return decibels(energy(original), energy(decoded - original))


def quality(original: Array, decoded: Array, packed: Packed) -> Quality:
    """All three are in NumPy."""
    grid = packed.grid
    one, other = (packed.scaled(np.float32(end), grid.spread, np) for end in grid.scheme.ends)
    slack = SLACK * np.maximum(abs(one), abs(other))
    blocks = grid.blocked(grid.to_stored(original, np), np)
    outside = (blocks < np.minimum(one, other) - slack) | (blocks > np.maximum(one, other) + slack)
    clipped = grid.from_stored(grid.unblocked(outside), np)
    return Quality(8 * grid.nbytes / original.size, sqnr(original, decoded), clipped)
