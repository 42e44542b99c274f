"""A layout as text to copy, in each notation that `tx.convert` writes."""

from tilexplore import limits
from tilexplore.errors import Error, TooLarge
from tilexplore.maps.base import Map
from tilexplore.notation.convert import convert
from tilexplore.ui.scene import Copyable

NOTATIONS = {"CuTe": "cute", "C++": "c++", "Triton": "triton"}
# Every frame asks, so a form that takes a larger table to find is left to the user's own call.
QUICK_CELLS = 2**14


def copyables(m: Map | None, name: str = "") -> list[Copyable]:
    """`name` says which layout it is, in a picture of several.

    >>> from tilexplore import layout
    >>> [(each.label, each.exists) for each in copyables(layout("(3,4):(4,1)"))]
    [('CuTe', True), ('C++', True), ('Triton', False)]
    """
    if m is None or not m.outputs:
        return []
    return [
        _written(m, f"{name} as {label}" if name else label, to) for label, to in NOTATIONS.items()
    ]


def _written(m: Map, label: str, to: str) -> Copyable:
    try:
        with limits.smaller_tables(QUICK_CELLS):
            return Copyable(label, convert(m, to))
    except Error as error:
        if isinstance(error, TooLarge) or isinstance(error.__context__, TooLarge):
            slow = f'This is too slow to find for each picture. Call tx.convert(layout, "{to}").'
            return Copyable(label, slow, exists=False)
        return Copyable(label, str(error), exists=False)
