"""A checkpoint's own arrays as a tensor, and the sign that some were given under another name."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Array
from tilexplore.quant.checkpoints import CHECKPOINTS
from tilexplore.quant.coded import Stored
from tilexplore.quant.fitting import Layer
from tilexplore.quant.formula import Format, Part
from tilexplore.quant.scheme import FORMATS, Scheme

ROLES = ("values", "scales", "offsets", "tensor_scale")


def stored(own: Format, tensors: Mapping[str, Array]) -> Stored:
    """From the arrays that the format was fitted to."""
    held = [
        tensors[name].ravel().view(dtypes.numpy_dtype(dtype)).reshape(shape)
        for name, dtype, shape in own.parts
    ]
    for part, array in zip(own.parts, held, strict=True):
        if part.name.endswith("g_idx") and not arrays.is_traced(array):
            count = own.parts[1].shape[part.name != "g_idx"]
            if not 0 <= array.min() <= array.max() < count:
                raise Error(
                    f"{part.name} runs from {array.min()} to {array.max()}, but there are {count} "
                    "groups. Check that the config is that of these tensors."
                )
    return Stored(tuple(held), own)


def assemble(name: str, given: Sequence[Array | None], shape: tuple[int, ...] | None) -> Stored:
    """`given` has an entry for each of the ROLES."""
    fitted, names = CHECKPOINTS[name]
    tensors: dict[str, Any] = {}
    for role, tensor, array in zip(ROLES, (*names, "", ""), given, strict=False):
        if array is not None and not tensor:
            raise Error(f"{name} has no {role}=, or a factor would be invented.")
        if array is None and tensor and tensor != "weight_zero_point":
            raise Error(f"{name} needs {role}=, which is its {tensor}.")
        if array is not None:
            tensors[tensor] = array.astype("float32") if array.dtype == np.float64 else array
    if "absmax" in tensors:
        tensors["quant_map"] = FORMATS["nf4"].levels
    parts = {n: Part(n, dtypes.name_of(each.dtype), each.shape) for n, each in tensors.items()}
    own = fitted(Layer(name, parts, shape))
    if shape not in (None, own.shape):
        raise Error(f"These arrays hold {name} of shape {own.shape}, and not {shape}. Drop shape=.")
    return stored(own, tensors)


def _of_words(values: Array, scales: Array, scheme: Scheme) -> tuple[str, str] | None:
    (rows, words), (down, across) = values.shape, (*scales.shape, 1, 1)[:2]
    if across == 8 * words and down < rows and not rows % down:
        return "awq", "AWQ, whose words hold columns 0, 2, 4, 6, 1, 3, 5, 7"
    # This library's own words are unsigned, and a checkpoint's are signed.
    if values.dtype != np.int32 or scheme.value != "i4":
        return None
    if across == words and down < rows:
        return "gptq", "GPTQ, whose fields are unsigned, and less a zero point"
    return "compressed-tensors-int4", "compressed-tensors, whose fields are the value plus 8"


def lookalike(values: Array, scales: Array, scheme: Scheme, whole: Any) -> str:
    """What to say if these look like the arrays of a checkpoint that the scheme would misread."""
    found = None
    if scheme.value == "f4e2m1" and scheme.order == "split":
        if values.shape[-1:] == (16,) and scales.dtype == np.uint8:
            found = "gpt-oss-mxfp4", "gpt-oss, in which neighbours share a byte"
    elif scheme.two_level and np.size(whole) == 1 and whole is not None:
        is_foreign = np.ndim(whole) or not isinstance(whole, jax.Array)
        if is_foreign and not arrays.is_traced(whole) and np.ravel(whole)[0] > 1:
            found = "compressed-tensors-nvfp4", "compressed-tensors, whose tensor_scale divides"
    elif scheme.bits == 4 and scheme.word == "u32" and values.ndim in (1, 2) and scales.size:
        found = (
            _of_words(values.reshape(-1, values.shape[-1]), scales, scheme) if values.size else None
        )
    if found is None:
        return ""
    return (
        f"These look like the arrays of {found[1]}. {scheme.name or scheme} reads them otherwise. "
        f'If they are, name the format "{found[0]}", or use tx.load_tensor(folder, layer).'
    )
