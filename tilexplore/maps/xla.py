"""XLA's tiled layouts, as in `bf16[16,256]{1,0:T(8,128)(2,1)}`."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Index, Ints
from tilexplore.maps.base import Image, Map
from tilexplore.maps.tables import Preimage
from tilexplore.maps.text import Line, Number, dot, point

# None is XLA's `*`: merge this dimension into the next faster one.
Tile = tuple[int | None, ...]


class Cut(NamedTuple):
    """One tile at work: it keeps `kept` dimensions, and cuts the rest, merged into `groups`."""

    added: int
    kept: int
    groups: list[list[int]]
    sizes: list[int]
    after: list[int]


def _cut(extents: list[int], tile: Tile) -> Cut:
    added = max(len(tile) - len(extents), 0)
    extents = [1] * added + extents
    kept = len(extents) - len(tile)
    groups: list[list[int]] = [[]]
    for extent, size in zip(extents[kept:], tile, strict=True):
        groups[-1].append(extent)
        if size is not None:
            groups.append([])
    sizes = [size for size in tile if size is not None]
    counts = [-(-math.prod(group) // size) for group, size in zip(groups[:-1], sizes, strict=True)]
    return Cut(added, kept, groups[:-1], sizes, [*extents[:kept], *counts, *sizes])


@dataclass(frozen=True, repr=False)
class XlaLayout(Map):
    """XLA's tiled layout of an array.

    Order the dimensions, cut them by each tile in turn, and number the result row-major.
    """

    element_type: str
    shape: tuple[int, ...]
    minor_to_major: tuple[int, ...]
    tiles: tuple[Tile, ...] = ()
    element_bits: int = 0
    memory_space: int = 0

    is_injective = True
    may_pad = False

    def __post_init__(self) -> None:
        name, bits = dtypes.name_of(self.element_type), self.element_bits
        vars(self).update(dtype=name if bits in (0, dtypes.bits_of(name)) else f"b{bits}")
        if len(self.shape) > limits.RANK or sum(map(len, self.tiles)) > limits.RANK:
            raise Error(f"A shape may have {limits.RANK} dimensions, and as many tile sizes.")
        if sorted(self.minor_to_major) != list(range(len(self.shape))):
            raise Error(
                f"In {self}, the braces must list each of the {len(self.shape)} dimensions once, "
                f"fastest first. Row-major is {list(range(len(self.shape)))[::-1]}."
            )
        if any(tile[-1] is None or 0 in tile for tile in self.tiles):
            raise Error(f"In {self}, tile sizes must be at least 1, and * cannot come last.")
        if math.prod(max(extent, 1) for extent in self._final) > limits.MAGNITUDE:
            raise Error(f"Sizes and offsets may reach 2**62, but {brief(self)} goes further.")

    @cached_property
    def _cuts(self) -> list[Cut]:
        cuts: list[Cut] = []
        for tile in self.tiles:
            cuts.append(_cut(cuts[-1].after if cuts else self._ordered(self.shape), tile))
        return cuts

    @property
    def _final(self) -> list[int]:
        return self._cuts[-1].after if self.tiles else self._ordered(self.shape)

    @property
    def allocated(self) -> int:
        """The slots that XLA reserves: whole tiles, so maybe more than `cosize`."""
        return math.prod(self._final)

    def _ordered(self, values: Sequence[Index]) -> list[Index]:
        return [values[axis] for axis in reversed(self.minor_to_major)]

    def _stages(self, coords: Sequence[Index]) -> list[list[Index]]:
        stages = [self._ordered(coords)]
        for cut in self._cuts:
            at = [0] * cut.added + stages[-1]
            rest = iter(at[cut.kept :])
            merged = [tree.join([next(rest) for _ in g][::-1], g[::-1]) for g in cut.groups]
            pairs = list(zip(merged, cut.sizes, strict=True))
            stages.append(
                [*at[: cut.kept], *(e // t for e, t in pairs), *(e % t for e, t in pairs)]
            )
        return stages

    def apply(self, coords: Sequence[Index]) -> Image:
        return Image((tree.join(self._stages(coords)[-1][::-1], self._final[::-1]),))

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        """Undo each cut, then keep what maps back: padding slots do not."""
        which = np.flatnonzero((targets[0] >= 0) & (targets[0] < self.allocated))
        at = list(tree.split(targets[0][which], self._final[::-1]))[::-1]
        for cut in reversed(self._cuts):
            outer, inner = at[cut.kept : -len(cut.sizes)], at[-len(cut.sizes) :]
            at = at[: cut.kept]
            for group, size, high, low in zip(cut.groups, cut.sizes, outer, inner, strict=True):
                at += tree.split(high * size + low, group[::-1])[::-1]
            at = at[cut.added :]
        coords = tuple(at[::-1][self.minor_to_major.index(axis)] for axis in range(len(at)))
        real = arrays.inside(coords, self.shape) & (self.apply(coords)[0][0] == targets[0][which])
        return Preimage(which, coords).keep(real)

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        stages = self._stages(coords)
        lines = [Line("slowest first", point(stages[0]))] if len(coords) > 1 else []
        for tile, cut, at in zip(self.tiles, self._cuts, stages[1:], strict=True):
            lines.append(Line(f"tile {_show(tile)}", (*point(at), f" in {tuple(cut.after)}")))
        terms = zip(stages[-1], tree.row_major(self._final), strict=True)
        result = Number(self.apply(coords).outputs[0], role="result")
        return [*lines, Line("offset", (*dot(terms), " = ", result))]

    @property
    def separable(self) -> bool:
        return all(None not in tile for tile in self.tiles)

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        if not self.separable or not self.size:
            return super().bounds
        # An axis repeats, higher up, after all its tiles; so its last period holds its maximum.
        period, top = math.prod(size or 1 for tile in self.tiles for size in tile), 0
        for axis, extent in enumerate(self.shape):
            limits.check_table(min(period, extent), f"Examining {self}")
            tail = arrays.arange(max(extent - period, 0), extent)
            coords = [tail if each == axis else 0 for each in range(len(self.shape))]
            top += int(np.max(self.apply(coords).outputs[0]))
        return ((0, top),)

    @property
    def magnitude(self) -> int:
        return max([self.allocated, *self.shape])

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        if dtype is None or dtypes.name_of(dtype) == self.dtype:
            return self
        name = dtypes.name_of(dtype)
        spelt = "pred" if name == "bool" else "s" + name[1:] if name[0] == "i" else name
        return dataclasses.replace(self, element_type=spelt, element_bits=0)

    @property
    def notation(self) -> str:
        details = "T" * bool(self.tiles) + "".join(map(_show, self.tiles))
        details += f"E({self.element_bits})" * bool(self.element_bits)
        details += f"S({self.memory_space})" * bool(self.memory_space)
        order = ",".join(map(str, self.minor_to_major)) + ":" * bool(details)
        return f"{self.element_type}[{','.join(map(str, self.shape))}]{{{order}{details}}}"

    def __repr__(self) -> str:
        return f"layout({self.notation!r})"


def _show(tile: Tile) -> str:
    return tree.show(tuple("*" if size is None else size for size in tile))
