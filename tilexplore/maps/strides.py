"""The leaves of a stride tree: integers, and basis strides that step one part of a tuple."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

from tilexplore import limits
from tilexplore.errors import Error, integer
from tilexplore.maps import tree
from tilexplore.maps.tree import Tree

Path: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Basis:
    """A basis stride. `k@j@i` adds k to component j of component i: its path is (i, j)."""

    scale: int
    path: Path

    def __mul__(self, factor: int) -> "Basis":
        return Basis(self.scale * factor, self.path)

    def __str__(self) -> str:
        return "@".join(map(str, (self.scale, *reversed(self.path))))

    def __repr__(self) -> str:
        return repr(str(self))


Stride: TypeAlias = int | Basis
Leaf: TypeAlias = tuple[int, Stride]


def read_stride(value: object) -> Stride:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,19}(@[0-9]{1,19})+", value):
        scale, *path = map(int, value.split("@"))
        value = Basis(scale, tuple(reversed(path)))
    if not isinstance(value, Basis):
        return integer(value, 'A stride (or a basis stride such as "1@0")')
    if max(value.path) >= limits.RANK or len(value.path) > limits.NESTING:
        raise Error(f"The stride {value} is past the limit of {limits.RANK} components and levels.")
    return value


def scale_of(stride: Stride) -> int:
    return stride.scale if isinstance(stride, Basis) else stride


def path_of(stride: Stride) -> Path:
    return stride.path if isinstance(stride, Basis) else ()


def paths(shape: Tree, prefix: Path = ()) -> list[Path]:
    """Where each leaf of a tree is."""
    if not isinstance(shape, tuple):
        return [prefix]
    return [path for at, branch in enumerate(shape) for path in paths(branch, (*prefix, at))]


def result_tree(terms: Sequence[tuple[Path, int]]) -> Tree:
    """The sum of values, each put at its path. Components that none names are 0.

    >>> result_tree([((1, 0), 5), ((2,), 7)])
    (0, (5,), 7)
    """
    deeper = [(path, value) for path, value in terms if path]
    here = [value for path, value in terms if not path]
    if not deeper:
        return sum(here)
    if any(here):
        raise Error(
            "A result cannot be both a number and a tuple, but plain and basis terms are mixed. "
            "Write every non-zero stride as k@i, and the origin as a tuple."
        )
    return tuple(
        result_tree([(path[1:], value) for path, value in deeper if path[0] == at])
        for at in range(1 + max(path[0] for path, _ in deeper))
    )


def origin_terms(origin: Tree) -> list[tuple[Path, int]]:
    return list(zip(paths(origin), tree.leaves(origin), strict=True))


def runs(leaves: Sequence[Leaf]) -> list[slice]:
    """The runs of neighbours that coalesce, fastest first: s1:d1 continues s0:d0 if d1 = s0*d0.

    >>> [(run.start, run.stop) for run in runs([(3, 2), (4, 6), (2, 5)])]
    [(0, 2), (2, 3)]
    """
    breaks = [n for n, ((s0, d0), (_, d1)) in enumerate(pairwise(leaves), 1) if d1 != d0 * s0]
    return [slice(*ends) for ends in pairwise([0, *breaks, len(leaves)]) if leaves]


def merge(leaves: Iterable[Leaf], *, keep_last: bool = False) -> list[Leaf]:
    """Drop leaves of extent 1, and join each run of the rest.

    The last leaf takes any overflow, so it matters even at extent 1 if overflow may happen.

    >>> merge([(3, 2), (1, 9), (4, 6)])
    [(12, 2)]
    """
    listed = list(leaves)
    last = len(listed) - 1
    kept = [leaf for n, leaf in enumerate(listed) if leaf[0] != 1 or (keep_last and n == last)]
    return [(math.prod(s for s, _ in kept[run]), kept[run.start][1]) for run in runs(kept)]
