"""`Box`: what goes between a tile's square brackets."""

from collections.abc import Mapping
from typing import TypeAlias

from tilexplore.errors import Error, brief
from tilexplore.ir.expressions import Level
from tilexplore.language.arithmetic import Arithmetic

# The innermost level on each of some axes.
Cuts: TypeAlias = Mapping[str, Level]


class Box(Arithmetic):
    """The part of a region that tiles know: its cuts."""

    noun = "region"
    _no_value = (
        'A region is not a number. Ask it for one by axis, as in step.index("k") or '
        'step.start("k"), and index tiles with it, as in x[step].'
    )
    __getitem__ = Arithmetic._refuse_value

    def __init__(self, cuts: Cuts) -> None:
        super().__init__()
        self._cuts = cuts


def cuts_of(key: object) -> Cuts:
    if key is Ellipsis:
        return {}
    if not isinstance(key, Box):
        raise Error(
            f"A tile is indexed by a loop's region, as in x[block], or by x[...]; got "
            f"{brief(key)}. For other positions, use within or take."
        )
    key._require_live()
    return key._cuts
