"""Reading the coordinate that a caller gave: flat, by mode, nested or by name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error, brief, integer
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Index, Mask
from tilexplore.maps.tree import Tree

if TYPE_CHECKING:
    from tilexplore.maps.base import Map


def read(
    m: "Map", given: Sequence[object], named: Mapping[str, object]
) -> tuple[tuple[Index, ...], Mask]:
    """One index per input, and which are in range. Concrete ones out of range are refused."""
    coordinate = tree.transform(arrays.as_index, _by_position(m, given, named))
    entries = tree.leaves(coordinate)
    shape = arrays.common_shape(entries, "Coordinates")
    largest = max((getattr(each, "size", 1) for each in entries), default=1)
    limits.check_result(shape, largest, "This call", "Call it on fewer coordinates at a time.")
    flat = not isinstance(coordinate, tuple)
    if arrays.namespace(*entries) is not np:
        arrays.check_jax_range(max(m.magnitude, m.size if flat else 0), m)
    tests: list[Any] = []

    def index(part: Tree, shape: Tree) -> Index:
        if isinstance(part, tuple):
            sub = tree.modes(shape)
            if len(part) != len(sub):
                raise Error(
                    f"A coordinate with {len(part)} entries does not fit {tree.show(shape)} in "
                    f"{m}. Give {len(sub)}, or one flat index."
                )
            return tree.join(list(map(index, part, sub)), list(map(tree.size, sub)))
        extent = limits.MAGNITUDE if m.unbounded else tree.size(shape)
        if arrays.is_traced(part):
            tests.append((part >= 0) & (part <= min(extent - 1, arrays.largest_jax_index())))
            return arrays.where(tests[-1], part, 0)
        values = part if isinstance(part, int) else np.asarray(part, np.int64)
        if bad := arrays.first_where((values < 0) | (values >= extent), [values]):
            allowed = f"runs from 0 to {extent - 1}" if extent else "is empty"
            raise Error(
                f"Index {brief(bad[0])} is out of range for {tree.show(shape)} in {m}: "
                f"that {allowed}, and nothing wraps round."
            )
        return part

    if flat or len(coordinate) != len(m.extents):
        coords = tree.split(index(coordinate, m.shape), m.extents)
    else:
        coords = tuple(map(index, coordinate, tree.modes(m.shape)))
    in_range: Any = True
    for test in tests:
        in_range = in_range & test
    if tests:
        arrays.report(in_range, f"A coordinate is out of range for {m}.")
    return coords, in_range


def _by_position(m: "Map", given: Sequence[object], named: Mapping[str, object]) -> Tree:
    if named or (not given and "lane" in m.input_names):
        if given or not named.keys() <= set(m.input_names):
            raise Error(
                f"The inputs of {m} are {', '.join(m.input_names)}, but the call has "
                f"{', '.join(named)}{' and positions too' * bool(given)}. "
                "Give them all by position or all by name."
            )
        return tuple(named.get(name, 0) for name in m.input_names)
    if len(given) != 1:
        return tuple(given)
    # For a map with one nested mode, m((1, 0)) is a coordinate within that mode.
    within = len(m.extents) == 1 and isinstance(given[0], tuple | list) and len(given[0]) > 1
    return tuple(given) if within else given[0]


def read_axis(axis: object, rank: int) -> int:
    number = integer(axis, "An axis")
    if not -rank <= number < rank:
        raise Error(f"There is no axis {number} among {rank}. Use {-rank} to {rank - 1}.")
    return number % rank


def expand_key(key: object, rank: int, counted: int) -> list[Any]:
    """A NumPy-style key, `counted` of whose entries take an axis, with `...` written out."""
    entries = list(key) if isinstance(key, tuple) else [key]
    dots = [place for place, entry in enumerate(entries) if entry is Ellipsis]
    if len(dots) > 1 or counted > rank:
        raise Error(f"The index {brief(key)} does not fit {rank} axes. Give at most one per axis.")
    at = dots[0] if dots else len(entries)
    return [*entries[:at], *[slice(None)] * (rank - counted), *entries[at + 1 :]]


def read_slice(entry: slice, extent: int) -> range:
    if arrays.is_traced(entry.start, entry.stop, entry.step):
        raise Error(
            "The bounds of a slice fix its shape, so they cannot be traced. "
            "For an origin that moves at run time, use view.slice(origin, shape)."
        )
    try:
        run = range(extent)[entry]
    except (TypeError, ValueError):
        raise Error(f"{entry} needs whole numbers, and a step other than 0.") from None
    return run if len(run) > 1 else range(run.start, run.start + 1) if run else range(0)


def read_position(entry: object, extent: int) -> int:
    """A NumPy-style integer index: -1 is the last."""
    at = integer(entry, "An index")
    if not -extent <= at < extent:
        raise Error(f"Index {at} is out of range for extent {extent}. Use 0 to {extent - 1}.")
    return at % extent
