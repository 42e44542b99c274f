"""A copy: the least that a kernel can do."""

from tilexplore.api.decorator import kernel
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import parallel


@kernel("... n -> ... n", reference=lambda x: x)
def copy(x: Tile, out: Tile, *, bn: int = 1024) -> None:
    """Each block moves one run of `bn` cells."""
    for block in parallel(n=bn):
        out[block] = x[block]
