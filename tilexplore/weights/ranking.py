"""Which weights of a model a format would hurt most, one weight at a time."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilexplore.errors import Error
from tilexplore.quant.quality import decibels, energy
from tilexplore.quant.quantized import quantize
from tilexplore.weights import files
from tilexplore.weights.files import Entry
from tilexplore.weights.model import Model

# A weight is read in slabs of about this many values.
SLAB = 2**22


def is_float_matrix(entry: Entry) -> bool:
    return (
        entry.kind in ("f16", "bf16", "f32", "f64")
        and len(entry.shape) > 1
        and 0 not in entry.shape
    )


def slabs(entry: Entry, cells: int = SLAB) -> Iterator[Any]:
    rows = max(cells // math.prod(entry.shape[1:]), 1)
    for start in range(0, entry.shape[0], rows):
        yield files.read(entry, range(start, min(start + rows, entry.shape[0])))


def _sqnr(entry: Entry, scheme: str) -> float:
    """NaN if the format cannot hold it."""
    signal = noise = 0.0
    for slab in slabs(entry):
        values = slab.astype(np.float32)
        try:
            decoded = np.asarray(quantize(values, scheme).dequantize())
        except Error:
            return math.nan
        signal, noise = signal + energy(values), noise + energy(decoded - values)
    return decibels(signal, noise)


@dataclass(frozen=True)
class Ranking:
    """The SQNR of each matrix under a `scheme`, so far. `waiting` are those still to do."""

    scheme: str
    waiting: tuple[Entry, ...]
    sqnr: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, scheme: str) -> "Ranking":
        plain = (model.entry(name) for name in model.names if name not in model.layers)
        return cls(scheme, tuple(filter(is_float_matrix, plain)))

    def advanced(self) -> "Ranking":
        entry, *rest = self.waiting
        return Ranking(
            self.scheme, tuple(rest), {**self.sqnr, entry.name: _sqnr(entry, self.scheme)}
        )

    def stopped(self) -> "Ranking":
        return dataclasses.replace(self, waiting=())

    def place(self, name: str) -> float:
        """The worst come first, and those not measured last."""
        own = self.sqnr.get(name, math.inf)
        return -math.inf if math.isnan(own) else own
