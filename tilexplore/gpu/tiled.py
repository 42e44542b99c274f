"""Tiled tensor maps: the TMA copies a box of a tensor to or from shared memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from tilexplore.errors import Error, integers
from tilexplore.gpu import engine, rules
from tilexplore.gpu.engine import Checks, Engine
from tilexplore.gpu.rules import Descriptor
from tilexplore.gpu.tma_dumps import TmaDump
from tilexplore.lazy import jax, pytree
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Extents, Index, Mask
from tilexplore.notation.source import TMA_DUMP
from tilexplore.views import access
from tilexplore.views.view import View


@dataclass(frozen=True)
class Box:
    """The plan of a tiled tensor map: its descriptor, and the box that one copy takes."""

    descriptor: Descriptor
    box: tuple[int, ...]

    writable = True

    @property
    def steps(self) -> tuple[int, ...]:
        return (*self.descriptor.element_strides[:-1], 1)

    @property
    def tile_shape(self) -> tuple[int, ...]:
        return tuple(-(-n // max(step, 1)) for n, step in zip(self.box, self.steps, strict=False))

    def broken(self) -> Iterator[str]:
        inner = self.box[-1] if self.box else 0
        yield from self.descriptor.broken(inner, "The box's last extent", tiled=True)
        for axis, extent in enumerate(self.box):
            what = f"The box's extent on axis {axis}"
            yield from rules.about("box", axis, rules.in_range(what, extent, 1, 256))
        if self.descriptor.machine.has_tma and inner > 0:
            rows = math.prod(self.tile_shape[:-1])
            yield from rules.about("box", None, self.descriptor.shared_rules(rows, inner))

    def doubts(self) -> Iterator[str]:
        return self.descriptor.doubts()

    def cells(self, start: Sequence[Index], tile: Sequence[Index]) -> list[Index]:
        """The tensor coordinates of these cells of the tile."""
        return [at + n * step for at, n, step in zip(start, tile, self.steps, strict=True)]

    def checked(self, coords: object, *, store: bool) -> tuple[list[Index], Mask | None]:
        start, checks = engine.read_coords(coords, len(self.box), "The coordinates"), Checks([], [])
        checks.start(self.descriptor, start)
        for axis, at in enumerate(start if store else ()):
            checks.range(f"In a store, coordinate {axis}", at, 0, 2**31 - 1)
        packing, swizzle = self.descriptor.packing, self.descriptor.swizzle
        if store and packing == "16U4_ALIGN16B":
            checks.broken.append(f"{packing} only loads. Store with packing='16U4_ALIGN8B'.")
        if not store and packing == "16U6_ALIGN16B" and swizzle == "128B_ATOM_64B":
            checks.broken.append(f"{packing} with {swizzle} only stores. Load with swizzle=128.")
        return start, checks.verdict("This store" if store else "This load")

    def load_box(self, data: View, coords: object) -> jax.Array:
        start, legal = self.checked(coords, store=False)
        return engine.fetch(
            data, self.descriptor, self.cells(start, arrays.open_grid(self.tile_shape)), legal
        )

    def store_box(self, data: View, coords: object, tile: ArrayLike) -> jax.Array:
        start, legal = self.checked(coords, store=True)
        engine.require_modelled(self.descriptor)
        tile = tile.read() if isinstance(tile, View) else access.as_array(tile, "A tile")
        if tile.shape not in (self.tile_shape, ()):
            raise Error(f"A store takes a tile of shape {self.tile_shape}, but got {tile.shape}.")
        cells = self.cells(start, arrays.open_grid(self.tile_shape))
        return data.store(tuple(cells), tile, checked=True, mask=legal)


@pytree
class TensorMap(Engine):
    """A TMA descriptor, checked against the hardware's rules, and the copies that it makes.

    >>> import numpy as np
    >>> t = TensorMap(np.arange(24, dtype=np.float32).reshape(3, 8), box=(2, 8))
    >>> t.load((2, 4)).astype(int).tolist()
    [[20, 21, 22, 23, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0]]

    `array` is an array or a strided view. A shape with `dtype=`, a layout or a ShapeDtypeStruct
    describes a tensor without data. Lists are outermost first, the reverse of CUDA's.

    The text that CuTe or FlashInfer prints when a descriptor fails may stand alone for all of it.
    """

    _plan: Box

    def __init__(
        self,
        array: object,
        box: Extents | None = None,
        *,
        swizzle: int | str | None = None,
        element_strides: Extents | None = None,
        fill: str = "zero",
        **tensor: Any,
    ) -> None:
        if box is None:
            self._adopt_dump(array, bool(swizzle or element_strides or fill != "zero" or tensor))
            return
        data, descriptor = engine.describe(
            array, element_strides=element_strides, swizzle=swizzle, fill=fill, **tensor
        )
        extents = integers(box, "An extent of the box")
        if len(extents) != len(descriptor.shape):
            raise Error(
                f"box={extents} must have an extent for each axis of shape {descriptor.shape}."
            )
        self._adopt(data, Box(descriptor, extents))

    def _adopt_dump(self, text: object, has_options: bool) -> None:
        if not isinstance(text, str) or not TMA_DUMP.search(text) or has_options:
            raise Error("A tensor map needs a box, as in box=(8, 64); or a failure's dump, alone.")
        dump = TmaDump.of(text)
        plan = Box(dump.descriptor, dump.box)
        rules.refuse("This descriptor", list(map(dump.reworded, plan.broken())))
        rules.warn(map(dump.reworded, plan.doubts()))
        vars(self).update(_data=None, _plan=plan)

    @property
    def box(self) -> tuple[int, ...]:
        return self._plan.box

    def load(self, coords: object) -> jax.Array:
        """The tile whose first cell is at `coords`. Cells outside the tensor get the fill."""
        return self._plan.load_box(self.data, coords)

    def store(self, coords: object, tile: ArrayLike) -> jax.Array:
        """The new array, with `tile` at `coords`. Cells past the tensor's end are dropped."""
        return self._plan.store_box(self.data, coords, tile)

    def _as_view(self) -> View:
        return self.data._copied_by(self._plan)

    def __repr__(self) -> str:
        options = ", ".join([f"box={self.box}", *engine.shown_options(self.descriptor)])
        return f"<TensorMap {self.dtype}{list(self.shape)}, {options}>"
