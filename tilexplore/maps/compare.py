"""Whether two maps are the same function."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import limits
from tilexplore.maps import strides, tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import LIVE, Image, Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzled

CHUNK = 2**16


@dataclass(frozen=True)
class Equivalence:
    """Truthy if the maps agree. If not, `coordinate` is where they first differ."""

    reason: str = ""
    coordinate: tuple[int, ...] | None = None
    values: tuple[Any, Any] | None = None

    def __bool__(self) -> bool:
        return not self.reason

    def __repr__(self) -> str:
        return f"Not equivalent: {self.reason}." if self.reason else "Equivalent."


def differs(a: Image, b: Image) -> Any:
    unequal = a.status != b.status
    for left, right in zip(a.outputs, b.outputs, strict=True):
        unequal = unequal | ((a.status == LIVE) & (left != right))
    return unequal


def compare(a: Map, b: Map) -> Equivalence:
    if a.size != b.size:
        return Equivalence(f"the first has {a.size} coordinates and the second {b.size}")
    if len(a.outputs) != len(b.outputs):
        return Equivalence(f"the first gives {a.outputs} and the second {b.outputs}")
    if not a.size or a.normal_form == b.normal_form:
        return Equivalence()
    for flat in _suspects(a, b):
        images = [m.apply(tree.split(flat, m.extents)) for m in (a, b)]
        misses = flat[np.broadcast_to(differs(*images), flat.shape)]
        if misses.size:
            index = int(misses[0])
            at, left, right = tree.split(index, a.extents), a(index), b(index)
            reason = f"at {at} the first gives {_say(left)} and the second {_say(right)}"
            return Equivalence(reason, at, (left, right))
    return Equivalence()


def _say(value: Any) -> str:
    return "padding" if value is None else str(value)


def _suspects(a: Map, b: Map) -> Any:
    """Batches of flat indices, in rising order, among which the first difference must be."""
    if isinstance(a, Swizzled) and isinstance(b, Swizzled) and a.on_elements == b.on_elements:
        yield from _suspects(a.layout, b.layout)
    elif isinstance(a, Layout) and isinstance(b, Layout):
        # Coalesced layouts agree until a leaf of one starts with another step.
        yield np.union1d(_leaf_starts(a), _leaf_starts(b))
    elif is_xor_linear(a) and is_xor_linear(b):
        yield np.r_[0, 1 << np.arange(a.size.bit_length() - 1)]
    else:
        for start in range(0, a.size, CHUNK):
            if start >= limits.table_cells() // 64:
                limits.check_table(a.size, f"Comparing {a} with {b}")
            yield np.arange(start, min(start + CHUNK, a.size))


def _leaf_starts(m: Layout) -> Ints:
    return np.array([0, *tree.weights([extent for extent, _ in strides.merge(m.leaves)])])


def is_xor_linear(m: Map) -> bool:
    """Whether m(x ^ y) = m(x) ^ m(y) on flat indices is known to hold, so single bits decide."""
    if isinstance(m, Swizzled):
        return not m.base_bytes and is_xor_linear(m.layout)
    if not isinstance(m, Layout) or m.size & (m.size - 1) or any(m.start):
        return False
    # Adding is XOR when no two bits of the index ever set the same bit of an output.
    used = [0] * len(m.start)
    for term in m.terms:
        for bit in range(term.extent.bit_length() - 1):
            if term.step < 0 or used[term.output] & (term.step << bit):
                return False
            used[term.output] |= term.step << bit
    return True
