"""GGUF's K-quants. A record holds a super-block of 256 values, and each of its fields is a part."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.quant.coded import Stored
from tilexplore.quant.formula import Expression, Field, Format, Part, Term, coordinates
from tilexplore.quant.scheme import Scheme
from tilexplore.quant.slabs import aligned_empty

SUPER_BLOCK = 256
# The fields of a record in order, by ggml's names.
RECORDS = {
    "q4_k": np.dtype([("d", "f2"), ("dmin", "f2"), ("scales", "u1", 12), ("qs", "u1", 128)]),
    "q5_k": np.dtype(
        [("d", "f2"), ("dmin", "f2"), ("scales", "u1", 12), ("qh", "u1", 32), ("qs", "u1", 128)]
    ),
    "q6_k": np.dtype([("ql", "u1", 128), ("qh", "u1", 64), ("scales", "i1", 16), ("d", "f2")]),
}


def _with_minima(
    record: tuple[Term, ...], i: Expression, bits: int
) -> tuple[Expression, Expression]:
    """Each 32 values have a scale and a minimum of 6 bits. Those of the last four lie in pieces."""
    j, late = i // 32 % 4, i // 128

    def six_bits(name: str, low: Term, shift: Term, high: Term) -> Expression:
        first = Field(name, "scales", (*record, low), shift, 4, is_shared=True)
        return first + 16 * Field(
            f"{name}_high", "scales", (*record, high), 4 + 2 * late, 2, is_shared=True
        )

    code: Expression = Field("code", "qs", (*record, i // 64 * 32 + i % 32), i // 32 % 2 * 4, 4)
    if bits == 5:
        code += 16 * Field("code_high", "qh", (*record, i % 32), i // 32, 1)
    d, dmin = (Field(name, name, record, is_shared=True) for name in ("d", "dmin"))
    scale, least = (
        six_bits("scale", j + 8 * late, 0, j),
        six_bits("min", j + 4 + 4 * late, 4 * late, j + 4),
    )
    return code, d * scale * code - dmin * least


def _centred(record: tuple[Term, ...], i: Expression) -> tuple[Expression, Expression]:
    low = Field("code", "ql", (*record, i // 128 * 64 + i % 64), i // 64 % 2 * 4, 4)
    high = Field("code_high", "qh", (*record, i // 128 * 32 + i % 32), i // 32 % 4 * 2, 2)
    scale = Field("scale", "scales", (*record, i // 16), is_shared=True)
    code = low + 16 * high
    return code, Field("d", "d", record, is_shared=True) * scale * (code - 32)


def format_of(name: str, shape: Sequence[int]) -> Format:
    if not shape or shape[-1] % SUPER_BLOCK:
        raise Error(
            f"{name} has super-blocks of {SUPER_BLOCK} values along the last axis, which shape "
            f"{tuple(shape)} does not fill. The shape is outermost first, and GGUF's is reversed."
        )
    *rows, column = coordinates(len(shape))
    record, i, bits = (*rows, column // SUPER_BLOCK), column % SUPER_BLOCK, int(name[1])
    code, value = _centred(record, i) if bits == 6 else _with_minima(record, i, bits)
    records, own = (*shape[:-1], shape[-1] // SUPER_BLOCK), RECORDS[name]
    names = sorted(own.names or (), key=lambda each: (each not in ("qs", "ql"), each != "scales"))
    parts = (
        Part(each, dtypes.name_of(own[each].base), records + own[each].shape) for each in names
    )
    run = 16 if bits == 6 else 32
    scheme = Scheme("u4" if bits == 4 else "u8", block=run, scale="f16", offset=bits < 6)
    return Format(name, scheme, tuple(shape), tuple(parts), code, value, run)


def from_bytes(raw: Any, name: str, shape: Sequence[int]) -> Stored:
    own = format_of(name, shape)
    if raw.size != (size := math.prod(shape) // SUPER_BLOCK * RECORDS[name].itemsize):
        raise Error(
            f"{name} of shape {tuple(shape)} takes {size:,} bytes, but got {raw.size:,}. Check the "
            "format and the shape, which is outermost first."
        )
    held = tuple(aligned_empty(part.shape, dtypes.numpy_dtype(part.dtype)) for part in own.parts)
    for part, array in zip(own.parts, held, strict=True):
        array[...] = raw.view(RECORDS[name])[part.name].reshape(part.shape)
    return Stored(held, own)


def to_bytes(stored: Stored) -> bytes:
    records = np.empty(stored.parts["d"].shape, RECORDS[str(stored.format.name)])
    for name, array in stored.parts.items():
        records[name] = array
    return records.tobytes()
