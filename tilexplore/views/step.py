"""One stage of a view. Every view operation is a layout with basis strides, plus an origin.

Transposing permutes the strides, broadcasting zeroes them, padding starts before 0, and tiles
and windows give an axis two leaves. So one routine reads them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilexplore.lazy import jax, jnp
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index, Mask
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.fit import fit_layout
from tilexplore.maps.layout import Layout, Term
from tilexplore.maps.strides import Basis


@dataclass(frozen=True)
class Step:
    """One stage of a view.

    `map` leads into an array of shape `source`; what lands outside it is padding.

    The outputs listed in `moving` also get a run-time origin. `inside` promises that nothing
    lands outside, whatever that origin is.
    """

    map: Map
    source: tuple[int, ...]
    inside: bool
    moving: tuple[int, ...] = ()
    title: str = field(default="", compare=False)

    def shifts(self, origin: Any) -> list[Index]:
        """The run-time origin, with one entry per output."""
        at = {axis: origin[place] for place, axis in enumerate(self.moving)}
        return [at.get(axis, 0) for axis in range(len(self.source))]

    def follow(self, coords: Sequence[Index], origin: Any) -> tuple[tuple[Index, ...], Any]:
        """Coordinates in the source, and whether they are real."""
        outputs, status = self.map.apply(coords)
        if not self.source:
            return (), status == LIVE
        if self.moving:
            outputs = tuple(x + by for x, by in zip(outputs, self.shifts(origin), strict=True))
        if self.inside:
            return outputs, status == LIVE
        within = arrays.inside(outputs, self.source)
        return tuple(arrays.where(within, x, 0) for x in outputs), within & (status == LIVE)

    def fixed(self, origin: Any) -> Map:
        """This stage as a map, at a concrete origin."""
        if not self.moving:
            return self.map
        assert isinstance(self.map, Layout)
        return self.map.moved(tuple(map(int, self.shifts(origin))))

    def take(self, array: jax.Array, origin: Any, fill: jax.typing.ArrayLike) -> jax.Array:
        """All of this stage's cells, given all of its source's."""
        array = array.reshape(self.source)
        if not self.source and not self.map.may_pad:
            return jnp.broadcast_to(array, self.map.extents)
        layout = _as_layout(self.map)
        if layout is None or not array.size:
            coords, live = self.follow(arrays.open_grid(self.map.extents, jnp), origin)
            return jnp.broadcast_to(gather(array, coords, live, fill), self.map.extents)
        shifts = self.shifts(origin)
        for axis in reversed(range(array.ndim)):
            low, high = layout.bounds[axis]
            array = self._window(array, axis, low + shifts[axis], high - low + 1, fill)
            array = _unfold(array, axis, layout.ladder(axis)[::-1])
        return _arrange(array, layout)

    def _window(
        self, array: jax.Array, axis: int, start: Index, size: int, fill: jax.typing.ArrayLike
    ) -> jax.Array:
        if axis not in self.moving:
            return _resize(array, axis, start, size, fill)
        if self.inside:
            return jax.lax.dynamic_slice_in_dim(
                array, start, size, axis, allow_negative_indices=False
            )
        at = start + jnp.arange(size)
        within = arrays.inside([at], [array.shape[axis]])
        taken = jnp.take(array, at, axis, mode="clip")
        return jnp.where(within.reshape((size,) + (1,) * (array.ndim - 1 - axis)), taken, fill)


def gather(
    array: jax.Array, coords: Sequence[Index], live: Mask, fill: jax.typing.ArrayLike
) -> jax.Array:
    if not array.size:
        return jnp.broadcast_to(fill, arrays.common_shape([*coords, live], "Coordinates"))
    values: jax.Array = array.at[tuple(coords)].get(mode="clip", wrap_negative_indices=False)
    return values if live is True else jnp.where(live, values, fill)


def _as_layout(m: Map) -> Layout | None:
    return fit_layout(m) if isinstance(m, Layout) or m.separable else None


def _resize(
    array: jax.Array, axis: int, start: int, size: int, fill: jax.typing.ArrayLike = 0
) -> jax.Array:
    """Positions start to start + size of one axis, filled where the array has none."""
    extent = array.shape[axis]
    low, high = min(max(start, 0), extent), min(max(start + size, 0), extent)
    if (low, high) != (0, extent):
        array = jax.lax.slice_in_dim(array, low, high, axis=axis)
    if high - low == size:
        return array
    before = min(max(-start, 0), size)
    widths = [(0, 0, 0)] * array.ndim
    widths[axis] = (before, size - before - (high - low), 0)
    return jax.lax.pad(array, jnp.asarray(fill, array.dtype), widths)


def _unfold(array: jax.Array, axis: int, ladder: list[tuple[Term, int]]) -> jax.Array:
    """Turn one axis into an axis per term, largest step first. With no term it disappears."""
    for place, (term, below) in enumerate(ladder):
        step, before, after = abs(term.step), array.shape[:axis], array.shape[axis + 1 :]
        if below >= step:  # the smaller terms overlap this one, so cells repeat
            steps = [abs(t.step) * np.arange(t.extent) for t, _ in ladder[place:]]
            return jnp.take(array, sum(np.ix_(*steps)), axis, mode="clip")
        if not below:
            return jax.lax.slice_in_dim(array, 0, None, step, axis) if step > 1 else array
        array = _resize(array, axis, 0, term.extent * step)
        array = _resize(array.reshape((*before, term.extent, step, *after)), axis + 1, 0, below + 1)
        axis += 1
    return array.squeeze(axis)


def _arrange(array: jax.Array, layout: Layout) -> jax.Array:
    """From an axis per moving term, in memory order, to the layout's own axes."""
    have = [term for axis in range(len(layout.start)) for term, _ in layout.ladder(axis)[::-1]]
    # Within a mode the leftmost leaf is fastest, so it comes last in a row-major reshape.
    want = sorted((t for t in layout.terms if t.extent > 1), key=lambda t: (t.axis, -t.weight))
    array = jax.lax.rev(array, [place for place, term in enumerate(have) if term.step < 0])
    array = array.transpose([have.index(term) for term in want if term.step])
    real = [place for place, term in enumerate(want) if term.step]
    array = jax.lax.broadcast_in_dim(array, [term.extent for term in want], real)
    return array.reshape(layout.extents)


def affine(
    title: str,
    source: tuple[int, ...],
    axes: Sequence[tuple[int, int | None, int]],
    start: Sequence[int] = (),
) -> Step:
    """New axis n, given as (extent, source axis, step), moves that source axis by that step."""
    stride = tuple(0 if axis is None else Basis(step, (axis,)) for _, axis, step in axes)
    origin = tuple(start) or (0,) * len(source) or 0
    layout = Layout(tuple(extent for extent, _, _ in axes), stride, origin=origin)
    return Step(layout, source, fits(layout, source), title=title)


def fits(m: Map, source: tuple[int, ...]) -> bool:
    pairs = zip(m.bounds, source, strict=False)
    return all(low >= 0 and high < extent for (low, high), extent in pairs)


def unravel(source: tuple[int, ...]) -> Step:
    """From a row-major flat index to a coordinate."""
    stride = tuple(Basis(1, (axis,)) for axis in reversed(range(len(source))))
    return Step(Layout((source[::-1],), (stride,)), source, inside=True)
