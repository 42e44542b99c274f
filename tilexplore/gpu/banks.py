"""Shared-memory bank conflicts: 32 banks of 4 bytes, and one wavefront per word of a bank.

A request is served in phases of 128 bytes' worth of lanes. NVIDIA documents the rule for up to
4 bytes a lane; the phases of wider accesses come from published microbenchmarks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilexplore.display import Shown
from tilexplore.errors import flag
from tilexplore.gpu.requests import IDLE, Requests
from tilexplore.machines import WARP
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map

BANKS, WORD = 32, 4
LINE = BANKS * WORD


def phase_lanes(addresses: Ints, width: int, unmerged: bool) -> Ints:
    """For each request, how many lanes make a phase."""
    lanes = min(LINE // width, WARP)
    if lanes == WARP or unmerged:
        return np.full(len(addresses), lanes)
    # Loads merge their phases in pairs if lanes pair up on addresses, as i^1 or as i^2.
    merged = np.zeros(len(addresses), bool)
    for distance in (1, 2):
        partners = addresses[:, np.arange(WARP) ^ distance]
        merged |= ((addresses == partners) | (addresses == IDLE) | (partners == IDLE)).all(axis=1)
    return np.where(merged, 2 * lanes, lanes)


def _costs(phases: Ints, width: int) -> Ints:
    """The most distinct words in one bank. Aligned lanes share all their banks or none."""
    unit = max(width, WORD)
    units, groups = np.sort(phases // unit, axis=1), LINE // unit
    distinct = (np.diff(units, axis=1, prepend=IDLE) != 0) & (units >= 0)
    keys = (np.arange(len(phases))[:, None] * groups + units % groups)[distinct]
    counts: Ints = np.bincount(keys, minlength=len(phases) * groups).reshape(-1, groups).max(axis=1)
    return counts


def count(addresses: Ints, width: int, unmerged: bool) -> tuple[Ints, Ints]:
    """For each request, its wavefronts, and those of its worst phase."""
    sizes = phase_lanes(addresses, width, unmerged)
    wavefronts, ways = np.zeros_like(sizes), np.zeros_like(sizes)
    for lanes in set(sizes.tolist()):
        chosen = sizes == lanes
        costs = _costs(addresses[chosen].reshape(-1, lanes), width).reshape(-1, WARP // lanes)
        wavefronts[chosen], ways[chosen] = costs.sum(axis=1), costs.max(axis=1)
    return wavefronts, ways


class Collision(NamedTuple):
    """A bank conflict: these lanes of one phase want different words of these banks."""

    phase: int
    banks: tuple[int, ...]
    lanes: tuple[int, ...]


class Turn(NamedTuple):
    """When a lane is served: its phase, and the wavefront counted from the request's first."""

    phase: int
    wavefront: int


def schedule(
    addresses: Ints, width: int, unmerged: bool
) -> tuple[dict[int, Turn], list[Collision]]:
    """One request, lane by lane."""
    size, unit = int(phase_lanes(addresses[None], width, unmerged)[0]), max(width, WORD)
    turns: dict[int, Turn] = {}
    collisions, first = [], 0
    for phase in range(WARP // size):
        queues: dict[int, dict[int, list[int]]] = {}
        for lane in range(phase * size, (phase + 1) * size):
            if (address := int(addresses[lane])) != IDLE:
                queues.setdefault(address // WORD % BANKS, {}).setdefault(
                    address // unit, []
                ).append(lane)
        for bank, words in sorted(queues.items()):
            for place, lanes in enumerate(words.values()):
                turns |= dict.fromkeys(lanes, Turn(phase, first + place))
            if len(words) > 1:
                wanting = tuple(sorted(lane for lanes in words.values() for lane in lanes))
                collisions.append(
                    Collision(phase, tuple(range(bank, bank + unit // WORD)), wanting)
                )
        first += max(map(len, queues.values()), default=0)
    return turns, collisions


def spans(numbers: tuple[int, ...]) -> str:
    """
    >>> spans((0, 1, 2, 3)), spans((0, 4))
    ('0–3', '0, 4')
    """
    run = len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
    return f"{numbers[0]}–{numbers[-1]}" if run else ", ".join(map(str, numbers))


@dataclass(frozen=True, eq=False, repr=False)
class BankConflicts(Shown):
    """The cost of a warp's request; of the worst one, if a pattern takes several to cover a
    tile."""

    asked: Requests
    store: bool = False

    @property
    def unmerged(self) -> bool:
        """Only plain loads may merge their phases."""
        return self.store or bool(self.asked.pattern and self.asked.pattern.by_matrix)

    @cached_property
    def counts(self) -> tuple[Ints, Ints]:
        return count(self.asked.addresses, self.asked.width, self.unmerged)

    @property
    def worst(self) -> int:
        wavefronts, ways = self.counts
        return int(np.argmax(ways * (WARP + 1) + wavefronts))

    @property
    def wavefronts(self) -> int:
        return int(self.counts[0][self.worst])

    @property
    def ways(self) -> int:
        """The wavefronts of the worst phase: 1 is no conflict."""
        return int(self.counts[1][self.worst])

    @property
    def collisions(self) -> list[Collision]:
        return schedule(self.asked.addresses[self.worst], self.asked.width, self.unmerged)[1]

    @property
    def requests(self) -> int:
        return len(self.asked.addresses)

    @property
    def total_wavefronts(self) -> int:
        return int(self.counts[0].sum())

    @property
    def layout(self) -> Map | None:
        return self.asked.tile.layout if self.asked.tile else None

    def __repr__(self) -> str:
        verdict = f"{self.ways}-way conflict" if self.ways > 1 else "no conflict"
        lines = [f"{self.wavefronts} wavefront{'s' * (self.wavefronts > 1)}, {verdict}"]
        if self.requests > 1:
            lines[0] += (
                f" (the worst of {self.requests:,} requests; "
                f"{self.total_wavefronts:,} wavefronts in all)"
            )
        collisions = self.collisions
        lines += [
            f"  lanes {spans(lanes)} collide on bank{'s' * (len(banks) > 1)} {spans(banks)}"
            for _, banks, lanes in collisions[:4]
        ]
        return "\n".join(lines + [f"  and {len(collisions) - 4} more"] * (len(collisions) > 4))


def bank_conflicts(
    byte_addresses: object,
    access: object = None,
    *,
    bytes_per_lane: int | None = None,
    store: bool = False,
) -> BankConflicts:
    """The cost of one address per lane (16 bytes each by default), or of a pattern over a layout.

    >>> bank_conflicts([16 * lane for lane in range(32)], bytes_per_lane=16)
    4 wavefronts, no conflict
    >>> bank_conflicts("f32[32,32]", "columns")
    32 wavefronts, 32-way conflict (the worst of 32 requests; 1,024 wavefronts in all)
      lanes 0–31 collide on bank 0

    `access` is "rows", "columns", a fragment or a Triton register layout.
    """
    return BankConflicts(Requests.of(byte_addresses, access, bytes_per_lane), flag(store, "store"))
