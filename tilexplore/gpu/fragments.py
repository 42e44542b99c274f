"""The fragments of tensor-core instructions, by name. A register here counts elements."""

import re
from collections.abc import Sequence

from jax.typing import DTypeLike

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.maps.arrays import Extents
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Basis, merge
from tilexplore.maps.threads import Fragment
from tilexplore.notation.read import layout

NAMES = (
    "m16n8k8",
    "m16n8k8.tf32",
    "m16n8k16",
    "m16n8k32",
    "wgmma.m64n64k16",
    *(f"ldmatrix.x{count}{flip}" for flip in ("", ".trans") for count in (1, 2, 4)),
    "mfma_16x16x16",
    "mfma_32x32x8",
)
_INSTRUCTION = re.compile(r"(?i)\s*[a-z_.]*(m\d+n\d+|mfma|ldmatrix|wgmma|mma\b)[\w.:]*\s*")
ROW, COL = 0, 1
# (extent, axis, step), from the fastest digit of the thread or of the register.
Digits = Sequence[tuple[int, int, int]]


def from_digits(threads: Digits, registers: Digits) -> tuple[Layout, tuple[int, ...]]:
    def mode(digits: Digits) -> Layout:
        return Layout.of_leaves(merge((n, Basis(step, (axis,))) for n, axis, step in digits))

    values = Layout.of_modes([mode(threads), mode(registers)]).moved((0, 0))
    return values, tuple(high + 1 for _, high in values.bounds)


def _accumulator(columns: int, warps: int) -> tuple[Digits, Digits]:
    threads = [(4, COL, 2), (8, ROW, 1), (warps, ROW, 16)]
    return threads, [(2, COL, 1), (2, ROW, 8), (columns // 8, COL, 8)]


def _mma(k: int, bits: int, operand: str) -> tuple[Digits, Digits]:
    """Each 32-bit register holds a run along K, and four lanes in a row hold four such runs."""
    run = 32 // bits
    if operand == "a":
        return [(4, COL, run), (8, ROW, 1)], [
            (run, COL, 1),
            (2, ROW, 8),
            (k // (4 * run), COL, 4 * run),
        ]
    if operand == "b":
        return [(4, ROW, run), (8, COL, 1)], [(run, ROW, 1), (k // (4 * run), ROW, 4 * run)]
    return _accumulator(8, 1)


def _mfma(side: int, operand: str) -> tuple[Digits, Digits]:
    """Lanes run along the side of the output first. Each holds runs of four along the other
    axis."""
    along, other = (ROW, COL) if operand == "a" else (COL, ROW)
    groups = 64 // side
    repeats = side // (4 * groups) if operand == "c" else 1
    return [(side, along, 1), (groups, other, 4)], [(4, other, 1), (repeats, other, 4 * groups)]


def _ldmatrix(text: str, dtype: str) -> Fragment:
    """The matrices are placed as the A operand of m16n8k16 wants them: down, then across.

    Each has 8 rows of 16 bytes. A lane gets 4 bytes of a row or, with .trans, 2 bytes of two rows.
    """
    count = re.search(r"\.x([124])\b", text)
    if not count or re.search(r"m16n16|m8n16|\.b8", text):
        raise Error(
            f"{brief(text)} is not read. Use ldmatrix.x1, .x2 or .x4, with or without .trans."
        )
    bits, piece = dtypes.bits_of(dtype), 16 if ".trans" in text else 32
    if piece % bits:
        raise Error(
            f"{text} deals out pieces of {piece} bits, so no lane gets a whole {dtype}. Use a "
            f"narrower type{', or leave out .trans' * (bits == 32)}."
        )
    run = piece // bits
    matrices = [(2, ROW, 8), (2, COL, 128 // bits)][: int(count[1]) // 2]
    if ".trans" in text:
        threads, own = [(4, ROW, 2), (8, COL, run)], [(run, COL, 1), (2, ROW, 1)]
    else:
        threads, own = [(4, COL, run), (8, ROW, 1)], [(run, COL, 1)]
    values, shape = from_digits(threads, [*own, *matrices])
    return Fragment(values.with_dtype(dtype), shape, 32, (text, "c"), int(count[1]))


def moving(held: Map, dtype: str) -> Map:
    """`held` for elements of this type. Only ldmatrix changes, as it moves bytes of any type."""
    if isinstance(held, Fragment) and held.matrices and held.instruction:
        return _ldmatrix(held.instruction[0], dtype)
    return held


def matrix_rows(matrices: int, run: int, down: bool) -> Fragment:
    """The `run` elements that each lane of an ldmatrix addresses; `down` if they are a column."""
    rows, runs = (COL, ROW) if down else (ROW, COL)
    steps = {rows: 8, runs: run}
    places = [(2, axis, steps[axis]) for axis in (ROW, COL)][: matrices // 2]
    return Fragment(*from_digits([(8, rows, 1), *places], [(run, runs, 1)]))


def _stated_type(text: str, operand: str) -> str | None:
    """A full name lists the types of D, A and B, in that order. A short one may give the
    inputs'."""
    types = re.findall(r"(?<![a-z])(bf16|tf32|f16|f32|s32|[su]8|e4m3|e5m2)(?!\d)", text)
    if len(types) >= 3 or (len(types) == 2 and "mfma" in text):
        found = types[min("cab".index(operand), len(types) - 1)]
    else:
        found = types[-1] if types and operand != "c" else None
    return found and dtypes.name_of("f8" * found.startswith("e") + found)


def _named(text: str, operand: str, dtype: str | None) -> Fragment:
    if "ldmatrix" in text:
        return _ldmatrix(text, dtype or "b16")
    inputs = _stated_type(text, "a") or dtype
    wgmma = re.search(r"m64n(\d{1,3})(k\d+)?\b", text)
    mma = re.search(r"m16n8k(8|16|32)\b", text)
    mfma = re.search(r"mfma\w*?_?(16x16x16|32x32x8)(?!\d)(?!\w*i8)", text)
    bits, lanes, usual = 32, 32, "f32"
    if wgmma and operand == "c" and int(wgmma[1]) in range(8, 257, 8):
        digits = _accumulator(int(wgmma[1]), 4)
    elif mfma:
        digits, lanes, bits, usual = _mfma(int(mfma[1][:2]), operand), 64, 16, "f16"
    elif mma and not re.search(r"\.(sp|[su]4|f64|b1)\b", text):
        bits = (
            8
            if mma[1] == "32" or (mma[1] == "16" and inputs and dtypes.bits_of(inputs) == 8)
            else 16
        )
        bits = 32 if mma[1] == "8" and inputs in ("tf32", "f32") else bits
        digits, usual = _mma(int(mma[1]), bits, operand), {8: "i8", 16: "f16", 32: "tf32"}[bits]
    else:
        raise Error(
            f"There is no fragment {brief(text)} for operand {operand}. The names are "
            f"{', '.join(NAMES)}. wgmma has only its accumulator, with N a multiple of 8 up to 256."
        )
    stated = _stated_type(text, operand)
    dtype = dtype or stated
    if operand != "c" and dtype and dtypes.bits_of(dtype) != bits:
        raise Error(
            f"Operand {operand} of {text} has {bits}-bit elements, so it cannot be {dtype}."
        )
    values, shape = from_digits(*digits)
    name = text + ".tf32" * (usual == "tf32" and "tf32" not in text)
    element = (dtype if dtype != "tf32" else None) or "f32" if operand == "c" else dtype or usual
    return Fragment(values.with_dtype(element), shape, lanes, (name, operand))


def is_name(value: object) -> bool:
    return isinstance(value, str) and len(value) < 200 and bool(_INSTRUCTION.fullmatch(value))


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

    `source` names an instruction, with `operand` "a" (M×K), "b" (K×N) or "c" (M×N). Or it is a
    CuTe thread-value layout, with the `shape` of its tile and the `lanes` in a warp.
    """
    if not is_name(source):
        if shape is None:
            raise Error(
                f"{brief(source)} names no instruction, such as {', '.join(NAMES[:5])}. "
                "For a thread-value layout, give its tile's shape=."
            )
        tile = integers(shape, "An extent", least=1)
        return Fragment(layout(source, dtype=dtype), tile, integer(lanes, "lanes", least=1))
    if str(operand).lower() not in ("a", "b", "c", "d") or shape is not None:
        raise Error(f'{source} takes operand "a", "b" or "c", and no shape; got {brief(operand)}.')
    text, part = str(source).strip().lower(), str(operand).lower().replace("d", "c")
    return _named(text, part, dtypes.optional_name(dtype))
