"""What an entry point checks, and the class that holds them."""

import math
from typing import ClassVar, NamedTuple, TypedDict

import numpy as np

from tilexplore.backends.export.runtime.memory import Memory

DTYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}


class Argument(NamedTuple):
    """What an entry point was given, and the type that it must have.

    Each of `dims` is a number, the name of a size, or several names whose product it is.
    An integer that is narrower than its element must lie `within` a range.
    """

    name: str
    value: np.ndarray | np.generic | float
    element: str
    dims: tuple[int | str, ...]
    within: range | None = None

    def check_type(self, label: str) -> None:
        value, dtype = self.value, DTYPES[self.element]
        wanted = f"{label} must be {''.join(f'[{dim}]' for dim in self.dims)}{self.element}"
        kinds: list[type] = [bool] if dtype.kind == "b" else [int, *[float] * (dtype.kind == "f")]
        if not self.dims and isinstance(value, int | float) and type(value) in kinds:
            if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                raise TypeError(f"{wanted}, which cannot hold {value}.")
        elif type(value) is not np.ndarray and not isinstance(value, np.generic):
            raise TypeError(f"{wanted}, as a numpy.ndarray, but is a {type(value).__name__}.")
        elif value.dtype != dtype:
            raise TypeError(f"{wanted}, of dtype {dtype}, but has dtype {value.dtype}.")
        elif value.ndim != len(self.dims):
            raise TypeError(f"{wanted}, of rank {len(self.dims)}, but has shape {value.shape}.")
        if self.within and not np.isin(value, self.within).all():
            raise ValueError(f"{wanted}, from {self.within[0]} to {self.within[-1]}.")
        # Loops run along an empty array's other axes, which cost its sender nothing.
        if not np.size(value) and math.prod(filter(None, np.shape(value))) > 2**20:
            raise ValueError(f"{label} is empty, so its other sizes may multiply to 2**20 at most.")


def bind_sizes(*arguments: Argument, fixed: dict[str, int] | None = None) -> dict[str, int]:
    """Check the arguments. The first to have a named size sets it, and the others must agree."""
    sizes = dict(fixed or {})
    witnesses = dict.fromkeys(sizes, "as fixed at export")
    claims = []
    for number, argument in enumerate(arguments):
        label = f"Argument #{number} ({argument.name})"
        argument.check_type(label)
        shape = np.shape(argument.value)
        for dim, size in zip(argument.dims, shape, strict=True):
            if isinstance(dim, str):
                claims.append((f"{label} has shape {shape}", argument.name, dim.split(), size))
            elif size != dim:
                raise ValueError(f"{label} has shape {shape}, but must have {argument.dims}.")
    while claims:
        claim = min(claims, key=lambda each: (len(set(each[2]) - set(sizes)), len(each[2])))
        claims.remove(claim)
        label, name, axes, size = claim
        known = [axis for axis in axes if axis in sizes]
        product = math.prod(sizes[axis] for axis in known)
        rest = size // product if product and known != axes else 1
        if rest * product != size:
            others = " and ".join(f"{axis} is {sizes[axis]} {witnesses[axis]}" for axis in known)
            raise ValueError(f"{label}, so {' * '.join(axes)} is {size}, but {others}.")
        for axis in set(axes) - set(known):
            sizes[axis], witnesses[axis] = rest, f"in {name}"
    return sizes


def require_multiple(outer: int, inner: int, axis: str) -> None:
    if outer % inner:
        raise ValueError(f"On axis {axis}, tiles of {inner} must divide the tile of {outer}.")


class EntryPoint(TypedDict):
    """A method's name, and its types as Futhark spells them. `output` joins the `outputs`."""

    name: str
    inputs: list[str]
    output: str
    outputs: list[str]
    attributes: list[str]


class Kernels:
    """The entry points of a file, as methods.

    `tuning` sets tile sizes by name, and `memory` replaces the tables of spaces and copies.
    """

    entry_points: ClassVar[dict[str, EntryPoint]]
    tile_sizes: ClassVar[dict[str, int]]
    fixed_tile_sizes: ClassVar[dict[str, int]]

    def __init__(self, tuning: dict[str, int] | None = None, memory: Memory | None = None) -> None:
        self.memory, self.tuning = memory or Memory(), dict(self.tile_sizes)
        for name, value in (tuning or {}).items():
            self.tune(name, value)

    def tune(self, name: str, value: int) -> None:
        """`name` is "entry.size", or "size" for every entry that has it. 0 is the default."""
        every = [*self.tile_sizes, *self.fixed_tile_sizes]
        meant = [full for full in every if name in (full, full.partition(".")[2])]
        if not meant:
            known = ", ".join(self.tile_sizes) or "none"
            raise ValueError(f"Unknown tuning parameter: {name}. There are: {known}.")
        held = self.fixed_tile_sizes
        if fixed := [full for full in meant if full in held and value not in (0, held[full])]:
            raise ValueError(
                f"{fixed[0]} is fixed at {held[fixed[0]]}, as the kernel also "
                "depends on its value. Export it again with another."
            )
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
            raise ValueError(f"{name} must be a whole number, 0 or more, but is {value!r}.")
        free = (full for full in meant if full not in held)
        self.tuning.update({full: int(value) or self.tile_sizes[full] for full in free})

    def entry_named(self, name: str) -> EntryPoint:
        """A sole entry point is also "main"."""
        if name == "main" and len(self.entry_points) == 1:
            (name,) = self.entry_points
        if name not in self.entry_points:
            known = ", ".join(self.entry_points)
            raise ValueError(f"Unknown entry point: {name}. There are: {known}.")
        return self.entry_points[name]
