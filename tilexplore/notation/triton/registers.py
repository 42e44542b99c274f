"""Triton's layouts in registers, but for AMD's matrix cores."""

from collections.abc import Callable

from tilexplore.errors import Error
from tilexplore.maps.linear import HARDWARE, LinearLayout, log2
from tilexplore.notation.triton import amd
from tilexplore.notation.triton.attribute import Attribute
from tilexplore.notation.triton.bases import Bases, Builder, Shape, within, without

BLOCKED_COUNTS = ("sizePerThread", "threadsPerWarp", "warpsPerCTA")


def _no_copied_registers(bases: Bases) -> Bases:
    """Triton drops them from blocked and slice layouts, and keeps them in the others."""
    return bases | {"register": [vector for vector in bases["register"] if any(vector)]}


def _blocked(attribute: Attribute, shape: Shape, k: int | None = None) -> Bases:
    """As an operand, each thread holds all of the axis `k`, which the product sums over."""
    attribute.only(*BLOCKED_COUNTS, "order")
    rank = len(shape)
    builder, order = Builder(rank, HARDWARE), attribute.order("order", rank)
    for name, field in zip(HARDWARE, BLOCKED_COUNTS, strict=False):
        for axis in order:
            if axis == k and name == "register":
                builder.grow(name, axis, shape[axis])
            else:
                builder.grow(
                    name, None if axis == k else axis, attribute.numbers(field, rank)[axis]
                )
    cluster = attribute.cluster(rank)
    if k is not None:
        return builder.fit(shape, order, without(k, cluster))
    return _no_copied_registers(builder.fit(shape, order, cluster))


def _linear(attribute: Attribute, shape: Shape) -> Bases:
    attribute.only(*HARDWARE)
    builder, axes = Builder(len(shape), HARDWARE), range(len(shape))
    written = {name: attribute.vectors(name, len(shape)) for name in HARDWARE}
    builder.repeat(written)
    # A register that is written as a copy stays. One that only falls outside the shape goes.
    builder.bases["register"] = [
        vector for vector in written["register"] if any(within(vector, shape)) or not any(vector)
    ]
    # Axes repeat in the order in which the registers first move along them.
    moved = [axis for vector in written["register"] for axis in axes if vector[axis]]
    return builder.fit(shape, dict.fromkeys([*moved, *reversed(axes)]))


def _mma_tile(mma: Attribute, rank: int) -> tuple[int, int, list[tuple[int, int]]]:
    """The rows and columns of one instruction, and (axis, count) for the warp index's bits."""
    mma.only("versionMajor", "versionMinor", "warpsPerCTA", "instrShape")
    version, instruction = mma.get("versionMajor", int), mma.get("instrShape", tuple)
    warps = list(enumerate(mma.numbers("warpsPerCTA", rank)))
    if version == 2 and instruction[-2:] in ((16, 8), (8, 8)) and rank in (2, 3):
        return instruction[-2], 8, warps[::-1]
    if version == 3 and instruction[:1] == (16,) and rank == 2:
        return 16, 1 << max(log2(mma.numbers("instrShape", 3)[1], "instrShape's N"), 3), warps
    raise Error(
        f"nvidia_mma version {version} with instrShape {list(instruction)} on {rank} axes is not "
        "read. Version 2 needs [16, 8] or [8, 8], and 2 or 3 axes; version 3 needs [16, N, K] "
        "and 2."
    )


def _quads(rank: int, run: int, inner: int, outer: int, rows: int, columns: int) -> Builder:
    """Four lanes share a row, with a run of each. Registers then go down, and then across."""
    builder = Builder(rank, HARDWARE)
    builder.grow("register", inner, run)
    builder.grow("lane", inner, 4)
    builder.grow("lane", outer, 8)
    builder.fill("register", outer, rows)
    builder.fill("register", inner, columns)
    return builder


def _nvidia_mma(attribute: Attribute, shape: Shape) -> Bases:
    rank = len(shape)
    rows, columns, warps = _mma_tile(attribute, rank)
    builder = _quads(rank, 2, rank - 1, rank - 2, rows, columns)
    for axis, count in warps:
        builder.grow("warp", axis, count)
    return builder.fit(shape, reversed(range(rank)), attribute.cluster(rank))


def _mma_operand(mma: Attribute, rank: int, k: int, other: int, run: int) -> Builder:
    rows, _, warps = _mma_tile(mma, rank)
    builder = _quads(rank, run, k, other, rows if other < k else 8, run * rows // 2)
    # Where the accumulator has the axis that this operand lacks, the operand has K: copies.
    for axis, count in warps:
        builder.grow("warp", None if axis == k else axis, count)
    return builder


def _dot_op(attribute: Attribute, shape: Shape) -> Bases:
    attribute.only("opIdx", "parent", "kWidth")
    parent, operand = attribute.get("parent", Attribute), attribute.get("opIdx", int)
    rank, parents = len(shape), ["blocked", "nvidia_mma", "amd_mfma", "amd_wmma"]
    if parent.kind not in parents or operand not in (0, 1) or rank < 2:
        raise Error(
            f"dot_op needs opIdx 0 or 1, two axes or more, and a parent among {', '.join(parents)}"
            f". This has {operand}, {rank} and {parent.kind}."
        )
    k, other = (rank - 1, rank - 2) if operand == 0 else (rank - 2, rank - 1)
    if parent.kind == "blocked":
        return _blocked(parent, shape, k)
    run, cluster = 1 << attribute.bits("kWidth"), parent.cluster(rank)
    if parent.kind == "amd_mfma":
        builder = amd.mfma_operand(parent, shape, k, other, run)
    else:
        make = _mma_operand if parent.kind == "nvidia_mma" else amd.wmma_operand
        builder, cluster = make(parent, rank, k, other, run), without(k, cluster)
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
    bases = {name: [v[:dim] + v[dim + 1 :] for v in own] for name, own in whole.items()}
    return _no_copied_registers(bases)


KINDS: dict[str, Callable[[Attribute, Shape], Bases]] = {
    "blocked": _blocked,
    "linear": _linear,
    "generic_linear": _linear,
    "nvidia_mma": _nvidia_mma,
    "amd_mfma": amd.mfma,
    "amd_wmma": amd.wmma,
    "dot_op": _dot_op,
    "slice": _slice,
}


def build(attribute: Attribute, shape: Shape, dtype: str | None) -> LinearLayout:
    for extent in shape:
        log2(extent, "An extent of a Triton tensor")
    bases = KINDS[attribute.kind](attribute, shape)
    if not bases["block"]:
        del bases["block"]
    return LinearLayout(bases, shape, dtype=dtype)
