"""NVIDIA's instructions that work on registers: mma, wgmma, ldmatrix and stmatrix."""

import re

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.maps.threads import Fragment
from tilexplore.notation.instructions import digits
from tilexplore.notation.instructions.digits import COL, ROW, Digits

# The factors' types of each shape, one for each width. The first is taken if a name gives none.
MMA_TYPES = {
    "m16n8k4": ("tf32", "f64"),
    "m16n8k8": ("f16", "tf32", "f64"),
    "m16n8k16": ("f16", "i8", "f64"),
    "m16n8k32": ("i8", "i4", "f6e2m3"),
    "m16n8k64": ("f4e2m1",),
    "m8n8k4": ("f64",),
    "m8n8k16": ("i8",),
    "m8n8k32": ("i4",),
}
WGMMA_TYPES = {8: "tf32", 16: "f16", 32: "f8e4m3"}
WARPGROUP = 4


def _left(rows: int, columns: int, run: int, warps: int = 1) -> tuple[Digits, Digits]:
    """A or C. Four lanes in a row hold a run each, and eight such rows make a warp."""
    threads = [(4, COL, run), (8, ROW, 1), (warps, ROW, rows)]
    return threads, [(run, COL, 1), (rows // 8, ROW, 8), (columns // (4 * run), COL, 4 * run)]


def _right(k: int, run: int) -> tuple[Digits, Digits]:
    return [(4, ROW, run), (8, COL, 1)], [(run, ROW, 1), (k // (4 * run), ROW, 4 * run)]


def mma(text: str, shape: str, operand: str, dtype: str | None) -> Fragment:
    """Each 32-bit register holds a run along K."""
    rows, _, k = map(int, re.findall(r"\d+", shape))
    inputs = digits.input_type(text, operand, dtype, MMA_TYPES[shape])
    # At K = 32, floats of 4 and 6 bits each fill a byte.
    bits = 8 if k == 32 and inputs.startswith("f") else dtypes.bits_of(inputs)
    run = max(32 // bits, 1)
    found = {"a": _left(rows, k, run), "b": _right(k, run), "c": _left(rows, 8, 2)}[operand]
    is_implied = bits == 32 and "tf32" not in text and shape == "m16n8k8"
    return digits.of_product(found, text + ".tf32" * is_implied, operand, inputs, dtype)


def wgmma(text: str, columns: int, k: int, operand: str, dtype: str | None) -> Fragment:
    """Four warps stand one above another, each with the fragment of an mma."""
    if columns not in range(8, 257, 8) or k not in WGMMA_TYPES:
        raise Error(f"wgmma has N a multiple of 8 up to 256, and K of 8, 16 or 32; not {text}.")
    if operand == "b" or (operand == "a" and text.endswith(".ss")):
        raise Error(
            f"There is no fragment {brief(text)} for operand {operand}, which wgmma reads from "
            "shared memory. For its layout there, "
            'try tx.layout("GMMA::Layout_K_SW128_Atom<half_t>").'
        )
    inputs = digits.input_type(text, operand, dtype, [WGMMA_TYPES[k]])
    found = _left(16, columns, 2, WARPGROUP) if operand == "c" else _left(16, k, k // 8, WARPGROUP)
    return digits.of_product(found, text, operand, inputs, dtype)


def matrices(text: str, dtype: str) -> Fragment:
    """The matrices are placed as the A operand of m16n8k16 wants them: down, then across.

    Each has 8 rows of 16 bytes. A lane gets 4 bytes of a row or, with .trans, 2 bytes of two rows.
    """
    count = re.search(r"\.x([124])\b", text)
    if not count or re.search(r"m16n16|m8n16|m16n8|\.b8", text):
        name = "stmatrix" if "stmatrix" in text else "ldmatrix"
        raise Error(
            f"{brief(text)} is not read. Use {name}.x1, .x2 or .x4, with or without .trans."
        )
    bits, piece = dtypes.bits_of(dtype), 16 if ".trans" in text else 32
    if piece % bits:
        raise Error(
            f"{text} deals out pieces of {piece} bits, so no lane gets a whole {dtype}. Use a "
            f"narrower type{', or leave out .trans' * (bits == 32)}."
        )
    run = piece // bits
    places = [(2, ROW, 8), (2, COL, 128 // bits)][: int(count[1]) // 2]
    if ".trans" in text:
        threads, own = [(4, ROW, 2), (8, COL, run)], [(run, COL, 1), (2, ROW, 1)]
    else:
        threads, own = [(4, COL, run), (8, ROW, 1)], [(run, COL, 1)]
    values, shape = digits.from_digits(threads, [*own, *places])
    return Fragment(values.with_dtype(dtype), shape, 32, (text, "c"), int(count[1]))
