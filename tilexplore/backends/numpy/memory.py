"""Values in NumPy. A tile has its real cells only, and a stage lies under its layout.

Edges are worked out here from the cells that exist, and share no code with any other back end.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes, limits
from tilexplore.backends.reductions import aligned
from tilexplore.errors import TooLarge
from tilexplore.ir.access import Access, Index
from tilexplore.ir.expressions import Level, Variable, evaluate
from tilexplore.ir.operands import Operand
from tilexplore.ir.primitives import cast
from tilexplore.ir.values import Dim, Value, axes_of
from tilexplore.maps import arrays
from tilexplore.views.decoded import Decoded
from tilexplore.views.view import View

# An input of a program, which is None for a bare shape.
Data: TypeAlias = jax.Array | View | None
# An array of coordinates for each axis.
Coords: TypeAlias = Sequence[np.ndarray]


def check_size(shape: Sequence[int], what: str, way_out: str) -> None:
    if math.prod(shape) > limits.REPLAYED_CELLS:
        raise TooLarge(
            f"{what} has {'×'.join(f'{n:,}' for n in shape)} cells, and a replay holds up to "
            f"{limits.REPLAYED_CELLS:,} in one array. {way_out}"
        )


@dataclass
class Cells:
    """An array that is read and written at one array of coordinates per axis."""

    data: np.ndarray

    def key(self, coords: Coords) -> tuple[np.ndarray, ...]:
        """What indexes `data` there."""
        return tuple(coords)

    def read(self, coords: Coords) -> np.ndarray:
        return np.asarray(self.data[self.key(coords)])


@dataclass
class Boxed(Cells):
    """The part of an output that the chosen blocks can reach, which starts at `corner`."""

    corner: Sequence[int]

    def key(self, coords: Coords) -> tuple[np.ndarray, ...]:
        return tuple(at - first for at, first in zip(coords, self.corner, strict=True))


@dataclass
class Staged(Cells):
    """A tile in shared memory. `data` is flat, and the stage's layout leads into it."""

    value: Value

    def key(self, coords: Coords) -> tuple[np.ndarray, ...]:
        assert self.value.stage
        (offsets,), _ = self.value.stage.layout.apply(coords)
        return (np.broadcast_to(offsets, arrays.common_shape(coords, "Coordinates")),)


@dataclass
class Viewed(Cells):
    """An operand that is a view. Only the cells that are asked for are looked up.

    `data` is its flat buffer, unless that decodes.
    """

    view: View
    operand: Operand
    sizes: Mapping[str, int]

    def read(self, coords: Coords) -> np.ndarray:
        joined = self.operand.joined(coords, self.sizes, self.view.ndim)
        if isinstance(buffer := self.view.buffer, Decoded):
            return np.asarray(buffer.through(self.view._route, joined, np, 0))
        offsets, live = self.view._route.follow(joined, np)
        fill = self.data.dtype.type(self.view._fill(None))
        found = (
            np.where(live, self.data[np.where(live, offsets, 0)], fill) if self.data.size else fill
        )
        return np.broadcast_to(found, np.broadcast_shapes(*map(np.shape, coords)))


class Stray(NamedTuple):
    """Where the `positions` of a gather `along` an axis are not `valid`."""

    along: Index
    positions: np.ndarray
    valid: np.ndarray


class Place(NamedTuple):
    """The absolute position of each cell of an access, ready to broadcast against its tile.

    A cell that is outside a window, or that a gather misses, has some position that is safe.
    """

    positions: list[np.ndarray]
    in_windows: np.ndarray
    gathers: list[Stray]

    @property
    def valid(self) -> np.ndarray:
        valid = self.in_windows
        for each in self.gathers:
            valid = valid & each.valid
        return valid


@dataclass
class Memory:
    """The values so far, and in `at` the loops' indices and the variables.

    Indices may be arrays, if only tiles with no axes vary with them: each is then an array too.
    Such a run `is_speculative`, as tests are not heeded, and so a stray position is no fault.
    """

    cells: dict[Value, Cells] = field(default_factory=dict)
    at: dict[Level | Variable, arrays.Index] = field(default_factory=dict)
    is_speculative: bool = False

    def __getitem__(self, value: Value) -> np.ndarray:
        """A tile in registers."""
        return self.cells[value].data

    def shape(self, dims: Sequence[Dim]) -> tuple[int, ...]:
        return tuple(len(dim.cells(self.at)) for dim in dims)

    def positions(self, dim: Dim, axes: Sequence[str]) -> np.ndarray:
        """Absolute, and ready to broadcast against a tile with these axes."""
        if dim.is_single:
            return np.asarray(evaluate(dim.start, self.at))
        cells = dim.cells(self.at)
        return np.asarray(aligned(np.arange(cells.start, cells.stop), [dim.axis], axes))

    def place(self, access: Access) -> Place:
        axes, found, gathers = axes_of(access.dims), [], []
        in_windows = np.array(True)
        for index in access.indices:
            dim, window, gather = index
            if index.is_aligned:
                found.append(self.positions(dim, axes))
                continue
            start, valid = evaluate(dim.start, self.at), np.array(True)
            if gather:
                at = aligned(self[gather.positions], gather.positions.axes, axes).astype(np.int64)
                valid = (at >= start) & (at < evaluate(dim.stop, self.at))
                gathers.append(Stray(index, at, valid))
            else:
                at = self.positions(dim, axes)
            if window:
                shift, low, high = (evaluate(each, self.at) for each in window[:3])
                at = at + shift
                is_inside = (at >= low) & (at < high)
                valid, in_windows = valid & is_inside, in_windows & is_inside
            found.append(np.where(valid, at, start))
        return Place(found, in_windows, gathers)

    def local(self, value: Value, positions: Coords) -> list[np.ndarray]:
        return [
            (at - evaluate(dim.start, self.at)) * (dim.axis not in value.repeated)
            for dim, at in zip(value.dims, positions, strict=True)
        ]

    def tile(self, access: Access) -> np.ndarray:
        """The cells of an access, with the fill of a window or gather where they are not valid."""
        place, zero = self.place(access), dtypes.numpy_dtype(access.value.dtype).type(0)
        found = np.asarray(zero)
        if all(dim.extent for dim in access.box):
            found = self.cells[access.value].read(self.local(access.value, place.positions))
        if not access.is_aligned:
            found = np.where(place.in_windows, found, zero)
        for (_, _, gather), _, valid in place.gathers:
            found = np.where(valid, found, gather.fill.value if gather and gather.fill else zero)
        return np.broadcast_to(found, self.shape(access.dims)) if access.dims else np.asarray(found)

    def define(self, value: Value, tile: ArrayLike) -> None:
        dtype, shape = dtypes.numpy_dtype(value.dtype), self.shape(value.dims)
        tile = np.broadcast_to(cast(tile, dtype), shape) if shape else cast(tile, dtype)
        if value.stage:
            # Slots that only a larger array would use are left out.
            staged = self.cells[value] = Staged(tile, value)
            (offsets,) = staged.key(arrays.open_grid(shape))
            staged.data = np.zeros(offsets.max(initial=0) + 1, dtype)
            staged.data[offsets] = tile
        else:
            self.cells[value] = Cells(np.array(tile))
