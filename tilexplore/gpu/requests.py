"""What a warp asks of memory: one address per lane, given outright or found from a pattern."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integer
from tilexplore.gpu import fragments
from tilexplore.machines import WARP
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map
from tilexplore.maps.threads import Fragment, is_held, tile_of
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


def read_addresses(given: object, width: int) -> Ints:
    """One request, with IDLE for lanes given as None or left out."""
    listed = given.tolist() if hasattr(given, "tolist") and not arrays.is_traced(given) else given
    if not isinstance(listed, list | tuple | range) or not 0 < len(listed) <= WARP:
        raise Error(
            f"Give one byte address for each of up to {WARP} lanes, or a layout and an access "
            f"pattern; got {brief(given)}."
        )
    addresses = np.full((1, WARP), IDLE)
    for lane, value in enumerate(listed):
        if value is not None:
            address = integer(value, f"The address of lane {lane}", least=0)
            if address % width or address > limits.MAGNITUDE:
                raise Error(
                    f"Lane {lane} moves {width} bytes at address {brief(address)}, which must be a "
                    f"multiple of {width}, below 2**62. Align it, or pass a smaller bytes_per_lane."
                )
            addresses[0, lane] = address
    if (addresses == IDLE).all():
        raise Error("Every lane is idle. Give at least one address.")
    return addresses


@dataclass(frozen=True, eq=False)
class Pattern:
    """The requests that cover a tile. `cells[request, lane]` lists the lane's vector, as row-major
    indices of the last two axes, or is IDLE."""

    cells: Ints
    width: int
    # ldmatrix serves one matrix a phase, whatever the addresses.
    by_matrix: bool = False

    def addresses(self, offsets: Ints, bits: int, base: int) -> Ints | None:
        """None unless each vector is one aligned run of memory."""
        found = offsets[self.cells]
        active, starts = self.cells[..., 0] != IDLE, base + found[..., 0] * bits // 8
        whole = (found == found[..., :1] + np.arange(found.shape[-1])).all(axis=-1)
        aligned = (starts % self.width == 0) & (found[..., 0] * bits % 8 == 0)
        return np.where(active, starts, IDLE) if (whole & aligned)[active].all() else None


def _stage_modes(m: Map) -> int:
    """CuTe lists a pipeline's stages last. Such a mode is the slowest in memory, or has size 1."""
    rank = len(m.extents)

    def step(axis: int) -> int:
        ends = [m.apply([n * (each == axis) for each in range(rank)]).outputs[0] for n in (0, 1)]
        return abs(int(ends[1] - ends[0]))

    steps = [step(axis) if m.extents[axis] > 1 else 0 for axis in range(rank)] if rank > 2 else []
    while len(steps) > 2 and (m.extents[len(steps) - 1] == 1 or steps[-1] > max(steps[:-1]) > 0):
        steps.pop()
    return rank - len(steps) if rank > 2 else 0


@dataclass(frozen=True, eq=False)
class Tile:
    """The first plane of a layout in memory: the two axes before its `stages`, with others at 0."""

    layout: Map
    stages: int
    shape: tuple[int, int]
    offsets: Ints
    bits: int
    base: int

    @classmethod
    def of(cls, source: object) -> "Tile":
        m = as_map(source)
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
        stages = _stage_modes(m)
        rows, cols = (1, 1, *m.extents[: len(m.extents) - stages])[-2:]
        if rows * cols > CELLS:
            raise Error(
                f"A tile may have {CELLS:,} cells, but {m} has more. Slice it: m[:128, :128]."
            )
        leading = len(m.extents) - 2 - stages
        plane = m[(*[0] * leading, None, None, *[0] * stages)] if len(m.extents) > 2 else m
        offsets = plane.offsets()
        if np.ma.is_masked(offsets) or offsets.min() < 0:
            raise Error(f"{m} has padding or negative offsets, so some cells have no address.")
        return cls(m, stages, (rows, cols), offsets.ravel(), dtypes.bits_of(m.dtype), m.base_bytes)

    def addresses(self, pattern: Pattern) -> Ints | None:
        return pattern.addresses(self.offsets, self.bits, self.base)

    def pattern(self, access: object, width: int | None) -> Pattern:
        """With no width, rows and columns move an element per lane, and fragments all they can."""
        held = None if isinstance(access, str) and access in DIRECTIONS else read_holder(access)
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
                    [_fragment_cells(held, self.shape, count)]
                    if held
                    else _sweeps(str(access), self.shape, count)
                ):
                    if cells is not None and self.addresses(Pattern(cells, each)) is not None:
                        return Pattern(cells, each)
        raise Error(
            f"A lane cannot move {widths[-1]} bytes of {self.layout} at once in this pattern: "
            "they must "
            f"be whole {self.bits}-bit elements, next to each other in memory and aligned. "
            "Use fewer bytes per lane, or another layout."
        )

    def _matrices(self, matrices: int, width: int | None) -> Pattern:
        """ldmatrix: each lane addresses a run of 16 bytes, along whichever axis is contiguous."""
        count = max(128 // self.bits, 1)
        for down in (False, True) if width is None or read_width(width) == 16 else ():
            with contextlib.suppress(Error):
                cells = _fragment_cells(
                    fragments.matrix_rows(matrices, count, down), self.shape, count
                )
                if cells is not None and self.addresses(Pattern(cells, 16)) is not None:
                    return Pattern(cells, 16, by_matrix=True)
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


def read_holder(access: object) -> Map:
    is_text = isinstance(access, str) and "#" in access
    held = (
        fragments.fragment(access)
        if fragments.is_name(access)
        else as_map(access)
        if is_text
        else access
    )
    if not isinstance(held, Map) or not is_held(held) or held.inputs["lane"] > WARP:
        raise Error(
            f'An access pattern is "rows", "columns", or a fragment or Triton layout with up to '
            f"{WARP} lanes; got {brief(access)}. A fragment is a name such as ldmatrix.x4 (which "
            "also "
            "serves for stmatrix), or tx.fragment(thread_value_layout, shape=...)."
        )
    return held


def _in_warps(vectors: Ints) -> Ints:
    padded = np.pad(vectors, [(0, -len(vectors) % WARP), (0, 0)], constant_values=IDLE)
    return padded.reshape(-1, WARP, vectors.shape[-1])


def _sweeps(direction: str, shape: tuple[int, int], count: int) -> list[Ints]:
    """Lanes take vectors in turn along rows or down columns. A vector lies across, or else down."""
    index, (rows, cols) = np.arange(math.prod(shape)).reshape(shape), shape
    grids = [index.reshape(rows, -1, count)] if cols % count == 0 else []
    if count > 1 and rows % count == 0:
        grids.append(index.reshape(-1, count, cols).swapaxes(1, 2))
    return [
        _in_warps((g if direction == "rows" else g.swapaxes(0, 1)).reshape(-1, count))
        for g in grids
    ]


def _fragment_cells(m: Map, shape: tuple[int, int], count: int) -> Ints | None:
    """Each request moves `count` successive registers of one warp. The fragment repeats to
    cover."""
    own = (1, *tile_of(m))[-2:]
    if len(m.outputs) > 2 or shape[0] % own[0] or shape[1] % own[1] or m.size > CELLS:
        raise Error(
            f"A fragment of shape {tile_of(m)} does not cover a tile of {shape} in whole copies."
        )
    registers, lanes = m.inputs.get("register", 1), m.inputs["lane"]
    if registers % count:
        return None
    outputs, status = m.apply(arrays.open_grid(m.extents))
    if np.any(status):
        raise Error(f"Some registers of {m} hold padding, so they have no address.")
    row, col = (0, *outputs)[-2:]
    cells = np.broadcast_to(row * shape[1] + col, m.extents)
    inner = [m.input_names.index(name) for name in ("register", "lane") if name in m.inputs]
    cells = (
        np.moveaxis(cells, inner, range(-len(inner), 0)).reshape(-1, count, lanes).swapaxes(1, 2)
    )
    corners = np.add.outer(
        np.arange(0, shape[0], own[0]) * shape[1], np.arange(0, shape[1], own[1])
    )
    limits.check_table(corners.size * cells.size, "This access pattern")
    covering = np.add.outer(corners.ravel(), cells).reshape(-1, lanes, count)
    return np.pad(covering, [(0, 0), (0, WARP - lanes), (0, 0)], constant_values=IDLE)


@dataclass(frozen=True, eq=False)
class Requests:
    """The requests that a warp makes of memory.

    `addresses[request, lane]` in bytes, and the tile and pattern that gave them, if any.
    """

    addresses: Ints
    width: int
    tile: Tile | None = None
    pattern: Pattern | None = None
    access: Any = None

    @classmethod
    def of(cls, source: object, access: object, width: int | None) -> "Requests":
        if access is None and not isinstance(source, str | Map):
            width = read_width(16 if width is None else width)
            return cls(read_addresses(source, width), width)
        if isinstance(access, int):
            raise Error(f"The second argument is an access pattern. Write bytes_per_lane={access}.")
        tile = Tile.of(source)
        pattern = tile.pattern(access, width)
        addresses = tile.addresses(pattern)
        assert addresses is not None
        return cls(addresses, pattern.width, tile, pattern, access)
