"""How far data must move when a tile goes from one layout in registers to another."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from tilexplore.errors import Error
from tilexplore.maps import tree
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import Map
from tilexplore.maps.linear import HARDWARE, LinearLayout
from tilexplore.maps.threads import is_held


class Reach(IntEnum):
    """The smallest unit of the hardware that no cell leaves."""

    THREAD, WARP, BLOCK, CLUSTER = range(4)


VERDICTS = {
    Reach.THREAD: "stays in registers",
    Reach.WARP: "crosses lanes",
    Reach.BLOCK: "goes through shared memory",
    Reach.CLUSTER: "crosses blocks",
}


def echelon(vectors: Iterable[int]) -> list[int]:
    """A basis of what XORs of these vectors give, each with a top bit of its own, highest first."""
    basis: list[int] = []
    for vector in vectors:
        if left := remainder(vector, basis):
            basis = sorted([*basis, left], reverse=True)
    return basis


def remainder(vectors: Index, basis: Sequence[int]) -> Index:
    """Zero where a vector is a XOR of some of the `basis`. It takes an integer or an array."""
    for each in basis:
        vectors = vectors ^ each * (vectors >> (each.bit_length() - 1) & 1)
    return vectors


def columns(m: Map) -> dict[str, list[int]]:
    """For each level of the hardware, the cell at each of its bits, as a flat index."""
    bases = LinearLayout.of(m).bases
    return {name: [tree.join(v, m.target) for v in bases.get(name, [])] for name in HARDWARE}


def reach(source: Map, target: Map) -> Reach:
    """A unit keeps its cells if all that it wants differs from what it has only within itself."""
    if not (is_held(source) and is_held(target)) or source.target != target.target:
        raise Error("A conversion needs two layouts in registers, of one shape.")
    has, wants = columns(source), columns(target)
    for unit in Reach:
        inner, outer = HARDWARE[: unit + 1], HARDWARE[unit + 1 :]
        if any(len(has[name]) != len(wants[name]) for name in outer):
            continue
        basis = echelon(vector for name in inner for vector in has[name])
        needed = [vector for name in inner for vector in wants[name]]
        needed += [a ^ b for name in outer for a, b in zip(has[name], wants[name], strict=True)]
        if not any(remainder(vector, basis) for vector in needed):
            break
    return unit
