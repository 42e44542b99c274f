"""A window on the tensor as linked panels, and the decoding of each value in it."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tilexplore.maps.arrays import Ints
from tilexplore.maps.text import Line
from tilexplore.quant.grid import Place
from tilexplore.ui import board
from tilexplore.ui.explorers.quantization import arithmetic
from tilexplore.ui.explorers.quantization.arithmetic import indexed, real
from tilexplore.ui.explorers.quantization.shades import Shades
from tilexplore.ui.explorers.quantization.study import Study
from tilexplore.ui.scene import Mark, Panel, Rule


@dataclass(frozen=True, eq=False)
class Window:
    """The part of a tensor on show: rows and columns of its last two axes, the others `at` some
    position.
    """

    study: Study
    at: tuple[int, ...]
    rows: Ints
    cols: Ints

    @cached_property
    def coords(self) -> tuple[Ints, ...]:
        down, across = board.cross(self.rows, self.cols)
        plane = (down, across)[-self.study.original.ndim :]
        return (*(np.full_like(down, each) for each in self.at), *plane)

    @cached_property
    def place(self) -> Place:
        return self.study.packed.grid.locate(self.coords)

    @cached_property
    def original(self) -> NDArray[np.floating]:
        return self.study.original[self.coords]

    @cached_property
    def decoded(self) -> NDArray[np.floating]:
        return self.study.decoded[self.coords]

    @cached_property
    def shades(self) -> Shades:
        return Shades.of(self.original, self.decoded)

    def _grid(
        self, title: str, caption: str, values: NDArray[np.floating], gain: float = 1
    ) -> Panel:
        grid, rank = self.study.packed.grid, self.study.original.ndim
        sides = (1, 1) if grid.is_flat else (1, *grid.block)[-2:]
        edges = (
            board.before_multiples(at, side) if side > 1 else []
            for at, side in zip((self.rows, self.cols), sides, strict=True)
        )
        rules = [Rule("tile", *edges)]
        plain = board.plain(
            f"dim{rank - 2}" * (rank > 1), self.rows, f"dim{rank - 1}", self.cols, rules
        )
        panel = plain.paint(
            title, caption, cells=np.arange(len(values)), colors=self.shades.colors(gain * values)
        )
        rows, cols = (1, *self.study.original.shape)[-2:]
        return dataclasses.replace(
            panel,
            label=(real(values),),
            rows=dataclasses.replace(panel.rows, extent=rows),
            cols=dataclasses.replace(panel.cols, extent=cols),
        )

    def _scales(self) -> Panel:
        packed, scale = self.study.packed, self.place.scale
        if len(scale) == 1:
            width = board.line_width(int(scale[0].max() - scale[0].min()) + 1)
            first = np.unique(scale[0], return_inverse=True)[1]
            scale = (first // width, first % width)
        down, across = (np.unique(each) for each in scale[-2:])
        top = np.float32(max(packed.grid.scheme.ends, key=abs))
        reach = packed.scaled(abs(top), lambda blocks: blocks[self.place.scale], np)
        names = [f"block {name}" for name in ("row", "column")]
        held = board.plain(names[0], down, names[1], across)
        panel = held.holding(
            "Scales",
            "colour: the most a block can hold",
            scale[-2:],
            self.shades.colors(reach),
            [],
            noun="scale",
        )
        owners = held.first_items(panel.cells)
        return dataclasses.replace(
            panel,
            label=(real(packed.scales[self.place.scale][owners]),),
            exists=owners >= 0,
            marks=0 * owners,
        )

    def panels(self) -> list[Panel]:
        error = self.decoded - self.original
        worst = float(abs(error).max())
        gain = 2.0 ** max(math.floor(math.log2(self.shades.limit / worst)), 0) if worst else 1
        flags = np.where(self.study.quality.clipped[self.coords], Mark.FLAG, Mark.NONE)
        return [
            self._grid("Original", "drag the box to another block", self.original),
            dataclasses.replace(
                self._grid("Decoded", "what is read back", self.decoded), marks=flags
            ),
            self._grid(
                "Error",
                f"magnified {gain:g} times" if gain > 1 else "decoded − original",
                error,
                gain,
            ),
            self._scales(),
        ]

    def lines(self) -> Iterator[Line]:
        *fields, last = arithmetic.lines(self.study.packed, self.coords)
        yield Line("value", (*indexed("x", self.coords), " = ", real(self.original)))
        yield from fields
        yield Line(last.label, (*last.text, ", off by ", real(self.decoded - self.original)))
