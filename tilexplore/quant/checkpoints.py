"""The formats of quantized checkpoints. A layer has outputs `n` and inputs `k`."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.errors import Error, integer
from tilexplore.quant.fitting import WIDE, Layer, blocks
from tilexplore.quant.formula import (
    TIMES_E8M0,
    Expression,
    Field,
    Format,
    Operation,
    Term,
    coordinates,
)
from tilexplore.quant.scheme import FORMATS, Scheme

n, k = coordinates(2)
E2M1 = Scheme("f4e2m1")


def _gptq(layer: Layer, *, is_zero_less_one: bool) -> Format:
    """Codes are packed along the inputs, and zero points along the outputs."""
    per, bits, (words, columns) = layer.per_word, layer.bits, layer.matrix("qweight")
    outputs, inputs = layer.sized(columns, words * per)
    size = layer.group_of(inputs, layer.matrix("scales")[0])
    count = blocks(inputs, size)
    code = Field(
        "code",
        layer.words("qweight", blocks(inputs, per), outputs),
        (k // per, n),
        k % per * bits,
        bits,
    )
    layer.take("scales", WIDE, (count, outputs))
    zeros = layer.words("qzeros", count, blocks(outputs, per))
    group, run = layer.groups("g_idx", k, inputs, size)
    scale = layer.scale("scale", "scales", (group, n), (count, outputs))
    zero = Field("zero point", zeros, (group, n // per), n % per * bits, bits, is_shared=True)
    formula = (code - (zero + 1 if is_zero_less_one else zero)) * scale
    return layer.done(f"u{bits}", (outputs, inputs), code, formula, run, block=size)


def _awq(layer: Layer) -> Format:
    """Both are packed along the outputs, and a word has columns 0, 2, 4, 6, 1, 3, 5, 7."""
    if layer.bits != 4:
        raise Error(f"awq is read with 4 bits, and this has {layer.bits}.")
    rows, words = layer.matrix("qweight")
    outputs, inputs = layer.sized(8 * words, rows)
    size, shift = layer.group_of(inputs, layer.matrix("scales")[0]), n % 8 // 2 * 4 + n % 2 * 16
    count, words = blocks(inputs, size), blocks(outputs, 8)
    code = Field("code", layer.words("qweight", inputs, words), (k, n // 8), shift, 4)
    scale = layer.scale("scale", "scales", (k // size, n), (count, outputs))
    zeros = layer.words("qzeros", count, words)
    zero = Field("zero point", zeros, (k // size, n // 8), shift, 4, is_shared=True)
    return layer.done("u4", (outputs, inputs), code, (code - zero) * scale, size)


def _compressed_integers(layer: Layer) -> Format:
    """A field is the value plus half the range, and so is a zero point."""
    per, bits, (rows, words) = layer.per_word, layer.bits, layer.matrix("weight_packed")
    outputs, inputs = layer.sized(rows, words * per)
    scales = math.prod(layer.part("weight_scale").shape)
    lines, size = outputs if scales > 1 else 1, layer.group_of(inputs, max(scales // outputs, 1))
    count = blocks(inputs, size)
    packed = layer.words("weight_packed", outputs, blocks(inputs, per))
    code = Field("code", packed, (n, k // per), k % per * bits, bits)
    layer.take("weight_scale", WIDE, (lines, count))
    has_zeros = "weight_zero_point" in layer.given
    zeros = layer.words("weight_zero_point", blocks(outputs, per), count) if has_zeros else ""
    group, run = layer.groups("weight_g_idx", k, inputs, size)
    scale = layer.scale("scale", "weight_scale", (n if lines > 1 else 0, group), (lines, count))
    zero = Field("zero point", zeros, (n // per, group), n % per * bits, bits, is_shared=True)
    formula = (code - (zero if has_zeros else 2 ** (bits - 1))) * scale
    return layer.done(f"u{bits}", (outputs, inputs), code, formula, run, block=size)


def _bytes(layer: Layer, *, scales: str) -> Format:
    """A byte for each value, and a scale for the tensor, each row, or each tile."""
    shape, dtype = layer.matrix("weight"), layer.part("weight").dtype
    levels = Scheme(dtype if dtype in ("f8e5m2", "i8") else "f8e4m3")
    code = Field(
        "code", layer.take("weight", (levels.value, "u8"), shape, "u8"), (n, k), levels=levels
    )
    down, across = (*layer.part(scales).shape, 1, 1)[:2]
    usual = shape[0] if down == 1 else 1, layer.group_of(shape[1], max(across, 1))
    is_tiled = 1 < down < shape[0] or scales == "weight_scale_inv"
    block = layer.block or ((128, 128) if is_tiled else usual)
    counts, index = tuple(map(blocks, shape, block)), (n // block[0], k // block[1])
    scale = layer.scale("scale", scales, index, counts, (*WIDE, "f8e8m0"))
    level: Expression = code
    if "weight_zero_point" in layer.given and dtype == "i8":
        level -= layer.scale("zero point", "weight_zero_point", index, counts, ("i8",))
    sign = TIMES_E8M0 if layer.taken[scales].dtype == "f8e8m0" else "*"
    return layer.done(
        levels.value, shape, code, Operation(sign, level, scale), block[1], block=block
    )


def _nvfp4(layer: Layer, *, values: str, whole: str, sign: str) -> Format:
    rows, pairs = layer.matrix(values)
    outputs, inputs = layer.sized(rows, 2 * pairs)
    packed = layer.take(values, ("u8",), (outputs, blocks(inputs, 2)))
    code, size = Field("code", packed, (n, k // 2), k % 2 * 4, 4, E2M1), layer.group_of(16, 1)
    scale = layer.scale(
        "scale", "weight_scale", (n, k // size), (outputs, blocks(inputs, size)), ("f8e4m3",)
    )
    both = Operation(sign, scale, layer.scale("tensor's scale", whole, (), ()))
    return layer.done(
        "f4e2m1", (outputs, inputs), code, code * both, size, two_level=True, rule="nearest"
    )


def _gpt_oss(layer: Layer) -> Format:
    """Neighbours share a byte, where GGUF pairs value i with i + 16."""
    *records, _ = layer.part("blocks").shape or (0,)
    *leading, count = records or (1,)
    *rows, column = coordinates(len(leading) + 1)
    block = (*rows, column // 32)
    packed = layer.take("blocks", ("u8",), (*leading, count, 16))
    code = Field("code", packed, (*block, column % 32 // 2), column % 2 * 4, 4, E2M1)
    scale = layer.scale("scale", "scales", block, (*leading, count), ("f8e8m0",))
    formula = Operation(TIMES_E8M0, code, scale)
    return layer.done("f4e2m1", (*leading, 32 * count), code, formula, 32, rule="mx")


def _bitsandbytes(layer: Layer) -> Format:
    """Blocks run on from row to row, and the first of two values has a byte's high bits."""
    shape, size = layer.shape or (), integer(layer.state.get("blocksize", 64), "blocksize", least=1)
    if not shape:
        raise Error("bitsandbytes keeps one flat run of bytes, so it needs the tensor's shape.")
    place: Term = 0
    for extent, at in zip(shape, coordinates(len(shape)), strict=True):
        place = place * extent + at
    own = layer.part("weight")
    if math.prod(own.shape) * dtypes.bits_of(own.dtype) != 8 * (
        length := blocks(math.prod(shape), 2)
    ):
        raise layer.misfit("weight", f"{length:,} bytes")
    layer.taken["weight"] = own._replace(dtype="u8", shape=(length,))
    code = Field("code", "weight", (place // 2,), 4 - place % 2 * 4, 4)
    block, count = place // size, blocks(math.prod(shape), size)
    scale: Expression
    if "nested_absmax" in layer.given:
        span = integer(layer.state.get("nested_blocksize", 256), "nested_blocksize", least=1)
        byte = layer.scale("scale's code", "absmax", (block,), [count], ("u8",))
        scale = layer.scale("scale's level", "nested_quant_map", (byte,), [256])
        scale *= layer.scale(
            "scale's scale", "nested_absmax", (block // span,), [blocks(count, span)]
        )
        scale += layer.scale("scale's offset", "nested_offset", (), ())
    else:
        scale = layer.scale("scale", "absmax", (block,), [count])
    level = Field("level", layer.take("quant_map", WIDE, [16]), (code,))
    table = FORMATS["nf4"].table if layer.state.get("quant_type") != "fp4" else None
    return layer.done(
        "u4" if table else "f4e2m1",
        shape,
        code,
        level * scale,
        size,
        table=table,
        order="high",
        flat=True,
    )


class Checkpoint(NamedTuple):
    """A format, and the tensors that `tx.Quantized` calls values, scales, offsets, tensor_scale."""

    fitted: Callable[[Layer], Format]
    tensors: tuple[str, ...]


_GPTQ, _with = ("qweight", "scales", "qzeros"), functools.partial
CHECKPOINTS = {
    "gptq": Checkpoint(_with(_gptq, is_zero_less_one=True), _GPTQ),
    "gptq-v2": Checkpoint(_with(_gptq, is_zero_less_one=False), _GPTQ),
    "awq": Checkpoint(_awq, _GPTQ),
    "compressed-tensors-int4": Checkpoint(
        _compressed_integers, ("weight_packed", "weight_scale", "weight_zero_point")
    ),
    "compressed-tensors-fp8": Checkpoint(
        _with(_bytes, scales="weight_scale"), ("weight", "weight_scale")
    ),
    "compressed-tensors-nvfp4": Checkpoint(
        _with(_nvfp4, values="weight_packed", whole="weight_global_scale", sign="/"),
        ("weight_packed", "weight_scale", "", "weight_global_scale"),
    ),
    "modelopt-nvfp4": Checkpoint(
        _with(_nvfp4, values="weight", whole="weight_scale_2", sign="*"),
        ("weight", "weight_scale", "", "weight_scale_2"),
    ),
    "deepseek-fp8": Checkpoint(
        _with(_bytes, scales="weight_scale_inv"), ("weight", "weight_scale_inv")
    ),
    "gpt-oss-mxfp4": Checkpoint(_gpt_oss, ("blocks", "scales")),
    "bitsandbytes-nf4": Checkpoint(_bitsandbytes, ("weight", "absmax")),
}
