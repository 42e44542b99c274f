"""A tensor beside its quantized form, and the other schemes that its controls lead to."""

import contextlib
import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore.errors import Error
from tilexplore.quant.packed import Packed
from tilexplore.quant.quality import Quality, quality
from tilexplore.quant.quantized import Quantized, quantize
from tilexplore.quant.scheme import FORMATS, Scheme

# All formats are compared on about this many values.
COMPARED = 2**16


@dataclass(frozen=True, eq=False)
class Study:
    original: Any
    value: Quantized
    packed: Packed
    decoded: Any
    quality: Quality

    @classmethod
    def of(cls, original: Any, value: Quantized) -> "Study":
        packed, decoded = value.buffer.on_host(), np.asarray(value.dequantize())
        return cls(original, value, packed, decoded, quality(original, decoded, packed))

    def under(self, scheme: Scheme) -> "Study":
        return Study.of(self.original, quantize(self.original, scheme, self.packed.grid.axis))


def compared(original: Any, axis: int) -> dict[str, Quality]:
    """Each format that can hold the tensor, on evenly spaced lines of it."""
    lines = np.moveaxis(original, axis, -1).reshape(-1, original.shape[axis])[:, :COMPARED]
    sample, found = lines[:: math.ceil(lines.size / COMPARED)], {}
    for name in FORMATS:
        with contextlib.suppress(Error):
            found[name] = Study.of(sample, quantize(sample, name)).quality
    return found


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
