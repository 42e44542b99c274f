"""The way from a view's coordinates to its buffer: steps, which are static, and their origins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error
from tilexplore.lazy import jax, jnp, pytree
from tilexplore.maps import arrays, tables, tree
from tilexplore.maps.arrays import Array, Index, Mask
from tilexplore.maps.base import Map
from tilexplore.maps.chain import Chain
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Basis, path_of, scale_of
from tilexplore.views.step import Step, gather

# Reading stage by stage handles each stage's whole source. Past this waste, gather instead.
WASTE = 64


@pytree
@dataclass(frozen=True, eq=False)
class Route:
    """The steps from a view's coordinates to its buffer, with their run-time origins.

    The first step leads into the buffer; the last has the view's shape.
    """

    origins: tuple[Any, ...] = ()
    steps: tuple[Step, ...] = ()

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Step, ...]]:
        return (self.origins,), self.steps

    @classmethod
    def tree_unflatten(cls, steps: tuple[Step, ...], children: Any) -> Route:
        return cls(children[0], steps)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.steps[-1].map.extents

    @property
    def is_traced(self) -> bool:
        return arrays.is_traced(*self.origins)

    def then(self, step: Step, origin: Array | None = None) -> Route:
        return Route((*self.origins, origin), (*self.steps, step))

    def follow(self, coords: Sequence[Index], xp: ModuleType) -> tuple[Index, Mask]:
        """The buffer offsets of in-range coordinates, and whether each is a real element."""
        (offsets,), live = self.descend(coords, xp, 0)
        return offsets, live

    def descend(
        self, coords: Sequence[Index], xp: ModuleType, depth: int
    ) -> tuple[Sequence[Index], Mask]:
        """As `follow`, through all but the first `depth` steps."""
        if xp is not np:
            self.check_range()
        live: Any = True
        for step, origin in zip(self.steps[depth:][::-1], self.origins[depth:][::-1], strict=True):
            coords, real = step.follow(
                coords, origin if origin is None else xp.asarray(origin, int)
            )
            live = real if live is True else live & real
        return coords, live

    def check_range(self) -> None:
        for step in self.steps:
            arrays.check_jax_range(max([step.map.magnitude, *step.source]), step.map)

    def read(self, buffer: jax.Array, fill: jax.typing.ArrayLike) -> jax.Array:
        self.check_range()
        size = math.prod(self.shape)
        if not size:
            return jnp.zeros(self.shape, buffer.dtype)
        most = min(WASTE * size, limits.largest_result(buffer.size))
        if any(not 0 < step.map.size <= most for step in self.steps):
            offsets, live = self.follow(arrays.open_grid(self.shape, jnp), jnp)
            return jnp.broadcast_to(gather(buffer.ravel(), [offsets], live, fill), self.shape)
        for step, origin in zip(self.steps, self.origins, strict=True):
            buffer = step.take(buffer, origin, fill)
        return buffer

    def as_map(self) -> Map:
        if self.is_traced:
            raise Error("This view's origin is traced, so it has no fixed map. Ask outside jit.")
        stages: list[Map] = []
        titles: list[str] = []
        for step, origin in zip(self.steps[::-1], self.origins[::-1], strict=True):
            if step.title:
                stages.append(step.fixed(origin))
                titles.append(step.title)
            else:  # the second half of a reshape
                stages[-1] = Chain((stages[-1], step.map))
        return Chain(tuple(stages), tuple(titles)) if len(stages) > 1 else stages[0]

    def strided(self) -> Layout | None:
        """The whole route as one layout, if each step is a flat one and none pads."""
        fused: Layout | None = Layout.identity(self.shape)
        for step in self.steps[::-1]:
            fused = _fuse(fused, step.map) if fused and step.inside else None
        return fused and fused.moved(self.as_map()(0) if fused.size else 0)

    def permutation(self) -> list[int] | None:
        """If the steps after the first only reorder axes: the axis that each of the view's is."""
        order = list(range(len(self.steps[0].map.extents)))
        for step in self.steps[1:]:
            if step.title != "transpose" or not isinstance(step.map, Layout):
                return None
            order = [
                order[path_of(stride)[0] if isinstance(stride, Basis) else 0]
                for _, stride in step.map.leaves
            ]
        return order

    def climb(self, coords: Sequence[Index], depth: int) -> Sequence[Index]:
        """Where one coordinate is after all but the first `depth` steps. It may lie outside."""
        for step, origin in zip(self.steps[depth:][::-1], self.origins[depth:][::-1], strict=True):
            outputs = step.map.apply(coords).outputs
            coords = [at + by for at, by in zip(outputs, step.shifts(origin), strict=True)]
        return coords

    def check_writable(self) -> None:
        """Refuse unless no two cells of the view are one element."""
        if not math.prod(self.shape) or self._is_provably_injective():
            return
        clash, size = "some of its cells may be", math.prod(self.shape)
        if not self.is_traced:
            # Overlaps nearly always show among the first cells.
            twins = self._collision(min(size, 2**14)) or self._collision(
                min(size, limits.table_cells())
            )
            if not twins and size <= limits.table_cells():
                return
            clash = f"{twins[0]} and {twins[1]} are" if twins else clash
        raise Error(
            f"Cannot write through this view of shape {self.shape}: {clash} the same element, as "
            "its map overlaps or broadcasts. Write through a slice that has each element once."
        )

    def _collision(self, count: int) -> list[tuple[int, ...]]:
        """Two of the first `count` cells that are one element, if there are such."""
        offsets, live = self.follow(tree.split(np.arange(count), self.shape), np)
        cells = np.flatnonzero(np.broadcast_to(live, count))
        offsets = np.broadcast_to(offsets, count)[cells]
        if tables.count_distinct([offsets]) == len(cells):
            return []
        order = np.argsort(offsets, kind="stable")
        first = int(np.argmax(np.diff(offsets[order]) == 0))
        return [tree.split(int(cells[n]), self.shape) for n in order[first : first + 2]]

    def _is_provably_injective(self) -> bool:
        """Each step is injective, or the linear steps up to it are together, at any origin."""
        linear: Layout | None = Layout.identity(self.shape)
        for step in self.steps[::-1]:
            linear = linear and _fuse(linear, step.map)
            if not (step.map.is_injective or (linear and linear.is_injective)):
                return False
        return True


def _fuse(earlier: Layout, later: Map) -> Layout | None:
    """The strides of one flat layout after another."""
    if not isinstance(later, Layout) or len(later.leaves) != len(later.extents):
        return None
    if any(len(path_of(d)) > 1 for _, d in earlier.leaves):
        return None
    steps = [
        later.leaves[path_of(d)[0] if isinstance(d, Basis) else 0][1] * scale_of(d) if d else 0
        for _, d in earlier.leaves
    ]
    return Layout(earlier.shape, tree.refill(earlier.shape, steps))
