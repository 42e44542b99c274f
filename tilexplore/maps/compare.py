"""Whether two maps are the same function."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error
from tilexplore.maps import arrays, strides, tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map
from tilexplore.maps.chain import Chain
from tilexplore.maps.layout import Layout
from tilexplore.maps.mapping import PADDINGS, Mapping, merged_axes
from tilexplore.maps.strides import Basis
from tilexplore.maps.swizzle import Swizzled
from tilexplore.maps.threads import Fragment, is_held, tile_of

CHUNK = 2**16


@dataclass(frozen=True)
class Equivalence:
    """The verdict of comparing two maps.

    Truthy if the maps agree. If not, `coordinate` is where they first differ.
    """

    reason: str = ""
    coordinate: tuple[int, ...] | None = None
    values: tuple[Any, Any] | None = None

    def __bool__(self) -> bool:
        return not self.reason

    def __repr__(self) -> str:
        return f"Not equivalent: {self.reason}." if self.reason else "Equivalent."


def _aligned(a: Map, b: Map) -> tuple[Map, Map]:
    """Make the inputs correspond: by name if both say what lanes hold, or if one does, by reading
    the other as CuTe's (thread, value) layout of the same tile."""
    if is_held(a) != is_held(b):
        held, other = (a, b) if is_held(a) else (b, a)
        registers = held.inputs.get("register", 1)
        if other.extents != (held.size // registers, registers):
            return a, b
        try:
            other = Fragment(other, tile_of(held), held.inputs["lane"])
        except Error:
            return a, b
        a, b = (held, other) if held is a else (other, held)
    if (
        is_held(a)
        and _nontrivial_inputs(a) == _nontrivial_inputs(b)
        and list(_nontrivial_inputs(a)) != list(_nontrivial_inputs(b))
    ):
        places = [b.input_names.index(name) if name in b.inputs else 0 for name in a.inputs]
        order = Layout(a.extents, tuple(Basis(1, (place,)) for place in places))
        b = Chain((order.moved((0,) * len(b.extents)), b))
    return a, b


def _nontrivial_inputs(m: Map) -> dict[str, int]:
    return {name: extent for name, extent in m.inputs.items() if extent > 1}


def compare(a: Map, b: Map) -> Equivalence:
    if isinstance(a, Mapping) and isinstance(b, Mapping):  # an axis that is absent is at 0
        axes = merged_axes([a, b])
        a, b = a.over(axes), b.over(axes)
    a, b = _aligned(a, b)
    if is_held(a) and is_held(b) and _nontrivial_inputs(a) != _nontrivial_inputs(b):
        return Equivalence(f"the first has inputs {a.inputs} and the second {b.inputs}")
    if a.size != b.size:
        return Equivalence(f"the first has {a.size} coordinates and the second {b.size}")
    if len(a.outputs) != len(b.outputs):
        return Equivalence(f"the first gives {a.outputs} and the second {b.outputs}")
    if not a.size or a.normal_form == b.normal_form:
        return Equivalence()
    for flat in _candidates(a, b):
        images = [m.apply(tree.split(flat, m.extents)) for m in (a, b)]
        misses = flat[np.broadcast_to(images[0].differs(images[1]), flat.shape)]
        if misses.size:
            index = int(misses[0])
            at, left, right = tree.split(index, a.extents), a(index), b(index)
            first, second = _describe(a, index), _describe(b, index)
            reason = f"at {at} the first gives {first} and the second {second}"
            return Equivalence(reason, at, (left, right))
    return Equivalence()


def _describe(m: Map, index: int) -> str:
    if (value := m(index)) is not None:
        return str(value)
    return (
        PADDINGS[int(m.apply([index]).status)].partition(":")[0]
        if isinstance(m, Mapping)
        else "padding"
    )


def _candidates(a: Map, b: Map) -> Any:
    """Batches of flat indices, in rising order, among which the first difference must be."""
    if isinstance(a, Swizzled) and isinstance(b, Swizzled) and a.on_elements == b.on_elements:
        yield from _candidates(a.layout, b.layout)
    elif isinstance(a, Layout) and isinstance(b, Layout):
        # Coalesced layouts agree until a leaf of one starts with another step.
        yield np.union1d(_leaf_starts(a), _leaf_starts(b))
    elif a.xor_linear and b.xor_linear:
        yield np.r_[0, 1 << arrays.arange(a.size.bit_length() - 1)]
    else:
        if isinstance(a, Mapping) and isinstance(b, Mapping) and a.size > CHUNK:
            yield np.union1d(
                arrays.arange(CHUNK), np.array([*a.boundaries(), *b.boundaries()], int)
            )
        for start in range(0, a.size, CHUNK):
            if start >= limits.table_cells() // 64:
                limits.check_table(a.size, f"Comparing {a} with {b}")
            yield arrays.arange(start, min(start + CHUNK, a.size))


def _leaf_starts(m: Layout) -> Ints:
    return np.array([0, *tree.weights([extent for extent, _ in strides.merge(m.leaves)])])
