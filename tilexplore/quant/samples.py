"""A small tensor in any named format, whose bytes count up and whose blocks' scales are 1."""

import numpy as np

from tilexplore import dtypes
from tilexplore.quant import k_quants
from tilexplore.quant.checkpoints import CHECKPOINTS
from tilexplore.quant.coded import Coded, Stored
from tilexplore.quant.fitting import Layer
from tilexplore.quant.formula import Format, Part
from tilexplore.quant.grid import Grid
from tilexplore.quant.packed import Packed
from tilexplore.quant.scheme import FORMATS

NAMES = (*FORMATS, *k_quants.RECORDS, *CHECKPOINTS)
N, K = SHAPE = (8, 256)
# As nibbles, lowest first, these are 0 to 15.
_COUNTING = np.frombuffer(bytes.fromhex("1032547698badcfe"), np.uint8)
_Types = list[tuple[str, tuple[int, ...]]]
_ZEROS: _Types = [("f16", (2, N)), ("i32", (2, N // 8))]
_NVFP4: _Types = [("u8", (N, K // 2)), ("f8e4m3", (N, K // 16)), ("f32", ())]
# The types and shapes of each checkpoint's tensors.
_PARTS: dict[str, _Types] = {
    **{name: [("i32", (K // 8, N)), *_ZEROS] for name in ("gptq", "gptq-v2")},
    "awq": [("i32", (K, N // 8)), *_ZEROS],
    "compressed-tensors-int4": [("i32", (N, K // 8)), ("f16", (N, 2))],
    "compressed-tensors-fp8": [("f8e4m3", SHAPE), ("f32", (N, 1))],
    "compressed-tensors-nvfp4": _NVFP4,
    "modelopt-nvfp4": _NVFP4,
    "deepseek-fp8": [("f8e4m3", SHAPE), ("f32", (1, 2))],
    "gpt-oss-mxfp4": [("u8", (N, K // 32, 16)), ("u8", (N, K // 32))],
    "bitsandbytes-nf4": [("u8", (N * K // 2,)), ("f32", (N * K // 64,))],
}


def _format(name: str) -> Format:
    if name in k_quants.RECORDS:
        return k_quants.format_of(name, SHAPE)
    fitted, tensors = CHECKPOINTS[name]
    parts = [
        Part(each, *own) for each, own in zip(filter(None, tensors), _PARTS[name], strict=False)
    ]
    given = {each.name: each for each in (*parts, Part("quant_map", "f32", (16,)))}
    return fitted(Layer(name, given, SHAPE))


def _filled(part: Part, is_first: bool) -> np.ndarray:
    dtype = dtypes.numpy_dtype(part.dtype)
    if is_first:
        return np.resize(_COUNTING.view(dtype), part.shape)
    if not part.shape:  # a whole tensor's scale, which one format divides by
        return np.array(2, dtype)
    if part.name == "quant_map":
        return FORMATS["nf4"].levels  # type: ignore[no-any-return]
    return (
        np.full(part.shape, part.name not in ("qzeros", "offsets", "qh", "dmin"))
        .astype("f4")
        .astype(dtype)
    )


def sample(name: str) -> Coded:
    grid = Grid.of(name, SHAPE, -1) if name in FORMATS else None
    own = grid.format if grid else _format(name)
    held = {part.name: _filled(part, not n) for n, part in enumerate(own.parts)}
    if grid:
        return Packed(
            held["values"], held["scales"], held.get("offsets"), held.get("tensor_scale"), grid
        )
    return Stored(tuple(held.values()), own)
