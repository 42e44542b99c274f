"""A quantized tensor as it lies in memory, and its decoding, in NumPy or JAX."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index
from tilexplore.quant.coded import HOST_CELLS, Coded, level_of, times_e8m0
from tilexplore.quant.formula import Format
from tilexplore.quant.grid import Grid


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Packed(Coded):
    """A quantized tensor as it lies in memory: words of packed fields, and their scales."""

    words: Any
    scales: Any
    offsets: Any
    tensor_scale: Any
    grid: Grid = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    def on_host(self) -> "Packed":
        host: Packed = jax.tree.map(np.asarray, self)
        return host

    @property
    def format(self) -> Format:
        return self.grid.format

    @property
    def parts(self) -> dict[str, Any]:
        held = (self.words, self.scales, self.offsets, self.tensor_scale)
        named = zip(("values", "scales", "offsets", "tensor_scale"), held, strict=True)
        return {name: array for name, array in named if array is not None}

    def scaled(self, levels: Any, pick: Callable[[Any], Any], xp: ModuleType) -> Any:
        """`pick` lines an array of blocks up with the levels."""
        with np.errstate(all="ignore"):
            if self.grid.scheme.scale == "f8e8m0":
                return times_e8m0(levels, pick(self.scales.view("uint8")), xp)
            scale = pick(self.scales).astype("float32")
            values = levels * (scale if self.tensor_scale is None else scale * self.tensor_scale)
            return values if self.offsets is None else values + pick(self.offsets).astype("float32")

    def box(self, starts: Sequence[Index], sizes: Sequence[int]) -> jax.Array | None:
        """Whole words and their scales, sliced out and decoded: quicker than cell by cell."""
        grid, part = self.grid, dataclasses.replace(self.grid, shape=tuple(sizes))
        cut = [axis for axis, size in enumerate(sizes) if size != grid.shape[axis]]
        if grid.is_flat or part.is_flat or (grid.axis in cut and sizes[grid.axis] % grid.group):
            return None
        if any(sizes[axis] % grid.block[axis] and grid.block[axis] % sizes[axis] for axis in cut):
            return None
        word, _, scale = grid.locate([jnp.asarray(start, int) for start in starts])

        def sliced(array: Any, at: Sequence[Index], shape: Sequence[int]) -> Any:
            return (
                None
                if array is None
                else jax.lax.dynamic_slice(array, at, shape, allow_negative_indices=False)
            )

        words = sliced(self._checked().parts["values"], word, part.words_shape)
        scales, offsets = (
            sliced(each, scale, part.scales_shape) for each in (self.scales, self.offsets)
        )
        return Packed(words, scales, offsets, self.tensor_scale, part).decoded(jnp)  # type: ignore[no-any-return]

    def decoded(self, xp: ModuleType) -> Any:
        grid = self.grid
        levels = level_of(grid.blocked(grid.unpack(self.words, xp), xp), grid.scheme, xp)
        return grid.from_stored(grid.unblocked(self.scaled(levels, grid.spread, xp)), xp)

    def whole(self) -> jax.Array:
        is_traced = arrays.is_traced(*self._checked().parts.values())
        if is_traced or (math.prod(self.shape) > HOST_CELLS and not self._has_tiny_scales()):
            return _decoded(self)  # type: ignore[no-any-return]
        return jax.device_put(self.on_host().decoded(np))  # type: ignore[no-any-return]

    def _has_tiny_scales(self) -> bool:
        """XLA on a CPU gives 0 for what is below 2**-126. f16 cannot be that small."""
        if self.grid.scheme.scale == "f16" and self.tensor_scale is None:
            return False
        host = dataclasses.replace(self.on_host(), offsets=None)
        sizes = np.abs(host.scaled(np.float32(1), lambda blocks: blocks, np))
        return bool(((sizes > 0) & (sizes < 2.0**-100)).any())


@jax.jit
def _decoded(packed: Packed) -> Any:
    return packed.decoded(jnp)
