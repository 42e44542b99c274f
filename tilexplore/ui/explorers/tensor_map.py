"""A tiled tensor map: the box on its tensor, beside what it puts in shared memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore.gpu.tiled import TensorMap
from tilexplore.maps import tree
from tilexplore.ui import palette
from tilexplore.ui.controls import Control, color_choice, one_of
from tilexplore.ui.explorers.copying import MEANINGS, Copy
from tilexplore.ui.scene import Scene

COLORS = ("chunk", "row", "bank")


@dataclass(frozen=True)
class TensorMapExplorer:
    copy: Copy
    color: str

    @classmethod
    def of(
        cls, tensor: TensorMap, *, at: Any = None, base_bytes: int = 0, color: str = "chunk"
    ) -> "TensorMapExplorer":
        return cls(Copy.of(tensor, at, base_bytes), one_of(color, COLORS, "color"))

    @property
    def value(self) -> TensorMap:
        return self.copy.tensor

    def changed(self, changes: Mapping[str, Any]) -> "TensorMapExplorer":
        color = one_of(changes.get("color", self.color), COLORS, "color")
        return TensorMapExplorer(self.copy.changed(changes), color)

    def controls(self, refused: Mapping[str, Any]) -> list[Control]:
        color = color_choice(self.color, COLORS)
        return [*self.copy.controls(resizable=True), color]

    def scene(self) -> Scene:
        copy, shape = self.copy, self.value.tile_shape
        flat = np.arange(math.prod(shape))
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
        )
