"""What a stated pattern of lanes costs the banks of shared memory."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilexplore.errors import Error
from tilexplore.gpu import patterns
from tilexplore.gpu.banks import BankConflicts
from tilexplore.gpu.requests import Requests
from tilexplore.ir import sites
from tilexplore.ir.ops import Load
from tilexplore.ir.program import Program
from tilexplore.ir.values import Dim, Value, axes_of
from tilexplore.maps import arrays
from tilexplore.maps.base import Map


class Lanes(NamedTuple):
    """One run of a Load: the conflict in its worst phase, and all its wavefronts."""

    ways: int
    wavefronts: int


@functools.lru_cache(maxsize=128)
def conflicts(program: Program) -> dict[Value, Lanes]:
    """By the result of each Load that states its lanes. A pattern that cannot be is refused."""
    found = {}
    for op, _ in program.ops:
        if isinstance(op, Load) and op.lanes is not None:
            stage = op.writes if op.result.stage else op.source
            # A stage's layout knows its axes by the names that they had when it was filled.
            pairs = zip(stage.box, stage.value.dims, strict=True)
            dims = [replace(dim, axis=own.axis) for dim, own in pairs if not dim.is_single]
            try:
                found[op.result] = _lanes(stage.value, dims, op.lanes, store=bool(op.result.stage))
            except Error as error:
                raise sites.refusal(error, op.site) from None
    return found


def _lanes(staged: Value, dims: Sequence[Dim], lanes: str | Map, *, store: bool) -> Lanes:
    """For the first tile of `dims` in a stage, by the plane of its last two axes."""
    assert staged.stage
    lengths = {dim.axis: dim.allotted for dim in dims}
    m, plane = staged.stage.layout, axes_of(dims)[-2:]
    rows, columns = (1, 1, *(lengths[axis] for axis in plane))[-2:]
    if rows * columns > patterns.CELLS:
        raise Error(
            f"lanes= takes tiles of up to {patterns.CELLS:,} cells, but this has "
            f"{rows:,}×{columns:,}."
        )
    if not rows * columns:
        return Lanes(1, 0)
    grid = dict(zip(plane, arrays.open_grid([lengths[axis] for axis in plane]), strict=True))
    (offsets,), _ = m.apply([grid.get(axis, 0) for axis in staged.axes])
    flat = np.broadcast_to(offsets, (rows, columns)).ravel()
    tile = patterns.Tile(m, 0, (rows, columns), flat, staged.bits, m.base_bytes)
    width = staged.stage.vector and max(staged.stage.vector * staged.bits // 8, 1)
    is_sweep = isinstance(lanes, str) and lanes in patterns.DIRECTIONS
    pattern = tile.pattern(lanes, width if is_sweep else None)
    # A fragment moves as much as it can at once, up to the stage's vector.
    if width and pattern.width > width and not pattern.by_matrix:
        pattern = tile.pattern(lanes, width)
    addresses = tile.addresses(pattern)
    assert addresses is not None
    cost = BankConflicts(Requests(addresses, pattern.width, tile, pattern), store)
    planes = math.prod(dim.allotted for dim in dims[:-2])
    return Lanes(cost.ways, cost.total_wavefronts * planes)
