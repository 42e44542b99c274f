"""Addresses for placed tensors. An address is the same in every unit of a tier."""

import dataclasses

from tilexplore.display import Shown
from tilexplore.errors import Error, brief, integer, label
from tilexplore.machines import UNBOUNDED
from tilexplore.npu.placement import Placement
from tilexplore.npu.tensor import Tensor


def span_of(placed: Placement) -> range:
    start = placed.address or 0
    return range(start, start + placed.unit_bytes)


class Allocator(Shown):
    """An allocator that gives named tensors their addresses in each tier.

    >>> memory, tensor = Allocator(), Tensor(None, "hbm", dtype="bf16", element="A", A=100)
    >>> memory.place(tensor, "a").address, memory.place(tensor, "b").address
    (0, 200)
    """

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}

    def _held(self, tier: str) -> dict[str, range]:
        spans = {
            name: span_of(each._placed) for name, each in self._tensors.items() if each.tier == tier
        }
        return dict(sorted(spans.items(), key=lambda item: item[1].start))

    def place(self, tensor: Tensor, name: str, *, address: int | None = None) -> Tensor:
        """The tensor with an address: this one, or else the lowest that is free."""
        if not isinstance(tensor, Tensor) or not isinstance(name, str) or name in self._tensors:
            raise Error(
                f"place takes a tensor and a name that is not in use, but got {brief(tensor, 40)} "
                f"and {brief(name)}."
            )
        label(name, "A tensor's name")
        placed, held = tensor._placed, self._held(tensor.tier)
        others = {each._placed.machine.name for each in self._tensors.values()} - {
            placed.machine.name
        }
        if placed.tier.capacity_bytes == UNBOUNDED or others:
            raise Error(
                f"An allocator serves the device memories of one machine, so not {placed.name} of "
                f"{placed.machine.name}."
            )
        room, size, unit = placed.room, placed.unit_bytes, placed.tier.alignment_bytes

        def clash(start: int) -> str | None:
            return next(
                (
                    other
                    for other, span in held.items()
                    if start < span.stop and span.start < start + size
                ),
                None,
            )

        ends = sorted(
            -(-end // unit) * unit for end in (room.start, *(span.stop for span in held.values()))
        )
        free = next(
            (
                at
                for at in ends
                if at >= room.start and at + size <= room.stop and clash(at) is None
            ),
            None,
        )
        start = free if address is None else integer(address, "address")
        way = "Free a tensor first." if free is None else f"There is room at {free:#x}."
        problem = (
            f"{brief(name)} needs {size:,} bytes of {placed.name}, from {room.start:#x} up to "
            f"{room.stop:#x}"
        )
        if start is None or start not in room or start + size > room.stop:
            raise Error(f"{problem}, and would overflow. {way}")
        if start % unit or clash(start) is not None:
            fault = (
                f"is no multiple of {unit}"
                if start % unit
                else f"would overlap {brief(clash(start))}"
            )
            raise Error(f"{problem}, and {start:#x} {fault}. {way}")
        result = tensor._with(tensor._data, dataclasses.replace(placed, address=start))
        self._tensors[name] = result._with(None)
        return result

    def free(self, name: str) -> None:
        if not isinstance(name, str) or self._tensors.pop(name, None) is None:
            raise Error(
                f"Nothing is placed as {brief(name)}. There is "
                f"{', '.join(self._tensors) or 'nothing'}."
            )

    def __repr__(self) -> str:
        tiers = dict.fromkeys(each.tier for each in self._tensors.values())
        rows = [
            f"{tier:<4} {span.start:#010x} {span.stop - span.start:>12,} bytes  {name}"
            for tier in tiers
            for name, span in self._held(tier).items()
        ]
        return "\n".join(rows) or "Nothing is placed."
