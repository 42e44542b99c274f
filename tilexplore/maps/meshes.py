"""Meshes for shardings that name none, or that use parts of an axis.

A device's position is a number in mixed radix, with a digit for each axis of its mesh. So any
sharding that cuts by such digits has a mesh, and two have one in common if their digits nest.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tilexplore.errors import Error
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.sharding import MeshAxes, Sharded, Spec

LETTERS = "xyzwvutsrqponmlkjihgfedcba"


class Digit(NamedTuple):
    """`position // weight % size` of a device."""

    size: int
    weight: int


# For each axis of a tensor, the digits that cut it, slowest first.
Cutting: TypeAlias = Sequence[Sequence[Digit]]


def digits_of(mesh: MeshAxes) -> dict[str, Digit]:
    weights = tree.row_major([size for _, size in mesh])
    return {name: Digit(size, w) for (name, size), w in zip(mesh, weights, strict=True)}


def _finest(digits: Iterable[Digit]) -> list[Digit] | None:
    """Digits, slowest first, of which each of these is a run. None if they do not nest."""
    edges = sorted({edge for size, weight in digits for edge in (weight, weight * size)})
    pairs = list(itertools.pairwise(edges))[::-1]
    return None if any(b % a for a, b in pairs) else [Digit(b // a, a) for a, b in pairs]


def _within(part: Digit, whole: Digit) -> bool:
    return whole.weight <= part.weight < whole.weight * whole.size


def _named(axes: dict[str, Digit], cutting: Cutting) -> tuple[MeshAxes, Spec]:
    mesh = tuple((name, digit.size) for name, digit in axes.items())
    spec = tuple(
        tuple(name for whole in entry for name, part in axes.items() if _within(part, whole))
        for entry in cutting
    )
    return mesh or (("x", 1),), spec


def split(mesh: MeshAxes, cutting: Cutting) -> tuple[MeshAxes, Spec]:
    """An axis x that is used in parts becomes x_0, x_1 and so on.

    >>> split((("x", 4),), [[Digit(2, 1)], [Digit(2, 2)]])
    ((('x_0', 2), ('x_1', 2)), (('x_1',), ('x_0',)))
    """
    wholes = digits_of(mesh)
    finest = _finest([*wholes.values(), *itertools.chain(*cutting)])
    if finest is None:
        raise Error("These parts of a mesh axis overlap. Each must divide where the next begins.")
    axes: dict[str, Digit] = {}
    for name, whole in wholes.items():
        parts = [part for part in finest if _within(part, whole)]
        axes |= {f"{name}_{n}" if parts[1:] else name: part for n, part in enumerate(parts)}
    return _named(axes, cutting)


def _counted(line: Ints) -> list[Digit]:
    """The digits, slowest first, that count through these positions, if any do."""
    digits: list[Digit] = []
    while len(line) > 1:
        is_even = line == line[1] * arrays.arange(len(line))
        size = max(len(line) if is_even.all() else int(np.argmin(is_even)), 2)
        digits.insert(0, Digit(size, max(int(line[1]), 1)))
        line = line[::size]
    return digits


def from_tiles(target: Sequence[int], devices: Ints, dtype: str | None) -> Sharded:
    """`devices` has an axis for each of the tensor's, and a last one for the copies of a block.

    >>> print(from_tiles((8, 8), np.array([[[0], [2]], [[1], [3]]]), "f32"))
    f32[8,8] Mesh('x': 2, 'y': 2) P('y', 'x')
    """
    devices = np.sort(devices)
    lines = [
        np.moveaxis(devices, n, -1).reshape(-1, size)[0] for n, size in enumerate(devices.shape)
    ]
    cutting = [_counted(line) for line in lines]
    digits = list(itertools.chain(*cutting))
    counted = np.zeros(1, int)
    for size, weight in digits if math.prod(d.size for d in digits) == devices.size else ():
        counted = (counted[:, None] + weight * arrays.arange(size)).ravel()
    ids: tuple[int, ...] = ()
    if not np.array_equal(counted, devices.ravel()) or devices.max() >= devices.size:
        pairs = zip(devices.shape, tree.row_major(devices.shape), strict=True)
        cutting, ids = [[Digit(*pair)] for pair in pairs], tuple(devices.ravel().tolist())
    finest = _finest(itertools.chain(*cutting)) or []
    mesh, spec = _named(dict(zip(LETTERS, finest, strict=False)), cutting[:-1])
    return Sharded(tuple(target), mesh, spec, dtype, ids)


def on_one_mesh(a: Sharded, b: Sharded) -> tuple[Sharded, Sharded]:
    """The same two shardings, on a mesh that has the axes of both, if there is one."""
    own = [digits_of(m.mesh) for m in (a, b)]
    finest = _finest([*own[0].values(), *own[1].values()])
    if a.mesh == b.mesh or a.ids != b.ids or finest is None:
        return a, b
    axes = dict(zip(LETTERS, finest, strict=False))
    first, second = (
        Sharded(
            m.target, *_named(axes, [[d[n] for n in entry] for entry in m.spec]), m.dtype, m.ids
        )
        for m, d in zip((a, b), own, strict=True)
    )
    return first, second
