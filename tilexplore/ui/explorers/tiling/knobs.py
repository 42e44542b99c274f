"""The controls for a kernel's keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilexplore.api import tunable
from tilexplore.api.inside import Inside, inside
from tilexplore.api.traced import Traced
from tilexplore.ui.controls import Change, Control, Entries, switch, whole
from tilexplore.ui.explorers.tiling import measuring

# A keyword with the name of one of the explorer's own controls gets none.
TAKEN = ("machine", "moment", "view", "triton_target", "triton_layout", *measuring.NAMES)


def _lowest(parts: Inside, name: str) -> int:
    """0 if the kernel takes that, as for a padding. A count starts at 1."""
    try:
        parts.call.trace(**{name: 0})
    except Exception:  # a kernel may refuse a setting in any way it likes
        return 1
    return 0


@dataclass(frozen=True)
class Knobs:
    """The keywords of a kernel that have controls.

    `stops` has the sizes on each tile slider, and `swept` those that leave the problem as it is.
    Other `numbers` have a range of settings.
    """

    stops: Mapping[str, tuple[int, ...]]
    swept: Mapping[str, tuple[int, ...]]
    numbers: Mapping[str, range]
    switches: tuple[str, ...]

    @classmethod
    def of(cls, traced: Traced) -> "Knobs":
        free = {name: value for name, value in traced.keywords.items() if name not in TAKEN}
        stops = {name: own for name, own in tunable.tile_stops(traced).items() if name in free}
        numbers = {
            name: range(_lowest(inside(traced), name), max(8, 2 * value) + 1)
            for name, value in tunable.counts(traced).items()
            if name in free and name not in stops
        }
        return cls(
            stops,
            tunable.swept(traced, stops),
            numbers,
            tuple(name for name, value in free.items() if type(value) is bool),
        )

    def controls(self, now: Entries, change: Change) -> list[Control]:
        """The kernel judges a number, so the box beside a slider takes any."""

        def slider(
            name: str, group: str, track: Sequence[int], stops: Sequence[int] = ()
        ) -> Control:
            return Control(
                "slider",
                name,
                name,
                now[name],
                group,
                low=track[0],
                high=max(track[-1], now[name]),
                stops=stops,
                change=change,
                read=whole(name),
            )

        return [
            *(slider(name, "tile sizes", stops, stops) for name, stops in self.stops.items()),
            *(slider(name, "settings", track) for name, track in self.numbers.items()),
            *(switch(name, name, now[name], "settings", change) for name in self.switches),
        ]
