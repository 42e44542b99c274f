"""What can be said of a map at a glance. A fact that would be slow to find is left unsaid."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from tilexplore import dtypes, limits
from tilexplore.errors import TooLarge
from tilexplore.maps.base import Map
from tilexplore.maps.swizzle import Swizzled

QUICK_CELLS = 2**18
T = TypeVar("T")


def if_quick(question: Callable[[], T]) -> T | None:
    with limits.smaller_tables(QUICK_CELLS), contextlib.suppress(TooLarge):
        return question()
    return None


def facts(m: Map) -> list[str]:
    return list(_facts(m))


def _facts(m: Map) -> Iterator[str]:
    cells = f"{m.size:,} cell{'s' * (m.size != 1)}"
    yield f"{'×'.join(map(str, m.extents))} = {cells}" if len(m.extents) > 1 else cells
    in_memory = len(m.outputs) == 1
    if in_memory and m.dtype == "b128":
        yield "an offset counts 16 bytes"
    if in_memory and (cosize := if_quick(lambda: m.cosize)) is not None:
        yield f"cosize {cosize:,}"
    injective, holes = if_quick(lambda: m.is_injective), if_quick(lambda: m.has_holes)
    if injective is not None:
        yield "injective" if injective else "has aliases"
    if holes is not None:
        yield "has holes" if holes else "contiguous" if injective else "no holes"
    if in_memory and (
        widths := if_quick(lambda: [m.vector_width(n) for n in range(len(m.extents))])
    ):
        width = max(widths)
        size = f" ({width * dtypes.bits_of(m.dtype) / 8:,.10g} bytes)" if m.dtype else ""
        along = m.input_names[widths.index(width)]
        yield f"vectors of {width:,}{size} along {along}" if width > 1 else "no vector access"
    if isinstance(m, Swizzled):
        yield swizzle_unit(m)


def swizzle_unit(m: Swizzled) -> str:
    """C++ composes a swizzle with a layout of elements, so one on bytes has other numbers there.

    >>> from tilexplore import layout
    >>> swizzle_unit(layout("Sw<3,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)"))
    'Sw<3,4,3> on bytes is Swizzle<3,3,3> on elements'
    """
    if m.on == "elements":
        return "swizzle acts on elements"
    own = m.on_elements[0]
    return f"{m.swizzle} on bytes is Swizzle<{own.bits},{own.base},{own.shift}> on elements"
