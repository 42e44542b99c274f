"""Coalesce, complement and the inverses, on plain layouts without an origin."""

from tilexplore.errors import Error
from tilexplore.maps import strides, tree
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Leaf, scale_of
from tilexplore.maps.tree import Tree


def coalesce(a: Layout, profile: Tree = 1) -> Layout:
    if not isinstance(profile, tuple):
        return Layout.of_leaves(strides.merge(a.leaves))
    modes = a.modes
    if len(profile) > len(modes):
        raise Error(
            f"The profile {tree.show(profile)} has {len(profile)} modes, but {a} has only "
            f"{len(modes)}. Give at most one marker per mode."
        )
    return Layout.of_modes([*map(coalesce, modes, profile), *modes[len(profile) :]])


def _by_stride(a: Layout, what: str) -> list[tuple[int, int, int]]:
    """(stride, extent, weight) of the coalesced leaves that move, smallest stride first."""
    if isinstance(a.origin, tuple):
        raise Error(f"{what} needs integer strides, but {a} has basis strides. Slice out one part.")
    leaves = strides.merge(a.leaves)
    weights = tree.weights([extent for extent, _ in leaves])
    found = [(scale_of(d), s, weight) for (s, d), weight in zip(leaves, weights, strict=True) if d]
    return sorted(found, key=lambda leaf: leaf[0])


def _by_nonnegative_stride(a: Layout, what: str) -> list[tuple[int, int, int]]:
    leaves = _by_stride(a, what)
    if leaves and leaves[0][0] < 0:
        raise Error(
            f"{what} needs strides of 0 or more, but {a} has {leaves[0][0]}. Flip that mode."
        )
    return leaves


def gaps(a: Layout, size: int) -> list[Leaf]:
    """The complement, uncoalesced. Its last leaf says where further copies of A would go."""
    leaves: list[Leaf] = []
    covered = 1
    for stride, extent, _ in _by_nonnegative_stride(a, "A complement"):
        if stride < covered:
            raise Error(
                f"{a} has no complement: its mode {extent}:{stride} starts inside the {covered} "
                f"offsets that smaller strides span. Raise that stride to at least {covered}."
            )
        leaves.append((stride // covered, covered))
        covered = extent * stride
    return [*leaves, (-(-size // covered), covered)]


def complement(a: Layout, size: int) -> Layout:
    return Layout.of_leaves(strides.merge(gaps(a, size)))


def right_inverse(a: Layout) -> Layout:
    leaves: list[Leaf] = []
    covered = 1
    for stride, extent, weight in _by_stride(a, "An inverse"):
        if stride == covered:
            leaves.append((extent, weight))
            covered *= extent
    return Layout.of_leaves(strides.merge(leaves))


def left_inverse(a: Layout) -> Layout:
    leaves: list[Leaf] = []
    below, extent_below, weight_below = 1, 1, 0
    for stride, extent, weight in _by_nonnegative_stride(a, "A left inverse"):
        if stride % below:
            raise Error(
                f"CuTe's left inverse needs each stride to divide the next, but {a} has {below} "
                f"and {stride}. Use m.coordinates(offset), which inverts any map."
            )
        if stride < below * extent_below:
            twins = [tree.split(at, a.extents) for at in (stride // below * weight_below, weight)]
            raise Error(
                f"{a} has no left inverse as a layout: its modes overlap, so {twins[0]} and "
                f"{twins[1]} both reach {stride}. Use m.coordinates(offset) to list them all."
            )
        leaves.append((stride // below, weight_below))
        below, extent_below, weight_below = stride, extent, weight
    return Layout.of_leaves(strides.merge([*leaves, (extent_below, weight_below)]))
