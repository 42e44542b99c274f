"""An im2col map: the image beside the matrix, one filter tap at a time."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from tilexplore.gpu.im2col import Im2colMap
from tilexplore.maps import arrays, tree
from tilexplore.maps.text import Line, Number, point
from tilexplore.ui import board, palette, space
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.scene import Mark, Rule, Scene

MEANINGS: dict[Mark | str, str] = {
    Mark.ELSEWHERE: "not in this load",
    Mark.OVERHANG: "outside the image: filled",
    "mode": "between images",
    "tile": "this tap's column",
}
TAPS = 64


@dataclass(frozen=True)
class Im2colExplorer(Explorer):
    """An im2col load: the image beside the matrix, one filter tap at a time.

    One column of output pixels, from `pixel` on. Channels are left out: each pixel has them all.
    """

    value: Im2colMap
    tap: int
    pixel: int

    @classmethod
    def of(cls, im2col: Im2colMap, *, tap: int = 0, pixel: int = 0) -> "Im2colExplorer":
        return cls(im2col, 0, 0).changed({"tap": tap, "pixel": pixel})

    def declared(self, pending: Entries) -> list[Control]:
        taps, pixels = math.prod(self.value._plan.kernel), math.prod(self.value.output_shape)
        return [
            Control("slider", "tap", "", self.tap, "filter tap", high=taps - 1),
            Control("slider", "pixel", "", self.pixel, "first output pixel", high=pixels - 1),
        ]

    def scene(self) -> Scene:
        plan, extents = self.value._plan, self.value.shape[:-1]
        page = self.tap - self.tap % TAPS
        taps = np.arange(page, min(page + TAPS, math.prod(plan.kernel)))
        # The present tap comes first, so that its items own the pixels that it shares with others.
        tap, row = board.cross(np.r_[self.tap, taps[taps != self.tap]], np.arange(plan.pixels))
        start, offsets = plan.start_of(self.pixel, 0), plan.offsets_of(tap)
        cells = plan.cells(start, offsets, row)
        real, now = arrays.inside(cells, extents), tap == self.tap
        number = tree.join(cells[::-1], extents[::-1])
        colors, legend = palette.by_index("row of the matrix", row, plan.pixels)
        colors = np.where(real & now, colors, 0)
        marks = np.where(real, np.where(now, Mark.NONE, Mark.ELSEWHERE), Mark.OVERHANG)

        names = ["n", *"dhw"[4 - len(extents) :]]
        reach = zip(plan.lower, plan.last, plan.kernel, plan.dilation, extents[1:], strict=True)
        whole = [(min(low, 0), max(last + (k - 1) * gap, n - 1)) for low, last, k, gap, n in reach]
        image = space.grid(names, cells, [(int(cells[0].min()), int(cells[0].max())), *whole])
        inside = arrays.inside(image.places, extents)
        located = image.locate(cells, True)
        owners = image.first_items(located)
        taken = (owners >= 0) & now[owners]
        image = dataclasses.replace(image, exists=image.exists & (inside | (owners >= 0)))
        left = image.paint(
            "Image",
            "number of each pixel",
            cells=located,
            colors=np.where(taken, colors[owners], 0),
            marks=np.where(taken, marks[owners], np.where(inside, Mark.ELSEWHERE, Mark.NONE)),
            label=[tree.join(image.places[::-1], extents[::-1])],
            labelled=inside,
        )
        column = self.tap - page
        matrix = board.plain(
            "output pixel",
            self.pixel + np.arange(plan.pixels),
            "tap",
            taps,
            [Rule("tile", (), [column, column + 1])],
        )
        right = matrix.holding(
            "Matrix",
            "pixel that each tap reads",
            (self.pixel + row, tap),
            colors,
            [number],
            marks=marks,
        )
        lines = [
            Line("matrix", ("output pixel ", Number(self.pixel + row), ", tap ", Number(tap))),
            Line(
                "walk",
                (
                    *point(plan.cells(start, [0] * len(offsets), row)),
                    " plus offsets ",
                    *point(offsets),
                ),
            ),
            Line(
                "reads",
                (
                    f"({', '.join(names)}) = ",
                    *point(cells),
                    ", which is pixel ",
                    Number(number, role="result"),
                ),
                real,
            ),
            Line("reads", (*point(cells), f" is outside, so it is {plan.descriptor.fill}"), ~real),
        ]
        facts = [
            f"load({tuple(start)}, {tuple(plan.offsets_of(self.tap))})",
            f"{plan.pixels} pixels × {plan.channels} channels",
            f"{'×'.join(map(str, plan.kernel))} taps",
            f"output {'×'.join(map(str, plan.output_shape))}",
            *plan.doubts(),
        ]
        return Scene(
            repr(self.value).strip("<>"),
            [left, right],
            legend,
            lines,
            (self.pixel + row, tap),
            facts,
            MEANINGS,
        )
