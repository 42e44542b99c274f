"""Triton's register layouts: bases for one tile of the hardware, then fitted to the shape."""

from collections.abc import Callable, Iterable, Sequence

from tilexplore.errors import Error
from tilexplore.maps.linear import HARDWARE, LinearLayout, Vector, log2
from tilexplore.notation.triton_attribute import Attribute

Shape = tuple[int, ...]
Bases = dict[str, list[Vector]]


class _Builder:
    """The bases of a linear layout so far. Each new one doubles the reach along one axis."""

    def __init__(self, rank: int) -> None:
        self.reach = [1] * rank
        self.bases: Bases = {name: [] for name in HARDWARE}

    def grow(self, name: str, axis: int | None, count: int) -> None:
        """`count` of this hardware index lie along `axis`; with no axis, they are copies."""
        for _ in range(log2(count, f"A count of {name}s")):
            self.bases[name].append(tuple(r * (n == axis) for n, r in enumerate(self.reach)))
            if axis is not None:
                self.reach[axis] *= 2

    def fit(self, shape: Shape, order: Iterable[int], cluster: Sequence[Vector] = ()) -> Bases:
        """Registers repeat the tile over one block's share; what reaches past it is a copy."""
        splits = [
            1 << max((v[n] for v in cluster), default=0).bit_length() for n in range(len(shape))
        ]
        share = [max(extent // split, 1) for extent, split in zip(shape, splits, strict=True)]
        for axis in order:
            self.grow("register", axis, max(share[axis] // self.reach[axis], 1))
        fitted = {name: [_within(v, share) for v in own] for name, own in self.bases.items()}
        fitted["block"] += [
            _within([a * b for a, b in zip(v, share, strict=True)], shape) for v in cluster
        ]
        return fitted


def _within(vector: Sequence[int], shape: Sequence[int]) -> Vector:
    return tuple(value % extent for value, extent in zip(vector, shape, strict=True))


def _blocked(attribute: Attribute, shape: Shape) -> Bases:
    counts = ("sizePerThread", "threadsPerWarp", "warpsPerCTA")
    attribute.only(*counts, "order")
    builder, order = _Builder(len(shape)), attribute.order("order", len(shape))
    for name, field in zip(HARDWARE, counts, strict=False):
        for axis in order:
            builder.grow(name, axis, attribute.numbers(field, len(shape))[axis])
    return builder.fit(shape, order, attribute.cluster(len(shape)))


def _linear(attribute: Attribute, shape: Shape) -> Bases:
    attribute.only(*HARDWARE)
    builder, axes = _Builder(len(shape)), range(len(shape))
    builder.bases = {name: attribute.vectors(name, len(shape)) for name in HARDWARE}
    vectors = [vector for own in builder.bases.values() for vector in own]
    builder.reach = [1 << max((v[axis] for v in vectors), default=0).bit_length() for axis in axes]
    # Axes repeat in the order in which the registers first move along them.
    moved = [axis for vector in builder.bases["register"] for axis in axes if vector[axis]]
    return builder.fit(shape, dict.fromkeys([*moved, *reversed(axes)]))


def _warps(mma: Attribute, rank: int) -> list[tuple[int, int]]:
    """(axis, count) in the order of the warp index's bits."""
    mma.only("versionMajor", "versionMinor", "warpsPerCTA", "instrShape")
    version, instruction = mma.get("versionMajor", int), mma.get("instrShape", tuple)
    known = (version == 2 and instruction[-2:] == (16, 8) and rank in (2, 3)) or (
        version == 3 and len(instruction) == 3 and instruction[0] == 16 and rank == 2
    )
    if not known:
        raise Error(
            f"nvidia_mma version {version} with instrShape {list(instruction)} on {rank} axes is "
            "not "
            "read. Version 2 needs [16, 8] and 2 or 3 axes; version 3 needs [16, N, K] and 2."
        )
    warps = list(enumerate(mma.numbers("warpsPerCTA", rank)))
    return warps[::-1] if version == 2 else warps


def _nvidia_mma(attribute: Attribute, shape: Shape) -> Bases:
    rank = len(shape)
    builder, warps, (m, n) = _Builder(rank), _warps(attribute, rank), (rank - 2, rank - 1)
    for name, axis, count in [
        ("register", n, 2),
        ("lane", n, 4),
        ("lane", m, 8),
        ("register", m, 2),
    ]:
        builder.grow(name, axis, count)
    if attribute.get("versionMajor", int) == 3:
        builder.grow(
            "register",
            n,
            1 << max(log2(attribute.numbers("instrShape", 3)[1], "instrShape's N") - 3, 0),
        )
    for axis, count in warps:
        builder.grow("warp", axis, count)
    return builder.fit(shape, reversed(range(rank)), attribute.cluster(rank))


def _dot_op(attribute: Attribute, shape: Shape) -> Bases:
    attribute.only("opIdx", "parent", "kWidth")
    parent, operand, rank = (
        attribute.get("parent", Attribute),
        attribute.get("opIdx", int),
        len(shape),
    )
    if parent.kind != "nvidia_mma" or operand not in (0, 1):
        raise Error(
            f"dot_op is read with opIdx 0 or 1 and an nvidia_mma parent, not {operand} and "
            f"{parent.kind}."
        )
    builder, warps = _Builder(rank), _warps(parent, rank)
    k, other = (rank - 1, rank - 2) if operand == 0 else (rank - 2, rank - 1)
    builder.grow("register", k, 1 << attribute.bits("kWidth"))
    for name, axis, count in [
        ("lane", k, 4),
        ("lane", other, 8),
        ("register", other, 2 - operand),
        ("register", k, 2),
    ]:
        builder.grow(name, axis, count)
    # Where the accumulator has the axis that this operand lacks, the operand has K: copies.
    for axis, count in warps:
        builder.grow("warp", None if axis == k else axis, count)
    cluster = [tuple(v * (n != k) for n, v in enumerate(vector)) for vector in parent.cluster(rank)]
    return builder.fit(shape, [k, other, *range(rank - 2)], cluster)


def _slice(attribute: Attribute, shape: Shape) -> Bases:
    attribute.only("dim", "parent")
    parent, dim = attribute.get("parent", Attribute), attribute.get("dim", int)
    if parent.kind not in KINDS or not 0 <= dim <= len(shape):
        raise Error(
            f"slice needs a register layout and a dim from 0 to {len(shape)}, not {parent.kind} "
            f"and {dim}."
        )
    whole = KINDS[parent.kind](parent, (*shape[:dim], 1, *shape[dim:]))
    return {name: [v[:dim] + v[dim + 1 :] for v in own] for name, own in whole.items()}


KINDS: dict[str, Callable[[Attribute, Shape], Bases]] = {
    "blocked": _blocked,
    "linear": _linear,
    "nvidia_mma": _nvidia_mma,
    "dot_op": _dot_op,
    "slice": _slice,
}


def build(attribute: Attribute, shape: Shape, dtype: str | None) -> LinearLayout:
    for extent in shape:
        log2(extent, "An extent of a Triton tensor")
    bases = KINDS[attribute.kind](attribute, shape)
    bases["register"] = [vector for vector in bases["register"] if any(vector)]
    if not bases["block"]:
        del bases["block"]
    return LinearLayout(bases, shape, dtype=dtype)
