"""Which keywords of a kernel are tile sizes or depths. Each is found by changing it."""

import contextlib
from collections.abc import Collection, Mapping

from tilexplore.api.inside import inside
from tilexplore.api.traced import Traced
from tilexplore.backends.triton.nest import depth_of
from tilexplore.ir.program import loops_in

USUAL_LARGEST = 1024
Stops = Mapping[str, tuple[int, ...]]


def counts(traced: Traced) -> dict[str, int]:
    """The kernel's own keywords that are whole numbers."""
    own, pairs = inside(traced).defaults, traced.keywords.items()
    return {name: n for name, n in pairs if type(n) is int and n >= 0 and name in own}


def tile_stops(traced: Traced) -> Stops:
    """For each tile size: its present value, and the powers of two that are worth a try."""
    stops = {}
    for name, value in counts(traced).items():
        if (extent := inside(traced).extent_cut_by(name)) is not None:
            largest = max(min(2 * extent - 1, max(USUAL_LARGEST, 8 * value)), value, 2)
            stops[name] = tuple(sorted({value, *(2**n for n in range(largest.bit_length()))}))
    return stops


def swept(traced: Traced, stops: Stops) -> Stops:
    """Those that leave the problem as it is."""
    fixed = inside(traced).reference_keywords
    return {name: own for name, own in stops.items() if name not in fixed}


def _depths(traced: Traced) -> list[int]:
    return list(map(depth_of, loops_in(inside(traced).program.body)))


def depth_keyword(traced: Traced, tile_sizes: Collection[str]) -> str | None:
    """The first that sets how deep a walk's stages are, whatever its name."""
    parts = inside(traced)
    for name, value in counts(traced).items():
        if name in tile_sizes or name in parts.reference_keywords:
            continue
        for other in (value + 1, value - 1):
            with contextlib.suppress(Exception):  # a kernel may refuse in any way it likes
                depths = _depths(parts.call.trace(**{name: other}))
                if other in depths and depths != _depths(traced):
                    return name
    return None
