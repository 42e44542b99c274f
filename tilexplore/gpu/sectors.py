"""Coalescing: a warp's request moves every aligned 32-byte sector of global memory that it
touches."""

from dataclasses import dataclass

import numpy as np

from tilexplore.gpu.patterns import IDLE
from tilexplore.gpu.requests import Requests
from tilexplore.maps.arrays import Ints

SECTOR, LINE = 32, 128


@dataclass(frozen=True)
class Coalescing:
    """The sectors and lines of global memory that a warp's request moves.

    `efficiency` is the share of the bytes moved that some lane wanted.
    """

    sectors: int
    lines: int
    efficiency: float


def _distinct(addresses: Ints, size: int) -> Ints:
    """An aligned access of up to 16 bytes never straddles a sector, so its start says it all."""
    blocks = np.sort(addresses // size, axis=1)
    counts: Ints = np.count_nonzero(np.diff(blocks, axis=1, prepend=IDLE), axis=1)
    return counts


def coalescing(
    byte_addresses: object, access: object = None, *, bytes_per_lane: int | None = None
) -> Coalescing:
    """Takes what `bank_conflicts` takes. Of a pattern's requests it gives the least efficient.

    >>> coalescing([4 + 4 * lane for lane in range(32)], bytes_per_lane=4)
    Coalescing(sectors=5, lines=2, efficiency=0.8)
    """
    asked = Requests.of(byte_addresses, access, bytes_per_lane, "H100")
    wanted, sectors, lines = (_distinct(asked.addresses, n) for n in (asked.width, SECTOR, LINE))
    efficiency = wanted * asked.width / (SECTOR * sectors)
    worst = int(np.argmin(efficiency))
    return Coalescing(int(sectors[worst]), int(lines[worst]), float(efficiency[worst]))
