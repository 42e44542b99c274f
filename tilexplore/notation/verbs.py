"""The calls that take any map, or any text that `tx.layout` reads."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tilexplore.errors import Error
from tilexplore.maps.base import Map
from tilexplore.maps.chain import checked_chain
from tilexplore.maps.compare import Equivalence, compare
from tilexplore.maps.explain import Explanation, explanation
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.transfers import Transfer
from tilexplore.notation.read import as_map, layout


def chain(*maps: object) -> Map:
    """One map after another. The first acts first, and gives the shape.

    >>> chain("(4,2):(1@1,1@0)", "(2,4):(4,1)")(3, 1)
    7
    """
    return checked_chain(list(map(as_map, maps)))


def equivalent(a: object, b: object) -> Equivalence:
    """Whether two maps agree at every flat index; if not, the first coordinate that differs.

    >>> equivalent("(2,4):(1,2)", "8:1")
    Equivalent.
    >>> equivalent("(2,4):(1,2)", "f32[2,4]")
    Not equivalent: at (1, 0) the first gives 1 and the second 4.
    """
    return compare(as_map(a), as_map(b))


def explain(m: object, /, *coordinate: object, **named: object) -> Explanation:
    """The arithmetic that takes one coordinate through a map, stage by stage.

    >>> explain("(5,(2,3)):(6,(3,1))", 2, 3)
    coordinate  (2, 3)
    digits      3 in (2,3) is (1, 1)
    offset      2×6 + 1×3 + 1×1 = 16
    """
    return explanation(as_map(m), coordinate, named)


def as_sharded(
    given: object, shape: Any = None, dtype: Any = None, mesh: Mapping[str, int] | None = None
) -> Sharded:
    """`mesh` is for text that has none of its own."""
    found = layout(given, shape, dtype, values=mesh)
    if not isinstance(found, Sharded):
        raise Error(f"{found} is no sharding. Give a NamedSharding, an array on a mesh, or text.")
    return found


def transfer(source: object, target: object, *, shape: Any = None, dtype: Any = None) -> Transfer:
    """What must move between two shardings. Each is a NamedSharding, a sharded array, or text.

    The target takes the source's shape, and its mesh if it has none.

    >>> transfer("f32[8,8] Mesh(x=4) P(x, None)", "Mesh(x=4) P(None, x)")
    192 B in 12 messages; no device receives over 48 B.
    """
    first = as_sharded(source, shape, dtype)
    second = as_sharded(target, first.target, first.dtype, dict(first.mesh))
    return Transfer(dataclasses.replace(first, dtype=second.dtype), second)
