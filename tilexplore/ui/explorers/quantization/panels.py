"""A window on the tensor as linked panels, and the decoding of each value in it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilexplore import dtypes
from tilexplore.maps.arrays import Ints
from tilexplore.maps.text import Line, Number, Text, joined
from tilexplore.quant.grid import Place
from tilexplore.quant.packed import level_of
from tilexplore.ui import board, palette
from tilexplore.ui.charts import number
from tilexplore.ui.explorers.quantization.study import Study
from tilexplore.ui.scene import Legend, Mark, Panel, Rule

SHADES = 65
# Grey in the middle, so that both themes' outlines show on it.
DIVERGING = ("#2166ac", "#67a9cf", "#c8c8c8", "#ef8a62", "#b2182b")
COLORS = [palette.mix(DIVERGING, place) for place in np.linspace(0, 1, SHADES).tolist()]


def _real(values: ArrayLike, role: Any = "") -> Number:
    return Number(np.asarray(values, np.float32), role=role)


def _indexed(name: str, coords: Sequence[Ints]) -> Text:
    return (f"{name}[", *joined(", ", [(Number(at),) for at in coords]), "]")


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
    def limit(self) -> float:
        return float(max(abs(self.original).max(), abs(self.decoded).max())) or 1.0

    def _colors(self, values: NDArray[np.floating]) -> Ints:
        """By the square root, so that one outlier leaves the rest visible."""
        place = np.sign(values) * np.sqrt(np.minimum(abs(values.astype(float)) / self.limit, 1))
        colors: Ints = 1 + np.rint((place + 1) / 2 * (SHADES - 1)).astype(np.int64)
        return colors

    def legend(self) -> Legend:
        ticks = [
            ((root + 1) / 2, number(root * abs(root) * self.limit, 2))
            for root in (-1, -0.5, 0, 0.5, 1)
        ]
        return Legend("value", COLORS, ticks)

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
            title, caption, cells=np.arange(len(values)), colors=self._colors(gain * values)
        )
        rows, cols = (1, *self.study.original.shape)[-2:]
        return dataclasses.replace(
            panel,
            label=(_real(values),),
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
            self._colors(reach),
            [],
            noun="scale",
        )
        owners = held.first_items(panel.cells)
        return dataclasses.replace(
            panel,
            label=(_real(packed.scales[self.place.scale][owners]),),
            exists=owners >= 0,
            marks=0 * owners,
        )

    def panels(self) -> list[Panel]:
        error = self.decoded - self.original
        worst = float(abs(error).max())
        gain = 2.0 ** max(math.floor(math.log2(self.limit / worst)), 0) if worst else 1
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
        packed, (word, shift, scale) = self.study.packed, self.place
        scheme = packed.grid.scheme
        words, width = packed.words[word].astype(np.int64), dtypes.bits_of(scheme.word)
        fields = words >> shift & 2**scheme.bits - 1
        yield Line("value", (*_indexed("x", self.coords), " = ", _real(self.original)))
        for low in range(0, width, scheme.bits):
            high = low + scheme.bits
            bits = (
                [Number(words >> high, width - high)] * (high < width)
                + [Number(fields, scheme.bits, "key")]
                + [Number(words % 2**low, low)] * (low > 0)
            )
            text = (
                *_indexed("values", word),
                " = ",
                *joined(" ", [(each,) for each in bits]),
                f", bits {low}–{high - 1}",
            )
            yield Line("word", text, shift == low)
        how = (
            "in the table"
            if scheme.table
            else f"less {scheme.bias}"
            if scheme.bias
            else f"as {scheme.value}"
        )
        levels, scales = _real(level_of(fields, scheme, np)), _real(packed.scales[scale])
        yield Line("field", (Number(fields, role="key"), f", {how}, is level ", levels))
        named: list[Text] = [(*_indexed("scales", scale), " = ", scales)]
        product: Text = (levels, " × ", scales)
        if packed.tensor_scale is not None:
            named, product = (
                [*named, ("tensor_scale = ", _real(packed.tensor_scale))],
                (*product, " × ", _real(packed.tensor_scale)),
            )
        if packed.offsets is not None:
            offsets = _real(packed.offsets[scale])
            named, product = (
                [*named, (*_indexed("offsets", scale), " = ", offsets)],
                (*product, " + ", offsets),
            )
        yield Line("scale", joined(", ", named))
        yield Line(
            "decoded",
            (
                *product,
                " = ",
                _real(self.decoded, "result"),
                ", off by ",
                _real(self.decoded - self.original),
            ),
        )
