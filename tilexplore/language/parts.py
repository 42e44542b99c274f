"""The rules by which tiles are cut, windowed and lined up with each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilexplore.errors import Error, brief
from tilexplore.ir.expressions import Expression, Level, combine
from tilexplore.ir.program import Dim, Part, Window, axes_of
from tilexplore.language.recorder import current


def describe(dim: Dim) -> str:
    return f"a tile of {dim.cut.tile}" if dim.cut else f"all {dim.extent}"


def names_in(axes: Any) -> list[str]:
    """Axis names, given as "m n" or as a sequence."""
    listed = axes if isinstance(axes, tuple | list) else [axes]
    if not all(isinstance(each, str) for each in listed):
        raise Error(f'Axes go by name, as in "k" or "m n", but got {brief(axes)}.')
    names = " ".join(listed).replace(",", " ").split()
    if len(set(names)) < len(names):
        raise Error(f"{brief(axes)} names an axis twice. Name each once.")
    return names


def find(dims: Sequence[Dim], axes: Any, verb: str) -> tuple[Dim, ...]:
    own, names = dict(zip(axes_of(dims), dims, strict=True)), names_in(axes)
    if missing := [axis for axis in names if axis not in own]:
        raise Error(
            f"Cannot {verb} axis {missing[0]}: this tile has axes ({' '.join(own)}). An axis that "
            f"a loop names bare is gone from its tiles; write {missing[0]}=1 there to keep it."
        )
    return tuple(own[axis] for axis in names)


def find_one(dims: Sequence[Dim], axis: Any, verb: str) -> Dim:
    found = find(dims, axis, verb)
    if len(found) != 1:
        raise Error(f"Name one axis to {verb}, not {brief(axis)}.")
    return found[0]


def align(*tiles: Sequence[Dim]) -> tuple[Dim, ...]:
    """The axes of all, in order of appearance. A shared axis must cover one range."""
    found: dict[str, Dim] = {}
    for dim in (dim for dims in tiles for dim in dims):
        if (other := found.setdefault(dim.axis, dim)) != dim:
            raise Error(
                f"These tiles cover different ranges of axis {dim.axis}: {describe(other)} and "
                f"{describe(dim)}. Index the wider one with the inner loop's region, as in x[step]."
            )
    return tuple(found.values())


def cut(part: Part, cuts: Mapping[str, Level]) -> Part:
    """The open levels of an axis form one chain, so the deeper of two lies inside the other."""

    def narrowed(dim: Dim) -> Dim:
        level = cuts.get(dim.axis)
        is_deeper = level and (dim.cut is None or dim.cut in level.chain)
        return dim._replace(cut=level) if is_deeper else dim

    return replace(part, box=tuple(map(narrowed, part.box)))


def within(part: Part, dim: Dim, start: Expression, until: Expression | None) -> Part:
    """`start` and `until` count from the beginning of the part."""
    first, stop = (current().edge(dim, is_stop=each) for each in (False, True))
    high = stop if until is None else combine("min", combine("+", first, until), stop)
    window = Window(dim.axis, start, first, high, dim.cut)
    if under := part.window(dim.axis):
        shift, low, high = (combine("+", each, under.shift) for each in (start, first, high))
        low, high = combine("max", low, under.low), combine("min", high, under.high)
        window = Window(dim.axis, shift, low, high, under.base)
    others = [each for each in part.windows if each.axis != dim.axis]
    return replace(part, windows=(*others, window))
