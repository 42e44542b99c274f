"""A tile in shared memory, and the patterns in which the lanes of a warp cover it."""

import contextlib
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integer, is_among
from tilexplore.gpu import fragments
from tilexplore.machines import WARP
from tilexplore.maps import arrays, slots, tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map
from tilexplore.maps.linear import LinearLayout
from tilexplore.maps.threads import Fragment, is_held, tile_of
from tilexplore.notation.instructions import names
from tilexplore.notation.read import as_map

WIDTHS = (1, 2, 4, 8, 16)
DIRECTIONS = ("rows", "columns")
IDLE = -1
CELLS = 2**20


def read_width(value: object) -> int:
    width = integer(value, "bytes_per_lane")
    if width not in WIDTHS:
        raise Error(f"A lane moves 1, 2, 4, 8 or 16 bytes at once, not {width}.")
    return width


@dataclass(frozen=True, eq=False)
class Pattern:
    """The requests that cover a tile. `cells[request, lane]` lists the lane's vector, as row-major
    indices of the tile, or is IDLE."""

    cells: Ints
    width: int
    by_matrix: bool = False
    # ldmatrix serves one matrix a phase, whatever the addresses, and Triton counts likewise.
    may_merge: bool = True

    def addresses(self, offsets: Ints, bits: int, base: int) -> Ints | None:
        """None unless each vector is one aligned run of memory."""
        found = offsets[self.cells]
        active, starts = self.cells[..., 0] != IDLE, base + found[..., 0] * bits // 8
        whole = (found == found[..., :1] + np.arange(found.shape[-1])).all(axis=-1)
        aligned = (starts % self.width == 0) & (found[..., 0] * bits % 8 == 0)
        return np.where(active, starts, IDLE) if (whole & aligned)[active].all() else None


def _stage_modes(m: Map, least: int) -> int:
    """CuTe lists a pipeline's stages last. Such a mode is the slowest in memory, or has size 1."""
    rank = len(m.extents)

    def step(axis: int) -> int:
        ends = [m.apply([n * (each == axis) for each in range(rank)]).outputs[0] for n in (0, 1)]
        return abs(int(ends[1] - ends[0]))

    steps = [step(axis) if m.extents[axis] > 1 else 0 for axis in range(rank)] if rank > 2 else []
    while len(steps) > least and (
        m.extents[len(steps) - 1] == 1 or steps[-1] > max(steps[:-1]) > 0
    ):
        steps.pop()
    return rank - len(steps) if rank > 2 else 0


def _first_tile(m: Map, rank: int, stages: int) -> Ints:
    leading = len(m.extents) - rank - stages
    plane = m[(*[0] * leading, *[None] * rank, *[0] * stages)] if len(m.extents) > rank else m
    offsets = plane.offsets()
    if np.ma.is_masked(offsets) or offsets.min() < 0:
        raise Error(f"{m} has padding or negative offsets, so some cells have no address.")
    return offsets.ravel()


@dataclass(frozen=True, eq=False)
class Tile:
    """The first tile of a layout in memory: the axes before its `stages`, with others at 0.

    It has two axes, unless an access has more. Its `shape` counts all but the last of them as rows.
    """

    layout: Map
    stages: int
    shape: tuple[int, int]
    offsets: Ints
    bits: int
    base: int
    rank: int = 2
    lanes: int = WARP

    @classmethod
    def of(cls, source: object, holders: Sequence[Map] = (), lanes: int = WARP) -> "Tile":
        m = as_map(source)
        m = slots.to_offsets(m) if slots.is_memory(m) and "offset" in m.inputs else m
        if slots.is_memory(m) or "column" in m.outputs:
            raise Error(f"{brief(str(m))} is in tensor memory, which has no banks to conflict in.")
        if is_held(m):
            raise Error(
                f"{brief(str(m))} says which lane holds which cell, so it is an access pattern. "
                "Give the layout in memory first, such as the memdesc, and this second."
            )
        if len(m.outputs) != 1 or m.dtype is None or not m.size:
            raise Error(
                f"Addresses need a layout in memory with cells and a dtype, but got {m} with dtype "
                f'{m.dtype}. Give one as in tx.layout(text, dtype="f16").'
            )
        own = max(map(tile_of, holders), key=len, default=())
        rank = max(len(own), 2)
        stages = 0 if own and own == m.extents[-len(own) :] else _stage_modes(m, rank)
        *outer, cols = (1, *m.extents[: len(m.extents) - stages])[-rank:]
        rows = math.prod(outer)
        if rows * cols > CELLS:
            raise Error(
                f"A tile may have {CELLS:,} cells, but {m} has more. Slice it: m[:128, :128]."
            )
        offsets, bits = _first_tile(m, rank, stages), dtypes.bits_of(m.dtype)
        return cls(m, stages, (rows, cols), offsets, bits, m.base_bytes, rank, lanes)

    def like(self, m: Map) -> "Tile":
        """The same cells, in another layout of the same shape."""
        offsets = _first_tile(m, self.rank, self.stages)
        return replace(self, layout=m, offsets=offsets, base=m.base_bytes)

    @property
    def extents(self) -> tuple[int, ...]:
        if self.rank == 2:
            return self.shape
        own = self.layout.extents
        return ((1,) * self.rank + own[: len(own) - self.stages])[-self.rank :]

    def addresses(self, pattern: Pattern) -> Ints | None:
        return pattern.addresses(self.offsets, self.bits, self.base)

    def pattern(self, access: object, width: int | None) -> Pattern:
        """With no width, rows and columns move an element per lane, and fragments all they can."""
        held = next(iter(holders_in(access)), None)
        if isinstance(held, LinearLayout):
            held = self._vectorised(held)
        if isinstance(held, Fragment) and held.matrices:
            return self._matrices(held.matrices, width)
        is_input = isinstance(held, Fragment) and held.instruction and held.instruction[1] != "c"
        if held and is_input and dtypes.bits_of(held.dtype) != self.bits:
            raise Error(
                f"{held} holds {held.dtype}, but {self.layout} has {self.bits}-bit elements. "
                "Choose the instruction for that type."
            )
        least = max(self.bits // 8, 1)
        widths = [read_width(width)] if width is not None else WIDTHS[::-1] if held else [least]
        for each in widths:
            if each in WIDTHS and 8 * each % self.bits == 0:
                count = 8 * each // self.bits
                for cells in (
                    [self._cells(held, count)] if held else self._sweeps(str(access), count)
                ):
                    if cells is not None and self.addresses(Pattern(cells, each)) is not None:
                        return Pattern(cells, each, may_merge=not isinstance(held, LinearLayout))
        raise Error(
            f"A lane cannot move {widths[-1]} bytes of {self.layout} at once in this pattern: "
            "they must "
            f"be whole {self.bits}-bit elements, next to each other in memory and aligned. "
            "Use fewer bytes per lane, or another layout."
        )

    def _matrices(self, matrices: int, width: int | None) -> Pattern:
        """ldmatrix: each lane addresses a run of 16 bytes, along whichever axis is contiguous."""
        if self.lanes != WARP:
            raise Error("ldmatrix and stmatrix are NVIDIA's. For AMD, use an mfma fragment.")
        count = max(128 // self.bits, 1)
        for down in (False, True) if width is None or read_width(width) == 16 else ():
            with contextlib.suppress(Error):
                cells = self._cells(fragments.matrix_rows(matrices, count, down), count)
                if cells is not None and self.addresses(Pattern(cells, 16)) is not None:
                    return Pattern(cells, 16, by_matrix=True, may_merge=False)
        raise Error(
            f"ldmatrix.x{matrices} moves 16 bytes a lane, so it needs whole matrices of 8 aligned "
            f"16-byte runs, and {self.layout} at {width or 16} bytes a lane does not give them. "
            + (
                f"A tile of {self.shape} is too small, or ragged: use ldmatrix.x1 on an 8-row "
                "atom, "
                "or give a tile of whole copies."
                if min(self.shape) < 8 or (matrices > 1 and any(n % 16 for n in self.shape))
                else "Pad rows by multiples of 16 bytes, and swizzle whole runs of 16 bytes."
            )
        )

    def _vectorised(self, held: LinearLayout) -> LinearLayout:
        """Triton drops registers that are copies, and puts first those that run on in memory."""
        own = [vector for vector in held.bases.get("register", []) if any(vector)]
        if len(held.target) > self.rank or not arrays.inside(
            [n - 1 for n in held.target], self.extents[-len(held.target) :]
        ):
            return held
        steps = {
            int(self.offsets[tree.join(v[::-1], self.extents[::-1][: len(v)])] - self.offsets[0]): v
            for v in own
        }
        powers = itertools.takewhile(steps.__contains__, (1 << bit for bit in range(len(own))))
        first = [steps[power] for power in powers]
        bases = held.bases | {"register": [*first, *(v for v in own if v not in first)]}
        return LinearLayout(bases, held.target, dtype=held.dtype)

    def _in_warps(self, vectors: Ints) -> Ints:
        padded = np.pad(vectors, [(0, -len(vectors) % self.lanes), (0, 0)], constant_values=IDLE)
        return padded.reshape(-1, self.lanes, vectors.shape[-1])

    def _sweeps(self, direction: str, count: int) -> list[Ints]:
        """Lanes take vectors in turn along rows or down columns. One lies across, or else down."""
        index, (rows, cols) = np.arange(math.prod(self.shape)).reshape(self.shape), self.shape
        grids = [index.reshape(rows, -1, count)] if cols % count == 0 else []
        if count > 1 and rows % count == 0:
            grids.append(index.reshape(-1, count, cols).swapaxes(1, 2))
        return [
            self._in_warps((g if direction == "rows" else g.swapaxes(0, 1)).reshape(-1, count))
            for g in grids
        ]

    def _cells(self, m: Map, count: int) -> Ints | None:
        """A request moves `count` successive registers of a warp. A fragment repeats to cover."""
        extents = self.extents
        own = ((1,) * self.rank + tile_of(m))[-self.rank :]
        is_ragged = any(extent % n for extent, n in zip(extents, own, strict=True))
        if len(m.outputs) > self.rank or is_ragged or m.size > CELLS:
            raise Error(
                f"A fragment of shape {tile_of(m)} does not cover a tile of {extents} "
                "in whole copies."
            )
        registers, lanes = m.inputs.get("register", 1), m.inputs["lane"]
        if registers % count:
            return None
        outputs, status = m.apply(arrays.open_grid(m.extents))
        if np.any(status):
            raise Error(f"Some registers of {m} hold padding, so they have no address.")
        cells = np.broadcast_to(tree.join(outputs[::-1], extents[::-1][: len(outputs)]), m.extents)
        inner = [m.input_names.index(name) for name in ("register", "lane") if name in m.inputs]
        cells = np.moveaxis(cells, inner, range(-len(inner), 0)).reshape(-1, count, lanes)
        corners = np.arange(len(self.offsets)).reshape(extents)[*(slice(0, None, n) for n in own)]
        limits.check_table(corners.size * cells.size, "This access pattern")
        covering = np.add.outer(corners.ravel(), cells.swapaxes(1, 2)).reshape(-1, lanes, count)
        return np.pad(covering, [(0, 0), (0, self.lanes - lanes), (0, 0)], constant_values=IDLE)


def read_holder(access: object) -> Map:
    held = access
    if names.is_name(access):
        held = fragments.fragment(access)
    elif isinstance(access, str) and re.search(r"[#(]", access):
        held = as_map(access)
    if not isinstance(held, Map) or not is_held(held):
        raise Error(
            f'An access pattern is "rows", "columns", a fragment or a Triton register layout; got '
            f"{brief(access)}. A fragment is a name such as ldmatrix.x4, or "
            "tx.fragment(thread_value_layout, shape=...)."
        )
    return held


def holders_in(*accesses: object) -> list[Map]:
    """Those of these accesses that are layouts in registers."""
    return [read_holder(each) for each in accesses if not is_among(each, DIRECTIONS)]
