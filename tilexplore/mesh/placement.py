"""Which axes of a kernel go on which axes of a mesh, and what that means for each operand."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from tilexplore.api.arguments import Data
from tilexplore.errors import Error
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Program
from tilexplore.maps import arrays, tree
from tilexplore.maps.sharding import Sharded, check_spec
from tilexplore.notation import sharding

# A real mesh, or the sizes of an imagined one.
MeshLike: TypeAlias = Mesh | AbstractMesh | Mapping[str, int]
# An entry of a partition spec.
MeshNames: TypeAlias = str | tuple[str, ...] | None


@dataclass(frozen=True)
class Placement:
    """A kernel's axes on a mesh. `named` pairs each with its mesh axes, slowest first."""

    mesh: Mesh | AbstractMesh
    named: tuple[tuple[str, tuple[str, ...]], ...]

    @classmethod
    def of(cls, mesh: MeshLike, axes: Mapping[str, MeshNames]) -> "Placement":
        sizes = sharding.mesh_axes(mesh)
        named = tuple((axis, sharding.names_in(entry)) for axis, entry in axes.items())
        check_spec(tuple(entry for _, entry in named), sizes)
        if isinstance(mesh, Mapping):
            mesh = AbstractMesh(tuple(n for _, n in sizes), tuple(name for name, _ in sizes))
        return cls(mesh, named)

    def names(self, axis: str) -> tuple[str, ...]:
        return dict(self.named).get(axis, ())

    def count(self, axis: str) -> int:
        """How many devices share out that axis."""
        return math.prod(self.mesh.shape[name] for name in self.names(axis))

    @property
    def axes(self) -> list[str]:
        return [axis for axis, _ in self.named if self.count(axis) > 1]

    def local_sizes(self, whole: Program) -> dict[str, int]:
        for axis, _ in self.named:
            if axis not in whole.sizes:
                raise Error(f"{whole.name} has no axis {axis}. It has {', '.join(whole.sizes)}.")
            if (size := whole.sizes[axis]) % (count := self.count(axis)):
                raise Error(
                    f"Axis {axis} has size {size}, which {count} devices cannot share equally. Pad "
                    f"it to {size + -size % count}, or put it on fewer devices."
                )
        return {axis: size // self.count(axis) for axis, size in whole.sizes.items()}

    def _cutting(self, operand: Operand, group: tuple[str, ...]) -> tuple[str, ...]:
        own = (axis for axis in group if axis not in operand.repeated)
        return tuple(name for axis in own for name in self.names(axis))

    def local(self, operand: Operand, sizes: Mapping[str, int]) -> Operand:
        """What one device has of it, given the local sizes."""
        shape = []
        for group, size in zip(operand.groups, operand.shape, strict=True):
            own = [axis for axis in group if axis not in operand.repeated]
            for n, axis in enumerate(own):
                if self.count(axis) > 1 and (outer := [a for a in own[:n] if sizes[a] > 1]):
                    raise Error(
                        f"In {operand.name}, ({' '.join(group)}) is one axis, so a device's part "
                        f"of {axis} would not be one block. Put {outer[0]} on the mesh instead."
                    )
            shape.append(size // math.prod(map(self.count, own)))
        return dataclasses.replace(operand, shape=tuple(shape))

    def spec(self, operand: Operand) -> PartitionSpec:
        """For the array as it is given, which may lack leading axes."""
        entries = [self._cutting(operand, group) or None for group in operand.groups]
        return PartitionSpec(*([None] * operand.rank + entries)[len(entries) :])

    def sharding(self, operand: Operand) -> NamedSharding:
        return NamedSharding(self.mesh, self.spec(operand))

    def map(self, operand: Operand) -> Sharded:
        """A scalar counts as one cell."""
        shape = ((1,) * operand.rank + operand.shape)[len(operand.shape) :]
        return sharding.from_sharding(self.sharding(operand), shape or (1,), operand.dtype)

    def block(self, operand: Operand, data: Data, device: int) -> Data:
        """One device's cells of an input, or None if this process cannot look at them."""
        if not isinstance(data, jax.Array):
            return data
        if arrays.is_traced(data) or not data.is_fully_addressable:
            return None
        ends = self.map(operand).ends(device)[: data.ndim]
        return jax.numpy.asarray(np.asarray(data)[tuple(slice(*each) for each in ends)])

    def positions(self, device: Any) -> dict[str, Any]:
        """Which part of each axis a device has."""
        mesh = self.mesh
        place = sharding.from_sharding(NamedSharding(mesh, PartitionSpec()), 1).place(device)
        found = {
            axis: tree.join([place[n] for n in names[::-1]], [mesh.shape[n] for n in names[::-1]])
            for axis, names in self.named
        }
        return {axis: int(at) if isinstance(device, int) else at for axis, at in found.items()}

    def __str__(self) -> str:
        return ", ".join(
            f"{axis}={names[0] if len(names) == 1 else '(' + ', '.join(names) + ')'}"
            for axis, names in self.named
        )
