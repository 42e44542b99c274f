"""What a tracing notes when its program must hold for other sizes too."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from tilexplore.ir.expressions import Level


@dataclass
class Freedom:
    """`read` has the axes whose size was used as a number, and `tuned` the numbers of the levels
    that a TileSize cut. The levels in `alone` would race if they had a second tile.
    """

    read: set[str] = field(default_factory=set)
    tuned: set[int] = field(default_factory=set)
    alone: set[Level] = field(default_factory=set)


class TileSize:
    """Stands for a keyword. A loop takes it as a tile size, and any other use fails."""

    def __init__(self, name: str, value: int) -> None:
        self._name, self._value, self.was_used = name, value, False

    def _refuse(self, *_: Any) -> NoReturn:
        self.was_used = True
        raise TypeError(f"{self._name} is used as a number.")

    # Python has defaults for only these.
    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __format__ = __index__ = _refuse
