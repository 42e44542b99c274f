"""Building a linear layout: bases for one tile of the hardware, which is then fitted to a shape."""

from collections.abc import Iterable, Sequence

from tilexplore.maps.linear import Vector, log2

Shape = tuple[int, ...]
Bases = dict[str, list[Vector]]


def share_of(shape: Shape, cluster: Sequence[Vector]) -> Shape:
    """The shape of one block's part of a tensor. `cluster` steps in whole blocks."""
    splits = (max((v[axis] for v in cluster), default=0).bit_length() for axis in range(len(shape)))
    return tuple(max(extent >> split, 1) for extent, split in zip(shape, splits, strict=True))


def within(vector: Sequence[int], shape: Sequence[int]) -> Vector:
    """What reaches past the shape comes round again, and so is a copy."""
    return tuple(value % extent for value, extent in zip(vector, shape, strict=True))


def scaled(vector: Sequence[int], steps: Sequence[int]) -> Vector:
    return tuple(value * step for value, step in zip(vector, steps, strict=True))


def without(axis: int, vectors: Iterable[Vector]) -> list[Vector]:
    """The same steps, but none along this axis."""
    return [tuple(value * (n != axis) for n, value in enumerate(vector)) for vector in vectors]


class Builder:
    """The bases of a linear layout so far. Each new one doubles the reach along one axis."""

    def __init__(self, rank: int, names: Iterable[str]) -> None:
        self.reach = [1] * rank
        self.bases: Bases = {name: [] for name in names}

    def grow(self, name: str, axis: int | None, count: int) -> None:
        """`count` of this input lie along `axis`; with no axis, they are copies."""
        for _ in range(log2(count, f"A count of {name}s")):
            self.bases[name].append(tuple(r * (n == axis) for n, r in enumerate(self.reach)))
            if axis is not None:
                self.reach[axis] *= 2

    def fill(self, name: str, axis: int, extent: int) -> None:
        """Repeat the tile along `axis` until it reaches this extent."""
        self.grow(name, axis, max(extent // self.reach[axis], 1))

    def repeat(self, tiles: Bases) -> None:
        """Add bases that step in whole tiles."""
        for name, own in tiles.items():
            self.bases[name] += [scaled(vector, self.reach) for vector in own]
        for axis in range(len(self.reach)):
            furthest = max((v[axis] for own in tiles.values() for v in own), default=0)
            self.reach[axis] <<= furthest.bit_length()

    def fit(
        self,
        shape: Shape,
        order: Iterable[int],
        cluster: Sequence[Vector] = (),
        *,
        by: str = "register",
    ) -> Bases:
        """The input `by` repeats the tile over one block's share, and blocks repeat that."""
        share = share_of(shape, cluster)
        for axis in order:
            self.fill(by, axis, share[axis])
        fitted = {name: [within(v, share) for v in own] for name, own in self.bases.items()}
        blocks = [within(scaled(vector, share), shape) for vector in cluster]
        return fitted | {"block": fitted.get("block", []) + blocks}
