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
from tilexplore.maps.arrays import Array, Index
from tilexplore.quant.grid import Grid
from tilexplore.quant.scheme import Scheme
from tilexplore.views.decoded import Decoded

# Concrete tensors up to this size are worked on in NumPy, which has nothing to compile.
HOST_CELLS = 2**18


def power_of_two(exponent: Array) -> Array:
    """Exactly, for -126 to 127."""
    return ((exponent + 127) << 23).astype("int32").view("float32")


def level_of(fields: Array, scheme: Scheme, xp: ModuleType) -> Any:
    if not scheme.is_integer:
        return xp.asarray(scheme.levels)[fields]
    half = 2 ** (scheme.bits - 1)
    wide = fields.astype("int32")
    return (wide - scheme.bias if scheme.value[0] == "u" else (wide ^ half) - half).astype(
        "float32"
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Packed(Decoded):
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

    def _checked(self) -> "Packed":
        if self.words.shape != self.grid.words_shape:
            self.refuse_batch()
        return self

    def scaled(self, levels: Any, pick: Callable[[Any], Any], xp: ModuleType) -> Any:
        """`pick` lines an array of blocks up with the levels."""
        with np.errstate(all="ignore"):
            if self.grid.scheme.scale == "f8e8m0":
                # In two halves, as XLA reads 2**-127 as 0.
                exponent = pick(self.scales.view("uint8")).astype("int32") - 127
                first = xp.where(exponent == 128, np.float32("nan"), power_of_two(exponent // 2))
                return levels * first * power_of_two(exponent - exponent // 2)
            scale = pick(self.scales).astype("float32")
            values = levels * (scale if self.tensor_scale is None else scale * self.tensor_scale)
            return values if self.offsets is None else values + pick(self.offsets).astype("float32")

    def at(self, coords: Sequence[Index], xp: ModuleType) -> Any:
        grid, packed = self.grid, self._checked() if xp is jnp else self.on_host()
        word, shift, scale = grid.locate(coords)
        fields = (
            _look_up(packed.words, word, xp) >> xp.asarray(shift).astype(packed.words.dtype)
        ) & (2**grid.scheme.bits - 1)
        return packed.scaled(
            level_of(fields, grid.scheme, xp), lambda blocks: _look_up(blocks, scale, xp), xp
        )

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

        words = sliced(self._checked().words, word, part.words_shape)
        scales, offsets = (
            sliced(each, scale, part.scales_shape) for each in (self.scales, self.offsets)
        )
        return Packed(words, scales, offsets, self.tensor_scale, part).decoded(jnp)  # type: ignore[no-any-return]

    def decoded(self, xp: ModuleType) -> Any:
        grid = self.grid
        levels = level_of(grid.blocked(grid.unpack(self.words, xp), xp), grid.scheme, xp)
        return grid.from_stored(grid.unblocked(self.scaled(levels, grid.spread, xp)), xp)

    def whole(self) -> jax.Array:
        is_traced = arrays.is_traced(*jax.tree.leaves(self._checked()))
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


def _look_up(array: Array, coords: Sequence[Index], xp: ModuleType) -> Any:
    if xp is np:
        return array[tuple(coords)]
    return jnp.asarray(array).at[tuple(coords)].get(mode="clip", wrap_negative_indices=False)


@jax.jit
def _decoded(packed: Packed) -> Any:
    return packed.decoded(jnp)
