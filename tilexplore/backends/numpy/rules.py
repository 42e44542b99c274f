"""Simple statements in NumPy. A tile has its real cells only, and a stage lies under its layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilexplore import dtypes
from tilexplore.analysis.cost import Traffic, touched
from tilexplore.backends import reductions
from tilexplore.backends.reductions import aligned
from tilexplore.errors import Error
from tilexplore.ir import sites
from tilexplore.ir.expressions import Level, evaluate
from tilexplore.ir.primitives import cast
from tilexplore.ir.program import (
    Apply,
    Contract,
    Coords,
    Dim,
    Leaf,
    Load,
    Part,
    Reduce,
    Store,
    Value,
)
from tilexplore.maps import arrays


@dataclass
class Cells:
    """An array that is read and written at one array of coordinates per axis."""

    data: Any

    def read(self, coords: Sequence[Any]) -> Any:
        return self.data[tuple(coords)]

    def write(self, coords: Sequence[Any], values: Any) -> None:
        self.data[tuple(coords)] = values


@dataclass
class Staged(Cells):
    """`data` is flat, and the stage's layout leads into it."""

    value: Value

    def _offsets(self, coords: Sequence[Any]) -> Any:
        assert self.value.stage
        (offsets,), _ = self.value.stage.layout.apply(coords)
        return np.broadcast_to(offsets, arrays.common_shape(coords, "Coordinates"))

    def read(self, coords: Sequence[Any]) -> Any:
        return self.data[self._offsets(coords)]

    def write(self, coords: Sequence[Any], values: Any) -> None:
        self.data[self._offsets(coords)] = values


@dataclass
class Memory:
    traffic: Traffic
    cells: dict[Value, Cells] = field(default_factory=dict)
    at: dict[Level, int] = field(default_factory=dict)

    def shape(self, dims: Sequence[Dim]) -> tuple[int, ...]:
        return tuple(len(dim.cells(self.at)) for dim in dims)

    def positions(self, dim: Dim, axes: Sequence[str]) -> Any:
        """Absolute, and ready to broadcast against a tile with these axes."""
        cells = dim.cells(self.at)
        if dim.cut and dim.cut.single:
            return np.array(cells.start)
        return aligned(np.arange(cells.start, cells.stop), [dim.axis], axes)

    def local(self, value: Value, positions: Sequence[Any]) -> list[Any]:
        return [
            (at - evaluate(dim.start, self.at)) * (dim.axis not in value.repeated)
            for dim, at in zip(value.dims, positions, strict=True)
        ]

    def tile(self, part: Part) -> Any:
        """The cells of a part, without its windows. Nothing is counted."""
        axes = [dim.axis for dim in part.dims]
        positions = [self.positions(dim, axes) for dim in part.box]
        return np.asarray(self.cells[part.value].read(self.local(part.value, positions)))

    def run(self, leaf: Leaf) -> None:
        read = 0
        with np.errstate(all="ignore"):
            if isinstance(leaf, Store):
                self._store(leaf)
            elif isinstance(leaf, Load):
                tile, read = self._load(leaf)
                self._define(leaf.result, tile)
            else:
                self._define(leaf.result, self._compute(leaf))
        part = touched(leaf)
        self.traffic.add(leaf, read, math.prod(self.shape(part.box)) if part else 0)

    def _define(self, value: Value, tile: Any) -> None:
        dtype, shape = dtypes.numpy_dtype(value.dtype), self.shape(value.dims)
        tile = np.broadcast_to(cast(tile, dtype), shape)
        if value.stage:
            # Slots that only a larger array would use are left out.
            staged = self.cells[value] = Staged(None, value)
            offsets = staged._offsets(arrays.open_grid(shape))
            staged.data = np.zeros(offsets.max(initial=0) + 1, dtype)
            staged.data[offsets] = tile
        else:
            self.cells[value] = Cells(tile.copy())

    def _load(self, load: Load) -> tuple[Any, int]:
        """The tile, and how many bits of memory it took."""
        part, pick, axes = load.source, load.pick, load.result.axes
        positions: list[Any] = []
        inside: Any = np.True_
        for dim in part.box:
            window, own = part.window(dim.axis), dim.cells(self.at)
            if pick and pick.axis == dim.axis:
                at = aligned(self.cells[pick.positions].data, pick.positions.axes, axes).astype(
                    np.int64
                )
                valid = (at >= own.start) & (at < own.stop)
                if not pick.fill and not valid.all():
                    raise out_of_range(
                        load, f"Position {at[~valid].flat[0]}", f"{own.start} to {own.stop - 1}"
                    )
            elif window:
                at = self.positions(dim, axes) + evaluate(window.shift, self.at)
                valid = (at >= evaluate(window.low, self.at)) & (
                    at < evaluate(window.high, self.at)
                )
            else:
                at, valid = self.positions(dim, axes), np.True_
            positions.append(np.where(valid, at, own.start))
            inside = inside & valid
        fill = (
            pick.fill.value if pick and pick.fill else dtypes.numpy_dtype(load.result.dtype).type(0)
        )
        has_cells = all(dim.extent for dim in part.box)
        found = (
            self.cells[part.value].read(self.local(part.value, positions)) if has_cells else fill
        )
        bits = sum(
            read.bits
            * math.prod(
                max(evaluate(high, self.at) - evaluate(low, self.at), 0)
                for low, high in read.spans(part).values()
            )
            for read in load.reads()
        )
        return np.where(inside, found, fill), bits

    def _store(self, store: Store) -> None:
        target, source = store.target, store.source
        axes = [dim.axis for dim in target.dims]
        coords = self.local(target.value, [self.positions(dim, axes) for dim in target.box])
        buffer = self.cells[target.value]
        tile = cast(aligned(self.cells[source].data, source.axes, axes), buffer.data.dtype)
        buffer.write(coords, buffer.read(coords) + tile if store.add else tile.copy())

    def _compute(self, leaf: Leaf) -> Any:
        assert not isinstance(leaf, Load | Store)
        axes = leaf.result.axes
        if isinstance(leaf, Apply):
            return leaf.formula.in_numpy(
                *(aligned(self.cells[v].data, v.axes, axes) for v in leaf.operands)
            )
        if isinstance(leaf, Coords):
            return self.positions(leaf.result.dims[0], axes)
        if not isinstance(leaf, Contract | Reduce):
            return evaluate(leaf.expression, self.at)
        dtype = reductions.working_type(leaf)
        if isinstance(leaf, Reduce):
            return reductions.fold(
                self.cells[leaf.source].data.astype(dtype), leaf.source.axes, leaf, np
            )
        a, b = (self.cells[value].data.astype(dtype) for value in leaf.operands)
        if leaf.monoid == "sum":
            return np.einsum(
                reductions.subscripts(*leaf.operands, leaf.result), a, b, optimize=a.size > 256
            )
        axes = (*(dim.axis for dim in leaf.over), *axes)
        sums = aligned(a, leaf.operands[0].axes, axes) + aligned(b, leaf.operands[1].axes, axes)
        return reductions.fold(sums, axes, leaf, np)


def out_of_range(load: Load, what: str, span: str) -> Error:
    assert load.pick
    return sites.refusal(
        f"{what} is outside the tile on axis {load.pick.axis}, which has {span}, and nothing wraps "
        "round. Fix the positions, or pass fill= to take.",
        load.site,
    )
