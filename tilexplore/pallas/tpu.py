"""What a TPU asks of a block, and the room that one takes in VMEM."""

import math
from collections.abc import Sequence

from tilexplore import dtypes
from tilexplore.machines import Machine
from tilexplore.pallas.call import HBM, OTHER, SMEM, VMEM, Call, Operand

LANES, SUBLANES = 128, 8


def is_tpu(machine: Machine) -> bool:
    return machine.name.upper().startswith("TPU")


def _bits(dtype: str) -> int:
    """A boolean is kept as a word."""
    return 32 if dtype == "bool" else dtypes.bits_of(dtype)


def _packing(dtype: str) -> int:
    return max(32 // _bits(dtype), 1)


def padded_bytes(shape: Sequence[int], dtype: str) -> int:
    """The last two axes fill whole tiles. An array of few rows has a shorter tile.

    >>> padded_bytes((100, 1), "f32"), padded_bytes((1, 128), "bf16")
    (53248, 512)
    """
    *rest, columns = shape or (1,)
    tile_rows, rows = _packing(dtype), rest.pop() if rest else 0
    while tile_rows < min(rows, SUBLANES):
        tile_rows *= 2
    if len(shape) < 2:
        cells = -(-columns // (LANES * tile_rows)) * LANES * tile_rows
    else:
        cells = -(-rows // tile_rows) * tile_rows * -(-columns // LANES) * LANES
    return math.prod(rest) * cells * _bits(dtype) // 8


def vmem_bytes(call: Call) -> dict[str, int]:
    """For each operand's buffers, and for each scratch buffer."""
    return {
        each.name: each.buffers * padded_bytes(each.block, each.dtype)
        for each in call.operands
        if each.space == VMEM
    } | {e.name: padded_bytes(e.shape, e.dtype) for e in call.scratch if e.space == VMEM}


def objection(operand: Operand) -> str:
    """Why a TPU rejects this shape of block, or nothing."""
    axes, is_whole = operand.axes, operand.block == operand.shape
    if operand.space == OTHER or (operand.space == SMEM and is_whole):
        return ""
    if not axes:
        return "a block in VMEM needs an axis. Reshape it to (1, 1), or put it in SMEM"
    if operand.space == HBM:
        return "" if is_whole else "an operand that stays in HBM takes no block shape"
    if len({axis.counts_elements for axis in axes if not axis.is_squeezed}) > 1:
        return "if one axis is a pl.Element, all must be"
    last, least = axes[-1], LANES * _packing(operand.dtype)
    if len(axes) == 1:
        is_power = last.size >= least and last.size.bit_count() == 1
        if is_whole or is_power or not last.size % (LANES * SUBLANES):
            return ""
        return (
            f"a block of one axis must be all {last.extent:,} cells, a multiple of "
            f"{LANES * SUBLANES:,}, or a power of two from {least}"
        )
    return ", and ".join(
        f"its {which} size, {axis.size:,}, must be a multiple of {tile} or all {axis.extent:,}"
        for which, axis, tile in (("second-last", axes[-2], SUBLANES), ("last", last, LANES))
        if axis.size % tile and axis.size != axis.extent
    )
