"""The order in which a parallel loop starts its tiles. It changes only what caches hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tilexplore.ir.expressions import OPERATORS
from tilexplore.maps.arrays import Index


def row_major(number: Index, counts: Sequence[Index]) -> list[Index]:
    """The loop indices of a tile, when the last runs fastest. For integers and arrays alike."""
    found = []
    for count in counts[:0:-1]:
        number, index = number // count, number % count
        found.append(index)
    return [number, *found[::-1]][: len(counts)]


@dataclass(frozen=True)
class Grouped:
    """An order of blocks in which the tiles of level number `level` go `size` at a time.

    They run fastest within their group. The first `outer` levels stay outermost.
    """

    level: int
    size: int
    outer: int

    def indices(self, number: Index, counts: Sequence[int]) -> list[Index]:
        own, others = (
            counts[self.level],
            [*counts[self.outer : self.level], *counts[self.level + 1 :]],
        )
        across = math.prod(others)
        *outer, number = row_major(number, [*counts[: self.outer], own * across])
        first, within = number // (self.size * across) * self.size, number % (self.size * across)
        rows = OPERATORS["min"](own - first, self.size)  # the last group may be short
        found = [*outer, *row_major(within // rows, others)]
        return [*found[: self.level], first + within % rows, *found[self.level :]]

    def __str__(self) -> str:
        return f"in groups of {self.size}"


@dataclass(frozen=True, repr=False)
class Listed:
    """An order of blocks, as the row-major number of the tile that each takes."""

    tiles: tuple[int, ...]

    def indices(self, number: int, counts: Sequence[int]) -> list[Index]:
        return row_major(self.tiles[number], counts)

    def __str__(self) -> str:
        return "in a given order"


Order: TypeAlias = Grouped | Listed
