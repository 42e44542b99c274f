"""`View`: a buffer under a map."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import numpy.typing as npt
from numpy.typing import ArrayLike, NDArray

from tilexplore import dtypes
from tilexplore.display import Shown
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.lazy import jax, jnp, pytree
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Array, Extents
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.notation.read import as_map
from tilexplore.views import access, moves
from tilexplore.views.decoded import Decoded
from tilexplore.views.route import Route
from tilexplore.views.step import Step, fits, unravel


@pytree
@dataclass(frozen=True, init=False, eq=False, repr=False)
class View(Shown):
    """A buffer seen through a map. No operation copies it, until `read` or `load`.

    >>> v = View(jnp.arange(6), "(2,3):(1,2)")
    >>> v.read().tolist(), v.T[::-1, 1].read().tolist()
    ([[0, 2, 4], [1, 3, 5]], [5, 3, 1])
    >>> v[0].write(9).tolist()
    [9, 1, 9, 3, 9, 5]

    `buffer` is an array, another view or a tensor map, counted in row-major order if the map
    gives offsets. It may give coordinates instead; with no map, the view has the buffer's shape.
    `start` is the position in the buffer of offset 0.
    """

    buffer: Any
    _route: Route
    # The plan of the tensor map under this view, if any, and how many steps lead up to it.
    _engine: tuple[Any, int] | None

    def __init__(self, buffer: Any, m: object = None, *, start: int = 0) -> None:
        m = None if m is None else as_map(m)
        buffer, engine = buffer._as_view() if hasattr(buffer, "_as_view") else buffer, None
        if isinstance(buffer, View):
            data, route, shape, engine = buffer.buffer, buffer._route, buffer.shape, buffer._engine
        else:
            data = access.as_buffer(buffer, by_offset=m is not None and len(m.outputs) == 1)
            route, shape = Route(), data.shape
        if m is None and (start or not route.steps):
            m = Layout(shape, tree.row_major(shape))
        if m is not None:
            if len(m.outputs) > 1 and not route.steps:
                route = View(data)._route
            route = _stack(route, shape, m, integer(start, "start"), "map" if route.steps else "")
        vars(self).update(buffer=data, _route=route, _engine=engine)

    def tree_flatten(self) -> tuple[tuple[Any, Route], Any]:
        return (self.buffer, self._route), self._engine

    @classmethod
    def tree_unflatten(cls, engine: Any, children: Any) -> Self:
        """JAX rebuilds views from tracers and placeholders, so nothing is checked here."""
        view = object.__new__(cls)
        vars(view).update(buffer=children[0], _route=children[1], _engine=engine)
        return view

    def _then(self, step: Step, origin: Array | None = None) -> View:
        return self.tree_unflatten(self._engine, (self.buffer, self._route.then(step, origin)))

    def _copied_by(self, plan: Any) -> View:
        return View.tree_unflatten((plan, len(self._route.steps)), (self.buffer, self._route))

    def _first_steps(self, count: int) -> View:
        route = Route(self._route.origins[:count], self._route.steps[:count])
        return View.tree_unflatten(None, (self.buffer, route))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._route.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.buffer.dtype
        return dtype

    @property
    def map(self) -> Map:
        """The map from this view's coordinates to offsets in the buffer, a stage per operation."""
        m = self._route.as_map()
        return m if m.dtype or m.unbounded else m.with_dtype(self.dtype)

    def __repr__(self) -> str:
        stages = " → ".join(step.title for step in self._route.steps if step.title)
        dtype = dtypes.optional_name(getattr(self.buffer, "dtype", None))
        return f"<View {dtype}{list(self.shape)}: {stages}>"

    def __getitem__(self, key: object) -> View:
        """NumPy's basic indexing. A JAX integer is a position, so it never counts from the end."""
        return self._then(*moves.index(self.shape, key))

    __iter__ = None

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.generic]:
        return np.array(self.read(), dtype)

    def slice(self, origin: object, shape: Extents) -> View:
        """A box of static `shape` at `origin`, which may be traced.

        A concrete box must lie inside. Of a traced one, what lies outside is padding.
        """
        return self._then(*moves.window(self.shape, origin, shape))

    def transpose(self, *axes: Extents) -> View:
        """Permute the axes; reverse them if none are given."""
        order = integers(axes[0] if len(axes) == 1 else axes, "An axis")
        return self._then(moves.transpose(self.shape, order or range(self.ndim)[::-1]))

    @property
    def T(self) -> View:
        return self.transpose()

    def reshape(self, *shape: Extents) -> View:
        """Regroup the cells in row-major order. One extent may be -1."""
        new = moves.reshape(
            self.shape, integers(shape[0] if len(shape) == 1 else shape, "An extent")
        )
        route = _stack(self._route, self.shape, new, 0, "reshape")
        return self.tree_unflatten(self._engine, (self.buffer, route))

    def broadcast_to(self, shape: Extents) -> View:
        return self._then(moves.broadcast(self.shape, integers(shape, "An extent", least=0)))

    def pad(self, widths: object) -> View:
        """Add padding, as `np.pad` would. It reads as `fill`, and writes to it are dropped."""
        return self._then(moves.pad(self.shape, widths))

    def tile(self, shape: Extents) -> View:
        """Cut the last axes into tiles: (..., counts..., shape...). Overhang is padding."""
        return self._then(moves.windows(self.shape, shape, None))

    def windows(self, shape: Extents, *, step: Extents = 1) -> View:
        """Slide a window over the last axes: (..., positions..., shape...)."""
        return self._then(moves.windows(self.shape, shape, 1 if step is None else step))

    def lines(self, width: int) -> View:
        """Group the last axis into vectors: (..., count, width). Each must be one aligned run."""
        access.check_lines(self._route, self.buffer.size, integer(width, "A line's width", least=1))
        return self.tile(width)

    def read(self, *, fill: ArrayLike | None = None) -> jax.Array:
        """The whole array. Padding reads as `fill`: by default 0, or a tensor map's own."""
        access.check_size(self.shape, self.buffer.size)
        fill = access.as_values(self._fill(fill), self.dtype, (), "fill")
        if isinstance(self.buffer, Decoded):
            return self.buffer.read(self._route, fill)
        return self._route.read(self._data(), fill)

    def write(self, values: ArrayLike) -> jax.Array:
        """The new buffer, with `values` in every cell of the view."""
        return self.store((), values)

    def load(
        self,
        coords: object,
        *,
        checked: bool = False,
        mask: ArrayLike | None = None,
        fill: ArrayLike | None = None,
    ) -> jax.Array:
        """The values at `coords`: one integer or array per leading axis, broadcast together.

        A concrete coordinate out of range is refused, unless `checked` or masked off. Those,
        traced ones and padding read as `fill`.
        """
        data = self.buffer if isinstance(self.buffer, Decoded) else self._data()
        values: jax.Array = access.load(data, self._route, coords, checked, mask, self._fill(fill))
        return values

    def store(
        self,
        coords: object,
        values: ArrayLike,
        *,
        checked: bool = False,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """The new buffer, with `values` at `coords`. What `load` would fill is dropped."""
        self._check_writable()
        return access.store(self._data(), self._route, coords, values, checked, mask)

    def load_box(self, coords: object) -> jax.Array:
        """On a tensor map: the whole tile that starts where this coordinate of the view lands."""
        plan, base, start = self._box(coords)
        tile: jax.Array = plan.load_box(base, start)
        return tile

    def store_box(self, coords: object, tile: ArrayLike) -> jax.Array:
        """On a TensorMap: the new array, with `tile` stored where `load_box` would read it."""
        self._check_writable()
        plan, base, start = self._box(coords)
        array: jax.Array = plan.store_box(base, start, tile)
        return array

    def _box(self, coords: object) -> tuple[Any, View, Any]:
        start = [arrays.as_index(at) for at in moves.entries(coords)]
        if self._engine is None or len(start) != self.ndim:
            raise Error(
                f"A box moves through a view of a tensor map, from {self.ndim} coordinates; got "
                f"{len(start)} for {self!r}. On a plain buffer, use view.slice(origin, shape)."
            )
        plan, depth = self._engine
        return plan, self._first_steps(depth), self._route.climb(start, depth)

    def _fill(self, given: ArrayLike | None) -> ArrayLike:
        usual = self._engine[0].descriptor.fill_value if self._engine else 0
        return usual if given is None else given

    def _check_writable(self) -> None:
        if isinstance(self.buffer, Decoded):
            raise Error(
                "A quantized tensor is read-only, as a new value may change its block's scale. "
                "Change its dequantize(), and quantize that."
            )
        if self._engine and not self._engine[0].writable:
            raise Error("A view of an im2col map is read-only. Write through a view of its array.")

    def _data(self) -> jax.Array:
        (size,) = self._route.steps[0].source
        if self.buffer.size != size:
            raise Error(
                f"This view was made for a buffer of {size} elements, but now holds one of shape "
                f"{self.buffer.shape}. A batch of views can only be read inside jax.vmap."
            )
        return jnp.asarray(self.buffer)


def _stack(route: Route, shape: tuple[int, ...], m: Map, start: int, title: str) -> Route:
    """Put `m` on top of an array of this shape."""
    by_offset = len(m.outputs) == 1
    if not by_offset and (len(m.outputs) != len(shape) or start):
        raise Error(
            f"{m} gives {len(m.outputs)} coordinates, and the array under it has shape {shape}. "
            "Give a map to offsets, or one with an output per axis and no start."
        )
    source = (math.prod(shape),) if by_offset else shape
    if start:
        m = access.shifted(m, start)
    if not fits(m, source):
        if not by_offset:
            raise Error(
                f"{m} reaches {brief(m.bounds)}, outside the shape {shape}. Pad that first."
            )
        low, high = m.bounds[0]
        raise Error(
            f"{m} reaches offsets {low} to {high}, but the buffer has {source[0]} elements, and "
            + (
                f"nothing wraps round. Pass start={start - low}."
                if low < 0
                else f"needs {high + 1}."
            )
        )
    if by_offset and route.steps and len(shape) != 1:
        route = route.then(unravel(shape))
    return route.then(Step(m, source, not m.may_pad, title=title or "buffer"))
