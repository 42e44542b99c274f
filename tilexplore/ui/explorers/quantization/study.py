"""A tensor beside its quantized form, and the other schemes that its controls lead to."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilexplore.errors import Error
from tilexplore.quant.encoding import encode
from tilexplore.quant.grid import Grid
from tilexplore.quant.packed import Packed
from tilexplore.quant.quality import Quality, quality, sqnr
from tilexplore.quant.quantized import Quantized, quantize
from tilexplore.quant.scheme import FORMATS, Scheme

# The most values that all formats are compared on.
COMPARED = 2**20
CUSTOM = "custom"


@dataclass(frozen=True, eq=False)
class Study:
    """A tensor, its quantized `value`, and what is read back from that, all in NumPy."""

    original: NDArray[np.floating]
    value: Quantized
    packed: Packed
    decoded: NDArray[np.floating]
    quality: Quality

    @classmethod
    def of(cls, original: NDArray[np.floating], value: Quantized) -> "Study":
        assert isinstance(value.buffer, Packed)
        packed, decoded = value.buffer.on_host(), np.asarray(value.dequantize())
        return cls(original, value, packed, decoded, quality(original, decoded, packed))

    def under(self, scheme: Scheme) -> "Study":
        return Study.of(self.original, quantize(self.original, scheme, self.packed.grid.axis))


class Point(NamedTuple):
    """A scheme's bits per value, and its signal over its error in decibels."""

    bits: float
    sqnr: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Every format on the same `values`: the tensor, or the `part` of a large one that is named."""

    values: NDArray[np.floating]
    axis: int
    part: str

    @classmethod
    def of(cls, original: NDArray[np.floating], axis: int) -> "Comparison":
        shape = list(original.shape)
        for n in sorted(range(len(shape)), key=lambda n: n == axis):  # whole lines, if they fit
            shape[n] = min(shape[n], max(COMPARED // (math.prod(shape) // shape[n]), 1))
        values = original[tuple(map(slice, shape))]
        part = f"the first {'×'.join(map(str, shape))} values" * (values.size < original.size)
        return cls(values, axis, part)

    def _points(self, schemes: Mapping[str, Scheme]) -> dict[str, Point]:
        """Of those that can hold the values. In NumPy, as each would need its own compiling."""
        found = {}
        for name, scheme in schemes.items():
            with contextlib.suppress(Error), np.errstate(over="ignore"):
                grid = Grid.of(scheme, self.values.shape, self.axis)
                encoded = encode(self.values, grid, np)
                if np.all(encoded.fits):
                    noise = sqnr(self.values, encoded.packed.decoded(np))
                    found[name] = Point(8 * grid.nbytes / self.values.size, noise)
        return found

    @cached_property
    def formats(self) -> dict[str, Point]:
        return self._points(FORMATS)

    def beside(self, scheme: Scheme) -> dict[str, Point]:
        """The named formats, and this scheme if it has no name."""
        return self.formats if scheme.name else self.formats | self._points({CUSTOM: scheme})


def reblocked(scheme: Scheme, block: tuple[int, ...], axis: int) -> Scheme:
    """A format's own order of bytes is kept only where it still fits."""
    if math.prod(block) == block[axis]:
        with contextlib.suppress(Error):
            return dataclasses.replace(scheme, block=block[axis])
    order = "low" if scheme.order == "split" else scheme.order
    return dataclasses.replace(scheme, block=block, order=order, inline=False, flat=False)


def rescaled(scheme: Scheme, scale: str) -> Scheme:
    """The rule and the second level are kept only where the new type has them."""
    for changes in ({}, {"two_level": False}, {"rule": "up"}):
        with contextlib.suppress(Error):
            return dataclasses.replace(scheme, scale=scale, **changes)
    return dataclasses.replace(scheme, scale=scale, rule="up", two_level=False)
