"""CuTe's TiledMMA and TiledCopy: an instruction's atom, repeated over threads and registers."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilexplore.errors import Error
from tilexplore.maps import arrays, strides, tree
from tilexplore.maps.algebra import basic
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import LIVE, PADDING, Image, Map, dims
from tilexplore.maps.layout import Layout
from tilexplore.maps.text import Line, Number, point
from tilexplore.maps.threads import Fragment

M, N, K = range(3)
# The rows and the columns of each operand, as `tx.fragment` has them. CuTe's B is (N, K).
AXES = {"a": (M, K), "b": (K, N), "c": (M, N)}
SIDES = ("source", "destination")


def _at(layout: Map, *coordinate: Index) -> Index:
    coords = coordinate if coordinate[1:] else tree.split(coordinate[0], layout.extents)
    return layout.apply(coords).outputs[0]


class Atom(NamedTuple):
    """One operand of one instruction. Its `axes` say which of M, N and K its tile has, in order."""

    held: Fragment
    axes: tuple[int, int]

    def cell(self, thread: Index, value: Index) -> dict[int, Index]:
        warp, lane = divmod(thread, self.held.lanes)
        return dict(zip(self.axes, self.held.apply((value, lane, warp)).outputs, strict=True))


@dataclass(frozen=True)
class TiledMma:
    """An MMA atom of this `shape`, with its three `atoms`, tiled as CuTe does.

    `threads` numbers (thread of the atom, M, N, K). Each axis of the tile has a `permutation`.
    """

    atoms: tuple[Atom, Atom, Atom]
    shape: tuple[int, ...]
    threads: Layout
    permutation: tuple[Layout, ...]

    def __post_init__(self) -> None:
        counts = {atom.held.values.extents[0] for atom in self.atoms}
        if len(self.threads.extents) != 4 or counts != {self.threads.extents[0]}:
            raise Error(
                f"The thread layout {self.threads} needs four modes: the atom's {max(counts)} "
                "threads, and its copies along M, N and K."
            )
        basic.left_inverse(self.threads)
        for name, size, each in zip("MNK", self.reach, self.permutation, strict=True):
            if each.size % size or len(each.outputs) > 1 or not each.is_contiguous or each.origin:
                raise Error(
                    f"The permutation of {name} is {each}, but must reorder a multiple of the "
                    f"{size} cells that the threads cover at once."
                )

    @property
    def reach(self) -> list[int]:
        """The extents that all threads cover with one instruction each."""
        return [a * b for a, b in zip(self.shape, self.threads.extents[1:], strict=True)]

    @property
    def tile(self) -> tuple[int, ...]:
        return tuple(each.size for each in self.permutation)

    @property
    def repeats(self) -> list[int]:
        return [size // each for size, each in zip(self.tile, self.reach, strict=True)]

    def position(self, axis: int, cell: Index, copy: Index, repeat: Index) -> Index:
        """Cells of the atom come first, then its copies over threads, and then over registers."""
        index = cell + self.shape[axis] * copy + self.reach[axis] * repeat
        return _at(self.permutation[axis], index)

    @property
    def operands(self) -> dict[str, Fragment]:
        found = {}
        for name, atom in zip(AXES, self.atoms, strict=True):
            tile = tuple(self.tile[axis] for axis in AXES[name])
            share = _MmaShare(self, name, atom.held.dtype)
            found[name] = Fragment(share, tile, atom.held.lanes if atom.held.lanes > 32 else 32)
        return {name: each.within(self) for name, each in found.items()}


@dataclass(frozen=True, repr=False)
class _MmaShare(Map):
    """From (thread, value) to a cell of one operand of a TiledMma."""

    tiled: TiledMma
    name: str
    dtype: str | None

    input_names = ("thread", "value")
    outputs = dims(2)

    def __post_init__(self) -> None:
        vars(self).update(shape=(self.tiled.threads.cosize, math.prod(self._value_digits)))

    @property
    def _atom(self) -> Atom:
        return self.tiled.atoms[list(AXES).index(self.name)]

    @property
    def _value_digits(self) -> list[int]:
        repeats = (self.tiled.repeats[axis] for axis in sorted(AXES[self.name]))
        return [self._atom.held.values.extents[1], *repeats]

    @cached_property
    def _inverse(self) -> Layout:
        return basic.left_inverse(self.tiled.threads)

    def _split(self, coords: Sequence[Index]) -> tuple[Sequence[Index], Sequence[Index], Index]:
        threads = self.tiled.threads
        flat = _at(self._inverse, coords[0]) % threads.size
        status = arrays.where(_at(threads, flat) == coords[0], LIVE, PADDING)
        return tree.split(flat, threads.extents), tree.split(coords[1], self._value_digits), status

    def apply(self, coords: Sequence[Index]) -> Image:
        (thread, *copies), (value, *repeats), status = self._split(coords)
        cell, axes = self._atom.cell(thread, value), AXES[self.name]
        repeat = dict(zip(sorted(axes), repeats, strict=True))
        found = (self.tiled.position(n, cell[n], copies[n], repeat[n]) for n in axes)
        return Image(tuple(found), status)

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        (thread, *copies), (value, *repeats), status = self._split(coords)
        cell, live = self._atom.cell(thread, value), status == LIVE
        inside = [cell[axis] for axis in AXES[self.name]]
        return [
            Line(
                "thread is", (Number(thread), " of the atom at (M, N, K) = ", *point(copies)), live
            ),
            Line("value is", (Number(value), " of the atom, in repeat ", *point(repeats)), live),
            Line("in the atom", point(inside), live),
            Line("to", point(self.apply(coords).outputs, "result"), live),
            Line("padding", ("this thread takes no part",), status != LIVE),
        ]

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        return tuple((0, self.tiled.tile[axis] - 1) for axis in AXES[self.name])

    @property
    def may_pad(self) -> bool:
        return self.tiled.threads.has_holes

    def __repr__(self) -> str:
        return f"<{self.name.upper()} of a {'×'.join(map(str, self.tiled.tile))} TiledMMA>"


@dataclass(frozen=True)
class TiledCopy:
    """A copy atom tiled as CuTe does. `values` takes (thread, value) to an index of the `tiler`.

    That is for the atom's `reference` side. Its `sides`, source and destination, number the same
    elements, but may give them to other threads.
    """

    values: Layout
    tiler: tuple[Layout, ...]
    sides: tuple[Layout, Layout]
    reference: Layout
    dtype: str | None = None

    def __post_init__(self) -> None:
        layouts = (self.values, self.reference, *self.sides)
        if any(
            len(each.extents) != 2 or len(each.outputs) > 1 or not each.size for each in layouts
        ):
            raise Error("The layouts of a copy each need two modes, (thread, value), and strides.")
        threads, count = self.reference.extents
        is_whole = not (self.values.extents[0] % threads or self.values.extents[1] % count)
        sizes = {(each.extents[0], each.cosize) for each in layouts[1:]}
        if not is_whole or sizes != {(threads, self.reference.size)}:
            raise Error(
                f"{self.values} must be whole copies of the atom {self.reference}, whose source "
                "and destination must have the same threads and elements."
            )
        if self.values.cosize > math.prod(each.size for each in self.tiler):
            raise Error(f"{self.values} reaches past the tiler {tree.show(self.tiler)}.")

    @property
    def tile(self) -> tuple[int, ...]:
        return tuple(each.cosize for each in self.tiler)

    @property
    def operands(self) -> dict[str, Fragment]:
        atoms = {"c": self.reference, **dict(zip(SIDES, self.sides, strict=True))}
        return {
            name: Fragment(_CopyShare(self, atom, self.dtype), self.tile).within(self)
            for name, atom in atoms.items()
        }


def in_registers(source: Layout, destination: Layout) -> Layout:
    """The side that CuTe takes as the reference, where a print omits it: the one in registers.

    The side in memory has more values a thread, or else longer runs of them.
    """

    def spread(side: Layout) -> tuple[int, int]:
        values = side.modes[-1]
        return values.size, [*strides.merge(values.leaves), (1, 0)][0][0]

    return min(destination, source, key=spread)


@dataclass(frozen=True, repr=False)
class _CopyShare(Map):
    """From (thread, value) to a cell of the tile, on one side of a TiledCopy."""

    tiled: TiledCopy
    atom: Layout
    dtype: str | None = dataclasses.field(compare=False)

    input_names = ("thread", "value")
    may_pad = False

    def __post_init__(self) -> None:
        threads, count = self.tiled.values.extents
        repeats = count // self.tiled.reference.extents[1]
        vars(self).update(shape=(threads, repeats * self.atom.extents[1]))

    @property
    def outputs(self) -> tuple[str, ...]:
        return dims(len(self.tiled.tiler))

    def _referred(self, coords: Sequence[Index]) -> tuple[Index, Index]:
        """The thread and the value that have the same element on the reference side."""
        reference = self.tiled.reference
        (group, thread), (repeat, value) = map(divmod, coords, self.atom.extents)
        flat = _at(basic.right_inverse(reference), _at(self.atom, thread, value))
        (thread, value), (threads, count) = tree.split(flat, reference.extents), reference.extents
        return group * threads + thread, repeat * count + value

    def apply(self, coords: Sequence[Index]) -> Image:
        index, tiler = _at(self.tiled.values, *self._referred(coords)), self.tiled.tiler
        return Image(tuple(map(_at, tiler, tree.split(index, [each.size for each in tiler]))))

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        referred = self._referred(coords)
        moved = [Line("in registers", ("(thread, value) ", *point(referred)))]
        return [
            *moved * (self.atom != self.tiled.reference),
            *(
                ln.passing(ln.label.replace("offset", "index"))
                for ln in self.tiled.values.steps(referred)
            ),
            Line("to", point(self.apply(coords).outputs, "result")),
        ]

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        return tuple((0, extent - 1) for extent in self.tiled.tile)

    def __repr__(self) -> str:
        return f"<a side of a {'×'.join(map(str, self.tiled.tile))} TiledCopy>"
