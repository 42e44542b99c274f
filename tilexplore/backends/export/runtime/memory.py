"""Flat buffers in memory spaces, and the tables through which all their traffic goes."""

import math
from collections.abc import Callable

import numpy as np


class Block:
    """A flat buffer in one space. An element counts as `bits` of traffic."""

    def __init__(self, space: str, data: np.ndarray, bits: int = 0) -> None:
        self.space, self.data = space, data.ravel()
        self.bits = bits or 8 * self.data.itemsize


class Cells:
    """Some elements of a block, arranged as a tile."""

    block: Block
    sizes: tuple[int, ...]

    @property
    def bits(self) -> int:
        """The traffic of reading or writing them once."""
        return math.prod(self.sizes) * self.block.bits

    def load(self) -> np.ndarray:
        raise NotImplementedError

    def store(self, values: np.ndarray) -> None:
        raise NotImplementedError


class Scattered(Cells):
    """Cells that each have their own offset."""

    def __init__(self, block: Block, offsets: np.ndarray) -> None:
        self.block, self.offsets, self.sizes = block, offsets, np.shape(offsets)

    def load(self) -> np.ndarray:
        return np.asarray(self.block.data[self.offsets])

    def store(self, values: np.ndarray) -> None:
        self.block.data[self.offsets] = values


class Strided(Cells):
    """Cells at even steps: (i, j) is element `offset + i * strides[0] + j * strides[1]`."""

    def __init__(
        self, block: Block, offset: int, sizes: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.block, self.offset, self.sizes, self.strides = block, offset, sizes, strides
        data, step = block.data, block.data.itemsize
        start = 0 if 0 in sizes else offset * step
        self.view = np.ndarray(sizes, data.dtype, data, start, [step * n for n in strides])

    @property
    def bits(self) -> int:
        """Along a stride of 0, one element serves all."""
        axes = zip(self.sizes, self.strides, strict=True)
        return math.prod(size for size, stride in axes if stride) * self.block.bits

    def is_dense(self) -> bool:
        run = 1
        for stride, size in sorted(zip(self.strides, self.sizes, strict=True)):
            if size != 1 and stride != run:
                return False
            run *= size
        return True

    def load(self) -> np.ndarray:
        return self.view

    def store(self, values: np.ndarray) -> None:
        self.view[...] = values

    def part(self, *index: int | range) -> "Strided":
        """A number drops its axis."""
        offset, sizes, strides = self.offset, [], []
        for at, stride in zip(index, self.strides, strict=True):
            offset += (at.start if isinstance(at, range) else at) * stride
            if isinstance(at, range):
                sizes.append(len(at))
                strides.append(stride)
        return Strided(self.block, offset, tuple(sizes), tuple(strides))

    def picked(self, *coords: np.ndarray) -> Scattered:
        terms = (at * stride for at, stride in zip(coords, self.strides, strict=True))
        return Scattered(self.block, sum(terms, np.asarray(self.offset)))


class Space:
    """One memory. Replace it with a subclass to count or log its traffic."""

    def allocate(self, count: int, dtype: type[np.generic]) -> np.ndarray:
        """A flat array of zeros."""
        return np.zeros(count, dtype)

    def read(self, cells: Cells) -> np.ndarray:
        return cells.load()

    def write(self, cells: Cells, values: np.ndarray) -> None:
        cells.store(values)


def copy_cells(target: Cells, source: Cells) -> None:
    """One block move where both sides are dense in the same order, or else tile to tile."""
    if (
        isinstance(target, Strided)
        and isinstance(source, Strided)
        and target.strides == source.strides
        and target.is_dense()
    ):
        count = math.prod(target.sizes)
        run = source.block.data[source.offset : source.offset + count]
        target.block.data[target.offset : target.offset + count] = run
    else:
        target.store(source.load())


class Memory:
    """The tables that all traffic goes through: `spaces` by name, `copies` by (target, source).

    A copy with no entry is a read and a write. Spaces that you replace start with no entries, so
    they see all their traffic.
    """

    def __init__(
        self,
        spaces: dict[str, Space] | None = None,
        copies: dict[tuple[str, str], Callable[[Cells, Cells], None]] | None = None,
    ) -> None:
        if unknown := set(spaces or ()) - {"global", "shared"}:
            raise ValueError(f"There is no space {unknown.pop()!r}, only 'global' and 'shared'.")
        usual = {name: Space() for name in ("global", "shared") if name not in (spaces or ())}
        self.spaces = usual | (spaces or {})
        self.copies = {(to, of): copy_cells for to in usual for of in usual} | (copies or {})

    def allocate(self, space: str, dtype: type[np.generic], count: int, bits: int = 0) -> Block:
        return Block(space, self.spaces[space].allocate(count, dtype), bits)

    def read(self, cells: Cells) -> np.ndarray:
        return self.spaces[cells.block.space].read(cells)

    def write(self, cells: Cells, values: np.ndarray) -> None:
        self.spaces[cells.block.space].write(cells, values)

    def copy(self, target: Cells, source: Cells) -> None:
        if move := self.copies.get((target.block.space, source.block.space)):
            move(target, source)
        else:
            self.write(target, self.read(source))


def read_once(memory: Memory, block: Block, offsets: np.ndarray) -> np.ndarray:
    """An element that many cells share is read once."""
    distinct, places = np.unique(offsets, return_inverse=True)
    return memory.read(Scattered(block, distinct))[places].reshape(np.shape(offsets))
