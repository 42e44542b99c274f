"""The controls that choose a block, and the output tile that it stands for."""

import math

from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Level, levels_in
from tilexplore.ir.program import Program


def control_of(level: Level) -> str:
    depth = len(level.chain)
    return f"at_{level.axis}" + (f"_{depth}" if depth > 1 else "")


def cells_per_stop(traced: Program, control: str) -> int:
    """Passes that tile an axis differently share its control, which must reach every tile."""
    return math.gcd(
        *(each.span for each in traced.levels if each.parallel and control_of(each) == control)
    )


def levels_moving(access: Access) -> set[Level]:
    """The loops that change where it lies: by their cut, or through a window or a gather."""
    gathered = (each.positions.varies_with for each in access.gathers)
    return levels_in(*access.expressions).union(*gathered)
