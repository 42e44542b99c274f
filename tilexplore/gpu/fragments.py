"""`tx.fragment`: which register of which lane holds each cell. A register here counts elements."""

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.lazy import DTypeLike
from tilexplore.maps.arrays import Extents
from tilexplore.maps.base import Map
from tilexplore.maps.threads import Fragment
from tilexplore.notation import cpp, partitions
from tilexplore.notation.instructions import names, nvidia
from tilexplore.notation.instructions.digits import COL, ROW, from_digits
from tilexplore.notation.read import layout

_OPERANDS = {"d": "c", "src": "source", "dst": "destination"}


def moving(held: Map, dtype: str) -> Map:
    """`held` for elements of this type. Only ldmatrix changes, as it moves bytes of any type."""
    if isinstance(held, Fragment) and held.matrices and held.instruction:
        return nvidia.matrices(held.instruction[0], dtype)
    return held


def matrix_rows(matrices: int, run: int, down: bool) -> Fragment:
    """The `run` elements that each lane of an ldmatrix addresses; `down` if they are a column."""
    rows, runs = (COL, ROW) if down else (ROW, COL)
    steps = {rows: 8, runs: run}
    places = [(2, axis, steps[axis]) for axis in (ROW, COL)][: matrices // 2]
    return Fragment(*from_digits([(8, rows, 1), *places], [(run, runs, 1)]))


def _of_whole(source: object, part: str, dtype: DTypeLike | None) -> Map | None:
    """One operand of a TiledMMA or a TiledCopy, if that is what `source` is."""
    is_text = isinstance(source, str)
    if is_text and any(each.RECOGNISE.search(str(source)) for each in (partitions, cpp)):
        source = layout(source)
    if not isinstance(source, Fragment) or source.whole is None:
        return None
    operands: dict[str, Fragment] = source.whole.operands
    if part not in operands:
        raise Error(f"This has the operands {', '.join(map(repr, operands))}, but not {part!r}.")
    return operands[part].with_dtype(dtype or operands[part].dtype)


def fragment(
    source: object,
    operand: str = "c",
    *,
    dtype: DTypeLike | None = None,
    shape: Extents | None = None,
    lanes: int = 32,
) -> Map:
    """The map from (register, lane, warp) to a cell of a tile.

    >>> fragment("m16n8k16", "a")(register=2, lane=5)
    (9, 2)

    `source` names an instruction, with `operand` "a" (M×K), "b" (K×N) or "c" (M×N). Or it is the
    print of a TiledMMA, or of a TiledCopy, which has a "source" and a "destination". Or it is a
    CuTe thread-value layout, with the `shape` of its tile and the `lanes` in a warp.

    The accumulator of tcgen05.mma is in no register: it maps a cell to a lane and a column.
    """
    part = _OPERANDS.get(str(operand).lower(), str(operand).lower())
    if names.is_name(source):
        if part not in ("a", "b", "c") or shape is not None:
            raise Error(
                f'{source} takes operand "a", "b" or "c", and no shape; got {brief(operand)}.'
            )
        return names.read(str(source), part, dtypes.optional_name(dtype))
    if shape is not None:
        tile = integers(shape, "An extent", least=1)
        return Fragment(layout(source, dtype=dtype), tile, integer(lanes, "lanes", least=1))
    if (found := _of_whole(source, part, dtype)) is None:
        raise Error(
            f"{brief(source)} names no instruction, such as {', '.join(names.NAMES[:4])}. "
            "For a thread-value layout, give its tile's shape=."
        )
    return found
