"""Blackwell's tcgen05 instructions: an accumulator in tensor memory, and the loads that read it."""

import re

from tilexplore.errors import Error, brief
from tilexplore.maps.layout import Layout
from tilexplore.maps.tensor_memory import LANE_STRIDE, LANES, InTensorMemory
from tilexplore.maps.threads import Fragment
from tilexplore.notation.instructions import digits
from tilexplore.notation.instructions.digits import COL, ROW, Digits

# For each shape: the digits of a thread, those of its registers, and the columns of one repeat.
LOADS: dict[str, tuple[Digits, Digits, int]] = {
    "32x32b": ([(32, ROW, 1)], [], 1),
    "16x64b": ([(2, ROW, 8), (2, COL, 1), (8, ROW, 1)], [], 2),
    "16x128b": ([(4, COL, 1), (8, ROW, 1)], [(2, ROW, 8)], 4),
    "16x256b": ([(4, COL, 2), (8, ROW, 1)], [(2, COL, 1), (2, ROW, 8)], 8),
    "16x32bx2": ([(16, ROW, 1)], [], 1),
}
MOST_REGISTERS = 128


def load(text: str, dtype: str | None) -> Fragment:
    """The tile is (lane, column) of tensor memory, from the instruction's address on."""
    shape, count = re.search(r"\.(\d+x\d+b(?:x2)?)\b", text), re.search(r"\.x(\d{1,3})\b", text)
    repeats = int(count[1]) if count else 1
    threads, registers, columns = LOADS.get(shape[1] if shape else "", ([], [], 0))
    if not columns or repeats.bit_count() != 1 or repeats << len(registers) > MOST_REGISTERS:
        raise Error(
            f"{brief(text)} is not read. tcgen05.ld and .st take one of {', '.join(LOADS)}, and a "
            f"power of two such as .x4, for up to {MOST_REGISTERS} registers."
        )
    if ".16x32bx2" in text:  # its second half starts where CuTe puts it: just after the first
        threads = [*threads, (2, COL, repeats)]
    registers = [*registers, (repeats, COL, columns)]
    if is_packed := "pack::16b" in text:  # a register joins the low halves of two columns
        threads, registers = (
            [(n, axis, step << (axis == COL)) for n, axis, step in own]
            for own in (threads, registers)
        )
        registers = [(2, COL, 1), *registers]
    values, tile = digits.from_digits(threads, registers)
    return Fragment(
        values.with_dtype(dtype or ("b16" if is_packed else "b32")), tile, 32, (text, "c")
    )


def accumulator(text: str, operand: str) -> InTensorMemory:
    """Each cell fills a column, even of f16."""
    size = re.search(r"m(\d{1,3})n(\d{1,3})", text)
    rows, columns = map(int, size.groups()) if size else (0, 0)
    blocks = 2 if "cta_group::2" in text or (rows == 256 and "cta_group" not in text) else 1
    share = rows // blocks
    if share not in (64, 128) or columns not in range(8 * blocks, 257, 8 * blocks):
        raise Error(
            f"{brief(text)} is not read. Give a shape, as in tcgen05.mma.m128n64k16. M is 64 or "
            "128 and N a multiple of 8 up to 256; with .cta_group::2, M is 128 or 256, and N a "
            "multiple of 16."
        )
    if operand != "c":
        raise Error(
            f"There is no fragment {brief(text)} for operand {operand}, which tcgen05.mma reads "
            "from memory. Only its accumulator has one layout."
        )
    down, across = [(share, LANE_STRIDE)], [(columns, 1)]
    if share == 64 and (blocks == 2 or ".ws" in text):  # the right half lies under the left
        across = [(columns // 2, 1), (2, 64 * LANE_STRIDE)]
    elif share == 64:  # each warp's 32 lanes hold 16 rows
        down = [(16, LANE_STRIDE), (4, 32 * LANE_STRIDE)]
    down += [(2, LANES * LANE_STRIDE)] * (blocks - 1)
    layout = Layout.of_modes(map(Layout.of_leaves, (down, across)))
    return InTensorMemory(layout.with_dtype("f32"), blocks=blocks)
