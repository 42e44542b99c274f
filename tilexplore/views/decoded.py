"""A buffer that holds its values in some other form, and decodes those that are read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from tilexplore.errors import Error
from tilexplore.lazy import jax, jnp
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index, Mask
from tilexplore.views.route import Route


class Decoded:
    """A buffer that holds its values in another form, and decodes those that are read.

    The first step of a route into one is its row-major layout, which reads leave out.
    """

    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def at(self, coords: Sequence[Index], xp: ModuleType) -> Any:
        raise NotImplementedError

    def box(self, starts: Sequence[Index], sizes: Sequence[int]) -> jax.Array | None:
        """A box that lies inside, at multiples of its sizes; None if there is no quick way."""
        raise NotImplementedError

    def whole(self) -> jax.Array:
        raise NotImplementedError

    def refuse_batch(self) -> NoReturn:
        raise Error(
            f"The parts of this tensor no longer fit its shape, {self.shape}. A batch made by "
            "jax.vmap can only be read inside jax.vmap, and vmap cannot split one tensor: slice it."
        )

    def through(
        self,
        route: Route,
        coords: Sequence[Index],
        xp: ModuleType,
        fill: ArrayLike,
        use: Mask = True,
    ) -> Any:
        """The values at in-range coordinates of a view, or `fill` where `use` is False."""
        shape = arrays.common_shape([*coords, use], "Coordinates")
        if not self.size or not math.prod(route.shape):
            return xp.broadcast_to(xp.asarray(fill, self.dtype), shape)
        inner, live = route.descend(coords, xp, 1)
        live = use if live is True else live & use
        values = self.at(inner if live is True else [xp.where(live, at, 0) for at in inner], xp)
        return xp.broadcast_to(values if live is True else xp.where(live, values, fill), shape)

    def read(self, route: Route, fill: jax.Array) -> jax.Array:
        """A view with as many cells as the buffer is quicker to take from all of it, decoded."""
        if math.prod(route.shape) < self.size:
            return self.through(route, arrays.open_grid(route.shape, jnp), jnp, fill)  # type: ignore[no-any-return]
        return self.whole() if len(route.steps) == 1 else route.read(self.whole(), fill)
