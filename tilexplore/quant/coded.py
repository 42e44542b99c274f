"""A buffer of quantized values, and its decoding by its format's formula, in NumPy or JAX."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore.maps import arrays
from tilexplore.maps.arrays import Array, Index
from tilexplore.quant.formula import Evaluation, Field, Format
from tilexplore.quant.scheme import Scheme
from tilexplore.views.decoded import Decoded

# Concrete tensors up to this size are worked on in NumPy, which has nothing to compile.
HOST_CELLS = 2**18


def power_of_two(exponent: Array) -> Array:
    """Exactly, for -126 to 127."""
    return ((exponent + 127) << 23).astype("int32").view("float32")


def times_e8m0(levels: Any, bits: Array, xp: ModuleType) -> Any:
    """In two halves, as XLA reads 2**-127 as 0."""
    exponent = bits.astype("int32") - 127
    first = xp.where(exponent == 128, np.float32("nan"), power_of_two(exponent // 2))
    return levels * first * power_of_two(exponent - exponent // 2)


def level_of(fields: Array, scheme: Scheme, xp: ModuleType) -> Any:
    if not scheme.is_integer:
        return xp.asarray(scheme.levels)[fields]
    half = 2 ** (scheme.bits - 1)
    wide = fields.astype("int32")
    return (wide - scheme.bias if scheme.value[0] == "u" else (wide ^ half) - half).astype(
        "float32"
    )


@dataclass(frozen=True)
class ArrayReader:
    """Reads fields from arrays. If it is `in_stages`, XLA works out a shared one once a block."""

    parts: Mapping[str, Any]
    xp: ModuleType
    in_stages: bool = False

    def element(self, field: Field, index: Sequence[Index]) -> Any:
        part = self.parts[field.part]
        if self.xp is np:
            return np.asarray(part)[tuple(index)]
        return jnp.asarray(part).at[tuple(index)].get(mode="clip", wrap_negative_indices=False)

    def bits(self, field: Field, word: Any, shift: Index) -> Any:
        return word >> self.xp.asarray(shift).astype(word.dtype) & 2**field.width - 1

    def as_index(self, stored: Any) -> Any:
        return stored.astype("int32")

    def as_f32(self, field: Field, stored: Any) -> Any:
        real = level_of(stored, field.levels, self.xp) if field.levels else stored.astype("float32")
        return jax.lax.optimization_barrier(real) if self.in_stages and field.is_shared else real

    def times_e8m0(self, levels: Any, stored: Any) -> Any:
        return times_e8m0(levels, stored.view("uint8"), self.xp)


class Coded(Decoded):
    """A buffer of quantized values: the arrays of its `parts`, and the `format` that reads them."""

    @property
    def format(self) -> Format:
        raise NotImplementedError

    @property
    def parts(self) -> dict[str, Any]:
        """In the format's order."""
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self._checked().parts.values())

    def _checked(self) -> "Coded":
        first = self.format.parts[0]
        if self.parts[first.name].shape != first.shape:
            self.refuse_batch()
        return self

    def at(self, coords: Sequence[Index], xp: ModuleType) -> Any:
        reader = ArrayReader(self._checked().parts, xp)
        with np.errstate(all="ignore"):
            return Evaluation(reader, coords).real(self.format.value)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Stored(Coded):
    """A quantized tensor in the arrays of a checkpoint, just as they lie in its files."""

    arrays: tuple[Any, ...]
    stored_as: Format = field(metadata={"static": True})

    @property
    def format(self) -> Format:
        return self.stored_as

    @property
    def parts(self) -> dict[str, Any]:
        return {part.name: each for part, each in zip(self.format.parts, self.arrays, strict=True)}

    @property
    def shape(self) -> tuple[int, ...]:
        return self.format.shape

    def box(self, starts: Sequence[Index], sizes: Sequence[int]) -> None:
        return None

    def decoded(self, xp: ModuleType) -> Any:
        *leading, last = self.shape
        run = math.gcd(self.format.run, last)
        *rows, blocks, within = arrays.open_grid((*leading, last // run, run), xp)
        reader = ArrayReader(self.parts, xp, in_stages=xp is jnp)
        at = Evaluation(reader, [*rows, run * blocks + within], [*rows, run * blocks])
        with np.errstate(all="ignore"):
            return at.real(self.format.value).reshape(self.shape)

    def whole(self) -> jax.Array:
        if arrays.is_traced(*self._checked().parts.values()) or self.size > HOST_CELLS:
            return _decoded(self)  # type: ignore[no-any-return]
        return jax.device_put(self.decoded(np))  # type: ignore[no-any-return]


@jax.jit
def _decoded(stored: Stored) -> Any:
    return stored.decoded(jnp)
