"""Tiles in shared memory: row-major, swizzled, or under any map."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tilexplore.backends.export.runtime.memory import Block, Cells, Memory, Scattered, Strided


@functools.lru_cache(maxsize=64)
def row_major(sizes: tuple[int, ...], pad: int) -> tuple[tuple[int, ...], int]:
    """The strides and the count of elements, with `pad` spare ones after each row."""
    strides: tuple[int, ...] = ()
    count = 1
    for size in reversed(sizes):
        count, strides = count * (size if strides else size + pad), (count, *strides)
    return strides, count


def shared_tile(
    memory: Memory, dtype: type[np.generic], sizes: tuple[int, ...], pad: int = 0, bits: int = 0
) -> Strided:
    strides, count = row_major(sizes, pad)
    return Strided(memory.allocate("shared", dtype, count, bits), 0, sizes, strides)


class Swizzled(Cells):
    """Cells whose rows are cut into chunks of `width`. `chunks` says where each one lies."""

    def __init__(self, block: Block, chunks: np.ndarray, width: int, columns: int | range) -> None:
        self.block, self.chunks, self.width = block, chunks, width
        self.columns = columns if isinstance(columns, range) else range(columns, columns + 1)
        self.sizes = chunks.shape[:-1] + (len(self.columns),) * isinstance(columns, range)

    def _touched(self) -> tuple[np.ndarray, np.ndarray, slice]:
        """The block as chunks, those that hold these cells, and the cells' columns in them."""
        data, width, columns = self.block.data, self.width, self.columns
        first, skipped = divmod(columns.start, width)
        return (
            data.view(f"V{width * data.itemsize}"),
            self.chunks[..., first : -(-columns.stop // width)],
            slice(skipped, skipped + len(columns)),
        )

    def load(self) -> np.ndarray:
        whole, touched, columns = self._touched()
        return whole.take(touched).view(self.block.data.dtype)[..., columns].reshape(self.sizes)

    def store(self, values: np.ndarray) -> None:
        whole, touched, columns = self._touched()
        held = whole.take(touched)
        cells = held.view(self.block.data.dtype)[..., columns]
        cells[...] = np.broadcast_to(values, self.sizes).reshape(cells.shape)
        whole[touched] = held

    def part(self, *index: int | range) -> "Swizzled":
        rows = [slice(at.start, at.stop) if isinstance(at, range) else at for at in index[:-1]]
        return Swizzled(self.block, self.chunks[tuple(rows)], self.width, index[-1])

    def picked(self, *coords: np.ndarray) -> Scattered:
        chunk, within = divmod(coords[-1], self.width)
        return Scattered(self.block, self.chunks[(*coords[:-1], chunk)] * self.width + within)


@functools.lru_cache(maxsize=64)
def swizzled_chunks(
    rows: tuple[int, ...], row_bytes: int, span: int, xors: tuple[tuple[int, int, int], ...]
) -> tuple[np.ndarray, int, int]:
    """Where each chunk lies, the bytes in one, and the bytes in all.

    A row wider than `span` bytes is cut into panels. Each (bits, base, shift) then XORs some bits
    of the byte address into those from `base` up, so 2**base bytes stay together.
    """
    chunk = 2 ** min(4, *(base for _, base, _ in xors))
    panel = -(-math.prod(rows) // 8) * 8 * span
    panels, within = np.divmod(np.arange(0, row_bytes, chunk), span)
    address = np.arange(math.prod(rows)).reshape(*rows, 1) * span + panels * panel + within
    for bits, base, shift in xors:
        address ^= address >> shift & (2**bits - 1) << base
    return address // chunk, chunk, -(-row_bytes // span) * panel


def swizzled_tile(
    memory: Memory,
    dtype: type[np.generic],
    sizes: tuple[int, ...],
    span: int,
    xors: tuple[tuple[int, int, int], ...],
    bits: int = 0,
) -> Swizzled:
    bits = bits or 8 * np.dtype(dtype).itemsize
    chunks, chunk, total = swizzled_chunks(sizes[:-1], -(-sizes[-1] * bits // 8), span, xors)
    block = memory.allocate("shared", dtype, 8 * total // bits, bits)
    return Swizzled(block, chunks, 8 * chunk // bits, range(sizes[-1]))


class Mapped(Scattered):
    """A tile whose layout is a table of offsets."""

    def part(self, *index: int | range) -> Scattered:
        cuts = (slice(at.start, at.stop) if isinstance(at, range) else at for at in index)
        return Scattered(self.block, self.offsets[tuple(cuts)])

    def picked(self, *coords: np.ndarray) -> Scattered:
        return Scattered(self.block, self.offsets[coords])


def mapped_tile(
    memory: Memory,
    dtype: type[np.generic],
    sizes: tuple[int, ...],
    layout: Callable[..., np.ndarray],
    bits: int = 0,
) -> Mapped:
    offsets = np.broadcast_to(layout(*np.indices(sizes, sparse=True)), sizes)
    return Mapped(memory.allocate("shared", dtype, offsets.max(initial=0) + 1, bits), offsets)
