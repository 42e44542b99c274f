"""A view of part of a placed tensor, which can be read and written."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tilexplore.errors import Error, brief, integer
from tilexplore.lazy import jnp
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Array
from tilexplore.maps.base import LIVE
from tilexplore.maps.digits import BOTTOM, TOP
from tilexplore.maps.mapping import Mapping
from tilexplore.npu import regions, rules, storage
from tilexplore.npu.placement import Placement

if TYPE_CHECKING:
    from tilexplore.npu.tensor import Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Tile:
    """Part of a tensor, by (term, length, start) for each tiling. Its live cells come first."""

    _base: "Tensor"
    _cuts: tuple[tuple[Any, int, Any], ...]

    def _located(self, holes: int) -> tuple[Placement, Any, Any]:
        """Its placement, its origin in the buffer, and whether a traced start is in range."""
        placed, origin, is_inside = self._base._placed, 0, True
        for term, length, start in self._cuts:
            placed, stride, extent = regions.tiled(placed, term, length, holes)
            fits = (start >= 0) & (start <= extent - length)
            rule = f"A tile of {length} along {term} must lie within its {extent} positions"
            if arrays.is_traced(start) and length <= extent:
                arrays.report(fits, f"{rule}.")
            elif length > extent or not fits:
                raise Error(
                    f"{rule}, but starts at {start}. The start counts positions, not tiles."
                )
            origin, is_inside = origin + start * stride, is_inside & fits
        return placed, origin, is_inside

    def tile(self, term: str | Mapping, length: int, start: int | Array = 0) -> "Tile":
        if not self._base._placed.tier.units:
            raise Error(f"A tensor in {self._base.tier} has no views. Move it to the device first.")
        at = arrays.as_index(start, "A tile's start")
        if np.ndim(at):
            raise Error(f"A tile has one start, not {brief(start)}. For many, use jax.vmap.")
        tile = Tile(
            self._base, (*self._cuts, (term, integer(length, "A tile's length", least=1), at))
        )
        tile._located(TOP)
        return tile

    def __repr__(self) -> str:
        return f"<Tile from position {self.origin}, of {self._located(TOP)[0]}>"

    @property
    def mapping(self) -> Mapping:
        return self._located(TOP)[0].whole

    @property
    def origin(self) -> Any:
        return self._located(TOP)[1]

    def read(self) -> "Tensor":
        """As a tensor of the same size, whose holes are top padding."""
        (placed, origin, is_inside), base = self._located(TOP), self._base
        if base._data is None:
            return base.tree_unflatten((placed,), [None])
        positions = jnp.arange(placed.whole.size)
        live = is_inside & (placed.whole.apply([positions]).status == LIVE)
        live &= (
            base.mapping.apply([jnp.minimum(positions + origin, len(positions) - 1)]).status == LIVE
        )
        data = storage.chosen(storage.unpacked(base.data, base.dtype), positions + origin, live)
        return base.tree_unflatten(
            (dataclasses.replace(placed, address=None),), [storage.packed(data)]
        )

    def to(self, tier: str, **options: Any) -> "Tensor":
        return self.read().to(tier, **options)

    def write(self, source: Any, *, engine: str | None = None) -> "Tensor":
        """The whole tensor, after a move from `source` into this tile and nowhere else."""
        (placed, origin, is_inside), base, given = (
            self._located(BOTTOM),
            self._base,
            self._base._given(source),
        )
        if given.dtype != base.dtype:
            raise Error(f"A move does not cast, but this is from {given.dtype} into {base.dtype}.")
        target = dataclasses.replace(
            placed, engine=rules.engine_for(given._placed, placed.name, engine)
        )
        invented = {piece.key for piece in placed.whole.pieces} - {*given.mapping.axes, None}
        if target.engine == "parallel" and invented & set(placed.whole.axes):
            raise Error(
                f"A parallel copy into a view cannot broadcast, and {given!r} lacks an axis of "
                f"{self!r}."
            )
        moved = given._moved(target)
        if target.engine in ("dma", "commit") and not arrays.is_traced(origin):
            rules.check_origin(target, int(origin))
        if moved._data is None or base._data is None:
            return base._with(None)
        positions = jnp.arange(placed.whole.size)
        own = positions - origin
        live = is_inside & (own >= 0) & (placed.whole.apply([jnp.maximum(own, 0)]).status == LIVE)
        live &= base.mapping.apply([positions]).status == LIVE
        new = storage.chosen(storage.unpacked(moved.data, base.dtype), own, True)
        return base._with(
            storage.packed(jnp.where(live, new, storage.unpacked(base.data, base.dtype)))
        )
