"""Search the swizzles and paddings of a tile for the fewest wavefronts."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tilexplore.errors import Error, integer
from tilexplore.gpu import banks
from tilexplore.gpu.patterns import Pattern, Tile, holders_in
from tilexplore.gpu.requests import tile_for
from tilexplore.machines import WARP, Machine
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle, Swizzled

CELLS = 2**17
TMA_MODES = {Swizzle(bits, 4, 3): 16 << bits for bits in (1, 2, 3)}


@dataclass(frozen=True, repr=False)
class Suggestion:
    """A layout proposed against bank conflicts, with its cost.

    `wavefronts` is the total to write and read the whole tile; `ways` the worst conflict left.
    """

    layout: Map
    change: str
    wavefronts: int
    ways: int
    size_bytes: int

    def __repr__(self) -> str:
        return (
            f"<{self.change}: {self.wavefronts:,} wavefronts, {self.ways}-way, "
            f"{self.size_bytes:,} bytes>"
        )


def _candidates(tile: Tile, vector_bytes: int, line: int) -> Iterator[tuple[str, Map]]:
    """Simplest first, as ties go to the earlier. Each keeps the order of the tile's axes in memory.

    `line` is the bytes across all banks.
    """
    m, (rows, cols) = tile.layout, tile.shape
    plain = tile.like(m.layout if isinstance(m, Swizzled) else m).offsets.reshape(tile.extents)
    last = len(m.extents) - tile.stages

    def step(axis: int) -> float:
        run = np.moveaxis(plain, axis - last, -1).ravel()
        return abs(run[1] - run[0]) if m.extents[axis] > 1 else math.inf

    own = range(last - 1, max(last - tile.rank, 0) - 1, -1)
    order = [*sorted(own, key=step), *(n for n in reversed(range(len(m.extents))) if n not in own)]
    down, fastest = order[0] != last - 1, m.extents[order[0]]

    def pitched(extra: int) -> Layout:
        steps = tree.weights([fastest + extra, *(m.extents[axis] for axis in order[1:])])
        return Layout(m.extents, [steps[order.index(n)] for n in range(len(order))], dtype=m.dtype)

    yield "as it is", m
    dense = pitched(0)
    yield "no swizzle or padding", dense
    top = (rows * cols * tile.bits // 8 - 1).bit_length()
    # Only the bits from 2 up to those of a line choose a bank, and a swizzle must not cut a vector.
    high, low = line.bit_length() - 1, max(vector_bytes.bit_length() - 1, 2)
    fields = itertools.product(range(1, high - 1), range(high - 1, low - 1, -1), range(1, top))
    swizzles = [
        Swizzle(b, m_, s)
        for b, m_, s in fields
        if b + m_ <= high and b <= s and 7 < b + m_ + s <= top
    ]
    # The TMA writes a mode only into rows as wide as its span.
    row_bytes = fastest * tile.bits // 8 if tile.lanes == WARP else 0
    for swizzle in sorted(swizzles, key=lambda each: TMA_MODES.get(each) != row_bytes):
        mode = f" (TMA's {row_bytes}-byte mode)" * (TMA_MODES.get(swizzle) == row_bytes)
        found = Swizzled(dense, swizzle, on="bytes")
        if isinstance(m, Swizzled) and m.on == "elements":  # in the units that it came in
            found = Swizzled(dense, found.on_elements[0])
        yield f"{found.swizzle} on {found.on}{mode}", found
    run = max(8 * vector_bytes // tile.bits, 1)
    for extra in range(run, 8 * line // tile.bits, run) if len(m.extents) > 1 else ():
        yield f"pad each {'column' if down else 'row'} by {extra}", pitched(extra)


def ranked(
    tile: Tile, patterns: Sequence[tuple[Pattern, bool]], machine: Machine
) -> list[Suggestion]:
    """`patterns` pairs each with whether it stores."""
    if len(tile.offsets) > CELLS:
        raise Error(
            f"The search takes tiles of up to {CELLS:,} cells, but {tile.layout} has more. "
            "Slice it."
        )
    found, seen = [], set()
    services = [banks.service(machine, p.width, store, p) for p, store in patterns]
    widest, line = max(s.width for s in services), banks.WORD * max(s.banks for s in services)
    for change, layout in _candidates(tile, widest, line):
        candidate = tile.like(layout)
        requests = [candidate.addresses(pattern) for pattern, _ in patterns]
        key = hash(candidate.offsets.tobytes())
        if key not in seen and all(addresses is not None for addresses in requests):
            seen.add(key)
            counts = [s.counts(a) for a, s in zip(requests, services, strict=True) if a is not None]
            total, ways = sum(int(c[0].sum()) for c in counts), max(int(c[1].max()) for c in counts)
            found.append(
                Suggestion(layout, change, total, ways, -(-layout.cosize * tile.bits // 8))
            )
    return sorted(found, key=lambda each: (each.wavefronts, each.size_bytes))


def suggest_layouts(
    layout: object,
    *,
    write: object = "rows",
    read: object = "columns",
    write_bytes_per_lane: int | None = None,
    read_bytes_per_lane: int | None = None,
    count: int = 5,
    machine: str | Machine | None = None,
) -> list[Suggestion]:
    """The best layouts for a tile that is written and read in these patterns.

    >>> suggest_layouts("f16[64,64]", write_bytes_per_lane=16, read="ldmatrix.x4", count=1)
    [<Sw<3,4,3> on bytes (TMA's 128-byte mode): 128 wavefronts, 1-way, 8,192 bytes>]

    They rank by wavefronts, then bytes. The other arguments are as in `bank_conflicts`.
    """
    tile, found = tile_for(layout, holders_in(write, read), machine)
    if not tile.layout.extents:
        raise Error(f"{tile.layout} has no axes, so it has no other layout. Give a tile.")
    patterns = [
        (_pattern(tile, write, write_bytes_per_lane), True),
        (_pattern(tile, read, read_bytes_per_lane), False),
    ]
    return ranked(tile, patterns, found)[: integer(count, "count", least=1)]


def _pattern(tile: Tile, access: object, width: int | None) -> Pattern:
    """A layout whose padding breaks the vectors can still be mended, so try a dense one too."""
    try:
        return tile.pattern(access, width)
    except Error:
        _, dense = next(itertools.islice(_candidates(tile, 1, banks.LINE), 1, None))
        return tile.like(dense).pattern(access, width)
