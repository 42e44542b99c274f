"""The sizes and tile sizes of a kernel, as its parameters. Triton's tiles are powers of two."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from math import prod
from typing import NamedTuple

from tilexplore.backends.export.entry import General
from tilexplore.backends.export.syntax import Code, Names, Term, code
from tilexplore.backends.triton import elements
from tilexplore.backends.triton.warps import merged_levels
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Contract
from tilexplore.ir.values import Dim


class Number(NamedTuple):
    """A whole number: how code spells it, and its value for the shapes that were traced."""

    code: Term
    value: int


class Constant(NamedTuple):
    """A `constexpr` parameter. Where it varies, a launcher computes it by `formula`."""

    value: int
    formula: Code | None = None


def product(numbers: Iterable[Number]) -> Number:
    listed = list(numbers)
    return Number(prod(each.code for each in listed), prod(each.value for each in listed))


def power_of_two(least: int) -> int:
    """
    >>> [power_of_two(n) for n in (0, 1, 48, 64)]
    [1, 1, 64, 64]
    """
    return 1 << max(least - 1, 0).bit_length()


class Extents:
    """An axis is exact if its size is `fixed` and none of its tile sizes is tuned.

    `constants` has the `constexpr` parameters by name, and `least` the smallest value of each
    tuned one that must be a power of two.
    """

    def __init__(self, general: General, fixed: Iterable[str], names: Names) -> None:
        self.program = program = general.program
        self.fixed, self.merged = frozenset(fixed), merged_levels(program)
        self._names, self._tuned = names, general.tuned
        self._exact = self.fixed - {e.axis for e in program.levels if e.number in general.tuned}
        self.constants: dict[str, Constant] = {}
        self.least: dict[str, int] = {}
        self._known: dict[Hashable, Number] = {}
        self.sizes = {
            axis: Number(names.new(axis.upper()), size) for axis, size in program.sizes.items()
        }
        for axis, (name, size) in self.sizes.items():
            self.constants |= {str(name): Constant(size)} if axis in self.fixed else {}
        self.keywords = {
            name: self._constant(name, name, size)
            for name, size in general.tile_sizes.items()
            if name in general.tuned.values()
        }
        self._depths: dict[Hashable, int] = {}
        for op, _ in program.ops:
            if isinstance(op, Contract) and (depth := elements.least_depth(op)):
                others = prod(power_of_two(self.length(dim).value) for dim in op.over[:-1])
                is_known = all(dim.kernel_axis in self._exact for dim in op.over[:-1])
                key, least = self._key(op.over[-1]), depth // others if is_known else depth
                self._depths[key] = max(self._depths.get(key, 1), least)

    def _constant(
        self, key: Hashable, wish: str, value: int, formula: Code | None = None
    ) -> Number:
        if key not in self._known:
            self._known[key] = Number(name := self._names.new(wish), value)
            self.constants[str(name)] = Constant(value, formula)
        return self._known[key]

    def cut(self, level: Level | None) -> Level | None:
        """The level whose tiles stand for this one's."""
        while level and level in self.merged:
            level = level.outer
        return level

    def resolved(self, dim: Dim) -> Dim:
        return replace(dim, cut=self.cut(dim.cut))

    def _key(self, dim: Dim) -> Hashable:
        """Dims that may line up have one key, and so one width."""
        axis = dim.kernel_axis
        return self.cut(dim.cut) or (dim.extent if axis in self.fixed else axis)

    def tile(self, level: Level) -> Number:
        if level.single:
            return Number(1, 1)
        if level.number in self._tuned:
            return self.keywords[self._tuned[level.number]]
        size = level.span if level.axis in self._exact else level.tile
        wish = f"{'SUB' * bool(level.outer)}BLOCK_{level.axis.upper()}"
        return self._constant((level.axis, size), wish, size)

    def is_keyword(self, name: str) -> bool:
        return any(name == str(each.code) for each in self.keywords.values())

    def is_tuned(self, number: Number) -> bool:
        return self.is_keyword(str(number.code))

    def length(self, dim: Dim) -> Number:
        level = self.cut(dim.cut)
        return self.tile(level) if level else self.sizes[dim.kernel_axis]

    def width(self, dim: Dim) -> Number:
        """The extent of Triton's tile: a power of two, and deep enough for any product over it."""
        length, least = self.length(dim), self._depths.get(self._key(dim), 1)
        name, value = str(length.code), power_of_two(max(length.value, least))
        is_tuned = self.is_tuned(length)
        if name in self.constants and value == length.value:
            self.least |= {name: max(self.least.get(name, 1), least)} if is_tuned else {}
            return length
        varies = is_tuned or name not in self.constants
        formula = code("triton.next_power_of_2(max(_, _))", length.code, least)
        return self._constant((name, least), f"{name}_PADDED", value, formula if varies else None)

    def is_padded(self, dim: Dim) -> bool:
        return self.width(dim) is not self.length(dim)

    def overhangs(self, level: Level) -> bool:
        """Whether a tile may reach past the end of its axis."""
        return level.axis not in self._exact or level.reach > level.extent

    def count(self, level: Level, cdiv: str) -> Number:
        """How many tiles it cuts. `cdiv` is the function that divides and rounds up."""
        room, tile = self.length(Dim(level.axis, level.extent, level.outer)), self.tile(level)
        if level.single:
            return room
        return Number(code(f"{cdiv}(_, _)", room.code, tile.code), -(-room.value // tile.value))
