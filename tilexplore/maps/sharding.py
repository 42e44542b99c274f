"""A tensor dealt out over a mesh of devices: from a device and a place in its block to a cell."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integer, integers, is_among
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Index, Ints
from tilexplore.maps.base import LIVE, PADDING, Image, Map, dims
from tilexplore.maps.tables import Preimage
from tilexplore.maps.text import Line, Number, dot, joined, point

MeshAxes = tuple[tuple[str, int], ...]
Spec = tuple[tuple[str, ...], ...]


def checked_mesh(axes: Iterable[tuple[str, int]]) -> MeshAxes:
    found = tuple((name, integer(size, f"Mesh axis {name}", least=1)) for name, size in axes)
    names = [name for name, _ in found]
    are_words = all(isinstance(name, str) and name.isprintable() for name in names)
    if not are_words or not 0 < len(set(names)) == len(names) <= limits.RANK:
        raise Error(f"A mesh has 1 to {limits.RANK} axes with distinct names, not {brief(names)}.")
    if (count := math.prod(size for _, size in found)) > limits.DEVICES:
        raise Error(f"The mesh has {count:,} devices, and the limit is {limits.DEVICES:,}.")
    return found


def check_spec(spec: Spec, mesh: MeshAxes) -> None:
    used, names = [name for entry in spec for name in entry], [name for name, _ in mesh]
    for name in used:
        if not is_among(name, names):
            raise Error(f"The mesh has no axis {brief(name)}. It has {', '.join(names)}.")
    for name in used:
        if used.count(name) > 1:
            raise Error(f"Mesh axis {name} is used twice, but can cut only one axis. Use another.")


def spec_text(spec: Spec) -> str:
    return f"P({', '.join(repr(e if e[1:] else e[0] if e else None) for e in spec)})"


@dataclass(frozen=True)
class Sharded(Map):
    """A sharding: a map from a device, and a place in its block, to a cell of a tensor.

    `spec` has the mesh axes that cut each axis of the `target`, slowest first.

    `ids` lists the devices in the mesh's row-major order. The input `device` counts them in order
    of id. An axis that does not divide is padded at its end, as XLA does.
    """

    target: tuple[int, ...] = ()
    mesh: MeshAxes = ()
    spec: Spec = ()
    dtype: str | None = None
    ids: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        target, mesh = integers(self.target, "An extent", least=0), checked_mesh(self.mesh)
        check_spec(self.spec, mesh)
        if not max(len(self.spec), 1) <= len(target) < limits.RANK:
            raise Error(
                f"{spec_text(self.spec)} does not fit shape {target}. A tensor has 1 to "
                f"{limits.RANK - 1} axes, and a spec at most one entry for each."
            )
        count = math.prod(size for _, size in mesh)
        ids = self.ids or tuple(range(count))
        if not len(set(ids)) == len(ids) == count:
            raise Error(f"The mesh needs {count} distinct device ids, but has {brief(ids)}.")
        spec = self.spec + ((),) * (len(target) - len(self.spec))
        vars(self).update(target=target, mesh=mesh, spec=spec, ids=ids)
        vars(self).update(shape=(count, *self.block), dtype=dtypes.optional_name(self.dtype))
        if count * math.prod(max(n, 1) for n in target) > limits.MAGNITUDE:
            raise Error(f"Shape {brief(target)} on {count} devices is past the limit of 2**62.")

    @cached_property
    def cuts(self) -> tuple[int, ...]:
        """How many blocks lie along each axis."""
        return tuple(math.prod(dict(self.mesh)[name] for name in entry) for entry in self.spec)

    @cached_property
    def block(self) -> tuple[int, ...]:
        return tuple(-(-size // count) for size, count in zip(self.target, self.cuts, strict=True))

    @property
    def copying(self) -> list[str]:
        """The mesh axes that cut nothing, along which devices hold the same block."""
        return [name for name, _ in self.mesh if all(name not in entry for entry in self.spec)]

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("device", *(f"local{axis}" for axis in range(len(self.target))))

    @property
    def outputs(self) -> tuple[str, ...]:
        return dims(len(self.target))

    def place(self, device: Index) -> dict[str, Index]:
        """Its coordinate on each mesh axis."""
        position = device
        if list(self.ids) != sorted(self.ids):
            position = arrays.namespace(device).asarray(np.argsort(self.ids))[device]
        weights = tree.row_major([size for _, size in self.mesh])
        return {name: position // w % n for (name, n), w in zip(self.mesh, weights, strict=True)}

    def _terms(self, device: Index) -> list[list[tuple[Index, int]]]:
        place, sizes = self.place(device), dict(self.mesh)
        return [
            list(zip(map(place.get, entry), tree.row_major([sizes[n] for n in entry]), strict=True))
            for entry in self.spec
        ]

    def block_of(self, device: Index) -> list[Index]:
        """Which block it holds, along each axis."""
        return [sum((at * w for at, w in terms), 0 * device) for terms in self._terms(device)]

    def ends(self, device: Index) -> list[tuple[Index, Index]]:
        """Along each axis, its first cell and one past its last."""
        axes = zip(self.block_of(device), self.block, self.target, strict=True)
        return [(np.minimum(at * n, end), np.minimum(at * n + n, end)) for at, n, end in axes]

    def apply(self, coords: Sequence[Index]) -> Image:
        axes = zip(self.block_of(coords[0]), self.block, coords[1:], strict=True)
        cell = tuple(number * size + local for number, size, local in axes)
        return Image(cell, arrays.where(arrays.inside(cell, self.target), LIVE, PADDING))

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        (cell, status), blocks = self.apply(coords), self.block_of(coords[0])
        axes = zip(blocks, self.block, coords[1:], strict=True)
        sums = joined(", ", [(*dot([(at, n)]), " + ", Number(local)) for at, n, local in axes])
        return [
            *self.device_steps(coords[0]),
            Line("cell", ("(", *sums, ") = ", *point(cell, "result")), status == LIVE),
            Line("padding", (*point(cell), f" is outside {self.target}"), status != LIVE),
        ]

    def device_steps(self, device: Index) -> list[Line]:
        place = joined(
            ", ", [(f"{name} = ", Number(at)) for name, at in self.place(device).items()]
        )
        return [
            Line("device", (Number(device), " is at ", *place)),
            Line("block", point(self.block_of(device))),
        ]

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        limits.check_table(len(targets[0]) * len(self.ids), f"Looking up cells in {self}")
        ends = self.ends(arrays.arange(len(self.ids)))
        axes = list(zip(targets, ends, strict=True))
        holds = [(low <= at[:, None]) & (at[:, None] < high) for at, (low, high) in axes]
        which, device = np.nonzero(np.all(holds, axis=0))
        return Preimage(which, (device, *(at[which] - low[device] for at, (low, _) in axes)))

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        return tuple((0, size - 1 if self.size else -1) for size in self.target)

    @property
    def magnitude(self) -> int:
        return max(len(self.ids), *(n * c for n, c in zip(self.block, self.cuts, strict=True)))

    @cached_property
    def is_injective(self) -> bool:
        return not self.size or math.prod(self.cuts) == len(self.ids)

    @property
    def may_pad(self) -> bool:
        return any(size % count for size, count in zip(self.target, self.cuts, strict=True))

    @cached_property
    def has_holes(self) -> bool:
        return False

    @property
    def notation(self) -> str:
        mesh = ", ".join(f"{name!r}: {size}" for name, size in self.mesh)
        is_usual = self.ids == tuple(range(len(self.ids)))
        return (
            f"{self.dtype or ''}[{','.join(map(str, self.target))}] Mesh({mesh}) "
            + spec_text(self.spec)
            + f" ids={list(self.ids)}" * (not is_usual)
        )
