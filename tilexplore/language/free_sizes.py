"""What a tracing notes when its program must hold for other sizes too."""

from dataclasses import dataclass, field
from typing import NoReturn

from tilexplore.ir.expressions import Level


@dataclass
class SizeUses:
    """How a kernel used its sizes.

    `read` has the axes whose size was used as a number, and `tuned` the numbers of the levels that
    a TileSize cut. The levels in `fixed` work only with the tile size that they have.
    """

    read: set[str] = field(default_factory=set)
    tuned: set[int] = field(default_factory=set)
    fixed: set[Level] = field(default_factory=set)


class TileSize:
    """A stand-in for a keyword. A loop takes it as a tile size, and any other use fails."""

    def __init__(self, name: str, value: int) -> None:
        self._name, self._value, self.was_used = name, value, False

    def _refuse(self, *_: object) -> NoReturn:
        self.was_used = True
        raise TypeError(f"{self._name} is used as a number.")

    # Python has defaults for only these.
    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __format__ = __index__ = _refuse
