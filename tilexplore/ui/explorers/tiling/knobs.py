"""Which keywords of a kernel are tile sizes, and the controls for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilexplore.errors import integer
from tilexplore.kernels.traced import Traced
from tilexplore.ui.controls import SWITCH, Control, is_on

USUAL_LARGEST = 1024
# A keyword with the name of one of the explorer's own controls gets none.
TAKEN = ("machine", "run", "sweep", "stop", "progress", "moment", "view")


@dataclass(frozen=True)
class Knobs:
    """`stops` has the sizes on each tile slider. Other numbers have a highest setting."""

    stops: Mapping[str, tuple[int, ...]]
    numbers: Mapping[str, int]
    switches: tuple[str, ...]

    @classmethod
    def of(cls, traced: Traced) -> "Knobs":
        stops, numbers = {}, {}
        free = {name: value for name, value in traced.keywords.items() if name not in TAKEN}
        for name, value in free.items():
            if type(value) is not int or value < 0 or name not in traced._call.kernel._defaults:
                continue
            if (extent := traced._extent_cut_by(name)) is None:
                numbers[name] = max(8, 2 * value)
            else:
                largest = max(min(2 * extent - 1, max(USUAL_LARGEST, 8 * value)), value, 2)
                stops[name] = tuple(sorted({value, *(2**n for n in range(largest.bit_length()))}))
        return cls(
            stops,
            numbers,
            tuple(name for name, value in free.items() if type(value) is bool),
        )

    def keywords(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The kernel's own keywords among some changes of controls."""
        found: dict[str, Any] = {
            name: integer(changes[name], name)
            for name in [*self.stops, *self.numbers]
            if name in changes
        }
        return found | {
            name: is_on(changes[name], name) for name in self.switches if name in changes
        }

    def controls(self, now: Mapping[str, Any]) -> list[Control]:
        return [
            *(
                Control(
                    "slider",
                    name,
                    name,
                    now[name],
                    "tile sizes",
                    low=1,
                    high=stops[-1],
                    stops=stops,
                )
                for name, stops in self.stops.items()
            ),
            *(
                Control("slider", name, name, now[name], "settings", high=max(high, now[name]))
                for name, high in self.numbers.items()
            ),
            *(
                Control("choice", name, name, SWITCH[bool(now[name])], "settings", SWITCH)
                for name in self.switches
            ),
        ]
