"""Where a tensor lies: a tier of a machine, and a mapping for each of its levels."""

import dataclasses
import math
from collections.abc import Iterator
from collections.abc import Mapping as Names
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.machines import Machine, Tier
from tilexplore.maps.digits import Axis
from tilexplore.maps.mapping import Mapping, merged_axes
from tilexplore.notation.mapping import as_mapping

HALVES = ("first", "second")


def tier_of(machine: Machine, name: str) -> Tier:
    if not isinstance(name, str) or name not in machine.tiers:
        raise Error(f"{machine.name} has no tier {brief(name)}. It has {', '.join(machine.tiers)}.")
    return machine.tiers[name]


def split_options(
    tier: Tier, name: str, options: Names[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Names of axes start in upper case, and those of levels do not."""
    names = {key: value for key, value in options.items() if key[0].isupper()}
    levels = {key: value for key, value in options.items() if key not in names}
    if unknown := levels.keys() - {*tier.units, *tier.levels}:
        raise Error(
            f"{name} has no level {min(unknown)}. Its levels are "
            f"{', '.join([*tier.units, *tier.levels])}."
        )
    return levels, names


@dataclass(frozen=True)
class Placement:
    """Where a tensor lies: its tier, and the mapping of each level.

    `known` has every axis declared so far, and `engine` says how the tensor came here.
    """

    machine: Machine
    name: str
    mappings: tuple[Mapping, ...]
    dtype: str
    known: tuple[Axis, ...]
    half: str | None = None
    address: int | None = None
    engine: str = ""

    @classmethod
    def of(
        cls,
        machine: Machine,
        name: str,
        dtype: str,
        options: Names[str, Any],
        source: "Placement | None" = None,
        half: str | None = None,
    ) -> "Placement":
        """A level that is left out is as in the `source`, or else 1."""
        tier = tier_of(machine, name)
        levels, names = split_options(tier, name, options)
        earlier = source.known if source else ()
        usual = source.levels if source else {}
        given = [levels.get(level, usual.get(level, "1")) for level in (*tier.units, *tier.levels)]
        mappings = [as_mapping(each, dict(earlier) | names) for each in given]
        named = [Axis(key, value) for key, value in names.items() if isinstance(value, int)]
        known = merged_axes([Mapping((), earlier), Mapping((), tuple(named)), *mappings])
        placed = cls(machine, name, tuple(mappings), dtype, known, half)
        placed.check()
        return placed

    @property
    def tier(self) -> Tier:
        return self.machine.tiers[self.name]

    @property
    def levels(self) -> dict[str, Mapping]:
        return dict(zip((*self.tier.units, *self.tier.levels), self.mappings, strict=True))

    def of_levels(self, names: Any) -> Mapping:
        chosen = [m for level, m in self.levels.items() if level in names]
        joined = Mapping.joined([m for m in chosen if m.body != "1"] or chosen[-1:])
        return joined.over([axis for axis in self.known if axis in joined.axes])

    @cached_property
    def whole(self) -> Mapping:
        return self.of_levels(self.levels)

    @cached_property
    def inner(self) -> Mapping:
        """What one unit holds."""
        return self.of_levels(self.tier.levels)

    @property
    def bits(self) -> int:
        return dtypes.bits_of(self.dtype)

    @property
    def unit_bytes(self) -> int:
        return -(-self.inner.size * self.bits // 8)

    @property
    def room(self) -> range:
        """The addresses that it may lie in."""
        size = self.tier.capacity_bytes
        return (
            range(size)
            if self.half is None
            else range(
                size // 2 * HALVES.index(self.half), size // 2 * (HALVES.index(self.half) + 1)
            )
        )

    def with_levels(self, **levels: Mapping) -> "Placement":
        return dataclasses.replace(self, mappings=tuple((self.levels | levels).values()))

    @property
    def room_bytes(self) -> int:
        """In a web page, `len` stops at 2**31."""
        return self.room.stop - self.room.start

    def _violations(self) -> Iterator[str]:
        tier = self.tier
        for level, m in self.levels.items():
            if (allowed := tier.sizes.get(level)) and m.size not in allowed:
                larger = min((size for size in allowed if size > m.size), default=None)
                body = f"[{m.body}]" if len(m.terms) > 1 else m.body
                way = (
                    f'Pad it: {level}="{body} # {larger}".'
                    if larger
                    else "Move some of it to another level."
                )
                yield (
                    f"Its {level} m![{m.body}] has size {m.size}, but must have "
                    f"{' or '.join(map(str, allowed))}. {way}"
                )
        if tier.dtypes and self.dtype not in tier.dtypes:
            yield (
                f"It holds only {' and '.join(tier.dtypes)}, not {self.dtype}. Cast the data first."
            )
        if self.inner.size * self.bits % 8:
            yield (
                f"{self.inner.size} elements of {self.dtype} end in the middle of a byte. Pad "
                "the last level by one."
            )
        if self.half is not None and (not tier.has_halves or self.half not in HALVES):
            yield f'half={brief(self.half)} must be "first" or "second", on a tier that has halves.'
        elif self.unit_bytes > self.room_bytes:
            unit = [*tier.units][-1] if tier.units else "tensor"
            yield (
                f"It takes {self.unit_bytes:,} bytes for each {unit}, padding included, and "
                f"there are {self.room_bytes:,}. Spread it over more units, or tile it."
            )

    def check(self) -> None:
        if broken := list(self._violations()):
            raise Error("\n- ".join([f"This tensor cannot be placed in {self.name}:", *broken]))

    def locate(self, position: int) -> dict[str, int]:
        sizes = [m.size for m in self.mappings]
        return {
            level: position // math.prod(sizes[n + 1 :]) % sizes[n]
            for n, level in enumerate(self.levels)
        }

    def __str__(self) -> str:
        levels = ", ".join(f"{level}=m![{m.body}]" for level, m in self.levels.items())
        where = f" at {self.address:#x}" if self.address is not None else ""
        return (
            f"{self.dtype} in {self.name}{f' ({self.half} half)' * bool(self.half)}{where}: "
            f"{levels}"
        )
