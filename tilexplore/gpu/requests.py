"""What a warp asks of memory: one address per lane, given outright or found from a pattern."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilexplore import limits, machines
from tilexplore.errors import Error, brief, integer
from tilexplore.gpu.patterns import IDLE, Pattern, Tile, holders_in, read_width
from tilexplore.machines import WARP, Machine
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map
from tilexplore.maps.threads import is_held
from tilexplore.notation.read import as_map


def machine_for(given: str | Machine | None, lanes: int) -> Machine:
    """The machine whose banks serve so many lanes."""
    found = machines.machine(("MI300X" if lanes > WARP else "H100") if given is None else given)
    if "shared" not in found.tiers or found.name.startswith("TPU"):
        raise Error(f'{found.name} has no banks of shared memory. Use a GPU, such as "H100".')
    if lanes > found._sm.lanes:
        raise Error(
            f"This access has {lanes} lanes, but {found.name} takes up to {found._sm.lanes} lanes. "
            'AMD\'s "MI300X" and "MI355X" have 64.'
        )
    return found


def listed_addresses(given: object, has_machine: bool) -> Sequence[object]:
    listed = given.tolist() if hasattr(given, "tolist") and not arrays.is_traced(given) else given
    counts = [*range(1, (1 + has_machine) * WARP + 1), 2 * WARP]
    if not isinstance(listed, list | tuple | range) or len(listed) not in counts:
        raise Error(
            f"Give one byte address for each of up to {WARP} lanes, or of AMD's {2 * WARP}; or a "
            f"layout and an access pattern; got {brief(given)}."
        )
    return listed


def read_addresses(listed: Sequence[object], width: int, lanes: int) -> Ints:
    """One request, with IDLE for lanes given as None or left out."""
    addresses = np.full((1, lanes), IDLE, np.int64)
    for lane, value in enumerate(listed):
        if value is not None:
            address = integer(value, f"The address of lane {lane}", least=0)
            if address % width or address > limits.MAGNITUDE:
                raise Error(
                    f"Lane {lane} moves {width} bytes at address {brief(address)}, which must be a "
                    f"multiple of {width}, below 2**62. Align it, or pass a smaller bytes_per_lane."
                )
            addresses[0, lane] = address
    if (addresses == IDLE).all():
        raise Error("Every lane is idle. Give at least one address.")
    return addresses


def tile_for(
    source: object, holders: Sequence[Map], machine: str | Machine | None
) -> tuple[Tile, Machine]:
    found = machine_for(machine, max((each.inputs["lane"] for each in holders), default=WARP))
    return Tile.of(source, holders, found._sm.lanes), found


@dataclass(frozen=True, eq=False)
class Requests:
    """The requests that a warp makes of memory.

    `addresses[request, lane]` in bytes, and the tile and pattern that gave them, if any.
    """

    addresses: Ints
    width: int
    tile: Tile | None = None
    pattern: Pattern | None = None
    access: Any = None
    machine: Machine = field(default_factory=lambda: machine_for(None, WARP))

    @classmethod
    def of(
        cls, source: object, access: object, width: int | None, machine: str | Machine | None = None
    ) -> "Requests":
        if access is None and not isinstance(source, str | Map):
            width = read_width(16 if width is None else width)
            listed = listed_addresses(source, machine is not None)
            found = machine_for(machine, len(listed))
            return cls(read_addresses(listed, width, found._sm.lanes), width, machine=found)
        if isinstance(access, int):
            raise Error(f"The second argument is an access pattern. Write bytes_per_lane={access}.")
        m = as_map(source)
        holders = [] if is_held(m) else holders_in(access)
        tile, found = tile_for(m, holders, machine)
        pattern = tile.pattern(holders[0] if holders else access, width)
        addresses = tile.addresses(pattern)
        assert addresses is not None
        return cls(addresses, pattern.width, tile, pattern, access, found)
