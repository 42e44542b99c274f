"""Colours that colour-blind readers can tell apart, each scheme with its legend."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilexplore.gpu.banks import BANKS, WORD
from tilexplore.maps.arrays import Index, Ints, Mask
from tilexplore.ui.scene import Legend

# Paul Tol's "light" scheme, made to carry black text.
CATEGORIES = (
    "#77aadd",
    "#ee8866",
    "#eedd88",
    "#ffaabb",
    "#99ddff",
    "#44bb99",
    "#bbcc33",
    "#aaaa00",
)
# Lightness falls steadily, so order survives any colour vision, and a grey print.
RAMP = ("#f8f4c0", "#b9e2b3", "#66c2c0", "#3592c2", "#2f56a6")
RAMP_STEPS = 128
BANK_BITS = 8 * WORD


class Coloring(NamedTuple):
    """A colour for each item."""

    colors: Ints
    legend: Legend


def rgb(color: str) -> list[int]:
    return list(bytes.fromhex(color[1:]))


def mix(colors: Sequence[str], place: float) -> str:
    channels = np.array([rgb(color) for color in colors]).T
    stops = np.linspace(0, 1, len(colors))
    return "#" + bytes(round(np.interp(place, stops, channel)) for channel in channels).hex()


@functools.cache
def _ramp(steps: int) -> list[str]:
    return [mix(RAMP, place) for place in np.linspace(0, 1, steps).tolist()]


def by_value(title: str, values: Ints, counted: Mask = True) -> Coloring:
    """A ramp over the range of the `counted` values."""
    shown = values[np.broadcast_to(counted, values.shape)]
    low, high = (int(shown.min()), int(shown.max())) if shown.size else (0, 0)
    steps = min(high - low + 1, RAMP_STEPS)
    place = np.clip(values - low, 0, high - low) / max(high - low, 1)
    ticks = [(0.0, str(low)), (1.0, str(high))] if high > low else [(0.5, str(low))]
    colors = 1 + np.rint(place * (steps - 1)).astype(np.int64)
    return Coloring(colors, Legend(title, _ramp(steps), ticks))


def by_category(title: str, index: Index, count: int, across: int = 0) -> Coloring:
    """Past eight, colours repeat. If the categories lie in rows of `across`, neighbours differ."""
    size = len(CATEGORIES)
    if count <= size:
        ticks = [((n + 0.5) / count, str(n)) for n in range(count)]
        return Coloring(1 + index % size, Legend(title, CATEGORIES[:count], ticks))
    spread = index % across + 3 * (index // across) if across else index
    return Coloring(1 + spread % size, Legend(f"{title} ({count:,}; colours repeat)", CATEGORIES))


@functools.cache
def _banks(count: int) -> list[str]:
    shades = np.linspace(0, 0.33, count // len(CATEGORIES)).tolist()
    return [mix((hue, "#ffffff"), shade) for hue in CATEGORIES for shade in shades]


def bank_of(offsets: Index, element_bits: int, base_bytes: int = 0) -> Index:
    line = BANKS * BANK_BITS
    return (offsets % line * element_bits + 8 * base_bytes) // BANK_BITS % BANKS


def by_lane(lanes: Ints, count: int) -> Coloring:
    """Fours matter here too: four lanes in a row share a row of a tensor-core fragment."""
    return by_bank("lane", lanes, count) if count in (32, 64) else by_index("lane", lanes, count)


def by_index(title: str, index: Ints, count: int) -> Coloring:
    return by_category(title, index, count) if count <= len(CATEGORIES) else by_value(title, index)


def by_bank(title: str, banks: Ints, count: int = BANKS) -> Coloring:
    """A hue for each 16 bytes, which is what a swizzle moves, and a shade for each bank in it."""
    named = (*range(0, count, count // 8), count - 1)
    ticks = [((bank + 0.5) / count, str(bank)) for bank in named]
    return Coloring(1 + banks, Legend(title, _banks(count), ticks))
