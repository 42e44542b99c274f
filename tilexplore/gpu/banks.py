"""Shared-memory bank conflicts: a phase takes one wavefront for each word of its fullest bank.

A request is served in phases, each of some of the lanes. A machine says which, and how many banks
there are. NVIDIA documents its rule for up to 4 bytes a lane; the rest is from published
microbenchmarks.
"""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilexplore.display import Shown
from tilexplore.errors import flag
from tilexplore.gpu.patterns import IDLE, Pattern
from tilexplore.gpu.requests import Requests
from tilexplore.machines import Banks, Machine
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map

# NVIDIA's, which pictures of a layout alone assume.
BANKS, WORD = 32, 4
LINE = BANKS * WORD


class Service(NamedTuple):
    """How requests of one width are served. Each run of `lanes` in `order` is a phase."""

    width: int
    banks: int
    order: tuple[int, ...]
    lanes: int
    merges: bool

    def phase_lanes(self, addresses: Ints) -> Ints:
        """For each request, how many lanes make a phase."""
        merged = np.zeros(len(addresses), bool)
        # Loads merge their phases in pairs if lanes pair up on addresses, as i^1 or as i^2.
        for distance in (1, 2) if self.merges and self.lanes < len(self.order) else ():
            partners = addresses[:, np.arange(len(self.order)) ^ distance]
            merged |= ((addresses == partners) | (addresses == IDLE) | (partners == IDLE)).all(
                axis=1
            )
        return np.where(merged, 2 * self.lanes, self.lanes)

    def _costs(self, phases: Ints) -> Ints:
        """The most distinct words in one bank. Aligned lanes share all their banks or none."""
        unit = max(self.width, WORD)
        units, groups = np.sort(phases // unit, axis=1), self.banks * WORD // unit
        distinct = (np.diff(units, axis=1, prepend=IDLE) != 0) & (units >= 0)
        keys = (np.arange(len(phases))[:, None] * groups + units % groups)[distinct]
        counts: Ints = np.bincount(keys, minlength=len(phases) * groups).reshape(-1, groups)
        return counts.max(axis=1)  # type: ignore[no-any-return]

    def counts(self, addresses: Ints) -> tuple[Ints, Ints]:
        """For each request, its wavefronts, and those of its worst phase."""
        sizes, ordered = self.phase_lanes(addresses), addresses[:, self.order]
        wavefronts, ways = np.zeros_like(sizes), np.zeros_like(sizes)
        for lanes in set(sizes.tolist()):
            chosen = sizes == lanes
            costs = self._costs(ordered[chosen].reshape(-1, lanes)).reshape(chosen.sum(), -1)
            wavefronts[chosen], ways[chosen] = costs.sum(axis=1), costs.max(axis=1)
        return wavefronts, ways


@functools.cache
def _service(rule: Banks, lanes: int, width: int, may_merge: bool) -> Service:
    first = rule.phases[max(width // WORD, 1).bit_length() - 1]
    order = dict.fromkeys(each for lane in range(lanes) for each in sorted(lane ^ n for n in first))
    return Service(width, rule.banks, tuple(order), len(first), rule.merges and may_merge)


def service(machine: Machine, width: int, store: bool, pattern: Pattern | None) -> Service:
    sm, may_merge = machine._sm, not pattern or pattern.may_merge
    return _service(sm.stores if store else sm.loads, sm.lanes, width, may_merge)


class Collision(NamedTuple):
    """A bank conflict: these lanes of one phase want different words of these banks."""

    phase: int
    banks: tuple[int, ...]
    lanes: tuple[int, ...]


class Turn(NamedTuple):
    """When a lane is served: its phase, and the wavefront counted from the request's first."""

    phase: int
    wavefront: int


def schedule(addresses: Ints, served: Service) -> tuple[dict[int, Turn], list[Collision]]:
    """One request, lane by lane."""
    size, unit = int(served.phase_lanes(addresses[None])[0]), max(served.width, WORD)
    turns: dict[int, Turn] = {}
    collisions, first = [], 0
    for phase in range(len(addresses) // size):
        queues: dict[int, dict[int, list[int]]] = {}
        for lane in served.order[phase * size : (phase + 1) * size]:
            if (address := int(addresses[lane])) != IDLE:
                queues.setdefault(address // WORD % served.banks, {}).setdefault(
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
    >>> spans((0, 1, 2, 3)), spans((0, 4)), spans((0, 1, 2, 20, 21, 22))
    ('0–3', '0, 4', '0–2, 20–22')
    """
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return ", ".join(f"{r[0]}–{r[-1]}" if len(r) > 2 else ", ".join(map(str, r)) for r in runs)


@dataclass(frozen=True, eq=False, repr=False)
class BankConflicts(Shown):
    """The cost of a warp's request; of the worst one, if a pattern takes several to cover a
    tile."""

    asked: Requests
    store: bool = False

    @property
    def _service(self) -> Service:
        return service(self.asked.machine, self.asked.width, self.store, self.asked.pattern)

    @cached_property
    def counts(self) -> tuple[Ints, Ints]:
        return self._service.counts(self.asked.addresses)

    @property
    def worst(self) -> int:
        wavefronts, ways = self.counts
        return int(np.argmax(ways * (wavefronts.max() + 1) + wavefronts))

    @property
    def wavefronts(self) -> int:
        return int(self.counts[0][self.worst])

    @property
    def ways(self) -> int:
        """The wavefronts of the worst phase: 1 is no conflict."""
        return int(self.counts[1][self.worst])

    @property
    def collisions(self) -> list[Collision]:
        return schedule(self.asked.addresses[self.worst], self._service)[1]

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
    machine: str | Machine | None = None,
) -> BankConflicts:
    """The cost of one address per lane (16 bytes each by default), or of a pattern over a layout.

    >>> bank_conflicts([16 * lane for lane in range(32)], bytes_per_lane=16)
    4 wavefronts, no conflict
    >>> bank_conflicts("f32[32,32]", "columns")
    32 wavefronts, 32-way conflict (the worst of 32 requests; 1,024 wavefronts in all)
      lanes 0–31 collide on bank 0

    `access` is "rows", "columns", a fragment or a Triton register layout. With no `machine`,
    the banks are NVIDIA's, or for 64 lanes the MI300X's.
    """
    asked = Requests.of(byte_addresses, access, bytes_per_lane, machine)
    return BankConflicts(asked, flag(store, "store"))
