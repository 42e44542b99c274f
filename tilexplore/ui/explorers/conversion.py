"""A tile in two layouts in registers, and how far each cell goes from the one to the other."""

import math
from dataclasses import dataclass

import numpy as np

from tilexplore.gpu import conversions
from tilexplore.gpu.conversions import Reach
from tilexplore.maps import linear, tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map
from tilexplore.maps.linear import HARDWARE, LinearLayout
from tilexplore.maps.text import Line, Number, Text, point
from tilexplore.ui import board, palette, space
from tilexplore.ui.controls import Control, Entries, color_choice
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.fragment import Holders
from tilexplore.ui.scene import Legend, Scene
from tilexplore.ui.stages import spread

COLORS = ("lane", "warp", "register", "distance")
DISTANCES = ("same thread", "another lane", "another warp", "another block")
MEANS = {
    Reach.THREAD: "registers are only renamed",
    Reach.WARP: "shuffles within each warp are enough",
    Reach.BLOCK: "warps must store, wait and load",
    Reach.CLUSTER: "it takes the cluster's shared memory",
}
# The corner of the tile that is on show: so many rows and columns at most.
CORNER = (64, 128)


def _nearest(
    source: LinearLayout, cells: Ints, wanted: dict[str, Ints]
) -> tuple[dict[str, Ints], Ints]:
    """Of the copies of each cell in `source`, the nearest to where it is wanted, and how far."""
    has = conversions.columns(source)
    found = {name: np.zeros_like(cells) for name in HARDWARE}
    distance = np.zeros_like(cells)
    for unit in reversed(Reach):
        inner = {name: source.bases.get(name, []) for name in HARDWARE[: unit + 1]}
        kept = {name: wanted[name] % (1 << len(has[name])) for name in HARDWARE[unit + 1 :]}
        rest = cells
        for name, index in kept.items():
            rest = rest ^ linear.combine(has[name], index)
        which, coords = LinearLayout(inner, source.target).preimage(
            tree.split(rest, source.target), enough=1
        )
        for name, values in (
            *zip(inner, coords, strict=True),
            *((n, x[which]) for n, x in kept.items()),
        ):
            found[name][which] = values
        distance[which] = unit
    return found, distance


def _holders(m: Map, at: dict[str, Ints]) -> Holders:
    return Holders(at["register"], at["lane"], at["warp"] + m.inputs.get("warp", 1) * at["block"])


def _named(who: Holders) -> Text:
    return (
        "warp ",
        Number(who.warp),
        ", lane ",
        Number(who.lane),
        ", register ",
        Number(who.register),
    )


@dataclass(frozen=True)
class ConversionExplorer(Explorer):
    """The tile before and after a convert_layout, each coloured by who holds its cells.

    A large tile is shown from its cell `at` on, and in one plane.
    """

    source: LinearLayout
    target: LinearLayout
    at: tuple[int, ...]
    color: str

    @classmethod
    def of(cls, source: Map | None, target: Map | None) -> "ConversionExplorer":
        assert source and target
        color = ("register", "lane", "warp", "warp")[conversions.reach(source, target)]
        return cls(
            LinearLayout.of(source), LinearLayout.of(target), (0,) * len(source.target), color
        )

    @property
    def value(self) -> tuple[Map, Map]:
        return self.source, self.target

    def _sides(self) -> list[int]:
        tile = self.source.target
        most = (*[1] * len(tile), *CORNER)[-len(tile) :] if tile[1:] else (math.prod(CORNER),)
        return list(map(min, tile, most))

    def declared(self, pending: Entries) -> list[Control]:
        def change(entries: Entries) -> Explorer:
            return self.with_fields(
                {"at": tuple(entries.get(f"at{n}", at) for n, at in enumerate(self.at))}
            )

        spare = enumerate(
            n - side for n, side in zip(self.source.target, self._sides(), strict=True)
        )
        return [
            color_choice(self.color, COLORS),
            *(
                Control(
                    "slider",
                    f"at{n}",
                    f"dim{n}",
                    self.at[n],
                    "window from",
                    high=high,
                    change=change,
                )
                for n, high in spare
                if high
            ),
        ]

    def scene(self) -> Scene:
        tile, sides, outputs = self.source.target, self._sides(), self.source.outputs
        cells = tuple(
            axis.ravel() + at for axis, at in zip(np.indices(sides), self.at, strict=True)
        )
        flat = tree.join(cells, tile)
        inverse = spread(self.target.inverse().apply(cells).outputs, len(flat))
        wanted = dict.fromkeys(HARDWARE, 0 * flat) | dict(
            zip(self.target.inputs, inverse, strict=True)
        )
        held, distance = _nearest(self.source, flat, wanted)
        both = _holders(self.source, held), _holders(self.target, wanted)
        colors, legend = Holders(*map(np.concatenate, zip(*both, strict=True))).coloring(
            self.color.replace("distance", "lane"), "register"
        )
        if self.color == "distance":
            shades = [palette.CATEGORIES[n] for n in (5, 2, 1, 3)][: distance.max() + 1]
            colors, legend = (
                np.tile(1 + distance, 2),
                Legend("comes from", shades, names=DISTANCES[: len(shades)]),
            )
        whole = [(0, n - 1) for n in tile]
        grid = (
            space.grid(outputs, cells, whole)
            if tile[1:]
            else space.line(outputs[0], cells[0], whole[0], board.line_width(len(flat)))
        )
        unit = self.color.replace("distance", "lane")
        panels = [
            grid.holding(title, f"{unit} that holds each cell", cells, own, [getattr(who, unit)])
            for title, own, who in zip(("From", "To"), np.split(colors, 2), both, strict=True)
        ]
        lines = [
            Line("cell", point(cells)),
            *(Line(label, _named(who)) for label, who in zip(("from", "to"), both, strict=True)),
            *(Line("comes from", (text,), distance == n) for n, text in enumerate(DISTANCES)),
        ]
        reach = conversions.reach(self.source, self.target)
        facts = [
            f"{'×'.join(map(str, tile))} tile",
            MEANS[reach],
            f"{np.mean(distance > 0):.0%} of the cells on show change thread",
            *(
                f"{title} has {copies} copies of each cell; one is shown"
                for title, m in (("From", self.source), ("To", self.target))
                if (copies := m.size // math.prod(tile)) > 1
            ),
        ]
        return Scene("A conversion", panels, legend, lines, cells, facts, in_a_row=True)
