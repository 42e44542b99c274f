"""Triton's layouts for AMD's matrix cores: MFMA, with 64 lanes, and WMMA, with 32."""

from tilexplore.errors import Error
from tilexplore.maps.linear import HARDWARE
from tilexplore.notation.triton.attribute import Attribute
from tilexplore.notation.triton.bases import Bases, Builder, Shape, without

MFMA_LANES = 64
MFMA_TILES = ((32, 32), (16, 16), (4, 64), (64, 4))
WMMA_TILES = ((16, 16), (32, 16))
_VERSION = ("version", "versionMajor", "versionMinor")


def _tile(attribute: Attribute, rank: int, tiles: tuple[Shape, ...], usual: Shape | None) -> Shape:
    instruction: Shape = attribute.get("instrShape", tuple, usual)
    if instruction[:2] not in tiles or rank not in (2, 3):
        raise Error(
            f"{attribute.kind} needs 2 or 3 axes, and an instrShape that starts with "
            f"{' or '.join(str(list(each)) for each in tiles)}. This has {rank} and "
            f"{list(instruction)}."
        )
    return attribute.numbers("instrShape", len(instruction), instruction)


def _tiles_per_warp(attribute: Attribute, rank: int) -> Shape:
    is_plain = all(count == 1 for count in attribute.get("tilesPerWarp", tuple, ()))
    return (1,) * rank if is_plain else attribute.numbers("tilesPerWarp", rank)


def _over_warps(builder: Builder, attribute: Attribute, shape: Shape) -> Bases:
    """A warp takes some tiles side by side, and then the next warp does: across, and then down."""
    rank = len(shape)
    tiles, warps = _tiles_per_warp(attribute, rank), attribute.numbers("warpsPerCTA", rank)
    for axis in reversed(range(rank)):
        builder.grow("register", axis, tiles[axis] if axis >= rank - 2 else 1)
        builder.grow("warp", axis, warps[axis])
        if axis == rank - 1:
            builder.fill("register", axis, shape[axis])
    return builder.fit(shape, reversed(range(rank)), attribute.cluster(rank))


def _mfma_tile(attribute: Attribute, rank: int) -> dict[int, int]:
    """The extent of one instruction's result along each of the last two axes."""
    names = ("warpsPerCTA", "instrShape", "isTransposed", "tilesPerWarp")
    attribute.only(*_VERSION, *names, "elementBitWidth", "elementType")
    return dict(zip((rank - 2, rank - 1), _tile(attribute, rank, MFMA_TILES, None), strict=False))


def mfma(attribute: Attribute, shape: Shape) -> Bases:
    """Lanes run along one side of the result. Each holds runs of 4 along the other, or 1 of f64."""
    rank = len(shape)
    builder, tile = Builder(rank, HARDWARE), _mfma_tile(attribute, rank)
    runs, side = sorted(tile, reverse=attribute.get("isTransposed", bool, False))
    is_f64 = attribute.get("elementBitWidth", int, 32) == 64 or "f64" in attribute.fields.values()
    builder.grow("register", runs, 1 if is_f64 else 4)
    builder.grow("lane", side, tile[side])
    builder.grow("lane", runs, MFMA_LANES // tile[side])
    builder.fill("register", runs, tile[runs])
    return _over_warps(builder, attribute, shape)


def mfma_operand(parent: Attribute, shape: Shape, k: int, other: int, run: int) -> Builder:
    rank = len(shape)
    builder, side = Builder(rank, HARDWARE), _mfma_tile(parent, rank)[other]
    builder.grow("register", k, run)
    builder.grow("lane", other, side)
    builder.grow("lane", k, MFMA_LANES // side)
    # A side of 64 is sixteen 4x4 products at once, whose other operand has 16 runs along K.
    builder.grow("register", k, 16 if side == MFMA_LANES else 1)
    builder.fill("register", k, shape[k])
    builder.grow("register", other, _tiles_per_warp(parent, rank)[other])
    for axis, count in reversed(list(enumerate(parent.numbers("warpsPerCTA", rank)))):
        builder.grow("warp", None if axis == k else axis, count)
    return builder


def _wmma_tile(attribute: Attribute, rank: int) -> tuple[dict[int, int], int, int]:
    """The extents of a result, first along its runs; the instruction's K; and the version."""
    names = ("isTranspose", "isTransposed", "ctaLayout", "warpsPerCTA", "tilesPerWarp")
    attribute.only("version", *names, "instrShape", "rank")
    version = attribute.get("version", int)
    if version not in (1, 2, 3):
        raise Error(f"amd_wmma has the versions 1, 2 and 3, not {version}.")
    rows, columns, depth = (*_tile(attribute, rank, WMMA_TILES, (16, 16, 16)), 16)[:3]
    is_flipped = any(attribute.get(name, bool, False) for name in names[:2])
    axes = sorted((rank - 2, rank - 1), reverse=is_flipped)
    return dict(zip(axes, (rows, columns), strict=True)), depth, version


def _wmma_warps(attribute: Attribute, rank: int) -> Bases:
    """The steps of warps and registers over the block, in whole tiles."""
    if "warpsPerCTA" not in attribute.fields:
        tiles = attribute.get("ctaLayout", Attribute)
        tiles.only("register", "warp")
        return {name: tiles.vectors(name, rank) for name in ("register", "warp")}
    builder = Builder(rank, ("register", "warp"))
    for axis in reversed(range(rank)):
        builder.grow("register", axis, _tiles_per_warp(attribute, rank)[axis])
        builder.grow("warp", axis, attribute.numbers("warpsPerCTA", rank)[axis])
    return builder.bases


def wmma(attribute: Attribute, shape: Shape) -> Bases:
    """The two halves of a warp take every other cell in version 1, and runs of 8 after it."""
    rank = len(shape)
    builder, (tile, _, version) = Builder(rank, HARDWARE), _wmma_tile(attribute, rank)
    runs, side = tile
    builder.grow("register", runs, 1 if version == 1 else 8)
    builder.grow("lane", side, 16)
    builder.grow("lane", runs, 2)
    builder.fill("register", runs, tile[runs])
    if "warpsPerCTA" in attribute.fields:
        return _over_warps(builder, attribute, shape)
    builder.repeat(_wmma_warps(attribute, rank))
    return builder.fit(shape, reversed(range(rank)), attribute.cluster(rank))


def wmma_operand(parent: Attribute, rank: int, k: int, other: int, run: int) -> Builder:
    """In version 1, the two halves of a warp hold the same cells."""
    builder, (tile, depth, version) = Builder(rank, HARDWARE), _wmma_tile(parent, rank)
    builder.grow("register", k, run)
    builder.grow("lane", other, 16)
    builder.grow("lane", None if version == 1 else k, 2)
    builder.grow("register", k, max(depth // (2 * run), 1))
    builder.fill("register", other, tile[other])
    steps = {name: without(k, own) for name, own in _wmma_warps(parent, rank).items()}
    builder.repeat(steps | {"register": [vector for vector in steps["register"] if any(vector)]})
    return builder
