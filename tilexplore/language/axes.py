"""Axes by name: how a tile's are found, windowed, renamed and lined up with another's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilexplore.errors import Error, brief
from tilexplore.ir.access import Access, Index, Window
from tilexplore.ir.expressions import (
    LARGEST_VARIABLE,
    Expression,
    combine,
    magnitude,
    variables_in,
)
from tilexplore.ir.values import Dim, axes_of
from tilexplore.language.recorder import current


def describe(dim: Dim) -> str:
    return f"a tile of {dim.cut.tile}" if dim.cut else f"all {dim.extent}"


def names_in(axes: object) -> list[str]:
    """Axis names, given as "m n" or as a sequence."""
    listed = axes if isinstance(axes, tuple | list) else [axes]
    if not all(isinstance(each, str) for each in listed):
        raise Error(f'Axes go by name, as in "k" or "m n", but got {brief(axes)}.')
    names = " ".join(map(str, listed)).replace(",", " ").split()
    if len(set(names)) < len(names):
        raise Error(f"{brief(axes)} names an axis twice. Name each once.")
    return names


def find(dims: Sequence[Dim], axes: object, verb: str) -> tuple[Dim, ...]:
    own, names = dict(zip(axes_of(dims), dims, strict=True)), names_in(axes)
    if missing := [axis for axis in names if axis not in own]:
        raise Error(
            f"Cannot {verb} axis {missing[0]}: this tile has axes ({' '.join(own)}). An axis that "
            f"a loop names bare is gone from its tiles; write {missing[0]}=1 there to keep it."
        )
    return tuple(own[axis] for axis in names)


def find_one(dims: Sequence[Dim], axis: object, verb: str) -> Dim:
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


def index_of(access: Access, axis: object, verb: str) -> int:
    """Which axis of the value a tile's axis indexes."""
    dim = find_one(access.dims, axis, verb)
    found = [n for n, index in enumerate(access.indices) if index.dim == dim and not index.gather]
    if not found:
        raise Error(
            f"Cannot {verb} axis {dim.axis} for a write, as it is an axis of positions that were "
            "taken. Apply this to the positions, and take once."
        )
    return found[0]


def within(access: Access, axis: object, start: Expression, until: Expression | None) -> Access:
    """`start` and `until` count from the beginning of the tile."""
    number = index_of(access, axis, "place a window on")
    dim, under, _ = access.indices[number]
    first, stop = (current().edge(dim, is_stop=each) for each in (False, True))
    high = stop if until is None else combine("min", combine("+", first, until), stop)
    window = Window(start, first, high, dim.cut)
    if under:
        shift, low, high = (combine("+", each, under.shift) for each in (start, first, high))
        low, high = combine("max", low, under.low), combine("min", high, under.high)
        window = Window(shift, low, high, under.base)
    if (
        variables_in(*window[:3])
        and max(dim.extent * 2, magnitude(window.shift) // 4) > LARGEST_VARIABLE
    ):
        raise Error(
            f"A window from data needs an axis of up to {LARGEST_VARIABLE // 2:,} cells, under at "
            f"most four such windows, and {dim.axis} has {dim.extent:,}. Use take, or split it."
        )
    return access.with_index(number, Index(dim, window))


def renamed(access: Access, names: Mapping[str, str]) -> Access:
    recorder = current()
    for old, new in names.items():
        if not isinstance(new, str) or not new.isidentifier():
            raise Error(f'An axis gets a name, as in rename({old}="s"), not {brief(new)}.')
    numbers = {index_of(access, old, "rename"): new for old, new in names.items()}
    for number, new in numbers.items():
        index = access.indices[number]
        dim = replace(index.dim, axis=new, renamed_from=index.dim.kernel_axis)
        if not dim.cut and recorder.sizes.get(new) == dim.extent and new != dim.kernel_axis:
            for axis in (new, dim.kernel_axis):  # which may now line up, and so must stay equal
                recorder.read_size(axis)
        access = access.with_index(number, index._replace(dim=dim))
    listed = [dim.axis for index in access.indices for dim in index.dims]
    if twice := [axis for axis in listed if listed.count(axis) > 1]:
        raise Error(f"After this rename the tile would have axis {twice[0]} twice. Rename both.")
    return access
