"""CuTe's nested tuples. A tree is a leaf or a tuple of trees."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, TypeAlias

from tilexplore import limits
from tilexplore.errors import Error

Tree: TypeAlias = Any


def leaves(tree: Tree) -> list[Any]:
    """
    >>> leaves((5, (2, 3)))
    [5, 2, 3]
    """
    if isinstance(tree, tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def transform(function: Callable[[Any], Any], tree: Tree, depth: int = 0) -> Tree:
    """The same nesting, with lists as tuples and `function` applied to each leaf."""
    if not isinstance(tree, tuple | list):
        return function(tree)
    check_depth(depth)
    return tuple(transform(function, branch, depth + 1) for branch in tree)


def check_depth(depth: int) -> None:
    if depth >= limits.NESTING:
        raise Error(f"Tuples may nest {limits.NESTING} deep, and these go deeper. Flatten some.")


def refill(tree: Tree, values: Iterable[Any]) -> Tree:
    """The same nesting, holding `values`."""
    supply = iter(values)
    return transform(lambda _: next(supply), tree)


def congruent(a: Tree, b: Tree) -> bool:
    return bool(transform(lambda _: 0, a) == transform(lambda _: 0, b))


def modes(tree: Tree) -> tuple[Tree, ...]:
    """The top level. A bare leaf is its own single mode."""
    return tree if isinstance(tree, tuple) else (tree,)


def size(shape: Tree) -> int:
    return int(math.prod(leaves(shape)))


def weights(extents: Sequence[int]) -> list[int]:
    """Place values with the leftmost digit fastest.

    >>> weights([4, 3, 2])
    [1, 4, 12]
    """
    return list(accumulate((max(extent, 1) for extent in extents), mul, initial=1))[:-1]


def row_major(extents: Sequence[int]) -> tuple[int, ...]:
    """Place values with the rightmost digit fastest."""
    return tuple(weights(extents[::-1])[::-1])


def split(index: Any, extents: Sequence[int]) -> tuple[Any, ...]:
    """Digits with the leftmost fastest. The last takes any overflow, as in CuTe.

    >>> split(11, (4, 3))
    (3, 2)
    """
    digits = []
    for extent in extents[:-1]:
        digits.append(index % max(extent, 1))
        index = index // max(extent, 1)
    return (*digits, index) if extents else ()


def join(digits: Sequence[Any], extents: Sequence[int]) -> Any:
    """The inverse of `split`."""
    return sum(digit * weight for digit, weight in zip(digits, weights(extents), strict=True))


def show(tree: Tree) -> str:
    """
    >>> show((5, (2,)))
    '(5,(2))'
    """
    return f"({','.join(map(show, tree))})" if isinstance(tree, tuple) else str(tree)
