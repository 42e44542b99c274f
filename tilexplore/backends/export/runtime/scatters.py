"""Writes at positions from data, which may be invalid or name a cell twice."""

import numpy as np

from tilexplore.backends.export.runtime.memory import Scattered


class Masked(Scattered):
    """Cells of which only the valid exist. The rest have offset -1, but count as traffic."""

    def __init__(self, cells: Scattered, valid: np.ndarray) -> None:
        super().__init__(cells.block, np.where(valid, cells.offsets, -1))

    def store(self, values: np.ndarray) -> None:
        scatter(self.block.data, (self.offsets,), values, self.offsets >= 0)


def scatter(
    buffer: np.ndarray,
    coords: tuple[np.ndarray, ...],
    tile: np.ndarray,
    valid: np.ndarray | bool = True,
    *,
    add: bool = False,
) -> None:
    """Write the valid cells of a tile. With `add`, those for one place add up."""
    mask, *arrays = np.broadcast_arrays(valid, tile, *coords)
    values, *places = (each[mask] for each in arrays)
    if add:
        np.add.at(buffer, tuple(places), values)
    else:
        buffer[tuple(places)] = values


def added_at(cells: Scattered, old: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """For each cell, its old value plus all of the tile that goes to its offset."""
    _, first, places = np.unique(np.ravel(cells.offsets), return_index=True, return_inverse=True)
    totals = np.ravel(old)[first]
    np.add.at(totals, places, np.broadcast_to(tile, cells.sizes).ravel())
    return np.reshape(totals[places], cells.sizes)
