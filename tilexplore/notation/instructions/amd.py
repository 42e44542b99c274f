"""AMD's matrix instructions: MFMA over 64 lanes, and WMMA over 32."""

import re

from tilexplore import dtypes
from tilexplore.maps.threads import Fragment
from tilexplore.notation.instructions import digits
from tilexplore.notation.instructions.digits import COL, ROW, Digits

# The factors' types of each shape that makes one product, as for NVIDIA's.
MFMA_TYPES = {
    **dict.fromkeys(["32x32x2"], ("f32",)),
    **dict.fromkeys(["16x16x4"], ("f32", "f64")),
    **dict.fromkeys(["32x32x4", "16x16x8"], ("tf32",)),
    **dict.fromkeys(["32x32x8", "16x16x16", "32x32x16", "16x16x32"], ("f16", "i8")),
    **dict.fromkeys(["32x32x32", "16x16x64"], ("i8",)),
    **dict.fromkeys(["32x32x64", "16x16x128"], ("f8e4m3", "f6e2m3", "f4e2m1")),
}
WMMA_TYPES = {
    "16x16x4": ("f32",),
    "16x16x16": ("f16", "i8"),
    "16x16x32": ("f16",),
    "16x16x64": ("i8",),
}


def _runs(side: int, lanes: int, operand: str, extent: int, run: int) -> tuple[Digits, Digits]:
    """Lanes go along a side of the result first. Each holds runs along the other axis."""
    along, other = (ROW, COL) if operand == "a" else (COL, ROW)
    groups = lanes // side
    repeats = (extent // (run * groups), other, run * groups)
    return [(side, along, 1), (groups, other, run)], [(run, other, 1), repeats]


def mfma(text: str, shape: str, operand: str, dtype: str | None) -> Fragment:
    side, _, k = map(int, shape.split("x"))
    inputs = digits.input_type(text, operand, dtype, MFMA_TYPES[shape])
    if operand == "c":
        found = _runs(side, 64, operand, side, 1 if inputs == "f64" else 4)
    else:
        # A lane's share of K is one run, but for 32 bytes, which are two runs of 16.
        longest = 16 if dtypes.bits_of(inputs) == 8 else 32
        found = _runs(side, 64, operand, k, min(k * side // 64, longest))
    return digits.of_product(found, text, operand, inputs, dtype, 64)


def wmma(text: str, shape: str, operand: str, dtype: str | None) -> Fragment:
    """RDNA 3 and RDNA 4 both have 16x16x16, laid out differently, so the name says which."""
    k, inputs = int(shape.split("x")[2]), digits.input_type(text, operand, dtype, WMMA_TYPES[shape])
    is_first = k == 16 and not re.search("gfx12|rdna4", text)
    if operand == "c":
        found = _runs(16, 32, operand, 16, 1 if is_first else 8)
    elif is_first:  # both halves of the warp hold all of the operand
        threads, registers = _runs(16, 16, operand, k, k)
        found = [*threads, (2, ROW, 0)], registers
    else:
        run = 64 // dtypes.bits_of(inputs) if k <= 16 else 8
        found = _runs(16, 32, operand, k, run)
    name = text + ".gfx11" * (is_first and not re.search("gfx11|rdna3", text))
    return digits.of_product(found, name, operand, inputs, dtype)
