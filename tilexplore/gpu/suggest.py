"""Search the swizzles and paddings of a tile for the fewest wavefronts."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tilexplore.errors import Error, integer
from tilexplore.gpu import banks
from tilexplore.gpu.requests import Pattern, Tile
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


def _candidates(tile: Tile, vector_bytes: int) -> Iterator[tuple[str, Map]]:
    """Simplest first, as ties go to the earlier. Each keeps the tile's faster axis."""
    m, (rows, cols) = tile.layout, tile.shape
    plain = m.layout if isinstance(m, Swizzled) else m
    steps = Tile.of(plain).offsets
    down = len(m.extents) > 1 and (
        cols == 1 or (rows > 1 and abs(steps[cols] - steps[0]) < abs(steps[1] - steps[0]))
    )

    def pitched(extra: int) -> Layout:
        pitch, first = (rows if down else cols) + extra, max(len(m.extents) - 2 - tile.stages, 0)
        outer = (*m.extents[:first], *m.extents[first + 2 :])
        planes = [step * pitch * (cols if down else rows) for step in tree.row_major(outer)]
        stride = (*planes[:first], *((1, pitch) if down else (pitch, 1)), *planes[first:])
        return Layout(m.extents, stride[-len(m.extents) :], dtype=m.dtype)

    yield "as it is", m
    dense = pitched(0)
    yield "no swizzle or padding", dense
    top = (rows * cols * tile.bits // 8 - 1).bit_length()
    # Only bits 2 to 6 of an address choose its bank, and a swizzle must not cut a vector.
    fields = itertools.product(
        range(1, 6), range(6, max(vector_bytes.bit_length() - 1, 2) - 1, -1), range(1, top)
    )
    swizzles = [
        Swizzle(b, m_, s) for b, m_, s in fields if b + m_ <= 7 and b <= s and 7 < b + m_ + s <= top
    ]
    # The TMA writes a mode only into rows as wide as its span.
    row_bytes = (rows if down else cols) * tile.bits // 8
    for swizzle in sorted(swizzles, key=lambda each: TMA_MODES.get(each) != row_bytes):
        mode = f" (TMA's {row_bytes}-byte mode)" * (TMA_MODES.get(swizzle) == row_bytes)
        found = Swizzled(dense, swizzle, on="bytes")
        if isinstance(m, Swizzled) and m.on == "elements":  # in the units that it came in
            found = Swizzled(dense, found.on_elements[0])
        yield f"{found.swizzle} on {found.on}{mode}", found
    step = max(8 * vector_bytes // tile.bits, 1)
    for extra in range(step, 8 * banks.LINE // tile.bits, step) if len(m.extents) > 1 else ():
        yield f"pad each {'column' if down else 'row'} by {extra}", pitched(extra)


def ranked(tile: Tile, patterns: Sequence[tuple[Pattern, bool]]) -> list[Suggestion]:
    """`patterns` pairs each with whether it stores."""
    if len(tile.offsets) > CELLS:
        raise Error(
            f"The search takes tiles of up to {CELLS:,} cells, but {tile.layout} has more. "
            "Slice it."
        )
    found, seen = [], set()
    for change, layout in _candidates(tile, max(pattern.width for pattern, _ in patterns)):
        candidate = Tile.of(layout)
        requests = [candidate.addresses(pattern) for pattern, _ in patterns]
        key = hash(candidate.offsets.tobytes())
        if key not in seen and all(addresses is not None for addresses in requests):
            seen.add(key)
            counts = [
                banks.count(a, p.width, store or p.by_matrix)
                for a, (p, store) in zip(requests, patterns, strict=True)
                if a is not None
            ]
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
) -> list[Suggestion]:
    """The best layouts for a tile that is written and read in these patterns.

    >>> suggest_layouts("f16[64,64]", write_bytes_per_lane=16, read="ldmatrix.x4", count=1)
    [<Sw<3,4,3> on bytes (TMA's 128-byte mode): 128 wavefronts, 1-way, 8,192 bytes>]

    They rank by wavefronts, then bytes. Patterns and bytes per lane are as in `bank_conflicts`.
    """
    tile = Tile.of(layout)
    patterns = [
        (_pattern(tile, write, write_bytes_per_lane), True),
        (_pattern(tile, read, read_bytes_per_lane), False),
    ]
    return ranked(tile, patterns)[: integer(count, "count", least=1)]


def _pattern(tile: Tile, access: object, width: int | None) -> Pattern:
    """A layout whose padding breaks the vectors can still be mended, so try a dense one too."""
    try:
        return tile.pattern(access, width)
    except Error:
        _, dense = next(itertools.islice(_candidates(tile, 1), 1, None))
        return Tile.of(dense).pattern(access, width)
