"""Which keywords of a kernel are tile sizes, and the controls for them."""

from collections.abc import Mapping
from dataclasses import dataclass

from tilexplore.api.inside import inside
from tilexplore.api.traced import Traced
from tilexplore.ui.controls import Change, Control, Entries, switch, whole
from tilexplore.ui.explorers.tiling import measuring

USUAL_LARGEST = 1024
# A keyword with the name of one of the explorer's own controls gets none.
TAKEN = ("machine", "moment", "view", *measuring.NAMES)


@dataclass(frozen=True)
class Knobs:
    """The keywords of a kernel that have controls.

    `stops` has the sizes on each tile slider, and `swept` those that leave the problem as it is.
    Other numbers have a highest setting.
    """

    stops: Mapping[str, tuple[int, ...]]
    swept: Mapping[str, tuple[int, ...]]
    numbers: Mapping[str, int]
    switches: tuple[str, ...]

    @classmethod
    def of(cls, traced: Traced) -> "Knobs":
        stops, numbers, parts = {}, {}, inside(traced)
        free = {name: value for name, value in traced.keywords.items() if name not in TAKEN}
        for name, value in free.items():
            if type(value) is not int or value < 0 or name not in parts.defaults:
                continue
            if (extent := parts.extent_cut_by(name)) is None:
                numbers[name] = max(8, 2 * value)
            else:
                largest = max(min(2 * extent - 1, max(USUAL_LARGEST, 8 * value)), value, 2)
                stops[name] = tuple(sorted({value, *(2**n for n in range(largest.bit_length()))}))
        return cls(
            stops,
            {name: own for name, own in stops.items() if name not in parts.reference_keywords},
            numbers,
            tuple(name for name, value in free.items() if type(value) is bool),
        )

    def controls(self, now: Entries, change: Change) -> list[Control]:
        """The kernel judges a number, so the box beside a slider takes any."""

        def slider(name: str, group: str, high: int, stops: tuple[int, ...] = ()) -> Control:
            return Control(
                "slider",
                name,
                name,
                now[name],
                group,
                low=1 if stops else 0,
                high=max(high, now[name]),
                stops=stops,
                change=change,
                read=whole(name),
            )

        return [
            *(slider(name, "tile sizes", stops[-1], stops) for name, stops in self.stops.items()),
            *(slider(name, "settings", n) for name, n in self.numbers.items()),
            *(switch(name, name, now[name], "settings", change) for name in self.switches),
        ]
