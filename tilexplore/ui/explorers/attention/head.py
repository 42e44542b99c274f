"""One head's scores, and one row's online softmax with every step kept. All in NumPy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilexplore import online
from tilexplore.analysis import scalars
from tilexplore.api.inside import Inside, inside
from tilexplore.api.traced import Traced
from tilexplore.ir import program
from tilexplore.ir.ops import Contract
from tilexplore.kernels.attention.masking import Band, scale_of
from tilexplore.maps.arrays import Ints
from tilexplore.ui.controls import Entries
from tilexplore.ui.scene import Bools

Floats: TypeAlias = NDArray[np.float32]
# An operand as it was given, in any dtype.
Given: TypeAlias = NDArray[np.generic]

_LENGTHS = ("query_seq_lengths", "key_value_seq_lengths")


def arrays_of(traced: Traced) -> dict[str, Given]:
    """Each input that has data, with one batch axis in front."""
    parts, found = inside(traced), {}
    batch = [size for axis, size in traced.sizes.items() if axis.startswith("batch")]
    for (operand, _), data in zip(parts.program.inputs, parts.data, strict=True):
        if data is None and operand.name in _LENGTHS:
            found[operand.name] = np.full(batch, 2**31)
        elif data is not None:
            own = operand.shape[len(batch) :]
            found[operand.name] = np.broadcast_to(
                np.asarray(data).reshape(operand.shape), (*batch, *own)
            )
    return found


@dataclass(frozen=True, eq=False)
class Head:
    """The operands of one head of one sequence, which is at this `place` on the kernel's axes.

    `mask` and `bias` are (queries, keys), and `lengths` those of the queries and the keys.
    """

    query: Floats
    key: Floats
    value: Floats
    mask: Given | None
    bias: Given | None
    lengths: tuple[int | None, int | None]
    place: Mapping[str, int]

    @classmethod
    def of(
        cls, arrays: Mapping[str, Given], sizes: Mapping[str, int], batch: int, head: int
    ) -> "Head":
        """Operands that are bare shapes get random numbers."""
        outer = [size for axis, size in sizes.items() if axis.startswith("batch")]
        at, random = (
            np.unravel_index(batch, outer) if outer else (),
            np.random.default_rng([batch, head]),
        )

        def rows(name: str, number: int, *axes: str) -> Floats:
            if name not in arrays:
                return random.standard_normal([sizes[axis] for axis in axes], np.float32)
            return np.asarray(arrays[name][at][:, number], np.float32)

        def matrix(name: str) -> Given | None:
            heads = arrays[name][at] if name in arrays else None
            return (
                None
                if heads is None
                else np.broadcast_to(heads[head % len(heads)], (sizes["q"], sizes["k"]))
            )

        queries, keys = (
            int(np.clip(int(arrays[name][at]), 0, sizes[axis])) if name in arrays else None
            for name, axis in zip(_LENGTHS, "qk", strict=True)
        )
        shared = head // sizes["g"]
        tensors = (
            rows("query", head, "q", "d"),
            rows("key", shared, "k", "d"),
            rows("value", shared, "k", "e"),
        )
        names = (axis for axis in sizes if axis.startswith("batch"))
        place = {**dict(zip(names, map(int, at), strict=True)), "h": shared, "g": head % sizes["g"]}
        return cls(*tensors, matrix("mask"), matrix("bias"), (queries, keys), place)

    def skipped_tiles(self, parts: Inside, rows: Ints) -> Bools:
        """For these tiles of queries, whether the kernel's own tests skip each tile of keys."""
        path = next(path for op, path in parts.program.ops if isinstance(op, Contract))
        levels = {level.axis: level for level in program.levels_on(path)}
        place = {**self.place, "q": rows[:, None], "k": np.arange(levels["k"].count)}
        at = {level: place[axis] for axis, level in levels.items()}
        runs = scalars.may_pass(program.tests_on(path), at, parts.scalars)
        return ~np.broadcast_to(np.asarray(runs, bool), (len(rows), levels["k"].count))

    def band(self, keywords: Entries) -> Band:
        sizes = len(self.query), len(self.key)
        return Band.of(
            keywords["causal"], keywords["local_window_size"], lambda: sizes, self.lengths
        )

    def scores(self, keywords: Entries, rows: Ints, columns: Ints) -> Floats:
        """Minus infinity where masked."""
        cells, scale = (
            np.ix_(rows, columns),
            scale_of(keywords["scale"], lambda: self.query.shape[1]),
        )
        with np.errstate(all="ignore"):
            scores = self.query[rows] * np.float32(scale) @ self.key[columns].T
            scores = scores if self.bias is None else scores + self.bias[cells].astype(np.float32)
        for visible in (
            self.band(keywords).allows(*cells),
            None if self.mask is None else self.mask[cells],
        ):
            scores = scores if visible is None else online.masked(scores, visible)
        return scores


class Steps(NamedTuple):
    """One row's online softmax, with an entry for each tile of keys.

    Entry 0 is the state before any tile. The first three fields are each tile's own.
    """

    largest: Floats
    weights: Floats
    products: Floats
    factor: Floats
    top: Floats
    total: Floats
    acc: Floats

    @property
    def out(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(online.ratio(self.acc, self.total))


def walk(scores: Floats, values: Floats, tile: int, *, rescales: bool, subtracts: bool) -> Steps:
    """The kernel's own steps in f32, either of which may be left out."""
    span = min(tile, len(scores))
    widths = (span, -len(scores) % span)
    values = np.pad(np.where(scores == -np.inf, 0, values), widths).reshape(-1, span)
    scores = np.pad(scores, widths, constant_values=-np.inf).reshape(-1, span)
    largest = scores.max(axis=1)
    top = np.maximum.accumulate(largest) if subtracts else np.zeros_like(largest)
    factor = online.exp_diff(np.roll(top, 1), top) if rescales else np.ones_like(top)
    with np.errstate(all="ignore"):
        weights = online.exp_diff(scores, top[:, None])
        sums = np.stack([weights.sum(axis=1), (weights * values).sum(axis=1)], axis=1)
        state = np.zeros_like(sums)
        for n in range(1, len(sums)):
            state[n] = factor[n] * state[n - 1] + sums[n]
    return Steps(largest, sums[:, 0], sums[:, 1], factor, top, state[:, 0], state[:, 1])


def telling_row(head: Head, keywords: Entries) -> int:
    """A row to open on: of a few late ones, that in which the running max rises most."""
    rows = np.unique(np.linspace(len(head.query) // 2, len(head.query) - 1, 8).astype(int))
    scores = head.scores(keywords, rows, np.arange(len(head.key)))
    tops = np.maximum.reduceat(scores, np.arange(0, len(head.key), keywords["bk"]), axis=1)
    with np.errstate(all="ignore"):
        rises = np.diff(np.maximum.accumulate(tops, axis=1), prepend=-np.inf)
    row, _ = np.unravel_index(np.argmax(np.where(np.isfinite(rises), rises, 0)), rises.shape)
    return int(rows[row])


def exact(scores: Floats, values: Floats) -> float:
    weights = online.exp_diff(scores.astype(float), scores.max())
    seen = scores != -math.inf
    return float(online.ratio(weights[seen] @ values[seen], weights.sum()))
