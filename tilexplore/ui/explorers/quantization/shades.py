"""The colours of weights: blue below zero and red above."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilexplore.maps.arrays import Ints
from tilexplore.ui import palette
from tilexplore.ui.charts import number
from tilexplore.ui.scene import Legend

SHADES = 65
# Grey in the middle, so that both themes' outlines show on it.
DIVERGING = ("#2166ac", "#67a9cf", "#c8c8c8", "#ef8a62", "#b2182b")
COLORS = [palette.mix(DIVERGING, place) for place in np.linspace(0, 1, SHADES).tolist()]


class Shades(NamedTuple):
    """From minus `limit` to plus, by the square root, so an outlier leaves the rest visible."""

    limit: float

    @classmethod
    def of(cls, *arrays: NDArray[np.floating]) -> "Shades":
        return cls(max(float(abs(x[np.isfinite(x)]).max(initial=0)) for x in arrays) or 1.0)

    def colors(self, values: NDArray[np.floating]) -> Ints:
        """What is not finite has none."""
        real = np.nan_to_num(values.astype(float))
        place = np.sign(real) * np.sqrt(np.minimum(abs(real), self.limit) / self.limit)
        colors: Ints = 1 + np.rint((place + 1) / 2 * (SHADES - 1)).astype(np.int64)
        return np.where(np.isfinite(values), colors, 0)

    def legend(self) -> Legend:
        roots = (-1, -0.5, 0, 0.5, 1)
        return Legend(
            "value", COLORS, [((r + 1) / 2, number(r * abs(r) * self.limit, 2)) for r in roots]
        )
