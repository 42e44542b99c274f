"""A tiled tensor map: the box on its tensor, beside what it puts in shared memory."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from tilexplore.gpu.tiled import TensorMap
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Extents
from tilexplore.ui import palette
from tilexplore.ui.controls import Control, Entries, color_choice
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.copying import MEANINGS, Copy
from tilexplore.ui.scene import Scene

COLORS = ("chunk", "row", "bank")


@dataclass(frozen=True)
class TensorMapExplorer(Explorer):
    """A tensor map's box on its tensor, beside the shared memory that it fills."""

    copy: Copy
    color: str

    @classmethod
    def of(
        cls,
        tensor: TensorMap,
        *,
        at: Extents | None = None,
        base_bytes: int = 0,
        color: str = "chunk",
    ) -> "TensorMapExplorer":
        return cls(Copy.of(tensor, at, base_bytes), COLORS[0]).changed({"color": color})

    @property
    def value(self) -> TensorMap:
        return self.copy.tensor

    def declared(self, pending: Entries) -> list[Control]:
        own = self.copy.controls(lambda copy: dataclasses.replace(self, copy=copy), resizable=True)
        return [*own, color_choice(self.color, COLORS)]

    def scene(self) -> Scene:
        copy, shape = self.copy, self.value.tile_shape
        flat = arrays.arange(math.prod(shape))
        tile = tree.split(flat, shape[::-1])[::-1]
        if self.color == "chunk":
            colors, legend = copy.by_chunk(tile)
        elif self.color == "row":
            colors, legend = palette.by_index(
                "row of the tile", flat // shape[-1], math.prod(shape[:-1])
            )
        else:
            colors, legend = palette.by_bank("bank", copy.banks(tile))
        colors = np.where(copy.real(tile), colors, 0)
        panels = [copy.global_panel(tile, colors), copy.shared_panel(tile, colors)]
        return Scene(
            repr(self.value).strip("<>"),
            panels,
            legend,
            copy.lines(tile),
            tile,
            copy.facts(tile),
            MEANINGS,
            copies=copyables(copy.shared, "shared"),
        )
