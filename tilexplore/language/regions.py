"""Regions, and the loops that hand them out."""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np
from jax.typing import DTypeLike

from tilexplore import limits
from tilexplore.errors import Error, brief, integer
from tilexplore.ir import sites
from tilexplore.ir.expressions import Expression, Level
from tilexplore.ir.ops import Elementwise
from tilexplore.ir.orders import Order
from tilexplore.ir.program import Loop, Statement, When
from tilexplore.ir.sites import Site
from tilexplore.ir.types import runnable
from tilexplore.ir.values import Dim, Stage
from tilexplore.language import axes as by_name
from tilexplore.language import block_orders, guards, randomness, stages
from tilexplore.language.arithmetic import Arithmetic, Number, Whole
from tilexplore.language.boxes import Box
from tilexplore.language.cellwise import filling, iota
from tilexplore.language.free_sizes import TileSize
from tilexplore.language.positions import Position
from tilexplore.language.recorder import current
from tilexplore.language.tiles import Tile, as_tile, elementwise


class ByAxis(Arithmetic):
    """A position for each axis. It stands in for a method, for which `step.index == 0` would
    quietly be False."""

    _no_value = 'start, stop and index take the name of an axis, as in step.index("k").'

    def __init__(self, expression: Callable[[str], Expression]) -> None:
        super().__init__()
        self._expression = expression

    def __call__(self, axis: str) -> Position:
        return Position(self._expression(axis))


class Region(Box):
    """The tile that one iteration of a loop works on. An axis that no loop has cut is whole."""

    def __repr__(self) -> str:
        return f"<Region {', '.join(f'{axis}={level.tile}' for axis, level in self._cuts.items())}>"

    def _dim(self, axis: str) -> Dim:
        self._require_live()
        return Dim(axis, current().extent(axis), self._cuts.get(axis))

    def walk(self, axes: str = "", /, **tiles: int) -> "Tiling":
        """Go through smaller tiles of this region in order, with the last axis fastest."""
        return Tiling(self, axes, tiles, parallel=False)

    def parallel(self, axes: str = "", /, **tiles: int) -> "Tiling":
        """Hand smaller tiles of this region to workers in the block, such as its warps."""
        return Tiling(self, axes, tiles, parallel=True)

    @property
    def start(self) -> ByAxis:
        """The first position along an axis."""
        return ByAxis(lambda axis: current().edge(self._dim(axis), is_stop=False))

    @property
    def stop(self) -> "ByAxis":
        """One past the last position that exists."""
        return ByAxis(lambda axis: current().edge(self._dim(axis), is_stop=True))

    @property
    def index(self) -> "ByAxis":
        """Which tile this is along an axis, within the region that it was cut from."""
        return ByAxis(lambda axis: current().index(self._dim(axis)))

    def coords(self, axis: str) -> Tile:
        """The absolute position of each cell along an axis, as an i32 tile."""
        dim = self._dim(axis)
        return as_tile(self.start(axis)) if dim.is_single else Tile(iota(dim))

    def random(self, axes: str, seed: Whole) -> Tile:
        """Uniform f32 in [0, 1), from the seed and the coordinates along these axes alone.

        `seed` is a whole number of 32 bits, or an integer tile.
        """
        if not isinstance(seed, Arithmetic):
            if not -(2**31) <= (number := integer(seed, "A seed")) < 2**32:
                raise Error(f"A seed has 32 bits, but this is {brief(number)}. Take it % 2**32.")
            seed = as_tile(np.uint32(number % 2**32))
        if (seed := as_tile(seed)).dtype.kind not in "iu":
            raise Error(f"A seed is a whole number, but this is {seed!r}. Pass an integer.")
        coordinates = list(map(self.coords, by_name.names_in(axes)))
        return randomness.uniform(
            Tile(seed._in_registers()), coordinates, lambda f, *x: elementwise(f, x)
        )

    def _dims(self, axes: object) -> tuple[Dim, ...]:
        dims = tuple(map(self._dim, by_name.names_in(axes)))
        for dim in dims:
            if current().scopes[-1].cuts.get(dim.axis) != dim.cut:
                raise Error(
                    f"This buffer would be made afresh for each tile of {dim.axis}, but cover "
                    f"{by_name.describe(dim)}. Make it before that loop, or from that loop's "
                    "region."
                )
        return tuple(dim for dim in dims if not dim.is_single)

    def _buffer(
        self,
        dims: tuple[Dim, ...],
        value: Arithmetic | Number,
        dtype: str,
        stage: Stage | None = None,
    ) -> Tile:
        recorder = current()
        like, is_tile = (
            recorder.value(dims, dtype, mutable=True, stage=stage),
            isinstance(value, Arithmetic),
        )
        buffer = Tile(
            recorder.define(Elementwise, like, filling(0 if is_tile else value, dtype), ())
        )
        if is_tile:
            buffer[...] = value
        return buffer

    def full(self, axes: str, value: Arithmetic | Number, dtype: DTypeLike = "f32") -> Tile:
        """A buffer in registers, over these axes of the region. `value` is a number or a tile."""
        return self._buffer(self._dims(axes), value, runnable(dtype))

    def zeros(self, axes: str, dtype: DTypeLike = "f32") -> Tile:
        return self.full(axes, 0, dtype)

    def scratch(
        self,
        axes: str,
        dtype: DTypeLike = "f32",
        *,
        layout: stages.GivenLayout = None,
        swizzle: int | None = None,
        pad: int = 0,
    ) -> Tile:
        """A buffer of zeros in shared memory, laid out as a stage is."""
        dims, name = self._dims(axes), runnable(dtype)
        plan = stages.plan(dims, name, layout, swizzle, pad, None, 1)
        return self._buffer(dims, 0, name, stage=plan)


class Tiling:
    """What a for statement loops over. Its body is recorded twice, and both must agree."""

    def __init__(
        self,
        region: Region,
        axes: object,
        tiles: Mapping[str, int | TileSize],
        *,
        parallel: bool,
        grid: bool = False,
    ) -> None:
        self._region, self._parallel, self._grid = region, parallel, grid
        self._tiles: dict[str, int | None] = dict.fromkeys(by_name.names_in(axes))
        self._is_reversed = False
        self._order: Callable[[Sequence[Level]], Order] | None = None
        self._tuned = {axis for axis, tile in tiles.items() if isinstance(tile, TileSize)}
        for axis, given in tiles.items():
            tile = given._value if isinstance(given, TileSize) else given
            if axis in self._tiles:
                raise Error(
                    f"This loop names axis {axis} twice. Name it bare, or with a tile size."
                )
            self._tiles[axis] = integer(tile, f"The tile size of {axis}", least=1)
            if tile > limits.TILE:
                raise Error(
                    f"The tile size of {axis} is {brief(tile)}. The limit is {limits.TILE:,}."
                )

    def __reversed__(self) -> "Tiling":
        if self._parallel:
            raise Error(
                "Parallel tiles run in any order, so they have no reverse. Reverse a walk, or "
                "choose which blocks start first with .ordered(...)."
            )
        other = copy.copy(self)
        other._is_reversed = not self._is_reversed
        return other

    def _in_order(self, order: Callable[[Sequence[Level]], Order]) -> "Tiling":
        if not self._parallel or self._order:
            raise Error(
                "A parallel loop takes one of grouped and ordered, and a walk neither. A walk "
                "goes forwards, or with reversed(...) backwards."
            )
        other = copy.copy(self)
        other._order = order
        return other

    def grouped(self, **size: int) -> "Tiling":
        """`grouped(m=8)` starts 8 rows of tiles together, column by column, and then the next 8."""
        return self._in_order(lambda levels: block_orders.grouped(levels, size))

    def ordered(self, order: block_orders.GivenOrder) -> "Tiling":
        """Start the tiles in the order of a map or function, from block number to tile."""
        return self._in_order(lambda levels: block_orders.listed(levels, order))

    def _level(self, axis: str, tile: int | None) -> Level:
        recorder, dim = current(), self._region._dim(axis)
        if recorder.scopes[-1].cuts.get(axis) != dim.cut or dim.is_single:
            raise Error(
                f"A loop around this one already cuts axis {axis}. To cut its tile again, give "
                f"that loop a tile size and start from its region, as in step.walk({axis}=8)."
            )
        if dim.cut and dim.cut.tile % (tile or 1):
            raise Error(
                f"Tiles of {tile} do not divide the tile of {dim.cut.tile} that they cut, on axis "
                f"{axis}. Choose an inner size that divides the outer."
            )
        number = recorder.number()
        if recorder.size_uses and axis in self._tuned:
            recorder.size_uses.tuned.add(number)
        return Level(number, axis, dim.extent, tile or 1, self._parallel, tile is None, dim.cut)

    def __iter__(self) -> Iterator[Region]:
        guards.require_plain_for(sys._getframe(1))
        self._region._require_live()
        return self._record(tuple(self._level(*each) for each in self._tiles.items()))

    def _record(self, levels: tuple[Level, ...]) -> Iterator[Region]:
        recorder, frame = current(), sys._getframe(1)
        site, numbers, was_verifying = recorder.site(), recorder.numbers, recorder.verifying
        cuts = {**self._region._cuts, **{level.axis: level for level in levels}}
        if len(recorder.scopes) - 2 >= limits.NESTING:  # the first two are the kernel's own
            raise Error(f"Loops and tests may nest {limits.NESTING} deep. Join some of them.")
        order = self._order(levels) if self._order else None
        recorder.unfinished.append(sites.site_of(frame))
        scope = recorder.open("an iteration of a loop", levels)
        yield Region(cuts)
        body = recorder.close(scope)
        # Loops inside a second pass run once, so the time is not exponential in their depth.
        if not was_verifying:
            watch = guards.Watch(frame, by_identity=False)
            recorder.numbers, recorder.verifying = numbers, True
            scope = recorder.open("an iteration of a loop", levels)
            yield Region(cuts)
            again, recorder.verifying = recorder.close(scope), False
            changing = watch.changed()
            if again != body or changing:
                raise sites.refusal(
                    f"{f'The variable {changing}' if changing else 'What this line does'} changes "
                    "from one iteration to the next, but a body is traced once for all tiles. Keep "
                    'state in a buffer, with x[...] =, and count tiles with step.index("k").',
                    _first_difference(body, again) or site,
                )
        recorder.unfinished.pop()
        if not was_verifying:
            recorder.learn_names()
        recorder.emit(Loop(levels, self._grid, body, site, self._is_reversed, order))


def _first_difference(first: Sequence[Statement], second: Sequence[Statement]) -> Site | None:
    for one, other in zip_longest(first, second):
        if one != other:
            site: Site = (one or other).site
            if isinstance(one, Loop | When) and isinstance(other, Loop | When):
                return _first_difference(one.body, other.body) or site
            return site
    return None
